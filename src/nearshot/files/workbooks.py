"""Reading workbooks: xlsx, xls and ods."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from itertools import islice, zip_longest
from typing import Any, NamedTuple
from zipfile import ZipFile

from python_calamine import CalamineWorkbook, PasswordError, SheetTypeEnum, SheetVisibleEnum

from nearshot.data.cells import fold
from nearshot.data.numbers import decimal_mark_of
from nearshot.data.table import Origin, Table
from nearshot.errors import InputError
from nearshot.files.format import Request
from nearshot.files.grid import HEADER_SEARCH_ROWS, Grid, Record, possible_numbers, split_header
from nearshot.files.isolation import isolated
from nearshot.files.sheet_extents import Extent, Merge, check_archive, ods_extents, xlsx_extent
from nearshot.notices import Notice, notify
from nearshot.wording import Option, quote, suggestion

ZIP, COMPOUND = b"PK\3\4", b"\xd0\xcf\x11\xe0"
"""How the two kinds of container start. xls is a compound file, and so is a locked xlsx."""
_LOCKED = "EncryptedPackage".encode("utf-16-le")


class OnlySheet(Notice):
    source: str
    wanted: str
    says = "{source} has no sheet {wanted:quote}, so its only sheet is read."


class SheetChosen(Notice):
    source: str
    sheet: str
    sheets: list[str]
    says = "{source}: reading sheet {sheet:quote} of {sheets:list}; {option} picks another."
    option = Option("sheet")


class _Sheet(NamedTuple):
    name: str
    rows: list[list[Any]]
    merges: list[Merge]


def read(request: Request) -> Iterator[Table]:
    source = request.source
    ((sheet, names),) = isolated(_chosen, request, "workbook")
    if request.sheet is None and len(names) > 1:
        notify(SheetChosen(source, sheet.name, names))
    elif request.sheet not in (None, sheet.name):
        notify(OnlySheet(source, str(request.sheet)))
    records = (Record(line, list(map(_whole, row))) for line, row in enumerate(sheet.rows, 1))
    header, rows = split_header(records, request)
    grid, mark = (
        Grid(header, request, Origin(sheet=sheet.name, n_sheets=len(names))),
        _decimal_mark(sheet.rows),
    )
    for body in grid.stretches(_unmerged(rows, sheet.merges)):
        table = grid.table_of(body)
        yield replace(table, decimal_mark=mark, objects=_mixed_cells(body, grid.names))


def _chosen(request: Request) -> Iterator[tuple[_Sheet, list[str]]]:
    with ExitStack() as stack:
        book = _Book(request, stack)
        yield book.first_with_data(), book.names


class _Book:
    def __init__(self, request: Request, stack: ExitStack) -> None:
        self._request, source = request, request.source
        self._archive, self._extents = None, dict[str, Extent]()
        file = stack.enter_context(request.path.open("rb"))
        if is_zip := file.read(len(ZIP)) == ZIP:
            check_archive(archive := stack.enter_context(ZipFile(request.path)), source)
            if "content.xml" in archive.namelist():
                self._refuse_if(b"encryption-data" in archive.read("META-INF/manifest.xml"))
                self._extents = ods_extents(archive)
            elif "xl/workbook.bin" not in archive.namelist():
                self._archive = archive
            self._refuse_if("encrypted-package" in archive.namelist())
        self._refuse_if(not is_zip and _LOCKED in file.read())
        for name, extent in self._extents.items():  # All of an ods file's sheets load at once.
            extent.check(source, name)
        try:
            file.seek(0)
            is_xls = not is_zip and request.suffix == ".xls"
            opened = (
                CalamineWorkbook.from_path(request.path)
                if is_xls
                else CalamineWorkbook.from_filelike(file)
            )
            self._book = stack.enter_context(opened)
        except PasswordError:
            self._refuse_if(True)
        self.names = self._book.sheet_names

    def first_with_data(self) -> _Sheet:
        """A cover has none: one column of notes, without the name of any expected column."""
        cover, expected = None, set(map(fold, self._request.expected))
        for name in (names := self._candidates()):
            sheet = self._load(name)
            filled = (record for row in sheet.rows if (record := Record(0, row)).width)
            top = list(islice(filled, HEADER_SEARCH_ROWS))
            if len(top) > 1 and any(
                r.filled > 1 or r.mentions(expected) or not expected for r in top
            ):
                return sheet
            if top and cover is None:
                cover = sheet
        return cover or _Sheet(names[0], [], [])

    def _candidates(self) -> list[str]:
        wanted, names = self._request.sheet, self.names
        if wanted is None or len(names) == 1:
            sheets = (
                one for one in self._book.sheets_metadata if one.typ == SheetTypeEnum.WorkSheet
            )
            visible = [one.name for one in sheets if one.visible == SheetVisibleEnum.Visible]
            return (
                [name for name in visible if name != self._request.other_sheet] or visible or names
            )
        if wanted not in names:
            problem = f"{self._request.source} has no sheet {quote(wanted)}."
            raise InputError(f"{problem} {suggestion(wanted, names)}")
        return [wanted]

    def _load(self, name: str) -> _Sheet:
        if self._archive:
            xlsx_extent(self._archive, name).check(self._request.source, name)
        sheet = self._book.get_sheet_by_name(name)
        ranges = sheet.merged_cell_ranges or ()
        merges = [Merge(top + 1, bottom + 1, left) for (top, left), (bottom, _) in ranges]
        merges = merges or self._extents.get(name, Extent()).merges
        return _Sheet(name, sheet.to_python(skip_empty_area=False), merges)

    def _refuse_if(self, is_locked: bool) -> None:
        if is_locked:
            raise InputError(f"{self._request.source} has a password. Save a copy without one.")


def _unmerged(rows: Iterable[Record], merges: list[Merge]) -> Iterator[Record]:
    """A merged cell's value holds for all its rows. One that starts in the header is no value."""
    starts, held = defaultdict(list), dict[int, tuple[int, Any]]()
    for merge in merges:
        starts[merge.line].append(merge)
    for record in rows:
        cells = list(record.cells)
        own = (merge for merge in starts.get(record.line, ()) if merge.column < len(cells))
        held |= {merge.column: (merge.last_line, cells[merge.column]) for merge in own}
        for column, (last_line, value) in held.items():
            if record.line <= last_line and record.width:
                cells[column] = value
        yield Record(record.line, cells)


def _mixed_cells(body: list[Record], names: list[str]) -> dict[int, dict[str, Any]]:
    """Of columns with cells of several types, which an output should give back as they were."""
    columns = zip(*(record.cells for record in body), strict=True)
    kinds = ({type(cell) for cell in column if cell not in ("", None)} for column in columns)
    mixed = [place for place, own in enumerate(kinds) if len(own) > 1]
    return {line: {names[i]: cells[i] for i in mixed} for line, cells in body if mixed}


def _decimal_mark(rows: list[list[Any]]) -> str | None:
    """For a sheet whose fractions were all pasted as text."""
    if any(isinstance(cell, float) and cell % 1 for row in rows for cell in row):
        return None
    return decimal_mark_of(
        possible_numbers(zip_longest(*(map(_whole, row) for row in rows[1:200])))
    )


def _whole(cell: Any) -> Any:
    """Workbooks hold every number as a float."""
    return (
        int(cell) if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53 else cell
    )
