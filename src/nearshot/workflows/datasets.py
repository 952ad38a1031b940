"""What the commands read: a table or a folder of images, as cells, features and targets."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearshot.data.blanks import blank_rows, find_columns_left_blank
from nearshot.data.cells import as_text, fold_case, format_cells
from nearshot.data.codebook import Codebook
from nearshot.data.dates import parse_date_order
from nearshot.data.images import image_table
from nearshot.data.label_sets import infer_label_set_format
from nearshot.data.matching import mask_new_rows
from nearshot.data.table import Table
from nearshot.encoders.presets import parse_encoder_names
from nearshot.errors import InputError
from nearshot.features.ids import drop_id_columns
from nearshot.files.catalogue import STANDARD_STREAM, read_chunks
from nearshot.files.container import is_container
from nearshot.files.images import has_image_suffix, holds_images, label_by_subfolder, list_images
from nearshot.files.parquet import list_parquet_files
from nearshot.model.options import Options, seed_from
from nearshot.model.recipes.catalogue import find_recipe
from nearshot.model.training_set import Provenance, TrainingSet
from nearshot.notices import Notice, notify
from nearshot.targets.catalogue import DEFAULT_TASK, find_target
from nearshot.targets.inference import implied_task, infer_task
from nearshot.wording import Option, format_list, quote
from nearshot.workflows.added_columns import (
    is_filled,
    is_picked,
    never_features,
    recased,
    under_own_names,
)
from nearshot.workflows.codebook import read_codebook, report_unused_labels
from nearshot.workflows.earlier_predictions import chosen_rows, picked_at_random, without_guesses
from nearshot.workflows.options import DataOptions

USUAL_TARGET = "label"
"""Of a folder of images, or of a file that is filled, when no target is named."""
_OR_CLASSES = (" For text, it is enough to name the classes: ", Option("classes", "a,b,c"), ".")


class AnswerColumns(Notice):
    source: str
    columns: list[str]
    says = "{source:prefix}not features, as nearshot adds them: {columns:list}."
    severity = "routine"


class TargetAdded(Notice):
    source: str
    column: str
    hint: str
    says = "{source:prefix}there is no column {column:quote} yet, so it starts empty.{hint}"
    severity = "note"


class ColumnsLeftBlank(Notice):
    source: str
    columns: list[str]
    option: Option
    says = (
        "{source:prefix}left out, as blank in nearly all the rows to answer: {columns:list}. To "
        "use such a column anyway, pass {option}."
    )


@dataclass(frozen=True)
class Dataset:
    cells: Table
    """What the output repeats."""
    features: Table

    def take(self, rows: NDArray[np.int64]) -> "Dataset":
        return Dataset(self.cells.take(rows), self.features.take(rows))

    def split(self, most: int) -> list["Dataset"]:
        return list(map(Dataset, self.cells.split(most), self.features.split(most)))


@dataclass(frozen=True)
class Labelled:
    data: Dataset
    targets: tuple[str, ...]
    """Empty if the file has no such column, as it need not with a list of classes."""
    options: Options
    positions: NDArray[np.int64]
    """The rows of `data` that have a target."""
    y: NDArray[Any]

    @property
    def target(self) -> str:
        return "|".join(self.targets)

    @property
    def features(self) -> Table:
        return self.data.features.take(self.positions)

    @property
    def at_random(self) -> NDArray[np.bool_] | None:
        """Which of the examples were picked so. None is all of them."""
        drawn = picked_at_random(self.data.cells)
        return None if drawn is None or drawn[self.positions].all() else drawn[self.positions]

    @property
    def is_chosen(self) -> NDArray[np.bool_]:
        """Whether each example was singled out from the rows that the random ones stand for."""
        return chosen_rows(self.data.cells)[self.positions]

    @property
    def unlabelled_rows(self) -> NDArray[np.int64]:
        return np.delete(np.arange(len(self.data.cells)), self.positions)

    @property
    def skipped_draws(self) -> NDArray[np.int64]:
        """The rows that were drawn at random and got no label, though others of them did."""
        cells, rows = self.data.cells, self.unlabelled_rows
        drawn = picked_at_random(cells) if is_picked(cells.frame) else None
        return rows[drawn[rows]] if drawn is not None and drawn[self.positions].any() else rows[:0]

    def could_not_draw(self, queries: Sequence[Dataset]) -> bool:
        """Tell whether `suggest` drew these labels, and left out queries that had one already.

        It draws among the rows with no label, so its sample does not stand for the others.
        """
        cells = queries[0].cells
        names = [own for name in self.targets if (own := cells.find_column(name))]
        if not (names and is_picked(self.data.cells.frame)) or is_filled(cells.frame):
            return False
        has_label = [~blank_rows(part.cells, names) for part in queries]
        if all(own.all() for own in has_label):  # Such a file is not the one that was drawn from.
            return False
        return any(
            mask_new_rows(self.features, part.features.take(np.flatnonzero(own))).any()
            for part, own in zip(queries, has_label, strict=True)
            if own.any()
        )

    def blank_columns(self, queries: Sequence[Table]) -> list[str]:
        """Return the columns that only the examples fill in, unless the user wants them used."""
        options, features = self.options, self.features
        if options.recipe.pretrained:
            return []
        wanted = set(map(fold_case, [*options.keep, *options.columns]))
        names = [
            name
            for name in find_columns_left_blank(features, queries)
            if fold_case(name) not in wanted
        ]
        return names if len(names) < features.width else []

    def without_blank_columns(self, queries: Sequence[Table] | None = None) -> "Labelled":
        """Leave out the `blank_columns`, such as a second one that is coded by hand.

        The default queries are the file's own rows that have no label.
        """
        if queries is None:
            queries = [self.data.features.take(self.unlabelled_rows)]
        names = self.blank_columns(queries)
        if not names:
            return self
        notify(ColumnsLeftBlank(self.data.cells.source, names, Option("keep", (names[0],))))
        return replace(self, data=Dataset(self.data.cells, self.data.features.drop(names)))

    def given(self, unlabelled: Table | None = None) -> TrainingSet:
        """People count rows from 1, below the header."""
        given = TrainingSet(self.features, self.y, unlabelled, others=self.data.features)
        given = replace(given, at_random=self.at_random)
        if not self.target:
            return given
        cells, form = self.data.cells.frame, self.options.form
        labels = self.options.kind.notation.to_column(
            self.y, cells[self.targets[0]], form.to_text_format()
        )
        shown = {"row": self.positions + 1, "label": labels}
        if self.data.cells.origin.sheet is not None and self.data.cells.lines is not None:
            shown["sheet_row"] = self.data.cells.lines[self.positions]
        if self.data.features.form == "images":
            shown["path"] = cells["path"][self.positions]
        provenance = Provenance(self.target, pl.DataFrame(shown))
        return replace(given, provenance=provenance)


def stream_dataset(
    path: Path,
    options: DataOptions,
    expected: Collection[str],
    cells_at_once: int | None,
    other_sheet: str | None = None,
) -> Iterator[Dataset]:
    if is_container(path):
        raise InputError(f"{path} is a saved model or learner, not a table or a folder.")
    if not path.is_dir() or (list_parquet_files(path) and not holds_images(path)):
        chunks = read_chunks(
            path,
            cells_at_once,
            parse_date_order(options.dates),
            other_sheet=other_sheet,
            expected=expected,
            sheet=options.sheet,
            raw=options.raw,
        )
        for table in map(recased, chunks):
            yield Dataset(table, _images_in(table) or under_own_names(table, expected))
        return
    paths = list_images(path)
    cells = pl.DataFrame({"path": [str(image) for image in paths]})
    yield Dataset(Table(cells, source=str(path)), image_table(paths, str(path)))


def _images_in(table: Table) -> Table | None:
    """Those of a folder whose answers were filled into this file."""
    if "path" not in table.columns or not is_filled(table.frame):
        return None
    paths = list(map(Path, format_cells(table.columns["path"])))
    targets = set(table.columns) - {*never_features(table.frame), "path"}
    if len(targets) > 1 or not all(map(has_image_suffix, paths)):
        return None
    if lost := [path for path in paths if not path.is_file()]:
        raise InputError(
            f"{table.message_prefix}there is no image {lost[0]}. Run from the folder where it was "
            "filled."
        )
    return image_table(paths, table.source)


def read_examples(path: Path, options: DataOptions, other_sheet: str | None = None) -> Labelled:
    """`other_sheet` holds the rows to answer, in the same workbook."""
    classes = read_codebook(options.classes, options.exact_labels)
    data = _whole(path, options, [], other_sheet)
    needs_labels = not classes or (data.features.form == "images" and path.is_dir())
    data, targets = _with_target(path, data, options, needs_labels)
    origin = data.cells.origin
    if other_sheet and (
        path == STANDARD_STREAM or origin.n_sheets < 2 or origin.sheet == other_sheet
    ):
        raise InputError(
            f"{data.cells.source} cannot give both the examples and a sheet {quote(other_sheet)}. "
            "That needs a workbook on disk with a sheet for each."
        )
    return _examples(data, targets, options, classes, needs_labels=not classes)


def read_unlabelled(path: Path, options: DataOptions) -> Labelled:
    """Rows that are to be labelled. None need be yet, and the target need not exist."""
    if options.group:
        raise InputError("Rows are picked for one model, so drop ", Option("group"), ".")
    classes = read_codebook(options.classes, options.exact_labels)
    data = _whole(path, options, [])
    if not len(cells := data.cells):
        raise InputError(f"{cells.source} has no rows to label.")
    if data.features.form != "images":
        for name in filter(lambda name: not cells.find_column(name), options.target):
            close = [
                f" Did you mean {quote(c)}?"
                for c in get_close_matches(name, cells.columns, 1, 0.75)
            ]
            notify(TargetAdded(cells.source, name, "".join(close)))
            cells = replace(
                cells, cells=cells.frame.with_columns(pl.lit(None, pl.String).alias(name))
            )
    found = _with_target(path, Dataset(cells, data.features), options, needs_labels=False)
    if not found[1]:
        raise _no_target(cells)
    return _examples(*found, options, classes, needs_labels=False).without_blank_columns()


def _examples(
    data: Dataset,
    targets: tuple[str, ...],
    options: DataOptions,
    classes: Codebook,
    needs_labels: bool,
) -> Labelled:
    pretrained = (recipe := find_recipe(options.learner)).pretrained
    kinds = _kinds(data.cells, targets, options.column)
    if data.features.form != "images":
        ignore = [*options.ignore, *filter(None, [options.group])]
        needed = [c.name for c in pretrained.featurizer.columns or ()] if pretrained else []
        if lost := [name for name in needed if fold_case(name) in map(fold_case, ignore)]:
            raise InputError(
                f"The learner was pretrained with {format_list(lost)}, and cannot do without. "
                "Pretrain again with ",
                Option("ignore", tuple(lost)),
                ".",
            )
        needed = [name for name in needed if data.cells.find_column(name)]
        features = _feature_columns(data.cells, targets, ignore, [*options.keep, *kinds, *needed])
        data = Dataset(data.cells, features)
        if not targets:
            report_unused_labels(features, classes)
    task = _task(data.cells, targets, options, pretrained.task if pretrained else None)
    reading = (parse_encoder_names(options.encoder), not options.no_class_names, options.keep)
    machine = (options.device, seed_from(options.seed), not options.no_cache)
    known = pretrained.coder.labels if pretrained and pretrained.coder else list(classes)
    chosen = Options(
        *(find_target(task), recipe, *reading, *machine, kinds, options.dates),
        classes=classes,
        link=options.link,
        class_weight="balanced" if options.balanced else None,
        form=infer_label_set_format(data.cells, targets, options.label_separator),
    )
    return _labelled(data, targets, chosen, options.exact_labels, known, needs_labels)


def _task(table: Table, targets: Sequence[str], options: DataOptions, learned: str | None) -> str:
    """`learned` is a pretrained learner's."""
    if options.task:
        is_other = not find_target(options.task).supports("label_separator")
        if is_other and (targets[1:] or options.label_separator is not None):
            cause = (Option("target"), " repeated") if targets[1:] else (Option("label_separator"),)
            raise InputError(
                *cause, " means several labels a row, which is not ", options.task, "."
            )
        return options.task
    implied = learned or implied_task(table, targets, options.label_separator)
    if implied or options.classes or not as_text(table.frame[targets[0]]).count():
        return implied or DEFAULT_TASK
    return infer_task(table, targets[0])


def _kinds(table: Table, targets: Sequence[str], settings: Sequence[str]) -> dict[str, str]:
    kinds = {}
    for setting in settings:
        name, has_sign, kind = setting.rpartition("=")
        if not has_sign:
            raise InputError(
                Option("column"), f" takes NAME=KIND, as in price=number, not {quote(setting)}."
            )
        if table.require_column(name) in targets:
            raise InputError(
                f"{quote(name)} is the target, whose kind is set by ", Option("task"), "."
            )
        kinds[table.require_column(name)] = kind.strip().lower()
    return kinds


def read_test(path: Path, options: DataOptions, examples: Labelled) -> Labelled:
    """More labelled rows, read as the examples were."""
    data = _whole(path, options, examples.data.cells.frame.columns)
    data, targets = _with_target(path, data, options, is_first=False)
    own, known = examples.options, examples.options.with_classes(examples.y)
    if targets[1:] and set(map(fold_case, targets)) != {
        fold_case(str(c)) for c in own.form.columns
    }:
        _task(data.cells, targets, replace(options, task=own.kind.task), None)
        own = replace(own, form=infer_label_set_format(data.cells, targets, None))
    unused = [*targets, *(set(never_features(data.cells.frame)) - set(examples.features.columns))]
    data = Dataset(data.cells, data.features.drop(unused))
    return _labelled(data, targets, own, options.exact_labels, known)


def _whole(
    path: Path, options: DataOptions, expected: list[str], other_sheet: str | None = None
) -> Dataset:
    (data,) = stream_dataset(path, options, [*options.target, *expected], None, other_sheet)
    return data


def _no_target(cells: Table) -> InputError:
    names = f". The columns are {format_list(cells.frame.columns, 12)}."
    return InputError(f"{cells.source}: say which column to predict with ", Option("target"), names)


def _with_target(
    path: Path,
    data: Dataset,
    options: DataOptions,
    needs_labels: bool = True,
    is_first: bool = True,
) -> tuple[Dataset, tuple[str, ...]]:
    cells, targets = data.cells, [USUAL_TARGET]
    if are_images := data.features.form == "images" and path.is_dir():
        targets = [_target_of_images(options)]
        labels = label_by_subfolder(path, [Path(image) for image in cells.frame["path"]])
        column = pl.Series(targets[0], labels, pl.String)
        cells = replace(cells, cells=cells.frame.with_columns(column))
    elif options.target:
        targets = list(dict.fromkeys(map(cells.require_column, options.target)))
    elif USUAL_TARGET not in cells.columns or not is_filled(cells.frame):
        if not (needs_labels or is_filled(cells.frame)):
            return data, ()
        raise _no_target(cells)
    cells = without_guesses(cells, targets, options.label_separator, options.exact_labels)
    if twice := list(filter(cells.find_repeats, targets)):
        raise InputError(f"{cells.source} names the target {format_list(twice)} twice. Rename one.")
    if needs_labels and not any(as_text(cells.frame[t]).count() for t in targets):
        remedy = "Put each class's images in a subfolder." if are_images else "Label some rows."
        raise InputError(
            f"{cells.source} has no examples: no row has a {format_list(targets)}. {remedy}",
            *_OR_CLASSES * (not are_images and is_first),
        )
    return Dataset(cells, data.features), tuple(targets)


def _target_of_images(options: DataOptions) -> str:
    name, *others = options.target or [USUAL_TARGET]
    if others or fold_case(name) in ("", "path", "image"):
        rule = " takes one name for a folder of images, other than 'path' and 'image'."
        raise InputError(Option("target"), rule)
    return name


def _labelled(
    data: Dataset,
    targets: tuple[str, ...],
    options: Options,
    exact: bool,
    known: Any,
    needs_labels: bool = True,
) -> Labelled:
    if not targets:
        return Labelled(data, targets, options, np.arange(0), np.array([], dtype=object))
    y, has = options.kind.notation.read_column(
        data.cells, targets[0], exact=exact, known=known, form=options.form
    )
    if needs_labels and not has.any():
        raise InputError(
            f"{data.cells.source} has no examples: no value in {format_list(targets)}."
        )
    return Labelled(data, targets, options, np.flatnonzero(has), y[has])


def _feature_columns(
    table: Table, targets: Sequence[str], ignore: Sequence[str], keep: Sequence[str]
) -> Table:
    spared = [*targets, *map(table.require_column, keep)]
    if answers := [name for name in never_features(table.frame) if name not in spared]:
        notify(AnswerColumns(table.source, answers))
    ignored = [
        one
        for name in map(table.require_column, ignore)
        for one in (name, *table.find_repeats(name))
    ]
    features = table.drop([*targets, *answers, *ignored])
    if not features.width:
        raise InputError(
            f"{table.message_prefix}no column is left to predict {format_list(targets)} from."
        )
    # Row numbers are easier to tell among all the rows than among the labelled ones.
    wanted = drop_id_columns(features, names := features.frame.columns, spared) or names
    return features.drop(set(names) - set(wanted))
