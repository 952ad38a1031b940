"""What out-of-fold predictions say of the model, and of the labels."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearshot.core.scores import Score
from nearshot.data.cells import format_cell
from nearshot.evaluation.cross_validation import OURS, OutOfFold


def scores(found: OutOfFold, seed: int) -> dict[str, dict[str, Score]]:
    """Each method's metrics. Copies do not narrow the intervals."""
    methods = _scores(found, seed)
    for name, without in _scores(found.distinct, seed).items() if found.is_copy.any() else ():
        for metric, (value, *ends) in methods[name].items():
            ends += without[metric][1:]
            methods[name][metric] = Score(value, min(ends), max(ends))
    return methods


def _scores(found: OutOfFold, seed: int) -> dict[str, dict[str, Score]]:
    methods = {}
    for name, predicted in found.predictions.items():
        # Sorted, so that resamples do not depend on the order of the rows.
        order = np.lexsort((predicted.astype(str), found.truth.astype(str)))
        methods[name] = found.scorer.metrics(found.truth[order], predicted[order], seed)
    return methods


def by_class(found: OutOfFold) -> dict[str, dict[str, Any]]:
    """Each label's rows, precision, recall and average precision; None where one has no meaning."""
    from sklearn.metrics import average_precision_score

    labels, scorer, each = list(found.chances), found.scorer, {}
    true, given = (
        scorer.coder.notation.memberships(y, labels).T
        for y in (found.truth, found.predictions[OURS])
    )
    for label, has, got in zip(labels, true, given, strict=True):
        ranked = float(average_precision_score(has, found.chances[label])) if has.any() else None
        each[format_cell(label)] = {
            "rows": int(has.sum()),
            "precision": float(has[got].mean()) if got.any() else None,
            "recall": float(got[has].mean()) if has.any() else None,
            "average_precision": ranked,
        }
    return each


def class_table(found: OutOfFold) -> tuple[list[str], list[list[str]]]:
    """The same for a person to read, with the lowest recall first."""
    each = sorted(
        by_class(found).items(), key=lambda item: (not item[1]["rows"], item[1]["recall"])
    )
    rows = [
        [label, f"{own.pop('rows'):,}", *("–" if v is None else f"{v:.2f}" for v in own.values())]
        for label, own in each
    ]
    return ["class", "rows", "precision", "recall", "average precision"], rows


def calibration(found: OutOfFold) -> dict[str, float]:
    """Whether our stated uncertainty matched what happened."""
    return found.scorer.calibration_summary(found.right, found.assessed)


def suspects(found: OutOfFold) -> NDArray[np.int64]:
    """Places in `found` of the tenth that is likeliest to be mislabelled, the likeliest first."""
    order = np.argsort(-found.assessed["suspicion"], kind="stable")
    return order[: max(10, len(order) // 10)]


def gain_from_more(fewer: OutOfFold, more: OutOfFold) -> Score:
    """The change in our main metric between two sets of answers to the same rows, paired by row."""
    before, after = (
        more.scorer.row_scores(more.truth, one.predictions[OURS]) for one in (fewer, more)
    )
    gains = after - before
    # One row's worth is added, since no disagreement in a few rows proves little.
    error = 1.96 * gains.std() / len(gains) ** 0.5 + 1 / len(gains)
    return Score(gains.mean(), gains.mean() - error, gains.mean() + error)
