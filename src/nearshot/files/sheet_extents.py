"""Measuring how far the sheets of a workbook reach, from their XML, before they are read.

The workbook library lays a sheet out as a full rectangle. So one stray cell in a far corner of a
small file would make it ask for a huge amount of memory, and such a sheet is refused first.
"""

import re
from dataclasses import dataclass, field
from typing import NamedTuple
from xml.etree import ElementTree
from zipfile import ZipFile

from nearshot.data import limits
from nearshot.files.xlsx.addresses import column_letters, column_number
from nearshot.files.xlsx.package import Package
from nearshot.wording import quote

_XLSX_CELL_TAG = re.compile(
    rb"""<(?:\w+:)?c\s(?:[^<>]*?\s)?r\s*=\s*["']([A-Za-z]+)(\d+)[^<>]*(?<!/)>"""
)
"""The opening tag of a cell with content, such as <c r="B7">. The groups are "B" and "7"."""
_XLSX_STRING_COUNT = re.compile(rb"""uniqueCount\s*=\s*["'](\d+)""")
"""The number of shared strings that an xlsx file declares."""
_ODS_TABLE_NAMESPACE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"

_SPARSE_CELLS_PER_FILLED = 100
"""A sheet with more cells than this for each filled one is held to the limit on empty cells."""
_REMEDY = "Delete stray rows and columns, or save it as CSV."


class MergedCell(NamedTuple):
    """The lines, counted from 1, that a merged cell covers in its first column, counted from 0."""

    first_line: int
    last_line: int
    column: int


@dataclass
class Extent:
    """The size of the rectangle from a sheet's cell A1 to its last row and column with content."""

    n_rows: int = 0
    n_columns: int = 0
    n_filled: int = 0
    """How many cells have content."""
    merged_cells: list[MergedCell] = field(default_factory=list)
    """The cells that span several rows. They are collected for ods files only."""
    formulas: list[tuple[int, int, str]] = field(default_factory=list)
    """The line and the column, from 1, and the text of each formula, for ods files only."""

    def check_limits(self, source: str, sheet: str) -> None:
        """Raise `InputError` if a sheet's used range is too large, or is large and nearly empty.

        Nearly empty means that under one cell in `_SPARSE_CELLS_PER_FILLED` is filled. The message
        names the file as `source` and the sheet as `sheet`.
        """
        last_column = column_letters(self.n_columns)
        place = f"{source}: sheet {quote(sheet)}, which reaches {last_column}{self.n_rows},"
        n_cells = self.n_rows * self.n_columns
        limits.SHEET_CELLS.check(n_cells, place, _REMEDY)
        if n_cells > _SPARSE_CELLS_PER_FILLED * self.n_filled:
            limits.EMPTY_CELLS.check(n_cells - self.n_filled, place, _REMEDY)


def check_archive(package: Package, source: str) -> None:
    """Raise `InputError` if a zipped workbook unpacks to too much, or declares too many strings.

    The strings are an xlsx file's shared cell texts. The message names the file as `source`.
    """
    unpacked_bytes = sum(member.file_size for member in package.archive.infolist())
    limits.WORKBOOK_BYTES.check(unpacked_bytes, source, _REMEDY)
    for part in package.members:
        if "sharedstrings" not in part:
            continue
        for block in package.read_blocks(part):
            n_strings = max(map(int, _XLSX_STRING_COUNT.findall(block)), default=0)
            limits.SHEET_CELLS.check(n_strings, source, _REMEDY)


def measure_xlsx_sheet(package: Package, sheet: str) -> Extent:
    """Return how many rows, columns and filled cells the sheet `sheet` of an xlsx file has.

    Rows and columns are counted from A1 to the last with content. Cells that have only formatting
    cost nothing to read, and do not count.
    """
    extent = Extent()
    _, part = package.find_sheet(sheet)
    for block in package.read_blocks(part):
        references = _XLSX_CELL_TAG.findall(block)
        row_digits = {digits for _, digits in references}
        columns = {letters for letters, _ in references}
        last_row = max(map(int, row_digits), default=0)
        last_column = max((column_number(letters.decode()) for letters in columns), default=0)
        extent.n_rows = max(extent.n_rows, last_row)
        extent.n_columns = max(extent.n_columns, last_column)
        # Count the closing tags, without and with a namespace prefix.
        extent.n_filled += block.count(b"</c>") + block.count(b":c>")
    return extent


def measure_ods_sheets(archive: ZipFile) -> dict[str, Extent]:
    """Return the size of every sheet in an ods (OpenDocument) file, by the sheet's name.

    Each `Extent` holds the last row and column with content, the number of filled cells, the
    cells that are merged over several rows, and the formulas.
    """
    extents = {}
    extent = Extent()
    line = 1
    with archive.open("content.xml") as file:
        # An element is reported when it ends, so a sheet comes after all its rows.
        for _, element in ElementTree.iterparse(file):
            if element.tag == _ODS_TABLE_NAMESPACE + "table-row":
                line += _add_ods_row(element, line, extent)
                element.clear()
            elif element.tag == _ODS_TABLE_NAMESPACE + "table":
                extents[element.get(_ODS_TABLE_NAMESPACE + "name", "")] = extent
                extent = Extent()
                line = 1
    return extents


def _add_ods_row(row: ElementTree.Element, line: int, extent: Extent) -> int:
    """Add one `row` element of an ods sheet to `extent`, the running measure of the sheet's size.

    `line` is the row's number, from 1. One element may stand for a run of identical rows, so return
    how many rows it stands for.
    """
    n_rows = _read_ods_count(row, "number-rows-repeated")
    column = 0
    for cell in row:
        n_columns = _read_ods_count(cell, "number-columns-repeated")
        n_rows_spanned = _read_ods_count(cell, "number-rows-spanned")
        if n_rows_spanned > 1:
            extent.merged_cells.append(MergedCell(line, line + n_rows_spanned - 1, column))
        formula = cell.get(_ODS_TABLE_NAMESPACE + "formula")
        if formula:
            extent.formulas.append((line, column + 1, formula))
        column += n_columns
        has_content = len(cell) > 0 or any(
            "value" in attribute or "formula" in attribute for attribute in cell.attrib
        )
        if has_content:
            extent.n_rows = line + n_rows - 1
            extent.n_columns = max(extent.n_columns, column)
            extent.n_filled += n_rows * n_columns
    return n_rows


def _read_ods_count(element: ElementTree.Element, attribute: str) -> int:
    """Return the count in an `attribute` of an ods file's XML `element`, or 1 if it is absent.

    An example of such an attribute is "number-rows-repeated".
    """
    return int(element.get(_ODS_TABLE_NAMESPACE + attribute, 1))
