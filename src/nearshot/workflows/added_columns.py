"""Adding nearshot's columns to a user's rows, and recognising those that an earlier run added.

An output is often edited in a spreadsheet and passed in again. Its added columns must then not be
taken for features, nor the user's own columns for added ones, though both may have a name such as
"source" or "confidence". So a column is judged by its name, place, cells and neighbours.

A "filled file" is an output whose target holds predictions as well as labels. Its column "source"
says which are which, and its column "prediction" repeats the predictions.
"""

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
    SEARCH_COLUMNS,
    SOURCE,
    UNCERTAINTY_COLUMNS,
    displaced_name,
    is_output_column,
    reason_pair_of,
)
from nearshot.data.table import Table
from nearshot.labelling.picks import AT_RANDOM, TO_LEARN
from nearshot.notices import Notice, notify

_DISTINCTIVE_PREFIXES = (PREDICTION, FAMILIARITY, EVIDENCE_PREFIX, PROBABILITY_PREFIX)
"""The starts of added columns' names that a user's own column is unlikely to have."""
_BOOLEAN_CELLS = {"true", "false", "1", "0", ""}
"""What a column of truth values may hold, in lower case, after a spreadsheet has saved it."""


class EarlierColumnsReplaced(Notice):
    """The columns that an earlier run added are dropped, to make way for new ones."""

    columns: list[str]
    says = "Replacing an earlier run's columns: {columns:list}."
    severity = "routine"


class ColumnRenamed(Notice):
    """One of the user's columns is renamed in the output, because an added column has its name."""

    column: str
    new_name: str
    says = "Your column {column:quote} is kept in the output as {new_name:quote}."
    severity = "routine"


def folded_cells(frame: pl.DataFrame, column: str) -> NDArray[np.object_]:
    """Return a column's cells as text with case and spacing normalised, or all "" if absent."""
    cells = format_cells(frame[column]) if column in frame.columns else [""] * len(frame)
    folded = {cell: fold_case(cell) for cell in set(cells)}
    return np.array([folded[cell] for cell in cells], dtype=object)


def is_filled_file(frame: pl.DataFrame) -> bool:
    """Return whether the frame is a filled file: one whose target holds earlier predictions.

    Such a file has a column "source" that says "given" or "predicted" for each row. Many tables
    have a "source" of their own, so at least half of its filled cells must be those words. There
    must also be a column "prediction", or a row that says "predicted".
    """
    if SOURCE not in frame.columns or not _mostly_holds(frame, SOURCE, GIVEN, PREDICTED):
        return False
    return PREDICTION in frame.columns or PREDICTED in folded_cells(frame, SOURCE)


def has_picked_column(frame: pl.DataFrame) -> bool:
    """Return whether the frame has nearshot's column "picked", which says why rows were labelled.

    Its cells are "at random", or "to learn" for a row that was chosen to teach the model. A column
    of that name that mostly holds other words is the user's own.
    """
    return PICKED in frame.columns and _mostly_holds(frame, PICKED, AT_RANDOM, TO_LEARN)


def find_earlier_output_columns(frame: pl.DataFrame) -> list[str]:
    """Return the names of the columns that an earlier run surely added, which may be dropped.

    A run always adds either "source", or both "prediction" and "familiarity". Without those, any
    columns that look like nearshot's may be the user's, and only a search's are listed.
    """
    candidates = _find_output_like_columns(frame)
    are_added = SOURCE in candidates or {PREDICTION, FAMILIARITY} <= set(candidates)
    return [*(candidates if are_added else []), *_find_search_columns(frame)]


def find_non_feature_columns(frame: pl.DataFrame) -> list[str]:
    """Return the names of the columns that an earlier run added, which a model must not read.

    The user may have deleted some, so one distinctive name, such as "prediction" or "familiarity",
    is enough for all the columns that look like nearshot's to count. Nearshot's column "picked" is
    included too.
    """
    candidates = _find_output_like_columns(frame)
    are_added = any(name.startswith((*_DISTINCTIVE_PREFIXES, SOURCE)) for name in candidates)
    names = candidates if are_added else []
    if has_picked_column(frame):
        names.append(PICKED)
    return [*names, *_find_search_columns(frame)]


def list_answer_columns(table: Table) -> list[str]:
    """Return the columns that earlier runs added, and those filled for other questions."""
    return [*find_non_feature_columns(table.frame), *table.origin.questions.other_columns]


def _find_search_columns(frame: pl.DataFrame) -> list[str]:
    """Return the names of the columns that the export of a search added.

    They follow nearshot's other columns. Anywhere else, such a name is the user's own.
    """
    names = frame.columns
    if not set(SEARCH_COLUMNS) & set(names):
        return []
    anchors = [names.index(PICKED)] if has_picked_column(frame) else []
    if is_filled_file(frame):
        anchors.append(names.index(SOURCE))
    return [name for name in names[min(anchors, default=len(names)) :] if name in SEARCH_COLUMNS]


def find_guess_column(table: Table, name: str) -> str | None:
    """Return the table's name for the user's column of guesses `name`, or None if it has none.

    If they are called "prediction", say, an earlier output has kept them as "input_prediction".
    """
    displaced = table.find_column(displaced_name(name)) if is_output_column(name) else None
    return displaced or table.find_column(name)


def restore_output_names(table: Table) -> Table:
    """Return the table with the names of any columns that nearshot added put back in lower case.

    This applies only to a filled file, which is an earlier output with predictions in its target.
    If someone has put its header in capitals, the columns "source" and "prediction" must still be
    recognised, or the predictions would pass for labels. Any other table is returned unchanged, as
    is one that has both those names in lower case.
    """
    if table.form != "named" or {SOURCE, PREDICTION} <= set(table.columns):
        return table
    name_by_folded = {
        fold_case(name): name for name in table.columns if fold_case(name) not in table.columns
    }
    renames = {
        name: folded
        for folded, name in name_by_folded.items()
        if is_output_column(folded) or folded in SEARCH_COLUMNS
    }
    frame = table.frame.rename(renames)
    return replace(table, cells=frame) if is_filled_file(frame) else table


def match_displaced_columns(table: Table, expected_columns: Collection[str]) -> Table:
    """Return the table with each column that an output renamed also under the examples' name.

    When nearshot adds a column such as "confidence", it renames a user's column of that name to
    "input_confidence". If that happened to only one of this table and the file of labelled
    examples, they name the user's column differently, so it is copied to the examples' name.
    `expected_columns` are the names of the examples' columns.
    """
    clashing_names = [
        name
        for name in table.columns
        if (name in expected_columns or displaced_name(name) in expected_columns)
        and is_output_column(name)
    ]
    if not clashing_names:
        return table
    added_columns = find_non_feature_columns(table.frame)
    copies = []
    for name in clashing_names:
        displaced = displaced_name(name)
        is_displaced_here = displaced in table.columns
        is_displaced_in_examples = displaced in expected_columns
        if name in added_columns and is_displaced_here and not is_displaced_in_examples:
            copies.append(table.columns[displaced].alias(name))
        elif name not in added_columns and is_displaced_in_examples and not is_displaced_here:
            copies.append(table.columns[name].alias(displaced))
    return replace(table, cells=table.frame.with_columns(copies))


def append_output_columns(
    cells: pl.DataFrame, new_columns: pl.DataFrame, protected: Collection[str]
) -> pl.DataFrame:
    """Return the user's `cells` followed by `new_columns`, which replace an earlier run's columns.

    A column of the user's whose name a new one has is kept, with "input_" before its name. Both
    changes get a notice. The columns named in `protected` are never taken for an earlier run's.
    """
    stale_columns = [name for name in find_earlier_output_columns(cells) if name not in protected]
    if stale_columns:
        notify(EarlierColumnsReplaced(stale_columns))
    stale_names = set(stale_columns)
    old_names = set(cells.columns)
    new_names = set(new_columns.columns)
    kept_columns = []
    for column in cells.get_columns():
        name = column.name
        if name in stale_names:
            continue
        if name in new_names:
            while name in new_names or name in old_names:
                name = displaced_name(name)
            notify(ColumnRenamed(column.name, name))
        kept_columns.append(column.alias(name))
    return pl.DataFrame(kept_columns + new_columns.get_columns())


def append_picked_column(
    cells: pl.DataFrame, picks: NDArray[np.object_], kept_rows: NDArray[np.int64]
) -> pl.DataFrame:
    """Return `cells` with a last column "picked", which says how each row came to be labelled.

    `picks` holds "at random", "to learn" (chosen to teach the model) or None for each row. If an
    earlier run added this column, the rows at the positions `kept_rows` keep what it wrote.
    """
    if has_picked_column(cells):
        picks = picks.copy()
        picks[kept_rows] = [word or None for word in folded_cells(cells, PICKED)[kept_rows]]
        cells = cells.drop(PICKED)
    column = pl.Series(PICKED, picks.tolist(), pl.String)
    return append_output_columns(cells, column.to_frame(), protected=cells.columns)


def _mostly_holds(frame: pl.DataFrame, column: str, *words: str) -> bool:
    """Return whether a column has filled cells, and at least half of them are among `words`."""
    cells = folded_cells(frame, column)
    n_matching = np.isin(cells, words).sum()
    n_filled = (cells != "").sum()
    return bool(2 * n_matching >= max(1, n_filled))


def _find_output_like_columns(frame: pl.DataFrame) -> list[str]:
    """Return the names of the columns that an earlier run of `nearshot predict` may have added.

    These are the columns with one of its output names. A few names that any table might have, such
    as "source" and "accepted", must also pass a test of position or cells in `could_be_added`.
    """
    names = frame.columns
    start = _find_first_output_column(names)
    trailing_names = set(names[start:])
    is_uncertainty_next = len(names) > start + 1 and names[start + 1] in UNCERTAINTY_COLUMNS

    def could_be_added(name: str) -> bool:
        """Return whether a column with one of nearshot's output names may really be nearshot's.

        "source" counts only if `is_filled_file`. "accepted" must hold only `_BOOLEAN_CELLS`, and
        lie after the first added column (normally "prediction"). A reason's two columns must both
        lie there. So must the `UNCERTAINTY_COLUMNS`, such as "confidence", but only if one of them
        directly follows that first column. Any other name counts wherever it is.
        """
        if name == SOURCE:
            return is_filled_file(frame)
        if name == ACCEPTED:
            return name in trailing_names and set(folded_cells(frame, name)) <= _BOOLEAN_CELLS
        reason_pair = reason_pair_of(name)
        if reason_pair:
            return set(reason_pair) <= trailing_names
        if name in UNCERTAINTY_COLUMNS and is_uncertainty_next:
            # The added columns are still in their order, so one further left is the user's.
            return name in trailing_names
        return True

    return [name for name in names if is_output_column(name) and could_be_added(name)]


def _find_first_output_column(names: list[str]) -> int:
    """Return the index in `names` of the first column that nearshot seems to have added.

    That is "prediction", or else the first whose name starts as only nearshot's do, such as
    "familiarity". If there is none, the result is `len(names)`.
    """
    if PREDICTION in names:
        return names.index(PREDICTION)
    for index, name in enumerate(names):
        if name.startswith(_DISTINCTIVE_PREFIXES):
            return index
    return len(names)
