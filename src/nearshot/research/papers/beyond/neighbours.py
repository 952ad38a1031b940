"""Does the nearest-neighbour result survive other labels, other inputs and more heads?"""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from torch import Tensor

from nearshot.learners.ensemble import Ensemble
from nearshot.learners.functional_gd import FunctionalGD
from nearshot.learners.learner import Learner
from nearshot.learners.one_layer import DiagonalAttention, OneLayerAttention
from nearshot.reports.figures import COLOURS, band, panels, shared_legend, sweep
from nearshot.research.learners.transformer import Transformer
from nearshot.research.papers.beyond.sizes import Question, fit
from nearshot.research.papers.claims import (
    Claim,
    Estimate,
    by_key,
    estimates,
    every,
    gain,
    pick,
    trained,
)
from nearshot.research.papers.controls import (
    ACCURACY,
    SHARE_MISSED,
    SQUARED_ERROR,
    Scores,
    run_scores,
)
from nearshot.research.papers.functional_gd.experiments import posterior_mean
from nearshot.research.papers.paper import Lab, Results, builder
from nearshot.research.papers.plotting import control_lines, trained_bars, trained_sweep
from nearshot.research.tasks.gaussian_process import GaussianProcess
from nearshot.research.tasks.sphere import Sphere
from nearshot.training.scoring import share_right
from nearshot.training.shifts import Shift, Shifted


def _xi1(learner: Learner) -> dict[str, float]:
    return {"xi1": learner.get_parameter("weight").diagonal()[:3].mean().item()}


def bandwidth(lab: Lab) -> dict[str, Any]:
    """The learning rate is constant, so a ξ₁ that stops growing has stopped by itself."""
    found = {}
    for noise in (0.05, 0.25, 0.5, 1.0):
        task = GaussianProcess(dim=3, scale=1, noise=noise, inputs="sphere")
        plan = {"n_context": 32, "batch": 16, "learning_rate": 0.2, "schedule": "constant"}
        run = fit(
            lab, f"bandwidth-{noise}", builder(OneLayerAttention, task), task, 2500, _xi1, **plan
        )
        found[str(noise)] = {"steps": list(run.snapshots), "xi1": run.curve("xi1")}
        tests = lab.tests(task, 500, 32, 8)
        found[str(noise)]["error"] = run_scores(SQUARED_ERROR, run, tests, posterior_mean(task))
    return found


def _settled(results: Results) -> dict[str, Any]:
    return {noise: np.array(run["xi1"])[:, -1] for noise, run in results["bandwidth"].items()}


def _at_two_thirds(run: dict[str, Any]) -> Any:
    steps = np.array(run["steps"])
    return np.array(run["xi1"])[:, np.abs(steps - 2 / 3 * steps[-1]).argmin()]


def bandwidth_answer(results: Results) -> Claim:
    final = _settled(results)
    growth = [
        Estimate.of(final[noise] / _at_two_thirds(run))
        for noise, run in results["bandwidth"].items()
    ]
    first, *_, last = final.values()
    return Claim(
        "finite-bandwidth",
        "With smooth, noisy labels the layer settles on a finite bandwidth, wider with more noise.",
        "ξ₁ grows under 15% in the last third of training, and is lower at the most noise than at "
        "the least",
        f"ξ₁ by noise, {by_key(estimates(final), style='.1f')}. The most growth: "
        f"{max(g.mean for g in growth) - 1:.0%}",
        every([*(g.within(high=1.15) for g in growth), gain(first, last).within(1)]),
        pick(results["bandwidth"], "error", "Noise "),
    )


def bandwidth_and_noise(results: Results) -> Figure:
    """Labels from a Gaussian process on the sphere.

    The layer is a kernel smoother of bandwidth 1/√ξ₁.
    """
    figure, (course, settled, error) = panels(3)
    for noise, run in results["bandwidth"].items():
        band(course, run["steps"], run["xi1"], f"noise {noise}")
    course.set(xlabel="training step", ylabel="$\\xi_1$")
    sweep(
        settled,
        {noise: np.abs(xi1) ** -0.5 for noise, xi1 in _settled(results).items()},
        color=COLOURS[4],
    )
    settled.set(xlabel="label noise", ylabel="bandwidth", ylim=(0, None))
    trained_sweep(error, errors := pick(results["bandwidth"], "error"), "trained", color=COLOURS[4])
    control_lines(error, errors)
    error.set(xlabel="label noise", ylabel="squared error", ylim=(0, None))
    shared_legend(figure)
    return figure


def _balanced_accuracy(output: Tensor, target: Tensor) -> float:
    """Averaged over the two classes, so that the common one cannot carry it."""
    classes = (target[..., 0] > 0, target[..., 0] < 0)
    return sum(share_right(output[rows], target[rows]) for rows in classes) / 2


def assumptions(lab: Lab) -> dict[str, Scores]:
    sphere, normal = Sphere(dim=4), Sphere(dim=4, inputs="normal")
    imbalanced = Shifted(sphere, Shift(imbalance=9))
    cases = {
        "sphere": (sphere, builder(OneLayerAttention, sphere)),
        "imbalanced": (imbalanced, builder(OneLayerAttention, sphere)),
        "normal inputs": (normal, builder(OneLayerAttention, normal)),
        "normal inputs, key bias": (normal, builder(DiagonalAttention, normal, euclidean=True)),
    }
    found = {}
    for number, (name, (task, build)) in enumerate(cases.items()):
        run = fit(lab, f"assumptions-{number}", build, task, 1200, n_context=16, learning_rate=0.2)
        metric = ACCURACY._replace(of=_balanced_accuracy)
        found[name] = run_scores(metric, run, lab.tests(task, 1000, 16, 8), best=1)
    return found


def assumptions_answer(results: Results) -> Claim:
    found = trained(results["assumptions"])
    return Claim(
        "off-the-sphere",
        "1-NN still emerges with imbalanced classes, and off the sphere.",
        "Balanced agreement of 0.95 or more, with about 9 of one class to 1, and with normal "
        "inputs",
        by_key(found),
        every(found[name].within(0.95) for name in ("imbalanced", "normal inputs")),
        {
            name.capitalize(): results["assumptions"][name]
            for name in ("imbalanced", "normal inputs")
        },
    )


def other_assumptions(results: Results) -> Figure:
    """A bilinear score has no term in ‖xᵢ‖², so off the sphere it needs the key bias to measure
    distance.
    """
    figure, (axes,) = panels(1)
    trained_bars(axes, results["assumptions"], "balanced agreement with 1-NN")
    axes.set_ylabel("prompts")
    shared_legend(figure)
    return figure


def vote(lab: Lab) -> dict[str, Scores]:
    """The share of the 3-NN mean's variance that is missed."""
    task = Sphere(dim=4, neighbours=3)

    def head(scale: float, layers: int = 1) -> dict[str, Any]:
        heads = [{"kernel": "exponential", "scale": scale}]
        return {"form": "nadaraya-watson", "layers": layers, "heads": heads, "step_size": 0.5}

    builds = {
        f"{n} head{'s' * (n > 1)}": builder(
            Ensemble, task, members=[head(3 * 2**i) for i in range(n)]
        )
        for n in (1, 2, 4)
    }
    builds |= {f"{n} layers": builder(FunctionalGD, task, **head(3, n)) for n in (2, 4)}
    runs = {
        name: fit(
            lab, f"vote-{name.replace(' ', '-')}", build, task, 600, n_context=16, learning_rate=0.1
        )
        for name, build in builds.items()
    }
    for layers in lab.sizes.vote_layers:
        build = builder(Transformer, task, layers=layers, width=32)
        plan: dict[str, Any] = {"n_context": 16, "learning_rate": 0.008}
        runs[f"transformer, {layers} layers"] = fit(
            lab, f"vote-transformer-{layers}", build, task, lab.sizes.vote_steps, **plan
        )
    tests = lab.tests(task, 1000, 16, 8)
    return {name: run_scores(SHARE_MISSED, run, tests, best=0) for name, run in runs.items()}


def vote_answer(results: Results) -> Claim:
    found = trained(results["vote"])
    best = min(found, key=found.__getitem__)
    return Claim(
        "knn-vote",
        "Several heads or layers, or a transformer with MLPs, can learn a 3-NN vote.",
        "Some model misses under 5% of the vote's variance",
        by_key(found),
        found[best].within(high=0.05),
        {best.capitalize(): results["vote"][best]},
    )


def three_neighbours(results: Results) -> Figure:
    """Softmax heads with signed outputs, descent layers, and transformers with MLPs.

    Each is trained on the mean label of the three nearest of 16.
    """
    figure, (axes,) = panels(1)
    trained_bars(axes, results["vote"], "share of the vote's variance missed")
    axes.set_ylabel("model")
    shared_legend(figure)
    return figure


QUESTIONS = (
    Question(bandwidth, bandwidth_answer, bandwidth_and_noise),
    Question(assumptions, assumptions_answer, other_assumptions),
    Question(vote, vote_answer, three_neighbours),
)
