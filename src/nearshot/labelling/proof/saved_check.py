"""Answers that were frozen for a check, and the rows that were drawn to judge them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nearshot.labelling.proof.check_plan import CheckPlan
from nearshot.labelling.row_keys import Rows
from nearshot.labelling.storage.fingerprint import Fingerprint
from nearshot.labelling.storage.label_file import Entry, Mark
from nearshot.labelling.storage.label_store import LabelStore
from nearshot.labelling.teaching.row_answers import RowAnswers
from nearshot.targets.notation import Array

_ARRAYS = {"positions": np.int64, "doubts": float, "draws": np.int64}


@dataclass(frozen=True)
class SavedCheck:
    """Frozen answers, the surest first. docs/reference/format.md lists the fields."""

    id: int
    number: int
    """How many earlier checks have used up their part of the risk."""
    stamp: int
    """Of the last change before it."""
    task: str
    allowed: int
    """The mistakes that the goal allowed at the time."""
    tolerance: float | None
    chosen_tolerance: float | None
    plan: CheckPlan
    fingerprint: Fingerprint
    positions: Rows
    """Where each place's row stood in the input at the time."""
    values: list[Any]
    uncertainty: dict[str, Array]
    doubts: Array
    totals: dict[str, float]
    draws: Rows
    """Places, offered the least sure first. Those say soonest where the cut will fall."""

    @classmethod
    def freeze(
        cls,
        ledger: LabelStore,
        answers: RowAnswers,
        rows: Rows,
        tolerance: float | None,
        plan: CheckPlan,
        **facts: int,
    ) -> "SavedCheck":
        """Freeze the answers for these rows, which are in order, and draw from them."""
        kind, stamp = ledger.kind, ledger.file.last_stamp()
        rng = np.random.default_rng([ledger.settings["seed"], facts["id"], stamp])
        return cls(
            stamp=stamp,
            task=kind.task,
            tolerance=tolerance,
            chosen_tolerance=ledger.settings.get("tolerance"),
            plan=plan,
            fingerprint=Fingerprint.of(ledger, list(ledger.rows.features), ledger.rows.ids),
            positions=rows,
            values=kind.notation.to_json(answers.values[rows]),
            uncertainty={name: own[rows] for name, own in answers.uncertainty.items()},
            doubts=answers.doubts(tolerance)[rows],
            totals=answers.totals,
            draws=np.sort(rng.permutation(len(rows))[: plan.draws])[::-1],
            **facts,
        )

    def to_json(self) -> dict[str, Any]:
        arrays = {name: getattr(self, name).tolist() for name in _ARRAYS}
        uncertainty = {name: own.tolist() for name, own in self.uncertainty.items()}
        return (
            vars(self)
            | arrays
            | {"uncertainty": uncertainty, "fingerprint": self.fingerprint.to_json()}
        )

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> "SavedCheck":
        arrays: Any = {name: np.array(saved[name], dtype) for name, dtype in _ARRAYS.items()}
        uncertainty = {name: np.array(own) for name, own in saved["uncertainty"].items()}
        parts = {"plan": CheckPlan(*saved["plan"]), "uncertainty": uncertainty, **arrays}
        return replace(
            cls(**saved), fingerprint=Fingerprint.from_json(saved["fingerprint"]), **parts
        )

    def mark_of(self, entry: Entry) -> Mark | None:
        """Return what was saved about this check with a row's last change, if anything."""
        return next((mark for mark in entry.marks if mark.check == self.id), None)

    def find_rows(self, ledger: LabelStore, is_blank: Array) -> Rows:
        """Return each place's row in the input as it is now, or −1 if it is gone or was edited.

        A row that was labelled or skipped since has its place in its mark.
        """
        rows, now = np.full(len(self.positions), -1), self.fingerprint.renewed(ledger)
        if now is None:
            return rows
        is_free, is_waiting = ~is_blank, np.ones(len(rows), dtype=bool)
        old_keys = self.fingerprint.keys[self.positions]
        _, groups, sizes = np.unique(now.keys, return_inverse=True, return_counts=True)
        for row, entry in ledger.entries.items():
            mark = self.mark_of(entry)
            # A label of the input's own may be newer than the check. Among copies, who knows.
            may_be_newer = not entry.stamp and sizes[groups[row]] == 1
            is_free[row] &= not mark and (entry.action == "clear" or may_be_newer)
            if mark and mark.place is not None and not is_blank[row]:
                is_same = now.keys[row] == old_keys[mark.place]
                rows[mark.place] = row if is_same or entry.value is not None else -1
        for entry in [*ledger.entries.values(), *(one.entry for one in ledger.absent)]:
            mark = self.mark_of(entry)
            if mark and mark.place is not None:
                is_waiting[mark.place] = False
        free = np.flatnonzero(is_free)
        rows[is_waiting] = self.fingerprint.pair(now, self.positions[is_waiting], free)
        return rows
