"""A job's checks, kept in its file of labels. They share the promise's risk, so any may serve."""

from collections.abc import Mapping

from nearshot.labelling.proof.findings import Findings
from nearshot.labelling.proof.matched_check import MatchedCheck
from nearshot.labelling.proof.saved_check import SavedCheck
from nearshot.labelling.storage.label_file import Entry
from nearshot.labelling.storage.label_store import LabelStore
from nearshot.targets.notation import Array

_MOST_KEPT = 4


class CheckHistory:
    def __init__(self, ledger: LabelStore, is_blank: Array) -> None:
        self._ledger = ledger
        saved = map(SavedCheck.from_json, ledger.settings.get("checks", ()))
        self._all = [MatchedCheck(one, one.find_rows(ledger, is_blank), ledger) for one in saved]

    @property
    def next_id(self) -> int:
        return self._all[-1].check.id + 1 if self._all else 1

    @property
    def next_number(self) -> int:
        """How many checks have used up their part of the risk."""
        return self._all[-1].check.number + self._is_last_used if self._all else 0

    def judged(self, n_open: int) -> list[tuple[MatchedCheck, Findings]]:
        """Return those that still fit the job, the latest first, with what the labels show."""
        each = [(one, one.findings(n_open)) for one in reversed(self._all)]
        return [(one, findings) for one, findings in each if findings]

    def is_followed(self, checking: MatchedCheck) -> bool:
        return bool(checking.check.id == self._ledger.settings.get("followed_check"))

    def follow(self, checking: MatchedCheck | None) -> None:
        """Offer this check's rows from now on or, with None, go back to teaching."""
        self._ledger.set(followed_check=checking and checking.check.id)

    def start(self, check: SavedCheck) -> None:
        """Save a new check, and follow it. It takes the place of one that no label has touched."""
        ledger = self._ledger
        kept = (self._all if self._is_last_used else self._all[:-1])[1 - _MOST_KEPT :]
        ids = [str(one.check.id) for one in kept]
        old_names = ledger.settings.get("frozen_names", {})
        names = {one: old_names[one] for one in ids if one in old_names}
        names[str(check.id)] = {name: name for name in ledger.classes}
        saved = [one.to_json() for one in (*(one.check for one in kept), check)]
        ledger.set(checks=saved, frozen_names=names, followed_check=check.id)
        self._all = [*kept, MatchedCheck(check, check.positions, ledger)]

    def marked(self, changes: Mapping[int, Entry]) -> Mapping[int, Entry]:
        """Return a person's changes, each with what it means for every check."""
        if self._all and not self._is_last_used:
            self._ledger.set(used_check=self._all[-1].check.id)
        turn = self._ledger.file.last_stamp() + 1
        return {
            row: entry._replace(marks=tuple(one.mark(row, entry, turn) for one in self._all))
            for row, entry in changes.items()
        }

    @property
    def _is_last_used(self) -> bool:
        """Whether any label, in the page or in the input, may have shown how the last would go."""
        if not self._all:
            return False
        last, ledger = self._all[-1], self._ledger
        is_marked = ledger.settings.get("used_check") == last.check.id
        return is_marked or bool(last.is_frozen[list(ledger.given)].any())
