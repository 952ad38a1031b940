"""Making a sheet's filter and Excel tables take in new columns, so that a sort keeps rows whole."""

import re
from collections.abc import Mapping
from itertools import count
from typing import NamedTuple
from xml.sax.saxutils import escape

from nearshot.files.xlsx.addresses import Area
from nearshot.files.xlsx.changes import SheetChanges
from nearshot.files.xlsx.elements import Element, add_child, escape_text, remove_element
from nearshot.notices import Notice, notify

_MAX_TABLE_TITLE_LENGTH = 255
_FORMULA_ELEMENT = re.compile(rb"<(?:\w+:)?(?:f|\w*[fF]ormula\d?|definedName)\b[^>]*>[^<]*")
"""The opening tag and the text of any element that holds a formula."""
_TABLE_REFERENCE = re.compile(r'"[^"]*"|(?P<table>[\w.]*+)\[(?:[^\[\]]|\[[^\[\]]*\])*+\]')
"""A reference such as Sales[cost] or Sales[[#This Row],[cost]], or else a text in quotes."""


class OutsideRange(Notice):
    """The added columns could not be made part of the filter or table that holds their rows."""

    area: str
    says = (
        "The added columns lie outside the filter or table {area}. Widen it before you sort it, "
        "or the rows will be parted from their answers."
    )


class TableRenames(NamedTuple):
    """The columns of an Excel table that were renamed or dropped, which formulas may name."""

    table: str
    new_names: Mapping[str, str | None]

    def apply(self, xml: bytes, *, is_own_part: bool) -> bytes:
        """Return `xml` with its formulas using the new names, and #REF! for a dropped column.

        Within the table's own part or sheet, a reference may leave out the table's name.
        """

        def rewrite(reference: re.Match[str]) -> str:
            """Return one reference to a table's columns, as it must read now."""
            text, table = reference[0], reference["table"]
            if table != self.table and not (table == "" and is_own_part):
                return text
            for old, new in self.new_names.items():
                if f"[{escape(old)}]" in text:
                    if new is None:
                        return "#REF!"
                    text = text.replace(f"[{escape(old)}]", f"[{escape(new)}]")
            return text

        def rewrite_formula(element: re.Match[bytes]) -> bytes:
            """Return one formula's element, with all its references rewritten."""
            return _TABLE_REFERENCE.sub(rewrite, element[0].decode()).encode()

        return _FORMULA_ELEMENT.sub(rewrite_formula, xml)


def resize_filter(sheet: Element, changes: SheetChanges) -> Area | None:
    """Fit the filter of a `sheet` to the output, and return its new area if that has changed."""
    auto_filter = sheet.find("{*}autoFilter[@ref]")
    if auto_filter is None:
        return None
    old_area = Area.parse(auto_filter.get("ref"))
    area = changes.resize(old_area) if old_area.bottom >= changes.header_line else old_area
    if changes.would_tear_rows(area):
        notify(OutsideRange(area.format()))
    if area == old_area:
        return None
    _move_right_edge(sheet, area)
    return area


def resize_table(table: Element, changes: SheetChanges) -> TableRenames | None:
    """Fit an Excel `table` to the output, and return any of its columns that formulas must follow.

    Excel demands that a table's columns have distinct names, whatever their case, and that each is
    the text of its header's cell. So spaces are added to any title in `changes` that would clash
    or be empty. Readers strip them again.
    """
    area = Area.parse(table.get("ref"))
    titles = changes.cells.get(changes.header_line, {})
    has_our_header = area.top == changes.header_line and table.get("headerRowCount") != "0"
    # A query's table has its columns listed in further parts, and loses others on a refresh.
    is_plain = table.get("tableType", "worksheet") == "worksheet"
    titles_fit = all(len(title) < _MAX_TABLE_TITLE_LENGTH for title in titles.values())
    if has_our_header and is_plain and titles_fit:
        area = changes.resize(area)
    if changes.would_tear_rows(area):
        notify(OutsideRange(area.format()))
    if not has_our_header:
        return None

    listing = table.find("{*}tableColumns")
    entries = dict(enumerate(listing.findall("{*}tableColumn"), area.left))
    old_names = {entry.get("name").strip(): entry.get("name") for entry in entries.values()}
    new_ids = count(max(int(entry.get("id")) for entry in entries.values()) + 1)
    taken = {entry.get("name").lower() for column, entry in entries.items() if column not in titles}
    for column in sorted(titles):
        if not area.left <= column <= area.right:
            continue
        while not titles[column] or _spell_name(titles[column]).lower() in taken:
            titles[column] += " "
        if column not in entries:
            entries[column] = add_child(listing, "tableColumn", id=str(next(new_ids)))
        entries[column].set("name", _spell_name(titles[column]))
        taken.add(entries[column].get("name").lower())
    for column, entry in entries.items():
        if column > area.right:
            remove_element(entry)
    listing.set("count", str(area.right - area.left + 1))
    table.set("ref", area.format())
    _move_right_edge(table, area)

    new_names = {old_names[old]: new for old, new in changes.renamed.items() if old in old_names}
    return TableRenames(table.get("displayName"), new_names) if new_names else None


def _spell_name(title: str) -> str:
    """Return a column's `title` as its table's XML must spell it."""
    return escape_text(title).replace("\n", "_x000a_").replace("\t", "_x0009_")


def _move_right_edge(owner: Element, area: Area) -> None:
    """End the filter and the sort of a sheet or a table, `owner`, at the right edge of `area`.

    Criteria for columns beyond that edge are dropped.
    """
    for criterion in owner.findall("{*}autoFilter/{*}filterColumn"):
        if area.left + int(criterion.get("colId")) > area.right:
            remove_element(criterion)
    sorts = [*owner.findall("{*}sortState"), *owner.findall("{*}autoFilter/{*}sortState")]
    for element in [*owner.findall("{*}autoFilter[@ref]"), *sorts]:
        keys = element.findall("{*}sortCondition")
        if any(Area.parse(key.get("ref")).right > area.right for key in keys):
            remove_element(element)
        else:
            element.set("ref", Area.parse(element.get("ref"))._replace(right=area.right).format())
