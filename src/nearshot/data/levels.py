"""The order of a rating's levels: as the user listed them, or by the numbers that they hold."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from nearshot.data.cells import format_cell
from nearshot.data.numbers import DECIMAL_MARKS, TRUTH_VALUES, parse_number

_BARE_NUMBER = re.compile(r"[-+−]?\d+([.,]\d+)?")
"""A number with at most a sign and a decimal part: "4", "-1" or "2,5"."""


class _NumberedLevel(NamedTuple):
    """A level such as "4 stars", split into its number and its unit."""

    value_by_mark: dict[str, float]
    """Its number under each decimal mark that fits. It is empty if the level has no number."""
    unit: str
    """Its letters, in lower case and without a plural's s."""


def parse_level_numbers(levels: Iterable[Any]) -> list[float] | None:
    """Return the number in each level of a rating scale, or None if numbers cannot order them.

    Each level must be a distinct number, begin with one as "4 stars" does, or be "true" or "false".
    The order must be the same whether a point or a comma marks decimals. The words after the
    numbers must all be the same but for case and a plural's s, unlike in "30 min" and "2 hours",
    unless the numbers are consecutive, as in "1 poor", "2 fair".
    """
    parsed_levels = [_parse_level(level) for level in levels]
    interpretations = [
        [level.value_by_mark[mark] for level in parsed_levels]
        for mark in DECIMAL_MARKS
        if all(mark in level.value_by_mark for level in parsed_levels)
    ]
    if not interpretations:
        return None
    numbers = interpretations[0]
    if len(set(numbers)) < len(numbers):
        return None
    if not np.array_equal(np.argsort(numbers), np.argsort(interpretations[-1])):
        return None
    # Words may name numbered codes, but "30 min" and "2 hours" are in different units.
    are_consecutive = (np.diff(sorted(numbers)) == 1).all()
    share_unit = len({level.unit for level in parsed_levels}) < 2
    return numbers if are_consecutive or share_unit else None


def insert_levels(listed: Sequence[Any], others: Iterable[Any]) -> list[Any] | None:
    """Return a rating scale's `listed` levels, with the new ones in `others` in numerical order.

    For example, ["1 star", "3 stars"] gains "2 stars" in the middle. The result is None if a new
    level cannot be placed: some level has no usable number, or the listed ones neither rise nor
    fall.
    """
    listed_texts = set(map(format_cell, listed))
    new_levels = [level for level in others if format_cell(level) not in listed_texts]
    levels = [*listed, *new_levels]
    if not new_levels:
        return levels
    numbers = parse_level_numbers(levels)
    if numbers is None:
        return None
    listed_numbers = numbers[: len(listed)]
    for descending in (False, True):
        if listed_numbers == sorted(listed_numbers, reverse=descending):
            ranked = sorted(zip(numbers, levels, strict=True), reverse=descending)
            return [level for _, level in ranked]
    return None


def is_number_scale(levels: Sequence[str]) -> bool:
    """Return whether a rating's levels are just numbers, as "1", "2", "3", that rise or fall.

    The result is False if there are no levels.
    """
    if not levels or not all(map(_BARE_NUMBER.fullmatch, levels)):
        return False
    numbers = parse_level_numbers(levels)
    return numbers is not None and sorted(numbers) in (numbers, numbers[::-1])


def unify_number_spellings(labels: Sequence[str], known: Iterable[str]) -> list[str]:
    """Return the labels, with one spelling for those that are the same number, such as 2 and 2.0.

    Each number is spelled as in `known`, the levels of the rating so far, if it is among them, and
    otherwise in its commonest way. A label such as 1,234, which could be two numbers, is left
    alone.
    """
    counts = Counter(labels)
    commonest_first = sorted(counts, key=lambda label: (-counts[label], label))
    spelling_by_value: dict[float, str] = {}
    replacements = {}
    for label in [*sorted(known), *commonest_first]:
        values = set(parse_number(label).values())
        if len(values) == 1:
            replacements[label] = spelling_by_value.setdefault(values.pop(), label)
    return [replacements.get(label, label) for label in labels]


def declared_levels(y: object) -> list[Any]:
    """Return the levels, in order, of an ordered pandas categorical or a Polars Enum, else []."""
    dtype: Any = getattr(y, "dtype", None)
    is_ordered = isinstance(dtype, pl.Enum) or getattr(dtype, "ordered", False)
    return dtype.categories.to_list() if is_ordered else []


def _parse_level(level: Any) -> _NumberedLevel:
    """Split a level of a rating, such as "4 stars", into its number and its unit, here "star".

    The result's `value_by_mark` maps each decimal mark, "." or ",", under which the number is valid
    to its value, and is empty if there is no number. "true" and "false" count as 1 and 0.
    """
    if not isinstance(level, str):
        return _NumberedLevel(dict.fromkeys(DECIMAL_MARKS, float(level)), unit="")
    if level.lower() in TRUTH_VALUES:
        return _NumberedLevel(dict.fromkeys(DECIMAL_MARKS, TRUTH_VALUES[level.lower()]), unit="")
    value_by_mark = parse_number(level)
    leading_number = _BARE_NUMBER.match(level)
    if not value_by_mark and leading_number:
        value_by_mark = parse_number(leading_number[0])
    letters = "".join(filter(str.isalpha, level))
    return _NumberedLevel(value_by_mark, unit=letters.lower().removesuffix("s"))
