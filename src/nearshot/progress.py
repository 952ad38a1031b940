"""Progress bars for long work, drawn on standard error and only where a person is watching."""

import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import TypeVar

Item = TypeVar("Item")

_SECONDS_BEFORE_SHOWING = 1.0

_is_hidden = ContextVar("progress_hidden", default=False)


@contextmanager
def hide_progress() -> Iterator[None]:
    """Suppress the progress bars that this thread would start inside the `with` block."""
    token = _is_hidden.set(True)
    try:
        yield
    finally:
        _is_hidden.reset(token)


def should_show_progress() -> bool:
    """Return whether a progress bar should be drawn.

    That is so when standard error is a terminal or the code runs in a Jupyter notebook, unless
    `hide_progress` is in force.
    """
    if _is_hidden.get():
        return False
    is_terminal = bool(sys.stderr and sys.stderr.isatty())
    return is_terminal or "ipykernel" in sys.modules


@contextmanager
def progress_bar(description: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """Show a progress bar during the `with` block, and yield a function that advances it by n.

    `description` labels the bar. `total` is the number of steps, or None if that is unknown. No bar
    appears for work that ends within a second, inside another bar's block, or outside a terminal or
    a notebook.
    """
    if not should_show_progress():
        yield lambda _: None
        return

    from rich.console import Console
    from rich.progress import Progress

    bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
    task_id = bar.add_task(description, total=total)
    # A timer starts the bar, so that it appears even in the middle of one long step.
    timer = threading.Timer(_SECONDS_BEFORE_SHOWING, bar.start)
    timer.start()
    try:
        with hide_progress():
            yield partial(bar.advance, task_id)
    finally:
        timer.cancel()
        timer.join()
        if bar.live.is_started:
            bar.stop()


def collect_with_progress(description: str, items: Iterable[Item], total: int) -> list[Item]:
    """Collect a lazy iterable of `total` items into a list, and show a progress bar meanwhile."""
    collected = []
    with progress_bar(description, total) as advance:
        for item in items:
            collected.append(item)
            advance(1)
    return collected
