"""The parts of a reproduction (`Paper`), and what its experiments work with (`Lab`)."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from matplotlib.figure import Figure

from nearshot.core.episodes import Episode
from nearshot.core.specs import catalogue_name
from nearshot.learners.learner import Learner
from nearshot.research.papers.claims import Claim
from nearshot.research.tasks.catalogue import TASKS
from nearshot.training.loop import Measure, train
from nearshot.training.plan import Plan
from nearshot.training.run import Run
from nearshot.training.task import Task, make_generator

Results = dict[str, Any]
"""The measurements of each of a paper's experiments, under its name, as plain JSON."""

LearnerFactory = Callable[[int], Learner]
"""A function that builds an untrained learner for a seed.

The training loop seeds PyTorch before each call, so most factories ignore their argument.
"""

_SEED_BLOCK = 1000
"""How many training seeds are set aside for each value of `Lab.seed`."""

_FIRST_TEST_KEY = 1000
"""The sampling key of the first seed's test prompts. Lower keys are free for other uses."""


class PaperSizes(Protocol):
    """What `Lab` needs from any paper's sizes: the settings that say how large its runs are."""

    @property
    def seeds(self) -> int:
        """Return how many random seeds each model is trained from, unless an experiment chooses."""


SizesT = TypeVar("SizesT", bound=PaperSizes)
SizesT_co = TypeVar("SizesT_co", bound=PaperSizes, covariant=True)


def make_factory(learner_class: type[Learner], task: Task, **settings: Any) -> LearnerFactory:
    """Return a function that takes a seed and builds an untrained `learner_class` for the task.

    `settings` are the fields of the learner's `Spec`, which holds its hyperparameters. The seed is
    not used, since the training loop seeds PyTorch.
    """
    return lambda seed: learner_class(learner_class.Spec(**settings), task.shape)


@dataclass(frozen=True)
class Lab(Generic[SizesT_co]):
    """What an experiment is given: its sizes, the user's options, and ways to train and sample."""

    sizes: SizesT_co
    folder: Path | None = None
    """The output folder, under which runs keep checkpoints. Without one, nothing is saved."""
    seed: int = 0
    """The user's seed, from which all training seeds and test prompts follow."""
    images: Path | None = None
    """The user's images, with a subfolder for each class, in place of scikit-learn's digits."""
    embeddings: tuple[float, ...] | None = None
    """The user's class embeddings for the bumps task, row after row, in place of a random draw."""
    language_models: tuple[str, ...] = ()
    """The language models that the user named, in place of the defaults."""

    def list_seeds(self, count: int) -> tuple[int, ...]:
        """Return `count` consecutive training seeds, starting at 1,000 times the user's seed."""
        first = _SEED_BLOCK * self.seed
        return tuple(range(first, first + count))

    def train(
        self,
        name: str,
        build: LearnerFactory,
        task: Task,
        *,
        measure: Measure | None = None,
        seeds: tuple[int, ...] | None = None,
        **plan_settings: Any,
    ) -> Run:
        """Train one learner for each seed on the task, resuming any saved run of the same name.

        Parameters
        ----------
        name
            The run's subfolder of `runs/`, if the lab has a folder.
        build
            Builds the untrained learner for a seed.
        task
            The source of training prompts.
        measure
            Gives the metrics to record for a learner, at intervals during training.
        seeds
            The seeds to train. By default there are `self.sizes.seeds` of them.
        **plan_settings
            The other fields of the training `Plan`.
        """
        run_folder = self.folder / "runs" / name if self.folder else None
        if not seeds:
            seeds = self.list_seeds(self.sizes.seeds)
        return train(
            build,
            task,
            Plan(**plan_settings, seeds=seeds),
            task_name=catalogue_name(task, TASKS),
            measure=measure,
            folder=run_folder,
        )

    def sample_prompts(
        self, task: Task, *, n_prompts: int, n_context: int, n_query: int = 1, key: int = 0
    ) -> Episode:
        """Sample a batch of prompts that no run has trained on.

        Each has `n_context` examples and `n_query` queries. The same arguments always give the
        same prompts, and another `key` gives independent ones.
        """
        generator = make_generator(self.seed, key, n_context, n_prompts)
        return task.sample(n_prompts, n_context, n_query, generator=generator)

    def sample_test_sets(
        self,
        task: Task,
        *,
        n_prompts: int,
        n_context: int,
        n_query: int = 1,
        n_seeds: int | None = None,
    ) -> list[Episode]:
        """Sample an independent batch of `n_prompts` test prompts for each seed.

        Return a list with one batch for each seed. Each prompt has `n_context` examples and
        `n_query` queries. Since seeds do not share prompts, a confidence interval over seeds covers
        the draw of the prompts too. `n_seeds` defaults to `self.sizes.seeds`.
        """
        if not n_seeds:
            n_seeds = self.sizes.seeds
        return [
            self.sample_prompts(
                task, n_prompts=n_prompts, n_context=n_context, n_query=n_query, key=key
            )
            for key in range(_FIRST_TEST_KEY, _FIRST_TEST_KEY + n_seeds)
        ]


@dataclass(frozen=True)
class Scale(Generic[SizesT]):
    """One size at which a paper can be reproduced, such as "quick" or "full"."""

    sizes: SizesT
    differences: str
    """How a run at this scale differs from the paper's, in words for the report."""
    too_small_for: frozenset[str] = field(default_factory=frozenset)
    """The IDs of the claims that a run of this size can confirm but not refute."""


class PaperFigure(NamedTuple):
    """One figure of a reproduction's report."""

    name: str
    """The name of the figure's PNG and PDF files, without the suffix."""
    draw: Callable[[Results], Figure | None]
    """The function that draws it. This gives None if the experiment was left out."""
    caption: str


@dataclass(frozen=True)
class Paper(Generic[SizesT]):
    """Everything needed to reproduce one paper: what to run, what to check, and what to draw."""

    title: str
    source: str
    """The citation that the report shows."""
    scales: Mapping[str, Scale[SizesT]]
    """The sizes at which it can run, by the value of `--scale`."""
    experiments: Mapping[str, Callable[[Lab[SizesT]], object]]
    """The experiments, in the order in which they run, by the name of their saved results."""
    claims: Sequence[Callable[[Results], Claim]]
    """The functions that each check one claim, in the order of the report."""
    figures: Sequence[PaperFigure]
