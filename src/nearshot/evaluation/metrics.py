"""What out-of-fold predictions say about a model, and about its examples' labels."""

from typing import TypedDict

import numpy as np
from numpy.typing import NDArray

from nearshot.core.scores import Score
from nearshot.data.cells import format_cell
from nearshot.evaluation.cross_validation import OWN_METHOD, OutOfFold

_MIN_SUSPECTS = 10
_ROWS_PER_SUSPECT = 10
_Z_95 = 1.96
"""Half the width of a normal 95% interval, in standard errors."""


class ClassScores(TypedDict):
    """How well one class is predicted, under the keys of `evaluate --json`.

    A score is None where it has no meaning, as precision does for a class that is never predicted.
    """

    rows: int
    """How many rows truly have the class."""
    precision: float | None
    recall: float | None
    average_precision: float | None


def score_methods(results: OutOfFold, seed: int) -> dict[str, dict[str, Score]]:
    """Score the model and each baseline in `results`, as {method: {metric: value and interval}}.

    Duplicate rows count in the values, but do not narrow the intervals: each interval is widened to
    hold the one found without duplicates. `seed` seeds any bootstrap.
    """
    by_method = _score_all_rows(results, seed)
    if not results.is_copy.any():
        return by_method
    without_copies = _score_all_rows(results.drop_copies(), seed)
    return {
        method: {
            metric: _widen_interval(score, without_copies[method][metric])
            for metric, score in metrics.items()
        }
        for method, metrics in by_method.items()
    }


def _score_all_rows(results: OutOfFold, seed: int) -> dict[str, dict[str, Score]]:
    """Score the model and each baseline in `results`, as {method: {metric: value and interval}}.

    Every row counts as independent, even a duplicate. `seed` seeds any bootstrap.
    """
    by_method = {}
    for method, predicted in results.predictions.items():
        # Sorted, so that resamples do not depend on the order of the rows.
        order = np.lexsort((predicted.astype(str), results.truth.astype(str)))
        by_method[method] = results.scorer.metrics(results.truth[order], predicted[order], seed)
    return by_method


def _widen_interval(score: Score, other: Score) -> Score:
    """Return `score` with its interval widened to hold that of `other` too."""
    ends = (score.low, score.high, other.low, other.high)
    return Score(score.value, min(ends), max(ends))


def score_classes(results: OutOfFold) -> dict[str, ClassScores]:
    """Map each class's name to its "rows", "precision", "recall" and "average_precision".

    They score the model's own predictions in `results`, for the classes that it knows. Precision is
    None for a class that is never predicted, and the last two are None for one that no row truly
    has.
    """
    from sklearn.metrics import average_precision_score

    labels = list(results.probabilities)
    notation = results.scorer.coder.notation
    true_memberships = notation.memberships(results.truth, labels)
    predicted_memberships = notation.memberships(results.predictions[OWN_METHOD], labels)
    scores_by_class = {}
    for index, label in enumerate(labels):
        is_true = true_memberships[:, index]
        is_predicted = predicted_memberships[:, index]
        precision = recall = average_precision = None
        if is_predicted.any():
            precision = float(is_true[is_predicted].mean())
        if is_true.any():
            recall = float(is_predicted[is_true].mean())
            probabilities = results.probabilities[label]
            average_precision = float(average_precision_score(is_true, probabilities))
        scores_by_class[format_cell(label)] = ClassScores(
            rows=int(is_true.sum()),
            precision=precision,
            recall=recall,
            average_precision=average_precision,
        )
    return scores_by_class


def tabulate_class_scores(results: OutOfFold) -> tuple[list[str], list[list[str]]]:
    """Return the header and the rows of a table of each class's scores, as text for a person.

    The class with the lowest recall comes first, and classes with no rows come last.
    """
    ranked = sorted(
        score_classes(results).items(), key=lambda item: (not item[1]["rows"], item[1]["recall"])
    )
    rows = [
        [
            label,
            f"{class_scores['rows']:,}",
            _format_rate(class_scores["precision"]),
            _format_rate(class_scores["recall"]),
            _format_rate(class_scores["average_precision"]),
        ]
        for label, class_scores in ranked
    ]
    return ["class", "rows", "precision", "recall", "average precision"], rows


def _format_rate(rate: float | None) -> str:
    """Return a rate with two decimal places, or a dash if there is none."""
    return "–" if rate is None else f"{rate:.2f}"


def summarise_calibration(results: OutOfFold) -> dict[str, float]:
    """Return figures, by name, for how well the model's stated uncertainty matched the truth.

    They are "mean_confidence" and "calibration_error" for classes, and the intervals' nominal
    "level" and actual "coverage" for numbers.
    """
    return results.scorer.calibration_summary(results.is_right, results.assessment)


def rank_suspects(results: OutOfFold) -> NDArray[np.int64]:
    """Return the indices in `results` of the rows most likely to be mislabelled, likeliest first.

    They are a tenth of the rows, or ten if that is more.
    """
    order = np.argsort(-results.assessment["suspicion"], kind="stable")
    return order[: max(_MIN_SUSPECTS, len(order) // _ROWS_PER_SUSPECT)]


def estimate_improvement(before: OutOfFold, after: OutOfFold) -> Score:
    """Return how much better the model's main metric is `after` than `before`, with an interval.

    Both must hold the same rows, which are compared in pairs. A positive value is an improvement,
    even where the metric is an error. The result holds the mean gain in the rows' scores, and the
    ends of its 95% interval.
    """
    scores_before = after.scorer.row_scores(after.truth, before.predictions[OWN_METHOD])
    scores_after = after.scorer.row_scores(after.truth, after.predictions[OWN_METHOD])
    gains = scores_after - scores_before
    mean_gain = gains.mean()
    # One row's worth is added, since no disagreement in a few rows proves little.
    margin = _Z_95 * gains.std() / len(gains) ** 0.5 + 1 / len(gains)
    return Score(mean_gain, mean_gain - margin, mean_gain + margin)
