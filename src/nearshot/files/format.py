"""What every format's `read` and `write` are given, and what they share."""

import bz2
import gzip
import lzma
from collections.abc import Collection
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import polars as pl

from nearshot.data.table import Origin

COMPRESSIONS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


class Request(NamedTuple):
    path: Path
    source: str
    """What messages call it."""
    cells_at_once: int | None = None
    expected: Collection[str] = ()
    """Column names, which help to find the separator and the header."""
    sheet: str | None = None
    raw: bool = False
    other_sheet: str | None = None
    """One that is not to be chosen for want of a `sheet`."""
    like: Origin = Origin()
    """For writing: the file that the rows came from."""

    @property
    def suffix(self) -> str:
        """Under any compression's."""
        is_packed = self.path.suffix.lower() in COMPRESSIONS
        return Path(self.path.stem if is_packed else self.path.name).suffix.lower()

    def open(self) -> BinaryIO:
        return COMPRESSIONS.get(self.path.suffix.lower(), open)(self.path, "rb")

    def rows_at_once(self, width: int) -> int | None:
        return self.cells_at_once and max(1, self.cells_at_once // max(1, width))


def without_bytes(frame: pl.DataFrame) -> pl.DataFrame:
    return pl.DataFrame([c.bin.encode("base64") if c.dtype == pl.Binary else c for c in frame])
