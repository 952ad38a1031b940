"""Writing CSV and TSV, in UTF-8, with the column titles of the file that the rows came from."""

import codecs
from collections.abc import Iterable, Iterator
from typing import BinaryIO

import polars as pl

from nearshot.data.cells import build_text_column, format_cell
from nearshot.data.table import Origin
from nearshot.files.empty_rows import restore_empty_rows
from nearshot.files.format import Request, encode_binary_columns
from nearshot.files.formulas import guard_cell, guard_frame
from nearshot.notices import Notice, notify
from nearshot.wording import Option


class FormulasGuarded(Notice):
    """Text that a spreadsheet would run as a formula is written with an apostrophe before it."""

    columns: list[str]
    option = Option("raw")
    says = (
        "In {columns:list}, an apostrophe (') is put before text that starts like a formula, so "
        "that no spreadsheet runs it. An xlsx file needs none, and {option} adds none."
    )
    severity = "routine"
    warns_in_python = False


def write(frames: Iterable[pl.DataFrame], file: BinaryIO, request: Request) -> None:
    """Write chunks of rows to `file` as CSV or TSV, always in UTF-8.

    If the rows came from a CSV or TSV file that was not plain UTF-8, the output starts with a byte
    order mark, so that the spreadsheet program that saved that file recognises the encoding.
    `request` describes that file, whose column titles are kept. A .tsv output has tabs. Any other
    has commas, unless that file's separator was ";" or "|", which is kept. Unless `request.raw`,
    text that a spreadsheet would run as a formula gets a leading apostrophe.
    """
    origin = request.origin
    if origin.byte_order_mark:
        file.write(codecs.BOM_UTF8)
    pieces = format_delimited(
        frames, origin, _choose_separator(request), guard_formulas=not request.raw
    )
    file.writelines(map(str.encode, pieces))


def _choose_separator(request: Request) -> str:
    """Return the separator to write: a tab for a .tsv file, and otherwise usually a comma.

    If the file that the rows came from was separated by ";" or "|", a CSV output keeps that.
    """
    if request.suffix == ".tsv":
        return "\t"
    if request.origin.separator in ";|":
        return request.origin.separator
    return ","


def format_delimited(
    frames: Iterable[pl.DataFrame], origin: Origin, separator: str = ",", *, guard_formulas: bool
) -> Iterator[str]:
    """Yield a table as delimited text: first the header line, then the lines of each frame.

    `origin` describes the file that the rows came from, whose column titles are kept. So are its
    decimal commas, if `separator` is that file's own and is not a comma. With `guard_formulas`,
    text that a spreadsheet would run as a formula gets a leading apostrophe.
    """
    has_decimal_comma = origin.decimal_comma and separator == origin.separator and separator != ","
    guarded_names: dict[str, None] = {}
    for index, frame in enumerate(restore_empty_rows(frames, origin)):
        columns = [_to_csv_type(column) for column in encode_binary_columns(frame)]
        titles = [origin.titles.get(column.name, column.name) for column in columns]
        if guard_formulas:
            columns, names = _guard_columns(pl.DataFrame(columns))
            guarded_names |= dict.fromkeys(names)
            titles = [guard_cell(title) for title in titles]
        if has_decimal_comma:
            columns = [_use_decimal_comma(column) for column in columns]
        if index == 0:
            header = pl.DataFrame([titles], orient="row")
            yield header.write_csv(separator=separator, include_header=False)
        yield pl.DataFrame(columns).write_csv(separator=separator, include_header=False)
    if guarded_names:
        notify(FormulasGuarded(list(guarded_names)))


def report_guarded_cells(frame: pl.DataFrame) -> None:
    """Give the notice that writing `frame` as CSV would give, if it would add any apostrophe."""
    _, names = _guard_columns(frame)
    if names:
        notify(FormulasGuarded(names))


def _guard_columns(frame: pl.DataFrame) -> tuple[list[pl.Series], list[str]]:
    """Return a frame's columns guarded against formulas, and the names of any that needed it.

    A column counts too if its own name needs an apostrophe.
    """
    columns = guard_frame(frame).get_columns()
    names = [
        old.name
        for old, new in zip(frame.get_columns(), columns, strict=True)
        if guard_cell(old.name) != old.name or not old.equals(new)
    ]
    return columns, names


def _use_decimal_comma(column: pl.Series) -> pl.Series:
    """Return a column of floats as text with decimal commas, and any other column unchanged."""
    if not column.dtype.is_float():
        return column
    return column.cast(pl.String).str.replace(".", ",", literal=True)


def _to_csv_type(column: pl.Series) -> pl.Series:
    """Return `column` as text, unless it holds numbers, booleans, or dates with no time."""
    if column.dtype.is_numeric() or column.dtype in (pl.String, pl.Boolean, pl.Date):
        return column
    return build_text_column(column.name, [_format_cell(cell) for cell in column.to_list()])


def _format_cell(cell: object) -> str | None:
    """Return the text to write for `cell`, or None if it is None or the empty string.

    Booleans become "true" and "false", and lists and dicts become JSON.
    """
    if isinstance(cell, bool):
        return str(cell).lower()
    if cell is None or cell == "":
        return None
    if isinstance(cell, list | dict):
        return format_cell(cell)
    return str(cell)
