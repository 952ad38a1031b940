"""When does depth help functional gradient descent, and does training find it unaided?"""

from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import Tensor

from nearshot.core.episodes import Episode
from nearshot.learners.functional_gd import FunctionalGD
from nearshot.learners.learner import Learner
from nearshot.learners.linear_attention import LinearAttention
from nearshot.learners.token_stack import TokenStack
from nearshot.papers.beyond.sizes import Question, fit
from nearshot.papers.claims import Claim, Estimate, by_key, estimates, every, gain
from nearshot.papers.functional_gd.experiments import BUMPS, LENGTH, constrained
from nearshot.papers.paper import Lab, Results, builder
from nearshot.reports.figures import matrix_image, panels, sweep
from nearshot.tasks.functions import LinearRegression
from nearshot.tasks.gaussian_process import GaussianProcess
from nearshot.training.scoring import outputs, squared_error


def depth(lab: Lab) -> dict[str, Any]:
    """Error above the noise, and the linear approximation's drift at the same weights."""
    errors: dict[str, Any] = {}
    for noise in (0.05, 0.3, 1.0):
        task = GaussianProcess(noise=noise)
        test = lab.episodes(task, 500, 32, 8)
        for layers in (1, 2, 4):
            build = builder(FunctionalGD, task, layers=layers, step_size=2)
            name = f"depth-{noise}-{layers}"
            run = fit(lab, name, build, task, 200, n_context=32, batch=16, learning_rate=0.1)
            errors.setdefault(str(noise), {})[layers] = [
                squared_error(one, test) - noise**2 for one in run.learners
            ]

    plan = {"n_context": LENGTH, "batch": 8, "loss": "cross-entropy", "learning_rate": 0.08}
    run = fit(lab, "drift-4", constrained(BUMPS, 4), BUMPS, 200, **plan)
    test = lab.episodes(BUMPS, 100, LENGTH, 8)
    drift = {n: [_drift(one, n, test) for one in run.learners] for n in (1, 2, 3, 4)}
    return {"errors": errors, "drift": drift}


def _drift(trained: Learner, layers: int, test: Episode) -> float:
    """The total variation distance between the two models' probabilities after so many layers."""
    weights = trained.state_dict()
    weights["step_sizes"] = weights["step_sizes"][:layers]
    exact, linear = (constrained(BUMPS, layers, linearised=flag)(0) for flag in (False, True))
    exact.load_state_dict(weights)
    slope = exact.likelihood.residual_slope(BUMPS.shape.channels).detach()
    linear.load_state_dict(weights | {"residual_slope": slope})
    ours, theirs = (outputs(one, test).softmax(dim=-1) for one in (exact, linear))
    return (ours - theirs).abs().sum(dim=-1).mean().item() / 2


def depth_answer(results: Results) -> Claim:
    errors = results["depth"]["errors"]
    cuts = {noise: 1 - np.divide(found["4"], found["1"]) for noise, found in errors.items()}
    clean, *_, noisy = cuts.values()
    return Claim(
        "when-depth-helps",
        "Depth helps most when labels are clean, since more steps fit them more closely.",
        "Four layers cut more of one layer's error at the least noise than at the most, by over 10 "
        "points",
        f"The cut by noise, {by_key(estimates(cuts), style='.0%')}. The linear approximation's "
        f"drift by layers, {by_key(estimates(results['depth']['drift']), style='.2f')}",
        gain(clean, noisy).within(0.1),
    )


def depth_and_drift(results: Results) -> Figure:
    """Gaussian-process regression by depth.

    On bumps, how far the linear approximation's probabilities lie from a trained exact model's
    after each layer, at the same weights.
    """
    figure, (errors, drift) = panels(2)
    for noise, found in results["depth"]["errors"].items():
        sweep(errors, found, f"noise {noise}")
    errors.set(
        xlabel="layers", ylabel="squared error above the noise", xticks=[1, 2, 4], ylim=(0, None)
    )
    errors.legend(loc="lower left")
    sweep(drift, results["depth"]["drift"])
    drift.set(xlabel="layers", ylabel="total variation distance", xticks=[1, 2, 3, 4])
    return figure


def free_weights(lab: Lab) -> dict[str, Any]:
    linear = LinearRegression(dim=10)
    plan = {"n_context": LENGTH, "batch": 16, "loss": "cross-entropy", "learning_rate": 0.02}
    runs = {
        "linear attention": fit(
            lab, "free-linear", builder(LinearAttention, linear), linear, 600, n_context=40
        ),
        "softmax stack": fit(lab, "free-stack", builder(TokenStack, BUMPS), BUMPS, 1500, **plan),
    }
    found = {}
    for name, run in runs.items():
        seeds = range(len(run.starts))
        before, after = (
            [torch.as_tensor(run.learner(i, step).effective_weights) for i in seeds]
            for step in (0, None)
        )
        found[name] = {
            "before": list(map(_likeness, before)),
            "after": list(map(_likeness, after)),
            "matrix": after[0].tolist(),
        }
    return found


def _likeness(matrix: Tensor) -> float:
    """The cosine between the matrix and the identity."""
    return float(matrix.trace() / (matrix.norm() * len(matrix) ** 0.5))


def free_weights_answer(results: Results) -> Claim:
    after = estimates(results["free_weights"], "after")
    before = Estimate.of([found["before"] for found in results["free_weights"].values()])
    return Claim(
        "free-weights",
        "One free layer, trained from scratch on fresh prompts, arrives at the construction's "
        "weights.",
        "The effective query-key matrix has a cosine of 0.95 or more with the construction's, a "
        "multiple of I",
        f"{by_key(after)}. At the start: {before:.2f}",
        every(estimate.within(0.95) for estimate in after.values()),
    )


def learned_matrices(results: Results) -> Figure:
    """The matrix between the query's x and an example's, on linear regression and on bumps."""
    figure, axes = panels(2)
    for panel, (name, found) in zip(axes, results["free_weights"].items(), strict=True):
        matrix_image(panel, found["matrix"], name.capitalize())
    return figure


QUESTIONS = (
    Question(depth, depth_answer, depth_and_drift),
    Question(free_weights, free_weights_answer, learned_matrices),
)
