"""Writing CSV and TSV, in the dialect of the file that the rows came from."""

from collections.abc import Iterable, Iterator
from typing import BinaryIO

import polars as pl

from nearshot.data.cells import spell, text_column
from nearshot.data.table import Origin
from nearshot.files.format import Request, without_bytes
from nearshot.files.formulas import guard, guarded


def write(frames: Iterable[pl.DataFrame], file: BinaryIO, request: Request) -> None:
    """Always UTF-8. The mark tells that to a spreadsheet which saved the input otherwise."""
    like = request.like
    separator = (
        "\t" if request.suffix == ".tsv" else like.separator if like.separator in ";|" else ","
    )
    file.write("\ufeff".encode() * like.byte_order_mark)
    file.writelines(map(str.encode, as_delimited(frames, like, separator, guards=not request.raw)))


def as_delimited(
    frames: Iterable[pl.DataFrame], like: Origin, separator: str = ",", *, guards: bool
) -> Iterator[str]:
    for number, frame in enumerate(frames):
        columns = [_flat(column) for column in without_bytes(frame)]
        titles = [like.titles.get(column.name, column.name) for column in columns]
        if guards:
            columns, titles = guarded(pl.DataFrame(columns)).get_columns(), list(map(guard, titles))
        if like.decimal_comma and separator == like.separator != ",":
            columns = [
                c.cast(pl.String).str.replace(".", ",", literal=True) if c.dtype.is_float() else c
                for c in columns
            ]
        if not number:
            yield pl.DataFrame([titles], orient="row").write_csv(
                separator=separator, include_header=False
            )
        yield pl.DataFrame(columns).write_csv(separator=separator, include_header=False)


def _flat(column: pl.Series) -> pl.Series:
    """As a type that CSV can hold."""
    if column.dtype.is_numeric() or column.dtype in (pl.String, pl.Boolean, pl.Date):
        return column
    return text_column(column.name, list(map(_text, column.to_list())))


def _text(cell: object) -> str | None:
    if isinstance(cell, bool):
        return str(cell).lower()
    return (
        None
        if cell is None or cell == ""
        else spell(cell)
        if isinstance(cell, list | dict)
        else str(cell)
    )
