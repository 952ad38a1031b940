"""xlsx workbooks."""

import re
import zipfile
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from python_calamine import CalamineWorkbook

from nearshot.data import limits
from nearshot.data.numbers import decimal_mark_of
from nearshot.data.table import Table
from nearshot.errors import InputError
from nearshot.files.format import Request, foreign_format
from nearshot.files.grid import HEADER_SEARCH_ROWS, Record, tables_from_records
from nearshot.notices import Notice, notify
from nearshot.wording import Option, quote, suggestion

_CELL = re.compile(rb"""\sr\s*=\s*["']([A-Za-z]+)(\d+)""")
_PROMISED_STRINGS = re.compile(rb"""uniqueCount\s*=\s*["'](\d+)""")


class OnlySheet(Notice):
    path: Path
    wanted: str
    says = "{path} has no sheet {wanted:quote}, so its only sheet is read."


class SheetChosen(Notice):
    path: Path
    sheet: str
    sheets: list[str]
    says = "{path}: reading sheet {sheet:quote} of {sheets:list}; {option} picks another."
    option = Option("sheet")


def read(request: Request) -> Iterator[Table]:
    path, cells_at_once, expected, sheet, _ = request
    with foreign_format(path, "xlsx workbook"):
        _check_size(path)
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            names = book.sheet_names
            if sheet is not None and sheet not in names and len(names) == 1:
                notify(OnlySheet(path, sheet))
                sheet = None
            if sheet is not None and sheet not in names:
                raise InputError(f"{path} has no sheet {quote(sheet)}. {suggestion(sheet, names)}")
            name, rows = _first_with_data(book, names if sheet is None else [sheet], expected)
    if sheet is None and len(names) > 1:
        notify(SheetChosen(path, name, names))
    records = (Record(line, list(map(_whole, row))) for line, row in enumerate(rows, 1))
    mark = _decimal_mark(rows)
    for table in tables_from_records(records, str(path), expected, cells_at_once):
        yield replace(table, decimal_mark=mark)


def _first_with_data(
    book: CalamineWorkbook, names: list[str], expected: Collection[str]
) -> tuple[str, list[list[Any]]]:
    """A cover has none: one column of notes, without the name of any column that is expected."""
    cover = None
    for name in names:
        rows = book.get_sheet_by_name(name).to_python(skip_empty_area=False)
        filled = (record for row in rows if (record := Record(0, row)).width)
        top = list(islice(filled, HEADER_SEARCH_ROWS))
        if len(top) > 1 and any(r.filled > 1 or r.mentions(expected) or not expected for r in top):
            return name, rows
        if top and cover is None:
            cover = name, rows
    return cover or (names[0], [])


def _decimal_mark(rows: list[list[Any]]) -> str | None:
    """For a sheet whose fractions were all pasted as text."""
    if any(isinstance(cell, float) and cell % 1 for row in rows for cell in row):
        return None
    return decimal_mark_of({cell for row in rows[:200] for cell in row if isinstance(cell, str)})


def _whole(cell: Any) -> Any:
    """Workbooks hold every number as a float."""
    return (
        int(cell) if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53 else cell
    )


def _check_size(path: Path) -> None:
    """The reader lays a sheet out in full, so one stray cell far away would cost gigabytes."""
    remedy = "Delete stray rows and columns, or save it as CSV."
    with zipfile.ZipFile(path) as archive:
        limits.WORKBOOK_BYTES.check(
            sum(part.file_size for part in archive.infolist()), path, remedy
        )
        for part in archive.infolist():
            last_row = last_column = 1
            with archive.open(part) as file:
                tail = b""
                while block := file.read(2**22):
                    block, tail = tail + block, block[-64:]
                    places = _CELL.findall(block)
                    last_row = max([last_row, *map(int, {row for _, row in places})])
                    last_column = max(
                        [last_column, *map(_column_number, {letters for letters, _ in places})]
                    )
                    promised = max(map(int, _PROMISED_STRINGS.findall(block)), default=0)
                    limits.SHEET_CELLS.check(max(last_row * last_column, promised), path, remedy)


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters.upper())))
