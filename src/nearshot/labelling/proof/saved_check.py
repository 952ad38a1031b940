"""A check as the file of labels holds it: frozen predictions, and the rows drawn to judge them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from nearshot.labelling.proof.check_plan import CheckPlan
from nearshot.labelling.row_keys import RowIndices
from nearshot.labelling.storage.fingerprint import Fingerprint
from nearshot.labelling.storage.label_file import Entry, Mark
from nearshot.labelling.storage.label_store import LabelStore
from nearshot.labelling.teaching.row_answers import RowAnswers
from nearshot.targets.notation import Array


@dataclass(frozen=True)
class SavedCheck:
    """Predictions that were frozen, the surest first, and a random draw of them. It never changes.

    A *place* is an index into that order. The fields are saved under their names, which
    docs/reference/format.md lists.
    """

    id: int
    number: int
    """How many earlier checks have used up their part of the promise's risk."""
    stamp: int
    """The stamp of the last change to a label before the predictions were frozen."""
    task: str
    allowed: int
    """The number of mistakes that the goal allowed at the time."""
    tolerance: float | None
    """How far off a frozen number may be and still be right."""
    chosen_tolerance: float | None
    """The tolerance that the person had set at the time, or None if it was the default."""
    plan: CheckPlan
    fingerprint: Fingerprint
    """Hashes of the input's rows at the time, by which they are found again."""
    positions: RowIndices
    """For each place, where its row stood in the input at the time."""
    values: list[Any]
    """For each place, the prediction, under the names that the classes had at the time."""
    uncertainty: dict[str, Array]
    """For each place, the confidence or the ends of the interval, by output column."""
    doubts: Array
    """For each place, the model's probability that the prediction is wrong."""
    totals: dict[str, float]
    """How many of the unlabelled rows the model expected to have each class."""
    draws: RowIndices
    """The drawn places, the least sure first. Those say soonest where the cut will fall."""

    @classmethod
    def freeze(
        cls,
        store: LabelStore,
        answers: RowAnswers,
        rows: RowIndices,
        *,
        tolerance: float | None,
        plan: CheckPlan,
        check_id: int,
        number: int,
        allowed: int,
    ) -> Self:
        """Create a check: a fixed copy of some predictions, and a random sample to audit them on.

        `answers` holds a prediction for each row of the input, and `rows` are the positions to
        copy, the surest first. `plan` gives the sample's size, and `tolerance` is how far off a
        number may be. `number` counts the earlier checks that saw labels, and `allowed` the
        mistakes that the goal allows. The sample is seeded by the job's seed, `check_id` and the ID
        of the last change in `store`.
        """
        stamp = store.file.last_stamp()
        rng = np.random.default_rng([store.settings["seed"], check_id, stamp])
        drawn_places = rng.permutation(len(rows))[: plan.n_draws]
        return cls(
            id=check_id,
            number=number,
            stamp=stamp,
            task=store.kind.task,
            allowed=allowed,
            tolerance=tolerance,
            chosen_tolerance=store.settings.get("tolerance"),
            plan=plan,
            fingerprint=Fingerprint.from_store(
                store, list(store.input_rows.feature_columns), store.input_rows.ids
            ),
            positions=rows,
            values=store.kind.notation.to_json(answers.values[rows]),
            uncertainty={name: column[rows] for name, column in answers.uncertainty.items()},
            doubts=answers.error_probabilities(tolerance)[rows],
            totals=answers.class_totals,
            draws=np.sort(drawn_places)[::-1],
        )

    def to_json(self) -> dict[str, Any]:
        """Return the fields by name, with arrays as lists, for saving in the file of labels."""
        return vars(self) | {
            "fingerprint": self.fingerprint.to_json(),
            "positions": self.positions.tolist(),
            "uncertainty": {name: column.tolist() for name, column in self.uncertainty.items()},
            "doubts": self.doubts.tolist(),
            "draws": self.draws.tolist(),
        }

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> Self:
        """Rebuild a check, a saved audit of predictions, from what `to_json` returned."""
        fields = {
            **saved,
            "plan": CheckPlan(*saved["plan"]),
            "fingerprint": Fingerprint.from_json(saved["fingerprint"]),
            "positions": np.array(saved["positions"], np.int64),
            "uncertainty": {name: np.array(cells) for name, cells in saved["uncertainty"].items()},
            "doubts": np.array(saved["doubts"], float),
            "draws": np.array(saved["draws"], np.int64),
        }
        return cls(**fields)

    def find_mark(self, entry: Entry) -> Mark | None:
        """Return the note for this audit that was saved with a row's last change, `entry`, if any.

        The note says which of the audited predictions is the row's, and whether it matched the
        label.
        """
        return next((mark for mark in entry.marks if mark.check == self.id), None)

    def find_rows(self, store: LabelStore, is_blank: Array) -> RowIndices:
        """Return where the row of each saved prediction is in the input now, or −1 if it is gone.

        The input, in `store`, may have been sorted or edited since the predictions were saved. An
        unlabelled row whose features were edited counts as gone. `is_blank` marks the present
        input's blank rows, which are never matched.
        """
        rows = np.full(len(self.positions), -1)
        present = self.fingerprint.recompute(store)
        if present is None:
            return rows

        # A row that was labelled or skipped since the check has its place in its mark.
        is_unmarked = np.ones(len(rows), dtype=bool)
        frozen_keys = self.fingerprint.keys[self.positions]
        for row, entry in store.entries.items():
            mark = self.find_mark(entry)
            if mark and mark.place is not None:
                is_unmarked[mark.place] = False
                if not is_blank[row]:
                    is_unedited = present.keys[row] == frozen_keys[mark.place]
                    rows[mark.place] = row if is_unedited or entry.value is not None else -1
        for stored in store.absent_rows:
            mark = self.find_mark(stored.entry)
            if mark and mark.place is not None:
                is_unmarked[mark.place] = False

        # The other rows are found by their cells.
        candidates = self._find_candidate_rows(store, present, is_blank)
        rows[is_unmarked] = self.fingerprint.match_rows(
            present, self.positions[is_unmarked], candidates
        )
        return rows

    def _find_candidate_rows(
        self, store: LabelStore, present: Fingerprint, is_blank: Array
    ) -> RowIndices:
        """Return the positions of the rows that may be among those whose predictions were saved.

        They are to be matched with those by their cells. That leaves out the rows in the mask
        `is_blank`, those labelled or skipped before the predictions were saved, and those whose
        later label or skip already records which prediction is theirs. `present` holds the hashes
        of the input's rows as they are now.
        """
        _, groups, group_sizes = np.unique(present.keys, return_inverse=True, return_counts=True)
        is_candidate = ~is_blank
        for row, entry in store.entries.items():
            # A label that came with the input may be newer than the check. If its row has copies,
            # there is no telling which of them was frozen.
            may_be_newer = not entry.stamp and group_sizes[groups[row]] == 1
            if self.find_mark(entry) or not (entry.action == "clear" or may_be_newer):
                is_candidate[row] = False
        return np.flatnonzero(is_candidate)
