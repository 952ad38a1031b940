"""Outputs that appear whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from nearshot.errors import InputError, NearshotError


def check_output(path: Path, inputs: Iterable[Path | None] = ()) -> None:
    """Refuse a path that cannot be written, before any work is done for it."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give the output a file name.")
    if not path.parent.is_dir():
        raise InputError(f"{path} cannot be written: there is no folder {path.parent}.")
    if path.exists() and any(p and p.exists() and path.samefile(p) for p in inputs):
        raise InputError(f"{path} is also an input. Choose another name for the output.")
    with _explained(path):
        draft = _draft_for(path)
        draft.touch()
        draft.unlink()


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Yield a file that takes the place of `path` only once it is complete and on disk."""
    draft = _draft_for(path)
    with _explained(path):
        try:
            with draft.open("xb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            if path.exists():
                shutil.copymode(path, draft)
            draft.replace(path.resolve())
        finally:
            draft.unlink(missing_ok=True)


def make_folder(path: Path) -> Path:
    with _explained(path):
        path.mkdir(parents=True, exist_ok=True)
    check_output(path / "probe")
    return path


def write_whole(path: Path, content: str | bytes) -> None:
    with replacing(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)


def _draft_for(path: Path) -> Path:
    return path.resolve().with_name(f".{path.name[:100]}.{secrets.token_hex(4)}.part")


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise NearshotError(f"{path} cannot be written: {error.strerror or error}.") from error
