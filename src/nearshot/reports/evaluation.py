"""The page for the person who labelled the data."""

import io
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from matplotlib.figure import Figure

from nearshot.data.images import open_image
from nearshot.evaluation import diagnostics as diagnosis
from nearshot.evaluation.cross_validation import LEVEL, OURS, OutOfFold
from nearshot.evaluation.metrics import Score, gain_from_more, scores, share
from nearshot.reports.figures import COLOURS, house_style, panels, png
from nearshot.reports.pages import write_page
from nearshot.wording import MEASURE_NAMES, score_text

_MOST_CONFUSIONS, _MOST_SUSPECTS = 15, 200


@dataclass(frozen=True)
class Study:
    title: str
    how: str
    trial: OutOfFold
    smaller: Mapping[float, OutOfFold]
    """The same rows, answered from these shares of the examples."""
    own: OutOfFold | None
    """The examples themselves, cross-validated."""
    shown: pl.DataFrame
    """Each example's row and label, and its text or path."""


def write_evaluation(path: Path, study: Study) -> None:
    trial, found = study.trial, scores(study.trial, 0)
    main = next(iter(found[OURS]))
    with house_style():
        values = {
            "score_header": ["", *(MEASURE_NAMES[name] for name in found[OURS])],
            "score_rows": [
                [method, *(score_text(*score) for score in measures.values())]
                for method, measures in found.items()
            ],
            "growth": _growth(study, main),
            "classes": None if trial.classes is None else _class_sections(trial),
            "numbers": _number_sections(trial) if trial.classes is None else None,
            "suspects": study.own and _suspects(study.own, study.shown),
        }
    write_page(path, "evaluation.html", title=study.title, how=study.how, **values)


def _error_bars(found: list[Score]) -> dict[str, Any]:
    value, low, high = np.transpose(found)
    return {
        "y": value,
        "yerr": np.maximum([value - low, high - value], 0),
        "marker": "o",
        "capsize": 2,
    }


def _growth(study: Study, measure: str) -> dict[str, Any]:
    trials = {**study.smaller, 1.0: study.trial}
    figure, (axes,) = panels(1)
    axes.errorbar(
        [100 * part for part in trials],
        **_error_bars([scores(t, 0)[OURS][measure] for t in trials.values()]),
    )
    axes.set(xlabel="share of the examples used (%)", ylabel=MEASURE_NAMES[measure], xlim=(0, 105))
    gain = gain_from_more(study.smaller[0.5], study.trial)
    return {"figure": png(figure), "measure": MEASURE_NAMES[measure], "gain": gain}


def _class_sections(trial: OutOfFold) -> dict[str, Any]:
    confidence, right = diagnosis.confidence_and_hits(trial)
    figure, (reliability, trade) = panels(2)
    bins = np.array_split(np.argsort(confidence), min(10, max(1, len(right) // 15)))
    reliability.plot([0, 1], [0, 1], "k--", lw=0.8, label="exactly right")
    reliability.errorbar(
        [confidence[rows].mean() for rows in bins],
        **_error_bars([share(right[rows]) for rows in bins]),
        label="these rows",
    )
    reliability.set(xlabel="confidence", ylabel="accuracy", xlim=(0, 1.02), ylim=(0, 1.02))
    reliability.legend(loc="lower right")
    kept = np.arange(1, len(right) + 1)
    trade.plot(100 * kept / len(right), right[np.argsort(-confidence)].cumsum() / kept)
    trade.set(
        xlabel="share of rows kept, most confident first (%)", ylabel="accuracy of those kept"
    )
    pairs = diagnosis.confusions(trial)
    gap = confidence.mean() - right.mean()
    return {
        **diagnosis.honesty(trial),
        "accuracy": right.mean(),
        "bias": gap
        if abs(gap) > max(0.03, 2 * (confidence - right).std() / len(right) ** 0.5)
        else 0,
        "figure": png(figure),
        "thresholds": [
            [
                f"{k.threshold:g}" if k.threshold else "any",
                f"{k.share:.0%}",
                score_text(*k.accuracy),
            ]
            for k in diagnosis.thresholds(trial)
        ],
        "confusions": [
            [label, taken, f"{times} of {size}"]
            for label, taken, times, size in pairs[:_MOST_CONFUSIONS]
        ],
        "other_confusions": max(0, len(pairs) - _MOST_CONFUSIONS),
    }


def _number_sections(trial: OutOfFold) -> dict[str, Any]:
    covered = diagnosis.coverage(trial)
    return {
        "figure": png(_residuals(trial)),
        "level": LEVEL,
        "coverage": covered[LEVEL],
        "levels": [[f"{level:.0%}", score_text(*score)] for level, score in covered.items()],
    }


def _residuals(trial: OutOfFold) -> Figure:
    figure, (scatter, spread) = panels(2)
    predicted = trial.predictions[OURS]
    scatter.plot(predicted, trial.truth - predicted, ".", alpha=0.6, rasterized=True)
    scatter.axhline(0, color="k", lw=0.8)
    scatter.set(xlabel="prediction", ylabel="true value − prediction")
    spread.hist(trial.truth - predicted, bins=min(40, 5 + len(predicted) // 10), color=COLOURS[0])
    spread.set(xlabel="true value − prediction", ylabel="rows")
    return figure


def _suspects(trial: OutOfFold, shown: pl.DataFrame) -> list[dict[str, Any]]:
    """Of the top tenth, those that the model disagrees with."""
    order, measure = diagnosis.suspects(trial)
    found = []
    for place, value in list(zip(order, measure, strict=True))[
        : min(_MOST_SUSPECTS, max(10, len(order) // 10))
    ]:
        example, suggestion = (
            shown.row(int(trial.rows[place]), named=True),
            trial.predictions[OURS][place],
        )
        if trial.classes is None and value > 1:
            about = {
                "label": f"{example['label']:.6g}",
                "suggestion": f"{suggestion:.4g}",
                "measure": f"{value:.1f}",
            }
        elif trial.classes is not None and suggestion != trial.truth[place]:
            about = {
                "suggestion": suggestion,
                "measure": f"{value:.1%}" if value >= 0.001 else "under 0.1%",
            }
        else:
            continue
        found.append(
            example | about | {"thumbnail": "path" in example and _thumbnail(Path(example["path"]))}
        )
    return found


def _thumbnail(path: Path) -> bytes:
    image, buffer = open_image(path), io.BytesIO()
    image.thumbnail((96, 96))
    image.save(buffer, "PNG")
    return buffer.getvalue()
