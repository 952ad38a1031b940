"""The figure and the page for an identified language model."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from nearshot.files.atomic import write_whole
from nearshot.reports.figures import COLOURS, house_style, panels, save_figure
from nearshot.research.analysis.language_models import Findings
from nearshot.research.reports.identification import (
    PAGE,
    Tables,
    agreement_table,
    write_identification,
)
from nearshot.wording import score_text

_BIASES = {
    "frequency": "frequency: for each example of it",
    "recency": "recency: more, if the last example has it",
    "nearness": "nearness: more, if the nearest example has it",
}


def language_model_tables(found: Findings) -> Tables:
    accuracy = [[name, score_text(*score)] for name, score in found.accuracy.items()]
    bias = [
        [_BIASES[name], "{:+.1f} ({:+.1f} to {:+.1f})".format(*(100 * end for end in score))]
        for name, score in found.bias.items()
    ]
    return [
        agreement_table(found.identification),
        (["predictor", "accuracy"], accuracy),
        (["a label's probability gains", "points"], bias),
    ]


def write_language_model(folder: Path, found: Findings) -> Path:
    plain = found.as_json()
    write_whole(folder / "identify.json", json.dumps(plain, indent=2, ensure_ascii=False))
    with house_style():
        image = save_figure(draw_findings({found.model: plain}), folder / "identify_model")
    caption = "What explains its answers, how often they are right, and what each example weighs."
    write_identification(
        folder,
        f"What does {found.model} do with its examples?",
        f"{found.identification.summary} ({found.prompts}.)",
        language_model_tables(found),
        [(image, caption)],
        found.sample,
    )
    return folder / PAGE


def draw_findings(by_model: Mapping[str, Any]) -> Figure:
    """A row of panels for each model's `Findings.as_json`."""
    figure, axes = panels(3, len(by_model))
    for row, (name, found) in enumerate(by_model.items()):
        agreement, accuracy, places = axes[3 * row : 3 * row + 3]
        ends = ("predictions", "predictions_low", "predictions_high")
        _intervals(
            agreement, {one["candidate"]: [one[end] for end in ends] for one in found["table"]}
        )
        agreement.set(xlabel="share of variance explained", ylabel="candidate")
        _intervals(accuracy, {key: list(one.values()) for key, one in found["accuracy"].items()})
        accuracy.set(title=name.rpartition("/")[2].replace("$", r"\$"), xlabel="accuracy")
        accuracy.set_ylabel("predictor")
        mean, low, high = 100 * np.array([list(one.values()) for one in found["by_position"]]).T
        places.errorbar(range(1, len(mean) + 1), mean, _reach(mean, low, high), fmt="o-", capsize=3)
        places.xaxis.set_major_locator(MaxNLocator(integer=True))
        places.axhline(0, color="0.55", ls=":", lw=1)
        places.set(xlabel="place of the example", ylabel="its label's gain, points")
    return figure


def _intervals(axes: Axes, by_name: Mapping[str, list[float]]) -> None:
    mean, low, high = np.clip(list(by_name.values()), 0, 1).T
    axes.barh(list(by_name), mean, 0.6, xerr=_reach(mean, low, high), color=COLOURS[5], capsize=2)
    axes.set_xlim(0, 1)
    axes.invert_yaxis()


def _reach(mean: Any, low: Any, high: Any) -> Any:
    return np.maximum([mean - low, high - mean], 0)
