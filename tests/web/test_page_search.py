"""The page in a search for one class, and with a column of another model's guesses."""

import numpy as np
import pandas as pd
from jobs import answer, label_until, vectors
from playwright.sync_api import expect

from nearshot.labelling.searches import choose_goal

from servers import job_for


def test_a_search_is_read_on_two_keys_and_ends_with_a_sentence_and_a_ranked_file(opened):
    X, _ = vectors(200, noise=0)
    truth = np.where(X.v0 > X.v0.quantile(0.8), "fraud", "other")
    X.to_csv("rows.csv", index=False)
    with job_for("rows.csv", classes="other,fraud") as job:
        choose_goal(job, None, "fraud", None)
    with opened("rows.csv") as tab:
        for _ in range(3):
            row = tab.row
            tab.answer("1" if truth[row] == "fraud" else "2")
            assert tab.saved(row) == truth[row]
        tab.says("footer", "Searching")
        expect(tab.button("Why?")).to_be_disabled()

        job = tab.server.job
        while not job.is_finished:
            tab.server.background.wait()
            answer(job, truth, 20)
        tab.go("Progress")
        tab.says(".promise", "at least 95% of all such rows")
        expect(tab.page.get_by_role("img", name="40 were found among the")).to_be_visible()
        tab.go("Export")
        found = pd.read_csv(tab.download("finished file"))
    assert found.label[:40].eq("fraud").all()
    assert not found.was_read[40]


def test_guesses_name_the_classes_are_judged_and_are_hidden_in_the_check(opened):
    X, truth = vectors(500, noise=0.2)
    X["rule"] = np.where(X.index % 8 == 0, np.where(truth == "up", "down", "up"), truth)
    X.to_csv("rows.csv", index=False)
    with job_for("rows.csv", guesses="rule") as job:
        assert set(job.store.classes) == {"up", "down"}
        label_until(job, truth, "checking")
    with opened("rows.csv", guesses="rule") as tab:
        tab.says(".about", "Random check")
        expect(tab.page.locator("article.row")).not_to_contain_text("rule")
        disputed = tab.server("api/review", {"source": "disputed"})["rows"]
        rows = [row["row"] for row in disputed[:10]]
        assert np.mean(X.rule[rows] != truth[rows]) >= 0.6  # An eighth of all are.

        while not tab.server.job.is_finished:
            answer(tab.server.job, truth, 50)
        tab.go("Progress")
        expect(tab.page.get_by_text("The guesses in 'rule' are")).to_contain_text("90% interval")
        expect(tab.page.locator(".confusions tbody tr")).to_have_count(2)
