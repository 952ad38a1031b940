"""Quick statistics of how features relate to labels, to start the column scales."""

import torch
from torch import Tensor

from nearshot.core.episodes import Context

_MAX_NUMBERS_AT_ONCE = 2**19
"""Features are screened in chunks, whose running sums hold about this many numbers at most."""
_GAIN_FLOOR = 1e-3
"""Added to every column's gain, so that its logarithm is finite."""


def split_gains(context: Context) -> Tensor:
    """Return the squared error that the best decision stump on each feature removes: (feature,).

    The error is summed over the examples and averaged over the labels' columns. With labels of unit
    variance, a feature of pure noise scores only a few units.
    """
    n_examples = len(context.x)
    centred_y = (context.y - context.y.mean(dim=0)).mT.contiguous()
    # If the centred labels of the k examples below a cut sum to s, its gain is s² · n / (k(n − k)).
    n_below = torch.arange(1, n_examples).to(centred_y)
    gain_factors = n_examples / (n_below * (n_examples - n_below))
    features_per_chunk = max(1, _MAX_NUMBERS_AT_ONCE // centred_y.numel())
    gains = []
    for features in context.x.mT.split(features_per_chunk):
        sorted_values, order = features.contiguous().sort()
        squared_sums = centred_y[:, order[:, :-1]].cumsum_(dim=-1).square_().mean(dim=0)
        can_cut = sorted_values.diff() > 0
        gains.append((squared_sums * gain_factors * can_cut).amax(dim=1))
    return torch.cat(gains)


def column_gains(context: Context, columns: list[int]) -> Tensor:
    """Score each table column by the most squared error that a decision stump on it removes.

    A column may be encoded as several features, and gets the best of their scores. `columns` gives
    the column's index for each feature. The scores, (column,), are never quite zero, and are scaled
    so that their mean over the features is 1.
    """
    feature_gains = split_gains(context)
    column_of_feature = context.x.new_tensor(columns).long()
    gains = feature_gains.new_zeros(max(columns) + 1)
    gains = gains.scatter_reduce(0, column_of_feature, feature_gains, "amax") + _GAIN_FLOOR
    return gains / gains[column_of_feature].mean()
