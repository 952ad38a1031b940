"""What a job can say of the guesses that came with its rows."""

import numpy as np

from nearshot.evaluation.guess_report import GuessReport, ReadGuesses
from nearshot.labelling.finished import FinishedRows
from nearshot.labelling.job import Job
from nearshot.labelling.searches import OTHER_CLASS
from nearshot.targets.notation import Array

_INTERVAL_LEVEL = 0.9
_CAVEAT = "That goes by our own model, and is rough until random rows have been checked."
_MIN_LABELS = 20
"""With fewer labels, the model mostly repeats the guesses, and so cannot judge them."""


def read_job_guesses(job: Job) -> tuple[ReadGuesses, Array, Array] | None:
    """Read a job's guesses as its classes, or return None if it has no guesses.

    Also return the rows that have a label or a prediction, and those values. The caller holds the
    job's lock.
    """
    guesses = job.pool.table.guesses
    if guesses is None:
        return None
    finished = FinishedRows.from_job(job)
    rows = np.flatnonzero((finished.is_given | finished.is_predicted) & ~job.pool.is_blank)
    values = finished.values[finished.value_indices[rows]]
    store = job.store
    renames = store.settings["renames"]
    aliases = {old: new for old, new in renames.items() if new in store.classes}
    other_classes = [name for name in store.classes if name != job.goal.sought]
    # A search lumps together all that the guesses tell apart, but for the class that it is after.
    is_lumped = job.goal.sought is not None and other_classes == [OTHER_CLASS]
    fallback = OTHER_CLASS if is_lumped else None
    read = ReadGuesses(guesses, store.kind.notation, list(store.classes), aliases, fallback)
    read.learn_codes(rows, values)
    return read, rows, values


def report_guesses(job: Job) -> GuessReport | None:
    """Return how accurate a job's guesses are over all its rows, or None if it has no guesses.

    The labelled rows count as they are. For the rest, the predictions stand in for labels, and the
    goal's random rows correct that. The caller holds the job's lock.
    """
    reading = read_job_guesses(job)
    if reading is None:
        return None
    read, rows, values = reading
    status = job.goal.row_status()
    has_guess = read.has_guess & ~job.pool.is_blank
    n_guesses = int(has_guess.sum())
    is_right = read.are_right(rows, values)
    n_surely_right = int(is_right[~status.is_open[rows]].sum())
    n_at_most = n_surely_right + int((has_guess & status.is_open).sum())

    def indicate_right(some_rows: Array, their_values: Array) -> Array:
        """Return one column, which says whether each row's guess is its value."""
        return read.are_right(some_rows, their_values)[:, None]

    counts = job.goal.estimate_counts(
        indicate_right, np.array([n_surely_right]), ~job.pool.is_blank
    )
    accuracy = interval = None
    is_known = has_guess[rows].any() and (status.n_labelled >= _MIN_LABELS or not status.n_open)
    if n_guesses and counts is not None:
        accuracy, lower, upper = (counts[:, 0].clip(n_surely_right, n_at_most) / n_guesses).tolist()
        interval = (lower, upper)
    elif is_known:
        accuracy = float(is_right.sum() / has_guess[rows].sum())
        if (job.is_finished and not job.goal.sought) or not status.n_open:
            interval = (n_surely_right / n_guesses, n_at_most / n_guesses)
    else:
        rows, values = rows[:0], values[:0]
    n_blank = status.n_rows - n_guesses
    return read.build_report(
        rows, values, accuracy, interval, level=_INTERVAL_LEVEL, caveat=_CAVEAT, n_blank=n_blank
    )
