"""Notices: typed messages that tell the caller what was decided or found on their behalf.

Code that makes such a decision calls `notify` with an instance of a `Notice` subclass. The notice
goes to the listener of the current thread: the command line prints it, the service returns it with
the predictions, and when nobody is listening it becomes a Python warning.
"""

import warnings
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from string import Formatter
from typing import Any, ClassVar, Literal, dataclass_transform

from nearshot.errors import NearshotNotice
from nearshot.wording import Option, format_count, format_list, quote, source_prefix

_FORMATTERS: dict[str, Callable[[Any], str]] = {
    "list": format_list,
    "prefix": source_prefix,
    "quote": quote,
}
"""The format specs that a notice's template may use, beyond Python's own."""


@dataclass_transform(frozen_default=True)
class Notice:
    """The base class of every message that informs the user without stopping the work.

    A subclass lives beside the code that gives it. It declares the facts that it states as fields,
    and its message as the template `says`. It becomes a frozen dataclass by itself.
    """

    says: ClassVar[str]
    """The message, as a format string over the fields.

    Besides Python's format specs, a field may use "list", "prefix", "quote", or "#NOUN" for a count
    with its noun: "{rows:#row}" gives "1 row" or "2 rows".
    """
    severity: ClassVar[Literal["routine", "note", "warning"]] = "warning"
    """How much attention a command should ask for.

    "routine" says how an ordinary input was read. A "note" says what was done or found. A
    "warning" means that a result may be wrong, or not what the user meant.
    """
    warns_in_python: ClassVar[bool] = True
    """Whether the notice becomes a Python warning when nobody is listening."""

    def __init_subclass__(cls) -> None:
        """Make each subclass a frozen dataclass of the fields that it declares."""
        dataclass(frozen=True)(cls)

    def message_parts(self) -> Iterator[str | Option]:
        """Yield the pieces of the message in order, to be joined with nothing between them.

        A setting that the message suggests is yielded as an `Option` and not as text, so that the
        caller can show it as a command-line flag or as a Python keyword argument.
        """
        for literal_text, field_name, format_spec, _ in Formatter().parse(self.says):
            yield literal_text
            if field_name:
                yield _format_field(getattr(self, field_name), format_spec or "")

    def __str__(self) -> str:
        """Return the whole message, with any setting that it suggests written as `name=value`."""
        return "".join(map(str, self.message_parts()))


class Step(Notice):
    """A long job has reached one of its numbered steps."""

    what: str
    """The noun for a step, such as "Run"."""
    number: int
    total: int
    detail: str
    says = "{what} {number} of {total}: {detail}."
    severity = "note"


class Skipped(Notice):
    """Something optional cannot be used, and the work goes on without it."""

    what: str
    """A phrase for what is left out, such as "the image encoder"."""
    reason: str
    """One or more whole sentences."""
    says = "Going on without {what}. {reason}"


class ColumnNotice(Notice):
    """The base class of the notices about one column of a table."""

    source: str
    """The file that the table came from, or "" if there is none."""
    column: str


Listener = Callable[[Notice], None]


def _format_field(value: Any, format_spec: str) -> str | Option:
    """Format one value for a message's template, by the `format_spec` after the colon in its field.

    Besides Python's own specs there are "list", "prefix", "quote", and "#row" for a count such as
    "2 rows". An `Option`, a setting to suggest, is returned as it is, to be spelled later.
    """
    if format_spec.startswith("#"):
        return format_count(value, noun=format_spec[1:])
    if format_spec in _FORMATTERS:
        return _FORMATTERS[format_spec](value)
    if isinstance(value, Option):
        return value
    return format(value, format_spec)


def _warn_in_python(notice: Notice) -> None:
    """Issue a message for the user as a `NearshotNotice` warning, if its class allows that.

    A class of notice opts out by setting `warns_in_python` to False.
    """
    if not notice.warns_in_python:
        return
    warning = NearshotNotice(str(notice))
    warning.notice = notice
    warnings.warn(warning, stacklevel=4)


_listener: ContextVar[Listener] = ContextVar("listener", default=_warn_in_python)


def notify(notice: Notice) -> None:
    """Send a message for the user to this thread's listener, or else issue it as a Python warning.

    The listener is the callback that `send_notices_to` has set, such as one that prints messages.
    Without one, a notice whose `warns_in_python` is False is dropped.
    """
    listener = _listener.get()
    listener(notice)


@contextmanager
def send_notices_to(listener: Listener) -> Iterator[None]:
    """Redirect this thread's messages for the user to the callback `listener`, in a `with` block.

    Meanwhile they go nowhere else, and are not issued as Python warnings.
    """
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


@contextmanager
def collect_notices() -> Iterator[list[Notice]]:
    """Yield a list that gathers this thread's messages for the user, instead of showing them."""
    notices: list[Notice] = []
    with send_notices_to(notices.append):
        yield notices


@contextmanager
def hold_column_notices() -> Iterator[list[ColumnNotice]]:
    """Yield a list that gathers the notices about single columns, while all others are shown.

    The caller can then pass on just those about the columns that turn out to be used.
    """
    held: list[ColumnNotice] = []
    show = _listener.get()

    def hold_or_show(notice: Notice) -> None:
        """Keep a notice about a column, and show any other."""
        if isinstance(notice, ColumnNotice):
            held.append(notice)
        else:
            show(notice)

    with send_notices_to(hold_or_show):
        yield held


def notify_except_about(notices: Iterable[ColumnNotice], columns: Collection[str]) -> None:
    """Give each of the held `notices`, unless it is about one of these `columns`."""
    for notice in notices:
        if notice.column not in columns:
            notify(notice)
