"""Using a saved model where a command would otherwise take a file of examples."""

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
from nearshot.workflows.datasets import Dataset, LabelledDataset
from nearshot.workflows.options import DataOptions
from nearshot.workflows.reading import read_like_examples
from nearshot.workflows.unlabelled import check_not_classes

_FIT_ONLY_OPTIONS = (
    "classes",
    "task",
    "link",
    "label_separator",
    "use",
    "ignore",
    "keep",
    "column",
    "group",
    "learner",
    "no_class_names",
    "exact_labels",
    "seed",
)
"""The fields of `DataOptions` that act only on a new fit, and so cannot change a saved model."""


def open_model(path: Path, options: DataOptions) -> tuple[Model, DataOptions]:
    """Load a saved model, and return it with options that read more files like its examples.

    The returned options name the model's own target and, unless the user gave another, its order
    of dates. Their values for no label are the model's and the user's. Raise an `InputError` if the
    file holds a pretrained learner, or if `options` name another target or set any of
    `_FIT_ONLY_OPTIONS`.
    """
    use_cache = not options.no_cache
    model = load_saved(path, parse_encoder_names(options.encoder), options.device, use_cache)
    if isinstance(model, PretrainedLearner):
        problem = f"{path} is a pretrained learner. Give it examples, and pass it as "
        raise InputError(problem, Option("learner"), ".")
    # For a model of bare texts or images, `use` and `ignore` only say which column holds them.
    reads_one_column = model.training_set.table.form in ("texts", "images")
    for name in _FIT_ONLY_OPTIONS:
        if name in ("use", "ignore") and reads_one_column:
            continue
        default = getattr(DataOptions, name)
        if getattr(options, name) != default:
            raise InputError(Option(name), " cannot change a saved model. Fit again with it.")
    if options.guesses and not model.options.guesses:
        raise InputError(Option("guesses"), " cannot change a saved model. Fit again with it.")
    options = replace(options, guesses=options.guesses or model.options.guesses)
    if options.balanced:
        model = replace(model, options=replace(model.options, class_weight="balanced"))
    target_columns = _find_model_target(model, path, options.target)
    dates = options.dates or model.options.dates
    unlabelled = tuple(dict.fromkeys([*model.options.unlabelled, *options.unlabelled]))
    classes = model.options.kind.notation.labels_in(model.training_set.y)
    check_not_classes(options.unlabelled, classes, path)
    model = replace(model, options=replace(model.options, unlabelled=unlabelled))
    return model, replace(options, target=target_columns, dates=dates, unlabelled=unlabelled)


def extract_examples(model: Model, options: DataOptions) -> LabelledDataset:
    """Return the examples that a model was fitted on, as a labelled dataset.

    The names of its target columns are taken from `options`.
    """
    table = model.training_set.table
    y = model.training_set.y
    return LabelledDataset(
        Dataset(table, table), options.target, model.options, np.arange(len(y)), y
    )


def read_labelled_for_model(path: Path, options: DataOptions, model: Model) -> LabelledDataset:
    """Read a file of labelled rows as the model's examples were read, with labels of their type."""
    labelled = read_like_examples(path, options, extract_examples(model, options))
    return replace(labelled, y=model.examples.coder.match_label_types(labelled.y))


def _find_model_target(model: Model, path: Path, requested: tuple[str, ...]) -> tuple[str, ...]:
    """Return the names of the target columns that the model saved at `path` was fitted on.

    Raise an `InputError` if the user `requested` any other. A model that was fitted in Python does
    not know its target's name, so the requested columns are then returned.
    """
    provenance = model.training_set.provenance
    if not provenance:
        return requested
    target_columns = model.options.form.columns or (provenance.target_column,)
    if not set(map(fold_case, requested)) <= set(map(fold_case, target_columns)):
        raise InputError(
            f"{path} predicts {format_list(target_columns)}, not {format_list(requested)}."
        )
    return target_columns
