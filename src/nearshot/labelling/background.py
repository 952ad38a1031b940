"""The thread that does a job's slow steps while a person labels."""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import copy_context
from typing import TypeVar

from nearshot.core.cancellation import paused_unless
from nearshot.errors import NearshotError, translate_memory_errors
from nearshot.labelling.job import Job
from nearshot.notices import Notice, collected, listening, notify
from nearshot.progress import hide_progress

Result = TypeVar("Result")
_REST = 2
"""A step rests so many times as long as it took, unless someone is waiting for it."""
_SECONDS_IDLE, _SECONDS_TO_END = 0.05, 2


class WorkFailed(Notice):
    problem: str
    says = "There are no new guesses, but labels are still saved. {problem}"


def _failure(error: Exception) -> WorkFailed:
    return WorkFailed(str(error) if isinstance(error, NearshotError) else repr(error))


class _Step:
    def __init__(self, work: Callable[[], None], depends_on: Callable[[], object]) -> None:
        self._work, self._depends_on = work, depends_on
        self._done_for: object = None
        self.rested_at = 0.0

    @property
    def is_due(self) -> bool:
        return self._depends_on() != self._done_for

    def run(self) -> None:
        state, start = self._depends_on(), time.monotonic()
        try:
            self._work()
        finally:
            self._done_for = state
            self.rested_at = time.monotonic() + _REST * (time.monotonic() - start)


class Background:
    def __init__(self, job: Job, notices: Iterable[Notice] = ()) -> None:
        self.job, self.notices, self.problem = job, list(notices), ""
        self._is_over, self._wanted_until, self._surveys = False, 0.0, 0
        self._survey = _Step(self._run_survey, lambda: (job.store.version, job.teacher.encoded))
        self._suspects = _Step(job.teacher.find_suspects, lambda: self._surveys)
        self.has_ended = False
        self._go_ahead = threading.Event()
        self._go_ahead.set()

    @property
    def is_current(self) -> bool:
        """Whether all that is shown follows from the latest labels, or no more will come."""
        is_due = self._survey.is_due or self._suspects.is_due
        return self.has_ended or not (
            is_due or self.job.teacher.encoded < self.job.teacher.distinct
        )

    def hurry(self) -> None:
        self._wanted_until = time.monotonic() + 2

    def wait(self) -> None:
        while not self.is_current:
            self.hurry()
            time.sleep(_SECONDS_IDLE)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Leave the cores and the interpreter to a request that a person is waiting for."""
        self._go_ahead.clear()
        try:
            yield
        finally:
            self._go_ahead.set()

    def or_else(self, work: Callable[[], Result], fallback: Callable[[], Result]) -> Result:
        """A fault in the model must not stop the labelling, or pass for a label that was lost."""
        try:
            with translate_memory_errors():
                return work()
        except Exception as error:
            self.problem = str(_failure(error))
            return fallback()

    @contextmanager
    def running(self) -> Iterator[None]:
        thread = threading.Thread(target=copy_context().run, args=[self._run], daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._is_over = True
            thread.join(_SECONDS_TO_END)

    def _run(self) -> None:
        job = self.job
        with hide_progress(), paused_unless(self._go_ahead):
            try:
                is_fine = self._tried(self._noting(job.teacher.settle))
                while is_fine and not self._is_over:
                    if is_encoding := job.teacher.encoded < job.teacher.distinct:
                        is_fine = self._tried(job.teacher.encode)
                    now = time.monotonic()
                    is_wanted = now < self._wanted_until and not is_encoding
                    steps = (self._survey, self._suspects)
                    for step in steps * is_fine:
                        if step.is_due and (is_wanted or now > step.rested_at):
                            self._tried(step.run)
                    if not is_encoding:
                        time.sleep(_SECONDS_IDLE)
            finally:
                self.has_ended = True

    def _run_survey(self) -> None:
        self.job.survey()
        self.problem, self._surveys = "", self._surveys + 1
        if self._surveys == 1:
            if sys.platform == "linux":  # There it lowers only this thread, and any it starts.
                os.nice(5)
            self._noting(self.job.pool.review)()

    def _noting(self, work: Callable[[], None]) -> Callable[[], None]:
        def noted() -> None:
            with listening(self.notices.append):
                work()

        return noted

    def _tried(self, work: Callable[[], None]) -> bool:
        n_told = len(self.notices)
        try:
            with (
                collected(),
                translate_memory_errors(),
            ):  # The page says what matters in its own words.
                work()
        except Exception as error:  # Whatever fails here, labelling goes on.
            self.problem = str(failure := _failure(error))
            notify(failure)
            return False
        for notice in self.notices[n_told:]:
            notify(notice)
        return True
