"""Closed forms for functional gradient descent that reaches its fixed point in one step.

Under the Gaussian likelihood, a step preconditioned with μ equal to the weight decay is Newton's.
What each example would have been given without itself then needs no refit.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from nearshot.core.episodes import Context
from nearshot.core.specs import Shape
from nearshot.learners.functional_gd import Expansion, FunctionalGD
from nearshot.learners.heads import HeadSpec
from nearshot.learners.prior_mean import PriorMeanKind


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
    """The system (K + μ/w) A = y − f₀. Only `system` carries gradients."""

    system: Tensor
    inverse: Tensor
    coefficients: Tensor

    @property
    def held_out_errors(self) -> Tensor:
        return self.coefficients / self.inverse.diagonal()[:, None]


def solve(learner: FunctionalGD, context: Context) -> Solved:
    x, y, weight = learner.with_anchors(context)
    matrix = learner.attention_matrix(x, [head(x) for head in learner.heads])
    system = matrix + torch.diag(learner.decay / weight[:, 0])
    with torch.no_grad():
        inverse = torch.cholesky_inverse(torch.linalg.cholesky(system))
        return Solved(system, inverse, inverse @ (y - learner.start(x)))


class Factor(NamedTuple):
    """The work that still holds when rows are added to the context, and the bias of f₀ moves."""

    root: Tensor
    """The inverse R of the system's Cholesky factor: RᵀR = (K + μ/w)⁻¹."""
    solved: Tensor
    """RᵀR [y − f₀, 1]."""
    bias: Tensor
    """Of that f₀."""


def condition(
    learner: FunctionalGD, context: Context, group: Tensor, known: Factor | None = None
) -> tuple[Expansion, Tensor, Factor]:
    """The state, and the output at each group of copies from all the other examples.

    `known` is the factor of the first rows alone. A further row then costs n², and not n³.
    """
    (x, y, weight), mean = learner.with_anchors(context), learner.start
    known = known or Factor(x.new_empty(0, 0), x.new_empty(0, y.shape[1] + 1), mean.bias.clone())
    keys, old = [head(x) for head in learner.heads], len(known.root)
    kernels = learner.attention_matrix(x[old:], keys)
    across = kernels[:, :old] @ known.root.mT
    corner = kernels[:, old:].addmm_(across, across.mT, alpha=-1)
    corner.diagonal().add_(learner.decay / weight[old:, 0])
    root = pad(known.root, (0, len(corner), 0, len(corner)))
    root[old:, :old], root.diagonal()[old:] = -across @ known.root, 1
    lower = torch.linalg.cholesky(corner)
    root[old:] = torch.linalg.solve_triangular(lower, root[old:], upper=False)

    new = root[old:]
    residuals = new @ (y - known.bias) - torch.linalg.multi_dot([new, x, mean.weight])
    solved = pad(known.solved, (0, 0, 0, len(new)))
    solved.addmm_(new.mT, torch.column_stack([residuals, new.sum(dim=1)]))
    coefficients = solved[:, :-1] - solved[:, -1:] * (mean.bias - known.bias)

    # Copies are alike in the inverse, so their joint held-out error needs only sums over them.
    own, sizes = slice(learner.spec.anchors, None), group.bincount()[:, None]
    parts = [context.y, coefficients[own], root[:, own].mT]
    if len(sizes) < len(group):
        parts = [z.new_zeros(len(sizes), z.shape[1]).index_add(0, group, z) for z in parts]
    held_out = parts[0] / sizes - parts[1] / parts[2].norm(dim=1, keepdim=True) ** 2
    return Expansion(keys, coefficients), held_out, Factor(root, solved, known.bias)


def posterior(learner: FunctionalGD, context: Context, x: Tensor) -> tuple[Tensor, Tensor]:
    """The output at x, and what the examples leave unexplained of its kernel."""
    solved, seen = solve(learner, context), learner.with_anchors(context)[0]
    across = learner.attention_matrix(x, [head(seen) for head in learner.heads])
    among = learner.attention_matrix(x, [head(x) for head in learner.heads])
    output = learner.start(x) + across @ solved.coefficients
    return output, among - across @ solved.inverse @ across.mT


def evidence_gradient(solved: Solved) -> Tensor:
    """∂/∂system of −log p(labels) for one channel, were the channels Gaussian processes."""
    _, inverse, coefficients = solved
    return (inverse - coefficients @ coefficients.mT / coefficients.shape[-1]) / 2


def held_out_gradient(solved: Solved) -> Tensor:
    """∂/∂system of n/2 · log(mean squared leave-one-out error)."""
    _, inverse, coefficients = solved
    errors = solved.held_out_errors
    scaled = errors / inverse.diagonal()[:, None]
    through_diagonal = (inverse * (errors * scaled).sum(dim=-1)) @ inverse
    through_coefficients = (inverse @ scaled) @ coefficients.mT
    return (through_diagonal - through_coefficients) * len(errors) / (errors.square().sum() + 1e-30)
