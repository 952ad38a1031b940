"""The random rows: drawn in an order that their content fixes, so a restart goes on with it."""

from collections.abc import Collection, Iterable, Mapping

import numpy as np

from nearshot.data.targets.target import Array
from nearshot.labelling.label_file import Entry
from nearshot.labelling.picks import AT_RANDOM, CONFIRMED, ONE_IN, SKIPPED, TO_LEARN
from nearshot.labelling.pool import Pool
from nearshot.labelling.row_keys import Keys, draw_order

_NEGLIGIBLE = 0.02


class Draws:
    def __init__(self, pool: Pool, keys: Keys, seed: int, given: Collection[int]) -> None:
        """The `given` rows were labelled in the input, and not drawn here."""
        self._given = given
        order = pool.original[draw_order(keys, seed)]
        order = order[np.sort(np.unique(order, return_index=True)[1])]
        self._original, self._order = pool.original, order[~pool.is_blank[order]]
        self._ranks = np.full(len(pool), -1)
        self._ranks[self._order] = np.arange(len(self._order))

    def next(self, is_open: Array) -> int | None:
        waiting = self._order[is_open[self._order]]
        return int(waiting[0]) if len(waiting) else None

    def sample(self, entries: Mapping[int, Entry], is_open: Array) -> tuple[list[int], int]:
        """The random rows that count, and how many more draws would let the others count too.

        Rows that were added to the input fall anywhere in the order. Only those before the first
        that is still open are a sample of all the rows.
        """
        drawn = [row for row, entry in entries.items() if entry.picked in (AT_RANDOM, SKIPPED)]
        waiting = np.append(np.flatnonzero(is_open[self._order]), len(self._order))
        ranks = {row: self._ranks[self._original[row]] for row in drawn if row not in self._given}
        owed = int(np.searchsorted(waiting, max(ranks.values(), default=0)))
        return [row for row in drawn if ranks.get(row, -1) < waiting[0]], owed


def is_miss(entry: Entry) -> bool:
    """Of a random row. People skip the hard ones."""
    return entry.action == "skip" or entry.picked == SKIPPED


def confirmed_since(drawn: Iterable[Entry], entries: Iterable[Entry]) -> Array:
    """For each drawn row, how many of the entries are guesses that were confirmed after it."""
    confirmed = sorted(one.since for one in entries if one.picked == CONFIRMED)
    return len(confirmed) - np.searchsorted(confirmed, [one.since for one in drawn])


def plain_sample(entries: Mapping[int, Entry], sample: list[int], n_open: int | None) -> list[int]:
    """The part that other commands can trust, though they know nothing of skips or confirmations.

    With `n_open`, it must stand for the rows that are still unlabelled, and not for new ones.
    """
    answered = [row for row in sample if not is_miss(entries[row])]
    if len(sample) - len(answered) > _NEGLIGIBLE * len(sample):
        return []
    if n_open is None:
        return answered
    later = confirmed_since([entries[row] for row in answered], entries.values())
    return [row for row, n in zip(answered, later, strict=True) if n <= _NEGLIGIBLE * n_open]


def is_due(entries: Mapping[int, Entry]) -> bool:
    offered = [e.picked for e in entries.values() if e.stamp and e.picked in (AT_RANDOM, TO_LEARN)]
    return (offered.count(AT_RANDOM) + 1) * ONE_IN <= len(offered) + 1
