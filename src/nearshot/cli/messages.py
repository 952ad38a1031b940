"""A command's notices and errors as text for standard error, with each setting as its flag.

How a notice is printed depends on its severity. A "warning" and a "note" each get a line at once.
The "routine" ones, which say how the input was read, are held back so that they can share one line.
That line is printed when the command has something to show or to remark, or when it ends.
"""

import os
import shlex
import sys
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar

from nearshot.notices import Notice, collect_notices, notify, send_notices_to
from nearshot.progress import hide_progress
from nearshot.wording import Option, escape_control_codes, source_prefix

_BOLD_YELLOW = "\x1b[1;33m"
_RESET_STYLE = "\x1b[0m"


class _Remark(Notice):
    """A command's own word on what it did, such as where it saved its output."""

    text: str
    says = "{text}"
    severity = "note"


def remark(text: str) -> None:
    """Tell the user on standard error what the command did, such as where it saved a file.

    Any notices that were being held back are printed first. --quiet hides the remark.
    """
    release_routine_notices()
    notify(_Remark(text))


def format_message(pieces: Iterable[object]) -> str:
    """Join the pieces of a notice or an error into its text for the command line.

    A piece that is an `Option`, the mention of a setting, is written as a flag such as "--task
    regression". Any other piece is converted with `str`.
    """
    return "".join(
        _format_flag(piece) if isinstance(piece, Option) else str(piece) for piece in pieces
    )


def _format_flag(option: Option) -> str:
    """Return a setting as a user would type it, such as "--task regression" or "--balanced".

    If its value is not one string, the flag is repeated for each item, quoted for the shell.
    """
    flag = f"--{option.name.replace('_', '-')}"
    if isinstance(option.value, str):
        return f"{flag} {option.value}".strip()
    return " ".join(f"{flag} {shlex.quote(value)}" for value in option.value)


class _NoticePrinter:
    """A printer of one command's notices on standard error, which any of its threads may use."""

    def __init__(self) -> None:
        self._seen_messages: set[str] = set()
        self._held: list[Notice] = []
        self._is_holding = True
        self._lock = threading.Lock()
        # This is decided at the start, since a progress bar replaces `sys.stderr` while it shows.
        self._uses_colour = _can_use_colour()

    def receive(self, notice: Notice) -> None:
        """Print a notice on a line of its own, or hold a routine one back until `release`.

        Routine notices say how the input was read, and wait so that they can share one line. A
        message that was received before is dropped, since each chunk of a file may give it.
        """
        message = format_message(notice.message_parts())
        with self._lock:
            if message in self._seen_messages:
                return
            self._seen_messages.add(message)
            if notice.severity == "warning":
                self._print_line(f"warning: {message}", highlight=self._uses_colour)
            elif notice.severity == "routine" and self._is_holding:
                self._held.append(notice)
            else:
                self._print_line(f"note: {message}")

    def release(self) -> None:
        """Print the notices that were held back to share one line, and hold back no more.

        Those are the routine ones, which say how the input was read.
        """
        with self._lock:
            self._is_holding = False
            held = self._held
            self._held = []
            if held:
                self._print_line(f"note: {_join_notices(held)}")

    @staticmethod
    def _print_line(text: str, *, highlight: bool = False) -> None:
        """Print `text` on standard error, safely escaped, and in bold yellow if `highlight`."""
        line = escape_control_codes(text)
        if highlight:
            line = f"{_BOLD_YELLOW}{line}{_RESET_STYLE}"
        print(line, file=sys.stderr)


def _can_use_colour() -> bool:
    """Return whether standard error is a terminal that shows colour, and NO_COLOR is not set."""
    if os.environ.get("NO_COLOR") or not (sys.stderr and sys.stderr.isatty()):
        return False
    from rich.console import detect_legacy_windows

    return not detect_legacy_windows()  # That console would show the escape codes themselves.


def _join_notices(notices: Sequence[Notice]) -> str:
    """Join the messages of notices into one paragraph, which names each source file only once.

    The messages about no file come first. Then come each file's name and the messages about it:

        Task: regression of 'y'. a.csv: read as text: 'note'. Left out, as an ID: 'key'.
    """
    # A message may start with a file's name without having a field for it, as part of a target's.
    prefixes = {source_prefix(str(getattr(notice, "source", ""))) for notice in notices}
    messages_by_prefix: dict[str, list[str]] = {"": []}
    for notice in notices:
        message = format_message(notice.message_parts())
        prefix = max(filter(message.startswith, prefixes), key=len, default="")
        earlier_messages = messages_by_prefix.setdefault(prefix, [])
        is_worded_to_follow_source = bool(prefix) or hasattr(notice, "source")
        if is_worded_to_follow_source and (earlier_messages or not prefix):
            message = message.removeprefix(prefix)
            message = message[:1].upper() + message[1:]
        earlier_messages.append(message)
    return " ".join(message for messages in messages_by_prefix.values() for message in messages)


_printer: ContextVar[_NoticePrinter | None] = ContextVar("notice_printer", default=None)


@contextmanager
def print_notices() -> Iterator[None]:
    """Print the notices of the command that runs in the `with` block, each distinct one once.

    They go to standard error. Routine ones, which say how the input was read, are held back to
    share one line. Any that are still held when the block ends are printed then, even after an
    error.
    """
    printer = _NoticePrinter()
    token = _printer.set(printer)
    try:
        with send_notices_to(printer.receive):
            yield
    finally:
        _printer.reset(token)
        with suppress(OSError):  # After a hang-up, this must not hide why the command ended.
            printer.release()


def release_routine_notices() -> None:
    """Print the running command's routine notices on one line, and any later ones as they come.

    Routine notices say how the input was read, and are held back until this is called. A command
    calls this before it prints its results, or its address if it is a server.
    """
    printer = _printer.get()
    if printer is not None:
        printer.release()


@contextmanager
def silence_if(quiet: bool) -> Iterator[None]:
    """Hide notices and progress bars during the `with` block, if `quiet` is true."""
    if not quiet:
        yield
        return
    with hide_progress(), collect_notices():
        yield
