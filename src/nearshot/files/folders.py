"""Reading a folder of images or of text files, where each subfolder holds one class."""

import re
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from nearshot.data import limits
from nearshot.errors import InputError
from nearshot.files.file_kinds import FILE_KINDS, IMAGES, TEXTS, FileKind
from nearshot.files.parquet import list_parquet_files
from nearshot.files.privacy import record_input
from nearshot.notices import Notice, notify
from nearshot.wording import Option, format_count

_SYSTEM_FILE_NAMES = ("__MACOSX", "Thumbs.db", "desktop.ini")
"""What macOS and Windows leave in folders of their own accord."""
_DESCRIPTION_NAME = re.compile(r"(?i)(?:read_?me|licen[cs]e)(?:\..*)?")
"""The name of a file that describes the folder that it lies in, such as README.md."""
_MIN_MAJORITY = 2
"""A folder is of the kind whose files are at least this many times as many as the other kind's."""


class EmptyFolders(Notice):
    """A notice that some subfolders hold none of the files that are read, and so are no classes."""

    folder: Path
    noun: str
    names: list[str]
    says = "{folder}: no {noun}s in {names:list}, so there is no such class."


class FilesSkipped(Notice):
    """A notice that some files in a folder were skipped."""

    folder: Path
    what: str
    """Their number and kind, such as "2 broken images"."""
    paths: list[Path]
    remedy: str
    says = "{folder}: skipped {what}: {paths:list}.{remedy}"


def is_folder_of_files(path: Path) -> bool:
    """Return whether `path` is a folder with a file for each row, and not a table in Parquet."""
    if not path.is_dir():
        return False
    return not list_parquet_files(path) or any(map(IMAGES.matches, _walk_files(path)))


def read_folder(folder: Path, kind: FileKind | None = None) -> tuple[FileKind, dict[Path, Any]]:
    """Return the kind of files in `folder` and its subfolders, and their contents by sorted path.

    A given `kind` is read if the folder has any such file. Broken files, and those of other kinds,
    are skipped with a notice. Hidden files and folders are skipped silently. Raise an `InputError`
    if no file is left, or if the kind is unclear.
    """
    paths = list(islice(_walk_files(folder), limits.FOLDER_FILES.maximum + 1))
    limits.FOLDER_FILES.check(len(paths), folder, "Split it.")
    paths.sort(key=lambda path: path.parts)
    candidates = {
        each: [path for path in paths if each.matches(path) and not _describes(path, folder)]
        for each in FILE_KINDS
    }
    if not (kind and candidates[kind]):
        kind = _choose_kind(folder, candidates[IMAGES], candidates[TEXTS])

    contents = kind.read(candidates[kind], str(folder))
    of_kind = set(candidates[kind])
    _report_skipped(folder, [path for path in paths if path not in of_kind], "other file")
    broken = [path for path in candidates[kind] if path not in contents]
    _report_skipped(folder, broken, f"broken {kind.noun}", kind.remedy)
    if not contents:
        kinds = [kind] if broken else FILE_KINDS
        wanted = " or ".join(f"{each.noun}s ({', '.join(each.suffixes)})" for each in kinds)
        raise InputError(f"{folder} holds no {wanted} that can be read.")
    for source in {folder, *(path.parent for path in contents)}:
        record_input(source)
    return kind, contents


def list_images(folder: Path) -> list[Path]:
    """Return the sorted paths of the readable images in `folder`, or raise an `InputError`."""
    kind, contents = read_folder(folder, IMAGES)
    if kind is not IMAGES:
        raise InputError(f"{folder} holds no images ({', '.join(IMAGES.suffixes)}).")
    return list(contents)


def _describes(path: Path, folder: Path) -> bool:
    """Return whether `path` is a text about `folder` itself, such as its README.md."""
    is_named_so = bool(_DESCRIPTION_NAME.fullmatch(path.name))
    return is_named_so and TEXTS.matches(path) and path.parent == folder


def _choose_kind(folder: Path, images: list[Path], texts: list[Path]) -> FileKind:
    """Return the kind that clearly outnumbers the other in `folder`, or raise an `InputError`.

    A text that is named after an image is its caption or annotation, and does not count.
    """
    image_names = {name for path in images for name in (path.stem, path.name)}
    n_texts = sum(path.stem not in image_names for path in texts)
    if len(images) >= _MIN_MAJORITY * n_texts:
        return IMAGES
    if n_texts >= _MIN_MAJORITY * len(images):
        return TEXTS
    raise InputError(
        f"{folder} holds {format_count(len(images), IMAGES.noun)} and "
        f"{format_count(len(texts), TEXTS.noun)}. Say which to read, with ",
        Option("use", IMAGES.column),
        " or ",
        Option("use", TEXTS.column),
        ".",
    )


def _report_skipped(folder: Path, skipped: list[Path], noun: str, remedy: str = "") -> None:
    """Give a notice that lists the `skipped` files of `folder`, if any, and calls each a `noun`.

    The paths are given relative to `folder`, and any `remedy` follows them.
    """
    if skipped:
        paths = [path.relative_to(folder) for path in skipped]
        notify(FilesSkipped(folder, format_count(len(paths), noun), paths, remedy))


def _walk_files(folder: Path) -> Iterator[Path]:
    """Yield every file in `folder` and its subfolders that is not hidden.

    Links to folders are followed last, and only to places not yet seen, so that none can loop.
    """
    visited = set(folder.resolve().parents)
    queue = deque([folder])
    while queue:
        current = queue.popleft()
        real_path = current.resolve()
        if real_path in visited:
            continue
        visited.add(real_path)
        try:
            paths = sorted(path for path in current.iterdir() if not _is_hidden(path.name))
        except OSError as error:
            raise InputError(f"{current} cannot be read: {error.strerror}.") from error
        for path in paths:
            if not path.is_dir():
                yield path
            elif path.is_symlink():
                queue.append(path)
            else:
                queue.appendleft(path)


def label_by_subfolder(
    folder: Path, paths: Sequence[Path], kind: FileKind = IMAGES
) -> list[str | None]:
    """Return the label of each file in `paths`: the name of its top subfolder within `folder`.

    A file that lies directly in `folder` gets None. Subfolders with none of the files, which are of
    this `kind`, get a notice.
    """
    labels = [
        None if path.parent == folder else path.relative_to(folder).parts[0] for path in paths
    ]
    subfolders = {
        path.name for path in folder.iterdir() if path.is_dir() and not _is_hidden(path.name)
    }
    empty_subfolders = sorted(subfolders - set(labels))
    if empty_subfolders:
        notify(EmptyFolders(folder, kind.noun, empty_subfolders))
    return labels


def _is_hidden(name: str) -> bool:
    """Return whether a file or folder name starts with a dot, or is in `_SYSTEM_FILE_NAMES`."""
    return name.startswith(".") or name in _SYSTEM_FILE_NAMES
