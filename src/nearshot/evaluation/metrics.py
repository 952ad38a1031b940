"""What out-of-fold predictions say of the model, and of the labels."""

import numpy as np
from numpy.typing import NDArray

from nearshot.core.scores import Score
from nearshot.evaluation.cross_validation import OURS, OutOfFold


def scores(found: OutOfFold, seed: int) -> dict[str, dict[str, Score]]:
    """Each method's metrics."""
    methods = {}
    for name, predicted in found.predictions.items():
        # Sorted, so that resamples do not depend on the order of the rows.
        order = np.lexsort((predicted.astype(str), found.truth.astype(str)))
        methods[name] = found.target.metrics(found.truth[order], predicted[order], seed)
    return methods


def calibration(found: OutOfFold) -> dict[str, float]:
    """Whether our stated uncertainty matched what happened."""
    return found.target.calibration_summary(found.right, found.assessed)


def suspects(found: OutOfFold) -> NDArray[np.int64]:
    """Places in `found` of the tenth that is likeliest to be mislabelled, the likeliest first."""
    order = np.argsort(-found.assessed["suspicion"], kind="stable")
    return order[: max(10, len(order) // 10)]


def gain_from_more(fewer: OutOfFold, more: OutOfFold) -> Score:
    """The change in our main metric between two sets of answers to the same rows, paired by row."""
    before, after = (more.target.merits(more.truth, one.predictions[OURS]) for one in (fewer, more))
    gains = after - before
    # One row's worth is added, since no disagreement in a few rows proves little.
    error = 1.96 * gains.std() / len(gains) ** 0.5 + 1 / len(gains)
    return Score(gains.mean(), gains.mean() - error, gains.mean() + error)
