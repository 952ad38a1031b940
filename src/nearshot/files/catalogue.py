"""The one way in and out for tables. A format is a module with `read` and `write`."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import polars as pl

from nearshot.data.table import Table
from nearshot.errors import InputError
from nearshot.files import delimited, json_lines, parquet, workbooks, xlsx_output
from nearshot.files.atomic import replacing
from nearshot.files.format import Request

FORMATS = {
    ".csv": delimited,
    ".tsv": delimited,
    ".xlsx": xlsx_output,
    ".parquet": parquet,
    ".jsonl": json_lines,
}
_ALSO_READ = {".xlsx": workbooks, ".xlsm": workbooks, ".ndjson": json_lines}


def read_chunks(path: Path, cells_at_once: int | None, **request: Any) -> Iterator[Table]:
    """A stretch of rows at a time. There is always a first, though it may be empty."""
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the name and the folder.")
    if not path.is_file():
        raise InputError(f"{path} is not a file. A pipe cannot be read twice, so save it first.")
    if (suffix := path.suffix.lower()) in (".xls", ".ods", ".numbers"):
        raise InputError(f"{path} is not a kind of workbook that can be read. Save it as xlsx.")
    try:
        for table in (
            (FORMATS | _ALSO_READ)
            .get(suffix, delimited)
            .read(Request(path, cells_at_once, **request))
        ):
            yield table.within_limits()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror or error}.") from error


def check_format(path: Path) -> None:
    if path.suffix.lower() not in FORMATS:
        raise InputError(f"{path}: the output's name must end in one of {', '.join(FORMATS)}.")


def write_table(frames: Iterable[pl.DataFrame], path: Path, *, raw: bool = False) -> None:
    check_format(path)
    with replacing(path) as file:
        FORMATS[path.suffix.lower()].write(frames, file, Request(path, raw=raw))
