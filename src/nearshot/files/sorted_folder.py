"""Copying files into the subfolders of one folder, without changing anything that is there.

Nothing records what an earlier run copied. A file counts as there already if the subfolder has the
same bytes under the file's name, with or without a number, so a run can be repeated or resumed.
"""

import hashlib
import os
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from nearshot.errors import InputError
from nearshot.files.atomic import copy_atomic, find_allowed_mode, translate_write_errors
from nearshot.files.portable_names import (
    fold_name,
    generate_names,
    remove_number,
    shorten_stem,
    to_folder_name,
)
from nearshot.files.privacy import restrict_permissions


class FileIdentity(NamedTuple):
    """What a file has in common with its copies."""

    name_key: str
    digest: bytes


def identify_file(path: Path) -> FileIdentity | None:
    """Return the identity of the file at `path`, or None if it cannot be read."""
    try:
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").digest()
    except OSError:
        return None
    return FileIdentity(_to_name_key(path.stem, path.suffix), digest)


def _to_name_key(stem: str, suffix: str) -> str:
    """Return a key for a file's name, which ignores case and whatever numbering would cut off."""
    return fold_name(shorten_stem(stem) + suffix)


class _Subfolder:
    """An existing folder that takes copies, each under a name that nothing in it has."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._allowed_mode = find_allowed_mode(path)
        self._taken_names = {fold_name(entry.name) for entry in path.iterdir()}
        # Each name resumes its numbering, since thousands of files may all be called "image.png".
        self._untried_names: dict[str, Iterator[str]] = {}

    def add(self, source: Path) -> Path:
        """Copy the file `source` here under the first free name, and return the copy's path."""
        names = self._untried_names.setdefault(
            source.name, generate_names(source.stem, source.suffix)
        )
        while True:
            name = next(name for name in names if fold_name(name) not in self._taken_names)
            self._taken_names.add(fold_name(name))
            with suppress(FileExistsError):  # Another program has just taken the name.
                copy_atomic(source, self._path / name, self._allowed_mode)
                return self._path / name


class SortedFolder:
    """An existing folder with a subfolder of copies for each class.

    It only ever adds files and subfolders, and follows no link that it finds inside. `is_new` says
    that the running command made the folder, and so may set its permissions.
    """

    def __init__(self, path: Path, *, is_new: bool) -> None:
        self.path = path
        self._is_new = is_new
        self._subfolders: dict[str, _Subfolder] = {}
        self._copies: defaultdict[FileIdentity, list[Path]] = defaultdict(list)
        # A file that was here before is read only if one with a matching name is to be copied.
        self._unread: defaultdict[str, list[Path]] = defaultdict(list)
        for file in self._list_files():
            for stem in {file.stem, remove_number(file.stem)}:
                self._unread[_to_name_key(stem, file.suffix)].append(file)

    def name_subfolders(self, labels: Sequence[str]) -> list[str]:
        """Return a different subfolder's name for each of `labels`, and create none.

        Where labels compete for a name, the earlier wins, unless only the later is spelled just so.
        A name that a file or a link has already is passed over.
        """
        safe_names = list(map(to_folder_name, labels))
        names = safe_names.copy()
        taken_names: set[str] = set()
        for index in sorted(range(len(labels)), key=lambda i: safe_names[i] != labels[i]):
            names[index] = next(
                name
                for name in generate_names(safe_names[index])
                if fold_name(name) not in taken_names and self._can_be_subfolder(name)
            )
            taken_names.add(fold_name(names[index]))
        return names

    def find_copies(self, identity: FileIdentity) -> list[Path]:
        """Return the files in all the subfolders that are copies of a file with this `identity`."""
        for file in self._unread.pop(identity.name_key, []):
            found = identify_file(file)
            if found:
                self._copies[FileIdentity(identity.name_key, found.digest)].append(file)
        return self._copies[identity]

    def add(self, source: Path, identity: FileIdentity, subfolder_name: str) -> Path | None:
        """Copy the file `source`, which has this `identity`, into a subfolder, and return the copy.

        `subfolder_name` comes from `name_subfolders`. Return None if that has a copy already.
        """
        copies = self.find_copies(identity)
        subfolder = self.path / subfolder_name
        with translate_write_errors(subfolder / source.name):
            if subfolder.is_dir() and any(subfolder.samefile(copy.parent) for copy in copies):
                return None
            if subfolder_name not in self._subfolders:
                self._subfolders[subfolder_name] = self._open_subfolder(subfolder)
            copies.append(self._subfolders[subfolder_name].add(source))
        return copies[-1]

    def _open_subfolder(self, path: Path) -> _Subfolder:
        """Return the subfolder at `path`, and create it if it is missing."""
        # The names of classes and files may tell as much as the files do.
        if self._is_new and not self._subfolders:
            restrict_permissions(self.path)
        with suppress(FileExistsError):
            path.mkdir()
            restrict_permissions(path)
        if not self._is_subfolder(path):
            raise InputError(f"{path} cannot take copies, since it has become a link or a file.")
        return _Subfolder(path)

    def _can_be_subfolder(self, name: str) -> bool:
        """Return whether `name` is a subfolder's, or is free to become one's."""
        path = self.path / name
        return not os.path.lexists(path) or self._is_subfolder(path)

    def _is_subfolder(self, path: Path) -> bool:
        """Return whether the entry `path` of this folder is itself a folder, and no link to one."""
        if path.is_symlink() or not path.is_dir():
            return False
        return path.resolve().parent == self.path.resolve()  # A Windows junction is no symlink.

    def _list_files(self) -> Iterator[Path]:
        """Yield the ordinary files that lie directly in those subfolders which can be read."""
        for subfolder in filter(self._is_subfolder, self.path.iterdir()):
            with suppress(OSError), os.scandir(subfolder) as entries:
                names = [entry.name for entry in entries if entry.is_file(follow_symlinks=False)]
                yield from (subfolder / name for name in names)


@contextmanager
def open_sorted_folder(path: Path, inputs: Iterable[Path]) -> Iterator[SortedFolder]:
    """Yield the folder at `path`, which is created with its parents if it is missing.

    Raise a `NearshotError` if it cannot be written, or lies in a folder among `inputs`. If the
    `with` block raises, the folders that were created here are removed, unless they hold anything.
    """
    with translate_write_errors(path):
        real_path = Path(os.path.realpath(path))
        lineage = [real_path, *real_path.parents]
        existing = [folder for folder in lineage if folder.exists()]
        missing = [folder for folder in lineage if folder not in existing]
    if not existing[0].is_dir():
        raise InputError(f"{path} cannot take the copies, since {existing[0].name} is a file.")
    for source in filter(os.path.isdir, inputs):
        if any(map(source.samefile, existing)):
            raise InputError(
                f"{path} cannot take the copies, since the next run would read them as part of the "
                f"input {source}. Choose a folder outside that one."
            )
    try:
        with translate_write_errors(path):
            path.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=path).close()
            sorted_folder = SortedFolder(path, is_new=bool(missing))
        yield sorted_folder
    except BaseException:
        for folder in missing:
            with suppress(OSError):
                folder.rmdir()
        raise
