"""Ordering a pool's rows by how likely they are to have the class that a search is for."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch

from nearshot.labelling.row_keys import RowIndices, shuffle_rows
from nearshot.labelling.teaching.pool import Pool
from nearshot.labelling.teaching.pool_predictions import score_sought_class
from nearshot.labelling.teaching.teacher import Teacher
from nearshot.targets.notation import Array

_N_RESCORED = 32
"""Before each offer, this many further rows from the top are scored by the newest model."""
_SHUFFLE_SALT = 3


def shuffle_pool(pool: Pool) -> RowIndices:
    """Return the positions of all the rows that are not blank, in a seeded random order."""
    rows = np.flatnonzero(~pool.is_blank)
    return shuffle_rows(pool.keys, rows, pool.options.seed, _SHUFFLE_SALT)


@dataclass(frozen=True)
class RowRanking:
    """The rows of a pool that are not blank, the likeliest first, as of the latest predictions."""

    rows: RowIndices
    is_complete: bool
    """False while some rows have no score, as they are not encoded yet. Those come last."""

    @classmethod
    def from_scores(cls, shuffled: RowIndices, scores: Array | None) -> Self:
        """Sort the `shuffled` rows by `scores`, which has one for each row of the pool, or NaN.

        Ties stay in their random order, and so do all the rows if there are no scores.
        """
        if scores is None:
            return cls(shuffled, is_complete=True)
        order = np.argsort(-scores[shuffled], kind="stable")
        return cls(shuffled[order], is_complete=not np.isnan(scores[shuffled]).any())

    @torch.no_grad()
    def pick(self, n: int, is_allowed: Array, teacher: Teacher | None) -> list[int]:
        """Return the likeliest `n` of the rows in the mask `is_allowed`, the likeliest first.

        With a `teacher`, the rows at the top are scored again by its newest model, so that the very
        last label counts. The caller holds the job's lock.
        """
        candidates = self.rows[is_allowed[self.rows]][: n + _N_RESCORED]
        current = teacher.current_model() if teacher else None
        latest = teacher.current_predictions() if teacher else None
        if teacher and current and latest and latest.model is not current.model:
            is_encoded = latest.answers.has_answer[candidates]
            scored = candidates[is_encoded]
            if len(scored):
                pool = teacher.pool
                scores = score_sought_class(pool, pool.predict(current.model, scored))
                candidates[is_encoded] = scored[np.argsort(-scores, kind="stable")]
        return list(candidates[:n].tolist())
