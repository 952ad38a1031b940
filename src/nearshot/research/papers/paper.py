"""What a reproduction is made of, and what its experiments are given."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from nearshot.core.episodes import Episode
from nearshot.core.specs import name_of
from nearshot.learners.learner import Learner
from nearshot.research.papers.claims import Claim
from nearshot.research.tasks.catalogue import TASKS
from nearshot.training.loop import Measure, train
from nearshot.training.plan import Plan
from nearshot.training.run import Run
from nearshot.training.task import Task, seeded

Results = dict[str, Any]
"""Each experiment's measurements, under its name, as plain JSON."""


def builder(kind: type[Learner], task: Task, **settings: Any) -> Callable[[int], Learner]:
    return lambda seed: kind(kind.Spec(**settings), task.shape)


@dataclass(frozen=True)
class Lab:
    sizes: Any
    folder: Path | None = None
    seed: int = 0
    images: Path | None = None
    embeddings: tuple[float, ...] | None = None
    """Of the bumps task's classes, row after row."""
    language_models: tuple[str, ...] = ()

    def seeds(self, count: int) -> tuple[int, ...]:
        return tuple(range(1000 * self.seed, 1000 * self.seed + count))

    def train(
        self,
        name: str,
        build: Callable[[int], Learner],
        task: Task,
        measure: Measure | None = None,
        **plan: Any,
    ) -> Run:
        folder = self.folder / "runs" / name if self.folder else None
        seeds = plan.pop("seeds", None) or self.seeds(self.sizes.seeds)
        return train(
            build,
            task,
            Plan(**plan, seeds=seeds),
            task_name=name_of(task, TASKS),
            measure=measure,
            folder=folder,
        )

    def episodes(
        self, task: Task, count: int, n_context: int, n_query: int = 1, *, key: int = 0
    ) -> Episode:
        """Prompts that no run has trained on. Another key gives others."""
        return task.sample(
            count, n_context, n_query, generator=seeded(self.seed, key, n_context, count)
        )

    def tests(
        self, task: Task, count: int, n_context: int, n_query: int = 1, seeds: int | None = None
    ) -> list[Episode]:
        """Other prompts for each seed, so that an interval over seeds covers their draw too."""
        keys = range(1000, 1000 + (seeds or self.sizes.seeds))
        return [self.episodes(task, count, n_context, n_query, key=key) for key in keys]


@dataclass(frozen=True)
class Scale:
    sizes: Any
    shrunk: str
    """How it differs from the paper."""
    too_small_for: frozenset[str] = field(default_factory=frozenset)
    """Claims that a run of this size can confirm but not refute."""


@dataclass(frozen=True)
class Paper:
    title: str
    source: str
    scales: Mapping[str, Scale]
    experiments: Sequence[Callable[[Lab], Any]]
    claims: Sequence[Callable[[Results], Claim]]
    figures: Sequence[Callable[[Results], Figure | None]]
    """Each one's docstring is its caption. It gives None if its experiment was left out."""
