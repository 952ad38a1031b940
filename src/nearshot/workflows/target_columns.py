"""Finding the columns of an input that hold its target, and choosing the task for them."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from difflib import get_close_matches
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearshot.data.cells import as_text, build_text_column, fold_case, format_cell
from nearshot.data.label_set_inference import infer_label_set_format
from nearshot.data.label_sets import DEFAULT_LABEL_SET_FORMAT, LabelSetFormat
from nearshot.data.table import Table
from nearshot.data.target_cells import extract_labels
from nearshot.errors import InputError
from nearshot.files.folders import label_by_subfolder
from nearshot.model.options import Options
from nearshot.notices import Notice, notify
from nearshot.targets.catalogue import DEFAULT_TASK, find_target
from nearshot.targets.inference import implied_task, infer_task
from nearshot.targets.notation import Array
from nearshot.wording import Option, format_list, quote
from nearshot.workflows.added_columns import is_filled_file
from nearshot.workflows.datasets import Dataset
from nearshot.workflows.earlier_predictions import clear_unreviewed_predictions
from nearshot.workflows.options import DataOptions
from nearshot.workflows.unlabelled import report_placeholder, report_unlabelled

DEFAULT_TARGET = "label"
"""The target's name for rows that are files, or for a filled file, if the user names no target."""
_CLASSES_HINT = (
    " For text and images, it is enough to name the classes: ",
    Option("classes", "a,b,c"),
    ".",
)
_MIN_TYPO_SIMILARITY = 0.75
"""How like a missing target a column's name must be, by difflib's ratio, to be suggested."""
_MAX_COLUMNS_LISTED = 12


class TargetAdded(Notice):
    """The input lacks the target's column, so an empty one is added."""

    source: str
    column: str
    hint: str
    """A question that suggests a similar name from the input, or else ""."""
    says = "{source:prefix}there is no column {column:quote} yet, so it starts empty.{hint}"
    severity = "note"


def prepare_target(
    data: Dataset,
    options: DataOptions,
    *,
    needs_labels: bool,
    suggest_classes: bool = True,
) -> tuple[Dataset, tuple[str, ...]]:
    """Find a dataset's target columns, and empty their cells that hold earlier predictions.

    Parameters
    ----------
    data
        The rows, as they were read. A folder's files are labelled by their subfolders.
    options
        The user's options, which may name the target.
    needs_labels
        Whether to raise an `InputError` if there is no target, or no row has a value in it.
    suggest_classes
        Whether that error should say that naming the classes would do in place of labels.

    Returns
    -------
    data
        The rows, with the target emptied wherever it held an unreviewed earlier prediction.
    target_columns
        The names of the target's columns. It is empty if there is no target and none is needed.
    """
    cells = data.cells
    files = data.files
    if files and files.folder:
        name = _choose_folder_target(options, [*cells.columns, files.kind.column])
        classes = label_by_subfolder(files.folder, list(filter(None, files.paths)), files.kind)
        cells = replace(cells, cells=cells.frame.with_columns(build_text_column(name, classes)))
        target_columns: tuple[str, ...] = (name,)
    elif files and not options.target and DEFAULT_TARGET in cells.columns:
        target_columns = (DEFAULT_TARGET,)
    else:
        target_columns = _find_target_columns(cells, options.target, required=needs_labels)
    if not target_columns:
        return data, ()

    form = LabelSetFormat(separator=options.separator)
    cells = clear_unreviewed_predictions(
        cells, target_columns, form, options.unlabelled, exact_labels=options.exact_labels
    )
    repeated = [name for name in target_columns if cells.find_repeats(name)]
    if repeated:
        raise InputError(
            f"{cells.source} names the target {format_list(repeated)} twice. Rename one."
        )
    report_unlabelled(cells, target_columns, options.unlabelled)
    labels = extract_labels(cells, target_columns, options.unlabelled)
    if needs_labels and not any(_has_values(labels, name) for name in target_columns):
        remedy = "Label some rows."
        if files and files.folder:
            remedy = f"Put each class's {files.kind.noun}s in a subfolder."
        hint = _CLASSES_HINT if suggest_classes else ()
        raise InputError(
            f"{cells.source} has no examples: no row has a {format_list(target_columns)}. {remedy}",
            *hint,
        )
    return replace(data, cells=cells), target_columns


def add_missing_targets(table: Table, target_columns: Sequence[str]) -> Table:
    """Return the table with an empty column for each target that it lacks, with a notice."""
    for name in target_columns:
        if table.find_column(name):
            continue
        similar = get_close_matches(name, table.columns, n=1, cutoff=_MIN_TYPO_SIMILARITY)
        hint = f" Did you mean {quote(similar[0])}?" if similar else ""
        notify(TargetAdded(table.source, name, hint))
        table = replace(table, cells=table.frame.with_columns(pl.lit(None, pl.String).alias(name)))
    return table


def no_target_error(table: Table) -> InputError:
    """Return the error that asks the user to name the target, and lists the table's columns."""
    listing = f". The columns are {format_list(table.frame.columns, _MAX_COLUMNS_LISTED)}."
    return InputError(
        f"{table.source}: say which column to predict with ", Option("target"), listing
    )


def choose_task(
    table: Table, target_columns: Sequence[str], options: DataOptions, pretrained_task: str | None
) -> str:
    """Return the name of the task, such as "regression", for this table's target.

    The user's choice comes first, and then the task that the learner was pretrained for. Next it is
    "multilabel" if rows can have several labels, as several target columns, a label separator or
    cells that hold lists show. Failing those, it is "classification" if the user named the classes
    or the target is empty, and is otherwise inferred from the target's values.
    """
    task = options.task or pretrained_task
    if task:
        check_multilabel_options(task, target_columns, options.label_separator)
        return task
    table = extract_labels(table, target_columns, options.unlabelled)
    task = implied_task(table, target_columns, options.label_separator)
    if task:
        return task
    if options.classes or not (target_columns and _has_values(table, target_columns[0])):
        return DEFAULT_TASK
    return infer_task(table, target_columns[0])


def choose_label_format(
    table: Table,
    target_columns: Sequence[str],
    options: DataOptions,
    task: str,
    known: Iterable[Any],
) -> LabelSetFormat:
    """Return how the target writes a row's several labels, or the default if `task` has just one.

    The `known` classes stay whole, even if they hold a separator.
    """
    if not find_target(task).supports("label_separator"):
        return DEFAULT_LABEL_SET_FORMAT
    labels = extract_labels(table, target_columns, options.unlabelled)
    names = list(map(format_cell, known))
    return infer_label_set_format(labels, target_columns, options.separator, names)


def read_target(
    table: Table,
    target_columns: Sequence[str],
    model_options: Options,
    known: Sequence[Any],
    *,
    exact_labels: bool,
) -> tuple[Array, NDArray[np.bool_]]:
    """Return each row's value in a table's target, and a mask of the rows that have one.

    Unless `exact_labels` is set, a label that differs from a `known` one only in such things as
    case and spacing takes that spelling. The user is warned of a label that seems to mean none.
    """
    labels = extract_labels(table, target_columns, model_options.unlabelled)
    y, has_label = model_options.kind.notation.read_column(
        labels, target_columns[0], exact=exact_labels, known=known, form=model_options.form
    )
    report_placeholder(labels, target_columns, has_label, known)
    return y, has_label


def check_multilabel_options(
    task: str, target_columns: Sequence[str], label_separator: str | None
) -> None:
    """Raise an `InputError` if the options ask for several labels a row, but `task` has only one.

    The user asks for several by naming more than one target column, or by giving a
    `label_separator`.
    """
    if find_target(task).supports("label_separator"):
        return
    problem = (" means several labels a row, which is not ", task, ".")
    if len(target_columns) > 1:
        raise InputError(Option("target"), " repeated", *problem)
    if label_separator is not None:
        raise InputError(Option("label_separator"), *problem)


def _find_target_columns(
    table: Table, requested: Sequence[str], *, required: bool
) -> tuple[str, ...]:
    """Return the table's own names for the `requested` target columns, each once.

    If none was requested and the table is an earlier output with predictions filled in, the target
    is its column "label", and an `InputError` is raised if it has none. Any other table then has no
    target, which raises an `InputError` if one is `required`.
    """
    if requested:
        return tuple(dict.fromkeys(map(table.require_column, requested)))
    is_filled = is_filled_file(table.frame)
    if is_filled and DEFAULT_TARGET in table.columns:
        return (DEFAULT_TARGET,)
    if is_filled or required:
        raise no_target_error(table)
    return ()


def _choose_folder_target(options: DataOptions, reserved: Sequence[str]) -> str:
    """Return the name of the column that is to hold the labels of a folder's files.

    It is the user's target, or else "label". Raise an `InputError` if the user gave several names,
    or one that is empty or `reserved`.
    """
    name, *other_names = options.target or [DEFAULT_TARGET]
    if other_names or fold_case(name) in ("", *reserved):
        rule = f" takes one name for a folder, other than {format_list(reserved)}."
        raise InputError(Option("target"), rule)
    return name


def _has_values(table: Table, column: str) -> bool:
    """Return whether any cell of this column is not blank."""
    return as_text(table.frame[column]).count() > 0
