"""How much a model's predictions depend on each column, by a form of permutation importance."""

import numpy as np
import torch
from numpy.typing import NDArray

from nearshot.core.cores import one_thread
from nearshot.model.model import Model
from nearshot.model.prediction import Prediction, to_numpy

_MAX_ROWS = 256
"""How many of the first examples the importances are measured on."""


@one_thread()
def column_importances(model: Model) -> NDArray[np.float64]:
    """Return the permutation importance of each column of the examples' table.

    That is the mean squared change in the scores when the column is swapped between rows. The
    entries are scaled to sum to 1, unless no column changes anything.

    The rows tested are midpoints of pairs of the first `_MAX_ROWS` examples. At an example itself,
    its own label weighs so much that a move in any column would seem to matter.
    """
    x = model.examples.x[:_MAX_ROWS] if len(model.examples) else model.examples.placeholder_row
    midpoints = (x + x.roll(1, dims=0)) / 2
    layout = model.featurizer.layout
    n_owned = layout.without_extras(x).shape[1]
    midpoints[:, n_owned:] = x[:, n_owned:]  # There is nothing halfway between two words.
    donors = midpoints.roll(len(x) // 2, dims=0)
    original_scores = Prediction(model, midpoints).scores

    table = model.training_set.table
    columns = model.featurizer.columns
    # A matrix has no named columns, and each of its columns is an owner in its own position.
    position_of = {name: index for index, name in enumerate(table.columns)} if columns else {}
    owners = x.new_full(x.shape[1:], -1)
    owners[: min(n_owned, len(layout.owners))] = x.new_tensor(layout.owners[:n_owned])
    if layout.words:  # They go with the first text.
        owners[slice(*layout.words)] = layout.owners[layout.embeddings[0][0]]
    changes = np.zeros(table.width)
    for owner in sorted(set(layout.owners[:n_owned])):
        swapped_scores = Prediction(model, torch.where(owners == owner, donors, midpoints)).scores
        position = position_of[table.require_column(columns[owner].name)] if columns else owner
        changes[position] = to_numpy((swapped_scores - original_scores).square().mean())

    total = changes.sum()
    return changes / total if total else changes
