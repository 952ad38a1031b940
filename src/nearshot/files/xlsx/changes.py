"""Working out which cells of the input's sheet an output changes, and where its new columns go."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, count
from typing import Any

import polars as pl

from nearshot.data.cells import fold_case, format_cell, is_empty
from nearshot.data.output_columns import displaced_name, is_added_name
from nearshot.data.table import Origin, SheetLayout
from nearshot.files.xlsx.addresses import MAX_COLUMNS, Area
from nearshot.files.xlsx.values import check_cell_length, restore_numbers


class NotEditableError(Exception):
    """An output cannot be written into its input's workbook. The message is a clause on why."""


class SheetChanges:
    """The difference between a sheet's table as it was read, and the output that is to replace it.

    `frames` are the output's chunks, with a row for each row of the `layout`, in the same order.
    `origin` describes the input. New columns start at `first_free_column`.

    Attributes
    ----------
    cells
        The values to write, by line and then by column, titles included. None empties a cell.
    renamed
        The output's name for each of the input's columns that has another now, or None if it is
        dropped.
    new_columns
        For each column that the table did not reach before, the length of its longest text.
    """

    def __init__(
        self,
        frames: Sequence[pl.DataFrame],
        layout: SheetLayout,
        origin: Origin,
        first_free_column: int,
    ) -> None:
        self.header_line = layout.header_line
        self.lines = layout.lines
        if sum(map(len, frames)) != len(self.lines):
            raise NotEditableError("the output has other rows")
        output_names = _match_names(
            list(layout.columns), frames[0].columns, origin.questions.output_names
        )
        new_names = _place_columns(layout, output_names, frames[0].columns, first_free_column)
        # A dropped column that keeps its title counts as not renamed, so formulas can name it.
        output_names |= {
            name: name
            for name, column in layout.columns.items()
            if new_names.get(column) == name and not output_names[name]
        }
        old_names = {column: name for name, column in layout.columns.items()}
        self.old_right, self.new_right = max(old_names), max(new_names)
        if self.new_right > MAX_COLUMNS:
            raise NotEditableError("it has no room for more columns")
        self.renamed = {
            name: output_name
            for name, output_name in output_names.items()
            if fold_case(name) != fold_case(output_name or "")
        }

        self.cells: dict[int, dict[int, Any]] = defaultdict(dict)
        self.new_columns: dict[int, int] = {}
        self._changed_columns: dict[int, Sequence[Any]] = {}
        old_chunks = _index_columns(chunk.to_output_frame() for chunk in layout.chunks)
        new_chunks = _index_columns(frames)
        for column in sorted({*old_names, *new_names}):
            old_name, new_name = old_names.get(column, ""), new_names.get(column, "")
            if fold_case(old_name) != fold_case(new_name):
                self.cells[self.header_line][column] = new_name
            old_values = self._read_column(old_chunks, old_name)
            new_values = self._read_column(new_chunks, new_name)
            if old_values != new_values:
                self._compare_column(column, new_name, old_values, new_values, origin)
            if not old_name:
                texts = [new_name, *(value for value in new_values if isinstance(value, str))]
                self.new_columns[column] = max(map(len, texts))
        for line in layout.repeated_headers:  # Or they would no longer be known for headers.
            self.cells[line] = self.cells[self.header_line]

    def _read_column(self, chunks: list[dict[str, pl.Series]], name: str) -> list[Any]:
        """Return the cells of the column `name` in all the `chunks`, or empty ones if absent."""
        if name not in chunks[0]:
            return [None] * len(self.lines)
        return [cell for chunk in chunks for cell in chunk[name].to_list()]

    def _compare_column(
        self, column: int, name: str, old_values: list[Any], new_values: list[Any], origin: Origin
    ) -> None:
        """Record the `new_values` of a column that differ from its `old_values`."""
        # An empty column has no type, so numbers that were filled into one have become text.
        has_text = any(value and isinstance(value, str) for value in old_values)
        values = new_values if has_text else restore_numbers(new_values, name, origin)
        # Among codes such as 1, 2 and 3a, an answer is a number if the sheet's own cells are.
        numbers = {format_cell(value): value for value in old_values if type(value) in (int, float)}
        values = [
            numbers.get(value, value) if isinstance(value, str) else value for value in values
        ]
        self._changed_columns[column] = values
        for row, (old, new) in enumerate(zip(old_values, new_values, strict=True)):
            if not _is_same(old, new):
                if isinstance(new, str):
                    check_cell_length(new, row + 1, name)
                self.cells[self.lines[row]][column] = values[row]

    def count_within(self, area: Area) -> int:
        """Return how many cells of the table's rows change within `area`."""
        columns = [column for column in self._changed_columns if area.left <= column <= area.right]
        lines = self.lines[self._find_rows(area)] if columns else []
        return sum(column in self.cells.get(line, ()) for line in lines for column in columns)

    def fit_to_merged_cell(self, area: Area) -> bool:
        """Adjust the changes to the first column of a merged `area`, and say if it can stay merged.

        It can if all its rows get one value, which then goes in its first cell alone. Otherwise
        every row needs a value of its own, even one that keeps what the merged cell held.
        """
        first_column = area._replace(right=area.left)
        if area.top <= self.header_line or not self.count_within(first_column):
            return True
        rows = self._find_rows(area)
        lines, values = self.lines[rows], self._changed_columns[area.left][rows]
        can_stay = lines[0] == area.top and all(value == values[0] for value in values)
        for line, value in zip(lines, values, strict=True):
            self.cells[line][area.left] = None if can_stay and line != area.top else value
        return can_stay

    def resize(self, area: Area) -> Area:
        """Return the `area` of a filter or an Excel table, made to end where the output does.

        An area that stops short of the new columns is left alone, since what lies between is not
        the user's to sort.
        """
        touches_new_columns = area.right + 1 >= min(self.new_columns, default=MAX_COLUMNS + 2)
        if touches_new_columns and area.right < self.new_right:
            return area._replace(right=self.new_right)
        if area.left <= self.new_right < self.old_right == area.right:
            return area._replace(right=self.new_right)
        return area

    def would_tear_rows(self, area: Area) -> bool:
        """Return whether sorting `area` would move the table's rows without their new columns."""
        rows = self._find_rows(area)
        return bool(self.new_columns) and rows.start < rows.stop and area.right < self.new_right

    def _find_rows(self, area: Area) -> slice:
        """Return the positions of the table's rows whose lines lie within `area`."""
        return slice(bisect_left(self.lines, area.top), bisect_right(self.lines, area.bottom))


def _index_columns(frames: Iterable[pl.DataFrame]) -> list[dict[str, pl.Series]]:
    """Return each frame's columns by name, which is quicker than to ask a wide frame for each."""
    return [{column.name: column for column in frame.get_columns()} for frame in frames]


def _match_names(
    input_names: list[str], output_names: list[str], renames: Mapping[str, str]
) -> dict[str, str | None]:
    """Map the name of each of the input's columns to its name in the output, or None if dropped.

    A user's "source" becomes "input_source", and an earlier run's "SOURCE" becomes "source".
    `renames` holds the changes that a second question brings, such as to "themes_source".
    """
    in_input, in_output = set(input_names), set(output_names)
    matches: dict[str, str | None] = {}
    for name in input_names:
        displaced = displaced_name(name)
        while displaced in in_input:
            displaced = displaced_name(displaced)
        if renames.get(name) in in_output:
            matches[name] = renames[name]
        elif is_added_name(name) and displaced in in_output:
            matches[name] = displaced
        elif name in in_output:
            matches[name] = name
        elif fold_case(name) in in_output - in_input:
            matches[name] = fold_case(name)
        else:
            matches[name] = None
    return matches


def _place_columns(
    layout: SheetLayout, matches: Mapping[str, str | None], names: list[str], first_free: int
) -> dict[int, str]:
    """Return the output's column `names` by their columns in the sheet.

    `matches` gives the output's name for each of the input's columns. These stay where they are,
    since formulas may refer to them. So a dropped column keeps its title if another stays on its
    right. New columns take the places of any other dropped ones, and then go on from `first_free`.
    """
    placed = {layout.columns[old]: new for old, new in matches.items() if new}
    dropped = {layout.columns[old]: old for old, new in matches.items() if not new}
    last_placed = max(placed, default=0)
    emptied = {column: name for column, name in dropped.items() if column < last_placed}
    known_names = set(placed.values())
    waiting = [name for name in names if name not in known_names]
    free_columns = chain(sorted(dropped.keys() - emptied.keys()), count(first_free))
    return placed | emptied | dict(zip(free_columns, waiting, strict=False))


def _is_same(old: object, new: object) -> bool:
    """Return whether the cell `new` is `old`, perhaps as text, as in a column of mixed types."""
    if is_empty(old) or is_empty(new):
        return is_empty(old) and is_empty(new)
    if isinstance(new, str) and not isinstance(old, str):
        return new.lower() in (str(old).lower(), format_cell(old).lower())
    return old == new
