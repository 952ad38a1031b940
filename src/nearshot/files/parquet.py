"""Parquet files, and folders of them as Spark, Dask and Arrow write."""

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
from nearshot.data.table import Origin, Table
from nearshot.files.atomic import scratch_folder
from nearshot.files.format import Request
from nearshot.files.isolation import isolated
from nearshot.wording import quote


def read(request: Request) -> Iterator[Table]:
    source, start = request.source, 1
    with closing(isolated(_frames, request, "Parquet file")) as items:
        index, height = next(items)
        limits.ROWS.check(0 if request.cells_at_once else height, source, "Split the file.")
        for frame in items:
            lines = np.arange(start, start := start + len(frame))
            yield Table(frame, source=source, lines=lines, origin=Origin(index=index, unit="row"))


def _frames(request: Request) -> Iterator[Any]:
    """The index's columns and the number of rows, then each stretch."""
    paths = parts_in(request.path) if request.path.is_dir() else [request.path]
    scans = [_scan(path, request.path) for path in paths]
    whole = pl.concat(scans, how="diagonal_relaxed") if scans[1:] else scans[0]
    width, height = len(whole.collect_schema()), whole.select(pl.len()).collect().item()
    limits.COLUMNS.check(width, request.source)
    yield _index_columns(paths[0]), height
    size = request.rows_at_once(width) or max(1, height)
    for start in range(0, max(1, height), size):
        frame = whole.slice(start, size).collect()
        for column in frame:
            _check_times(column)
        yield frame


def parts_in(folder: Path) -> list[Path]:
    """Part 2 comes before part 10. Names that start with _ or . are the writer's own notes."""

    def order(path: Path) -> str:
        return re.sub(r"\d+", lambda digits: digits[0].zfill(20), path.as_posix())

    found = (path for path in folder.rglob("*.parquet") if path.is_file())
    kept = (
        p for p in found if not any(n.startswith((".", "_")) for n in p.relative_to(folder).parts)
    )
    return sorted(kept, key=order)


def _scan(path: Path, root: Path) -> pl.LazyFrame:
    """A subfolder named city=Paris gives a column. It stays text, so that 007 is not 7."""
    scan = pl.scan_parquet(path.resolve(), glob=False, hive_partitioning=False)
    pairs = (map(unquote, n.split("=", 1)) for n in path.relative_to(root).parts[:-1] if "=" in n)
    return scan.with_columns(
        pl.lit(None if value == "__HIVE_DEFAULT_PARTITION__" else value, pl.String).alias(name)
        for name, value in pairs
        if name not in scan.collect_schema()
    )


def _index_columns(path: Path) -> tuple[str, ...]:
    with path.open("rb") as file:
        about = json.loads(pl.read_parquet_metadata(file).get("pandas", "{}"))
    return tuple(name for name in about.get("index_columns", ()) if isinstance(name, str))


def _check_times(column: pl.Series) -> None:
    """Parquet can hold years and durations that Python cannot, within lists too."""
    if column.dtype.is_temporal() or column.dtype.is_nested():
        try:
            column.to_list()
        except (ValueError, OverflowError) as error:
            raise ValueError(f"column {quote(column.name)}: {error}") from error


def write(frames: Iterable[pl.DataFrame], file: BinaryIO, request: Request) -> None:
    """By way of a file for each stretch, since a later one may need a wider type for a column."""
    with scratch_folder(request.path) as scratch:
        parts = []
        try:
            for number, frame in enumerate(frames):
                frame.write_parquet(part := scratch / str(number))
                parts.append(pl.scan_parquet(part, glob=False))
            pl.concat(parts, how="vertical_relaxed").sink_parquet(file)
        except pl.exceptions.PolarsError as error:
            raise OSError(str(error).partition("\n")[0]) from error
