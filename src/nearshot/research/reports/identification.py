"""The tables, the figures and the page for an identified run."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from matplotlib.figure import Figure

from nearshot.reports.figures import (
    COLOURS,
    band,
    house_style,
    matrix_image,
    panels,
    save_figure,
    shared_legend,
)
from nearshot.reports.pages import write_page
from nearshot.research.analysis.candidates import ITERATIVE
from nearshot.research.analysis.identification import Identification

PAGE = "identify.html"
Table = tuple[list[str], list[list[str]]]
Tables = list[Table]
_MEASURES = {
    "predictions": "predictions",
    "beyond_trivial": "beyond trivial",
    "predictions_seen": "training tasks",
    "sensitivity": "sensitivity",
    "predictions_shifted": "predictions, shifted",
    "sensitivity_shifted": "sensitivity, shifted",
}


def agreement_table(result: Identification) -> Table:
    def cell(row: dict[str, Any], measure: str) -> str:
        value, low, high = (row[measure + end] for end in ("", "_low", "_high"))
        return "under 0" if value < 0 else f"{value:.3f} ({max(low, -1):.3f} to {high:.3f})"

    measures = [measure for measure in _MEASURES if measure in result.table.columns]
    rows = [
        [row["candidate"], row["settings"], *(cell(row, measure) for measure in measures)]
        for row in result.table.to_dicts()
    ]
    return ["agreement", "settings", *map(_MEASURES.__getitem__, measures)], rows


def run_tables(result: Identification) -> Tables:
    return [agreement_table(result), *([] if result.layers is None else [_by_layer(result.layers)])]


def _by_layer(layers: pl.DataFrame) -> Table:
    rows = []
    for (number,), found in layers.partition_by("layer", as_dict=True).items():
        each = {row["candidate"]: row for row in found.to_dicts()}
        lead = max(each.values(), key=lambda row: (row["named"], row["nearest"]))
        told = f"{lead['candidate']} ({lead['settings']}): {lead['predictions']:.3f}"
        steps = [f"step {each[n]['steps']:.0f}: {each[n]['predictions']:.3f}" for n in ITERATIVE]
        rows.append([str(number), told if lead["named"] else f"none; nearest is {told}", *steps])
    return ["layer", "acts as", *ITERATIVE], rows


def write_identification(
    folder: Path,
    title: str,
    summary: str,
    tables: Tables,
    figures: list[tuple[bytes, str]],
    sample: str = "",
) -> None:
    shown = {"tables": tables, "figures": figures, "sample": sample}
    write_page(
        folder / PAGE,
        "nearshot.research.reports",
        "identification.html",
        title=title,
        summary=summary,
        **shown,
    )


def write_run(
    folder: Path, result: Identification, history: dict[str, Any], beside: dict[str, Any]
) -> Path:
    colours = dict(zip(history["missed"], COLOURS, strict=False))
    colours |= {"model": "k", "untrained": "0.6"}
    with house_style():
        drawn = {
            "course": (
                _course(history, beside, colours),
                "How the answer changed during training, and error on new tasks against prompt "
                "length.",
            ),
            "weights": (
                _weights(beside, colours),
                "Effective weights: how far an answer moves when one example's label does.",
            ),
        }
        if result.layers is not None:
            caption = (
                "The step of each iterative algorithm that is nearest to each layer's read-out."
            )
            drawn["layers"] = (_layers(result.layers), caption)
        figures = [
            (save_figure(figure, folder / f"identify_{name}"), caption)
            for name, (figure, caption) in drawn.items()
        ]
    title = "Which algorithm did this model learn?"
    write_identification(folder, title, result.summary, run_tables(result), figures)
    return folder / PAGE


def _emphasis(name: str) -> dict[str, Any]:
    """The model is drawn wide, to show from under a candidate that matches it."""
    return {"linewidth": 3.5} if name == "model" else {}


def _course(history: dict[str, Any], beside: dict[str, Any], colours: dict[str, str]) -> Figure:
    figure, (training, length) = panels(2)
    for name, resampled in history["missed"].items():
        missed, steps = np.clip(resampled, 1e-6, 10).T, history["steps"]
        training.plot(steps, missed[0], "o-", color=colours[name], label=name)
        ends = np.quantile(missed[1:], [0.025, 0.975], axis=0)
        training.fill_between(steps, *ends, color=colours[name], alpha=0.25, lw=0)
    training.set(xlabel="training step", ylabel="share of the answers missed", yscale="log")
    top = 1.5 * max(beside["errors"][name].mean(dim=0).max() for name in ("model", "constant"))
    for name, errors in beside["errors"].items():
        # Where a candidate diverges, its band would cover the whole panel.
        errors = errors.where(errors.mean(dim=0) < 2 * top, np.nan)
        band(length, beside["lengths"], errors, name, color=colours[name], **_emphasis(name))
    length.axvline(beside["trained_length"], color="grey", ls=":", label="trained length")
    length.set(xlabel="prompt length", ylabel="squared error", ylim=(0, float(top) or None))
    shared_legend(figure)
    return figure


def _weights(beside: dict[str, Any], colours: dict[str, str]) -> Figure:
    figure, (ranks, scatter, *rest) = panels(2 if beside["matrix"] is None else 3)
    for name, weights in beside["weights"].items():
        places = range(1, weights.shape[-1] + 1)
        band(ranks, places, weights.mean(axis=1), name, color=colours[name], **_emphasis(name))
    ranks.set(xlabel="example, nearest first", ylabel="mean weight")
    ranks.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    (_, ours), (name, theirs), *_ = beside["weights"].items()
    scatter.plot(
        theirs.ravel(), ours.ravel(), ".", ms=1.5, alpha=0.3, color=colours[name], rasterized=True
    )
    scatter.axline((0, 0), slope=1, color="k", lw=0.6)
    scatter.set(xlabel=f"weight under {name}", ylabel="weight in the model")
    for axes in rest:
        matrix_image(axes, beside["matrix"].numpy(), "Effective weight matrix", "row", "column")
    shared_legend(figure)
    return figure


def _layers(layers: pl.DataFrame) -> Figure:
    figure, (steps, missed) = panels(2)
    for name in (*ITERATIVE, "constant"):
        own = layers.filter(candidate=name)
        style = {"color": "0.55", "ls": ":"} if name == "constant" else {"marker": "o"}
        share, high, low = (
            np.clip(1 - own[f"predictions{end}"].to_numpy(), 1e-6, 10)
            for end in ("", "_low", "_high")
        )
        (line,) = missed.plot(own["layer"], share, label=name, **style)  # type: ignore[arg-type]
        missed.fill_between(own["layer"], low, high, color=line.get_color(), alpha=0.25, lw=0)
        if name != "constant":
            steps.plot(own["layer"], own["steps"], "o-")
    steps.set(xlabel="layer", ylabel="nearest step", xticks=own["layer"], ylim=(0, None))
    missed.set(xlabel="layer", ylabel="share of the read-out missed", xticks=own["layer"])
    missed.set_yscale("log")
    shared_legend(figure)
    return figure
