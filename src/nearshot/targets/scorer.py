"""How predictions of a target are judged: which are right, the metrics, and the baselines."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike

from nearshot.core.scores import Score
from nearshot.targets.coder import INTERVAL_LEVEL, Coder, ScoredRows
from nearshot.targets.notation import Array

REPORTED_LEVELS = (0.5, 0.8, INTERVAL_LEVEL, 0.95)
"""The levels at which an evaluation measures how often intervals hold the truth."""


class Baseline(Protocol):
    """A simple model to compare with, which has scikit-learn's interface."""

    def fit(self, x: Array, y: Array) -> Self:
        """Learn from features `x`, (rows, features), and target values `y`, and return self."""

    def predict(self, x: Array) -> Array:
        """Return a predicted target value for each row of the features `x`, (rows, features)."""


class Scorer(ABC):
    """The base class for judging one kind of target's predictions against the true values.

    `coder` is the judged model's converter between target values and tensors, which knows its
    classes. The class methods need no model, so a labelling job can use them before it has one.
    """

    constant_name: ClassVar[str]
    """What reports call the `constant_prediction`."""
    metric_sign: ClassVar[int] = 1
    """1 if a higher main metric is better, and −1 if it is an error."""
    calibration_sentence: ClassVar[str]
    """A format string for the figures of `calibration_summary`."""
    report_sections: ClassVar[tuple[str, ...]]
    """The sections of the evaluation report that apply."""
    suspect_heading: ClassVar[str]
    """The report's heading for the "measure" of `describe_suspect`."""

    def __init__(self, coder: Coder) -> None:
        self.coder = coder

    @property
    @abstractmethod
    def suspicion_threshold(self) -> float:
        """Return the suspicion past which a label is called probably wrong."""

    # Right or wrong

    @classmethod
    def are_right(cls, truth: Array, predicted: Array, tolerance: float | None = None) -> Array:
        """Return a Boolean array of whether each of `predicted` equals its value in `truth`.

        `tolerance` is not used here. It is how far off the scorer of numbers lets a prediction be.
        """
        return np.asarray(truth == predicted, dtype=bool)

    @classmethod
    def share_right(cls, truth: Array, predicted: Array, weights: ArrayLike | None) -> float:
        """Return the share of predictions that are exactly right, with any row `weights`."""
        row_weights = None if weights is None else np.asarray(weights)
        return float(np.average(cls.are_right(truth, predicted), weights=row_weights))

    @classmethod
    def default_tolerance(cls, entries: Iterable[Any]) -> float | None:
        """Return the default amount by which a prediction may miss and still count as right.

        `entries` are the target values so far, which set its scale. This default ignores them and
        returns None: a prediction must be exact.
        """
        return None

    @classmethod
    @abstractmethod
    def error_probabilities(
        cls, uncertainty: Mapping[str, Array], tolerance: float | None
    ) -> Array:
        """Return the probability that each prediction is wrong.

        `uncertainty` holds the predictions' "confidence", or the "lower" and "upper" ends of their
        intervals. A number is wrong if it is off by more than `tolerance`.
        """

    @classmethod
    @abstractmethod
    def typical_value(cls, y: Array) -> Array:
        """Return the commonest or the middle one of the target values `y`, as an array of one."""

    @classmethod
    def majority_confidence(cls, y: Array) -> float | None:
        """Estimate the probability that a new row has the commonest of the labels `y`.

        This default, for numbers, where that has no meaning, always returns None.
        """
        return None

    # Evaluating a model

    @abstractmethod
    def baselines(self, *, standardised: bool, balanced: bool) -> dict[str, Baseline]:
        """Return simple unfitted models, by name, to compare the model with.

        `standardised` says that the features include standardised columns, and are not just
        embeddings of length 1, which need less regularising. With `balanced`, the models weigh the
        classes as if all were equally common.
        """

    @abstractmethod
    def constant_prediction(self, y: Array) -> Any:
        """Return the best single value to predict for every row, given the target values `y`."""

    @abstractmethod
    def metrics(self, truth: Array, predicted: Array, seed: int) -> dict[str, Score]:
        """Map each metric's name to its value and interval for `predicted` against `truth`.

        The main metric comes first. `seed` seeds any bootstrap.
        """

    @abstractmethod
    def row_scores(self, truth: Array, predicted: Array) -> Array:
        """Return a score for each row's prediction, where higher is better.

        Their mean tracks the main metric, such as accuracy or R², so that two sets of predictions
        can be compared row by row.
        """

    @abstractmethod
    def assess(self, truth: Array, rows: ScoredRows) -> dict[str, Array]:
        """Return named columns that compare each row's stated uncertainty with its true value.

        `rows` holds the model's scores and predictions. The higher a row's "suspicion", the
        likelier it is to be mislabelled. "rival", where it is present, is the label to suggest for
        such a row.
        """

    @abstractmethod
    def calibration_summary(self, right: Array, assessed: Mapping[str, Array]) -> dict[str, float]:
        """Return summary figures, by name, for how well the stated uncertainty matched the truth.

        `right` says whether each prediction was right. `assessed` holds the columns that `assess`
        returned, such as each row's confidence, or whether its interval held the truth.
        """

    @abstractmethod
    def describe_suspect(
        self, truth: Any, predicted: Any, suspicion: float
    ) -> dict[str, Any] | None:
        """Return an example's cells in the report's table of likely mislabels, or None to omit it.

        `truth` is its given label, and `predicted` is the one to suggest. `suspicion` measures, as
        `assess` does, how wrong the given one looks.
        """
