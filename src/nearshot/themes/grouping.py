"""Sorting vectors into groups, and choosing how many groups they hold.

One text's embedding is noisy, so each is first replaced by an average over its neighbours. Ward's
method then builds one tree of merges, which can be cut into any number of groups. A few steps of
k-means move the texts on a cut's borders, so that each belongs to the centre that it is nearest.
"""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.sparse import csr_array, diags_array
from scipy.spatial.distance import squareform

from nearshot.core.cancellation import check_cancelled
from nearshot.encoders.encoder import scale_to_unit_length
from nearshot.themes.space import Vectors, find_centres, sum_by_group

Groups = NDArray[np.int64]
"""Each vector's group, numbered from 0."""

_MAX_NEIGHBOURS = 10
_MIN_NEIGHBOURS = 2
_VECTORS_PER_NEIGHBOUR = 12
"""Among few vectors, ten neighbours would span several themes, so there is one for this many."""
_NEIGHBOURS_WEIGHT = 2
"""In k-means, a vector's neighbours together count this many times as much as it does."""
_K_MEANS_STEPS = 3
_STRIP_ROWS = 1000

_MIN_MEAN_GROUP_SIZE = 5
_MAX_CHOSEN_COUNT = 200
_COUNT_GROWTH = 1.12
"""Each number of groups that is tried is about this many times the one before."""
# These two were chosen on the tuning sets of the benchmark of themes.
_SILHOUETTE_WEIGHT = 3
_COST_OF_LOG_COUNT = 0.08


class GroupTree:
    """The ways to sort some `vectors` into groups, from one group to one for each vector.

    There must be at least three vectors. The memory needed grows with the square of their number.
    `distinct` holds the positions of those that are no copy of an earlier one.
    """

    def __init__(self, vectors: Vectors, distinct: NDArray[np.int64]) -> None:
        self._vectors = vectors
        self._distinct = distinct
        self._graph = _link_neighbours(vectors)
        walk = diags_array(1 / self._graph.sum(axis=1)) @ self._graph
        one_step = walk @ vectors
        self._smoothed = scale_to_unit_length(vectors + _NEIGHBOURS_WEIGHT * one_step)
        self._merges = linkage(_measure_distances(scale_to_unit_length(walk @ one_step)), "ward")

    def cut(self, count: int) -> Groups:
        """Return each vector's group among `count`, or fewer if too many vectors are equal."""
        from_tree = _renumber(fcluster(self._merges, count, "maxclust"))
        groups = from_tree
        for vectors in [self._smoothed] * _K_MEANS_STEPS + [self._vectors]:
            check_cancelled()
            moved = (vectors @ find_centres(vectors, groups).T).argmax(axis=1)
            if len(np.unique(moved)) <= from_tree.max():  # This step would empty a group.
                break
            groups = moved
        return groups

    @cached_property
    def best_count(self) -> int:
        """Return the number of groups that suits the vectors best.

        Modularity alone chooses too few where there are many, and the silhouette too many where
        the groups are broad. So the score is a sum of both, less a cost for each doubling.
        """
        most = min(len(self._vectors) // _MIN_MEAN_GROUP_SIZE, len(self._distinct) // 2)
        most = max(2, min(most, _MAX_CHOSEN_COUNT))
        n_steps = 1 + int(np.log(most / 2) / np.log(_COUNT_GROWTH))
        counts = sorted({round(2 * _COUNT_GROWTH**step) for step in range(n_steps)})
        return max(counts, key=self._score_count)

    def _score_count(self, count: int) -> float:
        """Return how well the vectors fall into `count` groups. More is better."""
        groups = self.cut(count)
        # Copies would make a perfect group of every answer that is repeated.
        distinct_groups = _renumber(groups[self._distinct])
        silhouette = _measure_silhouette(self._vectors[self._distinct], distinct_groups)
        modularity = _measure_modularity(self._graph, groups)
        return float(
            modularity + _SILHOUETTE_WEIGHT * silhouette - _COST_OF_LOG_COUNT * np.log(count)
        )


def _link_neighbours(vectors: Vectors) -> csr_array:
    """Return the symmetric graph that links each vector with its nearest neighbours."""
    n = len(vectors)
    n_neighbours = int(np.clip(n // _VECTORS_PER_NEIGHBOUR, _MIN_NEIGHBOURS, _MAX_NEIGHBOURS))
    neighbours = []
    for start in range(0, n, _STRIP_ROWS):
        check_cancelled()
        remoteness = -vectors[start : start + _STRIP_ROWS] @ vectors.T
        np.fill_diagonal(remoteness[:, start:], np.inf)
        neighbours.append(
            remoteness.argpartition(n_neighbours - 1, axis=1)[:, :n_neighbours].copy()
        )
    ends = (np.arange(n).repeat(n_neighbours), np.concatenate(neighbours).ravel())
    links = csr_array((np.ones(n * n_neighbours, np.float32), ends), shape=(n, n))
    return links + links.T


def _measure_distances(vectors: Vectors) -> NDArray[np.float32]:
    """Return the distance between each pair of vectors, in SciPy's condensed form.

    One matrix product is many times quicker than `pdist`.
    """
    similarities = squareform(vectors @ vectors.T, checks=False)
    return np.asarray(np.sqrt((2 - 2 * similarities).clip(min=0)))


def _renumber(groups: Groups) -> Groups:
    """Return the same groups, numbered from 0 with no gaps."""
    return np.unique(groups, return_inverse=True)[1]


def _measure_modularity(graph: csr_array, groups: Groups) -> float:
    """Return the share of the graph's links that stay within a group, less that due to chance."""
    links = graph.tocoo()
    total = links.data.sum()
    within = links.data[groups[links.row] == groups[links.col]].sum() / total
    group_shares = np.bincount(groups[links.row], links.data) / total
    return float(within - np.square(group_shares).sum())


def _measure_silhouette(vectors: Vectors, groups: Groups) -> float:
    """Return the mean silhouette by cosine distance, in time that is linear in the vectors.

    A vector's mean similarity to a group is its inner product with the group's mean.
    """
    sizes = np.bincount(groups)
    if len(sizes) < 2:
        return 0
    everyone = np.arange(len(groups))
    totals = vectors @ sum_by_group(vectors, groups).T
    n_others = sizes[groups] - 1
    to_own = 1 - (totals[everyone, groups] - 1) / n_others.clip(min=1)
    totals[everyone, groups] = -np.inf
    to_next = 1 - (totals / sizes).max(axis=1)
    larger = np.maximum(to_own, to_next).clip(min=np.finfo(np.float32).eps)
    return float(np.where(n_others > 0, (to_next - to_own) / larger, 0).mean())
