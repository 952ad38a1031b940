"""Searching, filtering and sorting a job's rows, by their text, their labels and predictions."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
import polars as pl
from pydantic import BaseModel, FiniteFloat

from nearshot.data.cells import as_text, replace_surrogates
from nearshot.labelling.guess_accuracy import read_job_guesses
from nearshot.labelling.job import Job
from nearshot.labelling.row_keys import RowIndices
from nearshot.labelling.storage.label_file import Entry
from nearshot.labelling.storage.label_store import LabelSnapshot
from nearshot.labelling.teaching.pool_predictions import HeldOutAnswers
from nearshot.labelling.teaching.row_answers import RowAnswers
from nearshot.targets.kind import TargetKind
from nearshot.targets.notation import Array

_PLAIN_PUNCTUATION = {
    **dict.fromkeys("‘’‚‛ʼ´`", "'"),
    **dict.fromkeys("“”„‟", '"'),
    **dict.fromkeys("‐‑–—−", "-"),
}


class RowFilter(BaseModel):
    """Which rows to list, and in what order. A field with its default value restricts nothing."""

    search: str = ""
    """Words that must all occur in the row's cells."""
    label: str = ""
    """A class that the row's label or prediction must have."""
    source: Literal[
        "", "given", "predicted", "accepted", "unaccepted", "skipped", "suspect", "disputed"
    ] = ""
    """Where the row's value comes from.

    A "suspect" row has a label that looks wrong. A "disputed" row has no label, and a prediction
    that differs from another model's guess.
    """
    least: FiniteFloat = 0
    most: FiniteFloat = 1
    """The confidence lies between `least` and `most`. They do not apply to a list of labels."""
    order: Literal["", "unsure", "sure"] = ""
    """Which predictions come first."""


class ReviewResult(NamedTuple):
    """The rows that match a filter, and what is needed to show any row of the job beside them."""

    rows: RowIndices
    answers: RowAnswers | None
    shows_prediction: Array
    """For each row of the job, whether it has no label, and a prediction that may be shown."""
    is_accepted: Array
    """For each row of the job, whether its prediction is part of a file whose goal is proved."""
    labels: Array
    """The values of all the labelled rows."""
    suspects: dict[int, Any]
    """Every row whose label looks wrong, whatever the filter, with the value to suggest."""
    n_judged: int
    """How many of the present labels have been checked against the others."""


class Review:
    """A search over one job's rows. It keeps their text in a searchable form between calls."""

    def __init__(self, job: Job) -> None:
        self._job = job

    def find(self, row_filter: RowFilter) -> ReviewResult:
        """Return the rows that match a filter, in its order, with their labels and predictions.

        The result's `rows` are the positions that match `row_filter`. Its other fields, such as the
        predictions and the labels that look wrong, cover the whole job.
        """
        job, kind = self._job, self._job.store.kind
        with job.lock:
            entries = dict(job.store.entries)
            snapshot = job.store.snapshot()
            answers = job.goal.answers()
            hidden_rows = job.goal.hidden_rows()
            is_proved = job.accepts_predictions
            label_check = job.teacher.held_out_answers
            is_disputed = self._mask(self._find_disputed_rows(row_filter))

        is_given = self._mask(snapshot.rows)
        is_open = ~is_given & ~job.pool.is_blank
        shows_prediction = self._mask([])
        if answers:
            shows_prediction = answers.has_answer & ~is_given & ~self._mask(hidden_rows)
        is_accepted = shows_prediction & is_proved
        suspects, n_judged = _find_current_suspects(label_check, snapshot, entries)

        is_match = {
            "": ~self._mask([]),
            "given": is_given,
            "predicted": is_open,
            "accepted": is_accepted,
            "unaccepted": is_open & ~is_accepted,
            "skipped": self._mask(row for row, entry in entries.items() if entry.action == "skip"),
            "suspect": self._mask(suspects),
            "disputed": is_disputed & shows_prediction,
        }[row_filter.source]
        is_match = is_match & self._contains_words(row_filter.search)
        if row_filter.label:
            is_candidate = is_match & shows_prediction
            is_match &= self._has_class(row_filter.label, kind, snapshot, answers, is_candidate)
        sureness = np.where(shows_prediction, answers.sureness if answers else 0, np.nan)
        is_match &= _is_within_confidence(row_filter, sureness)

        # Suspects are listed the likeliest first, and other rows in the input's order.
        is_suspect_list = row_filter.source == "suspect"
        rows = np.array(list(suspects), int) if is_suspect_list else np.arange(len(is_match))
        rows = rows[is_match[rows]]
        if row_filter.order or row_filter.source == "disputed":
            sign = 1 if row_filter.order == "unsure" else -1
            rows = rows[np.argsort(sign * sureness[rows], kind="stable")]
        labels = snapshot.y(kind)
        return ReviewResult(
            rows, answers, shows_prediction, is_accepted, labels, suspects, n_judged
        )

    def _find_disputed_rows(self, row_filter: RowFilter) -> Iterable[int]:
        """Return the rows whose guess is not their value, if `row_filter` asks for those."""
        reading = read_job_guesses(self._job) if row_filter.source == "disputed" else None
        if reading is None:
            return []
        read, rows, values = reading
        return list(rows[read.has_guess[rows] & ~read.are_right(rows, values)])

    def _contains_words(self, search: str) -> Array:
        """Tell, for each row, whether its cells contain every word of `search`, ignoring case.

        A word also matches inside a longer one.
        """
        contains_all = ~self._mask([])
        for word in _normalise_for_search(pl.Series([replace_surrogates(search)])).item().split():
            contains_all &= self._row_texts.str.contains(word, literal=True).to_numpy()
        return contains_all

    def _has_class(
        self,
        name: str,
        kind: TargetKind,
        snapshot: LabelSnapshot,
        answers: RowAnswers | None,
        uses_prediction: Array,
    ) -> Array:
        """Tell, for each row, whether its label or its prediction has the class called `name`.

        `snapshot` holds the labels, and `kind` reads the classes in a value. The predictions in
        `answers` are looked at only in the rows that `uses_prediction` marks.
        """
        has_class = self._mask([])
        if answers:
            rows = np.flatnonzero(uses_prediction)
            has_class[rows] = kind.notation.memberships(answers.values[rows], [name])[:, 0]
        has_class[list(snapshot.rows)] = kind.notation.memberships(snapshot.y(kind), [name])[:, 0]
        return has_class

    def _mask(self, rows: Iterable[int]) -> Array:
        """Return an array with an item for each row of the job, true only at these `rows`."""
        mask = np.zeros(len(self._job.pool), dtype=bool)
        mask[list(rows)] = True
        return mask

    @cached_property
    def _row_texts(self) -> pl.Series:
        """Return one text for each row: its cells as shown, joined and normalised for searching."""
        columns = self._job.pool.clean_texts(self._job.visible_cells).columns.values()
        joined = pl.concat_str(map(as_text, columns), separator="\n", ignore_nulls=True)
        return _normalise_for_search(pl.select(joined).to_series())


def _find_current_suspects(
    label_check: HeldOutAnswers | None, snapshot: LabelSnapshot, entries: Mapping[int, Entry]
) -> tuple[dict[int, Any], int]:
    """Return the labels that looked wrong in the last cross-validation, and have not changed since.

    `label_check` is that cross-validation, and `snapshot` and `entries` hold the present labels.
    The first result maps each suspect row to the value to suggest, and leaves out a label that the
    person has looked at again. The second counts the present labels that were judged at all. Both
    are empty, `{}` and 0, if a class has since been renamed or removed.
    """
    if not (
        label_check and label_check.predictions.snapshot.has_only_classes(dict(snapshot.classes))
    ):
        return {}, 0
    earlier = label_check.predictions.snapshot
    unchanged = {
        row
        for row, entry in zip(earlier.rows, earlier.entries, strict=True)
        if entries.get(row) == entry
    }
    suspects = {
        row: suggestion
        for row, suggestion in label_check.suspects.items()
        if row in unchanged and entries[row].action != "check"
    }
    judged_rows = label_check.rows[label_check.is_judged].tolist()
    return suspects, len(unchanged.intersection(judged_rows))


def _is_within_confidence(row_filter: RowFilter, confidence: Array) -> Array:
    """Tell, for each row, whether its `confidence` is within the filter's range, if that applies.

    All rows pass if `row_filter` lists labelled rows, or has the full range of 0 to 1. Otherwise a
    row with no prediction, whose confidence is NaN, fails.
    """
    lists_labels = row_filter.source in ("given", "suspect")
    if lists_labels or (row_filter.least, row_filter.most) == (0, 1):
        return np.ones(len(confidence), dtype=bool)
    return (row_filter.least <= confidence) & (confidence <= row_filter.most)


def _normalise_for_search(texts: pl.Series) -> pl.Series:
    """Return texts in lower case and Unicode's NFKC, with plain quotes and dashes. Accents stay."""
    return texts.str.replace_many(_PLAIN_PUNCTUATION).str.normalize("NFKC").str.to_lowercase()
