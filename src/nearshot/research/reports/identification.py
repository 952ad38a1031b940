"""The tables, the figures and the HTML page that report which algorithm a trained model runs."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from nearshot.reports.figures import (
    COLOURS,
    add_shared_legend,
    house_style,
    make_panels,
    plot_band,
    plot_matrix,
    save_figure,
)
from nearshot.reports.pages import write_page
from nearshot.research.analysis.candidates import ITERATIVE_CANDIDATES
from nearshot.research.analysis.identification import Identification
from nearshot.research.analysis.probes import LOWER_QUANTILE, UPPER_QUANTILE
from nearshot.research.analysis.saved_run import AgreementOverTraining, CandidateComparison

REPORT_PAGE = "identify.html"
_MEASURE_HEADINGS = {
    "predictions": "predictions",
    "beyond_trivial": "beyond trivial",
    "predictions_seen": "training tasks",
    "sensitivity": "sensitivity",
    "predictions_shifted": "predictions, shifted",
    "sensitivity_shifted": "sensitivity, shifted",
}
_SMALLEST_PLOTTED_SHARE = 1e-6
_LARGEST_PLOTTED_SHARE = 10


class PrintableTable(NamedTuple):
    """A table whose cells are formatted as text, for a terminal or a page."""

    header: list[str]
    rows: list[list[str]]


def format_agreement_table(result: Identification) -> PrintableTable:
    """Return a printable table of how closely each candidate algorithm imitates a model.

    A row has the algorithm's fitted settings, and its R² with the model on each thing that was
    measured, such as the predictions or their response to a changed label.
    """
    measures = [measure for measure in _MEASURE_HEADINGS if measure in result.table.columns]
    rows = []
    for row in result.table.to_dicts():
        agreements = [_format_agreement(row, measure) for measure in measures]
        rows.append([row["candidate"], row["settings"], *agreements])
    headings = [_MEASURE_HEADINGS[measure] for measure in measures]
    return PrintableTable(["agreement", "settings", *headings], rows)


def _format_agreement(row: dict[str, Any], measure: str) -> str:
    """Return an R² and its interval as "value (low to high)", or "under 0" if it is negative.

    `row` is one candidate algorithm's row of `Identification.table`, and `measure` names the
    column. The low end is shown as no less than −1.
    """
    value = row[measure]
    if value < 0:
        return "under 0"
    low = max(row[f"{measure}_low"], -1)
    high = row[f"{measure}_high"]
    return f"{value:.3f} ({low:.3f} to {high:.3f})"


def format_run_tables(result: Identification) -> list[PrintableTable]:
    """Return printable tables of how closely classical algorithms imitate a trained model.

    The first is for the model's output. A second is for each of its layers, if those were analysed.
    """
    tables = [format_agreement_table(result)]
    if result.layers is not None:
        tables.append(_format_layer_table(result.layers))
    return tables


def _format_layer_table(layers: pl.DataFrame) -> PrintableTable:
    """Return a printable table of the classical algorithm that each layer of a model acts as.

    `layers` is `Identification.layers`. Each iterative algorithm, such as gradient descent, has a
    column too, with the number of its steps that best matches the layer and the R² of that match.
    """
    rows = []
    for (layer,), layer_rows in layers.partition_by("layer", as_dict=True).items():
        by_candidate = {row["candidate"]: row for row in layer_rows.to_dicts()}
        best = max(by_candidate.values(), key=lambda row: (row["named"], row["nearest"]))
        acts_as = f"{best['candidate']} ({best['settings']}): {best['predictions']:.3f}"
        if not best["named"]:
            acts_as = f"none; nearest is {acts_as}"
        iterative = [by_candidate[name] for name in ITERATIVE_CANDIDATES]
        steps = [f"step {row['steps']:.0f}: {row['predictions']:.3f}" for row in iterative]
        rows.append([str(layer), acts_as, *steps])
    return PrintableTable(["layer", "acts as", *ITERATIVE_CANDIDATES], rows)


def write_identification_page(
    folder: Path,
    *,
    title: str,
    summary: str,
    tables: list[PrintableTable],
    figures: list[tuple[bytes, str]],
    sample_prompt: str = "",
) -> Path:
    """Write identify.html, the report of which algorithm a model acts as, and return its path.

    It goes in `folder`. Each of `figures` is a PNG with its caption. `sample_prompt` is the text of
    one prompt to show, and is given only for a language model.
    """
    page = folder / REPORT_PAGE
    write_page(
        page,
        "nearshot.research.reports",
        "identification.html",
        title=title,
        summary=summary,
        tables=tables,
        figures=figures,
        sample=sample_prompt,
    )
    return page


def write_run_report(
    folder: Path,
    result: Identification,
    history: AgreementOverTraining,
    comparison: CandidateComparison,
) -> Path:
    """Write the figures and the page on which algorithm a trained model acts as.

    They go in `folder`, and the page's path is returned. `history` holds how well the candidate
    algorithms imitated the model during training, and `comparison` holds their errors and the
    model's, and the weights that each gives to the examples' labels.
    """
    colours = dict(zip(history.unexplained_shares, COLOURS, strict=False))
    colours |= {"model": "k", "untrained": "0.6"}
    with house_style():
        captioned = {
            "course": (
                _draw_training_and_length(history, comparison, colours),
                "How the answer changed during training, and error on new tasks against prompt "
                "length.",
            ),
            "weights": (
                _draw_label_weights(comparison, colours),
                "Effective weights: how far an answer moves when one example's label does.",
            ),
        }
        if result.layers is not None:
            captioned["layers"] = (
                _draw_layers(result.layers),
                "The step of each iterative algorithm that is nearest to each layer's read-out.",
            )
        figures = [
            (save_figure(figure, folder / f"identify_{name}"), caption)
            for name, (figure, caption) in captioned.items()
        ]
    return write_identification_page(
        folder,
        title="Which algorithm did this model learn?",
        summary=result.summary,
        tables=format_run_tables(result),
        figures=figures,
    )


def _line_style(name: str, colours: dict[str, str]) -> dict[str, Any]:
    """Return Matplotlib's keywords for the line of the model or candidate called `name`.

    They are its "color" from `colours` and, for "model", a wide "linewidth", to show from under a
    candidate that matches it.
    """
    if name == "model":
        return {"color": colours[name], "linewidth": 3.5}
    return {"color": colours[name]}


def _clip_for_log_axis(shares: np.ndarray) -> np.ndarray:
    """Return shares of unexplained variance, clipped to between 10⁻⁶ and 10 for a log axis."""
    return np.clip(shares, _SMALLEST_PLOTTED_SHARE, _LARGEST_PLOTTED_SHARE)


def _draw_training_and_length(
    history: AgreementOverTraining, comparison: CandidateComparison, colours: dict[str, str]
) -> Figure:
    """Draw two panels that compare a trained model with candidate algorithms.

    One has the share of the model's variance that each candidate fails to explain, by training
    step. The other has each one's squared error, by the number of examples in a prompt.
    """
    figure, (training_axes, length_axes) = make_panels(2)
    _plot_training(training_axes, history, colours)
    _plot_errors_by_length(length_axes, comparison, colours)
    add_shared_legend(figure)
    return figure


def _plot_training(axes: Axes, history: AgreementOverTraining, colours: dict[str, str]) -> None:
    """Plot how poorly each candidate algorithm imitates the model, against the training step.

    The measure is 1 − R² between their predictions, with its 95% bootstrap interval.
    """
    for name, by_step in history.unexplained_shares.items():
        shares = _clip_for_log_axis(np.array(by_step)).T
        axes.plot(history.steps, shares[0], "o-", color=colours[name], label=name)
        low, high = np.quantile(shares[1:], [LOWER_QUANTILE, UPPER_QUANTILE], axis=0)
        axes.fill_between(history.steps, low, high, color=colours[name], alpha=0.25, lw=0)
    axes.set(xlabel="training step", ylabel="share of the answers missed", yscale="log")


def _plot_errors_by_length(
    axes: Axes, comparison: CandidateComparison, colours: dict[str, str]
) -> None:
    """Plot the squared error of the model and of each candidate against the number of examples."""
    top = 1.5 * max(comparison.errors[name].mean(dim=0).max() for name in ("model", "constant"))
    for name, errors in comparison.errors.items():
        # Where a candidate diverges, its band would cover the whole panel.
        visible_errors = errors.where(errors.mean(dim=0) < 2 * top, np.nan)
        plot_band(axes, comparison.lengths, visible_errors, name, **_line_style(name, colours))
    axes.axvline(comparison.trained_length, color="grey", ls=":", label="trained length")
    upper_limit = float(top) if top else None
    axes.set(xlabel="prompt length", ylabel="squared error", ylim=(0, upper_limit))


def _draw_label_weights(comparison: CandidateComparison, colours: dict[str, str]) -> Figure:
    """Draw how much each example's label moves the predictions of a model and of its imitators.

    The imitators are the candidate algorithms that were fitted to the model. One panel has the mean
    weight of a label by its example's rank in distance from the query, and one has the model's
    weights against the first candidate's. A third shows the learner's `effective_weights`, a matrix
    that summarises its attention, if it has one.
    """
    matrix = comparison.effective_weights
    figure, all_axes = make_panels(2 if matrix is None else 3)
    rank_axes, scatter_axes = all_axes[:2]

    for name, weights in comparison.label_weights.items():
        ranks = range(1, weights.shape[-1] + 1)
        plot_band(rank_axes, ranks, weights.mean(axis=1), name, **_line_style(name, colours))
    rank_axes.set(xlabel="example, nearest first", ylabel="mean weight")
    rank_axes.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]

    model, candidate = list(comparison.label_weights)[:2]
    scatter_axes.plot(
        comparison.label_weights[candidate].ravel(),
        comparison.label_weights[model].ravel(),
        ".",
        ms=1.5,
        alpha=0.3,
        color=colours[candidate],
        rasterized=True,
    )
    scatter_axes.axline((0, 0), slope=1, color="k", lw=0.6)
    scatter_axes.set(xlabel=f"weight under {candidate}", ylabel="weight in the model")

    if matrix is not None:
        plot_matrix(all_axes[2], matrix.numpy(), "Effective weight matrix", "row", "column")
    add_shared_legend(figure)
    return figure


def _draw_layers(layers: pl.DataFrame) -> Figure:
    """Draw how many steps of each iterative algorithm each layer of a model is most like.

    A second panel has the share of the variance of the layer's predictions that this best match
    leaves unexplained, with a constant prediction for reference. `layers` is
    `Identification.layers`.
    """
    figure, (step_axes, missed_axes) = make_panels(2)
    for name in (*ITERATIVE_CANDIDATES, "constant"):
        rows = layers.filter(candidate=name)
        style: dict[str, Any] = (
            {"color": "0.55", "ls": ":"} if name == "constant" else {"marker": "o"}
        )
        missed = _clip_for_log_axis(1 - rows["predictions"].to_numpy())
        low = _clip_for_log_axis(1 - rows["predictions_high"].to_numpy())
        high = _clip_for_log_axis(1 - rows["predictions_low"].to_numpy())
        (line,) = missed_axes.plot(rows["layer"], missed, label=name, **style)
        missed_axes.fill_between(rows["layer"], low, high, color=line.get_color(), alpha=0.25, lw=0)
        if name != "constant":
            step_axes.plot(rows["layer"], rows["steps"], "o-")
    ticks = layers["layer"].unique(maintain_order=True)
    step_axes.set(xlabel="layer", ylabel="nearest step", xticks=ticks, ylim=(0, None))
    missed_axes.set(xlabel="layer", ylabel="share of the read-out missed", xticks=ticks)
    missed_axes.set_yscale("log")
    add_shared_legend(figure)
    return figure
