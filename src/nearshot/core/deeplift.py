"""Sharing a change in attention's output among the features that moved.

Every kernel is a function of one sum over the features, so DeepLIFT's rescale rule (Shrikumar et
al.) applies to each key. The shares add up exactly, and cost about one more attention pass.
"""

import torch
from torch import Tensor

from nearshot.core.kernels import Kernel, squared_distances


def feature_credits(
    kernel: Kernel, queries: Tensor, reference: Tensor, keys: Tensor, votes: Tensor
) -> Tensor:
    """Split Σ vote · (κ(key, query) − κ(key, reference)) among the features: (query, feature)."""
    if kernel.name != "laplacian":
        return (queries - reference) * feature_slopes(kernel, queries, reference, keys, votes)
    points, keys = kernel.absorb_scale(torch.cat([reference, queries]), keys)
    reference, queries = points[:1], points[1:]
    pull = votes * _secant(-torch.cdist(points, keys, p=1))
    each = zip(queries.mT.contiguous(), keys.mT.contiguous(), strict=True)
    gaps = [(own[:, None] - theirs).abs_().mul_(pull).sum(dim=1) for own, theirs in each]
    return pull @ (reference - keys).abs() - torch.stack(gaps, dim=1)


def feature_slopes(
    kernel: Kernel, queries: Tensor, reference: Tensor, keys: Tensor, votes: Tensor
) -> Tensor:
    """Each credit for a unit move. Slopes pass through a linear map; the L1 distance has none."""
    if kernel.name == "linear":
        return votes @ keys * kernel.scale
    points, keys = kernel.absorb_scale(torch.cat([reference, queries]), keys)
    if kernel.name == "exponential":
        return votes * _secant(points @ keys.mT) @ keys * kernel.scale
    squares = squared_distances(points, keys)
    if kernel.name == "rbf":
        pull = votes * _secant(-squares) * kernel.scale**0.5
    else:
        lengths = squares.sqrt_()
        pull = votes * _secant(-lengths) * kernel.scale
        pull /= (lengths[1:] + lengths[:1]).clamp_min(1e-12)
    return 2 * pull @ keys - (points[1:] + points[:1]) * pull.sum(dim=1, keepdim=True)


def _secant(scores: Tensor) -> Tensor:
    """The slope of exp between the first row and each of the others."""
    gap = (scores[1:] - scores[:1]).abs_().neg_().clamp_max_(-1e-20)
    return scores[1:].maximum(scores[:1]).clamp_min_(-60).exp_().mul_(gap.expm1().div_(gap))
