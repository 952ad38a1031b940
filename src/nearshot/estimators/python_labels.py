"""A Python caller's rows and labels, as a labelling job keeps them, and back."""

from collections.abc import Iterable, Mapping, Set
from typing import Any

import numpy as np
import polars as pl

from nearshot.data.cells import fold_loosely, format_cell
from nearshot.data.codebook import Codebook
from nearshot.errors import InputError
from nearshot.labelling.job import Job
from nearshot.targets.labels import parse_python_class
from nearshot.targets.notation import Array
from nearshot.wording import quote, suggest_choice


class PythonLabels:
    """A job's classes are text. This remembers which were numbers or truth values."""

    def __init__(self, job: Job, codebook: Codebook) -> None:
        self._job, self._is_open = job, not codebook
        self._remember(codebook)

    def add(self, label: Any, description: str = "") -> None:
        names = list(self._job.store.classes)
        self._job.classes.add(
            format_cell(parse_python_class(label)), description, names[-1] if names else None
        )
        self._remember([parse_python_class(label)])

    def entered(self, labels: list[Any]) -> list[Any]:
        """Return these labels as the job takes them, after adding any class that may be added."""
        store = self._job.store
        notation = store.kind.notation
        entries = [notation.parse_python_entry(label) for label in labels]
        known = {fold_loosely(name) for name in store.classes}
        mentioned = (one for entry in reversed(entries) for one in notation.classes_in_entry(entry))
        by_spelling = {fold_loosely(format_cell(one)): one for one in mentioned}
        new = [one for spelling, one in by_spelling.items() if spelling not in known]
        self._check_new(new)
        for label in reversed(new):
            self.add(label)
        names = {fold_loosely(name): name for name in store.classes}

        def stored_name(label: Any) -> str:
            """Return the name of a label's class. Named classes may differ only in case."""
            name = format_cell(label)
            return name if name in store.classes else names[fold_loosely(name)]

        return [notation.map_classes(entry, stored_name) for entry in entries]

    def in_python(self, values: Array) -> pl.Series:
        """Return the column `label`, with each class in the type that the caller gave it."""
        ledger = self._job.store
        notation = ledger.kind.notation
        own = ledger.settings.get("python_classes", {})
        # A mistyped label that was corrected must not turn the others into text.
        used = ledger.kind.notation.labels_in(values)
        names = [name for name in ledger.classes if name in used or not used]
        classes = pl.Series([own.get(name, name) for name in names], strict=False)
        typed = dict(zip(names, classes, strict=True))
        dtype = classes.dtype if len(classes) else pl.String()
        cells = [notation.map_classes(one, typed.__getitem__) for one in notation.to_json(values)]
        return pl.Series("label", cells, notation.entry_dtype(dtype))

    def _check_new(self, labels: list[Any]) -> None:
        ledger = self._job.store
        if labels and not self._is_open:
            hint = suggest_choice(format_cell(labels[0]), ledger.classes)
            problem = f"{quote(labels[0])} is not one of the classes. {hint}"
            raise InputError(f"{problem} To allow it, call add_class.")
        ledger.kind.notation.check_new_labels(labels)
        ledger.kind.notation.check_class_count(
            len(ledger.classes) + len(labels), "The list of classes"
        )
        for label in labels:
            ledger.kind.notation.check_class_name(format_cell(label))

    def _remember(self, labels: Iterable[Any]) -> None:
        ledger = self._job.store
        typed = {format_cell(label): label for label in labels if not isinstance(label, str)}
        if typed:
            ledger.set(python_classes=ledger.settings.get("python_classes", {}) | typed)


def as_list(items: Any, name: str) -> list[Any]:
    if isinstance(items, str | bytes | Mapping | Set) or not isinstance(items, Iterable):
        raise InputError(f"{name} must be a list, even of one, and not {quote(items)}.")
    return list(items.to_list() if hasattr(items, "to_list") else items)


def positions(rows: Any, n_rows: int) -> list[int]:
    """Return these positions in X as plain integers, or refuse them."""
    found = as_list(rows, "rows")
    for row in found:
        is_whole = isinstance(row, int | np.integer) and not isinstance(row, bool)
        if not (is_whole and 0 <= row < n_rows):
            raise InputError(f"A row is a position in X from 0 to {n_rows - 1}, not {quote(row)}.")
    return [int(row) for row in found]
