"""Whatever X a caller passes, as a table."""

import datetime
import numbers
import sys
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any

import narwhals as nw
import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearshot.data.cells import as_text, column_from_cells, fold, is_empty
from nearshot.data.images import image_table
from nearshot.data.table import Table, refuse_repeats
from nearshot.errors import InputError
from nearshot.wording import quote

_CELL_TYPES = (str, numbers.Real, Decimal, np.bool_, datetime.date, type(None))


class CellTypeError(InputError, TypeError):
    pass


def as_table(X: Any, like: Table | None = None) -> Table:
    """Queries are `like` the examples: their other columns may hold anything."""
    if isinstance(X, str | Path):
        raise InputError("X must hold one entry for each row. Put a single one in a list.")
    if not len(table := X if isinstance(X, Table) else _convert(X, like)):
        raise InputError("X has no rows (0 samples).")
    return table.within_limits()


def _convert(X: Any, like: Table | None) -> Table:
    if isinstance(X, pl.DataFrame):
        return Table(X)
    if not isinstance(X, list | np.ndarray):
        if nw.dependencies.is_into_dataframe(X):
            return _from_frame(X, like)
        if nw.dependencies.is_into_series(X):
            X = nw.from_native(X, series_only=True).to_list()
    if isinstance(X, list | tuple) and not X:
        return Table(np.empty((0, 0)), "array")
    if (isinstance(X, list | tuple) and X and np.ndim(X[0]) == 0) or _is_image_list(X):
        return _from_sequence(X)
    if isinstance(X, list | tuple) and any(isinstance(c, str) for row in X[:1000] for c in row):
        X = np.array(X, dtype=object)  # NumPy would turn the numbers beside them into text.
    if isinstance(X, np.ndarray) and X.dtype.kind in "OUT" and X.size and X.ndim in (1, 2):
        if X.ndim == 1:
            return _from_sequence(X.tolist())
        columns = [_column(f"x{i}", X[:, i].tolist()) for i in range(X.shape[1])]
        return Table(pl.DataFrame(columns), "array")
    return _as_matrix(X)


def _as_matrix(X: Any) -> Table:
    is_ready = type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype in ("f4", "f8")
    if not is_ready:
        from sklearn.utils.validation import check_array

        try:
            X = check_array(X, dtype=[np.float64, np.float32], ensure_all_finite=False)
        except (ValueError, TypeError) as error:
            raise InputError(str(error)) from error
    if np.isinf(X).any():
        row, column = np.argwhere(np.isinf(X))[0]
        raise InputError(
            f"X holds infinity in row {row}, column {column}. Use NaN if it is missing."
        )
    return Table(np.ascontiguousarray(X), "array")


def _is_image_list(X: Any) -> bool:
    pil = sys.modules.get("PIL.Image")
    kinds = (Path, pil.Image) if pil else (Path,)
    return isinstance(X, list | tuple) and bool(X) and all(isinstance(x, kinds) for x in X)


def _from_sequence(items: Sequence[Any]) -> Table:
    if _is_image_list(items):
        return image_table(items)
    if any(isinstance(item, str) for item in items) or all(map(is_empty, items)):
        texts = _column("text", items)
        return Table((texts if texts.dtype == pl.String else as_text(texts)).to_frame(), "texts")
    return _as_matrix(items)


def _from_frame(native: Any, like: Table | None) -> Table:
    """Column by column: narwhals' own `to_polars` needs pyarrow, and refuses mixed cells."""
    try:
        frame = nw.from_native(native, eager_only=True)
    except nw.exceptions.DuplicateError as error:
        raise InputError("X names a column twice. Give each column its own name.") from error
    names = [str(name) or f"column_{place}" for place, name in enumerate(frame.columns)]
    refuse_repeats(names, "X")
    is_named = names != [str(position) for position in range(len(names))]
    wanted = set(map(fold, names))
    if is_named and like is not None and like.form == "named":
        wanted = set(map(fold, like.frame.columns))
    columns = [
        _from_series(name, series) if fold(name) in wanted else pl.Series(name, [None] * len(frame))
        for name, series in zip(names, frame.iter_columns(), strict=True)
    ]
    return Table(pl.DataFrame(columns), "named" if is_named else "array")


def _from_series(name: str, series: Any) -> pl.Series:
    kind = series.dtype
    if kind.is_float() or ((kind.is_integer() or kind.is_boolean()) and not series.null_count()):
        return pl.Series(name, series.to_numpy().copy())
    column = _column(name, series.to_list())
    return as_text(column).cast(pl.Categorical) if kind in (nw.Categorical, nw.Enum) else column


def _column(name: str, cells: Sequence[Any]) -> pl.Series:
    cells = list(map(_plain, cells))
    for row, cell in enumerate(cells):
        if not isinstance(cell, _CELL_TYPES) and type(cell).__name__ != "NAType":
            raise CellTypeError(
                f"Row {row}, column {quote(name)} holds a {type(cell).__name__}, but each cell of "
                "the argument must be a string, a date or a real number."
            )
    return column_from_cells(name, cells)


def _plain(cell: Any) -> Any:
    if isinstance(cell, datetime.time):
        cell = datetime.datetime.combine(datetime.date.min, cell, None) - datetime.datetime.min
    if isinstance(cell, datetime.timedelta):
        return cell.total_seconds()
    match type(cell).__name__:  # Two of pandas' own types, without importing it.
        case "Period":
            return cell.to_timestamp()
        case "Interval":
            return str(cell)
    return cell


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
