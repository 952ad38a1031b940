"""Parsing of one date as people write it: 2024-03-01, 1/3/24, 1.3.2024 14:05, March 1st, 2024.

A single date may leave the order of day and month, or the century, open. `nearshot.data.dates`
settles those for a whole column.
"""

import re
from contextlib import suppress
from datetime import datetime, timedelta
from functools import lru_cache
from typing import NamedTuple

from nearshot.data.cells import normalise_text
from nearshot.data.table import DateOrder
from nearshot.data.times import CLOCK_PATTERN, SECONDS_PER_DAY, clock_to_seconds

DEFAULT_FIRST_YEAR = 1969
"""The start of the hundred years that a two-digit year can mean, as in POSIX."""
SERIAL_OF_1970 = 25_569
"""The serial number of 1 January 1970 in spreadsheets, which count days from the end of 1899."""

_EPOCH = datetime(1970, 1, 1)
_MAX_DATE_LENGTH = 100
_MILLISECONDS_PER_DAY = 86_400_000
_MONTH_NAMES = [
    names.split()
    for names in (
        "january januar jänner janvier enero gennaio janeiro januari",
        "february februar février febrero febbraio fevereiro februari",
        "march märz mrz mars marzo março maart mrt",
        "april avril abril aprile",
        "may mai mayo maggio maio mei maj",
        "june juni juin junio giugno junho",
        "july juli juillet julio luglio julho",
        "august août agosto augustus augusti",
        "september septembre septiembre settembre setembro",
        "october oktober octobre octubre ottobre outubro",
        "november novembre noviembre novembro",
        "december dezember décembre diciembre dicembre dezembro",
    )
]
"""For each month, its names in the main western European languages."""

# These patterns are for text in lower case.
_COMPACT_TIMESTAMP = re.compile(r"^(\d{4})(\d\d)(\d\d)[t_ ](\d\d):?(\d\d):?(\d\d)")
"""A timestamp without separators in its date, such as "20240301t140500"."""
_DOTTED_TIME = re.compile(r"(?<=[-/.]\d\d)(\d\d)? (\d\d?)\.([0-5]\d)(?:\.([0-5]\d))?(?!\d)")
"""The end of a year, then a time written with dots: "24 14.05" in "1.3.2024 14.05"."""
_TIME_OF_DAY = re.compile(r"(?:^|(?<=\d)[t:_]|[\s,]+(?:(?:at|um|à|-)\s+)?)" + CLOCK_PATTERN)
"""A time of day, with whatever joins it to a date: "t14:05:00z" or ", at 2 pm"."""
_FILLER = re.compile(
    r"[年月日년월일]"  # "Year", "month" and "day" in Chinese, Japanese and Korean.
    r"|\b(?:of|de)\b"  # As in "1 de marzo".
    r"|(?<=\d)(?:st|nd|rd|th|er)\b"  # The suffix of "1st".
    r"|(?<=\d)(?=[a-z]{3})|(?<=[a-z]{3})(?=\d)"  # The boundaries within "01mar2024".
)
"""Whatever stands between the fields of a date, and can be replaced by a space."""
_MONTH_NAME = r"[^\W\d_]{3,10}"
"""A word that could name a month, such as "mar" or "février"."""
_FULL_DATE = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s+)?"
    rf"(\d{{1,4}}|{_MONTH_NAME})([-/.,\s]+)(\d{{1,2}}|{_MONTH_NAME})[-/.,\s]+(\d{{1,4}})"
)
"""Three fields after an optional weekday: "1/3/24" or "fri, 1 mar 2024".

The groups are the first field, the separator that follows it, and the other two fields.
"""
_YEAR_AND_MONTH = re.compile(
    rf"(?P<leading_year>\d{{4}})[-/\s]+(?P<trailing_month>\d\d?|{_MONTH_NAME})"
    rf"|(?:(?P<month_number>\d\d?)/|(?P<month_name>{_MONTH_NAME})[-/.,\s]+)"
    r"(?P<trailing_year>\d{4}|(?<=[a-z]-)\d\d)"
)
"""A month with no day: "2024-03", "3/2024", "march 2024" or "mar-24"."""
_NUMERIC_DATE = re.compile(r"([1-9][0-9]{4,12})(?:[.,][0-9]+)?")
"""A number with 5 to 13 digits before any fraction, such as "45292.5". The group is those."""


class DateFields(NamedTuple):
    """The text of a date's year, month and day, not yet checked or converted."""

    year: str
    month: str
    day: str


class DateSpelling(NamedTuple):
    """A date's text, split into fields in each of the ways that its layout allows."""

    fields: dict[DateOrder, DateFields]
    """The fields if the day comes before the month and, where possible, if the month is first."""
    seconds: float = 0
    """The time of day, in seconds after midnight."""
    has_day: bool = True
    """False for a whole month, such as March 2024, whose day is then given as 1."""

    @property
    def year(self) -> str:
        """Return the year's text as it was written, such as "24" or "2024".

        It is the same whether the date is read with the day or the month first.
        """
        return self.fields["day"].year


def parse_date(text: str, first_year: int = DEFAULT_FIRST_YEAR) -> dict[DateOrder, float]:
    """Return a text's date, in days since 1970, for each order of day and month that is valid.

    The key "day" holds the value with the day first, and "month" with the month first. A date such
    as 2024-03-01 has the same value under both, 31/3/24 and 1.3.2024 have only "day", and a text
    that is no date has neither. Time zones are ignored. A two-digit year is placed in the hundred
    years that start at `first_year`.
    """
    if len(text) > _MAX_DATE_LENGTH:
        return {}
    spelling = split_date(text)
    if spelling is None:
        return {}
    days_by_order = {}
    for order, (year, month, day) in spelling.fields.items():
        with suppress(ValueError, OverflowError):
            midnight = datetime(expand_year(year, first_year), _parse_month(month), int(day))
            moment = midnight + timedelta(seconds=spelling.seconds)
            days_by_order[order] = (moment - _EPOCH) / timedelta(days=1)
    return days_by_order


@lru_cache(maxsize=2**16)
def split_date(text: str) -> DateSpelling | None:
    """Split a date's text into year, month, day and time of day, or return None if it is no date.

    The result holds the fields with the day first and, if the layout allows, with the month first.
    Their values are not checked, so 99/99/99 is split too.
    """
    date_text, seconds = _split_off_time(normalise_text(text).casefold())
    date_text = _FILLER.sub(" ", date_text).strip(" .,")

    match = _YEAR_AND_MONTH.fullmatch(date_text)
    if match:
        fields = DateFields(
            year=match["leading_year"] or match["trailing_year"],
            month=match["trailing_month"] or match["month_number"] or match["month_name"],
            day="1",
        )
        return DateSpelling({"day": fields, "month": fields}, seconds, has_day=False)

    match = _FULL_DATE.fullmatch(date_text)
    if match:
        return DateSpelling(_assign_fields(*match.groups()), seconds)
    return None


def _split_off_time(text: str) -> tuple[str, float]:
    """Split a date's lower-case text into the date alone and its time of day, in seconds.

    "1 mar 2024 14:05" gives the date's part of the text and 50700. With no time, the seconds are 0.
    """
    text = _COMPACT_TIMESTAMP.sub(r"\1-\2-\3 \4:\5:\6", text)
    text = _DOTTED_TIME.sub(_respell_dotted_time, text)
    clock = _TIME_OF_DAY.search(text)
    if not clock:
        return text, 0.0
    return f"{text[: clock.start()]} {text[clock.end() :]}", clock_to_seconds(clock)


def _respell_dotted_time(match: re.Match[str]) -> str:
    """Return the text of a matched time that is written with dots, rewritten with colons.

    The match holds the last two digits of any four-digit year, then the time. In "1.3.2024 14.05"
    it is "24 14.05", which becomes "24 14:05:00".
    """
    end_of_year, hour, minute, second = match.groups()
    return f"{end_of_year or ''} {hour}:{minute}:{second or '00'}"


def _assign_fields(
    first: str, separator: str, second: str, third: str
) -> dict[DateOrder, DateFields]:
    """Return which of a date's three fields is the year, month and day, under each possible order.

    The key "day" is for reading 1/3/24 with the day first, and "month" with the month first.
    `separator` is what follows the first field. A leading four-digit year or a month's name leaves
    no doubt, so both keys then get the same fields. A date of numbers with dots gets only the key
    "day".
    """
    day_first = DateFields(third, second, first)
    month_first = DateFields(third, first, second)
    if first.isdigit() and len(first) == 4:
        year_first = DateFields(first, second, third)
        return {"day": year_first, "month": year_first}
    if first.isalpha():
        return {"day": month_first, "month": month_first}
    if second.isalpha():
        return {"day": day_first, "month": day_first}
    if separator == ".":
        return {"day": day_first}
    return {"day": day_first, "month": month_first}


def expand_year(year: str, first_year: int) -> int:
    """Return a year as a number, placing two digits in the hundred years from `first_year`.

    A year of other than two or four digits raises `ValueError`.
    """
    if len(year) == 4:
        return int(year)
    if len(year) == 2:
        return first_year + (int(year) - first_year) % 100
    raise ValueError(year)


def find_month(word: str) -> int | None:
    """Return the number of the month that a word in lower case names or abbreviates, or None."""
    for month, names in enumerate(_MONTH_NAMES, start=1):
        if word in names or word in (names[0][:3], names[0][:4]):
            return month
    return None


@lru_cache(maxsize=512)
def _parse_month(text: str) -> int:
    """Return a month's number from its digits or the start of its name, or raise `ValueError`.

    `text` is in lower case, and may be in any of the main western European languages: "mar" and
    "märz" give 3. A start that fits two months is refused, as "jui" is in French. Digits are not
    checked to be from 1 to 12.
    """
    months = [
        month
        for month, names in enumerate(_MONTH_NAMES, start=1)
        if any(name.startswith(text) for name in names)
    ]
    return months[0] if len(months) == 1 else int(text)


def parse_numeric_date(text: str) -> float | None:
    """Return the days since 1970 of a date that is written as one number, or else None.

    The count of digits decides the format: 5 is a spreadsheet's count of days, 8 is YYYYMMDD, 9 or
    10 is Unix time in seconds, and 12 or 13 is Unix time in milliseconds.
    """
    number = _NUMERIC_DATE.fullmatch(text)
    if not number:
        return None
    value = float(text.replace(",", "."))
    n_whole_digits = len(number[1])
    match n_whole_digits:
        case 5:
            return value - SERIAL_OF_1970
        case 8:
            return parse_date(f"{text[:4]}-{text[4:6]}-{text[6:8]}").get("day")
        case 9 | 10:
            return value / SECONDS_PER_DAY
        case 12 | 13:
            return value / _MILLISECONDS_PER_DAY
    return None
