"""Matching new rows' columns with the examples': by name if both have names, else by position."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from nearshot.data.cells import column_from_cells
from nearshot.data.numbers import read_numbers
from nearshot.data.table import Table
from nearshot.errors import InputError
from nearshot.wording import count


def matched(table: Table, examples: Table, model_name: str = "the model") -> Table:
    """The table in the examples' form. Between named tables, `selected` then finds the columns."""
    if table.form == examples.form == "named":
        return table
    if (table.form == "images") != (examples.form == "images"):
        raise InputError(f"{table.prefix}examples and queries must both be images, or neither.")
    has_names = table.form == "named" and examples.matrix is None
    if has_names and set(examples.frame.columns) <= set(table.frame.columns):
        table = selected(table, examples.frame.columns)
    if table.width != examples.width:
        wanted = count(examples.width, "column")
        if table.source:
            raise InputError(f"{table.prefix}the model knows no names, so give it just {wanted}.")
        expecting = f"{model_name} is expecting {examples.width} features as input"
        raise InputError(f"X has {table.width} features, but {expecting}.")
    if examples.matrix is not None:
        if table.matrix is not None:
            return table
        numbers = [read_numbers(table, name) for name in table.frame.columns]
        return Table(np.column_stack(numbers), "array")
    if table.matrix is None and table.frame.columns == examples.frame.columns:
        return table
    renaming = dict(zip(table.frame.columns, examples.frame.columns, strict=True))
    return replace(table, cells=table.frame.rename(renaming))


def selected(table: Table, names: Sequence[str]) -> Table:
    """Just these columns, under exactly these names. A missing one is refused."""
    if table.frame.columns == names:
        return table
    columns = [table.frame[table.require(name)].alias(name) for name in names]
    return replace(table, cells=pl.DataFrame(columns))


def stacked(examples: Table, more: Table) -> Table:
    """The examples, then more rows that are `matched` with them."""
    if examples.matrix is not None:
        return Table(np.vstack([examples.cells, more.cells]), "array")
    columns = []
    for old in examples.frame.get_columns():
        name = more.find(old.name)
        new = more.frame[name] if name else old.clear(len(more))
        if old.dtype == new.dtype:
            columns.append(old.clone().append(new).rechunk())
        else:
            columns.append(column_from_cells(old.name, old.to_list() + new.to_list()))
    return replace(examples, cells=pl.DataFrame(columns), lines=None, images=more.images)
