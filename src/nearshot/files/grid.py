"""From the rows of a text file or a sheet to a table: find the header, and check every row."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence, Set
from dataclasses import replace
from itertools import chain, dropwhile, islice, zip_longest
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearshot.data import limits
from nearshot.data.cells import column_from_cells, fold, mended, spell
from nearshot.data.lists import separator_of
from nearshot.data.table import Origin, Table, numbered, titles_of
from nearshot.errors import InputError
from nearshot.files.format import Request
from nearshot.files.surveys import further_headers
from nearshot.notices import Notice, notify
from nearshot.wording import count

HEADER_SEARCH_ROWS = 50


class TitleSkipped(Notice):
    source: str
    line: int
    says = "{source}: the column names are on line {line}; what is above is skipped."


class HeadersSkipped(Notice):
    source: str
    rows: int
    says = "{source}: further headers are skipped: {rows:#row} below the names."


class ShortRows(Notice):
    source: str
    rows: int
    first_line: int
    says = (
        "{source}: {rows:#row} with fewer values than the header, first on line {first_line}. The "
        "cells at their ends count as empty."
    )


class EmptyRowsSkipped(Notice):
    source: str
    rows: int
    first_line: int
    says = (
        "{source}: skipped {rows:#empty row}, first on line {first_line}, so the rows below move "
        "up in any output. To keep such a row, give it an ID."
    )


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

    def mentions(self, folded: Set[str]) -> int:
        return len(folded & {fold(spell(cell)) for cell in self.cells}) if folded else 0


def _is_blank(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def possible_numbers(columns: Iterable[Iterable[Any]]) -> set[str]:
    """The texts that may show a decimal mark, which lists of options such as 1,3 do not."""
    texts = ({spell(cell) for cell in column if cell} for column in columns)
    return set().union(*(own for own in texts if separator_of(own) != ","))


def find_header(records: Sequence[Record], expected: Collection[str]) -> int:
    """The first row that names an expected column; else the first too wide to be a title."""
    top = records[:HEADER_SEARCH_ROWS]
    filled, names = [record.filled for record in top], set(map(fold, expected))
    widths = Counter(filter(None, filled))
    usual = max(widths, key=lambda width: (widths[width], width))
    wide = next(i for i, width in enumerate(filled) if width > usual / 2)
    if top[wide].width >= max(usual, 2) and top[wide].mentions(names):
        top = top[: wide + 1]  # No later row could be preferred.
    named = [i for i, record in enumerate(top) if record.mentions(names)]
    named = [i for i in named if i <= wide or not _is_data(top[i], top[wide:], names)]
    # A title may hold the very word that names a column below it, but it is narrower.
    return max(named, key=lambda i: (min(top[i].width, max(usual, 2)), -i), default=wide)


def _is_data(record: Record, rows: Sequence[Record], names: Set[str]) -> bool:
    """Whether a row mentions a name only as a value: one that other rows of its column hold too."""
    return all(
        sum(cell in row.cells[place : place + 1] for row in rows) > 1
        for place, cell in enumerate(record.cells)
        if fold(spell(cell)) in names
    )


def split_header(records: Iterable[Record], request: Request) -> tuple[Record, Iterator[Record]]:
    """The column names, and the rows of data."""
    source, remaining = request.source, dropwhile(lambda record: not record.width, records)
    if not (top := list(islice(remaining, HEADER_SEARCH_ROWS))):
        raise InputError(f"{source} is empty. It needs a row of column names, then the rows.")
    if start := find_header(top, request.expected):
        notify(TitleSkipped(source, top[start].line))
    header, *below = top[start:]
    if further := further_headers(header.cells, [record.cells for record in below]):
        notify(HeadersSkipped(source, further))
        # A question with several boxes names only its first column. The next row names the rest.
        pairs = zip_longest(header.cells, below[0].cells)
        header = Record(header.line, [under if _is_blank(name) else name for name, under in pairs])
    return header, chain(below[further:], remaining)


class Grid:
    """Makes tables of the rows under one header."""

    def __init__(self, header: Record, request: Request, origin: Origin) -> None:
        self.source = source = request.source
        limits.COLUMNS.check(header.width, source)
        if not header.width:
            raise InputError(f"{source} has no column names.")
        cells = header.cells[: header.width]
        titles = ["" if _is_blank(cell) else mended(spell(cell)).strip() for cell in cells]
        named = [title or f"unnamed {place}" for place, title in enumerate(titles, 1)]
        self.names = numbered(named)
        self.rows_at_once = request.rows_at_once(len(named))
        self._origin = replace(origin, titles=titles_of(self.names, named, source))
        self._untitled = [place for place, title in enumerate(titles) if not title]
        self._margins: set[int] | None = None

    def tables(self, records: Iterable[Record]) -> Iterator[Table]:
        """At least one, unless this grid has made one already."""
        return (self.table_of(body) for body in self.stretches(records))

    def stretches(self, records: Iterable[Record]) -> Iterator[list[Record]]:
        rows = _rows(records, len(self.names), self.source)
        while (body := list(islice(rows, self.rows_at_once))) or self._margins is None:
            yield body

    def table_of(self, body: list[Record]) -> Table:
        cells = list(zip(*(record.cells for record in body), strict=True)) or [()] * len(self.names)
        columns = list(map(column_from_cells, self.names, cells))
        return self.table(columns, np.array([record.line for record in body], dtype=np.int64))

    def table(self, columns: list[pl.Series], lines: NDArray[np.int64]) -> Table:
        empty = {place for place in self._untitled if not columns[place].count()}
        if self._margins is None:  # No name and no values.
            self._margins = empty
        if late := self._margins - empty:
            name = self.names[min(late)]
            raise InputError(
                f"{self.source}: {name} has values, far down, but no name. Give it one."
            )
        kept = [column for place, column in enumerate(columns) if place not in self._margins]
        return Table(pl.DataFrame(kept), source=self.source, lines=lines, origin=self._origin)


def _rows(records: Iterable[Record], width: int, source: str) -> Iterator[Record]:
    """Each with exactly `width` cells.

    Empty rows are skipped, unless they are a lone column's cells.
    """
    blanks: list[Record] = []
    short: list[int] = []
    empty: list[int] = []
    last_line = 0
    for record in records:
        line, cells = record
        if len(cells) == width > 1 and not (_is_blank(cells[0]) and not record.width):
            last_line = line
            yield record
            continue
        if record.width > width:
            raise InputError(
                f"{source}: line {line} has {count(record.width, 'value')} but the header has "
                f"{count(width, 'name')}. Name every column, and put quotes round text that holds "
                "the separator."
            )
        if width == 1 and not cells:
            blanks.append(Record(line, [None]))  # A row only if another follows it.
        elif width == 1 or record.width:
            yield from blanks
            blanks.clear()
            short += [line] * (len(cells) < width)
            last_line = line
            yield Record(line, [*cells, *[None] * width][:width])
        elif len(cells) > 1:  # A bare line break is only layout.
            empty.append(line)
    between = [line for line in empty if line < last_line]
    if between:
        notify(EmptyRowsSkipped(source, len(between), between[0]))
    if short:
        notify(ShortRows(source, len(short), short[0]))
