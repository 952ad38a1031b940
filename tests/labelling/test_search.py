"""A search for one class: its order, its stop, and what may count as evidence for that."""

import re
from math import comb
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from jobs import answer, label_until, vectors

from nearshot import Labelling, NearshotError
from nearshot.labelling.proof.recall_test import Draws, RecallTest, count_allowed_misses
from nearshot.labelling.searches import choose_goal
from nearshot.workflows.export import export_rows

from servers import job_for
from support import ROOT, drawing


def haystack(n=400):
    """Return vectors, of which the tenth at one end are to be found."""
    X, _ = vectors(n, noise=0)
    return X, np.where(X.v0 > X.v0.quantile(0.9), "hit", "miss").astype(object)


def read_until_done(job, truth, batch_size=10, most=10**6):
    read = []
    while not job.done and len(read) < most:
        rows = job.next(batch_size)
        job.label(rows, truth[rows])
        read += rows
    return read


def test_the_p_value_is_the_least_hypergeometric_tail_of_the_latest_stretches():
    hits = [True, False, True, False, False, False, False]
    test = RecallTest.from_draws(Draws(np.arange(20, 13, -1), np.array(hits)), n_unread=13)

    def tail(n_rows, n_drawn, n_found):
        n_sought = 3 + n_found
        ways = (
            comb(n_sought, k) * comb(n_rows - n_sought, n_drawn - k) for k in range(n_found + 1)
        )
        return sum(ways) / comb(n_rows, n_drawn)

    assert test.p_value(3) == pytest.approx(min(tail(17, 4, 0), tail(19, 6, 1), tail(20, 7, 2)))
    assert test.p_value(14) == 0
    assert [count_allowed_misses(n, 0.95) for n in (0, 18, 19, 37, 38, 57)] == [0, 0, 1, 1, 2, 3]


def test_with_a_useless_order_the_stop_is_too_early_in_under_a_tenth_of_runs():
    rng = np.random.default_rng(0)
    n_ours = n_published = 0
    for _ in range(300):
        hits = rng.permutation(500) < 59
        # Just before each of the last finds that 95% needs, the evidence is at its strongest.
        tests = [
            (
                RecallTest.from_draws(Draws(500 - np.arange(n), hits[:n]), 500 - n),
                count_allowed_misses(n_found, 0.95),
            )
            for n_found, n in list(enumerate(np.flatnonzero(hits)))[48:57]
        ]
        n_ours += any(test.proves_at_most(allowed) for test, allowed in tests)
        n_published += any(test.p_value(allowed + 1) < 0.1 for test, allowed in tests)
    assert 0 < n_ours < 30 < n_published


@pytest.mark.parametrize("n_known", [0, 1])
def test_a_search_finds_the_rows_early_and_stops_with_its_recall(n_known):
    X, truth = haystack()
    job = Labelling(X, ["hit", "miss"], find="hit")
    known = np.flatnonzero(truth == "hit")[:n_known]
    job.label(known, truth[known])
    assert "Nothing is proved yet" in job.promise
    read = read_until_done(job, truth, batch_size=5)
    assert (truth[read[:120]] == "hit").sum() + n_known >= 38
    assert len(read) < 340
    assert job.progress.is_proved
    assert f"Of 400 rows, {len(read) + n_known} were read" in job.promise
    assert "90% confidence that at least 95%" in job.promise
    assert job.next(5) == []

    finished = job.finished().sort("search_rank")
    n_found = (finished.filter("was_read")["label"] == "hit").sum()
    n_unread = 400 - len(read) - n_known
    expected = [True] * n_found + [False] * n_unread + [True] * (400 - n_found - n_unread)
    assert finished["was_read"].to_list() == expected
    assert set(finished["label"][:n_found]) == {"hit"}

    job.recall = 0.999
    assert job.recall == 0.999
    assert job.progress.labels_left == job.labels_for(0.999) > 0


def test_a_description_alone_starts_a_search_of_texts_or_pictures():
    texts = pd.read_csv(ROOT / "examples/inbox.csv").message
    topics = pd.read_csv(ROOT / "examples/inbox_answers.csv").topic.to_numpy()
    job = Labelling(
        texts, {"late": "where a parcel is, late or lost orders", "rest": ""}, find="late"
    )
    assert (topics[job.next(10)] == "delivery").sum() >= 6
    pictures = [drawing("ellipse" if index % 4 == 0 else "rectangle", index) for index in range(12)]
    assert sorted(Labelling(pictures, find="circle").next(3)) == [0, 4, 8]


def test_a_table_is_searched_from_one_row_and_the_caller_names_the_other_class():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"amount": rng.normal(size=300), "shop": rng.choice(list("abc"), 300)})
    truth = np.where(X.amount > 1.3, "fraud", "fine")
    job = Labelling(X, find="fraud")
    job.label([X.amount.argmax()], ["fraud"])
    read = read_until_done(job, truth, batch_size=5, most=70)
    assert (truth[read] == "fraud").sum() >= 0.85 * (truth == "fraud").sum()
    assert job.shares()["label"].to_list() == ["fraud", "fine"]
    assert Labelling(X, find=True).shares().is_empty()


def test_rows_that_the_person_picks_out_are_no_evidence():
    X, truth = haystack()
    job = Labelling(X, ["hit", "miss"], find="hit")
    hits, misses = np.flatnonzero(truth == "hit"), np.flatnonzero(truth == "miss")
    job.label([*hits[:20], *misses[:330]], ["hit"] * 20 + ["miss"] * 330)
    assert not job.done
    assert "at least 28% of all" in job.promise  # That is all 50 unread rows counted as missed.


def test_answering_only_the_misses_of_each_offer_is_no_evidence():
    X, _ = haystack()
    truth = np.where(np.arange(400) % 10 == 0, "hit", "miss")
    job = Labelling(X, ["hit", "miss"], find="hit", recall=0.5)
    job.label(range(0, 100, 10), ["hit"] * 10)
    for _ in range(8):
        rows = [row for row in job.next(50) if truth[row] == "miss"]
        job.label(rows, truth[rows])
        assert not job.done


def test_copies_of_a_miss_are_offered_last():
    X, truth = haystack(100)
    copied = int(X.v0[truth == "miss"].idxmax())
    X = pd.concat([X, X.loc[[copied] * 200]], ignore_index=True)
    truth = np.append(truth, ["miss"] * 200)
    read = read_until_done(Labelling(X, ["hit", "miss"], find="hit"), truth, most=90)
    assert sum(row == copied or row >= 100 for row in read) == 1


def test_skipped_finds_count_as_missed():
    X, truth = haystack()
    job = Labelling(X, ["hit", "miss"], find="hit")
    skipped = np.flatnonzero(truth == "hit")[:8]
    job.skip(skipped)
    read_until_done(job, truth)
    assert not job.progress.is_proved
    assert "8 skipped rows" in job.promise
    job.label(skipped, truth[skipped])
    assert job.progress.is_proved


@pytest.mark.parametrize("way", ["unskipped", "unlabelled", "copied"])
def test_rows_that_come_back_unread_count_as_missed_and_are_offered_first(way):
    X, truth = haystack()
    options = {"classes": ["hit", "miss"], "path": "labels.sqlite"}
    job = Labelling(X, find="hit", **options)
    rows = np.flatnonzero(truth == "hit")[:12].tolist()
    if way == "unskipped":
        job.skip(rows)
    read_until_done(job, truth)
    if way == "copied":
        X = pd.concat([X, X.loc[rows]], ignore_index=True)
    else:
        job.clear(rows)
        assert not job.done
    job = Labelling(X, **options)
    assert int(re.search(r"at least (\d+)%", job.promise)[1]) <= (76 if way == "copied" else 70)
    assert sorted(X.v0[job.next(50)]) == sorted(X.v0[rows])


def test_a_look_at_another_goal_keeps_the_evidence_but_a_label_under_it_does_not():
    X, truth = haystack()
    options = {"classes": ["hit", "miss"], "path": "labels.sqlite"}
    read = read_until_done(Labelling(X, find="hit", **options), truth)
    for other in ({"accuracy": 0.999}, {"find": "miss"}):
        Labelling(X, **options, **other).close()
        assert Labelling(X, find="hit", **options).progress.is_proved
    Labelling(X, accuracy=0.999, **options).clear(read[:1])
    assert Labelling(X, find="hit", **options).progress.labels_left > 50


@pytest.mark.parametrize("sought", [1, "billing"])
def test_true_is_not_taken_for_a_miss(sought):
    with pytest.raises(NearshotError, match="Label each find"):
        Labelling(haystack(20)[0], find=sought).label([0], [True])


def test_a_user_s_own_column_of_ranks_is_kept(nearshot):
    labels = ["top"] * 10 + ["low"] * 10 + [None] * 2
    rows = pd.DataFrame(
        {"search_rank": [*range(3, 63, 3), 7, 50], "was_read": True, "label": labels}
    )
    rows.to_csv("rows.csv", index=False)
    filled = nearshot("predict", "rows.csv", "--fill", "--target", "label", "--keep", "search_rank")
    assert [(row["search_rank"], row["label"]) for row in filled.rows[20:]] == [
        ("7", "top"),
        ("50", "low"),
    ]
    with job_for("rows.csv") as job:
        choose_goal(job, None, "top", None)
        export_rows(job.labelled, job, Path("found.csv"), False, False)
    assert set(pd.read_csv("found.csv").input_search_rank) == set(rows.search_rank)


def test_the_evidence_outlasts_a_restart_a_sort_and_a_correction_but_not_new_rows():
    X, truth = haystack(500)
    options = {"classes": ["hit", "miss"], "path": "labels.sqlite"}
    job = Labelling(X[:400], find="hit", **options)
    read = read_until_done(job, truth)
    promise = job.promise
    for label in ("miss", "hit"):
        job.label([next(row for row in read if truth[row] == "hit")], [label])
    assert job.promise == promise
    assert Labelling(X[:400].sort_values("v3"), **options).promise == promise

    job = Labelling(X[:405], **options)
    assert sorted(read_until_done(job, truth)) == [400, 401, 402, 403, 404]
    job = Labelling(X, **options)
    assert job.progress.labels_left > 100


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_the_export_is_ranked_and_its_ranks_never_become_features(nearshot, suffix):
    X, truth = haystack(150)
    X.assign(id=range(150)).to_csv("rows.csv", index=False)
    with job_for("rows.csv", classes="hit,miss") as job:
        choose_goal(job, None, "HIT", None)
        read = []
        for _ in range(6):
            job.catch_up()
            read += answer(job, truth, 10)
        job.catch_up()
        export_rows(job.labelled, job, Path(f"found{suffix}"), True, False)
        export_rows(job.labelled, job, Path("mine.csv"), False, False)
        with pytest.raises(NearshotError, match="only its description"):
            job.class_editor.remove("hit", into="miss")
    found = (
        pd.read_excel("found.xlsx", engine="openpyxl")
        if suffix == ".xlsx"
        else pd.read_csv("found.csv")
    )
    assert found.search_rank.tolist() == list(range(1, 151))
    assert set(found.id[found.was_read]) == set(read)
    assert (found.label[found.was_read] == truth[found.id[found.was_read]]).all()
    np.testing.assert_allclose(found.v0, X.v0[found.id])
    for name in (f"found{suffix}", "mine.csv"):
        with job_for(name) as again:
            assert not {"search_rank", "was_read"} & set(again.pool.table.columns)
            assert len(again.store.snapshot().rows) == 60


def test_a_job_can_become_a_search_until_it_checks_its_accuracy():
    X, truth = vectors(300, noise=0.1)
    X.to_csv("rows.csv", index=False)
    with job_for("rows.csv", classes="up,down") as job:
        job.catch_up()
        answer(job, truth, 5)
        choose_goal(job, None, "up", 0.8)
        assert (job.progress().stage, job.goal.required_share) == ("searching", 0.8)
        choose_goal(job, 0.9, None, None)
        label_until(job, truth, "checking")
        with pytest.raises(NearshotError, match="begun to check"):
            choose_goal(job, None, "up", None)


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"find": "hit", "accuracy": 0.9}, "Drop one"),
        ({"recall": 0.9}, "needs find"),
        ({"find": "hit", "recall": 95}, "recall"),
        ({"find": "hits", "classes": ["hit", "miss"]}, "Did you mean 'hit'"),
        ({"find": "hit", "task": "multilabel"}, "one class a row"),
        ({"find": " "}, "name"),
    ],
)
def test_a_search_that_cannot_be_made_is_refused(options, problem):
    with pytest.raises(NearshotError, match=problem):
        Labelling(haystack(20)[0], **options)


def test_an_export_s_ranks_are_known_in_capitals_and_not_by_a_user_s_own_picked():
    X, truth = haystack(60)
    X.assign(picked="by hand", search_rank=np.arange(60) % 7).to_csv("rows.csv", index=False)
    with job_for("rows.csv", classes="hit,miss") as job:
        assert "search_rank" in job.pool.table.columns
    X.to_csv("plain.csv", index=False)
    with job_for("plain.csv", classes="hit,miss") as job:
        choose_goal(job, None, "hit", None)
        job.catch_up()
        answer(job, truth, 30)
        job.catch_up()
        export_rows(job.labelled, job, Path("found.csv"), True, False)
    pd.read_csv("found.csv").rename(columns=str.upper).to_csv("capitals.csv", index=False)
    with job_for("capitals.csv") as job:
        assert not {"search_rank", "was_read"} & set(map(str.lower, job.pool.table.columns))
