"""Distances to the nearest keys, a tile at a time."""

import torch
from jaxtyping import Float, Int
from torch import Tensor

from nearshot.core.cancellation import check_cancelled
from nearshot.core.cores import side_by_side

_TILE = 1024


def nearest_keys(
    queries: Float[Tensor, "query dim"],
    keys: Float[Tensor, "key dim"],
    *,
    query_group: Int[Tensor, " query"] | None = None,
    key_group: Int[Tensor, " key"] | None = None,
) -> tuple[Float[Tensor, " query"], Int[Tensor, " query"]]:
    """Squared distances and indices. Keys in a query's own group are infinitely far from it."""
    if len(queries) > _TILE:
        strips = [slice(first, first + _TILE) for first in range(0, len(queries), _TILE)]

        def of_strip(rows: slice) -> tuple[Tensor, Tensor]:
            own = None if query_group is None else query_group[rows]
            return nearest_keys(queries[rows], keys, query_group=own, key_group=key_group)

        found = side_by_side(of_strip, strips, len(queries) * len(keys) * (20 + keys.shape[1]))
        distances, places = zip(*found, strict=True)
        return torch.cat(distances), torch.cat(places)
    if len(queries) == 1 and query_group is None:  # Centring the keys would cost more than this.
        mode = "donot_use_mm_for_euclid_dist"
        least = torch.cdist(queries, keys, compute_mode=mode).min(dim=1)
        return least.values.square(), least.indices
    centre = keys.mean(dim=0)
    queries = queries - centre
    best = queries.new_full((len(queries),), -torch.inf)
    index = torch.zeros(len(queries), dtype=torch.long, device=queries.device)
    for start in range(0, len(keys), _TILE):
        check_cancelled()
        tile = keys[start : start + _TILE] - centre
        bias = tile.square().sum(dim=1) / -2
        closeness = torch.addmm(bias, queries, tile.mT)
        if query_group is not None and key_group is not None:
            is_own = query_group[:, None] == key_group[start : start + _TILE]
            closeness.masked_fill_(is_own, -torch.inf)
        # Finding where a maximum lies is several times slower than finding it, so few rows do.
        better = (closeness.amax(dim=1) > best).nonzero()[:, 0] if start else slice(None)
        best[better], place = closeness[better].max(dim=1)
        index[better] = start + place
    squares = (queries - (keys[index] - centre)).square().sum(dim=1)
    return squares.masked_fill_(best == -torch.inf, torch.inf), index
