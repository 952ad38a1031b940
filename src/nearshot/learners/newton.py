"""Closed forms for functional gradient descent that reaches its fixed point in one step.

Under the Gaussian likelihood, a step preconditioned with μ equal to the weight decay is Newton's.
What each example would have been given without itself then needs no refit.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from nearshot.core.episodes import Context
from nearshot.core.specs import Shape
from nearshot.learners.functional_gd import FunctionalGD
from nearshot.learners.heads import HeadSpec
from nearshot.learners.prior_mean import PriorMeanKind


def newton_learner(
    heads: Sequence[HeadSpec], decay: float, shape: Shape, start: PriorMeanKind = "linear"
) -> FunctionalGD:
    spec = FunctionalGD.Spec(
        heads=tuple(heads), weight_decay=decay, preconditioner="decay", start=start
    )
    return FunctionalGD(spec, shape)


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


def leave_one_out(learner: FunctionalGD, context: Context) -> Tensor:
    """The output at each example, from all the others."""
    return context.y - solve(learner, context).held_out_errors[learner.spec.anchors :]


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
