"""CSV and TSV files, in the encodings and dialects that people save."""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

from nearshot.errors import InputError, notify
from nearshot.files.formulas import unguard
from nearshot.files.grid import HEADER_SEARCH_ROWS, Record, table_from_records
from nearshot.files.numbers import decimal_mark_of, readings
from nearshot.files.table import Table

_SEPARATORS = ",;\t|"
_NO_SEPARATOR = "\0"
_BYTE_ORDER_MARKS = [
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
]


def read_delimited(path: Path, expected: Collection[str], raw: bool) -> Table:
    text = decode(path)
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    if declared := re.match(r"sep=([,;\t|])(?=[\r\n])", text):
        separator, text = declared[1], text[declared.end() :]
    else:
        separator = _choose_separator(text, expected, "\t" if path.suffix == ".tsv" else ",")
    records = _split(text, separator, str(path), path.suffix.lower() == ".tsv")
    if not raw and "'" in text:
        records = [Record(line, [unguard(cell) for cell in cells]) for line, cells in records]
    table = table_from_records(records, str(path), expected)
    return replace(table, decimal_mark=_decimal_mark(table, separator))


def decode(path: Path) -> str:
    """A byte order mark decides; then strict UTF-8; then Windows' Western code page."""
    data = path.read_bytes()
    encoding = next((name for mark, name in _BYTE_ORDER_MARKS if data.startswith(mark)), None)
    if encoding is None and data[:2].count(0) == 1:
        encoding = "utf-16-be" if data[0] == 0 else "utf-16-le"
    try:
        text = data.decode(encoding or "utf-8")
    except UnicodeDecodeError:
        text = data.decode("cp1252", errors="replace")
        if encoding or "\ufffd" in text or "\0" in text:
            raise InputError(f"{path} is not readable text. Save it as CSV UTF-8.") from None
        notify(f"{path} is not UTF-8, so it is read as Windows-1252. Check any accented letters.")
    if "\0" in text:
        raise InputError(f"{path} holds binary data, not text. Save it as CSV UTF-8.")
    return text


def _records(text: str, separator: str, *, strict: bool) -> Iterator[Record]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, strict=strict)
    line = 1
    try:
        for cells in reader:
            yield Record(line, cells)
            line = reader.line_num + 1
    except csv.Error:
        raise csv.Error(line) from None


def _choose_separator(text: str, expected: Collection[str], likely: str) -> str:
    """The one that uncovers the expected column names, and then gives the most even rows."""

    def merit(separator: str) -> tuple[int, int, bool, int]:
        top = islice(_records(text[:1_000_000], separator, strict=False), HEADER_SEARCH_ROWS)
        records = [record for record in top if record.width] or [Record(1, [])]
        header = max(records, key=lambda record: (record.mentions(expected), -record.line))
        widths = Counter(len(record.cells) for record in records)
        width = len(header.cells) if header.mentions(expected) else widths.most_common(1)[0][0]
        if width == 1 and separator != _NO_SEPARATOR:
            return -1, 0, False, 0
        even = widths[width] if width > 1 else 0
        return header.mentions(expected), even, separator == likely, width

    if expected:
        best = max(_SEPARATORS + _NO_SEPARATOR, key=merit)
        if merit(best)[0] > 0:
            return best
    # With no name to go by, a separator must at least split the first rows alike.
    return max(_SEPARATORS + _NO_SEPARATOR, key=lambda s: (merit(s)[1], s == likely, merit(s)[3]))


def _split(text: str, separator: str, source: str, is_tsv: bool) -> list[Record]:
    """Follow the quoting rules, unless stray quotes would then join or break the rows."""
    try:
        records = list(_records(text, separator, strict=True))
    except csv.Error as error:
        if (by_line := _split_each_line(text, separator)) is None:
            raise InputError(
                f"{source}: the quote that opens on line {error.args[0]} is not closed at the end "
                'of its cell. Write a quote inside quoted text as two: "".'
            ) from None
        return by_line
    spans_lines = any("\n" in cell for record in records for cell in record.cells)
    if (
        (is_tsv or separator == "\t")
        and spans_lines
        and (by_line := _split_each_line(text, separator))
    ):
        notify(f"{source}: each line is read as one row, and quotes that span lines as text.")
        return by_line
    return records


def _split_each_line(text: str, separator: str) -> list[Record] | None:
    """One record for each line, if all then have the same width."""
    records = []
    for line, content in enumerate(io.StringIO(text, newline=None), 1):
        try:
            cells = next(csv.reader([content], delimiter=separator, strict=True))
        except csv.Error:
            cells = content.rstrip("\n").split(separator)
        records.append(Record(line, cells))
    return records if len({len(record.cells) for record in records if record.width}) == 1 else None


def _decimal_mark(table: Table, separator: str) -> str | None:
    cells = [cell for row in table.frame.head(200).rows() for cell in row if cell]
    if mark := decimal_mark_of(cells):
        return mark
    has_commas = any("," in cell and readings(cell) for cell in cells)
    return "," if separator == ";" and has_commas else None
