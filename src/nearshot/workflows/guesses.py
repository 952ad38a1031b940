"""Telling an earlier run's guesses from people's labels, in a file that it filled."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearshot.data.cells import fold, loosely
from nearshot.data.label_sets import NONE, SEPARATORS, TICKS
from nearshot.data.lists import bracketed
from nearshot.data.numbers import readings
from nearshot.data.table import Table
from nearshot.notices import Notice, notify
from nearshot.workflows.added_columns import (
    AT_RANDOM,
    GIVEN,
    PICKED,
    PREDICTED,
    SOURCE,
    is_filled,
    is_picked,
    words_of,
)

Mask = NDArray[np.bool_]
_DECIMALS = range(8)


class GuessesSetAside(Notice):
    source: str
    guesses: int
    reviewed: int
    says = (
        "{source:prefix}not learning from {guesses:#earlier answer}. Learning from "
        "{reviewed:#row} that you changed, or whose source you set to 'given'."
    )


class ChangesUnknown(Notice):
    source: str
    says = (
        "{source:prefix}without the column 'prediction', a changed answer cannot be told from a "
        "guess. Set the source of each row that you corrected to 'given'."
    )


def without_guesses(table: Table, targets: Sequence[str], separator: str | None) -> Table:
    """With the target emptied again, wherever nobody has changed or confirmed the answer."""
    if not (targets and is_filled(frame := table.frame)):
        return table
    sources, own = words_of(frame, SOURCE), _as_one_text(frame, targets)
    if "prediction" in frame.columns:
        predicted = words_of(frame, "prediction")
        is_guess = (sources != GIVEN) & _are_same(own, predicted, separator)
    else:
        notify(ChangesUnknown(table.source))
        is_guess = sources == PREDICTED
    checked = _were_answered(frame) & ~is_guess & (own != "")
    notify(GuessesSetAside(table.source, int(is_guess.sum()), int(checked.sum())))
    emptied = pl.when(pl.Series(~is_guess)).then(pl.nth([*map(frame.columns.index, targets)]))
    return replace(table, cells=frame.with_columns(emptied.name.keep()))


def picked_at_random(table: Table) -> Mask | None:
    """None is all rows. People correct the answers that look wrong, which is no random sample."""
    if is_picked(table.frame):
        return words_of(table.frame, PICKED) == AT_RANDOM
    return ~_were_answered(table.frame) if is_filled(table.frame) else None


def _were_answered(frame: pl.DataFrame) -> Mask:
    return (words_of(frame, "prediction") != "") | (words_of(frame, SOURCE) == PREDICTED)


def _as_one_text(frame: pl.DataFrame, targets: Sequence[str]) -> NDArray[np.object_]:
    """Columns of 0 and 1 become a list of their names, as in `prediction`."""
    if not targets[1:]:
        return words_of(frame, targets[0])
    names, found = list(map(fold, targets)), []
    for row in zip(*(words_of(frame, name) for name in targets), strict=True):
        ticked = [name for name, cell in zip(names, row, strict=True) if TICKS.get(cell, True)]
        found.append(SEPARATORS[0].join(ticked) or NONE * any(row))
    return np.array(found, dtype=object)


def _are_same(own: NDArray[np.object_], predicted: NDArray[np.object_], mark: str | None) -> Mask:
    """Apart from what a spreadsheet does on saving, such as rounding a whole column."""
    marks = "|".join(map(re.escape, [*SEPARATORS, *filter(None, [mark])]))

    def labels(cell: str) -> set[str]:
        items = bracketed(cell)
        return set(map(loosely, re.split(marks, cell) if items is None else items or [NONE]))

    is_same = (own == predicted) & (own != "")
    differ = np.flatnonzero((own != predicted) & (own != "") & (predicted != ""))
    is_same[differ] = [labels(own[row]) == labels(predicted[row]) for row in differ]
    pairs = [
        list(product(*(readings(c[row]).values() for c in (own, predicted)))) for row in differ
    ]
    most = max(1, ((own != "") & (predicted != "")).sum() / 2)
    is_same[differ] |= np.array([any(_is_close(*pair) for pair in row) for row in pairs], bool)
    for places in _DECIMALS:
        rounded = [any(_is_rounded(a, b, places) for a, b in row) for row in pairs]
        if sum(rounded) > most:
            is_same[differ[rounded]] = True
    return is_same


def _is_close(own: float, predicted: float) -> bool:
    """An answer may have only 32 bits."""
    return math.isclose(own, predicted, rel_tol=1e-7 if predicted % 1 else 0)


def _is_rounded(own: float, predicted: float, places: int) -> bool:
    return own == round(own, places) and abs(own - predicted) <= 0.5001 * 10.0**-places
