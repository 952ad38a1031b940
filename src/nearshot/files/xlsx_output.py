"""Writing a table as an xlsx or xlsm workbook: the one that it came from, or else a new one."""

import datetime
import io
import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import TYPE_CHECKING, Any, BinaryIO

import polars as pl

from nearshot.data.cells import format_cell, replace_surrogates
from nearshot.data.table import Origin
from nearshot.errors import InputError
from nearshot.files.empty_rows import restore_empty_rows
from nearshot.files.format import Request, encode_binary_columns
from nearshot.files.xlsx.addresses import MAX_COLUMNS, MAX_LINES
from nearshot.files.xlsx.changes import NotEditableError
from nearshot.files.xlsx.values import check_cell_length, fits_number_cell, restore_numbers
from nearshot.notices import Notice, collect_notices, notify
from nearshot.wording import quote

if TYPE_CHECKING:
    from xlsxwriter import Workbook
    from xlsxwriter.format import Format

# Excel's limits.
_MAX_SHEET_NAME_LENGTH = 31
_MAX_DECIMAL_PLACES = 30
_FIRST_RELIABLE_MONTH = (1900, 3)
"""The earliest (year, month) whose dates are written as dates, and not as text.

Excel's calendar starts in 1900, and wrongly gives that year a 29 February.
"""
_FORBIDDEN_IN_SHEET_NAME = re.compile(r"[\[\]:*?/\\\0-\x1f]")

_MAX_COLUMN_PIXELS = 400


class WorkbookNotKept(Notice):
    """The output is a new workbook, since the input's could not be copied with the answers in."""

    reason: str
    says = (
        "The output has only the table's values, without the workbook's formats, formulas and "
        "other sheets, because {reason}."
    )


class OnlyValuesKept(WorkbookNotKept):
    """The output is a new workbook, since the input is of a kind that is never copied."""

    reason: str = "the input is not an xlsx file. To keep them, save it as one first"
    severity = "note"


class OtherSheetsKept(Notice):
    """The output holds the input's other sheets too, which matters to someone who shares it."""

    says = "The output is a copy of the whole workbook, with its other sheets, even hidden ones."
    severity = "routine"
    warns_in_python = False


def write(frames: Iterable[pl.DataFrame], file: BinaryIO, request: Request) -> None:
    """Write chunks of rows to `file` as a workbook.

    If `request.origin` carries the workbook that the rows came from, the output is a copy of it
    with the changed and the added cells written in. Otherwise it is a new one with a single sheet.
    Raise `InputError` if the table, or one of its cells, is larger than a sheet can hold.
    """
    from nearshot.files.xlsx.editing import allow_macros, edit_workbook

    origin = request.origin
    allows_macros = request.suffix == ".xlsm"
    chunks = _collect_chunks(frames)
    if origin.layout:
        try:
            with collect_notices() as notices:  # They are true only if the copy is finished.
                edit_workbook(chunks, file, origin, allows_macros=allows_macros)
        except NotEditableError as error:
            notify(WorkbookNotKept(str(error)))
            file.seek(0)
            file.truncate()
        else:
            if origin.n_sheets > 1:
                notify(OtherSheetsKept())
            for notice in notices:
                notify(notice)
            return
    elif origin.n_sheets:
        notify(OnlyValuesKept())
    workbook = _build_workbook(list(restore_empty_rows(chunks, origin)), origin)
    if allows_macros:
        allow_macros(workbook, file)
    else:
        file.write(workbook)


def _collect_chunks(frames: Iterable[pl.DataFrame]) -> list[pl.DataFrame]:
    """Return all the `frames`, or raise `InputError` as soon as they are too large for a sheet."""
    chunks = []
    n_lines = 1
    for frame in frames:
        n_lines += len(frame)
        if n_lines > MAX_LINES or frame.width > MAX_COLUMNS:
            raise InputError("The output is larger than a sheet can hold. Write CSV or Parquet.")
        chunks.append(encode_binary_columns(frame))
    return chunks


def _build_workbook(chunks: Sequence[pl.DataFrame], origin: Origin) -> bytes:
    """Return a new xlsx file, with the rows of `chunks` on one sheet below a frozen header.

    The sheet's name and the column titles come from `origin`, which describes the input.
    """
    from xlsxwriter import Workbook

    buffer = io.BytesIO()
    workbook = Workbook(buffer, {"in_memory": True, "remove_timezone": True})
    writer = _SheetWriter(workbook, _clean_sheet_name(origin.sheet))
    writer.sheet.freeze_panes(row=1, col=0)
    for column, pieces in enumerate(zip(*(chunk.get_columns() for chunk in chunks), strict=True)):
        name = pieces[0].name
        cells: Sequence[Any] = [cell for piece in pieces for cell in piece.to_list()]
        if origin.is_untyped:
            cells = restore_numbers(cells, name, origin)
        writer.write_column(column, [origin.titles.get(name, name), *cells], name)
    writer.sheet.autofit(_MAX_COLUMN_PIXELS)
    workbook.close()
    return buffer.getvalue()


class _FullFloat(float):
    """A float that XlsxWriter writes in full. It would round one of 17 digits to 16."""

    def __format__(self, format_spec: str) -> str:
        """Return the fewest digits that give this number back, whatever `format_spec` asks for."""
        return format_cell(float(self))


class _SheetWriter:
    """A writer of Python values to a new sheet of `workbook`, as dates, numbers or text.

    The sheet is called `name`, or has the default name if that is None.
    """

    def __init__(self, workbook: "Workbook", name: str | None) -> None:
        self.sheet = workbook.add_worksheet(name)
        self._workbook = workbook
        self._formats: dict[str, Format] = {}

    def write_column(self, column: int, cells: Sequence[Any], name: str) -> None:
        """Write `cells` down the sheet's `column`, counted from 0, as dates, numbers or text.

        Text stands in for a date before March 1900, a negative duration, a float that is not
        finite, and an integer or decimal of over 15 digits. None and "" leave the cell empty. Raise
        an `InputError`, with the column's `name`, if a cell cannot be written whole.
        """
        for row, cell in enumerate(cells):
            if cell is None or cell == "":
                continue
            time_pattern = _choose_time_pattern(cell)
            if time_pattern:
                fault = self.sheet.write_datetime(row, column, cell, self._get_format(time_pattern))
            elif isinstance(cell, bool):
                fault = self.sheet.write_boolean(row, column, cell)
            elif isinstance(cell, Decimal) and fits_number_cell(cell):
                cell_format = self._get_format(_choose_decimal_pattern(cell))
                fault = self.sheet.write_number(row, column, float(cell), cell_format)
            elif isinstance(cell, int | float) and fits_number_cell(cell):
                fault = self.sheet.write_number(row, column, _FullFloat(cell))
            else:
                text = replace_surrogates(format_cell(cell))
                check_cell_length(text, row, name)
                fault = self._write_text(row, column, text)
            if fault:
                raise InputError(
                    f"Row {row} of column {quote(name)} does not fit a sheet. Write CSV or Parquet."
                )

    def _write_text(self, row: int, column: int, text: str) -> int:
        """Write `text` to one cell, never as a formula, a link or markup. Return 0 on success."""
        if text.startswith("<r>") and text.endswith("</r>"):
            # XlsxWriter would take it for its own markup. As fragments of rich text it is escaped.
            return self.sheet.write_rich_string(row, column, text[0], text[1], text[2:])
        return self.sheet.write_string(row, column, text)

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
