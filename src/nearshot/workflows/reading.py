"""Reading a command's input, a table or a folder of images, as a dataset with its labels."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from nearshot.data.cells import fold_case, format_cells
from nearshot.data.codebook import Codebook
from nearshot.data.dates import parse_date_order
from nearshot.data.images import image_table
from nearshot.data.table import Table
from nearshot.encoders.presets import parse_encoder_names
from nearshot.errors import InputError
from nearshot.files.catalogue import STANDARD_STREAM, read_chunks
from nearshot.files.container import is_container
from nearshot.files.folders import has_image_suffix, holds_images, list_images
from nearshot.files.parquet import list_parquet_files
from nearshot.model.options import Options, resolve_seed
from nearshot.model.recipes.catalogue import find_recipe
from nearshot.targets.catalogue import find_target
from nearshot.wording import Option, format_list, quote
from nearshot.workflows.added_columns import (
    find_non_feature_columns,
    is_filled_file,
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
from nearshot.workflows.target_columns import (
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

    Some rows must have a label, unless the input is a table and the user named the classes.
    `other_sheet` is a sheet of the same workbook that holds the rows to predict, and so cannot hold
    the examples.
    """
    codebook = read_codebook(options.classes, exact_labels=options.exact_labels)
    data = _read_whole(path, options, other_sheet=other_sheet)
    is_image_folder = data.features.form == "images" and path.is_dir()
    data, target_columns = prepare_target(
        path, data, options, needs_labels=is_image_folder or not codebook
    )
    if other_sheet:
        _check_separate_sheets(path, data.cells, other_sheet)
    return _build_labelled(data, target_columns, options, codebook, needs_labels=not codebook)


def read_rows_to_label(path: Path, options: DataOptions) -> LabelledDataset:
    """Read a whole file or folder whose rows are to be labelled, with any labels that it has.

    No row need have a label yet, and a target column that the file lacks is added, empty.
    """
    if options.group:
        raise InputError("Rows are picked for one model, so drop ", Option("group"), ".")
    codebook = read_codebook(options.classes, exact_labels=options.exact_labels)
    data = _read_whole(path, options)
    if not len(data.cells):
        raise InputError(f"{data.cells.source} has no rows to label.")
    if data.features.form != "images":
        data = replace(data, cells=add_missing_targets(data.cells, options.target))
    data, target_columns = prepare_target(path, data, options, needs_labels=False)
    if not target_columns:
        raise no_target_error(data.cells)
    labelled = _build_labelled(data, target_columns, options, codebook, needs_labels=False)
    return labelled.without_blank_columns()


def read_like_examples(
    path: Path, options: DataOptions, examples: LabelledDataset
) -> LabelledDataset:
    """Read more labelled rows, such as a test set, with the task and classes of `examples`.

    The result holds all the rows at `path`, with the labels of those that have one. Raise an
    `InputError` if none has.
    """
    data = _read_whole(path, options, examples.data.cells.frame.columns)
    data, target_columns = prepare_target(
        path, data, options, needs_labels=True, suggest_classes=False
    )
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
    added_columns = set(find_non_feature_columns(data.cells.frame))
    unused_columns = added_columns - set(examples.example_features.columns)
    data = replace(data, features=data.features.drop([*target_columns, *unused_columns]))
    return _read_labels(
        data,
        target_columns,
        model_options,
        known_labels,
        exact_labels=options.exact_labels,
        needs_labels=True,
    )


def stream_dataset(
    path: Path,
    options: DataOptions,
    expected_columns: Collection[str],
    cells_at_once: int | None,
    other_sheet: str | None = None,
) -> Iterator[Dataset]:
    """Read a table or a folder of images, and yield its rows in consecutive chunks.

    A table's features still hold all its columns, even the target.

    Parameters
    ----------
    path
        A file, a folder of Parquet files or of images, or `STANDARD_STREAM`.
    options
        The user's options, which say how to read a table.
    expected_columns
        Names that the header is likely to hold, such as the examples' columns.
    cells_at_once
        About how many cells each chunk holds. None, like a folder of images, gives a single chunk.
    other_sheet
        A sheet of the workbook that is used for something else, and so is not read by default.
    """
    if is_container(path):
        raise InputError(f"{path} is a saved model or learner, not a table or a folder.")
    if _is_image_folder(path):
        yield _read_image_folder(path)
        return
    chunks = read_chunks(
        path,
        cells_at_once,
        parse_date_order(options.dates),
        other_sheet=other_sheet,
        expected=expected_columns,
        sheet=options.sheet,
        raw=options.raw,
    )
    for table in map(restore_output_names, chunks):
        features = _read_listed_images(table)
        if features is None:
            features = match_displaced_columns(table, expected_columns)
        yield Dataset(table, features)


def _read_whole(
    path: Path,
    options: DataOptions,
    expected_columns: Sequence[str] = (),
    other_sheet: str | None = None,
) -> Dataset:
    """Read all the rows of a table or a folder of images as one dataset.

    `expected_columns` are names that the header is likely to hold, besides the target's.
    `other_sheet` is a sheet of the workbook not to read by default.
    """
    expected_columns = [*options.target, *expected_columns]
    (data,) = stream_dataset(
        path, options, expected_columns, cells_at_once=None, other_sheet=other_sheet
    )
    return data


def _is_image_folder(path: Path) -> bool:
    """Return whether `path` is a folder to read as images, and not as a table of Parquet files."""
    return path.is_dir() and (not list_parquet_files(path) or holds_images(path))


def _read_image_folder(folder: Path) -> Dataset:
    """Return a dataset with a row for each image in `folder`, whose only cell is its path."""
    paths = list_images(folder)
    cells = pl.DataFrame({"path": [str(path) for path in paths]})
    return Dataset(Table(cells, source=str(folder)), image_table(paths, str(folder)))


def _read_listed_images(table: Table) -> Table | None:
    """Return the images that `table` lists, if it is an earlier output for a folder of images.

    Such an output has predictions filled into its target and, apart from the columns that nearshot
    adds, only that target and a column "path" of image files. The result is a table of features,
    with the one column "image". Any other table gives None. Raise an `InputError` if one of the
    images is missing.
    """
    if "path" not in table.columns or not is_filled_file(table.frame):
        return None
    paths = list(map(Path, format_cells(table.columns["path"])))
    other_columns = set(table.columns) - {*find_non_feature_columns(table.frame), "path"}
    if len(other_columns) > 1 or not all(map(has_image_suffix, paths)):
        return None
    for path in paths:
        if not path.is_file():
            raise InputError(
                f"{table.message_prefix}there is no image {path}. Run from the folder where it was "
                "filled."
            )
    return image_table(paths, table.source)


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
    if data.features.form != "images":
        features = select_features(
            data.cells, target_columns, options, column_kinds, recipe.fixed_columns
        )
        data = replace(data, features=features)
        if not target_columns:
            report_unused_labels(features, codebook)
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
