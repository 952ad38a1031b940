"""Measured values with their 95% confidence intervals.

SciPy is imported inside the functions, so that a prediction does not have to wait for it.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, SupportsFloat

import numpy as np
from numpy.typing import NDArray

_LOWER_QUANTILE = 0.025
_UPPER_QUANTILE = 0.975
_N_RESAMPLES = 1000
_RESAMPLES_PER_BATCH = 50


class Score(NamedTuple):
    """A measured value, with the lower and upper ends of its 95% confidence interval."""

    value: float
    low: float
    high: float


def score_proportion(hits: NDArray[np.bool_]) -> Score:
    """Return the proportion of `hits` that are true, with Wilson's 95% interval."""
    from scipy import stats

    interval = stats.binomtest(int(hits.sum()), len(hits)).proportion_ci(method="wilson")
    return Score(float(hits.mean()), float(interval.low), float(interval.high))


def score_by_bootstrap(
    metric: Callable[..., SupportsFloat], *columns: NDArray[Any], seed: int
) -> Score:
    """Return `metric(*columns)`, with a 95% percentile bootstrap interval.

    The columns have one entry for each row, and rows are resampled whole. `metric` may return NaN
    for a resample on which it has no meaning, and that resample is then ignored. With only one
    row, both ends of the interval are the value itself.
    """
    from scipy import stats

    value = float(metric(*columns))
    resampled = [value]
    if len(columns[0]) > 1:
        resampled = stats.bootstrap(
            columns,
            metric,
            paired=True,
            n_resamples=_N_RESAMPLES,
            batch=_RESAMPLES_PER_BATCH,
            method="percentile",
            rng=seed,
        ).bootstrap_distribution
    low, high = np.nanquantile(resampled, [_LOWER_QUANTILE, _UPPER_QUANTILE]).tolist()
    return Score(value, low, high)


def calibration_error(
    confidence: NDArray[Any], is_correct: NDArray[np.bool_], n_bins: int = 10
) -> float:
    """Return the expected calibration error of predictions made with the given `confidence`.

    `confidence` holds each prediction's probability, and `is_correct` whether it was right. The
    error is the absolute gap between mean confidence and accuracy in each of `n_bins` equally wide
    bins of confidence, averaged with the bins' sizes as weights.
    """
    bin_of_row = np.minimum((confidence * n_bins).astype(int), n_bins - 1)
    total_gaps = np.bincount(bin_of_row, weights=confidence - is_correct)
    return float(np.abs(total_gaps).sum() / len(is_correct))


def margin_of_error(samples: NDArray[Any]) -> NDArray[np.float64]:
    """Return half the width of Student's 95% interval for the mean along the first axis.

    It is infinite if there are fewer than two samples.
    """
    from scipy import stats

    n_samples = len(samples)
    if n_samples < 2:
        return np.full(samples.shape[1:], np.inf)
    critical_value = stats.t.ppf(_UPPER_QUANTILE, n_samples - 1)
    return np.asarray(critical_value * samples.std(axis=0, ddof=1) / n_samples**0.5)
