"""Recognising cells that name image files or text files. No file is opened here."""

import re
from collections.abc import Collection

import polars as pl

from nearshot.data.table import Table
from nearshot.errors import InputError
from nearshot.notices import ColumnNotice, notify
from nearshot.wording import quote

IMAGE_SUFFIXES = (
    *(".avif", ".bmp", ".gif", ".heic", ".heif", ".hif"),
    *(".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"),
)
TEXT_SUFFIXES = (".markdown", ".md", ".txt")

_SAMPLE_CELLS = 50
"""How many of a column's filled cells are looked at, evenly spaced."""
_MAX_PATH_LENGTH = 4096
"""Linux's limit. A longer cell is not worth searching."""
_PASS_PATHS = "To classify the images, pass a list of pathlib.Path objects"


class ImageNamesInFrame(ColumnNotice):
    """A notice that a Python caller's column names images, which are not opened."""

    says = (
        "{source:prefix}column {column:quote} holds the names of images, which are not opened. "
        f"{_PASS_PATHS} as X."
    )


def find_name_columns(table: Table, suffixes: Collection[str]) -> list[str]:
    """Return the columns in which most filled cells are paths or URLs with one of `suffixes`."""
    suffix = rf"\.(?:{'|'.join(suffix.removeprefix('.') for suffix in suffixes)})"
    # Windows puts a copied path in quotes, and a URL may go on after the file's name.
    pattern = re.compile(rf'(?i).+{suffix}"?|https?://[^\s?]+{suffix}\?\S*')
    names = []
    for name, column in table.columns.items():
        if column.dtype not in (pl.String, pl.Categorical, pl.Enum):
            continue
        filled = column.drop_nulls()
        texts = filled.gather_every(max(1, len(filled) // _SAMPLE_CELLS)).to_list()
        cells = list(filter(None, map(str.strip, texts)))
        matches = [
            cell for cell in cells if len(cell) <= _MAX_PATH_LENGTH and pattern.fullmatch(cell)
        ]
        if 2 * len(matches) > len(cells):
            names.append(name)
    return names


def check_image_names(table: Table, declared: Collection[str]) -> None:
    """Raise an `InputError` if a Python caller's rows are only strings that name images.

    A string is never opened as a file, since it may come from a stranger. Such a column beside
    others gets a notice. The `declared` columns, which the caller kept or gave a kind, pass.
    """
    if table.matrix is not None:
        return
    exempt = set(map(table.find_column, declared))
    for name in find_name_columns(table, IMAGE_SUFFIXES):
        if name in exempt:
            continue
        if table.width == 1:
            example = table.columns[name].drop_nulls()[0]
            raise InputError(
                f"X holds strings that name images, such as {quote(example)}. {_PASS_PATHS}. To "
                f"classify the names themselves, pass columns={{{name!r}: 'text'}}."
            )
        notify(ImageNamesInFrame(table.source, name))
