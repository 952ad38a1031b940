"""Pretraining on related tasks: groups of rows, or old classes where new ones will come."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from nearshot.data.cells import column_from_cells
from nearshot.data.dates import parse_date_order
from nearshot.data.inputs import as_table, as_vector
from nearshot.data.table import Table, read_group_names
from nearshot.encoders.presets import parse_encoder_names
from nearshot.errors import InputError, translate_memory_errors
from nearshot.features.featurizer import Featurizer
from nearshot.model.examples import Examples
from nearshot.model.options import Options, kinds_from, seed_from
from nearshot.model.pretrained import Gain, PretrainedLearner
from nearshot.model.recipes.default import Default
from nearshot.model.training_set import TrainingSet
from nearshot.notices import Notice, notify
from nearshot.pretraining.across_classes import ClassPretrainer
from nearshot.pretraining.across_groups import GroupPretrainer
from nearshot.targets.catalogue import find_target
from nearshot.targets.inference import pretraining_task
from nearshot.wording import Option

_FEWEST_UNITS = 6
_GROUPS = Option("group", python_text="groups=")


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
    encoder: str | Sequence[str] = "auto",
    random_state: Any = 0,
    *,
    keep: Sequence[str] | None = None,
    device: str = "cpu",
    columns: Mapping[str, str] | None = None,
    dates: str | None = None,
    link: str = "auto",
) -> PretrainedLearner:
    """Train a learner on many related small tasks. Pass the result to an estimator as `learner=`.

    With `groups`, each group's rows are one task. Without, episodes are a few of y's classes at a
    time, and the learner is for new classes. Whole groups or classes are held out to measure the
    result's `.gain`, and it is then trained again on all of them.
    """
    table = replace(as_table(X), date_order=parse_date_order(dates))
    y = as_vector(y, len(table), "y")
    task = pretraining_task(y, groups is not None) if task == "auto" else task
    kind, kept = find_target(task), (keep,) if isinstance(keep, str) else tuple(keep or ())
    seed = seed_from(random_state)
    options = Options(
        kind,
        Default(),
        parse_encoder_names(encoder),
        keep=kept,
        device=device,
        seed=seed,
        columns=kinds_from(columns),
        dates=dates,
        link=link,
    )
    if groups is not None:
        names = column_from_cells("groups", as_vector(groups, len(table), "groups").tolist())
        groups = read_group_names(Table(names.to_frame()), "groups")
    learner = pretrained(options, TrainingSet(table, kind.notation.validate(y)), groups, table)
    if not learner.gain.helps:
        notify(NoGain(learner.gain))
    return learner


@translate_memory_errors()
def pretrained(
    options: Options, given: TrainingSet, groups: NDArray[Any] | None, columns: Table
) -> PretrainedLearner:
    """`columns` are all that later examples may have, whether or not they are features."""
    values, seed = options.with_classes(given.y), options.seed
    target = options.kind.coder.from_values(values, given.name, options.coding)
    y = torch.tensor(target.encode(given.y))
    units = np.unique(target.strata(y) if groups is None else groups, return_inverse=True)[1]
    if groups is None and not options.kind.supports("new_classes"):
        raise InputError(
            f"Pretraining for {options.kind.task} needs groups of rows: pass ", _GROUPS, "."
        )
    featurizer, x = Featurizer.fit(
        given.table, options.encoder, options.overrides, options.embedder()
    )
    if not featurizer.layout.owners:
        raise InputError("No column varies, so there is nothing to pretrain on.")
    examples = Examples.arrange(x.cpu().double(), y, target, featurizer.layout, seed)
    units = units[examples.positions.numpy()]
    kind = ClassPretrainer if groups is None else GroupPretrainer
    method = kind(examples, torch.tensor(units), seed, options.device)

    with torch.no_grad():
        training, validation, held_out = _split(units, method.fewest_rows, method.unit, seed)
        stop, candidate = method.select(training, validation)
        gain, calibration = method.judge(candidate, held_out)
        learner = method.finish(stop, training | validation | held_out)
    blank = replace(columns.take(np.arange(0)).detached_copy(), source="", lines=None)
    settings = options.recipe.spec.model_dump(include={"embedding_temperature"})
    shared = None if groups is None else target
    about = (gain, options.kind.task, blank, settings)
    return PretrainedLearner(*about, featurizer, learner, shared, calibration)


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
    usable = np.random.default_rng(seed).permutation(usable)
    share = max(2, round(0.2 * len(usable)))
    parts = usable[2 * share :], usable[share : 2 * share], usable[:share]
    return [torch.tensor(np.isin(units, part)) for part in parts]
