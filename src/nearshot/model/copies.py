"""Finding the examples that are copies or near-copies of one another, to hold them out together.

An example that is judged with its copy still in the context looks far easier than a new row is.

No fixed distance suits all data, so near-copies are found from a *gap*: a row's few nearest
neighbours, in features and label together, lie several times nearer to it than all the rest do. The
widths of such clusters give a radius, within which rows count as near-copies.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

_N_SAMPLED_ROWS = 256
"""How many rows are searched for a gap."""
_ROWS_AT_ONCE = 256
"""How many rows are compared with all the others in one step."""
_MIN_ROWS = 6
"""Among fewer distinct rows than this, none counts as a near-copy."""
_MAX_CLUSTER_SIZE = 32
"""How many of a row's nearest neighbours are searched for a gap."""
_MAX_LEADERS = 5000
"""Only this many first rows can start a cluster, which bounds the cost."""

_MIN_GAP_RATIO = 2.5
"""Beyond a gap, rows lie at least this many times farther from a row than its near-copies do."""
_ODDS_AGAINST_GAP = 100
"""In d dimensions, a ratio r arises by chance about once in r^d times. A gap must be this rare."""
_MAX_CLUSTER_WIDTH = 0.3
"""The widest cluster, as a fraction of the typical distance between two rows."""
_MIN_SHARE_WITH_GAP = 0.25
_MIN_ROWS_WITH_GAP = 6
"""The clusters set the radius only if this many sampled rows, and the share above, show a gap."""
_WIDTH_QUANTILE = 0.95
_RADIUS_MARGIN = 1.25
"""The radius is this multiple of that quantile of the clusters' widths."""
_DISTANCE_PRECISION = 1e-7
"""Distances are known no better than this."""
_FALLBACK_RADIUS = 0.1
"""Where gaps are rare, only this fraction of the usual distance to a neighbour counts as near."""
_MIN_ROWS_FOR_FALLBACK = 20
"""Among fewer rows than this, a close pair proves nothing."""

_MANY_REPEATS = 8
"""Values or rows that occur this many times each, on average, come from a small set."""
_FEW_LEVELS = 10
"""A feature with no more distinct values than this is discrete."""
_MAX_DISAGREEMENT = 0.01
"""Copies agree if no more than this share of the labels' variance lies among them."""
_MAX_SPARSITY_IF_AGREEING = 2
_MAX_SPARSITY_IF_DISAGREEING = 8
"""Repeats are natural if the columns allow at most this many times the distinct rows that occur."""


class Reach(NamedTuple):
    """The radii of the ellipsoid within which two rows are near-copies. At zero, none are."""

    features: float = 0.0
    """The radius in the space of the features."""
    codes: float = 0.0
    """The radius in the space of the labels' codes."""


UNKNOWN_REACH = Reach()
"""The reach of examples among which no near-copies were looked for."""


def are_repeats_natural(
    x: NDArray[Any], codes: Tensor, copy_ids: NDArray[np.int64], owners: tuple[int, ...]
) -> bool:
    """Return whether duplicate rows arise naturally, because the columns allow few different rows.

    They do if at most half the rows are distinct, there are at most two features for each of those,
    each feature has few values, and the rows that occur are a good part of all the combinations of
    those values. Less is required if the duplicates' labels disagree. Future queries will then
    repeat examples too. So holding an example out together with its duplicates would test the
    learner on a harder task than its real one.

    Parameters
    ----------
    x : array of shape (rows, features)
        The examples' features.
    codes : Tensor of shape (rows, channels)
        The codes of their labels.
    copy_ids : array of shape (rows,)
        Consecutive numbers from 0, which rows with identical features share.
    owners : tuple of int
        For each feature, the index of the column that it came from.
    """
    n_rows, n_features = x.shape
    _, first_copies = np.unique(copy_ids, return_index=True)
    n_distinct = len(first_copies)
    if n_distinct > n_rows / 2 or n_features > 2 * n_distinct:
        return False
    distinct_rows = x[first_copies]
    most_values = max(len(np.unique(feature)) for feature in distinct_rows.T)
    if most_values > max(2, n_rows / _MANY_REPEATS):
        return False

    log_sparsity = _log_possible_rows(distinct_rows, owners) - math.log(n_distinct)
    values_recur = most_values <= n_distinct / 2
    if _do_copies_disagree(codes, copy_ids):
        # Rows that were pasted twice would agree, so weaker evidence is enough.
        rows_recur_often = values_recur and n_distinct <= n_rows / _MANY_REPEATS
        return log_sparsity <= math.log(_MAX_SPARSITY_IF_DISAGREEING) or rows_recur_often
    is_discrete = values_recur or most_values <= _FEW_LEVELS
    return log_sparsity <= math.log(_MAX_SPARSITY_IF_AGREEING) and is_discrete


def _log_possible_rows(rows: NDArray[Any], owners: tuple[int, ...]) -> float:
    """Return the log of how many different rows could be made from the values that each column has.

    `owners` gives the column of each feature in the matrix `rows`.
    """
    # A table with no usable column has one feature, of zeros, which has no owner.
    column_of_feature = np.array(owners[: rows.shape[1]] or [0])
    values_per_column = [
        len(np.unique(rows[:, column_of_feature == column], axis=0))
        for column in np.unique(column_of_feature)
    ]
    return float(np.log(values_per_column).sum())


def _do_copies_disagree(codes: Tensor, copy_ids: NDArray[np.int64]) -> bool:
    """Return whether rows with identical features have noticeably different labels.

    They do if over 1% of the labels' variance lies among such rows. `codes` holds each row's label
    as a vector. Rows with identical features share a number in `copy_ids`.
    """
    group = torch.as_tensor(copy_ids, device=codes.device)
    variation_among_copies = (codes - group_means(codes, group)[group]).square().sum()
    total_variation = (codes - codes.mean(dim=0)).square().sum()
    return bool(variation_among_copies > _MAX_DISAGREEMENT * total_variation)


def group_means(rows: Tensor, group: Tensor) -> Tensor:
    """Return the mean of each group's `rows`, with shape (groups, width).

    `group` gives each row's group, numbered consecutively from 0.
    """
    sizes = group.bincount()[:, None]
    sums = rows.new_zeros(len(sizes), rows.shape[1]).index_add(0, group, rows)
    return sums / sizes


def find_near_copies(x: Tensor, codes: Tensor, strata: Tensor) -> tuple[Tensor, Reach]:
    """Cluster near-copies, and return each row's leader and the radii within which rows are near.

    A row's leader is the index of the first row of its cluster, which may be its own. There is one
    radius for the features `x`, and one for `codes`, which are the labels as vectors. `strata`
    gives each row's class, and a class that would be a single cluster is left unclustered. Under
    `_MIN_ROWS` rows, none is clustered and the radii are 0. The rows must be distinct, and in a
    random order.
    """
    own_index = torch.arange(len(x), device=x.device)
    if len(x) < _MIN_ROWS:
        return own_index, UNKNOWN_REACH
    feature_scale = _typical_distance(x)
    if not feature_scale:
        return own_index, UNKNOWN_REACH
    code_scale = _typical_distance(codes) or 1.0

    # Features and labels count equally, since each is scaled to a typical distance of 1.
    points = torch.cat([x.double() / feature_scale, codes.to(x.device) / code_scale], dim=1)
    points -= points.mean(dim=0)
    neighbour_distances = _sample_neighbour_distances(points)
    radius = _choose_radius(neighbour_distances, n_features=x.shape[1])
    reach = Reach(radius * feature_scale, radius * code_scale)
    if not (neighbour_distances[:, 0] < radius).any():
        return own_index, reach

    # A class that is one tight cluster is an easy class. Without it, nothing could be held out.
    leaders = _assign_leaders(points, radius)
    clusters_per_stratum = strata[leaders == own_index].bincount(minlength=int(strata.max()) + 1)
    has_other_clusters = clusters_per_stratum[strata] > 1
    return leaders.where(has_other_clusters, own_index), reach


def find_earliest_near_copies(x: Tensor, codes: Tensor, n_old: int, reach: Reach) -> list[int]:
    """Return, for each row after the first `n_old`, the index of its earliest near-copy.

    That is the row's own index if it is no earlier row's near-copy. `x` holds the features, and
    `codes` the labels as vectors, of all the rows, old and new. `reach` says how close near-copies
    are in each of those two.
    """
    if not reach.features:
        return list(range(n_old, len(x)))
    links: list[int] = []
    for start in range(n_old, len(x), _ROWS_AT_ONCE):
        batch = slice(start, start + _ROWS_AT_ONCE)
        squares = (torch.cdist(x[batch].double(), x.double()) / reach.features).square_()
        squares += (torch.cdist(codes[batch], codes) / reach.codes).square_()
        squares.diagonal(start).zero_()  # Rounding must not put a row out of its own reach.
        is_near = squares < 1
        links += is_near.byte().argmax(dim=1).tolist()
    return links


def _typical_distance(rows: Tensor) -> float:
    """Return the root mean square distance between two different rows of a matrix."""
    return math.sqrt(2 * rows.double().var(dim=0).sum().item())


def _sample_neighbour_distances(points: Tensor) -> Tensor:
    """Return the distances from each of the first few hundred points to its nearest neighbours.

    The result has shape (sampled points, neighbours), with the nearest first. A point is not its
    own neighbour.
    """
    n_neighbours = min(_MAX_CLUSTER_SIZE, len(points) // 3)
    distances = torch.cdist(points[:_N_SAMPLED_ROWS], points)
    including_itself = distances.topk(n_neighbours + 1, largest=False).values
    return including_itself[:, 1:]


def _choose_radius(neighbour_distances: Tensor, n_features: int) -> float:
    """Return the distance within which rows count as near-copies, or 0 if none should.

    `neighbour_distances` holds some rows' distances to their nearest neighbours, in rising order,
    with shape (rows, neighbours). Near-copies show as a sudden jump in those distances. The fewer
    `n_features`, the likelier a jump is by chance, and so the larger it must be. If few rows show a
    jump, the result is a tenth of the median distance to the nearest neighbour, or 0 with under 20
    rows.
    """
    inner = neighbour_distances[:, :-1]
    outer = neighbour_distances[:, 1:]
    # In one or two dimensions, wide gaps come by chance.
    min_ratio = max(_MIN_GAP_RATIO, _ODDS_AGAINST_GAP ** (1 / n_features))
    is_gap = (outer >= min_ratio * inner) & (inner <= _MAX_CLUSTER_WIDTH)
    widest_before_gap = (inner * is_gap).amax(dim=1)
    cluster_widths = widest_before_gap[is_gap.any(dim=1)]

    n_rows = len(neighbour_distances)
    if len(cluster_widths) >= max(_MIN_ROWS_WITH_GAP, _MIN_SHARE_WITH_GAP * n_rows):
        width = cluster_widths.quantile(_WIDTH_QUANTILE).item()
        return _RADIUS_MARGIN * width + _DISTANCE_PRECISION
    if n_rows < _MIN_ROWS_FOR_FALLBACK:
        return 0.0
    return _FALLBACK_RADIUS * neighbour_distances[:, 0].median().item()


def _assign_leaders(points: Tensor, radius: float) -> Tensor:
    """Return the index of each point's leader: the first point of its cluster, or else itself.

    In order, each of the first `_MAX_LEADERS` points that is still free leads all the free points
    within `radius` of it. So no chains form, in which near neighbours would join distant points.
    """
    free = -1
    leaders = np.full(len(points), free)
    for start in range(0, min(len(points), _MAX_LEADERS), _ROWS_AT_ONCE):
        distances = torch.cdist(points[start : start + _ROWS_AT_ONCE], points)
        for row, is_near in enumerate((distances < radius).cpu().numpy(), start):
            if leaders[row] == free:
                leaders[is_near & (leaders == free)] = row
                leaders[row] = row
    leaders = np.where(leaders == free, np.arange(len(points)), leaders)
    return torch.as_tensor(leaders, device=points.device)
