"""Finding stored rows in the input by their cells, apart from their IDs.

A `place` is a stored row's index in the comparison, and a `row` is a position in the input.
"""

from collections.abc import Mapping
from functools import cache, cached_property
from itertools import islice

from nearshot.labelling.storage.comparison import Comparison
from nearshot.labelling.storage.input_rows import LONG_TEXT
from nearshot.labelling.storage.label_file import Key

_MOST_WITNESSES = 200
_MOST_COLUMNS_TRIED = 50
_NEARLY_ALL, _NEARLY_NONE = 0.9, 0.25
_FEWEST_LETTERS = 4


class Leads:
    def __init__(self, comparison: Comparison, is_latest: bool) -> None:
        self.comparison, self.is_latest, rows = comparison, is_latest, comparison.rows
        self.ids = [name for name in rows.ids if name in comparison.pairs]
        self.content = [name for name in comparison.pairs if name not in self.ids]
        self.equal_rows = cache(comparison.equal_rows)
        self.by_content = cache(self._by_content)
        # Version 1 of the file kept no keys. Those of the input as it is now must do, but for the
        # key of all the features, which means less once one of them is gone.
        usual = [key for key in rows.usual_keys() if set(key) <= set(comparison.pairs)]
        self._usual_keys = [key for key in usual if len(key) == 1 or not comparison.has_lost_cells]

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

    def n_agreeing(self, matched: Mapping[int, int], column: str) -> tuple[int, int]:
        """Return in how many of these pairs of rows a column agrees, and out of how many."""
        comparison, pair = self.comparison, self.comparison.pairs[column]
        witnesses = list(islice(matched.items(), _MOST_WITNESSES))

        def agrees(place: int, row: int) -> bool:
            if pair.stored[place] == pair.current[row]:
                return True
            # Texts from a template are all alike, so it must not resemble the row above too.
            is_alike = [comparison.agrees(place, other, column) for other in (row, row - 1)]
            return is_alike == [True, False]

        return sum(agrees(*witness) for witness in witnesses), len(witnesses)

    def have_other_texts(self, matched: Mapping[int, int]) -> bool:
        """Tell whether the model reads texts, and nearly all of them differ in these pairs."""
        counts = []
        for name in set(self.content) & set(self.comparison.rows.features):
            cells = self.comparison.pairs[name].stored
            written = {place: row for place, row in matched.items() if _is_text(cells[place])}
            if 2 * len(written) > len(matched) and self.comparison.tell_rows_apart([name]):
                counts.append(self.n_agreeing(written, name))
        return bool(counts) and all(agreeing < _NEARLY_NONE * n for agreeing, n in counts)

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
            if features <= set(key) or length >= LONG_TEXT:
                return row
        return row if self.comparison.likeness(place, row, self.content) > 0.5 else None

    @cached_property
    def by_the_rest(self) -> dict[int, int]:
        """The rows that the other columns single out, when one is gone or has changed.

        A deleted row may have a near twin, so this is only for an input that has lost no rows.
        """
        comparison = self.comparison
        lengths = {one.seen.n_rows for one in comparison.stored}
        if not (self.is_latest and lengths <= {None, len(comparison.rows)}):
            return {}
        if comparison.has_lost_cells:
            return self._singled_out(self.content, may_move=None not in lengths)
        found: dict[int, int] = {}
        for name in self.content if len(self.content) <= _MOST_COLUMNS_TRIED else ():
            pair = comparison.pairs[name]
            is_respelled = 2 * len(pair.kept_values) < len(pair.values) and None not in lengths
            rest = [other for other in self.content if other != name]
            found |= self._singled_out(rest, may_move=is_respelled and len(pair.values) > 1)
        return found

    def _singled_out(self, columns: list[str], may_move: bool) -> dict[int, int]:
        comparison = self.comparison
        if len(columns) < 2 or not comparison.tell_rows_apart(columns):
            return {}
        equal = comparison.equal_rows(columns)
        if sum(map(bool, equal)) < _NEARLY_ALL * len(equal):
            return {}
        found = {place: rows[0] for place, rows in enumerate(equal) if len(rows) == 1}
        stayed = {p: row for p, row in found.items() if row == comparison.stored[p].seen.position}
        if may_move:
            return found
        return stayed if len(stayed) >= _NEARLY_ALL * len(found) else {}


def _is_text(cell: str) -> bool:
    """Tell a text from a number or a short code. Some scripts have no spaces, so letters count."""
    return sum(map(str.isalpha, cell)) >= _FEWEST_LETTERS
