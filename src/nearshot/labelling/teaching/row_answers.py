"""An answer for each row of the pool, and how likely each is to be wrong."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from nearshot.data.output_columns import CONFIDENCE, LOWER, UPPER
from nearshot.labelling.row_keys import Rows
from nearshot.labelling.storage.label_store import LabelSnapshot
from nearshot.labelling.teaching.pool import Pool
from nearshot.targets.kind import TargetKind
from nearshot.targets.notation import Array

_LEAST_DOUBT = 1e-4


@dataclass(frozen=True)
class RowAnswers:
    kind: TargetKind
    is_known: Array
    """Whether the row has an answer. A blank one never has."""
    values: Array
    uncertainty: dict[str, Array]
    """The columns that follow an answer in a file."""
    totals: dict[str, float]
    """How many of the rows without a label are expected to have each class."""
    doubt_factor: float = 1.0
    """How many times more mistakes there are than the model expects."""

    @classmethod
    def without_model(cls, pool: Pool, lesson: LabelSnapshot) -> "RowAnswers | None":
        """Give every row the commonest label, as when all the labels so far are the same."""
        kind = pool.options.kind
        if not lesson.rows:
            return None
        y, n_rows = lesson.y(kind), len(pool)
        majority_confidence = kind.scorer.majority_confidence(y)
        if majority_confidence is None:
            return None
        values = kind.scorer.typical_value(y).repeat(n_rows)
        confidence = np.full(n_rows, majority_confidence)
        n_open = np.delete(~pool.is_blank, lesson.rows).sum()
        totals = dict.fromkeys(kind.notation.labels_in(values[:1]), float(n_open * confidence[0]))
        return cls(kind, ~pool.is_blank, values, {CONFIDENCE: confidence}, totals)

    def doubts(self, tolerance: float | None) -> Array:
        """Return the chance that each answer is wrong."""
        chances = self.kind.scorer.error_probabilities(self.uncertainty, tolerance).clip(
            _LEAST_DOUBT
        )
        return (self.doubt_factor * chances).clip(max=1)

    @cached_property
    def sureness(self) -> Array:
        """To sort by. A number is the surer for a narrower interval."""
        own = self.uncertainty
        return own[CONFIDENCE] if CONFIDENCE in own else own[LOWER] - own[UPPER]

    def with_copies(self, pool: Pool, lesson: LabelSnapshot) -> "RowAnswers":
        """Let the labelled copies of each row have their say.

        A text or an image takes their commonest label. Equal rows of a table often differ, so they
        keep the model's answer. Either is at most as sure as the copies agree with it.
        """
        if CONFIDENCE not in self.uncertainty:
            return self
        y, sizes = lesson.y(self.kind), np.bincount(pool.original)
        copies: dict[int, list[int]] = {}
        for place, original in enumerate(pool.original[list(lesson.rows)].tolist()):
            if sizes[original] > 1:
                copies.setdefault(original, []).append(place)
        values, confidence = self.values.copy(), self.uncertainty[CONFIDENCE].copy()
        for original, places in copies.items():
            labels: list[Any] = y[places].tolist()
            if pool.is_embedded:
                values[original] = max(reversed(labels), key=labels.count)
                confidence[original] = 1
            agreeing = labels.count(values[original]) / len(labels)
            if pool.is_embedded or len(labels) > 1:
                confidence[original] = min(confidence[original], agreeing)
        sure = {CONFIDENCE: confidence[pool.original]}
        return replace(self, values=values[pool.original], uncertainty=sure)

    def replaced(self, rows: Rows, values: Array, uncertainty: dict[str, Array]) -> "RowAnswers":
        """Return these answers with others in some rows."""

        def merged(old: Array, new: Array) -> Array:
            both = old.astype(np.result_type(old, new))
            both[rows] = new
            return both

        sure = {name: merged(self.uncertainty[name], new) for name, new in uncertainty.items()}
        is_known = merged(self.is_known, np.ones(len(rows), dtype=bool))
        return RowAnswers(self.kind, is_known, merged(self.values, values), sure, self.totals)
