"""The one way to read or write a table, whatever its file format.

A format is a module with `read(request)`, `write(frames, file, request)`, or both.
"""

import lzma
import re
import shutil
import sys
import tempfile
import zlib
from collections.abc import Collection, Generator, Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import BinaryIO

import polars as pl

from nearshot.data.dates import infer_table_date_order
from nearshot.data.table import DateOrder, Origin, Table
from nearshot.errors import InputError
from nearshot.files import (
    csv_output,
    delimited,
    json_array,
    json_lines,
    parquet,
    references,
    ris_output,
    statistics,
    text_lines,
    workbooks,
    xlsx_output,
)
from nearshot.files.atomic import open_atomic
from nearshot.files.format import Request
from nearshot.files.privacy import record_input
from nearshot.files.tagged_text import find_dialect
from nearshot.files.text_files import peek_text
from nearshot.files.unread_formats import refuse_unread_format

STANDARD_STREAM = Path("-")
"""The path that stands for standard input or standard output."""

WRITERS = {
    ".csv": csv_output,
    ".tsv": csv_output,
    ".xlsx": xlsx_output,
    ".xlsm": xlsx_output,
    ".parquet": parquet,
    ".jsonl": json_lines,
    ".json": json_array,
    ".ris": ris_output,
}
"""The module that writes a file with each suffix."""

_READERS = {
    ".xlsx": workbooks,
    ".xlsm": workbooks,
    ".xlsb": workbooks,
    ".ods": workbooks,
    ".jsonl": json_lines,
    ".ndjson": json_lines,
    ".json": json_array,
    ".parquet": parquet,
    ".ris": references,
    ".nbib": references,
    ".ciw": references,
    ".sav": statistics,
    ".zsav": statistics,
    ".dta": statistics,
}
"""The module that reads a file with each suffix. Any other suffix means text of some kind."""

_READERS_BY_SIGNATURE = {
    b"PAR1\x15": parquet,
    workbooks.ZIP_SIGNATURE: workbooks,
    workbooks.COMPOUND_FILE_SIGNATURE: workbooks,
    **dict.fromkeys([*statistics.SPSS_SIGNATURES, statistics.STATA_SIGNATURE], statistics),
}
"""The module that reads a file which starts with these bytes, whatever its suffix."""

_COMPRESSION_SIGNATURES = {
    ".gz": rb"\x1f\x8b",
    ".bz2": rb"(?s)BZh.1AY&SY",
    ".xz": rb"\xfd7zXZ",
}
"""For each kind of compression, a pattern that matches the first bytes of its files."""

_COMPRESSION_SIGNATURE_BYTES = 10
"""The length of the longest of those signatures, which is bzip2's."""
_FORMAT_SAMPLE_BYTES = 1024

_JSON_START = re.compile(r'\s*(?:```\w*\s*)?(\[\s*)?\{\s*"')
"""The start of JSON. The group is the bracket of an array, which JSON Lines does not have."""

_DEFAULT_ORIGIN = Origin()


def read_chunks(
    path: Path,
    cells_at_once: int | None,
    date_order: DateOrder | None = None,
    *,
    expected: Collection[str] = (),
    named: Collection[str] = (),
    sheet: str | None = None,
    other_sheet: str | None = None,
    raw: bool = False,
) -> Generator[Table, None, None]:
    """Read a file of any supported format, and yield its rows in consecutive chunks.

    Parameters
    ----------
    path
        A file, a pipe, a folder of Parquet files, or `STANDARD_STREAM` for standard input.
    cells_at_once
        About how many cells each chunk holds. None gives the whole file as one chunk.
    date_order
        What comes first in a date such as 01/02/03. With None, the first chunk whose dates prove
        an order sets it for itself and the later chunks.
    expected
        Names of columns that the file should have, which help to find its separator and header.
    named
        Other columns that the user named. A nested object or a reference's tag that is named, here
        or in `expected`, is a column.
    sheet
        The sheet of a workbook to read. With None, the first visible sheet with data is read.
    other_sheet
        A sheet to pass over when `sheet` is None, unless it is the only visible one.
    raw
        Whether to keep the apostrophes that guard a CSV file's cells against running as formulas.

    Yields
    ------
    Table
        The next chunk. There is always a first chunk, though it may have no rows.
    """
    source = "standard input" if path == STANDARD_STREAM else str(path)
    if path != STANDARD_STREAM and not path.exists():
        raise InputError(f"{path} does not exist. Check the name and the folder.")
    try:
        _record_permissions(path)
        with _ensure_on_disk(path) as disk_path:
            request = Request(
                disk_path,
                source,
                cells_at_once,
                expected_columns=expected,
                named_columns=named,
                sheet=sheet,
                other_sheet=other_sheet,
                raw=raw,
            )
            for table in _choose_reader(request).read(request):
                if not date_order:
                    date_order = infer_table_date_order(table)
                yield replace(table.check_limits(), date_order=date_order)
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"{source} cannot be read: {reason}.") from error


def _record_permissions(path: Path) -> None:
    """Record who may read the input `path`, so that outputs can be kept just as private.

    The path "-" stands for standard input.
    """
    if path != STANDARD_STREAM:
        record_input(path)
        return
    with suppress(OSError):  # Standard input need not have a descriptor.
        record_input(sys.stdin.fileno())


@contextmanager
def _ensure_on_disk(path: Path) -> Iterator[Path]:
    """Yield `path` if it is a file or a folder, and otherwise a temporary copy of its stream.

    Readers go through a file more than once, which a pipe or standard input does not allow.
    """
    if path != STANDARD_STREAM and (path.is_file() or path.is_dir()):
        yield path
        return
    with tempfile.TemporaryDirectory(prefix="nearshot-") as scratch:
        with nullcontext(sys.stdin.buffer) if path == STANDARD_STREAM else path.open("rb") as pipe:
            copy = _copy_stream(pipe, Path(scratch), path.name)
        yield copy


def _copy_stream(stream: BinaryIO, folder: Path, name: str) -> Path:
    """Copy `stream` to a file called `name` in `folder`, and return the file's path.

    If the data is compressed, the file is called input.gz, input.bz2 or input.xz instead, so that
    it is decompressed when it is read.
    """
    first_bytes = stream.read(_COMPRESSION_SIGNATURE_BYTES)
    copy = folder / name
    for suffix, signature in _COMPRESSION_SIGNATURES.items():
        if re.match(signature, first_bytes):
            copy = folder / f"input{suffix}"
            break
    with copy.open("wb") as file:
        file.write(first_bytes)
        shutil.copyfileobj(stream, file)
    return copy


def _choose_reader(request: Request) -> ModuleType:
    """Return the format module that reads the requested file, or raise `InputError` if none does.

    The file's start decides if it can, since many a file named .xls is really text. Otherwise its
    suffix does, and an unknown suffix means delimited text. A folder is read as Parquet.
    """
    if request.path.is_dir():
        return parquet
    with request.open() as file:
        first_bytes = file.read(_FORMAT_SAMPLE_BYTES)
    text = peek_text(request)
    refuse_unread_format(request, first_bytes, text)
    for signature, reader in _READERS_BY_SIGNATURE.items():
        if first_bytes.startswith(signature):
            return reader
    reader = _READERS.get(request.suffix, delimited)
    json_start = _JSON_START.match(text)
    if reader in (delimited, json_lines) and json_start:
        return json_array if json_start[1] else json_lines
    if reader is not delimited:
        return reader
    if find_dialect(text):
        return references
    if request.suffix not in (".txt", ".md") or delimited.is_table(text, request.expected_columns):
        return delimited
    if request.suffix == ".md":
        raise InputError(
            f"{request.source} is a Markdown document with no table. To answer documents, pass the "
            "folder that holds them."
        )
    return text_lines


def check_output_format(path: Path) -> None:
    """Raise `InputError` unless the suffix of `path` names a format that can be written."""
    if path.suffix.lower() not in WRITERS:
        raise InputError(f"{path}: the output's name must end in one of {', '.join(WRITERS)}.")


def write_table(
    frames: Iterable[pl.DataFrame],
    path: Path,
    *,
    raw: bool = False,
    origin: Origin = _DEFAULT_ORIGIN,
) -> None:
    """Write `frames`, the chunks of a table, to `path` atomically, in its suffix's format.

    `origin` describes the file that the rows came from, whose column titles a CSV, TSV or xlsx
    output keeps. CSV also keeps a ";" or "|" separator, xlsx the sheet's name, JSON and Parquet
    the nesting, and RIS the references' tags. Unless `raw`, a
    CSV or TSV cell that a spreadsheet would run as a formula gets a leading apostrophe.
    """
    check_output_format(path)
    writer = WRITERS[path.suffix.lower()]
    request = Request(path, str(path), raw=raw, origin=origin)
    with open_atomic(path) as file:
        writer.write(frames, file, request)
