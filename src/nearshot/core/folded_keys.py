"""Fast kernel evaluation against one fixed set of keys, for prediction.

All that does not depend on the queries is computed once, or *folded* into the keys. The results are
those of `Kernel.matrix` and of unnormalised `attend`, up to rounding. But the work is done in
place, so there are no gradients and no batch axes.
"""

import math
from functools import cached_property

import torch
from torch import Tensor

from nearshot.core.cancellation import check_cancelled
from nearshot.core.kernels import PRODUCT_KERNELS, Kernel

_TILE = (256, 1024)
"""The numbers of queries and of keys in a tile."""
_ROUNDING_EPSILONS = 32
"""The error allowed for in a squared distance, in machine epsilons of the query's squared norm."""


class FoldedKeys:
    """An evaluator of `kernel` between any queries and the fixed `keys`, of shape (key, dim).

    The keys are scaled or centred once, in advance. It supports no gradients or batch axes.
    """

    def __init__(self, kernel: Kernel, keys: Tensor) -> None:
        self.kernel_name = kernel.name
        self.scale = float(kernel.scale)
        if kernel.name != "linear":
            # Scores are kept in base 2, since powers of 2 take half the time of powers of e.
            self.scale *= math.log2(math.e)
        if kernel.name in PRODUCT_KERNELS:
            self.keys = (keys * self.scale).contiguous()
        else:
            # A shared offset would swamp small differences once the square is expanded.
            self.centre = keys.mean(dim=0)
            self.keys = (keys - self.centre).contiguous()

    def matrix(self, queries: Tensor, chosen: Tensor | slice = slice(None)) -> Tensor:
        """Return the kernel between each query and each `chosen` key: (query, key)."""
        if self.kernel_name == "linear":
            return queries @ self.keys[chosen].mT
        # Weights this small change no sum, but as denormals they would slow every later product.
        floor = math.log2(torch.finfo(queries.dtype).tiny) / 2
        return self._log2_matrix(queries, chosen).clamp_min_(floor).exp2_()

    def add_attention(self, total: Tensor, queries: Tensor, values: Tensor) -> None:
        """Add Σ κ(key, query) · value to each query's row of `total`, in place, a tile at a time.

        The shapes are (query, channel) for `total`, (query, dim) for `queries` and (key, channel)
        for `values`.
        """
        queries_per_tile, keys_per_tile = _TILE
        if len(queries) * len(values) <= queries_per_tile * keys_per_tile:
            total.addmm_(self.matrix(queries), values)
            return
        strips = zip(queries.split(queries_per_tile), total.split(queries_per_tile), strict=True)
        for strip_queries, strip_total in strips:
            for start in range(0, len(values), keys_per_tile):
                check_cancelled()
                chosen = slice(start, start + keys_per_tile)
                strip_total.addmm_(self.matrix(strip_queries, chosen), values[chosen])

    def _log2_matrix(self, queries: Tensor, chosen: Tensor | slice) -> Tensor:
        """Return log₂ of the kernel between each query and each `chosen` key: (query, key)."""
        if self.kernel_name == "exponential":
            return queries @ self.keys[chosen].mT
        centred = queries - self.centre
        if self.kernel_name == "laplacian":
            return torch.cdist(centred, self.keys[chosen], p=1).mul_(-self.scale)
        squares = self._squared_distances(centred, chosen)
        if self.kernel_name == "rbf":
            return squares.mul_(-self.scale)
        # Dividing by the reciprocal root is quicker than multiplying by the root.
        return torch.div(-self.scale, squares.rsqrt_(), out=squares)

    def _squared_distances(self, centred_queries: Tensor, chosen: Tensor | slice) -> Tensor:
        """Return the squared distance from each query to each `chosen` key: (query, key).

        `centred_queries` must already have had the keys' mean subtracted. A distance that is within
        rounding of zero is made exactly zero.
        """
        query_norms = centred_queries.square().sum(dim=1, keepdim=True)
        squares = query_norms + self._squared_key_norms[chosen]
        squares.addmm_(centred_queries, self.keys[chosen].mT, alpha=-2)
        # Where a key meets a query their norms are equal, so the query's alone sets the tolerance.
        rounding = query_norms * (_ROUNDING_EPSILONS * torch.finfo(centred_queries.dtype).eps)
        if (squares.amin(dim=1, keepdim=True) <= rounding).any():
            squares.masked_fill_(squares <= rounding, 0)
        return squares

    @cached_property
    def _squared_key_norms(self) -> Tensor:
        """Return the squared Euclidean norm of each key, measured from their mean: (key,)."""
        return self.keys.square().sum(dim=1)
