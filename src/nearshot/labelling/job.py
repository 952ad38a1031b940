"""One input being labelled. The page and the public `Labelling` both drive it."""

import threading
from collections.abc import Mapping
from dataclasses import replace

from nearshot.data.table import Table
from nearshot.errors import InputError
from nearshot.labelling.goals.catalogue import DEFAULT_GOAL, find_goal
from nearshot.labelling.goals.goal import Goal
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
        goal_class = find_goal(ledger.settings.get("goal_name", DEFAULT_GOAL))
        self.goal: Goal = goal_class(ledger, self.teacher)

    def save(self, changes: Mapping[int, Entry]) -> None:
        """Save a person's labels, skips and undos: all of them, or none."""
        with self.lock:
            self.store.change(changes, self.goal.mark_changes)

    def set_goal(self, name: str, **settings: object) -> None:
        """Aim at the goal that has this name in the catalogue, and save `settings` for it to read.

        Another kind of goal is refused once the person has labelled or skipped a row, since each
        goal must see every change for its proof to hold.
        """
        with self.lock:
            goal_class = find_goal(name)
            if name != self.goal.name:
                if self.store.file.last_stamp():
                    raise InputError(
                        f"This job's goal is {self.goal.name}, and cannot become {name} once a row "
                        "has been labelled. To start anew, use another file of labels."
                    )
                settings["goal_name"] = name
            if settings:
                self.store.set(**settings)
                self.goal = goal_class(self.store, self.teacher)

    def set_required_share(self, share: float) -> None:
        """Set the share that the present goal must reach. An earlier check may serve for it."""
        with self.lock:
            self.goal.set_required_share(share)

    def set_accuracy(self, accuracy: float) -> None:
        """Aim at a finished file in which this share of the rows is right."""
        with self.lock:
            self.set_goal("accuracy")
            self.set_required_share(accuracy)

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
