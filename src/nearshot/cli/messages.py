"""A command's notices and errors as text for standard error, with each setting as its flag."""

import shlex
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from nearshot.notices import Listener, Notice, collected, notify
from nearshot.progress import hide_progress
from nearshot.wording import Option, escape_control_codes


class _Remark(Notice):
    """A command's own word on what it did, such as where it saved its output."""

    text: str
    says = "{text}"
    severity = "note"


def remark(text: str) -> None:
    """Tell the user what the command did, in a notice that --quiet hides like any other."""
    notify(_Remark(text))


def sentence(pieces: Iterable[object]) -> str:
    """Join the pieces of a notice or an error into its text, with each `Option` as its flag."""
    return "".join(
        _format_flag(piece) if isinstance(piece, Option) else str(piece) for piece in pieces
    )


def _format_flag(option: Option) -> str:
    """Return a setting as a user would type it, such as "--task regression" or "--balanced".

    With several values, the flag is repeated and each value is quoted for the shell.
    """
    flag = f"--{option.name.replace('_', '-')}"
    if isinstance(option.value, str):
        return f"{flag} {option.value}".strip()
    return " ".join(f"{flag} {shlex.quote(value)}" for value in option.value)


def make_notice_printer() -> Listener:
    """Return a listener that prints each distinct notice once on standard error.

    A large file is read in chunks, each of which may give the same notice.
    """
    seen: set[str] = set()

    def print_once(notice: Notice) -> None:
        """Print a notice, unless one with the same text has been printed."""
        text = sentence(notice.words())
        if text not in seen:
            seen.add(text)
            print(f"note: {escape_control_codes(text)}", file=sys.stderr)

    return print_once


@contextmanager
def silence_if(quiet: bool) -> Iterator[None]:
    """Hide notices and progress bars during the `with` block, if `quiet` is true."""
    if not quiet:
        yield
        return
    with hide_progress(), collected():
        yield
