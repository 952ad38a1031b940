"""Reading CSV and TSV files, in the dialects that people save.

The separator, the quoting and the decimal mark are all inferred from the content. Lines are split
by Polars for as long as they are plain, and from then on by Python's `csv` module, which is slower
but gives exact cells and line numbers.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence, Set
from dataclasses import replace
from functools import partial
from itertools import chain, islice, product, repeat
from typing import NamedTuple, Protocol

import numpy as np
import polars as pl

from nearshot.data import limits
from nearshot.data.cells import fold_case
from nearshot.data.numbers import find_ambiguous_numbers, infer_decimal_mark, points_mark_thousands
from nearshot.data.table import Origin, Table
from nearshot.errors import InputError
from nearshot.files.format import Request
from nearshot.files.formulas import unguard_cell, unguard_frame
from nearshot.files.grid import (
    HEADER_SEARCH_ROWS,
    Record,
    TableBuilder,
    collect_possible_numbers,
    split_header,
    split_top_rows,
)
from nearshot.files.other_lines import LineFilter
from nearshot.files.text_files import TextFile
from nearshot.files.text_lines import TEXT_COLUMN
from nearshot.notices import Notice, collect_notices, notify

_NO_SEPARATOR = "\ud800"
"""The separator of a file with one column: a lone surrogate, which no decoded text can hold."""
_CANDIDATE_SEPARATORS = ",;\t|" + _NO_SEPARATOR
_SEPARATOR_DECLARATION = re.compile(r"sep=([,;\t|])(?=[\r\n])")
"""A first line such as "sep=;", by which a file tells Excel its separator."""

_LIST_MARK = re.compile(r"\s*(?:\d+[.)]|[•*·-])")
"""What a word processor puts before the tab in an item of a list."""
_WORD = re.compile(r"[\u3040-\u9fff]{1,2}|[^\s\u3040-\u9fff]+")
"""A word, or about as much of Chinese or Japanese."""
_WORDS_IN_SENTENCE = 5
_MAX_TITLE_LINES = 3
_MIN_EVEN_SHARE = 0.85
"""In a .txt file that is a table, this share of the rows have as many cells as the header."""
_DIALECT_SAMPLE_CHARACTERS = 2**19
_DECIMAL_MARK_SAMPLE_CELLS = 5000
_DECIMAL_MARK_MIN_ROWS = 5


class StrayQuotes(Notice):
    """A notice that a file's quotes break the rules of CSV, and so are read as ordinary text."""

    source: str
    says = "{source} has stray quotes. They are read as text, and each line as one row."


class SentenceAsName(Notice):
    """A notice that the name of a file's only column may really be its first text."""

    source: str
    name: str
    says = (
        "{source}: the first line, {name:quote}, is taken for the column's name. If it is a text "
        "to answer, save the lines in a file that ends in .txt."
    )
    severity = "note"


class _Dialect(NamedTuple):
    """How a line is split into cells. The fields are keyword arguments of `csv.reader`."""

    delimiter: str
    skipinitialspace: bool = False


class _Parser(Protocol):
    """A function that turns lines of text into records."""

    def __call__(
        self, lines: Iterable[str], dialect: _Dialect, first_line: int = 1
    ) -> Iterator[Record]:
        """Yield the records in `lines`, the first of which is line `first_line` of its file.

        A record is a row's line number and its cells. `dialect` gives the separator, and whether to
        skip spaces after it.
        """


class _SeparatorScore(NamedTuple):
    """How well a separator fits a file. Scores compare field by field, and the highest wins."""

    n_expected_columns: int
    """The most expected column names that it uncovers in one row."""
    n_even_rows: int
    """How many rows it splits into `n_columns` cells, or zero for a single column."""
    is_default: bool
    n_columns: int


_WORST_SCORE = _SeparatorScore(n_expected_columns=-1, n_even_rows=-1, is_default=False, n_columns=0)


def read(request: Request) -> Iterator[Table]:
    """Yield the rows of a CSV or TSV file in chunks, with every cell as text.

    The separator, the header row and the decimal mark are inferred. Unless `request.raw`, a leading
    apostrophe that only stops a cell from running as a formula is removed.
    """
    csv.field_size_limit(max(csv.field_size_limit(), limits.LINE_LENGTH.maximum))
    file = TextFile(request)
    dialect, declares_separator = _infer_dialect(file)
    parse = _choose_parser(file, dialect, declares_separator)

    with file.open() as stream:
        lines: Iterable[str] = stream
        if declares_separator:
            # A blank line takes the declaration's place, so that line numbers stay true.
            lines = chain(["\n"], islice(stream, 1, None))
        header, rows, line_filter = split_top_rows(parse(lines, dialect), request)
        first_row = next(rows, None)
    if not request.raw:
        titles = [unguard_cell(cell) if cell else cell for cell in header.cells]
        header = Record(header.line, titles)

    if _could_be_first_text(header, request.expected_columns):
        notify(SentenceAsName(request.source, header.cells[0]))

    origin = Origin(
        separator=dialect.delimiter, byte_order_mark=not file.is_plain_utf8, is_untyped=True
    )
    builder = TableBuilder(header, request, origin)
    tables = _read_rows(file, builder, line_filter, first_row, dialect, parse)
    for index, table in enumerate(tables):
        if not request.raw:
            table = replace(table, cells=unguard_frame(table.frame))
        if index == 0:
            decimal_mark, is_unproven = _infer_decimal_mark(table, dialect.delimiter)
        origin = replace(
            table.origin, decimal_comma=decimal_mark == ",", is_mark_assumed=is_unproven
        )
        yield replace(table, decimal_mark=decimal_mark, origin=origin)


def _could_be_first_text(header: Record, expected_columns: Collection[str]) -> bool:
    """Return whether `header` is one cell as long as a sentence, and no expected column's name."""
    is_expected = header.count_names(set(map(fold_case, expected_columns)))
    is_sentence = header.width == 1 and len(header.cells[0].split()) >= _WORDS_IN_SENTENCE
    return is_sentence and not is_expected


def is_table(start: str, expected_columns: Collection[str]) -> bool:
    """Return whether a .txt file that begins with `start` is a table, and not one text a line.

    It is if its first line names an expected column or is just "text", if most of its lines have
    tabs between their cells, or if another separator gives even rows below a header.
    """
    if _SEPARATOR_DECLARATION.match(start):
        return True
    folded_names = set(map(fold_case, expected_columns))
    for separator, parse in product(_CANDIDATE_SEPARATORS, (_parse_records, _parse_each_line)):
        records = parse(io.StringIO(start, newline=""), _Dialect(separator))
        rows = list(islice((record for record in records if record.width), HEADER_SEARCH_ROWS))
        names = folded_names | {TEXT_COLUMN} if separator == _NO_SEPARATOR else folded_names
        if rows and rows[0].count_names(names):
            return True
        if separator == "\t":
            if rows and _LIST_MARK.fullmatch(rows[0].cells[0]):
                continue
            has_cells = any(row.n_filled > 1 for row in rows)
            if has_cells and 2 * sum(len(row.cells) > 1 for row in rows) > len(rows):
                return True
        elif _has_even_rows(rows, folded_names):
            return True
    return False


def _has_even_rows(rows: Sequence[Record], folded_names: Set[str]) -> bool:
    """Return whether a file's first `rows` have a header, and nearly all below it are as long.

    A header names an expected column. Or else it is near the top and, unlike a sentence, has no
    space after its separators.
    """
    if rows and _reads_as_sentence(rows[0], rows[1:]):
        return False
    for index, header in enumerate(rows):
        below = rows[index + 1 :]
        is_unspaced = not any(cell.startswith(" ") for cell in header.cells[1:])
        could_be_header = header.count_names(folded_names) or (
            index <= _MAX_TITLE_LINES and is_unspaced
        )
        n_even = sum(len(row.cells) == len(header.cells) for row in below)
        are_even = n_even > index / 2 and n_even >= _MIN_EVEN_SHARE * len(below)
        if header.n_filled > 1 and could_be_header and are_even:
            return True
    return False


def _reads_as_sentence(header: Record, rows: Sequence[Record]) -> bool:
    """Return whether `header` is a sentence with a comma in it, as in "I paid $1,200 twice".

    It is not if the `rows` below have other widths, as those under a title do, or if one of their
    columns has only single words or numbers.
    """
    if any(len(row.cells) != len(header.cells) for row in rows):
        return False
    n_words = len(_WORD.findall(",".join(header.cells)))
    columns = zip(*(row.cells for row in rows), strict=True)
    is_wordy = all(any(len(_WORD.findall(cell)) > 1 for cell in column) for column in columns)
    return n_words >= max(_WORDS_IN_SENTENCE, 2 * len(header.cells)) and is_wordy


def _read_rows(
    file: TextFile,
    builder: TableBuilder,
    line_filter: LineFilter,
    first_row: Record | None,
    dialect: _Dialect,
    parse: _Parser,
) -> Iterator[Table]:
    """Yield the data rows of a CSV or TSV file as tables, which `builder` makes chunk by chunk.

    `first_row` is the first row below the header, or None if there is none. Lines with no quotes or
    other irregularities are split by Polars, which is fast. From the first chunk that has any, the
    slower `parse` takes over, and `line_filter` drops the lines that are not data.
    """
    if first_row is None:
        yield from builder.build_chunks([])
        return
    with file.open() as stream:
        lines = islice(stream, first_row.line - 1, None)
        next_line = first_row.line
        while chunk := list(islice(lines, builder.rows_per_chunk)):
            columns = _split_plain_lines(chunk, builder.names, dialect)
            if columns is None or not line_filter.passes_all(columns):
                break
            yield builder.build_from_columns(columns, np.arange(next_line, next_line + len(chunk)))
            next_line += len(chunk)
        records = parse(chain(chunk, lines), dialect, next_line)
        yield from builder.build_chunks(line_filter.apply(records))


def _split_plain_lines(
    lines: list[str], names: list[str], dialect: _Dialect
) -> list[pl.Series] | None:
    """Split `lines` with Polars into text columns called `names`, or return None if not plain.

    Lines are plain if each has exactly one cell for each name, and none is blank or holds a quote,
    a lone carriage return or a byte order mark. The result is also None for a single column, or if
    `dialect` has a space after each separator.
    """
    text = "".join(lines).replace("\r\n", "\n")
    separator = dialect.delimiter
    n_separators = len(names) - 1
    if len(names) == 1 or dialect.skipinitialspace or any(mark in text for mark in '"\r\ufeff'):
        return None
    if set(map(str.count, lines, repeat(separator))) != {n_separators}:
        return None

    # An empty first row keeps Polars from taking the first cell's bytes for a compressed file's.
    empty_row = separator * n_separators + "\n"
    frame = pl.read_csv(
        (empty_row + text).encode(),
        has_header=False,
        separator=separator,
        quote_char=None,
        schema=dict.fromkeys(names, pl.String),
    )
    frame = frame[1:]

    # Only a line whose first cell is blank can be wholly blank.
    starts_blank = frame.to_series().str.strip_chars().fill_null("") == ""
    if any(not lines[row].replace(separator, "").strip() for row in starts_blank.arg_true()):
        return None
    return frame.get_columns()


def _parse_records(
    lines: Iterable[str], dialect: _Dialect, first_line: int = 1, *, strict: bool = False
) -> Iterator[Record]:
    """Yield the records in `lines` by the rules of CSV, where a quoted cell may span lines.

    A record is a row's first line number, counted from `first_line`, and its cells. `dialect` gives
    the separator. With `strict`, a misplaced quote raises a `csv.Error` whose argument is the
    number of the line on which its record starts.
    """
    reader = csv.reader(lines, **dialect._asdict(), strict=strict)
    line = first_line
    try:
        for cells in reader:
            yield Record(line, cells)
            line = first_line + reader.line_num
    except csv.Error:
        raise csv.Error(line) from None


def _parse_each_line(
    lines: Iterable[str], dialect: _Dialect, first_line: int = 1, *, n_columns: int = 0
) -> Iterator[Record]:
    """Yield one record for each line, numbered from `first_line`.

    A record is the line's number and its cells, split at the separator in `dialect`. On a line
    whose quotes are not well formed, or leave under `n_columns` cells, they are read as ordinary
    characters.
    """
    for line, text in enumerate(lines, first_line):
        try:
            cells = next(csv.reader([text], **dialect._asdict(), strict=True))
        except csv.Error:
            cells = []
        if '"' in text and len(cells) < max(1, n_columns):
            cells = text.rstrip("\r\n").split(dialect.delimiter)
        yield Record(line, cells)


def _infer_dialect(file: TextFile) -> tuple[_Dialect, bool]:
    """Infer the file's separator and whether a space follows it, which make up its dialect.

    Also return whether the first line declares the separator, as Excel's "sep=;" does.
    """
    with file.open() as stream:
        sample = stream.read(_DIALECT_SAMPLE_CHARACTERS)
    declaration = _SEPARATOR_DECLARATION.match(sample)
    if declaration:
        separator = declaration[1]
    else:
        default = "\t" if file.request.suffix == ".tsv" else ","
        separator = _infer_separator(sample, file.request.expected_columns, default)
    dialect = _Dialect(separator, skipinitialspace=_has_space_after(sample, separator))
    return dialect, declaration is not None


def _infer_separator(sample: str, expected_columns: Collection[str], default: str) -> str:
    """Return the separator that best fits `sample`, the text at the start of a file.

    The best one uncovers the most expected column names, and then gives the most rows of one width.
    A tie goes to `default`. The candidates are a comma, a semicolon, a tab, a bar and, for a file
    of one column, a character that no text holds.
    """
    folded_names = set(map(fold_case, expected_columns))
    return max(
        _CANDIDATE_SEPARATORS,
        key=lambda separator: _score_separator(separator, sample, folded_names, default),
    )


def _score_separator(
    separator: str, sample: str, folded_names: Set[str], default: str
) -> _SeparatorScore:
    """Return how well `separator` splits the first rows of the text `sample` into a table.

    `folded_names` are the expected column names with their case folded, and `default` is the
    separator that the file's suffix suggests. Scores compare first by the expected names found,
    then by the number of rows of one width, then by being `default`, and last by that width. Higher
    is better. A real separator that leaves one column gets the worst score.
    """
    lines = io.StringIO(sample, newline="")
    first_records = islice(_parse_records(lines, _Dialect(separator)), HEADER_SEARCH_ROWS)
    records = [record for record in first_records if record.width]
    if not records:
        records = [Record(1, [])]
    length_counts = Counter(len(record.cells) for record in records)

    # The row with the most expected names sets the width. With no such row, the majority does.
    n_expected, n_columns = max(
        (record.count_names(folded_names), len(record.cells)) for record in records
    )
    if n_expected == 0:
        n_columns = length_counts.most_common(1)[0][0]
    if n_columns == 1 and separator != _NO_SEPARATOR:
        return _WORST_SCORE
    n_even_rows = length_counts[n_columns] if n_columns > 1 else 0
    return _SeparatorScore(n_expected, n_even_rows, separator == default, n_columns)


def _has_space_after(sample: str, separator: str) -> bool:
    """Return whether the text `sample` has a space after each separator, as in "a, b, c".

    Such spaces are no part of the cells. Quoted text and empty cells are ignored. With no separator
    at all, return False.
    """
    unquoted = re.sub(r'"[^"]*"', '""', sample)
    escaped = re.escape(separator)
    next_characters = re.findall(rf"{escaped}([^\r\n{escaped}])", unquoted)
    return set(next_characters) == {" "}


def _choose_parser(file: TextFile, dialect: _Dialect, declares_separator: bool) -> _Parser:
    """Return the usual CSV parser or, if the file has stray quotes, one that goes line by line.

    Quotes are stray if the rules of CSV fail on them, or join lines or cells of a TSV file,
    although every line alone has the same number of cells. The user is then told. Raise
    `InputError` if the rules fail and the lines are uneven too. With `declares_separator`, the
    first line is not a row.
    """
    if not file.has_quotes:
        return _parse_records
    broken_line, joins_tsv_cells = _find_quoting_problems(file, dialect)
    if broken_line is None and not joins_tsv_cells:
        return _parse_records
    parse_each_line = _fit_line_parser(file, dialect, declares_separator)
    if parse_each_line:
        notify(StrayQuotes(file.source))
        return parse_each_line
    if broken_line is not None:
        raise InputError(
            f"{file.source}: the quote that opens on line {broken_line} is not closed at the end "
            'of its cell. Write a quote inside quoted text as two: "".'
        )
    return _parse_records


def _fit_line_parser(file: TextFile, dialect: _Dialect, declares_separator: bool) -> _Parser | None:
    """Return a parser that takes each line for a row, or None if the rows would then be uneven.

    The rows may all be longer than the header, since some exports end each with a separator.
    """
    first_index = int(declares_separator)
    with file.open() as stream, collect_notices():
        records = _parse_each_line(islice(stream, first_index, None), dialect, first_index + 1)
        header, rows = split_header(records, file.request)
        usual_length = max((len(row.cells) for row in islice(rows, HEADER_SEARCH_ROWS)), default=0)
    parse = partial(_parse_each_line, n_columns=usual_length if dialect.delimiter == "\t" else 0)

    with file.open() as stream:
        if any('"' in line for line in islice(stream, header.line - 1)):
            return None  # What looks like a title may be the start of a name with a line break.
    with file.open() as stream, collect_notices():
        _, rows = split_header(parse(islice(stream, first_index, None), dialect), file.request)
        shapes = {(len(row.cells), row.width > len(header.cells)) for row in rows if row.width}
    if len(shapes) != 1:
        return None
    length, has_unnamed_values = shapes.pop()
    is_even = length >= header.width and not has_unnamed_values
    return parse if is_even else None


def _find_quoting_problems(file: TextFile, dialect: _Dialect) -> tuple[int | None, bool]:
    """Parse the whole file by the strict rules of CSV, and return two signs of stray quotes.

    The first is the line of the first record that breaks the rules, or None. The second is whether
    the file is TSV, which seldom uses quoting, and yet a quoted cell spans several lines, or holds
    a tab in a row that is shorter than another.
    """
    is_tsv = file.request.suffix == ".tsv" or dialect.delimiter == "\t"
    joins_lines = False
    lengths: set[int] = set()
    lengths_with_tabs: set[int] = set()
    broken_line = None
    with file.open() as stream:
        try:
            for record in _parse_records(stream, dialect, strict=True):
                if not is_tsv:
                    continue
                text = "".join(record.cells)
                joins_lines = joins_lines or "\n" in text
                lengths.add(len(record.cells))
                if "\t" in text:
                    lengths_with_tabs.add(len(record.cells))
        except csv.Error as error:
            broken_line = error.args[0]
    return broken_line, joins_lines or any(length < max(lengths) for length in lengths_with_tabs)


def _infer_decimal_mark(table: Table, separator: str) -> tuple[str | None, bool]:
    """Return the decimal mark ("." or ",", or None if unknown), and whether it is only assumed.

    The table's first rows are looked at, where a cell such as "2,5" proves the mark. If none does,
    but the file's `separator` is a semicolon and there are ambiguous numbers such as "1,234", a
    mark is assumed: a comma if any of them has one or a column's points seem to mark thousands, and
    else a point.
    """
    n_rows = max(_DECIMAL_MARK_MIN_ROWS, _DECIMAL_MARK_SAMPLE_CELLS // table.width)
    columns = list(zip(*table.frame.head(n_rows).rows(), strict=True))
    texts = collect_possible_numbers(columns)
    proven_mark = infer_decimal_mark(texts)
    if proven_mark:
        return proven_mark, False
    if separator != ";":
        return None, False
    ambiguous = find_ambiguous_numbers(texts)
    if not ambiguous:
        return None, False
    has_comma = any("," in text for text in ambiguous)
    if has_comma or any(points_mark_thousands(texts.intersection(column)) for column in columns):
        return ",", True
    return ".", True
