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
    guess_separators: ClassVar[str] = ""
    """The characters that may part the classes in another model's guess, if it can have several."""

    # Arrays of values

    @abstractmethod
    def validate(self, y: Array) -> Array:
        """Check the target values `y` that a Python caller gave, and return them in one type.

        Numbers become floats, for example. Raise `InputError` if a value is missing or has an
        unsuitable type.
        """

    def concatenate(self, y: Array, more: Array | None) -> Array:
        """Return the target values `y` followed by `more`, if given, as one validated array."""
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

        A label that differs from one of the `known` values only in case, spacing or final marks
        such as a full stop takes that value's spelling, unless `exact` is set. `form` says how one
        cell lists several labels, as in "a|b". The values are text, sets of text, or floats.
        """

    def to_column(
        self, y: Array, column: pl.Series, form: LabelSetFormat = DEFAULT_LABEL_SET_FORMAT
    ) -> pl.Series:
        """Return the target values `y` as a column for an output file.

        Subclasses may copy the type of the input's target `column`, or write several labels as
        `form` says. This default uses neither, and keeps the type of `y`.
        """
        return pl.Series(y)

    def to_python(self, y: Array, form: LabelSetFormat) -> Array | list[Any]:
        """Return the target values `y` in the form in which a Python caller gave their labels.

        `form` matters only for multilabel targets, where it picks lists, sets or a 0/1 matrix. This
        default returns `y` unchanged.
        """
        return y

    def to_json(self, y: Array) -> list[Any]:
        """Return an array of target values as a list of plain values that JSON can hold."""
        return list(y.tolist())

    def from_json(self, entries: list[Any]) -> Array:
        """Return a list of target values that were read from JSON as an array, one for each row."""
        return array_of(entries)

    def is_enough_to_fit(self, y: Array) -> bool:
        """Return whether a model can be fitted on the targets `y`: by default, if there are any."""
        return bool(len(y))

    def labels_in(self, y: Array) -> set[Any]:
        """Return the classes that occur in the target values `y`. By default there are none."""
        return set()

    def memberships(self, y: Array, labels: Sequence[Any]) -> NDArray[np.bool_]:
        """Return whether each row of the target values `y` has each of `labels`: (rows, labels).

        This default, for a target with no classes, is all False.
        """
        return np.zeros((len(y), len(labels)), dtype=bool)

    # Single entries

    @abstractmethod
    def parse_entry(self, value: Any, classes: Collection[str]) -> Any:
        """Check the label or number that a person gave one row, and return it as JSON can hold it.

        `classes` are the class names that are allowed. Raise `InputError` if `value` is not valid.
        """

    @abstractmethod
    def parse_python_entry(self, value: Any) -> Any:
        """Check the type of one row's label from a Python caller, and return it as plain Python.

        The result is text, a number or a list of those, so a NumPy 3 becomes the int 3. Whether its
        classes exist is checked later, by `parse_entry`.
        """

    @abstractmethod
    def describe_entry(self, entry: Any) -> str:
        """Format one row's label or number, `entry`, for a message to the user."""

    @abstractmethod
    def entry_dtype(self, class_dtype: pl.DataType) -> pl.DataType:
        """Return the Polars type of a column of target values, if one class has `class_dtype`.

        For a multilabel target, for example, it is a list of that type.
        """

    def classes_in_entry(self, entry: Any) -> list[Any]:
        """Return the classes in one row's target value, `entry`. By default there are none."""
        return []

    def map_classes(self, entry: Any, function: Callable[[Any], Any]) -> Any:
        """Return one row's target value, `entry`, with `function` applied to each class in it.

        This default, for a target with no classes, returns `entry` unchanged.
        """
        return entry

    def replace_class(self, entry: Any, old: str, new: str | None) -> Any:
        """Return one row's target value, `entry`, with the class `old` replaced by `new`.

        If `new` is None the class is removed, so a row whose single class was `old` becomes None.
        """
        return self.map_classes(entry, lambda name: new if name == old else name)

    # The list of classes

    @abstractmethod
    def check_class_name(self, name: str) -> None:
        """Raise `InputError` if a new class called `name` could not be saved and read back."""

    @abstractmethod
    def check_new_labels(self, labels: Sequence[Any]) -> None:
        """Raise `InputError` if these unknown labels should not be added as classes automatically.

        They come from a Python caller. A fraction such as 2.7, for example, suggests that a
        regression was meant.
        """

    def check_class_count(self, n_classes: int, name: str) -> None:
        """Raise `InputError` if `n_classes` is more classes than this kind of target can have.

        The error calls their source, such as the target column, `name`.
        """
        limits.CLASSES.check(n_classes, name)

    def report_joined_labels(self, y: Array, name: str, known: Sequence[Any]) -> None:  # noqa: B027
        """Warn if the values `y` of the target `name` look like lists, where a row has one label.

        The `known` classes are those that the user named, and are no lists.
        """

    def sort_classes(self, known: Sequence[Any], more: Collection[Any]) -> list[Any]:
        """Merge the classes `more` into the ordered list `known`, and return the whole list.

        By default the new ones go last, in sorted order. A rating puts them in by their numbers.
        """
        return [*known, *sorted(set(more) - set(known))]

    def sort_classes_or_refuse(
        self, known: Sequence[Any], more: Collection[Any], name: str
    ) -> list[Any]:
        """Merge the classes `more` into the ordered list `known`, and return the whole list.

        This default is `sort_classes`, and never refuses. For ratings, if a new level's place
        cannot be told, an `InputError` calls the target `name`.
        """
        return self.sort_classes(known, more)

    def class_order(self, names: list[str]) -> ClassOrder:
        """Return how the classes `names` are ordered: "none", "numbers" or "chosen".

        "numbers" means by the numbers that name them, and "chosen" means in an order that a person
        gave. Only a rating's levels have an order, so this default is always "none".
        """
        return "none"

    def levels_in(self, codebook: Codebook) -> Codebook:
        """Return the entries of `codebook` that are a rating's ordered levels: by default, `{}`.

        A codebook is a dict from each class's label to its description, in the user's order.
        """
        return {}

    def insert_class(self, names: list[str], name: str, after: str | None) -> list[str]:
        """Return the classes `names` with the new class `name` added at the end.

        `after` is not used here. For a rating, it names the level that the new one is to follow.
        """
        return [*names, name]

    def reposition_class(self, names: list[str], name: str, before: list[str]) -> list[str]:
        """Return the classes `names` unchanged, after the class `name` was renamed or restored.

        This default ignores `name` and `before`, the classes as they were before that change. A
        rating uses them to keep numeric levels sorted.
        """
        return names

    def adopt_classes(self, names: list[str], *, keep_order: bool) -> list[str]:
        """Check and return the classes `names`, when the task is changed to this kind of target.

        Raise `InputError` if there are too many, or if a name is not allowed. `keep_order` is not
        used here: it stops a rating from sorting its levels.
        """
        self.check_class_count(len(names), "The list of classes")
        for name in names:
            self.check_class_name(name)
        return names


def array_of(values: list[Any]) -> Array:
    """Return `values` as an array, of dtype object if the list is empty or starts with text."""
    is_text = not values or isinstance(values[0], str)
    return np.array(values, dtype=object if is_text else None)


def refuse_gaps(is_missing: ArrayLike) -> None:
    """Raise `InputError` if any row's target is missing, by the Boolean mask `is_missing`.

    The message names the first such row.
    """
    rows = np.flatnonzero(is_missing)
    if rows.size:
        raise InputError(f"y is empty or NaN in row {rows[0]}. Pass only the labelled rows to fit.")
