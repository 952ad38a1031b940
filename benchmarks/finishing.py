"""Whole jobs through `Labelling`, with the true labels standing in for the person."""

import re
from collections.abc import Callable
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import cross_val_predict
from sklearn.neighbors import KNeighborsClassifier

from benchmarks.common import markdown, on_each_core
from benchmarks.text import read
from nearshot import Labelling

TEXT_SETS = ("snips", "ag_news", "amazon_cf_en", "sst2", "trec", "banking77")
TABLES = ("car", "credit_approval", "diabetes_pima", "phoneme", "spambase")
GOALS, TEXT_ROWS, TEXT_SEEDS, TEXT_BATCH = (0.9, 0.95), 2600, range(5), 10
TABLE_ROWS, TABLE_DRAWS, TABLE_BATCH, SAMPLE_DRAWS = 690, 20, 25, 20
EXAMPLES = Path(__file__).parents[1] / "examples"
ORDINARY, SKIPPER, CONFIRMER, COPIES = PEOPLE = (
    "An ordinary person",
    "Skips hard rows",
    "Confirms in bulk",
    "40% copies that disagree",
)


def _accuracy(job: Labelling, truth: np.ndarray) -> float:
    return float(np.mean(job.finished()["label"].to_numpy() == truth))


def _follow(
    job: Labelling,
    truth: np.ndarray,
    batch: int,
    is_skipped: np.ndarray | None = None,
    between: Callable[[int], None] = lambda _: None,
) -> dict[str, Any]:
    """Answer all that the job offers, and compare what it said with the truth."""
    n_asked, forecasts = 0, {}
    while not job.done:
        forecasts[n_asked] = job.progress.labels_left
        rows = np.array(job.next(batch))
        passes = np.zeros(len(rows), bool) if is_skipped is None else is_skipped[rows]
        job.skip(rows[passes])
        job.label(rows[~passes], truth[rows[~passes]])
        n_asked += len(rows)
        between(len(forecasts))
    halfway = min(forecasts, key=lambda n: abs(n - n_asked / 2))
    ratio, real = (forecasts[halfway] or 0) / (n_asked - halfway), _accuracy(job, truth)
    claim = re.search(r"t least ([\d.]+)%", job.promise)
    stated = float(claim[1]) if claim else 100
    return {
        "labels": n_asked,
        "proved": job.progress.is_proved,
        "holds": real >= stated / 100 - 1e-9,
        "accuracy": real,
        "error": job.progress.estimate - real,
        "foreseen": 1 / 1.5 <= ratio <= 1.5,
    }


def _oracle(job: Labelling, truth: np.ndarray) -> dict[float, int]:
    """Teach in the same way, and note when the file is truly right enough, with no check."""
    n_labels, found = 0, {}
    while len(found) < len(GOALS):
        rows = job.next(TEXT_BATCH)
        job.label(rows, truth[rows])
        n_labels, real = n_labels + len(rows), _accuracy(job, truth)
        found = {goal: n_labels for goal in GOALS if real >= goal} | found
    return found


def _text_runs(run: tuple[Path, str, int]) -> list[dict[str, Any]]:
    data, name, draw = run
    rows = read(data / "text" / name / "train.csv")[-TEXT_ROWS:]
    truth = rows.label.to_numpy()

    def job(goal: float) -> Labelling:
        return Labelling(rows.text, sorted(set(truth.tolist())), goal, random_state=draw)

    oracle = _oracle(job(0.9999), truth)
    facts = {"set": name}
    return [
        facts | {"goal": goal, "oracle": oracle[goal]} | _follow(job(goal), truth, TEXT_BATCH)
        for goal in GOALS
    ]


def labels(data: Path) -> str:
    records = on_each_core(_text_runs, product([data], TEXT_SETS, TEXT_SEEDS))
    lines = []
    for name, own in [*records.groupby("set", sort=False), ("in all", records)]:
        sums = own.groupby("goal")[["labels", "oracle"]].sum() / len(TEXT_SEEDS)
        pairs = ("{:,.0f} / {:,.0f}".format(*sums.loc[goal]) for goal in GOALS)
        counts = (f"{own[fact].sum()} of {len(own)}" for fact in ("holds", "foreseen"))
        lines.append([name, *pairs, f"{own.labels.sum() / own.oracle.sum():.2f}", *counts])
    header = [f"{goal:.0%}: ours / the oracle's" for goal in GOALS]
    return markdown(["", *header, "Ratio", "Promise holds", "Forecast holds"], lines)


def _sample_run(draw: int) -> list[dict[str, Any]]:
    classes = dict(pd.read_csv(EXAMPLES / "inbox_topics.csv").to_numpy())
    job = Labelling(pd.read_csv(EXAMPLES / "inbox.csv").message, classes, random_state=draw)
    return [_follow(job, pd.read_csv(EXAMPLES / "inbox_answers.csv").topic.to_numpy(), 1)]


def sample(_: Path) -> str:
    """The README's own sample, one row at a time as in the page."""
    runs = on_each_core(_sample_run, range(SAMPLE_DRAWS))
    spread = f"{runs.labels.median():.0f} ({runs.labels.min()} to {runs.labels.max()})"
    counts = [f"{runs[fact].sum()} of {len(runs)}" for fact in ("holds", "foreseen")]
    header = [
        "Labels, default seed",
        "Median of all",
        "Truly right",
        "Promise holds",
        "Forecast holds",
    ]
    return markdown(header, [[runs.labels[0], spread, f"{runs.accuracy.mean():.1%}", *counts]])


def _table_run(run: tuple[Path, str, str, int]) -> list[dict[str, Any]]:
    data, person, name, draw = run
    rows = pd.read_csv(data / "tables" / f"{name}.csv").sample(TABLE_ROWS, random_state=draw)
    truth, rng = rows.pop("target").astype(str).to_numpy(object), np.random.default_rng(draw)
    is_skipped = None
    if person == COPIES:
        copies = rng.permutation(TABLE_ROWS)[: int(0.4 * TABLE_ROWS)]
        rows.iloc[copies] = rows.iloc[[copies[0]] * len(copies)]
        truth[copies] = rng.choice(pd.Series(truth).value_counts().index[:2], len(copies))
    if person == SKIPPER:  # Every third row of those that their neighbours speak against.
        ranks = pd.get_dummies(rows).rank(pct=True).fillna(0.5)
        is_hard = cross_val_predict(KNeighborsClassifier(), ranks, truth) != truth
        is_skipped = is_hard & (rng.random(TABLE_ROWS) < 1 / 3)
    job = Labelling(rows, sorted(set(truth)), random_state=draw)

    def confirm(turn: int) -> None:
        """Confirm the hundred surest guesses that are right, twice in the job."""
        if person == CONFIRMER and turn in (3, 7):
            found = job.finished()
            confidence = found["confidence"].fill_null(0) * (found["label"].to_numpy() == truth)
            surest = np.argsort(-confidence.to_numpy())[: min(100, (confidence > 0).sum())]
            job.label(surest, truth[surest])

    return [{"person": person} | _follow(job, truth, TABLE_BATCH, is_skipped, confirm)]


def people(data: Path) -> str:
    records = on_each_core(_table_run, product([data], PEOPLE, TABLES, range(TABLE_DRAWS)))
    lines = [
        [
            person,
            *(f"{own[fact].sum()} of {len(own)}" for fact in ("holds", "proved", "foreseen")),
            f"{own.labels.mean():.0f}",
            f"{own.accuracy.mean():.1%}",
            f"{100 * own.error.mean():+.1f}",
        ]
        for person, own in records.groupby("person", sort=False)
    ]
    facts = ["Promise holds", "Goal proved", "Forecast holds", "Rows offered", "Truly right"]
    return markdown(["", *facts, "Estimate less truth"], lines)
