"""Reading the images or text files that a table lists in a column of paths.

Only the commands do this, for a table that the user named. The service and Python never open a
file because a string names it.
"""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import numpy as np
import polars as pl

from nearshot.data.blanks import blank_cells
from nearshot.data.cells import as_text, format_cells
from nearshot.data.file_names import find_name_columns
from nearshot.data.table import Table
from nearshot.errors import InputError
from nearshot.features.ids import drop_id_columns
from nearshot.features.kinds import infer_column_kind
from nearshot.files.file_kinds import IMAGES, TEXTS, FileKind, is_file
from nearshot.notices import ColumnNotice, Notice, collect_notices, notify
from nearshot.wording import Option, format_list, quote
from nearshot.workflows.datasets import Dataset
from nearshot.workflows.row_files import EXCERPT, PATH, RowFiles

_FILE_URL_START = re.compile(r"(?i)file://(?:localhost)?(?:/(?=[a-z]:)|(?=/))")
"""What comes before the path in file:///home/a.png or file:///C:/a.png."""
_URL_START = re.compile(r"(?i)[a-z][a-z0-9+.-]+://")
_WORD = r"[\p{Han}\p{Hiragana}\p{Katakana}]{1,2}|\p{Thai}{1,4}|\S+"
"""A word, or about as much of a script that has no spaces."""
_MIN_PROSE_WORDS = 3
"""A column of text is prose if its rows, counting blank ones, have this many words on average."""
_SAMPLE_ROWS = 1000
"""How many rows show where a column's files are, and whether a column is prose."""


class FilesListed(ColumnNotice):
    """The files that a column names are read, and are all that the model sees."""

    noun: str
    says = "{source:prefix}reading the {noun}s that column {column:quote} names."
    severity = "routine"


class ColumnsBesideFiles(Notice):
    """Some columns are not used, because a model that reads files reads nothing else."""

    source: str
    columns: list[str]
    noun: str
    option: Option
    says = (
        "{source:prefix}left out, since a model of {noun}s reads nothing else: {columns:list}. To "
        "use the other columns in place of the {noun}s, pass {option}."
    )


class FilesBesideProse(ColumnNotice):
    """The files that a column names are not read, because the rows have a text of their own."""

    noun: str
    option: Option
    says = (
        "{source:prefix}the rows have a text, so the {noun}s that column {column:quote} names are "
        "not opened. To read those alone, pass {option}."
    )
    severity = "note"


class FilesMostlyAbsent(ColumnNotice):
    """The files that a column names are not read, because most rows have none to be found."""

    noun: str
    folder: Path
    option: Option
    says = (
        "{source:prefix}column {column:quote} names {noun}s, but most rows have none that can be "
        "found from {folder}. So the table is read without opening them. To read those alone, pass "
        "{option}."
    )


class FilesUnread(ColumnNotice):
    """Some of the files that a column names are missing or broken."""

    noun: str
    n_rows: int
    cells: list[str]
    says = (
        "{source:prefix}the {noun} in column {column:quote} is missing or broken in {n_rows:#row}: "
        "{cells:list}. Such a row counts as blank."
    )


class PathColumn(NamedTuple):
    """A table's column that names a file for each row."""

    name: str
    kind: FileKind
    base: Path
    """The folder that its relative paths start from."""
    n_found: int
    """How many of a sample of its filled cells lead to a file."""
    n_sampled: int
    is_relative: bool
    """Whether some of those cells hold a relative path."""

    def locate(self, table: Table) -> list[Path | None]:
        """Return the file that each row names, or None for a blank cell or a URL."""
        return [_locate(cell, self.base) for cell in format_cells(table.columns[self.name])]

    def read(self, table: Table) -> Dataset:
        """Return the table's rows with their files as features. A row that has none is blank."""
        paths = self.locate(table)
        contents = self.kind.read([path for path in paths if path], table.source)
        cells = format_cells(table.columns[self.name])
        unread = [
            cell for cell, path in zip(cells, paths, strict=True) if cell and path not in contents
        ]
        if unread:
            notify(FilesUnread(table.source, self.name, self.kind.noun, len(unread), unread))
        features = self.kind.to_table([path and contents.get(path) for path in paths], table.source)
        base = self.base if self.is_relative else None
        return Dataset(table, features, RowFiles(self.kind, paths, self.name, base))


def choose_path_column(
    table: Table,
    folder: Path,
    usable: Sequence[str],
    declared: Sequence[str],
    kinds: Sequence[FileKind],
) -> PathColumn | None:
    """Return the column whose files are the rows' content, or None to read the table as it is.

    A model reads either files or columns. The files are chosen if no other column could be a
    feature, or if most rows have one and no other column is prose. A notice says what was passed
    over. `folder` holds the table. `usable` are the columns that may be features, of which the user
    has `declared` some to be ordinary ones. Only files of these `kinds` are looked for.
    """
    undeclared = [name for name in usable if name not in declared]
    columns = _find_path_columns(table, folder, undeclared, kinds)
    if not columns:
        return None
    best = max(columns, key=lambda column: column.n_found)
    noun = best.kind.noun
    not_features = {column.name for column in columns} | (
        {EXCERPT} if best.kind is TEXTS else set()
    )
    others = _find_informative(table, [name for name in usable if name not in not_features])
    use_files = Option("use", (best.name,))
    if any(_is_prose(table, name) for name in others):
        notify(FilesBesideProse(table.source, best.name, noun, use_files))
        return None
    if others and _estimate_share_with_files(table, best) <= 0.5:
        notify(FilesMostlyAbsent(table.source, best.name, noun, folder.absolute(), use_files))
        return None

    chosen = _choose_sole_column(table, folder, columns)
    notify(FilesListed(table.source, chosen.name, noun))
    if others:
        ignore_files = Option("ignore", tuple(column.name for column in columns))
        notify(ColumnsBesideFiles(table.source, others, noun, ignore_files))
    return chosen


def choose_image_column(table: Table, folder: Path, usable: Sequence[str]) -> PathColumn | None:
    """Return the column that names the rows' images, whatever else the table has, or None.

    It is one of the `usable` columns. `folder` holds the table.
    """
    if usable and not len(table):  # With no rows, any column will do.
        return PathColumn(usable[0], IMAGES, folder, n_found=0, n_sampled=0, is_relative=False)
    columns = _find_path_columns(table, folder, usable, [IMAGES])
    return _choose_sole_column(table, folder, columns) if columns else None


def _find_path_columns(
    table: Table, folder: Path, names: Sequence[str], kinds: Sequence[FileKind]
) -> list[PathColumn]:
    """Return those of the columns `names` that mostly name files of one of the `kinds`."""
    candidates = table.drop(set(table.columns) - set(names))
    any_suffix = [suffix for kind in kinds for suffix in kind.suffixes]
    candidates = candidates.drop(set(names) - set(find_name_columns(candidates, any_suffix)))
    return [
        _find_files(table.columns[name], kind, folder)
        for kind in kinds
        for name in find_name_columns(candidates, kind.suffixes)
    ]


def _find_files(column: pl.Series, kind: FileKind, folder: Path) -> PathColumn:
    """Work out which folder a column's paths start from, and how many of them lead to a file.

    That is the table's own `folder`, unless more are found from the working directory, as for a
    table that came through a pipe. One folder serves the whole column, so that a missing file is
    never replaced by another of the same name.
    """
    cells = _spread_sample(as_text(column).drop_nulls()).to_list()
    n_found = {
        base: sum(bool(path and is_file(path)) for path in (_locate(cell, base) for cell in cells))
        for base in (folder, Path())
    }
    base = max(n_found, key=n_found.__getitem__)
    is_relative = any(path and not path.is_absolute() for path in map(_parse_path, cells))
    return PathColumn(column.name, kind, base, n_found[base], len(cells), is_relative)


def _choose_sole_column(table: Table, folder: Path, columns: list[PathColumn]) -> PathColumn:
    """Return the one of `columns` that leads to files, or raise an `InputError`.

    Several will do if they lead to the same files, as a file's name and its full path may.
    """
    found = [column for column in columns if column.n_found]
    if not found:
        raise _no_files_error(table, folder, columns[0])
    if len(found) > 1 and len({_real_paths(table, column) for column in found}) > 1:
        names = [column.name for column in found]
        raise InputError(
            f"{table.message_prefix}the columns {format_list(names)} each name files, and a model "
            "reads one file for each row. Choose one, as with ",
            Option("use", (names[0],)),
            ".",
        )
    return next((column for column in found if column.name == PATH), found[0])


def _real_paths(table: Table, column: PathColumn) -> tuple[str | None, ...]:
    """Return each row's file in a form that is the same however its path is written."""
    return tuple(os.path.realpath(path) if path else None for path in column.locate(table))


def _no_files_error(table: Table, folder: Path, column: PathColumn) -> InputError:
    """Return the error for a `column` of which no file is found, in a table that is in `folder`."""
    texts = as_text(table.columns[column.name])
    row = texts.is_not_null().arg_true()[0]
    noun = column.kind.noun
    if _parse_path(texts[row]) is None:
        problem = f"is a web address, and those are never fetched. Download the {noun}s first."
    else:
        problem = (
            f"is not found, and nor are the other {noun}s. Paths start from the table's folder, "
            f"{folder.absolute()}, or else from the working directory."
        )
    return InputError(
        f"{table.describe_cell(row, column.name)}: {quote(texts[row], 200)} {problem} To classify "
        "the names themselves, pass ",
        Option("column", (f"{column.name}=text",)),
        ".",
    )


def _locate(cell: str, base: Path) -> Path | None:
    """Return the file that a cell names, starting from `base`, or None if it names none."""
    path = _parse_path(cell)
    return path and base / path


def _parse_path(cell: str) -> Path | None:
    """Return the path in a cell, as any system writes one, or None for a blank cell or a URL."""
    text = cell.strip().strip('"')
    file_url = _FILE_URL_START.match(text)
    if file_url:
        text = unquote(text[file_url.end() :])
    if not text or "\0" in text or _URL_START.match(text):
        return None
    # `Path.expanduser` would raise on a name such as "~draft.png".
    return Path(os.path.expanduser(text.replace("\\", "/")))  # noqa: PTH111


def _find_informative(table: Table, names: list[str]) -> list[str]:
    """Return those of the columns `names` that are neither constant nor IDs."""
    varying = [name for name in names if as_text(table.columns[name]).n_unique() > 1]
    with collect_notices():
        # Counted with all the table's columns, so that none is taken for the only feature.
        not_ids = drop_id_columns(table, list(table.columns), set(table.columns) - set(varying))
    return [name for name in not_ids if name in varying]


def _is_prose(table: Table, name: str) -> bool:
    """Return whether a column is text of some words a row, such as a message or a caption."""
    texts = as_text(_spread_sample(table.columns[name]))
    if texts.str.count_matches(_WORD).sum() < _MIN_PROSE_WORDS * len(texts):
        return False
    with collect_notices():
        return (
            infer_column_kind(Table(texts.to_frame()), name, alone=False, encode_text=True)
            == "text"
        )


def _estimate_share_with_files(table: Table, column: PathColumn) -> float:
    """Return about what share of the table's rows name a file in `column` that can be found."""
    share_filled = np.mean(~blank_cells(table.columns[column.name]))
    return float(share_filled * column.n_found / column.n_sampled)


def _spread_sample(column: pl.Series) -> pl.Series:
    """Return about `_SAMPLE_ROWS` evenly spaced cells of a column, or all of a short one."""
    return column.gather_every(max(1, len(column) // _SAMPLE_ROWS))
