"""Tasks whose prompts are drawn from a user's own labelled rows."""

import hashlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from pydantic import field_validator

from nearshot.core.specs import Settings
from nearshot.data.table import Table
from nearshot.errors import InputError
from nearshot.features.featurizer import Featurizer
from nearshot.learners.scaled import Geometry
from nearshot.model.examples import Examples
from nearshot.model.fixed_columns import FixedColumns
from nearshot.model.options import Options
from nearshot.model.recipes.scaled import choose_label_form
from nearshot.model.row_task import build_row_task
from nearshot.model.trained import FeatureSpace
from nearshot.model.training_set import TrainingSet
from nearshot.targets.kind import TargetKind
from nearshot.training.real_data import RowEpisodes
from nearshot.workflows.options import DataOptions
from nearshot.workflows.reading import read_examples


def build_task(
    options: Options, training_set: TrainingSet, allowed_columns: Table, geometry: Geometry
) -> tuple[RowEpisodes, FeatureSpace]:
    """Return a task on the rows of `training_set`, and the way that they became its inputs.

    The rows are featurized as for a prediction, and then scaled as `geometry` says. The table
    `allowed_columns` has every column that later examples may have, and its rows are ignored.
    """
    coder = options.kind.coder.from_values(
        training_set.y, training_set.target_name, options.coding_options
    )
    featurizer, x = Featurizer.fit(
        training_set.table, options.encoder, options.column_overrides, options.make_embedder()
    )
    x = featurizer.layout.select_distance_features(x)
    if not (x != x[0]).any():
        raise InputError("No column varies, so there is nothing to train on.")
    y = torch.tensor(coder.encode(training_set.y))
    examples = Examples.arrange(x, y, coder, featurizer.layout, options.seed)
    task, scaling = build_row_task(examples, geometry, choose_label_form(examples))
    return task, FeatureSpace(FixedColumns.from_table(allowed_columns, featurizer), scaling)


class UserFile(RowEpisodes):
    """The task "file", whose prompts are random sets of the labelled rows in a user's file."""

    class Spec(Settings):
        """The file, and how to read it. Most settings are the commands' options of those names."""

        file: str
        target: tuple[str, ...] = ()
        kind: str | None = None
        """The kind of target, which commands call the task, such as "regression"."""
        classes: str | None = None
        label_separator: str | None = None
        unlabelled: tuple[str, ...] = ()
        use: tuple[str, ...] = ()
        ignore: tuple[str, ...] = ()
        keep: tuple[str, ...] = ()
        column: tuple[str, ...] = ()
        dates: str | None = None
        sheet: str | None = None
        encoder: tuple[str, ...] = ("auto",)
        geometry: Geometry = "plain"
        """How the features are scaled. A run file sets it to suit the learner."""
        digest: str | None = None
        """A hash of the labelled rows, by which a run notices that the file has changed."""

        @field_validator("target", "use", "ignore", "keep", "column", "encoder", mode="before")
        @classmethod
        def _accept_one_name(cls, value: object) -> object:
            """Read a lone name as a list of one."""
            return (value,) if isinstance(value, str) else value

        @field_validator("unlabelled", mode="before")
        @classmethod
        def _accept_numbers(cls, value: object) -> object:
            """Read a lone value as a list of one, and a number such as -1 as its text."""
            return tuple(map(str, value if isinstance(value, list | tuple) else [value]))

    def __init__(self, **settings: Any) -> None:
        spec = self.Spec(**settings)
        reading = spec.model_dump(exclude={"file", "kind", "geometry", "digest"})
        labelled = read_examples(Path(spec.file), DataOptions(task=spec.kind, **reading))
        training_set = labelled.to_training_set()
        if not len(training_set.y):
            raise InputError(f"{spec.file} has no labelled rows to train on.")
        digest = _digest_rows(training_set, labelled.model_options.kind)
        if spec.digest not in (None, digest):
            raise InputError(f"{spec.file} has changed since the run was trained on it.")

        options = replace(labelled.model_options, class_names=False)
        task, self.feature_space = build_task(
            options, training_set, labelled.allowed_columns, spec.geometry
        )
        settings["digest"] = digest
        if task.held_apart is None:
            raise InputError(f"{spec.file} has too few labelled rows to keep any for testing.")
        super().__init__(task.rows, task.held_apart, classifies=task.classifies, **settings)


def _digest_rows(training_set: TrainingSet, kind: TargetKind) -> str:
    """Return a SHA-256 hash of the examples' cells and labels, whatever the order of the rows."""
    cells = training_set.table.frame.rows()
    # As JSON, a set of labels is sorted. Its own order differs from one process to the next.
    labels = kind.notation.to_json(training_set.y)
    rows = sorted(map(repr, zip(cells, labels, strict=True)))
    return hashlib.sha256("\n".join(rows).encode()).hexdigest()
