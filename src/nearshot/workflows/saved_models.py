"""A saved model in place of a file of examples."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from nearshot.data.cells import fold_case
from nearshot.encoders.presets import parse_encoder_names
from nearshot.errors import InputError
from nearshot.model.model import Model
from nearshot.model.pretrained import PretrainedLearner
from nearshot.model.saving import load_saved
from nearshot.wording import Option, format_list
from nearshot.workflows.datasets import Dataset, Labelled, read_test
from nearshot.workflows.options import DataOptions

_FIXED = (
    "classes",
    "task",
    "link",
    "label_separator",
    "ignore",
    "keep",
    "column",
    "group",
    "learner",
    "no_class_names",
    "exact_labels",
    "seed",
)
"""Options that cannot change a saved model."""


def open_model(path: Path, options: DataOptions) -> tuple[Model, DataOptions]:
    """The model, and the options with which to read more files as its examples were read."""
    model = load_saved(
        path, parse_encoder_names(options.encoder), options.device, not options.no_cache
    )
    if isinstance(model, PretrainedLearner):
        problem = f"{path} is a pretrained learner. Give it examples, and pass it as "
        raise InputError(problem, Option("learner"), ".")
    if changed := [name for name in _FIXED if getattr(options, name) != getattr(DataOptions, name)]:
        raise InputError(Option(changed[0]), " cannot change a saved model. Fit again with it.")
    if options.balanced:
        model = replace(model, options=replace(model.options, class_weight="balanced"))
    targets = options.target
    if provenance := model.training_set.provenance:
        targets = model.options.form.columns or (provenance.column,)
        if not set(map(fold_case, options.target)) <= set(map(fold_case, targets)):
            raise InputError(
                f"{path} predicts {format_list(targets)}, not {format_list(options.target)}."
            )
    return model, replace(options, target=targets, dates=options.dates or model.options.dates)


def examples_of(model: Model, options: DataOptions) -> Labelled:
    table, y = model.training_set.table, model.training_set.y
    return Labelled(Dataset(table, table), options.target, model.options, np.arange(len(y)), y)


def read_more(path: Path, options: DataOptions, model: Model) -> Labelled:
    """Labelled rows, with labels of the model's own type."""
    more = read_test(path, options, examples_of(model, options))
    return replace(more, y=model.examples.coder.respell(more.y))
