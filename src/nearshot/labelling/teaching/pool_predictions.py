"""One model's answers for all the rows that have been encoded."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from nearshot.errors import InputError
from nearshot.evaluation.cross_validation import OURS, OutOfFold, can_cross_validate, held_out
from nearshot.labelling.row_keys import Rows
from nearshot.labelling.storage.label_store import LabelSnapshot
from nearshot.labelling.teaching.pool import Pool
from nearshot.labelling.teaching.row_answers import RowAnswers
from nearshot.model.model import Model
from nearshot.model.prediction import to_numpy
from nearshot.targets.coder import INTERVAL_LEVEL
from nearshot.targets.notation import Array

_ROWS_AT_ONCE, _FEWEST_TO_SUSPECT = 500, 4


@dataclass(frozen=True)
class PoolPredictions:
    """Its arrays have a place for each row of the pool."""

    lesson: LabelSnapshot
    model: Model
    answers: RowAnswers
    margins: Array

    @classmethod
    @torch.no_grad()
    def of(cls, pool: Pool, lesson: LabelSnapshot, model: Model, rows: Rows) -> "PoolPredictions":
        """`rows` are distinct. Their copies get the same answers."""
        is_open = ~np.isin(np.arange(len(pool)), lesson.rows)
        copies = np.bincount(pool.original[is_open], minlength=len(pool))
        found, total, target = [], 0, model.examples.coder
        for part in np.array_split(rows, math.ceil(len(rows) / _ROWS_AT_ONCE)):
            said = pool.predict(model, part)
            total += copies[part] @ to_numpy(target.probabilities(said.scores))
            found.append(
                {"": said.values(), "margin": said.margins()} | said.uncertainty(INTERVAL_LEVEL)
            )
        places = np.full(len(pool), -1)
        places[rows] = np.arange(len(rows))
        places = places[pool.original]
        each = {name: np.concatenate([part[name] for part in found])[places] for name in found[0]}
        values, margins = each.pop(""), each.pop("margin")
        labels = target.labels.tolist()
        totals = dict(zip(labels, np.asarray(total).tolist(), strict=True))
        answers = RowAnswers(model.options.kind, places >= 0, values, each, totals)
        return cls(lesson, model, answers.with_copies(pool, lesson), margins)

    def knows(self, classes: Iterable[str]) -> bool:
        """Whether all its classes are still among these."""
        return {name for name, _ in self.lesson.classes} <= set(classes)


@dataclass(frozen=True)
class Checked:
    """The same, with each labelled row answered without its own label."""

    guesses: PoolPredictions
    rows: Rows
    held: OutOfFold | None

    @classmethod
    def of(cls, guesses: PoolPredictions) -> "Checked":
        if not can_cross_validate(guesses.model):
            return cls(guesses, np.arange(0), None)
        try:
            held = held_out(guesses.model)
        except InputError:  # Some fold is left with nothing to learn.
            return cls(guesses, np.arange(0), None)
        return cls(guesses, np.array(guesses.lesson.rows)[held.positions], held)

    @cached_property
    def is_judged(self) -> Array:
        """Tell, for each of its rows, whether its class has enough other examples to judge it."""
        if not (held := self.held):
            return np.zeros(0, dtype=bool)
        strata = to_numpy(
            held.scorer.coder.strata(torch.tensor(held.scorer.coder.encode(held.truth)))
        )
        return np.bincount(strata)[strata] >= _FEWEST_TO_SUSPECT

    @cached_property
    def suspects(self) -> dict[int, object]:
        """Rows that look mislabelled, the likeliest first, each with the value to suggest."""
        if not (held := self.held):
            return {}
        suspicion, rival = held.assessed["suspicion"], held.assessed.get("rival")
        rival = held.predictions[OURS] if rival is None else rival
        is_suspect = self.is_judged & (rival != held.truth)
        order = np.argsort(-suspicion, kind="stable")
        order = order[(is_suspect & (suspicion > held.scorer.suspicion_threshold))[order]]
        return dict(
            zip(
                self.rows[order].tolist(),
                held.scorer.coder.notation.to_json(rival[order]),
                strict=True,
            )
        )
