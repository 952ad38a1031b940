"""Progress bars for long work, on standard error and only where a person is watching."""

import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import TypeVar

Item = TypeVar("Item")
_SECONDS_BEFORE_SHOWING = 1.0
_hidden = ContextVar("progress_hidden", default=False)


@contextmanager
def hide_progress() -> Iterator[None]:
    token = _hidden.set(True)
    try:
        yield
    finally:
        _hidden.reset(token)


def is_watched() -> bool:
    return not _hidden.get() and bool(
        (sys.stderr and sys.stderr.isatty()) or "ipykernel" in sys.modules
    )


@contextmanager
def progress(description: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances the bar. Quick work and nested work show none."""
    if not is_watched():
        yield lambda _: None
        return

    from rich.console import Console
    from rich.progress import Progress

    bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
    task = bar.add_task(description, total=total)
    # On a timer, so that it shows even while one long step has not ended.
    (timer := threading.Timer(_SECONDS_BEFORE_SHOWING, bar.start)).start()
    try:
        with hide_progress():
            yield partial(bar.advance, task)
    finally:
        timer.cancel()
        timer.join()
        if bar.live.is_started:
            bar.stop()


def counted(description: str, items: Iterable[Item], total: int) -> list[Item]:
    """The items, with a bar while they are made."""
    found = []
    with progress(description, total) as advance:
        for item in items:
            found.append(item)
            advance(1)
    return found
