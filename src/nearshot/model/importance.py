"""How much a fitted learner's answers depend on each column."""

import numpy as np
import torch
from numpy.typing import NDArray

from nearshot.model.model import Fitted, to_numpy

_MOST_ROWS = 256


def column_importances(fitted: Fitted) -> NDArray[np.float64]:
    """Each column's share of the squared change in output when it is swapped for another row's.

    The rows are midpoints of pairs of examples. At an example itself its own label weighs so much
    that a move in any column would seem to matter.
    """
    x, rows, columns = fitted.examples.x[:_MOST_ROWS], fitted.given.rows, fitted.featurizer.columns
    owners = x.new_tensor(fitted.featurizer.layout.owners[: x.shape[1]])
    points = (x + x.roll(1, dims=0)) / 2
    usual, others = fitted.scores(points), points.roll(len(x) // 2, dims=0)
    changes = np.zeros(rows.width)
    for owner in owners.unique().long().tolist():
        swapped = fitted.scores(torch.where(owners == owner, others, points))
        place = owner
        if columns:
            place = rows.frame.columns.index(rows.require(columns[owner].name))
        changes[place] = to_numpy((swapped - usual).square().mean())
    return changes / (changes.sum() or 1)
