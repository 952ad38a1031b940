"""Outputs that appear whole or not at all."""

import glob
import os
import secrets
import shutil
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

from nearshot.errors import InputError, NearshotError
from nearshot.files.privacy import allowed_mode

_SECONDS_UNTIL_ABANDONED = 3600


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
    """Yield a file that takes the place of `path` only once it is complete and on disk.

    The file has no name while it is written, so a kill can leave a draft only during the last copy.
    """
    with _explained(path), tempfile.TemporaryFile(dir=path.resolve().parent) as content:
        yield content
        _remove_abandoned_drafts(path)
        _publish(content, path)


@contextmanager
def scratch_folder(path: Path) -> Iterator[Path]:
    """Yield a private folder for the pieces of an output, on the output's own disk."""
    folder = _draft_for(path)
    folder.mkdir(mode=0o700)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def make_folder(path: Path) -> Path:
    with _explained(path):
        path.mkdir(parents=True, exist_ok=True)
    check_output(path / "probe")
    return path


def write_whole(path: Path, content: str | bytes) -> None:
    with replacing(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)


def _publish(content: BinaryIO, path: Path) -> None:
    """Copy the content to a draft that is as private as the inputs, and rename that to `path`."""
    draft, is_new = _draft_for(path), not path.exists()
    wanted = 0o666 if is_new else path.stat().st_mode
    mode = allowed_mode(path, wanted, os.fstat(content.fileno()).st_gid)
    try:
        with open(draft, "xb", opener=partial(os.open, mode=mode)) as file:
            content.seek(0)
            shutil.copyfileobj(content, file)
            file.flush()
            os.fsync(file.fileno())
        if not is_new:
            draft.chmod(mode)  # The umask is for new files only.
        draft.replace(path.resolve())
    finally:
        draft.unlink(missing_ok=True)


def _draft_for(path: Path) -> Path:
    return path.resolve().with_name(f"{_draft_prefix(path)}{secrets.token_hex(4)}.part")


def _draft_prefix(path: Path) -> str:
    return f".{path.name[:100]}."


def _remove_abandoned_drafts(path: Path) -> None:
    """Remove what a killed process left of this output. A recent draft may be a living one's."""
    pattern = glob.escape(_draft_prefix(path)) + "????????.part"
    with suppress(OSError):
        for draft in path.resolve().parent.glob(pattern):
            if time.time() - draft.stat().st_mtime < _SECONDS_UNTIL_ABANDONED:
                continue
            if draft.is_dir():
                shutil.rmtree(draft)
            else:
                draft.unlink()


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise NearshotError(f"{path} cannot be written: {error.strerror or error}.") from error
