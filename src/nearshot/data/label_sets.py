"""Several labels a row: the set itself, and the ways in which people write one."""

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
SEPARATORS = "|;"
TICKS = dict.fromkeys(("1", "1.0", "1,0", "true", "yes", "y", "x"), True)
TICKS |= dict.fromkeys(("0", "0.0", "0,0", "false", "no", "n", ""), False)


class LabelSet(frozenset[Any]):
    def __str__(self) -> str:
        return self.joined(SEPARATORS[0])

    def joined(self, separator: str) -> str:
        return separator.join(map(str, sorted(self))) or NONE


def label_sets(rows: Iterable[Iterable[Any]]) -> NDArray[Any]:
    return np.fromiter(map(LabelSet, rows), dtype=object)


@dataclass(frozen=True)
class Form:
    """How the examples' labels were written. Answers are written in the same way."""

    shape: Literal["text", "json", "lists", "sets", "matrix"] = "text"
    separator: str | None = None
    """None splits at either of the usual two."""
    columns: tuple[Any, ...] = ()
    """The label that each column of a matrix stands for."""
    joiner: str = SEPARATORS[0]
    """Which of those two the examples use."""

    def as_text(self) -> "Form":
        return self if self.shape == "text" else Form()

    def in_file(self, y: NDArray[Any]) -> pl.Series:
        if self.shape == "json":
            return pl.Series([sorted(labels) for labels in y], dtype=pl.List(pl.String))
        return pl.Series([one.joined(self.separator or self.joiner) for one in y], dtype=pl.String)

    def in_python(self, y: NDArray[Any]) -> Any:
        if self.shape == "matrix":
            return memberships(y, self.columns).astype(int)
        return list(map(set if self.shape == "sets" else sorted, y))


USUAL_FORM = Form()


def memberships(y: NDArray[Any], labels: Sequence[Any]) -> NDArray[np.bool_]:
    """Whether each row has each of these labels."""
    places, found = {c: i for i, c in enumerate(labels)}, np.zeros((len(y), len(labels)), bool)
    for row, own in enumerate(y):
        found[row, [places[label] for label in own if label in places]] = True
    return found


def form_of(table: Table, columns: Sequence[str], separator: str | None) -> Form:
    if separator == "":
        raise InputError(Option("label_separator"), " cannot be empty.")
    if len(columns) > 1:
        return Form("matrix", separator, tuple(columns))
    cells = {cell for name in columns for cell in spelled(table.columns[name]) if cell}
    if cells and all(bracketed(cell) is not None for cell in cells):
        return Form("json", separator)
    used = [mark for mark in SEPARATORS if any(mark in cell for cell in cells)]
    return Form("text", separator, joiner=used[0] if used else SEPARATORS[0])


def holds_lists(table: Table, column: str) -> bool:
    """Whether a column is written as lists are in JSON, some of several labels."""
    lists = (bracketed(cell) or () for cell in set(spelled(table.columns[column])))
    return any(len(items) > 1 for items in lists)


def separator_in(labels: Collection[Any]) -> str | None:
    """What seems to join labels in these classes: some of their parts come in other company too."""
    texts = [label for label in labels if isinstance(label, str)]
    for mark in (*SEPARATORS, ","):
        cells = [list(filter(None, map(fold, text.split(mark)))) for text in texts]
        several, seen = [c for c in cells if c[1:]], Counter(p for c in cells for p in set(c))
        # "Paris, France" and "Lyon, France" share a part too, but only ever the last.
        needed = all if mark == "," else any
        if several and 2 * sum(needed(seen[p] > 1 for p in c) for c in several) > len(several):
            return mark
    return None


def read_label_sets(
    table: Table, column: str, form: Form, *, exact: bool, known: Sequence[str]
) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """Each row's labels, and which rows are labelled at all. Labels take their `known` spelling."""
    if form.columns and all(table.find(str(name)) for name in form.columns):
        return _read_ticks(table, form.columns)
    cells = [cell * (cell != DATABASE_NULL) for cell in spelled(table.columns[column])]
    parts = {cell: _split(cell, form.separator, known) for cell in set(cells)}
    labels = [label for cell in cells for label in parts[cell]]
    merged = iter(labels if exact else merge_spellings(labels, known, table.source))
    y = label_sets([next(merged) for _ in parts[cell]] for cell in cells)
    return y, np.array([bool(cell) for cell in cells], dtype=bool)


def _split(cell: str, separator: str | None, known: Collection[str]) -> list[str]:
    if cell in known:  # A class that the user named may hold a separator.
        return [cell]
    if (items := bracketed(cell)) is None:
        items = cell.split(separator) if separator else re.split(f"[{SEPARATORS}]", cell)
    return [label for label in map(str.strip, items) if label and fold(label) != NONE]


def _read_ticks(table: Table, labels: Sequence[Any]) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """A row with all these cells empty is unlabelled. Beside a filled one, empty means 0."""
    cells = [list(map(fold, spelled(table.columns[table.require(str(c))]))) for c in labels]
    for label, column in zip(labels, cells, strict=True):
        if wrong := [row for row, cell in enumerate(column) if cell not in TICKS]:
            raise InputError(
                f"{table.place(wrong[0], str(label))} holds {quote(column[wrong[0]])}. With "
                "several targets, each must hold 1 or 0."
            )
    rows = list(zip(*cells, strict=True))
    y = label_sets((c for c, cell in zip(labels, row, strict=True) if TICKS[cell]) for row in rows)
    return y, np.array([any(row) for row in rows], dtype=bool)
