"""What the classifier and the regressor share."""

from collections.abc import Sequence, Sized
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from nearshot.data.inputs import as_table
from nearshot.data.matching import matched, stacked
from nearshot.data.targets.classes import Task, as_labels, as_numbers, as_vector, join_targets
from nearshot.errors import InputError
from nearshot.model.fitting import fit
from nearshot.model.importance import column_importances
from nearshot.model.model import Fitted, Given, to_numpy
from nearshot.model.options import Options, find_learner, seed_from
from nearshot.model.saving import save_fitted


class InContextEstimator(BaseEstimator):
    _task: ClassVar[Task]
    learner: Any
    encoder: str
    keep: Sequence[str] | None
    device: str
    random_state: Any
    feature_names_in_: NDArray[Any]

    def fit(self, X: Any, y: Any, unlabeled: Any = None) -> Self:
        """Take the labelled examples as the context, and learn from any `unlabeled` rows too.

        X is a numeric array, a pandas or polars frame, a list of strings, or a list of image paths
        (`pathlib.Path`) or PIL images.
        """
        rows = as_table(X)
        is_empty = unlabeled is None or (isinstance(unlabeled, Sized) and not len(unlabeled))
        pool = None if is_empty else as_table(unlabeled, rows)
        return self._fit(Given(rows, self._targets(y, len(rows)), pool))

    def add_examples(self, X: Any, y: Any) -> Self:
        """Equal to a fresh fit on all the examples, but encodes only the new ones."""
        given = self._checked.given
        rows = matched(as_table(X), given.rows, type(self).__name__)
        self._fitted.featurizer.check(rows)
        y = join_targets(given.y, self._targets(y, len(rows)))
        return self._fit(replace(given, rows=stacked(given.rows, rows), y=y, provenance=None))

    def remove_examples(self, indices: Any) -> Self:
        """Equal to a fresh fit on the rest, which are then numbered from 0 again."""
        given = self._checked.given
        try:
            kept = np.delete(np.arange(len(given.y)), indices)
        except (IndexError, TypeError, ValueError) as error:
            raise InputError(f"There are {len(given.y)} examples to index, but {error}.") from error
        if not len(kept):
            raise InputError("That would remove every example.")
        return self._fit(
            replace(given, rows=given.rows.take(kept), y=given.y[kept], provenance=None)
        )

    def familiarity(self, X: Any) -> NDArray[Any]:
        """The share of held-out examples that lie farther from the rest than each row does."""
        familiarity = self._checked.familiarity
        return to_numpy(familiarity(familiarity.distances(self._encode(X))))

    def certify(self, X: Any) -> NDArray[np.bool_]:
        """With `learner="nearest"`: whether the margin proves each answer to be the 1-NN label."""
        return to_numpy(self._checked.certify(self._encode(X)))

    def predict(self, X: Any) -> NDArray[Any]:
        """Each row's likeliest label, exactly as the examples spell it; or its number."""
        return self._checked.predictions(self._fitted.scores(self._encode(X)))

    def save(self, path: str | PathLike[str]) -> None:
        """Write one file that `nearshot.load` opens. It contains the examples."""
        save_fitted(self._checked, Path(path))

    @property
    def feature_importances_(self) -> NDArray[np.float64]:
        """How much the answers depend on each input column, as shares of 1."""
        return column_importances(self._checked)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _fit(self, given: Given) -> Self:
        """Nothing is assigned until all has worked, so a failed refit leaves the model whole."""
        keep = [self.keep] if isinstance(self.keep, str) else self.keep or ()
        choices = Options(
            self._task,
            find_learner(self.learner),
            str(self.encoder),
            bool(getattr(self, "class_names", False)),
            tuple(keep),
            str(self.device),
            seed_from(self.random_state),
        )
        return self._adopt(fit(choices, given))

    def _adopt(self, fitted: Fitted) -> Self:
        rows = fitted.given.rows
        self._fitted, self.n_features_in_ = fitted, rows.width
        if fitted.classes is not None:
            self.classes_ = fitted.classes
        if hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        if rows.form == "named":
            self.feature_names_in_ = np.array(rows.frame.columns, dtype=object)
        return self

    @property
    def _checked(self) -> Fitted:
        if "_fitted" not in vars(self):
            check_is_fitted(self)
        return self._fitted

    def _encode(self, X: Any) -> Tensor:
        fitted = self._checked
        return fitted.encode(as_table(X, fitted.given.rows), type(self).__name__)

    def _targets(self, y: Any, n_rows: int) -> NDArray[Any]:
        return (as_numbers if self._task == "regression" else as_labels)(as_vector(y, n_rows, "y"))
