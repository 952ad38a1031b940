"""The rows of a job as they would be handed over: each with its label, or else its prediction."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from nearshot.data.output_columns import SEARCH_RANK, WAS_READ
from nearshot.labelling.job import Job
from nearshot.labelling.teaching.row_answers import RowAnswers
from nearshot.targets.notation import Array


@dataclass(frozen=True)
class FinishedRows:
    """The value that each row has in the finished file, and where that value comes from."""

    values: Array
    """The labels, and then the predictions of the unlabelled rows."""
    value_indices: Array
    """For each row, its index in `values`. A row with no value has the index after the last."""
    is_given: Array
    """Whether each row has a label."""
    is_predicted: Array
    answers: RowAnswers | None
    """The predictions for all the rows, with their uncertainty, if any are used."""
    order: Array | None = None
    """The rows in the order of a search's results, or None if the job is no search."""

    @classmethod
    def from_job(cls, job: Job, *, with_predictions: bool = True) -> Self:
        """Collect a job's labels and, if `with_predictions`, its predictions for the other rows.

        The result's `values` holds the labels and then the predictions, and `value_indices` gives
        each row's index there. A blank row gets no prediction. The caller holds the job's lock.
        """
        snapshot = job.store.snapshot()
        n_rows = len(job.pool)
        labelled_rows = np.array(snapshot.rows, dtype=np.int64)
        values = snapshot.y(job.store.kind)
        is_given = np.isin(np.arange(n_rows), labelled_rows)

        answers = job.goal.answers() if with_predictions else None
        is_predicted = np.zeros_like(is_given)
        if answers:
            is_predicted = answers.has_answer & ~is_given
            values = np.concatenate([values, answers.values[is_predicted]])

        rows_with_values = np.concatenate([labelled_rows, np.flatnonzero(is_predicted)])
        value_indices = np.full(n_rows, len(values))
        value_indices[rows_with_values] = np.arange(len(values))
        return cls(values, value_indices, is_given, is_predicted, answers, job.goal.order_rows())

    def build_search_columns(self) -> pl.DataFrame:
        """Return each row's rank in a search, from 1, and whether it was read."""
        assert self.order is not None
        return pl.DataFrame({SEARCH_RANK: np.argsort(self.order) + 1, WAS_READ: self.is_given})

    def spread_over_rows(self, column: pl.Series) -> pl.Series:
        """Rearrange a `column` that is aligned with `self.values` into a cell for each input row.

        `self.values` holds the labels and then the predictions. A row that has neither gets a null.
        """
        return column.extend_constant(None, 1)[self.value_indices]
