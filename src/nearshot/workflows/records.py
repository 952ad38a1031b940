"""Turning the JSON records of a request to the service into a table of queries."""

import base64
import io
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from nearshot.core.cancellation import check_cancelled
from nearshot.data.cells import column_from_cells, fold_case
from nearshot.data.images import image_table, open_image
from nearshot.data.nesting import find_field
from nearshot.data.table import Table
from nearshot.errors import InputError
from nearshot.files.json_records import json_to_cell
from nearshot.wording import quote

Record = Mapping[str, Any]
"""One row of a request: each column's JSON value, by the column's name."""


def records_to_table(records: Sequence[Record], columns: Sequence[str]) -> Table:
    """Return a table with these `columns`, and a row for each record.

    A record that lacks a column raises an `InputError`. With no `columns`, the table has one
    placeholder column of zeros.
    """
    rows = extract_cells(records, columns)
    series = [
        column_from_cells(name, [cells[index] for cells in rows])
        for index, name in enumerate(columns)
    ]
    if not series:  # A frame with no columns cannot have rows.
        series = [column_from_cells("", [0] * len(records))]
    return Table(pl.DataFrame(series)).check_limits()


def records_to_image_table(records: Sequence[Record], column: str) -> Table:
    """Return a table of the images that the records hold in base64, under the key `column`.

    Raise an `InputError` if one is not an image file within the limits.
    """
    files = []
    for row, (cell,) in enumerate(extract_cells(records, [column])):
        check_cancelled()
        file = decode_base64_file(cell)
        try:
            open_image(file)
        except InputError as error:
            problem = f"rows[{row}].{column} must be an image file within the limits, in base64."
            raise InputError(problem) from error
        files.append(file)
    return image_table(files)


def extract_cells(records: Sequence[Record], columns: Sequence[str]) -> list[list[Any]]:
    """Return a list for each record, of its cells in these `columns`. A missing key is an error.

    A key may differ from a column's name in case and spacing, if it is the only one that does.
    """
    return [_extract_record_cells(record, columns, row) for row, record in enumerate(records)]


def decode_base64_file(cell: Any) -> io.BytesIO:
    """Return the file that a cell holds in base64, or an empty file if it holds anything else."""
    try:
        return io.BytesIO(base64.b64decode(cell, validate=True))
    except (TypeError, ValueError):
        return io.BytesIO()


def _extract_record_cells(record: Record, columns: Sequence[str], row: int) -> list[Any]:
    """Return one record's cell for each of the `columns`, or raise an `InputError` about `row`.

    `row` is the record's position in the request. If no key equals a column's name, a key that
    differs from it only in case and spacing is used, provided that there is just one. A name such
    as "user.login" may also be a nested field.
    """
    check_cancelled()
    keys_by_folded_key = defaultdict(list)
    if not all(name in record for name in columns):
        for key in record:
            keys_by_folded_key[fold_case(key)].append(key)
    cells = []
    for name in columns:
        keys = [name] if name in record else keys_by_folded_key[fold_case(name)]
        values = [record[key] for key in keys] or find_field(record, name)
        if len(values) != 1:
            raise InputError(f"rows[{row}] has no {quote(name)}. If it is empty, send null.")
        cells.append(json_to_cell(values[0]))
    return cells
