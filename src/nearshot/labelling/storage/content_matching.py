"""Finding edited rows in the input by their content, which is all their cells apart from IDs.

An `index` is a stored row's index in the comparison, and a `row` is a position in the input.
"""

from collections.abc import Mapping
from functools import cache, cached_property
from itertools import islice

from nearshot.labelling.storage.comparison import Comparison
from nearshot.labelling.storage.input_rows import LONG_TEXT_CHARACTERS
from nearshot.labelling.storage.label_file import KeyColumns

_MAX_COMPARED_ROWS = 200
"""A column's agreement is judged on at most this many pairs of rows."""
_MAX_COLUMNS_TO_LEAVE_OUT = 50
"""Columns are left out one at a time, to find one that changed, only if there are this few."""
_NEARLY_ALL = 0.9
_NEARLY_NONE = 0.25
_MIN_LETTERS_IN_TEXT = 4


class ContentMatcher:
    """A finder of saved, labelled rows in an edited input, by their cells other than IDs.

    `comparison` sets the saved rows beside the input's. `is_latest` says that they were in the
    input when it was last opened.
    """

    def __init__(self, comparison: Comparison, *, is_latest: bool) -> None:
        """Prepare to find saved rows in an edited input, by their cells other than IDs.

        `comparison` sets the rows that were saved with the labels beside the input's. `is_latest`
        says that they were in the input when it was last opened. Otherwise, they were missing then
        already.
        """
        self.comparison = comparison
        self.is_latest = is_latest
        input_rows = comparison.input_rows
        self.id_columns = [name for name in input_rows.ids if name in comparison.pairs]
        self.content_columns = [name for name in comparison.pairs if name not in self.id_columns]
        self.find_equal_rows = cache(comparison.find_equal_rows)
        self.find_by_content = cache(self._find_by_content)
        # Version 1 of the file kept no keys. Those of the input as it is now must do, but for the
        # key of all the features, which means less once one of them is gone.
        usable = [key for key in input_rows.reliable_keys() if set(key) <= set(comparison.pairs)]
        self._default_keys = [
            key for key in usable if len(key) == 1 or not comparison.has_lost_cells
        ]

    def keys_of(self, index: int) -> list[KeyColumns]:
        """Return the sets of columns in which the saved row at `index` was unique when saved.

        Each set can serve to find that labelled row in the input again. The columns have their
        present names, and a set with a column that is gone is left out. For a row saved by version
        1 of the file, the sets that single out most rows now are used.
        """
        keys = self.comparison.stored_rows[index].record.keys
        if keys is None:
            return self._default_keys
        names = self.comparison.column_names
        return [tuple(names[name] for name in key) for key in keys if set(key) <= set(names)]

    def content_keys_of(self, index: int) -> list[KeyColumns]:
        """Return the sets of columns in which the saved row at `index` was unique when saved.

        Sets that include a column of IDs are left out.
        """
        return [key for key in self.keys_of(index) if set(key).isdisjoint(self.id_columns)]

    def find_by_key(self, index: int, key: KeyColumns) -> int | None:
        """Return the position of the one input row that equals the saved row at `index` in `key`.

        `key` names the columns to compare. The result is None if there is no such row or several,
        or if those cells are all empty.
        """
        rows = self.find_equal_rows(key)[index]
        is_filled = any(self.comparison.pairs[name].stored[index] for name in key)
        return rows[0] if len(rows) == 1 and is_filled else None

    def count_agreeing(self, row_by_index: Mapping[int, int], column: str) -> tuple[int, int]:
        """Return how many pairs of rows agree in a column, and how many pairs were compared.

        `row_by_index` maps indices of rows saved with the labels to positions in the input. Only
        its first pairs are compared, for speed. Cells agree if they are equal, or are similar texts
        and the saved one is not similar to the row above too.
        """
        sample = list(islice(row_by_index.items(), _MAX_COMPARED_ROWS))
        n_agreeing = sum(self._agrees_distinctly(index, row, column) for index, row in sample)
        return n_agreeing, len(sample)

    def have_different_texts(self, row_by_index: Mapping[int, int]) -> bool:
        """Return whether paired rows nearly all differ in their texts, and so are not the same.

        `row_by_index` maps indices of rows saved with the labels to positions in the input. The
        columns compared are the model's features that hold text in most of these rows and seldom
        repeat. In each, fewer than a quarter of the pairs may agree. With no such column, the
        result is False.
        """
        comparison = self.comparison
        counts = []
        for name in set(self.content_columns) & set(comparison.input_rows.feature_columns):
            cells = comparison.pairs[name].stored
            with_text = {
                index: row for index, row in row_by_index.items() if _is_text(cells[index])
            }
            if 2 * len(with_text) > len(row_by_index) and comparison.can_tell_rows_apart([name]):
                counts.append(self.count_agreeing(with_text, name))
        if not counts:
            return False
        return all(n_agreeing < _NEARLY_NONE * n_compared for n_agreeing, n_compared in counts)

    @cached_property
    def rows_by_remaining_columns(self) -> dict[int, int]:
        """Find saved rows in an input where a column is gone or rewritten, by the other columns.

        The result maps the indices of rows saved with the labels to positions in the input. It is
        empty if the input's length has changed, or these rows were missing from it before, since a
        deleted row could then be mistaken for a near twin. It is also empty unless two or more
        other columns find nearly all the saved rows.
        """
        comparison = self.comparison
        old_lengths = {stored.record.n_rows for stored in comparison.stored_rows}
        if not (self.is_latest and old_lengths <= {None, len(comparison.input_rows)}):
            return {}
        is_length_known = None not in old_lengths
        if comparison.has_lost_cells:
            return self._find_by_columns(self.content_columns, may_have_moved=is_length_known)
        if len(self.content_columns) > _MAX_COLUMNS_TO_LEAVE_OUT:
            return {}
        row_by_index: dict[int, int] = {}
        for left_out in self.content_columns:
            pair = comparison.pairs[left_out]
            n_values = len(pair.stored_values)
            # If the whole column was rewritten, a difference in it is no sign of a different row.
            is_rewritten = n_values > 1 and 2 * len(pair.shared_values) < n_values
            others = [name for name in self.content_columns if name != left_out]
            row_by_index |= self._find_by_columns(
                others, may_have_moved=is_rewritten and is_length_known
            )
        return row_by_index

    def _find_by_content(self, index: int) -> int | None:
        """Return the position in the input of the saved row at `index`, found without its IDs.

        It is looked up by each set of columns in which it was unique when saved. The result is None
        unless exactly one row is found. To rule out a coincidence, the matching cells must be long
        or include all the features, or else most of the two rows' cells must agree.
        """
        row_by_key = {key: self.find_by_key(index, key) for key in self.content_keys_of(index)}
        rows = {row for row in row_by_key.values() if row is not None}
        if len(rows) != 1:
            return None
        row = rows.pop()
        matching_keys = [key for key in row_by_key if row_by_key[key] is not None]
        if any(self._is_conclusive(index, key) for key in matching_keys):
            return row
        share_agreeing = self.comparison.share_of_cells_agreeing(index, row, self.content_columns)
        return row if share_agreeing > 0.5 else None

    def _is_conclusive(self, index: int, key: KeyColumns) -> bool:
        """Return whether equal cells in the columns `key` suffice to identify a saved row.

        `index` says which of the rows saved with the labels. They suffice if those columns include
        all the model's features, or if the row's cells there have 20 characters or more in all.
        """
        comparison = self.comparison
        n_characters = sum(len(comparison.pairs[name].stored[index]) for name in key)
        has_all_features = set(comparison.input_rows.feature_columns) <= set(key)
        return has_all_features or n_characters >= LONG_TEXT_CHARACTERS

    def _agrees_distinctly(self, index: int, row: int, column: str) -> bool:
        """Return whether the saved row at `index` and the input's `row` agree in `column`.

        They do if the cells are equal, or are similar texts. But texts from a template are all
        similar, so similarity does not count if the saved cell is also similar to the one above
        `row`.
        """
        comparison = self.comparison
        pair = comparison.pairs[column]
        if pair.stored[index] == pair.current[row]:
            return True
        resembles_row = comparison.cells_agree(index, row, column)
        return resembles_row and not comparison.cells_agree(index, row - 1, column)

    def _find_by_columns(self, columns: list[str], *, may_have_moved: bool) -> dict[int, int]:
        """Map each saved row's index to the position of the one input row equal to it in `columns`.

        The result is empty unless there are several columns, they tell the input's rows apart, and
        they find nearly all the saved rows. Without `may_have_moved`, a row counts only at its old
        position, and nearly all must be there.
        """
        comparison = self.comparison
        if len(columns) < 2 or not comparison.can_tell_rows_apart(columns):
            return {}
        equal_rows = comparison.find_equal_rows(columns)
        n_matched = sum(map(bool, equal_rows))
        if n_matched < _NEARLY_ALL * len(equal_rows):
            return {}
        row_by_index = {index: rows[0] for index, rows in enumerate(equal_rows) if len(rows) == 1}
        if may_have_moved:
            return row_by_index
        in_place = {
            index: row
            for index, row in row_by_index.items()
            if row == comparison.stored_rows[index].record.position
        }
        return in_place if len(in_place) >= _NEARLY_ALL * len(row_by_index) else {}


def _is_text(cell: str) -> bool:
    """Return whether a cell is a text, as opposed to a number or a short code.

    It needs at least four letters. Words are not counted, because some scripts have no spaces.
    """
    return sum(map(str.isalpha, cell)) >= _MIN_LETTERS_IN_TEXT
