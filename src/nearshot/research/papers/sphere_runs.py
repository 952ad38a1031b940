"""Training the one-layer model on the sphere task, as both nearest-neighbour papers do.

A query's target is the label of its nearest example, so accuracy is agreement with 1-NN. It is
measured on two kinds of prompt. In a *uniform* prompt, as in training, the examples and the query
are uniform on the sphere. In a *shifted* prompt, the query lies on an example and no other is near.

The papers analyse the *diagonal family* of attention matrices, W = diag(ξ₁I, 0, −ξ₂). ξ₁ sharpens
the attention to near examples, and ξ₂ suppresses the query's attention to itself.
"""

from collections.abc import Callable
from typing import Any

import torch

from nearshot.learners.learner import Learner
from nearshot.learners.one_layer import OneLayerAttention
from nearshot.research.papers.controls import ACCURACY, score_learners
from nearshot.research.papers.paper import Lab, LearnerFactory, PaperSizes
from nearshot.research.tasks.sphere import Sphere
from nearshot.training.run import Run
from nearshot.training.scoring import (
    class_agreement,
    compute_outputs,
    evaluate_accuracy,
    mean_squared_distance,
)

SHIFT_MARGIN = 0.1
"""δ: the squared distance from a shifted prompt's query within which no other example lies."""

_TEST_PROMPTS = 4000
"""How many prompts of each kind give a seed's final score."""

_MONITORING_PROMPTS = 2000
"""How many prompts of each kind are scored at intervals during training."""

_MONITORED_METRICS = ("uniform", "shifted", "shifted_error", "xi1", "xi2")
_DEFAULT_PLAN = {"optimizer": "sgd", "batch": 128, "reports": 14}


def vary_task(task: Sphere, **changes: Any) -> Sphere:
    """Return a sphere task like `task`, but with the settings in `changes`."""
    settings = task.spec.model_dump() | changes
    return Sphere(**settings)


def make_layer_factory(task: Sphere, **settings: Any) -> Callable[[int], OneLayerAttention]:
    """Return a function that builds a one-layer model for the task, with `settings` as its spec."""
    return lambda seed: OneLayerAttention(OneLayerAttention.Spec(**settings), task.shape)


def build_diagonal_layer(task: Sphere, xi1: float, xi2: float) -> OneLayerAttention:
    """Build the one-layer model for the task whose attention matrix is diag(ξ₁I, 0, −ξ₂)."""
    learner = OneLayerAttention(OneLayerAttention.Spec(), task.shape)
    diagonal = [xi1] * task.shape.dim + [0.0] * task.shape.channels + [-xi2]
    learner.weight.data = torch.tensor(diagonal).double().diag()
    return learner


def train_layer(
    lab: Lab[PaperSizes],
    name: str,
    build: LearnerFactory,
    task: Sphere,
    *,
    n_context: int = 16,
    **plan_settings: Any,
) -> Run:
    """Train one-layer models on the sphere task, recording agreement with 1-NN and ξ as they go.

    The run is saved under `name`. It uses plain SGD on batches of 128, unless `plan_settings`,
    which are fields of the training `Plan`, say otherwise.
    """
    uniform = lab.sample_prompts(task, n_prompts=_MONITORING_PROMPTS, n_context=n_context)
    shifted = lab.sample_prompts(
        make_shifted_task(task), n_prompts=_MONITORING_PROMPTS, n_context=n_context
    )

    def measure(learner: Learner) -> dict[str, float]:
        """Return the accuracy on each kind of prompt, the shifted squared error, ξ₁ and ξ₂."""
        assert isinstance(learner, OneLayerAttention)
        xi1, xi2 = learner.xi.tolist()
        shifted_outputs = compute_outputs(learner, shifted)
        return {
            "uniform": evaluate_accuracy(learner, uniform),
            "shifted": class_agreement(shifted_outputs, shifted.query_y),
            "shifted_error": mean_squared_distance(shifted_outputs, shifted.query_y),
            "xi1": xi1,
            "xi2": xi2,
        }

    plan: dict[str, Any] = _DEFAULT_PLAN | plan_settings
    return lab.train(name, build, task, measure=measure, n_context=n_context, **plan)


def summarise_run(
    lab: Lab[PaperSizes], run: Run, task: Sphere, *, seed_slice: slice = slice(None)
) -> dict[str, Any]:
    """Return the training curves and the final scores of a run from `train_layer`, as JSON.

    Each metric that was recorded is under its own name as (seed, step), and those steps are under
    "steps". The `Scores` on each kind of prompt are under "final_uniform" and "final_shifted".
    `seed_slice` selects the seeds to include, by position.
    """
    summary: dict[str, Any] = {
        name: run.metric_curves(name)[seed_slice] for name in _MONITORED_METRICS
    }
    learners = run.learners[seed_slice]
    controls = {"untrained": run.untrained_learners[seed_slice]}
    for prompt_kind, test_task in (("uniform", task), ("shifted", make_shifted_task(task))):
        test_sets = lab.sample_test_sets(
            test_task, n_prompts=_TEST_PROMPTS, n_context=run.plan.n_context, n_seeds=len(learners)
        )
        scores = score_learners(ACCURACY, learners, test_sets, controls, best=1)
        summary[f"final_{prompt_kind}"] = scores
    summary["steps"] = list(run.snapshots)
    return summary


def make_shifted_task(task: Sphere) -> Sphere:
    """Return the same task with shifted prompts: the query is on an example, far from the rest."""
    return vary_task(task, margin=SHIFT_MARGIN)
