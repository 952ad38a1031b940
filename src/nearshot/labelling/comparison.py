"""Stored rows beside the input's rows: which columns correspond, and which cells are equal."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher
from itertools import product
from typing import NamedTuple

import polars as pl

from nearshot.data.cells import as_text
from nearshot.labelling.input_rows import InputRows
from nearshot.labelling.label_file import Stored
from nearshot.labelling.meanings import meanings, shortened

_SHORTEST_TEXT, _MOST_COMPARED, _LEAST_LIKENESS = 12, 500, 0.7
_MOST_RENAMES_TRIED = 2500


class Pair(NamedTuple):
    """One column, as it was stored and as the input has it, both in standard spelling."""

    stored: pl.Series
    current: pl.Series

    @property
    def hits(self) -> int:
        """How many of the different stored values the input's column holds."""
        values = self.stored.unique()
        return int(values.filter(values != "").is_in(self.current.implode()).sum())


class Comparison:
    """Columns go by the input's names. A stored row goes by its place in `stored`."""

    def __init__(self, stored: Sequence[Stored], rows: InputRows) -> None:
        """The `stored` rows all have the same columns."""
        self.stored, self.rows = stored, rows
        names = list(stored[0].seen.cells)
        self._cells = {name: pl.Series([one.seen.cells[name] for one in stored]) for name in names}
        readings = {name: meanings(column) for name, column in self._cells.items()}
        self.names = _corresponding(readings, rows)
        """The input's name for each stored column that it still has."""
        self.pairs = {
            new: _best_pair(readings[old], rows.readings[new]) for old, new in self.names.items()
        }
        lost = (readings[name][0] for name in names if name not in self.names)
        self.has_lost_cells = any((column != "").any() for column in lost)

    def equal_rows(self, columns: Iterable[str]) -> list[list[int]]:
        """Return, for each stored row, the input's rows that mean the same in these columns."""
        return _equal_rows([self.pairs[name] for name in columns])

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
        return [alike or rows for alike, rows in zip(_equal_rows(spellings), equal, strict=True)]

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


def _corresponding(stored: dict[str, list[pl.Series]], rows: InputRows) -> dict[str, str]:
    """Pair columns by name. A renamed one is the new column that holds most of its values."""
    names = {old: old for old in stored if old in rows.readings}
    for old in stored:
        new = rows.cells.find(old)
        if new is not None and new not in names.values():
            names[old] = new
    gone = [old for old in stored if old not in names]
    added = [new for new in rows.readings if new not in names.values()]
    if len(gone) * len(added) > _MOST_RENAMES_TRIED:
        return names
    fits = []
    for old, new in product(gone, added):
        pair = _best_pair(stored[old], rows.readings[new])
        share = pair.hits / max(pair.stored.filter(pair.stored != "").n_unique(), 1)
        # Columns with the same few values, such as yes and no, are taken to keep their order.
        shift = abs(gone.index(old) - added.index(new))
        fits.append((-share, shift, old, new))
    for minus_share, _, old, new in sorted(fits):
        if minus_share < -0.5 and old not in names and new not in names.values():
            names[old] = new
    return names


def _best_pair(stored: list[pl.Series], current: list[pl.Series]) -> Pair:
    """Choose the readings of a column, then and now, that have the most values in common."""
    pairs = [Pair(_as_saved(old, new), new) for old, new in product(stored, current)]
    return max(pairs, key=lambda pair: pair.hits)


def _as_saved(stored: pl.Series, current: pl.Series) -> pl.Series:
    """Shorten the stored values of which a spreadsheet has since dropped digits or seconds."""
    missing = stored.filter(~stored.is_in(current.implode())).unique()
    options = {value: shortened(value) for value in missing}
    tried = pl.Series([one for own in options.values() for one in own], dtype=pl.String)
    present = set(tried.filter(tried.is_in(current.implode())))
    found = {value: [one for one in own if one in present] for value, own in options.items()}
    return stored.replace({value: own[0] for value, own in found.items() if own})


def _equal_rows(pairs: Sequence[Pair]) -> list[list[int]]:
    """Return each stored row's equals. Stored copies share one list, as it may be very long."""
    stored, current = (_joined(side) for side in zip(*pairs, strict=True))
    places = current.is_in(stored.implode()).arg_true()
    found = defaultdict[str, list[int]](list)
    for row, cells in zip(places, current[places], strict=True):
        found[cells].append(row)
    return [found[cells] for cells in stored]


def _joined(columns: Sequence[pl.Series]) -> pl.Series:
    named = [column.alias(str(place)) for place, column in enumerate(columns)]
    return pl.DataFrame(named).select(pl.concat_str(pl.all(), separator="\t")).to_series()
