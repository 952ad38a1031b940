"""What kind one column is, judged from its cells, and how a column of each kind is set up."""

from collections import Counter
from collections.abc import Callable

import numpy as np
import polars as pl

from nearshot.data import dates, lists, numbers, times
from nearshot.data.cells import as_text, first_alike, plain
from nearshot.data.gaps import Gaps, kind_option, mostly
from nearshot.data.table import Table
from nearshot.errors import InputError
from nearshot.features.columns import (
    CYCLE_DAYS,
    CategoryColumn,
    ChoicesColumn,
    Column,
    DateColumn,
    EncodedColumn,
    NumberColumn,
    TimeColumn,
)
from nearshot.notices import ColumnNotice, collected, notify
from nearshot.wording import Option, quote

ANY_KIND = Option("column", "NAME=KIND", "columns={name: kind}")
IGNORE = Option("ignore", in_python="drop")
_MOST_LEVELS = 256
_SERIALS = (10_000, 80_000)
"""The years 1927 to 2119."""


class SpelledAlike(ColumnNotice):
    names: tuple[str, str]
    kind: str
    says = (
        "{source:prefix}in column {column:quote}, {names:list} count as two {kind}. If they are "
        "one, spell them alike."
    )


class UnitFound(ColumnNotice):
    unit: str
    says = "{source:prefix}column {column:quote} is read as numbers, in {unit:quote}."


class ManyCategories(ColumnNotice):
    found: int
    kept: int
    says = (
        "{source:prefix}column {column:quote} has {found:,} categories. All but the {kept} most "
        "common count as one."
    )


class CouldBeChoices(ColumnNotice):
    text: str
    option: Option
    says = (
        "{source:prefix}in column {column:quote}, {text:quote} is read as a decimal. If it lists "
        "ticked options, pass {option}."
    )


class FiguresUnread(ColumnNotice):
    text: str
    kind: str
    says = (
        "{source:prefix}column {column:quote} looks like numbers, dates or times, as in "
        "{text:quote}, but is read as {kind}. Write them like 1234.5, 2024-03-31 or 14:05, or set "
        "its kind with {option}."
    )
    option = ANY_KIND


def kind_of(table: Table, name: str, *, alone: bool, encode_text: bool) -> str:
    column = table.columns[name]
    if column.dtype.is_numeric() or column.dtype == pl.Boolean:
        return "number"
    if (bare := table.bare_numbers(name)) is not None and np.isfinite(bare).any():
        return "number"
    if column.dtype.is_temporal():
        return "time" if column.dtype in (pl.Duration, pl.Time) else "date"
    texts = as_text(column).drop_nulls()
    spellings = texts.unique().to_list()
    # Numbers in a categorical column are codes, or it would not have been made one.
    is_coded = column.dtype in (pl.Categorical, pl.Enum)
    is_bare = not texts.cast(pl.Float64, strict=False).has_nulls()
    if column.dtype.is_nested() or (not is_bare and lists.are_choices(table, spellings)):
        return _nested_kind(table, column) if column.dtype.is_nested() else "choices"
    if not is_bare and dates.holds_dates(dates.respelled(texts, table.date_order)):
        return "date"
    if not is_coded and _holds_amounts(texts, spellings):
        return "number"
    if mostly(texts, times.readings):
        return "time"
    is_text = encode_text and _is_free_text(texts, alone) and not (is_coded and is_bare)
    if is_text or (not is_coded and len(spellings) > max(10, len(texts) / 2)):
        warn_of_figures(table, texts, "sentences" if is_text else "categories")
    return "text" if is_text else "category"


def warn_of_figures(table: Table, texts: pl.Series, kind: str) -> None:
    """If most cells start or end with a figure, and have few words."""
    is_figure = (
        texts.str.contains(r"^\W*\w{0,3}\W*\d|\d\W*$")
        & (texts.str.count_matches(r"\p{L}") <= 3 * texts.str.count_matches(r"\d"))
        & (texts.str.len_chars() <= 60)
    )
    if 2 * is_figure.sum() > len(texts):
        notify(FiguresUnread(table.source, texts.name, texts.filter(is_figure)[0], kind))


def _nested_kind(table: Table, column: pl.Series) -> str:
    inner = column.dtype.inner if isinstance(column.dtype, pl.List) else pl.Float64()
    if inner in (pl.String, pl.Categorical, pl.Enum, pl.Null) or inner.is_integer():
        return "choices"
    cause = f"{table.prefix}column {quote(column.name)} holds lists or records."
    raise InputError(f"{cause} Give each number a column, or leave it out with ", IGNORE, ".")


def _holds_amounts(texts: pl.Series, spellings: list[str]) -> bool:
    if numbers.holds_numbers(texts) or {text.casefold() for text in spellings} == set(
        numbers.TRUTHS
    ):
        return True
    return _unit(texts) != ""


def _unit(texts: pl.Series) -> str:
    unit = numbers.shared_unit(texts)
    return unit if unit and numbers.holds_numbers(numbers.without_unit(texts, unit)) else ""


def _is_free_text(texts: pl.Series, alone: bool) -> bool:
    if texts.is_empty():
        return False
    words = np.mean(texts.unique().str.count_matches(r"\S+").to_numpy())
    varied = texts.n_unique() > len(texts) / 2
    if words >= 5 or (alone and (varied or words >= 2)):
        return True
    return varied and (words >= 3 or texts.n_unique() > min(20, max(5, 0.8 * len(texts))))


def _number(table: Table, name: str, gaps: Gaps) -> NumberColumn:
    column, own = table.columns[name], NumberColumn(name=name, gaps=gaps)
    if table.decimal_mark and table.bare_numbers(name) is not None:
        own = own.model_copy(update={"decimal_mark": table.decimal_mark})
    elif not column.dtype.is_numeric() and column.dtype != pl.Boolean:
        own = _dressed_number(table, as_text(column), own)
    with collected():
        values = own.read(table)
    values = values[~np.isnan(values)]
    serials = bool(values.size and _SERIALS[0] <= values.min() and values.max() <= _SERIALS[1])
    return own.model_copy(update={"serials": True}) if serials else own


def _dressed_number(table: Table, texts: pl.Series, bare: NumberColumn) -> NumberColumn:
    unit = "" if numbers.holds_numbers(texts) else _unit(texts)
    if unit:
        notify(UnitFound(table.source, texts.name, unit))
        texts = numbers.without_unit(texts, unit)
    spellings = texts.drop_nulls().unique(maintain_order=True).to_list()
    mark = numbers.decimal_mark_of(spellings) or table.decimal_mark
    is_dressed = table.bare_numbers(texts.name) is None
    if not mark and is_dressed and numbers.points_mark_thousands(spellings):
        mark = ","
        numbers.report_guess(table, texts, spellings, mark)
    if is_dressed and lists.could_be_pairs(spellings):
        pair = next(text for text in spellings if "," in text)
        notify(CouldBeChoices(table.source, texts.name, pair, kind_option(texts.name, "choices")))
    found = {
        "decimal_mark": mark,
        "percent": numbers.has_percent_signs(texts),
        "unit": unit,
        "credit_sign": numbers.credit_sign(table, texts),
        "grouped": is_dressed and numbers.groups_digits(spellings),
    }
    return bare.model_copy(update=found)


def _date(table: Table, name: str, gaps: Gaps) -> DateColumn:
    spellings = []
    if not (column := table.columns[name]).dtype.is_temporal():
        dates.doubt_year(table, texts := as_text(column).drop_nulls())
        spellings = dates.respelled(texts, table.date_order).unique().to_list()
    order, first_year = dates.date_order_of(spellings), dates.first_year_of(spellings)
    order = "year" if table.date_order == "year" else order or table.date_order
    return _with_cycles(table, DateColumn(name=name, order=order, first_year=first_year, gaps=gaps))


def _with_cycles(table: Table, column: DateColumn) -> DateColumn:
    with collected():
        days = column.read(table)[:, 0]
    days = days[~np.isnan(days)]
    cycles = tuple(
        cycle
        for cycle, length in CYCLE_DAYS.items()
        if days.size and np.ptp(days) > length and np.ptp(days % length) > 0
    )
    return column.model_copy(update={"cycles": cycles})


def _category(table: Table, name: str, gaps: Gaps) -> CategoryColumn:
    tally: Counter[str] = Counter()
    for spelling, rows in Counter(as_text(table.columns[name]).fill_null("")).items():
        tally[plain(spelling)] += rows
    return CategoryColumn(name=name, levels=_levels(table, name, tally))


def _choices(table: Table, name: str, gaps: Gaps) -> ChoicesColumn:
    cells = Counter(as_text(table.columns[name]).drop_nulls())
    present = (mark for mark in lists.SEPARATORS if any(mark in cell for cell in cells))
    separator = lists.separator_of(cells) or next(present, lists.BRACKETS)
    tally: Counter[str] = Counter()
    for cell, rows in cells.items():
        tally.update(dict.fromkeys(lists.options_in(cell, separator), rows))
    return ChoicesColumn(name=name, separator=separator, levels=_levels(table, name, tally))


def _levels(table: Table, name: str, tally: Counter[str]) -> tuple[str, ...]:
    if len(tally) > _MOST_LEVELS:
        notify(ManyCategories(table.source, name, len(tally), _MOST_LEVELS))
    levels = tuple(sorted(tally, key=lambda level: (-tally[level], level))[:_MOST_LEVELS])
    if alike := first_alike(levels):
        notify(SpelledAlike(table.source, name, alike, "categories"))
    return levels


def _time(table: Table, name: str, gaps: Gaps) -> TimeColumn:
    with collected():
        times.read_times(table, name, gaps)
    return TimeColumn(name=name, gaps=gaps, minutes_first=times.has_minutes_first(table, name))


def narrowed(column: Column, table: Table) -> Column:
    """For some of its rows, which may be too few to show how it is spelled."""
    if isinstance(column, CategoryColumn):
        return _category(table, column.name, "words")
    return _with_cycles(table, column) if isinstance(column, DateColumn) else column


KINDS: dict[str, Callable[[Table, str, Gaps], Column]] = {
    "number": _number,
    "date": _date,
    "time": _time,
    "category": _category,
    "choices": _choices,
    "text": lambda _, name, gaps: EncodedColumn(kind="text", name=name),
}
