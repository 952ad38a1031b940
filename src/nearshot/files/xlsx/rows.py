"""Reading a sheet's rows from its XML one at a time, and writing values into their cells."""

from collections.abc import Iterator, Mapping, Set
from decimal import Decimal
from string import digits
from typing import Any, NamedTuple

from lxml import etree

from nearshot.data.cells import format_cell, is_empty, replace_surrogates
from nearshot.files.xlsx.addresses import column_letters, column_number, shift_formula
from nearshot.files.xlsx.changes import SheetChanges
from nearshot.files.xlsx.elements import Element, add_child, escape_text
from nearshot.files.xlsx.package import Package
from nearshot.files.xlsx.values import fits_number_cell

_XML_SPACE = "{http://www.w3.org/XML/1998/namespace}space"


class RowStream:
    """The rows of the sheet in a `package`'s `part`, each of which is freed after its turn.

    Attributes
    ----------
    outline
        Once the rows have run out, the sheet's XML without them.
    """

    outline: Element

    def __init__(self, package: Package, part: str) -> None:
        self._package = package
        self._part = part

    def __iter__(self) -> Iterator[tuple[int, Element]]:
        """Yield each row with its line. A row that gives no line follows the one before it."""
        line = 0
        with self._package.archive.open(self._package.members[self._part]) as file:
            events = etree.iterparse(file, tag="{*}row", resolve_entities=False)
            for _, row in events:
                parent = row.getparent()
                if not parent.tag.endswith("sheetData"):  # A button's anchor has a `row` too.
                    continue
                line = int(row.get("r", line + 1))
                yield line, row
                row.clear(keep_tail=True)
                while row.getprevious() is not None:
                    del parent[0]
        self.outline = events.root
        self.outline.find("{*}sheetData").clear()


def index_cells(row: Element) -> dict[int, Element]:
    """Return a row's cells by column. A cell that gives no address follows the one before it."""
    cells = {}
    column = 0
    for cell in row.iterchildren("{*}c"):
        address = cell.get("r")
        column = column_number(address.rstrip(digits)) if address else column + 1
        cells[column] = cell
    return cells


def list_formulas(package: Package, part: str) -> Iterator[tuple[int, int, str]]:
    """Yield the line, the column and the text of each formula of the sheet in `part`."""
    shared: dict[str, tuple[str, int, int]] = {}
    for line, row in RowStream(package, part):
        if row.find("{*}c/{*}f") is None:
            continue
        for column, cell in index_cells(row).items():
            formula = cell.find("{*}f")
            if formula is None:
                continue
            if formula.text:
                shared[formula.get("si", "")] = (formula.text, line, column)
                yield line, column, formula.text
            elif formula.get("si") in shared:
                text, first_line, first_column = shared[formula.get("si")]
                yield line, column, shift_formula(text, line - first_line, column - first_column)


class CellStyles(NamedTuple):
    """The styles that written cells may take, each by its index in the workbook's list."""

    header: str | None
    """The style of the table's last title."""
    by_column: Mapping[int, str]
    """The style in which a column shows the cells that the file leaves out."""
    general: Set[str]
    """The styles that have no number format, and so cannot show a confidence as a date."""


class RowEditor:
    """A writer of `changes` into a sheet's rows, which it must be given in order.

    Attributes
    ----------
    n_formulas_replaced
        How many of the cells that it wrote had held a formula.
    """

    def __init__(self, changes: SheetChanges, styles: CellStyles) -> None:
        self._changes = changes
        self._styles = styles
        self.n_formulas_replaced = 0
        # A shared formula is spelled out only in its first cell. These are the text, line and
        # column of each one whose first cell was replaced, by its ID.
        self._lost_formulas: dict[str, tuple[str, int, int]] = {}

    def edit(self, line: int, row: Element) -> None:
        """Write the changes to `line` into its `row`."""
        row.set("r", str(line))
        row.attrib.pop("spans", None)  # An optional hint of which columns are in use.
        values = self._changes.cells.get(line, {})
        if not (values or self._lost_formulas):
            return
        cells = index_cells(row)
        for column, cell in cells.items():
            if cell.get("r") is None:
                cell.set("r", f"{column_letters(column)}{line}")
        needs_sorting = len(row) > len(cells)  # An extension must stay after the cells.
        last_column = max(cells, default=0)
        for column, value in sorted(values.items()):
            style = self._choose_style(row, line, column, cells.get(column))
            if column in cells:
                self._empty_cell(cells[column], line, column)
            else:
                cells[column] = add_child(row, "c")
                needs_sorting |= column < last_column
            cells[column].set("r", f"{column_letters(column)}{line}")
            if style:
                cells[column].set("s", style)
            _write_value(cells[column], value)
        if needs_sorting:
            for position, column in enumerate(sorted(cells)):
                if row[position] is not cells[column]:
                    row.insert(position, cells[column])
        if self._lost_formulas:
            self._spell_out_formulas(line, cells)

    def _choose_style(
        self, row: Element, line: int, column: int, cell: Element | None
    ) -> str | None:
        """Return the style for a value in `cell`: the one that a value typed there would have.

        A new column's title takes the header's style instead, and its cells no number format.
        """
        if cell is not None:
            style = cell.get("s")
        elif row.get("customFormat") in ("1", "true"):
            style = row.get("s")
        else:
            style = self._styles.by_column.get(column)
        if column not in self._changes.new_columns:
            return style
        if line == self._changes.header_line:
            return self._styles.header
        return style if style in self._styles.general else None

    def _empty_cell(self, cell: Element, line: int, column: int) -> None:
        """Remove all that `cell` holds, and remember any formula that other cells share."""
        formula = cell.find("{*}f")
        if formula is not None:
            self.n_formulas_replaced += 1
            if formula.get("t") == "shared" and formula.text:
                self._lost_formulas[formula.get("si")] = (formula.text, line, column)
        cell.clear()

    def _spell_out_formulas(self, line: int, cells: Mapping[int, Element]) -> None:
        """Give its own formula to each of a row's `cells` that shared one with a replaced cell."""
        for column, cell in cells.items():
            formula = cell.find("{*}f")
            if formula is not None and formula.get("si") in self._lost_formulas:
                text, first_line, first_column = self._lost_formulas[formula.get("si")]
                formula.attrib.clear()
                formula.text = shift_formula(text, line - first_line, column - first_column)


def _write_value(cell: Element, value: Any) -> None:
    """Put `value` in an empty `cell`, as a truth value, a number, or text that never runs."""
    if is_empty(value):
        return
    if isinstance(value, bool):
        cell.set("t", "b")
        add_child(cell, "v").text = str(int(value))
    elif isinstance(value, int | float | Decimal) and fits_number_cell(value):
        add_child(cell, "v").text = format_cell(float(value))
    else:
        # Text in the cell itself leaves the workbook's list of shared strings as it is.
        cell.set("t", "inlineStr")
        text = add_child(add_child(cell, "is"), "t")
        text.text = escape_text(replace_surrogates(format_cell(value)))
        if text.text != text.text.strip() or "\n" in text.text:
            text.set(_XML_SPACE, "preserve")
