"""Writing xlsx workbooks."""

import datetime
import io
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, BinaryIO

import polars as pl

from nearshot.errors import InputError
from nearshot.files.format import Request
from nearshot.wording import quote

_SHEET_ROWS, _SHEET_COLUMNS, _SHEET_CELL_LENGTH = 1_048_575, 16_384, 32_767


def write(frames: Iterable[pl.DataFrame], file: BinaryIO, request: Request) -> None:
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
