"""Whole jobs through `Labelling` with a column of guesses, good or useless, and with none."""

from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from sklearn.preprocessing import normalize

from benchmarks.common import markdown, on_each_core
from nearshot import Labelling

_SETS = ("emotion", "sst5", "cmc")
_N_ROWS = 2600
_SEEDS = range(4)
_GOAL = 0.9
_BATCH = 20
_WRONG_SHARE = 0.15
_N_CLUSTERS = 40

NONE = "No guesses"
RANDOM = "85% right, wrong at random"
BY_CLASS = "85% right, confusing two classes"
BY_TOPIC = "85% right, wrong on whole topics"
WHEN_HARD = "85% right, wrong on hard rows"
USELESS = "Useless"
_KINDS = (NONE, RANDOM, BY_CLASS, BY_TOPIC, WHEN_HARD, USELESS)


def _read(data: Path, name: str) -> tuple[Any, np.ndarray, Any]:
    """Return a set's rows, its labels, and plain features from which to make guesses."""
    if name == "cmc":
        rows = pd.read_csv(data / "tables" / f"{name}.csv")[:_N_ROWS]
        X = rows.drop(columns="target")
        numbers = pd.get_dummies(X).astype(float)
        return X, rows.target.to_numpy(str), ((numbers - numbers.mean()) / numbers.std()).to_numpy()
    rows = pd.read_csv(data / "text" / name / "train.csv", keep_default_na=False)[:_N_ROWS]
    return rows.text, rows.label.to_numpy(str), TfidfVectorizer().fit_transform(rows.text)


def _make_guesses(kind: str, truth: np.ndarray, features: Any, seed: int) -> np.ndarray:
    """Return made-up guesses. But for the useless ones, exactly 15% of them are wrong."""
    rng = np.random.default_rng(seed)
    if kind == USELESS:
        return rng.permutation(truth)
    classes, codes = np.unique(truth, return_inverse=True)
    order = rng.random(len(truth))
    wrong = (codes + rng.integers(1, len(classes), len(truth))) % len(classes)
    if kind == BY_CLASS:
        first, second = np.argsort(-np.bincount(codes))[:2]
        order += codes != second
        wrong[:] = first
    elif kind == BY_TOPIC:
        reduced = normalize(TruncatedSVD(8, random_state=seed).fit_transform(features))
        topics = KMeans(_N_CLUSTERS, random_state=seed).fit_predict(reduced)
        wrong = rng.integers(len(classes), size=_N_CLUSTERS)[topics]
        order += rng.permutation(_N_CLUSTERS)[topics] + _N_CLUSTERS * (wrong == codes)
    elif kind == WHEN_HARD:
        wrong = cross_val_predict(LogisticRegression(C=10, max_iter=500), features, codes)
        order += wrong == codes
    is_wrong = order.argsort().argsort() < _WRONG_SHARE * len(truth)
    return classes[np.where(is_wrong, wrong, codes)]


def _run(job: tuple[Path, str, str, int]) -> list[dict[str, Any]]:
    data, name, kind, seed = job
    X, truth, features = _read(data, name)
    guesses = None if kind == NONE else _make_guesses(kind, truth, features, seed)
    classes = sorted(set(truth.tolist()))
    labelling = Labelling(X, classes, _GOAL, guesses=guesses, random_state=seed)
    n_labels, taught = 0, []
    while not labelling.done:
        rows = labelling.next(_BATCH)
        if labelling.progress.stage == "teaching":
            taught += rows
        labelling.label(rows, truth[rows])
        n_labels += len(rows)
    accuracy = np.mean(labelling.finished()["label"].to_numpy() == truth)
    record = {"set": name, "kind": kind, "labels": n_labels, "holds": accuracy >= _GOAL}
    if guesses is not None:
        lower, upper = labelling.guess_report().interval
        record["covers"] = float(lower <= np.mean(guesses == truth) <= upper)
        record["width"] = upper - lower
        record["mistakes"] = np.mean(guesses[taught] != truth[taught])
    return [record]


def labels(data: Path) -> str:
    """Count the labels that each job takes, and check what it says of the file and the guesses."""
    records = on_each_core(_run, [(data, *job) for job in product(_SETS, _KINDS, _SEEDS)])
    means = records.pivot_table("labels", "kind", "set", sort=False)
    rows = []
    for kind, runs in records.groupby("kind", sort=False):
        counts = [f"{means.loc[kind, name]:,.0f}" for name in _SETS]
        of_guesses = ["", "", ""]
        if kind != NONE:
            changes = means.loc[kind] / means.loc[NONE] - 1
            counts = [f"{n} ({changes[name]:+.0%})" for n, name in zip(counts, _SETS, strict=True)]
            of_guesses = [
                f"{runs.mistakes.mean():.0%}",
                f"{runs.covers.sum():.0f} of {len(runs)}",
                f"{100 * runs.width.mean():.1f}",
            ]
        rows.append([kind, *counts, f"{runs.holds.sum()} of {len(runs)}", *of_guesses])
    header = ["Labels to finish", *_SETS, "Promise holds", "Wrong guesses among rows taught"]
    return markdown([*header, "Interval holds", "Its width, in points"], rows)
