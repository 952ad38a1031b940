"""Newton's method for the few parameters of a calibration.

SciPy's optimisers take longer to import than a small fit does.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

_MAX_ITERATIONS = 100
_CONVERGED_STEP = 1e-4
"""The search ends once no parameter would move by as much as this."""
_ROUNDING_SLACK = 1e-12
"""A step is accepted even if it raises the loss by this part of itself."""


class LossExpansion(NamedTuple):
    """A loss and its first two derivatives at one point."""

    value: float
    gradient: Tensor
    """The first derivatives: (parameter,)."""
    hessian: Tensor
    """The second derivatives, which must be positive definite: (parameter, parameter)."""


def minimise_by_newton(
    loss: Callable[[Tensor], LossExpansion], point: Tensor
) -> tuple[Tensor, float]:
    """Minimise `loss` from the starting `point`, and return the best point and the loss there.

    `loss` returns its value, gradient and Hessian. Each Newton step is limited to a trust radius,
    which shrinks whenever a step raises the loss. After `_MAX_ITERATIONS` tries, the search ends
    silently, converged or not.
    """
    current = loss(point)
    radius = 1.0
    for _ in range(_MAX_ITERATIONS):
        step = torch.linalg.solve(current.hessian, -current.gradient)
        step_size = step.abs().max().item()
        if step_size < _CONVERGED_STEP:
            # This near the minimum each step doubles the correct digits, and so needs no check.
            return point + step, current.value + (current.gradient @ step).item() / 2
        trial_point = point + step * min(1, radius / step_size)
        trial = loss(trial_point)
        if trial.value <= current.value * (1 + _ROUNDING_SLACK):
            point, current = trial_point, trial
        else:
            radius = min(radius, step_size) / 2
    return point, current.value
