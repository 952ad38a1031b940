"""How far a sheet reaches, found before it is read: the reader lays it out in full."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import NamedTuple
from xml.etree import ElementTree
from zipfile import ZipFile

from nearshot.data import limits
from nearshot.wording import quote

_CELL = re.compile(rb"""<(?:\w+:)?c\s(?:[^<>]*?\s)?r\s*=\s*["']([A-Za-z]+)(\d+)[^<>]*(?<!/)>""")
_PROMISED_STRINGS = re.compile(rb"""uniqueCount\s*=\s*["'](\d+)""")
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_REMEDY = "Delete stray rows and columns, or save it as CSV."


class Merge(NamedTuple):
    """Cells of one column that are merged. Lines count from 1, and columns from 0."""

    line: int
    last_line: int
    column: int


@dataclass
class Extent:
    rows: int = 0
    columns: int = 0
    filled: int = 0
    merges: list[Merge] = field(default_factory=list)

    def check(self, source: str, sheet: str) -> None:
        corner = f"{_letters(min(self.columns, 26**9))}{self.rows}"
        place, cells = (
            f"{source}: sheet {quote(sheet)}, which reaches {corner},",
            self.rows * self.columns,
        )
        limits.SHEET_CELLS.check(cells, place, _REMEDY)
        if cells > 100 * self.filled:
            limits.EMPTY_CELLS.check(cells - self.filled, place, _REMEDY)


def check_archive(archive: ZipFile, source: str) -> None:
    limits.WORKBOOK_BYTES.check(sum(part.file_size for part in archive.infolist()), source, _REMEDY)
    for name in archive.namelist():
        if "sharedstrings" in name.lower():
            for block in _blocks(archive, name):
                promised = max(map(int, _PROMISED_STRINGS.findall(block)), default=0)
                limits.SHEET_CELLS.check(promised, source, _REMEDY)


def xlsx_extent(archive: ZipFile, sheet: str) -> Extent:
    """Cells that are only formatted cost nothing, and do not count."""
    extent = Extent()
    for block in _blocks(archive, _part_of(archive, sheet)):
        places = _CELL.findall(block)
        extent.rows = max([extent.rows, *map(int, {row for _, row in places})])
        extent.columns = max([extent.columns, *map(_number, {letters for letters, _ in places})])
        extent.filled += block.count(b"</c>") + block.count(b":c>")
    return extent


def ods_extents(archive: ZipFile) -> dict[str, Extent]:
    extents, extent, line = {}, Extent(), 1
    with archive.open("content.xml") as file:
        for _, element in ElementTree.iterparse(file):
            if element.tag == _TABLE + "table-row":
                line += _measure_row(element, line, extent)
                element.clear()
            elif element.tag == _TABLE + "table":
                extents[element.get(_TABLE + "name", "")], extent, line = extent, Extent(), 1
    return extents


def _measure_row(row: ElementTree.Element, line: int, extent: Extent) -> int:
    """Returns how many rows this element stands for."""
    rows, column = int(row.get(_TABLE + "number-rows-repeated", 1)), 0
    for cell in row:
        columns = int(cell.get(_TABLE + "number-columns-repeated", 1))
        if (spanned := int(cell.get(_TABLE + "number-rows-spanned", 1))) > 1:
            extent.merges.append(Merge(line, line + spanned - 1, column))
        column += columns
        if len(cell) or any("value" in key or "formula" in key for key in cell.attrib):
            extent.rows, extent.columns = line + rows - 1, max(extent.columns, column)
            extent.filled += rows * columns
    return rows


def _part_of(archive: ZipFile, sheet: str) -> str:
    parts = {name.lower().replace("\\", "/"): name for name in archive.namelist()}
    book, links = (
        ElementTree.fromstring(archive.read(parts[name]))
        for name in ("xl/workbook.xml", "xl/_rels/workbook.xml.rels")
    )
    entry = next(one for one in book.iterfind(".//{*}sheet") if one.get("name") == sheet)
    link = next(value for key, value in entry.items() if key.endswith("}id"))
    target = next(one.attrib["Target"] for one in links if one.get("Id") == link)
    path = PurePosixPath("/xl", target.lower().removeprefix("xl/"))
    return parts[str(path).lstrip("/")]


def _blocks(archive: ZipFile, name: str) -> Iterator[bytes]:
    """Each ends before a tag, so that none is cut."""
    rest = b""
    with archive.open(name) as file:
        while block := file.read(2**22):
            whole, start, tail = (rest + block).rpartition(b"<")
            rest = (start + tail)[:4096]
            yield whole
    yield rest


def _number(letters: bytes) -> int:
    return sum(
        (letter - 64) * 26**place for place, letter in enumerate(reversed(letters[-9:].upper()))
    )


def _letters(number: int) -> str:
    return _letters((number - 1) // 26) + chr(65 + (number - 1) % 26) if number > 0 else ""
