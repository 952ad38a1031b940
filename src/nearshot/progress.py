"""Progress bars for long work, on standard error and only where a person is watching."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar

_SECONDS_BEFORE_SHOWING = 1.0
_hidden = ContextVar("progress_hidden", default=False)


@contextmanager
def hide_progress() -> Iterator[None]:
    token = _hidden.set(True)
    try:
        yield
    finally:
        _hidden.reset(token)


@contextmanager
def progress(description: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances the bar. Quick work and nested work show none."""
    if _hidden.get() or not ((sys.stderr and sys.stderr.isatty()) or "ipykernel" in sys.modules):
        yield lambda _: None
        return

    from rich.console import Console
    from rich.progress import Progress

    bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
    task = bar.add_task(description, total=total)
    started = time.monotonic()
    with hide_progress(), ExitStack() as stack:

        def advance(amount: int) -> None:
            bar.advance(task, amount)
            if not bar.live.is_started and time.monotonic() - started > _SECONDS_BEFORE_SHOWING:
                stack.enter_context(bar)

        yield advance
