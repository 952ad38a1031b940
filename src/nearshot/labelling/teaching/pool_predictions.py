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
    OutOfFold,
    can_cross_validate,
    predict_held_out,
)
from nearshot.evaluation.suspects import find_suspects, mask_judged_rows
from nearshot.labelling.row_keys import RowIndices
from nearshot.labelling.storage.label_store import LabelSnapshot
from nearshot.labelling.teaching.pool import Pool
from nearshot.labelling.teaching.row_answers import RowAnswers
from nearshot.model.model import Model
from nearshot.model.prediction import Prediction, to_numpy
from nearshot.targets.coder import INTERVAL_LEVEL
from nearshot.targets.notation import Array

_ROWS_PER_BATCH = 500


@dataclass(frozen=True)
class PoolPredictions:
    """A model of some labels, with its answers for the pool's rows that have been encoded."""

    snapshot: LabelSnapshot
    """The labels that the model learned from."""
    model: Model
    answers: RowAnswers
    margins: Array
    """How far each row of the pool is from another answer. It means nothing for a row with none."""
    sought_scores: Array | None = None
    """In a search, how strongly each row looks like the sought class, or NaN with no answer."""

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
        sought_batches = []
        uncertainty_batches = defaultdict[str, list[Array]](list)
        for batch in np.array_split(rows, math.ceil(len(rows) / _ROWS_PER_BATCH)):
            prediction = pool.predict(model, batch)
            probabilities = to_numpy(coder.probabilities(prediction.scores))
            expected_counts += n_unlabelled_copies[batch] @ probabilities
            value_batches.append(prediction.values())
            margin_batches.append(prediction.margins())
            if pool.sought is not None:
                sought_batches.append(score_sought_class(pool, prediction))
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
        answers = answers.with_labels_of_copies(pool, snapshot)
        sought_scores = None
        if sought_batches:
            sought_scores = np.where(is_predicted, np.concatenate(sought_batches)[indices], np.nan)
        return cls(snapshot, model, answers, margins, sought_scores)


def score_sought_class(pool: Pool, prediction: Prediction) -> Array:
    """Return each predicted row's raw output for the class that the pool is searched for.

    Calibration is left out, since it would flatten the ranking while few rows are found.
    """
    index = prediction.coder.labels.tolist().index(pool.sought)
    return to_numpy(prediction.outputs[:, index].double())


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
        """Return a mask of the cross-validated rows whose labels can be judged right or wrong."""
        return mask_judged_rows(self.out_of_fold) if self.out_of_fold else np.zeros(0, dtype=bool)

    @cached_property
    def suspects(self) -> dict[int, object]:
        """Return a label to suggest for each row that looks mislabelled, the likeliest row first.

        The keys are positions in the pool, and the labels are as JSON has them.
        """
        if self.out_of_fold is None:
            return {}
        order, suggested = find_suspects(self.out_of_fold)
        entries = self.out_of_fold.scorer.coder.notation.to_json(suggested)
        return dict(zip(self.rows[order].tolist(), entries, strict=True))


def _index_by_first_copy(pool: Pool, rows: RowIndices) -> RowIndices:
    """Return, for each row of `pool`, the index in `rows` of the row that stands for it, or −1.

    Identical rows are all stood for by the first of them, and `rows` holds positions of such first
    rows.
    """
    indices = np.full(len(pool), -1)
    indices[rows] = np.arange(len(rows))
    return indices[pool.first_copy]
