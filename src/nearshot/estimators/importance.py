"""How much a fitted learner's answers depend on each column."""

from collections.abc import Callable

import torch
from torch import Tensor

_MOST_ROWS = 256


def column_importances(output: Callable[[Tensor], Tensor], x: Tensor, owners: Tensor) -> Tensor:
    """Each column's share of the squared change in output when it is swapped for another row's.

    The rows are midpoints of pairs of examples. At an example itself its own label weighs so much
    that a move in any column would seem to matter.
    """
    x = x[:_MOST_ROWS]
    points = (x + x.roll(1, dims=0)) / 2
    usual, others = output(points), points.roll(len(x) // 2, dims=0)
    changes = torch.stack(
        [
            (output(torch.where(owners == column, others, points)) - usual).square().mean()
            for column in range(int(owners.max()) + 1)
        ]
    )
    return changes / changes.sum().clamp_min(torch.finfo(changes.dtype).tiny)
