"""The order of a rating's levels: as the user listed them, or by the numbers that they hold."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import polars as pl

from nearshot.data.cells import spell
from nearshot.data.numbers import readings

_LEADING_NUMBER = re.compile(r"[-+−]?\d+([.,]\d+)?")
_TRUTHS = {"false": 0.0, "true": 1.0}


def numbers_of(labels: Iterable[Any]) -> list[float] | None:
    """If each is a number, or begins with one as "4 stars" does, and their order is clear."""
    parts = [_split(label) for label in labels]
    marks = [mark for mark in ".," if all(mark in found for found, _ in parts)]
    each = [[found[mark] for found, _ in parts] for mark in marks]
    if not each or len(set(numbers := each[0])) < len(parts):
        return None
    # Words may name numbered codes, but "30 min" and "2 hours" are in different units.
    are_codes = (np.diff(sorted(numbers)) == 1).all()
    is_clear = np.array_equal(np.argsort(numbers), np.argsort(each[-1]))
    return numbers if is_clear and (are_codes or len({unit for _, unit in parts}) < 2) else None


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
            ranked = sorted(zip(numbers, levels, strict=True), reverse=falling)
            return [level for _, level in ranked]
    return None


def is_number_scale(levels: Sequence[str]) -> bool:
    """Tell whether there are levels, and they are bare numbers in rising or falling order."""
    if not levels or not all(map(_LEADING_NUMBER.fullmatch, levels)):
        return False
    numbers = numbers_of(levels)
    return numbers is not None and sorted(numbers) in (numbers, numbers[::-1])


def one_spelling(labels: Sequence[str], known: Iterable[str]) -> list[str]:
    """2 and 2.0 are one level. It is spelled as it is `known`, or else as it mostly is."""
    counts, usual = Counter(labels), dict[float, str]()
    ranked = [*sorted(known), *sorted(counts, key=lambda label: (-counts[label], label))]
    values = {label: set(readings(label).values()) for label in ranked}
    same = {one: usual.setdefault(min(v), one) for one, v in values.items() if len(v) == 1}
    return [same.get(label, label) for label in labels]


def declared_levels(y: Any) -> list[Any]:
    """Of pandas's ordered categorical, or of polars's Enum."""
    dtype: Any = getattr(y, "dtype", None)
    return (
        dtype.categories.to_list() if getattr(dtype, "ordered", isinstance(dtype, pl.Enum)) else []
    )


def _split(label: Any) -> tuple[dict[str, float], str]:
    """Its number under each decimal mark, and the letters that follow, less a plural's s."""
    if not isinstance(label, str):
        return dict.fromkeys(".,", float(label)), ""
    if label.lower() in _TRUTHS:
        return dict.fromkeys(".,", _TRUTHS[label.lower()]), ""
    leading, letters = _LEADING_NUMBER.match(label), "".join(filter(str.isalpha, label))
    found = readings(label) or (readings(leading[0]) if leading else {})
    return dict(found), letters.lower().removesuffix("s")
