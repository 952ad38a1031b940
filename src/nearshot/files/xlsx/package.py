"""Finding the parts of an xlsx archive, which refer to each other through *relationships*."""

import posixpath
import re
from collections.abc import Iterator
from typing import NamedTuple
from xml.etree import ElementTree
from zipfile import ZipFile

from nearshot.files.xlsx.addresses import Area

WORKBOOK_PART = "xl/workbook.xml"

_BLOCK_BYTES = 2**22
_MAX_TAG_BYTES = 4096
_FORMULA_TAG = re.compile(rb"<(?:\w+:)?f[\s>]")


class Relationship(NamedTuple):
    """A reference from one part of an archive to another."""

    id: str
    kind: str
    """The last word of its type, such as "worksheet" or "table"."""
    part: str


class Package:
    """An open xlsx `archive`. Its parts are named in lower case, with "/" between folders."""

    def __init__(self, archive: ZipFile) -> None:
        self.archive = archive
        self.members = {
            member.filename.lower().replace("\\", "/"): member for member in archive.infolist()
        }

    def read(self, part: str) -> bytes:
        """Return the content of `part`, or raise `KeyError` if it is missing."""
        return self.archive.read(self.members[part])

    def list_relationships(self, part: str) -> list[Relationship]:
        """Return the references from `part` to other parts that the archive holds."""
        listing = relationships_part(part)
        if listing not in self.members:
            return []
        relationships = []
        for entry in ElementTree.fromstring(self.read(listing)):
            target = entry.get("Target", "").lower().replace("\\", "/")
            # Some programs give a path from the archive's root without its first slash.
            folder = "" if target.startswith("xl/") else posixpath.dirname(part)
            path = posixpath.normpath(posixpath.join(folder, target)).lstrip("/")
            if path in self.members:
                kind = posixpath.basename(entry.get("Type", ""))
                relationships.append(Relationship(entry.get("Id", ""), kind, path))
        return relationships

    def list_related(self, part: str, kind: str) -> list[str]:
        """Return the parts of one `kind`, such as "table", that `part` refers to."""
        return [other.part for other in self.list_relationships(part) if other.kind == kind]

    def find_sheet(self, name: str) -> tuple[int, str]:
        """Return the position, from 0, and the part of the sheet `name`, or raise `KeyError`."""
        workbook = ElementTree.fromstring(self.read(WORKBOOK_PART))
        part_by_id = {other.id: other.part for other in self.list_relationships(WORKBOOK_PART)}
        for position, sheet in enumerate(workbook.iterfind(".//{*}sheet")):
            for key, value in sheet.items():
                if key.endswith("}id") and sheet.get("name") == name:
                    return position, part_by_id[value]
        raise KeyError(name)

    def find_totals_lines(self, sheet: str) -> dict[int, int]:
        """Map the first line of each Excel table on `sheet` that has a totals row to that row."""
        _, sheet_part = self.find_sheet(sheet)
        lines = {}
        for part in self.list_related(sheet_part, "table"):
            table = ElementTree.fromstring(self.read(part))
            if table.get("totalsRowCount") == "1":
                area = Area.parse(table.attrib["ref"])
                lines[area.top] = area.bottom
        return lines

    @property
    def has_macros(self) -> bool:
        """Return whether the workbook holds macros in Visual Basic."""
        return bool(self.list_related(WORKBOOK_PART, "vbaProject"))

    def has_formulas(self, part: str) -> bool:
        """Return whether the sheet in `part` has any formula."""
        return any(map(_FORMULA_TAG.search, self.read_blocks(part)))

    def read_blocks(self, part: str) -> Iterator[bytes]:
        """Yield the XML of `part` in blocks to search for tags, never splitting a tag in two."""
        carried = b""
        with self.archive.open(self.members[part]) as file:
            while block := file.read(_BLOCK_BYTES):
                complete, bracket, last_tag = (carried + block).rpartition(b"<")
                carried = (bracket + last_tag)[:_MAX_TAG_BYTES]
                yield complete
        yield carried


def relationships_part(part: str) -> str:
    """Return the name of the part that lists the references from `part` to others."""
    folder, name = posixpath.split(part)
    return posixpath.join(folder, "_rels", f"{name}.rels")
