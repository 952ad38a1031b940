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
GOALS = (0.9, 0.95)
TEXT_ROWS = 2600
TEXT_SEEDS = range(5)
TEXT_BATCH = 10

TABLES = ("car", "credit_approval", "diabetes_pima", "phoneme", "spambase")
TABLE_ROWS = 690
TABLE_SEEDS = range(20)
TABLE_BATCH = 25

SAMPLE_SEEDS = range(20)
EXAMPLES = Path(__file__).parents[1] / "examples"

ORDINARY = "An ordinary person"
SKIPPER = "Skips hard rows"
CONFIRMER = "Confirms in bulk"
COPIES = "40% copies that disagree"
PEOPLE = (ORDINARY, SKIPPER, CONFIRMER, COPIES)

_FORECAST_FACTOR = 1.5
"""A forecast holds if, halfway through the job, it is within this factor of the truth."""
_UNREACHABLE_GOAL = 0.9999
"""With this goal, a job goes on teaching."""
_COPIED_SHARE = 0.4
_SKIPPED_SHARE_OF_HARD_ROWS = 1 / 3
_CONFIRMED_AT_ONCE = 100
_BATCHES_BEFORE_CONFIRMING = (3, 7)


def _true_accuracy(job: Labelling, truth: np.ndarray) -> float:
    """Return the share of a job's finished file that matches the true labels."""
    return float(np.mean(job.finished()["label"].to_numpy() == truth))


def _run_job(
    job: Labelling,
    truth: np.ndarray,
    batch_size: int,
    is_skipped: np.ndarray | None = None,
    after_batch: Callable[[int], None] = lambda _: None,
) -> dict[str, Any]:
    """Label all that a job offers, and return a record of how its claims compare with the truth.

    The rows that `is_skipped` marks are skipped. `after_batch` gets the number of batches so far.
    The record has the rows offered (`labels`), whether the goal was `proved`, whether the promise
    `holds`, the true `accuracy`, the `error` of its estimate, and whether the end was `foreseen`.
    """
    if is_skipped is None:
        is_skipped = np.zeros(len(truth), dtype=bool)
    n_offered, forecasts = 0, {}
    while not job.done:
        forecasts[n_offered] = job.progress.labels_left
        rows = np.array(job.next(batch_size))
        labelled = rows[~is_skipped[rows]]
        job.skip(rows[is_skipped[rows]])
        job.label(labelled, truth[labelled])
        n_offered += len(rows)
        after_batch(len(forecasts))

    halfway = min(forecasts, key=lambda n: abs(n - n_offered / 2))
    forecast_ratio = (forecasts[halfway] or 0) / (n_offered - halfway)
    accuracy = _true_accuracy(job, truth)
    claim = re.search(r"t least ([\d.]+)%", job.promise)
    promised_percent = float(claim[1]) if claim else 100
    return {
        "labels": n_offered,
        "proved": job.progress.is_proved,
        "holds": accuracy >= promised_percent / 100 - 1e-9,
        "accuracy": accuracy,
        "error": job.progress.estimate - accuracy,
        "foreseen": 1 / _FORECAST_FACTOR <= forecast_ratio <= _FORECAST_FACTOR,
    }


def _count_oracle_labels(job: Labelling, truth: np.ndarray) -> dict[float, int]:
    """Return, for each of the `GOALS`, the labels after which the file is first truly that right.

    This is what the job would take if an oracle told it when to stop, so that it needed no check.
    """
    n_labels, labels_by_goal = 0, {}
    while len(labels_by_goal) < len(GOALS):
        rows = job.next(TEXT_BATCH)
        job.label(rows, truth[rows])
        n_labels += len(rows)
        accuracy = _true_accuracy(job, truth)
        for goal in GOALS:
            if accuracy >= goal:
                labels_by_goal.setdefault(goal, n_labels)
    return labels_by_goal


def _count_true(records: pd.DataFrame, *columns: str) -> list[str]:
    """Return, for each of these columns, in how many records it is true, as in "9 of 10"."""
    return [f"{records[column].sum()} of {len(records)}" for column in columns]


def _run_text_jobs(run: tuple[Path, str, int]) -> list[dict[str, Any]]:
    """Finish one set of texts for each goal, and return each job's record with the oracle's cost.

    `run` holds the folder of the data, the set's name and the seed.
    """
    data, name, seed = run
    rows = read(data / "text" / name / "train.csv")[-TEXT_ROWS:]
    truth = rows.label.to_numpy()

    def new_job(goal: float) -> Labelling:
        """Start a job on these texts, with their classes named, that aims at this accuracy."""
        return Labelling(rows.text, sorted(set(truth.tolist())), goal, random_state=seed)

    oracle = _count_oracle_labels(new_job(_UNREACHABLE_GOAL), truth)
    return [
        {"set": name, "goal": goal, "oracle": oracle[goal]}
        | _run_job(new_job(goal), truth, TEXT_BATCH)
        for goal in GOALS
    ]


def labels(data: Path) -> str:
    """Return a Markdown table of the labels that finish each set of texts in the folder `data`.

    It compares them with an oracle's, and counts how often the promise and the forecast hold.
    """
    records = on_each_core(_run_text_jobs, product([data], TEXT_SETS, TEXT_SEEDS))
    lines = []
    for name, group in [*records.groupby("set", sort=False), ("in all", records)]:
        means = group.groupby("goal")[["labels", "oracle"]].sum() / len(TEXT_SEEDS)
        costs = ["{:,.0f} / {:,.0f}".format(*means.loc[goal]) for goal in GOALS]
        ratio = f"{group.labels.sum() / group.oracle.sum():.2f}"
        lines.append([name, *costs, ratio, *_count_true(group, "holds", "foreseen")])
    cost_headings = [f"{goal:.0%}: ours / the oracle's" for goal in GOALS]
    return markdown(["", *cost_headings, "Ratio", "Promise holds", "Forecast holds"], lines)


def _run_sample_job(seed: int) -> list[dict[str, Any]]:
    """Finish the sample inbox one row at a time, and return the job's record in a list of one."""
    classes = dict(pd.read_csv(EXAMPLES / "inbox_topics.csv").to_numpy())
    job = Labelling(pd.read_csv(EXAMPLES / "inbox.csv").message, classes, random_state=seed)
    truth = pd.read_csv(EXAMPLES / "inbox_answers.csv").topic.to_numpy()
    return [_run_job(job, truth, batch_size=1)]


def sample(_: Path) -> str:
    """Return a Markdown table of the labels that finish the README's sample, as in the page."""
    records = on_each_core(_run_sample_job, SAMPLE_SEEDS)
    spread = f"{records.labels.median():.0f} ({records.labels.min()} to {records.labels.max()})"
    accuracy = f"{records.accuracy.mean():.1%}"
    header = [
        "Labels, default seed",
        "Median of all",
        "Truly right",
        "Promise holds",
        "Forecast holds",
    ]
    line = [records.labels[0], spread, accuracy, *_count_true(records, "holds", "foreseen")]
    return markdown(header, [line])


def _run_table_job(run: tuple[Path, str, str, int]) -> list[dict[str, Any]]:
    """Finish a sample of one table as one of the `PEOPLE` would, and return a list of one record.

    `run` holds the folder of the data, the kind of person, the table's name and the seed.
    """
    data, person, name, seed = run
    rows = pd.read_csv(data / "tables" / f"{name}.csv").sample(TABLE_ROWS, random_state=seed)
    truth = rows.pop("target").astype(str).to_numpy(object)
    rng = np.random.default_rng(seed)
    if person == COPIES:  # They get either of the two commonest labels, at random.
        copies = rng.permutation(TABLE_ROWS)[: int(_COPIED_SHARE * TABLE_ROWS)]
        rows.iloc[copies] = rows.iloc[[copies[0]] * len(copies)]
        truth[copies] = rng.choice(pd.Series(truth).value_counts().index[:2], len(copies))
    is_skipped = None
    if person == SKIPPER:  # A row is hard if its neighbours speak against its label.
        ranks = pd.get_dummies(rows).rank(pct=True).fillna(0.5)
        is_hard = cross_val_predict(KNeighborsClassifier(), ranks, truth) != truth
        is_skipped = is_hard & (rng.random(TABLE_ROWS) < _SKIPPED_SHARE_OF_HARD_ROWS)
    job = Labelling(rows, sorted(set(truth)), random_state=seed)

    def confirm_in_bulk(n_batches: int) -> None:
        """Confirm the surest predictions that are right, if this person does so at this point."""
        if person != CONFIRMER or n_batches not in _BATCHES_BEFORE_CONFIRMING:
            return
        finished = job.finished()
        is_right = finished["label"].to_numpy() == truth
        confidence = finished["confidence"].fill_null(0) * is_right
        n_confirmed = min(_CONFIRMED_AT_ONCE, (confidence > 0).sum())
        surest = np.argsort(-confidence.to_numpy())[:n_confirmed]
        job.label(surest, truth[surest])

    return [{"person": person} | _run_job(job, truth, TABLE_BATCH, is_skipped, confirm_in_bulk)]


def people(data: Path) -> str:
    """Return a Markdown table of how jobs on the tables in `data` go, for each way of labelling."""
    records = on_each_core(_run_table_job, product([data], PEOPLE, TABLES, TABLE_SEEDS))
    lines = [
        [
            person,
            *_count_true(group, "holds", "proved", "foreseen"),
            f"{group.labels.mean():.0f}",
            f"{group.accuracy.mean():.1%}",
            f"{100 * group.error.mean():+.1f}",
        ]
        for person, group in records.groupby("person", sort=False)
    ]
    headings = ["Promise holds", "Goal proved", "Forecast holds", "Rows offered", "Truly right"]
    return markdown(["", *headings, "Estimate less truth"], lines)
