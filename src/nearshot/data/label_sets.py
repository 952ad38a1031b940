"""Multilabel targets: the set of labels of one row, and the ways in which tables write one."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress, takewhile
from typing import Any, Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearshot.data.cells import fold_case, format_cells, to_json_text
from nearshot.data.gaps import DATABASE_NULL
from nearshot.data.labels import merge_spellings
from nearshot.data.lists import (
    has_write_ins,
    parse_bracketed_list,
    parse_printed_list,
    strip_write_in,
)
from nearshot.data.separators import LABEL_SEPARATORS, LabelSplitter
from nearshot.data.table import Table
from nearshot.data.tick_boxes import Marks, read_ticks
from nearshot.notices import ColumnNotice, notify

NO_LABELS = "(none)"
"""The text for a row to which no label applies. An empty cell means that it is unlabelled."""

_DEFAULT_SEPARATOR = LABEL_SEPARATORS[0]


class WriteInsMerged(ColumnNotice):
    """A notice that typed answers, such as "Other: a friend", count as the option before them."""

    example: str
    label: str
    says = (
        "{source:prefix}in column {column:quote}, typed answers such as {example:quote} count as "
        "{label:quote}."
    )
    severity = "routine"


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
    """The separator that the user named. With None, cells are split at "|", ";" and `joiner`."""
    columns: tuple[Any, ...] = ()
    """The label that each column of a matrix stands for."""
    joiner: str = _DEFAULT_SEPARATOR
    """What stands between the examples' labels, with any spaces around it."""
    compound_labels: tuple[str, ...] | None = None
    """The labels that hold a separator but are not split, or None if they were not looked for."""
    marks: tuple[Marks, ...] = ()
    """How each column of a matrix in a file writes not ticked and ticked."""

    @property
    def separators(self) -> list[str]:
        """Return the texts at which a cell is split into labels."""
        if self.separator:
            return [self.separator]
        # The spaces in " and " and " - " are part of it, but those in ", " may be left out.
        sign = self.joiner.strip()
        needs_spaces = not sign or sign.isalpha() or sign in ("-", "–", ".")
        return [*LABEL_SEPARATORS, self.joiner if needs_spaces else sign]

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
        texts = {labels: self._join(labels) for labels in set(y)}
        return pl.Series([texts[labels] for labels in y], dtype=pl.String)

    def _join(self, labels: LabelSet) -> str:
        """Return a row's labels joined as one text, or as a JSON list if that would be misread."""
        is_joiner_usable = not self.separator or self.separator in self.joiner
        text = labels.to_text(self.joiner if is_joiner_usable else self.separator or "")
        names = sorted(map(str, labels))
        if self.compound_labels is None or sorted(_split_labels(text, self._splitter)) == names:
            return text
        return to_json_text(names)

    @cached_property
    def _splitter(self) -> LabelSplitter:
        """Return the splitter of cells in this format."""
        return LabelSplitter(self.separators, self.compound_labels or ())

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


def holds_lists(table: Table, column: str) -> bool:
    """Return whether any cell of a column is a bracketed list of several items: ["a", "b"]."""
    lists = map(parse_bracketed_list, set(format_cells(table.columns[column])))
    return any(items is not None and len(items) > 1 for items in lists)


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
        return _read_indicator_columns(table, form)
    cells = ["" if cell == DATABASE_NULL else cell for cell in format_cells(table.columns[column])]
    splitter = LabelSplitter(form.separators, [*known, *(form.compound_labels or ())])
    labels_by_cell = {cell: _split_labels(cell, splitter) for cell in set(cells)}
    if form.shape == "json":  # The examples were lists, so [a] is one too, and no label's name.
        for cell, labels in labels_by_cell.items():
            if labels == [cell] and cell not in known:
                labels_by_cell[cell] = parse_printed_list(cell) or labels
    labels_by_cell = _merge_write_ins(labels_by_cell, Counter(cells), known, table.source, column)

    # Spellings are merged over the whole column, and the labels then dealt back to their rows.
    all_labels = [label for cell in cells for label in labels_by_cell[cell]]
    if not exact:
        all_labels = merge_spellings(all_labels, known, table.source)
    remaining = iter(all_labels)
    y = to_label_set_array([next(remaining) for _ in labels_by_cell[cell]] for cell in cells)
    is_labelled = np.array([bool(cell) for cell in cells], dtype=bool)
    return y, is_labelled


def _split_labels(cell: str, splitter: LabelSplitter) -> list[str]:
    """Return the labels in a cell, which is a bracketed list or is split by `splitter`.

    Empty labels and "(none)" are dropped.
    """
    items = parse_bracketed_list(cell)
    if items is None:
        items = splitter.split(cell)
    return [label for label in items if fold_case(label) != NO_LABELS]


def _merge_write_ins(
    labels_by_cell: dict[str, list[str]],
    cell_counts: Counter[str],
    known: Collection[str],
    source: str,
    column: str,
) -> dict[str, list[str]]:
    """Return each cell's labels, with a typed answer such as "Other: a friend" as just "Other".

    A typed answer may hold the separator, so what follows it goes too, unless it is a label
    elsewhere. A `known` class stays as it is. The notice names the file `source` and the `column`.
    """
    counts: Counter[str] = Counter()
    for cell, labels in labels_by_cell.items():
        counts.update(dict.fromkeys(set(labels).difference(known), cell_counts[cell]))
    options = {label: strip_write_in(label) for label in counts}
    typed = {label for label, option in options.items() if option != label}
    if not has_write_ins(counts):
        typed = {label for label in typed if options[label] in known}
    if not typed:
        return labels_by_cell
    notify(WriteInsMerged(source, column, min(typed), options[min(typed)]))

    ticked = set(known)
    for labels in labels_by_cell.values():
        ticked.update(takewhile(lambda label: label not in typed, labels))
    replacements = {label: label for label in ticked} | {label: options[label] for label in typed}
    return {
        cell: [replacements[label] for label in labels if label in replacements]
        for cell, labels in labels_by_cell.items()
    }


def _read_indicator_columns(
    table: Table, form: LabelSetFormat
) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """Return each row's set of labels, and a mask of the labelled rows, from yes/no columns.

    The table has a column named after each label of `form`. A row with all these cells empty is
    unlabelled. In any other row, an empty cell means that the label does not apply.
    """
    names = [table.require_column(str(label)) for label in form.columns]
    rows = list(zip(*read_ticks(table, names, form.marks), strict=True))
    y = to_label_set_array(compress(form.columns, ticks) for ticks in rows)
    is_labelled = np.array([any(tick is not None for tick in ticks) for ticks in rows], dtype=bool)
    return y, is_labelled
