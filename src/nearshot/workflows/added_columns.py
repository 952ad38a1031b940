"""Adding our columns to a file, and recognising those that an earlier run added."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearshot.data.cells import fold_case, format_cells
from nearshot.data.output_columns import (
    ACCEPTED,
    EVIDENCE_PREFIX,
    FAMILIARITY,
    GIVEN,
    PICKED,
    PREDICTED,
    PREDICTION,
    PROBABILITY_PREFIX,
    SOURCE,
    UNCERTAINTY_COLUMNS,
    is_output_column,
    reason_pair_of,
)
from nearshot.data.table import Table
from nearshot.labelling.picks import AT_RANDOM, TO_LEARN
from nearshot.notices import Notice, notify

_TELLING = (PREDICTION, FAMILIARITY, EVIDENCE_PREFIX, PROBABILITY_PREFIX)
"""The starts of names that a user's own column is unlikely to have."""


class AnswersReplaced(Notice):
    columns: list[str]
    says = "Replacing an earlier run's columns: {columns:list}."
    severity = "routine"


class ColumnRenamed(Notice):
    column: str
    name: str
    says = "Your column {column:quote} is kept in the output as {name:quote}."
    severity = "routine"


def words_of(frame: pl.DataFrame, name: str) -> NDArray[np.object_]:
    """A column's folded cells. Without the column, they are all empty."""
    cells = format_cells(frame[name]) if name in frame.columns else [""] * len(frame)
    folded = {cell: fold_case(cell) for cell in set(cells)}
    return np.array([folded[cell] for cell in cells], dtype=object)


def _mostly(frame: pl.DataFrame, name: str, *words: str) -> bool:
    cells = words_of(frame, name)
    return bool(2 * np.isin(cells, words).sum() >= max(1, (cells != "").sum()))


def is_filled(frame: pl.DataFrame) -> bool:
    """Whether an earlier run wrote its answers into the target. Many tables have a `source`."""
    if SOURCE not in frame.columns or not _mostly(frame, SOURCE, GIVEN, PREDICTED):
        return False
    return PREDICTION in frame.columns or PREDICTED in words_of(frame, SOURCE)


def is_picked(frame: pl.DataFrame) -> bool:
    return PICKED in frame.columns and _mostly(frame, PICKED, AT_RANDOM, TO_LEARN)


def recased(table: Table) -> Table:
    """A filled file whose header someone has put in capitals still marks its guesses."""
    if table.form != "named" or {SOURCE, PREDICTION} <= set(table.columns):
        return table
    own = {fold_case(name): name for name in table.columns if fold_case(name) not in table.columns}
    frame = table.frame.rename({name: ours for ours, name in own.items() if is_output_column(ours)})
    return replace(table, cells=frame) if is_filled(frame) else table


def _like_answers(frame: pl.DataFrame) -> list[str]:
    """Names that any table might have count only where, and as, they would have been written."""
    names = frame.columns
    start = next((i for i, name in enumerate(names) if name.startswith(_TELLING)), len(names))
    if PREDICTION in names:
        start = names.index(PREDICTION)
    later = set(names[start:])
    is_in_place = len(names) > start + 1 and names[start + 1] in UNCERTAINTY_COLUMNS

    def is_ours(name: str) -> bool:
        if name == SOURCE:
            return is_filled(frame)
        if name == ACCEPTED:
            return name in later and set(words_of(frame, name)) <= {"true", "false", "1", "0", ""}
        reason_pair = reason_pair_of(name)
        if reason_pair:
            return set(reason_pair) <= later
        return name in later or not (is_in_place and name in UNCERTAINTY_COLUMNS)

    return [name for name in names if is_output_column(name) and is_ours(name)]


def earlier_answers(frame: pl.DataFrame) -> list[str]:
    """Columns from an earlier run. Without the company that it gives them, they are the user's."""
    alike = _like_answers(frame)
    return alike if SOURCE in alike or {PREDICTION, FAMILIARITY} <= set(alike) else []


def never_features(frame: pl.DataFrame) -> list[str]:
    """An earlier run's columns, even if the user has deleted some of them."""
    alike = _like_answers(frame)
    is_ours = any(name.startswith((*_TELLING, SOURCE)) for name in alike)
    return alike * is_ours + [PICKED] * is_picked(frame)


def under_own_names(table: Table, expected: Collection[str]) -> Table:
    """The user's columns as the examples name them, where only one of the two files is ours."""
    shared = [name for name in table.columns if name in expected or f"input_{name}" in expected]
    if not (shared := list(filter(is_output_column, shared))):
        return table
    ours, restored = never_features(table.frame), []
    for name in shared:
        kept = f"input_{name}"
        if name in ours and kept in table.columns and kept not in expected:
            restored.append(table.columns[kept].alias(name))
        elif name not in ours and kept in expected and kept not in table.columns:
            restored.append(table.columns[name].alias(kept))
    return replace(table, cells=table.frame.with_columns(restored))


def append_answers(
    cells: pl.DataFrame, answers: pl.DataFrame, spare: Collection[str]
) -> pl.DataFrame:
    if stale := {name: None for name in earlier_answers(cells) if name not in spare}:
        notify(AnswersReplaced(list(stale)))
    columns, own, added = [], set(cells.columns), set(answers.columns)
    for column in cells.get_columns():
        name = column.name
        if name in stale:
            continue
        while name in added or (name != column.name and name in own):
            name = f"input_{name}"
        if name != column.name:
            notify(ColumnRenamed(column.name, name))
        columns.append(column.alias(name))
    return pl.DataFrame(columns + answers.get_columns())


def with_picks(
    cells: pl.DataFrame, picks: NDArray[np.object_], kept: NDArray[np.int64]
) -> pl.DataFrame:
    """With the column `picked`. The `kept` rows keep what an earlier run wrote there."""
    if is_picked(cells):
        picks = picks.copy()
        picks[kept] = [word or None for word in words_of(cells, PICKED)[kept]]
        cells = cells.drop(PICKED)
    column = pl.Series(PICKED, picks.tolist(), pl.String)
    return append_answers(cells, column.to_frame(), spare=cells.columns)


def in_place(
    answers: list[pl.DataFrame], rows: list[NDArray[np.int64]], n_rows: int
) -> pl.DataFrame:
    """Each answer on its own row, and empty cells on the rest.

    A class that a group lacks has chance 0.
    """
    frame = pl.concat(answers, how="diagonal_relaxed")
    frame = frame.with_columns(pl.selectors.starts_with(PROBABILITY_PREFIX).fill_null(0))
    places = np.full(n_rows, len(frame))
    places[np.concatenate(rows)] = np.arange(len(frame))
    return frame.vstack(frame.clear(1))[places]
