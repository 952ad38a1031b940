"""Whatever X a caller passes, as a table or a float matrix."""

import datetime
import numbers
import sys
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal
from pathlib import Path
from typing import Any

import narwhals.dependencies as frames
import numpy as np
import polars as pl

from nearshot.data import limits
from nearshot.data.images import image_table
from nearshot.data.numbers import read_numbers
from nearshot.data.table import (
    Rows,
    Table,
    as_text,
    column_from_cells,
    fold,
    is_empty,
    refuse_repeats,
)
from nearshot.errors import InputError
from nearshot.wording import count, quote

_CELL_TYPES = (str, numbers.Real, Decimal, np.bool_, datetime.date, type(None))


class CellTypeError(InputError, TypeError):
    pass


def as_rows(X: Any, like: Rows | None = None) -> Rows:
    """Queries are `like` the examples: their other columns may hold anything."""
    if isinstance(X, str | Path):
        raise InputError("X must hold one entry for each row. Put a single one in a list.")
    rows = X if isinstance(X, Table) else _convert(X, like)
    if not len(rows):
        raise InputError("X has no rows (0 samples).")
    limits.COLUMNS.check(width(rows), "X")
    limits.ROWS.check(len(rows), "X")
    return rows.within_limits() if isinstance(rows, Table) else rows


def _convert(X: Any, like: Rows | None) -> Rows:
    if isinstance(X, pl.DataFrame):
        return Table(X)
    if frames.is_pandas_dataframe(X):
        return _from_pandas(X, like)
    if not isinstance(X, list | np.ndarray) and frames.is_into_series(X):
        X = X.to_list()
    if isinstance(X, list | tuple) and not X:
        return np.empty((0, 0))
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


def _as_matrix(X: Any) -> Rows:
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
    return np.ascontiguousarray(X)


def _is_image_list(X: Any) -> bool:
    pil = sys.modules.get("PIL.Image")
    kinds = (Path, pil.Image) if pil else (Path,)
    return isinstance(X, list | tuple) and bool(X) and all(isinstance(x, kinds) for x in X)


def _from_sequence(items: Sequence[Any]) -> Rows:
    if _is_image_list(items):
        return image_table(items)
    if any(isinstance(item, str) for item in items) or all(map(is_empty, items)):
        texts = _column("text", items)
        return Table((texts if texts.dtype == pl.String else as_text(texts)).to_frame(), "texts")
    return _as_matrix(items)


def _from_pandas(frame: Any, like: Rows | None) -> Table:
    names = [str(name) for name in frame.columns]
    refuse_repeats(names, "X")
    is_named = names != [str(position) for position in range(len(names))]
    wanted = set(map(fold, names))
    if is_named and isinstance(like, Table) and like.layout == "named":
        wanted = set(map(fold, like.frame.columns))
    columns = []
    for name, (_, series) in zip(names, frame.items(), strict=True):
        if fold(name) not in wanted and series.dtype == object:
            series = series.astype(str)
        if isinstance(series.dtype, np.dtype) and series.dtype.kind in "fiub":
            columns.append(pl.Series(name, series.to_numpy(copy=True)))
        elif series.dtype.name == "category":
            columns.append(as_text(_column(name, series.to_list())).cast(pl.Categorical))
        else:
            columns.append(_column(name, series.to_list()))
    return Table(pl.DataFrame(columns), "named" if is_named else "array")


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


def width(rows: Rows) -> int:
    return rows.frame.width if isinstance(rows, Table) else int(rows.shape[1])


def conform(rows: Rows, examples: Rows, model_name: str) -> Rows:
    """New rows in the form that the examples had. Without names, columns match by position."""
    is_named = isinstance(examples, Table) and examples.layout == "named"
    if is_named and isinstance(rows, Table) and rows.layout == "named":
        return rows
    if (
        isinstance(rows, Table)
        and isinstance(examples, Table)
        and (rows.layout == "images") != (examples.layout == "images")
    ):
        raise InputError(f"{rows.prefix}examples and queries must both be images, or neither.")
    if isinstance(rows, Table) and isinstance(examples, Table) and rows.layout == "named":
        names = examples.frame.columns
        if set(names) <= set(rows.frame.columns):
            return replace(rows, frame=rows.frame.select(names))
        if rows.source and width(rows) != len(names):
            raise InputError(
                f"{rows.prefix}the model was fitted without column names, so give it just "
                f"{count(len(names), 'column')}, in order."
            )
    if width(rows) != width(examples):
        raise InputError(
            f"X has {width(rows)} features, but {model_name} is expecting {width(examples)} "
            "features as input."
        )
    if isinstance(examples, Table):
        table = (
            rows if isinstance(rows, Table) else Table(pl.DataFrame(rows, orient="row"), "array")
        )
        if table.frame.columns == examples.frame.columns:
            return table
        renaming = dict(zip(table.frame.columns, examples.frame.columns, strict=True))
        return replace(table, frame=table.frame.rename(renaming))
    if isinstance(rows, Table):
        return np.column_stack([read_numbers(rows, name) for name in rows.frame.columns])
    return rows


def concatenate(examples: Rows, more: Rows) -> Rows:
    """`more` must already conform."""
    if not (isinstance(examples, Table) and isinstance(more, Table)):
        return np.vstack([np.asarray(examples), np.asarray(more)])
    columns = []
    for old in examples.frame.get_columns():
        name = more.find(old.name)
        new = more.frame[name] if name else old.clear(len(more))
        if old.dtype == new.dtype:
            columns.append(pl.concat([old, new]))
        else:
            columns.append(column_from_cells(old.name, old.to_list() + new.to_list()))
    return replace(examples, frame=pl.DataFrame(columns), lines=None, images=more.images)


def take(rows: Rows, indices: Any) -> Rows:
    return rows.take(indices) if isinstance(rows, Table) else np.asarray(rows[indices])
