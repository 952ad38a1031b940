"""`nearshot themes`, with real encoders."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_mutual_info_score

from nearshot.encoders.embedder import Embedder
from nearshot.encoders.presets import choose_encoders
from nearshot.themes import finder
from nearshot.themes.empty_answers import mask_empty_answers

from support import ROOT, inbox_answers

SURVEY = ROOT / "examples" / "survey.csv"
CODEBOOK = ROOT / "examples" / "codebook.csv"
FAST = ["--encoder", "fast"]


def read(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def test_the_codebook_alone_codes_the_rows_much_as_their_true_topics(nearshot):
    inbox = ROOT / "examples" / "inbox.csv"
    assert nearshot("themes", inbox, "-o", "codebook.xlsx").status == 0
    codebook = pd.read_excel("codebook.xlsx", engine="openpyxl")
    assert list(codebook.columns[:4]) == ["label", "description", "rows", "example_1"]
    assert 5 <= len(codebook) <= 12
    assert codebook.rows.sum() == 320
    assert codebook.rows.is_monotonic_decreasing
    assert codebook.label.str.len().max() <= 40
    messages = " ".join(read(inbox).message)
    assert all(text in messages for text in codebook.iloc[:, 3:].values.ravel())
    coded = nearshot("predict", inbox, "--target", "topic", "--classes", "codebook.xlsx").rows
    assert adjusted_mutual_info_score(inbox_answers(), [row["prediction"] for row in coded]) > 0.4


def test_the_order_of_the_rows_and_their_other_columns_change_nothing(nearshot):
    rows = read(SURVEY)[["answer"]].sample(frac=1, random_state=0)
    rows.to_csv("shuffled.tsv", index=False, sep="\t")
    themes = nearshot("themes", SURVEY, "-k", 4, *FAST).rows
    assert themes == nearshot("themes", "shuffled.tsv", "-k", 4, *FAST).rows
    assert len(themes) == 5
    assert themes[-1]["label"] == "no comment"
    assert 12 <= int(themes[-1]["rows"]) <= 16


def test_rows_past_those_that_are_grouped_still_join_a_theme(nearshot, monkeypatch):
    monkeypatch.setattr(finder, "MAX_GROUPED_TEXTS", 100)
    assert sum(int(row["rows"]) for row in nearshot("themes", SURVEY, *FAST).rows) == 278


@pytest.mark.parametrize(("hidden", "word"), [("fares", "ticket"), ("drivers", "driver")])
def test_a_theme_that_the_codebook_lacks_comes_first(nearshot, hidden, word):
    codebook = read(CODEBOOK)
    codebook[codebook.label != hidden].to_csv("old.csv", index=False)
    first, *others = nearshot("themes", SURVEY, "--classes", "old.csv", *FAST).rows
    assert word in first["label"] + first["description"]
    assert len(others) <= 1


def test_short_answers_that_repeat_are_grouped_by_their_meaning(nearshot):
    answers = ["price", "Price.", "cost", "too expensive", "parking", "car park", "more parking"]
    answers += ["food", "the menu", "better food", "n/a", ""]
    pd.DataFrame({"id": range(360), "answer": answers * 30}).to_csv("short.csv", index=False)
    result = nearshot("themes", "short.csv", *FAST)
    assert [int(row["rows"]) for row in result.rows] == [120, 90, 90, 30]
    assert "blank: 30 rows" in result.err


def test_themes_are_named_in_the_language_of_the_answers(nearshot):
    answers = """Das Essen war kalt|Zu wenig Essen am Abend|Das Essen schmeckt fad
    Besseres Essen bitte|Kein Parkplatz zu finden|Der Parkplatz ist zu teuer
    Ich habe lange einen Parkplatz gesucht|Der Parkplatz liegt weit weg
    Keine Ahnung|Kein Kommentar"""
    Path("de.txt").write_text(answers.replace("|", "\n"), encoding="utf-8")
    themes = nearshot("themes", "de.txt", "-k", 2).rows
    assert {row["label"]: row["rows"] for row in themes} == {
        "Essen": "4",
        "Parkplatz": "4",
        "no comment": "2",
    }


def test_an_answer_says_nothing_only_if_it_names_nothing():
    empty = [
        "N/A",
        "-",
        "???",
        "none.",
        "Nothing I can think of, thanks",
        "dont know",
        "asdfgh",
        "无",
    ]
    full = ["no parking", "not good", "nothing works", "No reply", "no time", "no feedback", "ok"]
    full += ["I cannot add comments", "You have no idea", "😡😡", "24/7", "C++", "AAA"]
    full += ["No parking, thanks", "No wifi thank you", "no second opinion"]
    encoders = choose_encoders("text", ("fast",), full, {}, (), "cpu")
    is_empty = mask_empty_answers(
        empty + full, lambda texts: [Embedder("cpu").embed(encoders, texts, {})[0][1]]
    )
    assert np.array(empty + full)[is_empty].tolist() == empty


@pytest.mark.parametrize(
    ("content", "options", "problem"),
    [
        ("a,b\n1,2\n3,4\n", [], "reads as text"),
        ("answer\n", [], "no rows"),
        ("answer\nToo slow for me\nn/a\nToo dear for me\n", [], "there are only 2"),
        (None, ["-k", 1], "at least 2"),
        (None, ["-k", 500], "cannot be 500 themes"),
        (None, ["-k", 5000], "limit of 1,000"),
        (None, ["-o", "rows.csv"], "input"),
    ],
)
def test_what_has_no_themes_is_refused(nearshot, content, options, problem):
    Path("rows.csv").write_text(content or SURVEY.read_text(encoding="utf-8"), encoding="utf-8")
    result = nearshot("themes", "rows.csv", *options, *FAST)
    assert result.status == 2
    assert problem in result.err
