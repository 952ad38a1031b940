"""Running the reader of a binary format in a child process.

On a corrupt file, libraries written in Rust print panics, or ask for terabytes and abort, and those
in C may crash. None of that can be caught in the process that called them.

The child runs this module as a script. The two sides exchange pickles over the child's standard
input and output. The parent sends `(reader, request)`. The child replies with `("item", item)` for
each item that the reader yields, and then with `("end", problem)`, where the problem is None, a
`NearshotError`, or a short description of any other failure. It then waits for another request.
"""

import atexit
import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from typing import Any, BinaryIO, TypeVar

from nearshot.errors import NearshotError, translate_memory_errors

Item = TypeVar("Item")
Request = TypeVar("Request")

_ITEM = "item"
_END = "end"
_STDOUT_DESCRIPTOR = 1
_STDERR_DESCRIPTOR = 2
_MAX_PROBLEM_LENGTH = 100


class ReaderFailedError(Exception):
    """A reader crashed, or raised an error that is not nearshot's own. The message says how."""


class _ReaderProcess:
    """A child process that runs readers on request. Making one starts it."""

    def __init__(self) -> None:
        # The child imports from where this process does, and -P keeps the working folder out.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
        )

    def submit(self, reader: Callable[[Request], Iterator[object]], request: Request) -> None:
        """Ask the child to run `reader(request)`, without waiting for its reply."""
        assert self._process.stdin is not None
        pickle.dump((reader, request), self._process.stdin)
        self._process.stdin.flush()

    def receive(self) -> tuple[str, Any]:
        """Wait for the child process's next message, and return it as a (tag, payload) pair.

        It is ("item", item) for each item that the file's reader yields, and then ("end", problem),
        where the problem is an error, a description of one, or None after success.
        """
        assert self._process.stdout is not None
        return pickle.load(self._process.stdout)

    def stop(self) -> None:
        """Kill the child, close its pipes, and wait for it to exit."""
        with suppress(OSError), self._process:
            self._process.kill()


_idle_processes: list[_ReaderProcess] = []
"""Children that have finished a request. They are used again, since starting one is slow."""
if hasattr(os, "register_at_fork"):  # A forked process must not share its parent's pipes.
    os.register_at_fork(after_in_child=_idle_processes.clear)


def run_in_child(
    reader: Callable[[Request], Iterator[Item]], request: Request
) -> Generator[Item, None, None]:
    """Run `reader(request)` in a child process, and yield the items that it yields.

    A `NearshotError` from the reader is raised again here. Any other failure, even a crash, raises
    a `ReaderFailedError`.
    """
    try:
        process = _idle_processes.pop()  # In one step, since another thread may want it too.
    except IndexError:
        process = _ReaderProcess()
    problem: NearshotError | str | None = "its reader crashed"
    has_finished = False
    try:
        with suppress(EOFError, pickle.UnpicklingError, BrokenPipeError):
            process.submit(reader, request)
            tag, payload = process.receive()
            while tag == _ITEM:
                yield payload
                tag, payload = process.receive()
            problem = payload
            has_finished = True
    finally:
        if has_finished:
            _idle_processes.append(process)
        else:
            process.stop()
    if isinstance(problem, NearshotError):
        raise problem
    if problem:
        raise ReaderFailedError(problem)


@atexit.register
def _stop_idle_processes() -> None:
    """Kill the child processes that are waiting for another request, as this program exits."""
    while _idle_processes:
        _idle_processes.pop().stop()


def _serve_requests() -> None:
    """Run the child process's loop: read files for the parent until standard input closes.

    Each request is a pickled generator function and its argument. Every item that it yields is sent
    back on standard output, and then a last message with any error.
    """
    pipe = os.fdopen(os.dup(_STDOUT_DESCRIPTOR), "wb")
    # Nothing that a library prints may come between the messages.
    os.dup2(_STDERR_DESCRIPTOR, _STDOUT_DESCRIPTOR)
    while True:
        reader, request = pickle.load(sys.stdin.buffer)
        problem: NearshotError | str | None = None
        try:
            with translate_memory_errors():
                for item in reader(request):
                    _send_to_parent(pipe, _ITEM, item)
        except NearshotError as error:
            problem = error
        except BaseException as error:  # A Rust panic is not an `Exception`.
            first_line = str(error).strip().partition("\n")[0]
            problem = first_line[:_MAX_PROBLEM_LENGTH] or type(error).__name__
        _send_to_parent(pipe, _END, problem)


def _send_to_parent(pipe: BinaryIO, tag: str, payload: object) -> None:
    """Write the message `(tag, payload)` to `pipe` as a pickle, and flush it."""
    # It is pickled whole first, so that a failure leaves no half of a message in the pipe.
    pipe.write(pickle.dumps((tag, payload)))
    pipe.flush()


if __name__ == "__main__":
    _serve_requests()
