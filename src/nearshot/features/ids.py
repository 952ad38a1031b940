"""Detection of columns that only name or number the rows, and so say nothing about new ones."""

import re
from collections.abc import Collection

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearshot.data import times
from nearshot.data.cells import as_text
from nearshot.data.dates import holds_dates
from nearshot.data.gaps import is_mostly_parseable
from nearshot.data.numbers import holds_numbers
from nearshot.data.table import Table
from nearshot.notices import Notice, notify
from nearshot.wording import Option

_MIN_INDEX_ROWS = 4
_MIN_COUNTING_SHARE = 0.7
"""An index counts up by one in more than this share of its rows."""
_MIN_DISTINCT_SHARE = 0.9
"""The share of a column's cells that must be distinct for it to be an ID."""
_MIN_ROWS_WITHOUT_ID_NAME = 10
"""With fewer rows than this, cells alone cannot show that a column is an ID."""
_LIKELY_YEARS = range(1801, 2100)
"""Consecutive numbers that start in this range are taken for years."""
_MIN_EXPECTED_TIES = 6
"""If chance would give more equal pairs than this, having none shows that numbers were assigned."""

# Patterns for the names of columns.
_INDEX_NAME = re.compile(r"__index_level_\d+__|Unnamed: 0(\.\d+)*|unnamed 1")
"""What a frame's nameless index is called once saved: "__index_level_0__" or "Unnamed: 0"."""
_POSSIBLE_INDEX_NAME = re.compile(r"index|level_\d|column_0")
"""A name that a saved index may have, but so may real data: "index" or "level_0"."""
_ID_NAME = re.compile(
    r"(.*[\s_.-])?(id|uuid|guid|key|no|nr)"  # customer_id, Order No
    r"|id[\s_.-].*"  # id_customer
    r"|(row|record|case|line|serial)[\s_.-]*(no|num|number)?"  # Case number
    r"|doi|pmid|pmcid|index|idx|no\.|nr\.|#|unnamed.*|rownames?|rowid"
    r"|(?-i:.*[a-z]I[dD])",  # customerId, but not "paid"
    re.IGNORECASE,
)
"""A name that says that its column is an ID or a row number."""
_WORD_IN_NAME = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
"""One word of a name in any style: "dose" and "MG" in "doseMG" or "dose_MG"."""
_VARIABLE_NAME = re.compile("[xtk]", re.IGNORECASE)
"""A letter that usually stands for an evenly stepped variable, such as "t"."""
_MEASURE_WORD = re.compile(
    r"(year|dos(ag)?e|age|day|week|month|hour|minute|second|time|size|count|level|rank|step|amount"
    r"|temp(erature)?|concentration|length|width|height|weight|depth|distance|duration|speed|price"
    r"|score|[mk]g|ml|[mck]m)s?",
    re.IGNORECASE,
)
"""A word for a quantity or its unit: "age", "weeks" or "kg"."""

# Patterns for cells.
_ONLY_DIGITS = r"^\d+$"
"""A whole number of any length, such as "17"."""
_INT64_DIGITS = r"^\d{1,18}$"
"""A whole number that is short enough for 64 bits, such as "10042"."""
_PHRASE_OR_DECIMAL = r"\s\S+\s|^-?\d*[.,]\d+$"
"""Three or more words, or a decimal number: "left at door" or "0.75"."""
_CODE = r"^[^\s\d]\S*\d\S*$|^[0-9a-f-]{8,}$"
"""One word with a digit after its start, or a hexadecimal hash: "INV-0042" or "9f86d081"."""


class IdColumns(Notice):
    """A notice that some columns are left out because they look like IDs or row numbers."""

    source: str
    columns: list[str]
    says = (
        "{source:prefix}left out, as an ID or row number: {columns:list}. To use one, pass "
        "{option}."
    )
    severity = "routine"
    option = Option("keep", "COLUMN")


def drop_id_columns(table: Table, names: list[str], keep: Collection[str]) -> list[str]:
    """Return the column `names` without those that are IDs or row numbers, which get a notice.

    Columns in `keep` always stay.
    """
    alone = len(names) == 1
    id_names = dict.fromkeys(
        name for name in names if name not in keep and is_id_column(table, name, alone=alone)
    )
    if id_names:
        notify(IdColumns(table.source, list(id_names)))
    return [name for name in names if name not in id_names]


def is_id_column(table: Table, name: str, *, alone: bool = False) -> bool:
    """Return whether the column `name` is an ID or a row number, and so useless as a feature.

    It is if it is a saved frame's index, or if 90% of its cells are distinct and either its name is
    like "id" or they are serial numbers or codes. Those cells are not evidence enough if it is
    `alone` (the only candidate feature), has under ten rows, or is named like a measure. Decimals
    or phrases rule out any column but a saved index.
    """
    column = table.columns[name]
    if name in table.origin.index or _is_saved_index(column):
        return True
    bare_values = table.parse_bare_numbers(name)
    if bare_values is not None and (bare_values % 1 > 0).any():
        return False
    return _holds_ids(column, alone=alone)


def _is_saved_index(column: pl.Series) -> bool:
    """Return whether a column's name and cells show it to be the index of a saved data frame.

    A name like "__index_level_0__" is enough. "Unnamed: 0" needs whole numbers, and "index" or
    "level_0" needs them to count up by one in over 70% of the rows.
    """
    if _POSSIBLE_INDEX_NAME.fullmatch(column.name):
        steps = as_text(column).cast(pl.Int64, strict=False).diff().fill_null(0)
        n_counting = (steps == 1).sum()
        return len(column) >= _MIN_INDEX_ROWS and n_counting > _MIN_COUNTING_SHARE * len(column)
    if not _INDEX_NAME.fullmatch(column.name):
        return False
    return column.name.startswith("__") or as_text(column).str.contains(_ONLY_DIGITS).all()


def _holds_ids(column: pl.Series, *, alone: bool) -> bool:
    """Return whether a column's cells are nearly all distinct, and it looks like an ID.

    It does if its name is like "customer_id", or if its cells are serial numbers or codes such as
    INV-0042. Only the name counts if it is `alone`, the only candidate feature, has under ten rows,
    or is named like a measure. Decimals, phrases and a temporal dtype rule it out.
    """
    if column.dtype.is_temporal() or (column.dtype.is_float() and (column % 1 > 0).any()):
        return False
    texts = as_text(column).drop_nulls()
    if texts.n_unique() < _MIN_DISTINCT_SHARE * len(column):
        return False
    if _ID_NAME.fullmatch(column.name):
        return not texts.str.contains(_PHRASE_OR_DECIMAL).any()
    if alone or len(column) < _MIN_ROWS_WITHOUT_ID_NAME or _names_a_measure(column.name):
        return False
    if texts.str.contains(_INT64_DIGITS).all():
        values = np.sort(texts.cast(pl.Int64).unique().to_numpy())
        return _are_serial_numbers(values, len(texts)) and int(values[0]) not in _LIKELY_YEARS
    if not texts.str.contains(_CODE).all():
        return False
    return not (
        holds_numbers(column) or holds_dates(texts) or is_mostly_parseable(texts, times.parse_time)
    )


def _names_a_measure(name: str) -> bool:
    """Return whether a column's name suggests a measured quantity, as "dose_mg" and "t" do."""
    if _VARIABLE_NAME.fullmatch(name):
        return True
    return any(map(_MEASURE_WORD.fullmatch, _WORD_IN_NAME.findall(name)))


def _are_serial_numbers(sorted_values: NDArray[np.int64], n_rows: int) -> bool:
    """Return whether a column's integers look like serial numbers rather than measurements.

    `sorted_values` are the distinct values among its `n_rows` cells. They must count up by one, or
    have no repeats although they lie so close together that measurements would have repeated.
    """
    steps = np.diff(sorted_values)
    if (steps == steps[0]).all():
        return bool(steps[0] == 1)
    # As in the birthday problem, each pair of random values is equal with a chance of 1 / range.
    n_pairs = n_rows**2 / 2
    value_range = int(np.ptp(sorted_values))
    return len(sorted_values) == n_rows and n_pairs > _MIN_EXPECTED_TIES * value_range
