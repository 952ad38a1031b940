"""What `--classes` holds: names between commas, or a file of names and descriptions."""

import csv

from nearshot.data.cells import find_similar_pair, fold_loosely, format_cells
from nearshot.data.codebook import Codebook, validate_codebook
from nearshot.data.table import Table
from nearshot.errors import InputError
from nearshot.files.catalogue import read_chunks
from nearshot.notices import Notice, Skipped, notify
from nearshot.wording import Option, format_list, quote
from nearshot.workflows.options import codebook_file

_FLAG = Option("classes")
_WHERE_DESCRIPTIONS_GO = "Descriptions are read from a column 'description'."


class LabelsUnused(Notice):
    source: str
    column: str
    says = (
        "{source:prefix}column {column:quote} holds your classes. To learn from those labels, name "
        "it with {option}."
    )
    option = Option("target")


def read_codebook(classes: str | None, exact: bool) -> Codebook:
    codebook = {} if classes is None else _read(classes)
    if not exact and (alike := find_similar_pair(codebook)):
        both = f" names {format_list(alike)}, which count as one. Drop one, or pass "
        raise InputError(_FLAG, both, Option("exact_labels"), ".")
    return codebook


def report_unused_labels(table: Table, codebook: Codebook) -> None:
    """Of a file that was given no target."""
    classes = set(map(fold_loosely, codebook))
    for name, column in table.columns.items():
        cells = [fold_loosely(cell) for cell in format_cells(column.head(2000)) if cell]
        if 2 * sum(cell in classes for cell in cells) > len(cells):
            notify(LabelsUnused(table.source, name))


def _read(classes: str) -> Codebook:
    if path := codebook_file(classes):
        (table,) = read_chunks(path, None, expected=["label", "description"])
        if not (label := table.find_column("label")):
            raise InputError(
                f"{path} needs a header with a column 'label', and perhaps 'description'. Its "
                f"first row has {format_list(table.columns)}."
            )
        labels, texts = format_cells(table.columns[label]), [""] * len(table)
        if description := table.find_column("description"):
            texts = format_cells(table.columns[description])
        elif others := [name for name in table.columns if name != label]:
            notify(Skipped(f"{format_list(others)} in {path}", _WHERE_DESCRIPTIONS_GO))
        pairs = [pair for pair in zip(labels, texts, strict=True) if any(pair)]
        return validate_codebook(pairs, str(path))
    if "," not in classes or classes.lower().endswith((".csv", ".tsv", ".xlsx")):
        raise InputError(
            _FLAG,
            f" takes a file, or names between commas. There is no file {quote(classes, 200)}.",
        )
    names = next(csv.reader([" ".join(classes.splitlines())], skipinitialspace=True))
    return validate_codebook([(name.strip(), "") for name in names if name.strip()], _FLAG)
