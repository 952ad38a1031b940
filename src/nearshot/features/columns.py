"""The kinds of column that a table can have, and the unscaled features that each becomes.

Each class records what the examples showed about one column, so that queries are read in the same
way. Its fields are saved with a model. `nearshot.features.kinds` fills them in.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Annotated, Any, Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import Field

from nearshot.core.specs import Settings
from nearshot.data.cells import as_text, fold_case, fold_loosely, format_cells, normalise_text
from nearshot.data.date_spellings import DEFAULT_FIRST_YEAR, SERIAL_OF_1970
from nearshot.data.dates import holds_dates, read_dates
from nearshot.data.gaps import GapTolerance
from nearshot.data.lists import split_options
from nearshot.data.numbers import apply_credit_sign, has_percent_signs, read_numbers, strip_unit
from nearshot.data.table import DateOrder, Table
from nearshot.data.times import read_times
from nearshot.notices import ColumnNotice, notify

Cycle = Literal["day", "week", "year"]
CYCLE_DAYS: dict[Cycle, float] = {"day": 1.0, "week": 7.0, "year": 365.2425}
"""The length of each cycle in days. The year is the Gregorian calendar's mean."""

_CYCLE_DECIMALS = 9
"""Sines and cosines are rounded to this, so that rounding errors do not pass for variation."""
_UNKNOWN_LEVEL = -1


class PercentSigns(ColumnNotice):
    """A notice that a column has % signs in the examples but not the queries, or the reverse."""

    says = (
        "{source:prefix}column {column:quote} has % signs in only one of the examples and the "
        "queries. Check its units: 15% is read as 15, but a workbook holds 0.15."
    )


class DatesAreSerials(ColumnNotice):
    """A notice that dates in a column of numbers are read as a spreadsheet's serial numbers."""

    says = (
        "{source:prefix}column {column:quote} holds dates where the examples have numbers, so each "
        "is read as a spreadsheet's count of days: 2024-01-01 is 45292."
    )


class NumberColumn(Settings):
    """A column of numbers, which becomes one feature."""

    kind: Literal["number"] = "number"
    name: str
    decimal_mark: str | None = None
    """The examples' decimal mark, or None if they do not show it."""
    percent: bool = False
    """Whether the examples have % signs."""
    unit: str = ""
    """What the examples have typed after each number, such as mm."""
    gaps: GapTolerance = "words"
    """Which cells that are not numbers count as missing."""
    credit_sign: Literal[-1, 1] | None = None
    """The sign of amounts that are marked CR, or None if the examples have none."""
    grouped: bool = False
    """Whether the examples mark thousands, so that a query such as 2,500 is likely to."""
    serials: bool = False
    """Whether the examples' numbers could be a spreadsheet's dates, which are counts of days."""

    def read(self, table: Table) -> NDArray[np.float64]:
        """Return this column of `table` as numbers of shape (rows, 1), with NaN where missing."""
        if self.decimal_mark != "," and not self.percent:
            bare_values = table.parse_bare_numbers(self.name)
            if bare_values is not None:
                return bare_values[:, None]
        if self._has_dates_for_serials(table):
            notify(DatesAreSerials(table.source, self.name))
            days = read_dates(table, self.name, examples_order=None, gaps=self.gaps)
            return days[:, None] + SERIAL_OF_1970
        return self._read_formatted(table)[:, None]

    def _has_dates_for_serials(self, table: Table) -> bool:
        """Return whether this column has dates in `table`, but date-like numbers in the examples.

        A spreadsheet stores a date as a count of days, such as 45292, and may export it either way.
        """
        column = table.columns[self.name]
        if not self.serials or column.dtype.is_numeric():
            return False
        return holds_dates(as_text(column).drop_nulls())

    def _read_formatted(self, table: Table) -> NDArray[np.float64]:
        """Return this column of `table` as a vector, parsing text such as "4,5 mm" or "7.20 CR".

        The unit and any sign of a credit (CR) are those found in the training examples. So is the
        decimal mark, unless the table's own file shows another.
        """
        column = table.columns[self.name]
        if self.unit and column.dtype == pl.String:
            column = strip_unit(column, self.unit)
            table = replace(table, cells=column.to_frame())
        if has_percent_signs(column) != self.percent and column.count():
            notify(PercentSigns(table.source, self.name))
        if self.grouped and table.origin.is_mark_assumed:
            # The examples' marks are better evidence than an assumption about this file.
            origin = replace(table.origin, is_mark_assumed=False)
            table = replace(table, decimal_mark=None, origin=origin)
        values = read_numbers(table, self.name, self.decimal_mark, self.gaps)
        return apply_credit_sign(values, table, self.name, self.credit_sign)


class TimeColumn(Settings):
    """A column of times of day or of durations, which becomes one feature, in seconds."""

    kind: Literal["time"] = "time"
    name: str
    gaps: GapTolerance = "words"
    """Which cells that are not times count as missing."""
    minutes_first: bool = False
    """Whether 4:10 is minutes and seconds, rather than hours and minutes."""

    def read(self, table: Table) -> NDArray[np.float64]:
        """Return this column of `table` as seconds of shape (rows, 1), with NaN where missing."""
        seconds = read_times(table, self.name, self.gaps, minutes_first=self.minutes_first)
        return seconds[:, None]


class DateColumn(Settings):
    """A column of dates, which becomes the time itself and a point on a circle for each cycle."""

    kind: Literal["date"] = "date"
    name: str
    order: DateOrder | None
    """What comes first in the examples' dates, or None if they do not show it."""
    cycles: tuple[Cycle, ...] = ()
    """The cycles that the examples go round, such as the week."""
    first_year: int = DEFAULT_FIRST_YEAR
    """The start of the hundred years in which two-digit years are placed."""
    gaps: GapTolerance = "words"
    """Which cells that are not dates count as missing."""

    def read(self, table: Table) -> NDArray[np.float64]:
        """Return this column of `table` as days since 1970, then a sine and cosine for each cycle.

        A cycle is the day, the week or the year, and the pair gives the date's phase within it. The
        shape is (rows, 1 + 2 * cycles), and a missing date is NaN throughout.
        """
        days = read_dates(table, self.name, self.order, self.first_year, self.gaps)
        features: list[NDArray[Any]] = [days]
        for cycle in self.cycles:
            phase = days / CYCLE_DAYS[cycle] % 1
            angle = 2 * np.pi * phase
            features.append(np.round(np.sin(angle), _CYCLE_DECIMALS))
            features.append(np.round(np.cos(angle), _CYCLE_DECIMALS))
        return np.column_stack(features)


class CategoryColumn(Settings):
    """A column of categories, which becomes one indicator for each level."""

    kind: Literal["category"] = "category"
    name: str
    levels: tuple[str, ...]
    """The examples' categories, commonest first. The empty string is the level of blank cells."""

    def read(self, table: Table) -> NDArray[np.float64]:
        """Return this column of `table` one-hot encoded, with shape (rows, levels).

        A category that matches none of `levels`, even by `fold_loosely`, gives a row of zeros.
        """
        cells = format_cells(table.columns[self.name])
        index_by_cell = {cell: _find_level(self.levels, cell) for cell in set(cells)}
        indices = np.array([index_by_cell[cell] for cell in cells])
        is_level = indices[:, None] == np.arange(len(self.levels))
        return is_level.astype(np.float64)


class ChoicesColumn(Settings):
    """A column of lists of ticked options, which becomes one indicator for each option."""

    kind: Literal["choices"] = "choices"
    name: str
    separator: str
    """What separates the options in a cell, or "[]" if the cells are bracketed lists."""
    levels: tuple[str, ...]
    """The examples' options, commonest first."""
    write_ins: bool = False
    """Whether an option such as "Other: a friend" counts as "Other"."""

    def read(self, table: Table) -> NDArray[np.float64]:
        """Return this column of `table`, which holds multiple-choice answers, multi-hot encoded.

        The shape is (rows, options). Options that match none of `levels` are ignored.
        """
        cells = format_cells(table.columns[self.name])
        row_by_cell = {cell: row for row, cell in enumerate(set(cells))}
        # Unknown options, whose index is -1, land in a spare last column, which is then dropped.
        indicators = np.zeros((len(row_by_cell), len(self.levels) + 1))
        for cell, row in row_by_cell.items():
            options = split_options(cell, self.separator, write_ins=self.write_ins)
            indices = [_find_level(self.levels, option) for option in options]
            indicators[row, indices] = 1
        return indicators[[row_by_cell[cell] for cell in cells], :-1]


class EncodedColumn(Settings):
    """A column of text or images, whose features come from pretrained encoders."""

    kind: Literal["text", "image"]
    name: str


PlainColumn = NumberColumn | TimeColumn | DateColumn | CategoryColumn | ChoicesColumn
Column = Annotated[PlainColumn | EncodedColumn, Field(discriminator="kind")]


def select_encoded(columns: Sequence[Column] | None) -> list[EncodedColumn]:
    """Return those of the columns that hold text or images."""
    return [column for column in columns or () if isinstance(column, EncodedColumn)]


def _find_level(levels: tuple[str, ...], text: str) -> int:
    """Return the index of the category in `levels` that `text` names, or -1 if there is none.

    A match that ignores only extra spaces and typography is tried first, then one that ignores
    case, then one that also ignores any final ".,;:。".
    """
    for make_key, index_by_key in _build_level_lookups(levels):
        index = index_by_key.get(make_key(text))
        if index is not None:
            return index
    return _UNKNOWN_LEVEL


@lru_cache(maxsize=1024)
def _build_level_lookups(
    levels: tuple[str, ...],
) -> list[tuple[Callable[[str], str], dict[str, int]]]:
    """Return three ways to find a category's index in `levels` from its text, strictest first.

    Each is a pair: a function that normalises a text, and a dict from each normalised category to
    its first index. The first ignores extra spaces and typography, the second also case, and the
    third also any final ".,;:。".
    """
    lookups: list[tuple[Callable[[str], str], dict[str, int]]] = []
    for make_key in (normalise_text, fold_case, fold_loosely):
        index_by_key: dict[str, int] = {}
        for index, level in enumerate(levels):
            index_by_key.setdefault(make_key(level), index)
        lookups.append((make_key, index_by_key))
    return lookups
