"""Matching new rows' columns with the examples': by name if both have names, else by position."""

import re
from collections.abc import Sequence
from dataclasses import replace
from difflib import get_close_matches

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearshot.data.cells import column_from_cells, spelled
from nearshot.data.numbers import read_numbers
from nearshot.data.table import Table
from nearshot.errors import InputError
from nearshot.notices import Notice, notify
from nearshot.wording import Option, count, listing, quote

_MOST_NAMED = 50
_REPEAT = re.compile(r"(.+) \(\d\d?\)")


class RepeatsAbsent(Notice):
    source: str
    columns: list[str]
    says = "{source:prefix}fewer repeats than in the examples, so these are empty: {columns:list}."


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
    """Just these columns, under exactly these names. Missing ones are refused."""
    if list(table.columns) == names:
        return table
    table = _with_repeats(table, names)
    found = {name: table.find(name) for name in names}
    if missing := [name for name, own in found.items() if own is None]:
        spare = [name for name in table.columns if name not in found.values()]
        close = [f" Did you mean {quote(one)}?" for one in get_close_matches(missing[0], spare, 1)]
        them = "them" if missing[1:] else "it"
        raise InputError(
            f"{table.prefix}there is no column {listing(missing, _MOST_NAMED)}, which the examples "
            f"have.{''.join(close)} Add {them}, or leave {them} out of the examples with ",
            Option("ignore", tuple(missing[:_MOST_NAMED]), "drop"),
            ".",
        )
    columns = [table.columns[str(own)].alias(name) for name, own in found.items()]
    return replace(table, cells=pl.DataFrame(columns))


def _with_repeats(table: Table, names: Sequence[str]) -> Table:
    """An export repeats a column as often as its own rows need: Labels, Labels (2), Labels (3)."""
    repeats = (_REPEAT.fullmatch(name) for name in names if not table.find(name))
    if not (absent := [match[0] for match in repeats if match and table.find(match[1])]):
        return table
    notify(RepeatsAbsent(table.source, absent))
    empty = [pl.lit(None, pl.String).alias(name) for name in absent]
    return replace(table, cells=table.frame.with_columns(empty))


def row_ids(examples: Table, more: Table) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """For each row of both, the first among them that has the same cells, the examples first."""
    both, first = stacked(examples, matched(more, examples)), dict[tuple[str, ...], int]()
    rows = zip(*map(spelled, both.columns.values()), strict=True)
    ids = np.array([first.setdefault(row, place) for place, row in enumerate(rows)], dtype=np.int64)
    return ids[: len(examples)], ids[len(examples) :]


def are_new(examples: Table, more: Table) -> NDArray[np.bool_]:
    """Tell which of some more rows have the cells of no example."""
    return row_ids(examples, more)[1] >= len(examples)


def stacked(examples: Table, more: Table) -> Table:
    """The examples, then more rows that are `matched` with them."""
    if examples.matrix is not None:
        return Table(np.vstack([examples.cells, more.cells]), "array")
    columns = []
    for old in examples.frame.get_columns():
        name = more.find(old.name)
        new = more.columns[name] if name else old.clear(len(more))
        if old.dtype == new.dtype:
            columns.append(old.clone().append(new).rechunk())
        else:
            columns.append(column_from_cells(old.name, old.to_list() + new.to_list()))
    return replace(examples, cells=pl.DataFrame(columns), lines=None, images=more.images)
