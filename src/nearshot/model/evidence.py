"""Choosing the evidence for a prediction: the examples that are like the row, and support it.

The largest contributions would not do. One odd example has a large coefficient, and so leads for
hundreds of rows that it does not resemble.
"""

import math
from typing import Any

import numpy as np
import polars as pl
import torch
from numpy.typing import NDArray
from torch import Tensor

from nearshot.core.cancellation import check_cancelled
from nearshot.data.output_columns import evidence_column
from nearshot.model.prediction import Prediction, to_numpy

_PAIRS_AT_ONCE = 2**23
"""How many pairs of a row and an example are held in memory at once."""
_MIN_ROWS_AT_ONCE = 256
_WEIGHT_COLUMN_INDEX = 2
"""Where an example's weight goes among its columns: after its row and its label."""


def evidence_columns(prediction: Prediction, n_examples: int) -> list[pl.Series]:
    """Return the output columns that show up to `n_examples` examples as evidence for each row.

    Evidence is the examples most like the row that support its prediction, topped up with others if
    too few do. For each rank, the columns give the example's row number, label, weight, and any
    text or path. The weight is its contribution to the row's score. A blank row's cells are null.
    """
    model = prediction.model
    if not n_examples or not len(model.examples):
        return []
    rows_at_once = max(_MIN_ROWS_AT_ONCE, _PAIRS_AT_ONCE // len(model.examples))
    strips = prediction.split(math.ceil(len(prediction.x) / rows_at_once))
    chosen = [_choose_evidence(strip, n_examples) for strip in strips]
    positions = np.concatenate([strip_positions for strip_positions, _ in chosen])
    weights = np.concatenate([strip_weights for _, strip_weights in chosen])

    columns: list[pl.Series] = []
    for index in range(positions.shape[1]):
        frame = model.example_display[positions[:, index]]
        frame = frame.insert_column(_WEIGHT_COLUMN_INDEX, pl.Series("weight", weights[:, index]))
        if prediction.blank is not None:
            has_content = pl.Series(~to_numpy(prediction.blank))
            frame = frame.select(pl.when(has_content).then(pl.all()))
        for column in frame.get_columns():
            columns.append(column.alias(evidence_column(index + 1, column.name)))
    return columns


@torch.no_grad()
def _choose_evidence(
    prediction: Prediction, n_examples: int
) -> tuple[NDArray[np.int64], NDArray[Any]]:
    """Choose the examples that best support each row's prediction, and are most like the row.

    Return their positions in the training set, and their contributions to the row's score, the
    strongest first. Both have shape (rows, `n_examples`), or fewer columns if the model has fewer
    examples.
    """
    check_cancelled()
    examples = prediction.model.examples
    _, _, contributions = prediction.attribute_to_examples()
    contributions = contributions.to(prediction.x.dtype)
    merits = to_numpy(_rate_examples(prediction, contributions))
    chosen = _pop_largest(merits, min(n_examples, len(examples)))

    weights = np.take_along_axis(to_numpy(contributions), chosen, axis=1)
    strengths = prediction.coder.contribution_strength(weights)
    strongest_first = np.argsort(-strengths, axis=1, kind="stable")
    chosen = np.take_along_axis(chosen, strongest_first, axis=1)
    weights = np.take_along_axis(weights, strongest_first, axis=1)
    return to_numpy(examples.positions)[chosen], weights


def _rate_examples(prediction: Prediction, contributions: Tensor) -> Tensor:
    """Return each example's merit as evidence for each row, with shape (rows, examples).

    An example earns 1 for agreeing with the row's predicted answer (the same class, a shared label,
    or a number on the same side of the mean), and 1 more if its entry in `contributions` also
    pushes towards that answer. Its similarity to the row adds at most ½, and so only decides among
    examples that are otherwise equal.
    """
    learner = prediction.model.solution.learner
    examples = prediction.model.examples
    agrees = prediction.coder.examples_agree(examples.y, prediction.decided)
    supports = contributions * prediction.supporting_sign[:, None] > 0
    similarity = learner.similarity(prediction.x.to(learner.dtype), examples.x.to(learner.dtype))
    similarity = similarity.double()
    similarity -= similarity.amin(dim=1, keepdim=True)
    similarity /= 2 * similarity.amax(dim=1, keepdim=True).clamp_min(1e-300)
    return similarity.add_(agrees).add_(agrees & supports)


def _pop_largest(matrix: NDArray[np.float64], count: int) -> NDArray[np.int64]:
    """Return the column indices of each row's `count` largest entries, and overwrite those entries.

    The result has shape (rows, `count`), the largest first, and the entries become −∞. Taking one
    at a time is far quicker than sorting, and gives a tie to the first.
    """
    rows = np.arange(len(matrix))
    indices = []
    for _ in range(count):
        check_cancelled()
        largest = matrix.argmax(axis=1)
        matrix[rows, largest] = -np.inf
        indices.append(largest)
    return np.column_stack(indices)
