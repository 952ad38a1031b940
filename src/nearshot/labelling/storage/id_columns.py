"""Whether a column that looks like an ID still names the rows that it named.

It may be a row number that was counted anew, or another batch of rows may use the same IDs.
"""

import math
import re
from bisect import bisect_right
from functools import cached_property
from itertools import accumulate

import polars as pl

from nearshot.labelling.storage.content_matching import Leads

FEWEST_WITNESSES = 3
"""If this many rows all differ from those with their IDs, it is another batch and not an edit."""
_NAMES_AN_ID = re.compile(r"^id|id$|key$", re.IGNORECASE)
_DENSE = 10
"""Numbered IDs within so many times the count of rows may be used again by any other file."""
_LEAST_KAPPA = 0.6
"""Cohen's kappa, from which agreement is usually called substantial."""


class IdColumn:
    def __init__(self, leads: Leads, name: str) -> None:
        self._leads, self._name = leads, name
        self.pair, self._stored = leads.comparison.pairs[name], leads.comparison.stored
        numbers = _numbers_in(self.pair.current)
        first, span = 0, math.inf
        if not numbers.has_nulls():
            first = int(numbers.to_numpy().min())
            span = int(numbers.to_numpy().max()) - first + 1
        self._is_dense = span <= _DENSE * len(numbers)
        self._is_counter = span == len(numbers)
        self._stored_numbers = _numbers_in(self.pair.stored).fill_null(-1)
        is_bare = not _NAMES_AN_ID.search(name) and self.pair.current[0].isdigit()
        self._counts_from_one = self._is_counter and first in (0, 1)
        self._is_row_number = self._counts_from_one and is_bare

    def is_steady(self) -> bool:
        """Tell whether, on the whole, the IDs still name the rows that they named."""
        if self._is_row_number:
            return False
        n_moved = self._are_kept.count(False)
        if n_moved > 1 and (self._is_counter or n_moved > sum(self._are_kept)):
            return False
        rows = {place: self._row(place) for place in range(len(self._stored))}
        matched = {place: row for place, row in rows.items() if row is not None}
        return self._is_borne_out(matched) if matched else not self._is_dense

    def confirmed_row(self, place: int) -> int | None:
        """Return the row with a stored row's ID, unless renumbering may have given it that ID."""
        row, leads = self._row(place), self._leads
        if row is None or not self._is_counter:
            return row
        # Either speaks against the rows having been numbered anew after a deletion or insertion.
        later_rows_stayed = self._later_rows_stayed(place)
        none_moved = bool(leads.content_keys(place)) and all(self._are_kept)
        if later_rows_stayed and none_moved:
            return row
        n_rows = len(self.pair.current)
        n_rows_then = self._stored[place].seen.n_rows or n_rows
        if n_rows < n_rows_then:  # Rows were deleted, and yet the numbers have no gap.
            return None
        is_last = self._stored_numbers[place] == self._stored_numbers.max()
        if is_last and none_moved and (n_rows == n_rows_then or not self._counts_from_one):
            return row  # There are no later rows to check.
        is_similar = leads.comparison.likeness(place, row, leads.content) >= 0.5
        has_a_sign = later_rows_stayed or none_moved or n_rows == n_rows_then
        return row if is_similar and has_a_sign else None

    def _is_borne_out(self, matched: dict[int, int]) -> bool:
        """Tell whether the rows that share an ID agree in enough of their other cells."""
        leads, columns = self._leads, self._agreements(matched)
        agreeing = [bits for bits, agrees in columns if agrees]
        if len(matched) >= FEWEST_WITNESSES:
            if self._is_dense:  # A column counts by how well it tells rows apart.
                return 2 * sum(agreeing) >= sum(bits for bits, _ in columns)
            return bool(agreeing) or not columns
        # With so few rows, an edit cannot be told from another batch by counting.
        if self._is_dense and not leads.is_latest:
            return False
        if 2 * len(agreeing) >= len(columns) and not leads.have_other_texts(matched):
            return True
        return not self._is_dense and all(self._is_in_place(*pair) for pair in matched.items())

    def _is_in_place(self, place: int, row: int) -> bool:
        """Tell whether a stored row stood at this position, in an input of the same length."""
        seen = self._stored[place].seen
        return seen.position == row and seen.n_rows == len(self.pair.current)

    def _agreements(self, matched: dict[int, int]) -> list[tuple[float, bool]]:
        """Return each column's information in bits, and whether it agrees beyond chance."""
        found = []
        for name in self._leads.content:
            pair = self._leads.comparison.pairs[name]
            counts = dict(pair.current.alias("value").value_counts().iter_rows())
            times = sum(counts.get(pair.stored[place], 1) for place in matched) / len(matched)
            chance = times / len(pair.current)
            if chance < 1:
                n_agreeing, n_seen = self._leads.n_agreeing(matched, name)
                kappa = (n_agreeing / n_seen - chance) / (1 - chance)
                found.append((-math.log2(chance), kappa >= _LEAST_KAPPA))
        return found

    @cached_property
    def _are_kept(self) -> list[bool]:
        """For each stored row that its other cells can find, whether it still has its ID."""
        rows = {place: self._leads.by_content(place) for place in range(len(self._stored))}
        return [
            self.pair.stored[place] == self.pair.current[row]
            for place, row in rows.items()
            if row is not None and self.pair.stored[place]
        ]

    def _row(self, place: int) -> int | None:
        key = (self._name,)
        return self._leads.by_key(place, key) if key in self._leads.keys(place) else None

    def _later_rows_stayed(self, place: int) -> bool:
        """Tell whether most stored rows with higher IDs are unchanged, which a shift prevents."""
        numbers, n_stayed = self._stays
        n_earlier = bisect_right(numbers, self._stored_numbers[place])
        return 2 * (n_stayed[-1] - n_stayed[n_earlier]) > len(numbers) - n_earlier

    @cached_property
    def _stays(self) -> tuple[list[int], list[int]]:
        """The stored IDs as rising numbers, and a running count of their unchanged rows."""
        equal = self._leads.equal_rows((self._name, *self._leads.content))
        numbers = self._stored_numbers
        order = numbers.arg_sort().to_list()
        return numbers.sort().to_list(), [0, *accumulate(bool(equal[place]) for place in order)]


def _numbers_in(ids: pl.Series) -> pl.Series:
    """Return the number that each ID ends with, as in T-1042."""
    return ids.str.extract(r"(?:^|\D)([0-9]{1,18})$").cast(pl.Int64)
