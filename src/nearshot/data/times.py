"""Times of day and durations as people spell them: 14:05, 2:05:30 pm, 14h05, 1 day, 2:00:00."""

import re

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearshot.data.cells import as_text, plain
from nearshot.data.gaps import Gaps, with_gaps
from nearshot.data.numbers import read_numbers
from nearshot.data.table import Table
from nearshot.notices import ColumnNotice, notify

_ZONE = (
    r"(?:\s*(?:[a-z_]+/[a-z_/]+|(?:[a-z]+ ){1,4}time|(?!oct|okt|sept)[a-z]{1,4}t|utc|z|msk|wib"
    r"|uhr|hrs|h)\b|\s*[+-]\d\d?(?::?\d\d)?\b|\s*[(\[][^)\]]*[)\]]){0,4}"
)
CLOCK = (
    r"(?P<hour>\d{1,3})(?:[:h](?P<minute>[0-5]\d)(?::(?P<second>[0-6]\d(?:[.,]\d+)?))?"
    r"|(?=\s?[ap]\.?m\b))(?:\s*(?P<half>[ap])\.?\s?m\b\.?)?" + _ZONE
)
"""For text in lower case. The zone is passed over: a time is read on its own clock."""
_TIME = re.compile(r"(?:(?P<days>-?\d{1,6}) days?,? \+?|(?P<minus>-))?" + CLOCK)
_TWO_PARTS = r"^(\d\d?:\d\d(?:\.\d+)?)$"


class MinutesFirst(ColumnNotice):
    text: str
    says = "{source:prefix}in column {column:quote}, {text:quote} is read as minutes and seconds."


def seconds_in(clock: re.Match[str]) -> float:
    hour = int(clock["hour"])
    if clock["half"]:
        hour = hour % 12 + 12 * (clock["half"] == "p")
    second = float((clock["second"] or "0").replace(",", "."))
    return 3600 * hour + 60 * int(clock["minute"] or 0) + second


def readings(text: str) -> list[float]:
    """Seconds, if this spells a time."""
    match = _TIME.fullmatch(plain(text).casefold()) if len(text) <= 80 else None
    if not match:
        return []
    return [86_400 * int(match["days"] or 0) + seconds_in(match) * (-1 if match["minus"] else 1)]


def has_minutes_first(table: Table, name: str) -> bool:
    """Whether cells such as 41:10 pass for no time of day, and any longer ones have few hours."""
    if table.columns[name].dtype != pl.String:
        return False
    texts = as_text(table.columns[name])
    late = texts.filter(texts.str.contains(r"^(?:2[5-9]|[3-5]\d):\d\d(?:\.\d+)?$"))
    if late.is_empty() or texts.str.contains(r"^(?:(?:[6-9]\d|\d{3}):|[2-5]\d:\d\d:)").any():
        return False
    notify(MinutesFirst(table.source, name, late[0]))
    return True


def read_times(
    table: Table, name: str, gaps: Gaps = "marks", minutes_first: bool = False
) -> NDArray[np.float64]:
    """One column as seconds, with NaN for missing cells."""
    if (column := table.columns[name]).dtype.is_numeric() or column.dtype.is_temporal():
        return read_numbers(table, name)
    texts = as_text(column)
    if minutes_first:
        texts = texts.str.replace(r"^(\d:\d\d(?:\.\d+)?)$", "0${1}").str.replace(
            _TWO_PARTS, "0:${1}"
        )
    values = {text: found[0] for text in texts.drop_nulls().unique() if (found := readings(text))}
    return with_gaps(table, texts, values, "time", gaps, "Write it like 14:05, or empty the cell.")
