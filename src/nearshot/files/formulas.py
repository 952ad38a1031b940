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


def guarded(frame: pl.DataFrame) -> pl.DataFrame:
    return _changed(frame, lambda cells: cells.str.contains("^" + _FORMULA.pattern), guard)


def unguarded(frame: pl.DataFrame) -> pl.DataFrame:
    return _changed(frame, lambda cells: cells.str.starts_with("'"), unguard)


def _changed(
    frame: pl.DataFrame, suspect: Callable[[pl.Series], pl.Series], change: Callable[[str], str]
) -> pl.DataFrame:
    """All the text is searched at once: a call for each column would be slow with thousands."""
    if not (texts := [column for column in frame if column.dtype == pl.String]):
        return frame
    places = suspect(cells := pl.concat(texts)).arg_true()
    is_number = cells[places].cast(pl.Float64, strict=False).is_finite().fill_null(False)
    places = places.filter(~is_number)
    old = cells[places].unique().to_list()
    changes = {cell: new for cell in old if (new := change(cell)) != cell}
    places = places.filter(cells[places].is_in(list(changes))) if changes else places.clear()
    return frame.with_columns(texts[i].replace(changes) for i in (places // len(frame)).unique())
