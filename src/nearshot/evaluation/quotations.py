"""Choosing a few texts that show what each label means."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nearshot.data.cells import fold_loosely, format_cells, normalise_text
from nearshot.data.readable import readable_text
from nearshot.data.table import Table
from nearshot.targets.notation import Array
from nearshot.wording import shorten

_N_QUOTATIONS = 3
_N_CANDIDATES = 20
"""For each label, this many of a chunk's most typical rows are read."""
_GOOD_LENGTHS = range(25, 281)
"""A text of so many characters says enough, and need not be cut."""
_OTHER_LABELS_WEIGHT = 0.5


class Quotation(NamedTuple):
    """The text of one row."""

    text: str
    is_given: bool
    """Whether a person gave the row its label, and not the model."""
    typicality: float


class Quotations:
    """The most typical texts of each label among some rows, which may come in chunks.

    A text is typical if the model is sure that it has the label, and no other. Rows that a person
    labelled come first. `text_columns` names the columns to quote, and may be empty.
    """

    def __init__(self, text_columns: Sequence[str]) -> None:
        self._text_columns = text_columns
        self.by_label: dict[int, list[Quotation]] = {}
        """The best quotations so far, by the index of their label."""

    def add(self, table: Table, has_label: Array, probabilities: Array, *, is_given: bool) -> None:
        """Consider the rows of a table.

        `has_label` says which labels each row was given or predicted, and `probabilities` how
        likely the model finds each. Both are (row, label).
        """
        names = list(filter(None, map(table.find_column, self._text_columns)))
        if not names:
            return
        others = probabilities.sum(axis=1, keepdims=True) - probabilities
        typicality = probabilities - _OTHER_LABELS_WEIGHT * others
        for label in np.flatnonzero(has_label.any(axis=0)).tolist():
            rows = np.flatnonzero(has_label[:, label])
            rows = rows[np.argsort(-typicality[rows, label], kind="stable")[:_N_CANDIDATES]]
            cells = zip(*(format_cells(table.columns[name][rows]) for name in names), strict=True)
            texts = [" · ".join(filter(None, map(_read, row_cells))) for row_cells in cells]
            pairs = zip(texts, typicality[rows, label].tolist(), strict=True)
            new = [Quotation(text, is_given, score) for text, score in pairs if text]
            self.by_label[label] = _keep_best([*self.by_label.get(label, ()), *new])


def _read(cell: str) -> str:
    """Return the message in a cell, on one line."""
    return normalise_text(readable_text(cell))


def _keep_best(quotations: list[Quotation]) -> list[Quotation]:
    """Return the few best of some quotations that differ from each other, cut to a good length."""

    def rank(quotation: Quotation) -> tuple[bool, bool, float]:
        """Return a key that puts the best quotation first."""
        is_awkward = len(quotation.text) not in _GOOD_LENGTHS or quotation.text.endswith("…")
        return not quotation.is_given, is_awkward, -quotation.typicality

    best: dict[str, Quotation] = {}
    for quotation in sorted(quotations, key=rank):
        text = shorten(quotation.text, _GOOD_LENGTHS[-1])
        best.setdefault(fold_loosely(text), quotation._replace(text=text))
    return list(best.values())[:_N_QUOTATIONS]
