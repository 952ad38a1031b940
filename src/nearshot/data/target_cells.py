"""Reducing a target's cells to the labels that they hold, before any kind of target reads them."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearshot.data.cells import as_text, build_text_column, fold_case, to_json_text
from nearshot.data.label_objects import OBJECT_START, holds_object, unwrap_label
from nearshot.data.label_sets import NO_LABELS
from nearshot.data.lists import IN_BRACKETS, parse_bracketed_list, parse_printed_list
from nearshot.data.placeholders import mask_placeholders
from nearshot.data.table import Table
from nearshot.errors import InputError


def extract_labels(table: Table, columns: Sequence[str], unlabelled: Collection[str]) -> Table:
    """Return the table with nothing but labels in the target's `columns`.

    An annotation tool's objects become the labels inside them, and the `unlabelled` values, such as
    -1, become empty cells. The result is for reading only: an output repeats the table's own cells.
    """
    for name in columns:
        table = _with_column(table, _unwrap_objects(table, name))
        table = _with_column(table, _printed_lists_to_json(table.columns[name]))
        is_placeholder = mask_placeholders(table, name, unlabelled)
        if is_placeholder.any():
            column = table.columns[name]
            nulls = column.clear(len(column))
            table = _with_column(table, nulls.zip_with(pl.Series(is_placeholder), column))
    return table


def mask_stand_ins(
    table: Table, columns: Sequence[str], unlabelled: Collection[str]
) -> NDArray[np.bool_]:
    """Return a mask of the rows whose target is not empty, but has no label: -1 or {}, say."""
    return _mask_filled(table, columns) & ~_mask_filled(
        extract_labels(table, columns, unlabelled), columns
    )


def _mask_filled(table: Table, columns: Sequence[str]) -> NDArray[np.bool_]:
    """Return a mask of the rows that have something in any of these columns."""
    masks = [as_text(table.columns[name]).is_not_null().to_numpy() for name in columns]
    return np.logical_or.reduce(masks, axis=0)


def _with_column(table: Table, column: pl.Series) -> Table:
    """Return the table with `column` in place of its own column of that name."""
    if column is table.columns[column.name]:
        return table
    return replace(table, cells=table.frame.with_columns(column))


def _printed_lists_to_json(column: pl.Series) -> pl.Series:
    """Return a column with JSON lists in place of printed ones, such as [a, b] or {a,b}.

    The column is returned as it is unless most of its different cells are in brackets, and one of
    them lists several words.
    """
    if column.dtype != pl.String:
        return column
    texts = column.drop_nulls().unique()
    bracketed = texts.filter(texts.str.contains(IN_BRACKETS))
    if 2 * len(bracketed) <= len(texts):
        return column
    items_by_text = {
        text: parse_printed_list(text) or []
        for text in bracketed
        if parse_bracketed_list(text) is None and fold_case(text) != NO_LABELS
    }
    if not any(len(items) > 1 and items[0][:1].isalpha() for items in items_by_text.values()):
        return column
    return column.replace({text: to_json_text(items) for text, items in items_by_text.items()})


def _unwrap_objects(table: Table, name: str) -> pl.Series:
    """Return the column `name` with each object replaced by its label, or as it is if it has none.

    Raise an `InputError` that names the first cell whose label is unclear.
    """
    column = table.columns[name]
    if column.dtype.is_numeric():
        return column
    texts = as_text(column)
    if not texts.str.contains(OBJECT_START).any():
        return column
    labels: dict[str | None, str | None] = {}
    for row, text in enumerate(texts):
        if text and text not in labels and holds_object(text):
            try:
                labels[text] = unwrap_label(text)
            except InputError as error:
                raise InputError(f"{table.describe_cell(row, name)} ", *error.args) from None
    # Among lists of responses, an empty list says that nobody has answered.
    if any(text and text.startswith("[") for text in labels):
        labels["[]"] = None
    return build_text_column(name, [labels.get(text, text) for text in texts])
