"""One model's answers for the rows of a pool, and its held-out answers for the labelled ones."""

import math
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray

from nearshot.errors import InputError
from nearshot.evaluation.cross_validation import (
    OWN_METHOD,
    OutOfFold,
    can_cross_validate,
    predict_held_out,
)
from nearshot.labelling.row_keys import RowIndices
from nearshot.labelling.storage.label_store import LabelSnapshot
from nearshot.labelling.teaching.pool import Pool
from nearshot.labelling.teaching.row_answers import RowAnswers
from nearshot.model.model import Model
from nearshot.model.prediction import to_numpy
from nearshot.targets.coder import INTERVAL_LEVEL
from nearshot.targets.notation import Array

_ROWS_PER_BATCH = 500
_MIN_EXAMPLES_TO_JUDGE = 4
"""A label can look wrong only if its class has at least this many examples, its own included."""


@dataclass(frozen=True)
class PoolPredictions:
    """A model of some labels, with its answers for the pool's rows that have been encoded."""

    snapshot: LabelSnapshot
    """The labels that the model learned from."""
    model: Model
    answers: RowAnswers
    margins: Array
    """How far each row of the pool is from another answer. It means nothing for a row with none."""

    @classmethod
    @torch.no_grad()
    def compute(
        cls, pool: Pool, snapshot: LabelSnapshot, model: Model, rows: RowIndices
    ) -> "PoolPredictions":
        """Predict some rows of `pool` with a `model` that learned from the labels in `snapshot`.

        `rows` has the position of the first of each set of identical rows to predict. The others in
        the set get the same prediction. The result has an answer and a margin for every row of the
        pool, and `answers.has_answer` marks those that were predicted. Labels of identical rows may
        overrule an answer, or cap its confidence.
        """
        is_unlabelled = ~np.isin(np.arange(len(pool)), snapshot.rows)
        n_unlabelled_copies = np.bincount(pool.first_copy[is_unlabelled], minlength=len(pool))
        coder = model.examples.coder
        expected_counts = 0
        value_batches = []
        margin_batches = []
        uncertainty_batches = defaultdict[str, list[Array]](list)
        for batch in np.array_split(rows, math.ceil(len(rows) / _ROWS_PER_BATCH)):
            prediction = pool.predict(model, batch)
            probabilities = to_numpy(coder.probabilities(prediction.scores))
            expected_counts += n_unlabelled_copies[batch] @ probabilities
            value_batches.append(prediction.values())
            margin_batches.append(prediction.margins())
            for name, column in prediction.uncertainty(INTERVAL_LEVEL).items():
                uncertainty_batches[name].append(column)

        indices = _index_by_first_copy(pool, rows)
        is_predicted = indices >= 0
        values = np.concatenate(value_batches)[indices]
        margins = np.concatenate(margin_batches)[indices]
        uncertainty = {
            name: np.concatenate(batches)[indices] for name, batches in uncertainty_batches.items()
        }
        totals = dict(zip(coder.labels.tolist(), np.asarray(expected_counts).tolist(), strict=True))
        answers = RowAnswers(model.options.kind, is_predicted, values, uncertainty, totals)
        return cls(snapshot, model, answers.with_labels_of_copies(pool, snapshot), margins)


@dataclass(frozen=True)
class HeldOutAnswers:
    """A model's answers for the labelled rows, each made without the row's own label.

    They show which labels are probably wrong.
    """

    predictions: PoolPredictions
    """The predictions whose model and labels these answers come from."""
    rows: RowIndices
    """The pool positions of the labelled rows that could be held out."""
    out_of_fold: OutOfFold | None
    """The answers for those rows, or None if the model has too few examples to hold any out."""

    @classmethod
    def compute(cls, predictions: PoolPredictions) -> "HeldOutAnswers":
        """Cross-validate the model behind `predictions`: predict each example without its label.

        The result holds no rows if there are too few examples for that.
        """
        if not can_cross_validate(predictions.model):
            return cls(predictions, np.arange(0), None)
        try:
            out_of_fold = predict_held_out(predictions.model)
        except InputError:  # Some fold is left with nothing to learn.
            return cls(predictions, np.arange(0), None)
        rows = np.array(predictions.snapshot.rows)[out_of_fold.positions]
        return cls(predictions, rows, out_of_fold)

    @cached_property
    def is_judged(self) -> NDArray[np.bool_]:
        """Return a mask of the cross-validated rows whose labels can be judged right or wrong.

        A row's class must have at least four examples among them.
        """
        if self.out_of_fold is None:
            return np.zeros(0, dtype=bool)
        coder = self.out_of_fold.scorer.coder
        y = torch.tensor(coder.encode(self.out_of_fold.truth))
        strata = to_numpy(coder.strata(y))
        return np.bincount(strata)[strata] >= _MIN_EXAMPLES_TO_JUDGE

    @cached_property
    def suspects(self) -> dict[int, object]:
        """Return a label to suggest for each row that looks mislabelled, the likeliest row first.

        The keys are positions in the pool, and the labels are as JSON has them.
        """
        out_of_fold = self.out_of_fold
        if out_of_fold is None:
            return {}
        scorer = out_of_fold.scorer
        suspicion = out_of_fold.assessment["suspicion"]
        alternatives = out_of_fold.assessment.get("rival")
        if alternatives is None:
            alternatives = out_of_fold.predictions[OWN_METHOD]
        is_disputed = self.is_judged & (alternatives != out_of_fold.truth)
        is_suspect = is_disputed & (suspicion > scorer.suspicion_threshold)
        order = np.argsort(-suspicion, kind="stable")
        order = order[is_suspect[order]]
        suggested = scorer.coder.notation.to_json(alternatives[order])
        return dict(zip(self.rows[order].tolist(), suggested, strict=True))


def _index_by_first_copy(pool: Pool, rows: RowIndices) -> RowIndices:
    """Return, for each row of `pool`, the index in `rows` of the row that stands for it, or −1.

    Identical rows are all stood for by the first of them, and `rows` holds positions of such first
    rows.
    """
    indices = np.full(len(pool), -1)
    indices[rows] = np.arange(len(rows))
    return indices[pool.first_copy]
