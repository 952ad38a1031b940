"""What is drawn."""

import numpy as np
from matplotlib.figure import Figure

from nearshot.papers.paper import Results
from nearshot.reports.figures import COLOURS, band, panels, sweep


def training(results: Results) -> Figure:
    """Accuracy during training, by prompt length, number of classes and loss."""
    figure, axes = panels(3, sharey=True)
    plots = (
        ("convergence", "N = ", "Shifted, K = 3"),
        ("class_count", "K = ", "Shifted, N = 16"),
        ("losses", "", "Uniform, K = 3"),
    )
    for panel, (name, prefix, title) in zip(axes, plots, strict=True):
        for key, run in results[name].items():
            band(
                panel, run["steps"], run["uniform" if name == "losses" else "shifted"], prefix + key
            )
        panel.set(title=title, xlabel="step")
        panel.set_xscale("symlog", linthresh=100)
        panel.legend(loc="lower right")
    axes[0].set_ylabel("agreement with 1-NN")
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
    levels = list(map(int, results["noisy_start"]))
    noise.plot(levels, list(results["noisy_start"].values()), "o", color=COLOURS[0], alpha=0.6)
    reported = ([1.1, 2.1, 3.1], [1, 0.78, 0.44], [0, 0.28, 0.07])
    noise.errorbar(*reported, fmt="s", color=COLOURS[1], label="reported")
    noise.set(xlabel="noise in the start, ε", ylabel="shifted accuracy", xticks=levels)
    for name, found in results["heads"].items():
        sweep(heads, found, name)
    heads.set(xlabel="classes, K", ylabel="uniform accuracy")
    for axes in (scaling, noise, heads):
        axes.legend()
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
