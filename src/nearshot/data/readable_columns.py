"""The readable text of whole columns and tables. `readable.py` says what it is for one cell."""

from collections.abc import Iterable
from dataclasses import replace

import polars as pl

from nearshot.core.cancellation import check_cancelled
from nearshot.data.cells import FEW_CELLS, as_text
from nearshot.data.readable import MAY_NEED_CLEANING, readable_text
from nearshot.data.table import Table


def as_readable_text(column: pl.Series) -> pl.Series:
    """Return a column of each cell's readable text, with null where a cell has none."""
    texts = as_text(column)
    if len(texts) <= FEW_CELLS:
        readable = []
        for cell in texts.to_list():
            check_cancelled()
            readable.append(readable_text(cell or "") or None)
        return pl.Series(texts.name, readable, dtype=pl.String)
    readable_by_cell = {}
    for cell in texts.filter(texts.str.contains(MAY_NEED_CLEANING)).unique():
        check_cancelled()
        readable_by_cell[cell] = readable_text(cell) or None
    return texts.replace(readable_by_cell) if readable_by_cell else texts


def with_readable_text(table: Table, names: Iterable[str]) -> Table:
    """Return the table with the readable text in place of the cells of the columns in `names`.

    Names that the table lacks are ignored.
    """
    actual_names = {table.find_column(name) for name in names}
    columns = [as_readable_text(table.columns[name]) for name in actual_names if name]
    changed = [new for new in columns if not new.equals(table.columns[new.name], check_dtypes=True)]
    return replace(table, cells=table.frame.with_columns(changed)) if changed else table
