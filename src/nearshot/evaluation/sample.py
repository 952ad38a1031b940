"""Labelled rows that stand for the queries, each predicted without its own label."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch

from nearshot.core.neighbours import nearest_keys
from nearshot.data.output_columns import CONFIDENCE
from nearshot.data.table import Table
from nearshot.evaluation.cross_validation import (
    OWN_METHOD,
    can_cross_validate,
    predict_held_out,
    with_known_vectors,
)
from nearshot.model.blanks import blank_rows_for_model
from nearshot.model.model import Model
from nearshot.model.prediction import Prediction, predict_in_strips, to_numpy
from nearshot.notices import collect_notices
from nearshot.targets.notation import Array

_FOLDS_OF_COPIES = 5
"""How many folds a row's copies are dealt into, so that each is predicted beside the others."""


@dataclass(frozen=True)
class PredictedSample:
    """Some rows' features, with a model's predictions for them."""

    x: Array
    """The features: (row, feature)."""
    predicted: Array
    confidence: Array
    probabilities: Array
    """The probability of each of the model's labels: (row, label)."""

    @classmethod
    def from_prediction(cls, prediction: Prediction) -> "PredictedSample":
        """Compute a lazy `Prediction`'s labels, confidences and probabilities, as NumPy arrays."""
        return cls(
            x=to_numpy(prediction.x),
            predicted=prediction.values(),
            confidence=prediction.uncertainty(0)[CONFIDENCE],
            probabilities=to_numpy(prediction.coder.probabilities(prediction.scores)),
        )

    @classmethod
    def from_tables(cls, model: Model, tables: Sequence[Table]) -> "PredictedSample":
        """Predict all the rows of these tables in order, with any messages to the user silenced."""
        strips: list[PredictedSample] = []
        with collect_notices():
            for table in tables:
                if len(table):
                    strips += predict_in_strips(model, table, cls.from_prediction)
        if not strips:  # Empty arrays still need the right widths and types.
            return cls.from_prediction(Prediction(model, model.examples.placeholder_row)).take(
                slice(0)
            )
        return cls.concatenate(strips)

    @classmethod
    def concatenate(cls, samples: Sequence["PredictedSample"]) -> "PredictedSample":
        """Return one sample with the rows of all these samples, in order."""
        return cls(
            x=np.concatenate([sample.x for sample in samples]),
            predicted=np.concatenate([sample.predicted for sample in samples]),
            confidence=np.concatenate([sample.confidence for sample in samples]),
            probabilities=np.concatenate([sample.probabilities for sample in samples]),
        )

    def take(self, rows: Array | slice) -> "PredictedSample":
        """Return a sample of just these `rows`, which are indices, a Boolean mask or a slice."""
        return PredictedSample(
            self.x[rows], self.predicted[rows], self.confidence[rows], self.probabilities[rows]
        )


def predict_examples_held_out(model: Model, indices: Array) -> tuple[Array, PredictedSample]:
    """Predict the examples at `indices` in `model.examples`, each held out with its duplicates.

    Return the indices of those that could be predicted so, and their predictions in that order.
    """
    examples = model.examples
    if not (len(indices) and can_cross_validate(model)):
        return indices[:0], PredictedSample.from_tables(model, [])
    positions = to_numpy(examples.positions)
    results = predict_held_out(model)
    results = results.take(np.isin(results.positions, positions[indices]))
    predicted_indices = positions.argsort()[results.positions]
    return predicted_indices, PredictedSample(
        x=to_numpy(examples.x)[predicted_indices],
        predicted=results.predictions[OWN_METHOD],
        confidence=results.assessment[CONFIDENCE],
        probabilities=results.stack_probabilities(examples.coder.labels.tolist()),
    )


class RandomExamples:
    """Held-out predictions for the examples of `model` that were picked at random for labelling.

    They serve as a random sample by which to judge its predictions for new rows. Each is predicted
    without its own label or its duplicates', and rows with empty features are left out. That is
    done on construction and can be slow, so one instance can serve many batches of queries.
    """

    def __init__(self, model: Model) -> None:
        self.model = model
        training_set = model.training_set
        positions = to_numpy(model.examples.positions)
        is_usable = training_set.random_sample_mask & ~blank_rows_for_model(
            model, training_set.table
        )
        indices, held_out_sample = predict_examples_held_out(
            model, np.flatnonzero(is_usable[positions])
        )
        self._held_out = held_out_sample
        """The rows' predictions, each made without the row or any of its copies."""
        self._positions = positions[indices]
        """Where each row stands in the training set."""

        groups = to_numpy(model.examples.group)[indices]
        order = np.argsort(groups, kind="stable")
        group_starts = np.searchsorted(groups[order], groups)
        self._copy_numbers = order.argsort() - group_starts
        """How many copies of each row come before it."""
        self._first_copies = order[group_starts]
        """The index of each row's first copy, which may be the row itself."""
        self._has_copies = np.isin(groups, groups[self._copy_numbers > 0])
        """Whether each row occurs more than once among these rows."""

    def select_sample_for(self, queries: PredictedSample) -> tuple[Array, PredictedSample]:
        """Return the random examples to judge `queries` by, and their held-out predictions.

        The examples come as positions in the training set. Duplicated ones need care. If the
        queries hold copies of one too, the repetition is taken to be natural, and every copy
        counts. Otherwise it is taken to be an accident, and the example counts once.
        """
        recurs = self._mask_recurring_rows(queries)
        counted_once = np.flatnonzero(~recurs & (self._copy_numbers == 0))
        sample = self._held_out.take(counted_once)
        if not recurs.any():
            return self._positions[counted_once], sample
        repeated_rows, beside_copies = self._predictions_beside_copies
        is_kept = recurs[repeated_rows]
        positions = self._positions[np.concatenate([counted_once, repeated_rows[is_kept]])]
        return positions, PredictedSample.concatenate([sample, beside_copies.take(is_kept)])

    def _mask_recurring_rows(self, queries: PredictedSample) -> Array:
        """Return a mask of the random examples that are duplicated, and occur in `queries` too.

        Duplicates need not be exact, so a query counts as one if its squared distance from the
        first copy is at most twice that of the farthest other copy.
        """
        if not (self._has_copies.any() and len(queries.x)):
            return np.zeros(len(self._has_copies), dtype=bool)
        layout = self.model.examples.layout
        x = layout.select_distance_features(self._held_out.x)
        query_x = layout.select_distance_features(queries.x)
        # At each first copy, this holds the squared distance to the farthest of its other copies.
        squared_radii = np.zeros(len(x))
        to_first_copy = np.square(x - x[self._first_copies]).sum(axis=1)
        np.maximum.at(squared_radii, self._first_copies, to_first_copy)
        to_nearest_query, _ = nearest_keys(torch.tensor(x), torch.tensor(query_x))
        has_close_query = to_nearest_query.numpy() <= 2 * squared_radii + 1e-9
        return np.asarray(self._has_copies & has_close_query[self._first_copies])

    @cached_property
    def _predictions_beside_copies(self) -> tuple[Array, PredictedSample]:
        """Predict each duplicated example with other duplicates left in, as a new copy would be.

        The duplicates of a row are dealt into folds, and one fold is held out at a time. Return the
        indices of those examples, and their predictions in that order.
        """
        folds = np.where(self._has_copies, self._copy_numbers % _FOLDS_OF_COPIES, -1)
        rows_by_fold = [np.flatnonzero(folds == fold) for fold in range(folds.max() + 1)]
        samples = [self._predict_from_other_examples(rows) for rows in rows_by_fold]
        return np.concatenate(rows_by_fold), PredictedSample.concatenate(samples)

    def _predict_from_other_examples(self, rows: Array) -> PredictedSample:
        """Predict some of the randomly picked examples from all the model's other examples.

        `rows` holds their indices among the randomly picked ones.
        """
        model = self.model
        training_set = model.training_set
        positions = self._positions[rows]
        others = training_set.take(np.delete(np.arange(len(training_set.y)), positions))
        with collect_notices():
            reduced_model = model.with_examples_replaced(model.options, others, training_set.y)
        reduced_model = with_known_vectors(reduced_model, training_set.vectors)
        sample = PredictedSample.from_tables(reduced_model, [training_set.table.take(positions)])

        # The result must have the whole model's features and labels, to join its other rows.
        known_labels = reduced_model.examples.coder.labels.tolist()
        probabilities = np.zeros((len(rows), self._held_out.probabilities.shape[1]))
        probabilities[:, np.isin(model.examples.coder.labels, known_labels)] = sample.probabilities
        return replace(sample, x=self._held_out.x[rows], probabilities=probabilities)
