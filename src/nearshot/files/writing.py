"""Writing tables, a stretch of rows at a time, in the format that the file's extension names."""

import datetime
import io
import json
import math
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import polars as pl

from nearshot.errors import InputError
from nearshot.files.atomic import replacing
from nearshot.files.formulas import guard, guard_column
from nearshot.wording import quote

_FORMATS = (".csv", ".tsv", ".xlsx", ".parquet", ".jsonl")
_SHEET_ROWS, _SHEET_COLUMNS, _SHEET_CELL_LENGTH = 1_048_575, 16_384, 32_767


def check_format(path: Path) -> None:
    if path.suffix.lower() not in _FORMATS:
        raise InputError(f"{path}: the output's name must end in one of {', '.join(_FORMATS)}.")


def write_table(frames: Iterable[pl.DataFrame], path: Path, *, raw: bool = False) -> None:
    check_format(path)
    with replacing(path) as file:
        match path.suffix.lower():
            case ".xlsx":
                _write_workbook(frames, file)
            case ".parquet":
                _write_parquet(frames, file, path.parent)
            case ".jsonl":
                for frame in frames:
                    file.write(_as_json_lines(frame).encode())
            case suffix:
                for text in as_delimited(
                    frames, "\t" if suffix == ".tsv" else ",", guarded=not raw
                ):
                    file.write(text.encode())


def as_delimited(
    frames: Iterable[pl.DataFrame], separator: str = ",", *, guarded: bool = False
) -> Iterator[str]:
    for number, frame in enumerate(frames):
        columns = [_flat(column) for column in _without_bytes(frame)]
        if guarded:
            columns = [guard_column(column).alias(guard(column.name)) for column in columns]
        yield pl.DataFrame(columns).write_csv(separator=separator, include_header=not number)


def _as_json_lines(frame: pl.DataFrame) -> str:
    if pl.Object not in frame.dtypes:
        return _without_bytes(frame).write_ndjson()
    rows = frame.iter_rows(named=True)
    return "".join(json.dumps(row, ensure_ascii=False, default=str) + "\n" for row in rows)


def _without_bytes(frame: pl.DataFrame) -> pl.DataFrame:
    return pl.DataFrame([c.bin.encode("base64") if c.dtype == pl.Binary else c for c in frame])


def _flat(column: pl.Series) -> pl.Series:
    """As a type that CSV can hold."""
    if column.dtype.is_numeric() or column.dtype in (pl.String, pl.Boolean, pl.Date):
        return column
    return pl.Series(
        column.name, [None if cell is None else str(cell) for cell in column.to_list()], pl.String
    )


def _write_parquet(frames: Iterable[pl.DataFrame], file: BinaryIO, folder: Path) -> None:
    """By way of a file for each stretch, since a later one may need a wider type for a column."""
    with tempfile.TemporaryDirectory(prefix=".nearshot-", dir=folder) as scratch:
        parts = []
        try:
            for number, frame in enumerate(frames):
                frame.write_parquet(part := Path(scratch, str(number)))
                parts.append(pl.scan_parquet(part, glob=False))
            pl.concat(parts, how="vertical_relaxed").sink_parquet(file)
        except pl.exceptions.PolarsError as error:
            raise OSError(str(error).partition("\n")[0]) from error


def _write_workbook(frames: Iterable[pl.DataFrame], file: BinaryIO) -> None:
    from xlsxwriter import Workbook

    book = Workbook(buffer := io.BytesIO(), {"in_memory": True, "remove_timezone": True})
    sheet = book.add_worksheet()
    day = book.add_format({"num_format": "yyyy-mm-dd"})
    moment = book.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"})
    sheet.freeze_panes(1, 0)
    for row, (names, cells) in enumerate(_header_and_rows(frames)):
        if row > _SHEET_ROWS or len(cells) > _SHEET_COLUMNS:
            raise InputError("The output is larger than a sheet can hold. Write CSV or Parquet.")
        for column, cell in enumerate(cells):
            if isinstance(cell, datetime.date):
                sheet.write_datetime(
                    row, column, cell, moment if isinstance(cell, datetime.datetime) else day
                )
            elif isinstance(cell, int | float) and math.isfinite(cell) and _fits_a_float(cell):
                sheet.write(row, column, cell)
            elif cell is not None:
                if len(str(cell)) > _SHEET_CELL_LENGTH:
                    raise InputError(
                        f"Row {row} of column {quote(names[column])} is longer than a sheet's cell "
                        "can hold. Write CSV or Parquet."
                    )
                _write_text(sheet, row, column, str(cell))
    sheet.autofit(400)
    book.close()
    file.write(buffer.getvalue())


def _write_text(sheet: Any, row: int, column: int, text: str) -> None:
    if text.startswith("<r>") and text.endswith("</r>"):
        # XlsxWriter would take it for its own markup. As fragments of rich text it is escaped.
        sheet.write_rich_string(row, column, text[0], text[1], text[2:])
    else:
        sheet.write_string(row, column, text)


def _header_and_rows(frames: Iterable[pl.DataFrame]) -> Iterator[tuple[list[str], Sequence[Any]]]:
    for number, frame in enumerate(frames):
        names = frame.columns
        if not number:
            yield names, names
        yield from ((names, row) for row in frame.iter_rows())


def _fits_a_float(number: float) -> bool:
    return isinstance(number, float) or abs(number) < 10**15
