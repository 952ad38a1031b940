"""Where a labelling job stands, as its goal reports it."""

from dataclasses import dataclass
from typing import Literal

Stage = Literal["teaching", "checking", "searching", "finished"]


@dataclass(frozen=True)
class Progress:
    """Where a labelling job stands. `Labelling.progress` returns one.

    Only `promise` and `is_proved` carry a guarantee. The forecast and the estimates are the job's
    best judgement, and are None while there are too few labels to go by.

    Attributes
    ----------
    stage : {"teaching", "checking", "searching", "finished"}
        "teaching" while the job offers the rows that improve its model most. "checking" once the
        predictions are frozen, while it offers random rows and then the least sure ones.
        "searching" in place of both, if the job is to find one class. "finished" when it has no
        more rows to offer.
    advice : str
        What is happening, and what to do next.
    promise : str
        What is proved about the finished file so far, in words.
    warnings : tuple of str
        What to know before relying on the promise, such as that the model hardly ever predicts one
        of the classes.
    is_proved : bool
        Whether the goal is proved. A job also finishes without that, if only skipped rows are left.
    labels_left : int or None
        A forecast of how many more labels the job will ask for. In a search, it is how many it
        would ask for if none were a find.
    estimate : float or None
        The estimated share of all the rows that is right, with your labels counted as right and
        blank rows left out. A search has no estimates.
    predicted_estimate : float or None
        The estimated share of the predicted rows alone that is right. It is also None if no row is
        predicted, or if at least half of the unlabelled rows were skipped.
    """

    stage: Stage
    advice: str
    promise: str
    warnings: tuple[str, ...]
    is_proved: bool
    labels_left: int | None
    estimate: float | None
    predicted_estimate: float | None
