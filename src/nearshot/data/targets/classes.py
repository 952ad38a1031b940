"""Whatever y a caller passes, as labels or numbers."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from nearshot.data import limits
from nearshot.data.numbers import read_numbers, readings
from nearshot.data.table import Table, column_from_cells, is_empty, spell
from nearshot.errors import InputError
from nearshot.notices import Notice, notify
from nearshot.wording import Option, quote

Task = Literal["classification", "regression"]
_SUSPICIOUSLY_MANY = 300
_MIXED = "Unknown label type: labels must be all text or all whole numbers."


class ClassesAreNumbers(Notice):
    classes: int
    says = (
        "The target has {classes:,} classes, and they are numbers. If it is a quantity, use "
        "{option}."
    )
    option = Option("task", "regression", "InContextRegressor")


def as_vector(y: Any, n_rows: int, name: str) -> NDArray[Any]:
    from sklearn.utils.validation import column_or_1d

    if y is None:
        raise InputError(f"Fitting requires {name} to be passed, but the target {name} is None.")
    cells = y.to_list() if hasattr(y, "to_list") else y
    # NumPy would spell a NaN among strings "nan", and turn nullable integers into floats.
    if isinstance(cells, list | tuple) and len({type(cell) for cell in cells}) > 1:
        cells = np.array(cells, dtype=object)
    try:
        vector = column_or_1d(cells, warn=True)
    except ValueError as error:
        raise InputError(str(error)) from error
    if len(vector) != n_rows:
        raise InputError(f"X has {n_rows} rows but {name} has {len(vector)}.")
    return np.array(vector)


def as_labels(y: NDArray[Any]) -> NDArray[Any]:
    labels = y.tolist()
    _refuse_gaps([is_empty(label) for label in labels])
    if all(isinstance(label, str) for label in labels):
        return y.astype(object)
    if any(isinstance(label, str) for label in labels) or np.array(labels).dtype.kind not in "biuf":
        raise InputError(_MIXED)
    y = np.array(labels) if y.dtype.kind == "O" else y
    if y.dtype.kind == "f" and not (np.isfinite(y).all() and (y == y.round()).all()):
        raise InputError("Unknown label type: y is continuous or infinite. Use InContextRegressor.")
    return y


def as_numbers(y: NDArray[Any]) -> NDArray[np.float64]:
    values = read_numbers(Table(column_from_cells("y", y.tolist()).to_frame()), "y")
    _refuse_gaps(np.isnan(values))
    return values.copy()


def _refuse_gaps(missing: Any) -> None:
    if (rows := np.flatnonzero(missing)).size:
        raise InputError(f"y is empty or NaN in row {rows[0]}. Pass only the labelled rows to fit.")


def join_targets(old: NDArray[Any], new: NDArray[Any]) -> NDArray[Any]:
    if isinstance(old[0], str) != isinstance(new[0], str):
        raise InputError(_MIXED)
    return np.concatenate([old, new])


def index_classes(y: NDArray[Any]) -> tuple[NDArray[np.int64], NDArray[Any]]:
    """Each label's place among the sorted classes, and the classes."""
    classes, target = np.unique(y, return_inverse=True)
    if len(classes) < 2:
        raise InputError(
            f"The examples hold only one class, {quote(classes[0])}. Label rows of another."
        )
    is_numeric = len(classes) >= _SUSPICIOUSLY_MANY and all(
        readings(spell(label)) for label in classes[:100]
    )
    hint = ClassesAreNumbers(len(classes))
    remedy = hint.words() if is_numeric else ()
    limits.CLASSES.check(len(classes), "The target", *remedy)
    if is_numeric:
        notify(hint)
    return target, classes
