"""Running the reader of a table's binary format in a child process, where it may safely crash."""

from collections.abc import Callable, Generator, Iterator
from typing import TypeVar

from nearshot.data.child_process import ReaderFailedError, run_in_child
from nearshot.errors import InputError
from nearshot.files.format import Request

Item = TypeVar("Item")


def run_isolated(
    reader: Callable[[Request], Iterator[Item]], request: Request, format_name: str
) -> Generator[Item, None, None]:
    """Run `reader(request)` in a child process, and yield the items that it yields.

    A `NearshotError` from the reader is raised again here. Any other failure, even a crash, is
    blamed on the file, in an `InputError` which says that it is not a readable `format_name`.
    """
    try:
        # This process may have changed its working folder since the child started.
        yield from run_in_child(reader, request._replace(path=request.path.absolute()))
    except ReaderFailedError as error:
        raise InputError(
            f"{request.source} is not a readable {format_name} ({error}). Save it again."
        ) from None
