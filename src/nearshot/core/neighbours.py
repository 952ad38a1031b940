"""Distances to the nearest keys, a strip of queries at a time."""

import torch
from jaxtyping import Float, Int
from torch import Tensor

from nearshot.core.kernels import squared_distances

_PAIRS_PER_STRIP = 2**21


def nearest_keys(
    queries: Float[Tensor, "query dim"],
    keys: Float[Tensor, "key dim"],
    k: int = 1,
    *,
    query_group: Int[Tensor, " query"] | None = None,
    key_group: Int[Tensor, " key"] | None = None,
) -> tuple[Float[Tensor, "query k"], Int[Tensor, "query k"]]:
    """Squared distances and indices. Keys in a query's own group are infinitely far from it."""
    centre = keys.mean(dim=0)
    keys = keys - centre
    size = max(64, _PAIRS_PER_STRIP // len(keys))
    found = []
    for start in range(0, max(1, len(queries)), size):
        rows = slice(start, start + size)
        squares = squared_distances(queries[rows] - centre, keys)
        if query_group is not None and key_group is not None:
            squares.masked_fill_(query_group[rows, None] == key_group, torch.inf)
        found.append(squares.topk(k, largest=False))
    return torch.cat([part.values for part in found]), torch.cat([part.indices for part in found])
