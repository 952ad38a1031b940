"""JSON Lines files: one object on each line."""

from collections.abc import Iterable, Iterator
from typing import BinaryIO

import polars as pl

from nearshot.data.table import Table
from nearshot.errors import InputError
from nearshot.files.format import Request
from nearshot.files.json_records import Row, as_lines, names_in, parse, tables
from nearshot.files.text_files import TextFile


def read(request: Request) -> Iterator[Table]:
    """It is read twice: for the columns' names, then for the rows."""
    file = TextFile(request)
    if not (names := names_in((row for _, row in _rows(file)), request.source)):
        raise InputError(f"{request.source} is empty. It needs one JSON object on each line.")
    return tables(_rows(file), names, request, "line")


def _rows(file: TextFile) -> Iterator[tuple[int, Row]]:
    with file.open() as stream:
        for line, content in enumerate(stream, 1):
            if content.strip():
                yield line, _row(content, f"{file.source}: line {line}")


def _row(content: str, place: str) -> Row:
    try:
        row = parse(content, place)
    except InputError:
        raise
    except ValueError:
        row = None
    if not isinstance(row, dict):
        raise InputError(f'{place} is not one JSON object, such as {{"text": "…", "label": "…"}}.')
    return row


def write(frames: Iterable[pl.DataFrame], file: BinaryIO, request: Request) -> None:
    file.writelines(line + b"\n" for frame in frames for line in as_lines(frame))
