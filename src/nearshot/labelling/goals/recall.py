"""The goal that a share of the rows of one class is found, with as few rows read as possible.

The job offers the likeliest rows first, and ends once so few of the latest were finds that the rest
can hardly hold too many. proof/ holds the statistics, and this file decides what to offer.
"""

from collections.abc import Hashable, Mapping
from itertools import accumulate

import numpy as np

from nearshot.labelling.goals.goal import Goal
from nearshot.labelling.picks import TO_FIND, Offer, Pick
from nearshot.labelling.progress import Progress, Stage
from nearshot.labelling.proof.recall_findings import RecallFindings
from nearshot.labelling.proof.recall_test import RecallTest
from nearshot.labelling.proof.search_record import SearchRecord
from nearshot.labelling.row_keys import RowIndices, find_first_copies
from nearshot.labelling.storage.label_file import Entry
from nearshot.labelling.storage.label_store import LabelStore
from nearshot.labelling.teaching.ranking import RowRanking, shuffle_pool
from nearshot.labelling.teaching.teacher import Teacher
from nearshot.targets.notation import Array

_DEFAULT_RECALL = 0.95
_DRY_RUN_TO_EXPLORE = 40
_ROWS_PER_RANDOM_ROW = 4
"""After 40 rows with no find, one in four is a random row.

A model cannot rank a kind of row that it has never seen, and may put all of that kind last.
"""


class RecallGoal(Goal):
    """The goal that the person has read and labelled a share of all the rows of one class.

    The settings in `store` name that class, as "find". `teacher` holds the rows and the model.
    """

    name = "recall"
    sought: str

    def __init__(self, store: LabelStore, teacher: Teacher) -> None:
        super().__init__(store, teacher)
        self.sought = store.settings["find"]
        teacher.seek(self.sought)
        self._record = SearchRecord(store, self.sought, self.pool.keys, self.row_status())
        self._first_copies = find_first_copies(self.pool.keys)
        """For each row, the first with the same cells. The pool's own go by the guess too."""
        self._shuffled = shuffle_pool(self.pool)
        self._ranking = RowRanking.from_scores(self._shuffled, None)
        self._findings: RecallFindings | None = None

    def leave(self) -> None:
        """Put the search aside, and let the model predict as usual."""
        self._record.leave()
        self.store.save_settings(find=None, goal_name="accuracy")
        self.teacher.seek(None)

    @property
    def required_share(self) -> float:
        """Return the share of the sought rows that must be found."""
        return float(self.store.settings.get("recall", _DEFAULT_RECALL))

    def set_required_share(self, share: float) -> None:
        """Change the recall to reach to `share`, and save it."""
        if share != self.required_share:
            self.store.save_settings(recall=share)

    def findings(self) -> RecallFindings:
        """Return what is found and proved. It is cached until the labels or settings change."""
        if self._findings is None or self._findings.version != self.store.version:
            status = self.row_status()
            n_late = int(self._record.mask_late_rows(status).sum())
            n_unread = status.n_open - status.n_skipped - n_late
            self._findings = RecallFindings(
                version=self.store.version,
                sought=self.sought,
                recall=self.required_share,
                n_rows=status.n_rows,
                n_read=status.n_labelled,
                n_found=int(self._mask_found().sum()),
                n_skipped=status.n_skipped,
                n_late=n_late,
                test=RecallTest.from_draws(self._record.list_draws(), n_unread),
            )
        return self._findings

    def _mask_found(self) -> Array:
        """Return a mask of the rows that are labelled with the sought class, and are not blank."""
        is_found = np.zeros(len(self.pool), dtype=bool)
        entries = self.store.entries.items()
        is_found[[row for row, entry in entries if entry.value == self.sought]] = True
        return is_found & ~self.pool.is_blank

    @property
    def stage(self) -> Stage:
        """Return "searching" until no more rows need be read, and then "finished"."""
        return "finished" if self.findings().is_finished else "searching"

    @property
    def phase(self) -> Hashable:
        """Return a value that changes with the first find, which gives the model a first clue."""
        return self.findings().n_found > 0

    @property
    def usual_pick(self) -> Pick:
        """Return "to find", the reason for which every row is offered."""
        return TO_FIND

    # Ranking

    def rank(self, n: int, with_model: bool = True) -> list[Offer]:
        """Return at most `n` rows to read next, the likeliest first, or none if it is time to stop.

        Rows that no evidence covers, such as new ones, come before all others.
        """
        self._record.start_anew_if_due(self.row_status())
        findings = self.findings()
        if findings.is_finished:
            return []
        can_be_offered = self.row_status().can_be_offered
        if findings.n_late:
            self._record.note_offer([], 0)
            rows = self._ranking.pick(n, self._record.mask_late_rows(self.row_status()), None)
            return [Offer(row, TO_FIND) for row in rows]

        n = min(self.limit_batch(n), findings.rows_left)
        is_allowed = self._mask_worth_reading(can_be_offered)
        rows = self._ranking.pick(n, is_allowed, self.teacher if with_model else None)
        rows = self._mix_in_random_rows(rows, is_allowed)
        # While only some rows are encoded, their finds soon run out, so misses are no evidence.
        self._record.note_offer(rows if self._ranking.is_complete else [], findings.test.n_unread)
        return [Offer(row, TO_FIND) for row in rows]

    def _mask_worth_reading(self, can_be_offered: Array) -> Array:
        """Return `can_be_offered` without the rows whose labels a copy of them would give away.

        A copy of a text or an image that was no find is surely none either, so it would be false
        evidence. Such rows wait until no other is left. Copies of a find are all offered.
        """
        if not (self.teacher.is_prepared and self.pool.has_only_embeddings()):
            return can_be_offered
        first_copies = self._first_copies
        is_read = ~self.row_status().is_open
        copies_a_find = np.isin(first_copies, first_copies[self._mask_found()])
        rows = np.flatnonzero(can_be_offered & ~np.isin(first_copies, first_copies[is_read]))
        is_allowed = can_be_offered & copies_a_find
        is_allowed[rows[np.unique(first_copies[rows], return_index=True)[1]]] = True
        return is_allowed if is_allowed.any() else can_be_offered

    def _mix_in_random_rows(self, likeliest: list[int], is_allowed: Array) -> list[int]:
        """Return as many rows as `likeliest`, with some random ones if nothing was found lately."""
        dry_run = int(self.findings().test.n_drawn[0])
        if dry_run < _DRY_RUN_TO_EXPLORE:
            return likeliest
        ranked_rows = iter(likeliest)
        random_rows = iter(self._shuffled[is_allowed[self._shuffled]][: len(likeliest)].tolist())
        mixed: dict[int, None] = {}
        for turn in range(dry_run, dry_run + len(likeliest)):
            source = ranked_rows if turn % _ROWS_PER_RANDOM_ROW else random_rows
            mixed[next(row for row in source if row not in mixed)] = None
        return list(mixed)

    def mark_changes(self, changes: Mapping[int, Entry]) -> Mapping[int, Entry]:
        """Return a person's new labels and skips, by row, with the offered ones marked as such."""
        return self._record.mark_changes(changes)

    def random_sample(self) -> RowIndices:
        """Return no rows, since those that a search reads are anything but a random sample."""
        return np.zeros(0, np.int64)

    def order_rows(self) -> RowIndices:
        """Return every row: the finds, the unread by their rank, the other read ones, the blank."""
        ranked = self._ranking.rows
        is_open = self.row_status().is_open
        is_found = self._mask_found()
        parts = [
            np.flatnonzero(is_found),
            ranked[is_open[ranked]],
            np.flatnonzero(~(is_open | is_found | self.pool.is_blank)),
            np.flatnonzero(self.pool.is_blank),
        ]
        return np.concatenate(parts)

    # Estimating and advising

    def estimate(self) -> None:
        """Rank all the rows by the model's latest predictions."""
        predictions = self.teacher.predictions
        scores = predictions.sought_scores if predictions else None
        self._ranking = RowRanking.from_scores(self._shuffled, scores)

    def advise(self) -> Progress:
        """Return the stage, the recall that is proved, and how soon reading could stop."""
        findings = self.findings()
        return Progress(
            stage=self.stage,
            advice=findings.describe_next_step(),
            promise=findings.describe_promise(),
            warnings=(),
            is_proved=findings.is_proved,
            labels_left=findings.rows_left,
            estimate=None,
            predicted_estimate=None,
        )

    def labels_for(self, share: float) -> int:
        """Return how many more rows it would take to prove this recall, if none is a find."""
        return self.findings().count_rows_left(share)

    def curve(self) -> list[tuple[int, float]]:
        """Return pairs of the rows read and the rows found, wherever that curve has a corner."""
        rows = [row for row in self.store.snapshot().rows if not self.pool.is_blank[row]]
        is_found = self._mask_found()[rows].tolist()
        counts = enumerate(accumulate(is_found, initial=0))
        return [
            (n_read, n_found)
            for n_read, n_found in counts
            if n_read in (0, len(rows)) or is_found[n_read - 1] or is_found[n_read]
        ]
