"""Stopping or pausing long work from another thread.

A thread cannot be stopped from outside, so long loops call `check_cancelled` between their pieces.
The events are context variables, which `side_by_side` passes on to its threads.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_event: ContextVar[threading.Event | None] = ContextVar("cancelled", default=None)
_go_ahead: ContextVar[threading.Event | None] = ContextVar("go_ahead", default=None)
_LONGEST_PAUSE = 0.15
"""In seconds. The paused work may hold a lock that the other thread is waiting for."""


class Cancelled(BaseException):
    """The work is no longer wanted. It is no `Exception`, so that none takes it for a fault."""


@contextmanager
def cancelled_by(event: threading.Event) -> Iterator[None]:
    """Make the work in this block raise `Cancelled` soon after the event is set."""
    token = _event.set(event)
    try:
        yield
    finally:
        _event.reset(token)


@contextmanager
def paused_unless(event: threading.Event) -> Iterator[None]:
    """Make the work in this block wait between its pieces whenever the event is not set."""
    token = _go_ahead.set(event)
    try:
        yield
    finally:
        _go_ahead.reset(token)


def check_cancelled() -> None:
    """Raise `Cancelled` if the work is no longer wanted, after any pause that is asked for."""
    go_ahead = _go_ahead.get()
    if go_ahead is not None:
        go_ahead.wait(_LONGEST_PAUSE)
    event = _event.get()
    if event is not None and event.is_set():
        raise Cancelled
