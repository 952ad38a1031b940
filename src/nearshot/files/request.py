"""What every format's `read` and `write` are given."""

from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import polars as pl


class Request(NamedTuple):
    path: Path
    cells_at_once: int | None = None
    expected: Collection[str] = ()
    """Column names, which help to find the separator and the header."""
    sheet: str | None = None
    raw: bool = False


def without_bytes(frame: pl.DataFrame) -> pl.DataFrame:
    return pl.DataFrame([c.bin.encode("base64") if c.dtype == pl.Binary else c for c in frame])
