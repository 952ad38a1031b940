"""A Python caller's rows and labels, as a labelling job keeps them, and back."""

from collections.abc import Iterable, Mapping, Set
from numbers import Real
from typing import Any

import numpy as np
import polars as pl

from nearshot.data.cells import is_empty, loosely, mended, spell
from nearshot.data.codebook import Codebook
from nearshot.errors import InputError
from nearshot.labelling.job import Job
from nearshot.targets.target import Array
from nearshot.wording import quote, suggestion

_COLLECTIONS = (list, tuple, Set, np.ndarray)


class PythonLabels:
    """A job's classes are text. This remembers which were numbers or truth values."""

    def __init__(self, job: Job, codebook: Codebook) -> None:
        self._job, self._is_open = job, not codebook
        self._remember(codebook)

    def add(self, label: Any, description: str = "") -> None:
        names = list(self._job.store.classes)
        self._job.classes.add(spell(_single(label)), description, names[-1] if names else None)
        self._remember([_single(label)])

    def entered(self, labels: list[Any]) -> list[Any]:
        """Return these labels as the job takes them, after adding any class that may be added."""
        kind = self._job.store.kind
        if not kind.has_labels:
            return [_number(label) for label in labels]
        are_sets = kind.entry == "several"
        rows = [_several(label) if are_sets else [_single(label)] for label in labels]
        names = {loosely(name): name for name in self._job.store.classes}
        new = {loosely(spell(one)): one for row in reversed(rows) for one in row}
        new = {key: one for key, one in new.items() if key not in names}
        self._check_new(list(new.values()))
        for label in reversed(new.values()):
            self.add(label)
        # Classes that differ only in case can be named, and then keep their own labels.
        names = {loosely(name): name for name in self._job.store.classes}
        exact = self._job.store.classes
        found = [[n if n in exact else names[loosely(n)] for n in map(spell, row)] for row in rows]
        return found if are_sets else [row[0] for row in found]

    def in_python(self, values: Array) -> pl.Series:
        """Return the column `label`, with each class in the type that the caller gave it."""
        ledger = self._job.store
        if not ledger.kind.has_labels:
            return pl.Series("label", values, pl.Float64)
        own = ledger.settings.get("python_classes", {})
        # A mistyped label that was corrected must not turn the others into text.
        used = ledger.kind.labels_in(values)
        names = [name for name in ledger.classes if name in used or not used]
        classes = pl.Series([own.get(name, name) for name in names], strict=False)
        typed = dict(zip(names, classes, strict=True))
        dtype = classes.dtype if len(classes) else pl.String
        cells = ledger.kind.to_json(values)
        if ledger.kind.entry == "several":
            return pl.Series("label", [[typed[n] for n in cell] for cell in cells], pl.List(dtype))
        return pl.Series("label", [typed[cell] for cell in cells], dtype)

    def _check_new(self, labels: list[Any]) -> None:
        ledger = self._job.store
        if labels and not self._is_open:
            hint = suggestion(spell(labels[0]), ledger.classes)
            problem = f"{quote(labels[0])} is not one of the classes. {hint}"
            raise InputError(f"{problem} To allow it, call add_class.")
        if ledger.kind.is_ordered and any(isinstance(label, str) for label in labels):
            raise InputError("Levels in words need their order. Pass classes=, lowest first.")
        fractions = [one for one in labels if isinstance(one, float) and not one.is_integer()]
        if fractions and not ledger.kind.is_ordered:
            raise InputError(f"{fractions[0]} is not a class. For numbers, pass task='regression'.")
        ledger.kind.check_class_count(len(ledger.classes) + len(labels), "The list of classes")
        for label in labels:
            ledger.kind.check_class_name(spell(label))

    def _remember(self, labels: Iterable[Any]) -> None:
        ledger = self._job.store
        typed = {spell(label): label for label in labels if not isinstance(label, str)}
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


def _single(label: Any) -> Any:
    label = label.item() if isinstance(label, np.generic) else label
    if isinstance(label, _COLLECTIONS):
        raise InputError("For several labels a row, pass task='multilabel'.")
    if is_empty(label) or not isinstance(label, str | int | float):
        raise InputError(f"{quote(label)} is not a label. If you cannot tell, skip the row.")
    return mended(label) if isinstance(label, str) else label


def _several(labels: Any) -> list[Any]:
    return [_single(one) for one in (labels if isinstance(labels, _COLLECTIONS) else [labels])]


def _number(label: Any) -> Any:
    if is_empty(label) or not isinstance(label, Real | str):
        raise InputError(f"{quote(label)} is not a number. If you cannot tell, skip the row.")
    return label if isinstance(label, str) else float(label)
