"""Ending a server's process with status 0, whatever its threads are doing.

Python waits for most threads before it ends, and may crash if PyTorch is at work in a daemon
thread. So a process that still has other threads ends without Python's own clearing up.
"""

import asyncio
import atexit
import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_SignalHandler = Callable[[int, FrameType | None], object] | int | None
"""A function, or one of the constants that `signal.signal` takes and returns in place of one."""


class RefuseWhenCutOff:
    """ASGI middleware that answers 503 to a request that the shutdown cancels.

    It wraps `app`, and sends nothing if the response has begun. Without it, uvicorn would print a
    traceback.
    """

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Pass one request to the app, and send a 503 if it is cancelled before it responds."""
        has_response_begun = False

        async def send_and_record(message: Message) -> None:
            """Send a message of the response, and record that it is too late to send a 503."""
            nonlocal has_response_begun
            has_response_begun = True
            await send(message)

        try:
            await self.app(scope, receive, send_and_record)
        except asyncio.CancelledError:
            if not has_response_begun:
                refusal = JSONResponse({"detail": "The server has stopped."}, 503)
                await refusal(scope, receive, send)


def exit_within(seconds: float) -> None:
    """Arrange for the process to end with status 0 after `seconds` at the latest, and return.

    If the main thread ends sooner, the process does not wait for its daemon threads.
    """
    timer = threading.Timer(seconds, _exit_at_once)
    timer.daemon = True
    timer.start()
    atexit.register(_exit_if_threads_are_left)


@contextmanager
def exit_on_stop_signal() -> Iterator[None]:
    """End the process at once, with status 0, on Ctrl-C or SIGTERM during the `with` block.

    No clean-up runs, so the block must have nothing to save. Outside the main thread, this does
    nothing.
    """
    previous_handlers = handle_stop_signals(_exit_at_once)
    try:
        yield
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)


def handle_stop_signals(handler: _SignalHandler) -> dict[signal.Signals, _SignalHandler]:
    """Install `handler` for Ctrl-C and SIGTERM, and return each signal's previous handler.

    Only the main thread may install handlers, so in any other this does nothing.
    """
    if threading.current_thread() is not threading.main_thread():
        return {}
    return {number: signal.signal(number, handler) for number in (signal.SIGINT, signal.SIGTERM)}


def _exit_if_threads_are_left() -> None:
    """End the process at once if any thread is alive, other than the main one and timers."""
    others = [thread for thread in threading.enumerate() if thread is not threading.main_thread()]
    if not all(isinstance(thread, threading.Timer) for thread in others):
        _exit_at_once()


def _exit_at_once(*_signal_arguments: object) -> None:
    """End the process with status 0, without Python's clearing up. It can be a signal's handler."""
    os._exit(0)
