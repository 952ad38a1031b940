"""Converting between JSON objects and the rows of a table, for JSON arrays and JSON Lines alike."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import polars as pl

from nearshot.data import limits
from nearshot.data.cells import VerbatimFloat, to_json_text
from nearshot.data.nesting import (
    Absent,
    FieldPath,
    join_path,
    locate_columns,
    nest_row,
    nest_structs,
    read_field,
)
from nearshot.data.table import Origin, Table, check_distinct_names
from nearshot.files.format import Request, encode_binary_columns
from nearshot.files.grid import Record, TableBuilder

Row = dict[str, Any]
"""A parsed JSON object, with a value for each column."""

_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]++|\\.)*+"?|([\[\]{}])')
"""A JSON string, or a bracket in group 1. Matching whole strings skips the brackets inside them."""


def parse_json(content: str, place: str) -> Any:
    """Parse the JSON text `content`, with each float as a `VerbatimFloat`, which keeps its digits.

    Raise an `InputError` that names the text as `place` if it nests too deeply or an object repeats
    a key. Invalid JSON raises the usual `ValueError`.
    """

    def build_object(pairs: list[tuple[str, Any]]) -> Row:
        """Return a JSON object's (key, value) pairs as a dict, or raise if a key is repeated."""
        row = dict(pairs)
        if len(row) < len(pairs):
            check_distinct_names([key for key, _ in pairs], place)
        return row

    _check_depth(content, place)
    return json.loads(content, object_pairs_hook=build_object, parse_float=VerbatimFloat)


def _check_depth(content: str, place: str) -> None:
    """Raise an `InputError` about `place` if the JSON text `content` nests past the limit."""
    if content.count("{") + content.count("[") <= limits.JSON_DEPTH.maximum:
        return
    depth = 0
    for match in _STRING_OR_BRACKET.finditer(content):
        bracket = match[1]
        if bracket:
            depth += 1 if bracket in "[{" else -1
            limits.JSON_DEPTH.check(depth, place)


def build_tables(
    numbered_rows: Iterable[tuple[int, Row]], paths: list[FieldPath], request: Request, unit: str
) -> Iterator[Table]:
    """Yield JSON objects as consecutive tables, with a column for the field at each of `paths`.

    `numbered_rows` holds (number, object) pairs, and `unit` is what messages call that number:
    "line" or "record". `request` gives the file's name and the size of a chunk. Each table also
    keeps the original values, so that an output can write them back unchanged.
    """
    builder = TableBuilder(Record(1, list(map(join_path, paths))), request, Origin(row_noun=unit))
    path_by_name = dict(zip(builder.names, paths, strict=False))  # A last key may be blank.
    nested_paths = {name: path for name, path in path_by_name.items() if len(path) > 1}
    if nested_paths:  # A key with a dot in its own name must not pass for a nested field.
        nested_paths = {name: path for name, path in path_by_name.items() if "." in name}
    chunk_objects: dict[int, Row] = {}

    def generate_records() -> Iterator[Record]:
        """Yield each JSON object as a numbered row, with a cell for each column.

        Its values are put in `chunk_objects`, to be attached to the table that is being built.
        """
        for number, row in numbered_rows:
            values = [read_field(row, path) for path in paths]
            chunk_objects[number] = dict(zip(builder.names, values, strict=False))
            yield Record(number, list(map(json_to_cell, values)))

    for table in builder.build_chunks(generate_records()):
        origin = replace(table.origin, paths=nested_paths)
        yield replace(table, objects=chunk_objects.copy(), origin=origin)
        chunk_objects.clear()


def json_to_cell(value: Any) -> Any:
    """Convert a parsed JSON value to a table's cell: arrays and objects become JSON text.

    A `VerbatimFloat` (a float that remembers its digits in the file) becomes a plain float, and an
    `Absent` field None. Any other value is returned unchanged.
    """
    if isinstance(value, Absent):
        return None
    if isinstance(value, VerbatimFloat):
        return float(value)
    if isinstance(value, list | dict):
        return to_json_text(value)
    return value


def to_json_lines(frame: pl.DataFrame, origin: Origin) -> list[bytes]:
    """Return each row of `frame` as a JSON object in UTF-8, with no line break.

    Columns that were nested in the file that `origin` describes are nested again. Decimals, and
    numbers that were read from JSON, keep their digits. A lone surrogate (half of an emoji) is
    written as the escape that it was read from.
    """
    frame = encode_binary_columns(frame)
    if pl.Object not in frame.dtypes and pl.Decimal not in frame.dtypes:
        return nest_structs(frame, origin.paths).write_ndjson().encode().splitlines()
    rows = frame.with_columns(pl.selectors.float().fill_nan(None)).iter_rows(named=True)
    if origin.paths:
        paths = locate_columns(frame.columns, origin.paths)
        rows = (nest_row(row, paths) for row in rows)
    return [to_json_text(row).encode(errors="backslashreplace") for row in rows]
