"""Converting a Python caller's rows and labels to the form that a labelling job keeps, and back."""

from collections.abc import Iterable, Mapping, Set
from typing import Any

import numpy as np
import polars as pl

from nearshot.data.cells import fold_loosely, format_cell
from nearshot.data.codebook import Codebook
from nearshot.errors import InputError
from nearshot.labelling.job import Job
from nearshot.labelling.searches import OTHER_CLASS
from nearshot.targets.labels import parse_python_class
from nearshot.targets.notation import Array
from nearshot.wording import quote, suggest_choice


class PythonLabels:
    """A converter between a Python caller's labels, such as 1, and a labelling job's, such as "1".

    `job` names its classes by text, so the Python value of each that is a number or a truth value
    is saved in it. `codebook` maps the classes that the caller named to their descriptions. If it
    is empty, any new label becomes a class, and otherwise new labels are refused.
    """

    def __init__(self, job: Job, codebook: Codebook) -> None:
        self._job = job
        self._allows_new_classes = not codebook
        self._remember_types(codebook)

    def add_class(self, label: Any, description: str = "") -> None:
        """Add a class, with an optional description, to the labelling job: last, or by its number.

        Only a numbered level of a rating is placed by its number. The job names classes by text, so
        a value such as 1 or True is also saved, to be given back.
        """
        label = parse_python_class(label)
        last_name = next(reversed(self._job.store.classes), None)
        self._job.class_editor.add(format_cell(label), description, last_name)
        self._remember_types([label])

    def name_sought_class(self, label: Any) -> str:
        """Return the text by which the job is to know the class `label`, which it is to find."""
        label = parse_python_class(label)
        if not self._job.store.classes and isinstance(label, int) and label in (0, 1):
            self.add_class(label)
            self.add_class(type(label)(not label))
        self._remember_types([label])
        return format_cell(label)

    def drop_unused_stand_in(self) -> None:
        """Remove the class that a search made up for the other rows, once the caller names one."""
        job = self._job
        classes = job.store.classes
        is_spare = self._allows_new_classes and OTHER_CLASS in classes and len(classes) > 2
        is_search = job.goal.sought not in (None, OTHER_CLASS)
        if is_search and is_spare and not job.store.class_counts()[OTHER_CLASS]:
            job.class_editor.remove(OTHER_CLASS, into=None)

    def to_class_column(self, names: list[str]) -> pl.Series:
        """Return the classes that the job knows by these `names` in the caller's own types."""
        python_classes = self._job.store.settings.get("python_classes", {})
        return pl.Series("label", [python_classes.get(name, name) for name in names], strict=False)

    def to_entries(self, labels: list[Any]) -> list[Any]:
        """Return a caller's labels as the labelling job stores them, so the class 1 becomes "1".

        A class is recognised whatever its case, extra spaces or final ".,;:。". An unknown one is
        added to the job, unless the caller listed the classes at the start, in which case it raises
        an `InputError`.
        """
        store = self._job.store
        notation = store.kind.notation
        entries = [notation.parse_python_entry(label) for label in labels]
        self._add_unknown_classes(entries)
        names_by_spelling = {fold_loosely(name): name for name in store.classes}

        def find_name(label: Any) -> str:
            """Return the text by which the labelling job knows the class `label`.

            An exact match is preferred to one that ignores case, extra spaces and final ".,;:。".
            """
            name = format_cell(label)
            return name if name in store.classes else names_by_spelling[fold_loosely(name)]

        return [notation.map_classes(entry, find_name) for entry in entries]

    def to_column(self, values: Array) -> pl.Series:
        """Return a labelling job's labels or predictions as a column called `label`.

        The job stores classes as text, so those in `values` are given back the caller's types: "1"
        becomes 1. Classes of mixed types take a common one, such as text.
        """
        store = self._job.store
        notation = store.kind.notation
        # A mistyped label that was corrected must not turn the others into text, so the column's
        # type follows from the classes that are in use.
        used = notation.labels_in(values)
        names = [name for name in store.classes if name in used] if used else list(store.classes)
        classes = self.to_class_column(names)
        dtype = classes.dtype if len(classes) else pl.String()

        classes_by_name = dict(zip(names, classes, strict=True))
        entries = notation.to_json(values)
        cells = [notation.map_classes(entry, classes_by_name.__getitem__) for entry in entries]
        return pl.Series("label", cells, notation.entry_dtype(dtype))

    def _add_unknown_classes(self, entries: list[Any]) -> None:
        """Add to the labelling job each new class that occurs in `entries`, some rows' labels.

        If any of them may not be added, raise an `InputError` and add none.
        """
        store = self._job.store
        # Going backwards lets the first spelling of a class overwrite the later ones.
        by_spelling = {
            fold_loosely(format_cell(label)): label
            for entry in reversed(entries)
            for label in store.kind.notation.classes_in_entry(entry)
        }
        known = {fold_loosely(name) for name in store.classes}
        new_classes = [label for spelling, label in by_spelling.items() if spelling not in known]
        self._check_new_classes(new_classes)
        self._check_like_sought_class(new_classes)
        for label in reversed(new_classes):
            self.add_class(label)

    def _check_like_sought_class(self, new_classes: list[Any]) -> None:
        """Refuse a new class of another type than the one that a search is for.

        True as the answer to "is this billing?" would otherwise count as a miss.
        """
        name = self._job.goal.sought
        sought = self._job.store.settings.get("python_classes", {}).get(name, name)
        for label in new_classes:
            is_other_type = any(isinstance(label, t) != isinstance(sought, t) for t in (str, bool))
            if name is not None and is_other_type:
                raise InputError(
                    f"This job finds the class {sought!r}, and {label!r} is not a class like it. "
                    f"Label each find {sought!r}."
                )

    def _check_new_classes(self, labels: list[Any]) -> None:
        """Raise `InputError` unless all these labels may be added to the labelling job as classes.

        They may not if the caller listed the classes at the start, if there would be too many, or
        if one does not suit the task, such as a fraction in a classification.
        """
        store = self._job.store
        notation = store.kind.notation
        if labels and not self._allows_new_classes:
            hint = suggest_choice(format_cell(labels[0]), store.classes)
            problem = f"{quote(labels[0])} is not one of the classes. {hint}"
            raise InputError(f"{problem} To allow it, call add_class.")
        notation.check_new_labels(labels)
        notation.check_class_count(len(store.classes) + len(labels), "The list of classes")
        for label in labels:
            notation.check_class_name(format_cell(label))

    def _remember_types(self, labels: Iterable[Any]) -> None:
        """Save the Python value of each of these classes that is not a string, such as 1 or True.

        The labelling job stores classes as text, and this lets "1" be given back as 1.
        """
        store = self._job.store
        not_text = {format_cell(label): label for label in labels if not isinstance(label, str)}
        if not_text:
            store.save_settings(python_classes=store.settings.get("python_classes", {}) | not_text)


def as_list(items: object, name: str) -> list[Any]:
    """Return an ordered collection as a list, and refuse a single value, a text, a set or a dict.

    `name` is the caller's name for the argument, for the error's message.
    """
    if isinstance(items, str | bytes | Mapping | Set) or not isinstance(items, Iterable):
        raise InputError(f"{name} must be a list, even of one, and not {quote(items)}.")
    return list(items.to_list() if hasattr(items, "to_list") else items)


def parse_positions(rows: object, n_rows: int) -> list[int]:
    """Return a caller's row numbers as integers, and refuse any not from 0 to `n_rows` − 1."""
    positions = as_list(rows, "rows")
    for row in positions:
        is_whole = isinstance(row, int | np.integer) and not isinstance(row, bool)
        if not (is_whole and 0 <= row < n_rows):
            raise InputError(f"A row is a position in X from 0 to {n_rows - 1}, not {quote(row)}.")
    return [int(row) for row in positions]
