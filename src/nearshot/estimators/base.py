"""What the classifier and the regressor share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, column_or_1d
from torch import Tensor

from nearshot.encoders.embedder import Embedder
from nearshot.encoders.encoder import Vector
from nearshot.encoders.featurizer import Featurizer, Rows
from nearshot.errors import InputError
from nearshot.estimators.examples import Examples
from nearshot.estimators.familiarity import Familiarity
from nearshot.estimators.fitted import Fitted, condition
from nearshot.estimators.importance import column_importances
from nearshot.estimators.inputs import as_rows, concatenate, conform, take, width
from nearshot.estimators.recipes import choose_default, choose_nearest
from nearshot.files.table import Table


@dataclass(frozen=True)
class Explanation:
    """`base + contributions.sum(axis=1) == score`."""

    score: NDArray[Any]
    """The predicted number, or the centred logit of the explained class: (queries,)."""
    base: NDArray[Any]
    """The part that is no example's: the starting function, class names and unlabelled rows."""
    contributions: NDArray[Any]
    """Each example's part, in the order given to `fit`: (queries, examples)."""


class InContextEstimator(BaseEstimator):
    learner: Any
    encoder: str
    keep: Sequence[str] | None
    device: str
    random_state: Any
    feature_names_in_: NDArray[Any]

    def fit(self, X: Any, y: Any) -> Self:
        """Take the labelled examples as the context.

        X is a numeric array, a pandas or polars frame, a list of strings, or a list of image paths
        (`pathlib.Path`) or PIL images.
        """
        rows = as_rows(X)
        return self._fit(rows, self._read_targets(y, len(rows)), {})

    def add_examples(self, X: Any, y: Any) -> Self:
        """Equal to a fresh fit on all the examples, but encodes only the new ones."""
        rows = self._conform(X)
        self._fitted.featurizer.check(rows)
        y = self._join_targets(self._y, self._read_targets(y, len(rows)))
        return self._fit(concatenate(self._fitted.rows, rows), y, self._fitted.vectors)

    def remove_examples(self, indices: Any) -> Self:
        """Equal to a fresh fit on the rest, which are then numbered from 0 again."""
        check_is_fitted(self)
        try:
            kept = np.delete(np.arange(len(self._y)), indices)
        except (IndexError, TypeError, ValueError) as error:
            raise InputError(f"There are {len(self._y)} examples to index, but {error}.") from error
        if not len(kept):
            raise InputError("That would remove every example.")
        return self._fit(take(self._fitted.rows, kept), self._y[kept], self._fitted.vectors)

    def familiarity(self, X: Any) -> NDArray[Any]:
        """The share of held-out examples that lie farther from the rest than each row does."""
        x = self._encode(X)
        return to_numpy(self._fitted.familiarity(self._fitted.distances(x)))

    def certify(self, X: Any) -> NDArray[np.bool_]:
        """With `learner="nearest"`: whether the margin proves each answer to be the 1-NN label."""
        x = self._encode(X)
        return to_numpy(self._fitted.certify(x))

    @property
    def feature_importances_(self) -> NDArray[np.float64]:
        """How much the answers depend on each input column, as shares of 1."""
        check_is_fitted(self)
        fitted = self._fitted
        importances = np.zeros(self.n_features_in_)
        if owners := fitted.featurizer.layout.owners[: fitted.examples.x.shape[1]]:
            x = fitted.examples.x
            shares = to_numpy(column_importances(fitted.output, x, x.new_tensor(owners)))
            places = list(range(len(shares)))
            if isinstance(fitted.rows, Table) and fitted.featurizer.columns:
                names = fitted.rows.frame.columns
                places = [names.index(column.name) for column in fitted.featurizer.columns]
            importances[places] = shares
        return importances

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _fit(self, rows: Rows, y: NDArray[Any], known: dict[str, Vector]) -> Self:
        """Nothing is assigned until all has worked, so a failed refit leaves the model whole."""
        seed = self._check_settings()
        target, classes = self._index_targets(y)
        embedder = Embedder(str(self.device), known)
        featurizer, x = Featurizer.fit(rows, str(self.encoder), self.keep or (), embedder)
        layout = featurizer.layout
        is_nearest = self.learner == "nearest" and bool(x.size and np.ptp(x, axis=0).any())
        x = layout.without_openings(x) if is_nearest else x
        n_classes = None if classes is None else len(classes)
        examples = Examples.arrange(x, target, n_classes, seed, self.device)

        with torch.no_grad(), torch.random.fork_rng(devices=[]):
            if is_nearest:
                learner, held_out = choose_nearest(examples)
            else:
                names = self._encode_names(classes, featurizer, embedder)
                learner, held_out = choose_default(examples, layout, names)
            fitted = Fitted(
                replace(rows, images={}) if isinstance(rows, Table) else rows.copy(),
                embedder.used,
                featurizer,
                examples,
                learner,
                condition(learner, examples),
                Familiarity.fit(examples, layout),
            )
            self._calibrate(fitted, held_out, classes)
        self._adopt(fitted, y)
        return self

    def _adopt(self, fitted: Fitted, y: NDArray[Any]) -> None:
        self._fitted, self._y = fitted, y
        self.n_features_in_ = width(fitted.rows)
        if hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        if isinstance(fitted.rows, Table) and fitted.rows.layout == "named":
            self.feature_names_in_ = np.array(fitted.rows.frame.columns, dtype=object)

    def _check_settings(self) -> int:
        """Returns the seed."""
        if self.learner not in ("auto", "nearest"):
            raise InputError(f"learner must be 'auto' or 'nearest', not {self.learner!r}.")
        check_device(self.device)
        if isinstance(self.random_state, int | np.integer):
            return int(self.random_state) % 2**32
        return int(check_random_state(self.random_state).randint(2**31))

    def _conform(self, X: Any) -> Rows:
        if "_fitted" not in vars(self):
            check_is_fitted(self)
        return conform(as_rows(X), self._fitted.rows, type(self).__name__)

    def _encode(self, X: Any) -> Tensor:
        rows = self._conform(X)
        return self._fitted.encode(rows)

    def _read_targets(self, y: Any, n_rows: int) -> NDArray[Any]:
        if y is None:
            raise InputError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        try:
            y = column_or_1d(_as_they_are(y), warn=True)
        except ValueError as error:
            raise InputError(str(error)) from error
        if len(y) != n_rows:
            raise InputError(f"X has {n_rows} rows but y has {len(y)}.")
        return self._check_targets(y.copy())

    def _check_targets(self, y: NDArray[Any]) -> NDArray[Any]:
        raise NotImplementedError

    def _join_targets(self, old: NDArray[Any], new: NDArray[Any]) -> NDArray[Any]:
        return np.concatenate([old, new])

    def _index_targets(self, y: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any] | None]:
        """What the learner is to predict, and the classes if there are any."""
        return y, None

    def _encode_names(
        self, classes: NDArray[Any] | None, featurizer: Featurizer, embedder: Embedder
    ) -> Tensor | None:
        return None

    def _calibrate(self, fitted: Fitted, held_out: Tensor, classes: NDArray[Any] | None) -> None:
        raise NotImplementedError


def _as_they_are(y: Any) -> Any:
    """NumPy would spell a NaN among strings "nan", and turn nullable integers into floats."""
    cells = y.to_list() if hasattr(y, "to_list") else y
    if isinstance(cells, list | tuple) and len({type(cell) for cell in cells}) > 1:
        return np.array(cells, dtype=object)
    return cells


def check_device(device: str) -> None:
    try:
        torch.zeros(1, dtype=torch.float64, device=device).item()
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        reason = str(error).partition("\n")[0][:100]
        raise InputError(f"The device {device!r} cannot be used ({reason}). Use 'cpu'.") from error


def to_numpy(tensor: Tensor) -> NDArray[Any]:
    return tensor.cpu().numpy()
