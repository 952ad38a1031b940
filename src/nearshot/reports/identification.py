"""The figures and the page for an identified run."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from nearshot.analysis.identification import Identification
from nearshot.reports.figures import COLOURS, house_style, matrix_image, panels, save_figure
from nearshot.reports.pages import write_page

MEASURES = ("predictions", "sensitivity", "predictions_shifted", "sensitivity_shifted")


def agreement_rows(result: Identification) -> list[list[str]]:
    def cell(row: dict[str, Any], measure: str) -> str:
        value, low, high = (row[measure + end] for end in ("", "_low", "_high"))
        return "under 0" if value < 0 else f"{value:.3f} ({max(low, -1):.3f} to {high:.3f})"

    return [
        [row["candidate"], row["settings"], *(cell(row, m) for m in MEASURES)]
        for row in result.table.to_dicts()
    ]


def write_identification(
    folder: Path, result: Identification, history: dict[str, Any], beside: dict[str, Any]
) -> Path:
    with house_style():
        colours = dict(zip(history["agreement"], COLOURS, strict=False)) | {"model": "k"}
        figures = [
            (
                save_figure(_course(history, beside, colours), folder / "identify_course"),
                "How the answer changed during training, and error on the task against prompt "
                "length.",
            ),
            (
                save_figure(_weights(beside, colours), folder / "identify_weights"),
                "Effective weights: how far an answer moves when one example's label does.",
            ),
        ]
    header = ["Candidate", "Settings", *(m.replace("_", ", ").capitalize() for m in MEASURES)]
    page = folder / "identify.html"
    title = "Which algorithm did this model learn?"
    table = {"header": header, "rows": agreement_rows(result), "figures": figures}
    write_page(page, "identification.html", title=title, summary=result.summary, **table)
    return page


def _emphasis(name: str) -> dict[str, Any]:
    """The model is drawn wide, to show from under a candidate that matches it."""
    return {"linewidth": 3.5} if name == "model" else {}


def _course(history: dict[str, Any], beside: dict[str, Any], colours: dict[str, str]) -> Figure:
    figure, (training, length) = panels(2)
    for name, values in history["agreement"].items():
        missed = np.maximum(1 - np.array(values), 1e-6)
        training.plot(history["steps"], missed, "o-", color=colours[name], label=name)
    training.set(xlabel="training step", ylabel="share of the answers missed", yscale="log")
    for name, errors in beside["errors"].items():
        style: Any = _emphasis(name) | {"label": "the model" if name == "model" else None}
        length.plot(beside["lengths"], errors, "o-", color=colours[name], **style)
    length.axvline(beside["trained_length"], color="grey", ls=":", label="trained length")
    top = 1.5 * max(beside["errors"]["model"]) or None
    length.set(xlabel="prompt length", ylabel="squared error", ylim=(0, top))
    figure.legend(loc="outside lower center", ncols=4)
    return figure


def _weights(beside: dict[str, Any], colours: dict[str, str]) -> Figure:
    figure, (ranks, scatter, *rest) = panels(2 if beside["matrix"] is None else 3)
    for name, weights in beside["weights"].items():
        places, means = np.arange(weights.shape[1]) + 1, weights.mean(axis=0)
        ranks.plot(places, means, ".-", color=colours[name], label=name, **_emphasis(name))
    ranks.set(xlabel="example, nearest first", ylabel="mean weight")
    ranks.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    ranks.legend()
    (_, ours), (name, theirs), *_ = beside["weights"].items()
    scatter.plot(
        theirs.ravel(), ours.ravel(), ".", ms=1.5, alpha=0.3, color=colours[name], rasterized=True
    )
    scatter.axline((0, 0), slope=1, color="k", lw=0.6)
    scatter.set(xlabel=f"weight under {name}", ylabel="weight in the model")
    for axes in rest:
        matrix_image(axes, beside["matrix"].numpy(), "Effective weight matrix", "row", "column")
    return figure
