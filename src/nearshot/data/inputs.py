"""Whatever X a caller passes, as a table."""

import datetime
import math
import numbers
import sys
from collections.abc import Iterable, KeysView, Mapping, Sequence, Set, Sized
from decimal import Decimal
from pathlib import Path
from typing import Any

import narwhals as nw
import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearshot.data import limits
from nearshot.data.cells import (
    as_text,
    column_from_cells,
    fold,
    is_empty,
    json_text,
    mended,
    text_column,
)
from nearshot.data.images import image_table
from nearshot.data.table import Table, numbered, refuse_repeats, titles_of
from nearshot.errors import InputError
from nearshot.wording import quote

_CELL_TYPES = (str, numbers.Real, Decimal, np.bool_, type(None))
_TIME_TYPES = (datetime.date, datetime.time, datetime.timedelta)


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
    if not isinstance(X, list):
        X = gathered(X)
    if type(X) is list and set(map(type, X)) == {str}:  # Spares one text a tenth of its wait.
        return Table(text_column("text", [cell or None for cell in X]).to_frame(), "texts")
    if isinstance(X, pl.DataFrame):
        return Table(X)
    if isinstance(X, nw.DataFrame):
        return _from_frame(X, like)
    if isinstance(X, Mapping):
        return _from_columns({name: gathered(cells) for name, cells in X.items()}, like)
    if isinstance(X, list) and X and all(isinstance(row, Mapping) for row in X):
        names = dict.fromkeys(name for row in X for name in row)
        return _from_columns({name: [row.get(name) for row in X] for name in names}, like)
    if isinstance(X, list) and X and _is_sparse(X[0]):
        return _as_matrix(np.vstack([gathered(row) for row in X]))
    if isinstance(X, list) and any(map(np.ma.isMaskedArray, X)):
        X = [gathered(row) for row in X]
    if isinstance(X, list | tuple) and not X:
        return Table(np.empty((0, 0)), "array")
    if (isinstance(X, list | tuple) and X and np.ndim(X[0]) == 0) or _is_image_list(X):
        return _from_sequence(X)
    if isinstance(X, list | tuple) and any(
        isinstance(c, (str, *_TIME_TYPES)) for row in X[:1000] for c in row
    ):
        X = np.array(X, dtype=object)  # NumPy would turn the numbers beside them into text.
    if isinstance(X, np.ndarray) and X.dtype.kind in "OUT" and X.size and X.ndim in (1, 2):
        if X.ndim == 1:
            return _from_sequence(X.tolist())
        columns = [_column(f"x{i}", X[:, i].tolist()) for i in range(X.shape[1])]
        return Table(pl.DataFrame(columns), "array")
    return _as_matrix(X)


def gathered(X: Any) -> Any:
    """As a frame in memory, a mapping, a plain array or a list."""
    if isinstance(X, pl.DataFrame | pl.LazyFrame | nw.DataFrame):
        return X.collect() if isinstance(X, pl.LazyFrame) else X
    if isinstance(X, np.ma.MaskedArray):
        if X.dtype.kind in "biuf":
            return np.ma.filled(X.astype(np.float32 if X.dtype == "f4" else float), np.nan)
        return np.where(np.ma.getmaskarray(X), None, X.data.astype(object))  # type: ignore[call-overload]
    if isinstance(X, np.ndarray):
        if X.dtype.names:
            return {name: gathered(X[name]) for name in X.dtype.names}
        if X.dtype.kind in "Mm":  # Python's own types hold no finer unit.
            return X.astype(f"{X.dtype.kind}8[us]").astype(object)
        return np.asarray(X)
    if _is_sparse(X):
        limits.COLUMNS.check(X.shape[-1], "X")
        limits.SPARSE_CELLS.check(math.prod(X.shape), "X", "Pass fewer rows at a time.")
        return X.toarray()
    if nw.dependencies.is_pandas_like_dataframe(X) and X.columns.has_duplicates:
        names = numbered(titles := list(map(str, X.columns)))
        titles_of(names, titles, "")
        X = X.set_axis(names, axis="columns")
    native = nw.from_native(X, pass_through=True, allow_series=True)
    if isinstance(native, nw.LazyFrame):
        return native.collect()
    if isinstance(native, nw.DataFrame | nw.Series):
        return native.to_list() if isinstance(native, nw.Series) else native
    if isinstance(X, Set) and not isinstance(X, KeysView):
        raise InputError("A set has no order, so its rows cannot be told apart. Pass a list.")
    if isinstance(X, Mapping | str | bytes) or (hasattr(X, "__array__") and not _holds_text(X)):
        return X
    is_sequence = hasattr(X, "__len__") and hasattr(X, "__getitem__")
    if isinstance(X, Iterable):
        return list(X)
    return [X[row] for row in range(len(X))] if is_sequence else X


def _is_sparse(X: Any) -> bool:
    return (sparse := sys.modules.get("scipy.sparse")) is not None and sparse.issparse(X)


def _holds_text(X: Any) -> bool:
    return getattr(getattr(X, "dtype", None), "kind", "") in ("O", "U", "T")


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


def _from_frame(frame: "nw.DataFrame[Any]", like: Table | None) -> Table:
    """Column by column: narwhals' own `to_polars` needs pyarrow, and refuses mixed cells."""
    return _from_columns(dict(zip(frame.columns, frame.iter_columns(), strict=True)), like)


def _from_columns(given: Mapping[Any, Any], like: Table | None) -> Table:
    names = [mended(str(name)) or f"column_{place}" for place, name in enumerate(given)]
    refuse_repeats(names, "X")
    are_columns = all(isinstance(c, Sized) and not isinstance(c, str) for c in given.values())
    if not are_columns or len(set(map(len, given.values()))) > 1:
        raise InputError(
            "X must hold a list for each column, all of one length, or a list of rows."
        )
    is_named = names != [str(position) for position in range(len(names))]
    wanted = set(map(fold, names))
    if is_named and like is not None and like.form == "named":
        wanted = set(map(fold, like.columns))
    columns = [
        _from_series(name, cells) if fold(name) in wanted else pl.Series(name, [None] * len(cells))
        for name, cells in zip(names, given.values(), strict=True)
    ]
    return Table(pl.DataFrame(columns), "named" if is_named else "array")


def _from_series(name: str, series: Any) -> pl.Series:
    if not isinstance(series, nw.Series):
        return _column(name, series.tolist() if hasattr(series, "tolist") else series)
    kind = series.dtype
    if kind.is_float() or ((kind.is_integer() or kind == nw.Boolean) and not series.null_count()):
        return pl.Series(name, series.to_numpy().copy())
    column = _column(name, series.to_list())
    return as_text(column).cast(pl.Categorical) if kind in (nw.Categorical, nw.Enum) else column


def _column(name: str, cells: Sequence[Any]) -> pl.Series:
    cells = list(map(_plain, cells))
    for row, cell in enumerate(cells):
        if not isinstance(cell, _CELL_TYPES + _TIME_TYPES) and type(cell).__name__ != "NAType":
            raise CellTypeError(
                f"Row {row}, column {quote(name)} holds a {type(cell).__name__}, but each cell of "
                "the argument must be a string, a date or a real number."
            )
    return column_from_cells(name, cells)


def _plain(cell: Any) -> Any:
    if isinstance(cell, list | tuple | set | np.ndarray):
        items = cell.tolist() if isinstance(cell, np.ndarray) else list(cell)
        if isinstance(items, list) and all(isinstance(item, str | int) for item in items):
            return json_text(sorted(items, key=str) if isinstance(cell, set) else items)
    match type(cell).__name__:  # pandas' and NumPy's own types, without importing them.
        case "Period":
            return cell.to_timestamp()
        case "MaskedConstant":
            return None
        case "Interval":
            return str(cell)
    return cell


def as_vector(y: Any, n_rows: int, name: str) -> NDArray[Any]:
    from sklearn.utils.validation import column_or_1d

    if y is None:
        raise InputError(f"Fitting requires {name} to be passed, but the target {name} is None.")
    cells = y.tolist() if np.ma.is_masked(y) else np.asarray(y) if isinstance(y, np.ndarray) else y
    cells = cells.to_list() if hasattr(cells, "to_list") else gathered(cells)
    if isinstance(cells, pl.DataFrame | nw.DataFrame):
        cells = cells.to_numpy()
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
