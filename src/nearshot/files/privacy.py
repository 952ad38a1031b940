"""Keeping what a command writes as private as what it read.

Code that reads a file reports it here, and code that writes one asks which permissions are left.
So no command has to know which of its outputs quotes which input.
"""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple


class _Access(NamedTuple):
    """Who, besides its owner, may read an input file or enter a folder on the way to it."""

    group_id: int
    group_allowed: bool
    others_allowed: bool
    enclosing_folder: Path | None = None
    """The folder above an input that sets this limit. It shields any output inside it too."""


_input_access = ContextVar[set[_Access] | None]("inputs", default=None)
"""The limits of all the inputs read so far, or None outside `track_inputs`."""


@contextmanager
def track_inputs() -> Iterator[None]:
    """Collect what `record_input` is told in the `with` block, to keep outputs as private.

    Only outputs whose permissions come from `allowed_mode`, as atomic writes' do, are restricted.
    """
    token = _input_access.set(set())
    try:
        yield
    finally:
        _input_access.reset(token)


def record_input(source: Path | int) -> None:
    """Record who may read the input `source`, which is a file, a folder or a file descriptor.

    `allowed_mode` then gives outputs no wider access. Nothing is recorded outside a `track_inputs`
    block, or for a pipe, whose permissions say nothing about its data.
    """
    recorded = _input_access.get()
    if recorded is None:
        return
    status = os.stat(source)  # noqa: PTH116 - a descriptor has no Path.
    if stat.S_ISREG(status.st_mode):
        recorded.add(_file_access(status))
    elif stat.S_ISDIR(status.st_mode):
        recorded.add(_folder_access(status))
    else:
        return
    if not isinstance(source, Path):
        return
    for folder in source.resolve().parents:
        access = _folder_access(folder.stat())._replace(enclosing_folder=folder)
        if access in recorded:
            break  # An earlier input has recorded this folder, and so all those above it.
        recorded.add(access)


def _file_access(status: os.stat_result) -> _Access:
    """Return whether its group and other users may read the file that has this `status`.

    The result also has the ID of that group.
    """
    return _Access(
        group_id=status.st_gid,
        group_allowed=bool(status.st_mode & stat.S_IRGRP),
        others_allowed=bool(status.st_mode & stat.S_IROTH),
    )


def _folder_access(status: os.stat_result) -> _Access:
    """Return whether its group and other users may enter the folder that has this `status`.

    The result also has the ID of that group.
    """
    return _Access(
        group_id=status.st_gid,
        group_allowed=bool(status.st_mode & stat.S_IXGRP),
        others_allowed=bool(status.st_mode & stat.S_IXOTH),
    )


def allowed_mode(path: Path, mode: int, group_id: int | None) -> int:
    """Return the permission bits of `mode`, less the rights of anyone who cannot read an input.

    The inputs are the files that the running command has read so far. The bits are for an output at
    `path` that belongs to the group `group_id`, which is None if the group is not known. The
    owner's bits are never changed, and outside `track_inputs` none are.
    """
    enclosing_folders = path.resolve().parents
    for access in _input_access.get() or ():
        if access.enclosing_folder in enclosing_folders:
            continue
        if not access.others_allowed:
            mode &= ~stat.S_IRWXO
        # To an input of another group, the members of the output's group are other users.
        is_same_group = access.group_id == group_id
        group_allowed = access.group_allowed if is_same_group else access.others_allowed
        if not group_allowed:
            mode &= ~stat.S_IRWXG
    return stat.S_IMODE(mode)


def restrict_permissions(path: Path) -> None:
    """Tighten the permissions of the existing output `path`, to be as private as the inputs.

    The inputs are the files that the running command has read so far. Any failure is ignored.
    """
    with suppress(OSError):  # The file is someone else's, or its file system has no permissions.
        status = path.stat()
        path.chmod(allowed_mode(path, status.st_mode, status.st_gid))
