"""One look for every figure, drawn without pyplot's global state."""

import io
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

from nearshot.files.atomic import write_whole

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
    """The mean over seeds, shaded two standard errors each way. `by_seed` is (seed, x)."""
    values = np.asarray(by_seed, dtype=float)
    mean = values.mean(axis=0)
    error = 2 * values.std(axis=0, ddof=1) / len(values) ** 0.5 if len(values) > 1 else 0
    (line,) = axes.plot(x, mean, label=label, **style)
    axes.fill_between(x, mean - error, mean + error, color=line.get_color(), alpha=0.18, lw=0)


def sweep(
    axes: Axes, by_setting: Mapping[Any, Any], label: str | None = None, **style: Any
) -> None:
    """A band through each numeric setting's values for every seed."""
    by_seed = np.transpose(list(by_setting.values()))
    band(axes, [float(key) for key in by_setting], by_seed, label, **{"marker": "o"} | style)


def bars(axes: Axes, by_name: Mapping[str, Sequence[float]], label: str) -> None:
    """A bar for each name's mean over seeds, with two standard errors."""
    values = np.array(list(by_name.values()))
    errors = 2 * values.std(axis=1, ddof=1) / values.shape[1] ** 0.5
    axes.bar_label(
        axes.barh(list(by_name), values.mean(axis=1), 0.6, xerr=errors), fmt="%.3f", padding=3
    )
    axes.set(xlabel=label, xlim=(0, 1.2 * values.max()))
    axes.invert_yaxis()


def matrix_image(axes: Axes, matrix: Any, title: str) -> None:
    reach = np.abs(matrix).max()
    axes.figure.colorbar(axes.imshow(matrix, cmap="RdBu", vmin=-reach, vmax=reach))
    axes.set(title=title, xticks=[], yticks=[])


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
    write_whole(stem.with_suffix(".pdf"), buffer.getvalue())
    write_whole(stem.with_suffix(".png"), image := png(figure))
    return image
