"""Splitting a change in attention's output among the features, by DeepLIFT's rescale rule.

The output is Σᵢ vᵢ κ(kᵢ, x), for keys kᵢ with scalar *votes* vᵢ. Every kernel is a function g of
one sum over the features, s(x) = Σⱼ tⱼ(xⱼ). So between a reference r and a query x,

    κ(k, x) − κ(k, r) = m · Σⱼ (tⱼ(xⱼ) − tⱼ(rⱼ)),   where m = (g(s(x)) − g(s(r))) / (s(x) − s(r))

and feature j is given the j-th term (Shrikumar et al.). The terms add up to the change exactly, and
cost about one more attention pass.
"""

import torch
from torch import Tensor

from nearshot.core.kernels import Kernel, squared_distances


def feature_attributions(
    kernel: Kernel, queries: Tensor, reference: Tensor, keys: Tensor, votes: Tensor
) -> Tensor:
    """Split the change in attention's output from `reference` to each query among the features.

    The change is Σ vote · (κ(key, query) − κ(key, reference)), summed over the keys, where κ is
    `kernel` and `votes` holds each key's scalar value. It is split by DeepLIFT's rescale rule. The
    shapes are (query, dim) for `queries` and the result, (1, dim) for `reference`, (key, dim) for
    `keys`, and (query, key) for `votes`.
    """
    if kernel.name != "laplacian":
        return (queries - reference) * feature_multipliers(kernel, queries, reference, keys, votes)

    # Under the L1 distance, feature j gets Σ key_weight · (|rⱼ − kⱼ| − |xⱼ − kⱼ|).
    points, keys = kernel.absorb_scale(torch.cat([reference, queries]), keys)
    reference, queries = points[:1], points[1:]
    key_weights = votes * _secant_of_exp(-torch.cdist(points, keys, p=1))
    # One feature at a time, so that no (query, key, dim) tensor is made.
    features = zip(queries.mT.contiguous(), keys.mT.contiguous(), strict=True)
    at_queries = [
        (query_values[:, None] - key_values).abs_().mul_(key_weights).sum(dim=1)
        for query_values, key_values in features
    ]
    at_reference = key_weights @ (reference - keys).abs()
    return at_reference - torch.stack(at_queries, dim=1)


def feature_multipliers(
    kernel: Kernel, queries: Tensor, reference: Tensor, keys: Tensor, votes: Tensor
) -> Tensor:
    """Return DeepLIFT's multipliers: each feature's attribution per unit of its change.

    What is attributed is the change in Σ vote · κ(key, row) as the row moves from `reference` to a
    query, where κ is `kernel` and `votes`, (query, key), holds each key's scalar value. The result
    is (query, dim). Like gradients, multipliers can be chained back through a linear map. The L1
    ("laplacian") kernel is not refused, but its result is wrong.
    """
    if kernel.name == "linear":
        return votes @ keys * kernel.scale
    points, keys = kernel.absorb_scale(torch.cat([reference, queries]), keys)
    if kernel.name == "exponential":
        key_weights = votes * _secant_of_exp(points @ keys.mT)
        return key_weights @ keys * kernel.scale

    squares = squared_distances(points, keys)
    if kernel.name == "rbf":
        key_weights = votes * _secant_of_exp(-squares) * kernel.scale**0.5
    else:
        # A difference of two distances is the difference of their squares, over their sum.
        distances = squares.sqrt_()
        key_weights = votes * _secant_of_exp(-distances) * kernel.scale
        key_weights /= (distances[1:] + distances[:1]).clamp_min(1e-12)
    # (r − k)² − (x − k)² = (x − r)(2k − x − r), and the multiplier is the second factor.
    queries_plus_reference = points[1:] + points[:1]
    return 2 * key_weights @ keys - queries_plus_reference * key_weights.sum(dim=1, keepdim=True)


def _secant_of_exp(scores: Tensor) -> Tensor:
    """Return (exp(s) − exp(r)) / (s − r), for r the first row of `scores` and s each other row.

    `scores` is (1 + query, key), with the reference first, and the result is (query, key).
    """
    at_reference, at_queries = scores[:1], scores[1:]
    # Written as exp(max) · expm1(gap)/gap, with gap = −|s − r|, it stays accurate as s nears r.
    # The clamps keep out 0/0 and denormals.
    gap = (at_queries - at_reference).abs_().neg_().clamp_max_(-1e-20)
    exp_of_larger = at_queries.maximum(at_reference).clamp_min_(-60).exp_()
    return exp_of_larger.mul_(gap.expm1().div_(gap))
