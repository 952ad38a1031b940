"""What an input looked like when its answers were frozen, so that its rows can be found again.

Only hashes are kept. A row that cannot be told from a new one is not found, since a new row must
never pass for one that a check has covered.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearshot.data.table import Table
from nearshot.labelling.row_keys import RowIndices, RowKeys, hash_rows
from nearshot.labelling.storage.label_store import LabelStore

_NOT_FOUND = -1
_MAX_EDITED_ROWS = 3
"""This many rows may differ from those at their positions, in an input that is in its old order."""


@dataclass(frozen=True)
class Fingerprint:
    """A hash of each row of an input, in order, with and without the row's IDs."""

    columns: list[str]
    """The names of the columns that are given to the model: the features."""
    id_columns: list[str]
    keys: RowKeys
    """A hash of each row's features."""
    id_keys: RowKeys
    """A hash of each row's features and IDs together. It is empty if there are no IDs."""

    @classmethod
    def from_store(
        cls, store: LabelStore, columns: list[str], id_columns: list[str]
    ) -> "Fingerprint":
        """Return a hash of each row of the store's input, by which the rows can be found later.

        One hash covers the feature `columns`. If there are `id_columns`, a second covers those too.
        """
        id_keys = np.zeros(0, np.uint64)
        if id_columns:
            id_keys = _hash_columns(store, columns + id_columns)
        return cls(columns, id_columns, _hash_columns(store, columns), id_keys)

    def to_json(self) -> dict[str, Any]:
        """Return the fields by name, with lists in place of arrays, ready to be saved as JSON."""
        return vars(self) | {"keys": self.keys.tolist(), "id_keys": self.id_keys.tolist()}

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> "Fingerprint":
        """Rebuild an input's row hashes from `saved`, the mapping that `to_json` returned."""
        return cls(
            columns=saved["columns"],
            id_columns=saved["id_columns"],
            keys=np.array(saved["keys"], np.uint64),
            id_keys=np.array(saved["id_keys"], np.uint64),
        )

    def recompute(self, store: LabelStore) -> "Fingerprint | None":
        """Hash the rows of the store's present input, over the same columns as these hashes cover.

        The columns may have been renamed. The result is None if a feature column is gone, and has
        no hashes of IDs if a column of IDs is gone.
        """
        columns = _find_present_names(store, self.columns)
        if not columns:
            return None
        return self.from_store(store, columns, _find_present_names(store, self.id_columns))

    def match_rows(
        self, current: "Fingerprint", old_rows: RowIndices, free_rows: RowIndices
    ) -> RowIndices:
        """Find rows again by their hashes, in an input that may have been sorted or edited.

        `old_rows` are positions in the input that this object hashed. `current` has the hashes of
        the present input, and `free_rows` are the positions there that may be matched. Return one
        of `free_rows` for each of `old_rows`, or −1 if none is surely that row or an identical old
        one.
        """
        old_keys = self.keys[old_rows]
        by_features = _match_keys(old_keys, current.keys[free_rows], free_rows)
        n_copies_then = _count_occurrences(old_keys, among=self.keys)
        n_copies_now = _count_occurrences(old_keys, among=current.keys)
        is_unique = (n_copies_then == 1) & (n_copies_now == 1)

        # The features settle a row with no copies. Copies are told apart by their IDs, if most of
        # those have survived, or else by their positions, if the input is in its old order.
        if len(self.id_keys) and np.isin(self.id_keys, current.id_keys).mean() > 0.5:
            by_id = _match_keys(self.id_keys[old_rows], current.id_keys[free_rows], free_rows)
            return np.where(is_unique, by_features, by_id)
        is_in_place = self._find_rows_in_place(current)
        n_changed = len(self.keys) - is_in_place.sum()
        if len(current.keys) >= len(self.keys) and n_changed <= _MAX_EDITED_ROWS:
            by_position = self._match_by_position(old_rows, free_rows, is_in_place)
            return np.where(is_unique, by_features, by_position)

        # Failing both, any copy will do, provided that none can be new. Where rows both came and
        # went, a new copy may stand in for an old one unseen.
        has_gained_rows = _has_extra_rows(current.keys, self.keys)
        has_lost_rows = _has_extra_rows(self.keys, current.keys)
        if has_gained_rows and has_lost_rows:
            return np.where(is_unique, by_features, _NOT_FOUND)
        return np.where(n_copies_now <= n_copies_then, by_features, _NOT_FOUND)

    def _find_rows_in_place(self, current: "Fingerprint") -> NDArray[np.bool_]:
        """Return a mask of the rows hashed here that are unchanged and unmoved in `current`.

        `current` has the hashes of a later version of the input.
        """
        n_common = min(len(self.keys), len(current.keys))
        is_in_place = np.zeros(len(self.keys), dtype=bool)
        is_in_place[:n_common] = self.keys[:n_common] == current.keys[:n_common]
        return is_in_place

    def _match_by_position(
        self, old_rows: RowIndices, free_rows: RowIndices, is_in_place: NDArray[np.bool_]
    ) -> RowIndices:
        """Return the present position of each of the `old_rows`, in an input that seems unsorted.

        `is_in_place` is a mask of the old positions whose hash is unchanged, and any other row gets
        −1. A row keeps its position if that is among `free_rows`, the positions that may be
        matched. Otherwise a label has come to sit there, and the row takes the free position of an
        identical row, or −1 if there is none.
        """
        is_free = np.isin(old_rows, free_rows)
        matches = np.where(is_in_place[old_rows] & is_free, old_rows, _NOT_FOUND)
        is_displaced = is_in_place[old_rows] & ~is_free
        free_in_place = np.intersect1d(free_rows, np.flatnonzero(is_in_place))
        spare_rows = np.setdiff1d(free_in_place, old_rows)
        displaced_keys = self.keys[old_rows[is_displaced]]
        matches[is_displaced] = _match_keys(displaced_keys, self.keys[spare_rows], spare_rows)
        return matches


def _find_present_names(store: LabelStore, names: list[str]) -> list[str]:
    """Return what the store's input calls each of these columns, or [] if it lacks any of them."""
    present_names = []
    for name in names:
        present_name = store.column_names.get(name) or store.input_rows.cells.find_column(name)
        if not present_name:
            return []
        present_names.append(present_name)
    return present_names


def _hash_columns(store: LabelStore, columns: list[str]) -> RowKeys:
    """Return a hash of each input row's cells in `columns`, in their standard spelling.

    Case and the format of numbers and dates do not count, but dropped digits do.
    """
    cells = store.input_rows.select_standardised(list(dict.fromkeys(columns)))
    # Cells are hashed in the order of their columns' names, which a rename could change.
    numbered_names = {name: f"{index:05}" for index, name in enumerate(cells.columns)}
    return hash_rows(Table(cells.rename(numbered_names)))


def _count_occurrences(keys: RowKeys, among: RowKeys) -> NDArray[np.int64]:
    """Return how many times each of the row hashes `keys` occurs in `among`."""
    ordered = np.sort(among)
    return np.searchsorted(ordered, keys, side="right") - np.searchsorted(ordered, keys)


def _has_extra_rows(keys: RowKeys, others: RowKeys) -> bool:
    """Return whether some row hash occurs more often in `keys` than in `others`."""
    return bool((_count_occurrences(keys, keys) > _count_occurrences(keys, others)).any())


def _match_keys(old_keys: RowKeys, keys: RowKeys, rows: RowIndices) -> RowIndices:
    """Return, for each hash in `old_keys`, the one of `rows` that has that hash, or −1.

    `rows` are row positions, and `keys` has the hash of each. Equal hashes take their rows in
    order, each row once.
    """
    matches = np.full(len(old_keys), _NOT_FOUND)
    _, old_indices, indices = np.intersect1d(
        _make_distinct(old_keys), _make_distinct(keys), return_indices=True
    )
    matches[old_indices] = rows[indices]
    return matches


def _make_distinct(keys: RowKeys) -> RowKeys:
    """Return the keys made distinct, by adding to each the number of equal keys before it."""
    order = np.argsort(keys, kind="stable")
    ranks = order.argsort()
    n_smaller = np.searchsorted(keys[order], keys)
    return keys + (ranks - n_smaller).astype(np.uint64)
