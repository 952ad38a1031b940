"""Numbers as people spell them: 1,234.50, 1.234,50, 12 %, $5, (3), 7.20 DR."""

import re
from collections.abc import Collection, Iterable

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearshot.data.cells import as_text, plain
from nearshot.data.gaps import Gaps, mostly, with_gaps
from nearshot.data.table import Table
from nearshot.errors import InputError
from nearshot.notices import ColumnNotice, Notice, notify

TRUTHS = {"false": 0.0, "true": 1.0}

_CODES = (
    "USD|EUR|GBP|CHF|JPY|CNY|RMB|CAD|AUD|NZD|SEK|NOK|DKK|ISK|PLN|CZK|HUF|RON|BGN|RUB|UAH|TRY|INR"
    "|PKR|BRL|MXN|ARS|CLP|COP|ZAR|NGN|KES|EGP|AED|SAR|ILS|SGD|HKD|TWD|KRW|THB|IDR|MYR|VND|PHP"
)
_UNIT = (
    rf"(?:[A-Z]{{0,3}}[$£¥]|[¢-¥₠-₿฿￡￥￦%٪円元원]|{_CODES}"
    r"|(?:[kK]r|Rs|Rp|RM|S?Fr|Ft|Kč|zł|lei|TL|руб|грн|лв)\.?|R(?= |[\d,]+\.\d\d))"
)
_DRESSED = re.compile(
    rf"(?P<before>(?:[-+(]|(?i:cr|dr) )?\s*{_UNIT}?\s*[-+(]?)\s*"
    r"(?P<digits>[0-9.,][0-9.,' ]*?(?:[eE][+-]?\d+)?)"
    rf"(?P<after>\s*[-+)]?\s*{_UNIT}?\s*(?:[-+)]|(?i:cr|dr|db)\.?)?)"
)
_SIGN = re.compile(r"[-+()]|^(?i:cr|dr)(?= )|(?i:cr|dr|db)(?=\.?$)")
_SIGNS = {"": 1, "+": 1, "cr": 1, "-": -1, "()": -1, "dr": -1, "db": -1}
_NO_CENTS = re.compile(r"(?<=\d)([.,])-{1,2}(?=\s*\D*$)")
_ARABIC = {start + digit: str(digit) for start in (0x660, 0x6F0) for digit in range(10)}
_LOOKALIKES = _ARABIC | str.maketrans("−–‐△▲٫٬", "-----.,", "\u200e\u200f\u061c")
_INFINITY = re.compile(r"[+-]?inf(inity)?", re.IGNORECASE)


class NumberGuessed(Notice):
    place: str
    text: str
    value: float
    says = "{place}: {text:quote} is read as {value:g}."


class CreditsRead(ColumnNotice):
    sign: str
    says = "{source:prefix}in column {column:quote}, amounts marked CR are read as {sign}."


def _digits_pattern(mark: str, grouping: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?:[{grouping}' ]\d{{3}})+|[1-9]\d?(?:,\d\d)+,\d{{3}}"
    return re.compile(rf"(?:(?:{grouped}|\d+)(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?")


_DIGITS = {".": _digits_pattern(".", ","), ",": _digits_pattern(",", ".")}


def readings(text: str) -> dict[str, float]:
    """The value under each decimal mark that fits this spelling: none, one or both."""
    if len(text) > 400:
        return {}
    text = _NO_CENTS.sub(r"\g<1>00", plain(text).translate(_LOOKALIKES))
    if _INFINITY.fullmatch(text):
        return dict.fromkeys(_DIGITS, float(text))
    if not (match := _DRESSED.fullmatch(text)):
        return {}
    digits, after = match["digits"], match["after"]
    sign = _SIGNS.get("".join(_SIGN.findall(f"{match['before']} {after}")).lower())
    if sign is None or ("+" in after and digits.isdigit()):  # 3+ is a level, not a number.
        return {}
    return {
        mark: sign * float(re.sub(rf"[^\deE+{mark}-]", "", digits).replace(mark, "."))
        for mark, pattern in _DIGITS.items()
        if pattern.fullmatch(digits) and digits.count(mark) <= 1
    }


def credits(texts: pl.Series) -> pl.Series:
    return texts.str.contains(r"(?i)[^a-z]cr\.?$|^cr ").fill_null(False)


def credit_sign(table: Table, texts: pl.Series) -> int | None:
    """On a statement DR is money out. Where only CR is ever marked, it is the minus sign."""
    if not (marked := credits(texts := texts.drop_nulls())).any():
        return None
    has_minus = texts.str.contains(r"(?i)d[rb]\.?$|^dr |[-−(]").any()
    is_negative = not marked.all() and not has_minus
    notify(CreditsRead(table.source, texts.name, "negative" if is_negative else "positive"))
    return -1 if is_negative else 1


def with_credits(
    values: NDArray[np.float64], table: Table, name: str, sign: int | None
) -> NDArray[np.float64]:
    """Without a `sign` from the examples, the column's own cells decide."""
    if (column := table.columns[name]).dtype != pl.String:
        return values
    if not (marked := credits(texts := as_text(column))).any():
        return values
    return np.where(marked, values * (sign or credit_sign(table, texts) or 1), values)


def decimal_mark_of(texts: Iterable[str]) -> str | None:
    """The mark that these spellings prove, if they prove exactly one."""
    proven = {next(iter(found)) for text in texts if len(found := readings(text)) == 1}
    return proven.pop() if len(proven) == 1 else None


def doubtful_among(texts: Iterable[str]) -> list[str]:
    """Those whose value depends on the decimal mark."""
    return [text for text in texts if len(set(readings(text).values())) > 1]


def report_guess(table: Table, texts: pl.Series, spellings: Iterable[str], mark: str) -> None:
    """Name the first of these spellings whose value depends on the guessed mark."""
    if doubtful := doubtful_among(spellings):
        place = table.place(texts.index_of(text := doubtful[0]) or 0, texts.name)
        notify(NumberGuessed(place, text, readings(text)[mark]))


def points_mark_thousands(texts: Collection[str]) -> bool:
    """Whole hundreds beside 1.200 suggest so."""
    has_hundreds = any(re.fullmatch(r"\D*\d{3}\D*", text) and "." not in text for text in texts)
    return has_hundreds and any("." in text for text in doubtful_among(texts))


def groups_digits(texts: Iterable[str]) -> bool:
    """Whether a spelling such as 1,200.00 shows that thousands are marked."""
    return any(
        len(found := readings(text)) == 1 and ("," if "." in found else ".") in text.strip(".")
        for text in texts
    )


def has_percent_signs(column: pl.Series) -> bool:
    return column.dtype == pl.String and column.str.contains("%", literal=True).any()


def shared_unit(texts: pl.Series) -> str | None:
    """The one short word that follows the numbers, if it follows more than ten different ones."""
    units = texts.unique().str.extract(r"^[-+]?[\d.,]*\d\s*([\p{L}°][^\s\d]{0,11})$").drop_nulls()
    return units[0] if len(units) > 10 and units.n_unique() == 1 else None


def without_unit(column: pl.Series, unit: str) -> pl.Series:
    return as_text(column).str.replace(rf"(\d)\s*{pl.escape_regex(unit)}$", "${1}")


def read_numbers(
    table: Table, name: str, usual_mark: str | None = None, gaps: Gaps = "marks"
) -> NDArray[np.float64]:
    """One column as finite numbers, with NaN for missing cells."""
    column = table.columns[name]
    if usual_mark != "," and (values := table.bare_numbers(name)) is not None:
        return values
    if column.dtype.is_numeric() or column.dtype == pl.Boolean:
        values = column.cast(pl.Float64).to_numpy()
    elif column.dtype in (pl.Duration, pl.Time):
        microseconds = column.cast(pl.Duration("us")).dt.total_microseconds()
        values = microseconds.cast(pl.Float64).to_numpy() / 1e6
    else:
        values = _parse(table, column, usual_mark, gaps)
    if (infinite := np.flatnonzero(np.isinf(values))).size:
        raise InputError(
            f"{table.place(infinite[0], name)} holds infinity. Put a number there, or empty it."
        )
    return values


def _parse(
    table: Table, column: pl.Series, usual_mark: str | None, gaps: Gaps
) -> NDArray[np.float64]:
    texts = as_text(column)
    if usual_mark != "," and table.has_plain_points:
        bare = texts.cast(pl.Float64, strict=False).to_numpy()
        if np.isnan(bare).sum() == texts.null_count():
            return bare

    spellings = texts.drop_nulls().unique(maintain_order=True).to_list()
    # Within one file the column is the best witness; a frame may be any batch of a larger one.
    proven = (None if table.source else usual_mark) or decimal_mark_of(spellings)
    mark = proven or table.decimal_mark or usual_mark
    values: dict[str, float] = {}
    for text in spellings:
        if found := readings(text):
            values[text] = found.get(mark or ".", next(iter(found.values())))
        elif text.casefold() in TRUTHS:
            values[text] = TRUTHS[text.casefold()]
    if not proven and (mark is None or table.origin.guessed_mark):
        # Nobody doubts the point in a bare number, or the comma in a file of semicolons.
        doubted = re.compile(r"\." if mark else r"[^\d.+-]")
        report_guess(table, texts, filter(doubted.search, spellings), mark or ".")
    return with_gaps(table, texts, values, "number", gaps, "Correct the cell, or empty it.")


def holds_numbers(column: pl.Series) -> bool:
    """Whether a column is numeric, if only but for marks of missing values and a stray word."""
    if column.dtype.is_numeric():
        return True
    texts = as_text(column).drop_nulls()
    plain = texts.cast(pl.Float64, strict=False)
    return (plain.is_finite().any() and not plain.has_nulls()) or mostly(texts, readings)
