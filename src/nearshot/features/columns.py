"""The kinds of column that a table can have, and the numbers that each becomes."""

from dataclasses import replace
from typing import Annotated, Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import Field

from nearshot.core.specs import Settings
from nearshot.data.cells import fold, plain, spelled
from nearshot.data.dates import DateOrder, read_dates
from nearshot.data.numbers import has_percent_signs, read_numbers, without_unit
from nearshot.data.table import Table
from nearshot.notices import ColumnNotice, notify

Cycle = Literal["day", "week", "year"]
CYCLE_DAYS: dict[Cycle, float] = {"day": 1.0, "week": 7.0, "year": 365.2425}


class PercentSigns(ColumnNotice):
    says = (
        "{source:prefix}column {column:quote} has % signs in only one of the examples and the "
        "queries. Check its units: 15% is read as 15, but a workbook holds 0.15."
    )


class NumberColumn(Settings):
    kind: Literal["number"] = "number"
    name: str
    decimal_mark: str | None = None
    percent: bool = False
    unit: str = ""
    """What the examples have typed after each number, such as mm."""

    def read(self, table: Table) -> NDArray[np.float64]:
        column = table.frame[self.name]
        if self.unit and column.dtype == pl.String:
            column = without_unit(column, self.unit)
            table = replace(table, cells=column.to_frame())
        if has_percent_signs(column) != self.percent and column.count():
            notify(PercentSigns(table.source, self.name))
        return read_numbers(table, self.name, self.decimal_mark)[:, None]


class DateColumn(Settings):
    """The time itself, and a point on a circle for each cycle that the examples go round."""

    kind: Literal["date"] = "date"
    name: str
    order: DateOrder
    cycles: tuple[Cycle, ...] = ()

    def read(self, table: Table) -> NDArray[np.float64]:
        days = read_dates(table, self.name, self.order)
        angles = [2 * np.pi * (days / CYCLE_DAYS[cycle] % 1) for cycle in self.cycles]
        waves = [np.round(wave(angle), 9) for angle in angles for wave in (np.sin, np.cos)]
        return np.column_stack([days, *waves])


class CategoryColumn(Settings):
    """One indicator for each level. The empty level is "missing"; a new level sets none."""

    kind: Literal["category"] = "category"
    name: str
    levels: tuple[str, ...]

    def read(self, table: Table) -> NDArray[np.float64]:
        places = {level: place for place, level in enumerate(self.levels)}
        cells = spelled(table.frame.get_column(self.name))
        alike = {fold(level): place for level, place in reversed(places.items())}
        found = {cell: places.get(plain(cell), alike.get(fold(cell), -1)) for cell in set(cells)}
        return np.eye(len(places) + 1)[[found[cell] for cell in cells], :-1]


class EncodedColumn(Settings):
    """Text or images, for a pretrained encoder."""

    kind: Literal["text", "image"]
    name: str


PlainColumn = NumberColumn | DateColumn | CategoryColumn
Column = Annotated[PlainColumn | EncodedColumn, Field(discriminator="kind")]
