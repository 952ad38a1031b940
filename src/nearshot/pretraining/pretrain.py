"""Pretraining on related tasks: groups of rows, or old classes where new ones will come."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from nearshot.data.inputs import as_table
from nearshot.data.table import Table, as_text, column_from_cells
from nearshot.data.targets.catalogue import infer_task
from nearshot.data.targets.classes import Task, as_labels, as_numbers, as_vector, index_classes
from nearshot.encoders.embedder import Embedder
from nearshot.errors import InputError
from nearshot.features.featurizer import Featurizer
from nearshot.model.examples import Examples
from nearshot.model.options import check_device, seed_from
from nearshot.model.pretrained import Gain, PretrainedLearner
from nearshot.notices import Notice, notify
from nearshot.pretraining.across_classes import AcrossClasses
from nearshot.pretraining.across_groups import AcrossGroups
from nearshot.wording import Option

_FEWEST_UNITS = 6
_GROUPS = Option("group", in_python="groups=")


class NoGain(Notice):
    gain: Gain
    says = "{gain}"


class TooSmallToPretrain(Notice):
    left_out: int
    unit: str
    fewest: int
    says = "Left out of pretraining, with under {fewest} rows each: {left_out} of the {unit}."


def pretrain(
    X: Any,
    y: Any,
    groups: Any = None,
    task: str = "auto",
    encoder: str = "auto",
    random_state: Any = 0,
    *,
    keep: Sequence[str] | None = None,
    device: str = "cpu",
) -> PretrainedLearner:
    """Train a learner on many related small tasks. Pass the result to an estimator as `learner=`.

    With `groups`, each group's rows are one task. Without, episodes are a few of y's classes at a
    time, and the learner is for new classes. Whole groups or classes are held out to measure the
    result's `.gain`, and it is then trained again on all of them.
    """
    rows, seed = as_table(X), seed_from(random_state)
    check_device(device)
    y = as_vector(y, len(rows), "y")
    kind = _task(task, y, groups is not None)
    target, classes = (
        index_classes(as_labels(y)) if kind == "classification" else (as_numbers(y), None)
    )
    units = target
    if groups is not None:
        units = index_groups(as_vector(groups, len(rows), "groups"))

    featurizer, x = Featurizer.fit(rows, encoder, keep or (), Embedder(device))
    if not x.size:
        raise InputError("No column varies, so there is nothing to pretrain on.")
    n_classes = None if classes is None else len(classes)
    examples = Examples.arrange(x.astype(np.float64), target, n_classes, seed, "cpu")
    units = units[examples.rows.numpy()]
    method = (AcrossClasses if groups is None else AcrossGroups)(
        examples, torch.tensor(units), featurizer.layout, seed, device
    )

    with torch.no_grad(), torch.random.fork_rng(devices=[]):
        training, validation, held_out = _split(units, method.fewest_rows, method.unit, seed)
        choice, trial = method.select(training, validation)
        gain, calibration = method.judge(trial, held_out)
        learner = method.finish(choice, training | validation | held_out)
    if not gain.helps:
        notify(NoGain(gain))
    blank = rows.take(np.arange(0))
    blank = replace(blank.detached(), source="", lines=None)
    shared = None if groups is None else classes
    return PretrainedLearner(gain, kind, blank, featurizer, learner, shared, calibration)


def index_groups(groups: NDArray[Any]) -> NDArray[np.int64]:
    names = as_text(column_from_cells("groups", groups.tolist()))
    if names.has_nulls():
        raise InputError(
            f"The group of row {names.is_null().arg_max()} is empty. Give every row one."
        )
    return np.unique(names.to_numpy().astype(str), return_inverse=True)[1]


def _task(task: str, y: NDArray[Any], has_groups: bool) -> Task:
    if task == "auto":
        table = Table(column_from_cells("y", y.tolist()).to_frame())
        are_names = y.dtype.kind != "f" or not (y % 1).any()
        task = "classification" if are_names and not has_groups else infer_task(table, "y")
    if task == "classification":
        return "classification"
    if task != "regression":
        raise InputError(f"task must be 'auto', 'classification' or 'regression', not {task!r}.")
    if not has_groups:
        raise InputError("Pretraining for numbers needs groups of rows: pass ", _GROUPS, ".")
    return "regression"


def _split(units: NDArray[np.int64], fewest_rows: int, name: str, seed: int) -> list[torch.Tensor]:
    """Masks of the rows to train on, to choose settings on, and to judge on."""
    found, first, sizes = np.unique(units, return_index=True, return_counts=True)
    usable = found[np.argsort(first)][sizes[np.argsort(first)] >= fewest_rows]
    if len(usable) < _FEWEST_UNITS:
        raise InputError(
            f"Pretraining needs {_FEWEST_UNITS} {name} of {fewest_rows} rows or more, so that some "
            f"can be held out, and there are {len(usable)}.",
            *[" For a numeric target, pass ", _GROUPS, "."] * (name == "classes"),
        )
    if small := len(found) - len(usable):
        notify(TooSmallToPretrain(small, name, fewest_rows))
    usable, share = (
        np.random.default_rng(seed).permutation(usable),
        max(2, round(0.2 * len(usable))),
    )
    parts = usable[2 * share :], usable[share : 2 * share], usable[:share]
    return [torch.tensor(np.isin(units, part)) for part in parts]
