"""Exact nearest-neighbour search, a tile at a time so that its memory stays bounded."""

import torch
from jaxtyping import Float, Int
from torch import Tensor

from nearshot.core.cancellation import check_cancelled
from nearshot.core.cores import parallel_map

_TILE = 1024
"""The most queries, and the most keys, that are compared at once."""
_OVERHEAD_PER_PAIR = 20
"""The estimated operations for a pair of a query and a key, besides their inner product."""


def nearest_keys(
    queries: Float[Tensor, "query dim"],
    keys: Float[Tensor, "key dim"],
    *,
    query_group: Int[Tensor, " query"] | None = None,
    key_group: Int[Tensor, " key"] | None = None,
) -> tuple[Float[Tensor, " query"], Int[Tensor, " query"]]:
    """Return each query's squared Euclidean distance to its nearest key, and that key's index.

    If `query_group` and `key_group` give each row a group number, a query ignores the keys of its
    own group. Its distance is infinite if no other key is left.
    """
    if len(queries) <= _TILE:
        return _search_keys(queries, keys, query_group, key_group)

    def search_strip(rows: slice) -> tuple[Tensor, Tensor]:
        """Return the squared distances and indices of the nearest keys to a slice of queries."""
        strip_group = None if query_group is None else query_group[rows]
        return _search_keys(queries[rows], keys, strip_group, key_group)

    strips = [slice(start, start + _TILE) for start in range(0, len(queries), _TILE)]
    operations = len(queries) * len(keys) * (_OVERHEAD_PER_PAIR + keys.shape[1])
    squares, indices = zip(*parallel_map(search_strip, strips, operations), strict=True)
    return torch.cat(squares), torch.cat(indices)


def _search_keys(
    queries: Tensor, keys: Tensor, query_group: Tensor | None, key_group: Tensor | None
) -> tuple[Tensor, Tensor]:
    """Return each query's squared distance to its nearest key, and that key's index.

    The keys are scanned a block at a time. If `query_group` and `key_group` give each row a group
    number, a query ignores the keys that have its own number.
    """
    if len(queries) == 1 and query_group is None:
        # For one query, centring the keys would cost more than measuring the distances directly.
        nearest = torch.cdist(queries, keys, compute_mode="donot_use_mm_for_euclid_dist").min(dim=1)
        return nearest.values.square(), nearest.indices

    # The nearest key has the greatest closeness ⟨q, k⟩ − ‖k‖²/2, which takes one matrix product.
    centre = keys.mean(dim=0)
    queries = queries - centre
    best_closeness = queries.new_full((len(queries),), -torch.inf)
    best_index = torch.zeros(len(queries), dtype=torch.long, device=queries.device)
    for start in range(0, len(keys), _TILE):
        check_cancelled()
        key_span = slice(start, start + _TILE)
        tile_keys = keys[key_span] - centre
        closeness = torch.addmm(tile_keys.square().sum(dim=1) / -2, queries, tile_keys.mT)
        if query_group is not None and key_group is not None:
            closeness.masked_fill_(query_group[:, None] == key_group[key_span], -torch.inf)
        # Locating a maximum is several times slower than finding its value, so after the first
        # tile it is located only for the queries that have found a nearer key.
        improved: Tensor | slice = slice(None)
        if start > 0:
            improved = (closeness.amax(dim=1) > best_closeness).nonzero()[:, 0]
        tile_best = closeness[improved].max(dim=1)
        best_closeness[improved] = tile_best.values
        best_index[improved] = start + tile_best.indices

    squares = (queries - (keys[best_index] - centre)).square().sum(dim=1)
    return squares.masked_fill_(best_closeness == -torch.inf, torch.inf), best_index
