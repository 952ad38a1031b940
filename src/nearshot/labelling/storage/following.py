"""Finding stored rows again, in an input that may have been sorted, edited or saved anew.

A label on the wrong row is far worse than one that is reported as unmatched. So a row is found in
only two ways. It still has all its cells; or it has an ID or other cells that no other row had
when it was stored, and that no other row has now.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from nearshot.labelling.storage.comparison import Comparison
from nearshot.labelling.storage.edited_rows import find_edited
from nearshot.labelling.storage.input_rows import InputRows
from nearshot.labelling.storage.label_file import Stored

_CHANCE_OF_SAME_ORDER = 1e-3
"""The file has kept its order if chance would so rarely leave every stored row in its place."""
_SHARE_EXPORTED = 0.2
"""Even an old export holds so many of the labels. A few may have been typed into the input."""


class Followed(NamedTuple):
    rows: dict[int, Stored]
    """By their position in the input."""
    columns: dict[str, str]
    """The input's name for each stored column."""
    opening: int
    """The number under which to store rows now, which no row that was not found has."""


def follow(stored: Sequence[Stored], rows: InputRows, own_labels: Mapping[int, Any]) -> Followed:
    """Find the stored rows. `own_labels` are the input's, which tell equal rows apart."""
    groups = defaultdict[tuple[int, frozenset[str]], list[Stored]](list)
    # Where two stored rows claim one row, a label comes before a skip, and then the later one.
    for one in sorted(stored, key=lambda one: (one.entry.value is None, -one.entry.stamp)):
        groups[one.seen.opening, frozenset(one.seen.cells)].append(one)
    comparisons = [Comparison(group, rows) for group in groups.values()]
    comparisons = [one for one in comparisons if one.pairs]
    found: dict[int, Stored] = {}
    for comparison in comparisons:
        if not comparison.has_lost_cells:
            _find_unchanged(comparison, list(comparison.pairs), own_labels, found)
        if rows.are_images and set(rows.features) <= set(comparison.pairs):
            _find_unchanged(comparison, rows.features, own_labels, found)  # Moved or renamed.
    latest = max((one.seen.opening for one in stored), default=0)
    for comparison in comparisons:
        found |= find_edited(comparison, found, comparison.stored[0].seen.opening == latest)
    placed = {one.id for one in found.values()}
    has_lost_rows = any(one.seen.opening == latest and one.id not in placed for one in stored)
    return Followed(found, _column_names(comparisons), latest + has_lost_rows)


def _column_names(comparisons: Sequence[Comparison]) -> dict[str, str]:
    """Return the new names of the columns, as the rows that were seen last tell them."""
    ranks = [(one.stored[0].seen.opening, len(one.stored)) for one in comparisons]
    return comparisons[ranks.index(max(ranks))].names if comparisons else {}


def is_same_label(first: Any, second: Any) -> bool:
    """Compare two labels, allowing for the digits that a spreadsheet drops from a number."""
    if isinstance(first, float) and isinstance(second, float):
        return math.isclose(first, second, rel_tol=1e-8)
    return bool(first == second)


def _find_unchanged(
    comparison: Comparison,
    columns: Sequence[str],
    own_labels: Mapping[int, Any],
    found: dict[int, Stored],
) -> None:
    """Add to `found` the stored rows that the input still has, cell for cell."""
    rows, placed = comparison.rows, {one.id for one in found.values()}
    claims = zip(comparison.stored, comparison.closest_rows(columns), strict=True)
    waiting = [(one, equal) for one, equal in claims if equal and one.id not in placed]
    lists = {id(equal): equal for _, equal in waiting}
    sets = {key: set(equal) for key, equal in lists.items()}
    is_in_place = {one.id: one.seen.position in sets[id(equal)] for one, equal in waiting}
    chance = math.prod(len(equal) / len(rows) for _, equal in waiting)
    has_kept_order = all(is_in_place.values()) and chance < _CHANCE_OF_SAME_ORDER
    added = [name for name in rows.readings if name not in comparison.pairs]
    if added and not has_kept_order:  # A new column may show that equal rows were different.
        later = rows.meant(added)
        alike = {key for key, equal in lists.items() if later[equal].n_unique() == 1}
        waiting = [(one, equal) for one, equal in waiting if id(equal) in alike]

    def place(choose: Callable[[Stored, list[int]], int | None]) -> None:
        for one, equal in waiting:
            row = None if one.id in placed else choose(one, equal)
            if row is not None and row not in found:
                found[row] = one
                placed.add(one.id)

    def where_it_was(one: Stored, _: list[int]) -> int | None:
        row = one.seen.position
        is_itself = has_kept_order or is_same_label(own_labels.get(row), one.replaces)
        return row if is_in_place[one.id] and is_itself else None

    free: dict[tuple[int, str], list[int]] = {}

    def copy_labelled(label: Any, equal: list[int]) -> int | None:
        if (key := (id(equal), repr(label))) not in free:
            free[key] = [row for row in equal[::-1] if is_same_label(own_labels.get(row), label)]
        while free[key] and free[key][-1] in found:
            free[key].pop()
        return free[key][-1] if free[key] else None

    def copy_that_shows_it(one: Stored, equal: list[int]) -> int | None:
        """Find an equal row whose target cell already holds the stored label."""
        return None if one.entry.value is None else copy_labelled(one.entry.value, equal)

    def where_it_shows(one: Stored, _: list[int]) -> int | None:
        """Return the row's old position, if the target cell there holds the stored label."""
        row, label = one.seen.position, one.entry.value
        is_shown = label is not None and is_same_label(own_labels.get(row), label)
        return row if is_in_place[one.id] and is_shown else None

    def copy_that_lost_it(one: Stored, equal: list[int]) -> int | None:
        """Find a row that was last seen in an export, in the input that it was made from."""
        return copy_labelled(None, equal) if is_same_label(one.entry.value, one.replaces) else None

    if _is_export(waiting, own_labels):  # On any other copy, a label would count twice.
        place(where_it_shows)
        place(copy_that_shows_it)
    place(where_it_was)
    place(lambda one, equal: copy_labelled(one.replaces, equal))
    place(lambda one, equal: copy_labelled(one.entry.value, equal))
    place(copy_that_lost_it)
    place(lambda one, equal: None if len(equal) > 1 or one.seen.keys == [] else equal[0])


def _is_export(claims: Sequence[tuple[Stored, list[int]]], own_labels: Mapping[int, Any]) -> bool:
    """Tell whether stored labels have been written into the input since it was last opened.

    Each claim is a stored row and the rows that equal it. A copy may have had its label all along,
    so rows without copies are the better evidence.
    """

    def shows_label(one: Stored, equal: list[int]) -> bool:
        return any(is_same_label(own_labels.get(row), one.entry.value) for row in equal)

    new = [(one, equal) for one, equal in claims if one.entry.value not in (None, one.replaces)]
    lone = [shows_label(one, equal) for one, equal in new if len(equal) == 1]
    if lone:
        return sum(lone) > _SHARE_EXPORTED * len(lone)
    return bool(new) and all(shows_label(*claim) for claim in new)
