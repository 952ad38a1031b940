"""Values such as -1 or "?" that stand in a target for "no label yet"."""

import re
from collections import Counter
from collections.abc import Collection, Mapping

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearshot.data.cells import as_text, fold_case
from nearshot.data.lists import parse_bracketed_list
from nearshot.data.numbers import parse_number
from nearshot.data.table import Table
from nearshot.notices import Notice
from nearshot.wording import Option

_PLACEHOLDER_WORD = re.compile(
    r"\?+|[-–—]+|todo|tb[cd]|nan|<na>|no[ _]label|(un|not[ _])(labell?ed|coded|annotated|sorted)"
)
"""A whole cell, in lower case, that is seldom meant as a class."""
_PLACEHOLDER_NUMBERS = (-1, -9, -99, -100, -999, -9999, 99, 999, 9999)
"""The codes for a missing label in scikit-learn, PyTorch and survey software."""
_LEADING_ZERO = re.compile(r"0\d")
_MAX_FEW_NUMBERS = 10
"""Among more distinct numbers than this, a rare -1 is probably just the lowest of them."""


class LooksUnlabelled(Notice):
    """A value of the target counts as a label, but seems to stand for none."""

    target: str
    """The target, as a message names it."""
    value: str
    option: Option
    says = (
        "{target} holds {value:quote}, which counts as a label. If it means that a row has none "
        "yet, pass {option}."
    )


def unlabelled_option(value: str) -> Option:
    """Return the setting that a message can suggest for counting `value` as no label."""
    return Option("unlabelled", (value,), "those rows to fit as unlabeled=, and not in X and y")


def mask_placeholders(table: Table, column: str, values: Collection[str]) -> NDArray[np.bool_]:
    """Return a mask of the cells of `column` that hold one of the `values`.

    Case and spacing are ignored, and so is the way in which a number is written: -1 matches -1.0.
    A list of one item, such as ["TODO"], holds that item.
    """
    if not values:
        return np.zeros(len(table), dtype=bool)
    keys = {_comparison_key(value, ".") for value in values} | set(map(fold_case, values))
    texts = as_text(table.columns[column])
    matches = []
    for cell in texts.drop_nulls().unique():
        items = parse_bracketed_list(cell) or ()
        for text in (cell, *items) if len(items) == 1 else (cell,):
            if fold_case(text) in keys or _comparison_key(text, table.decimal_mark or ".") in keys:
                matches.append(cell)
    return texts.is_in(pl.Series(matches, dtype=pl.String).implode()).fill_null(False).to_numpy()


def _comparison_key(text: str, decimal_mark: str) -> str | float:
    """Return the number that a text spells, or else the text in lower case. 007 is not a number."""
    numbers = {} if _LEADING_ZERO.match(text) else parse_number(text.strip())
    return numbers.get(decimal_mark, next(iter(numbers.values()), fold_case(text)))


def is_usual_placeholder(text: str) -> bool:
    """Return whether a text is one of the words or numbers that often stand for no label."""
    return _is_usual_key(_comparison_key(text, "."))


def _is_usual_key(key: str | float) -> bool:
    """Return whether a number, or a text in lower case, often stands for no label."""
    if isinstance(key, str):
        return _PLACEHOLDER_WORD.fullmatch(key) is not None
    return key in _PLACEHOLDER_NUMBERS


def find_placeholder(counts: Mapping[str, int]) -> str | None:
    """Return a value of a target that plainly stands for no label, or None if there is none.

    `counts` has the number of rows for each distinct value, as text. A placeholder is a word such
    as "?", the only word among numbers, or a number such as -1 that is out of line with the rest.
    """
    keys = {text: _comparison_key(text, ".") for text in sorted(counts)}
    words = [text for text, key in keys.items() if isinstance(key, str)]
    number_counts: Counter[float] = Counter()
    for text, key in keys.items():
        if not isinstance(key, str):
            number_counts[key] += counts[text]

    for text, key in keys.items():
        if not _is_usual_key(key):
            continue
        if isinstance(key, str):
            is_minus_sign = text == "-" and "+" in counts
            if not is_minus_sign:
                return text
        elif _is_out_of_line(key, number_counts):
            return text
    if len(words) == 1 and len(number_counts) > 1 and words[0].isalpha():
        return words[0]
    return None


def _is_out_of_line(number: float, counts: Counter[float]) -> bool:
    """Return whether a `number` such as -1 or 99 does not belong with a target's other numbers.

    `counts` has each number's rows. It does not belong if it is far from the rest, or is the only
    negative one. But -1 belongs with 1, and with 0 and 1.
    """
    others = set(counts) - {number}
    if not others:
        return True
    if number == -1 and others <= {0, 1}:
        return False
    is_common = counts[number] * len(counts) > counts.total()
    if len(counts) > _MAX_FEW_NUMBERS and not is_common:
        return False
    low, high = min(others), max(others)
    is_far = max(low - number, number - high) > max(abs(low), abs(high))
    return is_far or number < 0 <= low
