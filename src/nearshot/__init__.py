"""Attention as the learning algorithm: predictions from a few labelled examples."""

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

# Loaded on first use, so that `nearshot --help` does not wait for PyTorch.
_HOMES = {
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
    if name not in _HOMES:
        raise AttributeError(f"module 'nearshot' has no attribute {name!r}")
    return getattr(import_module(f"nearshot.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
