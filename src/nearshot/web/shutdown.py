"""Ending a server's process with status 0, whatever its threads are doing.

Python waits for most threads before it ends, and may crash if PyTorch is at work in one of the
rest. So a process that still has other threads ends without Python's own clearing up.
"""

import asyncio
import atexit
import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send


class RefuseWhenCutOff:
    """Answer 503 to a request that the shutdown cancels, where uvicorn would print a traceback."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        has_begun = False

        async def send_and_note(message: Message) -> None:
            nonlocal has_begun
            has_begun = True
            await send(message)

        try:
            await self.app(scope, receive, send_and_note)
        except asyncio.CancelledError:
            if not has_begun:
                refusal = JSONResponse({"detail": "The server has stopped."}, 503)
                await refusal(scope, receive, send)


def exit_within(seconds: float) -> None:
    """End the process after so long, or as its main thread ends if other threads are left."""
    timer = threading.Timer(seconds, _exit)
    timer.daemon = True
    timer.start()
    atexit.register(_exit_if_threads_are_left)


@contextmanager
def exiting_when_stopped() -> Iterator[None]:
    """End the process at once on Ctrl-C or SIGTERM, in a block that has nothing to save."""
    earlier = handle_stop_signals(_exit)
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


def handle_stop_signals(handler: Callable[..., None]) -> dict[signal.Signals, Any]:
    """Give Ctrl-C and SIGTERM to the handler, and return the handlers that they had."""
    if threading.current_thread() is not threading.main_thread():  # Only that one may.
        return {}
    return {number: signal.signal(number, handler) for number in (signal.SIGINT, signal.SIGTERM)}


def _exit_if_threads_are_left() -> None:
    others = [thread for thread in threading.enumerate() if thread is not threading.main_thread()]
    if not all(isinstance(thread, threading.Timer) for thread in others):
        _exit()


def _exit(*_: object) -> None:
    os._exit(0)
