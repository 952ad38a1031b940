"""An answer for each row of the pool, and how likely each is to be wrong."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearshot.data.output_columns import CONFIDENCE, LOWER, UPPER
from nearshot.labelling.row_keys import RowIndices
from nearshot.labelling.storage.label_store import LabelSnapshot
from nearshot.labelling.teaching.pool import Pool
from nearshot.targets.kind import TargetKind
from nearshot.targets.notation import Array

_MIN_ERROR_PROBABILITY = 1e-4


@dataclass(frozen=True)
class RowAnswers:
    """The value that each row of a pool would get if nobody labelled it, with its uncertainty.

    Every array has an element for each row of the pool.
    """

    kind: TargetKind
    has_answer: NDArray[np.bool_]
    """Whether the row has an answer. A blank row never has."""
    values: Array
    """The answers. Where a row has none, this and its uncertainty mean nothing."""
    uncertainty: dict[str, Array]
    """The columns that follow an answer in a file, by name: a confidence, or an interval's ends."""
    class_totals: dict[str, float]
    """How many of the rows without a label are expected to have each class."""
    error_factor: float = 1.0
    """How many times more mistakes there are than the model expects."""

    @classmethod
    def from_commonest_label(cls, pool: Pool, snapshot: LabelSnapshot) -> "RowAnswers | None":
        """Return the commonest label as every row's answer, for when no model can be fitted.

        That happens, for example, when all the labels in `snapshot` are the same. Blank rows of
        `pool` get no answer. The result is None if there are no labels, or if one value for all
        rows is of no use with this kind of target.
        """
        kind = pool.options.kind
        if not snapshot.rows:
            return None
        y = snapshot.y(kind)
        majority_confidence = kind.scorer.majority_confidence(y)
        if majority_confidence is None:
            return None
        values = kind.scorer.typical_value(y).repeat(len(pool))
        confidence = np.full(len(pool), majority_confidence)
        n_unlabelled = np.delete(~pool.is_blank, snapshot.rows).sum()
        commonest = kind.notation.labels_in(values[:1])
        totals = dict.fromkeys(commonest, float(n_unlabelled * confidence[0]))
        return cls(kind, ~pool.is_blank, values, {CONFIDENCE: confidence}, totals)

    def error_probabilities(self, tolerance: float | None) -> Array:
        """Return the probability that each row's prediction is wrong.

        It is the model's own, times `error_factor`, which corrects for overconfidence. It is never
        0 or above 1. `tolerance` is how far off a number may be and still be right.
        """
        probabilities = self.kind.scorer.error_probabilities(self.uncertainty, tolerance)
        probabilities = probabilities.clip(_MIN_ERROR_PROBABILITY)
        return (self.error_factor * probabilities).clip(max=1)

    @cached_property
    def sureness(self) -> Array:
        """Return a number for sorting the answers, which is higher for a surer one.

        It is the confidence or, for a numeric answer, minus the width of its interval.
        """
        if CONFIDENCE in self.uncertainty:
            return self.uncertainty[CONFIDENCE]
        return self.uncertainty[LOWER] - self.uncertainty[UPPER]

    def with_labels_of_copies(self, pool: Pool, snapshot: LabelSnapshot) -> "RowAnswers":
        """Return these predictions, corrected by the labels that identical rows have.

        `pool` has the rows, and `snapshot` the labels. If all the features are embeddings, as for
        plain texts or images, a row takes its copies' commonest label, with their share that agrees
        as its confidence. Other rows keep the model's prediction, and that share only caps the
        confidence, given at least two labelled copies. Predicted numbers are left as they are.
        """
        if CONFIDENCE not in self.uncertainty:
            return self
        y = snapshot.y(self.kind)
        values = self.values.copy()
        confidence = self.uncertainty[CONFIDENCE].copy()
        for first_copy, indices in _group_labelled_copies(pool, snapshot).items():
            labels: list[Any] = y[indices].tolist()
            if pool.has_only_embeddings():
                values[first_copy] = max(reversed(labels), key=labels.count)  # Ties: the latest.
                confidence[first_copy] = 1
            share_agreeing = labels.count(values[first_copy]) / len(labels)
            if pool.has_only_embeddings() or len(labels) > 1:
                confidence[first_copy] = min(confidence[first_copy], share_agreeing)
        uncertainty = {CONFIDENCE: confidence[pool.first_copy]}
        return replace(self, values=values[pool.first_copy], uncertainty=uncertainty)

    def with_rows_replaced(
        self, rows: RowIndices, values: Array, uncertainty: dict[str, Array]
    ) -> "RowAnswers":
        """Return these answers, with other `values` and `uncertainty` at the positions `rows`.

        The result has the same expected count of each class, and an `error_factor` of 1, so its
        probabilities of a mistake are not scaled up.
        """

        def overwrite(old: Array, new: Array) -> Array:
            """Return a copy of `old` with `new` at the rows, in a dtype that can hold both."""
            merged = old.astype(np.result_type(old, new))
            merged[rows] = new
            return merged

        return RowAnswers(
            self.kind,
            overwrite(self.has_answer, np.ones(len(rows), dtype=bool)),
            overwrite(self.values, values),
            {name: overwrite(self.uncertainty[name], new) for name, new in uncertainty.items()},
            self.class_totals,
        )


def _group_labelled_copies(pool: Pool, snapshot: LabelSnapshot) -> dict[int, list[int]]:
    """Group the labelled rows that occur more than once in `pool` by which row they repeat.

    Each key is the position of the first of some identical rows. Its value lists those of them that
    are labelled, as indices into `snapshot.rows`.
    """
    n_copies = np.bincount(pool.first_copy)
    groups = defaultdict[int, list[int]](list)
    for index, first_copy in enumerate(pool.first_copy[list(snapshot.rows)].tolist()):
        if n_copies[first_copy] > 1:
            groups[first_copy].append(index)
    return groups
