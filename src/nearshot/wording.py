"""Phrases shared by messages."""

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


class Option(NamedTuple):
    """A setting that a message points to. The command line spells it as a flag."""

    name: str
    value: str | tuple[str, ...] = ""
    """Several values repeat the flag."""
    in_python: str = ""

    def __str__(self) -> str:
        return self.in_python or f"{self.name}={self.value!r}"


def prefix(source: str) -> str:
    """The start of a message about this file, if there is one."""
    return f"{source}: " if source else ""


def count(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def quote(value: object, most: int = 60) -> str:
    text = str(value)
    return repr(text if len(text) <= most else text[: most - 1] + "…")


def listing(values: Iterable[object], most: int = 8) -> str:
    items = list(values)
    shown = ", ".join(quote(item) for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def suggestion(name: str, choices: Iterable[str]) -> str:
    """A sentence that points from a misspelt name to the nearest real one."""
    options = list(choices)
    close = difflib.get_close_matches(name, options, n=1)
    return f"Did you mean {quote(close[0])}?" if close else f"Choose from {listing(options, 12)}."


def printable(text: str) -> str:
    """Spell out control codes, so that a user's text cannot drive the terminal."""
    return _CONTROL_CODES.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def metric_name(key: str) -> str:
    return _METRIC_NAMES.get(key, key.replace("_", " "))


def score_text(value: float, low: float, high: float) -> str:
    size = abs(value)
    style = ",.0f" if size >= 100 else ".3f" if 0.1 <= size < 10 else "#.3g"
    return f"{value:{style}} ({low:{style}} to {high:{style}})"


def spell_row(row: Mapping[str, object]) -> str:
    return ", ".join(f"{name} {cell}" for name, cell in row.items() if cell is not None)
