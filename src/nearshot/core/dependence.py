"""A test of whether two sets of measurements on the same rows depend on each other.

The statistic is the unbiased distance covariance (Székely and Rizzo, 2014), which is large if rows
that are near in one respect are near in the other. It needs no model of either, and no random
numbers.
"""

import torch
from torch import Tensor

MIN_ROWS = 4
"""The fewest rows on which the unbiased statistic is defined."""
_MIN_SKEWNESS = 0.05
"""A floor that keeps the gamma distribution defined. At this value it is all but normal."""
_ROUNDING_ERROR = 1e-9


def centre_distances(x: Tensor) -> Tensor:
    """Return the U-centred distances between the rows of `x`, with shape (rows, rows).

    Their diagonal is zero, and each of their rows sums to zero. They are all zero if every two
    rows are equally far apart, as when each has a category of its own.
    """
    n_rows = len(x)
    x = x.double()
    distances = torch.cdist(x, x).fill_diagonal_(0)
    row_means = distances.sum(dim=1) / (n_rows - 2)
    centred = distances - row_means - row_means[:, None] + row_means.sum() / (n_rows - 1)
    centred.fill_diagonal_(0)
    return centred.where(centred.abs() > _ROUNDING_ERROR * distances.max(), 0)


def independence_p_value(first: Tensor, second: Tensor) -> float:
    """Return how often chance alone would make two results of `centre_distances` agree so well.

    With M as their elementwise product, the statistic is the sum of M. Under independence it is
    distributed about as sᵀMs is for random signs s (the wild bootstrap). That has a mean of 0, a
    variance of 2 tr M² and a third moment of 8 tr M³, to which a gamma distribution is matched.
    """
    products = first * second
    spread = (2 * products.square().sum()).sqrt()
    if not spread:
        return 1.0
    standardised = (products / spread).float()
    skewness = (8 * (standardised @ standardised * standardised).sum()).clamp_min(_MIN_SKEWNESS)
    shape = 4 / skewness.double().square()
    position = shape + shape.sqrt() * products.sum() / spread
    return torch.special.gammaincc(shape, position.clamp_min(0)).item()
