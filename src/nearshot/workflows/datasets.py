"""What the commands read: a table or a folder of images, as cells, features and targets."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearshot.data.images import image_table
from nearshot.data.table import Table, as_text
from nearshot.data.targets.catalogue import find_target, infer_task
from nearshot.errors import InputError
from nearshot.features.schema import without_ids
from nearshot.files.catalogue import read_chunks
from nearshot.files.container import is_container
from nearshot.files.images import folder_labels, list_images
from nearshot.model.given import Given, Provenance
from nearshot.model.options import Options, seed_from
from nearshot.model.recipes.catalogue import find_recipe
from nearshot.notices import Notice, notify
from nearshot.wording import Option, listing, quote
from nearshot.workflows.added_columns import never_features
from nearshot.workflows.options import DataOptions

IMAGE_TARGET = "label"


class AnswerColumns(Notice):
    source: str
    columns: list[str]
    says = "{source:prefix}not features, as nearshot adds them: {columns:list}."


@dataclass(frozen=True)
class Dataset:
    cells: Table
    """What the output repeats."""
    features: Table

    def take(self, rows: NDArray[np.int64]) -> "Dataset":
        return Dataset(self.cells.take(rows), self.features.take(rows))


@dataclass(frozen=True)
class Labelled:
    data: Dataset
    target: str
    options: Options
    positions: NDArray[np.int64]
    """The rows of `data` that have a target."""
    y: NDArray[Any]

    @property
    def features(self) -> Table:
        return self.data.features.take(self.positions)

    def given(self, unlabelled: Table | None = None) -> Given:
        """People count rows from 1, below the header."""
        cells, labels = self.data.cells.frame, self.options.kind.typed
        shown = {"row": self.positions + 1, "label": labels(self.y, cells[self.target])}
        if self.data.features.form == "images":
            shown["path"] = cells["path"][self.positions]
        provenance = Provenance(self.target, pl.DataFrame(shown))
        return Given(self.features, self.y, unlabelled, provenance=provenance)


def read_dataset(path: Path, options: DataOptions, expected: Collection[str]) -> Dataset:
    (data,) = stream_dataset(path, options, expected, None)
    return data


def stream_dataset(
    path: Path, options: DataOptions, expected: Collection[str], cells_at_once: int | None
) -> Iterator[Dataset]:
    if is_container(path):
        raise InputError(
            f"{path} is a saved model or learner, where a table or a folder is needed."
        )
    if not path.is_dir():
        chunks = read_chunks(
            path, cells_at_once, expected=expected, sheet=options.sheet, raw=options.raw
        )
        yield from (Dataset(table, table) for table in chunks)
        return
    paths = list_images(path)
    cells = pl.DataFrame({"path": [str(image) for image in paths]})
    yield Dataset(Table(cells, source=str(path)), image_table(paths, str(path)))


def read_labelled(path: Path, options: DataOptions, like: Labelled | None = None) -> Labelled:
    """Examples; or, given the examples that it is `like`, a test set."""
    recipe = like.options.recipe if like else find_recipe(options.learner)
    pretrained = recipe.pretrained
    expected = [options.target or "", *(like.data.cells.frame.columns if like else [])]
    data = read_dataset(path, options, list(filter(None, expected)))
    if path.is_dir():
        target = IMAGE_TARGET
        labels = folder_labels(path, [Path(image) for image in data.cells.frame["path"]])
        frame = data.cells.frame.with_columns(pl.Series(target, labels, dtype=pl.String))
        data = Dataset(replace(data.cells, cells=frame), data.features)
    elif options.target is None:
        raise InputError(
            f"{path}: say which column to predict with ",
            Option("target"),
            f". The columns are {listing(data.cells.frame.columns, 12)}.",
        )
    else:
        target = data.cells.require(options.target)
        if like is None:
            ignore = [*options.ignore, *filter(None, [options.group])]
            needed = [c.name for c in pretrained.featurizer.columns or ()] if pretrained else []
            data = Dataset(
                data.cells, _feature_columns(data.cells, target, ignore, [*options.keep, *needed])
            )

    if as_text(data.cells.frame[target]).null_count() == len(data.cells):
        remedy = "Put each class's images in a subfolder." if path.is_dir() else "Label some rows."
        raise InputError(f"{path} has no examples: no row has a {quote(target)}. {remedy}")
    known = [] if like is None else like.y.tolist()
    if like is None:
        task = options.task or (pretrained.task if pretrained else infer_task(data.cells, target))
        if pretrained and pretrained.target and pretrained.target.labels is not None:
            known = pretrained.target.labels.tolist()
    chosen = (
        like.options
        if like
        else Options(
            find_target(task),
            recipe,
            options.encoder,
            not options.no_class_names,
            options.keep,
            options.device,
            seed_from(options.seed),
            not options.no_cache,
        )
    )
    y, labelled = chosen.kind.read(data.cells, target, exact=options.exact_labels, known=known)
    if not labelled.any():
        raise InputError(f"{path} has no examples: no row has a value in {quote(target)}.")
    return Labelled(data, target, chosen, np.flatnonzero(labelled), y[labelled])


def _feature_columns(
    table: Table, target: str, ignore: Sequence[str], keep: Sequence[str]
) -> Table:
    spared = [target, *map(table.require, keep)]
    if answers := [name for name in never_features(table.frame.columns) if name not in spared]:
        notify(AnswerColumns(table.source, answers))
    features = table.drop([target, *answers, *map(table.require, ignore)])
    if not features.width:
        raise InputError(f"{table.prefix}no column is left to predict {quote(target)} from.")
    # Row numbers are easier to tell among all the rows than among the labelled ones.
    wanted = without_ids(features, features.frame.columns, spared)
    return (
        features.drop([name for name in features.frame.columns if name not in wanted])
        if wanted
        else features
    )
