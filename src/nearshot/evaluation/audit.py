"""A random sample of rows, answered without their own labels, and what can be promised from it."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
import torch

from nearshot.core import promises
from nearshot.core.cores import one_thread
from nearshot.data.cells import spell
from nearshot.data.table import Table
from nearshot.data.targets.target import Array, Target
from nearshot.errors import InputError
from nearshot.evaluation.cross_validation import OURS, can_cross_validate, cross_validate
from nearshot.model.model import Model
from nearshot.model.prediction import Prediction, to_numpy
from nearshot.notices import Notice, collected, notify
from nearshot.wording import Option

_FOLDS = 5
_ASSUMPTION = (
    "This assumes that those rows were picked at random from rows like the ones answered, and that "
    "their labels are right."
)


class AcceptNotice(Notice):
    accuracy: str
    rows: int


class Promised(AcceptNotice):
    threshold: float
    says = (
        "Accepting answers from a confidence of {threshold:.3f} up. With 90% certainty, at least "
        "{accuracy} of them are right, judging by {rows:#labelled row}. " + _ASSUMPTION
    )


class TooFewToPromise(AcceptNotice):
    more: int
    says = (
        "No row is accepted: {rows:#randomly picked label} cannot prove {accuracy} accuracy. "
        "Label about {more:,} more rows, picked at random from rows like the ones answered."
    )


class NotAccurateEnough(AcceptNotice):
    more: int
    says = (
        "No row is accepted: judging by {rows:#randomly picked label}, even the surest answers "
        "are not {accuracy} right. Ask for less, or improve the model with about {more:,} more."
    )


class SharesCorrected(Notice):
    rows: int
    says = "The shares are corrected for the mistakes on {rows:#labelled row}. " + _ASSUMPTION


class SharesUncorrected(Notice):
    says = (
        "The shares are only the model's guess, and their intervals say nothing. To correct them, "
        "label some rows that were picked at random."
    )


@dataclass(frozen=True)
class Audit:
    target: Target
    truth: Array
    right: Array
    confidence: Array
    chances: Array
    """(row, label)"""

    @classmethod
    @one_thread()
    def of_examples(cls, model: Model) -> "Audit":
        """Those that were picked at random. A row that was pasted in again counts once."""
        examples, target = model.examples, model.examples.target
        positions = to_numpy(examples.positions)
        drawn = np.flatnonzero(model.given.sample[positions])
        drawn = np.sort(drawn[np.unique(to_numpy(examples.group)[drawn], return_index=True)[1]])
        if not (len(drawn) and can_cross_validate(model)):
            return cls.of_nothing(target)
        if (outputs := model.solution.held_out) is not None:
            drawn = drawn[drawn < len(outputs)]
            blank = model.featurizer.blank(model.given.table.take(positions[drawn]))
            is_blank = None if blank is None else torch.tensor(blank, device=outputs.device)
            rows = Prediction(model, examples.x[drawn], blank=is_blank)
            rows.outputs, rows.distances = outputs[drawn], model.familiarity.held_out[drawn]
            return cls.of_answers(target, model.given.y[positions[drawn]], [_answers(rows)])
        with collected():
            found = cross_validate(model, _FOLDS, baselines=False, lone_too=True)
        found = found.take(np.isin(found.positions, positions[drawn]))
        absent = np.zeros(len(found.truth))
        chances = np.column_stack([found.chances.get(c, absent) for c in target.labels.tolist()])
        answers = (found.predictions[OURS], found.assessed["confidence"], chances)
        return cls.of_answers(target, found.truth, [answers])

    @classmethod
    def of_rows(cls, model: Model, table: Table, truth: Array) -> "Audit":
        """Rows that the model has not seen."""
        target = model.examples.target
        return cls.of_answers(target, target.respelled(truth), model.ask(table, _answers))

    @classmethod
    def of_nothing(cls, target: Target) -> "Audit":
        none = np.zeros(0)
        return cls(target, none, none, none, np.zeros((0, target.channels)))

    @classmethod
    def of_answers(cls, target: Target, truth: Array, parts: list[tuple[Array, ...]]) -> "Audit":
        predicted, confidence, chances = map(np.concatenate, zip(*parts, strict=True))
        return cls(target, truth, predicted == truth, confidence, chances)

    def threshold(self, accuracy: float) -> float:
        """The confidence from which rows can go unchecked. The user is told why, or why not."""
        evidence, rows = (self.confidence, self.right, accuracy), len(self.right)
        facts, fewest = (f"{100 * accuracy:g}%", rows), promises.fewest_rows(accuracy)
        if (threshold := promises.acceptance_threshold(*evidence)) < math.inf:
            notify(Promised(*facts, threshold))
        elif (needed := promises.rows_needed(*evidence)) or rows < fewest:
            notify(TooFewToPromise(*facts, _rounded_up((needed or 2 * fewest) - rows)))
        else:
            notify(NotAccurateEnough(*facts, _rounded_up(rows)))
        return threshold

    def shares(
        self, total: Array, n_rows: int, level: float, known: Array | None = None
    ) -> pl.DataFrame:
        """Of `n_rows` with this `total` of probabilities, and of any whose labels are `known`."""
        labels, known = self.target.labels.tolist(), self.truth[:0] if known is None else known
        # A label that the model has never seen still has its share.
        seen = self.target.labels_in(self.truth) | self.target.labels_in(known)
        unseen = sorted(seen - set(labels), key=spell)
        labels, extra = labels + unseen, (0, len(unseen))
        found = np.tile(self.target.memberships(known, labels).sum(axis=0), (3, 1)).astype(float)
        if n_rows:
            notify(SharesCorrected(len(self.truth)) if len(self.truth) > 1 else SharesUncorrected())
            sample = (
                np.pad(self.chances, ((0, 0), extra)),
                self.target.memberships(self.truth, labels),
            )
            means = np.pad(total, extra) / n_rows
            found += n_rows * np.array(promises.corrected_shares(means, n_rows, *sample, level))
        shares = dict(zip(("share", "lower", "upper"), found / (n_rows + len(known)), strict=True))
        return pl.DataFrame({"label": pl.Series(labels, strict=False), **shares})


def accepted(rows: Prediction, threshold: float) -> Array:
    return _confidence(rows) >= max(threshold, 0)


def check_fraction(value: Any, name: str | Option) -> None:
    if not (isinstance(value, float | np.floating) and 0 < value < 1):
        raise InputError(name, " must lie between 0 and 1, such as 0.95.")


def _confidence(rows: Prediction) -> Array:
    """A row that says nothing is never accepted."""
    confidence = rows.uncertainty(0)["confidence"]
    return confidence if rows.blank is None else np.where(to_numpy(rows.blank), -1, confidence)


def _answers(rows: Prediction) -> tuple[Array, ...]:
    return rows.values(), _confidence(rows), to_numpy(rows.target.chances(rows.scores))


def _rounded_up(rows: int) -> int:
    step = 5 if rows < 50 else 10 if rows < 200 else 50
    return step * math.ceil(rows / step)
