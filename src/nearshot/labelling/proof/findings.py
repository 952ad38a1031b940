"""What the labels so far show about a check's frozen predictions, and what that proves.

One event carries the check's risk: that the rows before the cut hide more mistakes than planned.
The bound on the mistakes is otherwise plain counting, with every doubt settled against us. So it
holds at every moment and for every goal, whatever was skipped, confirmed, corrected or undone.

The estimates and forecasts here only inform the person and steer the job. No promise rests on them.
"""

from functools import cached_property

import numpy as np

from nearshot.labelling.picks import TO_MEND
from nearshot.labelling.proof.saved_check import SavedCheck
from nearshot.labelling.row_keys import RowIndices
from nearshot.labelling.storage.label_file import Entry
from nearshot.labelling.storage.label_store import LabelStore
from nearshot.targets.notation import Array

MISTAKES_PER_EXPECTED = 0.85
"""The usual number of real mistakes for each that a model expects.

A model learns from hard rows, and so tends to doubt too much.
"""
_PRIOR_DRAWN_MISTAKES = 8
"""The model's own expectation weighs as much as this many mistakes among the drawn rows."""
_PRIOR_MENDED_MISTAKES = 1
"""The model's expectation weighs as much as this many mistakes found among the covered rows."""
_WEIGHT_OF_DRAWS = 0.6
"""The draws are unbiased but few. The rest of the weight goes to the model, for steadiness."""
_CUT_ROUNDING = 0.4
"""The cut is forecast where the expected drawn mistakes come this close to the plan's count."""


class Findings:
    """An audit of fixed predictions on random rows (a check), judged by the labels at one moment.

    It gives a proved bound on the mistakes that are left, and estimates of them. A *place* is an
    index into the check's order, in which the surest prediction comes first. Each array named
    `is_...` has an item for each place.

    Parameters
    ----------
    check
        The frozen predictions, the plan and the drawn places.
    rows
        For each place, its row's present position in the input, or −1 if that row is gone.
    places
        For each row of the input, its place, or −1 if it has no frozen prediction.
    values
        For each place, the frozen prediction, under the classes' present names.
    store
        The labels.
    n_open
        The number of the input's rows that are not blank and have no label, frozen or not.
    """

    def __init__(
        self,
        check: SavedCheck,
        rows: RowIndices,
        places: RowIndices,
        values: Array,
        store: LabelStore,
        n_open: int,
    ) -> None:
        self.check = check
        self.rows = rows
        self.values = values
        self._n_open = n_open

        entries = _entries_by_place(check, places, store)
        labelled = {place: entry for place, entry in entries.items() if entry.value is not None}
        self.labelled_places = np.array(list(labelled), dtype=np.int64)
        self.labels = store.kind.notation.from_json([entry.value for entry in labelled.values()])
        """The label of each of the `labelled_places`."""

        self.is_drawn = self._mask(check.draws)
        self.is_labelled = self._mask(self.labelled_places)
        self.is_open = (rows >= 0) & ~self.is_labelled
        """Whether the place's row is still in the input, and has no label."""
        self.is_skipped = self._mask(
            [place for place, entry in entries.items() if entry.action == "skip"]
        )
        self._is_mended = self._mask(
            [place for place, entry in labelled.items() if entry.picked == TO_MEND]
        )
        self._is_wrong_now = self._mask([])
        if labelled:
            predictions = values[self.labelled_places]
            is_right = store.kind.scorer.are_right(self.labels, predictions, check.tolerance)
            self._is_wrong_now[self.labelled_places] = ~is_right

        # Merging two classes after seeing them confused must not erase the mistakes that were seen.
        # So each label has a mark of whether the prediction was right at the time, and of its turn.
        marks = {place: check.find_mark(entry) for place, entry in labelled.items()}
        self._was_wrong = self._mask(
            [place for place, mark in marks.items() if mark and not mark.is_right]
        )
        self._turns = np.zeros(len(rows), dtype=np.int64)
        self._turns[self.labelled_places] = [mark.turn if mark else 0 for mark in marks.values()]

    # What is proved

    @cached_property
    def is_wrong(self) -> Array:
        """Return a mask of the audited predictions that their rows' labels show to be wrong.

        One that was wrong when it was labelled stays so, even if the two classes were merged since.
        """
        return np.asarray(self._is_wrong_now | self._was_wrong)

    @cached_property
    def pending_draws(self) -> RowIndices:
        """Return the rows drawn to audit the predictions that are not yet labelled or skipped.

        They are indices into the audited predictions, and the least sure comes first.
        """
        draws = self.check.draws
        return draws[(self.is_open & ~self.is_skipped)[draws]]

    @property
    def has_pending_draws(self) -> bool:
        """Tell whether any randomly drawn row still waits to be labelled or skipped."""
        return len(self.pending_draws) > 0

    @cached_property
    def cut(self) -> int:
        """Return the index up to which the audited predictions, surest first, can be trusted.

        A random sample of them is labelled. The index is that of the k-th mistake in the sample,
        with k fixed beforehand, or the end if there are fewer. A sampled row with no label counts
        as a mistake.
        """
        mistakes = np.flatnonzero(self.is_drawn & (self.is_wrong | ~self.is_labelled))
        k = self.check.plan.cut_at
        return int(mistakes[k - 1]) if len(mistakes) >= k else len(self.rows)

    @cached_property
    def is_covered(self) -> Array:
        """Return a mask of the predictions that the audit's random sample vouches for.

        With the predictions sorted surest first, they are those outside the sample that come before
        its k-th mistake, with k fixed beforehand.
        """
        return self._undrawn_before(self.cut)

    @property
    def is_refuted(self) -> bool:
        """Tell whether labels have disproved the audit's bound on the mistakes in the predictions.

        That is so if more mistakes have turned up among the predictions that it vouches for than it
        claims can be there. Its random sample was then unlucky, and it proves nothing.
        """
        return self._count_found_mistakes(self.is_covered) > self.check.plan.max_undetected

    @cached_property
    def max_mistakes(self) -> int:
        """Return the proved upper bound on the wrong predictions among all the unlabelled rows.

        An audit of a random sample vouches for the surer predictions. Their part of the bound is
        the audit's planned limit less the mistakes since found among them, but no more than are
        still unlabelled, and no fewer than were skipped. Every other unlabelled row adds 1. If
        labels have disproved the audit's limit, the result is simply the number of unlabelled rows.
        """
        if self.is_refuted:
            return self._n_open
        is_left = self.is_covered & self.is_open
        n_covered = int(is_left.sum())
        n_found = self._count_found_mistakes(self.is_covered)
        among_covered = min(self.check.plan.max_undetected - n_found, n_covered)
        among_covered = max(among_covered, int((is_left & self.is_skipped).sum()))
        n_uncovered = self._n_open - n_covered
        return among_covered + n_uncovered

    def _undrawn_before(self, cut: int) -> Array:
        """Return a mask of the audited predictions below index `cut` and not in the random sample.

        The predictions are sorted with the surest first.
        """
        return np.asarray((np.arange(len(self.rows)) < cut) & ~self.is_drawn)

    def _count_found_mistakes(self, is_counted: Array) -> int:
        """Count the audited predictions in the mask `is_counted` that a label shows to be wrong.

        One that has become right because two classes were merged counts only if its row was
        labelled after the whole of the audit's random sample.
        """
        is_found = self._is_wrong_now
        if not self.has_pending_draws:
            is_after_draws = self._turns > self._turns[self.is_drawn].max(initial=0)
            is_found = is_found | (self._was_wrong & is_after_draws)
        return int((is_counted & is_found).sum())

    # What is estimated

    @cached_property
    def error_probabilities(self) -> Array:
        """Return the probability that each of the audited predictions is wrong.

        The model's own probabilities are rescaled towards the number of mistakes that labels have
        shown in the audit's random sample.
        """
        by_model = self.check.doubts
        is_evidence = self.is_drawn & self.is_labelled
        if not self.has_pending_draws:
            is_evidence[self.cut + 1 :] = False  # Only the rows before the cut will be left.
        n_seen = self.is_wrong[is_evidence].sum() + _PRIOR_DRAWN_MISTAKES * MISTAKES_PER_EXPECTED
        n_expected = by_model[is_evidence].sum() + _PRIOR_DRAWN_MISTAKES
        return np.asarray((by_model * n_seen / n_expected).clip(max=1))

    def estimate_mistakes(self) -> float:
        """Estimate how many audited predictions are wrong, in rows neither labelled nor skipped.

        It combines the model's own probabilities with the mistakes seen in a random sample.
        """
        probabilities = self.error_probabilities
        is_left = self.is_open & ~self.is_skipped
        if self.has_pending_draws:
            return float(probabilities[is_left].sum())

        # Before the cut, the draws say more than the model. Confirming right predictions there must
        # not lower the estimate, so it starts from all those rows, less the mistakes found.
        is_evidence = self.is_drawn & self.is_labelled & (np.arange(len(self.rows)) <= self.cut)
        draw_rate = len(self.check.draws) / len(self.rows)
        by_draws = self.is_wrong[is_evidence].sum() * (1 - draw_rate) / draw_rate
        by_model = probabilities[self.is_covered].sum()
        at_first = _WEIGHT_OF_DRAWS * by_draws + (1 - _WEIGHT_OF_DRAWS) * by_model
        not_found = at_first - self._count_found_mistakes(self.is_covered)
        covered = probabilities[is_left & self.is_covered]
        among_covered = np.clip(not_found, covered.sum() / 2, len(covered))
        return float(among_covered + probabilities[is_left & ~self.is_covered].sum())

    def forecast_labels(self, allowed: int, n_skipped: int) -> int:
        """Forecast how many more labels it takes to prove that at most `allowed` mistakes are left.

        `n_skipped` counts all the input's skipped rows, which are taken to stay unlabelled.
        """
        n_pending = len(self.pending_draws)
        is_covered = self._undrawn_before(self._forecast_cut())
        n_covered = int((is_covered & self.is_open).sum())
        n_uncovered = self._n_open - n_covered - n_pending
        max_undetected = self.check.plan.max_undetected - self._count_found_mistakes(is_covered)
        excess = min(max_undetected, n_covered) + n_uncovered - allowed

        # After the draws come the uncovered rows. Each of their labels lowers the bound by one.
        is_searchable = is_covered & self.is_open & ~self.is_skipped
        n_covered_skips = n_covered - int(is_searchable.sum())
        n_uncovered_skips = n_skipped - n_covered_skips
        n_mended = int(np.clip(excess, 0, n_uncovered - n_uncovered_skips))
        if excess <= n_mended:
            return n_pending + n_mended

        # The rest must come from mistakes that are found among the covered rows, least sure first.
        n_found = self._forecast_found_mistakes(is_covered, is_searchable)
        n_unsearched = n_covered - np.arange(1, len(n_found) + 1)
        bounds = np.minimum(max_undetected - n_found, n_unsearched) + n_uncovered - n_mended
        n_searched = min(int((bounds > allowed).sum()) + 1, len(n_found))
        return n_pending + n_mended + n_searched

    def _forecast_cut(self) -> int:
        """Forecast up to which index the predictions, sorted surest first, will be trusted.

        That is where the k-th mistake in the audit's random sample is expected once all of the
        sample is labelled, with k fixed beforehand.
        """
        if not self.has_pending_draws:
            return self.cut
        mistakes = np.where(self.is_labelled, self.is_wrong, 1.0) * self.is_drawn
        mistakes[self.pending_draws] = self.error_probabilities[self.pending_draws]
        return int(np.searchsorted(mistakes.cumsum(), self.check.plan.cut_at - _CUT_ROUNDING))

    def _forecast_found_mistakes(self, is_covered: Array, is_searchable: Array) -> Array:
        """Forecast the running total of mistakes found as more predictions are labelled by hand.

        Both arguments are masks of the audited predictions. `is_covered` marks those that the audit
        vouches for, and `is_searchable` those of them that can still be labelled, which are taken
        the least sure first. The result has an item for each of the latter: the mistakes expected
        up to and including it. The model's expectation is rescaled by how many mistakes such labels
        have turned up so far.
        """
        is_searched = is_covered & self._is_mended
        n_found = self.is_wrong[is_searched].sum() + _PRIOR_MENDED_MISTAKES
        n_expected = self.error_probabilities[is_searched].sum() + _PRIOR_MENDED_MISTAKES
        return n_found / n_expected * self.error_probabilities[is_searchable][::-1].cumsum()

    def _mask(self, places: RowIndices | list[int]) -> Array:
        """Return a mask of the audited predictions that is true only at the indices `places`."""
        mask = np.zeros(len(self.rows), dtype=bool)
        mask[places] = True
        return mask


def _entries_by_place(check: SavedCheck, places: RowIndices, store: LabelStore) -> dict[int, Entry]:
    """Return the last label, skip or clearing of each row whose prediction `check` audits.

    The keys are indices into the check's predictions. `places` holds that index for each row of the
    input, or −1. The label of a row that has since left the input is included too.
    """
    entries = {int(places[row]): entry for row, entry in store.entries.items() if places[row] >= 0}
    for stored in store.absent_rows:
        mark = check.find_mark(stored.entry)
        if mark and mark.place is not None:
            entries[mark.place] = stored.entry
    return entries
