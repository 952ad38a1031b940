"""Stopping long work from another thread.

A thread cannot be stopped from outside, so long loops call `check_cancelled` between their pieces.
The event is a context variable, which `side_by_side` passes on to its threads.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_event: ContextVar[threading.Event | None] = ContextVar("cancelled", default=None)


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


def check_cancelled() -> None:
    """Raise `Cancelled` if the work is no longer wanted. Outside `cancelled_by`, do nothing."""
    event = _event.get()
    if event is not None and event.is_set():
        raise Cancelled
