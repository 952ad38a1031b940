"""The page for the person who labelled the data."""

import io
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from nearshot.core.scores import Score, score_proportion
from nearshot.data.images import open_image
from nearshot.data.output_columns import CONFIDENCE
from nearshot.evaluation.cross_validation import OURS, OutOfFold
from nearshot.evaluation.metrics import calibration, class_table, gain_from_more, scores, suspects
from nearshot.evaluation.verdict import Verdict
from nearshot.reports.figures import COLOURS, house_style, panels, png
from nearshot.reports.pages import write_page
from nearshot.targets.coder import INTERVAL_LEVEL
from nearshot.targets.scorer import REPORTED_LEVELS
from nearshot.wording import format_metric_name, format_score

_MOST_CONFUSIONS, _MOST_SUSPECTS = 15, 200
_THRESHOLDS = (0, 0.3, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)


@dataclass(frozen=True)
class Study:
    title: str
    verdict: Verdict
    how: str
    tested: OutOfFold
    smaller: Mapping[float, OutOfFold]
    """The same rows, answered from these shares of the examples."""
    own: OutOfFold | None
    """The examples themselves, cross-validated."""
    shown: pl.DataFrame
    """Each example's row and label, and its text or path."""


def write_evaluation(path: Path, study: Study) -> None:
    tested, found = study.tested, scores(study.tested, 0)
    main = next(iter(found[OURS]))
    with house_style():
        values = {
            "verdict": study.verdict,
            "score_header": ["", *(format_metric_name(name) for name in found[OURS])],
            "score_rows": [
                [method, *(format_score(*score) for score in measures.values())]
                for method, measures in found.items()
            ],
            "growth": study.smaller and _growth(study, main),
            "sections": {name: _SECTIONS[name](tested) for name in tested.scorer.report_sections},
            "suspect_heading": tested.scorer.suspect_heading,
            "suspects": study.own and _suspects(study.own, study.shown),
        }
    write_page(
        path, "nearshot.reports", "evaluation.html", title=study.title, how=study.how, **values
    )


def _error_bars(found: list[Score]) -> dict[str, Any]:
    value, low, high = np.transpose(found)
    below_and_above = np.maximum([value - low, high - value], 0)
    return {"y": value, "yerr": below_and_above, "marker": "o", "capsize": 2}


def _growth(study: Study, measure: str) -> dict[str, Any]:
    by_part = {**study.smaller, 1.0: study.tested}
    figure, (axes,) = panels(1)
    found = [scores(tested, 0)[OURS][measure] for tested in by_part.values()]
    axes.errorbar([100 * part for part in by_part], **_error_bars(found))
    axes.set(
        xlabel="share of the examples used (%)", ylabel=format_metric_name(measure), xlim=(0, 105)
    )
    gain = gain_from_more(study.smaller[0.5], study.tested)
    value, *ends = (study.tested.scorer.metric_sign * part for part in gain)
    change = Score(value, *sorted(ends))
    return {
        "figure": png(figure),
        "measure": format_metric_name(measure),
        "gain": gain,
        "change": change,
    }


def _confidence(tested: OutOfFold) -> dict[str, Any]:
    confidence, right = tested.assessed[CONFIDENCE], tested.right
    figure, (reliability, trade) = panels(2)
    bins = np.array_split(np.argsort(confidence), min(10, max(1, len(right) // 15)))
    reliability.plot([0, 1], [0, 1], "k--", lw=0.8, label="exactly right")
    bars = _error_bars([score_proportion(right[rows]) for rows in bins])
    reliability.errorbar([confidence[rows].mean() for rows in bins], **bars, label="these rows")
    reliability.set(xlabel="confidence", ylabel="accuracy", xlim=(0, 1.02), ylim=(0, 1.02))
    reliability.legend(loc="lower right")
    kept = np.arange(1, len(right) + 1)
    trade.plot(100 * kept / len(right), right[np.argsort(-confidence)].cumsum() / kept)
    trade.set(xlabel="rows kept, most confident first (%)", ylabel="accuracy of those kept")
    gap = confidence.mean() - right.mean()
    noise = max(0.03, 2 * (confidence - right).std() / len(right) ** 0.5)
    thresholds = [
        [
            f"{least:g}" if least else "any",
            f"{rows.mean():.0%}",
            format_score(*score_proportion(right[rows])),
        ]
        for least in _THRESHOLDS
        if (rows := confidence >= least).any()
    ]
    found = {"accuracy": right.mean(), "bias": gap if abs(gap) > noise else 0}
    return calibration(tested) | found | {"figure": png(figure), "thresholds": thresholds}


def _confusions(tested: OutOfFold) -> dict[str, Any]:
    truth, predicted = tested.truth.tolist(), tested.predictions[OURS].tolist()
    sizes, pairs = Counter(truth), Counter(zip(truth, predicted, strict=True))
    rows = [
        [label, taken, f"{times} of {sizes[label]}"]
        for (label, taken), times in sorted(pairs.items(), key=lambda item: (-item[1], item[0]))
        if label != taken
    ]
    return {"rows": rows[:_MOST_CONFUSIONS], "others": len(rows[_MOST_CONFUSIONS:])}


def _coverage(tested: OutOfFold) -> dict[str, Any]:
    covered = {
        level: score_proportion(tested.assessed[f"covered {level}"]) for level in REPORTED_LEVELS
    }
    rows = [[f"{level:.0%}", format_score(*score)] for level, score in covered.items()]
    return {"level": INTERVAL_LEVEL, "held": covered[INTERVAL_LEVEL], "rows": rows}


def _residuals(tested: OutOfFold) -> dict[str, Any]:
    figure, (scatter, spread) = panels(2)
    predicted = tested.predictions[OURS]
    scatter.plot(predicted, tested.truth - predicted, ".", alpha=0.6, rasterized=True)
    scatter.axhline(0, color="k", lw=0.8)
    scatter.set(xlabel="prediction", ylabel="true value − prediction")
    spread.hist(tested.truth - predicted, bins=min(40, 5 + len(predicted) // 10), color=COLOURS[0])
    spread.set(xlabel="true value − prediction", ylabel="rows")
    return {"figure": png(figure)}


_SECTIONS: dict[str, Callable[[OutOfFold], Any]] = {
    "classes": class_table,
    "confidence": _confidence,
    "confusions": _confusions,
    "residuals": _residuals,
    "coverage": _coverage,
}
"""A target names those that it wants."""


def _suspects(tested: OutOfFold, shown: pl.DataFrame) -> list[dict[str, Any]]:
    found, predicted = [], tested.assessed.get("rival", tested.predictions[OURS])
    for place in suspects(tested)[:_MOST_SUSPECTS]:
        row = [column[place] for column in (tested.truth, predicted, tested.assessed["suspicion"])]
        if cells := tested.scorer.describe_suspect(*row):
            example = shown.row(int(tested.positions[place]), named=True)
            path = Path(example.get("path") or "")  # A saved model's images may have moved.
            thumbnail = path.is_file() and _thumbnail(path)
            found.append(example | cells | {"thumbnail": thumbnail})
    return found


def _thumbnail(path: Path) -> bytes:
    image, buffer = open_image(path), io.BytesIO()
    image.thumbnail((96, 96))
    image.save(buffer, "PNG")
    return buffer.getvalue()
