"""Decisions made on the user's behalf, as typed values that go to whoever made the call."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from string import Formatter
from typing import Any, ClassVar, Literal, dataclass_transform

from nearshot.errors import NearshotNotice
from nearshot.wording import Option, format_count, format_list, quote, source_prefix

_STYLES: dict[str, Callable[[Any], str]] = {
    "list": format_list,
    "prefix": source_prefix,
    "quote": quote,
}


@dataclass_transform(frozen_default=True)
class Notice:
    """A subclass declares its fields, beside the code that gives it."""

    says: ClassVar[str]
    """A format string. A field's style is one of Python's or of _STYLES, or #noun for a count."""
    severity: ClassVar[Literal["routine", "note", "warning"]] = "warning"
    """How much attention a command should ask for.

    "routine" says how an ordinary input was read. A "note" says what was done or found. A
    "warning" means that a result may be wrong, or not what the user meant.
    """
    warns_in_python: ClassVar[bool] = True
    """Whether it becomes a Python warning when nobody is listening."""

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True)(cls)

    def words(self) -> Iterator[str | Option]:
        for text, name, style, _ in Formatter().parse(self.says):
            yield text
            if name:
                yield _styled(getattr(self, name), style or "")

    def __str__(self) -> str:
        return "".join(map(str, self.words()))


class Step(Notice):
    what: str
    number: int
    total: int
    detail: str
    says = "{what} {number} of {total}: {detail}."
    severity = "note"


class Skipped(Notice):
    what: str
    reason: str
    says = "Going on without {what}. {reason}"


class ColumnNotice(Notice):
    source: str
    column: str


def _styled(value: Any, style: str) -> str | Option:
    if style.startswith("#"):
        return format_count(value, style[1:])
    if style in _STYLES:
        return _STYLES[style](value)
    return value if isinstance(value, Option) else format(value, style)


def _warn(notice: Notice) -> None:
    if not notice.warns_in_python:
        return
    warning = NearshotNotice(str(notice))
    warning.notice = notice
    warnings.warn(warning, stacklevel=4)


_listener: ContextVar[Callable[[Notice], None]] = ContextVar("listener", default=_warn)


def notify(notice: Notice) -> None:
    """Tell this thread's listener. With none, it is a Python warning."""
    _listener.get()(notice)


@contextmanager
def listening(listener: Callable[[Notice], None]) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


@contextmanager
def collected() -> Iterator[list[Notice]]:
    """Gather this thread's notices, in place of showing them."""
    notices: list[Notice] = []
    with listening(notices.append):
        yield notices
