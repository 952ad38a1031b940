"""What the open questions share."""

from collections.abc import Callable
from typing import Any, NamedTuple

from matplotlib.figure import Figure

from nearshot.core.specs import Settings
from nearshot.learners.learner import Learner
from nearshot.research.papers.claims import Claim
from nearshot.research.papers.paper import Lab, Results
from nearshot.training.loop import Measure
from nearshot.training.run import Run
from nearshot.training.task import Task


class Sizes(Settings):
    seeds: int = 6
    effort: float = 1.0
    """A factor on every run's number of steps."""
    test_prompts: int = 64
    language_models: tuple[str, ...] = (
        "openai-community/gpt2",
        "HuggingFaceTB/SmolLM2-135M-Instruct",
    )
    image_classes: int = 15
    vote_layers: tuple[int, ...] = (2, 4)
    vote_steps: int = 4000
    pools: tuple[int, ...] = (2, 8, 32, 128, 512)
    """Numbers of distinct pretraining tasks."""


class Question(NamedTuple):
    experiment: Callable[[Lab], Any]
    answer: Callable[[Results], Claim]
    figure: Callable[[Results], Figure | None]


def fit(
    lab: Lab,
    name: str,
    build: Callable[[int], Learner],
    task: Task,
    steps: int,
    measure: Measure | None = None,
    /,
    **plan: Any,
) -> Run:
    usual = {"batch": 32, "n_query": 16, "schedule": "cosine", "clip": 1, "reports": 10}
    return lab.train(
        name, build, task, measure, steps=max(1, round(steps * lab.sizes.effort)), **usual | plan
    )
