"""Writing a table as an xlsx workbook with one sheet."""

import datetime
import io
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from typing import TYPE_CHECKING, Any, BinaryIO

import polars as pl

from nearshot.data.cells import VerbatimFloat, format_cell, replace_surrogates
from nearshot.errors import InputError
from nearshot.files.format import Request, encode_binary_columns
from nearshot.wording import quote

if TYPE_CHECKING:
    from xlsxwriter import Workbook
    from xlsxwriter.format import Format

# Excel's limits.
_MAX_DATA_ROWS = 1_048_575
_MAX_COLUMNS = 16_384
_MAX_CELL_LENGTH = 32_767
_MAX_SHEET_NAME_LENGTH = 31
_MAX_SIGNIFICANT_DIGITS = 15
_MAX_DECIMAL_PLACES = 30
_FIRST_RELIABLE_MONTH = (1900, 3)
"""The earliest (year, month) whose dates are written as dates, and not as text.

Excel's calendar starts in 1900, and wrongly gives that year a 29 February.
"""
_FORBIDDEN_IN_SHEET_NAME = re.compile(r"[\[\]:*?/\\\0-\x1f]")

_MAX_COLUMN_PIXELS = 400


def write(frames: Iterable[pl.DataFrame], file: BinaryIO, request: Request) -> None:
    """Write chunks of rows to `file` as an xlsx workbook with one sheet and a frozen header row.

    The sheet's name and the column titles come from `request.origin`, which describes the input.
    Raise `InputError` if the table, or one of its cells, is larger than a sheet can hold.
    """
    from xlsxwriter import Workbook

    buffer = io.BytesIO()
    workbook = Workbook(buffer, {"in_memory": True, "remove_timezone": True})
    writer = _SheetWriter(workbook, _clean_sheet_name(request.origin.sheet))
    writer.sheet.freeze_panes(row=1, col=0)
    for row, (names, cells) in enumerate(_iterate_rows(frames, request.origin.titles)):
        if row > _MAX_DATA_ROWS or len(cells) > _MAX_COLUMNS:
            raise InputError("The output is larger than a sheet can hold. Write CSV or Parquet.")
        writer.write_row(row, cells, names)
    writer.sheet.autofit(_MAX_COLUMN_PIXELS)
    workbook.close()
    file.write(buffer.getvalue())


class _SheetWriter:
    """A writer of Python values to a new sheet of `workbook`, as dates, numbers or text.

    The sheet is called `name`, or has the default name if that is None.
    """

    def __init__(self, workbook: "Workbook", name: str | None) -> None:
        self.sheet = workbook.add_worksheet(name)
        self._workbook = workbook
        self._formats: dict[str, Format] = {}

    def write_row(self, row: int, cells: Sequence[Any], names: Sequence[str]) -> None:
        """Write `cells` to the sheet's `row`, counted from 0, as dates, numbers or text.

        Text stands in for a date before March 1900, a negative duration, a float that is not
        finite, and an integer or decimal of over 15 digits. None and "" leave the cell empty. Raise
        an `InputError`, with the column's name from `names`, if a text is too long for a cell.
        """
        for column, cell in enumerate(cells):
            time_pattern = _choose_time_pattern(cell)
            if time_pattern:
                self.sheet.write_datetime(row, column, cell, self._get_format(time_pattern))
            elif isinstance(cell, Decimal) and _fits_number_cell(cell):
                cell_format = self._get_format(_choose_decimal_pattern(cell))
                self.sheet.write_number(row, column, float(cell), cell_format)
            elif isinstance(cell, int | float) and _fits_number_cell(cell):
                self.sheet.write(
                    row, column, float(cell) if isinstance(cell, VerbatimFloat) else cell
                )
            elif cell is not None and cell != "":
                text = replace_surrogates(format_cell(cell))
                if len(text) > _MAX_CELL_LENGTH:
                    raise InputError(
                        f"Row {row} of column {quote(names[column])} is longer than a sheet's cell "
                        "can hold. Write CSV or Parquet."
                    )
                self._write_text(row, column, text)

    def _write_text(self, row: int, column: int, text: str) -> None:
        """Write `text` to one cell as literal text, never as a formula, a link or markup."""
        if text.startswith("<r>") and text.endswith("</r>"):
            # XlsxWriter would take it for its own markup. As fragments of rich text it is escaped.
            self.sheet.write_rich_string(row, column, text[0], text[1], text[2:])
        else:
            self.sheet.write_string(row, column, text)

    def _get_format(self, pattern: str) -> "Format":
        """Return the cell format for an Excel number `pattern`, adding it on its first use."""
        if pattern not in self._formats:
            self._formats[pattern] = self._workbook.add_format({"num_format": pattern})
        return self._formats[pattern]


def _clean_sheet_name(name: str | None) -> str | None:
    """Return `name` changed to a sheet name that Excel accepts, or None if there is no name.

    Forbidden characters become underscores, the name is cut to 31 characters, and apostrophes at
    its ends are removed.
    """
    if name is None:
        return None
    return _FORBIDDEN_IN_SHEET_NAME.sub("_", name)[:_MAX_SHEET_NAME_LENGTH].strip("'")


def _iterate_rows(
    frames: Iterable[pl.DataFrame], titles: Mapping[str, str]
) -> Iterator[tuple[list[str], Sequence[Any]]]:
    """Yield (column names, cells) for the header, and then for every row of every frame.

    `titles` maps a column's name to its text in the header, where the two differ.
    """
    for index, frame in enumerate(frames):
        names = frame.columns
        if index == 0:
            yield names, [titles.get(name, name) for name in names]
        for cells in encode_binary_columns(frame).iter_rows():
            yield names, cells


def _choose_time_pattern(cell: object) -> str | None:
    """Return the Excel number pattern for a date, a time or a duration, and else None.

    The result is also None for a date before March 1900 or a negative duration, which a sheet
    cannot hold.
    """
    if isinstance(cell, datetime.date):
        if (cell.year, cell.month) < _FIRST_RELIABLE_MONTH:
            return None
        return "yyyy-mm-dd hh:mm:ss" if isinstance(cell, datetime.datetime) else "yyyy-mm-dd"
    if isinstance(cell, datetime.timedelta):
        return "[h]:mm:ss" if cell.days >= 0 else None
    if isinstance(cell, datetime.time):
        return "hh:mm:ss"
    return None


def _choose_decimal_pattern(number: Decimal) -> str:
    """Return the Excel number pattern that shows all the decimal places: "0.00" for 1.10."""
    _, _, fraction = f"{number:f}".partition(".")
    n_places = min(len(fraction), _MAX_DECIMAL_PLACES)
    return f"{0:.{n_places}f}"


def _fits_number_cell(number: float | Decimal) -> bool:
    """Return whether Excel can hold `number`: any finite float, or another of up to 15 digits."""
    if isinstance(number, float):
        return math.isfinite(number)
    if abs(number) >= 10**_MAX_SIGNIFICANT_DIGITS:
        return False
    significant_digits = f"{Decimal(number):f}".replace(".", "").strip("-0")
    return len(significant_digits) <= _MAX_SIGNIFICANT_DIGITS
