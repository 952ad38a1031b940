"""Accepted rows and corrected shares."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest

from nearshot import InContextClassifier, load
from nearshot.errors import InputError
from nearshot.evaluation import promises
from nearshot.notices import collect_notices

from support import assert_equal


def blobs(n, seed):
    rng = np.random.default_rng(seed)
    y = rng.choice(3, n, p=[0.6, 0.3, 0.1])
    x = pd.DataFrame(3 * np.eye(3)[y] + rng.normal(size=(n, 3)), columns=list("abc")).round(3)
    return x, np.array(["ant", "bee", "cod"])[y]


@pytest.fixture(scope="module")
def model():
    return InContextClassifier().fit(*blobs(400, 0))


def test_the_bound_is_clopper_and_pearsons():
    exact = binomtest(88, 95, alternative="greater").proportion_ci(0.9).low
    assert_equal(promises.accuracy_lower_bound(88, 95), exact, 1e-8)
    assert promises.accuracy_lower_bound(44, 44) < 0.95 <= promises.accuracy_lower_bound(45, 45)
    assert promises.count_min_rows(0.95) == 45


@pytest.mark.parametrize("overconfidence", [1, 3])
def test_the_promise_holds_nine_times_in_ten_however_wrong_the_confidence(overconfidence):
    rng, grid, held, taken = np.random.default_rng(0), np.linspace(0, 1, 2001), [], []
    for _ in range(400):
        error = 0.3 * rng.random(400) ** 2
        stated = 1 - error / overconfidence
        least = promises.find_acceptance_threshold(stated, rng.random(400) > error, 0.95)
        kept = 0.3 * grid[1 - 0.3 * grid**2 / overconfidence >= least] ** 2
        held.append(not len(kept) or kept.mean() <= 0.05)
        taken.append(len(kept) / len(grid))
    assert np.mean(held) >= 0.88
    assert np.mean(taken) > 0.25 / overconfidence


def test_intervals_cover_though_the_model_is_biased():
    rng, covered = np.random.default_rng(0), []
    for _ in range(500):
        has = rng.random((2200, 1)) < 0.3
        chances = (0.25 + 0.5 * has + rng.normal(0, 0.1, has.shape)).clip(0, 1)
        sample = (chances[:200], has[:200])
        _, lower, upper = promises.estimate_corrected_shares(
            chances[200:].mean(axis=0), 2000, *sample, 0.9
        )
        covered.append(lower[0] <= has[200:].mean() <= upper[0])
    assert 0.87 < np.mean(covered) < 0.96


def test_the_surest_rows_are_accepted_and_the_assumption_is_stated(model):
    x, y = blobs(2000, 1)
    with collect_notices() as notices:
        taken = model.accepted(x, 0.98)
    confidence = model.predict_proba(x).max(axis=1)
    assert 0.3 < taken.mean() < 1
    assert confidence[taken].min() > confidence[~taken].max()
    assert (model.predict(x) == y)[taken].mean() >= 0.98
    assert "picked at random" in str(notices[0])


def test_too_few_labels_accept_nothing_and_say_how_many_more():
    with collect_notices() as notices:
        assert not InContextClassifier().fit(*blobs(30, 2)).accepted(blobs(50, 1)[0]).any()
    assert 15 <= notices[-1].more <= 200


def test_an_audit_is_judged_in_place_of_the_examples(model):
    x, y = blobs(300, 2)
    assert model.accepted(x, 0.9, audit=(x, y)).any()
    assert not model.accepted(x, 0.9, audit=(x, np.roll(y, 1))).any()
    # On the audit's own rows the correction is exact, even for a label that is new.
    y[:30] = "eel"
    shares = model.shares(x, audit=(x, y))
    assert shares["label"].to_list() == ["ant", "bee", "cod", "eel"]
    assert_equal(shares["share"], np.unique(y, return_counts=True)[1] / 300, 1e-6)


def test_a_saved_model_promises_the_same(model):
    x = blobs(200, 1)[0]
    model.save("model.nearshot")
    assert_equal(load("model.nearshot").accepted(x, 0.98), model.accepted(x, 0.98))
    assert_equal(load("model.nearshot").shares(x)[:, 1:], model.shares(x)[:, 1:], 1e-6)


@pytest.mark.parametrize("accuracy", [0, 1, 95, float("nan"), "0.9"])
def test_an_accuracy_is_a_fraction(model, accuracy):
    with pytest.raises(InputError, match="between 0 and 1"):
        model.accepted(blobs(3, 0)[0], accuracy)


def test_the_command_agrees_with_python(nearshot, model):
    (x, y), queries = blobs(400, 0), blobs(500, 1)[0]
    x.assign(y=y).to_csv("examples.csv", index=False)
    queries.to_csv("queries.csv", index=False)
    asked = ("--target", "y", "--accept", 0.98, "--shares", "shares.csv")
    rows = nearshot("predict", "examples.csv", "queries.csv", *asked).rows
    assert list(rows[0])[3:] == ["prediction", "confidence", "familiarity", "accepted"]
    assert [row["accepted"] == "true" for row in rows] == model.accepted(queries, 0.98).tolist()
    shares = pd.read_csv("shares.csv")
    assert shares.columns.tolist() == ["label", "share", "lower", "upper"]
    assert_equal(shares.iloc[:, 1:], model.shares(queries)[:, 1:], 1e-5)


def test_a_files_own_labels_are_counted_exactly(nearshot):
    x, y = blobs(100, 0)
    x.assign(y=y).to_csv("rows.csv", index=False)
    assert nearshot("predict", "rows.csv", "--target", "y", "--shares", "shares.csv").status == 0
    exact = np.unique(y, return_counts=True)[1] / 100
    assert_equal(pd.read_csv("shares.csv").iloc[:, 1:], np.tile(exact, (3, 1)).T)


@pytest.mark.parametrize("saved", [False, True])
def test_mistakes_that_were_corrected_by_hand_are_not_mended_twice(nearshot, saved):
    rng = np.random.default_rng(0)
    x = rng.normal(size=900)
    y = np.where(x + rng.normal(0, 2, 900) > 1.7, "rare", "usual")
    rows = pd.DataFrame({"x": x, "z": rng.normal(size=900), "y": y})
    rows.assign(y=rows.y[:300]).to_csv("rows.csv", index=False)
    nearshot("predict", "rows.csv", "--target", "y", "--fill", "-o", "once.csv")
    pd.read_csv("once.csv").assign(y=y).to_csv("edited.csv", index=False)
    if saved:
        nearshot("fit", "edited.csv", "--target", "y", "-o", "model.nearshot")
    nearshot("predict", *["model.nearshot"] * saved, "edited.csv", "--target=y", "--shares=s.csv")
    shares = pd.read_csv("s.csv")
    assert shares.lower[0] <= (y == "rare").mean() <= shares.upper[0] < shares.lower[0] + 0.08
    assert shares.share.sum() == pytest.approx(1)


def test_rows_picked_to_learn_prove_nothing_even_when_saved(nearshot):
    x, y = blobs(400, 0)
    x.assign(y=y, picked=["at random"] * 20 + ["to learn"] * 380).to_csv("rows.csv", index=False)
    nearshot("fit", "rows.csv", "--target", "y", "-o", "model.nearshot")
    result = nearshot("predict", "model.nearshot", "rows.csv", "--accept", 0.9)
    assert {row["accepted"] for row in result.rows} == {"false"}
    assert "20 randomly picked labels cannot prove 90%" in result.err
    assert "Not counted as picked at random: 380" in result.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--target", "a", "--accept", 0.9], "is for classes"),
        (["--target", "y", "--accept", 95], "between 0 and 1"),
        (["--target", "y", "--shares", "rows.csv"], "also an input"),
        (["--target", "y", "--shares", "out.csv", "-o", "out.csv"], "a file of its own"),
        (["--target", "y", "--shares", "out.csv", "--group", "g"], "cannot go with --group"),
    ],
)
def test_what_cannot_be_promised_is_refused(nearshot, arguments, message):
    x, y = blobs(40, 0)
    x.assign(y=y, g=["p", "q"] * 20).to_csv("rows.csv", index=False)
    result = nearshot("predict", "rows.csv", "rows.csv", *arguments)
    assert result.status
    assert message in result.err
