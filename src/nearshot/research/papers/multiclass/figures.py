"""What is drawn."""

import numpy as np
from matplotlib.figure import Figure

from nearshot.reports.figures import COLOURS, band, panels, shared_legend, sweep
from nearshot.research.papers.multiclass.claims import REPORTED_ACCURACY, REPORTED_NOISY
from nearshot.research.papers.paper import Results
from nearshot.research.papers.plotting import control_levels, control_lines, reported


def training(results: Results) -> Figure:
    """Accuracy during training, by prompt length, number of classes and loss.

    The controls are those of N = 16 and K = 3. A diamond has the colour of its run.
    """
    figure, axes = panels(3, sharey=True)
    plots = (
        ("convergence", "N = ", "Shifted, K = 3", "16"),
        ("class_count", "K = ", "Shifted, N = 16", "3"),
        ("losses", "", "Uniform, K = 3", "square"),
    )
    for panel, (name, prefix, title, usual) in zip(axes, plots, strict=True):
        prompts = "uniform" if name == "losses" else "shifted"
        for colour, (key, run) in zip(COLOURS, results[name].items(), strict=False):
            band(panel, run["steps"], run[prompts], prefix + key, color=colour)
            reported(
                panel, [1.3 * run["steps"][-1]], [REPORTED_ACCURACY.get(key, 1)], colour=colour
            )
        own = [line for line in panel.lines if line.get_label() != "reported"]
        control_levels(panel, results[name][usual][f"final_{prompts}"])
        panel.legend(handles=own, loc="upper left", bbox_to_anchor=(0, 0.95))
        panel.set_xscale("symlog", linthresh=100)
        panel.set(title=title, xlabel="training step", xlim=(0, 1.8 * run["steps"][-1] or None))
        for line in own:
            line.set_label("_in its panel's legend")
    axes[0].set_ylabel("agreement with 1-NN")
    shared_legend(figure)
    return figure


def identities(results: Results) -> Figure:
    """The scaling identity, noisy starts (one dot for each seed), and the two heads."""
    figure, (scaling, noise, heads) = panels(3)
    smooth = np.linspace(2, 10)
    scaling.plot(smooth, (smooth - 1) / smooth, "k", lw=0.8, label="(K − 1)/K")
    for (point, ratios), marker in zip(results["scaling"].items(), "o+x.", strict=True):
        means = [np.mean(values) for values in ratios.values()]
        scaling.plot(list(map(int, ratios)), means, marker, ms=6, mfc="none", label=f"ξ = {point}")
    scaling.set(xlabel="classes, K", ylabel="multiclass loss / binary loss")
    runs = results["noisy_start"]
    levels, each = list(map(int, runs)), [run["trained"] for run in runs.values()]
    noise.plot(levels, each, "o", color=COLOURS[0], alpha=0.4)
    sweep(noise, dict(zip(levels, each, strict=True)), "trained", color=COLOURS[0], marker="_")
    control_lines(noise, runs)
    reported(noise, np.add(levels, 0.1), *np.transpose(list(REPORTED_NOISY.values())))
    noise.set_ylim(0, 1.1)
    noise.set(xlabel="noise in the start, ε", ylabel="shifted accuracy", xticks=levels)
    for name, found in results["heads"].items():
        sweep(heads, found, name)
    heads.set(xlabel="classes, K", ylabel="uniform accuracy")
    scaling.legend()
    noise.legend(loc="lower left", ncols=2, fontsize=7, columnspacing=0.8)
    heads.legend()
    return figure


def bounds(results: Results) -> Figure:
    """The published bound is true, but empty at the weights that training reaches.

    The certificate is not.
    """
    figure, (error, proven) = panels(2)
    found = results["bounds"]
    for name, label, colour in (("claimed", "15/7", COLOURS[0]), ("trained", "0.9", COLOURS[1])):
        bound, line = f"bound, $\\xi_2/\\xi_1$ = {label}", "o-" if name == "claimed" else "x:"
        error.loglog(found["xi1"], found[f"{name}_bound"], "--", color=colour, label=bound)
        error.loglog(found["xi1"], found[f"{name}_error"], line, color=colour, label="measured")
    error.set(title="Shifted prompts", xlabel="$\\xi_1$", ylabel="mean error", ylim=(1e-7, 1e4))
    for name, label in (
        ("right", "is the 1-NN label"),
        ("certified", "proved by the certificate"),
        ("published", "proved by the bound"),
    ):
        proven.semilogx(found["xi1"], found[name], "o-", label=label)
    proven.set(
        title="Uniform prompts, $\\xi_2/\\xi_1$ = 0.9", xlabel="$\\xi_1$", ylabel="share of prompts"
    )
    error.legend(loc="lower left")
    proven.set(ylim=(-0.03, 1.45), yticks=np.linspace(0, 1, 6))
    proven.legend(loc="upper left")
    return figure


ALL = (training, identities, bounds)
