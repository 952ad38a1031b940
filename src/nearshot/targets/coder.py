"""How a target's values are coded for a learner, and how its outputs become predictions."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from nearshot.calibration.base import Calibration, CalibrationPrior
from nearshot.targets.notation import Array, Notation
from nearshot.wording import Option

ClassWeight = str | Mapping[Any, float] | None
INTERVAL_LEVEL = 0.9
"""How often an interval should hold the truth, where the user does not say."""
LINK_OPTION = Option("link", python_text="link")


class HeldOut(NamedTuple):
    """The learner's outputs at some examples, each from a context without it or its copies."""

    outputs: Tensor
    y: Tensor
    """The examples' encoded values."""
    codes: Tensor
    usable: Tensor
    """Whether anything like the example was left in that context."""
    counts: Tensor
    """How many examples each class has in all."""
    distances: Tensor = torch.zeros(1)
    """How far each example lies from the rest of that context."""


class ScoredRows(NamedTuple):
    """A model's numbers for some rows, from which a coder or a scorer derives the rest."""

    scores: Tensor
    """Calibrated logits, or the number in one column: (rows, channels)."""
    decided: Tensor
    """The predictions, encoded."""
    calibration: Calibration
    distances: Tensor
    """How far each row lies from the examples."""
    balanced_logit_offset: Tensor
    """Added to the scores, it makes all classes equally common."""
    outputs: Tensor
    """The learner's outputs, before calibration."""


class CodingOptions(NamedTuple):
    """What the user said about a target's values. Each kind reads the part that concerns it."""

    order: tuple[Any, ...] = ()
    """The classes, in the order in which they were named."""
    link: str = "auto"


DEFAULT_CODING = CodingOptions()


class Coder(ABC):
    """Translates between one set of examples' values and a learner's tensors.

    A value has three forms. It is given as a label or a number. It is *encoded* as a class's
    index, a row of truth values or a float. Its *code* is the vector that the learner regresses on.
    On the way back, calibration turns the learner's outputs into *scores*, which decide the answer.
    """

    notation: ClassVar[Notation]
    calibration: ClassVar[type[Calibration]]
    """The kind of map that `calibrate` fits."""

    def __init__(self, labels: Array | None = None) -> None:
        self.labels = np.zeros(0, dtype=object) if labels is None else labels
        """The classes, in the order of the channels. A number has none."""
        self.channels = max(1, len(self.labels))
        """The length of a code."""
        self.n_strata = self.channels
        """How many groups `strata` puts examples in."""

    # Making a coder

    @classmethod
    @abstractmethod
    def from_values(cls, y: Array, name: str = "y", coding: CodingOptions = DEFAULT_CODING) -> Self:
        """Return the coder for these values, or refuse them. Messages call the target `name`."""

    @classmethod
    def from_saved(cls, labels: Array | None, calibration: Calibration) -> Self:
        """Return the coder of a saved model, from its classes and its calibration."""
        return cls(labels)

    @classmethod
    def check_domain(cls, entry: Any, coding: CodingOptions, name: str = "this row") -> None:
        """Refuse a value that no fit with these options could take. By default, accept any."""
        return

    def can_encode(self, y: Array) -> bool:
        """Return whether further values can be coded in the way that the first ones were."""
        return True

    @abstractmethod
    def with_values_added(self, y: Array) -> Self:
        """Return a coder that knows these values too. It is this very one if it does already."""

    @abstractmethod
    def for_group(self, y: Array) -> Self:
        """Return a pretrained learner's coder for a group with these values, or refuse them."""

    def for_other_examples(self) -> Self | None:
        """Return the coder to keep when all the examples are replaced, or None to start anew."""
        return None

    def options_for_subset(self, coding: CodingOptions) -> CodingOptions:
        """Return options that make a fit on some of these values code them as this coder does."""
        return coding

    def adapt_calibration(self, calibration: Calibration) -> Calibration:
        """Return a pretrained learner's calibration, adjusted to this coder's codes."""
        return calibration

    def report_coding(self, name: str) -> None:
        """Tell the user what was decided about coding the target `name`, if anything was."""
        return

    # From values to codes

    def respell(self, y: Array) -> Array:
        """Return a file's values with each label in the type of this coder's own."""
        return y

    def class_phrases(self, descriptions: Mapping[Any, str]) -> list[str]:
        """Return a phrase for each class to embed, or none if the classes are not words."""
        return []

    def encode(self, y: Array) -> Array:
        """Return the encoded form of some values."""
        return y

    @abstractmethod
    def to_codes(self, y: Tensor) -> Tensor:
        """Return the codes of some encoded values, with shape (rows, channels)."""

    def class_values_to_codes(self, values: Tensor) -> Tensor:
        """Map rows that hold a number for each class, and sum to zero, into the codes' space."""
        return values

    def needs_float64(self, y: Tensor) -> bool:
        """Return whether predictions like these encoded values would be spoiled by float32."""
        return False

    def indicators(self, y: Tensor) -> Tensor:
        """Return whether each encoded value has each class, with shape (rows, channels)."""
        return self.to_codes(y) > 0

    def strata(self, y: Tensor) -> Tensor:
        """Return each encoded value's stratum. Folds and subsets take some rows of every one."""
        return torch.zeros(len(y), dtype=torch.long, device=y.device)

    def class_counts(self, y: Tensor) -> Tensor:
        """Return how many encoded values have each class or, with none, how many there are."""
        return self.strata(y).bincount(minlength=self.n_strata)

    def encoded_classes(self) -> Tensor:
        """Return an encoded value that stands for each entry of `class_counts`."""
        return torch.arange(self.n_strata)

    # Calibrating

    @abstractmethod
    def held_out_loss(self, held_out: HeldOut, prior: CalibrationPrior) -> float:
        """Return the negative log likelihood of the held-out examples, in nats."""

    @abstractmethod
    def calibrate(self, held_out: HeldOut, prior: CalibrationPrior) -> Calibration:
        """Fit the map from the learner's outputs to scores, on the held-out examples."""

    # From outputs to predictions

    @abstractmethod
    def from_codes(self, codes: Tensor) -> Tensor:
        """Return the encoded values that these codes, or raw outputs, are closest to."""

    @abstractmethod
    def decode(self, y: Tensor) -> Array:
        """Return encoded values as labels or numbers."""

    def class_weight_offset(self, counts: Tensor, class_weight: ClassWeight) -> Tensor:
        """Return what to add to the scores before deciding, given each class's examples."""
        return counts.new_zeros(1)

    @abstractmethod
    def decide(self, scores: Tensor, calibration: Calibration, tie_order: Tensor) -> Tensor:
        """Return each row's encoded prediction. A tie goes to the class lowest in `tie_order`."""

    def probabilities(self, scores: Tensor) -> Tensor:
        """Return the probability of each class, with shape (rows, classes)."""
        return scores[:, :0]

    def probabilities_by_class(self, scores: Tensor) -> dict[Any, Array]:
        """Return each class's label, with its probability in each row."""
        columns = self.probabilities(scores).cpu().numpy().T
        return dict(zip(self.labels.tolist(), columns, strict=True))

    def margins(self, scores: Tensor, calibration: Calibration) -> Tensor:
        """Return how far each row's scores are from giving another prediction."""
        return scores.new_zeros(len(scores))

    @abstractmethod
    def uncertainty(self, rows: ScoredRows, level: float) -> dict[str, Array]:
        """Return the output columns that say how sure each prediction is.

        An interval should hold the truth in the share `level` of rows.
        """

    @abstractmethod
    def prior_scores(self, y: Tensor) -> Tensor:
        """Return the scores of a blank row, from the examples' encoded values alone."""

    def prior_uncertainty(self, y: Tensor, level: float) -> dict[str, float]:
        """Return those of a blank row's `uncertainty` columns that its scores do not give."""
        return {}

    # Explaining predictions

    def check_class_can_be_explained(self) -> None:
        """Refuse to explain a class of the caller's choice, if there is only one score."""
        return

    @abstractmethod
    def explained_direction(self, y: Tensor) -> Tensor:
        """Return weights that mix the scores into the one that explains each encoded value."""

    def contribution_strength(self, contributions: Array, supporting_sign: float = 0) -> Array:
        """Return a rank key for contributions to a prediction. The largest are shown as reasons."""
        return contributions

    def supporting_sign(self, y: Tensor, decided: Tensor) -> Tensor:
        """Return the sign of a contribution that pushes towards each row's prediction.

        `y` holds the examples' encoded values, and `decided` the rows' encoded predictions.
        """
        return torch.ones(len(decided), device=decided.device)

    @abstractmethod
    def examples_agree(self, y: Tensor, decided: Tensor) -> Tensor:
        """Return whether each example speaks for each row's prediction: (rows, examples)."""
