"""Ending a server's process with status 0, whatever its threads are doing.

Python waits for most threads before it ends, and may crash if PyTorch is at work in one of the
rest. So a process that still has other threads ends without Python's own clearing up.
"""

import asyncio
import atexit
import os
import sys
import threading
from contextlib import suppress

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
    """End the process after so long, or as its main thread ends, if other threads are left."""
    timer = threading.Timer(seconds, _exit_if_threads_are_left)
    timer.daemon = True
    timer.start()
    atexit.register(_exit_if_threads_are_left)


def _exit_if_threads_are_left() -> None:
    others = [thread for thread in threading.enumerate() if thread is not threading.main_thread()]
    if all(isinstance(thread, threading.Timer) for thread in others):
        return
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError):
            stream.flush()
    os._exit(0)
