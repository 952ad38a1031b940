"""Which of a search's labels count as evidence of its recall, and in what order.

Only a row that the job offered says anything of the rows that are left. A person who picks out rows
may well pick the hopeless ones. So each offered row gets a mark when it is labelled, which holds
how many rows were unread at its turn. The mark survives a correction, an undo and a restart.
"""

import base64
from collections.abc import Mapping

import numpy as np

from nearshot.labelling.proof.recall_test import Draw
from nearshot.labelling.row_keys import RowKeys
from nearshot.labelling.row_status import RowStatus
from nearshot.labelling.storage.label_file import Entry, Mark
from nearshot.labelling.storage.label_store import LabelStore

_MAX_LATE_ROWS = 20
_MAX_LATE_SHARE = 0.25
"""If more than this share of the unread rows is new, and over 20 rows, the evidence starts anew."""


class SearchRecord:
    """The draws of a search for the class `sought`, as the labels in `store` record them.

    `keys` holds a hash of each row, and `status` says which are unread. The caller holds the job's
    lock.
    """

    def __init__(self, store: LabelStore, sought: str, keys: RowKeys, status: RowStatus) -> None:
        self._store = store
        self._sought = sought
        self._places: dict[int, int] = {}
        """For each row of the latest offer, in its order, how many rows are unread at its turn."""

        saved = store.settings.get("search")
        self.is_late = np.zeros(len(keys), dtype=bool)
        """Whether each row joined the input after the search began. No draw speaks for those."""
        if saved and saved["class"] == sought:
            saved_keys = np.frombuffer(base64.b64decode(saved["rows"]), "<u8")
            is_late = ~np.isin(keys, saved_keys)
            n_late = (is_late & status.can_be_offered).sum()
            if n_late <= max(_MAX_LATE_ROWS, _MAX_LATE_SHARE * status.n_open):
                self.is_late = is_late
                self._id: int = saved["id"]
                return
        # Checks of accuracy count their IDs up from 0, and no mark has this one yet.
        self._id = -1 - store.file.last_stamp()
        rows = base64.b64encode(np.unique(keys).astype("<u8").tobytes()).decode()
        store.save_settings(search={"id": self._id, "class": sought, "rows": rows})

    def note_offer(self, rows: list[int], n_unread: int) -> None:
        """Remember that these `rows` were offered in this order, out of `n_unread`."""
        self._places = {row: n_unread - index for index, row in enumerate(rows)}

    def mark_changes(self, changes: Mapping[int, Entry]) -> Mapping[int, Entry]:
        """Return a person's labels, skips and undos, with a mark on each that is a draw.

        A row that is not a find counts only once all those before it in its offer are dealt with.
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
            is_read_anew = old.value is None and row in places
            n_unread = places[row] if is_read_anew else self._find_place(old)
            marks = () if n_unread is None else (Mark(self._id, n_unread, is_right=False, turn=0),)
            marked[row] = entry._replace(marks=marks)
        return marked

    def list_draws(self) -> list[Draw]:
        """Return the offered rows that have a label, in the order in which they were offered."""
        draws = [
            Draw(place, entry.value == self._sought)
            for entry in self._store.entries.values()
            if entry.value is not None and (place := self._find_place(entry)) is not None
        ]
        return sorted(draws, key=lambda draw: (-draw.n_unread, draw.is_found))

    def _find_place(self, entry: Entry) -> int | None:
        """Return how many rows were unread when a row was drawn, or None if it never was."""
        return next((mark.place for mark in entry.marks if mark.check == self._id), None)
