"""Multilabel targets: the set of labels of one row, and the ways in which tables write one."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearshot.data.cells import fold_case, format_cells
from nearshot.data.gaps import DATABASE_NULL
from nearshot.data.labels import merge_spellings
from nearshot.data.lists import parse_bracketed_list
from nearshot.data.table import Table
from nearshot.errors import InputError
from nearshot.wording import Option, quote

NO_LABELS = "(none)"
"""The text for a row to which no label applies. An empty cell means that it is unlabelled."""
LABEL_SEPARATORS = "|;"
"""The characters that separate the labels in a cell, unless the user names another."""
INDICATOR_VALUES = {
    **dict.fromkeys(("1", "1.0", "1,0", "true", "yes", "y", "x"), True),
    **dict.fromkeys(("0", "0.0", "0,0", "false", "no", "n", ""), False),
}
"""Whether a label applies, for each text, in lower case, that the label's own column may hold."""

_DEFAULT_SEPARATOR = LABEL_SEPARATORS[0]
_ANY_SEPARATOR = re.compile(f"[{LABEL_SEPARATORS}]")
"""Either of the usual separators, as in "fares|drivers" or "fares; drivers"."""


class LabelSet(frozenset[Any]):
    """The labels of one row, as a set that prints as it would be written in a cell."""

    def __str__(self) -> str:
        """Return the labels sorted and joined by "|", or "(none)" if there are none."""
        return self.to_text(_DEFAULT_SEPARATOR)

    def to_text(self, separator: str) -> str:
        """Return the labels sorted and joined by `separator`, or "(none)" if there are none."""
        return separator.join(map(str, sorted(self))) or NO_LABELS


def to_label_set_array(rows: Iterable[Iterable[Any]]) -> NDArray[Any]:
    """Return a one-dimensional array of objects that holds a `LabelSet` of each row's labels."""
    return np.fromiter(map(LabelSet, rows), dtype=object)


@dataclass(frozen=True)
class LabelSetFormat:
    """How the examples' sets of labels were written, so that predictions can be written alike."""

    shape: Literal["text", "json", "lists", "sets", "matrix"] = "text"
    """Labels joined in one cell, a JSON list in one cell, Python lists or sets, or a 0/1 matrix."""
    separator: str | None = None
    """The separator that the user named. With None, cells are split at either usual one."""
    columns: tuple[Any, ...] = ()
    """The label that each column of a matrix stands for."""
    joiner: str = _DEFAULT_SEPARATOR
    """The usual separator that the examples use. It joins labels if the user named no separator."""

    def to_text_format(self) -> "LabelSetFormat":
        """Return a format that writes a row's labels as one text, such as "a|b".

        That is this format if it already does so, and otherwise the default, which joins them by
        "|".
        """
        return self if self.shape == "text" else LabelSetFormat()

    def to_column(self, y: NDArray[Any]) -> pl.Series:
        """Return `y`, each row's set of labels, as a column to write to a file.

        Each cell is a sorted list if this format is JSON, and otherwise text such as "a|b".
        """
        if self.shape == "json":
            return pl.Series([sorted(labels) for labels in y], dtype=pl.List(pl.String))
        separator = self.separator or self.joiner
        return pl.Series([labels.to_text(separator) for labels in y], dtype=pl.String)

    def to_python(self, y: NDArray[Any]) -> NDArray[Any] | list[set[Any]] | list[list[Any]]:
        """Return `y`, each row's set of labels, as Python values in this format's shape.

        "matrix" gives a (rows, labels) array of 0 and 1, "sets" a list of sets, and any other shape
        a list of sorted lists.
        """
        if self.shape == "matrix":
            return to_indicator_matrix(y, self.columns).astype(int)
        if self.shape == "sets":
            return [set(labels) for labels in y]
        return [sorted(labels) for labels in y]


DEFAULT_LABEL_SET_FORMAT = LabelSetFormat()
"""Labels joined by "|" in one cell."""


def to_indicator_matrix(y: NDArray[Any], labels: Sequence[Any]) -> NDArray[np.bool_]:
    """Return a (rows, labels) matrix that says whether each set in `y` holds each of `labels`."""
    position_by_label = {label: position for position, label in enumerate(labels)}
    has_label = np.zeros((len(y), len(labels)), dtype=bool)
    for row, row_labels in enumerate(y):
        positions = [position_by_label[label] for label in row_labels if label in position_by_label]
        has_label[row, positions] = True
    return has_label


def infer_label_set_format(
    table: Table, columns: Sequence[str], separator: str | None
) -> LabelSetFormat:
    """Infer how a multilabel target is written in the `columns` of a table.

    Several columns are a 0/1 matrix, with a column for each label. A single one holds JSON lists if
    every filled cell is a bracketed list, and otherwise text such as "a|b". `separator` is the text
    between labels, if the user named it.
    """
    if separator == "":
        raise InputError(Option("label_separator"), " cannot be empty.")
    if len(columns) > 1:
        return LabelSetFormat("matrix", separator, tuple(columns))
    cells = {cell for name in columns for cell in format_cells(table.columns[name]) if cell}
    if cells and all(parse_bracketed_list(cell) is not None for cell in cells):
        return LabelSetFormat("json", separator)
    in_use = (
        candidate for candidate in LABEL_SEPARATORS if any(candidate in cell for cell in cells)
    )
    return LabelSetFormat("text", separator, joiner=next(in_use, _DEFAULT_SEPARATOR))


def holds_lists(table: Table, column: str) -> bool:
    """Return whether any cell of a column is a bracketed list of several items: ["a", "b"]."""
    lists = map(parse_bracketed_list, set(format_cells(table.columns[column])))
    return any(items is not None and len(items) > 1 for items in lists)


def infer_label_separator(classes: Collection[Any]) -> str | None:
    """Return "|", ";" or "," if these class names seem to be several labels joined by it, or None.

    They seem so if most of the names that have several parts share one with another name, as "a|b"
    does with "a" or "b|c". With commas, each of a name's parts must be shared.
    """
    texts = [name for name in classes if isinstance(name, str)]
    for separator in (*LABEL_SEPARATORS, ","):
        split_names = [list(filter(None, map(fold_case, text.split(separator)))) for text in texts]
        part_counts = Counter(part for parts in split_names for part in set(parts))
        compounds = [parts for parts in split_names if len(parts) > 1]
        # "Paris, France" and "Lyon, France" share a part too, so with commas every part must recur.
        quantifier = all if separator == "," else any
        n_sharing = sum(quantifier(part_counts[part] > 1 for part in parts) for parts in compounds)
        if 2 * n_sharing > len(compounds):
            return separator
    return None


def read_label_sets(
    table: Table, column: str, form: LabelSetFormat, *, exact: bool, known: Sequence[str]
) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """Return an array of each row's set of labels, and a mask of the rows that are labelled at all.

    `form` says how the labels are written. If it names a 0/1 column for each label and the table
    has them all, those are read. Otherwise each cell of `column` is split into labels. Unless
    `exact` is set, labels that differ only in case, extra spaces or final ".,;:。" are then merged,
    and take the spelling of a `known` class if one matches.
    """
    if form.columns and all(table.find_column(str(name)) for name in form.columns):
        return _read_indicator_columns(table, form.columns)
    cells = ["" if cell == DATABASE_NULL else cell for cell in format_cells(table.columns[column])]
    labels_by_cell = {cell: _split_labels(cell, form.separator, known) for cell in set(cells)}

    # Spellings are merged over the whole column, and the labels then dealt back to their rows.
    all_labels = [label for cell in cells for label in labels_by_cell[cell]]
    if not exact:
        all_labels = merge_spellings(all_labels, known, table.source)
    remaining = iter(all_labels)
    y = to_label_set_array([next(remaining) for _ in labels_by_cell[cell]] for cell in cells)
    is_labelled = np.array([bool(cell) for cell in cells], dtype=bool)
    return y, is_labelled


def _split_labels(cell: str, separator: str | None, known: Collection[str]) -> list[str]:
    """Return the labels in a cell, which is a bracketed list or labels joined by `separator`.

    With no `separator`, the cell is split at "|" and ";". A cell that is a `known` class is not
    split, since a class's own name may hold a separator. Empty labels and "(none)" are dropped.
    """
    if cell in known:
        return [cell]
    items = parse_bracketed_list(cell)
    if items is None:
        items = cell.split(separator) if separator else _ANY_SEPARATOR.split(cell)
    return [label for label in map(str.strip, items) if label and fold_case(label) != NO_LABELS]


def _read_indicator_columns(
    table: Table, labels: Sequence[Any]
) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """Return each row's set of labels, and a mask of the labelled rows, from yes/no columns.

    The table has a column named after each of `labels`. A row with all these cells empty is
    unlabelled. In any other row, an empty cell means that the label does not apply. A text that is
    not in `INDICATOR_VALUES` raises an `InputError`.
    """
    names = [table.require_column(str(label)) for label in labels]
    columns = [list(map(fold_case, format_cells(table.columns[name]))) for name in names]
    for label, cells in zip(labels, columns, strict=True):
        for row, cell in enumerate(cells):
            if cell not in INDICATOR_VALUES:
                raise InputError(
                    f"{table.describe_cell(row, str(label))} holds {quote(cell)}. With "
                    "several targets, each must hold 1 or 0."
                )
    rows = list(zip(*columns, strict=True))
    y = to_label_set_array(
        (label for label, cell in zip(labels, cells, strict=True) if INDICATOR_VALUES[cell])
        for cells in rows
    )
    is_labelled = np.array([any(cells) for cells in rows], dtype=bool)
    return y, is_labelled
