"""Parsing of numbers as people write them: 1,234.50, 1.234,50, 12 %, $5, (3), 7.20 DR.

The decimal mark may be a point or a comma, so a spelling such as 1,234 has two readings. A spelling
"proves" a mark if it is a valid number under that mark alone, as 1,5 is only with a comma.
"""

import re
from collections.abc import Collection, Iterable

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearshot.data.cells import as_text, normalise_text
from nearshot.data.gaps import GapTolerance, is_mostly_parseable, look_up_values
from nearshot.data.table import Table
from nearshot.errors import InputError
from nearshot.notices import ColumnNotice, Notice, notify

DECIMAL_MARKS = (".", ",")
TRUTH_VALUES = {"false": 0.0, "true": 1.0}

_MAX_NUMBER_LENGTH = 400
_MICROSECONDS_PER_SECOND = 1e6
_MAX_VALUES_WITHOUT_UNIT = 10
"""A word after no more distinct numbers than this, as in "4 stars", is not taken for a unit."""

_ARABIC_ZEROS = (0x660, 0x6F0)
"""The code points of zero among the Arabic-Indic digits and among their Persian forms."""
_ARABIC_DIGITS = {zero + digit: str(digit) for zero in _ARABIC_ZEROS for digit in range(10)}
_TO_ASCII = _ARABIC_DIGITS | str.maketrans("−–‐△▲٫٬", "-----.,", "\u200e\u200f\u061c")
"""Makes other scripts' digits, minus signs and separators ASCII, and deletes direction marks."""
_SIGN_BY_MARKER = {"": 1, "+": 1, "cr": 1, "-": -1, "()": -1, "dr": -1, "db": -1}
"""The sign for each valid combination of markers. CR is a credit, and DR or DB a debit."""

_CURRENCY_CODE = (
    "USD|EUR|GBP|CHF|JPY|CNY|RMB|CAD|AUD|NZD|SEK|NOK|DKK|ISK|PLN|CZK|HUF|RON|BGN|RUB|UAH|TRY|INR"
    "|PKR|BRL|MXN|ARS|CLP|COP|ZAR|NGN|KES|EGP|AED|SAR|ILS|SGD|HKD|TWD|KRW|THB|IDR|MYR|VND|PHP"
)
_CURRENCY_OR_PERCENT = (
    rf"(?:[A-Z]{{0,3}}[$£¥]|[¢-¥₠-₿฿￡￥￦%٪円元원]|{_CURRENCY_CODE}"
    r"|(?:[kK]r|Rs|Rp|RM|S?Fr|Ft|Kč|zł|lei|TL|руб|грн|лв)\.?|R(?= |[\d,]+\.\d\d))"
)
"""A currency or a percent sign: "US$", "€", "%", "EUR" or "kr.".

The rand's R counts only before a space or an amount with cents, since R12 may be a code.
"""
_FORMATTED_NUMBER = re.compile(
    rf"(?P<before>(?:[-+(]|(?i:cr|dr) )?\s*{_CURRENCY_OR_PERCENT}?\s*[-+(]?)\s*"
    r"(?P<digits>[0-9.,][0-9.,' ]*?(?:[eE][+-]?\d+)?)"
    rf"(?P<after>\s*[-+)]?\s*{_CURRENCY_OR_PERCENT}?\s*(?:[-+)]|(?i:cr|dr|db)\.?)?)"
)
"""Digits with any signs and currency before and after them: "-$1,234.50", "(3)" or "7.20 DR"."""
_SIGN_MARKER = re.compile(r"[-+()]|^(?i:cr|dr)(?= )|(?i:cr|dr|db)(?=\.?$)")
"""One marker of the sign in the text round the digits: "-", a bracket, "CR" or "DR"."""
_DASH_FOR_CENTS = re.compile(r"(?<=\d)([.,])-{1,2}(?=\s*\D*$)")
"""A decimal mark with a dash in place of 00: ",-" in "99,- Kč"."""
_INFINITY = re.compile(r"[+-]?inf(inity)?", re.IGNORECASE)
"""Infinity as Python accepts it: "inf" or "-Infinity"."""
_CREDIT_MARKER = r"(?i)[^a-z]cr\.?$|^cr "
"""CR after or before an amount, as in "7.20 CR" or "CR 7.20"."""
_DEBIT_OR_MINUS = r"(?i)d[rb]\.?$|^dr |[-−(]"
"""Any other way to show a negative amount, as in "7.20 DR", "-7.20" or "(7.20)"."""
_THREE_DIGITS = re.compile(r"\D*\d{3}\D*")
"""A text with just three digits, all together: "950" or "€ 950"."""
_NUMBER_WITH_UNIT = r"^[-+]?[\d.,]*\d\s*([\p{L}°][^\s\d]{0,11})$"
"""A number and then one short word, which is the group: "40.6 mm" or "21°C"."""
_POINT = re.compile(r"\.")
_FORMATTING = re.compile(r"[^\d.+-]")
"""Any character that a bare number lacks, such as the comma of "1,200" or the sign of "$1.200"."""


def _compile_digits_pattern(decimal_mark: str, thousands_mark: str) -> re.Pattern[str]:
    """Return a regex for an unsigned number, such as 1,234.5, .5 or 1e-3, with these separators.

    Thousands may also be marked by spaces or apostrophes, or grouped as in India: 12,34,567.
    """
    grouped_in_threes = rf"[1-9]\d{{0,2}}(?:[{thousands_mark}' ]\d{{3}})+"
    grouped_as_in_india = r"[1-9]\d?(?:,\d\d)+,\d{3}"
    whole_part = rf"(?:{grouped_in_threes}|{grouped_as_in_india}|\d+)"
    mantissa = rf"(?:{whole_part}(?:[{decimal_mark}]\d*)?|[{decimal_mark}]\d+)"
    return re.compile(mantissa + r"(?:[eE][+-]?\d+)?")


_DIGITS_BY_MARK = {
    ".": _compile_digits_pattern(decimal_mark=".", thousands_mark=","),
    ",": _compile_digits_pattern(decimal_mark=",", thousands_mark="."),
}


class DecimalMarkAssumed(Notice):
    """A notice of how a number such as 1,234 is read, where nothing proves the decimal mark."""

    place: str
    text: str
    value: float
    says = "{place}: {text:quote} is read as {value:g}."


class CreditsRead(ColumnNotice):
    """A notice of whether amounts marked CR are read as positive or as negative."""

    sign: str
    says = "{source:prefix}in column {column:quote}, amounts marked CR are read as {sign}."


def parse_number(text: str) -> dict[str, float]:
    """Return the number that a text spells under each decimal mark, "." or ",", that fits it.

    "1,234" gives {".": 1234.0, ",": 1.234}, "1,5" has only the key ",", and a text that is no
    number gives an empty dict. Common currencies and percent signs are ignored, so "12%" is 12.
    Round brackets, DR or DB (debit) make a number negative.
    """
    if len(text) > _MAX_NUMBER_LENGTH:
        return {}
    text = normalise_text(text).translate(_TO_ASCII)
    text = _DASH_FOR_CENTS.sub(r"\g<1>00", text)
    if _INFINITY.fullmatch(text):
        return dict.fromkeys(DECIMAL_MARKS, float(text))
    match = _FORMATTED_NUMBER.fullmatch(text)
    if not match:
        return {}
    before, digits, after = match.group("before", "digits", "after")
    markers = _SIGN_MARKER.findall(f"{before} {after}")
    sign = _SIGN_BY_MARKER.get("".join(markers).lower())
    if sign is None or ("+" in after and digits.isdigit()):  # 3+ is a level, not a number.
        return {}
    return {
        mark: sign * _digits_to_float(digits, mark)
        for mark, pattern in _DIGITS_BY_MARK.items()
        if pattern.fullmatch(digits) and digits.count(mark) <= 1
    }


def _digits_to_float(digits: str, decimal_mark: str) -> float:
    """Return the value of `digits`, an unsigned number such as 1.234,5, given its decimal mark."""
    grouping_pattern = rf"[^\deE+{decimal_mark}-]"
    return float(re.sub(grouping_pattern, "", digits).replace(decimal_mark, "."))


def holds_numbers(column: pl.Series) -> bool:
    """Return whether a column is numbers, allowing for missing values and a few stray cells."""
    if column.dtype.is_numeric():
        return True
    texts = as_text(column).drop_nulls()
    bare_values = texts.cast(pl.Float64, strict=False)
    if bare_values.is_finite().any() and not bare_values.has_nulls():
        return True
    return is_mostly_parseable(texts, parse_number)


def read_numbers(
    table: Table, name: str, examples_mark: str | None = None, gaps: GapTolerance = "marks"
) -> NDArray[np.float64]:
    """Return the column `name` as finite numbers, with NaN for missing cells.

    `examples_mark` is the decimal mark, "." or ",", of the training examples, if known. `gaps` says
    which cells that are not numbers count as missing: signs such as NA ("marks"), also text with no
    digit ("words"), or any ("slips"). Any other, or an infinity, raises an `InputError`. A column
    with a dtype of times or durations becomes seconds.
    """
    column = table.columns[name]
    if examples_mark != ",":
        bare_values = table.parse_bare_numbers(name)
        if bare_values is not None:
            return bare_values
    if column.dtype.is_numeric() or column.dtype == pl.Boolean:
        values = column.cast(pl.Float64).to_numpy()
    elif column.dtype in (pl.Duration, pl.Time):
        microseconds = column.cast(pl.Duration("us")).dt.total_microseconds()
        values = microseconds.cast(pl.Float64).to_numpy() / _MICROSECONDS_PER_SECOND
    else:
        values = _parse_texts(table, as_text(column), examples_mark, gaps)
    infinite_rows = np.flatnonzero(np.isinf(values))
    if infinite_rows.size:
        place = table.describe_cell(infinite_rows[0], name)
        raise InputError(f"{place} holds infinity. Put a number there, or empty it.")
    return values


def _parse_texts(
    table: Table, texts: pl.Series, examples_mark: str | None, gaps: GapTolerance
) -> NDArray[np.float64]:
    """Parse `texts`, a column of `table`, as numbers, with NaN for missing cells.

    `gaps` says which unparseable cells count as missing, and any other raises an `InputError`. The
    decimal mark is the first that is known of: the one shown by cells such as 1,5, the table's, the
    training examples' (`examples_mark`), and a point. For a table that is not from a file, the
    examples' comes first. If the mark is assumed, a notice may show how a cell such as 1,234 is
    read.
    """
    if examples_mark != "," and table.is_point_decimal:
        bare_values = texts.cast(pl.Float64, strict=False).to_numpy()
        if np.isnan(bare_values).sum() == texts.null_count():
            return bare_values

    spellings = texts.drop_nulls().unique(maintain_order=True).to_list()
    # A file's column is the best evidence of its own mark. But a frame may be any batch of a larger
    # one, and must be read as the other batches are.
    trusts_cells = bool(table.source) or not examples_mark
    certain_mark = infer_decimal_mark(spellings) if trusts_cells else examples_mark
    suggested_mark = certain_mark or table.decimal_mark or examples_mark
    mark = suggested_mark or "."

    if not certain_mark and (suggested_mark is None or table.origin.is_mark_assumed):
        # Nobody doubts the point in a bare number, or the comma in a file of semicolons.
        doubtful_pattern = _POINT if suggested_mark else _FORMATTING
        warn_of_assumed_mark(table, texts, filter(doubtful_pattern.search, spellings), mark)
    value_by_text = _parse_spellings(spellings, mark)
    remedy = "Correct the cell, or empty it."
    return look_up_values(table, texts, value_by_text, gaps, kind="number", remedy=remedy)


def _parse_spellings(spellings: Iterable[str], decimal_mark: str) -> dict[str, float]:
    """Map each text in `spellings` that is a number, "true" (1) or "false" (0) to its value.

    `decimal_mark` is "." or ",". A number that is invalid with it is read with the other one.
    """
    value_by_text = {}
    for text in spellings:
        value_by_mark = parse_number(text)
        if value_by_mark:
            fallback = next(iter(value_by_mark.values()))
            value_by_text[text] = value_by_mark.get(decimal_mark, fallback)
        elif text.casefold() in TRUTH_VALUES:
            value_by_text[text] = TRUTH_VALUES[text.casefold()]
    return value_by_text


def infer_decimal_mark(texts: Iterable[str]) -> str | None:
    """Return the decimal mark, "." or ",", that these numbers must have, or None if it is unclear.

    The evidence is the numbers that are valid with only one of the two, such as 1,5. It is unclear
    if there are none, or if they disagree.
    """
    proven_marks: set[str] = set()
    for text in texts:
        value_by_mark = parse_number(text)
        if len(value_by_mark) == 1:
            proven_marks.update(value_by_mark)
    return proven_marks.pop() if len(proven_marks) == 1 else None


def find_ambiguous_numbers(texts: Iterable[str]) -> list[str]:
    """Return the texts whose value depends on the decimal mark, such as 1,234."""
    return [text for text in texts if len(set(parse_number(text).values())) > 1]


def warn_of_assumed_mark(
    table: Table, texts: pl.Series, spellings: Iterable[str], decimal_mark: str
) -> None:
    """Tell the user how an ambiguous number, such as 1,234, is read with `decimal_mark`.

    The notice is about the first such text in `spellings`, if there is one. These are cells of
    `texts`, a column of `table`, so that the notice can say where the cell is.
    """
    ambiguous = find_ambiguous_numbers(spellings)
    if ambiguous:
        text = ambiguous[0]
        place = table.describe_cell(texts.index_of(text) or 0, texts.name)
        notify(DecimalMarkAssumed(place, text, parse_number(text)[decimal_mark]))


def points_mark_thousands(texts: Collection[str]) -> bool:
    """Return whether the point in a number such as 1.200 probably separates thousands.

    It probably does if `texts` hold both such a number and a whole one of three digits, like 950.
    """
    has_hundreds = any(_THREE_DIGITS.fullmatch(text) and "." not in text for text in texts)
    return has_hundreds and any("." in text for text in find_ambiguous_numbers(texts))


def has_thousands_marks(texts: Iterable[str]) -> bool:
    """Return whether any text is a number that clearly has its thousands marked, like 1,200.00."""
    for text in texts:
        value_by_mark = parse_number(text)
        if len(value_by_mark) == 1:
            thousands_mark = "," if "." in value_by_mark else "."
            if thousands_mark in text.strip("."):
                return True
    return False


def infer_credit_sign(table: Table, texts: pl.Series) -> int | None:
    """Return the sign, 1 or -1, of the amounts marked CR (credit) in `texts`, or None if none is.

    They are negative if the column also has other amounts, and none of those has a minus, brackets
    or DR (debit). Otherwise they are positive, as on a bank statement. A notice about `table`,
    which holds the column, says which was chosen.
    """
    texts = texts.drop_nulls()
    is_credit = _credit_mask(texts)
    if not is_credit.any():
        return None
    has_other_negatives = texts.str.contains(_DEBIT_OR_MINUS).any()
    is_negative = not is_credit.all() and not has_other_negatives
    notify(CreditsRead(table.source, texts.name, "negative" if is_negative else "positive"))
    return -1 if is_negative else 1


def apply_credit_sign(
    values: NDArray[np.float64], table: Table, name: str, sign: int | None
) -> NDArray[np.float64]:
    """Return `values`, read from the column `name`, with credits ("7.20 CR") multiplied by `sign`.

    `sign` is 1 or -1, as inferred from the training examples. If it is None, it is inferred from
    the column's own cells.
    """
    column = table.columns[name]
    if column.dtype != pl.String:
        return values
    texts = as_text(column)
    is_credit = _credit_mask(texts)
    if not is_credit.any():
        return values
    factor = sign or infer_credit_sign(table, texts) or 1
    return np.where(is_credit, values * factor, values)


def _credit_mask(texts: pl.Series) -> pl.Series:
    """Return a mask of the amounts that are marked as credits, as "7.20 CR" is."""
    return texts.str.contains(_CREDIT_MARKER).fill_null(False)


def has_percent_signs(column: pl.Series) -> bool:
    """Return whether a column is text, and any of its cells holds a % sign."""
    return column.dtype == pl.String and column.str.contains("%", literal=True).any()


def find_shared_unit(texts: pl.Series) -> str | None:
    """Return the unit, such as "mm", that follows the numbers in a column, or None.

    Only cells of one number and one short word count. There must be over ten distinct ones, all
    with the same word.
    """
    units = texts.unique().str.extract(_NUMBER_WITH_UNIT).drop_nulls()
    if len(units) > _MAX_VALUES_WITHOUT_UNIT and units.n_unique() == 1:
        return units[0]
    return None


def strip_unit(column: pl.Series, unit: str) -> pl.Series:
    """Return a column's text with `unit` removed wherever it ends a cell and follows a digit."""
    digit_and_unit = rf"(\d)\s*{pl.escape_regex(unit)}$"
    return as_text(column).str.replace(digit_and_unit, "${1}")
