"""Proof that softmax attention gives a query the label of its nearest example.

Suppose that each of N examples votes with the weight exp(−ξ₁‖x − query‖²/2). A query's *margin* δ
is the squared distance to the nearest example with another label, less that to the nearest of all.
Each example with another label then weighs at most exp(−ξ₁δ/2) times as much as the nearest, so
together they cannot outvote it if

    (N − 1) · exp(−ξ₁δ/2) < 1
"""

import math

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from nearshot.core.neighbours import nearest_keys

_ROUNDING_EPSILONS = 32
"""The error allowed for in a margin, in machine epsilons of the points' squared norms."""
_LARGEST_EXPONENT = 700
"""The largest argument that is passed to `math.exp`, which overflows a little past it."""


def nearest_label_margins(
    queries: Float[Tensor, "query dim"],
    x: Float[Tensor, "example dim"],
    labels: Int[Tensor, " example"],
) -> Float[Tensor, " query"]:
    """Return each query's margin: how much nearer its nearest example is than any other class.

    That is the squared distance to the nearest example with a different label, less the squared
    distance to the nearest of all. `x` and `labels` are the examples. The possible rounding error
    is subtracted, so a margin above zero is a real one. With only one class, it is infinite.
    """
    to_nearest, nearest_index = nearest_keys(queries, x)
    to_rival, _ = nearest_keys(queries, x, query_group=labels[nearest_index], key_group=labels)
    centre = x.mean(dim=0)
    query_norms = (queries - centre).square().sum(dim=-1)
    largest_example_norm = (x - centre).square().sum(dim=-1).max()
    rounding = _ROUNDING_EPSILONS * torch.finfo(x.dtype).eps * (query_norms + largest_example_norm)
    return to_rival - to_nearest - rounding


def is_vote_certified(
    margin: Float[Tensor, "*query"], xi1: float, n_context: int, *, rival_weight: float = 1.0
) -> Bool[Tensor, "*query"]:
    """Return whether each query's `margin` proves that its nearest example wins a softmax vote.

    Each of N = `n_context` examples votes with the weight exp(−ξ₁·distance²/2), where ξ₁ = `xi1`.
    The margin δ is the squared distance to the nearest example with another label, less that to the
    nearest of all. The test is (N − 1)·exp(−ξ₁δ/2) < `rival_weight`, which is the most that the
    other labels may weigh together, relative to the nearest example. At 1, they cannot outvote it.
    """
    n_rivals = max(n_context - 1, 1)
    return xi1 * margin / 2 > math.log(n_rivals / rival_weight)


def published_error_bound(margin: Tensor, xi1: float, xi2: float, n_context: int) -> Tensor:
    """Return Athreya and Wang's bound on how far attention strays from one-nearest-neighbour.

    For each query, it bounds the distance from the output of one softmax attention layer to the
    nearest example's label vector by √2·N·exp(−ξ₁δ/2) + exp(2ξ₁ − ξ₂). Where that is below ½, the
    layer predicts the nearest example's class.

    N is `n_context`, the number of examples. ξ₁ is `xi1`, the sharpness of the attention, and ξ₂ is
    `xi2`, the penalty on a query's attention to itself. δ is `margin`: the squared distance to the
    nearest example with another label, less that to the nearest of all.
    """
    from_rivals = 2**0.5 * n_context * (-xi1 * margin / 2).exp()
    from_self_attention = math.exp(min(2 * xi1 - xi2, _LARGEST_EXPONENT))
    return from_rivals + from_self_attention
