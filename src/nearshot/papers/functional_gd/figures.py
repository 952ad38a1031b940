"""What is drawn."""

import numpy as np
from matplotlib.figure import Figure

from nearshot.papers.paper import Results
from nearshot.reports.figures import COLOURS, band, log_ticks, panels, sweep

_REPORTED = {
    "exact": [0.702, 0.718, 0.729, 0.731, 0.728, 0.727],
    "free": [0.575, 0.524, 0.474, 0.479, 0.481, 0.483],
}
_STYLES = {
    "exact": ("constrained", COLOURS[0]),
    "free": ("free", COLOURS[1]),
    "linearised": ("linear approximation", COLOURS[2]),
}


def bumps(results: Results) -> Figure:
    """The bumps task: accuracy by depth and by training prompts (dotted: as reported), and freeing
    the construction.
    """
    figure, (depth, prompts, drift) = panels(3)
    for axes, experiment in ((depth, "depth"), (prompts, "prompt_count")):
        for name, found in results[experiment].items():
            sweep(axes, found, _STYLES[name][0], color=_STYLES[name][1])
    for name, values in _REPORTED.items():
        depth.plot(range(1, 7), values, ":", color=_STYLES[name][1])
    depth.set(title="2,048 prompts", xlabel="layers", ylabel="accuracy", xticks=range(1, 7))
    prompts.set(title="Two layers", xlabel="training prompts", ylabel="accuracy")
    log_ticks(prompts, list(map(int, results["prompt_count"]["free"])))
    prompts.legend(*depth.get_legend_handles_labels(), loc="lower right")
    band(drift, results["stationarity"]["steps"], results["stationarity"]["loss"], marker="o")
    drift.set(title="Free, from the construction", xlabel="step", ylabel="test cross-entropy")
    return figure


def other_tasks(results: Results) -> Figure:
    """Depth on quadrants, on Gaussian-process regression, and on images of unseen classes."""
    figure, (quadrants, process, images) = panels(3)
    sweep(quadrants, results["quadrants"])
    quadrants.set(title="Quadrants", ylabel="accuracy", xticks=[1, 2, 3])
    sweep(process, results["regression"]["by_depth"], "attention")
    process.axhline(
        results["regression"]["posterior_mean"], color="k", ls="--", lw=1, label="posterior mean"
    )
    process.set(title="Gaussian process", ylabel="squared error", ylim=(0, None))
    process.set_xticks(list(map(int, results["regression"]["by_depth"])))
    sweep(images, results["images"]["by_depth"], "attention")
    images.axhline(
        np.mean(results["images"]["probe"]), color="k", ls="--", lw=1, label="linear probe"
    )
    images.set(title="Images, 5 classes of 10", ylabel="accuracy", xticks=[1, 2, 3])
    for axes in (quadrants, process, images):
        axes.set_xlabel("layers")
    process.legend()
    images.legend()
    return figure


ALL = (bumps, other_tasks)
