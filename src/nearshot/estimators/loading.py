"""`nearshot.load`."""

from os import PathLike
from pathlib import Path

from nearshot.estimators.classifier import InContextClassifier
from nearshot.estimators.regressor import InContextRegressor
from nearshot.model.pretrained import PretrainedLearner
from nearshot.model.saving import load_saved


def load(
    path: str | PathLike[str], *, encoder: str = "auto", device: str = "cpu"
) -> InContextClassifier | InContextRegressor | PretrainedLearner:
    """Open a saved model or pretrained learner. Nothing in the file can make it run code.

    `encoder` points at a copy of the model's encoder, for a machine where it lies elsewhere.
    """
    fitted = load_saved(Path(path), str(encoder), device)
    if isinstance(fitted, PretrainedLearner):
        return fitted
    choices = fitted.choices
    model = (
        InContextRegressor()
        if fitted.classes is None
        else InContextClassifier(class_names=choices.class_names)
    )
    model.set_params(
        learner=choices.learner,
        encoder=choices.encoder,
        keep=list(choices.keep) or None,
        device=device,
        random_state=choices.seed,
    )
    return model._adopt(fitted)
