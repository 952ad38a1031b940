"""Keys made ready for many queries: all that does not depend on a query is worked out once.

It is `Kernel.matrix` and unnormalised `attend` for one context, in place and with no gradients.
"""

import math
from functools import cached_property

import torch
from torch import Tensor

from nearshot.core.cancellation import check_cancelled
from nearshot.core.kernels import Kernel

_TILE = (256, 1024)


class FoldedKeys:
    def __init__(self, kernel: Kernel, keys: Tensor) -> None:
        self.name, self.scale = kernel.name, float(kernel.scale)
        self.is_product = self.name in ("linear", "exponential")
        # Powers of 2 take half the time of powers of e.
        self.scale *= 1 if self.name == "linear" else math.log2(math.e)
        if self.is_product:
            self.keys = (keys * self.scale).contiguous()
        else:
            # A shared offset would swamp small differences once the square is expanded.
            self.centre = keys.mean(dim=0)
            self.keys = (keys - self.centre).contiguous()

    def matrix(self, queries: Tensor, span: slice = slice(None)) -> Tensor:
        """κ(key, query), for each query and this span of the keys."""
        keys, precision = self.keys[span], torch.finfo(queries.dtype)
        if self.name == "linear":
            return queries @ keys.mT
        if self.is_product:
            scores = queries @ keys.mT
        elif self.name == "laplacian":
            scores = torch.cdist(queries - self.centre, keys, p=1).mul_(-self.scale)
        else:
            queries = queries - self.centre
            own = queries.square().sum(dim=1, keepdim=True)
            squares = (own + self._norms[span]).addmm_(queries, keys.mT, alpha=-2)
            # Within rounding of zero is zero. There the key's norm is the query's.
            noise = own * (32 * precision.eps)
            if (squares.amin(dim=1, keepdim=True) <= noise).any():
                squares.masked_fill_(squares <= noise, 0)
            if self.name == "rbf":
                scores = squares.mul_(-self.scale)
            else:  # Likewise quicker than a plain root.
                scores = torch.div(-self.scale, squares.rsqrt_(), out=squares)
        # Weights this small change no sum, but as denormals they would slow every later product.
        return scores.clamp_min_(math.log2(precision.tiny) / 2).exp2_()

    def add_attended(self, total: Tensor, queries: Tensor, values: Tensor) -> None:
        """Add Σ κ(key, query) · value to `total`, a tile at a time."""
        height, width = _TILE
        if len(queries) * len(values) <= height * width:
            total.addmm_(self.matrix(queries), values)
            return
        for rows, own in zip(queries.split(height), total.split(height), strict=True):
            for start in range(0, len(values), width):
                check_cancelled()
                span = slice(start, start + width)
                own.addmm_(self.matrix(rows, span), values[span])

    @cached_property
    def _norms(self) -> Tensor:
        return self.keys.square().sum(dim=1)
