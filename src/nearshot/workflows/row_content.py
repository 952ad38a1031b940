"""Deciding what a model reads of each row: a table's columns, a single text, or a file.

Examples show that by themselves. Later rows are read `like` the examples, which is then the table
of the examples' features.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

import polars as pl

from nearshot.data.blanks import blank_cells, blank_rows
from nearshot.data.cells import build_text_column
from nearshot.data.file_names import find_name_columns
from nearshot.data.output_columns import PREDICTION
from nearshot.data.table import Table
from nearshot.data.target_cells import mask_stand_ins
from nearshot.errors import InputError
from nearshot.features.schema import ColumnOverrides, infer_text_columns
from nearshot.files.file_kinds import FILE_KINDS, IMAGES, TEXTS, FileKind
from nearshot.files.folders import read_folder
from nearshot.notices import ColumnNotice, notify
from nearshot.wording import Option, format_list
from nearshot.workflows.added_columns import list_answer_columns
from nearshot.workflows.datasets import Dataset
from nearshot.workflows.options import DataOptions
from nearshot.workflows.path_columns import PathColumn, choose_image_column, choose_path_column
from nearshot.workflows.row_files import EXCERPT, PATH, RowFiles
from nearshot.workflows.target_columns import DEFAULT_TARGET

_FILE_SUFFIXES = [suffix for kind in FILE_KINDS for suffix in kind.suffixes]
_EXCERPT_CHARACTERS = 1000
"""Enough to label most texts by, and far less than a spreadsheet's cell can hold."""


class SoleTextColumn(ColumnNotice):
    """A table's one column of text is read, where the examples are texts with no column's name."""

    says = "{source:prefix}column {column:quote} is read as the text."
    severity = "routine"


def read_folder_rows(folder: Path, options: DataOptions, like: Table | None) -> Dataset:
    """Return a dataset with a row for each image or text file in `folder`.

    Its cells are the files' paths, and an excerpt of each text.
    """
    if like is None:
        wanted = next((kind for kind in FILE_KINDS if options.use == (kind.column,)), None)
    else:
        wanted = IMAGES if like.form == "images" else TEXTS
    kind, contents = read_folder(folder, wanted)
    base = None if folder.is_absolute() else Path()
    files = RowFiles(kind, list(contents), PATH, base, folder)
    features = kind.to_table(list(contents.values()), str(folder))
    columns = [files.to_column()]
    if kind is TEXTS:
        columns.append(build_text_column(EXCERPT, list(map(_excerpt, contents.values()))))
    cells = Table(pl.DataFrame(columns), source=str(folder))
    return Dataset(cells, _name_like(features, like), files)


def read_table_rows(
    chunks: Iterator[Dataset], folder: Path, options: DataOptions, like: Table | None
) -> Iterator[Dataset]:
    """Yield the chunks of a table, with any files that it lists or its one text as the features.

    The first chunk decides for all. `folder` holds the table.
    """
    first = next(chunks)
    chunks = chain([first], chunks)
    path_column = _choose_files(first.features, folder, options, like)
    if path_column:
        for chunk in chunks:
            data = path_column.read(chunk.cells)
            yield replace(data, features=_name_like(data.features, like))
        return
    is_like_texts = like is not None and like.form == "texts"
    text_column = _choose_text_column(first.cells, options) if is_like_texts else None
    if like is not None and like.form == "named" and _holds_only_texts(first.cells, options, like):
        text_column = TEXTS.column
    for chunk in chunks:
        if text_column:
            texts = chunk.cells.columns[text_column].alias(TEXTS.column).to_frame()
            features = replace(chunk.cells, cells=texts, form="texts")
            chunk = replace(chunk, features=_name_like(features, like))
        yield chunk


def _holds_only_texts(table: Table, options: DataOptions, like: Table) -> bool:
    """Return whether `table` has only the column "text", which the examples call otherwise.

    Lines of text do, and so does their output. `like` holds the examples' features.
    """
    is_bare = _list_usable_columns(table, replace(options, use=(), ignore=())) == [TEXTS.column]
    return is_bare and not like.find_column(TEXTS.column) and len(_list_text_names(like)) == 1


def _list_text_names(examples: Table) -> list[str]:
    """Return the names of the `examples`' main columns of text."""
    return [column.name for column in infer_text_columns(examples, ColumnOverrides())]


def _excerpt(text: str) -> str | None:
    """Return the start of a text on one line, with an ellipsis if it goes on, or None if empty."""
    start = " ".join(text[:_EXCERPT_CHARACTERS].split())
    return (f"{start}…" if len(text) > _EXCERPT_CHARACTERS else start) or None


def _choose_files(
    table: Table, folder: Path, options: DataOptions, like: Table | None
) -> PathColumn | None:
    """Return the column whose files are to be read, or None if the model reads the table itself."""
    usable = _list_usable_columns(table, options)
    kinds: Sequence[FileKind] = FILE_KINDS
    if like is not None:
        if like.form == "images":
            return choose_image_column(table, folder, usable)
        has_examples_columns = set(usable) & set(map(table.find_column, like.columns))
        if like.form == "array" or has_examples_columns:
            return None
        if len(usable) > 1:  # A sole column of image names must not pass for the text.
            kinds = [TEXTS]
    names = [*options.keep, *options.columns_with_kinds]
    declared = list(filter(None, map(table.find_column, names)))
    remarks = _find_remarks(table, options, [name for name in usable if name not in declared])
    usable = [name for name in usable if name not in remarks]
    return choose_path_column(table, folder, usable, declared, kinds)


def _find_remarks(table: Table, options: DataOptions, names: Sequence[str]) -> list[str]:
    """Return those of the columns `names` that most unlabelled rows leave blank, such as notes.

    A row that an earlier run answered counts as unlabelled. The result is [] unless some column
    names files.
    """
    targets = list(filter(None, map(table.find_column, options.target or (DEFAULT_TARGET,))))
    file_names = find_name_columns(table, _FILE_SUFFIXES)
    if not (targets and file_names):
        return []
    to_answer = blank_rows(table, targets) | mask_stand_ins(table, targets, options.unlabelled)
    if prediction := table.find_column(PREDICTION):
        to_answer |= ~blank_cells(table.columns[prediction])
    if not to_answer.any():
        return []
    others = [name for name in names if name not in file_names]
    return [name for name in others if blank_cells(table.columns[name])[to_answer].mean() > 0.5]


def _list_usable_columns(table: Table, options: DataOptions) -> list[str]:
    """Return the columns that the options leave as features, less those that nearshot added."""
    chosen = list(filter(None, map(table.find_column, options.use)))
    targets = options.target or (DEFAULT_TARGET,)
    excluded = {
        *(
            table.find_column(name)
            for name in (*targets, *options.ignore, options.group, options.guesses)
            if name
        ),
        *list_answer_columns(table),
    }
    return [name for name in chosen or table.columns if name not in excluded]


def _choose_text_column(table: Table, options: DataOptions) -> str | None:
    """Return the column to read in place of the examples' texts, or None if there is no choice.

    There is none if the table has a column "text", only one column, or no text. Raise an
    `InputError` if it has several columns of text.
    """
    usable = _list_usable_columns(table, options)
    if table.width == 1 or TEXTS.column in usable:
        return None
    if not (options.use and len(usable) == 1):
        file_names = find_name_columns(table, _FILE_SUFFIXES)
        candidates = table.drop([*(set(table.columns) - set(usable)), *file_names])
        usable = [column.name for column in infer_text_columns(candidates, ColumnOverrides())]
    if len(usable) > 1:
        raise InputError(
            f"{table.message_prefix}the examples are single texts, but there is text in "
            f"{format_list(usable)}. Choose one, as with ",
            Option("use", (usable[0],)),
            ".",
        )
    if not usable:
        return None
    notify(SoleTextColumn(table.source, usable[0]))
    return usable[0]


def _name_like(features: Table, like: Table | None) -> Table:
    """Return files' texts under the name of the examples' one text, and images as they are.

    Raise an `InputError` if the examples have several columns, and no single one of text.
    """
    if features.form != "texts" or like is None or like.form != "named":
        return features
    names = list(like.columns)
    if len(names) > 1:
        names = _list_text_names(like) or names
    if len(names) > 1:
        raise InputError(
            f"{features.message_prefix}each file is a single text, but the examples have the "
            f"columns {format_list(names)}. Fit on their text alone, with ",
            Option("use", "COLUMN"),
            ".",
        )
    return replace(features, cells=features.frame.rename({TEXTS.column: names[0]}), form="named")
