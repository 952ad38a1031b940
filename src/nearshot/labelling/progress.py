"""Where a labelling job stands, as its goal reports it."""

from dataclasses import dataclass
from typing import Literal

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
