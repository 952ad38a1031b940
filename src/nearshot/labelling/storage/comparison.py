"""Stored rows beside the input's rows: which columns correspond, and which cells are equal."""

from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher

import polars as pl

from nearshot.data.cells import as_text
from nearshot.labelling.storage.column_matching import match_columns
from nearshot.labelling.storage.column_pairs import (
    ColumnPair,
    find_equal_rows,
    join_cells,
    pair_readings,
)
from nearshot.labelling.storage.input_rows import InputRows
from nearshot.labelling.storage.label_file import StoredRow
from nearshot.labelling.storage.standard_spelling import standardise_column

_MIN_EDITABLE_CHARACTERS = 12
"""A shorter cell agrees only with its exact equal."""
_MAX_COMPARED_CHARACTERS = 500
"""Only this many characters of each text are compared for similarity, which is slow."""
_MIN_SIMILARITY_RATIO = 0.7
"""The ratio of `SequenceMatcher` from which two texts count as one, before and after an edit."""


class Comparison:
    """Rows that were saved with the labels, set beside the input as it is now, column by column.

    `stored_rows` must not be empty, and were all last seen in one version of the input. Their
    columns are paired with those of `input_rows`, even if renamed, and the cells of both are
    normalised so that case, spacing and the format of numbers and dates do not count. Columns go by
    the input's names. A stored row goes by its `index` in `stored_rows`, and a row of the input by
    its position, `row`.
    """

    def __init__(self, stored_rows: Sequence[StoredRow], input_rows: InputRows) -> None:
        self.stored_rows = stored_rows
        self.input_rows = input_rows
        self._stored_cells = {
            name: pl.Series([stored.record.cells[name] for stored in stored_rows])
            for name in stored_rows[0].record.cells
        }
        readings = {name: standardise_column(cells) for name, cells in self._stored_cells.items()}
        positions = [stored.record.position for stored in stored_rows]
        self.column_names = match_columns(readings, positions, input_rows)
        """The input's name for each stored column that it still has."""
        self.pairs = {
            new: pair_readings(readings[old], input_rows.readings[new])
            for old, new in self.column_names.items()
        }
        """The stored and the current cells of each of those columns, in standard spelling."""
        lost_columns = (readings[name][0] for name in readings if name not in self.column_names)
        self.has_lost_cells = any((column != "").any() for column in lost_columns)
        """Whether the input lacks a column in which some of these stored rows had a value."""

    @property
    def opening(self) -> int:
        """Return the ID of the version of the input in which these saved rows were last seen.

        It rises whenever the input is opened and some labelled rows are no longer in it.
        """
        return self.stored_rows[0].record.opening

    def find_equal_rows(self, columns: Iterable[str]) -> list[list[int]]:
        """Return, for each row saved with the labels, the input's rows that equal it in `columns`.

        The rows are positions. Case, spacing and the format of numbers and dates are ignored.
        """
        return find_equal_rows([self.pairs[name] for name in columns])

    def find_closest_rows(self, columns: Sequence[str]) -> list[list[int]]:
        """Return, for each row saved with the labels, the input's best matches in `columns`.

        They are the positions of the rows whose cells are spelled exactly as its own were, if there
        are any. Otherwise they are those that equal it apart from case, spacing and the format of
        numbers and dates.
        """
        equal_rows = self.find_equal_rows(columns)
        if all(len(rows) < 2 for rows in equal_rows):
            return equal_rows
        current_cells = self.input_rows.cells.columns
        exact_spellings = [
            ColumnPair(self._stored_cells[old], as_text(current_cells[new]).fill_null(""))
            for old, new in self.column_names.items()
            if new in columns
        ]
        identical_rows = find_equal_rows(exact_spellings)
        return [
            identical or equal for identical, equal in zip(identical_rows, equal_rows, strict=True)
        ]

    def can_tell_rows_apart(self, columns: Sequence[str]) -> bool:
        """Return whether these columns, together, single out nearly every row of the input.

        At least 90% of the rows must have no equal in them. With no columns, the result is False.
        """
        if not columns:
            return False
        is_unique = join_cells([self.pairs[name].current for name in columns]).is_unique()
        return self.input_rows.is_mostly_unique(is_unique)

    def cells_agree(self, index: int, row: int, column: str) -> bool:
        """Return whether the stored row at `index` agrees with the input's `row` in one column.

        Two cells agree if they are equal once normalised. A saved cell with a letter and 12
        characters or more also agrees with a cell that contains it, or is at least 70% similar.
        """
        old = self.pairs[column].stored[index]
        new = self.pairs[column].current[row]
        if old == new:
            return True
        if len(old) < _MIN_EDITABLE_CHARACTERS or not any(map(str.isalpha, old)):
            return False
        matcher = SequenceMatcher(
            a=old[:_MAX_COMPARED_CHARACTERS], b=new[:_MAX_COMPARED_CHARACTERS], autojunk=False
        )
        return old in new or matcher.ratio() >= _MIN_SIMILARITY_RATIO

    def share_of_cells_agreeing(self, index: int, row: int, columns: Sequence[str]) -> float:
        """Return the share of `columns` where the stored row at `index` agrees with input `row`.

        A column that is empty in both rows does not count. If all are, the share is 0.
        """
        filled = [
            name
            for name in columns
            if self.pairs[name].stored[index] or self.pairs[name].current[row]
        ]
        n_agreeing = sum(self.cells_agree(index, row, name) for name in filled)
        return n_agreeing / max(len(filled), 1)
