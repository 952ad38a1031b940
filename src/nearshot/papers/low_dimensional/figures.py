"""What is drawn."""

import math

import numpy as np
from matplotlib.figure import Figure

from nearshot.papers.paper import Results
from nearshot.reports.figures import band, log_ticks, panels, sweep


def risk(results: Results) -> Figure:
    """The paper's risk, the mean absolute error, against prompt length.

    Algorithm 1 is fitted at N = 128 only.
    """
    problems = results["algorithm_one"]
    figure, axes = panels(3, math.ceil(len(problems) / 3), sharey=True)
    for panel, (name, run) in zip(axes, problems.items(), strict=False):
        methods = {"Algorithm 1": run["risk"], **results["baselines"][name]}
        if name in results["transformer"]:
            methods["plain transformer"] = results["transformer"][name]
        for method, risks in methods.items():
            sweep(panel, {n: found["absolute"] for n, found in risks.items()}, method)
        log_ticks(panel, list(map(int, run["risk"])))
        panel.set(title=name, xlabel="prompt length, N", ylim=(0, 1))
    for panel in axes[::3]:
        panel.set_ylabel("mean absolute error")
    for panel in axes[len(problems) :]:
        panel.set_visible(False)
    figure.legend(*axes[1].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return figure


def alignment(results: Results) -> Figure:
    """The share of the weights' energy in the subspace: after one step, and during joint SGD."""
    figure, (step, joint) = panels(2)
    problems = results["algorithm_one"]
    places = np.arange(len(problems))
    for shift, moment in ((-0.2, "before"), (0.2, "after")):
        step.bar(
            places + shift, [np.mean(run[moment]) for run in problems.values()], 0.4, label=moment
        )
    step.set_xticks(places, [name.replace(", ", "\n") for name in problems])
    step.set(title="Algorithm 1's gradient step", ylabel="share in the subspace", ylim=(0, 1.15))
    run = results["joint_training"]
    band(joint, run["steps"], run["alignment"], "share in the subspace")
    band(joint, run["steps"], run["error"], "squared error")
    joint.set(title="Joint SGD, d = 32, r = 2", xlabel="step", ylim=(0, 1.3))
    step.legend(ncols=2, loc="upper center")
    joint.legend()
    return figure


ALL = (risk, alignment)
