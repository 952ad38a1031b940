"""Numbers from a few labelled examples."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.base import RegressorMixin
from torch import Tensor

from nearshot.errors import InputError, notify
from nearshot.estimators.base import Explanation, InContextEstimator, to_numpy
from nearshot.estimators.calibration import Intervals
from nearshot.estimators.fitted import Fitted
from nearshot.files.numbers import read_numbers
from nearshot.files.table import Table, column_from_cells


class InContextRegressor(RegressorMixin, InContextEstimator):
    """Predicts a number for text, tables or images by attending to labelled examples.

    The parameters are those of `InContextClassifier`, without `class_names`.
    """

    def __init__(
        self,
        learner: Any = "auto",
        *,
        encoder: str = "auto",
        keep: Sequence[str] | None = None,
        device: str = "cpu",
        random_state: Any = 0,
    ) -> None:
        self.learner = learner
        self.encoder = encoder
        self.keep = keep
        self.device = device
        self.random_state = random_state

    def predict(self, X: Any) -> NDArray[Any]:
        x = self._encode(X)
        return to_numpy(self._fitted.output(x)[:, 0])

    def predict_interval(self, X: Any, level: float = 0.9) -> NDArray[Any]:
        """Lower and upper ends that hold the true value for about `level` of rows: (queries, 2)."""
        x = self._encode(X)
        return self._interval(self._fitted.output(x), self._fitted.distances(x), level)

    def explain(self, X: Any, target: None = None) -> Explanation:
        """Split each prediction among the examples."""
        if target is not None:
            raise InputError("A regressor has one output, so there is no target to pick.")
        return self._explain(self._encode(X))

    def _interval(self, output: Tensor, distances: Tensor, level: float) -> NDArray[Any]:
        half = self._intervals.half_widths(distances, level)[:, None]
        return to_numpy(torch.hstack([output - half, output + half]))

    def _explain(self, x: Tensor) -> Explanation:
        base, contributions = self._fitted.attribute(x, x.new_ones(len(x), 1))
        score = self._fitted.output(x)[:, 0]
        return Explanation(to_numpy(score), to_numpy(base), to_numpy(contributions))

    def _check_targets(self, y: NDArray[Any]) -> NDArray[Any]:
        values = read_numbers(Table(column_from_cells("y", y.tolist()).to_frame()), "y")
        if (missing := np.flatnonzero(np.isnan(values))).size:
            raise InputError(
                f"y is empty or NaN in row {missing[0]}. Pass only labelled rows to fit."
            )
        return values.copy()

    def _calibrate(self, fitted: Fitted, held_out: Tensor, classes: NDArray[Any] | None) -> None:
        examples = fitted.examples
        errors = held_out[:, 0] - examples.target[: len(held_out)]
        if len(examples) == 1:
            notify("One example cannot be held out, so intervals and familiarity use defaults.")
            errors = examples.target.abs().clamp_min(1)
        self._intervals = Intervals.fit(errors, fitted.familiarity.held_out)
