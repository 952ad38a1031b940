"""Options that several commands share."""

import runpy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from cyclopts import Parameter

from nearshot.errors import InputError

OUTPUT = Parameter(name=["--output", "-o"])


@contextmanager
def spread_over(cluster: str | None) -> Iterator[Any]:
    """A function like `map`: Python's own, unless a cluster was asked for."""
    if cluster is None:
        yield map
        return
    from nearshot.cluster import connect

    with connect(cluster) as workers:
        yield workers.map


def import_plugins(paths: Sequence[Path]) -> None:
    """Only a flag can bring in code. No run file or saved file can."""
    for path in paths:
        if not path.is_file():
            raise InputError(f"The plugin {path} does not exist.")
        runpy.run_path(str(path), run_name=path.stem)
