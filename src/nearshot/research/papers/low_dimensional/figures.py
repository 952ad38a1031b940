"""What is drawn."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from nearshot.core.scores import margin_of_error
from nearshot.reports.figures import COLOURS, band, log_ticks, panels, shared_legend, sweep
from nearshot.research.papers.low_dimensional.claims import ENOUGH, length_needed
from nearshot.research.papers.paper import Results
from nearshot.research.papers.plotting import control_levels


def _methods(results: Results, problem: str) -> Iterator[tuple[str, Any, str]]:
    """Each method's name, its risk at each length, and its colour."""
    found = {"Algorithm 1": results["algorithm_one"][problem]["risk"]}
    found |= results["baselines"][problem]
    for name, key in (("plain transformer", "transformer"), ("MLP first", "transformer_with_mlp")):
        if problem in results[key]:
            found[name] = results[key][problem]["risk"]
    return zip(found, found.values(), COLOURS, strict=False)


def risk(results: Results) -> Figure:
    """The paper's risk, the mean absolute error, against prompt length.

    Algorithm 1 is fitted at N = 128 only, and its controls are measured there.
    """
    problems = results["algorithm_one"]
    figure, axes = panels(3, math.ceil(len(problems) / 3))
    for panel, (name, run) in zip(axes, problems.items(), strict=False):
        for method, risks, colour in _methods(results, name):
            absolute = {n: found["absolute"] for n, found in risks.items()}
            sweep(panel, absolute, method, color=colour)
        control_levels(panel, run["absolute"])
        log_ticks(panel, list(map(int, run["risk"])))
        panel.set(title=name, xlabel="prompt length, N", ylabel="mean absolute error", ylim=(0, 1))
    for panel in axes[len(problems) :]:
        panel.set_visible(False)
    shared_legend(figure)
    return figure


def length(results: Results) -> Figure:
    """The prompt length needed for a squared error of 0.4, against d and against r.

    An arrow marks a method that had not reached it by the longest prompt that it was given.
    """
    figure, axes = panels(2, sharey=True)
    sizes = {name: re.findall(r"\d+", name) for name in results["algorithm_one"]}
    for varied, (panel, title) in enumerate(zip(axes, ("r = 2", "d = 32"), strict=True)):
        problems = {int(size[varied]): name for name, size in sizes.items() if title in name}
        reached: dict[tuple[str, str], Any] = defaultdict(dict)
        for size, problem in problems.items():
            for place, (method, risks, colour) in enumerate(_methods(results, problem)):
                if np.isfinite(needed := length_needed(risks)).all():
                    reached[method, colour][size] = np.log2(needed)
                else:
                    longest = math.log2(int(list(risks)[-1]))
                    panel.plot(size * 1.04**place, longest, "^", color=colour, ms=7, label=method)
        for (method, colour), found in reached.items():
            sweep(panel, found, method, color=colour)
        log_ticks(panel, list(problems))
        panel.set(title=title, xlabel=("dimension, d", "rank, r")[varied])
    axes[0].set_yticks(range(3, 11), [f"{2**power:,}" for power in range(3, 11)])
    axes[0].set_ylabel(f"N for a squared error of {ENOUGH}")
    shared_legend(figure)
    return figure


def alignment(results: Results) -> Figure:
    """The share of the weights' energy in the subspace: after one step, and during joint SGD."""
    figure, (step, joint, error) = panels(3)
    problems = results["algorithm_one"]
    for moment, label, colour in (("before", "untrained", "0.2"), ("after", "trained", COLOURS[0])):
        shares = np.transpose([run[moment] for run in problems.values()])
        places = np.arange(len(problems))
        spread = margin_of_error(shares)
        step.errorbar(places, shares.mean(0), spread, fmt="o", capsize=4, color=colour, label=label)
    step.set_xticks(places, [name.replace(", ", "\n") for name in problems])
    step.set(title="Algorithm 1's gradient step", xlabel="problem")
    run = results["joint_training"]
    band(joint, run["steps"], run["alignment"])
    joint.axhline(np.mean(run["alignment"], axis=0)[0], color="0.2", ls="-.", lw=1)
    band(error, run["steps"], run["error"])
    control_levels(error, run["squared"])
    error.set(ylabel="squared error", ylim=(0, 1.5))
    for axes in (step, joint):
        axes.set(ylabel="share in the subspace", ylim=(0, 1.05))
    for axes in (joint, error):
        axes.set(title="Joint SGD, d = 32, r = 2", xlabel="training step")
    shared_legend(figure)
    return figure


ALL = (risk, length, alignment)
