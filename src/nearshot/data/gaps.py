"""Cells that hold no value in a column of numbers, dates or times: marks, words and slips."""

from collections.abc import Callable, Mapping
from typing import Any, Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearshot.data.table import Table
from nearshot.errors import InputError
from nearshot.notices import ColumnNotice, notify
from nearshot.wording import Option, quote

Gaps = Literal["marks", "words", "slips"]
"""The most that may count as missing. A word has no digit in it, and a slip such as 12O has."""

DATABASE_NULL = "\\N"
_MARK = (
    r"(?i)^(?:[(<\[]?(?:n/?a|n\.a\.|nan|nat|null|none|nil|blank)[)>\]]?|\\n|[?.]"
    r"|#(?:n/a|div/0!|value!|ref!|num!|name\?|null!)"
    r"|\p{Sc}?\s*[-–—]+\s*\p{Sc}?|(?:0000-00-00|00[./]00[./]0000)[ t0:.]*)$"
)
_UNKNOWN = r"(?i)^(?:tb[acd]|poa|unk(?:nown)?|missing|pending|not (?:known|available|applicable))$"
_MOST_WORDS = 5


class MarksOfMissing(ColumnNotice):
    marks: list[str]
    cells: int
    says = (
        "{source:prefix}in column {column:quote}, {marks:list} counts as missing ({cells:#cell})."
    )


def kind_option(name: str, kind: str) -> Option:
    return Option("column", (f"{name}={kind}",), f"columns={{{name!r}: {kind!r}}}")


def without_marks(texts: pl.Series) -> pl.Series:
    return texts.filter(~texts.str.contains(_MARK))


def mostly(texts: pl.Series, read: Callable[[str], Any]) -> bool:
    """Whether `read` finds a value in these texts, if only but for marks, words and a few slips."""
    texts = without_marks(texts)
    has_digit = texts.str.contains(r"\d")
    if has_digit.sum() < 0.2 * len(texts):
        return False
    fitting = [text for text in texts.unique() if read(text)]
    others = texts.filter(~texts.is_in(fitting)) if fitting else texts
    if not fitting or others.is_empty():
        return bool(fitting)
    # Levels such as 2, 4 and "more" are categories. A word among measurements is a gap.
    n_fitting, kinds = len(texts) - len(others), others.n_unique()
    is_varied = len(fitting) > 10
    if len(fitting) > 2 and others.str.contains(_UNKNOWN).all():
        return True
    if not (is_varied or len(fitting) > max(3, n_fitting / 2)):
        return False
    enough = 0.6 if kinds <= 2 else 0.9
    if not others.str.contains(r"\d|(?:\S+\s+){6}").any():
        enough = 0.2 if is_varied and kinds <= _MOST_WORDS else 0.5
    return n_fitting >= enough * len(texts)


def with_gaps(
    table: Table, texts: pl.Series, values: Mapping[str, float], kind: str, gaps: Gaps, remedy: str
) -> NDArray[np.float64]:
    """Each text's value. One with none is NaN, with a notice, if `gaps` allows it."""
    read = np.array([values.get(text, np.nan) for text in texts.to_list()], dtype=np.float64)
    unread = texts.filter(pl.Series(np.isnan(read))).drop_nulls()
    if unread.is_empty():
        return read
    wrong = without_marks(unread)
    # With many different words and not one value, it is some other column under this name.
    if gaps != "marks" and (values or wrong.n_unique() <= _MOST_WORDS):
        wrong = wrong.filter(wrong.str.contains(r"\d") & (gaps == "words"))
    if not wrong.is_empty():
        place = table.place(texts.index_of(wrong[0]) or 0, texts.name)
        raise UnreadCellError(f"{place} holds {quote(wrong[0])} where a {kind} belongs. {remedy}")
    marks = unread.unique(maintain_order=True).to_list()
    notify(MarksOfMissing(table.source, texts.name, marks, len(unread)))
    return read


class UnreadCellError(InputError):
    pass
