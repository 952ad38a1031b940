"""Conditioned descents with their scales, weights and shares folded into keys and coefficients."""

from collections.abc import Sequence

import torch
from torch import Tensor

from nearshot.core.folded import FoldedKeys
from nearshot.learners.heads import Head, RankWarp, View


class FoldedHeads:
    """A learner's heads, each with its keys."""

    def __init__(self, heads: Sequence[Head], keys: Sequence[Tensor]) -> None:
        self.parts = [
            (head.view(), float(head.weight), FoldedKeys(head.kernel, seen))
            for head, seen in zip(heads, keys, strict=True)
        ]

    def matrix(self, x: Tensor, span: slice = slice(None)) -> Tensor:
        """The heads' summed weights from each point of x to this span of the keys."""
        (see, weight, keys), *others = self.parts
        total = keys.matrix(see(x), span).mul_(weight)
        for see, weight, keys in others:
            total.add_(keys.matrix(see(x), span), alpha=weight)
        return total


class FoldedSum:
    """Σ share · (xW + b + Σ heads), which is all that a query needs of Gaussian descents."""

    def __init__(self, bias: Tensor, weight: Tensor) -> None:
        self.bias = bias
        used = weight.any(dim=1).nonzero()
        self.weight = weight[: int(used[-1]) + 1] if len(used) else None
        self.heads: list[tuple[View, FoldedKeys | None, Tensor]] = []

    def add(self, heads: FoldedHeads, coefficients: Tensor) -> None:
        for see, weight, keys in heads.parts:
            if alike := next((other for other, *_ in self.heads if see.warps_like(other)), None):
                see = see._replace(warp=alike.warp)
            values = (coefficients * weight).mT.contiguous().mT  # Few channels are quicker so.
            # The product is associative, so a linear head is one small matrix.
            is_linear = keys.name == "linear"
            self.heads.append(
                (see, None, keys.keys.mT @ values) if is_linear else (see, keys, values)
            )

    def __call__(self, x: Tensor) -> Tensor:
        if self.weight is None:
            total = self.bias.expand(len(x), -1).clone()
        else:
            total = torch.addmm(self.bias, x[:, : len(self.weight)], self.weight)
        ranked: dict[RankWarp, Tensor] = {}
        for see, keys, values in self.heads:
            if keys is None:
                total.addmm_(see(x, ranked), values)
            else:
                keys.add_attended(total, see(x, ranked), values)
        return total
