"""A check, joined with the input and the classes as they are now."""

from typing import Any

import numpy as np

from nearshot.labelling.proof import statements
from nearshot.labelling.proof.findings import Findings
from nearshot.labelling.proof.saved_check import SavedCheck
from nearshot.labelling.row_keys import Rows
from nearshot.labelling.storage.label_file import Entry, Mark
from nearshot.labelling.storage.label_store import LabelStore
from nearshot.labelling.storage.renames import all_labels, renamed
from nearshot.labelling.teaching.row_answers import RowAnswers
from nearshot.targets.notation import Array


class MatchedCheck:
    def __init__(self, check: SavedCheck, rows: Rows, ledger: LabelStore) -> None:
        """`rows` has the row of each of the check's places, or −1."""
        self.check, self.rows, self._ledger = check, rows, ledger
        self._places = np.full(len(ledger.rows), -1)
        self._places[rows[rows >= 0]] = np.flatnonzero(rows >= 0)
        self._names: Any = ()
        self._values: Array | None = None
        self._weaknesses: list[str] = []
        self._usual: Array = np.zeros(0)
        """The commonest answer. It and the weaknesses are of the answers as they were frozen."""

    @property
    def is_frozen(self) -> Array:
        """Whether each row of the input has a frozen answer."""
        return np.asarray(self._places >= 0)

    def findings(self, n_open: int) -> Findings | None:
        """Judge the frozen answers. Return None if they no longer fit the job."""
        check, ledger = self.check, self._ledger
        chosen = ledger.settings.get("tolerance")
        is_other = chosen != check.chosen_tolerance and chosen != check.tolerance
        if check.task != ledger.kind.task or is_other or self._present_values() is None:
            return None
        assert self._values is not None
        findings = Findings(check, self.rows, self._places, self._values, ledger, n_open)
        # If most of the rows that it judged are gone, this is another batch of rows.
        n_gone = int((findings.is_labelled & (self.rows < 0)).sum())
        is_other_batch = 2 * n_gone > len(findings.labelled) > 1
        return None if is_other_batch or findings.is_refuted else findings

    def mark(self, row: int, entry: Entry, turn: int) -> Mark:
        """Note a changed row's place, and whether its frozen answer matches its new label."""
        kind, check, place = self._ledger.kind, self.check, int(self._places[row])
        values = self._present_values() if check.task == kind.task else None
        is_right = True  # With nothing to judge, the mark adds nothing to the label itself.
        if place >= 0 and values is not None and entry.value is not None:
            truth = kind.notation.from_json([entry.value])
            is_right = bool(kind.scorer.are_right(truth, values[[place]], check.tolerance)[0])
        return Mark(check.id, place if place >= 0 else None, is_right, turn)

    def warnings(self, findings: Findings) -> tuple[str, ...]:
        """Say what is weak about the frozen answers, by their own chances and by the draws."""
        kind, is_drawn = self._ledger.kind, findings.is_drawn[findings.labelled]
        truth, found = findings.truth[is_drawn], self._weaknesses
        usual_is_right = kind.scorer.are_right(
            truth, self._usual.repeat(len(truth)), self.check.tolerance
        )
        if statements.is_outdone(~findings.is_wrong[findings.labelled[is_drawn]], usual_is_right):
            found = [statements.no_better(kind, self._usual), *found]
        return tuple(dict.fromkeys(found))

    def answers(self, others: RowAnswers | None) -> RowAnswers:
        """Return the frozen answers, with these `others` in the rows that have none."""
        check, values, is_found = self.check, self._present_values(), self.rows >= 0
        assert values is not None
        if others is None:
            anywhere = np.zeros(len(self._places), dtype=np.int64)
            sure = {name: own[anywhere] for name, own in check.uncertainty.items()}
            others = RowAnswers(self._ledger.kind, anywhere > 0, values[anywhere], sure, {})
        sure = {name: own[is_found] for name, own in check.uncertainty.items()}
        return others.replaced(self.rows[is_found], values[is_found], sure)

    def _present_values(self) -> Array | None:
        """Return the frozen answers under today's names, or None if a class of theirs is gone."""
        ledger, check = self._ledger, self.check
        saved = ledger.settings["frozen_names"].get(str(check.id))
        if saved == self._names:
            return self._values
        self._names, self._values, kind = saved, None, ledger.kind
        if saved is None:
            return None
        changed = {old: new for old, new in saved.items() if old != new}
        values = check.values
        if changed.keys() & all_labels(kind, values):
            values = [renamed(kind, value, changed) for value in values]
        if None in values:
            return None
        totals: dict[str, float] = {}
        for old, total in check.totals.items():
            new = changed.get(old, old)
            if new is not None:
                totals[new] = totals.get(new, 0) + total
        self._values = kind.notation.from_json(values)
        self._usual = kind.scorer.typical_value(self._values)
        self._weaknesses = statements.weaknesses(kind, self._values, check.doubts, totals)
        return self._values
