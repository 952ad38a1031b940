"""Telling an earlier run's guesses from people's labels, in a file that it filled."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearshot.data.cells import fold_case, fold_loosely, format_cells
from nearshot.data.label_sets import INDICATOR_VALUES, LABEL_SEPARATORS, NO_LABELS
from nearshot.data.lists import parse_bracketed_list
from nearshot.data.numbers import parse_number
from nearshot.data.output_columns import (
    GIVEN,
    PICKED,
    PREDICTED,
    PREDICTION,
    SOURCE,
    is_output_column,
)
from nearshot.data.table import Table
from nearshot.errors import InputError
from nearshot.labelling.picks import AT_RANDOM
from nearshot.notices import Notice, notify
from nearshot.wording import format_list
from nearshot.workflows.added_columns import (
    is_filled,
    is_picked,
    never_features,
    words_of,
)

Mask = NDArray[np.bool_]
Cells = NDArray[np.object_]
_DECIMALS = range(8)


class GuessesSetAside(Notice):
    source: str
    guesses: int
    labels: int
    reviewed: int
    says = (
        "{source:prefix}setting aside {guesses:#earlier answer} that nobody changed or confirmed, "
        "and keeping {labels:#label} ({reviewed:,} from changed or confirmed answers). To keep an "
        "answer, set its source to 'given'."
    )
    severity = "note"


class TakenForRounding(Notice):
    source: str
    cells: int
    says = (
        "{source:prefix}{cells:#number} seem to be earlier answers, rounded. If you typed them "
        "in, set their source to 'given'."
    )


class GuessesUnmarked(Notice):
    source: str
    rows: int
    says = (
        "{source:prefix}the target of {rows:#row} is an earlier answer, and no column 'source' "
        "says who checked it. They count as your labels. Empty any that are only guesses."
    )


class ChangesUnknown(Notice):
    source: str
    says = (
        "{source:prefix}without its 'prediction', a changed answer cannot be told from a "
        "guess. Set the source of each row that you corrected to 'given'."
    )


def without_guesses(
    table: Table, targets: Sequence[str], separator: str | None, exact: bool
) -> Table:
    """With the target emptied again, wherever nobody has changed or confirmed the answer."""
    if not (targets and is_filled(frame := table.frame)):
        _report_unmarked(table, targets)
        return table
    sources, own = words_of(frame, SOURCE), _as_one_text(frame, targets)
    predicted, is_open = words_of(frame, PREDICTION), sources != GIVEN
    _refuse_other_targets(table, targets, own, predicted, is_open)
    is_same, is_rounded = _are_same(own, predicted, separator)
    if exact and not targets[1:] and is_same.any():
        is_same &= ~_are_retyped(*(format_cells(frame[c]) for c in (targets[0], PREDICTION)))
    if rounded := int((is_open & is_rounded).sum()):
        notify(TakenForRounding(table.source, rounded))
    if (is_unknown := (sources == PREDICTED) & (predicted == "") & (own != "")).any():
        notify(ChangesUnknown(table.source))
    is_guess = is_open & (is_same | is_rounded | is_unknown)
    is_kept = ~is_guess & (own != "")
    counts = (int(one.sum()) for one in (is_guess, is_kept, is_kept & _were_answered(frame)))
    notify(GuessesSetAside(table.source, *counts))
    emptied = pl.when(pl.Series(~is_guess)).then(pl.nth([*map(frame.columns.index, targets)]))
    return replace(table, cells=frame.with_columns(emptied.name.keep()))


def picked_at_random(table: Table) -> Mask | None:
    """None is all rows. People correct the answers that look wrong, which is no random sample."""
    if is_picked(table.frame):
        return words_of(table.frame, PICKED) == AT_RANDOM
    return ~_were_answered(table.frame) if is_filled(table.frame) else None


def chosen_rows(table: Table) -> Mask:
    """Tell which rows were singled out from those that the random ones stand for.

    A label with no mark at all was there before any row was drawn.
    """
    drawn, frame = picked_at_random(table), table.frame
    if drawn is None:
        return np.zeros(len(table), dtype=bool)
    is_marked = words_of(frame, PICKED) != "" if is_picked(frame) else False
    return np.asarray(~drawn & (is_marked | (_were_answered(frame) & is_filled(frame))))


def _report_unmarked(table: Table, targets: Sequence[str]) -> None:
    """A filled file that has lost its `source` has labels with no answer, and answers as labels."""
    if not targets or PREDICTION not in set(never_features(table.frame)) - set(targets):
        return
    own, predicted = _as_one_text(table.frame, targets), words_of(table.frame, PREDICTION)
    equal = int(((own == predicted) & (own != "")).sum())
    if ((own != "") & (predicted == "")).any() and 2 * equal > (predicted != "").sum():
        notify(GuessesUnmarked(table.source, equal))


def _refuse_other_targets(
    table: Table, targets: Sequence[str], own: Cells, predicted: Cells, rows: Mask
) -> None:
    """One pair of `source` and `prediction` cannot speak for two questions."""
    others = {
        fold_case(c): c for c in table.columns if c not in targets and not is_output_column(c)
    }
    answers = set(predicted[rows]) - {"", NO_LABELS}
    labels, held = (
        {c for cell in one for c in cell.split(LABEL_SEPARATORS[0])} for one in (answers, own)
    )
    filled = []
    if labels <= {*others, *map(fold_case, targets)}:
        named = [name for label, name in others.items() if label in labels - held]
        filled = [
            name for name in named if set(words_of(table.frame, name)) <= set(INDICATOR_VALUES)
        ]
    if answers and not filled and 2 * sum(cell in answers for cell in own[rows]) < rows.sum():
        equal = {name: words_of(table.frame, name) == predicted for name in others.values()}
        filled = [name for name in equal if equal[name][rows].mean() > 0.5]
    if filled:
        raise InputError(
            f"{table.message_prefix}the columns 'source' and 'prediction' mark the guesses in "
            f"{format_list(filled)}. Fill each question in a copy of its own, or delete the added "
            "columns once you have checked those guesses."
        )


def _are_retyped(own: Sequence[str], predicted: Sequence[str]) -> Mask:
    """A spreadsheet respells a whole column. Where the old spelling still stands, someone did."""
    standing = set(own)
    return np.array([a != b and b in standing for a, b in zip(own, predicted, strict=True)], bool)


def _were_answered(frame: pl.DataFrame) -> Mask:
    return (words_of(frame, PREDICTION) != "") | (words_of(frame, SOURCE) == PREDICTED)


def _as_one_text(frame: pl.DataFrame, targets: Sequence[str]) -> Cells:
    """Columns of 0 and 1 become a list of their names, as in `prediction`."""
    if not targets[1:]:
        return words_of(frame, targets[0])
    names, found = list(map(fold_case, targets)), []
    for row in zip(*(words_of(frame, name) for name in targets), strict=True):
        ticked = [
            name for name, cell in zip(names, row, strict=True) if INDICATOR_VALUES.get(cell, True)
        ]
        found.append(LABEL_SEPARATORS[0].join(ticked) or NO_LABELS * any(row))
    return np.array(found, dtype=object)


def _are_same(own: Cells, predicted: Cells, mark: str | None) -> tuple[Mask, Mask]:
    """Apart from what a spreadsheet does on saving; and apart from rounding a whole column."""
    marks = "|".join(map(re.escape, [*LABEL_SEPARATORS, *filter(None, [mark])]))

    def labels(cell: str) -> set[str]:
        items = parse_bracketed_list(cell)
        return set(
            map(fold_loosely, re.split(marks, cell) if items is None else items or [NO_LABELS])
        )

    is_same = (own == predicted) & (own != "")
    differ = np.flatnonzero((own != predicted) & (own != "") & (predicted != ""))
    is_same[differ] = [labels(own[row]) == labels(predicted[row]) for row in differ]
    differ = differ[~_are_retyped(own.tolist(), predicted.tolist())[differ]]
    pairs = [
        list(product(*(parse_number(c[row]).values() for c in (own, predicted)))) for row in differ
    ]
    most, is_rounded = max(1, ((own != "") & (predicted != "")).sum() / 2), np.zeros_like(is_same)
    is_same[differ] |= np.array([any(_is_close(*pair) for pair in row) for row in pairs], bool)
    for places in _DECIMALS:
        rounded = [any(_is_rounded(a, b, places) for a, b in row) for row in pairs]
        if sum(rounded) > most:
            is_rounded[differ[rounded]] = True
    return is_same, is_rounded & ~is_same


def _is_close(own: float, predicted: float) -> bool:
    """An answer may have only 32 bits."""
    return math.isclose(own, predicted, rel_tol=1e-7 if predicted % 1 else 0)


def _is_rounded(own: float, predicted: float, places: int) -> bool:
    return own == round(own, places) and abs(own - predicted) <= 0.5001 * 10.0**-places
