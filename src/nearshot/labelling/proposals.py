"""Themes for a job to take as classes: all of them at its start, and later those that it misses."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from nearshot.errors import InputError
from nearshot.labelling.job import Job
from nearshot.labelling.row_keys import RowIndices
from nearshot.labelling.storage.class_renames import classes_in_value
from nearshot.themes.finder import MAX_GROUPED_TEXTS, Theme, ThemeFinder

_MAX_MISSED_THEMES = 10


class ThemeRequest(NamedTuple):
    """Which themes a person is waiting for."""

    n_themes: int | None = None
    """How many to propose, or None for as many as suit the rows."""
    missed_at: int | None = None
    """For only the themes that the classes miss, the version of the labels to go by."""


class Proposal(NamedTuple):
    """The answer to a `ThemeRequest`."""

    themes: list[Theme]
    n_groups: int = 0
    """How many groups the rows were sorted into, leaving aside those that say nothing."""
    max_count: int = 0
    scale: float = 1.0
    """How many of the job's rows each row of a theme stands for, if only some were grouped."""


class ThemeProposer:
    """The themes of a `job`'s texts, which a background thread works out on request."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._wanted: ThemeRequest | None = None
        self._latest: tuple[ThemeRequest, Proposal] | None = None

    @property
    def is_available(self) -> bool:
        """Tell whether the job's rows are texts, and its classes could be their themes."""
        job = self._job
        has_themes = job.store.kind.supports("themes") and job.goal.sought is None
        return has_themes and bool(job.pool.text_columns)

    def ask(self, request: ThemeRequest) -> Proposal | None:
        """Return the proposal for `request` if it is ready, and otherwise have it worked out."""
        self._wanted = request
        latest = self._latest
        return latest[1] if latest and latest[0] == request else None

    def read_due_request(self) -> ThemeRequest | None:
        """Return the latest request, once the rows that it needs have been encoded."""
        teacher = self._job.teacher
        is_encoded = teacher.n_encoded >= min(teacher.n_to_encode, MAX_GROUPED_TEXTS)
        return self._wanted if is_encoded else None

    def work(self) -> None:
        """Work out the proposal that is due, if any. This takes seconds."""
        request = self.read_due_request()
        if request is None:
            return
        proposal = Proposal([])
        try:
            if self._finder:
                proposal = self._propose(self._finder, request)
        finally:  # Even after a failure, the person must not be left waiting.
            self._latest = request, proposal

    def _propose(self, finder: ThemeFinder, request: ThemeRequest) -> Proposal:
        """Return the themes that `request` asks for."""
        job = self._job
        scale = float((~job.pool.is_blank).sum() / len(self._rows))
        if request.missed_at is None:
            count = min(request.n_themes or finder.best_count, finder.max_count)
            themes = [*finder.propose(count), *filter(None, [finder.collect_empty_answers()])]
            return Proposal(themes, count, finder.max_count, scale)

        with job.lock:
            store = job.store
            codebook = dict(store.classes)
            values = [store.entry(row).value for row in self._rows.tolist()]
        labels = {
            position: list(classes_in_value(store.kind, value))
            for position, value in enumerate(values)
            if value is not None
        }
        themes = finder.find_missing(codebook, labels, _MAX_MISSED_THEMES) if codebook else []
        return Proposal(themes, scale=scale)

    @cached_property
    def _rows(self) -> RowIndices:
        """Return the positions of the rows to group, which are those that are encoded first."""
        pool = self._job.pool
        return np.flatnonzero(np.isin(pool.first_copy, pool.random_order()[:MAX_GROUPED_TEXTS]))

    @cached_property
    def _finder(self) -> ThemeFinder | None:
        """Return the finder of those rows' themes, or None if they have too few texts."""
        pool = self._job.pool
        try:
            return ThemeFinder(pool.read_texts(self._rows), pool.embed_texts, pool.options.seed)
        except InputError:
            return None
