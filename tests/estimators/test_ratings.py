"""Ratings: the order of their levels, the median, and each command."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats
from sklearn.metrics import log_loss

from nearshot import InContextClassifier, NearshotError, load

from servers import job_for
from support import assert_equal

WORDS = ["awful", "poor", "fair", "good", "superb"]
CUTS = np.array([-1.6, -0.5, 0.5, 1.6])
X = np.random.default_rng(0).normal(size=(1120, 4))
LATENT = X[:, 0] + X[:, 1] / 2
RANKS = np.digitize(LATENT + np.random.default_rng(1).normal(0, 0.6, len(X)), CUTS)
Y, QUERIES = np.array(WORDS, dtype=object)[RANKS], X[120:]


def rater(**settings):
    return InContextClassifier(ordered=True, **settings)


@pytest.fixture(scope="module")
def model():
    return rater(classes=WORDS).fit(X[:120], Y[:120])


def test_probabilities_are_near_the_true_ones_and_beat_plain_classes(model):
    true = np.diff(stats.norm.cdf([-np.inf, *CUTS, np.inf], LATENT[120:, None], 0.6))
    plain = InContextClassifier().fit(X[:120], RANKS[:120]).predict_proba(QUERIES)
    best, ours, theirs = (
        log_loss(RANKS[120:], p) for p in (true, model.predict_proba(QUERIES), plain)
    )
    assert model.classes_.tolist() == WORDS
    assert ours < best + 0.15
    assert ours < theirs - 0.1


def test_the_answer_has_the_least_expected_error(model):
    expected = model.predict_proba(QUERIES) @ np.abs(np.arange(5) - np.arange(5)[:, None])
    assert model.predict(QUERIES).tolist() == [WORDS[best] for best in expected.argmin(axis=1)]


def test_explanations_add_up_to_the_slope_of_the_log_probabilities(model):
    slopes = np.polyfit(range(5), np.log(model.predict_proba(QUERIES[:9])).T, 1)[0]
    found, each = model.explain(QUERIES[:9]), model.reasons(QUERIES[:9])
    assert_equal(found.base + found.contributions.sum(axis=1), slopes, 1e-8)
    assert_equal([one.weights.sum() + each[0].base for one in each], slopes, 1e-8)
    with pytest.raises(NearshotError, match="one score"):
        model.explain(QUERIES, "good")


def test_a_falling_order_and_shuffled_rows_give_the_same_chances(model):
    other = rater(classes=WORDS[::-1]).fit(X[119::-1, ::-1], Y[119::-1])
    assert_equal(other.predict_proba(QUERIES[:, ::-1])[:, ::-1], model.predict_proba(QUERIES), 1e-6)


@pytest.mark.parametrize(
    "levels",
    [
        [2, 9, 10],
        [0.5, 1.0, 1.5],
        ["-2", "-1", "1"],
        ["1,5", "2", "10"],
        ["2 stars", "9 stars", "10 stars"],
        ["1 - poor", "2 - fair", "3 - good"],
        ["5-9", "10-19", "20+"],
    ],
)
def test_numbers_give_the_order(levels):
    fitted = rater().fit(X[:20], [levels[rank] for rank in RANKS[:20] // 2])
    assert fitted.classes_.tolist() == levels


@pytest.mark.parametrize(
    ("settings", "y", "message"),
    [
        ({}, ["low", "high", "low"], "cannot be told"),
        ({"classes": ["low", "high"]}, ["low", "high", "mid"], "told: 'mid'"),
        ({}, ["30 min", "2 hours", "1 day"], "cannot be told"),
        ({}, ["500", "1.000", "5.000"], "cannot be told"),
        ({}, [3, 3, 3], "only one level"),
        ({}, range(201), "limit of 200 levels"),
        ({}, [[1], [1, 2], []], "one level for each row"),
        ({"learner": "nearest"}, [1, 2, 3], "nearest"),
    ],
)
def test_what_has_no_order_is_refused(settings, y, message):
    with pytest.raises(NearshotError, match=message):
        rater(**settings).fit(X[: len(y)], list(y))


def test_a_new_level_takes_its_place_and_is_saved():
    rows = np.flatnonzero(RANKS[:80] != 2)
    fitted = rater().fit(X[rows], RANKS[rows])
    rows = np.flatnonzero(RANKS[:80] == 2)
    fitted.partial_fit(X[rows], RANKS[rows]).save("ratings.nearshot")
    again = load("ratings.nearshot")
    assert again.classes_.tolist() == [0, 1, 2, 3, 4]
    assert again.get_params() == fitted.get_params()
    assert np.array_equal(again.predict_proba(QUERIES), fitted.predict_proba(QUERIES))
    assert np.abs(again.predict(QUERIES) - RANKS[120:]).mean() < 0.6


@pytest.mark.parametrize("library", ["pandas", "polars", "partial_fit"])
def test_an_order_that_comes_with_y_lasts(library):
    fitted, y = rater(), Y[:30].tolist()
    if library == "pandas":
        fitted.fit(X[:30], pd.Series(y, dtype=pd.CategoricalDtype(WORDS, ordered=True)))
    elif library == "polars":
        fitted.fit(X[:30], pl.Series(y, dtype=pl.Enum(WORDS)))
    else:
        fitted.partial_fit(X[:30], y, classes=WORDS)
    assert fitted.add_examples(X[30:40], Y[30:40]).remove_examples([0]).classes_.tolist() == WORDS


def test_half_stars_in_any_spelling_are_one_scale(nearshot):
    stars = RANKS[:60] / 2
    fitted = rater().fit(X[:40], stars[:40].astype(object))
    assert fitted.score(X[40:60], stars[40:]) == np.mean(fitted.predict(X[40:60]) == stars[40:])
    frame = pd.DataFrame(X[:60]).add_prefix("x").assign(y=[f"{one:g}" for one in stars])
    frame.assign(y=stars).to_csv("clean.csv", index=False)
    frame.assign(y=frame.y.where(frame.index % 5 == 0, stars)).to_csv("mixed.csv", index=False)
    options = ["--target", "y", "--task", "ordinal", "--probabilities"]
    clean, mixed = (
        nearshot("predict", f, "clean.csv", *options) for f in ("clean.csv", "mixed.csv")
    )
    assert mixed.rows == clean.rows
    fitted.save("stars.nearshot")
    adding = ["fit", "stars.nearshot", "--target", "y", "--add", "mixed.csv", "-o", "more.nearshot"]
    assert nearshot(*adding).status == 0
    assert load("more.nearshot").classes_.tolist() == [0, 0.5, 1, 1.5, 2]


def test_groups_share_one_scale(nearshot):
    rows = "".join(
        f"{g},{n},{base + n // 4}\n" for g, base in [("a", 10), ("b", 8)] for n in range(12)
    )
    Path("rows.csv").write_text("g,x,y\n" + rows + "a,3.5,\nb,3.5,\n")
    line = ["rows.csv", "--target", "y", "--task", "ordinal", "--group", "g", "--probabilities"]
    columns = [name for name in nearshot("predict", *line).rows[0] if name.startswith("p:")]
    assert columns == [f"p:{level}" for level in range(8, 13)]


def test_names_alone_rate_texts():
    fitted = rater(classes=["terrible", "mediocre", "excellent"]).fit([], [])
    chances = fitted.predict_proba(["An awful, horrible meal", "A wonderful, superb meal"])
    assert chances[0, 0] > chances[0, 2]
    assert chances[1, 0] < chances[1, 2]


def test_the_commands_use_the_order(nearshot):
    frame = pd.DataFrame(X[:100]).add_prefix("x").assign(grade=Y[:100])
    frame[:60].to_csv("some.csv", index=False)
    frame[60:].to_csv("more.csv", index=False)
    options = ["--target", "grade", "--task", "ordinal", "--classes", ",".join(WORDS)]
    found = nearshot("predict", "some.csv", "more.csv", *options, "--probabilities", "--explain", 1)
    assert [name[2:] for name in found.rows[0] if name.startswith("p:")] == WORDS
    assert "'awful' < 'poor'" in found.err
    assert all(row["confidence"] == row[f"p:{row['prediction']}"] for row in found.rows)
    error = np.mean(
        [abs(WORDS.index(r["grade"]) - WORDS.index(r["prediction"])) for r in found.rows]
    )

    line = ["evaluate", "some.csv", "--test", "more.csv", *options, "--json", "--report", "a.html"]
    scores = json.loads(nearshot(*line).out)["scores"]
    assert scores["nearshot"]["mae"]["value"] == pytest.approx(error)
    assert error < scores["median level"]["mae"]["value"]
    assert "mean absolute error" in Path("a.html").read_text()
    assert "--classes" in nearshot("predict", "some.csv", "more.csv", *options[:4]).err


def test_an_error_is_in_the_levels_own_numbers_though_no_example_has_the_level(nearshot):
    Path("some.csv").write_text("x,y\n" + "".join(f"{n},{10 + 10 * (n > 4)}\n" for n in range(10)))
    Path("more.csv").write_text("x,y\n0.5,10\n8.5,50\n")
    line = ["evaluate", "some.csv", "--test", "more.csv", "--target", "y", "--task", "ordinal"]
    assert json.loads(nearshot(*line, "--json").out)["scores"]["nearshot"]["mae"]["value"] == 15


def test_the_labelling_page_keeps_the_levels_in_order():
    pd.DataFrame({"x": range(4), "label": ["10", "2", "1", None]}).to_csv("rows.csv", index=False)
    with job_for("rows.csv", task="ordinal") as job:
        job.class_editor.add("5")
        assert list(job.store.classes) == ["1", "2", "5", "10"]
    pd.DataFrame({"x": range(3), "label": ["low", "high", None]}).to_csv("words.csv", index=False)
    with pytest.raises(NearshotError, match="cannot be told"), job_for("words.csv", task="ordinal"):
        pass
    assert not list(Path().glob("words.csv.*"))


def test_a_saved_model_of_half_stars_is_scored_beside_its_baselines(nearshot):
    x = np.random.default_rng(0).uniform(1, 3, 60)
    rows = pd.DataFrame({"x": x, "stars": (2 * x).round() / 2})
    InContextClassifier(ordered=True).fit(rows[["x"]][:40], rows.stars[:40]).save("m.nearshot")
    rows[40:].to_csv("test.csv", index=False)
    result = nearshot("evaluate", "m.nearshot", "--test", "test.csv", "--target", "stars", "--json")
    scores = json.loads(result.out)["scores"]
    assert scores["1-NN"]["mae"]["value"] < 0.1
    assert scores["logistic regression"]["mae"]["value"] < scores["median level"]["mae"]["value"]
