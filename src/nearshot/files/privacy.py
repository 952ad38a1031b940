"""Keeping what a command writes as private as what it read.

Readers report each input here, and writers ask which permissions are left. So no command has to
know which of its outputs quotes which input.
"""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple


class _Readers(NamedTuple):
    """Who may read an input, besides its owner."""

    group_id: int
    group: bool
    others: bool
    within: Path | None = None
    """The folder that sets this limit. An output inside it is shielded in the same way."""


_inputs = ContextVar[set[_Readers] | None]("inputs", default=None)


@contextmanager
def tracking_inputs() -> Iterator[None]:
    """Limit the files that are written inside to the readers of all that is read inside."""
    token = _inputs.set(set())
    try:
        yield
    finally:
        _inputs.reset(token)


def note_input(source: Path | int) -> None:
    """Record who may read this file, folder or file descriptor. A pipe says nothing of that."""
    inputs = _inputs.get()
    if inputs is None:
        return
    status = os.stat(source)  # noqa: PTH116 - a descriptor has no Path.
    mode = status.st_mode
    if stat.S_ISREG(mode):
        inputs.add(_Readers(status.st_gid, bool(mode & stat.S_IRGRP), bool(mode & stat.S_IROTH)))
    elif stat.S_ISDIR(mode):
        inputs.add(_visitors(status))
    else:
        return
    for folder in source.resolve().parents if isinstance(source, Path) else ():
        visitors = _visitors(folder.stat())._replace(within=folder)
        if visitors in inputs:  # So are the folders above it, as for every photo but the first.
            break
        inputs.add(visitors)


def _visitors(folder: os.stat_result) -> _Readers:
    """Return who may enter a folder."""
    mode = folder.st_mode
    return _Readers(folder.st_gid, bool(mode & stat.S_IXGRP), bool(mode & stat.S_IXOTH))


def allowed_mode(path: Path, mode: int, group_id: int | None) -> int:
    """Return `mode` without the rights of anyone who cannot read an input, for a file's group."""
    folders = path.resolve().parents
    for readers in _inputs.get() or ():
        if readers.within in folders:
            continue
        if not readers.others:
            mode &= ~stat.S_IRWXO
        if not (readers.group if readers.group_id == group_id else readers.others):
            mode &= ~stat.S_IRWXG
    return stat.S_IMODE(mode)


def restrict(path: Path) -> None:
    """Take from an existing file the rights of anyone who cannot read an input."""
    with suppress(OSError):  # It is someone else's, or its file system has no permissions.
        status = path.stat()
        path.chmod(allowed_mode(path, status.st_mode, status.st_gid))
