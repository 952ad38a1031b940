"""The one-layer model's population loss on its diagonal family, and its gradient flow.

The labels integrate out, leaving L = ½E[Σ qⱼ² − 2q* + 1]. With 1/Z = ∫ exp(−zZ) dz, the
independent similarities then separate, and two nested integrals remain: over log z, and over the
angle between an example and the query. docs/one-nn.md gives them.
"""

import math
from functools import cache
from typing import Any

import numpy as np
import torch
from numpy.polynomial import legendre
from numpy.typing import NDArray
from scipy.integrate import solve_ivp
from torch import Tensor

from nearshot.errors import InputError

_NODES = 10
_LOG_Z_STEP = 0.4


def population_loss(
    xi1: Any, xi2: Any, *, n_context: int, dim: int, n_classes: int | None = None
) -> Any:
    """The loss at W = diag(ξ₁I, 0, −ξ₂) on the sphere task, without sampling.

    Labels are ±1, or simplex codes if `n_classes` is given. Two numbers give a float; if either is
    a tensor, so is the result, and it can be differentiated.
    """
    if n_context < 1 or dim < 2 or (n_classes is not None and n_classes < 2):
        raise InputError("n_context must be 1 or more, and dim and n_classes 2 or more.")
    one, two = (torch.as_tensor(xi, dtype=torch.float64) for xi in (xi1, xi2))
    if one.numel() != 1 or two.numel() != 1 or not (one.abs() <= 1e4 and two.isfinite()):
        raise InputError("xi1 and xi2 must each be one finite number, with |xi1| at most 10,000.")
    loss = _binary_loss(one.reshape(()), two.reshape(()), n_context, dim)
    loss = loss if n_classes is None else loss * (n_classes - 1) / n_classes
    return loss if torch.is_tensor(xi1) or torch.is_tensor(xi2) else loss.item()


def _binary_loss(xi1: Tensor, xi2: Tensor, n: int, dim: int) -> Tensor:
    sharpness, own = xi1.item(), -xi2.item()
    panels = math.ceil(max(abs(sharpness) * 0.8, 4 * math.sqrt(dim) + 4 * math.log(n) + 8))
    nodes, weights, partial = _panel_rule()
    angles = math.pi * (1 - (torch.arange(panels)[:, None] + (nodes + 1) / 2) / panels)
    density = angles.sin() ** (dim - 2)
    density = density / (density * weights).sum()
    log_a = xi1 * (angles.cos() - 1)

    # The normaliser Z lies between these, so the integrand lives between their inverses.
    least = max(min(0, -2 * sharpness), own)
    most = max(max(0, -2 * sharpness) + math.log(n), own) + 1
    log_zs = torch.arange(-most - 22, -least + 4, _LOG_Z_STEP, dtype=torch.float64)
    total = xi1.new_zeros(())
    for log_z in log_zs.split(max(1, 2**16 // angles.numel())):
        za = (log_z[:, None, None] + log_a).clamp(-100, 5).exp()
        kept = density * (-za).exp()
        in_panel = kept @ weights
        below = (in_panel.cumsum(dim=1) - in_panel)[..., None] + kept @ partial.mT
        squares = in_panel.sum(dim=1) ** (n - 1) * ((kept * za.square()) @ weights).sum(dim=1)
        nearest = ((kept * za * below.clamp_min(1e-100 ** (1 / n)) ** (n - 1)) @ weights).sum(dim=1)
        total = total + ((-(log_z - xi2).clamp_max(5).exp()).exp() * (squares - 2 * nearest)).sum()
    return (n * _LOG_Z_STEP * total + 1) / 2


@cache
def _panel_rule() -> tuple[Tensor, Tensor, Tensor]:
    """Gauss–Legendre nodes and weights, and the weights that integrate up to each node."""
    nodes, weights = legendre.leggauss(_NODES)
    integrals = legendre.legval(nodes, legendre.legint(np.eye(_NODES), lbnd=-1)).T
    partial = integrals @ np.linalg.inv(legendre.legvander(nodes, _NODES - 1))
    return torch.tensor(nodes), torch.tensor(weights), torch.tensor(partial)


def gradient_flow(
    steps: NDArray[Any],
    *,
    sigma: float,
    learning_rate: float,
    n_context: int,
    dim: int,
    n_classes: int | None = None,
) -> NDArray[np.float64]:
    """(ξ₁, ξ₂) after each number of gradient steps on the whole of W, from the paper's start."""

    def velocity(log_time: float, point: NDArray[np.float64]) -> NDArray[np.float64]:
        with torch.enable_grad():
            xi = torch.tensor(point, requires_grad=True)
            loss = population_loss(xi[0], xi[1], n_context=n_context, dim=dim, n_classes=n_classes)
            slope = torch.autograd.grad(loss, xi)[0].numpy()
        # ξ₁ is shared by d entries of W, so each feels 1/d of its gradient.
        return -learning_rate * math.exp(log_time) * slope / [dim, 1]

    times = np.log1p(steps)
    flow = solve_ivp(
        velocity, (0, times[-1]), [0, sigma], "LSODA", times, rtol=1e-4, atol=1e-5, max_step=1
    )
    return np.asarray(flow.y.T)
