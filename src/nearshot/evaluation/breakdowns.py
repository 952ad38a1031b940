"""Shares by segment: the change between two waves, and the whole as the sum of its segments."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nearshot.data.segments import BLANK_SEGMENT, SegmentKeys
from nearshot.evaluation.shares import Shares
from nearshot.targets.notation import Array

_UNEVENNESS_LEVEL = 0.002
"""At most this share of the samples that are drawn evenly are taken for uneven ones."""


class ShareChange(NamedTuple):
    """How each label's share differs between two segments. Each array has an item for each."""

    earlier: str
    later: str
    estimates: Array
    """The later segment's shares, less the earlier one's."""
    lower: Array
    upper: Array
    has_intervals: bool


class Breakdown(NamedTuple):
    """The shares within each segment of one column."""

    column: str
    segments: dict[str, Shares]
    """The shares by the segment's name, in order."""

    @property
    def change(self) -> ShareChange | None:
        """Return the change from the first segment to the second, if there are just those two.

        They have separate samples, so their margins add as the sides of a right-angled triangle do.
        Taking each side's own margin keeps an interval lopsided near 0 (Newcombe's method).
        """
        names = [name for name in self.segments if name != BLANK_SEGMENT]
        if len(names) != 2:
            return None
        first, second = (self.segments[name] for name in names)
        change = second.estimates - first.estimates
        below = np.hypot(second.estimates - second.lower, first.upper - first.estimates)
        above = np.hypot(second.upper - second.estimates, first.estimates - first.lower)
        has_intervals = first.has_intervals and second.has_intervals
        return ShareChange(
            names[0], names[1], change, change - below, change + above, has_intervals
        )


def combine_segments(segments: Sequence[Shares]) -> Shares:
    """Return the shares of all the `segments` together, with each weighted by its rows.

    A segment with no intervals may have any shares, so its whole range is added to the margins.
    """
    if len(segments) == 1:
        return segments[0]
    n_rows = sum(segment.n_rows for segment in segments)
    weights = np.array([[segment.n_rows / n_rows] for segment in segments])
    estimates = np.array([segment.estimates for segment in segments])
    is_bounded = np.array([segment.has_intervals for segment in segments])

    def add_margins(margins: Array) -> Array:
        """Return the margin of the weighted sum, on one side."""
        weighted = weights * margins
        sampled = np.sqrt(np.square(weighted[is_bounded]).sum(axis=0))
        return np.asarray(sampled + weighted[~is_bounded].sum(axis=0))

    whole = (weights * estimates).sum(axis=0)
    lower = whole - add_margins(estimates - [segment.lower for segment in segments])
    upper = whole + add_margins([segment.upper for segment in segments] - estimates)
    n_random = sum(segment.n_random for segment in segments)
    return Shares(n_rows, n_random, whole, lower.clip(0), upper.clip(max=1), bool(is_bounded.any()))


def is_sampled_unevenly(sample: SegmentKeys, rows: SegmentKeys, n_tests: int = 1) -> bool:
    """Return whether some segment has far more or less of a `sample` than of the other `rows`.

    That happens when each wave of a survey has a draw of its own. The test is Fisher's, at a
    level that allows for `n_tests` columns being tested.
    """
    from scipy.stats import hypergeom

    _, segment_of_row = np.unique(np.concatenate([sample, rows]), return_inverse=True)
    sizes = np.bincount(segment_of_row)
    if len(sizes) < 2 or not (len(sample) and len(rows)):
        return False
    n_sampled = np.bincount(segment_of_row[: len(sample)], minlength=len(sizes))
    draw = hypergeom(len(segment_of_row), sizes, len(sample))
    tail = np.minimum(draw.cdf(n_sampled), draw.sf(n_sampled - 1))
    return bool(2 * n_tests * len(sizes) * tail.min() < _UNEVENNESS_LEVEL)


def draw_like_sample(sample: SegmentKeys, rows: SegmentKeys) -> Array:
    """Return a mask of some random `rows`, whose segments are as common as those of `sample`."""
    rates = np.zeros(len(rows))
    for key in np.unique(sample):
        is_in_segment = rows == key
        rates[is_in_segment] = (sample == key).sum() / max(1, is_in_segment.sum())
    return np.random.default_rng(0).random(len(rows)) * rates.max(initial=0) < rates
