"""Drawing trained scores, controls and reported values, with one look in every paper's figures."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from nearshot.reports.figures import plot_bars, plot_sweep
from nearshot.research.papers.controls import Scores

_CONTROL_STYLES: dict[str, dict[str, Any]] = {
    "constant": {"color": "0.55", "ls": ":", "marker": "+"},
    "majority vote": {"color": "0.45", "ls": "--", "marker": "x"},
    "mean label": {"color": "0.45", "ls": "--", "marker": "x"},
    "untrained": {"color": "0.2", "ls": "-.", "marker": "1"},
    "best possible": {"color": "k", "ls": "-", "marker": "|"},
}
_OTHER_CONTROL_STYLE = {"color": "#882255", "ls": (0, (5, 1, 1, 1, 1, 1)), "marker": "2"}
"""The look of a control that only one paper has."""


class _ControlMark(NamedTuple):
    """A control's mean score over seeds, and the Matplotlib keywords that draw and label it."""

    score: float
    style: dict[str, Any]


def _iter_control_marks(scores: Scores) -> Iterator[_ControlMark]:
    """Yield the mean score and plot style of each control, and of the best possible if known.

    A control is a baseline that has learned nothing, such as a constant or the untrained model.
    """
    by_name = scores["controls"] | {"best possible": scores["best"]}
    for name, by_seed in by_name.items():
        if by_seed:
            style = _CONTROL_STYLES.get(name, _OTHER_CONTROL_STYLE) | {"lw": 1, "label": name}
            yield _ControlMark(float(np.mean(by_seed)), style)


def plot_control_levels(axes: Axes, scores: Scores) -> None:
    """Draw a horizontal line at the mean score of each control.

    A control is a baseline that has learned nothing, such as a constant or the untrained model. The
    best possible score gets a line too, if it is known.
    """
    for mark in _iter_control_marks(scores):
        line = axes.axhline(mark.score, **mark.style)
        line.set_marker("")


def plot_control_curves(axes: Axes, scores_by_setting: Mapping[str, Scores]) -> None:
    """Draw each control's mean score against a numeric setting, whose values are the keys.

    A control is a baseline that has learned nothing, such as a constant or the untrained model. The
    best possible score gets a curve too, if it is known.
    """
    settings = [float(setting) for setting in scores_by_setting]
    marks_by_setting = [_iter_control_marks(scores) for scores in scores_by_setting.values()]
    for control_marks in zip(*marks_by_setting, strict=True):
        style = control_marks[0].style
        # A single point has no line, so only then is a marker needed.
        if len(settings) > 1:
            style = style | {"marker": ""}
        axes.plot(settings, [mark.score for mark in control_marks], **style)


def plot_trained_curve(
    axes: Axes, scores_by_setting: Mapping[str, Scores], label: str, **style: Any
) -> None:
    """Draw the trained model's score against a numeric setting, with its 95% band over seeds.

    The setting's values are the keys. `label` goes in the legend, and `style` to Matplotlib.
    """
    trained = {setting: scores["trained"] for setting, scores in scores_by_setting.items()}
    plot_sweep(axes, trained, label, **style)


def plot_trained_bars(axes: Axes, scores_by_name: Mapping[str, Scores], axis_label: str) -> None:
    """Draw a horizontal bar for each trained model's score, with its controls marked on the bar.

    The keys of `scores_by_name` label the bars, and `axis_label` the axis of scores. A control is a
    baseline that has learned nothing, such as a constant or the untrained model. The best possible
    score is marked too, if known. A mark beyond the end of the axis is left out.
    """
    trained = {name: scores["trained"] for name, scores in scores_by_name.items()}
    plot_bars(axes, trained, axis_label)
    for position, scores in enumerate(scores_by_name.values()):
        for mark in _iter_control_marks(scores):
            if mark.score <= axes.get_xlim()[1]:
                (point,) = axes.plot(mark.score, position, ms=9, clip_on=False, **mark.style)
                point.set_linestyle("")


def plot_reported(
    axes: Axes, x: ArrayLike, y: ArrayLike, *, y_error: ArrayLike | None = None, colour: str = "k"
) -> None:
    """Draw the values that a paper reports as hollow diamonds, with error bars if given.

    The points are (`x`, `y`), and `y_error` is how far each bar reaches above and below its point.
    """
    axes.plot(x, y, "D", color=colour, mfc="white", ms=4.5, label="reported", zorder=3)
    if y_error is not None:
        axes.errorbar(x, y, y_error, fmt="none", color=colour, lw=0.8)
