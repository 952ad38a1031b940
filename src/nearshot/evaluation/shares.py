"""Each label's share of some rows, corrected by the model's mistakes on a random sample."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from nearshot.data.cells import format_cell
from nearshot.data.matching import assign_row_ids
from nearshot.data.table import Table
from nearshot.errors import InputError
from nearshot.evaluation import audit_notices as notices
from nearshot.evaluation.audit import Audit
from nearshot.evaluation.promises import estimate_corrected_shares
from nearshot.evaluation.sample import PredictedSample, predict_examples_held_out
from nearshot.evaluation.sample_bias import MIN_SAMPLE_ROWS
from nearshot.model.blanks import blank_rows_for_model
from nearshot.model.model import Model
from nearshot.model.prediction import to_numpy
from nearshot.notices import notify
from nearshot.targets.notation import Array


class KnownLabels(NamedTuple):
    """Rows whose labels are known, among those that shares are taken of."""

    features: Table
    y: Array
    is_chosen: Array
    """Whether each was singled out from the rows that the sample stands for, as a correction is."""
    positions: Array
    """Where each stands in its chunk of all the rows."""


class Shares(NamedTuple):
    """Each label's share of one set of rows. Every array has an item for each label."""

    n_rows: int
    n_random: int
    """How many labelled random rows the shares are corrected by."""
    estimates: Array
    lower: Array
    upper: Array
    has_intervals: bool
    """Whether `lower` and `upper` rest on random rows, or on a label in every row."""

    def to_frame(self, labels: list[Any]) -> pl.DataFrame:
        """Return a row for each of the `labels`, with its "share", "lower" and "upper"."""
        columns = {"share": self.estimates, "lower": self.lower, "upper": self.upper}
        return pl.DataFrame({"label": pl.Series(labels, strict=False), **columns})


class ShareEstimator:
    """The shares of some predicted rows and some labelled rows together, or of a part of them.

    People correct the predictions that are wrong. Counting those rows by their labels, and then
    correcting the rest by the sample, would mend each mistake twice. So a row that was singled out
    counts by its held-out probabilities, and its label only bounds the shares.

    Parameters
    ----------
    audit
        The random sample. It is not used if it has under ten rows, or is visibly not random.
    level
        How often an interval should hold the true share.
    known
        The labelled rows, in chunks. Blank ones do not count.
    """

    def __init__(self, audit: Audit, level: float, known: Sequence[KnownLabels] = ()) -> None:
        self._audit = audit
        self._level = level
        self._known = known
        model = audit.model
        coder = model.examples.coder
        no_rows = np.zeros(0, dtype=bool)
        known_y = np.concatenate([audit.truth[:0], *(coder.match_label_types(k.y) for k in known)])
        is_blank = [blank_rows_for_model(model, rows.features) for rows in known]
        self._is_counted = ~np.concatenate([no_rows, *is_blank])
        self._is_chosen = np.concatenate([no_rows, *(rows.is_chosen for rows in known)])

        # A label that the model has never seen still has its share.
        given = coder.notation.labels_in(audit.truth)
        given |= coder.notation.labels_in(known_y[self._is_counted])
        model_labels = coder.labels.tolist()
        self.labels: list[Any] = model_labels + sorted(given - set(model_labels), key=format_cell)
        self.known_memberships = coder.notation.memberships(known_y, self.labels)
        """Which labels each labelled row has: (row, label)."""
        self._truth = coder.notation.memberships(audit.truth, self.labels)
        self._is_sample_usable = not audit.objection and len(audit.truth) >= MIN_SAMPLE_ROWS

        has_example = coder.notation.memberships(model.training_set.y, self.labels).any(axis=0)
        is_checked = self.known_memberships[self._is_counted & self._is_chosen].any(axis=0)
        self._is_absent = ~(has_example | self._truth.any(axis=0) | is_checked)

    def estimate_whole(self, total: Array, n_predicted: int) -> Shares:
        """Estimate the shares of all the rows, and tell the user what they rest on.

        The arguments are as for `estimate_part`. Raise an `InputError` if there are no rows.
        """
        if not (n_predicted or self._is_counted.any()):
            raise InputError("There are no rows to take shares of.")
        if n_predicted:
            self._report_basis()
        everything = np.ones_like(self._is_counted)
        return self.estimate_part(total, n_predicted, everything, np.ones(len(self._truth), bool))

    def estimate_part(
        self, total: Array, n_predicted: int, in_known: Array, in_sample: Array
    ) -> Shares:
        """Estimate the shares of a part of the rows. With none predicted, the labels are counted.

        Parameters
        ----------
        total : array of shape (label,)
            The sum of the part's predicted rows' probabilities, for each of the model's labels.
        n_predicted : int
            The number of those rows.
        in_known, in_sample : Boolean arrays
            Which of the labelled rows, and which rows of the random sample, are in the part.
        """
        in_known = in_known & self._is_counted
        in_sample = in_sample & self._is_sample_usable
        n_rows = n_predicted + int(in_known.sum())
        n_random = int(in_sample.sum())
        is_estimated = in_known & self._is_chosen & bool(n_predicted)

        # `counts` has three rows: the estimates, their lower ends and their upper ends.
        exact_counts = self.known_memberships[in_known & ~is_estimated].sum(axis=0)
        counts = np.tile(exact_counts, (3, 1)).astype(float)
        if n_predicted:
            n_estimated = n_predicted + int(is_estimated.sum())
            total = self._pad(total)
            if is_estimated.any():
                total = total + self.known_probabilities[is_estimated].sum(axis=0)
            checked = self.known_memberships[is_estimated]
            counts += n_estimated * self._correct(
                total / n_estimated, n_estimated, in_sample, checked
            )
        estimates, lower, upper = counts / max(1, n_rows)
        return Shares(n_rows, n_random, estimates, lower, upper, bool(n_random or not n_predicted))

    @cached_property
    def known_probabilities(self) -> Array:
        """Return each labelled row's probabilities, made without its own label: (row, label)."""
        chunks = [_predict_without_labels(self._audit.model, rows.features) for rows in self._known]
        return np.vstack([np.zeros((0, len(self.labels))), *map(self._pad, chunks)])

    def _pad(self, probabilities: Array) -> Array:
        """Return the model's `probabilities`, with zeros for the labels that it has never seen."""
        padded = np.zeros((*probabilities.shape[:-1], len(self.labels)))
        padded[..., : probabilities.shape[-1]] = probabilities
        return padded

    def _correct(self, means: Array, n_rows: int, in_sample: Array, checked: Array) -> Array:
        """Correct the model's mean probabilities over `n_rows` rows, by a part of the sample.

        `checked` says which labels some of the rows are known to have: (row, label). Return the
        shares, and the lower and upper ends of their intervals: (3, label).
        """
        probabilities = self._pad(self._audit.sample.probabilities[in_sample])
        estimates = np.array(
            estimate_corrected_shares(
                means, n_rows, probabilities, self._truth[in_sample], self._level, checked
            )
        )
        # The user expects a class that they named. If no label shows it, the labelled rows may not
        # be random, so its interval is made as wide as can be.
        estimates[1, self._is_absent] = 0
        estimates[2, self._is_absent] = 1 - len(checked) / n_rows
        return estimates

    def _report_basis(self) -> None:
        """Tell the user whether the shares are corrected for the model's mistakes, or why not."""
        audit = self._audit
        if audit.objection:
            notify(notices.SharesUnfounded(audit.objection.why, audit.objection.remedy))
        elif self._is_sample_usable:
            notify(notices.SharesCorrected(len(audit.truth)))
        else:
            notify(notices.SharesUncorrected())
        if audit.n_not_random > len(audit.truth):
            notify(notices.LeftOutOfSample(audit.n_not_random))
        if self._is_sample_usable and self._is_absent.any():
            notify(notices.SharesUnknown([self.labels[i] for i in np.flatnonzero(self._is_absent)]))


def _predict_without_labels(model: Model, table: Table) -> Array:
    """Return the probabilities of a table's rows, made without their own labels: (row, label).

    A row that is one of the model's examples gets its held-out prediction or, if it has none, the
    mean of the others'. A new row is predicted in the usual way, as are all the rows if none can be
    held out.
    """
    _, row_ids = assign_row_ids(model.training_set.table, table)
    is_example = row_ids < len(model.examples)
    indices = to_numpy(model.examples.positions).argsort()[row_ids[is_example]]
    held_out_indices, held_out = predict_examples_held_out(model, indices)

    probabilities = np.zeros((len(table), held_out.probabilities.shape[1]))
    new_rows = np.arange(len(table))
    if len(held_out_indices):
        by_example = np.tile(held_out.probabilities.mean(axis=0), (len(model.examples), 1))
        by_example[held_out_indices] = held_out.probabilities
        probabilities[is_example] = by_example[indices]
        new_rows = np.flatnonzero(~is_example)
    probabilities[new_rows] = PredictedSample.from_tables(
        model, [table.take(new_rows)]
    ).probabilities
    return probabilities
