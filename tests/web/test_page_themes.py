"""Proposed themes and the report of shares, in a browser."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
from jobs import label_until, save
from playwright.sync_api import expect

from nearshot.labelling.samples import estimate_class_shares, estimate_shares_within

from servers import job_for, until
from support import ROOT

SURVEY = ROOT / "examples" / "survey.csv"


def write_survey():
    pd.read_csv(SURVEY, keep_default_na=False).drop(columns=["themes", "tone"]).to_csv(
        "survey.csv", index=False
    )


def list_themes(tab):
    expect(tab.button("More themes")).to_be_enabled()
    return tab.page.locator(".themes h3 bdi").all_inner_texts()


def test_a_job_with_no_classes_starts_from_the_themes_that_the_command_proposes(opened, nearshot):
    write_survey()
    proposed = {
        row["label"]: row for row in nearshot("themes", "survey.csv", "--encoder", "fast").rows
    }
    with opened("survey.csv", "themes", encoder=("fast",)) as tab:
        page, classes = tab.page, lambda: tab.server.job.store.classes
        names = list_themes(tab)
        assert names == list(proposed)
        tab.click("More themes")
        until(lambda: len(list_themes(tab)) > len(names))
        tab.click("Fewer themes")
        until(lambda: list_themes(tab) == names)
        tab.click("Several labels")

        kept, renamed, merged, joined, dropped, *rest = names
        tab.click(f"Keep the theme {kept}", times=2)
        tab.click(f"Rename the theme {renamed}")
        page.get_by_role("dialog").get_by_label("Name", exact=True).fill("mine")
        page.get_by_role("dialog").get_by_label("Description").fill("in my words")
        page.keyboard.press("Enter")
        tab.click("More themes")
        list_themes(tab)
        tab.click("Fewer themes")
        until(lambda: list_themes(tab) == names[2:])
        for name, into in ((merged, kept), (joined, rest[0])):
            expect(page.get_by_role("dialog")).to_have_count(0)
            tab.click(f"Merge the theme {name}")
            page.get_by_role("dialog").get_by_label("Into").select_option(into)
            page.get_by_role("dialog").get_by_role("button", name="Merge").click()
        tab.click(f"Drop the theme {rest[0]}")
        tab.click("Bring back")
        tab.click(f"Drop the theme {dropped}")
        assert list(classes()) == [kept, "mine"]
        tab.click("Keep all")
        page.get_by_role("link", name="Start labelling").click()
        page.wait_for_selector("#label-view")

        assert list(classes()) == [kept, "mine", *rest]
        assert classes()["mine"] == "in my words"
        assert proposed[merged]["description"] in classes()[kept]
        assert proposed[joined]["description"] in classes()[rest[0]]
        assert tab.server.job.store.kind.task == "multilabel"


def test_classes_points_out_rows_that_fit_no_class_until_their_labels_agree(opened):
    write_survey()
    codebook = pd.read_csv(ROOT / "examples" / "codebook.csv")
    codebook[codebook.label != "drivers"].to_csv("old.csv", index=False)
    with opened("survey.csv", "themes", classes="old.csv", encoder=("fast",)) as tab:
        tab.go("Classes")
        tab.says(".proposals h2", "may fit no class")
        drivers = tab.page.locator(".themes h3", has_text="driver")
        expect(drivers).to_have_count(1)
        rows = np.flatnonzero(pd.read_csv("survey.csv").answer.str.contains("The driver", na=False))
        save(tab.server.job, dict.fromkeys(rows[:5].tolist(), "punctuality"))
        expect(drivers).to_have_count(0, timeout=60_000)


def test_the_report_is_downloaded_with_the_segments_that_are_ticked(opened):
    Path("survey.csv").write_bytes(SURVEY.read_bytes())
    with opened("survey.csv", "tone", encoder=("fast",)) as tab:
        tab.go("Export")
        tab.page.get_by_label("route").check()
        page = Path(tab.download("Download the report")).read_text(encoding="utf-8")
    assert re.findall("<h2>By <bdi>(.*?)<", page) == ["route"]
    assert "<bdi>Hospital</bdi>" in page
    assert "<blockquote>" in page


def test_a_jobs_segment_is_corrected_by_the_random_rows_in_it():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(3000, 2)).round(4), columns=["u", "v"])
    is_odd = np.arange(len(rows)) % 3 == 0
    truth = np.where((rows.u > 0) | (is_odd & (rng.random(len(rows)) < 0.8)), "yes", "no").tolist()
    rows.to_csv("rows.csv", index=False)
    with job_for("rows.csv", classes="yes,no") as job:
        job.set_accuracy(0.8)
        label_until(job, truth, "finished")
        whole = estimate_shares_within(job, np.ones(len(rows), bool))
        parts = [estimate_shares_within(job, mask) for mask in (is_odd, ~is_odd)]
        assert estimate_class_shares(job)["yes"].interval == (whole.lower[0], whole.upper[0])
        undrawn = np.setdiff1d(
            np.flatnonzero(job.goal.row_status().is_open), job.goal.checked_rows().rows
        )
        assert not estimate_shares_within(job, np.isin(rows.index, undrawn)).has_intervals
    assert sum(part.n_random for part in parts) == whole.n_random
    for part, mask in zip(parts, (is_odd, ~is_odd), strict=True):
        error = part.estimates[0] - (np.array(truth)[mask] == "yes").mean()
        assert abs(error) < part.upper[0] - part.lower[0] < 0.35
    assert parts[0].lower[0] > parts[1].upper[0]
