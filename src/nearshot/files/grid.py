"""From the rows of a text file or a sheet to a table: find the header, and check every row."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from nearshot.errors import InputError, notify
from nearshot.files.table import Table, column_from_cells, fold, spell
from nearshot.wording import count, listing

HEADER_SEARCH_ROWS = 50


class Record(NamedTuple):
    line: int
    cells: Sequence[Any]

    @property
    def filled(self) -> int:
        return sum(not _is_blank(cell) for cell in self.cells)

    @property
    def width(self) -> int:
        """The number of cells up to the last that is not blank."""
        width = len(self.cells)
        while width and _is_blank(self.cells[width - 1]):
            width -= 1
        return width

    def mentions(self, names: Collection[str]) -> int:
        return len({fold(spell(cell)) for cell in self.cells} & {fold(name) for name in names})


def _is_blank(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def find_header(records: Sequence[Record], expected: Collection[str]) -> int:
    """The first row that names an expected column; else the first too wide to be a title."""
    top = records[:HEADER_SEARCH_ROWS]
    widths = Counter(record.filled for record in top if record.filled)
    usual = max(widths, key=lambda width: (widths[width], width))
    wide = next(i for i, record in enumerate(top) if record.filled > usual / 2)
    named = [i for i, record in enumerate(top) if record.mentions(expected)]
    # A title may hold the very word that names a column below it, but it is narrower.
    return max(named, key=lambda i: (min(top[i].filled, usual), -i), default=wide)


def table_from_records(records: Sequence[Record], source: str, expected: Collection[str]) -> Table:
    first = next((i for i, record in enumerate(records) if record.width), None)
    if first is None:
        raise InputError(f"{source} is empty. It needs a row of column names, then the rows.")
    start = first + find_header(records[first:], expected)
    header, body = records[start], list(records[start + 1 :])
    if start > first:
        notify(f"{source}: the column names are on line {header.line}; what is above is skipped.")

    width = header.width
    if width > 1:
        body = [record for record in body if record.width]
    # With one column a blank line is a blank cell, unless it only ends the file.
    while body and not body[-1].cells:
        body.pop()
    _check_widths(body, width, source)

    columns = []
    for index, title in enumerate(header.cells[:width]):
        cells = [record.cells[index] if index < len(record.cells) else None for record in body]
        if not _is_blank(title):
            columns.append(column_from_cells(spell(title).strip(), cells))
        elif not all(map(_is_blank, cells)):
            columns.append(column_from_cells(f"unnamed {index + 1}", cells))
    refuse_repeats([column.name for column in columns], f"{source}: line {header.line}")
    lines = np.array([record.line for record in body], dtype=np.int64)
    return Table(pl.DataFrame(columns), source=source, lines=lines)


def refuse_repeats(names: Sequence[str], place: str) -> None:
    if repeated := [name for name, times in Counter(names).items() if times > 1]:
        raise InputError(f"{place} names {listing(repeated)} twice. Give each column its own name.")


def _check_widths(body: Sequence[Record], width: int, source: str) -> None:
    for record in body:
        if len(record.cells) > width and record.width > width:
            raise InputError(
                f"{source}: line {record.line} has {count(record.width, 'value')} but the header "
                f"has {count(width, 'name')}. Name every column, and put quotes round text that "
                "holds the separator."
            )
    if short := [record.line for record in body if 0 < len(record.cells) < width]:
        notify(
            f"{source}: {count(len(short), 'row')} with fewer values than the header, first on "
            f"line {short[0]}. The cells at their ends count as empty."
        )
