"""Predictions from a few labelled examples, with attention as the learning algorithm.

InContextClassifier, InContextRegressor
    scikit-learn estimators for text, tables and images. Start with these.
load
    Open a model or a pretrained learner that was saved.
Labelling
    Label a few rows, and get them all labelled at a promised accuracy.
pretrain
    Train a learner on your own related tasks.
identify
    Find which classical algorithm a trained model runs.
NearshotError, NearshotNotice
    The exception for a problem that you can put right, and the warning for a decision made for you.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nearshot.errors import NearshotError, NearshotNotice
    from nearshot.estimators.classifier import InContextClassifier
    from nearshot.estimators.labelling import Labelling
    from nearshot.estimators.loading import load
    from nearshot.estimators.regressor import InContextRegressor
    from nearshot.pretraining.pretrain import pretrain
    from nearshot.research.analysis.identification import identify

# ONNX Runtime and the Hugging Face downloaders report usage to their makers, unless these are set
# before they are imported. Worker processes inherit them.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

__version__ = "0.1.0"
__all__ = [
    "InContextClassifier",
    "InContextRegressor",
    "Labelling",
    "NearshotError",
    "NearshotNotice",
    "identify",
    "load",
    "pretrain",
]

# Each name is imported on first use, so that `nearshot --help` does not wait for PyTorch.
_MODULE_BY_NAME = {
    "InContextClassifier": "estimators.classifier",
    "InContextRegressor": "estimators.regressor",
    "Labelling": "estimators.labelling",
    "NearshotError": "errors",
    "NearshotNotice": "errors",
    "identify": "research.analysis.identification",
    "load": "estimators.loading",
    "pretrain": "pretraining.pretrain",
}


def __getattr__(name: str) -> Any:
    """Import and return one of the package's public classes or functions, by its name."""
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module 'nearshot' has no attribute {name!r}")
    module = import_module(f"nearshot.{_MODULE_BY_NAME[name]}")
    return getattr(module, name)


def __dir__() -> list[str]:
    """List the package's public names, including those that are not imported yet."""
    return [*__all__, "__version__"]
