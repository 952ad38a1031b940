"""Out-of-fold predictions, beside the usual baselines on the same features."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
import torch
from numpy.typing import NDArray

from nearshot.core.cores import one_thread
from nearshot.data.matching import align_columns
from nearshot.data.table import Table
from nearshot.errors import InputError
from nearshot.model.model import Model, fit
from nearshot.model.prediction import Prediction, predict_rows, to_numpy
from nearshot.notices import Notice, collected, notify
from nearshot.progress import collect_with_progress
from nearshot.targets.notation import Array
from nearshot.targets.scorer import Scorer
from nearshot.wording import Option

OURS = "nearshot"
_USUAL_FOLDS = 5


class NotScored(Notice):
    rows: int
    why: str
    says = "Not scored, {why}: {rows:#row}."
    severity = "note"


@dataclass(frozen=True)
class OutOfFold:
    """Answers for rows that the models had not seen."""

    positions: NDArray[np.int64]
    truth: Array
    predictions: dict[str, Array]
    assessed: dict[str, Array]
    """What the target makes of our uncertainty at each row."""
    chances: dict[Any, Array]
    """Our probability of each label."""
    is_copy: NDArray[np.bool_]
    """Of another of these rows. It adds to a score, but not to how sure that is."""
    scorer: Scorer
    n_folds: int | None = None

    def take(self, rows: Array) -> "OutOfFold":
        def taken(columns: dict[Any, Array]) -> dict[Any, Array]:
            return {name: column[rows] for name, column in columns.items()}

        return replace(
            self,
            positions=self.positions[rows],
            truth=self.truth[rows],
            predictions=taken(self.predictions),
            assessed=taken(self.assessed),
            chances=taken(self.chances),
            is_copy=self.is_copy[rows],
        )

    def chances_of(self, labels: Iterable[Any]) -> Array:
        """(row, label). A label that no fold knew has chance 0."""
        absent = np.zeros(len(self.truth))
        return np.column_stack([self.chances.get(label, absent) for label in labels])

    def with_one_guess(self) -> "OutOfFold":
        """What is commonest in the other folds tends to be rarest in this one, so take all's."""
        guess = np.fromiter([self.scorer.constant_prediction(self.truth)], self.truth.dtype)
        guesses = {self.scorer.constant_name: guess.repeat(len(self.truth))}
        return replace(self, predictions=self.predictions | guesses)

    @property
    def distinct(self) -> "OutOfFold":
        return self if self.is_copy.all() else self.take(~self.is_copy)

    @property
    def right(self) -> NDArray[np.bool_]:
        return self.scorer.are_right(self.truth, self.predictions[OURS])


@one_thread()
def try_on(
    model: Model, table: Table, truth: Array, positions: Array, *, baselines: bool
) -> OutOfFold:
    examples, scorer = model.examples, model.scorer
    ours = predict_rows(model, align_columns(table, model.training_set.table))
    predictions = {OURS: ours.values()}
    if baselines and len(examples):
        x, queries = (
            to_numpy(examples.layout.select_distance_features(z)) for z in (examples.x, ours.x)
        )
        y = model.training_set.y[to_numpy(examples.positions)]
        is_balanced = bool(model.options.class_weight)
        peers = scorer.baselines(standardised=examples.layout.n_plain > 0, balanced=is_balanced)
        for name, one in peers.items():
            is_flat = (y == y[0]).all()
            predictions[name] = y[[0] * len(truth)] if is_flat else one.fit(x, y).predict(queries)
        guess = np.fromiter([scorer.constant_prediction(y)], dtype=y.dtype)
        predictions[scorer.constant_name] = guess.repeat(len(truth))
    assessed, chances = (
        scorer.assess(truth, ours.scored),
        examples.coder.probabilities_by_class(ours.scores),
    )
    is_copy = np.zeros(len(truth), dtype=bool)
    return OutOfFold(positions, truth, predictions, assessed, chances, is_copy, scorer)


def can_cross_validate(model: Model) -> bool:
    return bool(model.examples.can_hold_out.any()) and len(model.examples.first_of_group) >= 3


def cross_validate(
    model: Model, n_folds: int, part: float = 1.0, *, baselines: bool, lone_too: bool = False
) -> OutOfFold:
    """Refit on all but each fold, settings and scaling included. Copies stay in one fold.

    `lone_too` also tries each class's only example, which is bound to be answered wrongly.
    """
    if not can_cross_validate(model):
        cause = "with one example in each class, or under three in all, none can be held out"
        remedy = ("Label more rows, or pass ", Option("test", "FILE"), ".")
        raise InputError(f"Accuracy cannot be estimated: {cause}. ", *remedy)
    examples, given = model.examples, model.training_set
    lone_too = lone_too and len(examples.strata[examples.can_hold_out].unique()) > 1
    by_content = examples.folds(n_folds).where(examples.can_hold_out | lone_too, -1)
    folds = to_numpy(by_content[examples.positions.argsort()])
    if lone := int((folds < 0).sum()):
        notify(NotScored(lone, "as the only example of its class"))

    def tried(fold: int) -> OutOfFold:
        rest, rows = refit(model, part, folds != fold), np.flatnonzero(folds == fold)
        rest = replace(
            rest, training_set=replace(rest.training_set, vectors=given.vectors)
        )  # The fold's too.
        return try_on(rest, given.table.take(rows), given.y[rows], rows, baselines=baselines)

    with collected():
        numbers = np.unique(folds[folds >= 0]).tolist()
        found = join(collect_with_progress("Cross-validating", map(tried, numbers), len(numbers)))
    is_copy = ~np.isin(found.positions, to_numpy(examples.positions[examples.first_of_group]))
    return replace(found, is_copy=is_copy, n_folds=len(numbers))


@one_thread()
def held_out(model: Model) -> OutOfFold:
    """The examples' answers without their own labels: in closed form where that is fair."""
    if (outputs := model.solution.held_out) is None:
        if "held_out" not in model.memo:
            with collected():
                found = cross_validate(model, _USUAL_FOLDS, baselines=False, lone_too=True)
            model.memo["held_out"] = found
        return cast(OutOfFold, model.memo["held_out"])
    examples, first = model.examples, slice(len(outputs))
    positions, scorer = to_numpy(examples.positions[first]), model.scorer
    blank = model.featurizer.mask_blank_rows(model.training_set.table.take(positions))
    is_blank = None if blank is None else torch.tensor(blank, device=outputs.device)
    rows, truth = (
        Prediction(model, examples.x[first], blank=is_blank),
        model.training_set.y[positions],
    )
    rows.outputs, rows.distances = outputs, model.familiarity.held_out[first]
    said = scorer.assess(truth, rows.scored), examples.coder.probabilities_by_class(rows.scores)
    is_copy = ~np.isin(np.arange(len(outputs)), to_numpy(examples.first_of_group))
    return OutOfFold(positions, truth, {OURS: rows.values()}, *said, is_copy, scorer)


def refit(model: Model, part: float, allowed: NDArray[np.bool_] | None = None) -> Model:
    """A fresh fit on this share of each stratum's allowed examples, with no encoding."""
    rows, strata = to_numpy(model.examples.positions), to_numpy(model.examples.strata)
    if allowed is not None:
        rows, strata = rows[allowed[rows]], strata[allowed[rows]]
    each = (rows[strata == stratum] for stratum in np.unique(strata))
    kept = np.concatenate([own[: max(1, round(part * len(own)))] for own in each])
    options = model.options.settle(model.featurizer.columns, model.featurizer.encoders)
    with collected():
        return fit(options, model.training_set.take(np.sort(kept)))


def join(parts: list[OutOfFold]) -> OutOfFold:
    """All their rows, in order."""
    first, order = parts[0], np.argsort(np.concatenate([part.positions for part in parts]))

    def joined(arrays: Iterable[Array]) -> Array:
        return np.concatenate(list(arrays))[order]

    return replace(
        first,
        positions=joined(part.positions for part in parts),
        truth=joined(part.truth for part in parts),
        is_copy=joined(part.is_copy for part in parts),
        predictions={
            name: joined(p.predictions[name] for p in parts) for name in first.predictions
        },
        assessed={name: joined(p.assessed[name] for p in parts) for name in first.assessed},
        chances={
            label: joined(p.chances.get(label, np.zeros(len(p.truth))) for p in parts)
            for label in sorted({label for part in parts for label in part.chances})
        },
    )
