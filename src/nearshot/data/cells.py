"""Single cells and columns of them: their text, their type, and when two are the same."""

import datetime
import math
import numbers
import unicodedata
from collections.abc import Iterable, Sequence
from decimal import Decimal
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

_FULL_WIDTH = {code + 0xFEE0: chr(code) for code in range(0x21, 0x7F)}
_KEYBOARD = _FULL_WIDTH | str.maketrans({"‘": "'", "’": "'", "“": '"', "”": '"'})


def plain(text: str) -> str:
    """Without what differs between keyboards: spacing, curly quotes, and forms of one letter."""
    return " ".join(unicodedata.normalize("NFC", text).translate(_KEYBOARD).split())


def fold(name: str) -> str:
    """A name or label without the differences that people do not mean."""
    return plain(name).casefold()


def first_alike(names: Iterable[str]) -> tuple[str, str] | None:
    """Two of these distinct names that fold to the same, if there are any."""
    pairs = pairwise(sorted(names, key=fold))
    return next((pair for pair in pairs if fold(pair[0]) == fold(pair[1])), None)


def spell(cell: Any) -> str:
    """A typed cell as a person would write it: 7 rather than 7.0."""
    if isinstance(cell, float | np.floating) and cell.is_integer() and math.fabs(cell) < 2**53:
        return str(int(cell))
    return str(cell)


def spelled(column: pl.Series) -> list[str]:
    """Like `as_text`, whose Polars calls cost more than a prediction for a few rows does."""
    if column.dtype == pl.String:
        return [cell.strip() if cell else "" for cell in column.to_list()]
    return ["" if is_empty(cell) else spell(cell).strip() for cell in column.to_list()]


def as_text(column: pl.Series) -> pl.Series:
    """Cells as text without outer spaces, and null where blank."""
    if column.dtype != pl.String:
        cells = [None if is_empty(cell) else spell(cell) for cell in column.to_list()]
        column = pl.Series(column.name, cells, dtype=pl.String)
    return column.str.strip_chars().replace("", None)


def column_from_cells(name: str, cells: Sequence[Any]) -> pl.Series:
    """A typed column if the cells share a type, and otherwise their text."""
    if set(map(type, cells)) <= {str, type(None)}:
        return pl.Series(name, [cell or None for cell in cells], dtype=pl.String)
    cells = [None if is_empty(cell) else cell for cell in cells]
    kinds = {type(cell) for cell in cells} - {type(None)}

    def all_are(*bases: type) -> bool:
        return bool(kinds) and all(issubclass(kind, bases) for kind in kinds)

    def convert(function: Any, dtype: Any) -> pl.Series:
        return pl.Series(name, [None if c is None else function(c) for c in cells], dtype=dtype)

    if all_are(bool, np.bool_):
        return convert(bool, pl.Boolean)
    if all_are(numbers.Integral):
        if all(-(2**63) <= cell < 2**63 for cell in cells if cell is not None):
            return convert(int, pl.Int64)
    elif all_are(numbers.Real, Decimal):
        return convert(float, pl.Float64)
    if kinds == {datetime.date}:
        return pl.Series(name, cells, dtype=pl.Date)
    if all_are(datetime.date):
        return convert(_clock_time, pl.Datetime)
    return convert(spell, pl.String)


def _clock_time(moment: datetime.date) -> datetime.datetime:
    if isinstance(moment, datetime.datetime):
        return datetime.datetime.combine(moment.date(), moment.time())
    return datetime.datetime.combine(moment, datetime.time())


def is_empty(cell: Any) -> bool:
    if isinstance(cell, str):
        return not cell
    if isinstance(cell, float | np.floating):
        return math.isnan(cell)
    # pandas' two missing values, recognised without importing it.
    return cell is None or type(cell).__name__ in ("NAType", "NaTType")
