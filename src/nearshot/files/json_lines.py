"""Reading and writing JSON Lines files, which have one object on each line."""

from collections.abc import Iterable, Iterator
from typing import BinaryIO

import polars as pl

from nearshot.data.nesting import find_paths
from nearshot.data.table import Table
from nearshot.errors import InputError
from nearshot.files.format import Request
from nearshot.files.json_records import (
    Row,
    build_tables,
    parse_json,
    to_json_lines,
)
from nearshot.files.other_lines import read_filled_lines
from nearshot.files.text_files import TextFile
from nearshot.notices import collect_notices


def read(request: Request) -> Iterator[Table]:
    """Return an iterator over chunks of the rows of a JSON Lines file.

    Any line may add a column, so the file is parsed twice: for the names, and then for the rows.
    """
    file = TextFile(request)
    with collect_notices():  # The second pass gives them.
        rows = (row for _, row in _read_rows(file))
        paths = find_paths(rows, request.wanted_columns, request.source)
    if not paths:
        raise InputError(f"{request.source} is empty. It needs one JSON object on each line.")
    return build_tables(_read_rows(file), paths, request, unit="line")


def _read_rows(file: TextFile) -> Iterator[tuple[int, Row]]:
    """Yield (line number, parsed JSON object) for each line of `file` that is data."""
    with file.open() as stream:
        for line, text in read_filled_lines(stream, file.source):
            yield line, _parse_row(text, f"{file.source}: line {line}")


def _parse_row(text: str, place: str) -> Row:
    """Parse the line `text` as a JSON object, or raise an `InputError` that calls it `place`."""
    try:
        row = parse_json(text, place)
    except InputError:  # It is a `ValueError` too, but has its message already.
        raise
    except ValueError:
        row = None
    if not isinstance(row, dict):
        raise InputError(f'{place} is not one JSON object, such as {{"text": "…", "label": "…"}}.')
    return row


def write(frames: Iterable[pl.DataFrame], file: BinaryIO, request: Request) -> None:
    """Write chunks of rows to `file` as JSON Lines, with a row's object on each line.

    `request` describes the file that the rows came from, whose nesting is kept.
    """
    for frame in frames:
        file.writelines(line + b"\n" for line in to_json_lines(frame, request.origin))
