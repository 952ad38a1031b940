"""The request that every file format's `read` and `write` are given, and what the formats share."""

import bz2
import gzip
import lzma
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import polars as pl

from nearshot.data.table import Origin

_COMPRESSED_FILE_OPENERS: dict[str, Callable[..., Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
}


class Request(NamedTuple):
    """A file to read a table from or write one to, with the options for doing so."""

    path: Path
    source: str
    """The file's name in messages, such as its path or "standard input"."""
    cells_at_once: int | None = None
    """About how many cells to read in each chunk of rows. None reads the file as one chunk."""
    expected_columns: Collection[str] = ()
    """Names of columns that the file should have, which help to find its separator and header."""
    named_columns: Collection[str] = ()
    """Other columns that the user named, which matters where a file's columns are not fixed."""
    sheet: str | None = None
    """The sheet of a workbook to read. With None, the first visible sheet with data is read."""
    raw: bool = False
    """Whether to leave a CSV file's cells exactly as they are, with no guard against formulas."""
    other_sheet: str | None = None
    """A sheet to pass over when `sheet` is None, because it is read for another purpose."""
    origin: Origin = Origin()
    """For writing: the layout of the file that the rows came from, which some formats follow."""

    @property
    def suffix(self) -> str:
        """Return the format's suffix in lower case, ignoring compression: ".csv" for a.CSV.gz."""
        is_compressed = self.path.suffix.lower() in _COMPRESSED_FILE_OPENERS
        name = self.path.stem if is_compressed else self.path.name
        return Path(name).suffix.lower()

    @property
    def wanted_columns(self) -> list[str]:
        """Return the names of all the expected and named columns."""
        return [*self.expected_columns, *self.named_columns]

    def open(self) -> BinaryIO:
        """Open the file to read bytes, decompressing them if its name ends in .gz, .bz2 or .xz."""
        opener = _COMPRESSED_FILE_OPENERS.get(self.path.suffix.lower(), open)
        return opener(self.path, "rb")

    def rows_per_chunk(self, n_columns: int) -> int | None:
        """Return how many rows of this width to read at a time, or None to read them all.

        It is `cells_at_once // n_columns`, and at least 1.
        """
        if not self.cells_at_once:
            return self.cells_at_once
        return max(1, self.cells_at_once // max(1, n_columns))


def encode_binary_columns(frame: pl.DataFrame) -> pl.DataFrame:
    """Return `frame` with its columns of bytes as base64 text, for formats that have no bytes."""
    return pl.DataFrame(
        [column.bin.encode("base64") if column.dtype == pl.Binary else column for column in frame]
    )
