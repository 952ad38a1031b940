"""Nothing is promised from labels that are visibly not a fair sample, or of rows that are blank."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from nearshot import InContextClassifier
from nearshot.evaluation.audit_notices import UnfairSample
from nearshot.evaluation.sample_bias import ComparedRows, find_sample_bias
from nearshot.features.layout import Layout
from nearshot.notices import collect_notices
from nearshot.workflows import predict

from support import INBOX


def topics(n, seed, shares=(0.5, 0.3, 0.2, 0), spread=0.25):
    """Return embeddings of some topics, and their labels."""
    rng = np.random.default_rng(seed)
    y = rng.choice(4, n, p=shares)
    x = np.eye(16)[y] + rng.normal(0, spread, (n, 16))
    x /= np.linalg.norm(x, axis=1, keepdims=True)
    return pd.DataFrame(x).add_prefix("v"), np.array(["ant", "bee", "cod", "doe"])[y]


def with_strays(n, seed):
    x = topics(n, seed)[0]
    strays = np.random.default_rng(seed).normal(size=(n // 5, 16))
    x.iloc[: n // 5] = strays / np.linalg.norm(strays, axis=1, keepdims=True)
    return x


def evened_out():
    x, y = topics(2000, 0, (0.95, 0.05, 0, 0), spread=1)
    rows = [*np.flatnonzero(y == "ant")[:50], *np.flatnonzero(y == "bee")[:50]]
    return x.iloc[rows], y[rows], x.drop(rows)


UNFAIR = {
    "a new topic": lambda: (*topics(200, 0), topics(600, 1, (0.4, 0.25, 0.15, 0.2))[0]),
    "another mix": lambda: (*topics(200, 0), topics(600, 1, (0.2, 0.3, 0.5, 0))[0]),
    "strays": lambda: (*topics(200, 0), with_strays(600, 1)),
    "fifty of each": evened_out,
}


@pytest.mark.parametrize("case", UNFAIR)
def test_an_unfair_sample_promises_nothing_and_says_how_to_get_a_fair_one(case):
    x, y, queries = UNFAIR[case]()
    model = InContextClassifier().fit(x, y)
    with collect_notices() as notices:
        assert not model.accepted(queries, 0.6).any()
        shares = model.shares(queries)
    assert (set(shares["lower"]), set(shares["upper"])) == ({0}, {1})
    assert sum("suggest --random" in str(notice) for notice in notices) == 2


def test_fair_samples_are_seldom_refused():
    rng, layout, refused = np.random.default_rng(0), Layout((0, 1, 2), (0, 1, 2)), 0
    for _ in range(100):
        x = rng.normal(size=(200, 3))
        chances = np.exp(x) / np.exp(x).sum(axis=1, keepdims=True)
        has = np.eye(3, dtype=bool)[(x + rng.gumbel(size=x.shape)).argmax(axis=1)]
        sample, queries = (ComparedRows(x[p], chances[p]) for p in (slice(60), slice(60, None)))
        refused += bool(find_sample_bias(sample, has[:60], queries, layout))
    assert refused <= 5


def test_a_few_queries_far_from_the_examples_are_promised_nothing():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(500, 4))
    model = InContextClassifier().fit(x[:300], x[:300, 0] > 0)
    strays = x[300:303] + np.array([6, 6, 0, 0])
    for n in (1, 2, 3):
        with collect_notices() as notices:
            assert not model.accepted(strays[:n], 0.8).any()
        assert any(isinstance(notice, UnfairSample) for notice in notices)
    with collect_notices():
        assert np.mean([model.accepted(row[None], 0.8)[0] for row in x[300:]]) > 0.92


@pytest.mark.parametrize(("n_queries", "is_promised"), [(5, False), (49, False), (200, True)])
def test_a_small_batch_is_told_a_rate_and_given_no_promise_of_its_own(n_queries, is_promised):
    x = np.random.default_rng(0).normal(size=(500, 4))
    model = InContextClassifier().fit(x[:300], x[:300, 0] > 0)
    with collect_notices() as notices:
        assert model.accepted(x[300:][:n_queries], 0.8).any()
    said = " ".join(map(str, notices))
    assert ("at least 80% of them are right" in said) == is_promised
    assert ("no promise for this batch" in said) != is_promised


def test_a_sample_that_is_too_small_to_test_promises_nothing():
    x = np.random.default_rng(0).normal(size=(200, 2)) + np.arange(200)[:, None] % 2 * 20
    model = InContextClassifier().fit(x[:9], np.arange(9) % 2)
    with collect_notices():
        assert not model.accepted(x[9:], 0.6).any()
        assert model.shares(x[9:]).select("lower", "upper").rows() == [(0, 1), (0, 1)]


def test_suggest_random_mends_an_unfair_sheet(nearshot):
    (old, labels), (new, truth) = topics(200, 0), topics(800, 1, (0.2, 0.2, 0.2, 0.4))
    sheet = pd.concat([old.assign(y=labels, truth=labels), new.assign(truth=truth)])
    sheet.assign(picked=["at random"] * 200 + [None] * 800).to_csv("rows.csv", index=False)
    options = ("--target", "y", "--ignore", "truth")
    asked = (*options, "--accept", 0.9, "--shares", "shares.csv")
    assert "true" not in {row["accepted"] for row in nearshot("predict", "rows.csv", *asked).rows}
    drawn = nearshot("suggest", "rows.csv", *options, "--random", 150, "--all-rows")
    assert "start a new sample" in drawn.err
    sheet = pd.DataFrame(drawn.rows)
    assert sheet.picked.tolist() == ["at random"] * 150 + [""] * 850
    assert set(sheet.y[:150]) == {""}
    sheet.loc[:149, "y"] = sheet.truth[:150]
    sheet.to_csv("drawn.csv", index=False)
    found = pd.DataFrame(nearshot("predict", "drawn.csv", *asked).rows).query("accepted == 'true'")
    assert len(found) > 500
    assert (found.prediction == found.truth).mean() >= 0.9
    shares, true = pd.read_csv("shares.csv"), sheet.truth.value_counts(normalize=True).sort_index()
    assert np.allclose(shares.share, true, atol=0.03)
    assert (shares.upper - shares.lower).max() < 0.06


def test_random_rows_that_were_passed_over_spoil_the_sample(nearshot):
    x, y = topics(600, 0)
    sheet = x.assign(y=[*y[:195], *[None] * 405], picked=["at random"] * 200 + [None] * 400)
    sheet.to_csv("rows.csv", index=False)
    nearshot("suggest", "rows.csv", "--target", "y", "-n", 4, "--all-rows", "-o", "more.csv")
    nearshot("fit", "rows.csv", "--target", "y", "-o", "model.nearshot")
    for files in (["rows.csv"], ["more.csv"], ["model.nearshot", "rows.csv"]):
        result = nearshot("predict", *files, "--target", "y", "--accept", 0.7)
        assert "true" not in {row["accepted"] for row in result.rows}
        assert "5 of the rows marked 'at random'" in result.err or files[1:]


def test_a_model_that_leans_on_a_column_which_the_queries_lack_promises_nothing():
    x, y = topics(200, 0)
    model = InContextClassifier().fit(x[["v0"]].assign(team=y), y)
    with collect_notices() as notices:
        assert not model.accepted(topics(5, 1)[0][["v0"]].assign(team=None), 0.7).any()
    assert "tend to fill in 'team'" in str(notices[0])


def test_suggest_random_draws_copies_as_often_as_they_occur(nearshot):
    x = topics(400, 0)[0]
    x.iloc[:200] = x.iloc[0]
    x.to_csv("rows.csv", index=False)
    rows = nearshot("suggest", "rows.csv", "--target", "y", "--random", 100).rows
    assert 38 <= pd.DataFrame(rows).v0.value_counts().max() <= 62
    assert nearshot("suggest", "rows.csv", "--target", "y", "--random", 5, "-n", 5).status


def test_a_streamed_file_is_judged_as_a_whole(nearshot, monkeypatch):
    x, y = topics(200, 0)
    x.assign(y=y).to_csv("examples.csv", index=False)
    monkeypatch.setattr(predict, "CELLS_AT_ONCE", 1)
    for later, expected in [((0.5, 0.3, 0.2, 0), "true"), ((0, 0, 0, 1), "false")]:
        pd.concat([topics(2000, 1)[0], topics(700, 2, later)[0]]).to_csv("q.csv", index=False)
        rows = nearshot("predict", "examples.csv", "q.csv", "--target", "y", "--accept", 0.8).rows
        assert [row["accepted"] for row in rows] == [expected] * 2700


def test_copies_that_disagree_count_as_often_as_they_occur():
    x, y = topics(1500, 0, spread=0.1)
    rng = np.random.default_rng(0)
    is_copy = rng.random(1500) < 0.4
    x[is_copy] = x[is_copy].to_numpy()[0]
    y[is_copy] = rng.choice(["ant", "bee"], is_copy.sum(), p=[0.7, 0.3])
    model = InContextClassifier().fit(x[:300], y[:300])
    taken = model.accepted(x[300:], 0.95)
    assert taken.sum() > 500
    assert (model.predict(x[300:]) == y[300:])[taken].mean() >= 0.95


def test_rows_that_were_pasted_in_again_prove_nothing():
    (x, y), new = topics(30, 1), topics(300, 2)[0]
    model = InContextClassifier().fit(pd.concat([x] * 10), np.tile(y, 10))
    assert not model.accepted(new).any()
    assert not model.accepted(pd.concat([x, new])).any()


def test_a_named_class_with_no_example_gets_no_narrow_share():
    model = InContextClassifier(classes=["ant", "bee", "cod", "doe"]).fit(*topics(200, 0))
    with collect_notices() as notices:
        shares = model.shares(topics(500, 1)[0])
    assert shares.row(3)[2:] == (0, 1)
    assert (shares["upper"] - shares["lower"])[:3].max() < 0.1
    assert "No labelled row has 'doe'" in str(notices[-1])


def test_it_says_how_many_rare_rows_the_accepted_ones_hide():
    x, y = topics(2600, 0, (0.95, 0.05, 0, 0), spread=1)
    model = InContextClassifier().fit(x[:600], y[:600])
    with collect_notices() as notices:
        taken = model.accepted(x[600:], 0.9)
    hidden = (taken & (y[600:] == "bee") & (model.predict(x[600:]) != "bee")).sum()
    number, name = notices[-1].rows.split(" rows of ")
    assert (name, int(number)) == ("'bee'", pytest.approx(hidden, rel=0.35))


@pytest.mark.parametrize(
    "queries",
    [None, slice(150, None), slice(None), slice(350)],
    ids=["one file", "the rest", "the whole sheet", "a short sheet"],
)
def test_a_second_coded_column_is_left_out(nearshot, queries):
    rng = np.random.default_rng(0)
    x = rng.normal(size=700)
    y = np.where(x + rng.normal(0, 0.3, 700) > 0.6, "bug", "other")
    sheet = pd.DataFrame({"x": x, "y": y, "team": np.where(y == "bug", "dev", "desk")})
    sheet["note"] = np.where(rng.random(700) < 0.05, "urgent", None)
    sheet.loc[150:, ["y", "team"]] = None
    sheet[: 150 if queries else None].to_csv("rows.csv", index=False)
    sheet[queries or slice(0)].to_csv("queries.csv", index=False)
    files = ["rows.csv", "queries.csv"][: 2 if queries else 1]
    result = nearshot("predict", *files, "--target", "y", "--shares", "shares.csv")
    assert "nearly all the rows to answer: 'team'." in result.err
    nearshot("predict", *files, "--target", "y", "--shares", "without.csv", "--ignore", "team")
    assert Path("shares.csv").read_text() == Path("without.csv").read_text()
    assert "nearly all" not in nearshot("predict", *files, "--target", "y", "--keep", "team").err


def test_blank_rows_get_no_answer_in_a_filled_file_and_count_in_no_share(nearshot):
    x, y = topics(400, 0)
    whole = x.assign(id=range(400), y=[*y[:150], *[None] * 250])
    blank = pd.DataFrame({"id": range(400, 600), "y": ["ant"] * 20 + [None] * 180})
    asked = ("--target", "y", "--fill", "--accept", 0.8, "--shares", "shares.csv", "-o", "out.csv")
    shares = []
    for sheet in (whole, pd.concat([whole, blank])):
        sheet.to_csv("rows.csv", index=False)
        assert not nearshot("predict", "rows.csv", *asked).status
        shares.append(pd.read_csv("shares.csv").share)
    assert np.allclose(*shares, atol=0.01)
    found = pd.read_csv("out.csv")
    assert found[420:].drop(columns="id").isna().all(axis=None)
    assert found.y[:420].notna().all()
    Path("out.csv").rename("again.csv")
    again = nearshot("predict", "again.csv", *asked)
    assert (
        "250 earlier answers that nobody changed or confirmed, and keeping 170 labels" in again.err
    )


@pytest.mark.parametrize("in_stretches", [False, True])
def test_a_sample_of_the_unlabelled_rows_does_not_stand_for_the_labelled_ones(
    nearshot, monkeypatch, in_stretches
):
    if in_stretches:  # The first then holds only labelled rows.
        monkeypatch.setattr(predict, "_cells_at_once", lambda width: 100 * width)
    x, y = topics(900, 0)
    # Nothing in the features shows that the labelled rows are of a class of their own.
    x.assign(id=range(900), y=["eel"] * 150 + [None] * 750).to_csv("rows.csv", index=False)
    nearshot("suggest", "rows.csv", "--target", "y", "--random", 200, "-o", "drawn.csv")
    drawn = pd.read_csv("drawn.csv")
    drawn.assign(y=y[drawn.id]).to_csv("drawn.csv", index=False)
    asked = ("drawn.csv", "rows.csv", "--target", "y", "--accept", 0.9, "-o", "out.csv")
    assert "--fill" in nearshot("predict", *asked).err
    assert not pd.read_csv("out.csv").accepted.any()
    nearshot("predict", *asked, "--fill")
    assert pd.read_csv("out.csv").accepted[150:].sum() > 600


@pytest.mark.parametrize(("radius", "fewest", "most"), [(0, 0, 1), (0.8, 6, 10)])
def test_a_small_region_that_the_sample_lacks_is_found(radius, fewest, most):
    rng, layout, refused = np.random.default_rng(0), Layout((0, 1, 2), (0, 1, 2)), 0
    for _ in range(10):
        x = rng.normal(size=(1400, 3))
        parts = x[1000:][np.linalg.norm(x[1000:], axis=1) > radius][:200], x[:1000]
        sample, queries = (ComparedRows(one, np.full((len(one), 2), 0.5)) for one in parts)
        has = np.eye(2, dtype=bool)[1 * (rng.random(200) < 0.3)]
        refused += bool(find_sample_bias(sample, has, queries, layout))
    assert fewest <= refused <= most


def survey():
    """Return messages with a ward beside each, and then 100 rows that have only the ward."""
    texts = pd.read_csv(INBOX).message.tolist() + [None] * 100
    truth = pd.read_csv(INBOX.with_name("inbox_answers.csv")).topic.tolist() + [None] * 100
    wards = np.random.default_rng(0).choice(["north", "south", "west"], len(texts))
    return pd.DataFrame({"text": texts, "ward": wards, "y": truth})


def test_an_empty_answer_is_blank_though_its_row_has_other_cells(nearshot):
    rows = survey()
    rows.assign(y=None).to_csv("rows.csv", index=False)
    own = ("--target", "y", "--encoder", "fast")
    drawn = nearshot("suggest", "rows.csv", *own, "--random", 200, "--all-rows", "-o", "drawn.csv")
    assert "--ignore ward" in drawn.err
    sheet = pd.read_csv("drawn.csv")
    answers = sheet.text.map(dict(zip(rows.text, rows.y, strict=True)))
    sheet.assign(y=answers.where(sheet.picked.notna())).to_csv("drawn.csv", index=False)
    asked = ("--fill", "--shares", "shares.csv", "-o", "out.csv")
    assert "no text in 100 rows" in nearshot("predict", "drawn.csv", *own, *asked).err
    found, shares = pd.read_csv("out.csv"), pd.read_csv("shares.csv", index_col="label")
    assert (found.y.isna() == found.text.isna()).all()
    assert np.allclose(shares.share, rows.y.value_counts(normalize=True)[shares.index], atol=0.04)
    assert (shares.upper - shares.lower).max() < 0.15


def test_a_row_with_no_text_is_answered_if_its_other_cells_decide(nearshot):
    rows = survey()
    rows.assign(y=rows.ward.str.upper()[:150]).to_csv("rows.csv", index=False)
    nearshot("predict", "rows.csv", "--target", "y", "--encoder", "fast", "--fill", "-o", "out.csv")
    assert (pd.read_csv("out.csv").y == rows.ward.str.upper()).all()
