"""The fast, gradient-free form of conditioned `KernelDescent` learners.

Once its examples are fixed, a weighted average of such learners is

    f(x) = xW + b + Σ_heads Σᵢ κ(keyᵢ, φ(x)) · valueᵢ

where φ is a head's feature map. Every kernel's scale, head's weight and learner's share can be
multiplied, or *folded*, into the keys and the values once. A query then costs a few matrix
products.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from nearshot.core.folded_keys import FoldedKeys
from nearshot.core.sparse_keys import SparseKeys
from nearshot.learners.heads import FeatureMap, Head, RankCache


class _FoldedHead(NamedTuple):
    """One head, with its parameters fixed at their current values, and its keys."""

    feature_map: FeatureMap
    weight: float
    keys: FoldedKeys | SparseKeys

    def matrix(self, x: Tensor, chosen: Tensor | slice) -> Tensor:
        """Return one attention head's kernel between the rows `x` and its `chosen` keys.

        The result is (row, key), and is not yet multiplied by the head's weight.
        """
        return self.keys.matrix(self.feature_map(x), chosen)


class FoldedHeads:
    """A quick, gradient-free evaluator of the attention `heads`' summed kernel with fixed keys.

    `keys` has one (key, feature) tensor for each head: the examples as that head transforms them.
    Each head's weight, kernel scale and feature map are read once, on construction.
    """

    def __init__(self, heads: Sequence[Head], keys: Sequence[Tensor]) -> None:
        self.heads = [
            _FoldedHead(head.feature_map(), float(head.weight), _fold_keys(head, head_keys))
            for head, head_keys in zip(heads, keys, strict=True)
        ]

    def matrix(self, x: Tensor, chosen: Tensor | slice = slice(None)) -> Tensor:
        """Return the weighted sum of the heads' kernels between the rows `x` and the keys.

        Only the `chosen` keys are used, and the result is (row, key).
        """
        first, *others = self.heads
        total = first.matrix(x, chosen).mul_(first.weight)
        for head in others:
            total.add_(head.matrix(x, chosen), alpha=head.weight)
        return total


def _fold_keys(head: Head, keys: Tensor) -> FoldedKeys | SparseKeys:
    """Return an evaluator of a head's kernel with these `keys`, which the head has transformed."""
    return SparseKeys(keys) if head.spec.packed else FoldedKeys(head.kernel, keys)


class _Term(NamedTuple):
    """One head's term in a `FoldedPredictor`."""

    feature_map: FeatureMap
    keys: FoldedKeys | SparseKeys | None
    """None for a dense linear head. A linear head's keys are already multiplied into `values`."""
    values: Tensor
    """(key, channel), or (feature, channel) for a linear head."""


class FoldedPredictor:
    """A quick function from queries x to outputs: xW + b, plus any attention terms added later.

    `bias` is b, of shape (channel,), and `weight` is W, of shape (dim, channel), whose trailing
    rows of zeros are dropped. There are no attention terms until `add_heads` is called.
    """

    def __init__(self, bias: Tensor, weight: Tensor) -> None:
        self.bias = bias
        # The rows of zeros at the end of W, which are often all of it, need no multiplying.
        used_rows = weight.any(dim=1).nonzero()
        self.weight = weight[: int(used_rows[-1]) + 1] if len(used_rows) else None
        self.terms: list[_Term] = []

    def add_heads(self, heads: FoldedHeads, coefficients: Tensor) -> None:
        """Add the term weight · Σᵢ κ(keyᵢ, x) Aᵢ to the output, for each attention head in `heads`.

        Each head has its own weight, kernel κ and keys. They share the fitted `coefficients` A, of
        shape (key, channel).
        """
        for feature_map, weight, keys in heads.heads:
            feature_map = self._share_warp(feature_map)
            # With few channels, the product is quicker if the values are stored column by column.
            values = (coefficients * weight).mT.contiguous().mT
            if isinstance(keys, SparseKeys):
                self.terms.append(_Term(feature_map, keys, keys.fold(values)))
            elif keys.kernel_name == "linear":
                # (QKᵀ)V = Q(KᵀV), so a linear head is one small matrix.
                self.terms.append(_Term(feature_map, None, keys.keys.mT @ values))
            else:
                self.terms.append(_Term(feature_map, keys, values))

    def __call__(self, x: Tensor) -> Tensor:
        """Return the outputs, (query, channel), for the queries `x`, (query, dim)."""
        if self.weight is None:
            total = self.bias.expand(len(x), -1).clone()
        else:
            total = torch.addmm(self.bias, x[:, : len(self.weight)], self.weight)
        rank_cache: RankCache = {}
        for feature_map, keys, values in self.terms:
            if keys is None:
                total.addmm_(feature_map(x, rank_cache), values)
            elif isinstance(keys, SparseKeys):
                total += keys.multiply(feature_map(x), values)
            else:
                keys.add_attention(total, feature_map(x, rank_cache), values)
        return total

    def _share_warp(self, feature_map: FeatureMap) -> FeatureMap:
        """Return `feature_map`, reusing the rank transform of an earlier head if the two are equal.

        That transform, the warp, maps each feature to its rank among the examples. Heads that share
        one compute a query's ranks only once between them.
        """
        for term in self.terms:
            if feature_map.has_same_warp(term.feature_map):
                return feature_map._replace(warp=term.feature_map.warp)
        return feature_map
