"""Conversion of whatever a Python caller passes as X or y to a `Table` or a vector.

pandas, SciPy and Pillow are never imported here. Their objects are recognised by the name of their
type, or through a module that the caller has already loaded.
"""

import datetime
import math
import numbers
import sys
from collections.abc import Iterable, KeysView, Mapping, Sequence, Set, Sized
from dataclasses import replace
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import Any

import narwhals as nw
import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearshot.data import limits
from nearshot.data.cells import (
    as_text,
    build_text_column,
    column_from_cells,
    fold_case,
    is_empty,
    replace_surrogates,
    to_json_text,
)
from nearshot.data.file_names import TEXT_SUFFIXES
from nearshot.data.images import image_table
from nearshot.data.nesting import unnest_dicts, unnest_structs
from nearshot.data.table import (
    Table,
    check_distinct_names,
    number_repeated_titles,
    report_numbered_titles,
)
from nearshot.errors import InputError
from nearshot.wording import quote

_TEMPORAL_TYPES = (datetime.date, datetime.time, datetime.timedelta)
_CELL_TYPES = (str, numbers.Real, Decimal, np.bool_, type(None), *_TEMPORAL_TYPES)
_TEXT_DTYPE_KINDS = ("O", "U", "T")
"""NumPy's codes for the dtypes that can hold text: objects, and fixed or variable-width strings."""
_N_ROWS_SEARCHED = 1000
"""How many rows of a list of lists are searched for cells that are not numbers."""


class CellTypeError(InputError, TypeError):
    """A cell of a type that no column can hold, such as a dict."""


def as_table(X: Any, like: Table | None = None) -> Table:
    """Convert a frame, an array, a dict of columns, or a list of rows, texts or images to a table.

    If `X` holds rows to predict, `like` is the table of training examples. Named columns that it
    lacks are not needed, so their cells are not checked. Input that is empty, malformed or too
    large raises an `InputError`.
    """
    if isinstance(X, str | Path):
        raise InputError("X must hold one entry for each row. Put a single one in a list.")
    table = X if isinstance(X, Table) else _convert_to_table(X, like)
    if not len(table):
        raise InputError("X has no rows (0 samples).")
    return table.check_limits()


def as_table_with_guesses(X: Any, guesses: Any, like: Table | None = None) -> Table:
    """Convert `X` as `as_table` does, and give the table another model's `guesses`, if not None.

    They are the name of one of X's columns, which is then no feature, or else a guess for each row.
    Rows that are `like` some examples may lack that column, and then get no guesses.
    """
    if guesses is None:
        return as_table(X, like)
    if not isinstance(guesses, str):
        table = as_table(X, like)
        cells = guesses.to_list() if hasattr(guesses, "to_list") else materialise(guesses)
        if not isinstance(cells, list | np.ndarray) or len(cells) != len(table):
            raise InputError(
                f"guesses must have an entry for each of the {len(table):,} rows of X."
            )
        return table.with_guesses(column_from_cells("guesses", list(map(_flatten_guess, cells))))
    if like is not None and like.form == "named":  # So that the column is read with the others.
        like = replace(like, cells=like.frame.with_columns(pl.lit(None).alias(guesses)))
    table = as_table(X, like)
    if table.guesses is not None or (like is not None and not table.find_column(guesses)):
        return table
    name = table.require_column(guesses)
    if table.width == 1:
        raise InputError(f"X has no column besides the guesses in {name!r}.")
    return table.drop([name]).with_guesses(table.columns[name].alias(guesses))


def _flatten_guess(guess: Any) -> Any:
    """Return a guess of several labels as text, with "|" between them, and any other as it is."""
    if not isinstance(guess, list | set | frozenset | tuple | np.ndarray):
        return guess
    return "|".join(sorted(map(str, guess))) or "[]"


def as_vector(y: Any, n_rows: int, name: str) -> NDArray[Any]:
    """Convert a caller's `y` to a new one-dimensional array with a value for each of `n_rows` rows.

    A single column is flattened. None or any other shape raises an `InputError`. `name` is what the
    errors for None and for a wrong length call the argument.
    """
    from sklearn.utils.validation import column_or_1d

    if y is None:
        raise InputError(f"Fitting requires {name} to be passed, but the target {name} is None.")
    if np.ma.is_masked(y):
        y = y.tolist()
    elif isinstance(y, np.ndarray):
        y = np.asarray(y)
    cells = y.to_list() if hasattr(y, "to_list") else materialise(y)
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


def materialise(X: Any) -> Any:
    """Return a collection in memory, as a Polars or narwhals frame, a mapping, an array or a list.

    Lazy frames are collected, sparse matrices are made dense, and series and iterators become
    lists. Strings, scalars and numeric array-likes such as tensors are returned as they are. A set
    has no order, so it raises an `InputError`.
    """
    if isinstance(X, pl.LazyFrame):
        return X.collect()
    if isinstance(X, pl.DataFrame | nw.DataFrame):
        return X
    if isinstance(X, np.ndarray):
        return _simplify_array(X)
    if _is_sparse(X):
        limits.COLUMNS.check(X.shape[-1], "X")
        limits.SPARSE_CELLS.check(math.prod(X.shape), "X", "Pass fewer rows at a time.")
        return X.toarray()

    if nw.dependencies.is_pandas_like_dataframe(X) and X.columns.has_duplicates:
        X = _number_repeated_columns(X)
    wrapped = nw.from_native(X, pass_through=True, allow_series=True)
    if isinstance(wrapped, nw.LazyFrame):
        return wrapped.collect()
    if isinstance(wrapped, nw.DataFrame):
        return wrapped
    if isinstance(wrapped, nw.Series):
        return wrapped.to_list()

    if isinstance(X, Set) and not isinstance(X, KeysView):
        raise InputError("A set has no order, so its rows cannot be told apart. Pass a list.")
    if isinstance(X, Mapping | str | bytes) or _is_numeric_array_like(X):
        return X
    if isinstance(X, Iterable):
        return list(X)
    if hasattr(X, "__len__") and hasattr(X, "__getitem__"):
        return [X[row] for row in range(len(X))]
    return X


def _simplify_array(array: NDArray[Any]) -> NDArray[Any] | dict[str, Any]:
    """Return any NumPy array as an ordinary one or, if it is structured, as a dict of its fields.

    Masked cells become NaN or None. Arrays of dates and durations become Python's own objects.
    """
    if isinstance(array, np.ma.MaskedArray):
        if array.dtype.kind in "biuf":
            dtype = np.float32 if array.dtype == "f4" else float
            return np.ma.filled(array.astype(dtype), np.nan)
        is_masked = np.ma.getmaskarray(array)
        return np.where(is_masked, None, array.data.astype(object))  # type: ignore[call-overload]
    if array.dtype.names:
        return {name: materialise(array[name]) for name in array.dtype.names}
    if array.dtype.kind in "Mm":  # Python's own types hold no finer unit than microseconds.
        return array.astype(f"{array.dtype.kind}8[us]").astype(object)
    return np.asarray(array)


def _number_repeated_columns(frame: Any) -> Any:
    """Return a pandas frame with its repeated column names numbered, and give a notice of them."""
    titles = list(map(str, frame.columns))
    names = number_repeated_titles(titles)
    report_numbered_titles(names, titles, source="")  # Only for its notice.
    return frame.set_axis(names, axis="columns")


def _is_sparse(X: object) -> bool:
    """Return whether an object is a SciPy sparse matrix or array, without importing SciPy."""
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and sparse.issparse(X)


def _is_numeric_array_like(X: object) -> bool:
    """Return whether `X` has `__array__`, as a tensor does, and no dtype of strings or objects."""
    if not hasattr(X, "__array__"):
        return False
    dtype = getattr(X, "dtype", None)
    return getattr(dtype, "kind", "") not in _TEXT_DTYPE_KINDS


def _is_image_list(items: object) -> bool:
    """Return whether an object is a non-empty list or tuple of only paths and PIL images."""
    if not isinstance(items, list | tuple) or not items:
        return False
    pil = sys.modules.get("PIL.Image")
    image_types = (Path, pil.Image) if pil else (Path,)
    return all(isinstance(item, image_types) for item in items)


def _convert_to_table(X: Any, like: Table | None) -> Table:
    """Convert a frame, mapping, list or array `X` to a table, without checking its size.

    `like` is the table of training examples, if there is one yet. Named columns that it lacks are
    not needed, and may come back as nulls.
    """
    if not isinstance(X, list):
        X = materialise(X)
    # This shortcut spares the prediction for a single text a tenth of its time.
    if type(X) is list and set(map(type, X)) == {str}:
        return Table(build_text_column("text", [cell or None for cell in X]).to_frame(), "texts")
    if isinstance(X, pl.DataFrame):
        return Table(unnest_structs(X, like.columns if like else (), "X")[0])
    if isinstance(X, nw.DataFrame):
        # narwhals' own `to_polars` needs pyarrow, and refuses mixed cells.
        return _table_from_columns(dict(zip(X.columns, X.iter_columns(), strict=True)), like)
    if isinstance(X, Mapping):
        return _table_from_columns({name: materialise(cells) for name, cells in X.items()}, like)
    if isinstance(X, list):
        return _table_from_list(X, like)
    return _table_from_array(X)


def _table_from_list(rows: list[Any], like: Table | None) -> Table:
    """Convert a list of dicts, of sparse or dense rows, or of single texts or images to a table.

    `like` is the table of training examples, if there is one yet. Keys of the dicts that are not
    among its named columns are not needed, and become columns of nulls.
    """
    if not rows:
        return Table(np.empty((0, 0)), "array")
    if all(isinstance(row, Mapping) for row in rows):
        names = dict.fromkeys(name for row in rows for name in row)
        return _table_from_columns({name: [row.get(name) for row in rows] for name in names}, like)
    if _is_sparse(rows[0]):
        return _table_from_numbers(np.vstack([materialise(row) for row in rows]))
    if any(map(np.ma.isMaskedArray, rows)):
        rows = [materialise(row) for row in rows]
    if np.ndim(rows[0]) == 0 or _is_image_list(rows):
        return _table_from_cells(rows)
    first_cells = (cell for row in rows[:_N_ROWS_SEARCHED] for cell in row)
    if any(isinstance(cell, (str, *_TEMPORAL_TYPES)) for cell in first_cells):
        # As objects, or NumPy would turn the numbers beside these cells into text.
        return _table_from_array(np.array(rows, dtype=object))
    return _table_from_numbers(rows)


def _table_from_array(X: object) -> Table:
    """Convert an array or array-like to a table.

    A 2-D array of strings or objects is converted cell by cell, so each column can have a type of
    its own, and a 1-D one is a list of texts or images. Any other must be 2-D, and becomes one
    matrix of floats.
    """
    if isinstance(X, np.ndarray) and X.dtype.kind in _TEXT_DTYPE_KINDS and X.size:
        if X.ndim == 1:
            return _table_from_cells(X.tolist())
        if X.ndim == 2:
            columns = [_build_column(f"x{i}", X[:, i].tolist()) for i in range(X.shape[1])]
            return Table(pl.DataFrame(columns), "array")
    return _table_from_numbers(X)


def _table_from_numbers(X: Any) -> Table:
    """Convert a two-dimensional array-like of numbers to a table that holds one matrix of floats.

    Any other shape or content, or an infinity, raises an `InputError`.
    """
    is_float_matrix = type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype in ("f4", "f8")
    if not is_float_matrix:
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


def _table_from_cells(cells: Sequence[Any]) -> Table:
    """Convert a sequence with one cell for each row to a table of images or of texts.

    A flat sequence of numbers is refused, with scikit-learn's advice to reshape it.
    """
    if _is_image_list(cells):
        if all(isinstance(cell, Path) and cell.suffix.lower() in TEXT_SUFFIXES for cell in cells):
            raise InputError("A path is read as an image. Pass texts as strings: path.read_text().")
        return image_table(cells)
    if any(isinstance(cell, str) for cell in cells) or all(map(is_empty, cells)):
        column = _build_column("text", cells)
        if column.dtype != pl.String:
            column = as_text(column)
        return Table(column.to_frame(), "texts")
    return _table_from_numbers(cells)


def _table_from_columns(cells_by_name: Mapping[Any, Any], like: Table | None) -> Table:
    """Convert a mapping from column names to equally long sequences of cells to a table.

    Columns called 0, 1, 2 and so on count as unnamed. `like` is the table of training examples, if
    there is one yet. A named column that it lacks is not needed, so is replaced by nulls unchecked.
    A sole column of paths or PIL images is a list of images.
    """
    cells_by_name = unnest_dicts(cells_by_name, like.columns if like else ())
    names = [
        replace_surrogates(str(name)) or f"column_{position}"
        for position, name in enumerate(cells_by_name)
    ]
    check_distinct_names(names, "X")
    sequences = cells_by_name.values()
    are_columns = all(
        isinstance(cells, Sized) and not isinstance(cells, str) for cells in sequences
    )
    if not are_columns or len(set(map(len, sequences))) > 1:
        raise InputError(
            "X must hold a list for each column, all of one length, or a list of rows."
        )

    if len(names) == 1:
        (cells,) = sequences
        if _is_image_list(list(islice(cells, 1))):
            return _table_from_cells(list(cells))

    is_named = names != [str(position) for position in range(len(names))]
    if is_named and like is not None and like.form == "named":
        needed_keys = set(map(fold_case, like.columns))
    else:
        needed_keys = set(map(fold_case, names))
    columns = []
    for name, cells in zip(names, sequences, strict=True):
        if fold_case(name) in needed_keys:
            columns.append(_convert_series(name, cells))
        else:
            columns.append(pl.Series(name, [None] * len(cells)))
    return Table(pl.DataFrame(columns), "named" if is_named else "array")


def _convert_series(name: str, series: Any) -> pl.Series:
    """Convert a narwhals series, an array or a list to a Polars column called `name`.

    A numeric or categorical series stays numeric or categorical.
    """
    if not isinstance(series, nw.Series):
        return _build_column(name, series.tolist() if hasattr(series, "tolist") else series)
    dtype = series.dtype
    # NumPy has a missing value only for floats.
    is_whole = dtype.is_integer() or dtype == nw.Boolean
    if dtype.is_float() or (is_whole and not series.null_count()):
        return pl.Series(name, series.to_numpy().copy())
    column = _build_column(name, series.to_list())
    if dtype in (nw.Categorical, nw.Enum):
        return as_text(column).cast(pl.Categorical)
    return column


def _build_column(name: str, cells: Sequence[Any]) -> pl.Series:
    """Build a Polars column called `name` from a caller's cells, typed if they share a type.

    A list of strings or integers becomes JSON text. Any other cell that is not text, a number, a
    date, a time or missing raises `CellTypeError`.
    """
    cells = list(map(_simplify_cell, cells))
    for row, cell in enumerate(cells):
        if isinstance(cell, Path):
            raise CellTypeError(
                f"Row {row}, column {quote(name)} holds a path. To classify images, pass a list "
                "with a path or a PIL image for every row, and no other column."
            )
        if not isinstance(cell, _CELL_TYPES) and type(cell).__name__ != "NAType":
            raise CellTypeError(
                f"Row {row}, column {quote(name)} holds a {type(cell).__name__}, but each cell of "
                "the argument must be a string, a date or a real number."
            )
    return column_from_cells(name, cells)


def _simplify_cell(cell: Any) -> Any:
    """Return a cell as a type that a column can hold, if it has an equivalent, or else unchanged.

    A collection of strings or integers becomes JSON text. pandas' periods become their starting
    time and its intervals text, and NumPy's masked value becomes None.
    """
    if isinstance(cell, list | tuple | set | np.ndarray):
        items = cell.tolist() if isinstance(cell, np.ndarray) else list(cell)
        if isinstance(items, list) and all(isinstance(item, str | int) for item in items):
            return to_json_text(sorted(items, key=str) if isinstance(cell, set) else items)
    match type(cell).__name__:
        case "Period":
            return cell.to_timestamp()
        case "MaskedConstant":
            return None
        case "Interval":
            return str(cell)
    return cell
