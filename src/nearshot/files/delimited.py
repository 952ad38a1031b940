"""CSV and TSV files, in the dialects that people save."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice, repeat
from typing import NamedTuple, Protocol

import numpy as np
import polars as pl

from nearshot.data import limits
from nearshot.data.cells import fold
from nearshot.data.numbers import decimal_mark_of, doubtful_among, points_mark_thousands
from nearshot.data.table import Origin, Table
from nearshot.errors import InputError
from nearshot.files.format import Request
from nearshot.files.formulas import unguard, unguarded
from nearshot.files.grid import HEADER_SEARCH_ROWS, Grid, Record, possible_numbers, split_header
from nearshot.files.text_files import TextFile
from nearshot.notices import Notice, notify

_NO_SEPARATOR = "\ud800"
"""No decoded text can hold it."""
_SEPARATORS = ",;\t|" + _NO_SEPARATOR


class StrayQuotes(Notice):
    source: str
    says = "{source} has stray quotes. They are read as text, and each line as one row."


class _Dialect(NamedTuple):
    delimiter: str
    skipinitialspace: bool = False


class _Parser(Protocol):
    def __call__(
        self, lines: Iterable[str], dialect: _Dialect, first: int = 1
    ) -> Iterator[Record]: ...


def read(request: Request) -> Iterator[Table]:
    csv.field_size_limit(max(csv.field_size_limit(), limits.LINE_LENGTH.most))
    file, is_tsv = TextFile(request), request.suffix == ".tsv"
    with file.open() as stream:
        start = stream.read(2**19)
    declared = re.match(r"sep=([,;\t|])(?=[\r\n])", start)
    separator = (
        declared[1]
        if declared
        else _choose_separator(start, request.expected, "\t" if is_tsv else ",")
    )
    dialect = _Dialect(separator, _has_space_after(start, separator))
    by_line = file.has_quotes and _has_stray_quotes(file, dialect, is_tsv or separator == "\t")
    parse: _Parser = _each_line if by_line else _records

    with file.open() as stream:
        lines = chain(["\n"], islice(stream, 1, None)) if declared else stream
        header, rows = split_header(parse(lines, dialect), request)
        first = next(rows, None)
    if not request.raw:
        header = Record(header.line, [cell and unguard(cell) for cell in header.cells])
    origin = Origin(separator=separator, byte_order_mark=not file.is_plain_utf8)
    grid = Grid(header, request, origin)
    for number, table in enumerate(_tables(file, grid, first, dialect, parse)):
        if not request.raw:
            table = replace(table, cells=unguarded(table.frame))
        if not number:
            mark, is_guess = _decimal_mark(table, separator)
        origin = replace(table.origin, decimal_comma=mark == ",", guessed_mark=is_guess)
        yield replace(table, decimal_mark=mark, origin=origin)


def _tables(
    file: TextFile, grid: Grid, first: Record | None, dialect: _Dialect, parse: _Parser
) -> Iterator[Table]:
    """Polars cuts up plain lines far more quickly, until the first stretch that is not."""
    if first is None:
        yield from grid.tables([])
        return
    with file.open() as stream:
        lines, line = islice(stream, first.line - 1, None), first.line
        while block := list(islice(lines, grid.rows_at_once)):
            if (columns := _plain_columns(block, grid.names, dialect)) is None:
                break
            yield grid.table(columns, np.arange(line, line := line + len(block)))
        yield from grid.tables(parse(chain(block, lines), dialect, line))


def _plain_columns(lines: list[str], names: list[str], dialect: _Dialect) -> list[pl.Series] | None:
    """If no line has a quote, is blank, or has another number of cells than the header."""
    text, separator = "".join(lines).replace("\r\n", "\n"), dialect.delimiter
    if len(names) == 1 or dialect.skipinitialspace or any(mark in text for mark in '"\r\ufeff'):
        return None
    if set(map(str.count, lines, repeat(separator))) != {len(names) - 1}:
        return None
    schema = dict.fromkeys(names, pl.String)
    # The empty header keeps it from guessing at a compression from the first cell's bytes.
    data = (separator * (len(names) - 1) + "\n" + text).encode()
    frame = pl.read_csv(
        data, has_header=False, separator=separator, quote_char=None, schema=schema
    )[1:]
    unsure = frame.to_series().str.strip_chars().fill_null("") == ""
    has_blank = any(not lines[row].replace(separator, "").strip() for row in unsure.arg_true())
    return None if has_blank else frame.get_columns()


def _records(
    lines: Iterable[str], dialect: _Dialect, first: int = 1, *, strict: bool = False
) -> Iterator[Record]:
    reader, line = csv.reader(lines, **dialect._asdict(), strict=strict), first
    try:
        for cells in reader:
            yield Record(line, cells)
            line = reader.line_num + first
    except csv.Error:
        raise csv.Error(line) from None


def _each_line(lines: Iterable[str], dialect: _Dialect, first: int = 1) -> Iterator[Record]:
    """One record for each line. Quotes count only where they are well formed."""
    for line, content in enumerate(lines, first):
        try:
            yield Record(line, next(csv.reader([content], **dialect._asdict(), strict=True)))
        except csv.Error:
            yield Record(line, content.rstrip("\r\n").split(dialect.delimiter))


def _choose_separator(text: str, expected: Collection[str], likely: str) -> str:
    """The one that uncovers the expected column names, and then gives the most even rows."""
    names = set(map(fold, expected))

    def merit(separator: str) -> tuple[int, int, bool, int]:
        lines = io.StringIO(text, newline="")
        top = islice(_records(lines, _Dialect(separator)), HEADER_SEARCH_ROWS)
        records = [record for record in top if record.width] or [Record(1, [])]
        named, width = max((record.mentions(names), len(record.cells)) for record in records)
        widths = Counter(len(record.cells) for record in records)
        width = width if named else widths.most_common(1)[0][0]
        if width == 1 and separator != _NO_SEPARATOR:
            return -1, -1, False, 0
        even_rows = widths[width] if width > 1 else 0
        return named, even_rows, separator == likely, width

    return max(_SEPARATORS, key=merit)


def _has_space_after(text: str, separator: str) -> bool:
    """Whether the file is written "a, b, c" throughout, so that the spaces are no part of cells."""
    unquoted = re.sub(r'"[^"]*"', '""', text)
    followers = re.findall(rf"{re.escape(separator)}([^\r\n{re.escape(separator)}])", unquoted)
    return set(followers) == {" "}


def _has_stray_quotes(file: TextFile, dialect: _Dialect, is_tsv: bool) -> bool:
    """Whether the quoting rules would break or join rows that are whole and even line by line."""
    broken_at = None
    with file.open() as stream:
        try:
            records = _records(stream, dialect, strict=True)
            spanning = sum(any("\n" in cell for cell in cells) for _, cells in records if is_tsv)
        except csv.Error as error:
            broken_at = error.args[0]
    if not (broken_at or spanning):
        return False
    with file.open() as stream:
        is_even = (
            len({len(record.cells) for record in _each_line(stream, dialect) if record.width}) == 1
        )
    if is_even:
        notify(StrayQuotes(file.source))
    elif broken_at:
        raise InputError(
            f"{file.source}: the quote that opens on line {broken_at} is not closed at the end of "
            'its cell. Write a quote inside quoted text as two: "".'
        )
    return is_even


def _decimal_mark(table: Table, separator: str) -> tuple[str | None, bool]:
    """And whether it is only a guess from the semicolons."""
    columns = list(zip(*table.frame.head(max(5, 5000 // table.width)).rows(), strict=True))
    if mark := decimal_mark_of(cells := possible_numbers(columns)):
        return mark, False
    if separator != ";" or not (doubtful := doubtful_among(cells)):
        return None, False
    is_comma = any("," in cell for cell in doubtful) or any(
        points_mark_thousands(cells.intersection(column)) for column in columns
    )
    return "," if is_comma else ".", True
