"""When does depth help functional gradient descent?"""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from nearshot.core.episodes import Episode
from nearshot.learners.functional_gd import FunctionalGD
from nearshot.learners.learner import Learner
from nearshot.reports.figures import COLOURS, panels, shared_legend, sweep
from nearshot.research.papers.beyond.sizes import Question, fit
from nearshot.research.papers.claims import Claim, by_key, estimates, gain
from nearshot.research.papers.controls import SQUARED_ERROR, run_scores
from nearshot.research.papers.functional_gd.experiments import (
    LENGTH,
    bumps,
    constrained,
    posterior_mean,
)
from nearshot.research.papers.paper import Lab, Results, builder
from nearshot.research.papers.plotting import control_lines, trained_sweep
from nearshot.research.tasks.gaussian_process import GaussianProcess
from nearshot.training.scoring import outputs
from nearshot.training.task import Task


def depth(lab: Lab) -> dict[str, Any]:
    """Squared error, and the linear approximation's drift at the same weights."""
    errors: dict[str, Any] = {}
    for noise in (0.05, 0.3, 1.0):
        task = GaussianProcess(noise=noise)
        tests = lab.tests(task, 500, 32, 8)
        for layers in (1, 2, 4):
            build = builder(FunctionalGD, task, layers=layers, step_size=2)
            name = f"depth-{noise}-{layers}"
            run = fit(lab, name, build, task, 200, n_context=32, batch=16, learning_rate=0.1)
            found = run_scores(SQUARED_ERROR, run, tests, posterior_mean(task))
            errors.setdefault(str(noise), {})[layers] = found

    plan = {"n_context": LENGTH, "batch": 8, "loss": "cross-entropy", "learning_rate": 0.08}
    run = fit(lab, "drift-4", constrained(classes := bumps(lab), 4), classes, 200, **plan)
    test = lab.episodes(classes, 100, LENGTH, 8)
    drift = {n: [_drift(one, n, classes, test) for one in run.learners] for n in (1, 2, 3, 4)}
    return {"errors": errors, "drift": drift}


def _drift(trained: Learner, layers: int, task: Task, test: Episode) -> float:
    """The total variation distance between the two models' probabilities after so many layers."""
    weights = trained.state_dict()
    weights["step_sizes"] = weights["step_sizes"][:layers]
    exact, linear = (constrained(task, layers, linearised=flag)(0) for flag in (False, True))
    exact.load_state_dict(weights)
    slope = exact.likelihood.residual_slope(task.shape.channels).detach()
    linear.load_state_dict(weights | {"residual_slope": slope})
    ours, theirs = (outputs(one, test).softmax(dim=-1) for one in (exact, linear))
    return (ours - theirs).abs().sum(dim=-1).mean().item() / 2


def depth_answer(results: Results) -> Claim:
    errors = results["depth"]["errors"]
    cuts = {}
    for noise, found in errors.items():
        one, four = (np.subtract(found[n]["trained"], float(noise) ** 2) for n in ("1", "4"))
        cuts[noise] = 1 - four / one
    clean, *_, noisy = cuts.values()
    return Claim(
        "when-depth-helps",
        "Depth helps most when labels are clean, since more steps fit them more closely.",
        "Four layers cut more of one layer's error, above the noise, at the least noise than at "
        "the most, by over 10 points",
        f"The cut by noise, {by_key(estimates(cuts), style='.0%')}. The linear approximation's "
        f"drift by layers, {by_key(estimates(results['depth']['drift']), style='.2f')}",
        gain(clean, noisy).within(0.1),
        {f"Noise {noise}, 4 layers": found["4"] for noise, found in errors.items()},
    )


def depth_and_drift(results: Results) -> Figure:
    """Gaussian-process regression by depth.

    On bumps, how far the linear approximation's probabilities lie from a trained exact model's
    after each layer, at the same weights.
    """
    figure, (*axes, drift) = panels(2, 2)
    for panel, (noise, found) in zip(axes, results["depth"]["errors"].items(), strict=True):
        trained_sweep(panel, found, "trained")
        control_lines(panel, found)
        panel.set(title=f"Noise {noise}", xlabel="layers", xticks=[1, 2, 4])
        panel.set(ylabel="squared error", ylim=(0, None))
    sweep(drift, results["depth"]["drift"], color=COLOURS[2])
    drift.set(
        title="Drift", xlabel="layers", ylabel="total variation distance", xticks=[1, 2, 3, 4]
    )
    shared_legend(figure)
    return figure


QUESTIONS = (Question(depth, depth_answer, depth_and_drift),)
