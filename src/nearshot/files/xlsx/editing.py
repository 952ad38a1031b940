"""Writing a copy of a workbook that has an output in one sheet, and is otherwise as it was.

A library that loads a workbook and saves it again drops what it does not know, such as charts and
the stored values of formulas. So every part that the output does not concern is copied unread.
"""

import io
import posixpath
import shutil
import zlib
from collections.abc import Iterable, Sequence
from typing import BinaryIO
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

import polars as pl

from nearshot.data.table import Origin
from nearshot.errors import InputError
from nearshot.files.xlsx.addresses import Area
from nearshot.files.xlsx.changes import NotEditableError
from nearshot.files.xlsx.elements import (
    Element,
    add_child,
    parse_xml,
    remove_element,
    serialise_xml,
)
from nearshot.files.xlsx.package import WORKBOOK_PART, Package, relationships_part
from nearshot.files.xlsx.ranges import TableRenames, resize_filter, resize_table
from nearshot.files.xlsx.sheet import SheetEditor
from nearshot.notices import Notice, notify

_CONTENT_TYPES_PART = "[content_types].xml"
_PLAIN_WORKBOOK_TYPE = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet.main+xml"
_MACRO_WORKBOOK_TYPE = "application/vnd.ms-excel.sheet.macroEnabled.main+xml"
_BEFORE_CALCULATION = ("{*}sheets", "{*}functionGroups", "{*}externalReferences", "{*}definedNames")
"""The last elements that may come before a workbook's `calcPr`. Excel insists on their order."""
_FOLDERS_WITH_FORMULAS = ("xl/worksheets/", "xl/tables/", "xl/charts/", WORKBOOK_PART)
_SIGNS_OF_DAMAGE = (
    SyntaxError,
    BadZipFile,
    zlib.error,
    EOFError,
    RuntimeError,
    LookupError,
    ValueError,
    TypeError,
    AttributeError,
)
"""What a broken archive raises, or XML that lacks an element or a number which it must have."""


class MacrosDropped(Notice):
    """The input's macros are left out, since the output's format cannot hold them."""

    says = "An xlsx file cannot hold the workbook's macros. To keep them, write an xlsm file."


class FormulasPending(Notice):
    """The workbook's formulas have the values that they had before the answers were written."""

    says = (
        "Formulas take in the answers when Excel opens the workbook. In LibreOffice, press "
        "Ctrl+Shift+F9."
    )
    severity = "routine"


def edit_workbook(
    frames: Sequence[pl.DataFrame], file: BinaryIO, origin: Origin, *, allows_macros: bool
) -> None:
    """Write the workbook that `origin` carries to `file`, with the output `frames` in its sheet.

    `frames` must hold all the rows that were read, in the same order. `allows_macros` says that
    `file` is an xlsm file. Raise `NotEditableError`, perhaps after writing some of the file, if the
    workbook is damaged or the output does not fit into it.
    """
    assert origin.original
    assert origin.layout
    try:
        with (
            ZipFile(io.BytesIO(origin.original)) as source,
            ZipFile(file, "w", ZIP_DEFLATED) as target,
        ):
            package = Package(source)
            position, part = package.find_sheet(origin.sheet or "")
            sheet = SheetEditor(package, part, frames, origin.layout, origin)
            copy = _WorkbookCopy(package, target)
            copy.set_format(allows_macros=allows_macros)
            copy.write_sheet(sheet, position, part)
            copy.request_recalculation()
            copy.write_other_parts()
    except InputError:
        raise
    except _SIGNS_OF_DAMAGE as error:
        raise NotEditableError("a part of it is damaged") from error


def allow_macros(workbook: bytes, file: BinaryIO) -> None:
    """Write the xlsx file `workbook` to `file` as an xlsm file."""
    with ZipFile(io.BytesIO(workbook)) as source, ZipFile(file, "w", ZIP_DEFLATED) as target:
        copy = _WorkbookCopy(Package(source), target)
        copy.set_format(allows_macros=True)
        copy.write_other_parts()


class _WorkbookCopy:
    """A copy of `package` that is being written to the archive `target`, with some parts edited."""

    def __init__(self, package: Package, target: ZipFile) -> None:
        self._package = package
        self._target = target
        self._unwritten = dict(package.members)
        self._edited: dict[str, Element] = {}
        self._renames: dict[str, TableRenames] = {}

    def _edit(self, part: str) -> Element:
        """Return the XML of `part`, to alter in place until `write_other_parts` writes it."""
        if part not in self._edited:
            self._edited[part] = parse_xml(self._package.read(part))
        return self._edited[part]

    def _has_changed(self, part: str) -> bool:
        """Return whether `part` was opened with `_edit`, and then really altered."""
        if part not in self._edited:
            return False
        original = parse_xml(self._package.read(part))
        return serialise_xml(self._edited[part]) != serialise_xml(original)

    def set_format(self, *, allows_macros: bool) -> None:
        """Declare the copy an xlsm or an xlsx file, since Excel refuses one of the wrong suffix."""
        kinds = {other.kind for other in self._package.list_relationships(WORKBOOK_PART)}
        if not allows_macros and kinds & {"xlMacrosheet", "xlIntlMacrosheet"}:
            raise NotEditableError("only an xlsm file can hold its sheets of macros")
        if not allows_macros and self._package.has_macros:
            self._drop_related("vbaProject")
            notify(MacrosDropped())
        wanted = _MACRO_WORKBOOK_TYPE if allows_macros else _PLAIN_WORKBOOK_TYPE
        for entry in self._edit(_CONTENT_TYPES_PART).iterfind("*[@ContentType]"):
            if entry.get("ContentType").endswith(".main+xml"):
                entry.set("ContentType", wanted)

    def write_sheet(self, sheet: SheetEditor, position: int, part: str) -> None:
        """Write the edited `sheet`, which is in `part` and at `position` among the sheets."""
        filter_area = resize_filter(sheet.outline, sheet.changes)
        if filter_area:
            self._move_filter_name(position, filter_area)
        for table_part in self._package.list_related(part, "table"):
            renames = resize_table(self._edit(table_part), sheet.changes)
            if renames:
                self._renames[table_part] = renames
        self._write(part, sheet.generate_xml(), is_own_sheet=True)
        if sheet.has_replaced_formulas:
            # Excel rebuilds this list of all formulas if it is missing, but not if it is wrong.
            self._drop_related("calcChain")

    def _move_filter_name(self, position: int, area: Area) -> None:
        """Point the hidden name, by which a workbook repeats a sheet's filter, at `area`."""
        path = f".//{{*}}definedName[@name='_xlnm._FilterDatabase'][@localSheetId='{position}']"
        for name in self._edit(WORKBOOK_PART).iterfind(path):
            sheet, mark, _ = (name.text or "").rpartition("!")
            if sheet and "#REF!" not in name.text:
                name.text = sheet + mark + area.format(anchor="$")

    def request_recalculation(self) -> None:
        """Ask the program that opens the copy to compute its formulas again, if it has any."""
        sheets = self._package.list_related(WORKBOOK_PART, "worksheet")
        if not any(map(self._package.has_formulas, sheets)):
            return
        workbook = self._edit(WORKBOOK_PART)
        settings = workbook.find("{*}calcPr")
        if settings is None:
            settings = add_child(workbook, "calcPr")
            list(workbook.iterchildren(*_BEFORE_CALCULATION))[-1].addnext(settings)
        settings.set("fullCalcOnLoad", "1")
        notify(FormulasPending())

    def _drop_related(self, kind: str) -> None:
        """Leave out the workbook's parts of one `kind`, and all that refers or belongs to them."""
        dropped = set()
        for part in self._package.list_related(WORKBOOK_PART, kind):
            signatures = [other.part for other in self._package.list_relationships(part)]
            dropped |= {part, relationships_part(part), *signatures}
        for part in dropped:
            self._unwritten.pop(part, None)
        for entry in self._edit(relationships_part(WORKBOOK_PART)).findall("*"):
            if posixpath.basename(entry.get("Type", "")) == kind:
                remove_element(entry)
        suffixes = {part.rpartition(".")[2] for part in self._unwritten}
        for entry in self._edit(_CONTENT_TYPES_PART).findall("*"):
            is_dropped = entry.get("PartName", "").lower().lstrip("/") in dropped
            is_unused = entry.get("Extension", "xml").lower() not in suffixes
            if is_dropped or is_unused:
                remove_element(entry)

    def write_other_parts(self) -> None:
        """Write every part that is neither written yet nor dropped."""
        for part, member in list(self._unwritten.items()):
            if self._has_changed(part):
                self._write(part, [serialise_xml(self._edited[part])])
            elif self._renames and part.startswith(_FOLDERS_WITH_FORMULAS) and part.endswith("xml"):
                self._write(part, [self._package.read(part)])
            elif not member.is_dir():
                with (
                    self._package.archive.open(member) as original,
                    self._target.open(member.filename, "w") as copy,
                ):
                    shutil.copyfileobj(original, copy)

    def _write(self, part: str, pieces: Iterable[bytes], *, is_own_sheet: bool = False) -> None:
        """Write `pieces` of XML as `part`, with formulas following any renamed table columns."""
        member = self._unwritten.pop(part)
        with self._target.open(member.filename, "w") as file:
            for piece in pieces:
                for table_part, renames in self._renames.items():
                    piece = renames.apply(piece, is_own_part=is_own_sheet or part == table_part)
                file.write(piece)
