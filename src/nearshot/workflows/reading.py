"""Reading a command's input, a table or a folder of files, as a dataset with its labels."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from nearshot.data.cells import fold_case
from nearshot.data.codebook import Codebook
from nearshot.data.dates import parse_date_order
from nearshot.data.table import Table
from nearshot.encoders.presets import parse_encoder_names
from nearshot.errors import InputError
from nearshot.files.catalogue import STANDARD_STREAM, read_chunks
from nearshot.files.container import is_container
from nearshot.files.folders import is_folder_of_files
from nearshot.model.options import Options, resolve_seed
from nearshot.model.recipes.catalogue import find_recipe
from nearshot.notices import collect_notices
from nearshot.targets.catalogue import find_target
from nearshot.wording import Option, format_list, quote
from nearshot.workflows.added_columns import (
    list_answer_columns,
    match_displaced_columns,
    restore_output_names,
)
from nearshot.workflows.codebook import read_codebook, report_unused_labels
from nearshot.workflows.datasets import Dataset, LabelledDataset
from nearshot.workflows.feature_columns import (
    list_requested_columns,
    parse_column_kinds,
    select_features,
)
from nearshot.workflows.options import DataOptions
from nearshot.workflows.questions import focus_on_target
from nearshot.workflows.row_content import read_folder_rows, read_table_rows
from nearshot.workflows.target_columns import (
    DEFAULT_TARGET,
    add_missing_targets,
    check_multilabel_options,
    choose_label_format,
    choose_task,
    no_target_error,
    prepare_target,
    read_target,
)
from nearshot.workflows.unlabelled import check_not_classes


def read_examples(
    path: Path, options: DataOptions, other_sheet: str | None = None
) -> LabelledDataset:
    """Read a whole file or folder of examples, and work out its target, task and features.

    Some rows must have a label, unless the user named the classes.
    `other_sheet` is a sheet of the same workbook that holds the rows to predict, and so cannot hold
    the examples.
    """
    codebook = read_codebook(options.classes, exact_labels=options.exact_labels)
    data = _read_whole(path, options, _find_learner_columns(options), other_sheet=other_sheet)
    data, target_columns = prepare_target(data, options, needs_labels=not codebook)
    if other_sheet:
        _check_separate_sheets(path, data.cells, other_sheet)
    labelled = _build_labelled(data, target_columns, options, codebook, needs_labels=not codebook)
    return labelled.without_blank_files()


def read_rows_to_label(
    path: Path, options: DataOptions, earlier_columns: Sequence[str] = ()
) -> LabelledDataset:
    """Read a whole file or folder whose rows are to be labelled, with any labels that it has.

    No row need have a label yet, and a target column that the file lacks is added, empty.
    `earlier_columns` are those that the rows had when labels were last saved for them.
    """
    if options.group:
        raise InputError("Rows are picked for one model, so drop ", Option("group"), ".")
    codebook = read_codebook(options.classes, exact_labels=options.exact_labels)
    data = _read_whole(path, options, _find_learner_columns(options), earlier_columns)
    if not len(data.cells):
        raise InputError(f"{data.cells.source} has no rows to label.")
    if not (data.files and data.files.folder):
        targets = options.target or ((DEFAULT_TARGET,) if data.files else ())
        data = replace(data, cells=add_missing_targets(data.cells, targets))
    data, target_columns = prepare_target(data, options, needs_labels=False)
    if not target_columns:
        raise no_target_error(data.cells)
    labelled = _build_labelled(data, target_columns, options, codebook, needs_labels=False)
    notation = labelled.model_options.kind.notation
    notation.report_joined_labels(labelled.y, quote(labelled.target_name), list(codebook))
    return labelled.without_blank_columns()


def read_unlabelled_rows(path: Path, options: DataOptions) -> LabelledDataset:
    """Read a whole file or folder that has no target, with any classes that the user named."""
    codebook = read_codebook(options.classes, exact_labels=options.exact_labels)
    data = _read_whole(path, options, like=None)
    if not len(data.cells):
        raise InputError(f"{data.cells.source} has no rows.")
    with collect_notices():  # They advise on a target, and on columns that only a model reads.
        return _build_labelled(data, (), options, codebook, needs_labels=False)


def read_like_examples(
    path: Path, options: DataOptions, examples: LabelledDataset
) -> LabelledDataset:
    """Read more labelled rows, such as a test set, with the task and classes of `examples`.

    The result holds all the rows at `path`, with the labels of those that have one. Raise an
    `InputError` if none has.
    """
    data = _read_whole(path, options, examples.data.features, examples.data.cells.frame.columns)
    data, target_columns = prepare_target(data, options, needs_labels=True, suggest_classes=False)
    model_options = examples.model_options
    known_labels = list(model_options.append_named_classes(examples.y))
    examples_indicators = {fold_case(str(name)) for name in model_options.form.columns}
    if len(target_columns) > 1 and set(map(fold_case, target_columns)) != examples_indicators:
        # This file has a column of 0 and 1 for each label, and the examples write theirs otherwise.
        check_multilabel_options(model_options.kind.task, target_columns, options.label_separator)
        label_format = choose_label_format(
            data.cells, target_columns, options, model_options.kind.task, known=()
        )
        model_options = replace(model_options, form=label_format)
    added_columns = set(list_answer_columns(data.cells))
    unused_columns = added_columns - set(examples.example_features.columns)
    if data.has_named_features:
        data = replace(data, features=data.features.drop([*target_columns, *unused_columns]))
    labelled = _read_labels(
        data,
        target_columns,
        model_options,
        known_labels,
        exact_labels=options.exact_labels,
        needs_labels=True,
    )
    return labelled.without_blank_files()


def stream_dataset(
    path: Path,
    options: DataOptions,
    expected_columns: Collection[str],
    cells_at_once: int | None,
    other_sheet: str | None = None,
    like: Table | None = None,
) -> Iterator[Dataset]:
    """Read a table or a folder of files, and yield its rows in consecutive chunks.

    A table's features still hold all its columns, even the target, unless they are its one text or
    the files that it lists.

    Parameters
    ----------
    path
        A file, a folder of Parquet files, images or text files, or `STANDARD_STREAM`.
    options
        The user's options, which say how to read a table.
    expected_columns
        Names that the header is likely to hold, such as the examples' columns.
    cells_at_once
        About how many cells each chunk holds. None, like a folder of files, gives a single chunk.
    other_sheet
        A sheet of the workbook that is used for something else, and so is not read by default.
    like
        The examples' features, if these rows are to be read as the examples were.
    """
    if is_container(path):
        raise InputError(f"{path} is a saved model or learner, not a table or a folder.")
    if is_folder_of_files(path):
        yield read_folder_rows(path, options, like)
        return
    chunks = read_chunks(
        path,
        cells_at_once,
        parse_date_order(options.dates),
        other_sheet=other_sheet,
        expected=expected_columns,
        named=options.named_columns,
        sheet=options.sheet,
        raw=options.raw,
    )
    datasets = (
        Dataset(table, match_displaced_columns(table, expected_columns))
        for table in focus_on_target(map(restore_output_names, chunks), options)
    )
    for data in read_table_rows(datasets, path.parent, options, like):
        yield data.with_guesses_from(options.guesses)


def _read_whole(
    path: Path,
    options: DataOptions,
    like: Table | None,
    expected_columns: Sequence[str] = (),
    other_sheet: str | None = None,
) -> Dataset:
    """Read all the rows of a table or a folder of files as one dataset.

    `like` holds features that the rows must match, if any. `expected_columns` are names that the
    header is likely to hold, besides the target's. `other_sheet` is a sheet of the workbook not to
    read by default.
    """
    expected_columns = [*options.target, *expected_columns]
    (data,) = stream_dataset(
        path, options, expected_columns, cells_at_once=None, other_sheet=other_sheet, like=like
    )
    return data


def _find_learner_columns(options: DataOptions) -> Table | None:
    """Return an empty table of the features that a pretrained learner reads, or None."""
    fixed_columns = find_recipe(options.learner).fixed_columns
    if not fixed_columns:
        return None
    table = fixed_columns.empty_table
    used = {column.name for column in fixed_columns.featurizer.columns or ()}
    return table.drop(set(table.columns) - used) if used else table


def _check_separate_sheets(path: Path, examples: Table, other_sheet: str) -> None:
    """Raise an `InputError` unless `path` is a workbook with a sheet besides the examples' own.

    `other_sheet` names the sheet of rows to predict, which must not be the one that `examples` came
    from. Standard input is refused, since it cannot be read twice.
    """
    origin = examples.origin
    if path == STANDARD_STREAM or origin.n_sheets < 2 or origin.sheet == other_sheet:
        raise InputError(
            f"{examples.source} cannot give both the examples and a sheet {quote(other_sheet)}. "
            "That needs a workbook on disk with a sheet for each."
        )


def _build_labelled(
    data: Dataset,
    target_columns: tuple[str, ...],
    options: DataOptions,
    codebook: Codebook,
    *,
    needs_labels: bool,
) -> LabelledDataset:
    """Select a dataset's features, choose its task and the model's options, and read its labels.

    `codebook` holds the classes that the user named. With `needs_labels`, raise an `InputError` if
    no row has a label.
    """
    check_not_classes(options.unlabelled, codebook, Option("classes"))
    recipe = find_recipe(options.learner)
    pretrained = recipe.pretrained
    column_kinds = parse_column_kinds(data.cells, target_columns, options.column)
    if data.has_named_features:
        features = select_features(
            data.cells, target_columns, options, column_kinds, recipe.fixed_columns
        )
        data = replace(data, features=features)
        if not target_columns:
            report_unused_labels(features, codebook)
    else:
        column_kinds = {}  # The model reads none of the table's columns by name.
    if options.guesses and data.cells.require_column(options.guesses) in target_columns:
        raise InputError(
            Option("guesses"),
            " names the target, but guesses are not labels. Give ",
            Option("target"),
            " another column, or a new name.",
        )
    data = data.with_guesses_from(options.guesses)
    pretrained_task = pretrained.task if pretrained else None
    task = choose_task(data.cells, target_columns, options, pretrained_task)
    known_labels = pretrained.coder.labels if pretrained and pretrained.coder else codebook
    model_options = Options(
        kind=find_target(task),
        recipe=recipe,
        encoder=parse_encoder_names(options.encoder),
        class_names=not options.no_class_names,
        keep=list_requested_columns(options, column_kinds),
        device=options.device,
        seed=resolve_seed(options.seed),
        cache=not options.no_cache,
        columns=column_kinds,
        dates=options.dates,
        classes=codebook,
        link=options.link,
        class_weight="balanced" if options.balanced else None,
        form=choose_label_format(data.cells, target_columns, options, task, known_labels),
        unlabelled=options.unlabelled,
        guesses=options.guesses,
    )
    return _read_labels(
        data,
        target_columns,
        model_options,
        list(known_labels),
        exact_labels=options.exact_labels,
        needs_labels=needs_labels,
    )


def _read_labels(
    data: Dataset,
    target_columns: tuple[str, ...],
    model_options: Options,
    known_labels: Sequence[Any],
    *,
    exact_labels: bool,
    needs_labels: bool,
) -> LabelledDataset:
    """Parse the target's cells, and return the dataset with the labels of the rows that have one.

    Unless `exact_labels` is set, a label that differs from one of the `known_labels` only in such
    things as case and spacing takes that spelling. With `needs_labels`, raise an `InputError` if
    the target has no label.
    """
    if not target_columns:
        no_labels = np.array([], dtype=object)
        return LabelledDataset(data, target_columns, model_options, np.arange(0), no_labels)
    y, has_label = read_target(
        data.cells, target_columns, model_options, known_labels, exact_labels=exact_labels
    )
    if needs_labels and not has_label.any():
        raise InputError(
            f"{data.cells.source} has no examples: no value in {format_list(target_columns)}."
        )
    return LabelledDataset(
        data, target_columns, model_options, np.flatnonzero(has_label), y[has_label]
    )
