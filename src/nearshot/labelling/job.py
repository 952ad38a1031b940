"""One input being labelled. The page and the public `Labelling` both drive it."""

import threading
from collections.abc import Mapping
from dataclasses import replace

from nearshot.data.table import Table
from nearshot.errors import InputError
from nearshot.labelling.goals.accuracy import AccuracyGoal
from nearshot.labelling.storage.class_editor import ClassEditor
from nearshot.labelling.storage.label_file import Entry
from nearshot.labelling.storage.label_store import LabelStore
from nearshot.labelling.teaching.pool import Pool
from nearshot.labelling.teaching.teacher import Teacher
from nearshot.targets.kind import TargetKind


class Job:
    """`lock` guards the ledger, the teacher's shortlist and the goal."""

    def __init__(self, pool: Pool, ledger: LabelStore, shown: Table) -> None:
        """`shown` has the cells that a person may see."""
        self.pool, self.store, self.shown, self.lock = pool, ledger, shown, threading.RLock()
        self.classes = ClassEditor(ledger)
        self.teacher = Teacher(pool, ledger, self.lock)
        self.goal = AccuracyGoal(ledger, self.teacher)

    def save(self, changes: Mapping[int, Entry]) -> None:
        """Save a person's labels, skips and undos: all of them, or none."""
        with self.lock:
            self.store.change(changes, self.goal.marked)

    def set_accuracy(self, accuracy: float) -> None:
        """Set the share of the file that must be right. An earlier check may serve for it."""
        with self.lock:
            self.goal.set_accuracy(accuracy)

    def set_tolerance(self, tolerance: float | None) -> None:
        """Set how far off a number may be and still be right. None is the usual tolerance."""
        with self.lock:
            if tolerance != self.store.settings.get("tolerance"):
                self.store.set(tolerance=tolerance)
                self.store.file.drop_curve()

    def set_kind(self, kind: TargetKind) -> None:
        """Change the kind of target, and forget what was worked out for the old one."""
        with self.lock:
            if kind == self.store.kind:
                return
            if self.store.has_labels:
                raise InputError("The kind of answer cannot change once a row has a label.")
            replace(self.pool.options, kind=kind)  # It refuses a kind that an option rules out.
            self.classes.set_kind(kind)
            self.pool.set_kind(kind)
            self.store.set(tolerance=None)
            self.store.file.drop_curve()
            self.teacher.forget()

    def survey(self) -> None:
        """Answer the encoded rows from the latest labels, and let the goal take that in."""
        self.teacher.survey()
        self.goal.estimate()

    def catch_up(self) -> None:
        """Do here and now all that the page does in the background, but for finding suspects."""
        teacher = self.teacher
        if not teacher.is_settled:
            teacher.settle()
        while teacher.encoded < teacher.distinct:
            teacher.encode()
        self.survey()
