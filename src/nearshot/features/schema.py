"""Deciding from the examples what kind each column is, and which to leave out."""

import re
from collections import Counter
from collections.abc import Collection

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearshot.data import dates, numbers
from nearshot.data.cells import as_text, first_alike, plain
from nearshot.data.numbers import holds_numbers, mostly
from nearshot.data.table import Table
from nearshot.errors import InputError
from nearshot.features.columns import (
    CYCLE_DAYS,
    CategoryColumn,
    Column,
    DateColumn,
    EncodedColumn,
    NumberColumn,
)
from nearshot.notices import ColumnNotice, Notice, notify
from nearshot.wording import Option, quote

IGNORE = Option("ignore", in_python="drop")
_MOST_LEVELS = 256
_ID_NAME = re.compile(
    r"(.*[\s_.-])?(id|uuid|guid|key|no|nr)|id[\s_.-].*|(row|record|case|line|serial)[\s_.-]*(no|num|number)?"
    r"|index|idx|no\.|nr\.|#|unnamed.*|rownames?|rowid|(?-i:.*[a-z]I[dD])",
    re.IGNORECASE,
)
_MEASURE_WORD = re.compile(
    r"(year|dos(ag)?e|age|day|week|month|hour|minute|second|time|size|count|level|rank|step|amount"
    r"|temp(erature)?|concentration|length|width|height|weight|depth|distance|duration|speed|price"
    r"|score|[mk]g|ml|[mck]m)s?",
    re.IGNORECASE,
)


class ConstantColumns(Notice):
    source: str
    columns: list[str]
    says = "{source:prefix}left out, as constant or empty in the examples: {columns:list}."


class IdColumns(Notice):
    source: str
    columns: list[str]
    says = (
        "{source:prefix}left out, as an ID or row number: {columns:list}. To use one, pass "
        "{option}."
    )
    option = Option("keep", "COLUMN")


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


class DateOrderGuessed(ColumnNotice):
    text: str
    says = (
        "{source:prefix}in column {column:quote}, day and month cannot be told apart, so "
        "{text:quote} is read day first. Dates like 2024-03-31 leave no doubt."
    )


def infer_columns(
    table: Table, *, keep: Collection[str], encode_text: bool
) -> tuple[Column, ...] | None:
    """The columns that become features. Named ones are sorted, so their order cannot matter."""
    if table.matrix is not None:
        return None
    if table.form in ("texts", "images"):
        if not encode_text:
            raise InputError(f"{table.form.capitalize()} need an encoder, but it is 'none'.")
        name = table.frame.columns[0]
        return (EncodedColumn(kind="text" if table.form == "texts" else "image", name=name),)

    named = table.form == "named"
    kept = {table.require(name) for name in keep}
    names = sorted(table.frame.columns) if named else table.frame.columns
    constant = [n for n in names if named and n not in kept and _is_constant(table.frame[n])]
    names = [name for name in names if name not in constant]
    if named:
        names = without_ids(table, names, kept)
    if constant:
        notify(ConstantColumns(table.source, constant))
    return tuple(_infer(table, name, len(names) == 1, encode_text) for name in names)


def without_ids(table: Table, names: list[str], keep: Collection[str]) -> list[str]:
    ids = [n for n in names if n not in keep and _is_id(table.frame[n], len(names) == 1)]
    if ids:
        notify(IdColumns(table.source, ids))
    return [name for name in names if name not in ids]


def _is_constant(column: pl.Series) -> bool:
    if column.dtype.is_float():
        return column.fill_nan(None).n_unique() <= 1 and not column.is_infinite().any()
    return (column if column.dtype.is_integer() else as_text(column)).n_unique() <= 1


def _is_id(column: pl.Series, alone: bool) -> bool:
    if column.dtype.is_temporal() or (column.dtype.is_float() and (column % 1 > 0).any()):
        return False
    texts = as_text(column).drop_nulls()
    if texts.n_unique() < 0.9 * len(column):
        return False
    if _ID_NAME.fullmatch(column.name):
        return not texts.str.contains(r"\s\S+\s|^-?\d*[.,]\d+$").any()
    if alone or len(column) < 10 or _names_a_measure(column.name):
        return False
    if texts.str.contains(r"^\d{1,18}$").all():
        values = texts.cast(pl.Int64).unique().to_numpy()
        return _are_serial(np.sort(values), len(texts)) and not 1800 < values.min() < 2100
    is_code = texts.str.contains(r"^[^\s\d]\S*\d\S*$|^[0-9a-f-]{8,}$").all()
    return is_code and not holds_numbers(column) and not mostly(texts, dates.readings)


def _names_a_measure(name: str) -> bool:
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)
    return bool(re.fullmatch("[xtk]", name, re.I)) or any(map(_MEASURE_WORD.fullmatch, words))


def _are_serial(distinct: NDArray[np.int64], n_rows: int) -> bool:
    """Whether they count up by one, or are so close that measurements would have repeated."""
    gaps = np.diff(distinct)
    if (gaps == gaps[0]).all():
        return bool(gaps[0] == 1)
    return len(distinct) == n_rows and n_rows**2 / 2 > 6 * int(np.ptp(distinct))


def _infer(table: Table, name: str, alone: bool, encode_text: bool) -> Column:
    column = table.frame[name]
    if column.dtype.is_nested():
        cause = f"{table.prefix}column {quote(name)} holds lists or records."
        raise InputError(f"{cause} Give each number a column, or leave it out with ", IGNORE, ".")
    if column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Duration, pl.Time):
        return NumberColumn(name=name)
    if column.dtype in (pl.Date, pl.Datetime):
        return _date_column(table, name, "day")
    texts = as_text(column)
    if column.dtype == pl.String:
        spellings = texts.drop_nulls().unique().to_list()
        if holds_numbers(column) or {text.casefold() for text in spellings} == set(numbers.TRUTHS):
            mark = numbers.decimal_mark_of(spellings) or table.decimal_mark
            percent = numbers.has_percent_signs(column)
            return NumberColumn(name=name, decimal_mark=mark, percent=percent)
        if mostly(texts.drop_nulls(), dates.readings):
            return _date_column(table, name, _date_order(table, name, spellings))
        unit = numbers.shared_unit(texts)
        if unit and holds_numbers(bare := numbers.without_unit(texts, unit)):
            notify(UnitFound(table.source, name, unit))
            mark = numbers.decimal_mark_of(bare.drop_nulls().unique()) or table.decimal_mark
            return NumberColumn(name=name, decimal_mark=mark, unit=unit)
        if encode_text and _is_free_text(texts.drop_nulls(), alone):
            return EncodedColumn(kind="text", name=name)
    return _category_column(table, texts)


def _category_column(table: Table, texts: pl.Series) -> CategoryColumn:
    name = texts.name
    tally: Counter[str] = Counter()
    for spelling, times in Counter(texts.fill_null("")).items():
        tally[plain(spelling)] += times
    counts = sorted(tally.items(), key=lambda r: (-r[1], r))
    if len(counts) > _MOST_LEVELS:
        notify(ManyCategories(table.source, name, len(counts), _MOST_LEVELS))
    levels = tuple(level for level, _ in counts[:_MOST_LEVELS])
    if alike := first_alike(levels):
        notify(SpelledAlike(table.source, name, alike, "categories"))
    return CategoryColumn(name=name, levels=levels)


def _is_free_text(texts: pl.Series, alone: bool) -> bool:
    if texts.is_empty():
        return False
    words = np.mean(texts.unique().str.count_matches(r"\S+").to_numpy())
    varied = texts.n_unique() > len(texts) / 2
    if words >= 5 or (alone and (varied or words >= 2)):
        return True
    return varied and (words >= 3 or texts.n_unique() > min(20, max(5, 0.8 * len(texts))))


def _date_order(table: Table, name: str, spellings: list[str]) -> dates.DateOrder:
    if order := dates.date_order_of(spellings):
        return order
    if ambiguous := [s for s in spellings if len(set(dates.readings(s).values())) > 1]:
        notify(DateOrderGuessed(table.source, name, min(ambiguous)))
    return "day"


def _date_column(table: Table, name: str, order: dates.DateOrder) -> DateColumn:
    days = dates.read_dates(table, name, order)
    days = days[~np.isnan(days)]
    cycles = tuple(
        cycle
        for cycle, length in CYCLE_DAYS.items()
        if days.size and np.ptp(days) > length and np.ptp(days % length) > 0
    )
    return DateColumn(name=name, order=order, cycles=cycles)
