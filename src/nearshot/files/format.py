"""What every format's `read` and `write` are given, and what they share."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import polars as pl

from nearshot.errors import InputError, NearshotError


class Request(NamedTuple):
    path: Path
    cells_at_once: int | None = None
    expected: Collection[str] = ()
    """Column names, which help to find the separator and the header."""
    sheet: str | None = None
    raw: bool = False


def without_bytes(frame: pl.DataFrame) -> pl.DataFrame:
    return pl.DataFrame([c.bin.encode("base64") if c.dtype == pl.Binary else c for c in frame])


@contextmanager
def foreign_format(path: Path, kind: str) -> Iterator[None]:
    try:
        yield
    except (NearshotError, KeyboardInterrupt, SystemExit, GeneratorExit):
        raise
    except BaseException as error:  # A panic in a library written in Rust is no Exception.
        reason = str(error).strip().partition("\n")[0][:100] or type(error).__name__
        raise InputError(f"{path} is not a readable {kind} ({reason}). Save it again.") from error
