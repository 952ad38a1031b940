"""What can be computed about a learner without training it."""

from importlib import import_module
from typing import Any

__all__ = ["population_loss"]


def __getattr__(name: str) -> Any:
    # On first use, since it needs SciPy, which the rest of this package may not.
    if name not in __all__:
        raise AttributeError(f"module 'nearshot.analysis' has no attribute {name!r}")
    return getattr(import_module("nearshot.analysis.population"), name)
