"""Reading the option `--classes`: names between commas, or a file of names and descriptions."""

import csv
from pathlib import Path

from nearshot.data.cells import find_similar_pair, fold_loosely, format_cells
from nearshot.data.codebook import DESCRIPTION_COLUMN, LABEL_COLUMN, Codebook, validate_codebook
from nearshot.data.table import Table
from nearshot.errors import InputError
from nearshot.files.catalogue import read_chunks
from nearshot.notices import Notice, Skipped, notify
from nearshot.wording import Option, format_list, quote
from nearshot.workflows.options import find_codebook_file

_CLASSES_OPTION = Option("classes")
_DESCRIPTION_HINT = "Descriptions are read from a column 'description'."
_MAX_ROWS_CHECKED = 2000
"""How many of a column's first cells are looked at, to tell whether it holds the classes."""


class LabelsUnused(Notice):
    """A column seems to hold labels, but the user did not name it as the target."""

    source: str
    column: str
    says = (
        "{source:prefix}column {column:quote} holds your classes. To learn from those labels, name "
        "it with {option}."
    )
    option = Option("target")


def read_codebook(classes: str | None, *, exact_labels: bool) -> Codebook:
    """Return each class's description by its name, from a file's path or names between commas.

    Names between commas get empty descriptions. The result is empty if `classes` is None. Unless
    `exact_labels` is set, raise an `InputError` if two names differ only in case, spacing or a
    final full stop, comma, colon or semicolon.
    """
    if classes is None:
        return {}
    path = find_codebook_file(classes)
    codebook = _read_codebook_file(path) if path else _parse_class_names(classes)
    similar_pair = None if exact_labels else find_similar_pair(codebook)
    if similar_pair:
        problem = f" names {format_list(similar_pair)}, which count as one. Drop one, or pass "
        raise InputError(_CLASSES_OPTION, problem, Option("exact_labels"), ".")
    return codebook


def report_unused_labels(table: Table, codebook: Codebook) -> None:
    """Tell the user of any column that seems to hold labels, when they have named no target.

    That is a column whose non-empty cells, in its first `_MAX_ROWS_CHECKED` rows, are mostly names
    of the classes in `codebook`. The caller checks that there is no target.
    """
    classes = set(map(fold_loosely, codebook))
    for name, column in table.columns.items():
        first_cells = format_cells(column.head(_MAX_ROWS_CHECKED))
        filled_cells = [fold_loosely(cell) for cell in first_cells if cell]
        n_classes = sum(cell in classes for cell in filled_cells)
        if 2 * n_classes > len(filled_cells):
            notify(LabelsUnused(table.source, name))


def _read_codebook_file(path: Path) -> Codebook:
    """Read the classes from a table with a column "label", and perhaps one named "description".

    Return each class's description, or "", by its name. Raise an `InputError` if "label" is absent.
    """
    (table,) = read_chunks(path, cells_at_once=None, expected=[LABEL_COLUMN, DESCRIPTION_COLUMN])
    label_column = table.find_column(LABEL_COLUMN)
    if not label_column:
        raise InputError(
            f"{path} needs a header with a column 'label', and perhaps 'description'. Its "
            f"first row has {format_list(table.columns)}."
        )
    labels = format_cells(table.columns[label_column])
    description_column = table.find_column(DESCRIPTION_COLUMN)
    if description_column:
        descriptions = format_cells(table.columns[description_column])
    else:
        descriptions = [""] * len(table)
        other_columns = [name for name in table.columns if name != label_column]
        if other_columns:
            notify(Skipped(f"{format_list(other_columns)} in {path}", _DESCRIPTION_HINT))
    filled_rows = [row for row in zip(labels, descriptions, strict=True) if any(row)]
    return validate_codebook(filled_rows, str(path))


def _parse_class_names(text: str) -> Codebook:
    """Parse comma-separated class names, perhaps in quotes, into a dict of name to description.

    Every description is empty. Raise an `InputError` if the text has no comma, or ends in .csv,
    .tsv or .xlsx, since it then looks like the name of a missing file.
    """
    if "," not in text or text.lower().endswith((".csv", ".tsv", ".xlsx")):
        raise InputError(
            _CLASSES_OPTION,
            " takes a file, or names between commas. There is no file "
            f"{quote(text, max_length=200)}.",
        )
    one_line = " ".join(text.splitlines())
    names = [name.strip() for name in next(csv.reader([one_line], skipinitialspace=True))]
    return validate_codebook([(name, "") for name in names if name], _CLASSES_OPTION)
