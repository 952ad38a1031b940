"""JSON Lines files: one object on each line."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import accumulate
from typing import Any, BinaryIO

import polars as pl

from nearshot.data import limits
from nearshot.data.table import Table, refuse_repeats
from nearshot.errors import InputError
from nearshot.files.format import Request, without_bytes
from nearshot.files.grid import Record, tables_under
from nearshot.files.text_files import TextFile

_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]++|\\.)*+"?|([\[\]{}])')


def read(request: Request) -> Iterator[Table]:
    """It is read twice: for the columns' names, which any line may add to, then for the rows."""
    path, cells_at_once = request.path, request.cells_at_once
    file, names = TextFile(path), dict[str, None]()
    for _, row in _rows(file):
        names |= dict.fromkeys(row)
        limits.COLUMNS.check(len(names), path)
    if not names:
        raise InputError(f"{path} is empty. It needs one JSON object on each line.")
    objects: dict[int, dict[str, Any]] = {}

    def records() -> Iterator[Record]:
        for line, row in _rows(file):
            objects[line] = row
            yield Record(line, [_as_cell(row.get(name)) for name in names])

    for table in tables_under(Record(1, list(names)), records(), str(path), cells_at_once):
        yield replace(table, objects=objects.copy())
        objects.clear()


def _as_cell(value: Any) -> Any:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else value


def _rows(file: TextFile) -> Iterator[tuple[int, dict[str, Any]]]:
    with file.open() as stream:
        for line, content in enumerate(stream, 1):
            if content.strip():
                yield line, _row(content, f"{file.path}: line {line}")


def _row(content: str, place: str) -> dict[str, Any]:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        refuse_repeats([name for name, _ in pairs], place)
        return dict(pairs)

    if content.count("{") + content.count("[") > limits.JSON_DEPTH.most:
        brackets = filter(None, (match[1] for match in _STRING_OR_BRACKET.finditer(content)))
        for depth in accumulate(1 if bracket in "[{" else -1 for bracket in brackets):
            limits.JSON_DEPTH.check(depth, place)
    try:
        row = json.loads(content, object_pairs_hook=without_repeats)
        if "\\u" in content:
            json.dumps(row, ensure_ascii=False).encode()  # Fails on half of a surrogate pair.
    except InputError:
        raise
    except ValueError:
        row = None
    if not isinstance(row, dict):
        raise InputError(f'{place} is not one JSON object, such as {{"text": "…", "label": "…"}}.')
    return row


def write(frames: Iterable[pl.DataFrame], file: BinaryIO, request: Request) -> None:
    for frame in frames:
        if pl.Object in frame.dtypes:
            rows = (json.dumps(row, ensure_ascii=False, default=str) for row in frame.to_dicts())
            file.writelines(f"{row}\n".encode() for row in rows)
        else:
            file.write(without_bytes(frame).write_ndjson().encode())
