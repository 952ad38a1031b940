"""How far confirmed guesses have made the model too sure of the rows that are left.

Confirming right guesses removes no mistake. But it takes the right rows away from the wrong ones,
and teaches the model its own answers, so the model expects far fewer mistakes than before.
"""

from itertools import compress

import numpy as np
import torch

from nearshot.core.cores import one_thread
from nearshot.labelling.picks import CONFIRMED, CORRECTED
from nearshot.labelling.row_keys import Rows
from nearshot.labelling.teaching.live_model import LiveModel
from nearshot.labelling.teaching.pool import Pool
from nearshot.labelling.teaching.pool_predictions import PoolPredictions
from nearshot.model.model import Model
from nearshot.targets.coder import INTERVAL_LEVEL
from nearshot.targets.notation import Array

_FEWEST_LABELS = 10
"""Of each kind. Fewer confirmations do no harm, and fewer other labels say too little."""
_MOST_ANSWERED = 500
_STEPS = 10


class Confirmations:
    """It judges by a second model, which has seen no row that was confirmed or corrected."""

    def __init__(self, pool: Pool) -> None:
        self._pool, self._unreviewed = pool, LiveModel(pool)

    @torch.no_grad()
    @one_thread()
    def doubt_factor(
        self, guesses: PoolPredictions, is_open: Array, tolerance: float | None
    ) -> float:
        """Return the number by which the open rows' chances of a mistake must be multiplied.

        It is 1 if the person corrected as many guesses as were expected to be wrong, since they
        then did not pick out the right ones.
        """
        lesson = guesses.lesson
        picks = [entry.picked for entry in lesson.entries]
        is_other = np.array([pick not in (CONFIRMED, CORRECTED) for pick in picks], dtype=bool)
        open_rows = np.flatnonzero(is_open & guesses.answers.is_known)
        if min(picks.count(CONFIRMED), is_other.sum()) < _FEWEST_LABELS or not len(open_rows):
            return 1.0
        rows = tuple(compress(lesson.rows, is_other))
        entries = tuple(compress(lesson.entries, is_other))
        taught = self._unreviewed.retune(lesson._replace(rows=rows, entries=entries))
        if taught is None:
            return 1.0

        reviewed_rows = np.array(lesson.rows)[~is_other]
        among_reviewed = self._expected_mistakes(taught.model, reviewed_rows, tolerance)
        uncorrected = among_reviewed - picks.count(CORRECTED)
        if uncorrected <= 0:
            return 1.0
        left = self._expected_mistakes(taught.model, open_rows, tolerance) + uncorrected
        doubts = guesses.answers.doubts(tolerance)[open_rows]
        missing = uncorrected / among_reviewed * max(0.0, left - doubts.sum())
        return _factor_to_reach(doubts, doubts.sum() + missing)

    def _expected_mistakes(self, model: Model, rows: Rows, tolerance: float | None) -> float:
        """Return the mistakes that a model expects in these rows, going by a sample of them."""
        sample = np.random.default_rng(0).permutation(rows)[:_MOST_ANSWERED]
        uncertainty = self._pool.predict(model, sample).uncertainty(INTERVAL_LEVEL)
        return float(
            model.options.kind.scorer.error_probabilities(uncertainty, tolerance).mean()
        ) * len(rows)


def _factor_to_reach(doubts: Array, total: float) -> float:
    """Return the factor at which these chances, each at most 1, add up to about the total."""
    factor = 1.0
    for _ in range(_STEPS):
        factor *= total / (factor * doubts).clip(max=1).sum()
    return float(factor)
