"""Dates as people spell them: 2024-03-01, 1/3/24, 1.3.2024 14:05, 1 Mar 2024, March 1st, 2024."""

import re
from contextlib import suppress
from datetime import datetime, timedelta
from functools import lru_cache
from typing import NamedTuple

from nearshot.data.cells import plain
from nearshot.data.table import DateOrder
from nearshot.data.times import CLOCK, seconds_in

USUAL_FIRST_YEAR = 1969
"""POSIX's start of the hundred years that two digits can mean."""
SERIAL_OF_1970 = 25_569
"""Spreadsheets count days from the end of 1899."""

_EPOCH = datetime(1970, 1, 1)
_MONTHS = [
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
_CLOCK = re.compile(r"(?:^|(?<=\d)[t:_]|[\s,]+(?:(?:at|um|à|-)\s+)?)" + CLOCK)
_COMPACT = re.compile(r"^(\d{4})(\d\d)(\d\d)[t_ ](\d\d):?(\d\d):?(\d\d)")
_DOTTED_CLOCK = re.compile(r"(?<=[-/.]\d\d)(\d\d)? (\d\d?)\.([0-5]\d)(?:\.([0-5]\d))?(?!\d)")
_JOINTS = re.compile(
    r"[年月日년월일]|\b(?:of|de)\b|(?<=\d)(?:st|nd|rd|th|er)\b|(?<=\d)(?=[a-z]{3})|(?<=[a-z]{3})(?=\d)"
)
_WORD = r"[^\W\d_]{3,10}"
_DAY = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s+)?"
    rf"(\d{{1,4}}|{_WORD})([-/.,\s]+)(\d{{1,2}}|{_WORD})[-/.,\s]+(\d{{1,4}})"
)
_MONTH = re.compile(
    rf"(\d{{4}})[-/\s]+(\d\d?|{_WORD})|(?:(\d\d?)/|({_WORD})[-/.,\s]+)(\d{{4}}|(?<=[a-z]-)\d\d)"
)


class Spelling(NamedTuple):
    fields: dict[DateOrder, tuple[str, str, str]]
    """Year, month and day, under each order."""
    seconds: float = 0
    has_day: bool = True

    @property
    def year(self) -> str:
        return self.fields["day"][0]


@lru_cache(maxsize=2**16)
def parsed(text: str) -> Spelling | None:
    text, seconds = _COMPACT.sub(r"\1-\2-\3 \4:\5:\6", plain(text).casefold()), 0.0
    text = _DOTTED_CLOCK.sub(lambda m: f"{m[1] or ''} {m[2]}:{m[3]}:{m[4] or '00'}", text)
    if clock := _CLOCK.search(text):
        text, seconds = f"{text[: clock.start()]} {text[clock.end() :]}", seconds_in(clock)
    text = _JOINTS.sub(" ", text).strip(" .,")
    if month := _MONTH.fullmatch(text):
        parts = (month[1] or month[5], month[2] or month[3] or month[4], "1")
        return Spelling({"day": parts, "month": parts}, seconds, has_day=False)
    if not (match := _DAY.fullmatch(text)):
        return None
    first, separator, second, third = match.groups()
    fields: dict[DateOrder, tuple[str, str, str]]
    fields = {"day": (third, second, first), "month": (third, first, second)}
    if first.isdigit() and len(first) == 4:
        fields["day"] = fields["month"] = (first, second, third)
    elif first.isalpha() or second.isalpha():
        fields["day"] = fields["month"] = fields["month" if first.isalpha() else "day"]
    elif separator == ".":
        del fields["month"]
    return Spelling(fields, seconds)


def readings(text: str, first_year: int = USUAL_FIRST_YEAR) -> dict[DateOrder, float]:
    """Days since 1970 on the local clock, under each order that fits this spelling."""
    if len(text) > 100 or not (spelling := parsed(text)):
        return {}
    found = {}
    for order, (year, month, day) in spelling.fields.items():
        with suppress(ValueError, OverflowError):
            start = datetime(full_year(year, first_year), _month(month), int(day))
            moment = start + timedelta(seconds=spelling.seconds)
            found[order] = (moment - _EPOCH) / timedelta(days=1)
    return found


def full_year(year: str, first_year: int) -> int:
    if len(year) not in (2, 4):
        raise ValueError(year)
    return int(year) if len(year) == 4 else first_year + (int(year) - first_year) % 100


@lru_cache(maxsize=512)
def _month(word: str) -> int:
    named = (n for n, names in enumerate(_MONTHS, 1) if any(m.startswith(word) for m in names))
    return next(named, 0) or int(word)


def counted_day(text: str) -> float | None:
    """A date as a number: a spreadsheet's serial, 20240331, or Unix time in s or ms."""
    if not (match := re.fullmatch(r"([1-9][0-9]{4,12})(?:[.,][0-9]+)?", text)):
        return None
    value = float(text.replace(",", "."))
    match len(match[1]):
        case 5:
            return value - SERIAL_OF_1970
        case 8:
            return readings(f"{text[:4]}-{text[4:6]}-{text[6:8]}").get("day")
        case 9 | 10:
            return value / 86_400
        case 12 | 13:
            return value / 86_400_000
    return None
