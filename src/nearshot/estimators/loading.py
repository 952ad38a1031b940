"""`nearshot.load`."""

from os import PathLike
from pathlib import Path

from nearshot.estimators.classifier import InContextClassifier
from nearshot.estimators.regressor import InContextRegressor
from nearshot.model.pretrained import PretrainedLearner
from nearshot.model.saving import load_saved

_ESTIMATORS: dict[type, type[InContextClassifier | InContextRegressor]] = {
    estimator.kind: estimator for estimator in (InContextClassifier, InContextRegressor)
}


def load(
    path: str | PathLike[str], *, encoder: str = "auto", device: str = "cpu"
) -> InContextClassifier | InContextRegressor | PretrainedLearner:
    """Open a saved model or pretrained learner. Nothing in the file can make it run code.

    `encoder` points at a copy of the model's encoder, for a machine where it lies elsewhere.
    """
    saved = load_saved(Path(path), str(encoder), device)
    if isinstance(saved, PretrainedLearner):
        return saved
    return _ESTIMATORS[saved.options.kind].of(saved)
