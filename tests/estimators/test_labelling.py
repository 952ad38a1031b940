"""A whole job in Python."""

import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from jobs import vectors

from nearshot import Labelling, NearshotError

from servers import job_for
from support import INBOX, INBOX_TOPICS, mixed_table


def run(job, truth, skips=lambda row: False):
    """Follow the job to its end, and return how many rows it offered."""
    n_offered = 0
    while not job.done:
        rows = job.next(20)
        assert 0 < len(set(rows)) == len(rows) <= 20
        job.skip([row for row in rows if skips(row)])
        n_offered += len(rows)
        rows = [row for row in rows if not skips(row)]
        job.label(rows, [truth[row] for row in rows])
    assert job.next(5) == []
    return n_offered


def promised(job):
    """Return the share of the whole file that the promise claims to be right."""
    return float(re.search(r"t least ([\d.]+)%", job.promise)[1]) / 100


def accuracy(job, truth):
    """Return the share of the finished file that is truly right."""
    return np.mean([a == b for a, b in zip(job.finished()["label"].to_list(), truth, strict=True)])


def test_the_sample_is_finished_with_little_more_than_half_of_its_labels():
    topics = dict(pd.read_csv(INBOX_TOPICS).to_numpy())
    truth = pd.read_csv(INBOX.with_name("inbox_answers.csv")).topic
    job = Labelling(pd.read_csv(INBOX).message, topics)
    assert run(job, truth) <= 0.55 * 320
    assert 0.9 <= promised(job) <= accuracy(job, truth)
    found = job.finished()
    assert found.columns == ["label", "source", "confidence"]
    assert (found["confidence"].is_null() == (found["source"] == "given")).all()


def test_a_job_ends_short_of_its_goal_and_says_so_if_too_many_rows_are_skipped():
    x, y = vectors(200, 0.1)
    job = Labelling(x.to_numpy(), ["up", "down"])
    assert run(job, y, lambda row: row % 4 == 0) <= 250
    assert not job.progress.is_proved
    assert 0.75 <= promised(job) < 0.9
    assert "50 skipped rows" in job.promise
    job.accuracy = 0.75
    assert job.progress.is_proved


def test_a_job_ends_even_if_every_row_is_skipped():
    job = Labelling(vectors(30, 0)[0].to_numpy())
    assert run(job, [], lambda row: True) == 30
    assert job.finished().null_count().row(0) == (30, 30, 30)


@pytest.mark.parametrize("choose", [np.argmin, np.argmax], ids=["doubtful", "clear"])
def test_copies_that_disagree_cannot_flatter_it_or_make_it_teach_every_other_row(choose):
    x, y = vectors(500, 0)
    x.iloc[:200] = x.iloc[choose(x.v0.abs())]
    y[:200] = np.random.default_rng(0).choice(["up", "down"], 200)
    job = Labelling(x.to_numpy(), ["up", "down"])
    run(job, y)
    assert (job.finished()["source"][200:] == "given").sum() < 170
    assert 0.9 <= promised(job) <= accuracy(job, y)


def test_a_very_common_row_is_labelled_before_the_check_however_sure_the_model_is():
    x, y = vectors(500, 0)
    clearest = int(x.v0.argmax())
    x.iloc[:200], y[:200] = x.iloc[clearest], "down"
    job = Labelling(x.to_numpy(), ["up", "down"])
    job.label(range(200, 260), y[200:260])
    while job.progress.stage == "teaching":
        rows = job.next(20)
        job.label(rows, y[rows])
    assert (job.finished()["source"][:200] == "given").sum() >= 5


def test_the_advice_says_what_a_skip_costs_while_the_least_sure_rows_are_offered():
    x, y = vectors(600, 0.3)
    job = Labelling(x.to_numpy(), ["up", "down"])
    run(job, y)
    job.accuracy = 0.91
    job.skip(job.next(1))
    assert job.progress.advice.endswith("You have 1 skipped row, and each counts as a mistake.")


def test_the_forecast_is_longer_for_someone_who_skips():
    x, y = vectors(600, 0.2)
    forecasts = []
    for n_skipped in (0, 10):
        job = Labelling(x.to_numpy(), ["up", "down"])
        rows = job.next(50)
        job.label(rows[:40], y[rows[:40]])
        job.skip(rows[40:][:n_skipped])
        forecasts.append(job.progress.labels_left)
    assert forecasts[1] > 1.5 * forecasts[0]


def test_confirming_right_guesses_hardly_moves_the_estimate():
    x, y = vectors(800, 0.3)
    job = Labelling(x.to_numpy(), ["up", "down"], 0.99)
    for _ in range(3):
        rows = job.next(20)
        job.label(rows, y[rows])
    found, before = job.finished(), job.progress.estimate
    is_right = (found["label"].to_numpy() == y) & (found["source"] == "predicted").to_numpy()
    confirmed = np.flatnonzero(is_right)[:400]
    job.label(confirmed, y[confirmed])
    assert job.progress.estimate == pytest.approx(before, abs=0.04)


def test_it_says_first_that_the_model_gives_one_answer():
    x, _ = vectors(600, 0)
    y = np.where(np.random.default_rng(1).random(600) < 0.05, "bad", "good")
    job = Labelling(x.to_numpy())
    run(job, y)
    assert job.promise.startswith("The model is no better than always answering 'good'.")
    assert "hardly ever finds 'bad'" in job.promise


def test_a_file_of_one_class_needs_no_model():
    job = Labelling(vectors(600, 0)[0].to_numpy())
    assert run(job, [7] * 600) < 200
    assert job.finished()["label"].to_list() == [7] * 600


def test_blank_rows_are_never_offered_answered_or_counted():
    x, y = vectors(150, 0)
    x.iloc[100:] = np.nan
    job = Labelling(x, ["up", "down"], 0.8)
    run(job, y[:100])
    assert "of the 100 rows" in job.promise
    assert job.finished()["label"].is_null().to_list() == [False] * 100 + [True] * 50


X, CLASSES, AMOUNTS = mixed_table(150)
SETS = [sorted({c, colour} - {"low", "blue"}) for c, colour in zip(CLASSES, X.colour, strict=True)]


@pytest.mark.parametrize(
    ("truth", "options", "dtype"),
    [
        (CLASSES == "high", {"classes": [False, True]}, pl.Boolean),
        (SETS, {"task": "multilabel"}, pl.List(pl.String)),
        (AMOUNTS // 6 / 2, {"task": "ordinal"}, pl.Float64),
    ],
    ids=["truth values", "several", "rating"],
)
def test_labels_come_back_as_they_were_given(truth, options, dtype):
    job = Labelling(X, accuracy=0.7, **options)
    assert run(job, truth) < 100
    assert job.finished()["label"].dtype == dtype
    assert 0.7 <= promised(job) <= accuracy(job, truth)


def test_a_number_is_right_within_the_tolerance():
    job = Labelling(X, accuracy=0.8, task="regression", tolerance=1.5)
    assert run(job, AMOUNTS) < 100
    found = job.finished()
    assert "right to within 1.5" in job.promise
    assert (np.abs(found["label"].to_numpy() - AMOUNTS) <= 1.5).mean() >= promised(job) >= 0.8
    assert found.columns[2:] == ["confidence", "lower", "upper"]


def test_a_job_goes_on_from_its_file_in_python_and_in_the_page():
    x, y = vectors(300, 0.1)
    x.to_csv("rows.csv", index=False)
    path = "rows.csv.topic.labels.sqlite"
    first = Labelling(x, ["up", "down"], 0.85, path=path)
    first.label(range(30), y[:30])
    second = Labelling(x, path=path)
    with pytest.raises(NearshotError, match="opened again"):
        first.next()
    assert (second.accuracy, second.finished()["source"].to_list().count("given")) == (0.85, 30)
    run(second, y)
    promise, found = second.promise, second.finished()
    second.close()
    with job_for("rows.csv", "topic") as job:
        assert job.goal.advise().promise == promise
    with Labelling(x[::-1], path=path) as third:
        assert (third.done, third.promise) == (True, promise)
        assert third.finished()[::-1].equals(found)
        third.clear([299])
        assert third.finished()["source"][299] == "predicted"


@pytest.mark.parametrize(
    ("rows", "labels", "message"),
    [
        ([1, 2], ["up"], "2 rows but 1 label"),
        ([1, 30], ["up", "up"], "from 0 to 29"),
        ([1, -1], ["up", "up"], "from 0 to 29"),
        ([True, False], ["up", "up"], "position"),
        (1, "up", "must be a list"),
        ([1, 2], "up", "must be a list"),
        ([1, 2], ["up", "dwon"], "Did you mean 'down'"),
        ([1, 2], ["up", None], "skip the row"),
        ([1, 2], ["up", ["up", "down"]], "multilabel"),
    ],
)
def test_a_bad_label_is_refused_with_all_its_batch(rows, labels, message):
    job = Labelling(vectors(30, 0)[0].to_numpy(), ["up", "down"])
    job.label([0], [" UP"])
    job.skip([0])
    job.label([], [])
    with pytest.raises(NearshotError, match=message):
        job.label(rows, labels)
    assert job.finished().filter(source="given")["label"].to_list() == ["up"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"accuracy": 90}, "between 0 and 1"),
        ({"task": "ranking"}, "no task"),
        ({"tolerance": 1}, "regression"),
        ({"task": "regression", "classes": ["a", "b"]}, "cannot go with"),
    ],
)
def test_bad_settings_are_refused_before_any_file_is_made(options, message, tmp_path):
    with pytest.raises(NearshotError, match=message):
        Labelling(vectors(30, 0)[0], path="labels.sqlite", **options)
    assert not list(tmp_path.glob("*.sqlite"))


@pytest.mark.parametrize("asks_first", [False, True])
def test_labels_of_one_class_alone_do_not_pass_for_a_model_that_is_always_right(asks_first):
    x, truth = vectors(400, 0)
    job, hits = Labelling(x, ["up", "down"]), np.flatnonzero(truth == "up")[:120]
    if asks_first:
        job.next()
    job.label(hits, truth[hits])
    assert (job.progress.stage, job.progress.estimate) == ("teaching", None)
    assert run(job, truth) < 120
    assert 0.9 <= promised(job) <= accuracy(job, truth)


def test_a_job_goes_on_if_each_batch_is_labelled_by_another_run():
    x, truth = vectors(400, 0)
    rows, is_done = [], False
    while not is_done:
        with Labelling(x, ["up", "down"], path="labels.sqlite") as job:
            job.label(rows, truth[rows])
            rows, is_done = job.next(40), job.done
            n_given = (job.finished()["source"] == "given").sum()
    assert n_given < 200


def test_with_too_many_skips_each_goal_has_its_exact_cost():
    x, truth = vectors(200, 0.1)
    job = Labelling(x, ["up", "down"])
    run(job, truth, skips=lambda row: row < 34)
    assert "Label at least 14 of them" in job.promise
    assert [job.labels_for(goal) for goal in (0.8, 0.85, 0.95, 0.99)] == [0, 4, 24, 32]
    assert (promised(job), job.progress.predicted_estimate) == (0.83, None)


def test_a_row_that_is_skipped_after_the_check_counts_as_a_mistake():
    x, truth = vectors(400, 0)
    job = Labelling(x, ["up", "down"])
    run(job, truth)
    predicted = np.flatnonzero(job.finished()["source"] == "predicted")
    job.skip(predicted)
    assert promised(job) <= 1 - len(predicted) / 400


@pytest.mark.parametrize(("n_gone", "most_labels"), [(20, 0), (80, 150)])
def test_deleting_rows_does_not_send_a_flawless_model_searching_for_mistakes(n_gone, most_labels):
    x, truth = vectors(1000, 0)
    x["v0"] += np.sign(x.v0)
    run(Labelling(x, ["up", "down"], path="labels.sqlite"), truth)
    job = Labelling(x[:-n_gone], path="labels.sqlite")
    assert run(job, truth) <= most_labels


def test_a_corrected_slip_leaves_integer_labels_as_integers():
    x, truth = vectors(200, 0)
    job = Labelling(x)
    job.label([0], ["1o"])
    job.label(range(20), 1 * (truth[:20] == "up"))
    assert job.finished()["label"].dtype == pl.Int64
