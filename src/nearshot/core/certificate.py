"""When a softmax vote provably gives the label of the nearest example."""

import math

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from nearshot.core.neighbours import nearest_keys


def margins(
    queries: Float[Tensor, "query dim"],
    x: Float[Tensor, "example dim"],
    labels: Int[Tensor, " example"],
) -> Float[Tensor, " query"]:
    """δ: how much farther the nearest other label is than the nearest, in squared distance.

    What rounding could account for is taken off, so a margin above zero is a real one.
    """
    nearest, index = nearest_keys(queries, x)
    rival, _ = nearest_keys(queries, x, query_group=labels[index], key_group=labels)
    centre = x.mean(dim=0)
    size = (queries - centre).square().sum(dim=-1) + (x - centre).square().sum(dim=-1).max()
    return rival - nearest - 32 * torch.finfo(x.dtype).eps * size


def certified(
    margin: Float[Tensor, "*query"], xi1: float, n_context: int, *, rival_weight: float = 1.0
) -> Bool[Tensor, "*query"]:
    """(N − 1)·exp(−ξ₁δ/2) < rival_weight. At 1, all rivals together cannot outvote the nearest."""
    return xi1 * margin / 2 > math.log(max(n_context - 1, 1) / rival_weight)


def published_error_bound(margin: Tensor, xi1: float, xi2: float, n_context: int) -> Tensor:
    """Athreya and Wang's bound on ‖output − code of the nearest label‖.

    Below ½ the argmax is right.
    """
    return 2**0.5 * n_context * (-xi1 * margin / 2).exp() + math.exp(min(2 * xi1 - xi2, 700))
