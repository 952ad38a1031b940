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
    """A job's latest checks: audits of its fixed predictions on rows drawn at random.

    They are read from, and saved to, the settings of `store`, and their rows are found again in its
    input. `is_blank` is a mask of the input's blank rows. One check at most is *followed*: its rows
    are the ones being offered. A check is *used* once a label may have shown how it would go, and
    only a used check spends its part of the small probability of misleading that they all share.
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
        """Tell whether the job has never started a check, an audit of its predictions."""
        return not self._checks

    @property
    def next_id(self) -> int:
        """Return the ID for a new check (audit of predictions). IDs start at 1 and never repeat."""
        return self._checks[-1].check.id + 1 if self._checks else 1

    @property
    def n_used_checks(self) -> int:
        """Count the job's checks so far, leaving out a last one that no label has touched.

        A check is an audit of the predictions on random rows. All of a job's checks share one small
        probability of misleading, and this count decides a new check's part of it.
        """
        if not self._checks:
            return 0
        last_number = self._checks[-1].check.number
        return last_number + 1 if self._is_last_used else last_number

    def judge_all(self, n_open: int) -> list[JudgedCheck]:
        """Compare each saved check's predictions with the present labels, the latest check first.

        A check is an audit of fixed predictions on random rows. Each item pairs a check with its
        findings. One that is no longer valid, as after a change of task, is left out. `n_open`
        counts the input's rows that are not blank and have no label.
        """
        judged = []
        for matched in reversed(self._checks):
            findings = matched.judge(n_open)
            if findings:
                judged.append(JudgedCheck(matched, findings))
        return judged

    def is_followed(self, matched: MatchedCheck) -> bool:
        """Tell whether `matched` is the check whose rows are now being offered for labelling.

        A check is an audit of the predictions on random rows. A job may have saved several.
        """
        return bool(matched.check.id == self._store.settings.get("followed_check"))

    def follow(self, matched: MatchedCheck | None) -> None:
        """Make `matched` the check (audit of predictions) whose rows are offered for labelling.

        Given None, the job goes back to offering the rows that improve the model most.
        """
        self._store.save_settings(followed_check=matched.check.id if matched else None)

    def start(self, check: SavedCheck) -> None:
        """Save a new check, an audit of the predictions, and offer its random rows from now on.

        It replaces the last check if no row has been labelled or skipped since that one began, and
        the input itself labels none of its rows. Only the latest few checks are kept.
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
        """Return a person's new labels and skips, by row, each with a note for every saved check.

        A check is an audit of fixed predictions on random rows. The result is `changes` with each
        entry's `marks` filled in. A note says whether the check's prediction for the row matches
        the new label. This also records that the latest check has seen labels, so that it can no
        longer be discarded at no statistical cost.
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
        """Tell whether any label may have revealed how the latest audit of predictions is going.

        That is so once a row was labelled or skipped after the audit began, or if the input itself
        labels one of its rows. Until then, the audit can be discarded without biasing a later one.
        """
        if not self._checks:
            return False
        last, store = self._checks[-1], self._store
        is_marked = store.settings.get("used_check") == last.check.id
        return is_marked or bool(last.is_frozen[list(store.input_entries)].any())
