"""Keeping text that looks like a formula from running when a spreadsheet opens a CSV file."""

import re
from collections.abc import Callable

import polars as pl

from nearshot.data.numbers import readings

_FORMULA = re.compile(r"'*(?:[\t\r]|\s*[=+\-@])")


def guard(cell: str) -> str:
    return "'" + cell if _FORMULA.match(cell) and not readings(cell) else cell


def unguard(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and guard(cell[1:]) == cell else cell


def guard_column(column: pl.Series) -> pl.Series:
    return _changed(column, guard)


def unguarded(frame: pl.DataFrame) -> pl.DataFrame:
    if not frame.select(pl.any_horizontal(pl.all().str.starts_with("'").any())).item():
        return frame
    return pl.DataFrame([_changed(column, unguard) for column in frame])


def _changed(column: pl.Series, change: Callable[[str], str]) -> pl.Series:
    if column.dtype != pl.String:
        return column
    if not (suspect := column.str.contains("^" + _FORMULA.pattern)).any():
        return column
    suspect &= ~column.cast(pl.Float64, strict=False).is_finite().fill_null(False)
    cells = column.filter(suspect).unique().to_list()
    return column.replace(cells, list(map(change, cells))) if cells else column
