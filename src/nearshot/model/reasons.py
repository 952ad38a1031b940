"""Which columns, words or regions of a row decided its answer."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
import torch
from numpy.typing import NDArray
from torch import Tensor

from nearshot.core.cancellation import check_cancelled
from nearshot.data.cells import format_cells
from nearshot.data.output_columns import reason_column_pair
from nearshot.model.model import Model
from nearshot.model.occlusion import variants
from nearshot.model.prediction import Prediction, predict_rows, to_numpy
from nearshot.notices import collected

_PAIRS_AT_ONCE = 2**18
"""Few enough to stay in the processor's cache, which each column passes over once."""


@dataclass(frozen=True)
class Reasons:
    """For one row, the strongest first. `base + weights.sum() == score`."""

    names: list[str]
    """Columns, words, or regions of an image."""
    weights: NDArray[np.float64]
    base: float
    """The score of a usual row, and whatever the named parts do not account for."""
    score: float
    """As in `Explanation`."""


def reasons(rows: Prediction, wanted: int = 3) -> list[Reasons]:
    """Every plain column is weighed, but only enough words to find so many."""
    columns, scores, each = _weighed(rows, wanted)
    return [
        Reasons(
            [columns[one] if isinstance(one, int) else one for one in parts],
            weights,
            score - float(weights.sum()),
            score,
        )
        for score, (parts, weights) in zip(scores.tolist(), each, strict=True)
    ]


def reason_columns(rows: Prediction, most: int) -> list[pl.Series]:
    if not most:
        return []
    columns, _, each = _weighed(rows, most)
    cells: dict[int, list[str]] = {}

    def phrase(part: int | str, row: int) -> str:
        if isinstance(part, str) or (table := rows.table) is None:
            return str(part)
        if part not in cells:
            cells[part] = (
                format_cells(table.columns[name])
                if (name := table.find_column(columns[part]))
                else []
            )
        value = cells[part] and cells[part][row]
        return f"{columns[part]} = {value}" if value else f"{columns[part]} is empty"

    best, found = [], []
    for parts, weights in each:
        counted = np.flatnonzero(weights)[:most].tolist()
        best.append(([parts[place] for place in counted], weights[counted].tolist()))
    for rank in range(most):
        words = [
            phrase(own[rank], row) if own[rank:] else None for row, (own, _) in enumerate(best)
        ]
        sizes = [own[rank] if own[rank:] else None for _, own in best]
        name, weight_name = reason_column_pair(rank + 1)
        found.append(pl.Series(name, words, pl.String))
        found.append(pl.Series(weight_name, sizes, pl.Float64))
    return found


@torch.no_grad()
def swapped_predictions(model: Model) -> int:
    """Return how many more times a row is predicted to weigh its plain columns, if it is at all."""
    width, learner = _plain_width(model), model.solution.learner
    if not width:
        return 0
    row = model.examples.any_row.to(learner.dtype)
    direction = torch.zeros_like(model.output_function(model.examples.any_row)).to(row)
    if learner.attribute_to_features(model.solution.state, row, row, direction, width) is not None:
        return 0
    return 2 + 2 * len(set(model.featurizer.layout.owners[:width]))


def _plain_width(model: Model) -> int:
    layout = model.featurizer.layout
    if model.featurizer.encoders:
        return layout.n_plain
    return min(model.examples.x.shape[1], len(layout.owners))


@torch.no_grad()
def _weighed(
    rows: Prediction, wanted: int
) -> tuple[list[str], Tensor, Iterator[tuple[list[int | str], NDArray[np.float64]]]]:
    """The plain columns, the scores, and each row's parts in order. A number is such a column."""
    direction = rows.coder.explained_direction(rows.decided).to(rows.x)
    scores = (direction * rows.scores).sum(dim=-1)
    columns, by_column = _by_column(rows, direction)
    names: list[list[Any]] = [[] for _ in range(len(scores))]
    drops: list[list[float]] = [[] for _ in range(len(scores))]
    with collected():  # Whatever there is to say of these rows has been said.
        for table, places, lacking in variants(rows, direction, wanted):
            left = torch.cat([predict_rows(rows.model, part).scores for part in table.split(1024)])
            lost = scores[places] - (direction[places] * left).sum(dim=-1)
            for row, name, drop in zip(places, lacking, lost.tolist(), strict=True):
                names[row].append(name)
                drops[row].append(drop)

    leaning = rows.supporting_sign.tolist()

    def in_order(row: int) -> tuple[list[int | str], NDArray[np.float64]]:
        weights = np.concatenate([by_column[row], drops[row]])
        order = (-rows.coder.contribution_strength(weights, leaning[row])).argsort(kind="stable")
        parts = [*range(len(columns)), *names[row]]
        return [parts[place] for place in order.tolist()], weights[order]

    return columns, scores, map(in_order, range(len(scores)))


def _by_column(rows: Prediction, direction: Tensor) -> tuple[list[str], NDArray[np.float64]]:
    """What each plain column adds to the score of a row that is usual in all of them."""
    model, x = rows.model, rows.x
    known, layout = model.featurizer.columns, model.featurizer.layout
    width = _plain_width(model)
    if not width:
        return [], np.empty((len(x), 0))
    owners, places = x.new_tensor(layout.owners[:width]).long().unique(return_inverse=True)
    names = [known[i].name if known else f"x{i}" for i in owners.tolist()]
    learner, usual = model.solution.learner, model.examples.usual_row
    scaled = direction * rows.calibration.secant_slope(
        Prediction(model, usual).outputs, rows.outputs
    )
    size, found = max(64, _PAIRS_AT_ONCE // max(1, len(model.examples))), []
    for strip, towards in zip(x.split(size), scaled.split(size), strict=True):
        check_cancelled()
        own, origin, along = (part.to(learner.dtype) for part in (strip, usual, towards))
        if (
            credit := learner.attribute_to_features(model.solution.state, own, origin, along, width)
        ) is None:
            return names, _by_swapping(rows, direction, places)
        found.append(credit.new_zeros(len(strip), len(names)).index_add_(1, places, credit))
    return names, to_numpy(torch.cat(found).double())


def _by_swapping(rows: Prediction, direction: Tensor, places: Tensor) -> NDArray[np.float64]:
    """The mean of what a column adds as the first to be known, and as the last."""
    x, usual = rows.x, rows.model.examples.usual_row

    def score(hidden: Tensor) -> Tensor:
        check_cancelled()
        hidden = torch.nn.functional.pad(hidden, (0, x.shape[1] - len(hidden)))
        return (direction * Prediction(rows.model, usual.where(hidden, x)).scores).sum(dim=-1)

    both = score(places < 0) - score(places >= 0)
    each = [both - score(places == one) + score(places != one) for one in places.unique()]
    return to_numpy(torch.stack(each, dim=1).double() / 2)
