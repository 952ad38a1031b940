"""The report of a labelling job's shares, which the page offers for download."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from nearshot.data import limits
from nearshot.data.output_columns import CONFIDENCE
from nearshot.data.segments import Segments, read_segment_keys
from nearshot.errors import InputError
from nearshot.evaluation.breakdowns import Breakdown
from nearshot.evaluation.quotations import Quotations
from nearshot.labelling.finished import FinishedRows
from nearshot.labelling.job import Job
from nearshot.labelling.samples import estimate_shares_within
from nearshot.reports.shares import ShareReport, write_share_report
from nearshot.targets.coder import INTERVAL_LEVEL
from nearshot.wording import quote

_MIN_ROWS_PER_SEGMENT = 5
"""A column whose values have fewer rows than this on average is more of an ID than a segment."""


def list_segment_columns(job: Job) -> list[str]:
    """Return the input's columns by whose values its shares could be split."""
    cells = job.visible_cells
    most = min(limits.SEGMENTS.maximum, len(cells) // _MIN_ROWS_PER_SEGMENT)
    excluded = {
        *job.pool.text_columns,
        job.pool.options.guesses,
        *cells.origin.questions.other_columns,
    }
    return [
        name
        for name, column in cells.columns.items()
        if name not in excluded and 2 <= len(set(read_segment_keys(column))) <= most
    ]


def write_job_report(
    job: Job, source: str, target: Sequence[str], by: Sequence[str], path: Path
) -> None:
    """Write the report of a job's shares to `path`, with the segments of the columns `by`.

    `source` and `target` name the input and the target's columns. Raise an `InputError` if
    some rows have no answer yet.
    """
    unknown = set(by).difference(list_segment_columns(job))
    if unknown:
        raise InputError(f"The shares cannot be split by {quote(min(unknown))}.")
    with job.lock:
        finished = FinishedRows.from_job(job)
        classes = list(job.store.classes)
        has_answers = (finished.is_given | finished.is_predicted | job.pool.is_blank).all()
        if not (classes and has_answers):
            raise InputError("There are no answers for all the rows yet. Label some rows first.")
        notation = job.store.kind.notation
        whole = estimate_shares_within(job, ~job.pool.is_blank)
        no_values = finished.values[:0]
        checked = job.goal.checked_rows()
        report = ShareReport(
            source=source,
            target=target,
            descriptions=dict(job.store.classes),
            level=INTERVAL_LEVEL,
            whole=whole,
            breakdowns=[_break_down(job, column) for column in dict.fromkeys(by)],
            n_labelled=job.goal.row_status().n_labelled,
            allows_several=job.store.kind.supports("label_separator"),
            truth=notation.memberships(checked.labels if checked else no_values, classes),
            predicted=notation.memberships(checked.predictions if checked else no_values, classes),
            quotations=_collect_quotations(job, finished, classes).by_label,
        )
    write_share_report(report, path)


def _break_down(job: Job, column: str) -> Breakdown:
    """Return the shares of each segment of a column that has rows which are not blank."""
    segments = Segments()
    segments.add(job.visible_cells.columns[column])
    keys = read_segment_keys(job.visible_cells.columns[column])
    masks = {
        name: (keys == key) & ~job.pool.is_blank for key, name in segments.list_in_order().items()
    }
    shares = {name: estimate_shares_within(job, mask) for name, mask in masks.items() if mask.any()}
    return Breakdown(column, shares)


def _collect_quotations(job: Job, finished: FinishedRows, classes: list[str]) -> Quotations:
    """Return each class's typical texts, among the labelled rows and then the predicted ones."""
    notation = job.store.kind.notation
    quotations = Quotations(job.pool.text_columns)
    answers = job.teacher.answers() or finished.answers
    for is_given, mask in ((True, finished.is_given), (False, finished.is_predicted)):
        rows = np.flatnonzero(mask & ~job.pool.is_blank)
        has_class = notation.memberships(finished.values[finished.value_indices[rows]], classes)
        probabilities = has_class.astype(float)
        if answers:
            is_predicted = notation.memberships(answers.values[rows], classes)
            probabilities = is_predicted * answers.uncertainty[CONFIDENCE][rows, None]
        quotations.add(job.pool.table.take(rows), has_class, probabilities, is_given=is_given)
    return quotations
