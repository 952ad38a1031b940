"""Cells, rows and columns that hold nothing."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearshot.data.cells import as_text
from nearshot.data.matching import are_new
from nearshot.data.table import Table

Mask = NDArray[np.bool_]
_ONLY_INVISIBLE = r"^[\s\u200b-\u200f\u2060\ufeff]*$"
_NEARLY_ALL = 0.9
_TIMES_AS_FILLED = 3
_BY_CHANCE = 1e-3
_QUERIES_PER_EXAMPLE = 20
"""With more queries than this, any examples among them are too few to be worth finding."""


def blank_cells(column: pl.Series) -> Mask:
    """Tell which cells are empty, or hold only spaces and invisible marks."""
    if column.dtype.is_float():
        return column.fill_nan(None).is_null().to_numpy()
    if column.dtype.is_integer():
        return column.is_null().to_numpy()
    return as_text(column).str.contains(_ONLY_INVISIBLE).fill_null(True).to_numpy()


def blank_rows(table: Table, names: Iterable[str] = ()) -> Mask:
    """Tell which rows are empty in all the named columns or, if none is named, in all."""
    if table.matrix is not None:
        return np.asarray(np.isnan(table.matrix).all(axis=1))
    is_blank = np.ones(len(table), dtype=bool)
    for name in filter(None, map(table.find, list(names) or table.columns)):
        is_blank &= blank_cells(table.columns[name])
        if not is_blank.any():
            break
    return is_blank


def columns_left_blank(examples: Table, queries: Sequence[Table]) -> list[str]:
    """Return the columns that the examples fill in, and nearly all the queries do not.

    A column that is about as sparse in both is not among them. Wholly blank queries do not count,
    and nor do the examples themselves, as when the queries are the whole sheet.
    """
    if examples.form != "named" or examples.width < 2 or not len(examples):
        return []
    named = [part for part in queries if part.form == "named"]
    parts = [part.take(np.flatnonzero(~blank_rows(part, examples.columns))) for part in named]
    are_few = sum(map(len, parts)) < _QUERIES_PER_EXAMPLE * len(examples)
    if are_few and any(blank_cells(one).any() for part in parts for one in part.columns.values()):
        parts = [part.take(np.flatnonzero(are_new(examples, part))) for part in parts]
    n_queries, n_examples, found = sum(map(len, parts)), len(examples), []
    for name, column in examples.columns.items():
        own = [part.columns[own] for part in parts if (own := part.find(name))]
        n_filled = sum(int((~blank_cells(cells)).sum()) for cells in own)
        if not (own and n_queries) or n_filled > (1 - _NEARLY_ALL) * n_queries:
            continue
        n_known = int((~blank_cells(column)).sum())
        is_rarer = n_known / n_examples > _TIMES_AS_FILLED * n_filled / n_queries
        if is_rarer and _fisher_p(n_filled, n_queries, n_known, n_examples) < _BY_CHANCE:
            found.append(name)
    return found


def _fisher_p(hits: int, rows: int, other_hits: int, other_rows: int) -> float:
    """Return the chance of so few hits in the first rows, were all the hits spread at random."""
    from scipy.stats import hypergeom

    chance = float(hypergeom.cdf(hits, rows + other_rows, hits + other_hits, rows))
    return 1.0 if math.isnan(chance) else chance
