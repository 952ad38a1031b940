"""Training the one-layer model on the sphere, as both nearest-neighbour papers do."""

from collections.abc import Callable
from typing import Any

import torch

from nearshot.learners.learner import Learner
from nearshot.learners.one_layer import OneLayerAttention
from nearshot.research.papers.controls import ACCURACY, scores
from nearshot.research.papers.paper import Lab
from nearshot.research.tasks.sphere import Sphere
from nearshot.training.run import Run
from nearshot.training.scoring import accuracy, mean_square_gap, outputs, share_right

MARGIN = 0.1
_TEST_PROMPTS, _WATCHED_PROMPTS = 4000, 2000


def variant(task: Sphere, **changes: Any) -> Sphere:
    return Sphere(**task.spec.model_dump() | changes)


def layer(task: Sphere, **settings: Any) -> Callable[[int], OneLayerAttention]:
    return lambda seed: OneLayerAttention(OneLayerAttention.Spec(**settings), task.shape)


def on_family(task: Sphere, xi1: float, xi2: float) -> OneLayerAttention:
    learner = layer(task)(0)
    learner.weight.data = (
        torch.tensor([xi1] * task.shape.dim + [0.0] * task.shape.channels + [-xi2]).double().diag()
    )
    return learner


def train_layer(
    lab: Lab,
    name: str,
    build: Callable[[int], Learner],
    task: Sphere,
    n_context: int = 16,
    **plan: Any,
) -> Run:
    """Measures agreement with 1-NN on uniform and on shifted prompts, and ξ, as it goes."""
    uniform, shifted = (
        lab.episodes(source, _WATCHED_PROMPTS, n_context) for source in _sources(task).values()
    )

    def measure(learner: Learner) -> dict[str, float]:
        assert isinstance(learner, OneLayerAttention)
        xi1, xi2 = learner.xi.tolist()
        answers = outputs(learner, shifted)
        return {
            "uniform": accuracy(learner, uniform),
            "shifted": share_right(answers, shifted.query_y),
            "shifted_error": mean_square_gap(answers, shifted.query_y),
            "xi1": xi1,
            "xi2": xi2,
        }

    plan = {"optimizer": "sgd", "batch": 128, "reports": 14} | plan
    return lab.train(name, build, task, measure, n_context=n_context, **plan)


def findings(lab: Lab, run: Run, task: Sphere, seeds: slice = slice(None)) -> dict[str, Any]:
    """Each metric as (seed, step), and the final scores on each kind of prompt."""
    metrics = ("uniform", "shifted", "shifted_error", "xi1", "xi2")
    found: dict[str, Any] = {name: run.curve(name)[seeds] for name in metrics}
    learners, controls = run.learners[seeds], {"untrained": run.untrained[seeds]}
    for name, source in _sources(task).items():
        tests = lab.tests(source, _TEST_PROMPTS, run.plan.n_context, seeds=len(learners))
        found[f"final_{name}"] = scores(ACCURACY, learners, tests, controls, best=1)
    return found | {"steps": list(run.snapshots)}


def _sources(task: Sphere) -> dict[str, Sphere]:
    return {"uniform": task, "shifted": variant(task, margin=MARGIN)}
