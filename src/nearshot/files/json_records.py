"""What JSON arrays and JSON Lines share: from objects to tables, and back."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import accumulate
from typing import Any

import polars as pl

from nearshot.data import limits
from nearshot.data.cells import Written, json_text
from nearshot.data.table import Origin, Table, refuse_repeats
from nearshot.files.format import Request, without_bytes
from nearshot.files.grid import Grid, Record

Row = dict[str, Any]
_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]++|\\.)*+"?|([\[\]{}])')


def parse(content: str, place: str) -> Any:
    def without_repeats(pairs: list[tuple[str, Any]]) -> Row:
        if len(row := dict(pairs)) < len(pairs):
            refuse_repeats([name for name, _ in pairs], place)
        return row

    if content.count("{") + content.count("[") > limits.JSON_DEPTH.most:
        brackets = filter(None, (match[1] for match in _STRING_OR_BRACKET.finditer(content)))
        for depth in accumulate(1 if bracket in "[{" else -1 for bracket in brackets):
            limits.JSON_DEPTH.check(depth, place)
    return json.loads(content, object_pairs_hook=without_repeats, parse_float=Written)


def names_in(rows: Iterable[Row], source: str) -> list[str]:
    """Any row may add to them."""
    names: dict[str, None] = {}
    for row in rows:
        names |= dict.fromkeys(row)
        limits.COLUMNS.check(len(names), source)
    return list(names)


def tables(
    rows: Iterable[tuple[int, Row]], names: list[str], request: Request, unit: str
) -> Iterator[Table]:
    objects: dict[int, Row] = {}

    def records() -> Iterator[Record]:
        for line, row in rows:
            objects[line] = row
            yield Record(line, [as_cell(row.get(name)) for name in names])

    for table in Grid(Record(1, names), request, Origin(unit=unit)).tables(records()):
        yield replace(table, objects=objects.copy())
        objects.clear()


def as_cell(value: Any) -> Any:
    if isinstance(value, Written):
        return float(value)
    return json_text(value) if isinstance(value, list | dict) else value


def as_lines(frame: pl.DataFrame) -> list[bytes]:
    """One object for each row. Half of an emoji goes back as the escape that it came as."""
    frame = without_bytes(frame)
    if pl.Object not in frame.dtypes and pl.Decimal not in frame.dtypes:
        return frame.write_ndjson().encode().splitlines()
    rows = frame.with_columns(pl.selectors.float().fill_nan(None)).to_dicts()
    return [json_text(row).encode(errors="backslashreplace") for row in rows]
