"""A random sample of rows, answered without their own labels, and what can be promised from it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from nearshot.core import promises
from nearshot.data.cells import spell
from nearshot.data.matching import row_ids
from nearshot.data.table import Table
from nearshot.data.targets.target import Array, Target
from nearshot.errors import InputError
from nearshot.evaluation.cross_validation import OURS, can_cross_validate, held_out
from nearshot.model.model import Model
from nearshot.model.prediction import Prediction, to_numpy
from nearshot.notices import Notice, collected, notify
from nearshot.wording import Option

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


class LeftOutOfSample(Notice):
    rows: int
    says = (
        "Not counted as picked at random: {rows:#labelled row}. If you did pick a row so, set its "
        "'picked' to 'at random' or, in a filled file, empty its 'prediction' and set its 'source' "
        "to 'given'."
    )


class Known(NamedTuple):
    """Rows whose labels are known, among those that shares are taken of."""

    features: Table
    y: Array
    at_random: Array


@dataclass(frozen=True)
class Audit:
    target: Target
    truth: Array
    right: Array
    confidence: Array
    chances: Array
    """(row, label)"""
    left_out: int = 0
    """Examples that were not picked at random."""

    @classmethod
    def of_examples(cls, model: Model) -> "Audit":
        """Those that were picked at random. A row that was pasted in again counts once."""
        drawn = np.flatnonzero(model.given.sample[to_numpy(model.examples.positions)])
        first = np.unique(to_numpy(model.examples.group)[drawn], return_index=True)[1]
        audit = cls._held_out(model, np.sort(drawn[first]))
        return replace(audit, left_out=int((~model.given.sample).sum()))

    @classmethod
    def _held_out(cls, model: Model, drawn: Array) -> "Audit":
        """Of the examples at these places, in the model's own order."""
        examples, target = model.examples, model.examples.target
        positions = to_numpy(examples.positions)
        if not (len(drawn) and can_cross_validate(model)):
            return cls.of_nothing(target)
        found = held_out(model)
        found = found.take(np.isin(found.positions, positions[drawn]))
        blank = model.featurizer.blank(model.given.table.take(found.positions))
        confidence = np.where(False if blank is None else blank, -1, found.assessed["confidence"])
        chances = found.chances_of(target.labels.tolist())
        answers = (found.predictions[OURS], confidence, chances)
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
        if self.left_out and threshold == math.inf:
            notify(LeftOutOfSample(self.left_out))
        return threshold

    def shares(
        self, model: Model, total: Array, n_rows: int, level: float, known: Sequence[Known] = ()
    ) -> pl.DataFrame:
        """Of `n_rows` with this `total` of probabilities, and of any that are `known`.

        People correct the answers that are wrong. Counting those rows by their labels, and then
        correcting the rest by the sample, would mend each mistake twice. So they count as answers.
        """
        target, labels = self.target, self.target.labels.tolist()
        y = np.concatenate([target.respelled(one.y) for one in known] or [self.truth[:0]])
        is_random = np.concatenate([np.zeros(0, bool), *(one.at_random for one in known)])
        # A label that the model has never seen still has its share.
        unseen = sorted(
            (target.labels_in(self.truth) | target.labels_in(y)) - set(labels), key=spell
        )
        labels, extra = labels + unseen, (0, len(unseen))
        has = target.memberships(y, labels)
        found = np.tile(has[is_random | (not n_rows)].sum(axis=0), (3, 1)).astype(float)
        if n_rows:
            notify(SharesCorrected(len(self.truth)) if len(self.truth) > 1 else SharesUncorrected())
            if self.left_out > len(self.truth):
                notify(LeftOutOfSample(self.left_out))
            chosen = (one.features.take(np.flatnonzero(~one.at_random)) for one in known)
            total = total + sum(self._total_unseen(model, rows) for rows in chosen if len(rows))
            sample = (np.pad(self.chances, ((0, 0), extra)), target.memberships(self.truth, labels))
            n = n_rows + int((~is_random).sum())
            means, checked = np.pad(total, extra) / n, has[~is_random]
            found += n * np.array(promises.corrected_shares(means, n, *sample, level, checked))
        shares = dict(zip(("share", "lower", "upper"), found / (n_rows + len(y)), strict=True))
        return pl.DataFrame({"label": pl.Series(labels, strict=False), **shares})

    @classmethod
    def _total_unseen(cls, model: Model, table: Table) -> Array:
        """Of these rows' probabilities, from a model that has not seen their labels."""
        ids, n = row_ids(model.given.table, table)[1], len(model.examples)
        held = cls._held_out(model, to_numpy(model.examples.positions).argsort()[ids[ids < n]])
        new = np.flatnonzero((ids >= n) | (not len(held.truth)))
        with collected():
            answered = model.ask(table.take(new), _answers) if len(new) else []
        total = held.chances.sum(axis=0) * (len(ids) - len(new)) / max(1, len(held.truth))
        return np.asarray(total + sum(chances.sum(axis=0) for *_, chances in answered))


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
