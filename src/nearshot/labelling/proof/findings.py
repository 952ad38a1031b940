"""What the labels so far show about a check's frozen answers, and what that proves.

One event has the check's risk: that the rows before the cut hide more mistakes than planned. All
else here is counting, with every doubt settled against us. So the bound holds at every moment and
for every goal, whatever was skipped, confirmed, corrected or undone.
"""

from functools import cached_property

import numpy as np

from nearshot.labelling.picks import TO_MEND
from nearshot.labelling.proof.saved_check import SavedCheck
from nearshot.labelling.row_keys import Rows
from nearshot.labelling.storage.label_store import LabelStore
from nearshot.targets.notation import Array

USUAL_MISTAKES = 0.85
"""For each that a model expects. It learns from hard rows, and so tends to doubt too much."""
_PRIOR_MISTAKES = 8
"""The model's own expectation weighs as much as so many drawn mistakes."""
_PRIOR_FINDS = 1
"""The same, against the mistakes that turn up while covered rows are being mended."""
_TRUST_IN_DRAWS = 0.6
"""The draws alone are unbiased but few. The rest of the weight steadies the estimate."""


class Findings:
    """Its arrays have an item for each place of the check."""

    def __init__(
        self,
        check: SavedCheck,
        rows: Rows,
        places: Rows,
        values: Array,
        ledger: LabelStore,
        n_open: int,
    ) -> None:
        """`rows` and `values` are the places' rows and answers, under today's names of classes.

        `places` has each row's place, or −1.
        `n_open` rows of the input say something and have no label, whether frozen or not.
        """
        self.check, self.rows, self.values, self._n_open = check, rows, values, n_open
        self.is_drawn = self._mask(check.draws)
        entries = {int(places[row]): one for row, one in ledger.entries.items() if places[row] >= 0}
        gone = (check.mark_of(one.entry) for one in ledger.absent)
        absent = {m.place: o.entry for m, o in zip(gone, ledger.absent, strict=True) if m}
        entries |= {place: one for place, one in absent.items() if place is not None}
        answered = {place: one for place, one in entries.items() if one.value is not None}

        self.labelled = np.array(list(answered), dtype=np.int64)
        self.truth = ledger.kind.notation.from_json([one.value for one in answered.values()])
        self.is_labelled = self._mask(self.labelled)
        self.is_open = (rows >= 0) & ~self.is_labelled
        self.is_skipped = self._mask([p for p, one in entries.items() if one.action == "skip"])
        self._is_mended = self._mask([p for p, one in answered.items() if one.picked == TO_MEND])
        self._is_wrong_now = self._mask([])
        if answered:
            are_right = ledger.kind.scorer.are_right(
                self.truth, values[self.labelled], check.tolerance
            )
            self._is_wrong_now[self.labelled] = ~are_right
        # Merging two classes after seeing them confused must not erase the mistakes that were seen.
        marks = {place: check.mark_of(one) for place, one in answered.items()}
        self._was_wrong = self._mask([p for p, mark in marks.items() if mark and not mark.is_right])
        self._turns = np.zeros(len(rows), dtype=np.int64)
        self._turns[self.labelled] = [mark.turn if mark else 0 for mark in marks.values()]

    @cached_property
    def is_wrong(self) -> Array:
        return np.asarray(self._is_wrong_now | self._was_wrong)

    @cached_property
    def waiting(self) -> Rows:
        """The drawn places that are yet to be offered, in order."""
        draws = self.check.draws
        return draws[(self.is_open & ~self.is_skipped)[draws]]

    @cached_property
    def cut(self) -> int:
        """The place of the planned drawn mistake. A drawn row with no label counts as one."""
        mistakes = np.flatnonzero(self.is_drawn & (self.is_wrong | ~self.is_labelled))
        k = self.check.plan.cut_at
        return int(mistakes[k - 1]) if len(mistakes) >= k else len(self.rows)

    @cached_property
    def is_covered(self) -> Array:
        """Whether the check speaks for the place: it lies before the cut, and was not drawn."""
        return self._covered_by(self.cut)

    @property
    def is_refuted(self) -> bool:
        """Whether more mistakes were found than the check allows, so that it was unlucky."""
        return self._found(self.is_covered) > self.check.plan.hidden

    @cached_property
    def bound(self) -> int:
        """The most mistakes that the unlabelled rows hold. An uncovered or skipped row is one."""
        n_covered = int((self.is_covered & self.is_open).sum())
        hidden = min(self.check.plan.hidden - self._found(self.is_covered), n_covered)
        hidden = max(hidden, int((self.is_covered & self.is_open & self.is_skipped).sum()))
        return self._n_open if self.is_refuted else hidden + self._n_open - n_covered

    @cached_property
    def chances(self) -> Array:
        """The chance of a mistake in each place, with the model's doubts scaled to the draws."""
        doubts, is_seen = self.check.doubts, self.is_drawn & self.is_labelled
        if not len(self.waiting):
            is_seen[self.cut + 1 :] = False  # Only the rows before the cut will be left.
        seen = self.is_wrong[is_seen].sum() + _PRIOR_MISTAKES * USUAL_MISTAKES
        return np.asarray((doubts * seen / (doubts[is_seen].sum() + _PRIOR_MISTAKES)).clip(max=1))

    def mistakes(self) -> float:
        """Estimate the mistakes among the frozen rows that are neither labelled nor skipped."""
        is_left = self.is_open & ~self.is_skipped
        if len(self.waiting):
            return float(self.chances[is_left].sum())
        # Before the cut, the draws say more than the model. Confirming right answers there must
        # not lower the estimate, so it starts from all those rows, less the mistakes found.
        is_seen = self.is_drawn & self.is_labelled & (np.arange(len(self.rows)) <= self.cut)
        rate = len(self.check.draws) / len(self.rows)
        by_draws = self.is_wrong[is_seen].sum() * (1 - rate) / rate
        by_model = self.chances[self.is_covered].sum()
        hidden = _TRUST_IN_DRAWS * by_draws + (1 - _TRUST_IN_DRAWS) * by_model
        covered = self.chances[is_left & self.is_covered]
        hidden = np.clip(hidden - self._found(self.is_covered), covered.sum() / 2, len(covered))
        return float(hidden + self.chances[is_left & ~self.is_covered].sum())

    def labels_left(self, allowed: int, n_skipped: int) -> int:
        """Forecast the labels until at most so many mistakes are left. Skipped rows will stay."""
        expected = np.where(self.is_labelled, self.is_wrong, 1.0) * self.is_drawn
        expected[self.waiting] = self.chances[self.waiting]
        cut = int(np.searchsorted(expected.cumsum(), self.check.plan.cut_at - 0.4))
        is_covered = self._covered_by(cut if len(self.waiting) else self.cut)
        n_covered = int((is_covered & self.is_open).sum())
        hidden = self.check.plan.hidden - self._found(is_covered)
        loose = self._n_open - n_covered - len(self.waiting)
        excess = min(hidden, n_covered) + loose - allowed
        offered = is_covered & self.is_open & ~self.is_skipped
        easy = int(np.clip(excess, 0, loose - (n_skipped - (n_covered - int(offered.sum())))))
        if excess <= easy:
            return len(self.waiting) + easy
        # The rest must come from mistakes that are found among the covered rows. They may be rarer
        # than the model expects, and a new check is then quicker than searching on.
        is_tried = is_covered & self._is_mended
        n_found, n_expected = self.is_wrong[is_tried].sum(), self.chances[is_tried].sum()
        found_per_expected = (n_found + _PRIOR_FINDS) / (n_expected + _PRIOR_FINDS)
        found = found_per_expected * self.chances[offered][::-1].cumsum()
        left = np.minimum(hidden - found, n_covered - np.arange(1, len(found) + 1))
        is_short = left + loose - easy > allowed
        return len(self.waiting) + easy + min(int(is_short.sum()) + 1, len(found))

    def _covered_by(self, cut: int) -> Array:
        return np.asarray((np.arange(len(self.rows)) < cut) & ~self.is_drawn)

    def _found(self, is_covered: Array) -> int:
        """Count the mistakes that were mended among these places.

        One that a merge has undone still counts if all the draws were judged before it.
        """
        is_later = self._turns > self._turns[self.is_drawn].max(initial=0)
        was_wrong = self._was_wrong & is_later & (not len(self.waiting))
        return int((is_covered & (self._is_wrong_now | was_wrong)).sum())

    def _mask(self, places: Rows | list[int]) -> Array:
        mask = np.zeros(len(self.rows), dtype=bool)
        mask[places] = True
        return mask
