"""Automatic relevance determination: column scales, kernel widths and weight decay, from the
examples themselves.
"""

import math
from typing import Literal

import torch
from torch import Tensor

from nearshot.core.episodes import Context
from nearshot.core.kernels import KernelName
from nearshot.core.specs import Settings
from nearshot.learners.functional_gd import FunctionalGD
from nearshot.learners.newton import evidence_gradient, held_out_gradient, solve

_GRADIENTS = {"leave-one-out": held_out_gradient, "marginal-likelihood": evidence_gradient}


class Search(Settings):
    objective: Literal["leave-one-out", "marginal-likelihood"] = "marginal-likelihood"
    steps: int = 36
    rate: float = 0.2
    rows_per_step: int = 400
    column_sd: float = 0.5
    """A prior standard deviation round the starting value's logarithm, as are the next three."""
    scale_sd: float = 1.2
    weight_sd: float = 2.0
    decay_sd: float = 2.0
    least_decay: float = 1e-5


def determine_relevance(learner: FunctionalGD, context: Context, search: Search) -> None:
    """Descend on the objective plus the prior. Labels have unit size.

    A fixed number of smooth steps, where a line search would let rounding errors change the result.
    """
    gradient = _GRADIENTS[search.objective]
    sds = {"log_scale": search.scale_sd, "log_weight": search.weight_sd}
    sds |= {"log_decay": search.decay_sd, "log_column_scales": search.column_sd}
    kinds = ((name.rpartition(".")[2], value) for name, value in learner.named_parameters())
    tuned = [(value, sds[kind]) for kind, value in kinds if kind in sds]
    values = [value for value, _ in tuned]
    precision = torch.cat([torch.full_like(v, sd**-2).flatten() for v, sd in tuned])
    start = point = torch.nn.utils.parameters_to_vector(values).detach()
    n_batches = math.ceil(len(context.x) / search.rows_per_step)
    emphasis = n_batches * max(1, context.y.shape[-1] - 1) ** 0.5

    # Adam, written out: importing torch.optim takes longer than a whole fit.
    mean = square = torch.zeros_like(point)
    for step in range(search.steps):
        with torch.enable_grad():
            solved = solve(learner, context.take(slice(step % n_batches, None, n_batches)))
            slopes = torch.autograd.grad((solved.system * gradient(solved)).sum(), values)
        slope = emphasis * torch.cat([s.flatten() for s in slopes]) + precision * (point - start)
        mean = mean.lerp(slope, 0.2 / (1 - 0.8 ** (step + 1)))
        square = square.lerp(slope.square(), 0.05 / (1 - 0.95 ** (step + 1)))
        rate = search.rate * min(1, 2.5 * (1 - step / search.steps))
        point = point - rate * mean / (square.sqrt() + 0.05)
        torch.nn.utils.vector_to_parameters(point.clone(), values)
        assert learner.log_decay is not None
        learner.log_decay.data.clamp_(min=math.log(search.least_decay))


def starting_scale(kernel: KernelName, x: Tensor) -> float:
    """A scale at which two typical rows have a kernel value near one half."""
    spreads = x.std(dim=0, correction=0)
    variance = spreads.square().sum().item() or 1.0
    match kernel:
        case "laplacian":
            return 0.5 / (spreads.sum().item() or 1.0)
        case "laplace":
            return float(0.5 / variance**0.5)
        case _:
            return (0.32 if kernel == "rbf" else 0.64) / variance
