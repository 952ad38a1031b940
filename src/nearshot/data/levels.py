"""The order of a rating's levels: as the user listed them, or by the numbers that they hold."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from nearshot.data.cells import spell
from nearshot.data.numbers import readings

_LEADING_NUMBER = re.compile(r"[-+−]?\d+([.,]\d+)?")


def numbers_of(labels: Iterable[Any]) -> list[float] | None:
    """If each is a number, or begins with one as "4 stars" does, and no two are the same."""
    found = [_number(label) for label in labels]
    numbers = [number for number in found if number is not None]
    return numbers if len(set(numbers)) == len(found) else None


def in_order(listed: Sequence[Any], more: Iterable[Any]) -> list[Any] | None:
    """The listed levels with the others among them, or None if their places cannot be told."""
    spelled = set(map(spell, listed))
    levels = [*listed, *(label for label in more if spell(label) not in spelled)]
    if len(levels) == len(listed):
        return levels
    if (numbers := numbers_of(levels)) is None:
        return None
    for falling in (False, True):
        if (own := numbers[: len(listed)]) == sorted(own, reverse=falling):
            return [
                level for _, level in sorted(zip(numbers, levels, strict=True), reverse=falling)
            ]
    return None


def _number(label: Any) -> float | None:
    if not isinstance(label, str):
        return float(label)
    leading = _LEADING_NUMBER.match(label)
    found = readings(label) or (readings(leading[0]) if leading else {})
    return found.get(".", found.get(","))
