"""The thread that does a job's slow steps while a person labels."""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import Context, copy_context
from functools import partial
from typing import TypeVar

from nearshot.core.cancellation import paused_unless
from nearshot.errors import NearshotError, translate_memory_errors
from nearshot.labelling.job import Job
from nearshot.labelling.proposals import ThemeProposer
from nearshot.notices import Notice, collect_notices, notify, send_notices_to
from nearshot.progress import hide_progress

Result = TypeVar("Result")

_REST_FACTOR = 2
"""A step rests this many times as long as it took, unless someone is waiting for it."""
_HURRY_SECONDS = 2
"""After a call to `hurry`, the steps go without rests for this many seconds."""
_POLL_SECONDS = 0.05
_STOP_SECONDS = 2
"""The longest wait for the thread to stop."""
_NICENESS = 5
"""How far the thread lowers its priority, once the first predictions are ready."""


class WorkFailed(Notice):
    """The model failed, so there are no new predictions."""

    problem: str
    says = "There are no new guesses, but labels are still saved. {problem}"


def _describe_failure(error: Exception) -> WorkFailed:
    """Return the notice that tells a person that the model failed with this `error`.

    It names the exception's type too, unless that is a `NearshotError`, whose message is enough.
    """
    return WorkFailed(str(error) if isinstance(error, NearshotError) else repr(error))


class _RepeatedStep:
    """Some `work` that is due again whenever the result of `read_inputs` changes.

    Both are called with no arguments. `read_inputs` returns what the work depends on, such as a
    version number, which is compared with its value at the last run.
    """

    def __init__(self, work: Callable[[], None], read_inputs: Callable[[], object]) -> None:
        self._work = work
        self._read_inputs = read_inputs
        self._last_inputs: object = None
        self.rests_until = 0.0

    @property
    def is_due(self) -> bool:
        """Tell whether what the step depends on has changed since it last ran."""
        return self._read_inputs() != self._last_inputs

    def run(self) -> None:
        """Do the step's work, and set how long the thread should rest before repeating it.

        Even if the work fails, it is not due again until what it depends on has changed.
        """
        inputs = self._read_inputs()
        start = time.monotonic()
        try:
            self._work()
        finally:
            self._last_inputs = inputs
            end = time.monotonic()
            self.rests_until = end + _REST_FACTOR * (end - start)


class BackgroundWorker:
    """A thread that encodes a job's rows, predicts them as labels come, and checks the labels.

    If that work fails, labelling goes on without it. `notices` are the messages for the user that
    were given while `job` was opened, and the thread adds its own about the input. The thread
    starts only in `running`.
    """

    _starter_context: Context
    """The context in which `running` was called, whose listener hears the thread's notices."""

    def __init__(self, job: Job, notices: Iterable[Notice] = ()) -> None:
        self.job = job
        self.notices = list(notices)
        self.problem = ""
        """The latest failure of the model in words, or "" if it has worked since."""
        self.has_ended = False
        """Whether the thread has ended, because it was told to or could not encode the rows."""
        self._should_stop = False
        self._hurry_until = 0.0
        self._n_refreshes = 0
        self._refresh_step = _RepeatedStep(
            self._refresh, lambda: (job.store.version, job.teacher.n_encoded)
        )
        self._suspects_step = _RepeatedStep(job.teacher.find_suspects, lambda: self._n_refreshes)
        self.proposer = ThemeProposer(job)
        """The themes of the rows, which the thread works out when they are asked for."""
        self._themes_step = _RepeatedStep(self.proposer.work, self.proposer.read_due_request)
        self._go_ahead = threading.Event()
        self._go_ahead.set()

    @property
    def is_current(self) -> bool:
        """Tell whether the thread has caught up with the latest labels, or has ended.

        That covers encoding, predicting and looking for wrong labels. A failed step counts as done.
        """
        is_due = self._refresh_step.is_due or self._suspects_step.is_due
        is_busy = is_due or self._has_rows_to_encode or self.job.teacher.needs_preparing
        return self.has_ended or not is_busy

    def hurry(self) -> None:
        """Make the background thread work without its usual pauses for the next few seconds.

        Call this while someone is waiting for its results. It has no effect while rows are still
        being encoded.
        """
        self._hurry_until = time.monotonic() + _HURRY_SECONDS

    def wait(self) -> None:
        """Block until the thread has handled the latest labels, even by failing, or has ended."""
        while not self.is_current:
            self.hurry()
            time.sleep(_POLL_SECONDS)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Slow the thread inside the `with` block, for a request that a person is waiting for.

        It does not stop: it only waits a fraction of a second at each call of `check_cancelled`.
        """
        self._go_ahead.clear()
        try:
            yield
        finally:
            self._go_ahead.set()

    def call_with_fallback(
        self, work: Callable[[], Result], fallback: Callable[[], Result]
    ) -> Result:
        """Return `work()` or, if that raises, note the error in `problem` and return `fallback()`.

        Both run in the caller's thread. A fault in the model must not stop the labelling, or pass
        for a label that was lost.
        """
        try:
            with translate_memory_errors():
                return work()
        except Exception as error:
            self.problem = str(_describe_failure(error))
            return fallback()

    @contextmanager
    def running(self) -> Iterator[None]:
        """Run the thread for the length of the `with` block, then wait briefly for it to end.

        A long step may outlast that wait. `has_ended` is then still false.
        """
        self._starter_context = copy_context()
        thread = threading.Thread(target=copy_context().run, args=[self._run], daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._should_stop = True
            thread.join(_STOP_SECONDS)

    @property
    def _has_rows_to_encode(self) -> bool:
        """Tell whether any distinct row of the job has yet to be turned into features."""
        return self.job.teacher.n_encoded < self.job.teacher.n_to_encode

    def _run(self) -> None:
        """Do the thread's work with no progress bars, and set `has_ended` however it ends."""
        with hide_progress(), paused_unless(self._go_ahead):
            try:
                self._work_until_stopped()
            finally:
                self.has_ended = True

    def _work_until_stopped(self) -> None:
        """Choose the encoders, then encode rows and run the due steps in turn, until told to stop.

        The steps are to predict all the rows, to look for wrong labels, and to propose themes.
        Return early if the rows cannot be encoded, since nothing else can then be done.
        """
        teacher = self.job.teacher
        prepare = partial(self._keep_notices, teacher.prepare)
        while not self._should_stop:
            if teacher.needs_preparing and not self._attempt(prepare):
                return
            is_encoding = self._has_rows_to_encode
            if is_encoding and not self._attempt(teacher.encode_batch):
                return
            now = time.monotonic()
            is_hurried = now < self._hurry_until and not is_encoding
            for step in (self._refresh_step, self._suspects_step):
                if step.is_due and (is_hurried or now > step.rests_until):
                    self._attempt(step.run)
            if self._themes_step.is_due:
                self._attempt(self._themes_step.run)
            if not is_encoding:
                time.sleep(_POLL_SECONDS)

    def _refresh(self) -> None:
        """Predict all the encoded rows from the latest labels.

        The first success also lowers this thread's priority on Linux, and then gives notice of any
        texts that the encoders read badly.
        """
        self.job.refresh()
        self.problem = ""
        self._n_refreshes += 1
        if self._n_refreshes == 1:
            if sys.platform == "linux":  # There it lowers only this thread, and any it starts.
                os.nice(_NICENESS)
            self._keep_notices(self.job.pool.check_texts)

    def _keep_notices(self, work: Callable[[], None]) -> None:
        """Call `work`, and pass on its notices at once, since one may announce a long download.

        They are also added to `notices`, for the web page to show.
        """

        def keep(notice: Notice) -> None:
            """Add a notice to `notices`, and give it to whoever started the thread."""
            self.notices.append(notice)
            self._starter_context.copy().run(notify, notice)

        with send_notices_to(keep):
            work()

    def _attempt(self, work: Callable[[], None]) -> bool:
        """Call `work`, and return whether it succeeded. A failure is reported, and not raised.

        The notices (messages for the user) that the work gives outside `_keep_notices` are dropped,
        since the labelling web page says those things in its own words. A failure is also noted in
        `problem`.
        """
        try:
            with collect_notices(), translate_memory_errors():
                work()
        except Exception as error:  # Whatever fails here, labelling goes on.
            failure = _describe_failure(error)
            self.problem = str(failure)
            notify(failure)
            return False
        return True
