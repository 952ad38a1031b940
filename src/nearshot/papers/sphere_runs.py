"""Training the one-layer model on the sphere, as both nearest-neighbour papers do."""

from collections.abc import Callable
from typing import Any

import torch

from nearshot.learners.learner import Learner
from nearshot.learners.one_layer import OneLayerAttention
from nearshot.papers.paper import Lab
from nearshot.tasks.sphere import Sphere
from nearshot.training.run import Run
from nearshot.training.scoring import accuracy

MARGIN = 0.1
_TEST_PROMPTS = 4000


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
    uniform = lab.episodes(task, _TEST_PROMPTS, n_context)
    shifted = lab.episodes(variant(task, margin=MARGIN), _TEST_PROMPTS, n_context)

    def measure(learner: Learner) -> dict[str, float]:
        assert isinstance(learner, OneLayerAttention)
        xi1, xi2 = learner.xi.tolist()
        agreement = {"uniform": accuracy(learner, uniform), "shifted": accuracy(learner, shifted)}
        return agreement | {"xi1": xi1, "xi2": xi2}

    plan = {"optimizer": "sgd", "batch": 128, "reports": 14} | plan
    return lab.train(name, build, task, measure, n_context=n_context, **plan)


def curves(run: Run) -> dict[str, Any]:
    """Each metric as (seed, step), and its last value for each seed."""
    found: dict[str, Any] = {name: run.curve(name) for name in ("uniform", "shifted", "xi1", "xi2")}
    found |= {f"final_{name}": [curve[-1] for curve in values] for name, values in found.items()}
    return found | {"steps": list(run.snapshots)}
