"""The model of the labels so far. A label is added at once, and tuning is done apart."""

import threading
from collections import deque
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nearshot.labelling.storage.label_store import LabelSnapshot
from nearshot.labelling.teaching.pool import Pool
from nearshot.labelling.teaching.suggestions import fit_if_possible, says_something
from nearshot.model.model import Model
from nearshot.model.options import Options
from nearshot.model.training_set import TrainingSet

_GROWTH = 1.25
"""The settings are tuned again when the labels have grown so much."""
_FEW, _MOST_ADDED, _MOST_REPLACED, _MOST_EXTENDED = 10, 20, 1000, 2000
"""Up to these numbers of labels, each kind of change is quick enough to wait for."""


class Taught(NamedTuple):
    lesson: LabelSnapshot
    model: Model


class LiveModel:
    def __init__(self, pool: Pool) -> None:
        self._pool, self._lock = pool, threading.Lock()
        self._recent = deque[Taught](maxlen=3)
        """So an undo costs nothing."""
        self._tuned_on: LabelSnapshot | None = None

    def update(self, lesson: LabelSnapshot) -> Taught | None:
        """If the lesson would take long, the latest model of the same classes."""
        with self._lock:
            if self._is_quick(lesson):
                return self._keep(lesson, self._conditioned(lesson, list(self._recent)))
            alike = [one for one in self._recent if one.lesson.classes == lesson.classes]
            return alike[-1] if alike else None

    def retune(self, lesson: LabelSnapshot) -> Taught | None:
        """It holds up no call to `update`."""
        with self._lock:
            tuned, recent = self._tuned_on, list(self._recent)
        if tuned and recent and not _is_due(tuned, lesson):
            model = self._conditioned(lesson, recent)
            with self._lock:
                return self._keep(lesson, model)
        model = fit_if_possible(self._options(lesson), self._given(lesson))
        with self._lock:
            self._tuned_on = lesson
            self._recent.clear()
            return self._keep(lesson, model)

    def _is_quick(self, lesson: LabelSnapshot) -> bool:
        n = len(lesson.rows)
        if not self._recent:
            return n <= _FEW and self._tuned_on is not None
        added = min(
            (n - len(own.rows) for own, _ in self._recent if lesson.extends(own)), default=n
        )
        is_extension = added <= _MOST_ADDED and n <= _MOST_EXTENDED
        newly = len(set(lesson.rows).difference(self._recent[-1][0].rows))
        return not added or is_extension or (n <= _MOST_REPLACED and newly <= _MOST_ADDED)

    def _conditioned(self, lesson: LabelSnapshot, recent: list[Taught]) -> Model | None:
        kind = self._pool.options.kind
        if earlier := [pair for pair in recent if lesson.extends(pair[0])]:
            own, model = max(earlier, key=lambda pair: len(pair[0].rows))
            if (n := len(own.rows)) == len(lesson.rows):
                return model
            table = self._pool.table.take(np.array(lesson.rows[n:]))
            model = self._pool.knowing(model, table)
            # A person is waiting, and `retune` tunes soon enough.
            return model.with_examples_added(
                table, lesson.y(kind, n), drawn=lesson.drawn(n), may_tune=False
            )
        options, given = self._options(lesson), self._given(lesson)
        if recent and kind.notation.is_enough_to_fit(given.y):
            return recent[-1][1].with_examples_replaced(options, given)
        return fit_if_possible(options, given)

    def _keep(self, lesson: LabelSnapshot, model: Model | None) -> Taught | None:
        if model is None or not says_something(model):
            return None
        if all(lesson != own for own, _ in self._recent):
            self._recent.append(Taught(lesson, model))
        return Taught(lesson, model)

    def _options(self, lesson: LabelSnapshot) -> Options:
        return replace(self._pool.options, classes=dict(lesson.classes * (len(lesson.classes) > 1)))

    def _given(self, lesson: LabelSnapshot) -> TrainingSet:
        pool = self._pool
        table, y = pool.table.take(np.array(lesson.rows, np.int64)), lesson.y(pool.options.kind)
        return TrainingSet(table, y, None, pool.vectors(table), None, pool.table, lesson.drawn())


def _is_due(tuned: LabelSnapshot, lesson: LabelSnapshot) -> bool:
    fewer, more = sorted([len(tuned.rows), len(lesson.rows)])
    return tuned.classes != lesson.classes or more > _GROWTH * fewer
