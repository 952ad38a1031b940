"""What nearshot raises and what it warns about."""

import importlib
from types import ModuleType


class NearshotError(Exception):
    """Something the user can put right. The message names the cause and the remedy.

    Its arguments are pieces of text, and options that each caller spells in its own way.
    """

    def __str__(self) -> str:
        return "".join(map(str, self.args))


class InputError(NearshotError, ValueError):
    """Data or settings that cannot be used as given."""


class NearshotNotice(UserWarning):
    """Something was decided on the user's behalf, and they should know."""

    notice: object


def import_extra(module: str, *, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise NearshotError(
            f"{purpose} needs the '{extra}' extra ({module} cannot be imported). "
            f'In your copy of nearshot, run: pip install ".[{extra}]"'
        ) from error
