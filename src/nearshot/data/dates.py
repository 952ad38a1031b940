"""Dates as people spell them: 2024-03-01, 1/3/24, 1.3.2024 14:05, 1 Mar 2024, March 1st, 2024."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearshot.data.cells import as_text
from nearshot.data.numbers import MISSING_MARKS
from nearshot.data.table import Table
from nearshot.errors import InputError
from nearshot.notices import ColumnNotice, notify
from nearshot.wording import quote

DateOrder = Literal["day", "month"]
"""What comes first in a date such as 01/02/2024."""

_EPOCH = datetime(1970, 1, 1)
_MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)
_CLOCK = re.compile(
    r"[t\s,]+(\d{1,2}):(\d\d)(?::(\d\d(?:\.\d+)?))?\s*([ap]m)?\s*(?:z|utc|[+-]\d\d:?\d\d)?$"
)
_DAY = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s+)?"
    r"(\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?([-/.,\s]+)"
    r"(\d{1,2}|[a-z]{3,9})(?:st|nd|rd|th)?[-/.,\s]+(\d{1,4})"
)


class DateOrderDiffers(ColumnNotice):
    order: DateOrder
    usual: DateOrder
    says = (
        "{source:prefix}column {column:quote} has the {order} first, but the examples were read "
        "{usual} first. If that was wrong, write their dates like 2024-03-31."
    )


def readings(text: str) -> dict[DateOrder, float]:
    """Days since 1970 on the local clock, under each order that fits this spelling."""
    if len(text) > 60:
        return {}
    text, clock = text.strip().casefold(), timedelta()
    if time := _CLOCK.search(text):
        hour = int(time[1]) % 12 + 12 * (time[4] == "pm") if time[4] else int(time[1])
        clock = timedelta(hours=hour, minutes=int(time[2]), seconds=float(time[3] or 0))
        text = text[: time.start()]
    if not (match := _DAY.fullmatch(text)):
        return {}
    first, separator, second, third = match.groups()
    fields: dict[DateOrder, tuple[str, str, str]]
    fields = {"day": (third, second, first), "month": (third, first, second)}
    if first.isdigit() and len(first) == 4:
        fields["day"] = fields["month"] = (first, second, third)
    elif first.isalpha() or second.isalpha():
        fields["day"] = fields["month"] = fields["month" if first.isalpha() else "day"]
    elif separator == ".":
        del fields["month"]
    found = {}
    for order, parts in fields.items():
        with suppress(ValueError, OverflowError):
            found[order] = (_day(*parts) + clock - _EPOCH) / timedelta(days=1)
    return found


def _day(year: str, month: str, day: str) -> datetime:
    if len(year) not in (2, 4):
        raise ValueError(year)
    century = 0 if len(year) == 4 else 1900 if int(year) > 68 else 2000
    named = [number for number, name in enumerate(_MONTHS, 1) if name.startswith(month)]
    return datetime(century + int(year), named[0] if named else int(month), int(day))


def date_order_of(texts: Iterable[str]) -> DateOrder | None:
    """The order that these spellings prove, if they prove exactly one."""
    proven = {next(iter(found)) for text in texts if len(found := readings(text)) == 1}
    return proven.pop() if len(proven) == 1 else None


def read_dates(table: Table, name: str, usual_order: DateOrder) -> NDArray[np.float64]:
    """One column as days since 1970, with NaN for missing cells."""
    column = table.frame[name]
    if column.dtype in (pl.Date, pl.Datetime):
        local = column.dt.replace_time_zone(None) if column.dtype == pl.Datetime else column
        return local.dt.epoch("us").cast(pl.Float64).to_numpy() / 86_400e6
    texts = as_text(column)
    spellings = texts.drop_nulls().unique(maintain_order=True).to_list()
    order = (date_order_of(spellings) if table.source else None) or usual_order
    if order != usual_order:
        notify(DateOrderDiffers(table.source, name, order, usual_order))
    days = {}
    for text in spellings:
        if found := readings(text):
            days[text] = found.get(order, next(iter(found.values())))
        elif text.casefold() not in MISSING_MARKS:
            raise InputError(
                f"{table.place(texts.index_of(text) or 0, name)} holds {quote(text)} where a date "
                "belongs. Write it like 2024-03-31, or empty the cell."
            )
    return np.array([days.get(text, np.nan) for text in texts.to_list()], dtype=np.float64)
