"""What a job can say of the whole input: each class's share, and a labelled random sample."""

from typing import NamedTuple

import numpy as np

from nearshot.evaluation.shares import Shares
from nearshot.labelling.job import Job
from nearshot.labelling.picks import AT_RANDOM, CONFIRMED, SKIPPED_AT_RANDOM
from nearshot.labelling.row_keys import RowIndices
from nearshot.labelling.storage.label_store import LabelStore
from nearshot.targets.notation import Array

_NEGLIGIBLE_SHARE = 0.02
"""The share of rows that may be missing from a sample, or from its population, without harm."""


class ShareEstimate(NamedTuple):
    """The estimated share of the rows that have one class."""

    estimate: float
    interval: tuple[float, float] | None
    """None until random rows have corrected the estimate, and for a class that no label has."""


def estimate_class_shares(job: Job) -> dict[str, ShareEstimate]:
    """Estimate each class's share of the rows that are not blank, by the class's name.

    Each value is an estimate with its interval, or None for that. The shares are exact once every
    row has a label. Until then they come from the predictions, corrected by the goal's random rows
    once none of those waits for a label. The result is empty if there is nothing to go by. The
    caller holds the job's lock.
    """
    classes = list(job.store.classes)
    has_labels = bool(job.store.snapshot().rows)
    if not (classes and has_labels):
        return {}
    is_included = ~job.pool.is_blank
    n_labelled = _count_labelled(job, is_included)
    shares = _estimate_from_labels(job, is_included, n_labelled)
    if shares is None:
        return _estimate_shares_from_model(job, classes, n_labelled)
    is_bounded = (n_labelled > 0) | (not job.goal.row_status().n_open)
    intervals = zip(shares.lower.tolist(), shares.upper.tolist(), strict=True)
    return {
        name: ShareEstimate(float(shares.estimates[i]), interval if is_bounded[i] else None)
        for i, (name, interval) in enumerate(zip(classes, intervals, strict=True))
    }


def estimate_shares_within(job: Job, is_included: Array) -> Shares:
    """Estimate each class's share of the rows in a mask, none of which is blank.

    They are corrected only by the random rows among them. With none, the predictions are simply
    counted, and there are no intervals. The caller holds the job's lock.
    """
    n_labelled = _count_labelled(job, is_included)
    shares = _estimate_from_labels(job, is_included, n_labelled)
    if shares and shares.has_intervals:
        return shares
    counts = n_labelled
    answers = job.goal.answers()
    if answers:
        values = answers.values[is_included & job.goal.row_status().is_open & answers.has_answer]
        counts = counts + job.store.kind.notation.memberships(values, list(job.store.classes)).sum(
            axis=0
        )
    n_rows = int(is_included.sum())
    return Shares(n_rows, 0, counts / n_rows, np.zeros(len(counts)), np.ones(len(counts)), False)


def _count_labelled(job: Job, is_included: Array) -> Array:
    """Return how many of the rows in a mask are labelled with each class."""
    kind = job.store.kind
    snapshot = job.store.snapshot()
    memberships = kind.notation.memberships(snapshot.y(kind), list(job.store.classes))
    return np.asarray(memberships[is_included[list(snapshot.rows)]].sum(axis=0))


def _estimate_from_labels(job: Job, is_included: Array, n_labelled: Array) -> Shares | None:
    """Return the shares of the rows in a mask, from all their labels or from the random ones.

    `n_labelled` counts their labels of each class. The result is None if some have no label, and
    the goal has no random rows to go by.
    """
    n_rows = int(is_included.sum())
    n_open = int((job.goal.row_status().is_open & is_included).sum())
    if not n_open:
        exact = n_labelled / max(1, n_rows)
        return Shares(n_rows, 0, exact, exact, exact, True)
    notation, classes = job.store.kind.notation, list(job.store.classes)
    counts = job.goal.estimate_counts(
        lambda _, values: notation.memberships(values, classes), n_labelled, is_included
    )
    if counts is None:
        return None
    checked = job.goal.checked_rows()
    n_random = int(is_included[checked.rows[checked.rows >= 0]].sum()) if checked else 0
    estimates, lower, upper = counts.clip(n_labelled, n_labelled + n_open) / n_rows
    return Shares(n_rows, n_random, estimates, lower, upper, n_random > 0)


def _estimate_shares_from_model(
    job: Job, classes: list[str], n_labelled: Array
) -> dict[str, ShareEstimate]:
    """Estimate each class's share, with no interval, from the labels and the model's probabilities.

    The result is keyed by the names in `classes`, and `n_labelled` counts the labels of each. The
    result is empty if there are no predictions.
    """
    answers = job.teacher.answers()
    status = job.goal.row_status()
    if not answers:
        return {}
    # While rows are still being encoded, those that have a prediction stand for the rest.
    n_predicted = int((status.is_open & answers.has_answer).sum())
    scale = status.n_open / max(1, n_predicted)
    counts = n_labelled + scale * np.array([answers.class_totals.get(name, 0) for name in classes])
    return {
        name: ShareEstimate(min(1, count / status.n_rows), None)
        for name, count in zip(classes, counts.tolist(), strict=True)
    }


def labelled_random_rows(job: Job, *, for_unlabelled_rows: bool) -> RowIndices:
    """Return the positions of labelled rows that are a fair random sample of the input, if any.

    The result is empty if more than 2% of the randomly drawn rows lack a label, since the rest
    would be biased. With `for_unlabelled_rows`, the sample must also stand for the rows that are
    still unlabelled. It does not once the person has picked out many predictions and confirmed them
    as labels. The caller holds the job's lock.
    """
    status = job.goal.row_status()
    no_rows = np.zeros(0, dtype=np.int64)
    n_confirmed = sum(entry.picked == CONFIRMED for entry in job.store.entries.values())
    if for_unlabelled_rows and n_confirmed > _NEGLIGIBLE_SHARE * status.n_open:
        return no_rows

    sample = job.goal.random_sample()
    if sample is None:
        labelled, n_drawn = _read_earlier_draws(job.store)
    else:
        labelled = sample[~status.is_open[sample]]
        n_drawn = len(sample)
    is_fair = len(labelled) >= (1 - _NEGLIGIBLE_SHARE) * n_drawn
    return labelled if is_fair else no_rows


def _read_earlier_draws(store: LabelStore) -> tuple[RowIndices, int]:
    """Find the rows whose labels or skips are recorded as having been drawn at random.

    Such a record comes with the input's own labels, or from an earlier release of nearshot. Return
    the positions of the rows that were not skipped, and the number of all of them.
    """
    drawn = {
        row: entry
        for row, entry in store.entries.items()
        if entry.picked in (AT_RANDOM, SKIPPED_AT_RANDOM)
    }
    not_skipped = [
        row
        for row, entry in drawn.items()
        if entry.action != "skip" and entry.picked != SKIPPED_AT_RANDOM
    ]
    return np.array(not_skipped, dtype=np.int64), len(drawn)
