"""How far confirmed answers have made the model too sure of the rows that are left.

In review, a person sees the model's answers, and confirms or corrects those that they choose.
Confirming right answers removes no mistake. But it takes the right rows away from the wrong ones,
and teaches the model its own answers, so the model expects far fewer mistakes than before.
"""

from itertools import compress

import numpy as np
import torch
from numpy.typing import NDArray

from nearshot.core.cores import one_thread
from nearshot.labelling.picks import CONFIRMED, CORRECTED
from nearshot.labelling.row_keys import RowIndices
from nearshot.labelling.teaching.live_model import LiveModel
from nearshot.labelling.teaching.pool import Pool
from nearshot.labelling.teaching.pool_predictions import PoolPredictions
from nearshot.model.model import Model
from nearshot.targets.coder import INTERVAL_LEVEL
from nearshot.targets.notation import Array

_MIN_LABELS = 10
"""The fewest confirmations, and the fewest labels from outside review, to estimate the bias from.

Fewer confirmations do no harm, and fewer other labels say too little.
"""
_MAX_SAMPLE_ROWS = 500
_FIXED_POINT_STEPS = 10


class ConfirmationBias:
    """An estimator of how many more mistakes a pool holds than the model expects, after review.

    In review, a person sees predictions for the rows of `pool`, and confirms or corrects some.
    Confirming only right ones makes the model too sure of the rest. This judges that by a second
    model, which has seen no row that was confirmed or corrected.
    """

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._unbiased_model = LiveModel(pool)

    @torch.no_grad()
    @one_thread()
    def estimate_error_factor(
        self,
        predictions: PoolPredictions,
        is_unlabelled: NDArray[np.bool_],
        tolerance: float | None,
    ) -> float:
        """Return the factor by which to multiply the unlabelled rows' probabilities of a mistake.

        A person who reviews `predictions` and confirms only right ones makes the model too sure of
        the rest, and the factor corrects for that. It is 1 if they corrected at least as many
        predictions as were expected to be wrong, or if there are fewer than ten confirmations or
        ten labels from outside review. `is_unlabelled` is a mask of all the rows, and `tolerance`
        is how far off a number may be and still be right.
        """
        snapshot = predictions.snapshot
        picks = [entry.picked for entry in snapshot.entries]
        is_unreviewed = np.array([pick not in (CONFIRMED, CORRECTED) for pick in picks], dtype=bool)
        unlabelled_rows = np.flatnonzero(is_unlabelled & predictions.answers.has_answer)
        has_enough_labels = min(picks.count(CONFIRMED), is_unreviewed.sum()) >= _MIN_LABELS
        if not has_enough_labels or not len(unlabelled_rows):
            return 1.0
        unreviewed = snapshot._replace(
            rows=tuple(compress(snapshot.rows, is_unreviewed)),
            entries=tuple(compress(snapshot.entries, is_unreviewed)),
        )
        unbiased = self._unbiased_model.retune(unreviewed)
        if unbiased is None:
            return 1.0

        # Mistakes that were expected among the reviewed rows, and not corrected there, are taken to
        # lie among the rows that are left. Their share of those expected measures how selective the
        # review was, and so how far to move from the model's count towards the unbiased one.
        reviewed_rows = np.array(snapshot.rows)[~is_unreviewed]
        expected_in_reviewed = self._expected_mistakes(unbiased.model, reviewed_rows, tolerance)
        uncorrected = expected_in_reviewed - picks.count(CORRECTED)
        if uncorrected <= 0:
            return 1.0
        expected_in_rest = self._expected_mistakes(unbiased.model, unlabelled_rows, tolerance)
        unbiased_total = expected_in_rest + uncorrected
        probabilities = predictions.answers.error_probabilities(tolerance)[unlabelled_rows]
        model_total = probabilities.sum()
        selectivity = uncorrected / expected_in_reviewed
        overlooked = selectivity * max(0.0, unbiased_total - model_total)
        return _solve_for_factor(probabilities, total=model_total + overlooked)

    def _expected_mistakes(self, model: Model, rows: RowIndices, tolerance: float | None) -> float:
        """Return the number of mistakes that a model expects in these rows, going by a sample.

        `tolerance` is how far off a predicted number may be and still be right.
        """
        sample = np.random.default_rng(0).permutation(rows)[:_MAX_SAMPLE_ROWS]
        uncertainty = self._pool.predict(model, sample).uncertainty(INTERVAL_LEVEL)
        probabilities = model.options.kind.scorer.error_probabilities(uncertainty, tolerance)
        return float(probabilities.mean()) * len(rows)


def _solve_for_factor(probabilities: Array, total: float) -> float:
    """Return the factor that makes these probabilities, each capped at 1, sum to about `total`."""
    factor = 1.0
    for _ in range(_FIXED_POINT_STEPS):
        factor *= total / (factor * probabilities).clip(max=1).sum()
    return float(factor)
