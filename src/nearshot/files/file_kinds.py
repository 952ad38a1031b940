"""The kinds of file that are each one row: images and texts."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from nearshot.data import limits
from nearshot.data.cells import build_text_column
from nearshot.data.file_names import IMAGE_SUFFIXES, TEXT_SUFFIXES
from nearshot.data.images import BrokenImageError, image_table, open_image
from nearshot.data.table import Table
from nearshot.errors import InputError
from nearshot.files.format import Request
from nearshot.files.privacy import record_input
from nearshot.files.tagged_text import find_dialect
from nearshot.files.text_files import START_LENGTH, NotUnicode, TextFile
from nearshot.notices import Notice, collect_notices, notify

_MAX_BYTES_PER_CHARACTER = 4


class TextsNotUnicode(Notice):
    """A notice that some text files are not valid Unicode, and so are read as Windows-1252."""

    source: str
    names: list[str]
    says = (
        "{source:prefix}read as Windows-1252, since they are not UTF-8: {names:list}. Check any "
        "accented letters."
    )


class FileKind(NamedTuple):
    """A kind of file that is one row, whether a folder holds it or a table lists it."""

    column: str
    """The name of the one column of features that such files make."""
    noun: str
    """What messages call such a file."""
    suffixes: tuple[str, ...]
    load: Callable[[Sequence[Path], str], dict[Path, Any]]
    """Return the content of each file that is not broken, given the files and their source."""
    to_table: Callable[[Sequence[Any], str], Table]
    """Return the features of rows with these contents, given their source. None is a blank row."""
    remedy: str = ""
    """What messages advise for a broken file, after a space."""

    def matches(self, path: Path) -> bool:
        """Return whether `path` has a suffix of this kind. The file is not opened."""
        return path.suffix.lower() in self.suffixes

    def read(self, paths: Sequence[Path], source: str) -> dict[Path, Any]:
        """Return the content of each of `paths` that is a sound file of this kind, in their order.

        `source` names their folder or table, for messages. A file past a limit raises an
        `InputError`. The files' permissions are recorded, to keep outputs as private.
        """
        # Opening a pipe or a device might never return.
        files = [path for path in dict.fromkeys(paths) if self.matches(path) and is_file(path)]
        contents = self.load(files, source)
        for path in contents:
            record_input(path)
        return contents


def is_file(path: Path) -> bool:
    """Return whether `path` is an ordinary file, and False if it is too long or is out of reach."""
    try:
        return path.is_file()
    except OSError:
        return False


def _load_images(paths: Sequence[Path], _source: str) -> dict[Path, Path]:
    """Map each path whose image can be decoded to itself, since pixels are too large to keep."""
    images = {}
    for path in paths:
        try:
            open_image(path)
        except BrokenImageError:
            continue
        images[path] = path
    return images


def _load_texts(paths: Sequence[Path], source: str) -> dict[Path, str]:
    """Return the text of each file that can be decoded, without outer spaces, by its path."""
    sizes = [path.stat().st_size for path in paths]
    limits.TEXT_FILES_BYTES.check(sum(sizes), source, "Split it.")
    for path, size in zip(paths, sizes, strict=True):
        limits.CELL_LENGTH.check(size // _MAX_BYTES_PER_CHARACTER, path, "Split it or move it.")

    texts = {}
    with collect_notices() as notices:  # One notice stands for those of all the files.
        for path in paths:
            try:
                with TextFile(Request(path, str(path))).open() as stream:
                    text = stream.read()
            except (InputError, OSError):
                continue
            limits.CELL_LENGTH.check(len(text), path, "Split it or move it.")
            dialect = find_dialect(text[:START_LENGTH])
            if dialect and len(dialect.signature.findall(text)) > 1:
                raise InputError(
                    f"{path} holds many references, but each file of a folder is one row. Pass the "
                    "file itself, or join such files into one."
                )
            texts[path] = text.replace("\r\n", "\n").replace("\r", "\n").strip()
    not_unicode = [Path(notice.source).name for notice in notices if isinstance(notice, NotUnicode)]
    if not_unicode:
        notify(TextsNotUnicode(source, not_unicode))
    return texts


def _text_table(texts: Sequence[str | None], source: str) -> Table:
    """Return a table with a row for each text, which is what a list of texts is in Python."""
    column = build_text_column(TEXTS.column, [text or None for text in texts])
    return Table(column.to_frame(), "texts", source)


IMAGES = FileKind("image", "image", IMAGE_SUFFIXES, _load_images, image_table)
TEXTS = FileKind(
    "text", "text file", TEXT_SUFFIXES, _load_texts, _text_table, " Save text as UTF-8."
)
FILE_KINDS = (IMAGES, TEXTS)
