"""Reasons, and the evidence that is shown."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from nearshot import InContextClassifier, InContextRegressor

from support import MESSAGES, assert_equal, drawing, mixed_table


def test_a_linear_rules_reasons_are_its_terms():
    x = np.random.default_rng(0).normal(size=(230, 3))
    slopes = np.array([3.0, -1.0, 0.0])
    model = InContextRegressor().fit(x[:200], x[:200] @ slopes)
    for row, found in zip(x[200:], model.reasons(x[200:]), strict=True):
        weights = dict(zip(found.names, found.weights, strict=True))
        terms = slopes * (row - x[:200].mean(axis=0))
        assert_equal([weights[f"x{i}"] for i in range(3)], terms, 0.1)


@pytest.mark.parametrize("side", [1, -1])
def test_a_pull_against_a_number_is_named_after_its_causes_and_before_noise(side):
    x = np.random.default_rng(0).normal(size=(200, 4))
    model = InContextRegressor().fit(x, x @ [1.0, 1.0, -2.0, 0.0])
    (found,) = model.reasons([side * np.array([2, 1.5, 1.2, 1])])
    assert found.names == ["x0", "x1", "x2", "x3"]
    assert_equal(found.weights, side * np.array([2, 1.5, -2.4, 0]), 0.3)


@pytest.mark.parametrize("kind", [InContextClassifier, InContextRegressor])
def test_columns_account_for_the_whole_score(kind):
    (x, labels, amounts), queries = mixed_table(120), mixed_table(40, 1)[0]
    model = kind().fit(x, labels if kind is InContextClassifier else amounts)
    found = model.reasons(queries)
    assert_equal([r.base + r.weights.sum() for r in found], model.explain(queries).score, 1e-5)
    # The base takes up no slack: it is the usual row's score, for the one class or the other.
    assert np.ptp(np.abs([row.base for row in found])) < 1e-4
    assert Counter(row.names[0] for row in found)["noise"] <= 2


def test_the_nearest_learner_has_reasons_too():
    x = np.random.default_rng(0).normal(size=(60, 2))
    model = InContextClassifier("nearest").fit(x, x[:, 1] > 0.7)
    assert [row.names[0] for row in model.reasons([[0.1, 2], [-1, 2]])] == ["x1", "x1"]


def test_a_words_weight_is_what_its_removal_costs():
    rows = pd.read_csv(MESSAGES)
    model = InContextClassifier().fit(rows.iloc[:, 0], rows.iloc[:, 1])
    text = "Hello there, I just wanted to say that I somehow forgot my password this morning"
    found, blank = model.reasons([text, ""])
    assert found.names[0] == "password"
    scores = model.explain([text, text.replace(" password", "")], model.predict([text])[0]).score
    assert_equal(found.weights[0], scores[0] - scores[1], 1e-3)
    assert (blank.names, blank.base) == ([], blank.score)


def test_an_images_reasons_are_regions():
    shapes = ["ellipse", "rectangle"] * 3
    model = InContextClassifier().fit(list(map(drawing, shapes, range(6))), shapes)
    page = Image.new("RGB", (128, 128), "white")
    page.paste(drawing("ellipse", 9), (0, 64))
    (found,) = model.reasons([page])
    assert len(found.names) == 5
    assert found.names[0] == "bottom left"


def test_the_command_shows_columns_with_their_values(nearshot):
    (x, y, _), queries = mixed_table(100), mixed_table(5, 1)[0]
    x.assign(y=y).to_csv("examples.csv", index=False)
    queries.assign(size=25).to_csv("queries.csv", index=False)
    for row in nearshot(
        "predict", "examples.csv", "queries.csv", "--target", "y", "--reasons", 5
    ).rows:
        assert row["reason_1"] == "size = 25"
        assert float(row["reason_1_weight"]) >= float(row["reason_2_weight"])
        assert row["reason_5"] == row["reason_5_weight"] == ""


def test_evidence_is_near_the_row_and_an_odd_example_does_not_lead(nearshot):
    x = np.random.default_rng(0).normal(size=(400, 2))
    y = x.sum(axis=1)
    y[0] += 8
    frame = pd.DataFrame(x, columns=["a", "b"]).assign(y=np.where(np.arange(400) < 100, y, np.nan))
    frame.to_csv("rows.csv", index=False)
    rows = nearshot("predict", "rows.csv", "--target", "y", "--explain", 1).rows[100:]
    first = np.array([int(row["evidence_1_row"]) - 1 for row in rows])
    assert np.median(np.linalg.norm(x[100:] - x[first], axis=1)) < 0.5
    exact = InContextRegressor().fit(x[:100], y[:100]).explain(x[100:]).contributions
    assert np.bincount(first).max() < np.bincount(np.abs(exact).argmax(axis=1)).max() / 3
    assert_equal([float(row["evidence_1_weight"]) for row in rows], exact[range(300), first], 1e-4)
