"""Writing an output into the XML of the sheet that its rows came from.

The XML is read twice, a row at a time: first to learn what the sheet holds, and then to write it.
"""

import heapq
from collections.abc import Iterator, Sequence
from copy import copy
from operator import itemgetter

import polars as pl
from lxml import etree

from nearshot.data.table import Origin, SheetLayout
from nearshot.files.xlsx.addresses import Area
from nearshot.files.xlsx.changes import NotEditableError, SheetChanges
from nearshot.files.xlsx.elements import (
    Element,
    add_child,
    parse_xml,
    remove_element,
    serialise_xml,
)
from nearshot.files.xlsx.package import WORKBOOK_PART, Package
from nearshot.files.xlsx.rows import CellStyles, RowEditor, RowStream, index_cells
from nearshot.notices import Notice, notify

# The widths of columns are in characters.
_MIN_COLUMN_WIDTH = 12
_MAX_COLUMN_WIDTH = 56
_FILTER_BUTTON_WIDTH = 4
_ROWS_MARK = "nearshot: the rows go here"


class CellsUnmerged(Notice):
    """Merged cells are split in the output, because their rows got different values."""

    areas: list[str]
    says = "These merged cells are split, since their rows have different answers: {areas:list}."
    severity = "note"


class AnswersCovered(Notice):
    """Some answers were written into cells that a merged cell hides."""

    areas: list[str]
    says = "These merged cells cover an answer, which shows if you unmerge them: {areas:list}."
    severity = "note"


class FormulasReplaced(Notice):
    """Values were written over formulas, such as those that left the target blank."""

    n_cells: int
    says = "The output has answers in place of {n_cells:#formula}."
    severity = "note"


class SheetEditor:
    """A writer of the output `frames` into the sheet in a `package`'s `part`.

    `origin` describes the input, and `layout` says where in the sheet its table lies. Making one
    raises `NotEditableError` if the output does not fit into the sheet.

    Attributes
    ----------
    changes
        The cells to write.
    outline
        The sheet's XML without its rows. Both may be altered until `generate_xml` is called.
    """

    def __init__(
        self,
        package: Package,
        part: str,
        frames: Sequence[pl.DataFrame],
        layout: SheetLayout,
        origin: Origin,
    ) -> None:
        self._rows = RowStream(package, part)
        self._lines_in_file: set[int] = set()
        self._array_formulas: list[Area] = []
        self._header_style: str | None = None
        last_used_column = self._survey(layout)
        self.outline = self._rows.outline
        self.changes = SheetChanges(frames, layout, origin, last_used_column + 1)
        for area in self._array_formulas:
            is_one_cell = (area.top, area.left) == (area.bottom, area.right)
            if not is_one_cell and self.changes.count_within(area):
                raise NotEditableError(f"one formula fills all of {area.format()}")

        styles = CellStyles(
            self._header_style, self._read_column_styles(), _find_general_styles(package)
        )
        self._editor = RowEditor(self.changes, styles)
        self._fit_merged_cells()
        self._show_new_columns()
        for dimension in self.outline.iterfind("{*}dimension"):
            area = Area.parse(dimension.get("ref"))
            right = max(area.right, self.changes.new_right)
            bottom = max(area.bottom, layout.last_line)
            dimension.set("ref", area._replace(right=right, bottom=bottom).format())

    @property
    def has_replaced_formulas(self) -> bool:
        """Return whether `generate_xml` has written over any formula."""
        return self._editor.n_formulas_replaced > 0

    def _survey(self, layout: SheetLayout) -> int:
        """Read through the sheet, and return the last column that is in use beside the table.

        A cell is in use if it is merged, or holds anything, even an error or a formula for "".
        """
        last_title = last_used = max(layout.columns.values())
        for line, row in self._rows:
            self._lines_in_file.add(line)
            if not layout.header_line <= line <= layout.last_line:
                continue
            cells = index_cells(row)
            if max(cells, default=0) > last_used:
                last_used = max(last_used, *(column * _is_used(c) for column, c in cells.items()))
            if line == layout.header_line:
                # A column of notes beside the table has no title, and so no style for one.
                titled = [c for column, c in cells.items() if column <= last_title and _is_used(c)]
                self._header_style = titled[-1].get("s") if titled else None
            for formula in row.iter("{*}f"):
                if formula.get("t") in ("array", "dataTable") and formula.get("ref"):
                    self._array_formulas.append(Area.parse(formula.get("ref")))
        for merged in self._rows.outline.iterfind("{*}mergeCells/{*}mergeCell"):
            area = Area.parse(merged.get("ref"))
            if area.top <= layout.last_line and area.bottom >= layout.header_line:
                last_used = max(last_used, area.right)
        return last_used

    def _read_column_styles(self) -> dict[int, str]:
        """Return the style of each column that has one, up to the output's last."""
        return {
            column: span.get("style")
            for span in self.outline.iterfind("{*}cols/{*}col[@style]")
            for column in range(
                int(span.get("min")), min(int(span.get("max")), self.changes.new_right) + 1
            )
        }

    def _fit_merged_cells(self) -> None:
        """Split the merged cells whose rows get different values, and report any that hide one."""
        split, covering = [], []
        for merged in self.outline.findall("{*}mergeCells/{*}mergeCell"):
            area = Area.parse(merged.get("ref"))
            if not self.changes.fit_to_merged_cell(area):
                split.append(area.format())
                remove_element(merged)
            elif self.changes.count_within(area._replace(left=area.left + 1)):
                covering.append(area.format())
        if split:
            listing = self.outline.find("{*}mergeCells")
            listing.set("count", str(len(listing)))
            if not len(listing):  # Excel takes an empty list for damage.
                remove_element(listing)
            notify(CellsUnmerged(split))
        if covering:
            notify(AnswersCovered(covering))

    def _show_new_columns(self) -> None:
        """Make each new column wide enough to read, even if it was among hidden, empty ones."""
        new_columns = self.changes.new_columns
        if not new_columns:
            return
        listing = self.outline.find("{*}cols")
        if listing is None:
            listing = add_child(self.outline, "cols")
            self.outline.find("{*}sheetData").addprevious(listing)
        first, last = min(new_columns), max(new_columns)
        # One element describes a span of columns. Spans must be in order, and must not overlap.
        for span in self.outline.findall("{*}cols/{*}col"):
            start, end = int(span.get("min")), int(span.get("max"))
            remove_element(span)
            for left, right in ((start, min(end, first - 1)), (max(start, last + 1), end)):
                if left <= right:
                    piece = copy(span)
                    piece.attrib.update({"min": str(left), "max": str(right)})
                    listing.append(piece)
        for column, length in new_columns.items():
            width = min(max(length + _FILTER_BUTTON_WIDTH, _MIN_COLUMN_WIDTH), _MAX_COLUMN_WIDTH)
            number = str(column)
            add_child(listing, "col", min=number, max=number, width=str(width), customWidth="1")
        listing[:] = sorted(listing.iterfind("{*}col"), key=lambda span: int(span.get("min")))
        for emptied in self.outline.findall("{*}cols")[1:]:
            remove_element(emptied)

    def generate_xml(self) -> Iterator[bytes]:
        """Yield the edited sheet's XML in pieces, none of which splits a row."""
        sheet_data = self.outline.find("{*}sheetData")
        sheet_data.text = _ROWS_MARK
        start, _, end = serialise_xml(self.outline).partition(_ROWS_MARK.encode())
        # A row that is serialised alone declares all the sheet's namespaces again.
        declarations = [
            (f' xmlns:{prefix}="{uri}"' if prefix else f' xmlns="{uri}"').encode()
            for prefix, uri in sheet_data.nsmap.items()
        ]
        missing_lines = sorted(self.changes.cells.keys() - self._lines_in_file)
        missing_rows = ((line, add_child(sheet_data, "row")) for line in missing_lines)

        yield start
        for line, row in heapq.merge(self._rows, missing_rows, key=itemgetter(0)):
            self._editor.edit(line, row)
            xml = etree.tostring(row, encoding="UTF-8", xml_declaration=False, with_tail=False)
            tag, bracket, content = xml.partition(b">")
            for declaration in declarations:
                tag = tag.replace(declaration, b"")
            yield tag + bracket + content
        yield end
        if self.has_replaced_formulas:
            notify(FormulasReplaced(self._editor.n_formulas_replaced))


def _is_used(cell: Element) -> bool:
    """Return whether `cell` holds a value or a formula, and not just a style."""
    return bool(cell.findtext("{*}v") or cell.findall("{*}f") or cell.findall("{*}is"))


def _find_general_styles(package: Package) -> set[str]:
    """Return the indices of the workbook's cell styles whose number format is General."""
    general = set()
    for part in package.list_related(WORKBOOK_PART, "styles"):
        styles = parse_xml(package.read(part))
        # LibreOffice gives General a number of its own.
        formats = styles.iterfind("{*}numFmts/{*}numFmt[@formatCode='General']")
        format_ids = {"0", *(entry.get("numFmtId") for entry in formats)}
        for index, style in enumerate(styles.iterfind("{*}cellXfs/{*}xf")):
            if style.get("numFmtId", "0") in format_ids:
                general.add(str(index))
    return general
