"""Finding a stored row whose cells have changed: by its ID, or by other cells that only it has."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Mapping
from functools import cache, cached_property
from itertools import accumulate

import polars as pl

from nearshot.labelling.comparison import Comparison
from nearshot.labelling.label_file import Key, Stored

_NAMES_AN_ID = re.compile(r"^id|id$|key$", re.IGNORECASE)
_LONG_KEY = 20
"""So many characters do not turn up in a new row by chance."""
_DENSE = 10
"""Numbered IDs within so many times the count of rows may be used again by any other file."""
_LEAST_KAPPA = 0.6
_MOST_WITNESSES = 200


def find_edited(comparison: Comparison, found: Mapping[int, Stored]) -> dict[int, Stored]:
    """Return, by position, the stored rows that are not yet `found` but can be told for sure."""
    placed = {one.id for one in found.values()}
    waiting = [place for place, one in enumerate(comparison.stored) if one.id not in placed]
    if not waiting:
        return {}
    evidence = _Evidence(comparison)
    columns = (_IdColumn(evidence, name) for name in evidence.ids)
    ids = [column for column in columns if column.is_steady()]
    claims = {place: _row_of(evidence, ids, place) for place in waiting}
    times = Counter(claims.values())
    return {
        row: comparison.stored[place]
        for place, row in claims.items()
        if row is not None and row not in found and times[row] == 1
    }


def _row_of(evidence: "_Evidence", ids: list["_IdColumn"], place: int) -> int | None:
    named = [column for column in ids if column.pair.stored[place]]
    rows = [column.confirmed_row(place) for column in named] + [evidence.by_content(place)]
    row = next((row for row in rows if row is not None), None)
    # A row with another ID is another row, whatever else it has in common.
    if row is None or any(one.pair.stored[place] != one.pair.current[row] for one in named):
        return None
    return row


class _Evidence:
    """Where the keys of the stored rows lead."""

    def __init__(self, comparison: Comparison) -> None:
        self.comparison, rows = comparison, comparison.rows
        self.ids = [name for name in rows.ids if name in comparison.pairs]
        self.content = [name for name in comparison.pairs if name not in self.ids]
        self.equal_rows = cache(comparison.equal_rows)
        self.by_content = cache(self._by_content)
        # Version 1 of the file kept no keys. Those of the input as it is now must do.
        self._usual_keys = [key for key in rows.usual_keys() if set(key) <= set(comparison.pairs)]

    def keys(self, place: int) -> list[Key]:
        """Return the keys that singled out a stored row, of those whose columns are still there."""
        keys, names = self.comparison.stored[place].seen.keys, self.comparison.names
        if keys is None:
            return self._usual_keys
        return [tuple(names[name] for name in key) for key in keys if set(key) <= set(names)]

    def content_keys(self, place: int) -> list[Key]:
        return [key for key in self.keys(place) if not set(key) & set(self.ids)]

    def by_key(self, place: int, key: Key) -> int | None:
        rows = self.equal_rows(key)[place]
        is_filled = any(self.comparison.pairs[name].stored[place] for name in key)
        return rows[0] if len(rows) == 1 and is_filled else None

    def _by_content(self, place: int) -> int | None:
        """Return the one row to which the keys other than IDs lead, if that is no coincidence."""
        leads = {key: self.by_key(place, key) for key in self.content_keys(place)}
        leads = {key: row for key, row in leads.items() if row is not None}
        row, *others = set(leads.values()) or [None]
        if row is None or others:
            return None
        pairs, features = self.comparison.pairs, set(self.comparison.rows.features)
        for key in leads:
            length = sum(len(pairs[name].stored[place]) for name in key)
            if features <= set(key) or length >= _LONG_KEY:
                return row
        return row if self.comparison.likeness(place, row, self.content) > 0.5 else None


class _IdColumn:
    """A column that looks like an ID, but may be a row number that was counted anew."""

    def __init__(self, evidence: _Evidence, name: str) -> None:
        self._evidence, self._name = evidence, name
        self.pair, self._stored = evidence.comparison.pairs[name], evidence.comparison.stored
        numbers = _numbers_in(self.pair.current)
        span = numbers.max() - numbers.min() + 1 if numbers.count() == len(numbers) else None  # type: ignore[operator]
        self._is_dense = span is not None and span <= _DENSE * len(numbers)
        self._is_counter = span == len(numbers)
        self._is_row_number = self._is_counter and numbers.min() in (0, 1)
        self._is_row_number &= not _NAMES_AN_ID.search(name) and self.pair.current[0].isdigit()

    def is_steady(self) -> bool:
        """Tell whether, on the whole, the IDs still name the rows that they named."""
        if self._is_row_number:
            return False
        n_moved = self._are_kept.count(False)
        if n_moved > 1 and (self._is_counter or n_moved > sum(self._are_kept)):
            return False
        # Rows were deleted, and yet the numbers have no gap.
        n_rows = len(self.pair.current)
        if self._is_counter and any((one.seen.n_rows or 0) > n_rows for one in self._stored):
            return False
        return not self._is_dense or self._agrees_with_content()

    def confirmed_row(self, place: int) -> int | None:
        """Return the row that has a stored row's ID, unless a shift may have given it that ID."""
        row, evidence = self._row(place), self._evidence
        if row is None or not self._is_counter:
            return row
        # Each of these speaks against a shift.
        signs = [
            self._later_rows_stayed(place),
            self._stored[place].seen.n_rows in (None, len(self.pair.current)),
            bool(evidence.content_keys(place)) and all(self._are_kept),
        ]
        is_similar = evidence.comparison.likeness(place, row, evidence.content) >= 0.5
        return row if all(signs) or (is_similar and any(signs)) else None

    @cached_property
    def _are_kept(self) -> list[bool]:
        """For each stored row that its other cells can find, whether it still has its ID."""
        leads = {place: self._evidence.by_content(place) for place in range(len(self._stored))}
        return [
            self.pair.stored[place] == self.pair.current[row]
            for place, row in leads.items()
            if row is not None and self.pair.stored[place]
        ]

    def _row(self, place: int) -> int | None:
        key = (self._name,)
        return self._evidence.by_key(place, key) if key in self._evidence.keys(place) else None

    def _agrees_with_content(self) -> bool:
        """Tell whether rows with the same ID agree, beyond chance, in half of their columns."""
        comparison = self._evidence.comparison
        rows = {place: self._row(place) for place in range(len(self._stored))[:_MOST_WITNESSES]}
        matched = {place: row for place, row in rows.items() if row is not None}
        kappas = []
        for name in self._evidence.content if matched else ():
            pair = comparison.pairs[name]
            counts = dict(pair.current.alias("value").value_counts().iter_rows())
            chance = sum(counts.get(pair.stored[place], 0) for place in matched) / len(pair.current)
            agreed = sum(comparison.agrees(place, row, name) for place, row in matched.items())
            if chance < len(matched):
                kappas.append((agreed - chance) / (len(matched) - chance))
        return 2 * sum(kappa >= _LEAST_KAPPA for kappa in kappas) >= len(kappas)

    def _later_rows_stayed(self, place: int) -> bool:
        """Tell whether most stored rows with higher IDs are unchanged, which a shift prevents."""
        numbers, n_stayed = self._stays
        n_earlier = bisect_right(numbers, _numbers_in(self.pair.stored[place : place + 1])[0])
        return 2 * (n_stayed[-1] - n_stayed[n_earlier]) > len(numbers) - n_earlier

    @cached_property
    def _stays(self) -> tuple[list[int], list[int]]:
        """The stored IDs as rising numbers, and a running count of their unchanged rows."""
        equal = self._evidence.equal_rows((self._name, *self._evidence.content))
        numbers = _numbers_in(self.pair.stored).fill_null(-1)
        order = numbers.arg_sort().to_list()
        return numbers.sort().to_list(), [0, *accumulate(bool(equal[place]) for place in order)]


def _numbers_in(ids: pl.Series) -> pl.Series:
    """Return the number that each ID ends with, as in T-1042."""
    return ids.str.extract(r"(?:^|\D)([0-9]{1,18})$").cast(pl.Int64)
