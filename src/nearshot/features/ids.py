"""Columns that name or number the rows, and so say nothing of new ones."""

import re
from collections.abc import Collection

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearshot.data import times
from nearshot.data.cells import as_text
from nearshot.data.dates import holds_dates
from nearshot.data.gaps import mostly
from nearshot.data.numbers import holds_numbers
from nearshot.data.table import Table
from nearshot.notices import Notice, notify
from nearshot.wording import Option

_INDEX_NAME = re.compile(r"__index_level_\d+__|Unnamed: 0(\.\d+)*|unnamed 1")
_MAYBE_INDEX = re.compile(r"index|level_\d|column_0")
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


class IdColumns(Notice):
    source: str
    columns: list[str]
    says = (
        "{source:prefix}left out, as an ID or row number: {columns:list}. To use one, pass "
        "{option}."
    )
    option = Option("keep", "COLUMN")


def without_ids(table: Table, names: list[str], keep: Collection[str]) -> list[str]:
    alone = len(names) == 1
    if ids := {name: None for name in names if name not in keep and is_id(table, name, alone)}:
        notify(IdColumns(table.source, list(ids)))
    return [name for name in names if name not in ids]


def is_id(table: Table, name: str, alone: bool = False) -> bool:
    """Tell whether a column names or numbers the rows. If it is `alone`, its name must say so."""
    column = table.columns[name]
    if name in table.origin.index or _is_index(column):
        return True
    bare = table.bare_numbers(name)
    are_fractions = bare is not None and (bare % 1 > 0).any()
    return not are_fractions and _holds_ids(column, alone)


def _is_index(column: pl.Series) -> bool:
    """A saved frame's index repeats, if the frame was joined from several."""
    if _MAYBE_INDEX.fullmatch(column.name):
        counts_up = as_text(column).cast(pl.Int64, strict=False).diff().fill_null(0) == 1
        return len(column) > 3 and counts_up.sum() > 0.7 * len(column)
    if not _INDEX_NAME.fullmatch(column.name):
        return False
    return column.name.startswith("__") or as_text(column).str.contains(r"^\d+$").all()


def _holds_ids(column: pl.Series, alone: bool) -> bool:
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
    return is_code and not (
        holds_numbers(column) or holds_dates(texts) or mostly(texts, times.readings)
    )


def _names_a_measure(name: str) -> bool:
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)
    return bool(re.fullmatch("[xtk]", name, re.I)) or any(map(_MEASURE_WORD.fullmatch, words))


def _are_serial(distinct: NDArray[np.int64], n_rows: int) -> bool:
    """Whether they count up by one, or are so close that measurements would have repeated."""
    gaps = np.diff(distinct)
    if (gaps == gaps[0]).all():
        return bool(gaps[0] == 1)
    return len(distinct) == n_rows and n_rows**2 / 2 > 6 * int(np.ptp(distinct))
