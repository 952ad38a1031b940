"""Labelled rows that stand for the queries, each answered without its own label."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch

from nearshot.core.neighbours import nearest_keys
from nearshot.data.output_columns import CONFIDENCE
from nearshot.data.table import Table
from nearshot.evaluation.cross_validation import OURS, can_cross_validate, held_out
from nearshot.model.blanks import blank_rows
from nearshot.model.model import Model
from nearshot.model.prediction import Prediction, predict_in_strips, to_numpy
from nearshot.notices import collected
from nearshot.targets.notation import Array

_FOLDS_OF_COPIES = 5


@dataclass(frozen=True)
class PredictedSample:
    """A model's answers for some rows."""

    x: Array
    values: Array
    confidence: Array
    chances: Array
    """(row, label)"""

    @classmethod
    def of(cls, model: Model, tables: Sequence[Table]) -> "PredictedSample":
        """Answer these rows, without any notice."""
        with collected():
            parts = [
                one
                for table in tables
                if len(table)
                for one in predict_in_strips(model, table, _answers)
            ]
        if not parts:
            return cls(*_answers(Prediction(model, model.examples.any_row))).take(slice(0))
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    @classmethod
    def held_out(cls, model: Model, places: Array) -> tuple[Array, "PredictedSample"]:
        """Answer the examples at these places without their own labels, or their copies'.

        Return the places of those that could be answered so, and their answers.
        """
        examples = model.examples
        if not (len(places) and can_cross_validate(model)):
            return places[:0], cls.of(model, [])
        found, positions = held_out(model), to_numpy(examples.positions)
        found = found.take(np.isin(found.positions, positions[places]))
        places = positions.argsort()[found.positions]
        said = found.predictions[OURS], found.assessed[CONFIDENCE]
        chances = found.chances_of(examples.coder.labels.tolist())
        return places, cls(to_numpy(examples.x)[places], *said, chances)

    def take(self, rows: Any) -> "PredictedSample":
        return PredictedSample(*(getattr(self, part.name)[rows] for part in fields(self)))

    def joined(self, *others: "PredictedSample") -> "PredictedSample":
        each = ([getattr(one, part.name) for one in (self, *others)] for part in fields(self))
        return PredictedSample(*map(np.concatenate, each))


class RandomExamples:
    """Those of a model's examples that were picked at random, and say something."""

    def __init__(self, model: Model) -> None:
        self.model, given = model, model.training_set
        is_drawn = given.sample & ~blank_rows(model, given.table)
        places = np.flatnonzero(is_drawn[to_numpy(model.examples.positions)])
        self._places, self._answered = PredictedSample.held_out(model, places)
        self._positions = to_numpy(model.examples.positions)[self._places]
        self._groups = to_numpy(model.examples.group)[self._places]
        by_group = np.argsort(self._groups, kind="stable")
        starts = np.searchsorted(self._groups[by_group], self._groups)
        self._copy_numbers = by_group.argsort() - starts
        self._first_copies = by_group[starts]

    def standing_for(self, queries: PredictedSample) -> tuple[Array, PredictedSample]:
        """Return the true labels and the answers of the rows that stand for these queries.

        A row that the queries repeat too counts as often as it occurs. Any other repeated row was
        pasted in again, and counts once.
        """
        recurs, y = self._recurs_in(queries), self.model.training_set.y[self._positions]
        once = np.flatnonzero(~recurs & (self._copy_numbers == 0))
        if not recurs.any():
            return y[once], self._answered.take(once)
        rows, answered = self._beside_their_copies
        truth = np.concatenate([y[once], y[rows[recurs[rows]]]])
        return truth, self._answered.take(once).joined(answered.take(recurs[rows]))

    def _recurs_in(self, queries: PredictedSample) -> Array:
        """Tell which rows have copies both here and among the queries."""
        has_copies = np.isin(self._groups, self._groups[self._copy_numbers > 0])
        if not (has_copies.any() and len(queries.x)):
            return np.zeros(len(has_copies), dtype=bool)
        layout = self.model.examples.layout
        x, others = (layout.select_distance_features(one.x) for one in (self._answered, queries))
        widths = np.zeros(len(x))
        np.maximum.at(widths, self._first_copies, np.square(x - x[self._first_copies]).sum(axis=1))
        nearest = nearest_keys(torch.tensor(x), torch.tensor(others))[0].numpy()
        return np.asarray(has_copies & (nearest <= 2 * widths + 1e-9)[self._first_copies])

    @cached_property
    def _beside_their_copies(self) -> tuple[Array, PredictedSample]:
        """Answer the repeated rows as a query is answered: with some of its copies as examples."""
        model, given = self.model, self.model.training_set
        has_copies = np.isin(self._groups, self._groups[self._copy_numbers > 0])
        folds = np.where(has_copies, self._copy_numbers % _FOLDS_OF_COPIES, -1)
        rows = [np.flatnonzero(folds == fold) for fold in range(folds.max() + 1)]
        parts = []
        for own in rows:
            rest = given.take(np.delete(np.arange(len(given.y)), self._positions[own]))
            with collected():
                others = model.with_examples_replaced(model.options, rest, given.y)
            others = replace(
                others, training_set=replace(others.training_set, vectors=given.vectors)
            )
            answered = PredictedSample.of(others, [given.table.take(self._positions[own])])
            known = others.examples.coder.labels.tolist()
            chances = np.zeros((len(own), self._answered.chances.shape[1]))
            chances[:, np.isin(model.examples.coder.labels, known)] = answered.chances
            parts.append(replace(answered, x=self._answered.x[own], chances=chances))
        return np.concatenate(rows), parts[0].joined(*parts[1:])


def _answers(rows: Prediction) -> tuple[Array, ...]:
    chances = to_numpy(rows.coder.probabilities(rows.scores))
    return to_numpy(rows.x), rows.values(), rows.uncertainty(0)[CONFIDENCE], chances
