"""One input being labelled. The page and the public `Labelling` are two faces of this class."""

import threading
from collections.abc import Hashable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch

from nearshot.data.table import Table
from nearshot.errors import InputError
from nearshot.labelling.goals.catalogue import DEFAULT_GOAL, find_goal
from nearshot.labelling.goals.goal import Goal
from nearshot.labelling.picks import AT_RANDOM, CONFIRMED, CORRECTED, Offer, Pick
from nearshot.labelling.progress import Progress
from nearshot.labelling.storage.class_editor import ClassEditor
from nearshot.labelling.storage.database import NotSavedError
from nearshot.labelling.storage.label_file import Entry
from nearshot.labelling.storage.label_store import LabelStore
from nearshot.labelling.teaching.pool import Pool
from nearshot.labelling.teaching.row_answers import RowAnswers
from nearshot.labelling.teaching.teacher import Teacher
from nearshot.notices import Notice, collect_notices
from nearshot.progress import hide_progress
from nearshot.targets.coder import INTERVAL_LEVEL
from nearshot.targets.kind import TargetKind
from nearshot.targets.notation import Array

# Predicting all the rows again is slow. `catch_up_if_stale` lets one change wait for each
# batch of this many labels, or of this many rows if that allows more.
_LABELS_PER_PENDING_CHANGE = 20
_ROWS_PER_PENDING_CHANGE = 2500


class RowPrediction(NamedTuple):
    """The latest model's prediction for one row."""

    value: Any
    """The predicted label, in the form in which a file of labels holds one."""
    uncertainty: dict[str, float]
    """Its confidence, or the ends of its interval, by the name of the output column."""
    probabilities: list[tuple[str, float]]
    """Each class with its probability. It is empty for a number."""
    training_labels: Array
    """The labels that the model learned from."""
    n_labels: int
    """The number of labelled rows that the model has taken in."""


class Job:
    """The rows of one input, their labels, the model that learns from those, and the goal.

    The methods are safe to call from several threads. A caller that reads `store`, `teacher` or
    `goal` itself, or that needs several results to agree, holds `lock` meanwhile.

    Parameters
    ----------
    pool
        The rows as the model sees them.
    store
        The labels, classes and settings, which are saved in the file of labels.
    visible_cells
        The rows as a person sees them, which may have more columns than the model uses.
    """

    def __init__(self, pool: Pool, store: LabelStore, visible_cells: Table) -> None:
        self.pool = pool
        self.store = store
        self.visible_cells = visible_cells
        self.lock = threading.RLock()
        """It guards the store, the teacher's shortlist and the goal."""
        self.class_editor = ClassEditor(store)
        self.teacher = Teacher(pool, store, self.lock)
        goal_class = find_goal(store.settings.get("goal_name", DEFAULT_GOAL))
        self.goal: Goal = goal_class(store, self.teacher)
        self._n_pending_changes = 0
        self._caught_up_in: Hashable = None
        """What `_phase` returned after `catch_up_if_stale` last predicted the rows."""

    # Offering rows and taking labels

    def offer(self, n: int, *, with_model: bool = True) -> list[Offer]:
        """Return at most `n` rows to label next, best first, and none only if the job is finished.

        Each offer holds a row's position and the reason for picking it. Without `with_model`, the
        rows are picked with no help from the model.
        """
        with self.lock:
            return self.goal.rank(n, with_model)

    def offer_and_remember(self, n: int) -> list[int]:
        """Return at most `n` rows to label next, and note in the file that they were offered.

        The rows are positions, and the file is the file of labels. `save_values` can then record
        that the job chose these rows, and not the person, even in a later run.
        """
        with self.lock:
            rows = [offer.row for offer in self.offer(n)]
            earlier = self.store.settings.get("offered", [])
            if not set(rows) <= set(earlier):
                unlabelled = {row for row in earlier if self.store.entry(row).value is None}
                self.store.save_settings(offered=sorted(unlabelled.union(rows)))
            return rows

    def save(self, changes: Mapping[int, Entry]) -> None:
        """Save a person's labels, skips and undos, given by row: all of them, or none.

        Each entry's `stamp` must be the ID of the row's last change, as its sender saw it. If the
        row has changed since, `ChangedElsewhereError` is raised.
        """
        with self.lock:
            self.store.save_changes(changes, self.goal.mark_changes)
            self._n_pending_changes += len(changes)

    def save_values(
        self, action: str, values: Mapping[int, Any], seen: RowAnswers | None = None
    ) -> None:
        """Label, skip or clear some rows, for a caller that does not track how each was picked.

        `action` is "label", "skip" or "clear". `values` maps each row to its new label, or to None
        for the other two actions. `seen` holds the predictions that the caller last saw, if any, by
        which a label of a row that the job did not offer is recorded as confirming or correcting
        one.
        """
        with self.lock:
            # Each line overrules the one before. A row in none of them is the caller's own choice.
            picks = self._compare_with_predictions(values, seen) if seen else {}
            picks |= dict.fromkeys(self.store.settings.get("offered", []), self.goal.usual_pick)
            picks |= dict.fromkeys(self.goal.hidden_rows(), AT_RANDOM)
            changes = {
                row: Entry(self.store.entry(row).stamp, action, value, picks.get(row))
                for row, value in values.items()
            }
            if changes:
                self.save(changes)

    def _compare_with_predictions(
        self, values: Mapping[int, Any], seen: RowAnswers
    ) -> dict[int, Pick]:
        """Say, for each row's first label in `values`, if it confirms or corrects a prediction.

        The result maps row positions to "confirmed", if the label equals the prediction in `seen`,
        or else to "corrected". A row is left out if it has a label already, no prediction, or None
        in `values`.
        """
        rows = [
            row
            for row, value in values.items()
            if value is not None and seen.has_answer[row] and self.store.entry(row).value is None
        ]
        predictions = seen.kind.notation.to_json(seen.values[rows])
        return {
            row: CONFIRMED if values[row] == prediction else CORRECTED
            for row, prediction in zip(rows, predictions, strict=True)
        }

    # Where the job stands

    @property
    def is_finished(self) -> bool:
        """Tell whether the job has no more rows to offer, with its goal proved or not."""
        with self.lock:
            return self.goal.stage == "finished"

    @property
    def accepts_predictions(self) -> bool:
        """Tell whether the predictions are proved accurate enough. A search never proves that."""
        with self.lock:
            return self.goal.sought is None and self.progress().is_proved

    def progress(self) -> Progress:
        """Return the job's stage, what is proved so far, and its latest estimates."""
        with self.lock:
            return self.goal.advise()

    def labels_for(self, share: float) -> int | None:
        """Forecast how many more labels the goal would take if it required this `share`.

        The share is from 0 to 1, such as an accuracy of 0.95. Return None while there is too little
        to go by.
        """
        with self.lock:
            return self.goal.labels_for(share)

    def restore_label_file(self) -> list[Notice]:
        """Restore the file of labels if another program has replaced it, as a sync tool may.

        Return a notice of each replacement so far that was moved aside, and not overwritten. A
        failure to restore the file is ignored.
        """
        database = self.store.file.database
        with self.lock, suppress(NotSavedError):  # Saving the next label will report the failure.
            database.restore_if_replaced()
        return list(database.notices)

    # Single rows

    def is_hidden(self, row: int) -> bool:
        """Tell whether the row at this position must be labelled without showing its prediction.

        That is so for a row that was drawn at random to test the predictions, until it has a label
        or the job is finished.
        """
        with self.lock:
            return row in self.goal.hidden_rows()

    def count_copies(self, row: int) -> int:
        """Count the other rows that have the same features as this one."""
        first_copies = self.pool.first_copy
        return int((first_copies == first_copies[row]).sum()) - 1

    @torch.no_grad()
    def predict_row(self, row: int) -> RowPrediction | None:
        """Predict one row with the newest model that can be had quickly, or return None if none.

        The model may lack the latest labels, if taking them in would be slow.
        """
        with self.lock:
            taught = self.teacher.current_model()
            if not taught:
                return None
            prediction = self.pool.predict(taught.model, np.array([row]))
            uncertainty = prediction.uncertainty(INTERVAL_LEVEL)
            by_class = prediction.coder.probabilities_by_class(prediction.scores)
            return RowPrediction(
                value=prediction.coder.notation.to_json(prediction.values())[0],
                uncertainty={name: float(column[0]) for name, column in uncertainty.items()},
                probabilities=[(name, float(column[0])) for name, column in by_class.items()],
                training_labels=taught.model.training_set.y,
                n_labels=len(taught.snapshot.rows),
            )

    # Settings

    def set_goal(self, name: str, **settings: object) -> None:
        """Switch to the goal called `name`, such as "accuracy", and save `settings` for it.

        The present goal may refuse to be left, if its guarantee needs it to see every change.
        """
        with self.lock:
            goal_class = find_goal(name)
            if name != self.goal.name or settings.get("find", self.goal.sought) != self.goal.sought:
                self.goal.check_can_leave()
                self.goal.leave()
                settings["goal_name"] = name
            if settings:
                self.store.save_settings(**settings)
                self.goal = goal_class(self.store, self.teacher)
                self._caught_up_in = None

    def set_required_share(self, share: float) -> None:
        """Set the share, from 0 to 1, that the job's goal must reach, such as an accuracy of 0.9.

        Random rows that were labelled to prove an earlier share may serve to prove the new one.
        """
        with self.lock:
            self.goal.set_required_share(share)

    def set_accuracy(self, accuracy: float) -> None:
        """Aim at a finished file in which this share of the rows is right."""
        with self.lock:
            self.set_goal("accuracy")
            self.set_required_share(accuracy)

    def set_tolerance(self, tolerance: float | None) -> None:
        """Set how far off a predicted number may be and still be right. None means the default.

        A change also deletes the saved learning curve.
        """
        with self.lock:
            if tolerance != self.store.settings.get("tolerance"):
                self.store.save_settings(tolerance=tolerance)
                self.store.file.drop_curve()

    def set_kind(self, kind: TargetKind) -> None:
        """Change the kind of target, and forget the model and the estimates of the old kind.

        It is refused once a row has a label, or if the classes or an option rule the kind out.
        """
        with self.lock:
            if kind == self.store.kind:
                return
            if self.store.has_labels:
                raise InputError("The kind of answer cannot change once a row has a label.")
            if self.goal.sought is not None:
                raise InputError("The kind of answer cannot change in a search for one class.")
            replace(self.pool.options, kind=kind)  # Raises if an option rules this kind out.
            self.class_editor.set_kind(kind)
            self.pool.set_kind(kind)
            self.store.save_settings(tolerance=None)
            self.store.file.drop_curve()
            self.teacher.reset_model()

    # Slow work. The page leaves it to a `BackgroundWorker`, and `Labelling` does it between calls.

    def refresh(self) -> None:
        """Predict all the encoded rows from the latest labels, and update the goal's estimates."""
        self.teacher.refresh_answers()
        self.goal.estimate()

    def catch_up(self) -> None:
        """Choose the encoders, encode the rows that are left, and predict them all, in this thread.

        Unlike a `BackgroundWorker`, it does not look for wrong labels or unreadable texts.
        """
        if self.teacher.needs_preparing:
            self.teacher.prepare()
        while self.teacher.n_encoded < self.teacher.n_to_encode:
            self.teacher.encode_batch()
        self.refresh()

    def catch_up_if_stale(self, *, after_any_change: bool = False) -> None:
        """Predict all the rows again, in this thread, if enough has changed since the last time.

        A change in the number of classes is enough, and so is one in the goal's `phase`. Otherwise
        it takes one change for every 20 rows labelled, skipped or cleared, or for every 2,500 rows
        if that is more. With `after_any_change`, one is enough.
        """
        n_changes_due = 1
        if not after_any_change:
            by_labels = len(self.store.entries) // _LABELS_PER_PENDING_CHANGE
            by_rows = len(self.pool) // _ROWS_PER_PENDING_CHANGE
            n_changes_due = max(1, by_labels, by_rows)
        if self._phase() == self._caught_up_in and self._n_pending_changes < n_changes_due:
            return
        if self.teacher.needs_preparing:  # The caller hears the notices about the input.
            self.teacher.prepare()
            self.pool.check_texts()
        with collect_notices(), hide_progress():  # These speak of a fit that the caller never sees.
            self.catch_up()
        self._caught_up_in = self._phase()
        self._n_pending_changes = 0

    def _phase(self) -> Hashable:
        """Return a value that changes whenever the rows must be predicted again without delay.

        It is a pair of the number of classes and the goal's own `phase`.
        """
        with self.lock:
            return len(self.store.classes), self.goal.phase
