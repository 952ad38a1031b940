"""Stored rows beside the input's rows: which columns correspond, and which cells are equal."""

from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher

import polars as pl

from nearshot.data.cells import as_text
from nearshot.labelling.storage.column_matching import corresponding
from nearshot.labelling.storage.column_pairs import Pair, best_pair, equal_rows, joined
from nearshot.labelling.storage.input_rows import MOSTLY_DISTINCT, InputRows
from nearshot.labelling.storage.label_file import Stored
from nearshot.labelling.storage.standard_spelling import meanings

_SHORTEST_TEXT, _MOST_COMPARED, _LEAST_LIKENESS = 12, 500, 0.7


class Comparison:
    """Columns go by the input's names. A stored row goes by its place in `stored`."""

    def __init__(self, stored: Sequence[Stored], rows: InputRows) -> None:
        """The `stored` rows were all seen in the same input."""
        self.stored, self.rows = stored, rows
        names = list(stored[0].seen.cells)
        self._cells = {name: pl.Series([one.seen.cells[name] for one in stored]) for name in names}
        readings = {name: meanings(column) for name, column in self._cells.items()}
        self.names = corresponding(readings, [one.seen.position for one in stored], rows)
        """The input's name for each stored column that it still has."""
        self.pairs = {
            new: best_pair(readings[old], rows.readings[new]) for old, new in self.names.items()
        }
        lost = (readings[name][0] for name in names if name not in self.names)
        self.has_lost_cells = any((column != "").any() for column in lost)

    def equal_rows(self, columns: Iterable[str]) -> list[list[int]]:
        """Return, for each stored row, the input's rows that mean the same in these columns."""
        return equal_rows([self.pairs[name] for name in columns])

    def tell_rows_apart(self, columns: Sequence[str]) -> bool:
        """Tell whether these columns, together, single out nearly every row of the input."""
        if not columns:
            return False
        is_unique = joined([self.pairs[name].current for name in columns]).is_unique()
        return is_unique.sum() >= MOSTLY_DISTINCT * len(self.rows)

    def closest_rows(self, columns: Sequence[str]) -> list[list[int]]:
        """Return the equal rows, but only those that are also spelled alike if there are any."""
        equal = self.equal_rows(columns)
        if all(len(rows) < 2 for rows in equal):
            return equal
        spellings = [
            Pair(self._cells[old], as_text(self.rows.cells.columns[new]).fill_null(""))
            for old, new in self.names.items()
            if new in columns
        ]
        return [alike or rows for alike, rows in zip(equal_rows(spellings), equal, strict=True)]

    def agrees(self, place: int, row: int, column: str) -> bool:
        """Tell whether two cells are equal, or are one text before and after a small edit."""
        old, new = self.pairs[column].stored[place], self.pairs[column].current[row]
        if old == new or len(old) < _SHORTEST_TEXT or not any(map(str.isalpha, old)):
            return bool(old == new)
        matcher = SequenceMatcher(None, old[:_MOST_COMPARED], new[:_MOST_COMPARED], autojunk=False)
        return old in new or matcher.ratio() >= _LEAST_LIKENESS

    def likeness(self, place: int, row: int, columns: Sequence[str]) -> float:
        """Return the share of these columns in which two rows agree, of those that are filled."""
        filled = [c for c in columns if self.pairs[c].stored[place] or self.pairs[c].current[row]]
        return sum(self.agrees(place, row, column) for column in filled) / max(len(filled), 1)
