"""Numbers from a few labelled examples."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray
from sklearn.base import RegressorMixin

from nearshot.errors import InputError
from nearshot.estimators.base import InContextEstimator
from nearshot.model.model import Explanation


class InContextRegressor(RegressorMixin, InContextEstimator):
    """Predicts a number for text, tables or images by attending to labelled examples.

    The parameters are those of `InContextClassifier`, without `class_names`.
    """

    _task = "regression"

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

    def predict_interval(self, X: Any, level: float = 0.9) -> NDArray[Any]:
        """Lower and upper ends that hold the true value for about `level` of rows: (queries, 2)."""
        fitted, x = self._checked, self._encode(X)
        return fitted.interval(fitted.scores(x), fitted.familiarity.distances(x), level)

    def explain(self, X: Any, target: None = None) -> Explanation:
        """Split each prediction among the examples."""
        if target is not None:
            raise InputError("A regressor has one output, so there is no target to pick.")
        return self._checked.explain(self._encode(X))
