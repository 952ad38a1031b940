"""A Python caller's y, where it gives each row several labels: lists, sets or a 0/1 matrix."""

from collections.abc import Sequence
from typing import Any

import narwhals as nw
import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearshot.data.inputs import gathered
from nearshot.data.label_sets import Form
from nearshot.errors import InputError

_COLLECTIONS = (list, tuple, set, frozenset, np.ndarray)


def as_label_sets(
    y: Any, names: Sequence[Any] = (), like: Form | None = None
) -> tuple[NDArray[Any], Form] | None:
    """None if each row has one value, unless it is to be read `like` earlier examples.

    `names` are for the columns of a matrix that has none of its own.
    """
    rows, names, own = gathered(y), like.columns if like and like.columns else names, None
    if isinstance(rows, pl.DataFrame | nw.DataFrame):
        own, rows = list(rows.columns), rows.to_numpy()
    if not isinstance(rows, list | tuple | np.ndarray):
        rows = np.asarray(rows)
    if isinstance(rows, np.ndarray) and rows.ndim != 2 and (rows.dtype != object or not rows.ndim):
        return (rows.astype(object), like) if like and rows.ndim == 1 else None
    if (not like or like.shape == "matrix" or own) and (ticks := _ticks(rows)) is not None:
        width = ticks.shape[1]
        if like and not own and width != len(like.columns):
            raise InputError(f"y has {width} columns, but the examples had {len(like.columns)}.")
        labels: Sequence[Any] = own or (names if len(names) == width else range(width))
        found = ([labels[place] for place in row.nonzero()[0]] for row in ticks)
        return np.fromiter(found, dtype=object), like or Form("matrix", columns=tuple(labels))
    listed = [row for row in rows if isinstance(row, _COLLECTIONS)]
    are_sets = any(isinstance(row, set | frozenset) for row in listed)
    if not like and not are_sets and all(len(row) == 1 for row in listed):
        return None
    if isinstance(rows, np.ndarray) and rows.ndim == 2 and rows.dtype.kind in "iuf":
        raise InputError("A matrix y must hold only 0 and 1, with a column for each label.")
    cells = (row.tolist() if isinstance(row, np.ndarray) else row for row in rows)
    return np.fromiter(cells, dtype=object), like or Form("sets" if are_sets else "lists")


def _ticks(rows: Any) -> NDArray[np.bool_] | None:
    try:
        matrix = np.array(rows)
        is_matrix = matrix.ndim == 2 and matrix.shape[1] > 1 and np.isin(matrix, (0, 1)).all()
    except (ValueError, TypeError):  # Rows of different lengths.
        return None
    return matrix.astype(bool) if is_matrix and matrix.dtype.kind in "biufO" else None
