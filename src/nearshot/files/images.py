"""Folders of images, with a subfolder for each class."""

from collections.abc import Sequence
from pathlib import Path

from nearshot.data.images import BrokenImageError, open_image
from nearshot.errors import InputError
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
    for path in sorted(folder.rglob("*")):
        parts = path.relative_to(folder).parts
        if path.is_dir() or any(_is_hidden(part) for part in parts):
            continue
        if path.suffix.lower() not in _SUFFIXES:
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
    return found


def folder_labels(folder: Path, paths: Sequence[Path]) -> list[str | None]:
    """Each image's subfolder, or None for one that lies directly in `folder`."""
    labels = [None if p.parent == folder else p.relative_to(folder).parts[0] for p in paths]
    subfolders = {p.name for p in folder.iterdir() if p.is_dir() and not _is_hidden(p.name)}
    if empty := sorted(subfolders - set(labels)):
        notify(EmptyFolders(folder, empty))
    return labels


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "Thumbs.db", "desktop.ini")
