"""One standard spelling for cells, so that a row is the same row after a spreadsheet saved it.

A spreadsheet rewrites numbers, dates and times by the conventions of its locale, and may drop
digits or seconds that it does not show. Cells are compared only after such differences are removed.
"""

import math
import re
from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np
import polars as pl

from nearshot.data.cells import as_text
from nearshot.data.date_spellings import parse_date
from nearshot.data.numbers import parse_number
from nearshot.data.table import DateOrder
from nearshot.data.times import parse_time


class _Convention(NamedTuple):
    """How a locale writes numbers and dates."""

    decimal_mark: str
    date_order: DateOrder


_CONVENTIONS = (_Convention(".", "month"), _Convention(".", "day"), _Convention(",", "day"))

_PLAIN_NUMBER = r"^-?\d+(\.\d+)?$"
_ISO_DATE = r"^\d{4}-\d\d-\d\d( \d\d:\d\d(:\d\d)?)?$"
_STANDARD_VALUE = f"{_PLAIN_NUMBER}|{_ISO_DATE}"
_ISO_DATE_WITH_SECONDS = r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d"
_THREE_DECIMALS = r"-?\d+\.\d{3}"
_START_OF_VALUE = r"^(?:[^\p{L}]|\p{L}{1,10}[^\p{L}\d]*[ .,$]|\p{L}{3,9}-\d\d$)"
"""A value starts with something other than a letter, or with a short word such as a month."""
_HEX_CODE = r"^[0-9a-f-]{24,}$"
_MAX_VALUE_CHARACTERS = 48

_SPREADSHEET_DIGITS = 15
"""The significant digits of a number that a spreadsheet keeps."""
_SHOWN_DIGITS = range(_SPREADSHEET_DIGITS, 5, -1)
"""The significant digits that it may save of a number that is too wide to show: as few as 6."""
_MAX_SHOWN_CHARACTERS = 11
"""The width up to which a spreadsheet shows a number in full."""

_SECONDS_PER_DAY = 86_400
_ROUNDING_SLACK_SECONDS = 0.001
"""A margin that keeps a whole second, held as a fraction of a day, from being rounded down."""


def standardise_column(column: pl.Series) -> list[pl.Series]:
    """Return a column as normalised text, undoing how a spreadsheet formats numbers and dates.

    07 becomes 7, and 8/22/2024 becomes 2024-08-22. Text is put in lower case, with single spaces.
    The list has several versions only if the cells leave the locale open, as when none of them
    shows whether 3/4/2024 is in March or in April.
    """
    text = _normalise_text(column)
    spellings = _parse_distinct_cells(text)
    if not spellings:
        return [_strip_zeros(text)]
    readings: list[pl.Series] = []
    for convention in _best_fitting_conventions(spellings):
        replacements = {
            cell: by_convention.get(convention, cell) for cell, by_convention in spellings.items()
        }
        reading = _strip_zeros(text.replace(replacements))
        if not any(map(reading.equals, readings)):
            readings.append(reading)
    return readings


def list_rounded_forms(cell: str) -> list[str]:
    """Return what a number or date may become if a spreadsheet saves only what it shows.

    `cell` is a plain decimal or an ISO date. A date and time loses its seconds. A wide number gives
    several roundings, the most precise first. Any other cell gives an empty list.
    """
    if re.fullmatch(_ISO_DATE_WITH_SECONDS, cell):
        without_seconds = cell[:-3]
        return [without_seconds.removesuffix(" 00:00")]
    if len(cell) > _MAX_SHOWN_CHARACTERS and re.fullmatch(_PLAIN_NUMBER, cell):
        return [_format_number(float(cell), digits) for digits in _SHOWN_DIGITS]
    return []


def measure_precision(cells: pl.Series) -> pl.DataFrame:
    """Return how precisely each of these cells is written, if it is a plain decimal or ISO date.

    The column "length" counts the characters of a number or a date, and "digits" counts the
    significant digits of a number. Both are null for other cells.
    """
    numbers = pl.when(pl.lit(cells).str.contains(_PLAIN_NUMBER)).then(cells)
    significant_digits = numbers.str.replace_all(r"\D", "").str.strip_chars("0")
    numbers_and_dates = pl.when(pl.lit(cells).str.contains(_STANDARD_VALUE)).then(cells)
    return pl.select(
        length=numbers_and_dates.str.len_bytes(), digits=significant_digits.str.len_bytes()
    )


def _normalise_text(column: pl.Series) -> pl.Series:
    """Return a column as lower-case text in Unicode's NFC, with single spaces and no nulls."""
    text = column.fill_nan(None).cast(pl.String) if column.dtype.is_float() else as_text(column)
    return text.fill_null("").str.normalize("NFC").str.to_lowercase().str.replace_all(r"\s+", " ")


def _parse_distinct_cells(text: pl.Series) -> dict[str, dict[_Convention, str]]:
    """Map each number, date or time in a local format to its normalised text under each locale.

    For example, 3/4/2024 becomes 2024-03-04 if the month comes first, and 2024-04-03 if the day
    does. The result is empty if the column has only plain decimals, ISO dates and words.
    """
    distinct = text.unique()
    candidates = distinct.filter(_could_be_values(distinct))
    non_standard = candidates.filter(~candidates.str.contains(_STANDARD_VALUE))
    spellings = {cell: parsed for cell in non_standard if (parsed := _parse_cell(cell))}
    if not spellings:
        return {}
    # In a column that has a locale of its own, 1.234 may be a whole number with a thousands mark.
    ambiguous = (cell for cell in candidates if re.fullmatch(_THREE_DECIMALS, cell))
    return spellings | {cell: _parse_cell(cell) for cell in ambiguous}


def _best_fitting_conventions(spellings: dict[str, dict[_Convention, str]]) -> list[_Convention]:
    """Return the locale conventions (decimal mark and date order) that can parse the most cells.

    `spellings` maps each cell to its normalised text under every convention that can parse it.
    """
    n_readable = {
        convention: sum(convention in by_convention for by_convention in spellings.values())
        for convention in _CONVENTIONS
    }
    most = max(n_readable.values())
    return [convention for convention in _CONVENTIONS if n_readable[convention] == most]


def _could_be_values(text: pl.Series) -> pl.Series:
    """Return a mask of the cells that might be numbers, dates or times.

    It rules out most words and codes at once, since parsing a cell is slow.
    """
    is_short = text.str.len_chars() <= _MAX_VALUE_CHARACTERS
    looks_like_value = text.str.contains(r"\d") & text.str.contains(_START_OF_VALUE)
    return is_short & looks_like_value & ~text.str.contains(_HEX_CODE)


def _parse_cell(cell: str) -> dict[_Convention, str]:
    """Return a number, date or time as normalised text, under each locale convention that fits.

    A convention is a decimal mark and an order of day and month. The text is a plain decimal, an
    ISO date or a number of seconds. Any other cell gives an empty dict.
    """
    number_by_mark = parse_number(cell.upper())
    if number_by_mark:
        scale = 100 if "%" in cell else 1
        numbers = {
            convention: number_by_mark[convention.decimal_mark] / scale
            for convention in _CONVENTIONS
            if convention.decimal_mark in number_by_mark
        }
        return {
            convention: _format_number(number)
            for convention, number in numbers.items()
            if math.isfinite(number)
        }
    days_by_order = parse_date(cell)
    if days_by_order:
        return {
            convention: _format_date(days_by_order[convention.date_order])
            for convention in _CONVENTIONS
            if convention.date_order in days_by_order
        }
    seconds = parse_time(cell)
    if seconds:
        return dict.fromkeys(_CONVENTIONS, f"{_format_number(seconds[0])} seconds")
    return {}


def _format_number(value: float, digits: int = _SPREADSHEET_DIGITS) -> str:
    """Return a number rounded to this many significant `digits`, as text with no exponent."""
    return np.format_float_positional(float(f"{value:.{digits}g}"), trim="-")


def _format_date(days: float) -> str:
    """Return the moment this many `days` after the start of 1970, as "YYYY-MM-DD HH:MM:SS"."""
    seconds = math.floor(days * _SECONDS_PER_DAY + _ROUNDING_SLACK_SECONDS)
    return str(datetime(1970, 1, 1) + timedelta(seconds=seconds))


def _strip_zeros(text: pl.Series) -> pl.Series:
    """Return cells without needless zeros: 007 becomes 7, and 1.50 becomes 1.5.

    A date also loses zero seconds, and a time of midnight.
    """
    return (
        text.str.replace(r"^(-?)0+(\d+(?:\.\d+)?)$", "$1$2")  # 007
        .str.replace(r"^(-?\d+)(?:(\.\d*[1-9])0+|\.0+)$", "$1$2")  # 1.50 and 7.0
        .str.replace(r"^(\d{4}-\d\d-\d\d \d\d:\d\d):00$", "$1")  # Zero seconds
        .str.replace(r"^(\d{4}-\d\d-\d\d) 00:00$", "$1")  # Midnight
        .replace("-0", "0")
    )
