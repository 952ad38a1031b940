"""Which examples are copies or near-copies of one another, and so are held out together.

An example that is judged with its copy still in the context looks far easier than a new row is.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

_SAMPLE, _LARGEST_FAMILY, _MOST_LEADERS = 256, 32, 5000
_GAP = 2.5
"""The rest lie at least so many times farther from a row than its near-copies do."""
_WIDEST = 0.3
"""A family's width, against the typical distance between two rows."""
_COMMON, _STRAY = 0.25, 0.1
"""Unless this share of rows is in families, only a tenth of the usual spacing counts as near."""
_FEWEST_IN_FAMILIES, _FEWEST_FOR_STRAYS = 6, 20
"""Among a handful of rows, a close pair proves nothing."""
_FEW_LEVELS = 10


class Reach(NamedTuple):
    """Near-copies lie within an ellipse of these radii, in their features and their codes."""

    features: float = 0.0
    codes: float = 0.0

    def points(self, x: Tensor, codes: Tensor) -> Tensor:
        """Near-copies are then under 1 apart."""
        return torch.cat([x.double() / self.features, codes.to(x.device) / self.codes], dim=1)


UNKNOWN_REACH = Reach()


def repeats_by_nature(
    x: NDArray[Any], codes: Tensor, copy_of: NDArray[Any], owners: tuple[int, ...]
) -> bool:
    """Whether the columns allow so few different rows that queries will repeat the examples too.

    Holding such copies out together would test the learner on a harder task than its real one.
    """
    first = np.unique(copy_of, return_index=True)[1]
    if (n := len(first)) > len(x) / 2 or x.shape[1] > 2 * n:
        return False
    rows, sources = x[first], np.array(owners[: x.shape[1]] or [0])
    each = np.array([len(np.unique(feature)) for feature in rows.T])
    if each.max() > max(2, len(x) / 8):
        return False
    levels = [len(np.unique(rows[:, sources == one], axis=0)) for one in np.unique(sources)]
    log_spare, values_recur = np.log(levels).sum() - math.log(n), each.max() <= n / 2
    means = group_means(codes, group := torch.as_tensor(copy_of, device=codes.device))
    if (codes - means[group]).square().sum() > 0.01 * (codes - codes.mean(dim=0)).square().sum():
        # Rows that were pasted twice would agree.
        return bool(log_spare <= math.log(8) or (values_recur and n <= len(x) / 8))
    return bool(log_spare <= math.log(2) and (values_recur or each.max() <= _FEW_LEVELS))


def group_means(rows: Tensor, group: Tensor) -> Tensor:
    sizes = group.bincount()[:, None]
    return rows.new_zeros(len(sizes), rows.shape[1]).index_add(0, group, rows) / sizes


def families(x: Tensor, codes: Tensor, strata: Tensor) -> tuple[Tensor, Reach]:
    """For distinct rows in a random order: the first of each one's near-copies, and their reach."""
    alone = torch.arange(len(x), device=x.device)
    if len(x) < 6 or not (size := _typical_distance(x)):
        return alone, UNKNOWN_REACH
    typical = Reach(size, _typical_distance(codes) or 1.0)
    points = typical.points(x, codes)
    points -= points.mean(dim=0)
    most = min(_LARGEST_FAMILY, len(x) // 3)
    nearest = torch.cdist(points[:_SAMPLE], points).topk(most + 1, largest=False).values[:, 1:]
    radius = _radius(nearest, x.shape[1])
    reach = Reach(radius * typical.features, radius * typical.codes)
    if not (nearest[:, 0] < radius).any():
        return alone, reach
    leaders = _leaders(points, radius)
    # A class that is one tight cluster is an easy class. Without it, nothing could be held out.
    is_whole = strata[leaders == alone].bincount(minlength=int(strata.max()) + 1)[strata] <= 1
    return leaders.where(~is_whole, alone), reach


def joining(x: Tensor, codes: Tensor, n_old: int, reach: Reach) -> list[int]:
    """For each row after the first `n_old`, the first row that it is a near-copy of, or itself."""
    if not reach.features:
        return list(range(n_old, len(x)))
    found: list[int] = []
    for start in range(n_old, len(x), _SAMPLE):
        new = slice(start, start + _SAMPLE)
        squares = (torch.cdist(x[new].double(), x.double()) / reach.features).square_()
        squares += (torch.cdist(codes[new], codes) / reach.codes).square_()
        squares.diagonal(start).zero_()
        found += (squares < 1).byte().argmax(dim=1).tolist()
    return found


def _typical_distance(rows: Tensor) -> float:
    return math.sqrt(2 * rows.double().var(dim=0).sum().item())


def _radius(nearest: Tensor, dim: int) -> float:
    """From some rows' distances to their neighbours, in rising order."""
    inner, outer = nearest[:, :-1], nearest[:, 1:]
    # In one or two dimensions, wide gaps come by chance.
    is_gap = (outer >= max(_GAP, 100 ** (1 / dim)) * inner) & (inner <= _WIDEST)
    widths = (inner * is_gap).amax(dim=1)[is_gap.any(dim=1)]
    if len(widths) < max(_FEWEST_IN_FAMILIES, _COMMON * len(nearest)):
        return _STRAY * nearest[:, 0].median().item() * (len(nearest) >= _FEWEST_FOR_STRAYS)
    return 1.25 * widths.quantile(0.95).item() + 1e-7  # Distances are known no better.


def _leaders(points: Tensor, radius: float) -> Tensor:
    """Each row that is still free takes all the free rows near it, so that no chains form."""
    leaders = np.full(len(points), -1)
    for start in range(0, min(len(points), _MOST_LEADERS), _SAMPLE):
        near = (torch.cdist(points[start : start + _SAMPLE], points) < radius).cpu().numpy()
        for row, others in enumerate(near, start):
            if leaders[row] < 0:
                leaders[others & (leaders < 0)] = leaders[row] = row
    found = np.where(leaders < 0, np.arange(len(points)), leaders)
    return torch.as_tensor(found, device=points.device)
