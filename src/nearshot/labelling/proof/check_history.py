"""All of a job's checks. They share the promise's risk, so any of them may prove a goal."""

from collections.abc import Mapping
from typing import NamedTuple

from nearshot.labelling.proof.findings import Findings
from nearshot.labelling.proof.matched_check import MatchedCheck
from nearshot.labelling.proof.saved_check import SavedCheck
from nearshot.labelling.storage.label_file import Entry
from nearshot.labelling.storage.label_store import LabelStore
from nearshot.targets.notation import Array

_MAX_CHECKS_KEPT = 4


class JudgedCheck(NamedTuple):
    """A check that is not void, with what the present labels show about it."""

    matched: MatchedCheck
    findings: Findings


class CheckHistory:
    """A job's latest checks, which it reads from and saves to the store's settings.

    `is_blank` marks the input's blank rows. One check at most is *followed*: its rows are the ones
    being offered. A check is *used* once a label may have shown how it would go, and only a used
    check spends its part of the risk.
    """

    def __init__(self, store: LabelStore, is_blank: Array) -> None:
        self._store = store
        saved = map(SavedCheck.from_json, store.settings.get("checks", ()))
        self._checks = [
            MatchedCheck(check, check.find_rows(store, is_blank), store) for check in saved
        ]
        """The oldest comes first."""

    @property
    def is_empty(self) -> bool:
        """Tell whether the job has never started a check."""
        return not self._checks

    @property
    def next_id(self) -> int:
        """Return the ID for a new check. IDs start at 1, and are never used twice."""
        return self._checks[-1].check.id + 1 if self._checks else 1

    @property
    def next_number(self) -> int:
        """Count the checks that have spent their part of the risk, which sets a new one's part."""
        if not self._checks:
            return 0
        last_number = self._checks[-1].check.number
        return last_number + 1 if self._is_last_used else last_number

    def judge_all(self, n_open: int) -> list[JudgedCheck]:
        """Return the checks that are not void, the latest first, with what the labels show of each.

        `n_open` counts the input's rows that are not blank and have no label.
        """
        judged = []
        for matched in reversed(self._checks):
            findings = matched.judge(n_open)
            if findings:
                judged.append(JudgedCheck(matched, findings))
        return judged

    def is_followed(self, matched: MatchedCheck) -> bool:
        """Tell whether this is the check whose rows are being offered for labelling."""
        return bool(matched.check.id == self._store.settings.get("followed_check"))

    def follow(self, matched: MatchedCheck | None) -> None:
        """Offer this check's rows from now on or, given None, go back to teaching the model."""
        self._store.save_settings(followed_check=matched.check.id if matched else None)

    def start(self, check: SavedCheck) -> None:
        """Save a new check, and offer its rows from now on.

        It replaces the last check if no label has touched that one. The oldest may be dropped.
        """
        store = self._store
        earlier = self._checks if self._is_last_used else self._checks[:-1]
        kept = earlier[-(_MAX_CHECKS_KEPT - 1) :]

        # For each check, `frozen_names` maps the classes of its time to their present names.
        old_names = store.settings.get("frozen_names", {})
        kept_ids = [str(matched.check.id) for matched in kept]
        frozen_names = {key: old_names[key] for key in kept_ids if key in old_names}
        frozen_names[str(check.id)] = {name: name for name in store.classes}

        saved = [*(matched.check.to_json() for matched in kept), check.to_json()]
        store.save_settings(checks=saved, frozen_names=frozen_names, followed_check=check.id)
        self._checks = [*kept, MatchedCheck(check, check.positions, store)]

    def mark_changes(self, changes: Mapping[int, Entry]) -> Mapping[int, Entry]:
        """Return a person's changes, by row, each with a note of what it means for every check.

        This also records that the latest check has been used.
        """
        if self._checks and not self._is_last_used:
            self._store.save_settings(used_check=self._checks[-1].check.id)
        turn = self._store.file.last_stamp() + 1
        marked = {}
        for row, entry in changes.items():
            marks = tuple(matched.make_mark(row, entry, turn) for matched in self._checks)
            marked[row] = entry._replace(marks=marks)
        return marked

    @property
    def _is_last_used(self) -> bool:
        """Tell whether any label, given here or in the input, may show how the last check goes."""
        if not self._checks:
            return False
        last, store = self._checks[-1], self._store
        is_marked = store.settings.get("used_check") == last.check.id
        return is_marked or bool(last.is_frozen[list(store.input_entries)].any())
