"""The one way in and out for tables. A format is a module with `read`, `write`, or both."""

import lzma
import re
import shutil
import sys
import tempfile
import zlib
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any

import polars as pl

from nearshot.data.dates import order_shown
from nearshot.data.table import DateOrder, Table
from nearshot.errors import InputError
from nearshot.files import (
    csv_output,
    delimited,
    json_array,
    json_lines,
    parquet,
    workbooks,
    xlsx_output,
)
from nearshot.files.atomic import replacing
from nearshot.files.format import Request
from nearshot.files.privacy import note_input

STANDARD = Path("-")
"""Standard input, or output."""
WRITERS = {
    ".csv": csv_output,
    ".tsv": csv_output,
    ".xlsx": xlsx_output,
    ".parquet": parquet,
    ".jsonl": json_lines,
    ".json": json_array,
}
_READERS = {
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".ods"), workbooks),
    **dict.fromkeys((".jsonl", ".ndjson"), json_lines),
    ".json": json_array,
    ".parquet": parquet,
}
_SIGNATURES = {b"PAR1\x15": parquet, workbooks.ZIP: workbooks, workbooks.COMPOUND: workbooks}
_PACKED = {".gz": rb"\x1f\x8b", ".bz2": rb"(?s)BZh.1AY&SY", ".xz": rb"\xfd7zXZ"}
_JSON = re.compile(rb'(?:\xef\xbb\xbf)?\s*(?:\[\s*)?\{\s*"')
_MARKUP = re.compile(
    rb"(?:\xef\xbb\xbf)?\s*<(?:\?xml|!doctype|html|table|head|meta)", re.IGNORECASE
)


def read_chunks(
    path: Path, cells_at_once: int | None, date_order: DateOrder | None = None, **options: Any
) -> Generator[Table, None, None]:
    """A stretch of rows at a time. There is always a first, though it may be empty."""
    source = "standard input" if path == STANDARD else str(path)
    if path != STANDARD and not path.exists():
        raise InputError(f"{path} does not exist. Check the name and the folder.")
    try:
        _note_source(path)
        with _on_disk(path) as file:
            request = Request(file, source, cells_at_once, **options)
            for table in _reader(request).read(request):
                date_order = date_order or order_shown(table)
                yield replace(table.within_limits(), date_order=date_order)
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"{source} cannot be read: {reason}.") from error


def _note_source(path: Path) -> None:
    if path != STANDARD:
        note_input(path)
        return
    with suppress(OSError):  # Standard input need not have a descriptor.
        note_input(sys.stdin.fileno())


@contextmanager
def _on_disk(path: Path) -> Iterator[Path]:
    """Readers go through a file more than once, so a pipe is copied."""
    if path != STANDARD and (path.is_file() or path.is_dir()):
        yield path
        return
    with tempfile.TemporaryDirectory(prefix="nearshot-") as scratch:
        with nullcontext(sys.stdin.buffer) if path == STANDARD else path.open("rb") as pipe:
            start = pipe.read(10)
            packed = (f"input{suffix}" for suffix, mark in _PACKED.items() if re.match(mark, start))
            copy = Path(scratch, next(packed, path.name))
            with copy.open("wb") as file:
                file.write(start)
                shutil.copyfileobj(pipe, file)
        yield copy


def _reader(request: Request) -> ModuleType:
    """By its first bytes if they tell, since many an .xls is text, and then by its name."""
    if request.path.is_dir():
        return parquet
    with request.open() as file:
        start = file.read(1024)
    if request.suffix in (".numbers", ".zip") or _MARKUP.match(start):
        kind = "an archive" if request.suffix == ".zip" else "of a kind that is not read"
        raise InputError(f"{request.source} is {kind}. Save its table as xlsx or CSV.")
    signed = (reader for mark, reader in _SIGNATURES.items() if start.startswith(mark))
    reader = next(signed, None) or _READERS.get(request.suffix, delimited)
    is_array = start.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"[")
    if reader in (delimited, json_lines) and _JSON.match(start):
        return json_array if is_array else json_lines
    return reader


def check_format(path: Path) -> None:
    if path.suffix.lower() not in WRITERS:
        raise InputError(f"{path}: the output's name must end in one of {', '.join(WRITERS)}.")


def write_table(frames: Iterable[pl.DataFrame], path: Path, **options: Any) -> None:
    check_format(path)
    with replacing(path) as file:
        WRITERS[path.suffix.lower()].write(frames, file, Request(path, str(path), **options))
