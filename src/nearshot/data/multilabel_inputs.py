"""Reading a Python caller's y that gives each row several labels: lists, sets or a 0/1 matrix."""

from collections.abc import Sequence
from typing import Any

import narwhals as nw
import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearshot.data.cells import column_from_cells
from nearshot.data.inputs import materialise
from nearshot.data.label_sets import LabelSetFormat
from nearshot.data.table import Table
from nearshot.data.tick_boxes import read_ticks
from nearshot.errors import InputError

_COLLECTION_TYPES = (list, tuple, set, frozenset, np.ndarray)

_Rows = Sequence[Any] | NDArray[Any]


def as_label_sets(
    y: Any, names: Sequence[Any] = (), like: LabelSetFormat | None = None
) -> tuple[NDArray[Any], LabelSetFormat] | None:
    """Read `y` as a multilabel target, or return None if it gives each row just one value.

    Parameters
    ----------
    y : array-like or frame
        A list or set of labels for each row, or a 0/1 matrix with a column for each label.
    names : sequence
        The labels for the columns of a matrix that has no column names of its own.
    like : LabelSetFormat or None
        How earlier multilabel examples were written. If it is given, `y` is read as multilabel even
        if each row has one value.

    Returns
    -------
    labels : ndarray of objects, shape (n_rows,)
        Each row's labels, not yet validated or converted to a `LabelSet`.
    form : LabelSetFormat
        `like` if it was given, and otherwise how `y` is written.
    """
    rows = materialise(y)
    frame_columns = []
    if isinstance(rows, pl.DataFrame | nw.DataFrame):
        frame_columns = list(rows.columns)
        rows = rows.to_numpy()
    if not isinstance(rows, list | tuple | np.ndarray):
        rows = np.asarray(rows)

    if isinstance(rows, np.ndarray) and not _can_hold_several_labels(rows):
        if like and rows.ndim == 1:
            return rows.astype(object), like
        return None
    # After examples that were lists, rows such as [0, 1] are lists of labels too.
    if like is None or like.shape == "matrix" or frame_columns:
        indicators = _as_indicator_matrix(rows)
        if indicators is None and len(frame_columns) > 1:
            indicators = _read_tick_words(np.asarray(rows), frame_columns)
        if indicators is not None:
            labels = frame_columns or _name_matrix_columns(indicators.shape[1], names, like)
            row_labels = ([labels[column] for column in row.nonzero()[0]] for row in indicators)
            form = like or LabelSetFormat("matrix", columns=tuple(labels))
            return np.fromiter(row_labels, dtype=object), form
    return _read_collections(rows, like)


def _can_hold_several_labels(array: NDArray[Any]) -> bool:
    """Return whether an array's rows could each hold several labels: it is 2-D, or of objects."""
    return array.ndim == 2 or (array.ndim > 0 and array.dtype == object)


def _as_indicator_matrix(rows: _Rows) -> NDArray[np.bool_] | None:
    """Return the rows as a boolean matrix if they are several columns of 0 and 1, else None."""
    try:
        matrix = np.array(rows)
        is_binary = matrix.ndim == 2 and matrix.shape[1] > 1 and np.isin(matrix, (0, 1)).all()
    except (ValueError, TypeError):  # Rows of different lengths.
        return None
    return matrix.astype(bool) if is_binary and matrix.dtype.kind in "biufO" else None


def _read_tick_words(cells: NDArray[Any], names: Sequence[Any]) -> NDArray[np.bool_] | None:
    """Return a frame's `cells` as a boolean matrix if they are words such as "Checked", else None.

    `names` are the frame's columns.
    """
    if cells.dtype != object or not any(isinstance(cell, str) for cell in cells.flat):
        return None
    columns = list(map(column_from_cells, map(str, names), cells.T.tolist()))
    try:
        ticks = read_ticks(Table(pl.DataFrame(columns)), [column.name for column in columns])
    except InputError:  # The cells may be the labels themselves.
        return None
    rows = list(zip(*ticks, strict=True))
    if any(set(row) == {None} for row in rows):
        raise InputError("y has a row that is empty. Pass only the labelled rows to fit.")
    return np.array(rows, dtype=bool)


def _name_matrix_columns(
    n_columns: int, names: Sequence[Any], like: LabelSetFormat | None
) -> Sequence[Any]:
    """Return the label that each column of an unnamed 0/1 multilabel matrix stands for.

    `like` is the format of earlier examples, if any. Its labels are used, and must number
    `n_columns`. Without it, the labels are `names` if there is one for each column, and otherwise
    0, 1, 2 and so on.
    """
    if like is None:
        return names if len(names) == n_columns else range(n_columns)
    if n_columns != len(like.columns):
        raise InputError(f"y has {n_columns} columns, but the examples had {len(like.columns)}.")
    return like.columns


def _read_collections(
    rows: _Rows, like: LabelSetFormat | None
) -> tuple[NDArray[Any], LabelSetFormat] | None:
    """Return a multilabel `y` of lists or sets as an array of objects, and how it was written.

    `like` is the format of earlier multilabel examples, and is the one returned if it is given.
    Without it, the result is None if each row is a single label or a list (but not a set) of one,
    as that is not multilabel. Any other 2-D array of numbers raises an `InputError`.
    """
    collections = [row for row in rows if isinstance(row, _COLLECTION_TYPES)]
    has_sets = any(isinstance(row, set | frozenset) for row in collections)
    if like is None and not has_sets and all(len(row) == 1 for row in collections):
        return None
    if isinstance(rows, np.ndarray) and rows.ndim == 2 and rows.dtype.kind in "iuf":
        raise InputError("A matrix y must hold only 0 and 1, with a column for each label.")
    row_labels = (row.tolist() if isinstance(row, np.ndarray) else row for row in rows)
    form = like or LabelSetFormat("sets" if has_sets else "lists")
    return np.fromiter(row_labels, dtype=object), form
