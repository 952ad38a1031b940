"""Notices and errors on standard error, with each option spelled as its flag."""

import shlex
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from nearshot.notices import Notice, collected, notify
from nearshot.progress import hide_progress
from nearshot.wording import Option, escape_control_codes


class _Remark(Notice):
    text: str
    says = "{text}"
    severity = "note"


def remark(text: str) -> None:
    """A command's own word on what it did, which --quiet hides like any notice."""
    notify(_Remark(text))


def sentence(words: Iterable[object]) -> str:
    return "".join(_flag(word) if isinstance(word, Option) else str(word) for word in words)


def _flag(option: Option) -> str:
    values = [option.value] if isinstance(option.value, str) else map(shlex.quote, option.value)
    return " ".join(f"--{option.name.replace('_', '-')} {value}".strip() for value in values)


def notice_printer() -> Callable[[Notice], None]:
    """It prints each once, though every stretch of a file may give it."""
    shown = set()

    def show(notice: Notice) -> None:
        if (text := sentence(notice.words())) not in shown:
            shown.add(text)
            print(f"note: {escape_control_codes(text)}", file=sys.stderr)

    return show


@contextmanager
def quietly(quiet: bool) -> Iterator[None]:
    if not quiet:
        yield
        return
    with hide_progress(), collected():
        yield
