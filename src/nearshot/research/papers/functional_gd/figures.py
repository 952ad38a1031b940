"""What is drawn."""

import numpy as np
from matplotlib.figure import Figure

from nearshot.reports.figures import COLOURS, band, log_ticks, panels, shared_legend, sweep
from nearshot.research.papers.functional_gd.claims import REPORTED
from nearshot.research.papers.paper import Results
from nearshot.research.papers.plotting import control_lines, reported, trained_sweep

_STYLES = {
    "exact": ("constrained", COLOURS[0]),
    "free": ("free", COLOURS[1]),
    "linearised": ("linear approximation", COLOURS[2]),
}


def bumps(results: Results) -> Figure:
    """The bumps task: accuracy by depth and by training prompts, and freeing the construction.

    The controls are the constrained model's. The best possible is told the latent function.
    """
    figure, (depth, prompts, drift) = panels(3)
    for axes, experiment in ((depth, "depth"), (prompts, "prompt_count")):
        for name, found in results[experiment].items():
            trained_sweep(axes, found, _STYLES[name][0], color=_STYLES[name][1])
        control_lines(axes, results[experiment]["exact"])
        axes.set(ylabel="accuracy", ylim=(0.22, 0.83))
    for name, values in REPORTED.items():
        reported(depth, np.arange(1, 7) + 0.15, values, colour=_STYLES[name][1])
    reported(prompts, [2048, 32768], [REPORTED["free"][1], 0.720], colour=_STYLES["free"][1])
    reported(prompts, [2048], [REPORTED["exact"][1]], colour=_STYLES["exact"][1])
    depth.set(title="2,048 prompts", xlabel="layers", xticks=range(1, 7))
    prompts.set(title="Two layers", xlabel="training prompts")
    log_ticks(prompts, sorted({32768, *map(int, results["prompt_count"]["free"])}))
    loss = np.array(results["stationarity"]["loss"])
    fall = 100 * (1 - loss / loss[:, :1])
    band(drift, results["stationarity"]["steps"], fall, marker="o", color=_STYLES["free"][1])
    drift.axhline(0, color=_STYLES["exact"][1])
    drift.set(title="Free, from the construction", xlabel="training step")
    drift.set_ylabel("fall in test cross-entropy, %")
    shared_legend(figure)
    return figure


def other_tasks(results: Results) -> Figure:
    """Depth on quadrants, on Gaussian-process regression, and on images of unseen classes.

    On images a constant scores 0.2, and the reported value is for other images.
    """
    figure, axes = panels(3)
    images = results["images"]
    plots = (
        (results["quadrants"], "Quadrants", "accuracy"),
        (results["regression"], "Gaussian process", "squared error"),
        (images["by_depth"], "Images, 5 classes of 10", "accuracy"),
    )
    for panel, (found, title, metric) in zip(axes, plots, strict=True):
        trained_sweep(panel, found, "constrained")
        control_lines(panel, found)
        panel.set(title=title, xlabel="layers", ylabel=metric, xticks=list(map(int, found)))
    probe = dict.fromkeys(images["by_depth"], images["probe"])
    sweep(axes[2], probe, "linear probe", color=COLOURS[2], marker="")
    reported(axes[2], [3], [0.925])
    axes[2].set_ylim(min(images["by_depth"]["1"]["trained"]) - 0.1, 1)
    shared_legend(figure)
    return figure


ALL = (bumps, other_tasks)
