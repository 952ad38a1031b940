"""Classes from a few labelled examples."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin
from torch import Tensor

from nearshot.core.likelihoods import simplex_codes
from nearshot.encoders.embedder import Embedder
from nearshot.encoders.featurizer import Featurizer
from nearshot.errors import InputError, notify
from nearshot.estimators.base import Explanation, InContextEstimator, to_numpy
from nearshot.estimators.calibration import Logits, default_temperature
from nearshot.estimators.class_names import phrases
from nearshot.estimators.fitted import Fitted
from nearshot.files.table import Table, is_empty
from nearshot.wording import count, listing, quote


class InContextClassifier(ClassifierMixin, InContextEstimator):
    """Classifies text, tables or images by attending to labelled examples.

    Parameters
    ----------
    learner : "auto" or "nearest"
        "auto" is functional gradient descent with settings chosen from the examples. "nearest" is
        one sharp layer of softmax attention, which gives the 1-NN label and can certify it.
    encoder : "auto", "none", a model's name or a folder
        Encodes text and images. "none" takes vectors as they are, without rescaling.
    class_names : bool
        For text, read the labels as hints, as far as the examples bear them out.
    keep : list of column names, optional
        Columns to use even though they look like IDs.
    device : str
        A PyTorch device.
    random_state : int
        Varies which examples are used together when there are too many to use at once.
    """

    def __init__(
        self,
        learner: Any = "auto",
        *,
        encoder: str = "auto",
        class_names: bool = True,
        keep: Sequence[str] | None = None,
        device: str = "cpu",
        random_state: Any = 0,
    ) -> None:
        self.learner = learner
        self.encoder = encoder
        self.class_names = class_names
        self.keep = keep
        self.device = device
        self.random_state = random_state

    def predict(self, X: Any) -> NDArray[Any]:
        """The likeliest label of each row, exactly as the examples spell it."""
        x = self._encode(X)
        return self.classes_[to_numpy(self._winners(self._fitted.output(x)))]

    def predict_proba(self, X: Any) -> NDArray[Any]:
        """Calibrated probabilities, in the order of `classes_`."""
        x = self._encode(X)
        return to_numpy(self._logits(self._fitted.output(x)).softmax(dim=-1))

    def explain(self, X: Any, target: Any = None) -> Explanation:
        """Split the centred logit of a class among the examples.

        `target` is one label, or one for each row. The default is the predicted label.
        """
        return self._explain(self._encode(X), target)

    def _explain(self, x: Tensor, target: Any = None) -> Explanation:
        output = self._fitted.output(x)
        chosen = self._winners(output) if target is None else self._indices(target, len(x))
        direction = simplex_codes(chosen.to(x.device), len(self.classes_), x.dtype)
        base, contributions = self._fitted.attribute(x, direction * self._logits.temperature)
        base = base + direction @ self._logits.bias.to(x)
        score = (direction * self._logits(output)).sum(dim=-1)
        return Explanation(to_numpy(score), to_numpy(base), to_numpy(contributions))

    def _indices(self, target: Any, n_rows: int) -> Tensor:
        places = {label: place for place, label in enumerate(self.classes_.tolist())}
        labels = [target] * n_rows if np.ndim(target) == 0 else list(target)
        if len(labels) != n_rows:
            raise InputError(f"X has {n_rows} rows but target has {len(labels)}.")
        if unknown := [label for label in labels if label not in places]:
            raise InputError(f"{quote(unknown[0])} is not one of the classes: {listing(places)}.")
        return torch.tensor([places[label] for label in labels])

    def _winners(self, output: Tensor) -> Tensor:
        """Ties, to within rounding, go by the examples' content and not by a label's spelling."""
        logits = self._logits(output)
        rounding = 1e-4 * self._logits.temperature if self._fitted.is_nearest else 1e-9
        behind = logits < logits.amax(dim=-1, keepdim=True) - rounding
        return (self._tie_order + len(self.classes_) * behind).argmin(dim=-1)

    def _check_targets(self, y: NDArray[Any]) -> NDArray[Any]:
        labels = y.tolist()
        if (
            row := next((i for i, label in enumerate(labels) if is_empty(label)), None)
        ) is not None:
            raise InputError(f"y is empty or NaN in row {row}. Pass only the labelled rows to fit.")
        if all(isinstance(label, str) for label in labels):
            return y
        if any(isinstance(label, str) for label in labels) or np.array(labels).dtype.kind == "O":
            raise InputError("Unknown label type: labels must be all text or all whole numbers.")
        y = np.array(labels) if y.dtype.kind == "O" else y
        if y.dtype.kind == "f" and not (np.isfinite(y).all() and (y == y.round()).all()):
            raise InputError(
                "Unknown label type: y is continuous or infinite. Use InContextRegressor."
            )
        return y

    def _join_targets(self, old: NDArray[Any], new: NDArray[Any]) -> NDArray[Any]:
        if isinstance(old[0], str) != isinstance(new[0], str):
            raise InputError("Unknown label type: labels must be all text or all whole numbers.")
        return np.concatenate([old, new])

    def _index_targets(self, y: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
        classes, target = np.unique(y, return_inverse=True)
        if len(classes) < 2:
            raise InputError(
                f"The examples hold only one class, {quote(classes[0])}. Label rows of another."
            )
        return target, classes

    def _encode_names(
        self, classes: NDArray[Any] | None, featurizer: Featurizer, embedder: Embedder
    ) -> Tensor | None:
        if not (self.class_names and featurizer.layout.openings and classes is not None):
            return None
        if (names := phrases(classes.tolist())) is None:
            return None
        return torch.as_tensor(featurizer.transform_names(names, embedder), device=self.device)

    def _calibrate(self, fitted: Fitted, held_out: Tensor, classes: NDArray[Any] | None) -> None:
        assert classes is not None
        examples, first = fitted.examples, slice(len(held_out))
        usable = examples.can_hold_out[first]
        if not usable.any():
            notify(
                "With one example in each class none can be held out, so accuracy cannot be "
                "estimated, and confidence and familiarity use defaults."
            )
        _report_conflicts(fitted)
        frequencies = (
            None if fitted.is_nearest else examples.target.bincount().double() / len(examples)
        )
        is_smooth = bool(fitted.featurizer.layout.embeddings) and not fitted.is_nearest
        default = default_temperature(len(classes), embeddings=is_smooth)
        if fitted.is_nearest and not usable.any():
            default = math.log(len(classes) + 1)
        labels = examples.target[first]
        self._logits, _ = Logits.fit(held_out[usable], labels[usable], frequencies, default)
        self.classes_ = classes

    def _adopt(self, fitted: Fitted, y: NDArray[Any]) -> None:
        super()._adopt(fitted, y)
        self._tie_order = fitted.examples.class_ranks()


def _report_conflicts(fitted: Fitted) -> None:
    examples = fitted.examples
    clashes = ((examples.group.diff() == 0) & (examples.target.diff() != 0)).nonzero()[:, 0]
    if not len(clashes):
        return
    pairs = torch.stack([examples.rows[clashes], examples.rows[clashes + 1]], dim=1).sort().values
    one, other = min(pairs.tolist())
    where = f"rows {one} and {other}"
    if isinstance(fitted.rows, Table) and fitted.rows.lines is not None:
        where = f"lines {fitted.rows.lines[one]} and {fitted.rows.lines[other]}"
    notify(
        f"Conflicting labels: {count(len(examples.group[clashes].unique()), 'example')} repeated "
        f"with different labels, first in {where}. The labels share the probability."
    )
