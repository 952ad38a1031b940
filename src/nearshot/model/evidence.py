"""The examples to show for each answer: those like the row, that speak for it.

The largest contributions would not do. One odd example has a large coefficient, and so leads for
hundreds of rows that it does not resemble.
"""

import math
from typing import Any

import numpy as np
import polars as pl
import torch
from numpy.typing import NDArray

from nearshot.core.cancellation import check_cancelled
from nearshot.data.output_columns import evidence_column
from nearshot.model.prediction import Prediction, to_numpy

_PAIRS_AT_ONCE = 2**23


def evidence_columns(rows: Prediction, most: int) -> list[pl.Series]:
    model, columns = rows.model, list[pl.Series]()
    if not (most and len(model.examples)):
        return columns
    size = max(256, _PAIRS_AT_ONCE // len(model.examples))
    parts = (_best(part, most) for part in rows.split(math.ceil(len(rows.x) / size)))
    examples, weights = (np.concatenate(found).T for found in zip(*parts, strict=True))
    for rank, (places, weight) in enumerate(zip(examples, weights, strict=True), 1):
        shown = model.example_display[places].insert_column(2, pl.Series("weight", weight))
        if rows.blank is not None:
            shown = shown.select(pl.when(pl.Series(~to_numpy(rows.blank))).then(pl.all()))
        columns += [part.alias(evidence_column(rank, part.name)) for part in shown.get_columns()]
    return columns


@torch.no_grad()
def _best(rows: Prediction, most: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """Examples with the row's answer come first, and of those, the ones that push towards it."""
    check_cancelled()
    learner, examples = rows.model.solution.learner, rows.model.examples
    contributions = rows.attribution()[2].to(rows.x.dtype)
    agree = rows.coder.examples_agree(examples.y, rows.decided)
    push = contributions * rows.supporting_sign[:, None] > 0
    likeness = learner.similarity(rows.x.to(learner.dtype), examples.x.to(learner.dtype)).double()
    likeness -= likeness.amin(dim=1, keepdim=True)
    likeness /= 2 * likeness.amax(dim=1, keepdim=True).clamp_min(1e-300)
    merit, places = to_numpy(likeness.add_(agree).add_(agree & push)), []
    # One at a time is far quicker than sorting, and gives a tie to the first.
    for _ in range(min(most, len(examples))):
        check_cancelled()
        places.append(best := merit.argmax(axis=1))
        merit[np.arange(len(best)), best] = -np.inf
    chosen = np.column_stack(places)
    weights = np.take_along_axis(to_numpy(contributions), chosen, axis=1)
    heaviest_first = np.argsort(-rows.coder.contribution_strength(weights), axis=1, kind="stable")
    chosen, weights = (np.take_along_axis(z, heaviest_first, axis=1) for z in (chosen, weights))
    return to_numpy(examples.positions)[chosen], weights
