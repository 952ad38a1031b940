"""How much a fitted learner's answers depend on each column."""

import numpy as np
import torch
from numpy.typing import NDArray

from nearshot.core.cores import one_thread
from nearshot.model.model import Model
from nearshot.model.prediction import Prediction, to_numpy

_MOST_ROWS = 256


@one_thread()
def column_importances(model: Model) -> NDArray[np.float64]:
    """Each column's share of the squared change in output when it is swapped for another row's.

    The rows are midpoints of pairs of examples. At an example itself its own label weighs so much
    that a move in any column would seem to matter.
    """
    x = model.examples.x[:_MOST_ROWS] if len(model.examples) else model.examples.any_row
    table, columns = model.training_set.table, model.featurizer.columns
    owners = x.new_tensor(model.featurizer.layout.owners[: x.shape[1]])
    points = (x + x.roll(1, dims=0)) / 2
    usual, others = Prediction(model, points).scores, points.roll(len(x) // 2, dims=0)
    changes = np.zeros(table.width)
    places = {name: place for place, name in enumerate(table.columns)} if columns else {}
    for owner in owners.unique().long().tolist():
        swapped = Prediction(model, torch.where(owners == owner, others, points)).scores
        place = owner
        if columns:
            place = places[table.require_column(columns[owner].name)]
        changes[place] = to_numpy((swapped - usual).square().mean())
    return changes / (changes.sum() or 1)
