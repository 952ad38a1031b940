"""`nearshot.load`, which opens a saved model as the estimator that suits it."""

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
"""The class for each value of `TargetKind.estimator`."""


def load(
    path: str | PathLike[str], *, encoder: str | Sequence[str] = "auto", device: str = "cpu"
) -> InContextClassifier | InContextRegressor | PretrainedLearner:
    """Open a saved model or pretrained learner.

    The file holds only data, so nothing in it can make this run code.

    Parameters
    ----------
    path : str or path-like
        A file from the method `save`, or from `nearshot fit` or `nearshot pretrain`.
    encoder : str or list of str, default="auto"
        The folders that hold copies of the model's encoders, on a machine where they lie elsewhere
        or cannot be downloaded. "auto" finds them by the names in the file.
    device : str, default="cpu"
        The PyTorch device for the model to compute on, whichever it was fitted on.

    Returns
    -------
    InContextClassifier, InContextRegressor or PretrainedLearner
        A fitted estimator, which predicts just as the saved one did. For a file from pretraining,
        it is a learner to pass to an estimator as `learner`.

    Raises
    ------
    NearshotError
        If the file cannot be read, is damaged, or holds neither a model nor a learner.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from nearshot import InContextClassifier, load
    >>> X, y = load_iris(return_X_y=True)
    >>> InContextClassifier().fit(X[::5], y[::5]).save("iris.nearshot")
    >>> load("iris.nearshot").predict(X[[1, 51, 101]])
    array([0, 1, 2])
    """
    saved = load_saved(Path(path), parse_encoder_names(encoder), device)
    if isinstance(saved, PretrainedLearner):
        return saved
    estimator_class = _ESTIMATORS[saved.options.kind.estimator]
    return estimator_class.from_model(saved)
