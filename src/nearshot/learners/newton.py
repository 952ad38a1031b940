"""Closed forms for functional gradient descent that reaches its fixed point in one step.

Under the Gaussian likelihood, a step preconditioned with μ equal to the weight decay is Newton's.
What each example would have been given without itself then needs no refit.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from nearshot.core.cancellation import check_cancelled
from nearshot.core.cores import threads_for
from nearshot.core.episodes import Context
from nearshot.core.specs import Shape
from nearshot.learners.folded import FoldedHeads
from nearshot.learners.functional_gd import Expansion, FunctionalGD
from nearshot.learners.heads import HeadSpec
from nearshot.learners.prior_mean import PriorMeanKind

_ROWS_PER_STRIP = 256


def newton_learner(
    heads: Sequence[HeadSpec], decay: float, shape: Shape, start: PriorMeanKind = "linear"
) -> FunctionalGD:
    spec = FunctionalGD.Spec(
        heads=tuple(heads), weight_decay=decay, preconditioner="decay", start=start
    )
    return FunctionalGD(spec, shape)


def with_settings_of(tuned: FunctionalGD, channels: int) -> FunctionalGD:
    """A learner that shares the heads and the weight decay, with no prior mean or anchors yet."""
    shape = Shape(tuned.shape.dim, channels)
    learner = newton_learner(tuned.spec.heads, tuned.spec.weight_decay, shape)
    learner.head_list, learner.log_decay = tuned.head_list, tuned.log_decay
    return learner.to(tuned.step_sizes.device).requires_grad_(False)


class Solved(NamedTuple):
    """The system (K + μ/w) A = y − f₀, in tensors or in NumPy's arrays."""

    inverse: Any
    coefficients: Any

    @classmethod
    def of(cls, system: Any, residuals: Any) -> "Solved":
        inverse: Any
        if isinstance(system, np.ndarray):
            inverse = np.linalg.inv(system)
        else:
            inverse = torch.cholesky_inverse(torch.linalg.cholesky(system))
        return cls(inverse, inverse @ residuals)

    @property
    def held_out_errors(self) -> Any:
        return self.coefficients / self.inverse.diagonal()[:, None]


def solve(learner: FunctionalGD, context: Context) -> Solved:
    check_cancelled()
    x, y, weight = learner.with_anchors(context)
    matrix = learner.attention_matrix(x, [head(x) for head in learner.heads])
    return Solved.of(matrix + torch.diag(learner.decay / weight[:, 0]), y - learner.start(x))


class Factor(NamedTuple):
    """The work that still holds when rows are added to the context, and the bias of f₀ moves."""

    strips: tuple[Tensor, ...]
    """The inverse R of the system's Cholesky factor, RᵀR = (K + μ/w)⁻¹, in strips of rows.

    Each stops at the diagonal, which halves the time and the memory.
    """
    solved: Tensor
    """RᵀR [y − f₀, 1]."""
    bias: Tensor
    """Of that f₀."""


@torch.no_grad()
def condition(
    learner: FunctionalGD,
    context: Context,
    group: Tensor,
    known: Factor | None = None,
    *,
    refit_mean: bool = False,
) -> tuple[Expansion, Tensor, Factor]:
    """The state, and the output at each group of copies from all the other examples.

    `known` is the factor of the first rows alone. A further row then costs n², and not n³.
    With `refit_mean`, the bias of f₀ is also found again without each group.
    """
    (x, y, weight), mean = learner.with_anchors(context), learner.start
    known = known or Factor((), x.new_empty(0, y.shape[1] + 1), mean.bias.clone())
    keys, old, strips = [head(x) for head in learner.heads], len(known.solved), list(known.strips)
    heads, noise = FoldedHeads(learner.heads, keys), learner.decay / weight[:, 0]
    # For a few new rows, it is quicker to take f₀'s slope off their product than off all the rows.
    is_late = (has_slope := bool(mean.weight.any())) and len(x) - old < y.shape[1] // 2
    residuals = y - known.bias - x @ mean.weight if has_slope and not is_late else y - known.bias
    residuals, solved = pad(residuals, (0, 1), value=1), pad(known.solved, (0, 0, 0, len(x) - old))
    with threads_for((len(x) - old) * len(x) * (len(x) + x.shape[1] + y.shape[1])):
        for start in range(old, len(x), _ROWS_PER_STRIP):
            end = min(start + _ROWS_PER_STRIP, len(x))
            new = _next_strip(strips, heads.matrix(x[start:end], slice(end)), noise[start:end])
            product = new @ residuals[:end]
            if is_late:
                product[:, :-1] -= new @ x[:end] @ mean.weight
            solved[:end].addmm_(new.mT, product)
            if strips and len(strips[-1]) + len(new) <= _ROWS_PER_STRIP:
                new = torch.cat([pad(strips.pop(), (0, len(new))), new])
            strips.append(new)
    coefficients = solved[:, :-1] - solved[:, -1:] * (mean.bias - known.bias)
    factor, own = Factor(tuple(strips), solved, known.bias), slice(learner.spec.anchors, None)
    precision = x.new_zeros(len(group.bincount()))
    for strip in strips:
        norms = _summed(strip[:, own].mT, group, len(precision)).norm(dim=1)
        precision[: len(norms)] += norms.square()
    errors = coefficients
    if refit_mean:  # An unpenalised constant takes its direction out of the inverse.
        ones = solved[:, -1:]
        errors = coefficients - ones * coefficients.sum(dim=0) / ones.sum()
        precision -= _summed(ones[own], group, len(precision))[:, 0].square() / ones.sum()
    held_out = _held_out(context.y, errors[own], precision, group)
    return Expansion(keys, coefficients), held_out, factor


def linear_width(learner: FunctionalGD) -> float:
    """How many features its kernel is the inner product of."""
    heads = learner.heads
    is_linear = all(head.spec.kernel == "linear" for head in heads)
    return sum(head.span.stop - head.span.start for head in heads) if is_linear else math.inf


@torch.no_grad()
def condition_linear(
    learner: FunctionalGD, context: Context, group: Tensor
) -> tuple[Expansion, Tensor]:
    """The same for linear heads, by Woodbury's identity: linear in the examples, with no factor."""
    (x, y, weight), own = learner.with_anchors(context), slice(learner.spec.anchors, None)
    keys, trust = [head(x) for head in learner.heads], weight / learner.decay
    roots = [(head.weight * head.kernel.scale).sqrt() for head in learner.heads]
    z = torch.cat([seen * root for seen, root in zip(keys, roots, strict=True)], dim=1)
    # (ZZᵀ + μ/w)⁻¹ = w/μ − VVᵀ. A QR factorisation keeps the digits that ZᵀZ would lose.
    stacked = torch.cat([z * trust.sqrt(), torch.eye(z.shape[1]).to(z)])
    v = torch.linalg.qr(stacked).Q[: len(z)] * trust.sqrt()
    residuals = y - learner.start(x)
    coefficients = (trust * residuals).addmm_(v, v.mT @ residuals, alpha=-1)
    whole, shared = (_summed(part[own], group, len(group.bincount())) for part in (trust, v))
    precision = whole[:, 0] - shared.square().sum(dim=1)
    return Expansion(keys, coefficients), _held_out(context.y, coefficients[own], precision, group)


def _held_out(y: Tensor, coefficients: Tensor, precision: Tensor, group: Tensor) -> Tensor:
    """Copies are alike in the inverse, so their joint held-out error needs only sums over them."""
    labels, errors = (_summed(part, group, len(precision)) for part in (y, coefficients))
    return (labels / group.bincount()[:, None]).addcdiv_(errors, precision[:, None], value=-1)


def _summed(rows: Tensor, group: Tensor, n_groups: int) -> Tensor:
    """Within each group. The rows may be the first ones alone."""
    if n_groups == len(group):
        return rows
    return rows.new_zeros(n_groups, rows.shape[1]).index_add_(0, group[: len(rows)], rows)


def _next_strip(strips: list[Tensor], kernels: Tensor, noise: Tensor) -> Tensor:
    """R's rows for some more examples, from their kernels with the earlier ones and themselves."""
    old = kernels.shape[1] - len(kernels)
    corner, new = kernels[:, old:], torch.zeros_like(kernels)
    for strip in strips:
        across = kernels[:, : strip.shape[1]] @ strip.mT
        corner.addmm_(across, across.mT, alpha=-1)
        new[:, : strip.shape[1]].addmm_(across, strip, alpha=-1)
    corner.diagonal().add_(noise)
    new.diagonal(old).fill_(1)
    return torch.linalg.solve_triangular(torch.linalg.cholesky(corner), new, upper=False)


def posterior(learner: FunctionalGD, context: Context, x: Tensor) -> tuple[Tensor, Tensor]:
    """The output at x, and what the examples leave unexplained of its kernel."""
    solved, seen = solve(learner, context), learner.with_anchors(context)[0]
    across = learner.attention_matrix(x, [head(seen) for head in learner.heads])
    among = learner.attention_matrix(x, [head(x) for head in learner.heads])
    output = learner.start(x) + across @ solved.coefficients
    return output, among - across @ solved.inverse @ across.mT


def evidence_gradient(solved: Solved) -> Any:
    """∂/∂system of −log p(labels) for one channel, were the channels Gaussian processes."""
    inverse, coefficients = solved
    return (inverse - coefficients @ (coefficients.T / coefficients.shape[1])) / 2


def held_out_gradient(solved: Solved) -> Any:
    """∂/∂system of n/2 · log(mean squared leave-one-out error)."""
    inverse, coefficients = solved
    errors, diagonal = solved.held_out_errors, inverse.diagonal()[:, None]
    size = len(errors) / (float((errors * errors).sum()) + 1e-30)
    scaled = errors * size / diagonal
    return (inverse * (errors * scaled).sum(1)) @ inverse - (inverse @ scaled) @ coefficients.T
