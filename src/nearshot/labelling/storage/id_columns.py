"""Judging whether a column that looks like an ID still names the rows that it named.

It may be a row number that was counted anew, or another batch of rows may use the same IDs. An
`index` is a stored row's index in the comparison, and a `row` is a position in the input.
"""

import math
import re
from bisect import bisect_right
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

import polars as pl

from nearshot.labelling.storage.content_matching import ContentMatcher

MIN_ROWS_TO_JUDGE = 3
"""If this many rows all differ from those with their IDs, it is another batch and not an edit."""
_NAME_OF_AN_ID = re.compile(r"^id|id$|key$", re.IGNORECASE)
_MAX_DENSE_SPAN_PER_ROW = 10
"""Numbered IDs that span at most this many times the number of rows are dense."""
_MIN_KAPPA = 0.6
"""Cohen's kappa, from which agreement is usually called substantial."""


class _ColumnEvidence(NamedTuple):
    """What one column says about whether rows with the same ID are the same rows."""

    bits: float
    """How well the column tells rows apart: −log₂ of the probability of agreeing by chance."""
    agrees: bool
    """Whether those rows agree in the column substantially more often than by chance."""


class IdColumn:
    """A column that looks like an ID, and may serve to find saved rows in an edited input.

    `matcher` sets the rows that were saved with the labels beside the input's, and `name` is the
    column's name in the input. The IDs may be mere row numbers, or have been renumbered, so
    `is_trustworthy` must be asked before `find_row` is relied on.
    """

    def __init__(self, matcher: ContentMatcher, name: str) -> None:
        self._matcher = matcher
        self._name = name
        self._stored_rows = matcher.comparison.stored_rows
        self.pair = matcher.comparison.pairs[name]
        """The stored IDs, and the input's."""
        self._stored_numbers = _extract_numbers(self.pair.stored).fill_null(-1)

        numbers = _extract_numbers(self.pair.current)
        first = 0
        span = math.inf
        if not numbers.has_nulls():
            first = int(numbers.to_numpy().min())
            span = int(numbers.to_numpy().max()) - first + 1
        self._is_dense = span <= _MAX_DENSE_SPAN_PER_ROW * len(numbers)
        """Whether the IDs are numbers so close together that any other file may use them too."""
        self._is_counter = span == len(numbers)
        """Whether the IDs are numbers without a gap, as they would be if they were counted anew."""
        self._counts_from_start = self._is_counter and first in (0, 1)
        is_bare_number = not _NAME_OF_AN_ID.search(name) and self.pair.current[0].isdigit()
        self._is_row_number = self._counts_from_start and is_bare_number

    def is_trustworthy(self) -> bool:
        """Return whether this column's IDs seem to name the same rows as when labels were saved.

        They do not if they are mere row numbers, were renumbered, or are reused by other rows.
        """
        if self._is_row_number:
            return False
        n_kept = self._has_kept_id.count(True)
        n_renumbered = self._has_kept_id.count(False)
        if n_renumbered > 1 and (self._is_counter or n_renumbered > n_kept):
            return False
        rows = {index: self._find_by_id(index) for index in range(len(self._stored_rows))}
        row_by_index = {index: row for index, row in rows.items() if row is not None}
        if not row_by_index:
            return not self._is_dense
        return self._do_other_cells_agree(row_by_index)

    def find_row(self, index: int) -> int | None:
        """Return the input's row that has the ID of the stored row at `index`.

        The result is None if no single row has it, or if the row may have got it by renumbering.
        """
        row = self._find_by_id(index)
        if row is None:
            return None
        if self._is_counter and not self._rules_out_renumbering(index, row):
            return None
        return row

    def _rules_out_renumbering(self, index: int, row: int) -> bool:
        """Return whether the input's `row` is surely the saved row at `index`, whose ID it has.

        This is for consecutive IDs, which may have been renumbered after a row was deleted or
        inserted. That would pass each later ID to a neighbouring row.
        """
        matcher = self._matcher
        later_rows_are_unchanged = self._are_later_rows_unchanged(index)
        none_was_renumbered = bool(matcher.content_keys_of(index)) and all(self._has_kept_id)
        if later_rows_are_unchanged and none_was_renumbered:
            return True
        n_rows = len(self.pair.current)
        n_rows_then = self._stored_rows[index].record.n_rows or n_rows
        if n_rows < n_rows_then:  # Rows were deleted, and yet the numbers have no gap.
            return False
        has_same_length = n_rows == n_rows_then
        is_last = self._stored_numbers[index] == self._stored_numbers.max()
        if is_last and none_was_renumbered and (has_same_length or not self._counts_from_start):
            return True  # There are no later rows to check.
        share = matcher.comparison.share_of_cells_agreeing(index, row, matcher.content_columns)
        return share >= 0.5 and (later_rows_are_unchanged or none_was_renumbered or has_same_length)

    def _do_other_cells_agree(self, row_by_index: dict[int, int]) -> bool:
        """Return whether the rows that share an ID agree in enough other cells to be the same.

        `row_by_index` maps indices of rows saved with the labels to the positions of the input's
        rows that have their IDs. IDs that are nearly consecutive numbers need more agreement, since
        an unrelated batch of rows may well have them too.
        """
        evidence = self._weigh_columns(row_by_index)
        agreeing_bits = [column.bits for column in evidence if column.agrees]
        if len(row_by_index) >= MIN_ROWS_TO_JUDGE:
            if self._is_dense:  # A column counts by how well it tells rows apart.
                return 2 * sum(agreeing_bits) >= sum(column.bits for column in evidence)
            return bool(agreeing_bits) or not evidence
        # With so few rows, an edit cannot be told from another batch by counting.
        if self._is_dense and not self._matcher.is_latest:
            return False
        do_half_agree = 2 * len(agreeing_bits) >= len(evidence)
        if do_half_agree and not self._matcher.have_different_texts(row_by_index):
            return True
        if self._is_dense:
            return False
        return all(self._is_in_place(index, row) for index, row in row_by_index.items())

    def _is_in_place(self, index: int, row: int) -> bool:
        """Return whether the saved row at `index` was at position `row` when it was last seen.

        The input must also have had as many rows then as it has now.
        """
        record = self._stored_rows[index].record
        return record.position == row and record.n_rows == len(self.pair.current)

    def _weigh_columns(self, row_by_index: dict[int, int]) -> list[_ColumnEvidence]:
        """Return how well each non-ID column tells rows apart, and if paired rows agree in it.

        The pairs are in `row_by_index`, which maps indices of rows saved with the labels to
        positions in the input. Each item holds a column's bits, which are −log₂ of the probability
        of agreeing by chance, and whether Cohen's kappa for the pairs is at least 0.6. A column in
        which any two rows would agree is left out.
        """
        evidence = []
        for name in self._matcher.content_columns:
            pair = self._matcher.comparison.pairs[name]
            count_by_value = dict(pair.current.alias("value").value_counts().iter_rows())
            counts = [count_by_value.get(pair.stored[index], 1) for index in row_by_index]
            mean_count = sum(counts) / len(counts)
            chance_agreement = mean_count / len(pair.current)
            if chance_agreement < 1:
                n_agreeing, n_compared = self._matcher.count_agreeing(row_by_index, name)
                kappa = (n_agreeing / n_compared - chance_agreement) / (1 - chance_agreement)
                bits = -math.log2(chance_agreement)
                evidence.append(_ColumnEvidence(bits, agrees=kappa >= _MIN_KAPPA))
        return evidence

    @cached_property
    def _has_kept_id(self) -> list[bool]:
        """Return whether each row saved with the labels still has the same ID in the input.

        Only rows that had an ID, and can be found in the input by their other cells, are listed.
        """
        indices = range(len(self._stored_rows))
        rows = {index: self._matcher.find_by_content(index) for index in indices}
        return [
            self.pair.stored[index] == self.pair.current[row]
            for index, row in rows.items()
            if row is not None and self.pair.stored[index]
        ]

    def _find_by_id(self, index: int) -> int | None:
        """Return the position of the one input row with the ID of the saved row at `index`.

        The result is None if there is no such row or several, or if the ID was not unique when the
        row was saved.
        """
        key = (self._name,)
        if key not in self._matcher.keys_of(index):
            return None
        return self._matcher.find_by_key(index, key)

    def _are_later_rows_unchanged(self, index: int) -> bool:
        """Return whether most saved rows with a higher ID than that at `index` are unchanged.

        Unchanged means that the input still has the row, with the same ID and cells. They would not
        be if the IDs had been renumbered. With no such rows, the result is False.
        """
        numbers, running_total = self._unchanged_rows_by_id
        n_not_later = bisect_right(numbers, self._stored_numbers[index])
        n_later = len(numbers) - n_not_later
        n_later_unchanged = running_total[-1] - running_total[n_not_later]
        return 2 * n_later_unchanged > n_later

    @cached_property
    def _unchanged_rows_by_id(self) -> tuple[list[int], list[int]]:
        """Return the saved rows' IDs as sorted numbers, and a running count of the unchanged rows.

        Element k of the count is how many of the k rows with the lowest IDs are still in the input,
        with the same ID and cells.
        """
        equal_rows = self._matcher.find_equal_rows((self._name, *self._matcher.content_columns))
        order = self._stored_numbers.arg_sort().to_list()
        is_unchanged = (bool(equal_rows[index]) for index in order)
        return self._stored_numbers.sort().to_list(), list(accumulate(is_unchanged, initial=0))


def _extract_numbers(ids: pl.Series) -> pl.Series:
    """Return the number that each ID ends with, such as 1042 for T-1042, or null if it has none.

    A number of more than 18 digits gives null too.
    """
    return ids.str.extract(r"(?:^|\D)([0-9]{1,18})$").cast(pl.Int64)
