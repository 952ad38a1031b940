"""Finding the images in a folder, where each subfolder holds one class."""

from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path

from nearshot.data.images import BrokenImageError, open_image
from nearshot.errors import InputError
from nearshot.files.privacy import record_input
from nearshot.notices import Notice, notify
from nearshot.wording import format_count

_IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif"}
)
_SYSTEM_FILE_NAMES = ("__MACOSX", "Thumbs.db", "desktop.ini")
"""What macOS and Windows leave in folders of their own accord."""


class EmptyFolders(Notice):
    """A notice that some subfolders hold no images, and so do not become classes."""

    folder: Path
    names: list[str]
    says = "{folder}: no images in {names:list}, so there is no such class."


class FilesSkipped(Notice):
    """A notice that some files in a folder of images were skipped."""

    folder: Path
    what: str
    """Their number and kind, such as "2 broken images"."""
    paths: list[Path]
    says = "{folder}: skipped {what}: {paths:list}."


def list_images(folder: Path) -> list[Path]:
    """Return the sorted paths of the readable images in `folder` and its subfolders.

    Broken images, and files whose suffix is not in `_IMAGE_SUFFIXES`, are skipped with a notice.
    Hidden files and folders are skipped silently. Raise `InputError` if no image is left.
    """
    images: list[Path] = []
    other_files: list[Path] = []
    broken_images: list[Path] = []
    for path in sorted(_walk_files(folder)):
        if not has_image_suffix(path):
            other_files.append(path)
            continue
        try:
            open_image(path)
        except BrokenImageError:
            broken_images.append(path)
        else:
            images.append(path)
    _report_skipped(folder, other_files, noun="other file")
    _report_skipped(folder, broken_images, noun="broken image")
    if not images:
        raise InputError(f"{folder} holds no images ({', '.join(sorted(_IMAGE_SUFFIXES))}).")
    subfolders = {path.parent for path in images}
    for source in {folder, *subfolders, *images}:
        record_input(source)
    return images


def _report_skipped(folder: Path, skipped: list[Path], noun: str) -> None:
    """Give a notice that lists the `skipped` files of `folder`, if any, and calls each a `noun`.

    The paths are given relative to `folder`.
    """
    if skipped:
        paths = [path.relative_to(folder) for path in skipped]
        notify(FilesSkipped(folder, format_count(len(paths), noun), paths))


def has_image_suffix(path: Path) -> bool:
    """Return whether `path` has the suffix of a supported image format. The file is not opened."""
    return path.suffix.lower() in _IMAGE_SUFFIXES


def holds_images(folder: Path) -> bool:
    """Return whether `folder` or a subfolder has a file, not hidden, with an image's suffix."""
    return any(map(has_image_suffix, _walk_files(folder)))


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


def label_by_subfolder(folder: Path, paths: Sequence[Path]) -> list[str | None]:
    """Return the label of each image in `paths`: the name of its top subfolder within `folder`.

    An image that lies directly in `folder` gets None. Subfolders with no images get a notice.
    """
    labels = [
        None if path.parent == folder else path.relative_to(folder).parts[0] for path in paths
    ]
    subfolders = {
        path.name for path in folder.iterdir() if path.is_dir() and not _is_hidden(path.name)
    }
    empty_subfolders = sorted(subfolders - set(labels))
    if empty_subfolders:
        notify(EmptyFolders(folder, empty_subfolders))
    return labels


def _is_hidden(name: str) -> bool:
    """Return whether a file or folder name starts with a dot, or is in `_SYSTEM_FILE_NAMES`."""
    return name.startswith(".") or name in _SYSTEM_FILE_NAMES
