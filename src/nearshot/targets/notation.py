"""How a target's values are written: in a file, in Python, in JSON and by a person."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from nearshot.data import limits
from nearshot.data.codebook import Codebook
from nearshot.data.label_sets import DEFAULT_LABEL_SET_FORMAT, LabelSetFormat
from nearshot.data.table import Table
from nearshot.errors import InputError

Array = NDArray[Any]
ClassOrder = Literal["none", "numbers", "chosen"]
"""What puts classes in order: nothing, the numbers that name them, or a person's choice."""


@dataclass(frozen=True)
class Notation(ABC):
    """Reads and writes the values of one kind of target. It knows nothing of any model.

    `y` is always an array with one value for each row. An *entry* is one such value in the plain
    form that JSON can hold, which is how a labelling job keeps it.
    """

    widget: ClassVar[Literal["one", "several", "number"]]
    """How the labelling page asks for a value."""

    # Arrays of values

    @abstractmethod
    def validate(self, y: Array) -> Array:
        """Return a Python caller's values in their standard form, or refuse gaps and bad types."""

    def concatenate(self, y: Array, more: Array | None) -> Array:
        """Return `y` followed by `more`, in one type."""
        if more is None:
            return y
        return self.validate(np.concatenate([y, more]))

    @abstractmethod
    def read_column(
        self,
        table: Table,
        column: str,
        *,
        exact: bool,
        known: Sequence[Any] = (),
        form: LabelSetFormat,
    ) -> tuple[Array, NDArray[np.bool_]]:
        """Read a file's target column, and return each row's value and whether it has one.

        A label that differs from one of the `known` values only in case or spacing takes that
        value's spelling, unless `exact` is set. `form` says how several labels are written.
        """

    def to_column(
        self, y: Array, column: pl.Series, form: LabelSetFormat = DEFAULT_LABEL_SET_FORMAT
    ) -> pl.Series:
        """Return values as a column for an output file, typed like the input's target `column`."""
        return pl.Series(y)

    def to_python(self, y: Array, form: LabelSetFormat) -> Array | list[Any]:
        """Return values in the form in which a Python caller gave them."""
        return y

    def to_json(self, y: Array) -> list[Any]:
        """Return values as a list of entries."""
        return list(y.tolist())

    def from_json(self, entries: list[Any]) -> Array:
        """Return a list of entries as an array of values."""
        return array_of(entries)

    def is_enough_to_fit(self, y: Array) -> bool:
        """Return whether a model can be fitted on examples with these values."""
        return bool(len(y))

    def labels_in(self, y: Array) -> set[Any]:
        """Return the classes that occur in these values."""
        return set()

    def memberships(self, y: Array, labels: Sequence[Any]) -> NDArray[np.bool_]:
        """Return whether each row has each of these labels, with shape (rows, labels)."""
        return np.zeros((len(y), len(labels)), dtype=bool)

    # Single entries

    @abstractmethod
    def parse_entry(self, value: Any, classes: Collection[str]) -> Any:
        """Return what a person chose or typed as an entry, or refuse it."""

    @abstractmethod
    def parse_python_entry(self, value: Any) -> Any:
        """Check one label from a Python caller, and return it with its classes in their own type.

        The result has the shape of an entry. `parse_entry` still has to accept it.
        """

    @abstractmethod
    def describe_entry(self, entry: Any) -> str:
        """Return an entry as a message should show it."""

    @abstractmethod
    def entry_dtype(self, class_dtype: pl.DataType) -> pl.DataType:
        """Return the Polars type of a column of entries whose classes have `class_dtype`."""

    def classes_in_entry(self, entry: Any) -> list[Any]:
        """Return the classes that an entry holds."""
        return []

    def map_classes(self, entry: Any, function: Callable[[Any], Any]) -> Any:
        """Return an entry with `function` applied to each of its classes."""
        return entry

    def replace_class(self, entry: Any, old: str, new: str | None) -> Any:
        """Return an entry with the class `old` replaced by `new`, or removed if that is None.

        The result is None if the row is left with no value at all.
        """
        return self.map_classes(entry, lambda name: new if name == old else name)

    # The list of classes

    @abstractmethod
    def check_class_name(self, name: str) -> None:
        """Refuse a new class that could not be written to a file and read back."""

    @abstractmethod
    def check_new_labels(self, labels: Sequence[Any]) -> None:
        """Refuse labels from a Python caller that should not become classes of their own accord."""

    def check_class_count(self, n_classes: int, name: str) -> None:
        """Refuse more classes than this kind of target can have. `name` says whose they are."""
        limits.CLASSES.check(n_classes, name)

    def sort_classes(self, known: Sequence[Any], more: Collection[Any]) -> list[Any]:
        """Return the `known` classes in their order, with `more` put in their places."""
        return [*known, *sorted(set(more) - set(known))]

    def sort_classes_or_refuse(
        self, known: Sequence[Any], more: Collection[Any], name: str
    ) -> list[Any]:
        """Do as `sort_classes`, but refuse a class whose place matters and cannot be told.

        `name` is what the error calls the target.
        """
        return self.sort_classes(known, more)

    def class_order(self, names: list[str]) -> ClassOrder:
        """Return what puts these classes in order."""
        return "none"

    def levels_in(self, codebook: Codebook) -> Codebook:
        """Return the classes of a codebook whose order carries meaning, in that order."""
        return {}

    def insert_class(self, names: list[str], name: str, after: str | None) -> list[str]:
        """Return the classes with a new one in its place.

        Where a person chooses the order, it goes just above `after`, or lowest if that is "".
        """
        return [*names, name]

    def reposition_class(self, names: list[str], name: str, before: list[str]) -> list[str]:
        """Return the classes with one moved to wherever its new or restored name puts it.

        `before` holds the classes as they were before that change.
        """
        return names

    def adopt_classes(self, names: list[str], *, keep_order: bool) -> list[str]:
        """Return another kind's classes as this kind lists them, or refuse them.

        `keep_order` says that the user gave the classes in an order of their own.
        """
        self.check_class_count(len(names), "The list of classes")
        for name in names:
            self.check_class_name(name)
        return names


def array_of(values: list[Any]) -> Array:
    """Return plain values as an array, with text as Python objects."""
    is_text = not values or isinstance(values[0], str)
    return np.array(values, dtype=object if is_text else None)


def refuse_gaps(is_missing: ArrayLike) -> None:
    """Raise an error that names the first row of `y` that is marked as missing, if any is."""
    rows = np.flatnonzero(is_missing)
    if rows.size:
        raise InputError(f"y is empty or NaN in row {rows[0]}. Pass only the labelled rows to fit.")
