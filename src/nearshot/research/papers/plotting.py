"""How controls and reported values look, in every paper's figures."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from nearshot.reports.figures import bars, sweep
from nearshot.research.papers.controls import Scores

_STYLES: dict[str, dict[str, Any]] = {
    "constant": {"color": "0.55", "ls": ":", "marker": "+"},
    "majority vote": {"color": "0.45", "ls": "--", "marker": "x"},
    "mean label": {"color": "0.45", "ls": "--", "marker": "x"},
    "untrained": {"color": "0.2", "ls": "-.", "marker": "1"},
    "best possible": {"color": "k", "ls": "-", "marker": "|"},
}
_OTHER = {"color": "#882255", "ls": (0, (5, 1, 1, 1, 1, 1)), "marker": "2"}


def _controls(found: Scores) -> Iterator[tuple[str, float, dict[str, Any]]]:
    for name, each in (found["controls"] | {"best possible": found["best"]}).items():
        if each:
            yield name, float(np.mean(each)), _STYLES.get(name, _OTHER) | {"lw": 1, "label": name}


def control_levels(axes: Axes, found: Scores) -> None:
    for _, level, style in _controls(found):
        axes.axhline(level, **style).set_marker("")


def control_lines(axes: Axes, by_setting: Mapping[str, Scores]) -> None:
    """Across numeric settings."""
    alone = {"marker": ""} if len(by_setting) > 1 else {}
    for same in zip(*map(_controls, by_setting.values()), strict=True):
        levels = [level for _, level, _ in same]
        axes.plot(list(map(float, by_setting)), levels, **same[0][2] | alone)


def trained_sweep(axes: Axes, by_setting: Mapping[str, Scores], label: str, **style: Any) -> None:
    sweep(axes, {key: found["trained"] for key, found in by_setting.items()}, label, **style)


def trained_bars(axes: Axes, by_name: Mapping[str, Scores], label: str) -> None:
    """With each bar's controls marked on it."""
    bars(axes, {name: found["trained"] for name, found in by_name.items()}, label)
    for place, found in enumerate(by_name.values()):
        for _, level, style in _controls(found):
            if level <= axes.get_xlim()[1]:
                axes.plot(level, place, ms=9, clip_on=False, **style)[0].set_linestyle("")


def reported(axes: Axes, x: Any, y: Any, error: Any = None, *, colour: str = "k") -> None:
    """The paper's own figures."""
    axes.plot(x, y, "D", color=colour, mfc="white", ms=4.5, label="reported", zorder=3)
    if error is not None:
        axes.errorbar(x, y, error, fmt="none", color=colour, lw=0.8)
