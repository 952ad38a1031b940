"""From examples to a fitted learner: encode, choose, condition, calibrate."""

import copy
import math
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from nearshot.core.calibration import ConformalIntervals, TemperatureScaling, default_temperature
from nearshot.data.matching import matched
from nearshot.data.table import Table, spell
from nearshot.data.targets.classes import index_classes
from nearshot.encoders.embedder import Embedder
from nearshot.features.featurizer import Featurizer
from nearshot.learners.ensemble import Ensemble
from nearshot.learners.learner import AdditiveLearner
from nearshot.model.adaptation import MOST_UNLABELLED, adapt, matching_stretch
from nearshot.model.class_names import phrases
from nearshot.model.examples import Examples
from nearshot.model.familiarity import Familiarity
from nearshot.model.model import Fitted, Given
from nearshot.model.options import Options
from nearshot.model.recipes.default import (
    Choice,
    choose_default,
    choose_nearest,
    choose_pretrained,
    is_large,
    sized_for,
)
from nearshot.notices import Notice, notify


class LandmarksUsed(Notice):
    examples: int
    says = (
        "With {examples:,} examples, attention goes through landmark examples. That is an "
        "approximation, and makes explanations slower and less sharp."
    )


class OneExampleEach(Notice):
    says = (
        "With one example in each class none can be held out, so accuracy cannot be estimated, "
        "and confidence and familiarity use defaults."
    )


class OneExample(Notice):
    says = "One example cannot be held out, so intervals and familiarity use defaults."


class UnlabelledUnused(Notice):
    says = (
        "Unlabelled rows are not used: they help only the default learner, with classes of text "
        "or images, and no more than some thousands of examples."
    )


class ConflictingLabels(Notice):
    examples: int
    first: str
    says = (
        "Conflicting labels: {examples:#example} repeated with different labels, first in "
        "{first}. The labels share the probability."
    )


def fit(choices: Options, given: Given) -> Fitted:
    pretrained, embedder = choices.pretrained, Embedder(choices.device, given.vectors)
    target, classes = _index_targets(choices, given.y)
    if pretrained:
        given = replace(given, rows=pretrained._admit(given.rows, choices.task))
        featurizer = pretrained._featurizer.through(choices.encoder)
        x = featurizer.transform(given.rows, embedder)
    else:
        featurizer, x = Featurizer.fit(given.rows, choices.encoder, choices.keep, embedder)
    is_nearest = choices.learner == "nearest" and bool(x.size and np.ptp(x, axis=0).any())
    x = featurizer.layout.without_openings(x) if is_nearest else x
    n_classes = None if classes is None else len(classes)
    examples = Examples.arrange(x, target, n_classes, choices.seed, choices.device)

    with torch.no_grad(), torch.random.fork_rng(devices=[]):
        familiarity = Familiarity.fit(examples, featurizer.layout)
        state = None
        if pretrained and pretrained.gain.unit == "groups":
            own = copy.deepcopy(pretrained._learner).to(choices.device)
            learner: AdditiveLearner = sized_for(own, examples)
            calibration = pretrained._calibration
            if isinstance(calibration, ConformalIntervals):
                calibration = calibration.for_size(len(examples))
        else:
            names = None if is_nearest else _encode_names(choices, classes, featurizer, embedder)
            choice = _choose(choices, examples, featurizer, names, is_nearest)
            learner, state = choice.learner, choice.state
            if n_classes:
                _report_conflicts(examples, given.rows)
                calibration = _fit_logits(choices, choice, examples, featurizer, is_nearest)
            else:
                calibration = _fit_intervals(choice, examples, familiarity)
        if given.unlabelled is not None:
            calibration = _adapt(learner, calibration, examples, given, featurizer, embedder)
        state = _condition(learner.requires_grad_(False), examples, state, is_nearest)
    kept = Given(
        given.rows.detached(),
        given.y,
        None if given.unlabelled is None else given.unlabelled.detached(),
        embedder.used,
        given.provenance,
    )
    return Fitted(
        choices, kept, classes, featurizer, examples, learner, state, familiarity, calibration
    )


def refit(fitted: Fitted, rows: NDArray[np.int64]) -> Fitted:
    """A fresh fit on some of the examples, with no encoding."""
    given = fitted.given
    return fit(
        fitted.choices,
        replace(given, rows=given.rows.take(rows), y=given.y[rows], provenance=None),
    )


def _index_targets(choices: Options, y: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any] | None]:
    if choices.task == "regression":
        return y, None
    if choices.pretrained and (classes := choices.pretrained._classes) is not None:
        if isinstance(y[0], str) and not isinstance(classes[0], str):
            classes = np.array([spell(label) for label in classes.tolist()], dtype=object)
        return choices.pretrained._indices(y), classes
    return index_classes(y)


def _encode_names(
    choices: Options, classes: NDArray[Any] | None, featurizer: Featurizer, embedder: Embedder
) -> Tensor | None:
    if not (choices.class_names and featurizer.layout.openings and classes is not None):
        return None
    if (names := phrases(classes.tolist())) is None:
        return None
    return torch.as_tensor(featurizer.transform_names(names, embedder), device=choices.device)


def _choose(
    choices: Options,
    examples: Examples,
    featurizer: Featurizer,
    names: Tensor | None,
    is_nearest: bool,
) -> Choice:
    if choices.pretrained:
        return choose_pretrained(examples, featurizer.layout, names, choices.pretrained._learner)
    return (
        choose_nearest(examples)
        if is_nearest
        else choose_default(examples, featurizer.layout, names)
    )


def _condition(learner: AdditiveLearner, examples: Examples, state: Any, is_nearest: bool) -> Any:
    """Solve in float64, then keep the learner and its state in the precision of the data."""
    if is_nearest:
        return learner.condition(examples.context_for(learner.to(examples.x.dtype)))
    state = learner.condition(examples.context) if state is None else state
    if is_large(examples):
        notify(LandmarksUsed(len(examples)))
        return state  # In float64: the landmarks' coefficients are large, and cancel.
    return learner.resume(
        examples.context_for(learner.to(examples.x.dtype)), learner.solution(state)
    )


def _fit_logits(
    choices: Options, choice: Choice, examples: Examples, featurizer: Featurizer, is_nearest: bool
) -> TemperatureScaling:
    layout, outputs = featurizer.layout, choice.held_out
    first, n_classes = slice(len(outputs)), outputs.shape[1]
    usable = examples.can_hold_out[first]
    default = default_temperature(n_classes, embeddings=bool(layout.embeddings) and not is_nearest)
    if choices.pretrained and isinstance(
        relative := choices.pretrained._calibration, TemperatureScaling
    ):
        default = relative.temperature * default_temperature(n_classes, embeddings=True)
    is_text = bool(layout.openings) and not (is_nearest or layout.n_plain or choices.pretrained)
    if not usable.any():
        notify(OneExampleEach())
        if is_nearest:
            default = math.log(n_classes + 1)
        elif is_text:
            default = 11 + 2 * math.log(n_classes)
        elif layout.embeddings and not choices.pretrained:
            default *= 1.4  # A lone example pulls the output less far than several do.
    if is_text:
        # Holding an example out leaves its class one short, which no real query suffers.
        outputs = outputs + 2 * examples.y[first] / len(examples.first_of_group)
    frequencies = None if is_nearest else examples.target.bincount().double() / len(examples)
    # Temperatures vary less from one set of texts to another than a few examples can measure.
    doubt = 0.25 if is_text else 0.5
    labels = examples.target[first][usable]
    return TemperatureScaling.fit(
        outputs[usable], labels, frequencies, default, doubt, softens=is_text
    )[0]


def _fit_intervals(
    choice: Choice, examples: Examples, familiarity: Familiarity
) -> ConformalIntervals:
    errors = choice.held_out[:, 0] - examples.target[: len(choice.held_out)]
    if len(examples) == 1:
        notify(OneExample())
        errors = examples.target.abs().clamp_min(1)
    return ConformalIntervals.fit(errors * choice.optimism, familiarity.held_out)


def _adapt(
    learner: AdditiveLearner,
    calibration: TemperatureScaling | ConformalIntervals,
    examples: Examples,
    given: Given,
    featurizer: Featurizer,
    embedder: Embedder,
) -> TemperatureScaling | ConformalIntervals:
    assert given.unlabelled is not None
    if not (
        isinstance(calibration, TemperatureScaling)
        and isinstance(learner, Ensemble)
        and featurizer.layout.embeddings
    ):
        notify(UnlabelledUnused())
        return calibration
    if is_large(examples):
        notify(UnlabelledUnused())
        return calibration
    x = featurizer.transform(matched(given.unlabelled, given.rows, "the model"), embedder)
    arranged = Examples.arrange(x, np.zeros(len(x)), None, 0, embedder.device)
    pool = arranged.x[arranged.first_of_group[:MOST_UNLABELLED]].double()
    before = calibration(learner(examples.context, pool)).softmax(dim=-1).amax(dim=-1).mean().item()
    adapt(learner.members[0], examples, pool)
    learner.respecify()
    stretch = matching_stretch(calibration(learner(examples.context, pool)), before)
    return replace(
        calibration, temperature=calibration.temperature * stretch, bias=calibration.bias * stretch
    )


def _report_conflicts(examples: Examples, rows: Table) -> None:
    clashes = ((examples.group.diff() == 0) & (examples.target.diff() != 0)).nonzero()[:, 0]
    if not len(clashes):
        return
    pairs = torch.stack([examples.rows[clashes], examples.rows[clashes + 1]], dim=1).sort().values
    one, other = min(pairs.tolist())
    where = f"rows {one} and {other}"
    if rows.lines is not None:
        where = f"lines {rows.lines[one]} and {rows.lines[other]}"
    notify(ConflictingLabels(len(examples.group[clashes].unique()), where))
