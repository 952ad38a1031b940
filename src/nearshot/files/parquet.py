"""Reading and writing Parquet files, and reading folders of them as Spark, Dask and Arrow write."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import unquote

import numpy as np
import polars as pl

from nearshot.data import limits
from nearshot.data.nesting import nest_structs, unnest_structs
from nearshot.data.table import Origin, Table
from nearshot.files.atomic import open_scratch_folder
from nearshot.files.format import Request
from nearshot.files.isolation import run_isolated
from nearshot.wording import quote

_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
"""What Hive-style partitioning writes for a null value in a subfolder's name."""
_SORT_KEY_DIGITS = 20


def read(request: Request) -> Iterator[Table]:
    """Yield the rows of a Parquet file, or of a folder of them, in chunks.

    Each field of a struct is a column. The data is decoded in a child process, since a corrupt file
    can make Polars abort.
    """
    with closing(run_isolated(_read_frames, request, "Parquet file")) as items:
        index_columns, n_rows = next(items)
        if not request.cells_at_once:
            limits.ROWS.check(n_rows, request.source, "Split the file.")
        first_row = 1
        for frame in items:
            row_numbers = np.arange(first_row, first_row + len(frame))
            first_row += len(frame)
            frame, paths = unnest_structs(frame, request.wanted_columns, request.source)
            origin = Origin(index=index_columns, row_noun="row", paths=paths)
            yield Table(frame, source=request.source, lines=row_numbers, origin=origin)


def _read_frames(request: Request) -> Iterator[Any]:
    """Yield (names of the pandas index columns, number of rows), and then each chunk as a frame.

    This runs in a child process, since a corrupt Parquet file can make Polars abort. A file with no
    rows gives one empty frame.
    """
    paths = list_parquet_files(request.path) if request.path.is_dir() else [request.path]
    scans = [_scan_part(path, request.path) for path in paths]
    dataset = pl.concat(scans, how="diagonal_relaxed") if len(scans) > 1 else scans[0]
    n_columns = len(dataset.collect_schema())
    n_rows = dataset.select(pl.len()).collect().item()
    limits.COLUMNS.check(n_columns, request.source)
    yield _read_index_columns(paths[0]), n_rows

    end = max(1, n_rows)
    chunk_size = request.rows_per_chunk(n_columns) or end
    for start in range(0, end, chunk_size):
        frame = dataset.slice(start, chunk_size).collect()
        for column in frame:
            _check_times(column)
        yield frame


def list_parquet_files(folder: Path) -> list[Path]:
    """Return the *.parquet files in `folder` and its subfolders, with part 2 before part 10.

    Files and subfolders whose names start with "_" or "." are the writer's own, and are left out.
    """
    parts = []
    for path in folder.rglob("*.parquet"):
        is_hidden = any(name.startswith((".", "_")) for name in path.relative_to(folder).parts)
        if path.is_file() and not is_hidden:
            parts.append(path)
    return sorted(parts, key=_natural_sort_key)


def _natural_sort_key(path: Path) -> str:
    """Return `path` as text with its numbers padded by zeros, so that they sort by value."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(_SORT_KEY_DIGITS), path.as_posix())


def _scan_part(path: Path, root: Path) -> pl.LazyFrame:
    """Open one Parquet file lazily, with a column for each partition between `root` and `path`.

    A subfolder named city=Paris gives the column "city", unless the file has one. Such a column
    stays text, so that 007 does not become 7.
    """
    scan = pl.scan_parquet(path.resolve(), glob=False, hive_partitioning=False)
    partition_columns = []
    for subfolder in path.relative_to(root).parts[:-1]:
        if "=" not in subfolder:
            continue
        name, text = map(unquote, subfolder.split("=", maxsplit=1))
        if name not in scan.collect_schema():
            value = None if text == _NULL_PARTITION else text
            partition_columns.append(pl.lit(value, pl.String).alias(name))
    return scan.with_columns(partition_columns)


def _read_index_columns(path: Path) -> tuple[str, ...]:
    """Return the names of the columns of a Parquet file that hold a pandas index, or ()."""
    with path.open("rb") as file:
        pandas_metadata = json.loads(pl.read_parquet_metadata(file).get("pandas", "{}"))
    # A range index is described by a dict, and has no column.
    return tuple(name for name in pandas_metadata.get("index_columns", ()) if isinstance(name, str))


def _check_times(column: pl.Series) -> None:
    """Raise `ValueError` if `column` holds a date or duration that is out of Python's range.

    Parquet can hold such values, inside lists too.
    """
    if column.dtype.is_temporal() or column.dtype.is_nested():
        try:
            column.to_list()
        except (ValueError, OverflowError) as error:
            raise ValueError(f"column {quote(column.name)}: {error}") from error


def write(frames: Iterable[pl.DataFrame], file: BinaryIO, request: Request) -> None:
    """Write chunks of rows to `file` as one Parquet file.

    Each chunk goes to a temporary file first, since a later one may need a wider type for a column.
    Those files lie in a folder beside `request.path`. Columns that were nested become structs.
    Raise `OSError` if Polars fails.
    """
    with open_scratch_folder(request.path) as scratch:
        scans = []
        try:
            for index, frame in enumerate(frames):
                chunk_path = scratch / str(index)
                nest_structs(frame, request.origin.paths).write_parquet(chunk_path)
                scans.append(pl.scan_parquet(chunk_path, glob=False))
            pl.concat(scans, how="vertical_relaxed").sink_parquet(file)
        except pl.exceptions.PolarsError as error:
            first_line = str(error).partition("\n")[0]
            raise OSError(first_line) from error
