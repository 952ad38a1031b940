"""Segments: the rows that share a value in some column, such as one ward or one month."""

import re
from collections import Counter, defaultdict

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearshot.data.cells import fold_case, format_cells, normalise_text
from nearshot.data.date_spellings import find_month, parse_date
from nearshot.data.numbers import parse_number

BLANK_SEGMENT = "(blank)"

SegmentKeys = NDArray[np.object_]
"""Each row's segment, as its cell in lower case with single spaces."""

_TOKEN = re.compile(r"\d+|[^\W\d_]+")
_YEAR = re.compile(r"(19|20)\d\d")
_SHORT_YEAR = re.compile(r"(?:[qh]\d|[^\W\d_]{3,})[ '/-]+(\d\d)")
"""A period and a year of two digits, as in "Q4 25" or "Dec-25"."""
_STEPS = (
    "before pre pretest baseline initial original old previous last first one spring",
    "during mid midline this second two summer",
    "after post posttest follow followup new current next third three autumn fall",
    "final endline fourth four winter",
)
"""Words that put waves in order, the earliest first."""
_STEP_OF_WORD = {word: step for step, words in enumerate(_STEPS) for word in words.split()}


class Segments:
    """The segments of one column, gathered from any number of its chunks.

    Cells that differ only in case or spacing are one segment.
    """

    def __init__(self) -> None:
        self._spellings = defaultdict[str, Counter[str]](Counter)

    def __len__(self) -> int:
        """Return the number of segments so far."""
        return len(self._spellings)

    def add(self, column: pl.Series) -> None:
        """Note the segments that a chunk of the column has."""
        for cell, n_rows in Counter(format_cells(column)).items():
            self._spellings[_make_key(cell)][normalise_text(cell)] += n_rows

    def list_in_order(self) -> dict[str, str]:
        """Return each segment's commonest spelling by its key, from the earliest to the latest.

        Numbers and dates go by their values, and other names by any year, month and number in
        them. The blank segment comes last.
        """
        keys = _sort_keys([key for key in self._spellings if key])
        spellings = self._spellings
        names = {key: max(sorted(spellings[key]), key=spellings[key].__getitem__) for key in keys}
        return names | ({"": BLANK_SEGMENT} if "" in spellings else {})


def read_segment_keys(column: pl.Series) -> SegmentKeys:
    """Return the key of each row's segment."""
    cells = format_cells(column)
    key_by_cell = {cell: _make_key(cell) for cell in set(cells)}
    return np.array([key_by_cell[cell] for cell in cells], dtype=object)


def _make_key(cell: str) -> str:
    """Return the key of a cell's segment. A pivot table's word for an empty cell is one too."""
    key = fold_case(cell)
    return "" if key == BLANK_SEGMENT else key


def _sort_keys(keys: list[str]) -> list[str]:
    """Return the keys in order of their dates or numbers, or else of their words."""
    for parse in (parse_date, parse_number):
        readings = {key: parse(key) for key in keys}
        for convention in ("day", "month", ".", ","):
            if all(convention in values for values in readings.values()):
                return sorted(keys, key=lambda key: (readings[key][convention], key))  # type: ignore[index]
    return sorted(keys, key=_rank_by_words)


def _rank_by_words(key: str) -> tuple[list[str], list[tuple[int, str]], str]:
    """Return what to sort a name by, so that "Q4 2025" precedes "Q1 2026" and "9" precedes "10"."""
    tokens = _TOKEN.findall(key)
    years = [token for token in tokens if _YEAR.fullmatch(token)]
    short_year = _SHORT_YEAR.fullmatch(key)
    if short_year and (len(tokens) > 2 or find_month(tokens[0])):
        years = [short_year[1]]
    ranks = []
    for token in tokens:
        number = (
            int(token[:18]) if token.isdecimal() else _STEP_OF_WORD.get(token, find_month(token))
        )
        ranks.append((0, f"{number:020}") if number is not None else (1, token))
    return years, ranks, key
