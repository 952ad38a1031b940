"""Registering a task or a learner, training it from Python, and loading the result."""

from collections.abc import Callable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

import polars as pl

from nearshot.errors import InputError
from nearshot.learners.learner import Learner
from nearshot.research.analysis.history import SavedRun
from nearshot.research.learners import LEARNERS
from nearshot.research.runs.run_file import jobs, read_run_file
from nearshot.research.runs.sweep import run_sweep
from nearshot.research.tasks.catalogue import TASKS
from nearshot.training.task import Task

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
