"""The estimate rests on the random rows, and holds for someone who watches it."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import quad

from nearshot import InContextClassifier
from nearshot.core.promises import acceptance_threshold, least_accuracy, least_accuracy_ever
from nearshot.labelling.label_file import Entry
from nearshot.workflows.export import export_rows

from servers import job_for
from support import assert_equal


@pytest.mark.parametrize(("hits", "rows"), [(36, 36), (80, 100), (3, 10), (1900, 2000)])
def test_the_bound_is_where_the_mixture_s_likelihood_ratio_is_ten(hits, rows):
    t = float(least_accuracy_ever(hits, rows))

    def ratio(p):
        return np.exp(hits * np.log(p / t) + (rows - hits) * np.log((1 - p) / (1 - t)))

    assert quad(ratio, t, 1)[0] / (1 - t) == pytest.approx(10, rel=1e-4)


@pytest.mark.parametrize("accuracy", [0.6, 0.9])
def test_it_holds_under_a_look_after_every_row_as_a_single_test_does_not(accuracy):
    hits = (np.random.default_rng(0).random((1000, 300)) < accuracy).cumsum(axis=1)
    pairs, places = np.unique(hits * 1000 + np.arange(1, 301), return_inverse=True)
    ever, once = (
        (bound(*np.divmod(pairs, 1000))[places].reshape(hits.shape) > accuracy).any(axis=1).mean()
        for bound in (least_accuracy_ever, least_accuracy)
    )
    assert ever < 0.1 < 0.25 < once


def test_watched_acceptance_needs_more_rows():
    confidence, right = np.linspace(0.9, 1, 40), np.ones(40, dtype=bool)
    assert acceptance_threshold(confidence[:30], right[:30], 0.9) == 0.9
    assert acceptance_threshold(confidence[:30], right[:30], 0.9, watched=True) == np.inf
    assert acceptance_threshold(confidence, right, 0.9, watched=True) == 0.9


def vectors(n, noise, seed=0):
    """Embeddings of two classes, so that held-out answers come in closed form."""
    x = np.random.default_rng(seed).normal(size=(n, 16))
    y = np.where(x[:, 0] > 0, "up", "down")
    x[:, 0] += 3 * np.sign(x[:, 0])
    pd.DataFrame(x / np.linalg.norm(x, axis=1, keepdims=True)).add_prefix("v").to_csv(
        "rows.csv", index=False
    )
    flipped = np.random.default_rng(1).random(n) < noise
    return np.where(flipped, np.where(y == "up", "down", "up"), y).tolist()


def answer(job, truth, n, at_random=False, action="label"):
    offers = []
    for _ in range(n):
        offers.append(offer := job.offer(at_random))
        job.ledger.change({offer.row: Entry(0, action, truth[offer.row], offer.picked)})
    job.catch_up()
    return offers


def test_following_the_advice_ends_in_a_true_promise():
    truth = vectors(1000, 0.02)
    with job_for("rows.csv", classes="up,down") as job:
        job.catch_up()
        offers, said = answer(job, truth, 20), []
        assert [one.picked for one in offers] == (["to learn"] * 4 + ["at random"]) * 4
        while (advice := job.standing.advice).action != "stop":
            said.append(advice.action)
            answer(job, truth, advice.rows or 20, advice.action == "check")
        estimate = job.standing.estimate
        assert (said[0], said[-1], advice.title) == ("go on", "check", "You can stop")
        real = (job.guesses.values == truth)[estimate.is_open].mean()
        assert 0.9 <= estimate.interval[1] <= real <= estimate.interval[2]
        assert estimate.accepted.sum() == 1000 - len(job.ledger.entries)
        share, lower, upper = estimate.shares["up"]
        assert lower < truth.count("up") / 1000 < upper
        assert share + estimate.shares["down"][0] == pytest.approx(1)


def test_a_goal_out_of_reach_is_called_so():
    truth = vectors(1500, 0.25)
    with job_for("rows.csv", classes="up,down") as job:
        job.catch_up()
        for _ in range(30):
            answer(job, truth, 15, at_random=True)
            if job.standing.advice.action == "stop":
                break
        assert job.standing.advice.title == "More labels are unlikely to help"
        assert not job.standing.estimate.accepted.any()


def missed_rows(job):
    estimate = job.standing.estimate
    return estimate.checked.rows[estimate.places][~estimate.right]


def test_a_wrong_label_is_suspected_and_stays_in_the_sample():
    clean = vectors(300, 0)
    with job_for("rows.csv", classes="up,down") as job:
        job.catch_up()
        row = answer(job, clean, 80, at_random=True)[0].row
        assert row not in missed_rows(job)
        wrong = ({"up", "down"} - {clean[row]}).pop()
        job.ledger.change({row: job.ledger.entry(row)._replace(value=wrong, picked="corrected")})
        job.catch_up()
        assert job.checked.suspects == {row: clean[row]}
        assert (job.standing.estimate.sample, row in missed_rows(job)) == (80, True)


def test_skipping_confirming_and_new_rows_cannot_flatter_it():
    truth = vectors(400, 0.1)
    with job_for("rows.csv", classes="up,down") as job:
        job.catch_up()
        answer(job, truth, 60, at_random=True)
        hits = job.standing.estimate.right.sum()
        answer(job, truth, 4, at_random=True, action="skip")
        assert job.standing.estimate.interval[0] == pytest.approx(hits / 64)
        assert job.plain_sample(of_the_rest=False) == []
        rows = np.flatnonzero(job.open_rows() & (job.guesses.values == truth))[:170].tolist()
        job.ledger.change({row: Entry(0, "label", truth[row], "confirmed") for row in rows})
        job.catch_up()
        estimate = job.standing.estimate  # The same mistakes, among half as many rows.
        assert 1 - estimate.interval[0] == pytest.approx(2 * (1 - estimate.right.mean()))
    truth = vectors(800, 0.1)
    with job_for("rows.csv") as job:
        job.catch_up()
        assert (job.standing.advice.action, job.standing.estimate.sample < 10) == ("check", True)
        answer(job, truth, job.standing.advice.rows, at_random=True)
        assert job.standing.estimate.sample > 100


def test_a_skipped_row_stays_a_miss_when_its_guess_is_confirmed():
    truth = vectors(200, 0)
    with job_for("rows.csv", classes="up,down") as job:
        job.catch_up()
        answer(job, truth, 30, at_random=True)
        (blind, _), (shown, _) = answer(job, truth, 2, at_random=True, action="skip")
        for row, picked in {blind: "at random", shown: "confirmed"}.items():
            job.ledger.change(
                {row: Entry(job.ledger.entry(row).stamp, "label", truth[row], picked)}
            )
        job.catch_up()
        assert (job.standing.estimate.sample, job.standing.estimate.right.sum()) == (32, 31)


def test_an_export_marks_only_rows_that_still_stand_for_the_rest():
    truth = vectors(200, 0)
    with job_for("rows.csv", classes="up,down") as job:
        job.catch_up()
        answer(job, truth, 20, at_random=True)
        rows = np.flatnonzero(job.open_rows())[:50].tolist()
        job.ledger.change({row: Entry(0, "label", truth[row], "confirmed") for row in rows})
        later = sorted(offer.row for offer in answer(job, truth, 10, at_random=True))
        export_rows(job.labelled, job, Path("out.csv"), True, False)
        assert len(job.plain_sample(of_the_rest=False)) == 30
    assert np.flatnonzero(pd.read_csv("out.csv").picked == "at random").tolist() == later


def test_the_live_model_is_the_library_s_after_any_change():
    truth = vectors(100, 0.1)
    x = pd.read_csv("rows.csv")
    with job_for("rows.csv", classes="up,down") as job:
        job.catch_up()
        rows = [offer.row for offer in answer(job, truth, 30, at_random=True)]
        library = InContextClassifier(classes=["up", "down"]).fit(
            x.iloc[rows], np.take(truth, rows)
        )

        def outputs():
            return job.pool.predict(job.taught().model, np.arange(100)).scores.softmax(dim=1)

        assert_equal(before := outputs(), library.predict_proba(x), 1e-6)
        row = job.offer(True).row
        job.ledger.change({row: Entry(0, "label", truth[row], "at random")})
        after = library.partial_fit(x.iloc[[row]], [truth[row]]).predict_proba(x)
        assert_equal(outputs(), after, 1e-6)
        job.classes.edit("up", "", "upward", "")
        assert_equal(outputs(), after, 1e-6)
        job.classes.edit("upward", "", "up", "")
        job.ledger.change({row: job.ledger.entry(row)._replace(action="clear")})
        assert_equal(outputs(), before, 1e-6)


def test_hard_rows_do_not_make_the_confidence_timid(nearshot):
    x = np.random.default_rng(0).normal(size=(3000, 16))
    x /= np.linalg.norm(x, axis=1, keepdims=True)
    y = np.where(x[:, 0] > 0, "up", "down")
    rows = [*range(40), *(1000 + np.abs(x[1000:, 0]).argsort()[:160])]
    frame = pd.DataFrame(x).add_prefix("v")
    frame[100:1000].to_csv("queries.csv", index=False)
    examples, gaps = frame.iloc[rows].assign(label=y[rows]), []
    for one in (examples, examples.assign(picked=["at random"] * 40 + ["to learn"] * 160)):
        one.to_csv("examples.csv", index=False)
        found = pd.DataFrame(
            nearshot("predict", "examples.csv", "queries.csv", "--target", "label").rows
        )
        gaps.append(
            abs(found.confidence.astype(float).mean() - (found.prediction == y[100:1000]).mean())
        )
    assert gaps[1] < gaps[0] - 0.02
