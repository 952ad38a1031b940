"""Multilabel targets: the set of labels of one row, and the ways in which tables write one."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearshot.data.cells import fold, spelled
from nearshot.data.gaps import DATABASE_NULL
from nearshot.data.labels import merge_spellings
from nearshot.data.lists import bracketed
from nearshot.data.table import Table
from nearshot.errors import InputError
from nearshot.wording import Option, quote

NONE = "(none)"
"""The text for a row to which no label applies. An empty cell means that it is unlabelled."""
SEPARATORS = "|;"
"""The characters that separate the labels in a cell, unless the user names another."""
TICKS = {
    **dict.fromkeys(("1", "1.0", "1,0", "true", "yes", "y", "x"), True),
    **dict.fromkeys(("0", "0.0", "0,0", "false", "no", "n", ""), False),
}
"""Whether a label applies, for each text, in lower case, that the label's own column may hold."""

_DEFAULT_SEPARATOR = SEPARATORS[0]
_ANY_SEPARATOR = re.compile(f"[{SEPARATORS}]")
"""Either of the usual separators, as in "fares|drivers" or "fares; drivers"."""


class LabelSet(frozenset[Any]):
    """The labels of one row, as a set that prints as it would be written in a cell."""

    def __str__(self) -> str:
        """Return the labels sorted and joined by "|", or "(none)" if there are none."""
        return self.joined(_DEFAULT_SEPARATOR)

    def joined(self, separator: str) -> str:
        """Return the labels sorted and joined by `separator`, or "(none)" if there are none."""
        return separator.join(map(str, sorted(self))) or NONE


def label_sets(rows: Iterable[Iterable[Any]]) -> NDArray[Any]:
    """Return a one-dimensional array of objects that holds a `LabelSet` of each row's labels."""
    return np.fromiter(map(LabelSet, rows), dtype=object)


@dataclass(frozen=True)
class Form:
    """How the examples' sets of labels were written, so that predictions can be written alike."""

    shape: Literal["text", "json", "lists", "sets", "matrix"] = "text"
    """Labels joined in one cell, a JSON list in one cell, Python lists or sets, or a 0/1 matrix."""
    separator: str | None = None
    """The separator that the user named. With None, cells are split at either of `SEPARATORS`."""
    columns: tuple[Any, ...] = ()
    """The label that each column of a matrix stands for."""
    joiner: str = _DEFAULT_SEPARATOR
    """Which of `SEPARATORS` the examples use. It joins labels if the user named no separator."""

    def as_text(self) -> "Form":
        """Return a format that joins labels in one cell: this one if it does, else the default."""
        return self if self.shape == "text" else Form()

    def in_file(self, y: NDArray[Any]) -> pl.Series:
        """Return an array of label sets as a column for a file: lists for JSON, or joined text."""
        if self.shape == "json":
            return pl.Series([sorted(labels) for labels in y], dtype=pl.List(pl.String))
        separator = self.separator or self.joiner
        return pl.Series([labels.joined(separator) for labels in y], dtype=pl.String)

    def in_python(self, y: NDArray[Any]) -> NDArray[Any] | list[set[Any]] | list[list[Any]]:
        """Return an array of label sets for a Python caller: a 0/1 matrix, sets or sorted lists."""
        if self.shape == "matrix":
            return memberships(y, self.columns).astype(int)
        if self.shape == "sets":
            return [set(labels) for labels in y]
        return [sorted(labels) for labels in y]


USUAL_FORM = Form()
"""Labels joined by "|" in one cell."""


def memberships(y: NDArray[Any], labels: Sequence[Any]) -> NDArray[np.bool_]:
    """Return a (rows, labels) matrix that says whether each set in `y` holds each of `labels`."""
    position_by_label = {label: position for position, label in enumerate(labels)}
    has_label = np.zeros((len(y), len(labels)), dtype=bool)
    for row, row_labels in enumerate(y):
        positions = [position_by_label[label] for label in row_labels if label in position_by_label]
        has_label[row, positions] = True
    return has_label


def form_of(table: Table, columns: Sequence[str], separator: str | None) -> Form:
    """Infer how sets of labels are written in a table's target `columns`.

    Several columns are a 0/1 matrix, and a single one holds JSON lists or joined text. `separator`
    is the one that the user named, if any.
    """
    if separator == "":
        raise InputError(Option("label_separator"), " cannot be empty.")
    if len(columns) > 1:
        return Form("matrix", separator, tuple(columns))
    cells = {cell for name in columns for cell in spelled(table.columns[name]) if cell}
    if cells and all(bracketed(cell) is not None for cell in cells):
        return Form("json", separator)
    in_use = (candidate for candidate in SEPARATORS if any(candidate in cell for cell in cells))
    return Form("text", separator, joiner=next(in_use, _DEFAULT_SEPARATOR))


def holds_lists(table: Table, column: str) -> bool:
    """Return whether any cell of a column is a bracketed list of several items: ["a", "b"]."""
    lists = map(bracketed, set(spelled(table.columns[column])))
    return any(items is not None and len(items) > 1 for items in lists)


def separator_in(classes: Collection[Any]) -> str | None:
    """Return the separator with which these class names seem to join several labels, or None.

    The sign is that most of the names with several parts share parts with other names, as "a|b"
    does with "a" or "b|c".
    """
    texts = [name for name in classes if isinstance(name, str)]
    for separator in (*SEPARATORS, ","):
        split_names = [list(filter(None, map(fold, text.split(separator)))) for text in texts]
        part_counts = Counter(part for parts in split_names for part in set(parts))
        compounds = [parts for parts in split_names if len(parts) > 1]
        # "Paris, France" and "Lyon, France" share a part too, so with commas every part must recur.
        quantifier = all if separator == "," else any
        n_sharing = sum(quantifier(part_counts[part] > 1 for part in parts) for parts in compounds)
        if 2 * n_sharing > len(compounds):
            return separator
    return None


def read_label_sets(
    table: Table, column: str, form: Form, *, exact: bool, known: Sequence[str]
) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """Return an array of each row's `LabelSet`, and a mask of the rows that are labelled at all.

    If `form` is a matrix whose columns the table has, those are read. Otherwise each cell of
    `column` is split into labels. Unless `exact` is set, labels that differ only in case, spacing
    or final punctuation are merged, and take the spelling of a `known` class if one matches.
    """
    if form.columns and all(table.find(str(name)) for name in form.columns):
        return _read_indicator_columns(table, form.columns)
    cells = ["" if cell == DATABASE_NULL else cell for cell in spelled(table.columns[column])]
    labels_by_cell = {cell: _split_labels(cell, form.separator, known) for cell in set(cells)}

    # Spellings are merged over the whole column, and the labels then dealt back to their rows.
    all_labels = [label for cell in cells for label in labels_by_cell[cell]]
    if not exact:
        all_labels = merge_spellings(all_labels, known, table.source)
    remaining = iter(all_labels)
    y = label_sets([next(remaining) for _ in labels_by_cell[cell]] for cell in cells)
    is_labelled = np.array([bool(cell) for cell in cells], dtype=bool)
    return y, is_labelled


def _split_labels(cell: str, separator: str | None, known: Collection[str]) -> list[str]:
    """Return the labels in a cell, which is a bracketed list or labels joined by `separator`.

    With no `separator`, either usual one serves. A cell that is a `known` class is not split, since
    a class that the user named may hold a separator.
    """
    if cell in known:
        return [cell]
    items = bracketed(cell)
    if items is None:
        items = cell.split(separator) if separator else _ANY_SEPARATOR.split(cell)
    return [label for label in map(str.strip, items) if label and fold(label) != NONE]


def _read_indicator_columns(
    table: Table, labels: Sequence[Any]
) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """Return each row's `LabelSet`, and a mask of labelled rows, from a yes/no column per label.

    A row with all these cells empty is unlabelled. Beside a filled cell, an empty one means no.
    """
    names = [table.require(str(label)) for label in labels]
    columns = [list(map(fold, spelled(table.columns[name]))) for name in names]
    for label, cells in zip(labels, columns, strict=True):
        for row, cell in enumerate(cells):
            if cell not in TICKS:
                raise InputError(
                    f"{table.place(row, str(label))} holds {quote(cell)}. With "
                    "several targets, each must hold 1 or 0."
                )
    rows = list(zip(*columns, strict=True))
    y = label_sets(
        (label for label, cell in zip(labels, cells, strict=True) if TICKS[cell]) for cells in rows
    )
    is_labelled = np.array([any(cells) for cells in rows], dtype=bool)
    return y, is_labelled
