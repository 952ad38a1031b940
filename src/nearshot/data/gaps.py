"""Gaps: the cells that hold no value in a column of numbers, dates or times.

There are three sorts, from the most to the least certain:

- A *mark* is a conventional sign for a missing value, such as NA or #DIV/0!.
- A *word* is any other text with no digit in it, such as "tbd".
- A *slip* has a digit but cannot be parsed, such as 12O or <5.
"""

from collections.abc import Callable, Mapping
from typing import Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearshot.data.table import Table
from nearshot.errors import InputError
from nearshot.notices import ColumnNotice, notify
from nearshot.wording import Option, quote

GapTolerance = Literal["marks", "words", "slips"]
"""Which cells may count as missing: marks alone, marks and words, or slips as well."""

DATABASE_NULL = "\\N"
"""How database dumps write NULL."""

_MISSING_MARK = (
    r"(?i)^(?:[(<\[]?(?:n/?a|n\.a\.|nan|nat|null|none|nil|blank)[)>\]]?"  # NA, (null), <NA>
    r"|\\n|[?.]"  # \N, or a lone question mark or full stop
    r"|#(?:n/a|div/0!|value!|ref!|num!|name\?|null!)"  # A spreadsheet's errors: #DIV/0!
    r"|\p{Sc}?\s*[-–—]+\s*\p{Sc}?"  # Dashes, perhaps with a currency: $ -
    r"|(?:0000-00-00|00[./]00[./]0000)[ t0:.]*)$"  # Dates of zeros: 0000-00-00 00:00
)
"""A whole cell that is a conventional sign for a missing value."""
_WORD_FOR_UNKNOWN = (
    r"(?i)^(?:tb[acd]|poa|unk(?:nown)?|missing|pending|not (?:known|available|applicable))$"
)
"""A whole cell that says in words that the value is not known: "tbd" or "not available"."""
_DIGIT = r"\d"
_DIGIT_OR_SENTENCE = r"\d|(?:\S+\s+){6}"
"""A digit or a run of over six words, which a mere word for a gap lacks: "12O", or a comment."""

_MAX_GAP_WORDS = 5
"""The most distinct words that a column plausibly uses for its missing values."""
_MIN_SHARE_WITH_DIGITS = 0.2
"""A column with a smaller share of cells that hold a digit is not worth parsing."""
_MAX_SCALE_POINTS = 10
"""With more distinct values than this, a column holds measurements and not a scale's levels."""


class CellsCountAsMissing(ColumnNotice):
    """A notice that some filled cells, which hold no value, count as missing."""

    marks: list[str]
    """The distinct texts of those cells, whether marks, words or slips."""
    n_cells: int
    says = (
        "{source:prefix}in column {column:quote}, {marks:list} counts as missing ({n_cells:#cell})."
    )


class UnparseableCellError(InputError):
    """A cell that is neither a value of its column's kind nor allowed to count as missing."""


def column_kind_option(name: str, kind: str) -> Option:
    """Return the setting that a message can suggest for reading the column `name` as `kind`.

    It is shown as `--column zip=category` in a command, and `columns={'zip': 'category'}` in
    Python.
    """
    return Option("column", (f"{name}={kind}",), python_text=f"columns={{{name!r}: {kind!r}}}")


def drop_missing_marks(texts: pl.Series) -> pl.Series:
    """Return the texts without nulls, and without the usual signs for no value, such as NA."""
    return texts.filter(~texts.str.contains(_MISSING_MARK))


def is_mostly_parseable(texts: pl.Series, parse: Callable[[str], object]) -> bool:
    """Return whether a column holds values that `parse` accepts, apart from plausible missing ones.

    `parse` returns something truthy for a text that is a value. Signs such as NA are ignored. A
    fifth of the rest must hold a digit. Unparsed cells are tolerated if they all say "unknown" or
    the like beside three or more distinct values, or if the parsed values are varied and make up
    enough of the column: from 20% beside a few words, to 90% beside assorted typos. So 2, 4 and
    "more" is categories, but a word among measurements is missing.
    """
    texts = drop_missing_marks(texts)
    if texts.str.contains(_DIGIT).sum() < _MIN_SHARE_WITH_DIGITS * len(texts):
        return False
    parsed_spellings = [text for text in texts.unique() if parse(text)]
    if not parsed_spellings:
        return False
    unparsed = texts.filter(~texts.is_in(parsed_spellings))
    if unparsed.is_empty():
        return True

    n_distinct = len(parsed_spellings)
    if n_distinct > 2 and unparsed.str.contains(_WORD_FOR_UNKNOWN).all():
        return True
    n_parsed = len(texts) - len(unparsed)
    is_varied = n_distinct > _MAX_SCALE_POINTS
    seldom_repeats = n_distinct > max(3, n_parsed / 2)
    if not (is_varied or seldom_repeats):
        return False
    return n_parsed >= _required_parsed_share(unparsed, is_varied=is_varied) * len(texts)


def _required_parsed_share(unparsed: pl.Series, *, is_varied: bool) -> float:
    """Return the share of a column that must parse, for its `unparsed` cells to count as missing.

    If any holds a digit or a sentence, it is 0.6 for up to two distinct texts, and otherwise 0.9.
    For words such as "tbd" it is 0.5, or 0.2 if there are at most five and the cells that did parse
    have many distinct values (`is_varied`).
    """
    n_distinct = unparsed.n_unique()
    if unparsed.str.contains(_DIGIT_OR_SENTENCE).any():
        return 0.6 if n_distinct <= 2 else 0.9
    return 0.2 if is_varied and n_distinct <= _MAX_GAP_WORDS else 0.5


def look_up_values(
    table: Table,
    texts: pl.Series,
    value_by_text: Mapping[str, float],
    gaps: GapTolerance,
    *,
    kind: str,
    remedy: str,
) -> NDArray[np.float64]:
    """Return `value_by_text`'s number for each cell of `texts`, a column of `table`, or else NaN.

    A text that is not in the mapping counts as missing, with a notice, if `gaps` allows: "marks"
    allows signs such as NA, "words" also text with no digit, and "slips" any text. (With an empty
    mapping and over five different texts besides signs, only signs are allowed.) Otherwise this
    raises an `UnparseableCellError`, which names the expected `kind` of value, such as "date", and
    ends with the sentence `remedy`.
    """
    values = np.array(
        [value_by_text.get(text, np.nan) for text in texts.to_list()], dtype=np.float64
    )
    unparsed = texts.filter(pl.Series(np.isnan(values))).drop_nulls()
    if unparsed.is_empty():
        return values
    refused = _refused_cells(unparsed, gaps, has_values=bool(value_by_text))
    if not refused.is_empty():
        text = refused[0]
        place = table.describe_cell(texts.index_of(text) or 0, texts.name)
        raise UnparseableCellError(f"{place} holds {quote(text)} where a {kind} belongs. {remedy}")
    marks = unparsed.unique(maintain_order=True).to_list()
    notify(CellsCountAsMissing(table.source, texts.name, marks, len(unparsed)))
    return values


def _refused_cells(unparsed: pl.Series, gaps: GapTolerance, *, has_values: bool) -> pl.Series:
    """Return those of a column's `unparsed` cells that are errors, rather than missing values.

    `gaps` says which count as missing: signs such as NA ("marks"), also text with no digit
    ("words"), or any ("slips"). `has_values` says whether any other cell did parse. If none did and
    there are over five different texts, only signs such as NA are allowed.
    """
    words_and_slips = drop_missing_marks(unparsed)
    if gaps == "marks":
        return words_and_slips
    # With many different words and not one value, it is some other column under this name.
    if not has_values and words_and_slips.n_unique() > _MAX_GAP_WORDS:
        return words_and_slips
    if gaps == "words":
        return words_and_slips.filter(words_and_slips.str.contains(_DIGIT))
    return words_and_slips.clear()
