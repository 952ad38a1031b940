"""Reading one sheet of a workbook, such as an xlsx, xls or ods file.

The sheet is chosen and decoded in a child process, since a corrupt file can make the library,
calamine, abort. Its rows then become tables in this process.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Set
from contextlib import ExitStack
from dataclasses import replace
from itertools import islice, zip_longest
from typing import Any, BinaryIO, NamedTuple
from zipfile import ZipFile

from python_calamine import CalamineWorkbook, PasswordError, SheetTypeEnum, SheetVisibleEnum

from nearshot.data.cells import fold_case
from nearshot.data.numbers import infer_decimal_mark
from nearshot.data.table import Origin, SheetLayout, Table
from nearshot.errors import InputError
from nearshot.files.format import Request
from nearshot.files.grid import (
    HEADER_SEARCH_ROWS,
    Record,
    TableBuilder,
    collect_possible_numbers,
    split_header,
)
from nearshot.files.isolation import run_isolated
from nearshot.files.sheet_extents import (
    Extent,
    MergedCell,
    check_archive,
    measure_ods_sheets,
    measure_xlsx_sheet,
)
from nearshot.files.sheet_formulas import SheetFormulas, list_xlsx_formulas, respell_ods_formulas
from nearshot.files.xlsx.package import Package
from nearshot.notices import Notice, notify
from nearshot.wording import Option, quote, suggest_choice

ZIP_SIGNATURE = b"PK\3\4"
"""The first bytes of an xlsx, xlsb or ods file, each of which is a zip archive."""
COMPOUND_FILE_SIGNATURE = b"\xd0\xcf\x11\xe0"
"""The first bytes of an xls file, and of an xlsx file that has a password."""

_ENCRYPTED_STREAM_NAME = "EncryptedPackage".encode("utf-16-le")
"""The name of the stream in which a compound file holds an xlsx file that has a password."""
_DECIMAL_MARK_SAMPLE_ROWS = 200
_EXACT_INTEGER_LIMIT = 2**53
"""A float holds every whole number below this exactly."""


class OnlySheet(Notice):
    """A notice that a workbook lacks the sheet that was asked for, so its only one was read."""

    source: str
    wanted: str
    says = "{source} has no sheet {wanted:quote}, so its only sheet is read."


class SheetChosen(Notice):
    """A notice of which sheet was read, from a workbook with several, when none was asked for."""

    source: str
    sheet: str
    sheets: list[str]
    says = "{source}: reading sheet {sheet:quote} of {sheets:list}; {option} picks another."
    severity = "routine"
    option = Option("sheet")


class SideNotesFound(Notice):
    """A notice that untitled columns, which stand apart from a sheet's table, are no features."""

    source: str
    columns: list[str]
    option = Option("keep", "COLUMN")
    says = "{source}: left out, as notes beside the table: {columns:list}; {option} uses one."
    severity = "routine"


class TotalsSkipped(Notice):
    """A notice that rows of totals, or a summary below a table, are not read as data."""

    source: str
    n_rows: int
    line: int
    says = "{source}: skipped {n_rows:#row} of totals, starting with line {line}."
    severity = "note"


class _Sheet(NamedTuple):
    """The name and the cells of one sheet, from cell A1 on."""

    name: str
    rows: list[list[Any]]
    merged_cells: list[MergedCell]
    totals_lines: dict[int, int]
    """The line of the totals of each Excel table that has them, by the line of its header."""
    formulas: SheetFormulas


class _LoadedWorkbook(NamedTuple):
    """What the child process sends back."""

    sheet: _Sheet
    sheet_names: list[str]
    content: bytes | None
    """The whole file, if it is an xlsx file, so that an output can be a copy of it."""
    has_macros: bool


def read(request: Request) -> Iterator[Table]:
    """Yield the rows of one sheet of a workbook in chunks, with each cell of its own type.

    The sheet is the one that `request` names, or else the first visible sheet that holds a table. A
    workbook's only sheet is read whatever name was asked for. The tables of an xlsx file carry that
    file as it was read, whatever happens to it on disk afterwards.
    """
    [(sheet, sheet_names, content, has_macros)] = run_isolated(
        _load_chosen_sheet, request, "workbook"
    )
    if request.sheet is None and len(sheet_names) > 1:
        notify(SheetChosen(request.source, sheet.name, sheet_names))
    elif request.sheet is not None and request.sheet != sheet.name:
        notify(OnlySheet(request.source, str(request.sheet)))

    records = (
        Record(line, list(map(_restore_integer, row))) for line, row in enumerate(sheet.rows, 1)
    )
    header, rows = split_header(records, request)
    header, side_notes = _name_untitled_columns(header, sheet.rows[header.line :])
    if side_notes:
        notify(SideNotesFound(request.source, side_notes))
    rows = _skip_totals(list(rows), header, side_notes, sheet, request.source)
    origin = Origin(sheet=sheet.name, n_sheets=len(sheet_names), side_notes=tuple(side_notes))
    builder = TableBuilder(header, request, origin)
    decimal_mark = _infer_decimal_mark(sheet.rows)
    tables = []
    for chunk in builder.split_into_chunks(_fill_merged_cells(rows, sheet.merged_cells)):
        table = builder.build_from_records(chunk)
        mixed_cells = _collect_mixed_cells(chunk, builder.names)
        tables.append(replace(table, decimal_mark=decimal_mark, objects=mixed_cells))

    layout = None
    if content:
        numbers = {name: number for number, name in enumerate(builder.names, 1)}
        columns = {name: numbers[name] for name in tables[0].columns}
        repeated_headers = _find_repeated_headers(sheet.rows, header.line, tables)
        layout = SheetLayout(header.line, columns, tables, repeated_headers, has_macros)
    n_filled = {
        name: sum(table.columns[name].count() for table in tables) for name in tables[0].columns
    }
    inputs = sheet.formulas.find_inputs(builder.names, n_filled)
    for table in tables:
        origin = replace(table.origin, original=content, layout=layout, formula_inputs=inputs)
        yield replace(table, origin=origin)


def _skip_totals(
    rows: list[Record], header: Record, side_notes: list[str], sheet: _Sheet, source: str
) -> Iterator[Record]:
    """Return the `rows` below the `header` of a `sheet` without their totals, which get a notice.

    The formulas in the columns of `side_notes` say nothing about the rows that they stand beside.
    """
    columns = [
        number for number, title in enumerate(header.cells, 1) if title and title not in side_notes
    ]
    lines = sheet.formulas.find_totals_lines(rows, columns)
    if header.line in sheet.totals_lines:
        lines.add(sheet.totals_lines[header.line])
    if lines:
        notify(TotalsSkipped(source, len(lines), min(lines)))
    return (record for record in rows if record.line not in lines)


def _find_repeated_headers(
    rows: list[list[Any]], header_line: int, tables: list[Table]
) -> list[int]:
    """Return the lines of a sheet's `rows` that repeat its header, and are in none of `tables`."""
    data_lines = {line for table in tables if table.lines is not None for line in table.lines}
    titles = [fold_case(str(cell)) for cell in rows[header_line - 1]]
    return [
        line
        for line, row in enumerate(rows[header_line:], header_line + 1)
        if line not in data_lines and [fold_case(str(cell)) for cell in row] == titles
    ]


def _name_untitled_columns(header: Record, rows: list[list[Any]]) -> tuple[Record, list[str]]:
    """Give a name such as "unnamed 7" to each column that has values in `rows` but no title.

    In a text file, a value beyond the last title shows that a row was split wrongly, but not in a
    sheet. Return the completed header, and the names of those columns that are notes beside the
    table, which an empty column parts from it.
    """
    titles = list(header.cells)
    side_notes = []
    has_table_begun = is_apart = False
    for position, title in enumerate(header.cells):
        if str(title).strip():
            has_table_begun, is_apart = True, False
        elif any(str(row[position]).strip() for row in rows):
            titles[position] = f"unnamed {position + 1}"
            if is_apart:
                side_notes.append(titles[position])
        else:
            is_apart = has_table_begun
    return Record(header.line, titles), side_notes


def _load_chosen_sheet(request: Request) -> Iterator[_LoadedWorkbook]:
    """Yield one item: the sheet to read, with what else is needed of its workbook.

    This runs in a child process, where a corrupt file can do no harm. It is a generator because
    `run_isolated`, which runs it there, expects one.
    """
    with ExitStack() as stack:
        yield _Workbook(request, stack).load()


class _Workbook:
    """An open workbook. An xlsx or ods sheet is checked against the size limits before it loads.

    `request` names the file and the sheet that is wanted. Its files stay open until `stack` closes.
    Making one raises `InputError` if it has a password.
    """

    def __init__(self, request: Request, stack: ExitStack) -> None:
        self._request = request
        self._xlsx: Package | None = None
        self._ods_extents: dict[str, Extent] = {}

        # All is read through one handle, in case a program saves the file anew meanwhile.
        file = self._file = stack.enter_context(request.path.open("rb"))
        is_zip = file.read(len(ZIP_SIGNATURE)) == ZIP_SIGNATURE
        if is_zip:
            self._inspect_archive(stack.enter_context(ZipFile(file)))
        elif _ENCRYPTED_STREAM_NAME in file.read():
            raise self._password_error()
        is_xls = not is_zip and request.suffix == ".xls"
        self._calamine = stack.enter_context(self._open_with_calamine(file, is_xls=is_xls))
        self.sheet_names = self._calamine.sheet_names

    def _inspect_archive(self, archive: ZipFile) -> None:
        """Raise `InputError` if a zipped workbook is too large or has a password.

        An ods file's sheets all load at once, so they are measured and checked here. An xlsx file's
        archive is kept, so that each sheet can be measured just before it loads.
        """
        package = Package(archive)
        check_archive(package, self._request.source)
        members = archive.namelist()
        if "content.xml" in members:
            if b"encryption-data" in archive.read("META-INF/manifest.xml"):
                raise self._password_error()
            self._ods_extents = measure_ods_sheets(archive)
        elif "xl/workbook.bin" not in members:  # An xlsb file has no XML to measure.
            self._xlsx = package
        if "encrypted-package" in members:
            raise self._password_error()
        for name, extent in self._ods_extents.items():
            extent.check_limits(self._request.source, name)

    def _open_with_calamine(self, file: BinaryIO, *, is_xls: bool) -> CalamineWorkbook:
        """Open the workbook with the calamine library: by path if `is_xls`, and else from `file`.

        From a path, calamine goes by the suffix. From a file, it detects the format itself.
        """
        file.seek(0)
        try:
            if is_xls:
                return CalamineWorkbook.from_path(self._request.path)
            return CalamineWorkbook.from_filelike(file)
        except PasswordError as error:
            raise self._password_error() from error

    def _password_error(self) -> InputError:
        """Return the error, for the caller to raise, which says that the workbook is locked."""
        return InputError(f"{self._request.source} has a password. Save a copy without one.")

    def load(self) -> _LoadedWorkbook:
        """Load the sheet to read and, for an xlsx file, the whole file's bytes."""
        sheet = self._load_first_sheet_with_data()
        if self._xlsx is None:
            return _LoadedWorkbook(sheet, self.sheet_names, content=None, has_macros=False)
        self._file.seek(0)
        return _LoadedWorkbook(sheet, self.sheet_names, self._file.read(), self._xlsx.has_macros)

    def _load_first_sheet_with_data(self) -> _Sheet:
        """Load the sheet that the request names, or else the first visible one that holds a table.

        If no sheet holds a table, return the first that is not blank, or else an empty sheet.
        """
        folded_names = set(map(fold_case, self._request.expected_columns))
        candidates = self._list_candidate_sheets()
        fallback = None
        for name in candidates:
            sheet = self._load_sheet(name)
            records = (Record(line, row) for line, row in enumerate(sheet.rows, 1))
            filled_records = (record for record in records if record.width)
            first_records = list(islice(filled_records, HEADER_SEARCH_ROWS))
            if _looks_like_table(first_records, folded_names):
                return sheet
            if first_records and fallback is None:
                fallback = sheet
        if fallback is None:
            return _Sheet(
                candidates[0], rows=[], merged_cells=[], totals_lines={}, formulas=SheetFormulas()
            )
        return fallback

    def _list_candidate_sheets(self) -> list[str]:
        """Return the names of the sheets that may be read, in the order in which to try them.

        These are the requested sheet alone, or else the visible worksheets less the request's
        `other_sheet`. If that leaves none, they are the visible ones, or failing that all. Raise
        `InputError` if the requested sheet is missing from a workbook with several.
        """
        requested = self._request.sheet
        if requested is not None and len(self.sheet_names) != 1:
            if requested not in self.sheet_names:
                problem = f"{self._request.source} has no sheet {quote(requested)}."
                raise InputError(f"{problem} {suggest_choice(requested, self.sheet_names)}")
            return [requested]
        visible = [
            sheet.name
            for sheet in self._calamine.sheets_metadata
            if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
        ]
        preferred = [name for name in visible if name != self._request.other_sheet]
        return preferred or visible or self.sheet_names

    def _load_sheet(self, name: str) -> _Sheet:
        """Return the sheet called `name`, with its rows of cells and its merged cells.

        Raise `InputError` if it is a sheet of an xlsx file and is too large.
        """
        totals_lines = {}
        ods_extent = self._ods_extents.get(name, Extent())
        formulas = SheetFormulas(respell_ods_formulas(ods_extent.formulas))
        if self._xlsx is not None:
            measure_xlsx_sheet(self._xlsx, name).check_limits(self._request.source, name)
            totals_lines = self._xlsx.find_totals_lines(name)
            formulas = SheetFormulas(list_xlsx_formulas(self._xlsx, name))
        sheet = self._calamine.get_sheet_by_name(name)
        merged_cells = [
            MergedCell(first_line=top + 1, last_line=bottom + 1, column=left)
            for (top, left), (bottom, _) in sheet.merged_cell_ranges or ()
        ]
        if not merged_cells:  # calamine gives none for an ods file.
            merged_cells = ods_extent.merged_cells
        rows = sheet.to_python(skip_empty_area=False)
        return _Sheet(name, rows, merged_cells, totals_lines, formulas)


def _looks_like_table(records: list[Record], folded_names: Set[str]) -> bool:
    """Return whether a sheet's first filled rows, `records`, are a table and not a cover page.

    A cover page is a single row, or one column of notes with none of the expected column names,
    `folded_names`. If no names are expected, any two rows are a table.
    """
    if len(records) < 2:
        return False
    if not folded_names:
        return True
    return any(record.n_filled > 1 or record.count_names(folded_names) for record in records)


def _fill_merged_cells(rows: Iterable[Record], merged_cells: list[MergedCell]) -> Iterator[Record]:
    """Yield `rows` with each merged cell's value repeated in all the rows that the cell covers.

    Blank rows stay blank. A merged cell that starts above `rows`, in the header, is not repeated.
    """
    merges_by_first_line = defaultdict(list)
    for merge in merged_cells:
        merges_by_first_line[merge.first_line].append(merge)
    # For each column, the last line and the value of its latest merged cell.
    latest_merges: dict[int, tuple[int, Any]] = {}
    for record in rows:
        cells = list(record.cells)
        for merge in merges_by_first_line.get(record.line, ()):
            if merge.column < len(cells):
                latest_merges[merge.column] = (merge.last_line, cells[merge.column])
        for column, (last_line, value) in latest_merges.items():
            if record.line <= last_line and record.width:
                cells[column] = value
        yield Record(record.line, cells)


def _collect_mixed_cells(records: list[Record], names: list[str]) -> dict[int, dict[str, Any]]:
    """Return the cells of the columns that mix several types, by line and then by column name.

    `records` are a sheet's rows, and `names` are their columns' names. The result is empty if no
    column mixes types. A table gives each column one type, but an output should give these cells
    back as they were.
    """
    columns = zip(*(record.cells for record in records), strict=True)
    mixed_positions = [
        position
        for position, column in enumerate(columns)
        if len({type(cell) for cell in column if cell not in ("", None)}) > 1
    ]
    if not mixed_positions:
        return {}
    return {
        record.line: {names[position]: record.cells[position] for position in mixed_positions}
        for record in records
    }


def _infer_decimal_mark(rows: list[list[Any]]) -> str | None:
    """Return the decimal mark of a sheet whose fractions were all pasted as text, such as "2,5".

    Return None if any cell holds a fraction as a number, or if the text proves no mark.
    """
    if any(isinstance(cell, float) and cell % 1 for row in rows for cell in row):
        return None
    sample = [map(_restore_integer, row) for row in rows[1:_DECIMAL_MARK_SAMPLE_ROWS]]
    columns = zip_longest(*sample)
    return infer_decimal_mark(collect_possible_numbers(columns))


def _restore_integer(cell: Any) -> Any:
    """Return a whole float such as 7.0 as an int, and any other cell unchanged.

    Workbooks hold every number as a float. One of 2**53 or more in size may be inexact, and stays a
    float.
    """
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < _EXACT_INTEGER_LIMIT:
        return int(cell)
    return cell
