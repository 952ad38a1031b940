"""Parsing of times of day and durations as people write them: 14:05, 2:05:30 pm, 1 day, 2:00:00."""

import re

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearshot.data.cells import as_text, normalise_text
from nearshot.data.gaps import GapTolerance, look_up_values
from nearshot.data.numbers import read_numbers
from nearshot.data.table import Table
from nearshot.notices import ColumnNotice, notify

SECONDS_PER_DAY = 86_400
_SECONDS_PER_HOUR = 3600
_SECONDS_PER_MINUTE = 60
_MAX_TIME_LENGTH = 80

_ZONE = (
    r"(?:\s*(?:[a-z_]+/[a-z_/]+"  # europe/paris
    r"|(?:[a-z]+ ){1,4}time"  # eastern standard time
    r"|(?!oct|okt|sept)[a-z]{1,4}t|utc|z|msk|wib"  # cest, but not a month
    r"|uhr|hrs|h)\b"  # Words for "o'clock"
    r"|\s*[+-]\d\d?(?::?\d\d)?\b"  # +01:00
    r"|\s*[(\[][^)\]]*[)\]]){0,4}"  # Anything in brackets
)
"""Up to four ways of naming a time zone, one after another, as in " gmt+0100 (cet)"."""
CLOCK_PATTERN = (
    r"(?P<hour>\d{1,3})(?:[:h](?P<minute>[0-5]\d)(?::(?P<second>[0-6]\d(?:[.,]\d+)?))?"
    r"|(?=\s?[ap]\.?m\b))(?:\s*(?P<am_pm>[ap])\.?\s?m\b\.?)?" + _ZONE
)
"""A time in lower case: "14:05", "14h05", "2 pm" or "2:05:30.5 p.m. utc".

The zone is matched but not captured, since a time is read on its own clock.
"""
_TIME_OR_DURATION = re.compile(r"(?:(?P<days>-?\d{1,6}) days?,? \+?|(?P<minus>-))?" + CLOCK_PATTERN)
"""A time, perhaps after a count of days or a minus sign: "1 day, 2:00:00" or "-0:30"."""
_TWO_FIELDS = r"^(\d\d?:\d\d(?:\.\d+)?)$"
"""A time of just two fields, perhaps with a fraction: "41:10" or "4:10.5"."""
_TWO_FIELDS_UNPADDED = r"^(\d:\d\d(?:\.\d+)?)$"
"""Such a time whose first field has one digit: "4:10"."""
_TOO_LATE_FOR_CLOCK = r"^(?:2[5-9]|[3-5]\d):\d\d(?:\.\d+)?$"
"""Two fields, of which the first could be minutes but is no hour of the day: "41:10"."""
_MANY_HOURS = r"^(?:(?:[6-9]\d|\d{3}):|[2-5]\d:\d\d:)"
"""The start of a duration whose large first field must be hours: "75:10" or "41:10:00"."""


class MinutesFirst(ColumnNotice):
    """A notice that times such as 41:10 are read as minutes and seconds."""

    text: str
    says = "{source:prefix}in column {column:quote}, {text:quote} is read as minutes and seconds."


def clock_to_seconds(clock: re.Match[str]) -> float:
    """Return the seconds after midnight of a time, such as "2:05 pm", from its regex match.

    `clock` has the named groups of `CLOCK_PATTERN`: hour, minute, second and am_pm.
    """
    hour = int(clock["hour"])
    if clock["am_pm"]:
        hour %= 12
    if clock["am_pm"] == "p":
        hour += 12
    minute = int(clock["minute"] or 0)
    second = float((clock["second"] or "0").replace(",", "."))
    return _SECONDS_PER_HOUR * hour + _SECONDS_PER_MINUTE * minute + second


def parse_time(text: str) -> list[float]:
    """Return [seconds] for a time or duration such as "14:05", or [] if the text is neither.

    The number is in a list so that success is truthy even for midnight, which is 0 seconds.
    """
    if len(text) > _MAX_TIME_LENGTH:
        return []
    match = _TIME_OR_DURATION.fullmatch(normalise_text(text).casefold())
    if not match:
        return []
    days = int(match["days"] or 0)
    sign = -1 if match["minus"] else 1
    return [SECONDS_PER_DAY * days + sign * clock_to_seconds(match)]


def infer_minutes_first(table: Table, name: str) -> bool:
    """Return whether times such as 4:10 in the column `name` are MM:SS rather than HH:MM.

    They are if some cell, such as 41:10, starts with 25 to 59, and no cell, such as 75:10 or
    41:10:00, shows that the column counts long spans of hours. A notice then tells the user. A
    column that is not text gives False.
    """
    column = table.columns[name]
    if column.dtype != pl.String:
        return False
    texts = as_text(column)
    too_late = texts.filter(texts.str.contains(_TOO_LATE_FOR_CLOCK))
    if too_late.is_empty() or texts.str.contains(_MANY_HOURS).any():
        return False
    notify(MinutesFirst(table.source, name, too_late[0]))
    return True


def read_times(
    table: Table, name: str, gaps: GapTolerance = "marks", *, minutes_first: bool = False
) -> NDArray[np.float64]:
    """Return the column `name`, of times or durations, as seconds, with NaN for missing cells.

    `gaps` says which cells that are not times count as missing: signs such as NA ("marks"), also
    text with no digit ("words"), or any ("slips"). Any other raises an `InputError`. With
    `minutes_first`, 4:10 is minutes and seconds rather than hours and minutes.
    """
    column = table.columns[name]
    if column.dtype.is_numeric() or column.dtype.is_temporal():
        return read_numbers(table, name)
    texts = as_text(column)
    if minutes_first:  # 4:10 becomes 04:10, and then 0:04:10.
        texts = texts.str.replace(_TWO_FIELDS_UNPADDED, "0${1}")
        texts = texts.str.replace(_TWO_FIELDS, "0:${1}")
    spellings = texts.drop_nulls().unique()
    seconds_by_text = {text: seconds[0] for text in spellings if (seconds := parse_time(text))}
    remedy = "Write it like 14:05, or empty the cell."
    return look_up_values(table, texts, seconds_by_text, gaps, kind="time", remedy=remedy)
