"""What the columns say of the labels, as a start for their scales and their metric."""

import torch
from torch import Tensor

from nearshot.core.episodes import Context

_NUMBERS_AT_ONCE = 2**19


def split_gains(context: Context) -> Tensor:
    """For each feature, the squared error that its best cut takes away, on average over channels.

    That is a decision stump's gain. With labels of unit size, it is a few for pure noise.
    """
    n, y = len(context.x), (context.y - context.y.mean(dim=0)).mT.contiguous()
    below = torch.arange(1, n).to(y)
    gains = []
    for part in context.x.mT.split(max(1, _NUMBERS_AT_ONCE // y.numel())):
        values, order = part.contiguous().sort()
        sums = y[:, order[:, :-1]].cumsum_(dim=-1).square_().mean(dim=0)
        gains.append((sums * (n / (below * (n - below))) * (values.diff() > 0)).amax(dim=1))
    return torch.cat(gains)


def column_gains(context: Context, columns: list[int]) -> Tensor:
    """The best of each column's features, relative to their mean, and never quite zero."""
    gains, owners = split_gains(context), context.x.new_tensor(columns).long()
    best = gains.new_zeros(max(columns) + 1).scatter_reduce(0, owners, gains, "amax") + 1e-3
    return best / best[owners].mean()


def unexplained(x: Tensor, y: Tensor) -> Tensor:
    """What regressing x on the labels leaves. For classes, each row less the mean of its class."""
    x, y = x - x.mean(dim=0), y - y.mean(dim=0)
    gram = y.mT @ y
    gram.diagonal().add_(1e-9 * gram.diagonal().max() + 1e-300)  # Simplex codes sum to zero.
    return x - y @ torch.linalg.solve(gram, y.mT @ x)
