"""Whether labelled rows could have been drawn at random from the same rows as the queries.

Passing proves nothing, but failing shows that a promise would rest on a false assumption.
docs/method.md describes the tests.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nearshot.features.layout import Layout
from nearshot.targets.notation import Array

MOST_QUERIES = 1000
"""A difference that so many queries cannot show is too small to matter."""
FEWEST_LABELLED = 10
"""A smaller sample cannot be tested, and so supports no promise."""
_FEWEST_QUERIES, FEW_QUERIES = 2, 50
_ALARMS_FOR_ONE, _ALARMS_FOR_FEW = 0.04, 0.015
"""Of the test of familiarity. For a lone query it is the only test, so it may err more often."""
_MOST_LABELLED, _PERMUTATIONS = 1000, 1000
_FALSE_ALARMS = 0.02
_OWN_DIFFERENCE = 0.15
"""Held-out chances come from slightly other models, which may explain so much of a gap in them."""
_SHARPNESSES = (1.0, 4.0)
"""Of the kernels. The first sees broad shifts, and the second a topic that the sample lacks."""
_REGION_SIZES = (30, 100)
"""A region is a row's nearest rows, in these numbers."""
_NEGLECTED_SHARE = 0.1
"""In a region that the sample neglects, it has this fraction of its usual share of the rows."""
_TOO_EVEN = 0.002
_HARMLESS_BIAS = 0.5
"""In a share, times the root of the sample's size: one standard error of an even share."""

UNLIKE = "the two differ in what they hold"
UNFAMILIAR = "the rows to answer lie far from all the labelled ones"
OTHER_MIX = "the two differ in their mix of classes"
EVEN_COUNTS = "each class has equally many labels"


class Rows(NamedTuple):
    """Some rows, as a model that has not seen their labels sees them."""

    x: Array
    chances: Array
    """(row, label)"""


def objection(sample: Rows, has: Array, queries: Rows, layout: Layout) -> str | None:
    """Return why the sample is visibly not a fair one, or None. `has` marks its true labels."""
    if _is_evened_out(sample.chances, has, queries.chances):
        return EVEN_COUNTS
    if len(sample.x) < FEWEST_LABELLED or len(queries.x) < _FEWEST_QUERIES:
        return None
    sample, queries = _in_order(sample, _MOST_LABELLED), _in_order(queries, MOST_QUERIES)
    x, chances = (np.vstack(pair).astype(np.float32) for pair in zip(sample, queries, strict=True))
    splits = _splits(len(sample.x), len(x))
    gaps = _largest_gap(chances, splits)
    gaps[0] *= 1 - _OWN_DIFFERENCE
    differences = [gaps, *_differences(x, layout, splits, len(sample.x))]
    # Each test gives each split a p-value. A split's least is then ranked among the others'.
    p_values = np.array([(one >= one[:, None]).mean(axis=1) for one in differences])
    least = p_values.min(axis=0)
    if (least <= least[0]).mean() > _FALSE_ALARMS:
        return None
    return OTHER_MIX if p_values[0, 0] < p_values[1:, 0].min(initial=1) else UNLIKE


def are_unfamiliar(familiarity: Array, n_examples: int) -> bool:
    """Tell whether a few queries lie too far from the examples to have come from the same rows.

    The familiarity of such a row is a p-value, and Fisher's method combines them.
    """
    from scipy.stats import chi2

    p_values = (familiarity * n_examples + 1) / (n_examples + 1)
    level = _ALARMS_FOR_ONE if len(p_values) < _FEWEST_QUERIES else _ALARMS_FOR_FEW
    return bool(chi2.sf(-2 * np.log(p_values).sum(), 2 * len(p_values)) < level)


def _is_evened_out(chances: Array, has: Array, query_chances: Array) -> bool:
    """Tell whether someone seems to have picked so many of each class."""
    from scipy.stats import chi2, multinomial

    is_present = has.any(axis=0)
    counts, n = has.sum(axis=0)[is_present], len(has)
    if len(counts) < 2 or (has.sum(axis=1) != 1).any() or counts.min() < 2:
        return False
    if np.ptp(counts):
        spread = len(counts) * counts.var() / counts.mean()
        return bool(len(counts) > 3 and chi2.cdf(spread, len(counts) - 1) < _TOO_EVEN)
    if multinomial.pmf(counts, n, counts / n) < _TOO_EVEN or not len(query_chances):
        return True
    # Two classes often come out even by chance. That passes if the queries show it to be harmless:
    # the model's mean chance follows a class's share with some slope, and the rest is bias.
    chances, has = chances[:, is_present], has[:, is_present]
    slopes = chances.mean(axis=0, where=has) - chances.mean(axis=0, where=~has)
    gaps = np.abs(query_chances[:, is_present].mean(axis=0) - chances.mean(axis=0))
    # A few queries may lean either way by chance, which says nothing against the sample.
    spreads = chances.std(axis=0)
    gaps = (gaps - 2 * spreads / np.sqrt(len(query_chances))).clip(0) + spreads / np.sqrt(n)
    return bool((gaps * (1 - slopes) > _HARMLESS_BIAS * slopes / np.sqrt(n)).any())


def _in_order(rows: Rows, most: int) -> Rows:
    """Return at most so many rows, in an order that does not depend on their file's."""
    rng = np.random.default_rng(0)
    order = np.argsort(rows.x @ rng.normal(size=rows.x.shape[1]))
    kept = rng.permutation(order)[:most]
    return Rows(rows.x[kept], rows.chances[kept])


def _splits(n_sample: int, n_rows: int) -> Array:
    """Return weights that take one part's mean from the other's: the true split, then random."""
    true = np.where(np.arange(n_rows) < n_sample, 1 / n_sample, -1 / (n_rows - n_sample))
    shuffled = np.random.default_rng(0).permuted(np.tile(true, (_PERMUTATIONS - 1, 1)), axis=1)
    return np.vstack([true, shuffled]).astype(np.float32)


def _differences(x: Array, layout: Layout, splits: Array, n_sample: int) -> Iterator[Array]:
    """Yield, for each test of the features, how much the two parts of each split differ."""
    plain = _ranks(x[:, : layout.n_plain], n_sample)
    parts = [_unit_rows(x[:, start:end]) for start, end in layout.embeddings]
    if plain.size:
        yield _largest_gap(plain, splits)
        parts.append(plain * np.sqrt(max(1, len(parts)) / np.square(plain).sum(axis=1).mean()))
    if not parts:
        return
    squares = _squared_distances(parts)
    yield _strayness(np.exp(-_SHARPNESSES[-1] * squares), splits)
    yield _neglect(squares, splits)
    if layout.openings:  # They show a file that is sorted from A to Z.
        openings = [_unit_rows(x[:, start:end]) for start, end in layout.openings]
        squares = _squared_distances(parts + openings)
    for sharpness in _SHARPNESSES:
        # This is the maximum mean discrepancy.
        yield ((splits @ np.exp(-sharpness * squares)) * splits).sum(axis=1)


def _squared_distances(parts: list[Array]) -> Array:
    """Return those between all the rows, which are about 2. A row is infinitely far from itself."""
    points = np.hstack(parts) / np.float32(len(parts) ** 0.5)
    norms = np.square(points).sum(axis=1)
    squares = norms[:, None] + norms - 2 * points @ points.T
    np.fill_diagonal(squares, np.inf)
    return np.asarray(squares)


def _strayness(kernel: Array, splits: Array) -> Array:
    """Return how much more often each split's queries lie far from its whole sample.

    Such rows have little in common with one another, so a difference in means misses them.
    """
    is_sample = (splits > 0).astype(np.float32)
    n_others = is_sample.sum(axis=1, keepdims=True) - is_sample
    remoteness = -np.log(is_sample @ kernel / n_others + 1e-30)
    remoteness -= remoteness.mean(axis=1, keepdims=True)
    remoteness /= remoteness.std(axis=1, keepdims=True).clip(1e-9)
    return np.asarray(-(splits * np.square(remoteness.clip(0))).sum(axis=1))


def _neglect(squares: Array, splits: Array) -> Array:
    """Return how likely it is, for each split, that the sample neglects some row's neighbourhood.

    This is the log of the summed likelihood ratios. It finds a missing class that lies near others.
    """
    from scipy.special import logsumexp

    is_sample = (splits > 0).astype(np.float32)
    usual_share = is_sample[0].mean()
    # What each row in a region adds to the log of its likelihood ratio.
    per_sample = np.log(_NEGLECTED_SHARE)
    per_query = np.log((1 - _NEGLECTED_SHARE * usual_share) / (1 - usual_share))
    ranked, ratios = np.sort(squares, axis=1), []
    for size in _REGION_SIZES:
        is_near = (squares <= ranked[:, :size][:, -1:]).astype(np.float32)
        n_sample = is_sample @ is_near.T
        ratios.append(n_sample * per_sample + (is_near.sum(axis=1) - n_sample) * per_query)
    return np.asarray(logsumexp(np.hstack(ratios), axis=1))


def _ranks(plain: Array, n_sample: int) -> Array:
    """Return the centred ranks of each feature that varies in enough rows.

    A category's levels are those that the sample has, so the rare ones would seem to favour it.
    """
    from scipy.stats import rankdata

    n_varied = (plain != np.median(plain, axis=0)).sum(axis=0)
    kept = plain[:, n_varied >= 3 * len(plain) / n_sample]
    return np.asarray(rankdata(kept, axis=0) - (len(plain) + 1) / 2, np.float32)


def _unit_rows(vectors: Array) -> Array:
    centred = vectors - vectors.mean(axis=0)
    return np.asarray(centred / np.linalg.norm(centred, axis=1, keepdims=True).clip(1e-9))


def _largest_gap(columns: Array, splits: Array) -> Array:
    """Return each split's largest difference in a column's mean, in that column's spread."""
    # Otherwise rounding would single out the true split, in a column that does not vary.
    gaps = np.abs(splits @ (columns - columns[0]))
    return np.asarray((gaps / columns.std(axis=0).clip(0.01)).max(axis=1))
