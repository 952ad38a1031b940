"""The one way in for tables, whatever their format."""

import json
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from nearshot.errors import InputError, notify
from nearshot.files.delimited import decode, read_delimited
from nearshot.files.grid import Record, refuse_repeats, table_from_records
from nearshot.files.table import Table, column_from_cells
from nearshot.wording import listing, quote, suggestion


def read_table(
    path: Path, *, expected: Collection[str] = (), sheet: str | None = None, raw: bool = False
) -> Table:
    """Read every record. `expected` column names help to find the separator and the header."""
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the name and the folder.")
    try:
        match path.suffix.lower():
            case ".xlsx" | ".xlsm" | ".xls" | ".ods":
                return _read_workbook(path, expected, sheet)
            case ".parquet":
                return _read_parquet(path)
            case ".jsonl" | ".ndjson":
                return _read_json_lines(path)
            case _:
                return read_delimited(path, expected, raw)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror or error}.") from error


def _read_workbook(path: Path, expected: Collection[str], sheet: str | None) -> Table:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with CalamineWorkbook.from_path(path) as book:
            names = book.sheet_names
            if sheet is not None and sheet not in names:
                raise InputError(f"{path} has no sheet {quote(sheet)}. {suggestion(sheet, names)}")
            for name in names if sheet is None else [sheet]:
                if rows := book.get_sheet_by_name(name).to_python(skip_empty_area=False):
                    break
    except CalamineError as error:
        raise InputError(f"{path} is not a readable workbook ({error}). Save it again.") from error
    if sheet is None and len(names) > 1:
        notify(f"{path}: reading sheet {quote(name)} of {listing(names)}; --sheet picks another.")
    records = [Record(line, list(map(_whole, row))) for line, row in enumerate(rows, 1)]
    return table_from_records(records, str(path), expected)


def _whole(cell: Any) -> Any:
    """Workbooks hold every number as a float."""
    return (
        int(cell) if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53 else cell
    )


def _read_parquet(path: Path) -> Table:
    try:
        with path.open("rb") as file:
            frame = pl.read_parquet(file)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise InputError(f"{path} is not a readable Parquet file. Export it again.") from error
    return Table(frame, source=str(path), lines=np.arange(1, frame.height + 1))


def _read_json_lines(path: Path) -> Table:
    rows: dict[int, dict[str, Any]] = {}
    for line, content in enumerate(decode(path).split("\n"), 1):
        if content.strip():
            rows[line] = _json_row(content, f"{path}: line {line}")
    if not rows:
        raise InputError(f"{path} is empty. It needs one JSON object on each line.")
    names = dict.fromkeys(name for row in rows.values() for name in row)
    columns = [column_from_cells(name, [row.get(name) for row in rows.values()]) for name in names]
    return Table(pl.DataFrame(columns), source=str(path), lines=np.array(list(rows)))


def _json_row(content: str, place: str) -> dict[str, Any]:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        refuse_repeats([name for name, _ in pairs], place)
        return dict(pairs)

    try:
        row = json.loads(content, object_pairs_hook=without_repeats)
        json.dumps(row, ensure_ascii=False).encode()  # Fails on half of a surrogate pair.
    except InputError:
        raise
    except (ValueError, RecursionError):
        row = None
    if not isinstance(row, dict):
        raise InputError(f'{place} is not one JSON object, such as {{"text": "…", "label": "…"}}.')
    return {
        name: json.dumps(cell, ensure_ascii=False) if isinstance(cell, list | dict) else cell
        for name, cell in row.items()
    }
