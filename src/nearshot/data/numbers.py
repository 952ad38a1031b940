"""Numbers as people spell them: 1,234.50, 1.234,50, 12 %, $5, (3)."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearshot.data.cells import as_text, plain
from nearshot.data.table import Table
from nearshot.errors import InputError
from nearshot.notices import ColumnNotice, Notice, notify
from nearshot.wording import quote

_SPREADSHEET_ERRORS = ("#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!")
MISSING_MARKS = frozenset(
    {"na", "n/a", "nan", "?", "null", "none", "-", "–", "—", ".", *_SPREADSHEET_ERRORS}
)
TRUTHS = {"false": 0.0, "true": 1.0}

_UNIT = r"(?:[$€£¥₹%]|USD|EUR|GBP|CHF)"
_DRESSED = re.compile(rf"([+-]?)\s*{_UNIT}?\s*([+-]?)([0-9.,][0-9.,' eE+-]*?)\s*{_UNIT}?")
_INFINITY = re.compile(r"[+-]?inf(inity)?", re.IGNORECASE)


class MarksOfMissing(ColumnNotice):
    marks: list[str]
    cells: int
    says = (
        "{source:prefix}in column {column:quote}, {marks:list} counts as missing ({cells:#cell})."
    )


class NumberGuessed(Notice):
    place: str
    text: str
    value: float
    says = "{place}: {text:quote} is read as {value:g}."


def _digits_pattern(mark: str, grouping: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?:[{grouping}' ]\d{{3}})+|[1-9]\d?(?:,\d\d)+,\d{{3}}"
    return re.compile(rf"(?:(?:{grouped}|\d+)(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?")


_DIGITS = {".": _digits_pattern(".", ","), ",": _digits_pattern(",", ".")}


def readings(text: str) -> dict[str, float]:
    """The value under each decimal mark that fits this spelling: none, one or both."""
    text = plain(text).replace("−", "-")
    if _INFINITY.fullmatch(text):
        return dict.fromkeys(_DIGITS, float(text))
    if text.startswith("(") and text.endswith(")"):
        text = "-" + text[1:-1]
    if len(text) > 400 or not (match := _DRESSED.fullmatch(text)) or (match[1] and match[2]):
        return {}
    sign, digits = match[1] + match[2], match[3]
    return {
        mark: float(sign + re.sub(rf"[^\deE+{mark}-]", "", digits).replace(mark, "."))
        for mark, pattern in _DIGITS.items()
        if pattern.fullmatch(digits) and digits.count(mark) <= 1
    }


def decimal_mark_of(texts: Iterable[str]) -> str | None:
    """The mark that these spellings prove, if they prove exactly one."""
    proven = {next(iter(found)) for text in texts if len(found := readings(text)) == 1}
    return proven.pop() if len(proven) == 1 else None


def has_percent_signs(column: pl.Series) -> bool:
    return column.dtype == pl.String and column.str.contains("%", literal=True).any()


def shared_unit(texts: pl.Series) -> str | None:
    """The one short word that follows the numbers, if it follows more than ten different ones."""
    units = texts.unique().str.extract(r"^[-+]?[\d.,]*\d\s*([\p{L}°][^\s\d]{0,11})$").drop_nulls()
    return units[0] if len(units) > 10 and units.n_unique() == 1 else None


def without_unit(column: pl.Series, unit: str) -> pl.Series:
    return as_text(column).str.replace(rf"(\d)\s*{pl.escape_regex(unit)}$", "${1}")


def read_numbers(table: Table, name: str, usual_mark: str | None = None) -> NDArray[np.float64]:
    """One column as finite numbers, with NaN for missing cells."""
    column = table.frame[name]
    if column.dtype.is_numeric() or column.dtype == pl.Boolean:
        values = column.cast(pl.Float64).to_numpy()
    elif column.dtype in (pl.Duration, pl.Time):
        microseconds = column.cast(pl.Duration("us")).dt.total_microseconds()
        values = microseconds.cast(pl.Float64).to_numpy() / 1e6
    else:
        values = _parse(table, as_text(column), usual_mark)
    if (infinite := np.flatnonzero(np.isinf(values))).size:
        raise InputError(
            f"{table.place(infinite[0], name)} holds infinity. Put a number there, or empty it."
        )
    return values


def _parse(table: Table, texts: pl.Series, usual_mark: str | None) -> NDArray[np.float64]:
    bare = texts.cast(pl.Float64, strict=False).fill_nan(None)
    if bare.null_count() == texts.null_count() and "," not in (table.decimal_mark, usual_mark):
        return bare.to_numpy()

    spellings = texts.drop_nulls().unique(maintain_order=True).to_list()
    # Within one file the column is the best witness; a frame may be any batch of a larger one.
    mark = (None if table.source else usual_mark) or decimal_mark_of(spellings)
    mark = mark or table.decimal_mark or usual_mark
    values: dict[str, float] = {}
    missing, guessed = [], []
    for text in spellings:
        if found := readings(text):
            values[text] = found.get(mark or ".", next(iter(found.values())))
            if mark is None and "," in text and len(set(found.values())) > 1:
                guessed.append(text)
        elif text.casefold() in TRUTHS:
            values[text] = TRUTHS[text.casefold()]
        elif text.casefold() in MISSING_MARKS:
            missing.append(text)
        else:
            raise InputError(
                f"{table.place(texts.index_of(text) or 0, texts.name)} holds {quote(text)} where "
                "a number belongs. Correct the cell, or empty it."
            )
    if missing:
        notify(MarksOfMissing(table.source, texts.name, missing, int(texts.is_in(missing).sum())))
    if guessed:
        place = table.place(texts.index_of(guessed[0]) or 0, texts.name)
        notify(NumberGuessed(place, guessed[0], values[guessed[0]]))
    return np.array([values.get(text, np.nan) for text in texts.to_list()], dtype=np.float64)


def holds_numbers(column: pl.Series) -> bool:
    """Whether a column is numeric, if only but for marks of missing values and a stray word."""
    if column.dtype.is_numeric():
        return True
    texts = as_text(column).drop_nulls()
    plain = texts.cast(pl.Float64, strict=False)
    return (plain.is_finite().any() and not plain.has_nulls()) or mostly(texts, readings)


def mostly(texts: pl.Series, read: Callable[[str], Mapping[Any, float]]) -> bool:
    texts = texts.filter(~texts.str.to_lowercase().is_in(list(MISSING_MARKS)))
    fitting = [text for text in texts.unique() if read(text)]
    if not fitting:
        return False
    n_fitting = texts.is_in(fitting).sum()
    # Levels such as 2, 4 and "more" are categories. A word among measurements is a slip.
    are_measured = len(fitting) > 10 or (len(fitting) > 3 and len(fitting) > n_fitting / 2)
    enough = 0.6 if texts.n_unique() - len(fitting) <= 2 else 0.9
    return n_fitting == len(texts) or (are_measured and n_fitting >= enough * len(texts))
