"""Sharing threads among requests, so that a cheap one never waits long behind costly ones.

Each piece of work goes into one of three lanes, by the seconds that it is estimated to take. Each
lane has its own workers, and starts its cheapest work first. Work that runs far longer than its
estimate moves up to a costlier lane, which frees its worker in the cheaper one.

Only the event loop touches the scheduler's state, so that needs no lock.
"""

import asyncio
import threading
import time
from bisect import bisect_left
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from dataclasses import dataclass, field
from typing import Any, TypeVar

from nearshot.core.cancellation import Cancelled, cancelled_by
from nearshot.data import limits

Result = TypeVar("Result")

CHEAP_SECONDS = 1.0
"""The largest estimate for work that counts as cheap, and so goes into the first lane."""
_LANE_BOUNDS = (CHEAP_SECONDS, 10 * CHEAP_SECONDS)
"""The largest estimate in each lane but the last, which has no bound."""
_N_LANES = len(_LANE_BOUNDS) + 1
_OVERRUN_FACTOR = 3
"""Work that has run for this many times its lane's bound moves up to the next lane."""
_SECONDS_BETWEEN_POLLS = 0.25
_SECONDS_UNTIL_STALLED = 5


class WaitedTooLongError(Exception):
    """The work did not get its turn in time."""


class RanTooLongError(Exception):
    """The work was stopped at its deadline."""


@dataclass(eq=False)
class _Work:
    """The scheduler's record of one call, which waits, then runs, and at last is told to stop."""

    estimated_seconds: float
    lane: int
    stage_started_at: float = field(default_factory=time.monotonic)
    has_turn: asyncio.Event = field(default_factory=asyncio.Event)
    cancelled: threading.Event = field(default_factory=threading.Event)
    """Set once the caller no longer waits for the result. The work's thread polls it."""

    @property
    def seconds_in_stage(self) -> float:
        """Return the time since the work began to wait, began to run, or was told to stop."""
        return time.monotonic() - self.stage_started_at

    def start(self) -> None:
        """Let this queued work begin, by waking the task that awaits it, and reset its timer."""
        self.stage_started_at = time.monotonic()
        self.has_turn.set()

    def cancel(self) -> None:
        """Ask the work's thread to stop if it still runs, and start timing how long that takes."""
        self.cancelled.set()
        self.stage_started_at = time.monotonic()


class Scheduler:
    """A runner of functions in threads, which starts up to `workers_per_lane` in each lane.

    A lane is a queue with its own workers. There are three, for work that is estimated to take up
    to 1 second, up to 10, and longer, so that quick work never waits behind slow work.
    """

    def __init__(self, workers_per_lane: int) -> None:
        self._workers_per_lane = workers_per_lane
        self._waiting: list[_Work] = []
        self._running: list[_Work] = []
        # The lanes decide what runs. The pool only saves starting a thread each time.
        self._threads = ThreadPoolExecutor(limits.WAITING_REQUESTS.maximum + workers_per_lane)

    @property
    def is_stalled(self) -> bool:
        """Return whether the scheduler is stuck, so that the service should report itself busy.

        It is if quick work has waited for several seconds, or if `workers_per_lane` threads or more
        are still running several seconds after they were told to stop.
        """
        is_cheap_work_delayed = any(
            work.lane == 0 and work.seconds_in_stage > _SECONDS_UNTIL_STALLED
            for work in self._waiting
        )
        stuck = [
            work
            for work in self._running
            if work.cancelled.is_set() and work.seconds_in_stage > _SECONDS_UNTIL_STALLED
        ]
        return is_cheap_work_delayed or len(stuck) >= self._workers_per_lane

    async def run(self, function: Callable[[], Result], estimated_seconds: float) -> Result:
        """Call `function` in a thread when its turn comes, and return its result.

        `estimated_seconds` chooses its queue, in which the quickest work starts first. Raise
        `WaitedTooLongError` or `RanTooLongError` at the limits on waiting and on running.
        Cancelling the caller's task takes the work out of the queue, or asks its thread to stop.
        """
        work = _Work(estimated_seconds, lane=_find_lane(estimated_seconds))
        try:
            await self._wait_for_turn(work)
        except BaseException:
            self._release(work)
            raise
        future: asyncio.Future[Any] = asyncio.get_running_loop().run_in_executor(
            self._threads, copy_context().run, _call_until_cancelled, function, work.cancelled
        )
        # The worker is taken until its thread is free, which may be after the caller has left.
        future.add_done_callback(lambda _: self._release(work))
        try:
            done, _ = await asyncio.wait([future], timeout=limits.RUNNING_SECONDS.maximum)
        finally:
            work.cancel()
        if not done:
            raise RanTooLongError
        return future.result()

    async def _wait_for_turn(self, work: _Work) -> None:
        """Queue `work` and wait until it may start, or raise `WaitedTooLongError` at the limit."""
        self._waiting.append(work)
        self._give_turns()
        while not work.has_turn.is_set():
            if work.seconds_in_stage > limits.WAITING_SECONDS.maximum:
                raise WaitedTooLongError
            with suppress(TimeoutError):
                async with asyncio.timeout(_SECONDS_BETWEEN_POLLS):
                    await work.has_turn.wait()
            self._give_turns()  # Running work may have overrun its lane meanwhile.

    def _release(self, work: _Work) -> None:
        """Forget work that has ended or has left the queue, and pass on any worker that it had."""
        if work.has_turn.is_set():
            self._running.remove(work)
        else:
            self._waiting.remove(work)
        self._give_turns()

    def _give_turns(self) -> None:
        """Start waiting work, the quickest first, in each lane that has a free worker.

        A lane is a queue, with its own workers, for work of similar estimated duration. Running
        work that has taken far longer than its lane allows is first moved to a slower lane.
        """
        free_workers = [self._workers_per_lane] * _N_LANES
        for work in self._running:
            work.lane = max(work.lane, _find_lane(work.seconds_in_stage / _OVERRUN_FACTOR))
            free_workers[work.lane] -= 1
        for work in sorted(self._waiting, key=lambda work: work.estimated_seconds):
            if free_workers[work.lane] > 0:
                free_workers[work.lane] -= 1
                self._waiting.remove(work)
                self._running.append(work)
                work.start()


def _find_lane(seconds: float) -> int:
    """Return the index of the lane (the queue) for work that takes this many `seconds`.

    It is 0 up to 1 second, 1 up to 10 seconds, and otherwise 2.
    """
    return bisect_left(_LANE_BOUNDS, seconds)


def _call_until_cancelled(
    function: Callable[[], Result], cancelled: threading.Event
) -> Result | None:
    """Call `function` so that setting `cancelled` stops it, and return its result.

    It stops only when it next calls `check_cancelled`. If it raises once `cancelled` is set, return
    None, since nobody is left to hear of the error.
    """
    try:
        with cancelled_by(cancelled):
            return function()
    except (Cancelled, Exception):
        if cancelled.is_set():
            return None
        raise
