"""Which of a search's labels count as evidence of its recall, and in what order.

Only a row that the job offered says anything of the rows that are left. A person who picks out rows
may well pick the hopeless ones. So each offered row gets a mark when it is labelled, which holds
how many rows were unread at its turn. The mark survives a correction, an undo and a restart.
"""

import base64
from collections.abc import Mapping

import numpy as np

from nearshot.labelling.proof.recall_test import Draws
from nearshot.labelling.row_keys import RowIndices, RowKeys
from nearshot.labelling.row_status import RowStatus
from nearshot.labelling.storage.label_file import Entry, Mark
from nearshot.labelling.storage.label_store import LabelStore
from nearshot.targets.notation import Array

_MAX_LATE_ROWS = 20
_MAX_LATE_SHARE = 0.25
"""If more than this share of the unread rows is late, and over 20, the evidence starts anew."""


class SearchRecord:
    """The draws of a search for the class `sought`, as the labels in `store` record them.

    The draws speak only for rows that could have been drawn all along. Any other unread row is
    *late*: it joined the input afterwards, or its label or skip was taken back.

    `keys` holds a hash of each row, and `status` says which are unread. The caller holds the job's
    lock.
    """

    def __init__(self, store: LabelStore, sought: str, keys: RowKeys, status: RowStatus) -> None:
        self._store = store
        self._sought = sought
        self._keys = keys
        self._places: dict[int, int] = {}
        """For each row of the latest offer, in its order, how many rows are unread at its turn."""

        saved = store.settings.get("searches", {}).get(sought)
        last_stamp = store.file.last_stamp()
        if not saved or saved.get("left_at", last_stamp) != last_stamp:
            self._start(status)
            return
        self._id: int = saved["id"]
        self._is_new = self._mask_new_rows(
            np.frombuffer(base64.b64decode(saved["rows"]), "<u8"), status
        )
        if "left_at" in saved:
            self._save({"id": self._id, "rows": saved["rows"]})
        self.start_anew_if_due(status)

    def _start(self, status: RowStatus) -> None:
        """Begin with no evidence, and with no row late."""
        # Checks of accuracy count their IDs up from 0, and no mark has this one yet.
        self._id = -1 - self._store.file.last_stamp()
        self._is_new = ~status.can_be_offered
        self._places = {}
        keys = np.sort(self._keys[status.can_be_offered]).astype("<u8")
        self._save({"id": self._id, "rows": base64.b64encode(keys.tobytes()).decode()})

    def _save(self, record: dict[str, object]) -> None:
        """Save this search's settings, beside those of any search for another class."""
        searches = self._store.settings.get("searches", {})
        self._store.save_settings(searches=searches | {self._sought: record})

    def _mask_new_rows(self, first_keys: RowKeys, status: RowStatus) -> Array:
        """Return a mask of the rows that were not unread at the start, when `first_keys` were.

        Of identical rows, those beyond the number that there were then are new.
        """
        rows = np.concatenate([self._list_marked_rows(), np.flatnonzero(status.can_be_offered)])
        rows = rows[np.sort(np.unique(rows, return_index=True)[1])]
        rows = rows[np.argsort(self._keys[rows], kind="stable")]
        keys = self._keys[rows]
        n_earlier_copies = np.arange(len(rows)) - np.searchsorted(keys, keys)
        n_at_start = np.searchsorted(first_keys, keys, "right") - np.searchsorted(first_keys, keys)
        is_new = np.ones(len(self._keys), dtype=bool)
        is_new[rows[n_earlier_copies < n_at_start]] = False
        return is_new

    def _list_marked_rows(self) -> RowIndices:
        """Return the rows that have been labelled or skipped at some time during this search."""
        entries = self._store.entries.items()
        return np.array([row for row, entry in entries if self._find_mark(entry)], dtype=np.int64)

    def mask_late_rows(self, status: RowStatus) -> Array:
        """Return a mask of the rows that may be offered, and that no draw speaks for."""
        is_late = self._is_new.copy()
        is_late[self._list_marked_rows()] = True
        return np.asarray(is_late & status.can_be_offered)

    def start_anew_if_due(self, status: RowStatus) -> None:
        """Drop the evidence if so many rows are late that reading them all would take longer."""
        if self.mask_late_rows(status).sum() > max(_MAX_LATE_ROWS, _MAX_LATE_SHARE * status.n_open):
            self._start(status)

    def leave(self) -> None:
        """Record that the job takes another goal. The evidence then lasts until a label changes."""
        record = self._store.settings["searches"][self._sought]
        self._save(record | {"left_at": self._store.file.last_stamp()})

    def note_offer(self, rows: list[int], n_unread: int) -> None:
        """Remember that these `rows` were offered in this order, out of `n_unread`."""
        self._places = {row: n_unread - index for index, row in enumerate(rows)}

    def mark_changes(self, changes: Mapping[int, Entry]) -> Mapping[int, Entry]:
        """Return a person's labels, skips and undos, marked as belonging to this search.

        The mark of an offered row also holds its turn, which makes the row count as evidence. A
        row that is not a find gets that only once all before it in its offer are dealt with.
        Otherwise, labelling just the hopeless rows of a large offer would pass for a long dry run.
        """
        places = {}
        is_in_turn = True
        for row, place in self._places.items():
            entry = changes.get(row, self._store.entry(row))
            if is_in_turn or entry.value == self._sought:
                places[row] = place
            is_in_turn &= entry.action != "clear"

        marked = {}
        for row, entry in changes.items():
            old = self._store.entry(row)
            mark = self._find_mark(old)
            if old.value is None and row in places:
                mark = Mark(self._id, places[row])
            elif mark is None and entry.action != "clear":
                mark = Mark(self._id, None)
            marked[row] = entry._replace(marks=(mark,) if mark else ())
        return marked

    def list_draws(self) -> Draws:
        """Return the offered rows that have a label, in the order in which they were offered."""
        draws = []
        for entry in self._store.entries.values():
            mark = self._find_mark(entry)
            if entry.value is not None and mark and mark.place is not None:
                draws.append((mark.place, entry.value == self._sought))
        n_unread, is_found = np.array(draws, dtype=np.int64).reshape(-1, 2).T
        order = np.lexsort((is_found, -n_unread))
        return Draws(n_unread[order], is_found[order])

    def _find_mark(self, entry: Entry) -> Mark | None:
        """Return this search's mark on a row, or None if the search has never touched the row."""
        return next((mark for mark in entry.marks if mark.check == self._id), None)
