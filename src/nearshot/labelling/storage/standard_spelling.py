"""What cells mean, in one spelling, so that a row is the same row after a spreadsheet saved it."""

import math
import re
from datetime import datetime, timedelta

import numpy as np
import polars as pl

from nearshot.data import date_spellings, numbers, times
from nearshot.data.cells import as_text
from nearshot.data.table import DateOrder

_Convention = tuple[str, DateOrder]
_CONVENTIONS: tuple[_Convention, ...] = ((".", "month"), (".", "day"), (",", "day"))
"""A decimal mark, and what comes first in a date."""
_PLAIN_NUMBER = r"^-?\d+(\.\d+)?$"
_ISO_DATE = r"^\d{4}-\d\d-\d\d( \d\d:\d\d(:\d\d)?)?$"
_MAYBE_VALUE = r"^(?:[^\p{L}]|\p{L}{1,10}[^\p{L}\d]*[ .,$]|\p{L}{3,9}-\d\d$)"
_HEX_CODE = r"^[0-9a-f-]{24,}$"
_LONGEST_VALUE = 48
_DIGITS_SHOWN = range(15, 5, -1)
"""A spreadsheet keeps 15 significant digits, and saves as few as 6 of a number that is too wide."""
_WIDEST_NUMBER = 11


def meanings(column: pl.Series) -> list[pl.Series]:
    """Return the column in standard spelling, once for each way in which it can be read.

    07 becomes 7, and 8/22/2024 becomes 2024-08-22. Text is put in lower case, with single spaces.
    There is a second reading only if no cell shows whether 3/4/2024 is in March or in April.
    """
    text = column.fill_nan(None).cast(pl.String) if column.dtype.is_float() else as_text(column)
    text = text.fill_null("").str.normalize("NFC").str.to_lowercase().str.replace_all(r"\s+", " ")
    distinct = text.unique()
    distinct = distinct.filter(_could_be_values(distinct))
    unusual = distinct.filter(~distinct.str.contains(f"{_PLAIN_NUMBER}|{_ISO_DATE}"))
    values = {cell: found for cell in unusual if (found := _values(cell))}
    if not values:
        return [_trimmed(text)]
    values |= {cell: _values(cell) for cell in distinct if re.fullmatch(r"-?\d+\.\d{3}", cell)}
    fits = [sum(one in found for found in values.values()) for one in _CONVENTIONS]
    readings: list[pl.Series] = []
    for convention in (one for one, n in zip(_CONVENTIONS, fits, strict=True) if n == max(fits)):
        spellings = {cell: found.get(convention, cell) for cell, found in values.items()}
        reading = _trimmed(text.replace(spellings))
        if not any(map(reading.equals, readings)):
            readings.append(reading)
    return readings


def shortened(meaning: str) -> list[str]:
    """Return what is left of a value when a spreadsheet saves only the digits that it shows."""
    if re.fullmatch(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d", meaning):
        return [meaning[:-3].removesuffix(" 00:00")]
    if len(meaning) > _WIDEST_NUMBER and re.fullmatch(_PLAIN_NUMBER, meaning):
        return [_number(float(meaning), digits) for digits in _DIGITS_SHOWN]
    return []


def precisions(meant: pl.Series) -> pl.DataFrame:
    """Return the length of each number or date, and the significant digits of each number."""
    numbers = pl.when(pl.lit(meant).str.contains(_PLAIN_NUMBER)).then(meant)
    digits = numbers.str.replace_all(r"\D", "").str.strip_chars("0").str.len_bytes()
    length = pl.when(pl.lit(meant).str.contains(f"{_PLAIN_NUMBER}|{_ISO_DATE}")).then(meant)
    return pl.select(length=length.str.len_bytes(), digits=digits)


def _could_be_values(text: pl.Series) -> pl.Series:
    """Rule out most words and codes at once, since parsing a cell is slow."""
    is_short = text.str.len_chars() <= _LONGEST_VALUE
    has_form = text.str.contains(r"\d") & text.str.contains(_MAYBE_VALUE)
    return is_short & has_form & ~text.str.contains(_HEX_CODE)


def _values(cell: str) -> dict[_Convention, str]:
    """Return the number, date or time that a cell spells, under each convention that fits."""
    if by_mark := numbers.parse_number(cell.upper()):
        scale = 100 if "%" in cell else 1
        found = {one: by_mark[one[0]] / scale for one in _CONVENTIONS if one[0] in by_mark}
        return {one: _number(value) for one, value in found.items() if math.isfinite(value)}
    if by_order := date_spellings.parse_date(cell):
        return {one: _date(by_order[one[1]]) for one in _CONVENTIONS if one[1] in by_order}
    if seconds := times.parse_time(cell):
        return dict.fromkeys(_CONVENTIONS, f"{_number(seconds[0])} seconds")
    return {}


def _number(value: float, digits: int = 15) -> str:
    return np.format_float_positional(float(f"{value:.{digits}g}"), trim="-")


def _date(days: float) -> str:
    return str(datetime(1970, 1, 1) + timedelta(seconds=math.floor(days * 86_400 + 0.001)))


def _trimmed(text: pl.Series) -> pl.Series:
    """Drop the zeros that say nothing: those round a number, and those that end a time."""
    return (
        text.str.replace(r"^(-?)0+(\d+(?:\.\d+)?)$", "$1$2")
        .str.replace(r"^(-?\d+)(?:(\.\d*[1-9])0+|\.0+)$", "$1$2")
        .str.replace(r"^(\d{4}-\d\d-\d\d \d\d:\d\d):00$", "$1")
        .str.replace(r"^(\d{4}-\d\d-\d\d) 00:00$", "$1")
        .replace("-0", "0")
    )
