"""What a labelling job aims at. Each kind of goal is a subclass, in a file of its own."""

from abc import ABC, abstractmethod
from collections.abc import Mapping

from nearshot.labelling.picks import Offer
from nearshot.labelling.progress import Progress
from nearshot.labelling.storage.label_file import Entry
from nearshot.labelling.storage.label_store import LabelStore
from nearshot.labelling.teaching.row_answers import RowAnswers
from nearshot.labelling.teaching.teacher import Teacher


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
