"""Folders of images, with a subfolder for each class."""

from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path

from nearshot.data.images import BrokenImageError, open_image
from nearshot.errors import InputError
from nearshot.files.privacy import note_input
from nearshot.notices import Notice, notify
from nearshot.wording import count

_SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif"})


class EmptyFolders(Notice):
    folder: Path
    names: list[str]
    says = "{folder}: no images in {names:list}, so there is no such class."


class FilesSkipped(Notice):
    folder: Path
    what: str
    paths: list[Path]
    says = "{folder}: skipped {what}: {paths:list}."


def list_images(folder: Path) -> list[Path]:
    """Every readable image at or below `folder`, in order of name. The rest is reported."""
    found, other, broken = [], [], []
    for path in sorted(_files_below(folder)):
        if not is_image_name(path):
            other.append(path)
            continue
        try:
            open_image(path)
            found.append(path)
        except BrokenImageError:
            broken.append(path)
    for skipped, kind in ((other, "other file"), (broken, "broken image")):
        if skipped:
            paths = [path.relative_to(folder) for path in skipped]
            notify(FilesSkipped(folder, count(len(paths), kind), paths))
    if not found:
        raise InputError(f"{folder} holds no images ({', '.join(sorted(_SUFFIXES))}).")
    for source in {folder, *found, *(path.parent for path in found)}:
        note_input(source)
    return found


def is_image_name(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES


def holds_images(folder: Path) -> bool:
    return any(map(is_image_name, _files_below(folder)))


def _files_below(folder: Path) -> Iterator[Path]:
    """Links to folders are followed last, each to a place not yet seen, so that none can loop."""
    seen, waiting = set(folder.resolve().parents), deque([folder])
    while waiting:
        if (real := (current := waiting.popleft()).resolve()) in seen:
            continue
        seen.add(real)
        try:
            paths = sorted(path for path in current.iterdir() if not _is_hidden(path.name))
        except OSError as error:
            raise InputError(f"{current} cannot be read: {error.strerror}.") from error
        for path in paths:
            if not path.is_dir():
                yield path
            else:
                (waiting.append if path.is_symlink() else waiting.appendleft)(path)


def folder_labels(folder: Path, paths: Sequence[Path]) -> list[str | None]:
    """Each image's subfolder, or None for one that lies directly in `folder`."""
    labels = [None if p.parent == folder else p.relative_to(folder).parts[0] for p in paths]
    subfolders = {p.name for p in folder.iterdir() if p.is_dir() and not _is_hidden(p.name)}
    if empty := sorted(subfolders - set(labels)):
        notify(EmptyFolders(folder, empty))
    return labels


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "Thumbs.db", "desktop.ini")
