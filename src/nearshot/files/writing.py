"""Writing tables, in the format that the file's extension names."""

import csv
import datetime
import io
import math
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO, TextIO

import polars as pl

from nearshot.errors import InputError
from nearshot.files.atomic import replacing
from nearshot.files.formulas import guard
from nearshot.wording import quote

_FORMATS = (".csv", ".tsv", ".xlsx", ".parquet", ".jsonl")
_SHEET_ROWS, _SHEET_COLUMNS, _SHEET_CELL_LENGTH = 1_048_575, 16_384, 32_767


def check_format(path: Path) -> None:
    if path.suffix.lower() not in _FORMATS:
        raise InputError(f"{path}: the output's name must end in one of {', '.join(_FORMATS)}.")


def write_table(frame: pl.DataFrame, path: Path, *, raw: bool = False) -> None:
    check_format(path)
    with replacing(path) as file:
        match path.suffix.lower():
            case ".xlsx":
                _write_workbook(frame, file)
            case ".parquet":
                frame.write_parquet(file)
            case ".jsonl":
                frame.with_columns(pl.selectors.binary().bin.encode("base64")).write_ndjson(file)
            case suffix:
                text = io.TextIOWrapper(file, encoding="utf-8", newline="")
                write_delimited(
                    frame, text, "\t" if suffix == ".tsv" else ",", str if raw else guard
                )
                text.detach()


def write_delimited(
    frame: pl.DataFrame, stream: TextIO, separator: str = ",", protect: Callable[[str], str] = str
) -> None:
    # The csv module quotes only the line ends that it is told to write, so it is told both.
    line = io.StringIO()
    writer = csv.writer(line, delimiter=separator, lineterminator="\r\n")
    for row in (frame.columns, *frame.iter_rows()):
        writer.writerow([protect(cell) if isinstance(cell, str) else cell for cell in row])
        stream.write(line.getvalue()[:-2] + "\n")
        line.seek(0)
        line.truncate()


def _write_workbook(frame: pl.DataFrame, file: BinaryIO) -> None:
    from xlsxwriter import Workbook

    if frame.height > _SHEET_ROWS or frame.width > _SHEET_COLUMNS:
        raise InputError("The output is larger than a sheet can hold. Write CSV or Parquet.")
    book = Workbook(file, {"in_memory": True, "remove_timezone": True})
    sheet = book.add_worksheet()
    day = book.add_format({"num_format": "yyyy-mm-dd"})
    moment = book.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"})
    sheet.freeze_panes(1, 0)
    for row, cells in enumerate((frame.columns, *frame.iter_rows())):
        for column, cell in enumerate(cells):
            if isinstance(cell, datetime.date):
                style = moment if isinstance(cell, datetime.datetime) else day
                sheet.write_datetime(row, column, cell, style)
            elif isinstance(cell, int | float) and math.isfinite(cell) and _fits_a_float(cell):
                sheet.write(row, column, cell)
            elif cell is not None:
                if len(str(cell)) > _SHEET_CELL_LENGTH:
                    raise InputError(
                        f"Row {row} of column {quote(frame.columns[column])} is longer than a "
                        "sheet's cell can hold. Write CSV or Parquet."
                    )
                sheet.write_string(row, column, str(cell))
    sheet.autofit(400)
    book.close()


def _fits_a_float(number: float) -> bool:
    return isinstance(number, float) or abs(number) < 10**15
