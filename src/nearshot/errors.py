"""The exceptions that nearshot raises, and the warning that it gives."""

import importlib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType

_OUT_OF_MEMORY_MESSAGE = re.compile(
    "allocate memory|not enough memory|out of memory|bad.alloc", re.IGNORECASE
)


class NearshotError(Exception):
    """The base class of every error that the user can put right.

    The message names the cause and the remedy. An error in the data or the settings is also a
    `ValueError`, and running out of memory is also a `MemoryError`.

    Parameters
    ----------
    *args : str or Option
        The pieces of the message, which are joined with nothing between them. An `Option` names a
        setting, which reads as a keyword argument in Python and as a flag on the command line.

    See Also
    --------
    NearshotNotice : The warning for a decision that does not stop the work.

    Examples
    --------
    >>> from nearshot import NearshotError, load
    >>> try:
    ...     load("missing.nearshot")
    ... except NearshotError as error:
    ...     print(error)
    missing.nearshot cannot be read: No such file or directory.
    """

    def __str__(self) -> str:
        """Join the message's pieces, writing any setting that it suggests as `name=value`.

        Returns
        -------
        str
            The whole message.
        """
        return "".join(map(str, self.args))


class InputError(NearshotError, ValueError):
    """An error for data or settings that cannot be used as given."""


class OutOfMemoryError(NearshotError, MemoryError):
    """An error for a failed allocation, whichever library attempted it."""


class NearshotNotice(UserWarning):
    """A warning that nearshot has decided something on the user's behalf.

    It may say, for instance, that a column was left out because it looks like an ID. The work goes
    on. The warning is given in the thread that made the call, and the `warnings` module can hide
    it or turn it into an error.

    Parameters
    ----------
    *args : str
        The message, as for any warning.

    Attributes
    ----------
    notice : Notice
        The decision as a frozen dataclass, whose fields hold the facts that the message states.

    See Also
    --------
    NearshotError : The exception for a problem that stops the work.

    Examples
    --------
    >>> import warnings
    >>> from nearshot import NearshotNotice
    >>> warnings.simplefilter("ignore", NearshotNotice)
    """

    notice: object  # `Notice` is defined in a higher layer, which this module may not import.


@contextmanager
def translate_memory_errors() -> Iterator[None]:
    """Turn any failed allocation inside the `with` block into an `OutOfMemoryError`.

    PyTorch and ONNX Runtime do not raise `MemoryError`, so their failures are recognised by the
    words of the message. Other exceptions pass through unchanged.
    """
    try:
        yield
    except NearshotError:
        raise
    except Exception as error:
        if not (isinstance(error, MemoryError) or _OUT_OF_MEMORY_MESSAGE.search(str(error))):
            raise
        raise OutOfMemoryError(
            "Out of memory. Close other programs, or use fewer examples, columns or rows at a time."
        ) from error


def import_extra(module: str, *, extra: str, purpose: str) -> ModuleType:
    """Import and return an optional dependency, or raise an error that says how to install it.

    `extra` is the pip extra that provides `module`. `purpose` is what needs the module, such as
    "A cluster", and is the subject of the error's first sentence.
    """
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise NearshotError(
            f"{purpose} needs the '{extra}' extra ({module} cannot be imported). "
            f'In your copy of nearshot, run: pip install ".[{extra}]"'
        ) from error
