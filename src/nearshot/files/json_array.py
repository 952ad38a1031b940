"""Reading and writing JSON files that hold a table as one document.

The usual layout, and the one that is written, is an array of objects. It may be wrapped in another
object, and the other layouts that pandas writes are read too.
"""

import codecs
import io
import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any, BinaryIO

import polars as pl

from nearshot.data import limits
from nearshot.data.nesting import find_paths
from nearshot.data.table import Table
from nearshot.errors import InputError
from nearshot.files import json_lines
from nearshot.files.format import Request
from nearshot.files.json_records import (
    Row,
    build_tables,
    parse_json,
    to_json_lines,
)
from nearshot.files.other_lines import read_filled_lines
from nearshot.files.text_files import TextFile

_JSON_LINES_START = re.compile(rb"\s*(?:```\w*\s*)?\{[^\r\n]*\}\s*[\r\n]\s*\{")
"""A whole object on the first line, and the start of another on the next."""
_JSON_LINES_SAMPLE_BYTES = 2**22


def read(request: Request) -> Iterator[Table]:
    """Parse a .json file, and return an iterator over chunks of its rows.

    A file that turns out to be JSON Lines is read as that.
    """
    with request.open() as file:
        sample = file.read(_JSON_LINES_SAMPLE_BYTES).removeprefix(codecs.BOM_UTF8)
    if _JSON_LINES_START.match(sample):
        return json_lines.read(request)

    with TextFile(request, limits.JSON_BYTES, "Save it as JSON Lines.").open() as stream:
        try:
            text = stream.read()
            if text.lstrip().startswith("```"):
                lines = read_filled_lines(io.StringIO(text), request.source)
                text = "\n".join(line for _, line in lines)
            document = parse_json(text, request.source)
            rows = _extract_rows(document, request.expected_columns)
        except InputError:  # It is a `ValueError` too, but has its message already.
            raise
        except ValueError as error:
            raise InputError(f"{request.source} is not valid JSON: {error}.") from error

    # An empty array cannot name its columns.
    samples = [dict.fromkeys(request.expected_columns)] if document == [] else rows
    paths = find_paths(samples, request.wanted_columns, request.source)
    if not paths:
        raise InputError(f'{request.source} holds no records, such as [{{"text": "…"}}, …].')
    return build_tables(enumerate(rows, 1), paths, request, unit="record")


def _extract_rows(document: Any, expected_columns: Collection[str]) -> list[Row]:
    """Return the table in a parsed JSON `document` as one dict for each row, or [] if it has none.

    The table may be a list of objects, alone or inside objects, a dict of columns, or pandas'
    "split", "index" or "columns" layout. An object with several lists of objects gives the one
    called "data", or else []. Any other object is a single row. Raise `ValueError` if lists that
    should line up have different lengths. An object that has one of the `expected_columns` is not
    searched for a list deep inside it.
    """
    # [{"a": 1}, {"a": 2}]
    if not isinstance(document, dict):
        return document if _is_list_of(dict, document) else []
    values = list(document.values())

    # {"count": 2, "results": [{"a": 1}, {"a": 2}]}
    row_lists = [value for value in values if _is_list_of(dict, value)]
    if row_lists:
        if document.get("data") in row_lists:
            return document["data"]
        return row_lists[0] if len(row_lists) == 1 else []

    # {"took": 3, "hits": {"total": 2, "hits": [{"a": 1}, {"a": 2}]}}
    inner_lists = _find_inner_row_lists(document)
    if len(inner_lists) == 1 and document.keys().isdisjoint(expected_columns):
        return inner_lists[0]

    # {"columns": ["a"], "data": [[1], [2]]}, which is pandas' "split" layout.
    if _is_list_of(str, document.get("columns")) and _is_list_of(list, document.get("data")):
        return [dict(zip(document["columns"], row, strict=True)) for row in document["data"]]

    # {"a": [1, 2]}
    if _is_list_of(list, values):
        return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]

    # {"a": 1}, which is a single row.
    if not _is_list_of(dict, values):
        return [document]

    # {"0": {"a": 1}, "1": {"a": 2}}, which is pandas' "index" layout.
    if all(key.isdigit() for key in document) and not all(key.isdigit() for key in values[0]):
        return values

    # {"a": {"0": 1, "1": 2}}, which is pandas' "columns" layout.
    row_keys = dict.fromkeys(key for column in values for key in column)
    return [{name: column.get(key) for name, column in document.items()} for key in row_keys]


def _find_inner_row_lists(document: dict[str, Any]) -> list[list[Row]]:
    """Return each list of several objects that lies in `document`, or in an object within it."""
    found = []
    for key, value in document.items():
        if key.isdigit():  # It is a row's number, and not a wrapper.
            continue
        if isinstance(value, dict):
            found += _find_inner_row_lists(value)
        elif _is_list_of(dict, value) and len(value) > 1:
            found.append(value)
    return found


def _is_list_of(item_type: type, value: object) -> bool:
    """Return whether `value` is a list that is not empty and holds only `item_type` instances."""
    if not isinstance(value, list) or not value:
        return False
    return all(isinstance(item, item_type) for item in value)


def write(frames: Iterable[pl.DataFrame], file: BinaryIO, request: Request) -> None:
    """Write chunks of rows to `file` as one JSON array, with a row's object on each line.

    `request` describes the file that the rows came from, whose nesting is kept.
    """
    file.write(b"[")
    separator = b"\n"
    for frame in frames:
        for line in to_json_lines(frame, request.origin):
            file.write(separator + line)
            separator = b",\n"
    file.write(b"\n]\n")
