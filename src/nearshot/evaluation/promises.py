"""The statistics of what a random sample of checked predictions proves about the unchecked ones.

There are two kinds of promise. One is a threshold of confidence above which predictions reach a
given accuracy. The other is an interval for each label's share of the rows.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

PROMISE_CERTAINTY = 0.9
"""The probability that a promise of accuracy holds."""

_MAX_THRESHOLD_STEPS = 20
"""Each threshold that is tested takes in about 1/20 more of the sample than the one before."""
_MIN_GROWTH = 1.1
_MAX_GROWTH = 50
"""The largest factor by which to suggest that a sample grow. A larger one would mean nothing."""
_GROWTH_STEPS = 40
_PRIOR_ROWS = 10
"""How many rows the model's own confidence counts as, in estimating an accuracy from a sample."""

Floats = NDArray[np.float64]


class _ThresholdCounts(NamedTuple):
    """What a sample holds at or above each of its confidences, from the highest down."""

    thresholds: Floats
    n_rows: Floats
    n_right: Floats
    n_expected_right: Floats
    """The sum of those rows' confidences."""


# Accuracy above a threshold


def accuracy_lower_bound(n_right: Floats | int, n_rows: Floats | int) -> Floats:
    """Return a lower confidence bound on accuracy, if `n_right` of `n_rows` random rows are right.

    This is the one-sided Clopper-Pearson bound, elementwise, which holds with the probability
    `PROMISE_CERTAINTY`.
    """
    from scipy.special import betaincinv

    return np.nan_to_num(betaincinv(n_right, n_rows - n_right + 1, 1 - PROMISE_CERTAINTY))


def count_min_rows(accuracy: float) -> int:
    """Return the fewest random rows that, if all are predicted rightly, prove this `accuracy`.

    To prove it is to show, with the probability `PROMISE_CERTAINTY`, that it is at least reached.
    """
    return math.ceil(math.log(1 - PROMISE_CERTAINTY) / math.log(accuracy))


def find_acceptance_threshold(
    confidence: Floats, is_right: NDArray[np.bool_], accuracy: float
) -> float:
    """Return the confidence from which a random sample proves predictions to reach `accuracy`.

    `confidence` and `is_right` describe the sample's predictions. If nothing is proved, the result
    is infinity.

    This is Learn then Test (Angelopoulos et al.): ever lower thresholds are tested in a fixed
    sequence, until one fails. The sequence depends on the confidences alone. It starts where they
    make a pass likeliest, since among the first few dozen rows one error would end it.
    """
    from scipy.stats import binom

    thresholds, n_rows, n_right, n_expected_right = _count_by_threshold(confidence, is_right)
    can_pass = accuracy_lower_bound(n_rows, n_rows) >= accuracy
    if not can_pass.any():
        return math.inf

    # Start at the threshold that is least likely to fail, if the confidences are true.
    n_allowed_errors = binom.ppf(1 - PROMISE_CERTAINTY, n_rows, 1 - accuracy) - 1
    expected_error_rate = (1 - n_expected_right / n_rows).clip(0, 1)
    failure_probability = binom.sf(n_allowed_errors, n_rows, expected_error_rate)
    first_size = n_rows[np.where(can_pass, failure_probability, np.inf).argmin()]

    sample_size = n_rows[-1]
    step = max(1, sample_size / _MAX_THRESHOLD_STEPS)
    sizes = np.append(np.arange(first_size, sample_size, step), sample_size)
    tested = np.searchsorted(n_rows, sizes)
    passes = accuracy_lower_bound(n_right[tested], n_rows[tested]) >= accuracy
    passes_so_far = np.logical_and.accumulate(passes)
    if not passes_so_far[0]:
        return math.inf
    return float(thresholds[tested[passes_so_far][-1]])


def estimate_rows_needed(
    confidence: Floats, is_right: NDArray[np.bool_], accuracy: float
) -> int | None:
    """Estimate how many random labelled rows would prove `accuracy` above some confidence.

    `confidence` and `is_right` describe the predictions for the present sample, which a larger one
    is assumed to resemble. The result counts the present rows too, and is None if even 50 times as
    many would not do.
    """
    _, n_rows, n_right, n_expected_right = _count_by_threshold(confidence, is_right)
    # A few rows that happen to be right must not pass for certainty.
    rates = (n_right + _PRIOR_ROWS * n_expected_right / n_rows) / (n_rows + _PRIOR_ROWS)
    for growth in np.geomspace(_MIN_GROWTH, _MAX_GROWTH, _GROWTH_STEPS).tolist():
        if (accuracy_lower_bound(rates * n_rows * growth, n_rows * growth) >= accuracy).any():
            return math.ceil(growth * len(is_right))
    return None


def _count_by_threshold(confidence: Floats, is_right: NDArray[np.bool_]) -> _ThresholdCounts:
    """Count, for each distinct `confidence` as a threshold, the predictions that reach it.

    Return four arrays, highest threshold first: the thresholds, those counts, how many of them are
    right by `is_right`, and how many are expected to be, which is the sum of their confidences.
    """
    negated_thresholds, threshold_of_row = np.unique(-confidence, return_inverse=True)
    return _ThresholdCounts(
        thresholds=-negated_thresholds,
        n_rows=np.bincount(threshold_of_row).cumsum(),
        n_right=np.bincount(threshold_of_row, weights=is_right.astype(float)).cumsum(),
        n_expected_right=np.bincount(threshold_of_row, weights=confidence).cumsum(),
    )


# Each label's share


def estimate_corrected_shares(
    mean_probabilities: Floats,
    n_rows: int,
    sample_probabilities: Floats,
    sample_memberships: NDArray[np.bool_],
    level: float,
    checked: NDArray[np.bool_] | None = None,
) -> tuple[Floats, Floats, Floats]:
    """Estimate each label's share of some rows, by prediction-powered inference.

    A share is the model's mean probability over the rows, plus the mean error of its probability on
    a random sample. The interval comes from the spread of those errors.

    Parameters
    ----------
    mean_probabilities : array of shape (label,)
        The model's mean probability of each label over the rows.
    n_rows : int
        The number of those rows.
    sample_probabilities : array of shape (sample, label)
        The model's held-out probabilities for the sample.
    sample_memberships : array of shape (sample, label)
        Which labels each row of the sample truly has. With under two rows, nothing is corrected,
        and the intervals are as wide as can be.
    level : float
        How often an interval should hold the true share.
    checked : array of shape (row, label), optional
        The true labels of some of the `n_rows` rows. They may have been picked in any way, and so
        they only bound the shares.

    Returns
    -------
    shares, lower, upper : arrays of shape (label,)
        The estimates, and the ends of their intervals.
    """
    from scipy.special import stdtrit

    shares = mean_probabilities
    margin = np.ones_like(mean_probabilities)
    n_sampled = len(sample_memberships)
    if n_sampled > 1:
        errors = sample_memberships - sample_probabilities
        shares = mean_probabilities + errors.mean(axis=0)
        t = stdtrit(n_sampled - 1, (1 + level) / 2)
        # A sample may happen to hold no mistake about a label, so part of one is assumed.
        variance = errors.var(axis=0, ddof=1) + t**2 / 4 / n_sampled
        margin = t * np.sqrt(variance * (1 / n_sampled + 1 / n_rows))

    # A label has at least its checked rows, and at most all the unchecked ones besides.
    if checked is None:
        checked = sample_memberships[:0]
    floor = checked.sum(axis=0) / n_rows
    unchecked_fraction = 1 - len(checked) / n_rows
    unchecked_shares = (shares - floor).clip(0, unchecked_fraction)
    has_one_label_each = np.allclose(sample_memberships.sum(axis=1), 1)
    if has_one_label_each and np.isclose(shares.sum(), 1) and unchecked_shares.any():
        # Shares that added up to 1 must still do so after clipping.
        unchecked_shares *= unchecked_fraction / unchecked_shares.sum()
    bounded = floor + unchecked_shares
    lower = np.minimum(bounded, shares) - margin
    upper = np.maximum(bounded, shares) + margin
    return bounded, lower.clip(floor, bounded), upper.clip(bounded, floor + unchecked_fraction)
