"""Finding stored rows again, in an input that may have been sorted, edited or extended."""

from collections import defaultdict, deque
from collections.abc import Collection, Sequence

import polars as pl

from nearshot.data.table import Table
from nearshot.labelling.label_file import Stored
from nearshot.labelling.row_keys import row_keys


def follow(stored: Sequence[Stored], cells: Table, features: Collection[str]) -> dict[int, Stored]:
    """By position. All its cells tell a row from its copies; failing that, its features find it."""
    found, waiting = dict[int, Stored](), defaultdict[tuple[str, ...], list[Stored]](list)
    for one in sorted(stored, key=lambda one: one.entry.value is None):
        waiting[tuple(one.cells)].append(one)
    for columns in (cells.columns, features):
        for names, own in waiting.items():
            if own and (shared := [name for name in names if cells.find(name) in columns]):
                own[:] = _place(own, cells, shared, found)
    return found


def _place(
    stored: list[Stored], cells: Table, names: list[str], found: dict[int, Stored]
) -> list[Stored]:
    """It gives back those that match no free row."""
    keys = row_keys(
        Table(pl.DataFrame([cells.columns[cells.require(n)].alias(n) for n in names]))
    ).tolist()
    theirs = pl.DataFrame({name: [one.cells[name] for one in stored] for name in names})
    moved, lost = [], []
    for one, key in zip(stored, row_keys(Table(theirs)).tolist(), strict=True):
        if one.position in found or keys[one.position : one.position + 1] != [key]:
            moved.append((one, key))
        else:
            found[one.position] = one
    free = defaultdict[int, deque[int]](deque)
    for row, key in enumerate(keys if moved else ()):
        if row not in found:
            free[key].append(row)
    for one, key in moved:
        if free[key]:
            found[free[key].popleft()] = one
        else:
            lost.append(one)
    return lost
