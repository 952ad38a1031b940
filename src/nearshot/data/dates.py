"""Columns of dates: which of day and month comes first, and which century two digits mean.

`nearshot.data.date_spellings` parses each cell. A spelling "proves" an order if it is a valid date
under that order alone, as 31/3/24 is only with the day first.
"""

from collections.abc import Iterable

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearshot.data.cells import as_text
from nearshot.data.date_spellings import (
    DEFAULT_FIRST_YEAR,
    expand_year,
    parse_date,
    parse_numeric_date,
    split_date,
)
from nearshot.data.gaps import GapTolerance, drop_missing_marks, is_mostly_parseable, look_up_values
from nearshot.data.table import DateOrder, Table
from nearshot.errors import InputError
from nearshot.notices import ColumnNotice, notify
from nearshot.wording import Option, quote

_ORDER_BY_OPTION: dict[str, DateOrder] = {
    "day-first": "day",
    "month-first": "month",
    "year-first": "year",
}
_LATEST_LIKELY_YEAR = 2044
"""The latest that the median of a column's two-digit years is taken to be.

It is fixed, so that the same file is read the same on any day.
"""
_EARLIEST_LIKELY_YEAR = 2000
"""Two-digit years that are read as earlier than this get a notice."""
_MIN_SPELLED_SHARE = 0.1
"""The share of a column that must be written as dates for serial numbers in it to be dates too."""
_MICROSECONDS_PER_DAY = 86_400e6

_DIGIT = r"\d"
_DAY_OR_MONTH_FIRST = r"^\s*(\d\d?)[-/](\d\d?)[-/](?:\d\d){1,2}\b"
"""A date whose layout allows either the day or the month first: "1/3/24" or "31-03-2024"."""
_SHORT_YEAR_FIRST = r"^(\d\d)[-/.](0[1-9]|1[0-2])[-/.](0[1-9]|[12]\d|3[01])\b"
"""A date that could start with a two-digit year: "24/09/01". Its groups are year, month and day."""
_YEAR_2069_TO_2099 = r"^20(69|[7-9]\d)-"
"""A leading year, such as "2075-", whose last two digits POSIX places in the 1900s."""
_DOTTED_MONTH_FIRST = r"^(0?[1-9]|1[0-2])\.(\d\d?)\.(\d{4})"
"""A date with dots that could have the month first: "1.9.2024"."""
_DOTTED_ONLY_MONTH_FIRST = r"^(?:0?\d|1[0-2])\.(?:1[3-9]|[23]\d)\.\d{4}"
"""A date with dots whose second field is too large to be a month: "3.31.2024"."""
_SERIAL_NUMBER = r"^[1-7]\d{4}(?:[.,]\d+)?$"
"""A number that could be a spreadsheet's count of days: "45292" or "45292.5"."""


class DateOrderDiffers(ColumnNotice):
    """A notice that a column's day and month are read in another order than the examples' were."""

    order: DateOrder
    examples_order: DateOrder
    option: Option
    says = (
        "{source:prefix}column {column:quote} is read with the {order} first, as this file "
        "suggests, but the examples had the {examples_order} first. To settle a doubt, pass "
        "{option}."
    )


class DateOrderAssumed(ColumnNotice):
    """A notice that nothing shows the order of day and month, so the day is taken to be first."""

    text: str
    says = (
        "{source:prefix}in column {column:quote}, day and month cannot be told apart, so "
        "{text:quote} is read day first. If the month is first, pass {option}."
    )
    option = Option("dates", "month-first")


class YearCouldBeFirst(ColumnNotice):
    """A notice that dates such as 24/09/01 are read with the year last, though it looks first."""

    text: str
    says = (
        "{source:prefix}in column {column:quote}, {text:quote} is read with the year last. If it "
        "is first, pass {option}."
    )
    option = Option("dates", "year-first")


class DateOrderProven(ColumnNotice):
    """A notice that a column's own cells overrule the order that the user or the file gave."""

    order: DateOrder
    says = "{source:prefix}column {column:quote} can only have the {order} first, so it is read so."
    severity = "routine"


class CenturyAssumed(ColumnNotice):
    """A notice that two-digit years are read as years that the user may not expect."""

    earliest: int
    latest: int
    says = (
        "{source:prefix}in column {column:quote}, years of two digits are read as {earliest} to "
        "{latest}. Years of four digits leave no doubt."
    )


class NumbersAreDates(ColumnNotice):
    """A notice that numbers in a column of dates, such as 45292, are read as dates."""

    text: str
    date: str
    says = "{source:prefix}in column {column:quote}, numbers are read as dates: {text} is {date}."


def parse_date_order(setting: str | None) -> DateOrder | None:
    """Return the date order that the `dates` option names, such as "day" for "day-first".

    An unset option gives None, and an unknown value raises an `InputError`.
    """
    if setting is None:
        return None
    if setting not in _ORDER_BY_OPTION:
        raise InputError(
            Option("dates", python_text="dates"),
            f" must be day-first, month-first or year-first, not {quote(setting)}.",
        )
    return _ORDER_BY_OPTION[setting]


def respell_rare_orders(texts: pl.Series, order: DateOrder | None) -> pl.Series:
    """Rewrite year-first dates, and month-first dates with dots, so that they parse as such.

    On their own, 24/09/01 and 1.9.2024 are read day first. If `order` is "year", only the former
    changes, to 2024-09-01. Otherwise, if it is "month" or some cell such as 3.31.2024 shows as
    much, the latter becomes 1/9/2024.
    """
    if order == "year":
        texts = texts.str.replace(_SHORT_YEAR_FIRST, "20${1}-${2}-${3}")
        return texts.str.replace(_YEAR_2069_TO_2099, "19${1}-")
    if order == "month" or texts.str.contains(_DOTTED_ONLY_MONTH_FIRST).any():
        return texts.str.replace(_DOTTED_MONTH_FIRST, "${1}/${2}/${3}")
    return texts


def holds_dates(texts: pl.Series) -> bool:
    """Return whether a column of text is dates, allowing for missing values and a few stray cells.

    A month with no day counts as a date only if all cells but signs such as NA are dates, since
    2011-12 may be a sports season. A spreadsheet's counts of days, such as 45292, may be mixed in
    with the written dates.
    """
    spellings = drop_missing_marks(texts).unique()
    if spellings.is_empty() or not spellings.str.contains(_DIGIT).any():
        return False
    if all(map(parse_date, spellings)):
        return True
    is_serial = texts.str.contains(_SERIAL_NUMBER)
    non_serials = drop_missing_marks(texts.filter(~is_serial))
    has_enough = len(non_serials) >= _MIN_SPELLED_SHARE * len(texts)
    return has_enough and is_mostly_parseable(non_serials, _is_date_with_day)


def _is_date_with_day(text: str) -> bool:
    """Return whether a text is a valid date that names a day, and not just a month."""
    if not parse_date(text):
        return False
    spelling = split_date(text)
    return spelling is not None and spelling.has_day


def infer_date_order(texts: Iterable[str]) -> DateOrder | None:
    """Return "day" or "month", whichever must come first in these dates, or None if unclear.

    The evidence is the dates that are valid in only one order, such as 31/3/24, or 1.3.2024, since
    dots mean day first. It is unclear if there are none, or if they disagree.
    """
    proven_orders: set[DateOrder] = set()
    for text in texts:
        days_by_order = parse_date(text)
        if len(days_by_order) == 1:
            proven_orders.update(days_by_order)
    return proven_orders.pop() if len(proven_orders) == 1 else None


def infer_table_date_order(table: Table) -> DateOrder | None:
    """Return "day" or "month", whichever must come first in the dates of a table's text columns.

    The evidence is the dates with "/" or "-" that are valid in only one order, such as 31/3/24. The
    result is None if no column has such evidence, or if columns disagree. A column that could be
    YY/MM/DD is ignored.
    """
    proven_orders = set()
    has_dates = table.frame.select(pl.col(pl.String).str.contains(_DAY_OR_MONTH_FIRST).any())
    for name in (flag.name for flag in has_dates if flag[0]):
        column = table.columns[name]
        texts = column.filter(column.str.contains(_DAY_OR_MONTH_FIRST))
        if not _could_have_year_first(texts):
            proven_orders.add(infer_date_order(texts.unique()))
    proven_orders.discard(None)
    return proven_orders.pop() if len(proven_orders) == 1 else None


def _could_have_year_first(texts: pl.Series) -> bool:
    """Return whether there are filled cells, and each could be a date in the form YY/MM/DD."""
    return texts.str.contains(_SHORT_YEAR_FIRST).all() and bool(texts.count())


def warn_if_year_looks_first(table: Table, texts: pl.Series) -> None:
    """Warn the user if the dates `texts`, a column of `table`, look like YY/MM/DD.

    They do if all fit that form and their first field takes fewer values than their last, as years
    take fewer than days. Nothing is said if the user or the file has already settled the order of
    the table's dates.
    """
    if table.date_order is not None:
        return
    texts = drop_missing_marks(texts)
    if not _could_have_year_first(texts):
        return
    n_first_values = texts.str.extract(_SHORT_YEAR_FIRST, group_index=1).n_unique()
    n_last_values = texts.str.extract(_SHORT_YEAR_FIRST, group_index=3).n_unique()
    if n_first_values < n_last_values:
        notify(YearCouldBeFirst(table.source, texts.name, texts[0]))


def infer_first_year(texts: Iterable[str]) -> int:
    """Return the start of the hundred years in which to place these dates' two-digit years.

    If some years in `texts` have four digits, the span is centred on their median. Otherwise it
    keeps the years closest together, with their median from 1945 to 2044. With no valid date, the
    result is 1969.
    """
    years = [spelling.year for text in texts if parse_date(text) and (spelling := split_date(text))]
    if not years:
        return DEFAULT_FIRST_YEAR
    full_years = sorted(int(year) for year in years if len(year) == 4)
    if full_years:
        return full_years[len(full_years) // 2] - 50

    # Two-digit years lie on a circle, which is cut in the middle of the widest gap between them.
    short_years = np.unique(list(map(int, years)))
    intervals = np.diff(short_years, append=short_years[0] + 100)
    start = int(short_years[intervals.argmax()] + (intervals.max() + 1) // 2)
    # The span then moves on by as many whole centuries as leave its median a likely year.
    median = sorted(expand_year(year, start) for year in years)[len(years) // 2]
    n_centuries = (_LATEST_LIKELY_YEAR - median) // 100
    return start + n_centuries * 100


def read_dates(
    table: Table,
    name: str,
    examples_order: DateOrder | None,
    first_year: int = DEFAULT_FIRST_YEAR,
    gaps: GapTolerance = "marks",
) -> NDArray[np.float64]:
    """Return the column `name` as days since 1970, with NaN for missing cells.

    `examples_order` says whether the day, month or year came first in the training examples, if
    known, though this table's own evidence may overrule day or month. Two-digit years are placed in
    the hundred years from `first_year`. `gaps` says which cells that are not dates count as
    missing: signs such as NA ("marks"), also text with no digit ("words"), or any ("slips"). Any
    other raises an `InputError`. The user is told of assumptions.
    """
    column = table.columns[name]
    if column.dtype in (pl.Date, pl.Datetime):
        local = column.dt.replace_time_zone(None) if column.dtype == pl.Datetime else column
        return local.dt.epoch("us").cast(pl.Float64).to_numpy() / _MICROSECONDS_PER_DAY

    stated_order: DateOrder | None = "year" if examples_order == "year" else table.date_order
    texts = respell_rare_orders(as_text(column), stated_order)
    spellings = texts.drop_nulls().unique(maintain_order=True).to_list()
    readings_by_text = {
        text: days_by_order for text in spellings if (days_by_order := parse_date(text, first_year))
    }
    order = _choose_order(table, name, readings_by_text, examples_order)
    _warn_of_unlikely_century(table, name, readings_by_text, first_year)

    days_by_text = {}
    for text, days_by_order in readings_by_text.items():
        # A date that is invalid in the chosen order is read in the other.
        fallback = next(iter(days_by_order.values()))
        days_by_text[text] = days_by_order.get(order, fallback)
    days_by_text |= _read_numeric_dates(table, name, spellings)
    remedy = "Write it like 2024-03-31, or empty the cell."
    return look_up_values(table, texts, days_by_text, gaps, kind="date", remedy=remedy)


def _choose_order(
    table: Table,
    name: str,
    readings_by_text: dict[str, dict[DateOrder, float]],
    examples_order: DateOrder | None,
) -> DateOrder:
    """Return "day" or "month", whichever to read first in the column `name`, and report any doubt.

    `readings_by_text` holds each distinct date's value under each order in which it is valid. The
    order is the first that is known of: the one shown by dates such as 31/3/24, the table's, the
    training examples' (`examples_order`), and day first. For a table that is not from a file, the
    column's own dates count only if `examples_order` is None, so that all batches are read alike.
    """
    ambiguous = [text for text, days in readings_by_text.items() if len(set(days.values())) > 1]
    # A file's column is the best evidence of its own order. But a frame may be any batch of a
    # larger one, and must be read as the other batches are.
    trusts_cells = bool(table.source) or not examples_order
    proven_order = infer_date_order(readings_by_text) if trusts_cells else None
    # Year-first dates have been respelled, and say nothing about the others.
    table_order = None if table.date_order == "year" else table.date_order
    if examples_order == "year":
        examples_order = None

    order = proven_order or table_order or examples_order
    if order is None:
        if ambiguous:
            notify(DateOrderAssumed(table.source, name, min(ambiguous)))
        return "day"
    if ambiguous and proven_order and table_order not in (None, proven_order):
        notify(DateOrderProven(table.source, name, proven_order))
    elif examples_order and order != examples_order and (proven_order or ambiguous):
        option = Option("dates", f"{examples_order}-first")
        notify(DateOrderDiffers(table.source, name, order, examples_order, option))
    return order


def _warn_of_unlikely_century(
    table: Table, name: str, texts: Iterable[str], first_year: int
) -> None:
    """Give a notice if any two-digit year in the column `name` is read as outside 2000 to 2044.

    `texts` are the column's dates, and such years are placed in the century from `first_year`.
    """
    written_years = {spelling.year for text in texts if (spelling := split_date(text))}
    years = sorted(expand_year(year, first_year) for year in written_years if len(year) == 2)
    if years and (years[0] < _EARLIEST_LIKELY_YEAR or years[-1] > _LATEST_LIKELY_YEAR):
        notify(CenturyAssumed(table.source, name, years[0], years[-1]))


def _read_numeric_dates(table: Table, name: str, spellings: Iterable[str]) -> dict[str, float]:
    """Map each text in `spellings` that is a date written as one number to its days since 1970.

    `spellings` are the distinct cells of the column `name`, and such a date is 45292 or 20240331.
    If there are any, a notice shows the user how the first is read.
    """
    days_by_text = {
        text: days for text in spellings if (days := parse_numeric_date(text)) is not None
    }
    if days_by_text:
        text, days = next(iter(days_by_text.items()))
        date = np.datetime64(int(np.floor(days)), "D")
        notify(NumbersAreDates(table.source, name, text, str(date)))
    return days_by_text
