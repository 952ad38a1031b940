"""A few cells are read in Python, and many by Polars. Both must give the same."""

import sys
import threading

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nearshot.core.cancellation import Cancelled, cancelled_by
from nearshot.data.blanks import blank_cells
from nearshot.data.cells import FEW_CELLS, WHITE_SPACE, as_text
from nearshot.data.readable_columns import as_readable_text

PIECES = [*WHITE_SPACE, "\x1c", "\u200b", "\ufeff", "a", "<p>", "&amp;", "\n> ", "\n-- \n", "é"]
CELLS = st.none() | st.lists(st.sampled_from(PIECES), max_size=5).map("".join)


@given(st.lists(CELLS, min_size=1, max_size=FEW_CELLS))
def test_the_number_of_cells_changes_nothing(cells):
    few = pl.Series("text", cells, dtype=pl.String)
    many = pl.concat([few] * (FEW_CELLS + 1))
    for read in (as_text, as_readable_text, blank_cells):
        assert list(read(few)) == list(read(many))[: len(few)]


def test_reading_a_few_cells_can_be_cancelled():
    (cancelled := threading.Event()).set()
    with pytest.raises(Cancelled), cancelled_by(cancelled):
        as_readable_text(pl.Series(["<p>A long page</p>"]))


def test_white_space_is_what_polars_strips():
    characters = [chr(code) for code in range(sys.maxunicode) if not 0xD800 <= code < 0xE000]
    column = pl.Series(characters)
    assert set(column.filter(column.str.strip_chars() == "")) == set(WHITE_SPACE)
