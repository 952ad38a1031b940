"""What a random sample of checked answers proves about the unchecked ones."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

CERTAINTY = 0.9
"""The chance that a promise of accuracy holds."""
_STEPS = 20
_MOST_MORE = 50
"""Times the rows that there are. An estimate beyond it would mean nothing."""
Vector = NDArray[np.float64]


def least_accuracy(hits: Any, rows: Any) -> Any:
    """The one-sided Clopper-Pearson bound."""
    from scipy.special import betaincinv

    return np.nan_to_num(betaincinv(hits, rows - hits + 1, 1 - CERTAINTY))


def fewest_rows(accuracy: float) -> int:
    """That can prove it, if all of them are right."""
    return math.ceil(math.log(1 - CERTAINTY) / math.log(accuracy))


def acceptance_threshold(confidence: Vector, right: NDArray[np.bool_], accuracy: float) -> float:
    """The confidence from which answers are proved so accurate, or infinity.

    This is Learn then Test (Angelopoulos et al.): ever lower thresholds are tested in a fixed
    sequence, until one fails. The sequence depends on the confidences alone. It starts where they
    make a pass likeliest, since among the first few dozen rows one error would end it.
    """
    from scipy.stats import binom

    levels, sizes, hits, expected = _cuts(confidence, right)
    if not (is_enough := least_accuracy(sizes, sizes) >= accuracy).any():
        return math.inf
    allowed = binom.ppf(1 - CERTAINTY, sizes, 1 - accuracy) - 1
    risk = binom.sf(allowed, sizes, (1 - expected / sizes).clip(0, 1))
    first = sizes[np.where(is_enough, risk, np.inf).argmin()]
    wanted = np.append(np.arange(first, sizes[-1], max(1, sizes[-1] / _STEPS)), sizes[-1])
    tested = np.searchsorted(sizes, wanted)
    passed = np.logical_and.accumulate(least_accuracy(hits[tested], sizes[tested]) >= accuracy)
    return float(levels[tested[passed][-1]]) if passed[0] else math.inf


def rows_needed(confidence: Vector, right: NDArray[np.bool_], accuracy: float) -> int | None:
    """About how many rows in all would prove it. None if no answers look that accurate."""
    _, sizes, hits, expected = _cuts(confidence, right)
    # A few rows that happen to be right must not pass for certainty.
    rates = (hits + 10 * expected / sizes) / (sizes + 10)
    for times in np.geomspace(1.1, _MOST_MORE, 40).tolist():
        if (least_accuracy(rates * sizes * times, sizes * times) >= accuracy).any():
            return math.ceil(times * len(right))
    return None


def _cuts(confidence: Vector, right: NDArray[np.bool_]) -> tuple[Vector, Vector, Vector, Vector]:
    """At each confidence, from the highest: the rows, hits and expected hits that reach it."""
    negated, places = np.unique(-confidence, return_inverse=True)
    sizes, hits, expected = (
        np.bincount(places, terms).cumsum() for terms in (None, 1.0 * right, confidence)
    )
    return -negated, sizes, hits, expected


def corrected_shares(
    predicted: Vector,
    n_rows: int,
    chances: Vector,
    has: NDArray[np.bool_],
    level: float,
    checked: NDArray[np.bool_] | None = None,
) -> tuple[Vector, Vector, Vector]:
    """Each label's share of some rows, and its interval, by prediction-powered inference.

    `predicted` is their mean probabilities. The sample's `chances` are held out, and `has` says
    which labels it really has: (sample, label). `checked` says the same of some of the rows,
    however they were picked, and so only sets bounds.
    """
    from scipy.special import stdtrit

    checked = has[:0] if checked is None else checked
    least, room = checked.sum(axis=0) / n_rows, 1 - len(checked) / n_rows
    share, half = predicted, np.ones_like(predicted)
    if (n := len(has)) > 1:
        errors = has - chances
        share, reach = predicted + errors.mean(axis=0), stdtrit(n - 1, (1 + level) / 2)
        # A sample may happen to hold no mistake about a label, so part of one is assumed.
        variance = errors.var(axis=0, ddof=1) + reach**2 / 4 / n
        half = reach * np.sqrt(variance * (1 / n + 1 / n_rows))
    rest = (share - least).clip(0, room)
    if np.allclose(has.sum(axis=1), 1) and np.isclose(share.sum(), 1) and rest.any():
        rest *= room / rest.sum()
    kept = least + rest
    lower, upper = np.minimum(kept, share) - half, np.maximum(kept, share) + half
    return kept, lower.clip(least, kept), upper.clip(kept, least + room)
