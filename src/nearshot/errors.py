"""What nearshot raises and what it warns about."""

import importlib
import warnings
from types import ModuleType


class NearshotError(Exception):
    """Something the user can put right. The message names the cause and the remedy."""


class InputError(NearshotError, ValueError):
    """Data or settings that cannot be used as given."""


class NearshotNotice(UserWarning):
    """Something was decided on the user's behalf, and they should know."""


def notify(message: str) -> None:
    warnings.warn(message, NearshotNotice, stacklevel=3)


def import_extra(module: str, *, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise NearshotError(
            f"{purpose} needs the '{extra}' extra ({module} cannot be imported). "
            f'In your copy of nearshot, run: pip install ".[{extra}]"'
        ) from error
