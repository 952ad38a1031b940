"""Measured values with their 95% intervals."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Score(NamedTuple):
    value: float
    low: float
    high: float


def share(hits: NDArray[np.bool_]) -> Score:
    """With Wilson's interval."""
    from scipy import stats

    interval = stats.binomtest(int(hits.sum()), len(hits)).proportion_ci(method="wilson")
    return Score(float(hits.mean()), float(interval.low), float(interval.high))


def bootstrapped(metric: Callable[..., Any], *columns: NDArray[Any], seed: int) -> Score:
    """Rows are resampled whole. The metric gives NaN for a resample where it has no meaning."""
    from scipy import stats

    draws = [value := float(metric(*columns))]
    if len(columns[0]) > 1:
        options = {"n_resamples": 1000, "batch": 50, "method": "percentile", "rng": seed}
        draws = stats.bootstrap(columns, metric, paired=True, **options).bootstrap_distribution
    return Score(value, *np.nanquantile(draws, [0.025, 0.975]).tolist())


def calibration_error(confidence: NDArray[Any], right: NDArray[np.bool_], bins: int = 10) -> float:
    """The mean gap between confidence and accuracy, over equally wide bins of confidence."""
    places = np.minimum((confidence * bins).astype(int), bins - 1)
    return float(np.abs(np.bincount(places, confidence - right)).sum() / len(right))


def margin_of_error(samples: NDArray[Any]) -> NDArray[np.float64]:
    """Half the width of Student's 95% interval for the mean along the first axis."""
    from scipy import stats

    if (n := len(samples)) < 2:
        return np.full(samples.shape[1:], np.inf)
    return np.asarray(stats.t.ppf(0.975, n - 1) * samples.std(axis=0, ddof=1) / n**0.5)
