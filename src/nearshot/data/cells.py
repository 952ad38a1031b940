"""Conversions between single cells, their text and typed columns, and keys for comparing text."""

import datetime
import json
import math
import numbers
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

FEW_CELLS = 16
"""Up to this many cells, a loop in Python is quicker than handing work to Polars' threads."""
WHITE_SPACE = " \t\n\v\f\r\x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(
    map(chr, range(0x2000, 0x200B))
)
"""What Polars strips from a text. Python would also strip four control characters."""

_FULL_WIDTH_OFFSET = 0xFEE0
"""The distance in Unicode from a printable ASCII character to its full-width form: A to Ａ."""
_FULL_WIDTH_TO_ASCII = {code + _FULL_WIDTH_OFFSET: chr(code) for code in range(0x21, 0x7F)}
_STRAIGHTEN_QUOTES = str.maketrans({"‘": "'", "’": "'", "“": '"', "”": '"'})
_TO_ASCII = _FULL_WIDTH_TO_ASCII | _STRAIGHTEN_QUOTES
_TRAILING_PUNCTUATION = ".,;:。 "

_SURROGATE = re.compile("[\ud800-\udfff]")
"""Half of a UTF-16 surrogate pair, such as U+D83D, the first half of many emoji."""
_JSON_ENCODER = json.JSONEncoder(ensure_ascii=False, default=str)
_EXACT_INTEGER_BOUND = 2**53
"""A float64 holds every integer below this exactly."""
_INT64_BOUND = 2**63
_PANDAS_MISSING_TYPES = ("NAType", "NaTType")
"""The types of pandas' two missing values, by name, so that pandas need not be imported."""


def normalise_text(text: str) -> str:
    """Return the text with its accents, character widths, quotes and spacing made uniform.

    Accents are composed, full-width forms of ASCII and the quotes ‘’“” become ASCII, and white
    space is trimmed and collapsed to single spaces.
    """
    composed = unicodedata.normalize("NFC", text)
    return " ".join(composed.translate(_TO_ASCII).split())


def fold_case(text: str) -> str:
    """Return a key for comparing names or labels: their `normalise_text` form, case-folded."""
    return normalise_text(text).casefold()


def fold_loosely(text: str) -> str:
    """Return a key for comparing text that ignores case, extra spaces and any final ".,;:。".

    "Refund." and "refund" have the same key, but "refund!" has another. Those marks are dropped
    only after a letter or digit. Quotes and widths are made uniform, as in `normalise_text`.
    """
    folded = fold_case(text)
    stem = folded.rstrip(_TRAILING_PUNCTUATION)
    return stem if stem[-1:].isalnum() else folded


def find_similar_pair(names: Iterable[str]) -> tuple[str, str] | None:
    """Return two of the distinct `names` that differ only in case, extra spaces or final ".,;:。".

    The result is None if there is no such pair.
    """
    for first, second in pairwise(sorted(names, key=fold_loosely)):
        if fold_loosely(first) == fold_loosely(second):
            return first, second
    return None


def replace_surrogates(text: str) -> str:
    """Return the text with each surrogate code point replaced by the replacement character.

    Text that was truncated in the middle of an emoji can hold one, and UTF-8 cannot store it.
    """
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def is_empty(cell: object) -> bool:
    """Return whether a cell is missing: None, "", NaN, or pandas' NA or NaT."""
    if isinstance(cell, str):
        return not cell
    if isinstance(cell, float | np.floating):
        return math.isnan(cell)
    return cell is None or type(cell).__name__ in _PANDAS_MISSING_TYPES


def format_cell(cell: object) -> str:
    """Return a cell's text as a person would write it: 7, not 7.0, and a list or dict as JSON."""
    if (
        isinstance(cell, float | np.floating)
        and cell.is_integer()
        and math.fabs(cell) < _EXACT_INTEGER_BOUND
    ):
        return str(int(cell))
    return to_json_text(cell) if isinstance(cell, list | dict) else str(cell)


class VerbatimFloat(float):
    """A float that remembers the `text` it was read from: 1.10, or more digits than it can hold."""

    def __init__(self, text: str) -> None:
        self.text = text

    def __str__(self) -> str:
        """Return the number exactly as it was written."""
        return self.text


def to_json_text(value: object) -> str:
    """Serialise a value as JSON, keeping the original digits of numbers that remember them.

    A `Decimal` or a `VerbatimFloat` (a float that keeps the text it was read from) is written as it
    came: 1.10 stays 1.10, which `json.dumps` cannot do.
    """
    if isinstance(value, dict):
        pairs = (f"{to_json_text(key)}: {to_json_text(item)}" for key, item in value.items())
        return "{" + ", ".join(pairs) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(to_json_text, value)) + "]"
    if isinstance(value, VerbatimFloat | Decimal):
        return str(value)
    return _JSON_ENCODER.encode(value)


def format_cells(column: pl.Series) -> list[str]:
    """Return a list of each cell's text, without outer spaces, and "" where the cell is empty."""
    if column.dtype == pl.String:
        return [cell.strip() if cell else "" for cell in column.to_list()]
    return ["" if is_empty(cell) else format_cell(cell).strip() for cell in column.to_list()]


def as_text(column: pl.Series) -> pl.Series:
    """Return a column of each cell's text, without outer spaces, and null where it is blank."""
    if column.dtype in (pl.Categorical, pl.Enum) or column.dtype.is_integer():
        column = column.cast(pl.String)
    elif column.dtype != pl.String:
        texts = [None if is_empty(cell) else format_cell(cell) for cell in column.to_list()]
        column = pl.Series(column.name, texts, dtype=pl.String)
    if len(column) <= FEW_CELLS:
        texts = [(cell or "").strip(WHITE_SPACE) or None for cell in column.to_list()]
        return pl.Series(column.name, texts, dtype=pl.String)
    return column.str.strip_chars().replace("", None)


def column_from_cells(name: str, cells: Sequence[Any]) -> pl.Series:
    """Build a column from Python values: typed if they share a type, and otherwise their text.

    Empty cells become null, and time zones are dropped. Integers mixed with floats become floats,
    but a column of integers that overflows 64 bits is kept as text, so that no digit is lost.
    """
    if set(map(type, cells)) <= {str, type(None)}:
        return build_text_column(name, [cell or None for cell in cells])
    cells = [None if is_empty(cell) else cell for cell in cells]
    cell_types = {type(cell) for cell in cells} - {type(None)}

    def all_are(*bases: type) -> bool:
        """Return whether there are filled cells, and each is an instance of one of `bases`."""
        return bool(cell_types) and all(issubclass(cell_type, bases) for cell_type in cell_types)

    def build(convert: Callable[[Any], object], dtype: type[pl.DataType]) -> pl.Series:
        """Return the cells as a column of `dtype`, with `convert` applied to each filled one."""
        values = [None if cell is None else convert(cell) for cell in cells]
        return pl.Series(name, values, dtype=dtype)

    if all_are(bool, np.bool_):
        return build(bool, pl.Boolean)
    if all_are(numbers.Integral):
        if all(-_INT64_BOUND <= cell < _INT64_BOUND for cell in cells if cell is not None):
            return build(int, pl.Int64)
    elif all_are(numbers.Real, Decimal):
        return build(float, pl.Float64)
    if cell_types == {datetime.date}:
        return pl.Series(name, cells, dtype=pl.Date)
    if all_are(datetime.date):
        return build(_to_naive_datetime, pl.Datetime)
    if all_are(datetime.time):
        return build(lambda time: time.replace(tzinfo=None), pl.Time)
    if all_are(datetime.timedelta):
        return pl.Series(name, cells, dtype=pl.Duration("us"))
    return build_text_column(name, [None if cell is None else format_cell(cell) for cell in cells])


def build_text_column(name: str, cells: Sequence[str | None]) -> pl.Series:
    """Build a column of strings, replacing any characters that UTF-8 cannot encode."""
    try:
        return pl.Series(name, cells, dtype=pl.String)
    except UnicodeEncodeError:
        encodable = [replace_surrogates(cell) if cell else cell for cell in cells]
        return pl.Series(replace_surrogates(name), encodable, dtype=pl.String)


def _to_naive_datetime(moment: datetime.date) -> datetime.datetime:
    """Return a datetime at the same clock time with no time zone. A bare date gets midnight."""
    if isinstance(moment, datetime.datetime):
        return datetime.datetime.combine(moment.date(), moment.time())
    return datetime.datetime.combine(moment, datetime.time())
