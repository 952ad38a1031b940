"""Scores of a trial, with their uncertainty."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from nearshot.evaluation.cross_validation import OURS, OutOfFold

_RESAMPLES = 1000


class Score(NamedTuple):
    """A value and its 95% interval."""

    value: float
    low: float
    high: float


def scores(trial: OutOfFold, seed: int) -> dict[str, dict[str, Score]]:
    """Each method's measures. Shares get Wilson intervals; the rest are bootstrapped over rows."""
    found: dict[str, dict[str, Score]] = {}
    for name, predicted in trial.predictions.items():
        # Sorted, so that the resamples do not depend on the order of the rows.
        order = np.lexsort((predicted.astype(str), trial.truth.astype(str)))
        truth, predicted = trial.truth[order], predicted[order]
        measures = _number_scores if trial.classes is None else _class_scores
        found[name] = measures(truth, predicted, seed)
    return found


def share(hits: NDArray[np.bool_]) -> Score:
    interval = stats.binomtest(int(hits.sum()), len(hits)).proportion_ci(method="wilson")
    return Score(float(hits.mean()), float(interval.low), float(interval.high))


def _class_scores(truth: NDArray[Any], predicted: NDArray[Any], seed: int) -> dict[str, Score]:
    right = truth == predicted
    _, labels, sizes = np.unique(truth, return_inverse=True, return_counts=True)
    hits = np.bincount(labels, right)
    # Jeffreys' prior keeps a class that is all right in three rows from looking certain.
    recalls = (hits + 0.5) / (sizes + 1)
    doubt = 1.96 * np.sqrt((recalls * (1 - recalls) / sizes).sum()) / len(sizes)
    balanced = float((hits / sizes).mean())
    interval = np.clip([balanced - doubt, balanced + doubt], 0, 1).tolist()
    return {"accuracy": share(right), "balanced_accuracy": Score(balanced, *interval)}


def _number_scores(truth: NDArray[Any], predicted: NDArray[Any], seed: int) -> dict[str, Score]:
    errors = predicted - truth

    def resampled(measure: Callable[[Any], Any]) -> Score:
        rng = np.random.default_rng(seed)
        samples = (rng.integers(len(truth), size=len(truth)) for _ in range(_RESAMPLES))
        # R² has no meaning for a resample whose true values are all the same.
        draws = [measure(rows) for rows in samples if np.ptp(truth[rows]) or not np.ptp(truth)]
        return Score(float(measure(slice(None))), *np.quantile(draws, [0.025, 0.975]).tolist())

    def r2(rows: Any) -> float:
        error, spread = np.mean(errors[rows] ** 2), truth[rows].var()
        return float(1 - error / spread if spread else error == 0)

    return {
        "r2": resampled(r2),
        "rmse": resampled(lambda rows: np.sqrt(np.mean(errors[rows] ** 2))),
        "mae": resampled(lambda rows: np.mean(np.abs(errors[rows]))),
    }


def gain_from_more(fewer: OutOfFold, more: OutOfFold) -> Score:
    """The change in our accuracy or R² between two trials of the same rows, paired by row."""
    before, after = (trial.predictions[OURS] for trial in (fewer, more))
    if more.classes is None:
        gains = ((before - more.truth) ** 2 - (after - more.truth) ** 2) / (more.truth.var() or 1)
    else:
        gains = 1.0 * (after == more.truth) - (before == more.truth)
    # One row's worth is added, since no disagreement in a few rows proves little.
    error = 1.96 * gains.std() / len(gains) ** 0.5 + 1 / len(gains)
    return Score(gains.mean(), gains.mean() - error, gains.mean() + error)
