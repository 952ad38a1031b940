"""Learning a table's column scales, kernel widths and weight decay from its own examples."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from nearshot.core.episodes import Context
from nearshot.learners.functional_gd import FunctionalGD
from nearshot.learners.newton import Solved, solve

_STEPS = 36
_ROWS_PER_STEP = 400
_DOUBT = {"log_scale": 1.2, "log_weight": 2.0, "log_decay": 2.0}
"""Prior standard deviations round the starting values."""
_LEAST_DECAY = 1e-5


def tune(
    learner: FunctionalGD,
    context: Context,
    gradient: Callable[[Solved], Tensor],
    column_doubt: float,
) -> None:
    """Descend on the objective whose `gradient` is given, plus the prior. Labels have unit size.

    A fixed number of smooth steps, where a line search would let rounding errors change the result.
    """
    doubts = _DOUBT | {"log_column_scales": column_doubt}
    tuned = [
        (value, doubts[kind])
        for name, value in learner.named_parameters()
        if (kind := name.rpartition(".")[2]) in doubts
    ]
    values = [value for value, _ in tuned]
    precision = torch.cat([torch.full_like(v, doubt**-2).flatten() for v, doubt in tuned])
    start = point = torch.nn.utils.parameters_to_vector(values).detach()
    n_batches = math.ceil(len(context.x) / _ROWS_PER_STEP)
    emphasis = n_batches * max(1, context.y.shape[-1] - 1) ** 0.5

    # Adam, written out: importing torch.optim takes longer than a whole fit.
    mean = square = torch.zeros_like(point)
    for step in range(_STEPS):
        with torch.enable_grad():
            solved = solve(learner, context.take(slice(step % n_batches, None, n_batches)))
            slopes = torch.autograd.grad((solved.system * gradient(solved)).sum(), values)
        slope = emphasis * torch.cat([s.flatten() for s in slopes]) + precision * (point - start)
        mean = mean.lerp(slope, 0.2 / (1 - 0.8 ** (step + 1)))
        square = square.lerp(slope.square(), 0.05 / (1 - 0.95 ** (step + 1)))
        rate = 0.2 * min(1, 2.5 * (1 - step / _STEPS))
        point = point - rate * mean / (square.sqrt() + 0.05)
        torch.nn.utils.vector_to_parameters(point.clone(), values)
        assert learner.log_decay is not None
        learner.log_decay.data.clamp_(min=math.log(_LEAST_DECAY))
