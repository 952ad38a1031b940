"""What is drawn."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from nearshot.reports.figures import COLOURS, band, matrix_image, panels, shared_legend
from nearshot.research.papers.paper import Results
from nearshot.research.papers.plotting import control_levels


def training(results: Results) -> Figure:
    """Agreement with 1-NN from a random start, and squared error under the shift.

    The controls are those of N = 16 and d = 8.
    """
    figure, (uniform, shifted, error) = panels(3)
    runs = results["random_start"] | {"N = 16, d = 8, Adam": results["adam"]}
    for colour, (name, run) in zip(COLOURS, runs.items(), strict=False):
        for axes, metric in ((uniform, "uniform"), (shifted, "shifted")):
            band(axes, run["steps"], run[metric], name, color=colour)
        if "Adam" not in name:
            _falling(error, run, None, colour)
    _falling(error, results["paper_start"]["exact"], "the paper's start", "#332288")
    for axes, metric in ((uniform, "uniform"), (shifted, "shifted")):
        control_levels(axes, results["adam"][f"final_{metric}"])
        axes.set(title=f"{metric.capitalize()} prompts", ylabel="agreement with 1-NN")
        axes.set_xscale("symlog", linthresh=10)
        axes.set(xlabel="training step", ylim=(0.42, 1.02), xlim=(0, None))
    error.set(title="Shifted prompts", xlabel="training step", ylabel="log₁₀ squared error")
    error.set_xscale("log")
    shared_legend(figure)
    return figure


def _falling(axes: Axes, run: Results, label: str | None, colour: str) -> None:
    band(axes, run["steps"][1:], np.log10(run["shifted_error"])[:, 1:], label, color=colour)


def weights(results: Results) -> Figure:
    """The matrix that Adam arrives at from a random start. q marks the query."""
    figure, (matrix,) = panels(1)
    weight = np.array(results["adam"]["weight"])
    matrix_image(matrix, weight, "W", "entry of the key", "entry of the query")
    places, names = [(len(weight) - 3) / 2, len(weight) - 2, len(weight) - 1], ["x", "y", "q"]
    matrix.set(xticks=places, xticklabels=names, yticks=places, yticklabels=names)
    return figure


def flow(results: Results) -> Figure:
    """The population flow over the SGD runs that it predicts, and continued far beyond them."""
    figure, (short, long, loss) = panels(3)
    runs, found = results["paper_start"], results["long_flow"]
    steps = runs["exact"]["steps"]
    for index, name in enumerate(["$\\xi_1$", "$\\xi_2$"]):
        metric, colour = f"xi{index + 1}", COLOURS[index]
        band(short, steps, runs["exact"][metric], f"{name}, SGD", color=colour, marker="o", ls="")
        band(short, steps, runs["noisy"][metric], f"{name}, noisy start", color=colour, ls=":")
        short.plot(
            steps, np.array(runs["flow"])[:, index], "k", lw=0.8, label="flow" if index else None
        )
        long.semilogx(found["steps"], np.array(found["50"]["xi"])[:, index], label=name)
    short.set(title="$\\sigma = 3$, $\\eta = 0.5$", xlabel="training step", ylabel="weight")
    limit = np.array(found["50"]["xi"])[:, 1] * 7 / 15
    long.semilogx(found["steps"], limit, "k--", lw=1, label="claimed limit on $\\xi_1$")
    long.set(title="$\\sigma = 50$, $\\eta = 0.05$", xlabel="training step", ylabel="weight")
    for sigma, colour in (("3", COLOURS[2]), ("50", COLOURS[3])):
        line, label = "-" if sigma == "3" else ":", f"$\\sigma = {sigma}$"
        loss.loglog(found["steps"], found[sigma]["loss"], color=colour, ls=line, label=label)
    late = np.array(found["steps"][len(found["steps"]) // 3 :])
    loss.loglog(late, 0.45 * np.log(late[0]) / np.log(late), "k--", lw=1, label="1/log t")
    loss.set(title="The flow", xlabel="training step", ylabel="population loss")
    for axes in (short, long, loss):
        axes.legend()
    return figure


def landscape(results: Results) -> Figure:
    """The population loss at d = N = 4. Where ξ₁ outruns ξ₂, the query attends only to itself."""
    figure, (axes,) = panels(1)
    grid, loss = results["landscape"]["grid"], results["landscape"]["loss"]
    figure.colorbar(axes.contourf(grid, grid, loss, levels=14, cmap="viridis"), label="loss")
    axes.set(xlabel="$\\xi_1$", ylabel="$\\xi_2$", aspect="equal")
    return figure


ALL = (training, weights, flow, landscape)
