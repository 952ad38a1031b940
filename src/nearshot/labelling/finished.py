"""The rows of a job as they would be handed over: each with its label, or else its answer."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from nearshot.labelling.job import Job
from nearshot.labelling.teaching.row_answers import RowAnswers
from nearshot.targets.notation import Array


@dataclass(frozen=True)
class Finished:
    values: Array
    """The labels, then any answers."""
    places: Array
    """Each row's place among the values. A row with neither has the place after the last."""
    is_given: Array
    is_predicted: Array
    answers: RowAnswers | None

    @classmethod
    def of(cls, job: Job, with_answers: bool = True) -> "Finished":
        """Take them from a job whose lock is held. A blank row gets no answer."""
        lesson, answers = job.store.snapshot(), job.goal.answers() if with_answers else None
        rows, values = np.array(lesson.rows, dtype=np.int64), lesson.y(job.store.kind)
        is_given = np.isin(np.arange(len(job.pool)), rows)
        is_predicted = answers.is_known & ~is_given if answers else np.zeros_like(is_given)
        if answers:
            values = np.concatenate([values, answers.values[is_predicted]])
        places = np.full(len(job.pool), len(values))
        places[np.concatenate([rows, np.flatnonzero(is_predicted)])] = np.arange(len(values))
        return cls(values, places, is_given, is_predicted, answers)

    def spread(self, values: pl.Series) -> pl.Series:
        """Put the `values`, in some other form, each on its row."""
        return values.extend_constant(None, 1)[self.places]
