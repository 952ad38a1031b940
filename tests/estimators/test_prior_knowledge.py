"""Class names, unlabelled rows, and calibration under imbalance."""

import numpy as np
import pandas as pd
import pytest

from nearshot import InContextClassifier, NearshotNotice

from support import MESSAGES, NEW_MESSAGES, assert_equal, mixed_table

EXAMPLES = pd.read_csv(MESSAGES)


def blobs(n, seed, shares=(0.25,) * 4):
    rng = np.random.default_rng(seed)
    y = rng.choice(len(shares), n, p=shares)
    x = np.eye(40)[y] + 0.3 * rng.normal(size=(n, 40))
    return x / np.linalg.norm(x, axis=1, keepdims=True), y


def test_names_help_when_there_is_one_example_a_class():
    first = EXAMPLES.groupby("label").cumcount() == 4
    named, unnamed = (
        InContextClassifier(class_names=flag)
        .fit(EXAMPLES.text[first], EXAMPLES.label[first])
        .score(EXAMPLES.text[~first], EXAMPLES.label[~first])
        for flag in (True, False)
    )
    assert named > unnamed + 0.1


@pytest.mark.parametrize(
    "names", [["A", "B", "C", "17"], ["returns", "account access", "billing", "delivery"]]
)
def test_names_that_mean_nothing_or_mislead_are_not_trusted(names):
    labels = EXAMPLES.label.map(dict(zip(EXAMPLES.label.unique(), names, strict=True)))
    new = pd.read_csv(NEW_MESSAGES).text
    named, unnamed = (
        InContextClassifier(class_names=flag).fit(EXAMPLES.text, labels) for flag in (True, False)
    )
    assert_equal(named.predict_proba(new), unnamed.predict_proba(new))


def test_unlabelled_rows_help_and_explanations_still_add_up():
    x, y = blobs(400, 0)
    first = np.unique(y, return_index=True)[1]
    plain = InContextClassifier().fit(x[first], y[first])
    adapted = InContextClassifier().fit(x[first], y[first], unlabeled=x)
    assert adapted.score(x, y) > plain.score(x, y) + 0.15
    found = adapted.explain(x)
    assert found.contributions.shape == (400, 4)
    assert_equal(found.base + found.contributions.sum(axis=1), found.score)
    shuffled = InContextClassifier().fit(x[first], y[first], unlabeled=x[::-1])
    assert_equal(shuffled.predict_proba(x), adapted.predict_proba(x))


def test_unlabelled_rows_that_cannot_help_get_notice():
    x, y, _ = mixed_table(20)
    with pytest.warns(NearshotNotice, match="Unlabelled rows are not used"):
        InContextClassifier().fit(x, y, unlabeled=x)


def test_probabilities_match_frequencies_under_imbalance():
    shares = (0.85, 0.12, 0.03)
    model = InContextClassifier().fit(*blobs(300, 0, shares))
    x, y = blobs(4000, 1, shares)
    chances = model.predict_proba(x)
    assert chances.mean(axis=0) == pytest.approx(shares, abs=0.035)
    assert chances.max(axis=1).mean() == pytest.approx(model.score(x, y), abs=0.03)
