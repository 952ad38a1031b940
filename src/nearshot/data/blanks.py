"""Detection of blank cells and rows, and of columns that the queries leave blank."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearshot.data.cells import FEW_CELLS, WHITE_SPACE, as_text
from nearshot.data.matching import mask_new_rows
from nearshot.data.table import Table

Mask = NDArray[np.bool_]

ZERO_WIDTH_CHARACTERS = "\u200b\u200c\u200d\u200e\u200f\u2060\ufeff"
"""The characters that show nothing, and yet are not white space."""
_INVISIBLE = WHITE_SPACE + ZERO_WIDTH_CHARACTERS
_MIN_BLANK_SHARE = 0.9
"""The share of the queries that must leave a column blank for it to be reported."""
_MIN_FILL_RATIO = 3
"""How many times as often as the queries the examples must fill that column in."""
_SIGNIFICANCE_LEVEL = 1e-3
"""The p-value below which that difference is not put down to chance."""
_MAX_QUERIES_PER_EXAMPLE = 20
"""With more queries than this, any examples among them are too few to be worth finding."""


def blank_cells(column: pl.Series) -> Mask:
    """Return a mask of the cells that are empty, or hold only spaces and invisible characters."""
    if column.dtype.is_float():
        return column.fill_nan(None).is_null().to_numpy()
    if column.dtype.is_integer():
        return column.is_null().to_numpy()
    texts = as_text(column)
    if len(texts) <= FEW_CELLS:
        return np.array([not (text or "").strip(_INVISIBLE) for text in texts.to_list()], bool)
    return texts.str.strip_chars(_INVISIBLE).fill_null("").eq("").to_numpy()


def blank_rows(table: Table, names: Iterable[str] = ()) -> Mask:
    """Return a mask of the rows that are blank in all the columns in `names`.

    Every column counts if no names are given, or if the table is a matrix of numbers. Names that
    the table lacks are ignored.
    """
    if table.matrix is not None:
        return np.asarray(np.isnan(table.matrix).all(axis=1))
    is_blank = np.ones(len(table), dtype=bool)
    for name in list(names) or table.columns:
        actual_name = table.find_column(name)
        if not actual_name:
            continue
        is_blank &= blank_cells(table.columns[actual_name])
        if not is_blank.any():
            break
    return is_blank


def find_columns_left_blank(examples: Table, queries: Sequence[Table]) -> list[str]:
    """Return the names of the columns that the examples fill in, and nearly all queries do not.

    `queries` are the rows to predict, in batches. At least 90% must leave the column blank, and the
    examples must fill it over three times as often, by more than chance explains. Queries that are
    wholly blank are ignored, and so, unless they far outnumber the examples, are copies of the
    examples, which occur when the queries are the whole sheet that the examples came from. The
    result is [] if the examples have only one column, or unnamed ones.
    """
    if examples.form != "named" or examples.width < 2 or not len(examples):
        return []
    batches = _drop_blank_rows_and_examples(examples, queries)
    n_queries = sum(map(len, batches))
    if not n_queries:
        return []
    left_blank = []
    for name, example_column in examples.columns.items():
        query_columns = [
            batch.columns[actual_name]
            for batch in batches
            if (actual_name := batch.find_column(name))
        ]
        if query_columns and _is_left_blank(example_column, query_columns, n_queries):
            left_blank.append(name)
    return left_blank


def _drop_blank_rows_and_examples(examples: Table, queries: Sequence[Table]) -> list[Table]:
    """Return the batches of `queries` without their blank rows and their copies of `examples`.

    Batches whose columns have no names are dropped. Copies are sought only where they could distort
    the share of blank cells: there are under 20 queries for each example, and some cell is blank.
    """
    batches = [
        batch.take(np.flatnonzero(~blank_rows(batch, examples.columns)))
        for batch in queries
        if batch.form == "named"
    ]
    are_few = sum(map(len, batches)) < _MAX_QUERIES_PER_EXAMPLE * len(examples)
    columns = (column for batch in batches for column in batch.columns.values())
    if are_few and any(blank_cells(column).any() for column in columns):
        return [batch.take(np.flatnonzero(mask_new_rows(examples, batch))) for batch in batches]
    return batches


def _is_left_blank(
    example_column: pl.Series, query_columns: Sequence[pl.Series], n_queries: int
) -> bool:
    """Return whether a column is nearly always blank in the queries, unlike in the examples.

    `example_column` is that column in the examples, `query_columns` holds it from each batch of
    queries that has it, and `n_queries` counts the rows of all the batches. At least 90% of the
    queries must leave it blank, and the examples must fill it over three times as often, with a
    p-value under 0.001.
    """
    n_filled_queries = sum(map(_count_filled, query_columns))
    if n_filled_queries > (1 - _MIN_BLANK_SHARE) * n_queries:
        return False
    n_examples = len(example_column)
    n_filled_examples = _count_filled(example_column)
    if n_filled_examples / n_examples <= _MIN_FILL_RATIO * n_filled_queries / n_queries:
        return False
    p_value = _fisher_p_value(n_filled_queries, n_queries, n_filled_examples, n_examples)
    return p_value < _SIGNIFICANCE_LEVEL


def _count_filled(column: pl.Series) -> int:
    """Return the number of cells in a column that are not blank."""
    return int((~blank_cells(column)).sum())


def _fisher_p_value(n_hits: int, n_rows: int, n_other_hits: int, n_other_rows: int) -> float:
    """Return the one-sided p-value of Fisher's exact test that one sample has a lower rate of hits.

    That sample has `n_hits` hits, such as filled cells, in `n_rows` rows, and the other has
    `n_other_hits` in `n_other_rows`. The result is the chance of at most `n_hits` in the first,
    were all the hits spread at random over all the rows.
    """
    from scipy.stats import hypergeom

    p_value = float(hypergeom.cdf(n_hits, n_rows + n_other_rows, n_hits + n_other_hits, n_rows))
    return 1.0 if math.isnan(p_value) else p_value
