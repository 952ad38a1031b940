"""Tests of whether labelled rows could have been drawn at random from the same rows as the queries.

Passing proves nothing, but failing shows that a promise would rest on a false assumption.

The main test is by permutation. The sample and the queries are pooled, and a *split* divides the
pool into two parts of their sizes: first the true split, and then many random ones. Several
statistics measure how much the two parts of each split differ, and the sample fails if the true
split stands out. docs/how-it-works/promises.md says what each statistic finds.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nearshot.features.layout import Layout
from nearshot.targets.notation import Array

MAX_COMPARED_QUERIES = 1000
"""The most queries to compare. A difference that this many cannot show is too small to matter."""
SMALL_BATCH = 50
"""With fewer queries than this, a comparison of two samples can show only a gross difference."""
MIN_SAMPLE_ROWS = 10
"""A smaller sample cannot be tested, and so supports no promise."""

_MAX_SAMPLE_ROWS = 1000
_MIN_QUERIES_TO_PERMUTE = 2
_N_SPLITS = 1000
_PERMUTATION_LEVEL = 0.02
"""How often the permutation test rejects a fair sample."""
_FAMILIARITY_LEVEL = 0.015
"""How often the test of familiarity rejects a fair sample."""
_LONE_QUERY_FAMILIARITY_LEVEL = 0.04
"""The same for one query. It is then the only test of the features, so it may err more often."""
_PROBABILITY_GAP_DISCOUNT = 0.15
"""The fraction of a gap in probabilities to ignore, since held-out ones come from other fits."""
_BROAD_SHARPNESS = 1.0
"""The scale of an RBF kernel that sees a shift of all the rows."""
_NARROW_SHARPNESS = 4.0
"""The scale of an RBF kernel that sees a topic which the sample lacks."""
_REGION_SIZES = (30, 100)
"""A region is a row's nearest rows, in each of these numbers."""
_NEGLECTED_SHARE = 0.1
"""In a region that the sample neglects, it has this fraction of its usual share of the rows."""
_MIN_VARIED_SAMPLE_ROWS = 3
"""How many rows of a fair sample must differ from a tabular feature's median, to compare it."""
_EVENNESS_LEVEL = 0.002
"""Counts of the classes are too even if chance would make them so even less often than this."""
_HARMLESS_BIAS = 0.5
"""The bias that a share may have, times √(sample size): one standard error of an even share."""

# Why a sample is not a fair one. Each completes "..., since ", about the sample and the queries.
DIFFERENT_FEATURES = "the two differ in what they hold"
UNFAMILIAR_QUERIES = "the rows to answer lie far from all the labelled ones"
DIFFERENT_CLASS_MIX = "the two differ in their mix of classes"
EVEN_CLASS_COUNTS = "each class has equally many labels"


class ComparedRows(NamedTuple):
    """The sample or the queries, as seen by a model that does not know their labels."""

    x: Array
    """The rows' features: (row, feature)."""
    probabilities: Array
    """The model's probability of each label: (row, label)."""


def find_sample_bias(
    sample: ComparedRows, memberships: Array, queries: ComparedRows, layout: Layout
) -> str | None:
    """Return why the labelled `sample` is visibly not a random sample of rows like the `queries`.

    `memberships` says which labels each row of the sample truly has: (row, label). `layout` says
    which features are tabular, and which are embeddings. The result is a clause for a message, or
    None if no test fails. With too few rows, only the evenness of the class counts is tested.
    """
    if _looks_balanced_on_purpose(sample.probabilities, memberships, queries.probabilities):
        return EVEN_CLASS_COUNTS
    if len(sample.x) < MIN_SAMPLE_ROWS or len(queries.x) < _MIN_QUERIES_TO_PERMUTE:
        return None
    sample = _subsample_by_content(sample, _MAX_SAMPLE_ROWS)
    queries = _subsample_by_content(queries, MAX_COMPARED_QUERIES)
    x = np.vstack([sample.x, queries.x]).astype(np.float32)
    probabilities = np.vstack([sample.probabilities, queries.probabilities]).astype(np.float32)
    splits = _make_splits(len(sample.x), len(x))

    probability_gaps = _compute_largest_gaps(probabilities, splits)
    probability_gaps[0] *= 1 - _PROBABILITY_GAP_DISCOUNT
    statistics = [probability_gaps, *_compute_feature_statistics(x, layout, splits, len(sample.x))]

    # Each statistic gives each split a p-value. Ranking the true split's least p-value among the
    # other splits' corrects for having used several statistics.
    p_values = np.array([(values >= values[:, None]).mean(axis=1) for values in statistics])
    least_p_values = p_values.min(axis=0)
    if (least_p_values <= least_p_values[0]).mean() > _PERMUTATION_LEVEL:
        return None
    class_mix_p_value = p_values[0, 0]
    feature_p_value = p_values[1:, 0].min(initial=1)
    return DIFFERENT_CLASS_MIX if class_mix_p_value < feature_p_value else DIFFERENT_FEATURES


def are_unfamiliar(familiarity: Array, n_examples: int) -> bool:
    """Return whether a few queries lie too far from the examples to share their distribution.

    A query's `familiarity` is the fraction of `n_examples` held-out examples that lie farther from
    the rest than it does. That makes it a p-value, and Fisher's method combines them. The result is
    True below 0.015, or below 0.04 for a single query.
    """
    from scipy.stats import chi2

    p_values = (familiarity * n_examples + 1) / (n_examples + 1)
    is_only_test = len(p_values) < _MIN_QUERIES_TO_PERMUTE
    level = _LONE_QUERY_FAMILIARITY_LEVEL if is_only_test else _FAMILIARITY_LEVEL
    return bool(chi2.sf(-2 * np.log(p_values).sum(), 2 * len(p_values)) < level)


# Counts of the classes that are too even


def _looks_balanced_on_purpose(
    probabilities: Array, memberships: Array, query_probabilities: Array
) -> bool:
    """Return whether someone seems to have picked equally many rows of each class for the sample.

    It is False unless each row has one label, and each class present has two rows or more.
    `memberships` marks the sample's true labels. `probabilities` and `query_probabilities` are the
    model's for the sample and for the rows to predict, and decide the doubtful cases. All three are
    (row, label).
    """
    from scipy.stats import chi2, multinomial

    is_present = memberships.any(axis=0)
    counts = memberships.sum(axis=0)[is_present]
    n_classes = len(counts)
    n_rows = len(memberships)
    if n_classes < 2 or (memberships.sum(axis=1) != 1).any() or counts.min() < 2:
        return False
    if counts.min() < counts.max():
        # Counts that are nearly equal are suspicious if there are many: χ² is then too small.
        chi_squared = n_classes * counts.var() / counts.mean()
        return bool(n_classes > 3 and chi2.cdf(chi_squared, n_classes - 1) < _EVENNESS_LEVEL)
    is_too_unlikely = multinomial.pmf(counts, n_rows, counts / n_rows) < _EVENNESS_LEVEL
    if is_too_unlikely or not len(query_probabilities):
        return True
    # Two classes often come out even by chance. That passes if the queries show it to be harmless.
    return _could_bias_shares(
        probabilities[:, is_present], memberships[:, is_present], query_probabilities[:, is_present]
    )


def _could_bias_shares(
    probabilities: Array, memberships: Array, query_probabilities: Array
) -> bool:
    """Return whether correcting class shares by the labelled sample could bias them noticeably.

    Noticeably means by over 0.5 / √(sample size). It could if the queries' mix of classes differs
    from the sample's, since an imperfect model's mean probability shows only part of such a
    difference. `probabilities` and `memberships` are the sample's predicted and true labels, and
    `query_probabilities` are the queries' predicted ones. All three are (row, label).
    """
    root_n = np.sqrt(len(memberships))
    mean_for_members = probabilities.mean(axis=0, where=memberships)
    mean_for_others = probabilities.mean(axis=0, where=~memberships)
    slopes = mean_for_members - mean_for_others
    gaps = np.abs(query_probabilities.mean(axis=0) - probabilities.mean(axis=0))
    # A few queries may lean either way by chance, which says nothing against the sample.
    spreads = probabilities.std(axis=0)
    gaps = (gaps - 2 * spreads / np.sqrt(len(query_probabilities))).clip(0) + spreads / root_n
    return bool((gaps * (1 - slopes) > _HARMLESS_BIAS * slopes / root_n).any())


# The permutation test


def _subsample_by_content(rows: ComparedRows, max_rows: int) -> ComparedRows:
    """Return a shuffled subset of at most `max_rows` rows, which does not depend on their order."""
    rng = np.random.default_rng(0)
    order = np.argsort(rows.x @ rng.normal(size=rows.x.shape[1]))
    kept = rng.permutation(order)[:max_rows]
    return ComparedRows(rows.x[kept], rows.probabilities[kept])


def _make_splits(n_sample: int, n_rows: int) -> Array:
    """Return the splits of a permutation test of a sample against queries, as (split, row) weights.

    A split gives 1/`n_sample` to the rows that it calls the sample, and minus one over their number
    to the rest, so its product with a column is a difference of means. The first is the true split,
    whose sample is the first `n_sample` of the `n_rows` rows. The others are shuffles of it.
    """
    true_split = np.where(np.arange(n_rows) < n_sample, 1 / n_sample, -1 / (n_rows - n_sample))
    repeated = np.tile(true_split, (_N_SPLITS - 1, 1))
    random_splits = np.random.default_rng(0).permuted(repeated, axis=1)
    return np.vstack([true_split, random_splits]).astype(np.float32)


def _compute_feature_statistics(
    x: Array, layout: Layout, splits: Array, n_sample: int
) -> Iterator[Array]:
    """Yield several permutation-test statistics of how the features differ, each as (split,).

    `x` holds the `n_sample` labelled rows and then the queries, and `layout` says which features
    are tabular and which are embeddings. Each row of `splits` divides the rows in two, by positive
    weights for a sample and negative ones for queries.
    """
    ranks = _rank_varied_features(x[:, : layout.n_plain], n_sample)
    blocks = [_centre_and_normalise(x[:, start:end]) for start, end in layout.embeddings]
    if ranks.size:
        yield _compute_largest_gaps(ranks, splits)
        # The plain features count as much as all the embeddings together.
        mean_squared_length = np.square(ranks).sum(axis=1).mean()
        blocks.append(ranks * np.sqrt(max(1, len(blocks)) / mean_squared_length))
    if not blocks:
        return

    squared_distances = _compute_squared_distances(blocks)
    yield _compute_query_remoteness(np.exp(-_NARROW_SHARPNESS * squared_distances), splits)
    yield _compute_neglect_evidence(squared_distances, splits)

    if layout.openings:  # The opening words show a file that is sorted from A to Z.
        openings = [_centre_and_normalise(x[:, start:end]) for start, end in layout.openings]
        squared_distances = _compute_squared_distances(blocks + openings)
    for sharpness in (_BROAD_SHARPNESS, _NARROW_SHARPNESS):
        kernel = np.exp(-sharpness * squared_distances)
        yield ((splits @ kernel) * splits).sum(axis=1)  # The maximum mean discrepancy.


def _compute_largest_gaps(columns: Array, splits: Array) -> Array:
    """Return, for each split of the rows in two, the largest difference in any column's means.

    `columns` is (row, column), and a difference is measured in its column's standard deviation.
    `splits` is (split, row), with weights whose product with a column is that difference of means.
    """
    # Without this shift, rounding would single out the true split in a column that does not vary.
    gaps = np.abs(splits @ (columns - columns[0]))
    return np.asarray((gaps / columns.std(axis=0).clip(0.01)).max(axis=1))


def _compute_query_remoteness(kernel: Array, splits: Array) -> Array:
    """Return a permutation-test statistic that is high if some queries lie far from the sample.

    Each row of `splits` divides the rows in two, by positive weights for a sample and negative ones
    for queries, and gets one value. That compares how far the queries lie from the sample with how
    far its own rows do. `kernel` is the similarity of every pair of rows, with zeros on its
    diagonal. Stray queries have little in common, so a difference in means would miss them.
    """
    is_sample = (splits > 0).astype(np.float32)
    n_others = is_sample.sum(axis=1, keepdims=True) - is_sample
    remoteness = -np.log(is_sample @ kernel / n_others + 1e-30)
    remoteness -= remoteness.mean(axis=1, keepdims=True)
    remoteness /= remoteness.std(axis=1, keepdims=True).clip(1e-9)
    return np.asarray(-(splits * np.square(remoteness.clip(0))).sum(axis=1))


def _compute_neglect_evidence(squared_distances: Array, splits: Array) -> Array:
    """Return a permutation-test statistic that is high if the sample under-represents some region.

    Each row of `splits` divides the rows in two, by positive weights for a sample and negative ones
    for queries, and gets one value. A region is a row's nearest neighbours by `squared_distances`,
    (row, row). The value is the log of the sum, over regions, of the likelihood ratio that the
    sample has a tenth of its fair share there. It finds a missing class that lies near others.
    """
    from scipy.special import logsumexp

    is_sample = (splits > 0).astype(np.float32)
    usual_share = is_sample[0].mean()
    # What each row in a region adds to the log of that region's likelihood ratio.
    per_sample_row = np.log(_NEGLECTED_SHARE)
    per_query = np.log((1 - _NEGLECTED_SHARE * usual_share) / (1 - usual_share))
    sorted_distances = np.sort(squared_distances, axis=1)
    log_ratios = []
    for size in _REGION_SIZES:
        squared_radii = sorted_distances[:, :size][:, -1:]
        is_in_region = (squared_distances <= squared_radii).astype(np.float32)
        n_sample_rows = is_sample @ is_in_region.T
        n_queries = is_in_region.sum(axis=1) - n_sample_rows
        log_ratios.append(n_sample_rows * per_sample_row + n_queries * per_query)
    return np.asarray(logsumexp(np.hstack(log_ratios), axis=1))


def _compute_squared_distances(blocks: list[Array]) -> Array:
    """Return the squared distance between every pair of rows, averaged over the feature blocks.

    Each block is (row, feature), such as one encoder's embeddings. For centred unit vectors a
    distance is typically about 2. The diagonal is infinite, so that no row is its own neighbour.
    """
    points = np.hstack(blocks) / np.float32(len(blocks) ** 0.5)
    squared_lengths = np.square(points).sum(axis=1)
    squared_distances = squared_lengths[:, None] + squared_lengths - 2 * points @ points.T
    np.fill_diagonal(squared_distances, np.inf)
    return np.asarray(squared_distances)


def _rank_varied_features(plain: Array, n_sample: int) -> Array:
    """Return the centred ranks of the tabular features `plain`, less the nearly constant ones.

    `plain` is (row, feature), and pools `n_sample` labelled rows with the queries. A feature is
    kept if three of a fair sample's rows are expected to differ from its median. One-hot features
    exist only for categories that the labelled rows have, so a rare one would make even a fair
    sample look unlike the queries.
    """
    from scipy.stats import rankdata

    n_rows = len(plain)
    n_varied = (plain != np.median(plain, axis=0)).sum(axis=0)
    varied = plain[:, n_varied >= _MIN_VARIED_SAMPLE_ROWS * n_rows / n_sample]
    return np.asarray(rankdata(varied, axis=0) - (n_rows + 1) / 2, np.float32)


def _centre_and_normalise(vectors: Array) -> Array:
    """Return the rows of `vectors` less their mean, each then scaled to length 1."""
    centred = vectors - vectors.mean(axis=0)
    return np.asarray(centred / np.linalg.norm(centred, axis=1, keepdims=True).clip(1e-9))
