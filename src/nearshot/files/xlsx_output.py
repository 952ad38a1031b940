"""Writing xlsx workbooks."""

import datetime
import io
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from functools import cache
from typing import Any, BinaryIO

import polars as pl

from nearshot.data.cells import Written, mended, spell
from nearshot.errors import InputError
from nearshot.files.format import Request, without_bytes
from nearshot.wording import quote

_SHEET_ROWS, _SHEET_COLUMNS, _SHEET_CELL_LENGTH = 1_048_575, 16_384, 32_767


def write(frames: Iterable[pl.DataFrame], file: BinaryIO, request: Request) -> None:
    from xlsxwriter import Workbook

    book = Workbook(buffer := io.BytesIO(), {"in_memory": True, "remove_timezone": True})
    sheet = book.add_worksheet(_sheet_name(request.like.sheet))
    style = cache(lambda pattern: book.add_format({"num_format": pattern}))
    sheet.freeze_panes(1, 0)
    for row, (names, cells) in enumerate(_header_and_rows(frames, request.like.titles)):
        if row > _SHEET_ROWS or len(cells) > _SHEET_COLUMNS:
            raise InputError("The output is larger than a sheet can hold. Write CSV or Parquet.")
        for column, cell in enumerate(cells):
            if pattern := _time_pattern(cell):
                sheet.write_datetime(row, column, cell, style(pattern))
            elif isinstance(cell, Decimal) and _fits_a_float(cell):
                places = len(f"{cell:f}".partition(".")[2])
                sheet.write_number(row, column, float(cell), style(f"{0:.{min(places, 30)}f}"))
            elif isinstance(cell, int | float) and _fits_a_float(cell):
                sheet.write(row, column, float(cell) if isinstance(cell, Written) else cell)
            elif cell is not None and cell != "":
                if len(text := mended(spell(cell))) > _SHEET_CELL_LENGTH:
                    raise InputError(
                        f"Row {row} of column {quote(names[column])} is longer than a sheet's cell "
                        "can hold. Write CSV or Parquet."
                    )
                _write_text(sheet, row, column, text)
    sheet.autofit(400)
    book.close()
    file.write(buffer.getvalue())


def _sheet_name(name: str | None) -> str | None:
    """Other programs allow names that Excel does not."""
    return name and re.sub(r"[\[\]:*?/\\\0-\x1f]", "_", name)[:31].strip("'")


def _time_pattern(cell: Any) -> str | None:
    """None for a date that a sheet cannot hold, which is then written as text."""
    if isinstance(cell, datetime.date):
        is_held = (cell.year, cell.month) >= (1900, 3)
        return "yyyy-mm-dd" + " hh:mm:ss" * isinstance(cell, datetime.datetime) if is_held else None
    if isinstance(cell, datetime.timedelta):
        return "[h]:mm:ss" if cell.days >= 0 else None
    return "hh:mm:ss" if isinstance(cell, datetime.time) else None


def _write_text(sheet: Any, row: int, column: int, text: str) -> None:
    if text.startswith("<r>") and text.endswith("</r>"):
        # XlsxWriter would take it for its own markup. As fragments of rich text it is escaped.
        sheet.write_rich_string(row, column, text[0], text[1], text[2:])
    else:
        sheet.write_string(row, column, text)


def _header_and_rows(
    frames: Iterable[pl.DataFrame], titles: dict[str, str]
) -> Iterator[tuple[list[str], Sequence[Any]]]:
    for number, frame in enumerate(frames):
        names = frame.columns
        if not number:
            yield names, [titles.get(name, name) for name in names]
        yield from ((names, row) for row in without_bytes(frame).iter_rows())


def _fits_a_float(number: float | Decimal) -> bool:
    if isinstance(number, float):
        return math.isfinite(number)
    return abs(number) < 10**15 and len(f"{Decimal(number):f}".replace(".", "").strip("-0")) <= 15
