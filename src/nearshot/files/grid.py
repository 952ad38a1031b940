"""Turning a grid of cells, from a text file or a sheet, into tables.

The header is found among the first rows, below any title. Each later row is checked against it.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence, Set
from dataclasses import replace
from itertools import chain, dropwhile, islice, zip_longest
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearshot.data import limits
from nearshot.data.cells import column_from_cells, fold_case, format_cell, replace_surrogates
from nearshot.data.lists import infer_option_separator
from nearshot.data.table import Origin, Table, number_repeated_titles, report_numbered_titles
from nearshot.errors import InputError
from nearshot.files.format import Request
from nearshot.files.other_lines import LineFilter, is_fence
from nearshot.files.surveys import count_extra_headers
from nearshot.notices import Notice, notify
from nearshot.wording import format_count

HEADER_SEARCH_ROWS = 50
"""How many rows at the top of a file are searched for its header."""
_MAX_LINES_BEFORE_CODE = 2
"""The most lines that may introduce a table in a code fence. A later fence lies among the rows."""


class TitleSkipped(Notice):
    """A notice that the rows above a file's header, such as a title, were skipped."""

    source: str
    line: int
    says = "{source}: the column names are on line {line}; what is above is skipped."
    severity = "routine"


class HeadersSkipped(Notice):
    """A notice that extra header rows, between the column names and the data, were skipped."""

    source: str
    rows: int
    says = "{source}: further headers are skipped: {rows:#row} below the names."
    severity = "routine"


class ShortRows(Notice):
    """A notice that rows with fewer cells than the header were padded with empty cells."""

    source: str
    rows: int
    first_line: int
    says = (
        "{source}: {rows:#row} with fewer values than the header, first on line {first_line}. The "
        "cells at their ends count as empty."
    )


class EmptyRowsSkipped(Notice):
    """A notice that empty rows between rows of data were dropped."""

    source: str
    rows: int
    first_line: int
    says = (
        "{source}: skipped {rows:#empty row}, first on line {first_line}. CSV, TSV and xlsx "
        "outputs keep empty rows in their places, and other formats leave them out."
    )
    severity = "routine"


class Record(NamedTuple):
    """One row of a file or a sheet as it was read, whether it is a title, a header or data."""

    line: int
    """The number of the line on which the row starts, counting from 1."""
    cells: Sequence[Any]

    @property
    def n_filled(self) -> int:
        """Return the number of this row's cells that are not blank."""
        return sum(not _is_blank(cell) for cell in self.cells)

    @property
    def width(self) -> int:
        """Return the number of cells up to the last that is not blank, or 0 for a blank row."""
        width = len(self.cells)
        while width and _is_blank(self.cells[width - 1]):
            width -= 1
        return width

    def count_names(self, folded_names: Set[str]) -> int:
        """Return how many of the column names `folded_names` are among this row's cells.

        The names come with their case folded, and the cells' case is ignored.
        """
        if not folded_names:
            return 0
        return len(folded_names & {fold_case(format_cell(cell)) for cell in self.cells})


def _is_blank(cell: object) -> bool:
    """Return whether `cell` is None, or text with nothing but white space."""
    return cell is None or (isinstance(cell, str) and not cell.strip())


def collect_possible_numbers(columns: Iterable[Iterable[Any]]) -> set[str]:
    """Return the distinct cells of `columns`, as text, that could reveal a file's decimal mark.

    Columns that hold lists of options, such as "1,3", are left out: their commas are not decimal.
    """
    texts: set[str] = set()
    for column in columns:
        column_texts = {format_cell(cell) for cell in column if cell}
        if infer_option_separator(column_texts) != ",":
            texts |= column_texts
    return texts


def split_header(records: Iterable[Record], request: Request) -> tuple[Record, Iterator[Record]]:
    """Return the record that holds the column names, and an iterator over the data below it.

    The expected column names in `request` help to find that record. A title above the names, extra
    header rows below them, and later lines that are not data are skipped, each with a notice.
    Raise `InputError` if every record is blank.
    """
    header, rows, line_filter = split_top_rows(records, request)
    return header, line_filter.apply(rows)


def split_top_rows(
    records: Iterable[Record], request: Request
) -> tuple[Record, Iterator[Record], LineFilter]:
    """Do as `split_header` does, but return every row below the headers, and their filter."""
    source = request.source
    remaining = dropwhile(lambda record: not record.width, records)
    first_records = list(islice(remaining, HEADER_SEARCH_ROWS))
    if not first_records:
        raise InputError(f"{source} is empty. It needs a row of column names, then the rows.")

    start = _count_rows_before_code(first_records)
    header_index = start + _find_header(first_records[start:], request.expected_columns)
    header = first_records[header_index]
    below = first_records[header_index + 1 :]
    if header_index > 0:
        notify(TitleSkipped(source, header.line))

    n_extra_headers = count_extra_headers(header.cells, [record.cells for record in below])
    top_records = first_records[: header_index + 1 + n_extra_headers]
    line_filter = LineFilter(header.cells, [record.cells for record in top_records], source)
    if n_extra_headers:
        notify(HeadersSkipped(source, n_extra_headers))
        # A survey question with several boxes names only its first column. The next row names the
        # rest.
        pairs = zip_longest(header.cells, below[0].cells)
        names = [name_below if _is_blank(name) else name for name, name_below in pairs]
        header = Record(header.line, names)
    return header, chain(below[n_extra_headers:], remaining), line_filter


def _count_rows_before_code(records: Sequence[Record]) -> int:
    """Return how many of a file's first `records` lead up to a table in a code fence, or 0.

    A fence opens the table if it is near the top, and more rows follow it than come before it.
    """
    filled = [index for index, record in enumerate(records) if record.width]
    for n_before, index in enumerate(filled[: min(_MAX_LINES_BEFORE_CODE + 1, len(filled) // 2)]):
        record = records[index]
        if record.width == 1 and is_fence(str(record.cells[0])):
            return filled[n_before + 1]
    return 0


def _find_header(records: Sequence[Record], expected_columns: Collection[str]) -> int:
    """Return the index of the header among the first `records` of a file.

    The header is the first row that names an expected column and is as wide as most rows, or else
    the widest that names one. If no row names one, it is the first row that fills over half the
    usual number of cells, and so is too wide to be a title. A later row does not count as naming a
    column if that cell recurs in its column, as a label would.
    """
    folded_names = set(map(fold_case, expected_columns))
    filled_counts = [record.n_filled for record in records]
    frequencies = Counter(n_filled for n_filled in filled_counts if n_filled)
    usual_width = max(frequencies, key=lambda n_filled: (frequencies[n_filled], n_filled))
    full_width = max(usual_width, 2)
    first_wide = next(
        index for index, n_filled in enumerate(filled_counts) if n_filled > usual_width / 2
    )

    if records[first_wide].width >= full_width and records[first_wide].count_names(folded_names):
        records = records[: first_wide + 1]  # No later row could be preferred.
    candidates = [
        index
        for index, record in enumerate(records)
        if record.count_names(folded_names)
        and (index <= first_wide or not _is_data(record, records[first_wide:], folded_names))
    ]
    # A title may hold the very word that names a column below it, but a title is narrower. Among
    # equally wide rows, `max` returns the first.
    return max(
        candidates, key=lambda index: min(records[index].width, full_width), default=first_wide
    )


def _is_data(record: Record, rows: Sequence[Record], folded_names: Set[str]) -> bool:
    """Return whether `record` is a row of data, although it holds expected column names.

    `folded_names` are those names, with their case folded. It is data if each such cell occurs more
    than once in its column of `rows`, which include `record`. An example is the label "spam" in a
    column that is also called "spam".
    """
    for position, cell in enumerate(record.cells):
        if fold_case(format_cell(cell)) in folded_names:
            column = [row.cells[position] for row in rows if position < len(row.cells)]
            if column.count(cell) <= 1:
                return False
    return True


class TableBuilder:
    """A maker of `Table` chunks from the rows under one header.

    `header` is the row of column titles. Blank titles become "unnamed N", and repeated ones are
    numbered. `request` gives the file's name and the size of a chunk. `origin` describes the layout
    of the file, and is passed on to each table. A column with no title and no values in the first
    chunk is a *margin*, and is left out of every chunk.

    Attributes
    ----------
    names
        A distinct name for each column, margins included.
    rows_per_chunk
        The most rows in one table, or None for no limit.
    """

    def __init__(self, header: Record, request: Request, origin: Origin) -> None:
        self._source = request.source
        limits.COLUMNS.check(header.width, self._source)
        if not header.width:
            raise InputError(f"{self._source} has no column names.")
        titles = [
            "" if _is_blank(cell) else replace_surrogates(format_cell(cell)).strip()
            for cell in header.cells[: header.width]
        ]
        filled_titles = [title or f"unnamed {number}" for number, title in enumerate(titles, 1)]
        self.names = number_repeated_titles(filled_titles)
        self.rows_per_chunk = request.rows_per_chunk(len(self.names))
        self._origin = replace(
            origin,
            titles=report_numbered_titles(self.names, filled_titles, self._source),
            empty_rows=[],
        )
        self._empty_lines: list[int] = []
        self._n_rows = 0
        self._untitled = [position for position, title in enumerate(titles) if not title]
        self._margins: set[int] | None = None  # Known once the first table is built.

    def build_chunks(self, records: Iterable[Record]) -> Iterator[Table]:
        """Yield the rows in `records` as consecutive tables.

        With no rows, yield one empty table, unless this builder has made a table already.
        """
        for chunk in self.split_into_chunks(records):
            yield self.build_from_records(chunk)

    def split_into_chunks(self, records: Iterable[Record]) -> Iterator[list[Record]]:
        """Yield lists of at most `rows_per_chunk` records, each record as wide as the header.

        The caller must build a table from each list, with `build_from_records`. A file with no rows
        must still give a table, so if the rows run out before this builder has made one, an empty
        list is yielded.
        """
        rows = _normalise_rows(records, len(self.names), self._source, self._empty_lines)
        while True:
            chunk = list(islice(rows, self.rows_per_chunk))
            has_built_a_table = self._margins is not None
            if not chunk and has_built_a_table:
                return
            yield chunk

    def build_from_records(self, records: list[Record]) -> Table:
        """Return a table of `records`, each of which has exactly one cell for each column."""
        if records:
            cells_by_column = list(zip(*(record.cells for record in records), strict=True))
        else:
            cells_by_column = [()] * len(self.names)
        columns = list(map(column_from_cells, self.names, cells_by_column))
        lines = np.array([record.line for record in records], dtype=np.int64)
        return self.build_from_columns(columns, lines)

    def build_from_columns(self, columns: list[pl.Series], lines: NDArray[np.int64]) -> Table:
        """Return a table of `columns`, without those that have neither a title nor values.

        The first chunk decides which those are. `lines` holds each row's line number in the file.
        Raise `InputError` if a column that was left out of the first chunk has values in this one.
        """
        empty_untitled = {position for position in self._untitled if not columns[position].count()}
        if self._margins is None:
            self._margins = empty_untitled
        margins_with_values = self._margins - empty_untitled
        if margins_with_values:
            name = self.names[min(margins_with_values)]
            raise InputError(
                f"{self._source}: {name} has values, far down, but no name. Give it one."
            )
        unplaced_lines = self._empty_lines[len(self._origin.empty_rows) :]
        n_before = np.searchsorted(lines, unplaced_lines)
        self._origin.empty_rows.extend((self._n_rows + n_before[n_before < len(lines)]).tolist())
        self._n_rows += len(lines)
        kept = [column for position, column in enumerate(columns) if position not in self._margins]
        return Table(pl.DataFrame(kept), source=self._source, lines=lines, origin=self._origin)


def _normalise_rows(
    records: Iterable[Record], n_columns: int, source: str, empty_lines: list[int]
) -> Iterator[Record]:
    """Yield the rows of data with exactly `n_columns` cells each, padding short rows with None.

    Blank rows are skipped, except in a table of one column, where they are empty cells. Bare line
    breaks at the end are always dropped. Padded rows, and skipped rows of several cells that have
    data below them, are reported at the end, as notices about the file `source`. Raise `InputError`
    for a row with values beyond the last column. The lines of skipped rows of several cells are
    appended to `empty_lines`.
    """
    pending_blanks: list[Record] = []
    short_lines: list[int] = []
    last_data_line = 0
    for record in records:
        line, cells = record
        # The usual row needs no change. Its first cell mostly shows that it is not blank.
        if len(cells) == n_columns > 1 and (not _is_blank(cells[0]) or record.width):
            last_data_line = line
            yield record
            continue
        if record.width > n_columns:
            raise InputError(
                f"{source}: line {line} has {format_count(record.width, 'value')} but the header "
                "has "
                f"{format_count(n_columns, 'name')}. Name every column, and put quotes round text "
                "that holds the separator."
            )
        if n_columns == 1 and not cells:
            pending_blanks.append(Record(line, [None]))  # It is a row only if another follows it.
        elif n_columns == 1 or record.width:
            yield from pending_blanks
            pending_blanks.clear()
            if len(cells) < n_columns:
                short_lines.append(line)
            last_data_line = line
            padded = list(cells) + [None] * n_columns
            yield Record(line, padded[:n_columns])
        elif len(cells) > 1:  # A bare line break is only layout, and needs no notice.
            empty_lines.append(line)

    gaps = [line for line in empty_lines if line < last_data_line]
    if gaps:
        notify(EmptyRowsSkipped(source, len(gaps), gaps[0]))
    if short_lines:
        notify(ShortRows(source, len(short_lines), short_lines[0]))
