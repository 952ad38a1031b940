"""What a labelling job aims at. Each kind of goal is a subclass, in a file of its own."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from nearshot.labelling.picks import Offer
from nearshot.labelling.storage.label_file import Entry
from nearshot.labelling.storage.label_store import LabelStore
from nearshot.labelling.teaching.row_answers import RowAnswers
from nearshot.labelling.teaching.teacher import Teacher

Stage = Literal["teaching", "checking", "finished"]


@dataclass(frozen=True)
class Progress:
    """Where a labelling job stands."""

    stage: Stage
    advice: str
    """What is happening, and what to do next."""
    promise: str
    """What is proved so far, in one sentence."""
    warnings: tuple[str, ...]
    """What to know before relying on the promise."""
    is_proved: bool
    """Whether the goal is. A job also finishes without that, if only skipped rows are left."""
    labels_left: int | None
    """A forecast. It and the estimates are None while there is too little to go by."""
    estimate: float | None
    """Of the share of the file that is right, with the labels counted as right."""
    predicted_estimate: float | None
    """The same, of the predicted rows alone."""


class Goal(ABC):
    """It ranks rows, estimates and advises.

    The caller holds the teacher's lock, except for `estimate`.
    """

    def __init__(self, ledger: LabelStore, teacher: Teacher) -> None:
        self.store, self.teacher, self.pool = ledger, teacher, teacher.pool

    @abstractmethod
    def rank(self, n: int, with_model: bool = True) -> list[Offer]:
        """Return at most n rows to label next. There are none only if the job is finished."""

    @abstractmethod
    def estimate(self) -> None:
        """Take in the teacher's latest survey. This may be slow, and may start a new stage."""

    @abstractmethod
    def advise(self) -> Progress:
        """Say where the job stands after the very latest label. This must be quick."""

    def answers(self) -> RowAnswers | None:
        """Return the answers that the finished file would hold now."""
        return self.teacher.answers()

    def hidden_rows(self) -> list[int]:
        """Return the rows whose answers a person must not see before labelling them."""
        return []

    def marked(self, changes: Mapping[int, Entry]) -> Mapping[int, Entry]:
        """Return a person's changes with whatever the goal needs to have saved beside them."""
        return changes
