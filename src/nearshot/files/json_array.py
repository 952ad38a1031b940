"""JSON files that hold a table: an array of records, bare or wrapped, or pandas' other layouts."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO

import polars as pl

from nearshot.data.table import Table
from nearshot.errors import InputError
from nearshot.files import json_lines
from nearshot.files.format import Request
from nearshot.files.json_records import Row, as_lines, names_in, parse, tables
from nearshot.files.text_files import TextFile

_LINES = re.compile(rb"\s*\{[^\r\n]*\}\s*[\r\n]\s*\{")


def read(request: Request) -> Iterator[Table]:
    with request.open() as file:
        if _LINES.match(file.read(2**22).removeprefix(b"\xef\xbb\xbf")):
            return json_lines.read(request)
    with TextFile(request, by_lines=False).open() as stream:
        try:
            rows = _records(document := parse(stream.read(), request.source))
        except InputError:
            raise
        except ValueError as error:
            raise InputError(f"{request.source} is not valid JSON: {error}.") from error
    # An empty array cannot name its columns.
    if not (names := list(request.expected) if document == [] else names_in(rows, request.source)):
        raise InputError(f'{request.source} holds no records, such as [{{"text": "…"}}, …].')
    return tables(enumerate(rows, 1), names, request, "record")


def _records(document: Any) -> list[Row]:
    if not isinstance(document, dict):
        return document if _all_are(dict, document) else []
    parts = list(document.values())
    if wrapped := [part for part in parts if _all_are(dict, part)]:
        wrapped = [document["data"]] if document.get("data") in wrapped else wrapped
        return wrapped[0] if len(wrapped) == 1 else []
    if _all_are(str, names := document.get("columns")) and _all_are(list, document.get("data")):
        return [dict(zip(names, row, strict=True)) for row in document["data"]]  # type: ignore[arg-type]
    if _all_are(list, parts):
        return [dict(zip(document, row, strict=True)) for row in zip(*parts, strict=True)]
    if not _all_are(dict, parts):
        return [document]
    if all(name.isdigit() for name in document) and not all(key.isdigit() for key in parts[0]):
        return parts
    labels = dict.fromkeys(label for part in parts for label in part)
    return [{name: part.get(label) for name, part in document.items()} for label in labels]


def _all_are(kind: type, items: Any) -> bool:
    return isinstance(items, list) and bool(items) and all(isinstance(one, kind) for one in items)


def write(frames: Iterable[pl.DataFrame], file: BinaryIO, request: Request) -> None:
    lines = (line for frame in frames for line in as_lines(frame))
    file.write(b"[")
    file.writelines(b"," * bool(number) + b"\n" + line for number, line in enumerate(lines))
    file.write(b"\n]\n")
