"""What a sheet's formulas show about its table: its rows of totals, and its computed columns.

A row of totals is no example and needs no answer. A column that is computed from the target would
give the answer away.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from nearshot.data.cells import fold_case
from nearshot.files.grid import Record
from nearshot.files.xlsx.addresses import MAX_LINES, Area
from nearshot.files.xlsx.package import Package

_CELL = r"\$?[A-Z]{1,3}\$?\d{1,7}"
_COLUMN = r"\$?[A-Z]{1,3}"
_REFERENCE = re.compile(
    r""""[^"]*"|'[^']*'"""
    r"|(?:\[@\[?|\[#This Row\][,;] ?\[)(?P<title>[^\[\]]+)\]"
    r"|\[(?P<whole_column>[^\[\]#]+)\]"
    rf"|(?<![\w.$!:])(?P<address>{_CELL}(?::{_CELL})?|{_COLUMN}:{_COLUMN})(?![\w.(!\[])"
)
"""A reference to the formula's own sheet, or else a text or a sheet's name, which holds none."""
_ODS_REFERENCE = re.compile(r"\[\.([^\]]*)\]|\[\$[^\]]*\]")
"""A reference such as [.B2:.B9], whose group is its address, or one to another sheet."""
_MAX_INPUT_COLUMNS = 100
"""The most columns of one reference that count, to bound the work on one such as A2:XFD2."""
_MIN_TOTALS_SHARE = 1 / 3
"""A block below the table is a summary, with its captions, if this share of its rows are totals."""


class _Aggregate(NamedTuple):
    """A formula over the rows above it, or over whole columns, such as SUM(B2:B9) in B10."""

    line: int
    column: int
    area: Area


class SheetFormulas:
    """A digest of a sheet's formulas, each given as its line, its column from 1, and its text."""

    def __init__(self, formulas: Iterable[tuple[int, int, str]] = ()) -> None:
        self._n_by_line: Counter[int] = Counter()
        self._aggregates: list[_Aggregate] = []
        self._inputs: dict[int, Counter[int | str]] = defaultdict(Counter)
        """For each column, how many of its formulas read each column, by number or by title."""
        for line, column, text in formulas:
            self._add(line, column, text)

    def _add(self, line: int, column: int, text: str) -> None:
        """Record which cells of its own row a formula reads, and which runs of rows."""
        self._n_by_line[line] += 1
        inputs: set[int | str] = set()
        for reference in _REFERENCE.finditer(text):
            if reference["title"]:
                inputs.add(fold_case(reference["title"]))
            elif reference["whole_column"] or reference["address"]:
                area = Area.parse(reference["address"] or "A:A")
                if area.top == area.bottom == line:
                    inputs.update(range(area.left, area.right + 1)[:_MAX_INPUT_COLUMNS])
                elif area.top < area.bottom < line or area.bottom == MAX_LINES:
                    self._aggregates.append(_Aggregate(line, column, area))
        self._inputs[column].update(inputs)

    def find_totals_lines(self, rows: Sequence[Record], columns: Sequence[int]) -> set[int]:
        """Return the lines of totals, subtotals and summaries among the `rows` below a header.

        `columns` are the numbers of the table's columns. A row of totals sums up rows above it and
        holds little else. A running total does not count, since most rows of its column have one.
        """
        aggregates = [aggregate for aggregate in self._aggregates if aggregate.column in columns]
        if not aggregates:
            return set()
        runs = groupby(rows, key=lambda record: bool(record.width))
        blocks = [list(block) for is_filled, block in runs if is_filled]
        n_rows = sum(map(len, blocks))
        cells = {(aggregate.column, aggregate.line) for aggregate in aggregates}
        n_by_column = Counter(column for column, _ in cells)
        areas_by_line = defaultdict(list)
        for line, column, area in aggregates:
            if 2 * n_by_column[column] < n_rows:
                areas_by_line[line].append(area)

        lines = set()
        max_captions = max(1, len(columns) // 3)
        for index, block in enumerate(blocks):
            totals = {
                record.line: areas_by_line[record.line]
                for record in block
                if record.line in areas_by_line
                and record.n_filled - self._n_by_line[record.line] <= max_captions
            }
            bottoms = {area.bottom for areas in totals.values() for area in areas}
            sums_own_rows = any(block[0].line <= bottom < MAX_LINES for bottom in bottoms)
            if index and not sums_own_rows and len(totals) >= _MIN_TOTALS_SHARE * len(block):
                lines |= {record.line for record in block}
                continue
            # Among data, a lookup in a whole column is no total, except in the very last row.
            lines |= {
                line
                for line, areas in totals.items()
                if any(area.bottom < line for area in areas)
                or (len(totals) == 1 and line == blocks[-1][-1].line)
            }
        return lines

    def find_inputs(self, names: Sequence[str], n_filled: Mapping[str, int]) -> dict[str, set[str]]:
        """Return the columns from which each column of formulas is computed, directly or not.

        `names` are those of the sheet's columns, in order. A column counts if at least half of its
        `n_filled` cells read the other, in their own row.
        """
        name_by_key: dict[int | str, str] = dict(enumerate(names, 1))
        name_by_key |= {fold_case(name): name for name in names}
        direct = {
            name_by_key[column]: {
                name_by_key[key]
                for key, count in counts.items()
                if key in name_by_key and 2 * count >= n_filled.get(name_by_key[column], 0)
            }
            for column, counts in self._inputs.items()
            if column in name_by_key
        }
        return {name: _follow(direct, name) for name, inputs in direct.items() if inputs}


def _follow(direct: Mapping[str, set[str]], name: str) -> set[str]:
    """Return the `direct` inputs of the column `name`, with their own inputs, and so on."""
    found: set[str] = set()
    latest = direct[name]
    while latest:
        found |= latest
        latest = {other for one in latest for other in direct.get(one, ())} - found
    return found


def list_xlsx_formulas(package: Package, sheet: str) -> Iterator[tuple[int, int, str]]:
    """Yield the line, the column and the text of each formula in a sheet of an xlsx file."""
    from nearshot.files.xlsx.rows import list_formulas

    _, part = package.find_sheet(sheet)
    if not package.has_formulas(part):
        return
    quoted = "'" + sheet.replace("'", "''") + "'"
    own_name = re.compile(rf"(?<![\w.\]])(?:{re.escape(sheet)}|{re.escape(quoted)})!")
    for line, column, text in list_formulas(package, part):
        yield line, column, own_name.sub("", text)


def respell_ods_formulas(
    formulas: Iterable[tuple[int, int, str]],
) -> Iterator[tuple[int, int, str]]:
    """Yield the line, the column and the text of an ods sheet's formulas, with xlsx's addresses."""
    for line, column, text in formulas:
        yield (
            line,
            column,
            _ODS_REFERENCE.sub(lambda match: (match[1] or "").replace(".", ""), text),
        )
