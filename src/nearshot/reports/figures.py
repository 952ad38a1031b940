"""One look for every figure, drawn without pyplot's global state."""

import io
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import NullLocator

from nearshot.core.scores import margin_of_error
from nearshot.files.atomic import write_atomic

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#555555")
_STYLE: dict[Any, Any] = {
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "font.size": 9,
    "legend.frameon": False,
    "legend.fontsize": 8,
    "lines.markersize": 4,
    "pdf.fonttype": 42,
}


@contextmanager
def house_style() -> Iterator[None]:
    with matplotlib.rc_context(_STYLE):
        yield


def panels(columns: int, rows: int = 1, *, sharey: bool = False) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(max(4.6, 3.3 * columns), 2.9 * rows), layout="constrained")
    return figure, list(figure.subplots(rows, columns, squeeze=False, sharey=sharey).flat)


def band(
    axes: Axes, x: Sequence[float], by_seed: Any, label: str | None = None, **style: Any
) -> None:
    """The mean over seeds, with its 95% interval shaded and edged. `by_seed` is (seed, x)."""
    mean, error = _interval(by_seed)
    (line,) = axes.plot(x, mean, label=label, **style)
    colour = line.get_color()
    fill: Any = {"facecolor": (colour, 0.25), "edgecolor": (colour, 0.6), "lw": 0.5}
    axes.fill_between(x, mean - error, mean + error, **fill)
    if "marker" in style:  # Caps still show where the band is thinner than the line.
        axes.errorbar(x, mean, error, fmt="none", color=colour, capsize=4, lw=0.8, capthick=0.8)


def sweep(
    axes: Axes, by_setting: Mapping[Any, Any], label: str | None = None, **style: Any
) -> None:
    """A band through each numeric setting's values for every seed."""
    by_seed = np.transpose(list(by_setting.values()))
    band(axes, [float(key) for key in by_setting], by_seed, label, **{"marker": "o"} | style)


def bars(axes: Axes, by_name: Mapping[str, Sequence[float]], label: str) -> None:
    """A bar for each name's mean over seeds, with its 95% interval."""
    means, errors = np.transpose([_interval(values) for values in by_name.values()])
    drawn = axes.barh(list(by_name), means, 0.6, xerr=errors, color=COLOURS[5], capsize=3)
    axes.set(xlabel=label, xlim=(0, 1.05 * max(1, *(means + errors))))
    for bar, mean in zip(drawn, means, strict=True):
        place = (1, bar.get_center()[1])
        axes.annotate(f" {mean:.3f}", place, xycoords=("axes fraction", "data"), va="center")
    axes.invert_yaxis()


def _interval(by_seed: Any) -> tuple[Any, Any]:
    values = np.asarray(by_seed, dtype=float)
    return values.mean(axis=0), np.nan_to_num(margin_of_error(values), posinf=0)


def matrix_image(axes: Axes, matrix: Any, title: str, rows: str, columns: str) -> None:
    reach = np.abs(matrix).max()
    image = axes.imshow(matrix, cmap="RdBu", vmin=-reach, vmax=reach)
    axes.figure.colorbar(image, label="weight")
    axes.set(title=title, xticks=[], yticks=[], xlabel=columns, ylabel=rows)


def shared_legend(figure: Figure) -> None:
    """One legend under all the panels, with each label once."""
    entries: dict[str, Any] = {}
    for axes in figure.axes:
        handles, labels = axes.get_legend_handles_labels()
        entries |= dict(zip(labels, handles, strict=True))
    rows = math.ceil(len(entries) / int(figure.get_figwidth() / 1.6))
    figure.set_figheight(figure.get_figheight() + 0.2 * rows)
    columns = math.ceil(len(entries) / rows)
    figure.legend(list(entries.values()), list(entries), loc="outside lower center", ncols=columns)


def log_ticks(axes: Axes, ticks: Sequence[float]) -> None:
    """A logarithmic x axis, labelled at just these values."""
    axes.set_xscale("log")
    axes.set_xticks(ticks, [f"{tick:,g}" for tick in ticks])
    axes.xaxis.set_minor_locator(NullLocator())


def png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=130)
    return buffer.getvalue()


def save_figure(figure: Figure, stem: Path) -> bytes:
    """Write a PNG to look at and a PDF to publish, and return the PNG."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="pdf", metadata={"CreationDate": None})
    write_atomic(stem.with_suffix(".pdf"), buffer.getvalue())
    write_atomic(stem.with_suffix(".png"), image := png(figure))
    return image
