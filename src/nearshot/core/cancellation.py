"""Stopping or pausing long work from another thread.

A thread cannot be stopped from outside, so long loops call `check_cancelled` between their steps.
The events that it checks are context variables, which `parallel_map` passes on to its threads.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_LONGEST_PAUSE_SECONDS = 0.15
"""The limit on one pause, since the paused work may hold a lock that another thread waits for."""

_cancel_event: ContextVar[threading.Event | None] = ContextVar("cancelled", default=None)
_go_ahead_event: ContextVar[threading.Event | None] = ContextVar("go_ahead", default=None)


class Cancelled(BaseException):
    """Raised inside work that is no longer wanted.

    It is not an `Exception`, so that no `except Exception` mistakes it for a failure.
    """


@contextmanager
def cancelled_by(event: threading.Event) -> Iterator[None]:
    """Make `check_cancelled` raise `Cancelled` inside the `with` block, once `event` is set.

    Long loops call it between their steps, so another thread can stop them by setting `event`.
    """
    token = _cancel_event.set(event)
    try:
        yield
    finally:
        _cancel_event.reset(token)


@contextmanager
def paused_unless(event: threading.Event) -> Iterator[None]:
    """Slow the work in the `with` block while `event` is not set, to give way to other threads.

    Each `check_cancelled` in the block waits for `event`, for at most `_LONGEST_PAUSE_SECONDS`.
    """
    token = _go_ahead_event.set(event)
    try:
        yield
    finally:
        _go_ahead_event.reset(token)


def check_cancelled() -> None:
    """Raise `Cancelled` if the event of the enclosing `cancelled_by` block is set.

    Inside a `paused_unless` block, first wait up to `_LONGEST_PAUSE_SECONDS` for its event.
    """
    go_ahead = _go_ahead_event.get()
    if go_ahead is not None:
        go_ahead.wait(_LONGEST_PAUSE_SECONDS)
    cancel = _cancel_event.get()
    if cancel is not None and cancel.is_set():
        raise Cancelled
