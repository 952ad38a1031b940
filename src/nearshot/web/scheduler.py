"""Sharing threads among requests, so that a cheap one never waits long behind costly ones.

Work goes in a lane by its estimated seconds. Each lane has its own workers, and starts its
cheapest work first. Only the event loop touches the scheduler's state, so it needs no lock.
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
_LANE_ENDS = (CHEAP_SECONDS, 10 * CHEAP_SECONDS)
"""The largest estimate in each lane but the last."""
_OVERRUN = 3
"""Work that takes so many times its lane's largest estimate counts as the next lane's."""
_SECONDS_BETWEEN_LOOKS = 0.25
_SECONDS_UNTIL_STALLED = 5


class WaitedTooLongError(Exception):
    """The work did not get its turn in time."""


class RanTooLongError(Exception):
    """The work was stopped at its deadline."""


@dataclass(eq=False)
class _Work:
    estimate: float
    since: float = field(default_factory=time.monotonic)
    """When it began to wait, then when it began to run, then when it was cancelled."""
    has_turn: asyncio.Event = field(default_factory=asyncio.Event)
    cancelled: threading.Event = field(default_factory=threading.Event)
    lane: int = 0

    @property
    def age(self) -> float:
        return time.monotonic() - self.since


class Scheduler:
    def __init__(self, workers_per_lane: int) -> None:
        self._workers = workers_per_lane
        self._waiting: list[_Work] = []
        self._running: list[_Work] = []
        # The lanes decide what runs. The pool only saves starting a thread each time.
        self._threads = ThreadPoolExecutor(limits.WAITING_REQUESTS.maximum + workers_per_lane)

    @property
    def is_stalled(self) -> bool:
        """Return whether cheap work is kept waiting, or a lane's worth of work will not stop."""
        waiting = [work for work in self._waiting if work.lane == 0]
        stuck = [work for work in self._running if work.cancelled.is_set()]
        is_kept_waiting = any(work.age > _SECONDS_UNTIL_STALLED for work in waiting)
        n_stuck = sum(work.age > _SECONDS_UNTIL_STALLED for work in stuck)
        return is_kept_waiting or n_stuck >= self._workers

    async def run(self, function: Callable[[], Result], estimate: float) -> Result:
        """Call the function in a thread when its turn comes, and return its result.

        Cancelling the caller's task takes the work out of the queue, or stops it.
        """
        work = _Work(estimate, lane=bisect_left(_LANE_ENDS, estimate))
        try:
            await self._wait_for_turn(work)
        except BaseException:
            self._release(work)
            raise
        loop = asyncio.get_running_loop()
        result: asyncio.Future[Any] = loop.run_in_executor(
            self._threads, copy_context().run, _call, function, work.cancelled
        )
        # The worker is taken until its thread is free, which may be after the caller has left.
        result.add_done_callback(lambda _: self._release(work))
        try:
            done, _ = await asyncio.wait([result], timeout=limits.RUNNING_SECONDS.maximum)
        finally:
            work.cancelled.set()
            work.since = time.monotonic()
        if not done:
            raise RanTooLongError
        return result.result()

    async def _wait_for_turn(self, work: _Work) -> None:
        self._waiting.append(work)
        self._give_turns()
        while not work.has_turn.is_set():
            if work.age > limits.WAITING_SECONDS.maximum:
                raise WaitedTooLongError
            with suppress(TimeoutError):
                async with asyncio.timeout(_SECONDS_BETWEEN_LOOKS):
                    await work.has_turn.wait()
            self._give_turns()  # Running work may have overrun its lane meanwhile.

    def _release(self, work: _Work) -> None:
        place = self._running if work.has_turn.is_set() else self._waiting
        place.remove(work)
        self._give_turns()

    def _give_turns(self) -> None:
        free = [self._workers] * (len(_LANE_ENDS) + 1)
        for work in self._running:
            work.lane = max(work.lane, bisect_left(_LANE_ENDS, work.age / _OVERRUN))
            free[work.lane] -= 1
        for work in sorted(self._waiting, key=lambda work: work.estimate):
            if free[work.lane] > 0:
                free[work.lane] -= 1
                self._waiting.remove(work)
                self._running.append(work)
                work.since = time.monotonic()
                work.has_turn.set()


def _call(function: Callable[[], Result], cancelled: threading.Event) -> Result | None:
    """Call the function. Once it is cancelled, nobody is left to hear how it ended."""
    try:
        with cancelled_by(cancelled):
            return function()
    except (Cancelled, Exception):
        if cancelled.is_set():
            return None
        raise
