"""`nearshot.load`."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from nearshot.encoders.presets import parse_encoder_names
from nearshot.estimators.classifier import InContextClassifier
from nearshot.estimators.regressor import InContextRegressor
from nearshot.model.pretrained import PretrainedLearner
from nearshot.model.saving import load_saved

_ESTIMATORS: dict[str, type[InContextClassifier | InContextRegressor]] = {
    "classifier": InContextClassifier,
    "regressor": InContextRegressor,
}


def load(
    path: str | PathLike[str], *, encoder: str | Sequence[str] = "auto", device: str = "cpu"
) -> InContextClassifier | InContextRegressor | PretrainedLearner:
    """Open a saved model or pretrained learner. Nothing in the file can make it run code.

    `encoder` points at copies of the model's encoders, for a machine where they lie elsewhere.
    """
    saved = load_saved(Path(path), parse_encoder_names(encoder), device)
    if isinstance(saved, PretrainedLearner):
        return saved
    return _ESTIMATORS[saved.options.kind.estimator].of(saved)
