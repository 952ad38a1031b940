"""The interface between a labelling job and what it aims at."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping
from typing import ClassVar, NamedTuple

from nearshot.labelling.picks import TO_LEARN, Offer, Pick
from nearshot.labelling.progress import Progress, Stage
from nearshot.labelling.row_keys import RowIndices
from nearshot.labelling.row_status import RowStatus, read_row_status
from nearshot.labelling.storage.label_file import Entry
from nearshot.labelling.storage.label_store import LabelStore
from nearshot.labelling.teaching.row_answers import RowAnswers
from nearshot.labelling.teaching.teacher import Teacher
from nearshot.targets.notation import Array

_MAX_FIRST_BATCH = 50

Indicator = Callable[[RowIndices, Array], Array]
"""A function from some rows and their values to which traits each row then has: (rows, traits)."""


class CheckedRows(NamedTuple):
    """Rows that were drawn at random and labelled, with what had been predicted for them."""

    rows: RowIndices
    """Their positions in the input. It is −1 for a row that has left it."""
    predictions: Array
    labels: Array


class Goal(ABC):
    """What a labelling job aims at, such as that 90% of the finished file is right.

    A goal ranks the rows to label, estimates how the job is going, and advises the person. The
    page, the export and `Labelling` know nothing of a goal beyond what this class declares.

    A subclass sets `name`, writes the abstract members, and is listed in catalogue.py. It reads the
    labels from `store`, and keeps its settings there so that they outlast a restart. `teacher`
    holds the rows and the model that predicts them. The other members have defaults that suit a
    goal which freezes no predictions and draws no random rows.

    The caller holds the job's lock, except for `estimate`.
    """

    name: ClassVar[str]
    """The goal's name in the catalogue and in a file of labels."""
    sought: str | None = None
    """The one class that the goal is to find, if it is a search."""

    def __init__(self, store: LabelStore, teacher: Teacher) -> None:
        self.store = store
        self.teacher = teacher
        self.pool = teacher.pool
        self._row_status: RowStatus | None = None

    # What every goal must define

    @property
    @abstractmethod
    def required_share(self) -> float:
        """Return the share that the job must reach, from 0 to 1, such as an accuracy of 0.9."""

    @abstractmethod
    def set_required_share(self, share: float) -> None:
        """Change the share that the job must reach, and save it in the file of labels."""

    @property
    @abstractmethod
    def stage(self) -> Stage:
        """Return the job's stage, such as "finished", going by the saved labels alone.

        "teaching" is while labels go to improve the model, "checking" is while they go to test its
        predictions, and "searching" is while they go to find one class.
        """

    @abstractmethod
    def rank(self, n: int, with_model: bool = True) -> list[Offer]:
        """Return at most `n` rows to label next, best first, and none only if the job is finished.

        Each offer holds a row's position and the reason for picking it. If `with_model` is false,
        the model has failed, and the rows must be picked without it.
        """

    @abstractmethod
    def estimate(self) -> None:
        """Update the goal's estimates from the model's latest predictions for all the rows.

        This may be slow, so it takes the job's lock itself, and only briefly. It may move the job
        on to a new stage, such as from teaching the model to testing it.
        """

    @abstractmethod
    def advise(self) -> Progress:
        """Return where the job stands after the very latest label. This must be quick."""

    @abstractmethod
    def labels_for(self, share: float) -> int | None:
        """Forecast how many more labels it would take to reach `share`, such as 0.95 accuracy.

        Return None while there is too little to go by.
        """

    # For a goal that keeps a record of its own

    def check_can_leave(self) -> None:  # noqa: B027
        """Raise an `InputError` if the job cannot take another goal now. By default it can."""

    def leave(self) -> None:  # noqa: B027
        """Tidy up before the job takes another goal. By default there is nothing to do."""

    # For a goal that works in phases

    @property
    def phase(self) -> Hashable:
        """Return a value that changes whenever the goal needs new predictions without delay.

        While it stays the same, a job may let a few labels add up before it predicts again.
        """
        return self.required_share, self.stage

    @property
    def usual_pick(self) -> Pick:
        """Return the reason to record for a row that is offered now, such as "to learn".

        It does not apply to rows that were drawn at random, which have a reason of their own.
        """
        return TO_LEARN

    def curve(self) -> list[tuple[int, float]]:
        """Return the learning curve, as pairs of a number of labels and the estimate then.

        The estimate is of the share that the goal is about, such as the accuracy. By default the
        curve is empty.
        """
        return []

    def order_rows(self) -> RowIndices | None:
        """Return every row's position in the order for an export, or None to keep the input's."""
        return None

    # For a goal that freezes predictions

    def answers(self) -> RowAnswers | None:
        """Return the prediction that an export would now give each row, or None if none would."""
        return self.teacher.answers()

    @property
    def has_answers(self) -> bool:
        """Tell whether there are predictions to export for the rows, without building them."""
        return self.teacher.answers() is not None

    @property
    def tolerance(self) -> float | None:
        """Return how far off a predicted number may be and still be right, or None for classes."""
        return self.current_tolerance()

    def mark_changes(self, changes: Mapping[int, Entry]) -> Mapping[int, Entry]:
        """Return a person's new labels and skips, by row, with any notes that the goal adds.

        The notes are saved with the changes, for the goal to read later. By default there are none,
        and `changes` itself is returned.
        """
        return changes

    # For a goal that draws random rows

    def hidden_rows(self) -> list[int]:
        """Return the rows whose predictions a person must not see before labelling them.

        They are positions in the input. By default there are none.
        """
        return []

    def random_sample(self) -> RowIndices | None:
        """Return the positions of rows, labelled or not, that are a uniform sample of the input.

        The sample is built on the rows that the goal has drawn at random for labelling. Return an
        empty array if those make no such sample, and None if it has never drawn any, which is the
        default.
        """
        return None

    def checked_rows(self) -> CheckedRows | None:
        """Return the random rows that `estimate_counts` rests on, or None if it has none."""
        return None

    def estimate_counts(
        self, indicate: Indicator, n_labelled: Array, is_included: Array
    ) -> Array | None:
        """Estimate from random rows how many rows have some traits, or return None if it cannot.

        `indicate` tells the traits, such as classes, of any rows. Only the rows in the mask
        `is_included` count, and `n_labelled` counts the labelled ones with each trait. The result
        has shape (3, traits), and holds the estimates, the lower ends of their intervals, and the
        upper ends. The default returns None.
        """
        return None

    # The same for every goal

    def row_status(self) -> RowStatus:
        """Return which rows are unlabelled or skipped. It is cached until the store changes."""
        if self._row_status is None or self._row_status.version != self.store.version:
            self._row_status = read_row_status(self.store, self.pool.is_blank)
        return self._row_status

    def limit_batch(self, n: int) -> int:
        """Return how many of `n` rows to offer before the model must learn from their labels.

        That is at most half as many as have labels, or 50 if that is more.
        """
        return min(n, max(_MAX_FIRST_BATCH, self.row_status().n_labelled // 2))

    def current_tolerance(self) -> float | None:
        """Return how far off a predicted number may be and still count as right.

        It is the person's choice, or else a default worked out from the labels. It is None for
        classes, and while there is neither a choice nor a label.
        """
        chosen: float | None = self.store.settings.get("tolerance")
        if chosen is not None or not self.store.has_labels:
            return chosen
        labels = (entry.value for entry in self.store.entries.values() if entry.value is not None)
        return self.store.kind.scorer.default_tolerance(labels)
