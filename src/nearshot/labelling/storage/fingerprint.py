"""What an input looked like when its answers were frozen, so that its rows can be found again.

Only hashes are kept. A row that cannot be told from a new one is not found, since a new row must
never pass for one that a check has covered.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from nearshot.data.table import Table
from nearshot.labelling.row_keys import Keys, Rows, row_keys
from nearshot.labelling.storage.label_store import LabelStore
from nearshot.targets.notation import Array

_MOST_EDITED = 3
"""Rows that may differ, for an input to count as being in its old order."""


@dataclass(frozen=True)
class Fingerprint:
    columns: list[str]
    id_columns: list[str]
    keys: Keys
    """Of each row's features."""
    id_keys: Keys
    """Of its features and its IDs together. It is empty if there are no IDs."""

    @classmethod
    def of(cls, ledger: LabelStore, columns: list[str], id_columns: list[str]) -> "Fingerprint":
        id_keys = _keys(ledger, columns + id_columns) if id_columns else np.zeros(0, np.uint64)
        return cls(columns, id_columns, _keys(ledger, columns), id_keys)

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"keys": self.keys.tolist(), "id_keys": self.id_keys.tolist()}

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> "Fingerprint":
        keys = (np.array(saved[name], np.uint64) for name in ("keys", "id_keys"))
        return cls(saved["columns"], saved["id_columns"], *keys)

    def renewed(self, ledger: LabelStore) -> "Fingerprint | None":
        """Return that of the input as it is now, or None if one of its features is gone."""

        def present(names: list[str]) -> list[str]:
            found = [ledger.column_names.get(n) or ledger.rows.cells.find_column(n) for n in names]
            return list(filter(None, found)) if all(found) else []

        columns = present(self.columns)
        return self.of(ledger, columns, present(self.id_columns)) if columns else None

    def pair(self, now: "Fingerprint", old_rows: Rows, rows: Rows) -> Rows:
        """Return, for each of the `old_rows`, which of these `rows` it has become, or −1."""
        found = _paired(self.keys[old_rows], now.keys[rows], rows)
        sizes, new_sizes = (_counts(self.keys[old_rows], one.keys) for one in (self, now))
        is_lone = (sizes == 1) & (new_sizes == 1)
        if len(self.id_keys) and np.isin(self.id_keys, now.id_keys).mean() > 0.5:
            by_id = _paired(self.id_keys[old_rows], now.id_keys[rows], rows)
            return np.where(is_lone, found, by_id)
        n = min(len(self.keys), len(now.keys))
        is_in_place = np.zeros(len(self.keys), dtype=bool)
        is_in_place[:n] = self.keys[:n] == now.keys[:n]
        if n - is_in_place.sum() <= _MOST_EDITED and len(now.keys) >= len(self.keys):
            return np.where(is_lone, found, self._paired_in_place(old_rows, rows, is_in_place))
        has_grown = (_counts(now.keys, now.keys) > _counts(now.keys, self.keys)).any()
        has_shrunk = (_counts(self.keys, now.keys) < _counts(self.keys, self.keys)).any()
        # Where rows both came and went, a new copy may stand in for an old one unseen.
        is_told = is_lone | ((new_sizes <= sizes) & (not (has_grown and has_shrunk)))
        return np.where(is_told, found, -1)

    def _paired_in_place(self, old_rows: Rows, rows: Rows, is_in_place: Array) -> Rows:
        """Pair the rows of an input that is in its old order, where only those in place are old.

        If it was sorted meanwhile, a label may have come back on another copy. The two then swap.
        """
        is_kept = is_in_place[old_rows] & np.isin(old_rows, rows)
        is_taken, found = is_in_place[old_rows] & ~is_kept, np.where(is_kept, old_rows, -1)
        spare = np.setdiff1d(np.intersect1d(rows, np.flatnonzero(is_in_place)), old_rows)
        found[is_taken] = _paired(self.keys[old_rows[is_taken]], self.keys[spare], spare)
        return found


def _keys(ledger: LabelStore, columns: list[str]) -> Keys:
    """Return a key for each row that stays the same when a spreadsheet respells its cells."""
    meant = ledger.rows.meant(list(dict.fromkeys(columns)))
    # Keys go by the order of the columns' names, so the columns are named for their places.
    return row_keys(Table(meant.rename({name: f"{n:05}" for n, name in enumerate(meant.columns)})))


def _counts(keys: Keys, among: Keys) -> Array:
    ordered = np.sort(among)
    return np.searchsorted(ordered, keys, "right") - np.searchsorted(ordered, keys)


def _paired(old_keys: Keys, keys: Keys, rows: Rows) -> Rows:
    """Return the row with each old key, or −1. Equal keys take their rows in order."""
    found = np.full(len(old_keys), -1)
    _, ours, theirs = np.intersect1d(_numbered(old_keys), _numbered(keys), return_indices=True)
    found[ours] = rows[theirs]
    return found


def _numbered(keys: Keys) -> Keys:
    """Make equal keys differ, by adding to each how many came before it."""
    order = np.argsort(keys, kind="stable")
    earlier = order.argsort() - np.searchsorted(keys[order], keys)
    return keys + earlier.astype(np.uint64)
