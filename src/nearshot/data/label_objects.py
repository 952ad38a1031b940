"""Labels that an annotation tool exports inside JSON objects, such as {"choices": ["a", "b"]}."""

import ast
import json
import re
import warnings
from contextlib import suppress
from typing import Any

from nearshot.data.cells import format_cell, to_json_text
from nearshot.errors import InputError
from nearshot.wording import format_list, quote

OBJECT_START = r"""^(?:\[\s*)?\{\s*["'}]"""
"""The start of an object or a list of them. A label such as {urgent} does not match."""

_LABEL_KEYS = ("choices", "value", "label", "rating", "number", "result")
"""The fields in which Label Studio, Argilla and the like put an answer, or an object with one."""
_UNFINISHED_STATUSES = ("discarded", "draft")
_PARSING_ERRORS = (ValueError, SyntaxError, TypeError, RecursionError, MemoryError)
_MAX_DEPTH = 8

_Answer = str | frozenset[str]
"""One label, or a list of labels whose order does not matter."""


def holds_object(text: str) -> bool:
    """Return whether a cell's text starts as an object, or as a list of objects."""
    return re.match(OBJECT_START, text) is not None


def unwrap_label(text: str) -> str | None:
    """Return the label in a cell that holds an object or a list of responses, or None if none.

    Several labels come back as a JSON list. Raise an `InputError`, worded to follow the cell's
    location, if the cell cannot be understood or if its responses disagree.
    """
    try:
        answers = _collect_answers(_parse_object(text), depth=0)
    except _PARSING_ERRORS:
        raise InputError(
            f"holds {quote(text)}, in which no label can be found. Put the label alone in the "
            'cell, or in an object such as {"value": "a"} or {"choices": ["a", "b"]}.'
        ) from None
    texts = sorted(
        answer if isinstance(answer, str) else to_json_text(sorted(answer)) for answer in answers
    )
    if len(texts) > 1:
        raise InputError(
            f"holds responses that disagree: {format_list(texts)}. Keep one, or empty the cell."
        )
    return texts[0] if texts else None


def _parse_object(text: str) -> Any:
    """Parse JSON, or the Python literal that pandas writes in its place."""
    with suppress(ValueError):
        return json.loads(text, parse_float=_format_float)
    with warnings.catch_warnings(action="ignore"):  # Python warns of an unknown escape.
        return ast.literal_eval(text)


def _format_float(digits: str) -> str:
    """Return a JSON number as the label that it would be in a cell of its own: 3.0 is "3"."""
    return format_cell(float(digits))


def _collect_answers(value: Any, depth: int) -> set[_Answer]:
    """Return the distinct answers in a parsed cell, or raise `ValueError` if it is unclear."""
    if depth > _MAX_DEPTH:
        raise ValueError("nested too deeply")
    if isinstance(value, dict):
        return _collect_answers(_find_answer_field(value), depth + 1)
    if not isinstance(value, list | set):
        label = "" if value is None else format_cell(value).strip()
        return {label} if label else set()
    if value and all(isinstance(item, dict) for item in value):
        return set().union(*(_collect_answers(item, depth + 1) for item in value))
    if any(isinstance(item, dict | list) for item in value):
        raise ValueError("not a flat list")
    return {frozenset(format_cell(item).strip() for item in value if item is not None)}


def _find_answer_field(response: dict[Any, Any]) -> Any:
    """Return the field of an object that holds its answer, or None if it has no finished one.

    Raise `ValueError` if the object has no such field or several, or if it labels a span of text.
    """
    if response.get("status") in _UNFINISHED_STATUSES or response.get("result") == []:
        return None
    # Parquet gives every object of a column the same fields, and fills the spare ones with null.
    filled = {key: value for key, value in response.items() if value is not None}
    answers = [filled[key] for key in _LABEL_KEYS if key in filled]
    if not answers and (not filled or any(key in response for key in _LABEL_KEYS)):
        return None
    if len(answers) != 1 or "start" in filled:
        raise ValueError("no single answer")
    return answers[0]
