"""Does the nearest-neighbour result survive other labels, other inputs and more heads?"""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from nearshot.learners.decoding import argmax_head
from nearshot.learners.ensemble import Ensemble
from nearshot.learners.functional_gd import FunctionalGD
from nearshot.learners.learner import Learner
from nearshot.learners.one_layer import DiagonalAttention, OneLayerAttention
from nearshot.papers.beyond.sizes import Question, fit
from nearshot.papers.claims import Claim, Estimate, by_key, estimates, every, gain
from nearshot.papers.paper import Lab, Results, builder
from nearshot.reports.figures import band, bars, panels, sweep
from nearshot.tasks.gaussian_process import GaussianProcess
from nearshot.tasks.shifts import Shift, Shifted
from nearshot.tasks.sphere import Sphere
from nearshot.training.scoring import outputs, squared_error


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
    )


def bandwidth_and_noise(results: Results) -> Figure:
    """Labels from a Gaussian process on the sphere.

    The layer is a kernel smoother of bandwidth 1/√ξ₁.
    """
    figure, (course, settled) = panels(2)
    for noise, run in results["bandwidth"].items():
        band(course, run["steps"], run["xi1"], f"noise {noise}")
    course.set(xlabel="step", ylabel="$\\xi_1$")
    figure.legend(loc="outside lower center", ncols=4)
    sweep(settled, {noise: np.abs(xi1) ** -0.5 for noise, xi1 in _settled(results).items()})
    settled.set(xlabel="label noise", ylabel="bandwidth", ylim=(0, None))
    return figure


def assumptions(lab: Lab) -> dict[str, list[float]]:
    """Agreement with 1-NN, averaged over the two classes so that the common one cannot carry it."""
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
        test = lab.episodes(task, 1000, 16, 8)
        truth = argmax_head(test.query_y)
        rights = [
            (argmax_head(outputs(learner, test)) == truth).float() for learner in run.learners
        ]
        found[name] = [
            (right[truth == 0].mean() + right[truth == 1].mean()).item() / 2 for right in rights
        ]
    return found


def assumptions_answer(results: Results) -> Claim:
    found = estimates(results["assumptions"])
    return Claim(
        "off-the-sphere",
        "1-NN still emerges with imbalanced classes, and off the sphere.",
        "Balanced agreement of 0.95 or more, with about 9 of one class to 1, and with normal "
        "inputs",
        by_key(found),
        every(found[name].within(0.95) for name in ("imbalanced", "normal inputs")),
    )


def other_assumptions(results: Results) -> Figure:
    """A bilinear score has no term in ‖xᵢ‖², so off the sphere it needs the key bias to measure
    distance.
    """
    figure, (axes,) = panels(1)
    bars(axes, results["assumptions"], "balanced agreement with 1-NN")
    return figure


def vote(lab: Lab) -> dict[str, list[float]]:
    """The share of the 3-NN mean's variance that is missed."""
    task = Sphere(dim=4, neighbours=3)
    test = lab.episodes(task, 1000, 16, 8)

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
    size = test.query_y.square().mean().item()
    return {
        name: [squared_error(learner, test) / size for learner in run.learners]
        for name, run in runs.items()
    }


def vote_answer(results: Results) -> Claim:
    found = estimates(results["vote"])
    return Claim(
        "knn-vote",
        "Several heads or layers can learn a 3-NN vote.",
        "Some model misses under 5% of the vote's variance",
        by_key(found),
        min(found.values()).within(high=0.05),
    )


def three_neighbours(results: Results) -> Figure:
    """Softmax heads with signed outputs, or layers, trained on the mean label of the three nearest
    of 16.
    """
    figure, (axes,) = panels(1)
    bars(axes, results["vote"], "share of the vote's variance missed")
    return figure


QUESTIONS = (
    Question(bandwidth, bandwidth_answer, bandwidth_and_noise),
    Question(assumptions, assumptions_answer, other_assumptions),
    Question(vote, vote_answer, three_neighbours),
)
