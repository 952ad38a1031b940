"""Columns of dates: which of day and month comes first, and which century two digits mean."""

from collections.abc import Iterable

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearshot.data.cells import as_text
from nearshot.data.date_spellings import (
    USUAL_FIRST_YEAR,
    counted_day,
    full_year,
    parsed,
    readings,
)
from nearshot.data.gaps import Gaps, mostly, with_gaps, without_marks
from nearshot.data.table import DateOrder, Table
from nearshot.errors import InputError
from nearshot.notices import ColumnNotice, notify
from nearshot.wording import Option, quote

_ORDERS: dict[str, DateOrder] = {"day-first": "day", "month-first": "month", "year-first": "year"}
_EITHER_WAY = r"^\s*(\d\d?)[-/](\d\d?)[-/](?:\d\d){1,2}\b"
_YEAR_FIRST = r"^(\d\d)[-/.](0[1-9]|1[0-2])[-/.](0[1-9]|[12]\d|3[01])\b"
_DOTTED = r"^(0?[1-9]|1[0-2])\.(\d\d?)\.(\d{4})"
_LATEST_MIDDLE_YEAR = 2044
"""Fixed, so that the same file is read the same on any day."""


class DateOrderDiffers(ColumnNotice):
    order: DateOrder
    usual: DateOrder
    option: Option
    says = (
        "{source:prefix}column {column:quote} is read with the {order} first, as this file "
        "suggests, but the examples had the {usual} first. To settle a doubt, pass {option}."
    )


class DateOrderGuessed(ColumnNotice):
    text: str
    says = (
        "{source:prefix}in column {column:quote}, day and month cannot be told apart, so "
        "{text:quote} is read day first. If the month is first, pass {option}."
    )
    option = Option("dates", "month-first")


class YearCouldBeFirst(ColumnNotice):
    text: str
    says = (
        "{source:prefix}in column {column:quote}, {text:quote} is read with the year last. If it "
        "is first, pass {option}."
    )
    option = Option("dates", "year-first")


class DateOrderProven(ColumnNotice):
    order: DateOrder
    says = "{source:prefix}column {column:quote} can only have the {order} first, so it is read so."


class CenturyGuessed(ColumnNotice):
    earliest: int
    latest: int
    says = (
        "{source:prefix}in column {column:quote}, years of two digits are read as {earliest} to "
        "{latest}. Years of four digits leave no doubt."
    )


class NumbersAreDates(ColumnNotice):
    text: str
    date: str
    says = "{source:prefix}in column {column:quote}, numbers are read as dates: {text} is {date}."


def order_from(setting: str | None) -> DateOrder | None:
    if setting is not None and setting not in _ORDERS:
        raise InputError(
            Option("dates", in_python="dates"),
            f" must be day-first, month-first or year-first, not {quote(setting)}.",
        )
    return _ORDERS.get(setting or "")


def respelled(texts: pl.Series, order: DateOrder | None) -> pl.Series:
    """Rare orders in a spelling that allows them: alone, 1.9.2024 and 24/09/01 are day first."""
    if order == "year":
        texts = texts.str.replace(_YEAR_FIRST, "20${1}-${2}-${3}")
        return texts.str.replace(r"^20(69|[7-9]\d)-", "19${1}-")
    if order == "month" or texts.str.contains(r"^(?:0?\d|1[0-2])\.(?:1[3-9]|[23]\d)\.\d{4}").any():
        return texts.str.replace(_DOTTED, "${1}/${2}/${3}")
    return texts


def could_have_year_first(texts: pl.Series) -> bool:
    return texts.str.contains(_YEAR_FIRST).all() and bool(texts.count())


def holds_dates(texts: pl.Series) -> bool:
    """Months alone count only if all are, since 2011-12 may be a season. Serials may join in."""

    def is_day(text: str) -> bool:
        return bool(readings(text) and (spelling := parsed(text)) and spelling.has_day)

    spellings = without_marks(texts).unique()
    if spellings.is_empty() or not spellings.str.contains(r"\d").any():
        return False
    if all(map(readings, spellings)):
        return True
    is_serial = texts.str.contains(r"^[1-7]\d{4}(?:[.,]\d+)?$")
    spelt = without_marks(texts.filter(~is_serial))
    return mostly(spelt, is_day) and len(spelt) >= 0.1 * len(texts)


def date_order_of(texts: Iterable[str]) -> DateOrder | None:
    """The order that these spellings prove, if they prove exactly one."""
    proven = {next(iter(found)) for text in texts if len(found := readings(text)) == 1}
    return proven.pop() if len(proven) == 1 else None


def order_shown(table: Table) -> DateOrder | None:
    """The order that a file's columns prove between them, if they agree."""
    proven = set()
    has_any = table.frame.select(pl.col(pl.String).str.contains(_EITHER_WAY).any())
    for name in (flag.name for flag in has_any if flag[0]):
        column = table.columns[name]
        if not could_have_year_first(texts := column.filter(column.str.contains(_EITHER_WAY))):
            proven.add(date_order_of(texts.unique()))
    proven.discard(None)
    return proven.pop() if len(proven) == 1 else None


def first_year_of(texts: Iterable[str]) -> int:
    """The start of the hundred years that keep these dates closest together."""
    years = [spelling.year for text in texts if readings(text) and (spelling := parsed(text))]
    if full := sorted(int(year) for year in years if len(year) == 4):
        return full[len(full) // 2] - 50
    if not years:
        return USUAL_FIRST_YEAR
    short = np.unique(list(map(int, years)))
    gaps = np.diff(short, append=short[0] + 100)
    start = int(short[gaps.argmax()] + (gaps.max() + 1) // 2)
    middle = sorted(full_year(year, start) for year in years)[len(years) // 2]
    return start + (_LATEST_MIDDLE_YEAR - middle) // 100 * 100


def read_dates(
    table: Table,
    name: str,
    usual_order: DateOrder | None,
    first_year: int = USUAL_FIRST_YEAR,
    gaps: Gaps = "marks",
) -> NDArray[np.float64]:
    """One column as days since 1970, with NaN for missing cells.

    `usual_order` is the examples', if they showed one.
    """
    column = table.columns[name]
    if column.dtype in (pl.Date, pl.Datetime):
        local = column.dt.replace_time_zone(None) if column.dtype == pl.Datetime else column
        return local.dt.epoch("us").cast(pl.Float64).to_numpy() / 86_400e6
    texts = respelled(as_text(column), "year" if usual_order == "year" else table.date_order)
    spellings = texts.drop_nulls().unique(maintain_order=True).to_list()
    spelt = {text: found for text in spellings if (found := readings(text, first_year))}
    order = _order(table, name, spelt, usual_order)
    _report_century(table, name, spelt, first_year)
    days = {text: found.get(order, next(iter(found.values()))) for text, found in spelt.items()}
    if counted := {text: day for text in spellings if (day := counted_day(text)) is not None}:
        text = next(iter(counted))
        date = np.datetime64(int(np.floor(counted[text])), "D")
        notify(NumbersAreDates(table.source, name, text, str(date)))
    remedy = "Write it like 2024-03-31, or empty the cell."
    return with_gaps(table, texts, days | counted, "date", gaps, remedy)


def _order(
    table: Table, name: str, spelt: dict[str, dict[DateOrder, float]], usual: DateOrder | None
) -> DateOrder:
    doubtful = [text for text, found in spelt.items() if len(set(found.values())) > 1]
    # Within one file the column is the best witness; a frame may be any batch of a larger one.
    proven = date_order_of(spelt) if table.source or not usual else None
    told, usual = (None if one == "year" else one for one in (table.date_order, usual))
    order = proven or told or usual
    if doubtful and not order:
        notify(DateOrderGuessed(table.source, name, min(doubtful)))
    elif doubtful and proven and told not in (None, proven):
        notify(DateOrderProven(table.source, name, proven))
    elif order and usual and order != usual and (proven or doubtful):
        notify(
            DateOrderDiffers(table.source, name, order, usual, Option("dates", f"{usual}-first"))
        )
    return order or "day"


def doubt_year(table: Table, texts: pl.Series) -> None:
    """Years take fewer values than days do."""
    if table.date_order is None and could_have_year_first(texts := without_marks(texts)):
        firsts, lasts = (texts.str.extract(_YEAR_FIRST, place).n_unique() for place in (1, 3))
        if firsts < lasts:
            notify(YearCouldBeFirst(table.source, texts.name, texts[0]))


def _report_century(table: Table, name: str, texts: Iterable[str], first_year: int) -> None:
    short = {spelling.year for text in texts if (spelling := parsed(text))}
    years = sorted(full_year(year, first_year) for year in short if len(year) == 2)
    if years and not 2000 <= years[0] <= years[-1] <= _LATEST_MIDDLE_YEAR:
        notify(CenturyGuessed(table.source, name, years[0], years[-1]))
