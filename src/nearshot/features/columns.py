"""The kinds of column that a table can have, and the numbers that each becomes."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import Annotated, Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import Field

from nearshot.core.specs import Settings
from nearshot.data import date_spellings, lists
from nearshot.data.cells import as_text, fold, loosely, plain, spelled
from nearshot.data.dates import holds_dates, read_dates
from nearshot.data.gaps import Gaps
from nearshot.data.numbers import has_percent_signs, read_numbers, with_credits, without_unit
from nearshot.data.table import DateOrder, Table
from nearshot.data.times import read_times
from nearshot.notices import ColumnNotice, notify

Cycle = Literal["day", "week", "year"]
CYCLE_DAYS: dict[Cycle, float] = {"day": 1.0, "week": 7.0, "year": 365.2425}


class PercentSigns(ColumnNotice):
    says = (
        "{source:prefix}column {column:quote} has % signs in only one of the examples and the "
        "queries. Check its units: 15% is read as 15, but a workbook holds 0.15."
    )


class DatesAreSerials(ColumnNotice):
    says = (
        "{source:prefix}column {column:quote} holds dates where the examples have numbers, so each "
        "is read as a spreadsheet's count of days: 2024-01-01 is 45292."
    )


class NumberColumn(Settings):
    kind: Literal["number"] = "number"
    name: str
    decimal_mark: str | None = None
    percent: bool = False
    unit: str = ""
    """What the examples have typed after each number, such as mm."""
    gaps: Gaps = "words"
    credit_sign: Literal[-1, 1] | None = None
    grouped: bool = False
    """Whether the examples mark thousands, so that a query such as 2,500 is likely to."""
    serials: bool = False
    """Whether the examples' numbers could be a spreadsheet's dates."""

    def read(self, table: Table) -> NDArray[np.float64]:
        column = table.columns[self.name]
        is_usual = self.decimal_mark != "," and not self.percent
        if is_usual and (values := table.bare_numbers(self.name)) is not None:
            return values[:, None]
        if (
            self.serials
            and not column.dtype.is_numeric()
            and holds_dates(as_text(column).drop_nulls())
        ):
            notify(DatesAreSerials(table.source, self.name))
            days = read_dates(table, self.name, None, gaps=self.gaps)
            return days[:, None] + date_spellings.SERIAL_OF_1970
        if self.unit and column.dtype == pl.String:
            column = without_unit(column, self.unit)
            table = replace(table, cells=column.to_frame())
        if has_percent_signs(column) != self.percent and column.count():
            notify(PercentSigns(table.source, self.name))
        if self.grouped and table.origin.guessed_mark:
            table = replace(
                table, decimal_mark=None, origin=replace(table.origin, guessed_mark=False)
            )
        values = read_numbers(table, self.name, self.decimal_mark, self.gaps)
        values = with_credits(values, table, self.name, self.credit_sign)
        return values[:, None]


class TimeColumn(Settings):
    """A time of day or a duration, in seconds."""

    kind: Literal["time"] = "time"
    name: str
    gaps: Gaps = "words"
    minutes_first: bool = False

    def read(self, table: Table) -> NDArray[np.float64]:
        return read_times(table, self.name, self.gaps, self.minutes_first)[:, None]


class DateColumn(Settings):
    """The time itself, and a point on a circle for each cycle that the examples go round."""

    kind: Literal["date"] = "date"
    name: str
    order: DateOrder | None
    """None if the examples do not show it."""
    cycles: tuple[Cycle, ...] = ()
    first_year: int = date_spellings.USUAL_FIRST_YEAR
    gaps: Gaps = "words"

    def read(self, table: Table) -> NDArray[np.float64]:
        days = read_dates(table, self.name, self.order, self.first_year, self.gaps)
        angles = [2 * np.pi * (days / CYCLE_DAYS[cycle] % 1) for cycle in self.cycles]
        waves = [np.round(wave(angle), 9) for angle in angles for wave in (np.sin, np.cos)]
        return np.column_stack([days, *waves])


class CategoryColumn(Settings):
    """One indicator for each level. The empty level is "missing"; a new level sets none."""

    kind: Literal["category"] = "category"
    name: str
    levels: tuple[str, ...]

    def read(self, table: Table) -> NDArray[np.float64]:
        cells = spelled(table.columns[self.name])
        found = {cell: _place(self.levels, cell) for cell in set(cells)}
        return 1.0 * (
            np.array([found[cell] for cell in cells])[:, None] == np.arange(len(self.levels))
        )


class ChoicesColumn(Settings):
    """Lists of ticked options, with one indicator for each option."""

    kind: Literal["choices"] = "choices"
    name: str
    separator: str
    levels: tuple[str, ...]

    def read(self, table: Table) -> NDArray[np.float64]:
        cells = spelled(table.columns[self.name])
        rows = {cell: row for row, cell in enumerate(set(cells))}
        ticked = np.zeros((len(rows), len(self.levels) + 1))
        for cell, row in rows.items():
            ticked[
                row, [_place(self.levels, one) for one in lists.options_in(cell, self.separator)]
            ] = 1
        return ticked[[rows[cell] for cell in cells], :-1]


def _place(levels: tuple[str, ...], cell: str) -> int:
    """Of the level that is spelled most like the cell, or -1."""
    found = (places.get(key(cell)) for key, places in _places(levels))
    return next((place for place in found if place is not None), -1)


@lru_cache(maxsize=1024)
def _places(levels: tuple[str, ...]) -> list[tuple[Callable[[str], str], dict[str, int]]]:
    backwards = list(enumerate(levels))[::-1]
    return [(key, {key(one): place for place, one in backwards}) for key in (plain, fold, loosely)]


class EncodedColumn(Settings):
    """Text or images, for a pretrained encoder."""

    kind: Literal["text", "image"]
    name: str


PlainColumn = NumberColumn | TimeColumn | DateColumn | CategoryColumn | ChoicesColumn
Column = Annotated[PlainColumn | EncodedColumn, Field(discriminator="kind")]
