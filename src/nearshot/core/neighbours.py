"""Distances to the nearest keys, a tile at a time."""

import torch
from jaxtyping import Float, Int
from torch import Tensor

_TILE = 1024


def nearest_keys(
    queries: Float[Tensor, "query dim"],
    keys: Float[Tensor, "key dim"],
    *,
    query_group: Int[Tensor, " query"] | None = None,
    key_group: Int[Tensor, " key"] | None = None,
) -> tuple[Float[Tensor, " query"], Int[Tensor, " query"]]:
    """Squared distances and indices. Keys in a query's own group are infinitely far from it."""
    centre = keys.mean(dim=0)
    queries = queries - centre
    best = queries.new_full((len(queries),), -torch.inf)
    index = torch.zeros(len(queries), dtype=torch.long, device=queries.device)
    for start in range(0, len(keys), _TILE):
        tile = keys[start : start + _TILE] - centre
        bias = tile.square().sum(dim=1) / -2
        for first in range(0, len(queries), _TILE):
            rows = slice(first, first + _TILE)
            closeness = (queries[rows] @ tile.mT).add_(bias)
            if query_group is not None and key_group is not None:
                closeness.masked_fill_(
                    query_group[rows, None] == key_group[start : start + _TILE], -torch.inf
                )
            # Finding where a maximum lies is several times slower than finding it, so few rows do.
            better = (closeness.amax(dim=1) > best[rows]).nonzero()[:, 0]
            best[first + better], place = closeness[better].max(dim=1)
            index[first + better] = start + place
    squares = (queries - (keys[index] - centre)).square().sum(dim=1)
    return squares.masked_fill_(best == -torch.inf, torch.inf), index
