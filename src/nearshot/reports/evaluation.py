"""The HTML report of `nearshot evaluate`, which is written for the person who labelled the data.

Each `_build_..._section` function returns the values that one part of templates/evaluation.html
shows, under the names that the template uses.
"""

import io
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes

from nearshot.core.scores import Score, score_proportion
from nearshot.data.file_names import IMAGE_SUFFIXES
from nearshot.data.images import open_image
from nearshot.data.output_columns import CONFIDENCE
from nearshot.evaluation.cross_validation import OWN_METHOD, OutOfFold
from nearshot.evaluation.metrics import (
    estimate_improvement,
    rank_suspects,
    score_methods,
    summarise_calibration,
    tabulate_class_scores,
)
from nearshot.evaluation.verdict import ModelVerdict
from nearshot.reports.figures import COLOURS, house_style, make_panels, render_png
from nearshot.reports.pages import write_page
from nearshot.targets.coder import INTERVAL_LEVEL
from nearshot.targets.notation import Array
from nearshot.targets.scorer import REPORTED_LEVELS
from nearshot.wording import format_metric_name, format_score

_MAX_CONFUSIONS = 15
_MAX_SUSPECTS = 200
_CONFIDENCE_THRESHOLDS = (0, 0.3, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
_MAX_RELIABILITY_BINS = 10
_MIN_ROWS_PER_RELIABILITY_BIN = 15
_MIN_CONFIDENCE_BIAS = 0.03
"""The smallest gap between the mean confidence and the accuracy that is worth reporting."""
_THUMBNAIL_SIZE = (96, 96)

_TemplateValues = dict[str, object]


@dataclass(frozen=True)
class EvaluationReport:
    """Everything that the evaluation report is made from."""

    title: str
    verdict: ModelVerdict
    description: str
    """Sentences that say how many rows were scored, and in what way."""
    results: OutOfFold
    """The predictions that are scored: for the test file's rows, or else from cross-validation."""
    results_by_fraction: Mapping[float, OutOfFold]
    """Predictions for the same rows from fewer examples, by the fraction of them that was used.

    It must have the fraction 0.5, unless it is empty because there are no examples.
    """
    example_results: OutOfFold | None
    """The examples' cross-validated predictions, or None if too few can be held out."""
    example_display: pl.DataFrame
    """What to show of each example: its row number and label, and its text or its image's path."""


def write_evaluation_report(path: Path, report: EvaluationReport) -> None:
    """Write the evaluation report to `path`, as one HTML page that holds its own figures."""
    results = report.results
    scorer = results.scorer
    scores_by_method = score_methods(results, seed=0)
    metrics = list(scores_by_method[OWN_METHOD])
    score_rows = [
        [method, *(format_score(*score) for score in method_scores.values())]
        for method, method_scores in scores_by_method.items()
    ]
    with house_style():
        learning_curve = None
        if report.results_by_fraction:
            learning_curve = _build_learning_curve_section(report, metrics[0])
        sections = {name: _SECTION_BUILDERS[name](results) for name in scorer.report_sections}
    suspect_rows = (
        None
        if report.example_results is None
        else _build_suspect_rows(report.example_results, report.example_display)
    )
    write_page(
        path,
        "nearshot.reports",
        "evaluation.html",
        title=report.title,
        how=report.description,
        verdict=report.verdict,
        score_header=["", *(format_metric_name(metric) for metric in metrics)],
        score_rows=score_rows,
        learning_curve=learning_curve,
        sections=sections,
        suspect_heading=scorer.suspect_heading,
        suspects=suspect_rows,
    )


def _plot_scores(
    axes: Axes, x: Sequence[float], points: Sequence[Score], label: str | None = None
) -> None:
    """Plot a line through the scores `points` against `x`, with error bars for their intervals."""
    value, low, high = np.transpose(points)
    below_and_above = np.maximum([value - low, high - value], 0)
    axes.errorbar(x, value, yerr=below_and_above, marker="o", capsize=2, label=label)


# Would more labels help?


def _build_learning_curve_section(report: EvaluationReport, metric: str) -> _TemplateValues:
    """Return the report's learning curve: a plot of `metric` against the share of examples used.

    "figure" holds its PNG bytes, and "metric" the name to show. The result also says what going
    from half of the examples to all of them did. "change" is the difference in the metric, and
    "gain" is the same but signed so that positive means better.
    """
    by_fraction = {**report.results_by_fraction, 1.0: report.results}
    percentages = [100 * fraction for fraction in by_fraction]
    points = [
        score_methods(results, seed=0)[OWN_METHOD][metric] for results in by_fraction.values()
    ]
    metric_name = format_metric_name(metric)
    figure, (axes,) = make_panels(1)
    _plot_scores(axes, percentages, points)
    axes.set(xlabel="share of the examples used (%)", ylabel=metric_name, xlim=(0, 105))

    gain = estimate_improvement(before=report.results_by_fraction[0.5], after=report.results)
    sign = report.results.scorer.metric_sign
    low, high = sorted([sign * gain.low, sign * gain.high])
    change = Score(sign * gain.value, low, high)
    return {"figure": render_png(figure), "metric": metric_name, "gain": gain, "change": change}


# Sections for classes


def _build_confidence_section(results: OutOfFold) -> _TemplateValues:
    """Return the report's plots and numbers that compare the model's confidence with its accuracy.

    The keys are "mean_confidence", "calibration_error", "accuracy", "figure" (PNG bytes),
    "thresholds" (table rows) and "bias". That is the mean confidence less the accuracy, or 0 if the
    gap is within 0.03 or two standard errors.
    """
    confidence = results.assessment[CONFIDENCE]
    is_right = results.is_right
    figure, (reliability_axes, selection_axes) = make_panels(2)
    _plot_reliability(reliability_axes, confidence, is_right)
    _plot_accuracy_of_most_confident(selection_axes, confidence, is_right)

    gap = confidence.mean() - is_right.mean()
    noise = 2 * (confidence - is_right).std() / len(is_right) ** 0.5
    return {
        **summarise_calibration(results),
        "accuracy": is_right.mean(),
        "bias": gap if abs(gap) > max(_MIN_CONFIDENCE_BIAS, noise) else 0,
        "figure": render_png(figure),
        "thresholds": _tabulate_thresholds(confidence, is_right),
    }


def _plot_reliability(axes: Axes, confidence: Array, is_right: Array) -> None:
    """Plot accuracy against mean confidence, for equally large bins of rows, with the diagonal."""
    n_bins = min(_MAX_RELIABILITY_BINS, max(1, len(is_right) // _MIN_ROWS_PER_RELIABILITY_BIN))
    bins = np.array_split(np.argsort(confidence), n_bins)
    mean_confidences = [confidence[rows].mean() for rows in bins]
    accuracies = [score_proportion(is_right[rows]) for rows in bins]
    axes.plot([0, 1], [0, 1], "k--", lw=0.8, label="exactly right")
    _plot_scores(axes, mean_confidences, accuracies, label="these rows")
    axes.set(xlabel="confidence", ylabel="accuracy", xlim=(0, 1.02), ylim=(0, 1.02))
    axes.legend(loc="lower right")


def _plot_accuracy_of_most_confident(axes: Axes, confidence: Array, is_right: Array) -> None:
    """Plot the accuracy of the most confident rows against the percentage of rows that are kept."""
    n_kept = np.arange(1, len(is_right) + 1)
    n_right = is_right[np.argsort(-confidence)].cumsum()
    axes.plot(100 * n_kept / len(is_right), n_right / n_kept)
    axes.set(xlabel="rows kept, most confident first (%)", ylabel="accuracy of those kept")


def _tabulate_thresholds(confidence: Array, is_right: Array) -> list[list[str]]:
    """Return table rows of a threshold of confidence, the share that reach it, and their accuracy.

    A threshold that no row reaches is left out.
    """
    table_rows = []
    for threshold in _CONFIDENCE_THRESHOLDS:
        is_kept = confidence >= threshold
        if is_kept.any():
            name = f"{threshold:g}" if threshold else "any"
            accuracy = score_proportion(is_right[is_kept])
            table_rows.append([name, f"{is_kept.mean():.0%}", format_score(*accuracy)])
    return table_rows


def _build_confusions_section(results: OutOfFold) -> _TemplateValues:
    """Return the report's table of the commonest pairs of a true class and a wrong prediction.

    "rows" holds up to 15 of [true class, prediction, "count of the class's size"], and "others" is
    the number of pairs that are left out.
    """
    class_sizes = Counter(results.truth.tolist())
    wrong = results.take(~results.is_right)
    pair_counts = Counter(
        zip(wrong.truth.tolist(), wrong.predictions[OWN_METHOD].tolist(), strict=True)
    )
    commonest_first = sorted(pair_counts.items(), key=lambda item: (-item[1], item[0]))
    table_rows = [
        [label, predicted, f"{count} of {class_sizes[label]}"]
        for (label, predicted), count in commonest_first
    ]
    return {"rows": table_rows[:_MAX_CONFUSIONS], "others": len(table_rows[_MAX_CONFUSIONS:])}


# Sections for numbers


def _build_coverage_section(results: OutOfFold) -> _TemplateValues:
    """Return the report's values for how often prediction intervals held the true value.

    "level" is the default level, 0.9, and "held" is the coverage at that level, with its own
    interval. "rows" has [level, coverage], as text, for each of the `REPORTED_LEVELS`.
    """
    coverage_by_level = {
        level: score_proportion(results.assessment[f"covered {level}"]) for level in REPORTED_LEVELS
    }
    table_rows = [
        [f"{level:.0%}", format_score(*coverage)] for level, coverage in coverage_by_level.items()
    ]
    return {"level": INTERVAL_LEVEL, "held": coverage_by_level[INTERVAL_LEVEL], "rows": table_rows}


def _build_residuals_section(results: OutOfFold) -> _TemplateValues:
    """Return {"figure": a PNG of the residuals, against the predictions and as a histogram}."""
    predicted = results.predictions[OWN_METHOD]
    residuals = results.truth - predicted
    figure, (scatter, histogram) = make_panels(2)
    scatter.plot(predicted, residuals, ".", alpha=0.6, rasterized=True)
    scatter.axhline(0, color="k", lw=0.8)
    scatter.set(xlabel="prediction", ylabel="true value − prediction")
    histogram.hist(residuals, bins=min(40, 5 + len(residuals) // 10), color=COLOURS[0])
    histogram.set(xlabel="true value − prediction", ylabel="rows")
    return {"figure": render_png(figure)}


_SECTION_BUILDERS: dict[str, Callable[[OutOfFold], object]] = {
    "classes": tabulate_class_scores,
    "confidence": _build_confidence_section,
    "confusions": _build_confusions_section,
    "residuals": _build_residuals_section,
    "coverage": _build_coverage_section,
}
"""The optional sections, under the names by which a scorer's `report_sections` asks for them."""


# Examples that may be mislabelled


def _build_suspect_rows(results: OutOfFold, displayed: pl.DataFrame) -> list[dict[str, Any]]:
    """Return the table's cells for the examples that look most mislabelled, the likeliest first.

    `results` holds the examples' cross-validated predictions. `displayed` has a row for each
    example, with what to show of it. Only those from `rank_suspects` can appear. Each of up to 200
    dicts holds those columns, a "suggestion", a "measure" of how wrong the label looks, and a
    "thumbnail" as PNG bytes or None.
    """
    suggestions = results.assessment.get("rival", results.predictions[OWN_METHOD])
    suspicion = results.assessment["suspicion"]
    table_rows = []
    for index in rank_suspects(results)[:_MAX_SUSPECTS]:
        cells = results.scorer.describe_suspect(
            results.truth[index], suggestions[index], suspicion[index]
        )
        if not cells:
            continue
        example = displayed.row(int(results.positions[index]), named=True)
        path = Path(example.get("path") or "")
        # A saved model's images may have moved.
        is_image = path.suffix.lower() in IMAGE_SUFFIXES and path.is_file()
        thumbnail = _render_thumbnail(path) if is_image else None
        table_rows.append(example | cells | {"thumbnail": thumbnail})
    return table_rows


def _render_thumbnail(path: Path) -> bytes:
    """Return a small copy of the image at `path`, as the bytes of a PNG file."""
    image = open_image(path)
    image.thumbnail(_THUMBNAIL_SIZE)
    buffer = io.BytesIO()
    image.save(buffer, "PNG")
    return buffer.getvalue()
