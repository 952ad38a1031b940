"""What held-out answers say about the labels, and about when to trust the model."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearshot.evaluation.cross_validation import LEVEL, LEVELS, OURS, OutOfFold
from nearshot.evaluation.metrics import Score, share


class Kept(NamedTuple):
    threshold: float
    share: float
    accuracy: Score


def confidence_and_hits(trial: OutOfFold) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    return trial.uncertainty.max(axis=1), trial.predictions[OURS] == trial.truth


def calibration_error(confidence: NDArray[Any], right: NDArray[np.bool_], bins: int = 10) -> float:
    """The mean gap between confidence and accuracy, over equally wide bins of confidence."""
    places = np.minimum((confidence * bins).astype(int), bins - 1)
    return float(np.abs(np.bincount(places, confidence - right)).sum() / len(right))


def coverage(trial: OutOfFold) -> dict[float, Score]:
    """The share of true values that the intervals held, at each level."""
    lower, upper = trial.uncertainty.T
    return dict(
        zip(LEVELS, map(share, (lower <= trial.truth) & (trial.truth <= upper)), strict=True)
    )


def honesty(trial: OutOfFold) -> dict[str, float]:
    """Whether our stated uncertainty matched what happened."""
    if trial.classes is None:
        return {"level": LEVEL, "coverage": coverage(trial)[LEVEL].value}
    confidence, right = confidence_and_hits(trial)
    return {
        "mean_confidence": float(confidence.mean()),
        "calibration_error": calibration_error(confidence, right),
    }


def thresholds(trial: OutOfFold) -> list[Kept]:
    confidence, right = confidence_and_hits(trial)
    kept = {
        threshold: confidence >= threshold
        for threshold in (0, 0.3, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
    }
    return [
        Kept(threshold, rows.mean(), share(right[rows]))
        for threshold, rows in kept.items()
        if rows.any()
    ]


def confusions(trial: OutOfFold) -> list[tuple[Any, Any, int, int]]:
    """(label, what it was taken for, how often, of how many rows), the commonest first."""
    truth, predicted = trial.truth.tolist(), trial.predictions[OURS].tolist()
    sizes, pairs = (
        Counter(truth),
        Counter(pair for pair in zip(truth, predicted, strict=True) if pair[0] != pair[1]),
    )
    return [
        (*pair, times, sizes[pair[0]])
        for pair, times in sorted(pairs.items(), key=lambda item: (-item[1], item[0]))
    ]


def suspects(trial: OutOfFold) -> tuple[NDArray[np.int64], NDArray[Any]]:
    """Places in the trial, the likeliest mislabelled first, and each one's measure.

    That is the held-out probability of its own label; or its error, in half-widths of its interval.
    """
    if trial.classes is None:
        widths = np.ptp(trial.uncertainty[:, LEVELS.index(LEVEL)], axis=1) / 2
        doubt = np.abs(trial.truth - trial.predictions[OURS]) / np.maximum(widths, 1e-300)
        order = np.argsort(-doubt, kind="stable")
        return order, doubt[order]
    own = (trial.uncertainty * (trial.truth[:, None] == trial.classes)).sum(axis=1)
    order = np.argsort(own, kind="stable")
    return order, own[order]
