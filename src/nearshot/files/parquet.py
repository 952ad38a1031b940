"""Parquet files."""

import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np
import polars as pl

from nearshot.data import limits
from nearshot.data.table import Table
from nearshot.files.format import Request, foreign_format
from nearshot.wording import quote


def read(request: Request) -> Iterator[Table]:
    path, cells_at_once = request.path, request.cells_at_once
    with foreign_format(path, "Parquet file"):
        source = pl.scan_parquet(path.resolve(), glob=False, hive_partitioning=False)
        width, height = len(source.collect_schema()), source.select(pl.len()).collect().item()
    limits.COLUMNS.check(width, path)
    limits.ROWS.check(height, path, "Split the file.")
    size = max(1, cells_at_once // max(1, width) if cells_at_once else height)
    for start in range(0, max(1, height), size):
        with foreign_format(path, "Parquet file"):
            frame = source.slice(start, size).collect()
            for column in frame:
                _check_times(column)
        yield Table(frame, source=str(path), lines=np.arange(len(frame)) + start + 1)


def _check_times(column: pl.Series) -> None:
    """Parquet can hold years and durations that Python cannot, within lists too."""
    if column.dtype.is_temporal() or column.dtype.is_nested():
        try:
            column.to_list()
        except (ValueError, OverflowError) as error:
            raise ValueError(f"column {quote(column.name)}: {error}") from error


def write(frames: Iterable[pl.DataFrame], file: BinaryIO, request: Request) -> None:
    """By way of a file for each stretch, since a later one may need a wider type for a column."""
    with tempfile.TemporaryDirectory(prefix=".nearshot-", dir=request.path.parent) as scratch:
        parts = []
        try:
            for number, frame in enumerate(frames):
                frame.write_parquet(part := Path(scratch, str(number)))
                parts.append(pl.scan_parquet(part, glob=False))
            pl.concat(parts, how="vertical_relaxed").sink_parquet(file)
        except pl.exceptions.PolarsError as error:
            raise OSError(str(error).partition("\n")[0]) from error
