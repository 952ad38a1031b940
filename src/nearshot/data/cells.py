"""Single cells and columns of them: their text, their type, and when two are the same."""

import datetime
import json
import math
import numbers
import re
import unicodedata
from collections.abc import Iterable, Sequence
from decimal import Decimal
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

_FULL_WIDTH = {code + 0xFEE0: chr(code) for code in range(0x21, 0x7F)}
_KEYBOARD = _FULL_WIDTH | str.maketrans({"‘": "'", "’": "'", "“": '"', "”": '"'})


_JSON = json.JSONEncoder(ensure_ascii=False, default=str)
_SURROGATE = re.compile("[\ud800-\udfff]")


def plain(text: str) -> str:
    """Without what differs between keyboards: spacing, curly quotes, and forms of one letter."""
    return " ".join(unicodedata.normalize("NFC", text).translate(_KEYBOARD).split())


def fold(name: str) -> str:
    """A name or label without the differences that people do not mean."""
    return plain(name).casefold()


def loosely(name: str) -> str:
    """Folded, and without a full stop or comma that was typed after it."""
    folded = fold(name)
    return stem if (stem := folded.rstrip(".,;:。 "))[-1:].isalnum() else folded


def first_alike(names: Iterable[str]) -> tuple[str, str] | None:
    """Two of these distinct names that are loosely the same, if there are any."""
    pairs = pairwise(sorted(names, key=loosely))
    return next((pair for pair in pairs if loosely(pair[0]) == loosely(pair[1])), None)


def mended(text: str) -> str:
    """Half of an emoji, left by a cut in the middle of it, is no character that can be stored."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def spell(cell: Any) -> str:
    """A typed cell as a person would write it: 7 rather than 7.0."""
    if isinstance(cell, float | np.floating) and cell.is_integer() and math.fabs(cell) < 2**53:
        return str(int(cell))
    return json_text(cell) if isinstance(cell, list | dict) else str(cell)


class Written(float):
    """A number that remembers its spelling: 1.10, or more digits than a float has."""

    def __init__(self, text: str) -> None:
        self.text = text

    def __str__(self) -> str:
        return self.text


def json_text(value: Any) -> str:
    """Like `json.dumps`, which cannot write a number with the digits that it came with."""
    if isinstance(value, dict):
        pairs = (f"{json_text(key)}: {json_text(item)}" for key, item in value.items())
        return "{" + ", ".join(pairs) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(json_text, value)) + "]"
    return str(value) if isinstance(value, Written | Decimal) else _JSON.encode(value)


def spelled(column: pl.Series) -> list[str]:
    """Like `as_text`, whose Polars calls cost more than a prediction for a few rows does."""
    if column.dtype == pl.String:
        return [cell.strip() if cell else "" for cell in column.to_list()]
    return ["" if is_empty(cell) else spell(cell).strip() for cell in column.to_list()]


def as_text(column: pl.Series) -> pl.Series:
    """Cells as text without outer spaces, and null where blank."""
    if column.dtype in (pl.Categorical, pl.Enum) or column.dtype.is_integer():
        column = column.cast(pl.String)
    elif column.dtype != pl.String:
        cells = [None if is_empty(cell) else spell(cell) for cell in column.to_list()]
        column = pl.Series(column.name, cells, dtype=pl.String)
    return column.str.strip_chars().replace("", None)


def column_from_cells(name: str, cells: Sequence[Any]) -> pl.Series:
    """A typed column if the cells share a type, and otherwise their text."""
    if set(map(type, cells)) <= {str, type(None)}:
        return text_column(name, [cell or None for cell in cells])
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
    if all_are(datetime.time):
        return convert(lambda time: time.replace(tzinfo=None), pl.Time)
    if all_are(datetime.timedelta):
        return convert(lambda span: span, pl.Duration("us"))
    return text_column(name, [None if cell is None else spell(cell) for cell in cells])


def text_column(name: str, cells: Sequence[str | None]) -> pl.Series:
    try:
        return pl.Series(name, cells, dtype=pl.String)
    except UnicodeEncodeError:
        return pl.Series(mended(name), [cell and mended(cell) for cell in cells], dtype=pl.String)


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
