"""The one way in for tables, whatever their format."""

from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np
import polars as pl

from nearshot.data import limits
from nearshot.data.table import Table
from nearshot.errors import InputError
from nearshot.files.delimited import read_delimited
from nearshot.files.foreign import foreign_format
from nearshot.files.json_lines import read_json_lines
from nearshot.files.workbooks import read_workbook
from nearshot.wording import quote


def read_chunks(
    path: Path,
    cells_at_once: int | None,
    *,
    expected: Collection[str] = (),
    sheet: str | None = None,
    raw: bool = False,
) -> Iterator[Table]:
    """A stretch of rows at a time. There is always a first, though it may be empty.

    `expected` column names help to find the separator and the header.
    """
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the name and the folder.")
    if not path.is_file():
        raise InputError(f"{path} is not a file. A pipe cannot be read twice, so save it first.")
    try:
        match path.suffix.lower():
            case ".xlsx" | ".xlsm":
                chunks = read_workbook(path, expected, sheet, cells_at_once)
            case ".xls" | ".ods" | ".numbers":
                raise InputError(
                    f"{path} is not a kind of workbook that can be read. Save it as xlsx."
                )
            case ".parquet":
                chunks = _read_parquet(path, cells_at_once)
            case ".jsonl" | ".ndjson":
                chunks = read_json_lines(path, cells_at_once)
            case _:
                chunks = read_delimited(path, expected, raw, cells_at_once)
        for table in chunks:
            yield table.within_limits()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror or error}.") from error


def _read_parquet(path: Path, cells_at_once: int | None) -> Iterator[Table]:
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
