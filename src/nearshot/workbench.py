"""What a researcher needs to add a task or a learner, and to train it. See docs/tutorial.md."""

from collections.abc import Callable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

import polars as pl

from nearshot.analysis.history import SavedRun
from nearshot.core.attention import attend
from nearshot.core.episodes import Episode
from nearshot.core.kernels import Kernel
from nearshot.errors import InputError
from nearshot.learners.catalogue import LEARNERS
from nearshot.learners.learner import Learner
from nearshot.tasks.catalogue import TASKS
from nearshot.tasks.task import Task
from nearshot.training.run_file import jobs, read_run_file
from nearshot.training.sweep import run_sweep

__all__ = ["Episode", "Kernel", "Learner", "Task", "attend", "load_run", "register", "train"]
_Kind = TypeVar("_Kind", bound=type[Learner] | type[Task])


def register(name: str) -> Callable[[_Kind], _Kind]:
    """A class decorator that gives a learner or a task its name in run files."""

    def add(kind: _Kind) -> _Kind:
        if not (isinstance(kind, type) and issubclass(kind, Learner | Task)):
            raise InputError("Only a subclass of Learner or Task can be registered.")
        catalogue: dict[str, Any] = LEARNERS if issubclass(kind, Learner) else TASKS
        if name in catalogue and catalogue[name].__module__.startswith("nearshot."):
            raise InputError(f"The name {name!r} is one of nearshot's own. Choose another.")
        catalogue[name] = kind
        return kind

    return add


def train(
    run: str | PathLike[str] | Mapping[str, Any], output: str | PathLike[str]
) -> pl.DataFrame:
    """What `nearshot train` does, from a run file or a dictionary like one. Returns the results."""
    return run_sweep(
        jobs(run if isinstance(run, Mapping) else read_run_file(Path(run))), Path(output)
    )


def load_run(folder: str | PathLike[str], seed: int | None = None) -> Learner:
    """The trained learner of one seed of a run; by default, its first."""
    return SavedRun.open(Path(folder), seed).learner()
