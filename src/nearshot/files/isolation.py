"""Running the reader of a binary format in a process of its own.

On a corrupt file, libraries written in Rust print panics, or ask for terabytes and abort. Neither
can be caught in the process that called them.
"""

import atexit
import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from typing import Any, TypeVar

from nearshot.errors import InputError, NearshotError, enough_memory
from nearshot.files.format import Request

Item = TypeVar("Item")
_idle: list[Any] = []


def isolated(
    reader: Callable[[Request], Iterator[Item]], request: Request, kind: str
) -> Generator[Item, None, None]:
    """What `reader(request)` yields. Whatever else becomes of it is the file's fault."""
    helper, tag, value = _idle.pop() if _idle else _start(), "", "its reader crashed"
    try:
        with suppress(EOFError, pickle.UnpicklingError, BrokenPipeError):
            pickle.dump((reader, request._replace(path=request.path.absolute())), helper.stdin)
            helper.stdin.flush()
            while (message := pickle.load(helper.stdout))[0] == "item":
                yield message[1]
            tag, value = message
    finally:
        (_idle.append if tag else _stop)(helper)
    if isinstance(value, NearshotError):
        raise value
    if value:
        raise InputError(f"{request.source} is not a readable {kind} ({value}). Save it again.")


def _start() -> Any:
    return subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
    )


def _stop(helper: Any) -> None:
    with suppress(OSError), helper:
        helper.kill()


@atexit.register
def _stop_idle() -> None:
    while _idle:
        _stop(_idle.pop())


def _serve() -> None:
    """Until its input is closed."""
    pipe = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Nothing that a library prints may come between the messages.
    while True:
        reader, request = pickle.load(sys.stdin.buffer)
        problem: object = None
        try:
            with enough_memory():
                for item in reader(request):
                    pipe.write(pickle.dumps(("item", item)))
                    pipe.flush()
        except NearshotError as error:
            problem = error
        except BaseException as error:  # A panic is no Exception.
            problem = str(error).strip().partition("\n")[0][:100] or type(error).__name__
        pipe.write(pickle.dumps(("end", problem)))
        pipe.flush()


if __name__ == "__main__":
    _serve()
