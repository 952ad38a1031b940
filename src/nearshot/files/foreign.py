"""Reading a binary format through a library that may fail in any way."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from nearshot.errors import InputError, NearshotError


@contextmanager
def foreign_format(path: Path, kind: str) -> Iterator[None]:
    try:
        yield
    except (NearshotError, KeyboardInterrupt, SystemExit, GeneratorExit):
        raise
    except BaseException as error:  # A panic in a library written in Rust is no Exception.
        reason = str(error).strip().partition("\n")[0][:100] or type(error).__name__
        raise InputError(f"{path} is not a readable {kind} ({reason}). Save it again.") from error
