"""What nearshot raises and what it warns about."""

import importlib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType

_NO_MEMORY = re.compile("allocate memory|not enough memory|out of memory|bad.alloc", re.IGNORECASE)


class NearshotError(Exception):
    """Something the user can put right. The message names the cause and the remedy.

    Its arguments are pieces of text, and options that each caller spells in its own way.
    """

    def __str__(self) -> str:
        return "".join(map(str, self.args))


class InputError(NearshotError, ValueError):
    """Data or settings that cannot be used as given."""


class OutOfMemoryError(NearshotError, MemoryError):
    pass


class NearshotNotice(UserWarning):
    """Something was decided on the user's behalf, and they should know."""

    notice: object


@contextmanager
def enough_memory() -> Iterator[None]:
    """PyTorch and ONNX Runtime report a failed allocation only in the words of an error."""
    try:
        yield
    except NearshotError:
        raise
    except Exception as error:
        if not (isinstance(error, MemoryError) or _NO_MEMORY.search(str(error))):
            raise
        raise OutOfMemoryError(
            "Out of memory. Close other programs, or use fewer examples, columns or rows at a time."
        ) from error


def import_extra(module: str, *, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise NearshotError(
            f"{purpose} needs the '{extra}' extra ({module} cannot be imported). "
            f'In your copy of nearshot, run: pip install ".[{extra}]"'
        ) from error
