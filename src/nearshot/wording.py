"""Formatting of the names, counts, lists and scores that appear in messages to the user."""

import difflib
import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

_METRIC_NAMES = {
    "r2": "R²",
    "rmse": "root mean squared error",
    "mae": "mean absolute error",
    "micro_f1": "micro-F1",
    "macro_f1": "macro-F1",
}
_CONTROL_CODES = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
"""Unicode's C0 and C1 controls, and the characters that change the direction of text."""
_MAX_CHOICES_SHOWN = 12


class Option(NamedTuple):
    """A setting that a message points to: a keyword argument in Python, a flag in a command."""

    name: str
    """The setting's name, with underscores where the flag has hyphens."""
    value: str | tuple[str, ...] = ""
    """The value to suggest. With several values, the command line repeats the flag."""
    python_text: str = ""
    """The text to show in Python, where `name=value` would not be right."""

    def __str__(self) -> str:
        """Return the setting as a Python caller would write it, such as `keep='COLUMN'`."""
        if self.python_text:
            return self.python_text
        return f"{self.name}={self.value!r}"


def source_prefix(source: str) -> str:
    """Return "SOURCE: " to start a message about the file `source`, or "" if `source` is empty."""
    return f"{source}: " if source else ""


def format_count(number: int, noun: str, plural: str | None = None) -> str:
    """Format a number with its noun, as in "1 row" or "1,200 rows".

    `plural` is needed only for a noun whose plural is not made by adding "s".
    """
    if number != 1:
        noun = plural or noun + "s"
    return f"{number:,} {noun}"


def shorten(text: str, max_length: int) -> str:
    """Return `text`, cut to `max_length` characters with an ellipsis if it is longer."""
    return text if len(text) <= max_length else text[: max_length - 1] + "…"


def quote(value: object, max_length: int = 60) -> str:
    """Return `value`'s text, cut to `max_length` with an ellipsis, then quoted and escaped."""
    return repr(shorten(str(value), max_length))


def format_list(values: Iterable[object], max_items: int = 8) -> str:
    """Quote the first `max_items` values and count the rest, as in "'a', 'b' and 3 more"."""
    items = list(values)
    shown = ", ".join(quote(item) for item in items[:max_items])
    if len(items) <= max_items:
        return shown
    return f"{shown} and {len(items) - max_items:,} more"


def suggest_choice(name: str, choices: Iterable[str]) -> str:
    """Return a sentence that offers the choice closest to the misspelt `name`.

    If no choice is close, the sentence lists the first 12 choices and counts the rest.
    """
    valid_names = list(choices)
    close_matches = difflib.get_close_matches(name, valid_names, n=1)
    if close_matches:
        return f"Did you mean {quote(close_matches[0])}?"
    return f"Choose from {format_list(valid_names, _MAX_CHOICES_SHOWN)}."


def escape_control_codes(text: str) -> str:
    """Replace control codes with backslash escapes, so that `text` cannot drive the terminal."""
    return _CONTROL_CODES.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def format_metric_name(key: str) -> str:
    """Return the name to show for a metric's key, such as "mean absolute error" for "mae".

    A key with no name of its own just has its underscores replaced by spaces.
    """
    return _METRIC_NAMES.get(key, key.replace("_", " "))


def format_score(value: float, low: float, high: float) -> str:
    """Format a score with the ends of its interval, as in "0.912 (0.880 to 0.940)".

    `low` and `high` are those ends. The size of `value` sets the precision of all three: no
    decimals from 100 up, three from 0.1 to 10, and otherwise three significant digits.
    """
    magnitude = abs(value)
    if magnitude >= 100:
        style = ",.0f"
    elif 0.1 <= magnitude < 10:
        style = ".3f"
    else:
        style = "#.3g"
    return f"{value:{style}} ({low:{style}} to {high:{style}})"


def format_row(row: Mapping[str, object]) -> str:
    """Format a row as in "size 3, colour red", leaving out the cells that are None."""
    return ", ".join(f"{name} {cell}" for name, cell in row.items() if cell is not None)
