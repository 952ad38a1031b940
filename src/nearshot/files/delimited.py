"""CSV and TSV files, in the dialects that people save."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import BinaryIO, NamedTuple

import polars as pl

from nearshot.data import limits
from nearshot.data.numbers import NumberGuessed, decimal_mark_of, readings
from nearshot.data.table import Table, refuse_repeats
from nearshot.errors import InputError
from nearshot.files.format import Request, without_bytes
from nearshot.files.formulas import guard, guard_column, unguard, unguard_column
from nearshot.files.grid import HEADER_SEARCH_ROWS, Record, tables_from_records
from nearshot.files.text_files import TextFile
from nearshot.notices import Notice, notify

_NO_SEPARATOR = "\0"
_SEPARATORS = ",;\t|" + _NO_SEPARATOR


class StrayQuotes(Notice):
    path: Path
    says = "{path} has stray quotes. They are read as text, and each line as one row."


class _Dialect(NamedTuple):
    delimiter: str
    skipinitialspace: bool = False


def read(request: Request) -> Iterator[Table]:
    path, cells_at_once, expected, _, raw = request
    csv.field_size_limit(max(csv.field_size_limit(), limits.LINE_LENGTH.most))
    file, is_tsv = TextFile(path), path.suffix.lower() == ".tsv"
    with file.open() as stream:
        start = stream.read(2**19)
    declared = re.match(r"sep=([,;\t|])(?=[\r\n])", start)
    separator = (
        declared[1] if declared else _choose_separator(start, expected, "\t" if is_tsv else ",")
    )
    dialect = _Dialect(separator, _has_space_after(start, separator))
    by_line = file.has_quotes and _has_stray_quotes(file, dialect, is_tsv or separator == "\t")

    with file.open() as stream:
        lines = chain(["\n"], islice(stream, 1, None)) if declared else stream
        records = _each_line(lines, dialect) if by_line else _records(lines, dialect, strict=False)
        mark = None
        for number, table in enumerate(
            tables_from_records(records, str(path), expected, cells_at_once)
        ):
            if not raw:
                refuse_repeats(list(map(unguard, table.frame.columns)), str(path))
                columns = [unguard_column(c).alias(unguard(c.name)) for c in table.frame]
                table = replace(table, cells=pl.DataFrame(columns))
            mark = mark if number else _decimal_mark(table, separator)
            yield replace(table, decimal_mark=mark)


def _records(lines: Iterable[str], dialect: _Dialect, *, strict: bool) -> Iterator[Record]:
    reader, line = csv.reader(lines, **dialect._asdict(), strict=strict), 1
    try:
        for cells in reader:
            yield Record(line, cells)
            line = reader.line_num + 1
    except csv.Error:
        raise csv.Error(line) from None


def _each_line(lines: Iterable[str], dialect: _Dialect) -> Iterator[Record]:
    """One record for each line. Quotes count only where they are well formed."""
    for line, content in enumerate(lines, 1):
        try:
            yield Record(line, next(csv.reader([content], **dialect._asdict(), strict=True)))
        except csv.Error:
            yield Record(line, content.rstrip("\r\n").split(dialect.delimiter))


def _choose_separator(text: str, expected: Collection[str], likely: str) -> str:
    """The one that uncovers the expected column names, and then gives the most even rows."""

    def merit(separator: str) -> tuple[int, int, bool, int]:
        lines = io.StringIO(text, newline="")
        top = islice(_records(lines, _Dialect(separator), strict=False), HEADER_SEARCH_ROWS)
        records = [record for record in top if record.width] or [Record(1, [])]
        header = max(records, key=lambda record: (record.mentions(expected), len(record.cells)))
        widths = Counter(len(record.cells) for record in records)
        width = len(header.cells) if header.mentions(expected) else widths.most_common(1)[0][0]
        if width == 1 and separator != _NO_SEPARATOR:
            return -1, -1, False, 0
        even_rows = widths[width] if width > 1 else 0
        return header.mentions(expected), even_rows, separator == likely, width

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
        notify(StrayQuotes(file.path))
    elif broken_at:
        raise InputError(
            f"{file.path}: the quote that opens on line {broken_at} is not closed at the end of "
            'its cell. Write a quote inside quoted text as two: "".'
        )
    return is_even


def _decimal_mark(table: Table, separator: str) -> str | None:
    cells = {
        cell for row in table.frame.head(max(5, 5000 // table.width)).rows() for cell in row if cell
    }
    if mark := decimal_mark_of(cells):
        return mark
    if separator != ";":
        return None
    doubtful = sorted(cell for cell in cells if len(set(readings(cell).values())) > 1)
    if not doubtful or any("," in cell for cell in doubtful):
        return "," if doubtful else None
    # Whole hundreds beside 1.200 suggest that its point marks thousands.
    columns = (column for column in table.frame if column.is_in(doubtful).any())
    has_hundreds = any(column.str.contains(r"^\d{3}$").any() for column in columns)
    mark = "," if has_hundreds else "."
    notify(NumberGuessed(table.source, doubtful[0], readings(doubtful[0])[mark]))
    return mark


def write(frames: Iterable[pl.DataFrame], file: BinaryIO, request: Request) -> None:
    separator = "\t" if request.path.suffix.lower() == ".tsv" else ","
    file.writelines(map(str.encode, as_delimited(frames, separator, guarded=not request.raw)))


def as_delimited(
    frames: Iterable[pl.DataFrame], separator: str = ",", *, guarded: bool = False
) -> Iterator[str]:
    for number, frame in enumerate(frames):
        columns = [_flat(column) for column in without_bytes(frame)]
        if guarded:
            columns = [guard_column(column).alias(guard(column.name)) for column in columns]
        yield pl.DataFrame(columns).write_csv(separator=separator, include_header=not number)


def _flat(column: pl.Series) -> pl.Series:
    """As a type that CSV can hold."""
    if column.dtype.is_numeric() or column.dtype in (pl.String, pl.Boolean, pl.Date):
        return column
    return pl.Series(
        column.name, [None if cell is None else str(cell) for cell in column.to_list()], pl.String
    )
