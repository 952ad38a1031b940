"""`suspects` lists the examples whose labels the others contradict."""

import numpy as np
import pytest
from jobs import vectors

from nearshot import InContextClassifier, InContextRegressor


@pytest.mark.parametrize("n_rows", [200, 2500])
def test_flipped_labels_come_first_with_their_true_label(n_rows):
    X, truth = vectors(n_rows, noise=0)
    clear = np.flatnonzero(X.v0.abs() > 0.7)
    flipped = clear[:: len(clear) // 12][:12]
    labels = truth.copy()
    labels[flipped] = np.where(truth[flipped] == "up", "down", "up")
    suspects = InContextClassifier().fit(X, labels).suspects()
    first = suspects.head(12)
    assert suspects.columns == ["row", "label", "suggested"]
    assert set(first["row"]) <= set(flipped)
    assert len(first) >= 10
    assert first["label"].to_list() == labels[first["row"]].tolist()
    assert first["suggested"].to_list() == truth[first["row"]].tolist()


def test_labels_keep_their_type_and_too_few_examples_give_no_suspects():
    X, truth = vectors(60, noise=0)
    labels = (truth == "up").astype(int)
    labels[X.v0.argmax()] = 0
    assert InContextClassifier().fit(X, labels).suspects().row(0) == (X.v0.argmax(), 0, 1)
    assert InContextClassifier().fit(X[:2], ["a", "b"]).suspects().is_empty()


def test_a_slipped_decimal_point_and_a_wrong_set_of_labels_are_found():
    X, _ = vectors(120, noise=0)
    amounts = 5 + X.v0.to_numpy(copy=True)
    amounts[17] *= 10
    row, _, suggested = InContextRegressor().fit(X, amounts).suspects().row(0)
    assert row == 17
    assert suggested == pytest.approx(5 + X.v0[17], abs=1)

    sets = [["up", "high"] if value > 0 else ["down"] for value in X.v0]
    sets[X.v0.argmax()] = ["down"]
    first = InContextClassifier().fit(X, sets).suspects().row(0)
    assert first == (X.v0.argmax(), ["down"], ["high", "up"])
