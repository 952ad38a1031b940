"""Shares by segment, the change between two waves, and the report."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.stats import binomtest

from nearshot.data.segments import Segments
from nearshot.evaluation.breakdowns import Breakdown, is_sampled_unevenly
from nearshot.evaluation.shares import Shares
from nearshot.workflows import predict

from support import ROOT

N_ROWS = 1500


def patients(seed=0):
    """Return rows whose features show the label, except that ward C hides half of its yeses."""
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(rng.normal(size=(N_ROWS, 2)).round(4), columns=["u", "v"])
    rows["ward"] = rng.choice(["A", "B", "C"], N_ROWS)
    rows["wave"] = rng.choice(["before", "after"], N_ROWS)
    rows["u"] += rows.wave == "after"
    is_hidden = (rows.ward == "C") & (rng.random(N_ROWS) < 0.6)
    return rows.assign(y=np.where((rows.u > 1) | is_hidden, "yes", "no"))


def write(rows, is_labelled, path="sheet.csv"):
    rows.assign(y=rows.y.where(is_labelled, "")).to_csv(path, index=False)


def take_shares(nearshot, *arguments):
    result = nearshot("predict", *arguments, "--target", "y", "--shares", "s.csv", "-o", "out.csv")
    assert result.status == 0, result.err
    shares = pd.read_csv("s.csv")
    return shares[shares.label == "yes"], result.err


def holds(row, truth):
    return row.lower <= truth <= row.upper


def test_a_segment_is_corrected_by_its_own_labels(nearshot, device):
    rows = patients()
    write(rows, rows.index < 300)
    options = ["--by", "ward", "--ignore", "wave", "--probabilities", "--device", device]
    shares, _ = take_shares(nearshot, "sheet.csv", *options)
    chances = pd.read_csv("out.csv")["p:yes"]
    assert list(shares.columns) == [
        "ward",
        "label",
        "share",
        "lower",
        "upper",
        "rows",
        "random_labels",
    ]
    for row in shares.dropna().itertuples():
        is_in = rows.ward == row.ward
        truth = (rows.y[is_in] == "yes").mean()
        assert row.rows == is_in.sum()
        assert 0 <= is_in[:300].sum() - row.random_labels <= 2  # Near copies count once.
        assert abs(row.share - truth) < row.upper - row.lower
        alone = binomtest(int((rows.y[:300][is_in[:300]] == "yes").sum()), row.random_labels)
        low, high = alone.proportion_ci(0.9, "wilson")
        assert row.upper - row.lower < high - low
        # The model does not see the ward, so its own count is far off.
        assert abs(chances[is_in].mean() - truth) > abs(row.share - truth)

    whole, _ = take_shares(nearshot, "sheet.csv", "--ignore", "ward", "--ignore", "wave")
    assert np.allclose(whole.iloc[0, 1:4].tolist(), shares.iloc[0, 2:5].tolist())


def test_a_segment_with_few_labels_gets_a_wide_interval_and_with_none_no_interval(nearshot):
    rows = patients()
    rows.loc[[0, 1, 2, *range(1000, 1012)], "ward"] = "small"
    rows.loc[1100:1104, "ward"] = "new"
    rows.loc[[3, 4], "ward"] = "done"
    write(rows, rows.index < 200)
    shares, said = take_shares(nearshot, "sheet.csv", "--by", "ward")
    shares = shares.set_index("ward")
    assert shares.upper["small"] - shares.lower["small"] > 0.7
    assert shares.loc["new", ["lower", "upper"]].isna().all()
    assert shares.random_labels["new"] == 0
    assert "'ward' 'new'" in said
    assert shares.lower["done"] == shares.upper["done"] == (rows.y[3:5] == "yes").mean()


def test_two_waves_get_their_change_in_the_order_of_time(nearshot):
    rows = patients()
    write(rows, rows.index < 300)
    shares, _ = take_shares(nearshot, "sheet.csv", "--by", "wave", "--by", "ward")
    assert shares.wave.dropna().tolist() == ["before", "after"]
    (change,) = shares.dropna(subset="change").itertuples()
    truth = (rows.y == "yes").groupby(rows.wave).mean()
    assert (change.wave, change.change_from) == ("after", "before")
    assert 0 < change.change_lower < truth["after"] - truth["before"] < change.change_upper


def test_the_change_has_newcombes_interval():
    """Newcombe (1998) gives 0.0524 to 0.3339 for 56 of 70 less 48 of 80, by this method."""

    def count(k, n):
        low, high = binomtest(k, n).proportion_ci(0.95, "wilson")
        return Shares(n, n, *np.array([[k / n], [low], [high]]), True)

    change = Breakdown("wave", {"1": count(48, 80), "2": count(56, 70)}).change
    assert [change.lower[0], change.upper[0]] == pytest.approx([0.0524, 0.3339], abs=1e-4)


def test_waves_with_draws_of_different_sizes_each_count_by_their_rows(nearshot):
    rows = patients()
    place = rows.groupby("wave").cumcount()
    write(rows, place < np.where(rows.wave == "before", 400, 50))
    shares, said = take_shares(nearshot, "sheet.csv", "--by", "wave")
    whole, before, after = shares.itertuples()
    assert "unevenly" in said
    assert whole.share == pytest.approx(
        (before.share * before.rows + after.share * after.rows) / N_ROWS
    )
    assert holds(whole, (rows.y == "yes").mean())
    assert whole.upper - whole.lower < 0.15


def test_a_wave_with_no_labels_leaves_the_whole_wide_open(nearshot):
    rows = patients()
    write(rows, (rows.wave == "before") & (rows.index < 400))
    shares, _ = take_shares(nearshot, "sheet.csv", "--by", "wave")
    whole, before, after = shares.itertuples()
    assert whole.upper - whole.lower > after.rows / N_ROWS
    assert holds(before, (rows.y[rows.wave == "before"] == "yes").mean())
    assert np.isnan([after.lower, after.change_lower]).all()


@pytest.mark.parametrize("by", [["--by", "ward"], ["--by", "ward", "--by", "wave"]])
@pytest.mark.parametrize("n_late", [0, 90])
def test_uneven_waves_are_allowed_for_in_every_segment_even_if_nobody_names_them(
    nearshot, by, n_late
):
    rows = patients()
    rows["u"] -= rows.wave == "after"  # The waves look alike, and differ only in their labels.
    write(rows, rows.groupby("wave").cumcount() < np.where(rows.wave == "before", 400, n_late))
    shares, said = take_shares(nearshot, "sheet.csv", "--ignore", "wave", "--accept", 0.6, *by)
    assert "No row is accepted" in said
    assert holds(next(shares.itertuples()), (rows.y == "yes").mean())
    for row in shares.dropna(subset="ward").itertuples():
        truth = (rows.y[rows.ward == row.ward] == "yes").mean()
        assert row.lower - 0.03 < truth < row.upper + 0.03  # Ignoring the waves is 0.1 off.
        assert n_late == 0 or row.upper - row.lower < 0.25


def test_a_column_that_only_marks_the_labelled_rows_makes_no_strata(nearshot):
    rows = patients()
    is_labelled = rows.index < 300
    marks = {"done": np.where(is_labelled, "yes", "no"), "coder": np.where(is_labelled, "me", "")}
    write(rows.assign(**marks), is_labelled)
    shares, said = take_shares(nearshot, "sheet.csv", "--ignore", "done", "--ignore", "coder")
    assert "unevenly" not in said
    assert (shares.upper - shares.lower).item() < 0.1


def test_even_draws_are_seldom_taken_for_uneven_ones():
    rng = np.random.default_rng(0)
    keys = rng.choice(list("abcdefgh"), 1000, p=np.arange(1, 9) / 36).astype(object)
    draws = (np.split(rng.permutation(keys), [200]) for _ in range(300))
    assert sum(is_sampled_unevenly(*draw) for draw in draws) <= 2


def test_chunks_respellings_and_a_second_run_change_nothing(nearshot, monkeypatch):
    rows = patients()[:700]
    rows[:200].to_csv("examples.csv", index=False)
    rows[200:].drop(columns="y").to_csv("new.csv", index=False)
    expected, _ = take_shares(nearshot, "examples.csv", "new.csv", "--by", "ward")
    rows.loc[::7, "ward"] = " " + rows.ward.str.lower()
    rows[200:].drop(columns="y").sort_values("ward").to_csv("new.csv", index=False)
    monkeypatch.setattr(predict, "_cells_at_once", lambda n_columns: 400)
    found, _ = take_shares(nearshot, "examples.csv", "new.csv", "--by", "WARD")
    pd.testing.assert_frame_equal(found, expected)

    write(rows, rows.index < 200)
    first, _ = take_shares(nearshot, "sheet.csv", "--by", "ward", "--fill")
    Path("out.csv").rename("filled.csv")
    pd.testing.assert_frame_equal(take_shares(nearshot, "filled.csv", "--by", "ward")[0], first)


def test_examples_that_lack_the_column_give_no_intervals(nearshot):
    rows = patients()[:500]
    rows[:200].drop(columns="ward").to_csv("examples.csv", index=False)
    rows[200:].drop(columns="y").to_csv("new.csv", index=False)
    shares, said = take_shares(nearshot, "examples.csv", "new.csv", "--by", "ward")
    assert shares.lower.isna().tolist() == [False, True, True, True]
    assert "The examples have no column 'ward'" in said


@pytest.mark.parametrize(
    "names",
    [
        ["9", "10", "10.5"],
        ["wave 2", "Wave 10"],
        ["Q4 2025", "Q1 2026"],
        ["Nov 2025", "January 2026", "Feb 2026"],
        ["March", "April", "May"],
        ["02/12/2025", "01/01/2026", "13/01/2026"],
        ["pre", "post"],
        ["Q4'25", "Q1'26"],
        ["Dec 25", "Jan 26"],
        ["Wave two", "Wave three"],
        ["Initial", "Final"],
        ["Ash", "Birch", "(blank)"],
    ],
)
def test_segments_are_put_in_their_natural_order(names):
    segments = Segments()
    segments.add(pl.Series([name.replace("(blank)", "") for name in reversed(names)]))
    assert list(segments.list_in_order().values()) == names


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        (["--by", "ward"], "pass --shares FILE too"),
        (["--report", "r.html"], "pass --shares FILE too"),
        (["--shares", "s.csv", "--by", "wrd"], "Did you mean 'ward'"),
        (["--shares", "s.csv", "--by", "y"], "holds answers"),
        (["--shares", "s.csv", "--by", "u"], "limit of 200"),
        (["--shares", "s.csv", "--by", "ward", "--keep", "ward"], "out of the model"),
        (["--shares", "s.csv", "-o", "s.csv"], "a file of its own"),
        (["--shares", "s.csv", "--report", "sheet.csv"], ".html"),
    ],
)
def test_options_that_cannot_be_honoured_are_refused(nearshot, options, problem):
    rows = patients()[:300]
    write(rows, rows.index < 100)
    result = nearshot("predict", "sheet.csv", "--target", "y", *options)
    assert result.status == 2
    assert problem in result.err
    assert not Path("s.csv").exists()


def test_the_report_shows_the_tables_figures_and_keeps_text_as_text(nearshot):
    rows = pd.read_csv(ROOT / "examples" / "survey.csv", dtype=str, keep_default_na=False)
    rows["answer"] = rows.answer + " <3 & so on"
    rows["route"] = rows.route.replace("City", "<b>City</b>")
    rows.to_csv("survey.csv", index=False)
    options = ["--task", "multilabel", "--encoder", "fast", "--by", "route", "--by", "wave"]
    outputs = ["--shares", "s.csv", "--report", "r.html", "-o", "out.csv"]
    assert nearshot("predict", "survey.csv", "--target", "themes", *options, *outputs).status == 0
    page, shares = Path("r.html").read_text(encoding="utf-8"), pd.read_csv("s.csv")

    whole = shares[:5].sort_values("share", ascending=False)
    bars = re.findall(r"<bdi>(\w+)</bdi></th>.*?<b>(.*?)</b> <span>(.*?)</span>", page, re.DOTALL)
    assert bars[:5] == [
        (row.label, f"{row.share:.0%}", f"{100 * row.lower:.0f} to {row.upper:.0%}")
        for row in whole.itertuples()
    ]
    assert len(bars) == 5 * (1 + 3 + 2 + 1)
    assert "&lt;b&gt;City" in page
    assert page.count("&lt;3 &amp; so on") == 5 * 3
    assert not re.search(r"<script|src=|https?:", page)
    fares = page.partition("In their own words")[2].partition("<bdi>fares</bdi>")[2]
    quoted = re.findall("“(.*?) &lt;3", fares)[:3]
    assert set(rows.themes[rows.answer.str.startswith(tuple(quoted))]) <= {"fares", ""}


def test_a_report_with_no_fair_sample_says_so_and_draws_no_intervals(nearshot):
    rows = patients()[:300]
    write(rows, rows.index < 8)
    take_shares(nearshot, "sheet.csv", "--by", "wave", "--report", "r.html")
    body = Path("r.html").read_text(encoding="utf-8").partition("<body>")[2]
    assert "unchecked guess" in body
    assert "whisker" not in body


def test_a_report_credits_no_person_with_predictions_that_have_lost_their_mark(nearshot):
    rows = patients()[:300]
    write(rows, rows.index < 100)
    take_shares(nearshot, "sheet.csv", "--fill")
    pd.read_csv("out.csv").drop(columns="source").to_csv("cut.csv", index=False)
    take_shares(nearshot, "cut.csv", "--by", "wave", "--report", "r.html")
    body = Path("r.html").read_text(encoding="utf-8").partition("<body>")[2]
    assert "nothing has checked those codes" in body
    assert "person" not in body
