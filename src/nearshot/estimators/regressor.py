"""Numbers from a few labelled examples."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray
from sklearn.base import RegressorMixin

from nearshot.estimators.base import InContextEstimator
from nearshot.model.prediction import Explanation
from nearshot.targets.numbers import NUMBERS, NumberCoder


class InContextRegressor(RegressorMixin, InContextEstimator):
    """Predicts a number for text, tables or images by attending to labelled examples.

    The parameters are those of `InContextClassifier`, without those about classes, and:

    link : "auto", "identity", "sqrt" or "log"
        The scale on which the number is learned; answers are in its own units. With "auto", if no
        example is negative then no answer is, and held-out likelihood chooses the scale.
    """

    kind = NUMBERS

    def __init__(
        self,
        learner: Any = "auto",
        *,
        encoder: str | Sequence[str] = "auto",
        keep: Sequence[str] | None = None,
        device: str = "cpu",
        random_state: Any = 0,
        columns: Mapping[str, str] | None = None,
        dates: str | None = None,
        link: str = "auto",
    ) -> None:
        self.learner = learner
        self.encoder = encoder
        self.keep = keep
        self.device = device
        self.random_state = random_state
        self.columns = columns
        self.dates = dates
        self.link = link

    @property
    def link_(self) -> str:
        """The link in use: "identity", "sqrt" or "log"."""
        return cast(NumberCoder, self._fitted.examples.coder).link_name

    def predict_interval(self, X: Any, level: float = 0.9) -> NDArray[Any]:
        """Lower and upper ends that hold the true value for about `level` of rows: (queries, 2)."""
        return self._ask(X, lambda rows: np.column_stack(list(rows.uncertainty(level).values())))

    def explain(self, X: Any, target: None = None) -> Explanation:
        """Split each prediction among the examples."""
        return self._explain(X, target)
