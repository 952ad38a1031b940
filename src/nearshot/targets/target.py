"""What every kind of target is: how it is read, coded, calibrated, decoded and scored."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
import polars as pl
import torch
from numpy.typing import NDArray
from torch import Tensor

from nearshot.calibration.temperature import Calibration, Prior
from nearshot.core.scores import Score
from nearshot.data import limits
from nearshot.data.label_sets import USUAL_FORM, Form
from nearshot.data.table import Table
from nearshot.errors import InputError
from nearshot.wording import Option

Array = NDArray[Any]
ClassWeight = str | Mapping[Any, float] | None


class HeldOut(NamedTuple):
    """The learner's outputs at some examples, each from a context without it or its copies."""

    outputs: Tensor
    y: Tensor
    codes: Tensor
    usable: Tensor
    """Whether anything like the example was left in that context."""
    counts: Tensor
    """How many examples each stratum has in all."""
    distances: Tensor = torch.zeros(1)
    """From the rest of that context."""


class ScoredRows(NamedTuple):
    """What a model makes of some rows."""

    scores: Tensor
    decided: Tensor
    calibration: Any
    distances: Tensor
    balanced_logit_offset: Tensor
    """Added to the scores, it makes all labels equally common."""
    outputs: Tensor
    """The learner's, before calibration."""


class CodingOptions(NamedTuple):
    """What the user said of a target's values. Each kind reads what concerns it."""

    order: tuple[Any, ...] = ()
    link: str = "auto"


DEFAULT_CODING = CodingOptions()
LINK_OPTION = Option("link", in_python="link")


class Target:
    """An instance knows the `labels` of one set of examples, if its kind has any.

    A value has three forms: as the user gave it, `encode`d as an index or a number, and as the
    `codes` that a learner descends on.
    """

    task: ClassVar[str]
    calibration: ClassVar[type[Calibration]]
    calibration_sentence: ClassVar[str]
    """A format string for `calibration_summary`."""
    report_sections: ClassVar[tuple[str, ...]]
    suspect_heading: ClassVar[str]
    suspicion_threshold: ClassVar[float]
    """The suspicion past which the labelling page calls a label probably wrong."""
    constant_name: ClassVar[str]
    entry: ClassVar[Literal["one", "several", "number"]]
    """How the labelling page asks for a value."""
    has_labels: ClassVar[bool] = False
    has_links: ClassVar[bool] = False
    is_ordered: ClassVar[bool] = False
    metric_sign: ClassVar[int] = 1
    """−1 if the main metric is an error."""
    channels = n_strata = 1

    def __init__(self, labels: Array | None = None) -> None:
        self.labels: Any = labels
        if labels is not None:
            self.channels = self.n_strata = len(labels)

    # Reading

    @classmethod
    def validate(cls, y: Array) -> Array:
        """A Python caller's values, which must have no gaps."""
        raise NotImplementedError

    @classmethod
    def concatenate(cls, y: Array, more: Array | None) -> Array:
        return y if more is None else cls.validate(np.concatenate([y, more]))

    @classmethod
    def read_column(
        cls, table: Table, column: str, *, exact: bool, known: Sequence[Any] = (), form: Form
    ) -> tuple[Array, NDArray[np.bool_]]:
        """A file's values, and which rows have one. Labels take their `known` spelling."""
        raise NotImplementedError

    @classmethod
    def to_column(cls, y: Array, column: pl.Series, form: Form = USUAL_FORM) -> pl.Series:
        """Values back in the type that their file's column has."""
        return pl.Series(y)

    @classmethod
    def to_python(cls, y: Array, form: Form) -> Any:
        return y

    @classmethod
    def to_json(cls, y: Array) -> list[Any]:
        return list(y.tolist())

    @classmethod
    def from_json(cls, values: list[Any]) -> Array:
        return np.array(values, dtype=object if not values or isinstance(values[0], str) else None)

    @classmethod
    def is_enough_to_fit(cls, y: Array) -> bool:
        return bool(len(y))

    @classmethod
    def from_values(cls, y: Array, name: str = "y", coding: CodingOptions = DEFAULT_CODING) -> Self:
        return cls()

    @classmethod
    def check_domain(cls, value: Any, coding: CodingOptions, name: str = "this row") -> None:
        """Refuse one entry that no fit under this coding could take."""

    @classmethod
    def from_saved(cls, labels: Array | None, calibration: Any) -> Self:
        return cls(labels)

    @classmethod
    def check_class_count(cls, n_classes: int, name: str) -> None:
        """Refuse more classes than this kind of target can have."""
        limits.CLASSES.check(n_classes, name)

    @classmethod
    def sort_classes_or_refuse(
        cls, listed: Sequence[Any], labels: Collection[Any], name: str
    ) -> list[Any]:
        """Like `listed`, but labels whose place matters and cannot be told are refused."""
        return cls.sort_classes(listed, labels)

    @classmethod
    def sort_classes(cls, known: Sequence[Any], more: Collection[Any]) -> list[Any]:
        """A list of classes for a person, with some more in their places."""
        return [*known, *sorted(set(more) - set(known))]

    def can_encode(self, y: Array) -> bool:
        """Whether these values too can be coded as the others were."""
        return True

    def options_for_subset(self, coding: CodingOptions) -> CodingOptions:
        """For a part of its values, so that what they all show is not lost on that part."""
        return coding

    def adapt_calibration(self, calibration: Any) -> Any:
        """A pretrained calibration, for this target's coding."""
        return calibration

    def report_coding(self, name: str) -> None:
        """Tell the user what was decided about the coding."""

    def with_values_added(self, y: Array) -> Self:
        """A target that knows these values too. It is this one if it does already."""
        return self

    def for_group(self, y: Array) -> Self:
        """A pretrained learner's target, for a group with these values."""
        return self

    def respell(self, y: Array) -> Array:
        """A file's values, with its labels in the type of this target's own."""
        return y

    @classmethod
    def labels_in(cls, y: Array) -> set[Any]:
        return set()

    @classmethod
    def memberships(cls, y: Array, labels: Sequence[Any]) -> NDArray[np.bool_]:
        """Whether each row has each of these labels."""
        return np.zeros((len(y), len(labels)), dtype=bool)

    # Labelling. Values are as `to_json` gives them.

    @classmethod
    def parse_entry(cls, value: Any, classes: Collection[str]) -> Any:
        """What a person chose or typed, checked."""
        raise NotImplementedError

    @classmethod
    def check_class_name(cls, name: str) -> None:
        """Refuse a new class that could not be written to a file and read again."""
        if not cls.has_labels:
            raise InputError(f"There are no classes in {cls.task}.")

    @classmethod
    def replace_class(cls, value: Any, old: str, new: str | None) -> Any:
        """With one class replaced by another, or by none. None is no value at all."""
        return value

    @classmethod
    def default_tolerance(cls, y: Array) -> float | None:
        """How far off an answer may be and still count as right, if it can be off by degrees."""
        return None

    @classmethod
    def are_right(cls, truth: Array, predicted: Array, tolerance: float | None) -> Array:
        return np.asarray(truth == predicted, dtype=bool)

    @classmethod
    def error_probabilities(
        cls, uncertainty: Mapping[str, Array], tolerance: float | None
    ) -> Array:
        """Return the chance that each answer is not right, from the columns that follow it."""
        return 1 - uncertainty["confidence"].astype(float)

    # Learning

    def class_phrases(self, descriptions: Mapping[Any, str]) -> list[str]:
        """Each channel in words, if the labels are words or have descriptions."""
        return []

    def encode(self, y: Array) -> Array:
        return y

    def to_codes(self, y: Tensor) -> Tensor:
        return y[:, None]

    def from_codes(self, codes: Tensor) -> Tensor:
        return codes[..., 0]

    def needs_float64(self, y: Tensor) -> bool:
        """Return whether answers like these encoded values would be spoiled by float32."""
        return False

    def class_values_to_codes(self, values: Tensor) -> Tensor:
        """Rows of a value for each label, which sum to zero, in the space of the codes."""
        return values

    def indicators(self, y: Tensor) -> Tensor:
        """Whether each row has each label."""
        return self.to_codes(y) > 0

    def strata(self, y: Tensor) -> Tensor:
        """Folds and subsets take some of each. They are numbered below `n_strata`."""
        return torch.zeros_like(y, dtype=torch.long)

    def class_counts(self, y: Tensor) -> Tensor:
        """How many examples each label has or, with no labels, how many there are."""
        return self.strata(y).bincount(minlength=self.n_strata)

    def encoded_classes(self) -> Tensor:
        """An encoded value for each of the `counts`."""
        return torch.arange(self.n_strata)

    def held_out_loss(self, held_out: HeldOut, prior: Prior) -> float:
        """The held-out negative log likelihood, in nats."""
        raise NotImplementedError

    def calibrate(self, held_out: HeldOut, prior: Prior) -> Calibration:
        raise NotImplementedError

    # Answering

    def class_weight_offset(self, counts: Tensor, class_weight: ClassWeight) -> Tensor:
        """What is added to the scores before deciding."""
        return counts.new_zeros(1)

    def decide(self, scores: Tensor, calibration: Any, tie_order: Tensor) -> Tensor:
        return scores[:, 0]

    def decode(self, y: Tensor) -> Array:
        return y.cpu().numpy()

    def probabilities(self, scores: Tensor) -> Tensor:
        """The probability of each label."""
        return scores[:, :0]

    def margins(self, scores: Tensor, calibration: Any) -> Tensor:
        """How far each row is from getting another answer."""
        return scores.new_zeros(len(scores))

    def probabilities_by_class(self, scores: Tensor) -> dict[Any, Array]:
        labels = self.labels.tolist() if self.has_labels else []
        return dict(zip(labels, self.probabilities(scores).cpu().numpy().T, strict=True))

    def uncertainty(self, answers: ScoredRows, level: float) -> dict[str, Array]:
        """The columns that follow a prediction."""
        raise NotImplementedError

    def prior_scores(self, y: Tensor) -> Tensor:
        """For a row that says nothing: what the examples' values alone suggest."""
        raise NotImplementedError

    def prior_uncertainty(self, y: Tensor, level: float) -> dict[str, float]:
        """Such a row's `uncertainty`, where its scores do not give it."""
        return {}

    def explained_direction(self, y: Tensor) -> Tensor:
        """The mix of scores that an explanation of these answers splits."""
        return torch.ones_like(self.to_codes(y))

    def contribution_strength(self, contributions: Array, leaning: float = 0) -> Array:
        """The strongest are shown as reasons."""
        return contributions

    def supporting_sign(self, y: Tensor, decided: Tensor) -> Tensor:
        """For each row, the sign of a contribution that pushes towards its answer."""
        return torch.ones(len(decided), device=decided.device)

    def examples_agree(self, y: Tensor, decided: Tensor) -> Tensor:
        """Whether each example's own value agrees with each row's answer: (rows, examples)."""
        raise NotImplementedError

    # Evaluating

    def baselines(self, *, standardised: bool, balanced: bool) -> dict[str, Any]:
        """scikit-learn models, for standardised columns or else for unit vectors."""
        raise NotImplementedError

    def constant_prediction(self, y: Array) -> Any:
        """The best answer that ignores the row."""
        raise NotImplementedError

    def assess(self, truth: Array, answers: ScoredRows) -> dict[str, Array]:
        """What each row says of the uncertainty. The highest "suspicion" looks mislabelled.

        "rival" is the value to suggest for such a row, if that is not its answer.
        """
        raise NotImplementedError

    def metrics(self, truth: Array, predicted: Array, seed: int) -> dict[str, Score]:
        """The first is the main one."""
        raise NotImplementedError

    def row_scores(self, truth: Array, predicted: Array) -> Array:
        """Each row's term in the main metric, up to a constant. More is better."""
        raise NotImplementedError

    def calibration_summary(self, right: Array, assessed: Mapping[str, Array]) -> dict[str, float]:
        raise NotImplementedError

    def describe_suspect(
        self, truth: Any, predicted: Any, suspicion: float
    ) -> dict[str, Any] | None:
        """The cells of a report's row for this example, if the model disagrees with it."""
        raise NotImplementedError


def refuse_gaps(missing: Any) -> None:
    if (rows := np.flatnonzero(missing)).size:
        raise InputError(f"y is empty or NaN in row {rows[0]}. Pass only the labelled rows to fit.")
