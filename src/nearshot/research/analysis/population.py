"""The one-layer attention model's expected loss on the sphere task, and its gradient flow.

The model's weights are W = diag(ξ₁I, 0, −ξ₂). An example whose inner product with the query is t
then has the attention weight q = a/Z, where a = exp(ξ₁(t − 1)). The normaliser Z is the sum of the
examples' a, and of exp(−ξ₂) for the query's attention to itself.

The random labels integrate out, leaving L = ½E[Σ qⱼ² − 2q* + 1], where q* is the weight of the
nearest example. With 1/Z = ∫ exp(−zZ) dz, the independent examples then separate, and two nested
integrals remain: over log z, and over the angle between an example and the query.
docs/research/one-nn.md gives them.
"""

import math
from functools import cache
from typing import Any, overload

import numpy as np
import torch
from numpy.polynomial import legendre
from numpy.typing import NDArray
from scipy.integrate import solve_ivp
from torch import Tensor

from nearshot.errors import InputError

_NODES_PER_PANEL = 10
"""The angles from π to 0 are cut into equal panels, each with this many Gauss–Legendre nodes."""
_LOG_Z_STEP = 0.4
_POINTS_PER_CHUNK = 2**16
"""How many pairs of a value of z and an angle are evaluated at once."""
_LARGEST_XI1 = 1e4
"""The number of panels grows in proportion to |ξ₁|."""


@overload
def population_loss(
    xi1: Tensor, xi2: float | Tensor, *, n_context: int, dim: int, n_classes: int | None = None
) -> Tensor: ...
@overload
def population_loss(
    xi1: float, xi2: Tensor, *, n_context: int, dim: int, n_classes: int | None = None
) -> Tensor: ...
@overload
def population_loss(
    xi1: float, xi2: float, *, n_context: int, dim: int, n_classes: int | None = None
) -> float: ...
def population_loss(
    xi1: float | Tensor,
    xi2: float | Tensor,
    *,
    n_context: int,
    dim: int,
    n_classes: int | None = None,
) -> float | Tensor:
    """Compute the expected loss of one softmax attention layer on the sphere task, by quadrature.

    The examples and the query are uniform on the unit sphere, the labels are random, and the target
    is the nearest example's label (Li et al. 2024). The layer's weights are W = diag(ξ₁I, 0, −ξ₂),
    and the loss is half the squared error. Nothing is sampled.

    Parameters
    ----------
    xi1 : float or Tensor
        ξ₁, which multiplies the inner product of the query and an example. It is a single number,
        of magnitude at most 10,000. The larger it is, the more attention goes to the nearest.
    xi2 : float or Tensor
        ξ₂, a single finite number. The larger it is, the less the query attends to itself.
    n_context : int
        The number of examples in a prompt, 1 or more.
    dim : int
        The dimension of the space that the sphere lies in, 2 or more.
    n_classes : int, optional
        The number of classes, 2 or more, for labels that are simplex codes (one-hot minus
        1/`n_classes`). By default labels are ±1.

    Returns
    -------
    float or Tensor
        The loss. If `xi1` or `xi2` is a tensor, it is a float64 scalar that can be differentiated.

    Raises
    ------
    NearshotError
        If an argument is outside its range.

    Examples
    --------
    >>> round(population_loss(10, 15, n_context=16, dim=8), 4)
    0.1241
    """
    if n_context < 1 or dim < 2 or (n_classes is not None and n_classes < 2):
        raise InputError("n_context must be 1 or more, and dim and n_classes 2 or more.")
    xi1_tensor = torch.as_tensor(xi1, dtype=torch.float64)
    xi2_tensor = torch.as_tensor(xi2, dtype=torch.float64)
    are_scalars = xi1_tensor.numel() == 1 and xi2_tensor.numel() == 1
    if not (are_scalars and xi1_tensor.abs() <= _LARGEST_XI1 and xi2_tensor.isfinite()):
        raise InputError("xi1 and xi2 must each be one finite number, with |xi1| at most 10,000.")
    loss = _binary_loss(xi1_tensor.reshape(()), xi2_tensor.reshape(()), n_context, dim)
    if n_classes is not None:
        # The loss is proportional to a label's squared norm, which for a code is (K − 1)/K.
        loss = loss * (n_classes - 1) / n_classes
    return loss if torch.is_tensor(xi1) or torch.is_tensor(xi2) else loss.item()


def _binary_loss(xi1: Tensor, xi2: Tensor, n_context: int, dim: int) -> Tensor:
    """Return one attention layer's expected loss at imitating 1-NN with labels of ±1.

    Inputs are uniform on the sphere in `dim` dimensions. The scalar `xi1` is the sharpness of the
    attention, and `xi2` suppresses the query's attention to itself. The result is differentiable in
    both. It integrates numerically over the angle between an example and the query, and over log z,
    where 1/Z = ∫ exp(−zZ) dz replaces the softmax's normaliser Z.
    """
    _, node_weights, running_weights = _gauss_legendre_rule()
    angles, density = _angle_grid(xi1.item(), n_context, dim)
    log_a = xi1 * (angles.cos() - 1)
    log_z_grid = _log_z_grid(xi1.item(), xi2.item(), n_context)
    n_others = n_context - 1
    smallest_mass = 1e-100 ** (1 / n_context)  # So that its power does not underflow.

    total = xi1.new_zeros(())
    for log_z in log_z_grid.split(max(1, _POINTS_PER_CHUNK // angles.numel())):
        # These are (z, panel, node). Past the clamp at 5, exp(−za) is zero for all purposes.
        za = (log_z[:, None, None] + log_a).clamp(-100, 5).exp()
        damped_density = density * (-za).exp()
        panel_masses = damped_density @ node_weights
        earlier_panels = panel_masses.cumsum(dim=1) - panel_masses
        # The damped density's mass over all the angles that are farther from the query.
        farther_mass = earlier_panels[..., None] + damped_density @ running_weights.mT

        # One example's squared weight, wherever the others lie.
        others_anywhere = panel_masses.sum(dim=1) ** n_others
        squared_weight = others_anywhere * ((damped_density * za.square()) @ node_weights).sum(
            dim=1
        )
        # One example's weight, where all the others lie farther away.
        if_nearest = damped_density * za * farther_mass.clamp_min(smallest_mass) ** n_others
        nearest_weight = (if_nearest @ node_weights).sum(dim=1)
        # exp(−z·exp(−ξ₂)), from the query's attention to itself.
        self_damping = (-(log_z - xi2).clamp_max(5).exp()).exp()
        total = total + (self_damping * (squared_weight - 2 * nearest_weight)).sum()
    return (n_context * _LOG_Z_STEP * total + 1) / 2


def _angle_grid(xi1: float, n_context: int, dim: int) -> tuple[Tensor, Tensor]:
    """Return quadrature nodes for the angle between an example and the query, and their density.

    Both points are uniform on the sphere in `dim` dimensions. The angles run from π down to 0 in
    equal panels, and both results are (panel, node). The density integrates to 1 under the
    quadrature's weights. There are more panels for a larger `xi1` (the sharpness of the attention),
    more dimensions, or more examples (`n_context`).
    """
    nodes, node_weights, _ = _gauss_legendre_rule()
    n_panels = math.ceil(max(abs(xi1) * 0.8, 4 * math.sqrt(dim) + 4 * math.log(n_context) + 8))
    fractions = (torch.arange(n_panels)[:, None] + (nodes + 1) / 2) / n_panels
    angles = math.pi * (1 - fractions)
    density = angles.sin() ** (dim - 2)
    return angles, density / (density * node_weights).sum()


def _log_z_grid(xi1: float, xi2: float, n_context: int) -> Tensor:
    """Return evenly spaced values of log z that cover the integral 1/Z = ∫ exp(−zZ) dz.

    Z is the normaliser of a softmax attention over `n_context` examples. Its bounds follow from
    `xi1`, the attention's sharpness, and `xi2`, which suppresses the query's attention to itself.
    The integrand matters for z between the inverses of those bounds. Below them it dies away only
    in proportion to z, so the grid reaches further on that side.
    """
    least_log_normaliser = max(min(0, -2 * xi1), -xi2)
    most_log_normaliser = max(max(0, -2 * xi1) + math.log(n_context), -xi2) + 1
    return torch.arange(
        -most_log_normaliser - 22, -least_log_normaliser + 4, _LOG_Z_STEP, dtype=torch.float64
    )


@cache
def _gauss_legendre_rule() -> tuple[Tensor, Tensor, Tensor]:
    """Return the Gauss–Legendre nodes on [−1, 1], their weights, and weights for running integrals.

    The last is a matrix, whose row i integrates a function from −1 to node i, given the function's
    values at all the nodes.
    """
    nodes, weights = legendre.leggauss(_NODES_PER_PANEL)
    antiderivatives = legendre.legint(np.eye(_NODES_PER_PANEL), lbnd=-1)
    basis_integrals = legendre.legval(nodes, antiderivatives).T
    values_to_coefficients = np.linalg.inv(legendre.legvander(nodes, _NODES_PER_PANEL - 1))
    running_weights = basis_integrals @ values_to_coefficients
    return torch.tensor(nodes), torch.tensor(weights), torch.tensor(running_weights)


def gradient_flow(
    steps: NDArray[Any],
    *,
    sigma: float,
    learning_rate: float,
    n_context: int,
    dim: int,
    n_classes: int | None = None,
) -> NDArray[np.float64]:
    """Return an attention layer's (ξ₁, ξ₂) after each number of `steps` of gradient descent.

    The loss is `population_loss`, whose last three arguments these are. The layer's weights are W =
    diag(ξ₁I, 0, −ξ₂), where ξ₁ is the sharpness of the attention and ξ₂ suppresses the query's
    attention to itself. The descent is on the whole of W, from (ξ₁, ξ₂) = (0, `sigma`) as in Li et
    al. 2024, and is approximated by its continuous flow. `steps` must increase, and the result is
    (len(steps), 2).
    """

    def velocity(log_time: float, point: NDArray[np.float64]) -> NDArray[np.float64]:
        """Return how fast gradient descent moves `point`, per unit of `log_time`, log(1 + steps).

        `point` is the attention layer's two weights (ξ₁, ξ₂): the sharpness of its attention, and
        how strongly the query's attention to itself is suppressed.
        """
        with torch.enable_grad():
            xi = torch.tensor(point, requires_grad=True)
            loss = population_loss(xi[0], xi[1], n_context=n_context, dim=dim, n_classes=n_classes)
            gradient = torch.autograd.grad(loss, xi)[0].numpy()
        # ξ₁ is shared by d entries of W, so each feels 1/d of its gradient.
        return -learning_rate * math.exp(log_time) * gradient / [dim, 1]

    log_times = np.log1p(steps)
    solution = solve_ivp(
        velocity,
        t_span=(0, log_times[-1]),
        y0=[0, sigma],
        method="LSODA",
        t_eval=log_times,
        rtol=1e-4,
        atol=1e-5,
        max_step=1,
    )
    return np.asarray(solution.y.T)
