"""The HTML report of each class's share of some rows, written for a reader who made none of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nearshot.evaluation.breakdowns import Breakdown, ShareChange
from nearshot.evaluation.quotations import Quotation
from nearshot.evaluation.shares import Shares
from nearshot.reports.pages import write_page
from nearshot.targets.notation import Array

_MAX_CLASSES_BY_SEGMENT = 12
"""A segment's chart shows only so many of the commonest classes."""
_FEW_LABELS = 10
"""A segment with fewer random labels than this is marked as a rough guide."""
_AXIS_STEP = 0.05
_MAX_AXIS_STRETCH = 1.4


@dataclass(frozen=True)
class ShareReport:
    """Everything that the report is made from. Its arrays have an item or column for each class."""

    source: str
    """The name of the file that the rows are from."""
    target: Sequence[str]
    """The names of the target's columns."""
    descriptions: Mapping[str, str]
    """Each class's description by its name, in the order of the arrays."""
    level: float
    whole: Shares
    breakdowns: Sequence[Breakdown]
    n_labelled: int
    """How many of the rows a person labelled."""
    allows_several: bool
    """Whether a row may have any number of classes."""
    truth: Array
    """Which classes each labelled random row has: (row, class)."""
    predicted: Array
    """Which classes the model gave those rows, without seeing their labels."""
    quotations: Mapping[int, Sequence[Quotation]]
    """Each class's typical texts, by its index."""
    objection: str = ""
    """Why the labelled rows are no fair sample, as a clause that can follow "since"."""


class Bar(NamedTuple):
    """One line of a chart. Positions are percentages of the chart's width."""

    name: str
    figure: str
    interval: str
    """The interval in words, or "" if there is none."""
    positions: Array
    """Where the bar starts and ends, and where its interval does."""
    reference: float | None = None
    """Where the same class stands among all the rows, or where no change would be."""
    is_clear: bool = False
    """Whether the interval of a change leaves out zero."""


def write_share_report(report: ShareReport, path: Path) -> None:
    """Write the report to `path`, as one page that needs no other file and runs no script."""
    names = list(report.descriptions)
    order = np.argsort(-report.whole.estimates, kind="stable").tolist()
    subject = report.target[0] if len(report.target) == 1 else "themes"
    write_page(
        path,
        "nearshot.reports",
        "shares.html",
        title=f"{subject[:1].upper()}{subject[1:]} in {report.source}",
        report=report,
        level=f"{100 * report.level:g}%",
        bars=_draw_bars(report.whole, names, order, _choose_axis_end([report.whole], order)),
        breakdowns=[_build_breakdown(report, breakdown, order) for breakdown in report.breakdowns],
        classes=[_build_class(report, index) for index in order],
        few_labels=_FEW_LABELS,
    )


def _build_breakdown(
    report: ShareReport, breakdown: Breakdown, order: list[int]
) -> dict[str, object]:
    """Return a chart for each segment, all on one scale, and one of any change between two."""
    names = list(report.descriptions)
    shown = order[:_MAX_CLASSES_BY_SEGMENT]
    axis_end = _choose_axis_end([report.whole, *breakdown.segments.values()], shown)
    panels = [
        (name, shares, _draw_bars(shares, names, shown, axis_end, report.whole))
        for name, shares in breakdown.segments.items()
    ]
    change = breakdown.change
    return {
        "column": breakdown.column,
        "panels": panels,
        "n_shown": len(shown),
        "change": change,
        "change_bars": _draw_changes(change, names) if change else [],
    }


def _build_class(report: ShareReport, index: int) -> dict[str, object]:
    """Return one class's name, description, quotations, precision and recall."""
    name = list(report.descriptions)[index]
    is_true, is_predicted = report.truth[:, index], report.predicted[:, index]
    n_right = int((is_true & is_predicted).sum())
    return {
        "name": name,
        "description": report.descriptions[name],
        "share": _format_share(report.whole.estimates[index]),
        "quotations": report.quotations.get(index, ()),
        "precision": _format_fraction(n_right, int(is_predicted.sum())),
        "recall": _format_fraction(n_right, int(is_true.sum())),
    }


def _choose_axis_end(all_shares: Sequence[Shares], classes: list[int]) -> float:
    """Return the share that a chart's full width stands for, so that these `classes` fit in it.

    A very wide interval may run off the end, since making room for it would squash every bar.
    """
    estimates = np.array([shares.estimates[classes] for shares in all_shares])
    ends = [shares.upper if shares.has_intervals else shares.estimates for shares in all_shares]
    farthest = np.max([end[classes] for end in ends])
    return max(_AXIS_STEP, min(farthest, _MAX_AXIS_STRETCH * estimates.max() + _AXIS_STEP))


def _draw_bars(
    shares: Shares, names: list[str], order: list[int], axis_end: float, whole: Shares | None = None
) -> list[Bar]:
    """Return a bar for each of the classes in `order`, with a mark for its share of any `whole`."""
    bars = []
    for index in order:
        estimate, lower, upper = shares.estimates[index], shares.lower[index], shares.upper[index]
        interval = ""
        if shares.has_intervals and lower < upper:
            interval = f"{_format_share(lower)[:-1]} to {_format_share(upper)}"
        positions = 100 * np.array([0, estimate, lower, upper]) / axis_end
        reference = 100 * whole.estimates[index] / axis_end if whole else None
        bars.append(Bar(names[index], _format_share(estimate), interval, positions, reference))
    return bars


def _draw_changes(change: ShareChange, names: list[str]) -> list[Bar]:
    """Return a bar from zero for each class's change, from the largest rise to the largest fall."""
    ends = [change.lower, change.upper] if change.has_intervals else [change.estimates]
    reach = max(_AXIS_STEP, float(np.abs(ends).max()))
    bars = []
    for index in np.argsort(-change.estimates, kind="stable"):
        estimate, lower, upper = change.estimates[index], change.lower[index], change.upper[index]
        has_interval = change.has_intervals and lower < upper
        interval = f"{_format_points(lower)} to {_format_points(upper)}" if has_interval else ""
        positions = 50 + 50 * np.array([min(0, estimate), max(0, estimate), lower, upper]) / reach
        is_clear = change.has_intervals and (lower > 0 or upper < 0)
        bars.append(Bar(names[index], _format_points(estimate), interval, positions, 50, is_clear))
    return bars


def _format_share(share: float) -> str:
    """Return a share as a whole percentage, or with a decimal if it would otherwise read as 0."""
    return f"{share:.1%}" if 0.0005 <= share < 0.0095 else f"{share:.0%}"


def _format_points(change: float) -> str:
    """Return a change of share in percentage points, with its sign."""
    size = _format_share(abs(change))[:-1]
    if size == "0":
        return size
    return f"+{size}" if change > 0 else f"−{size}"


def _format_fraction(part: int, whole: int) -> str:
    """Return a phrase such as "84% (21 of 25)", or a dash if `whole` is 0."""
    return f"{part / whole:.0%} ({part:,} of {whole:,})" if whole else "–"
