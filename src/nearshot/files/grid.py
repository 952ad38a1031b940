"""From the rows of a text file or a sheet to a table: find the header, and check every row."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, dropwhile, islice
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from nearshot.data import limits
from nearshot.data.cells import column_from_cells, fold, spell
from nearshot.data.table import Table, refuse_repeats
from nearshot.errors import InputError
from nearshot.notices import Notice, notify
from nearshot.wording import count

HEADER_SEARCH_ROWS = 50


class TitleSkipped(Notice):
    source: str
    line: int
    says = "{source}: the column names are on line {line}; what is above is skipped."


class ShortRows(Notice):
    source: str
    rows: int
    first_line: int
    says = (
        "{source}: {rows:#row} with fewer values than the header, first on line {first_line}. The "
        "cells at their ends count as empty."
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
    named = [i for i in named if i <= wide or not _is_data(top[i], top[wide:], expected)]
    # A title may hold the very word that names a column below it, but it is narrower.
    return max(named, key=lambda i: (min(top[i].width, max(usual, 2)), -i), default=wide)


def _is_data(record: Record, rows: Sequence[Record], expected: Collection[str]) -> bool:
    """Whether a row mentions a name only as a value: one that other rows of its column hold too."""
    names = {fold(name) for name in expected}
    return all(
        sum(cell in row.cells[place : place + 1] for row in rows) > 1
        for place, cell in enumerate(record.cells)
        if fold(spell(cell)) in names
    )


def tables_from_records(
    records: Iterable[Record], source: str, expected: Collection[str], cells_at_once: int | None
) -> Iterator[Table]:
    remaining = dropwhile(lambda record: not record.width, records)
    if not (top := list(islice(remaining, HEADER_SEARCH_ROWS))):
        raise InputError(f"{source} is empty. It needs a row of column names, then the rows.")
    if start := find_header(top, expected):
        notify(TitleSkipped(source, top[start].line))
    return tables_under(top[start], chain(top[start + 1 :], remaining), source, cells_at_once)


def tables_under(
    header: Record, records: Iterable[Record], source: str, cells_at_once: int | None
) -> Iterator[Table]:
    limits.COLUMNS.check(header.width, source)
    titles = [
        "" if _is_blank(cell) else spell(cell).strip() for cell in header.cells[: header.width]
    ]
    names = [title or f"unnamed {place}" for place, title in enumerate(titles, 1)]
    refuse_repeats(names, f"{source}: line {header.line}")
    if not names:
        raise InputError(f"{source} has no column names.")

    rows, unused = _rows(records, len(names), source), None
    while (
        body := list(islice(rows, cells_at_once and max(1, cells_at_once // len(names))))
    ) or unused is None:
        cells = list(zip(*(record.cells for record in body), strict=True)) or [()] * len(names)
        columns = list(map(column_from_cells, names, cells))
        if unused is None:  # A margin: no name and no values.
            untitled = (c for c, title in zip(columns, titles, strict=True) if not title)
            unused = {column.name for column in untitled if not column.count()}
        if late := [c.name for c in columns if c.name in unused and c.count()]:
            raise InputError(f"{source}: {late[0]} has values, far down, but no name. Give it one.")
        lines = np.array([record.line for record in body], dtype=np.int64)
        yield Table(
            pl.DataFrame([c for c in columns if c.name not in unused]), source=source, lines=lines
        )


def _rows(records: Iterable[Record], width: int, source: str) -> Iterator[Record]:
    """Each with exactly `width` cells.

    Empty rows are skipped, unless they are a lone column's cells.
    """
    blanks: list[Record] = []
    short: list[int] = []
    for record in records:
        line, cells = record
        if len(cells) == width > 1 and not (_is_blank(cells[0]) and not record.width):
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
            yield Record(line, [*cells, *[None] * width][:width])
    if short:
        notify(ShortRows(source, len(short), short[0]))
