"""The verdict of `evaluate`, and rare classes."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score, precision_score, recall_score

from nearshot import InContextClassifier


def rows(n=200, seed=0, numbers=False):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(n, 3)).round(3), columns=list("abc"))
    signal = frame.a + frame.b + rng.normal(0, 0.5, n)
    return frame.assign(y=signal if numbers else np.where(signal > 0, "yes", "no"))


def rare(n, seed):
    frame = rows(n, seed, numbers=True)
    noisy = frame.y + np.random.default_rng(seed + 9).normal(0, 1.5, n)
    return frame.assign(y=np.where(noisy > 3.2, "bad", "good"))


@pytest.fixture
def judge(nearshot):
    def summary(frame, *more):
        frame.to_csv("rows.csv", index=False)
        result = nearshot("evaluate", "rows.csv", "--target", "y", "--json", *more)
        assert result.status == 0, result.err
        found = json.loads(result.out)
        return found | {"kinds": {one["kind"]: one["columns"] for one in found["warnings"]}}

    return summary


@pytest.mark.parametrize("numbers", [False, True])
def test_a_sound_table_has_no_warning_even_if_sorted_by_its_target(judge, numbers):
    for frame in (rows(numbers=numbers), rows(numbers=numbers).sort_values("y")):
        found = judge(frame)
        assert found["verdict"].startswith("The model has learned something")
        assert not found["kinds"]


@pytest.mark.parametrize("numbers", [False, True])
def test_shuffled_labels_are_no_better_than_guessing(judge, numbers):
    found = judge(rows(numbers=numbers).assign(y=rows(seed=1, numbers=numbers).y))
    assert "no better than guessing" in found["verdict"]
    assert found["kinds"] == {"guessing": []}


@pytest.mark.parametrize(
    ("numbers", "leak"),
    [
        (False, lambda f: f.y.map({"yes": "closed", "no": "open"})),
        (False, lambda f: (f.y == "yes") * (5 + f.c.abs())),
        (False, lambda f: f.c.where(f.y == "yes")),
        (True, lambda f: np.exp(f.y)),
    ],
)
def test_a_column_that_gives_the_target_away_is_named(judge, numbers, leak):
    frame = rows(numbers=numbers).assign(later=leak)
    assert judge(frame)["kinds"] == {"leak": ["later"]}


def test_drift_is_found_in_the_order_of_the_rows_or_in_a_date(judge):
    frame, days = rows(numbers=True), np.sort(np.random.default_rng(0).uniform(0, 200, 200))
    frame["y"] += 4 * np.sin(days / 15)
    assert judge(frame.assign(day=days))["kinds"] == {"drift": []}
    dated = frame.assign(day=pd.Timestamp("2024-01-01") + pd.to_timedelta(days.round(), "D"))
    assert judge(dated.sample(frac=1, random_state=0))["kinds"] == {"drift": ["day"]}


def test_the_verdict_comes_first_everywhere(nearshot, judge):
    found = judge(rows().assign(**{"<b>": lambda f: f.y + "!"}), "--report", "report.html")
    assert next(iter(found)) == "verdict"
    printed = nearshot("evaluate", "rows.csv", "--target", "y").out
    assert " ".join(printed.split()).startswith(found["verdict"])
    page = Path("report.html").read_text()
    assert page.index("&lt;b&gt;&#39; gives the target away") < page.index("<h2>Scores")


def test_only_rows_picked_at_random_are_scored(judge):
    frame = rows().assign(picked=["at random", "to learn"] * 100)
    assert [judge(frame)[key] for key in ("examples", "scored")] == [200, 100]
    found = judge(frame.assign(picked="to learn"))
    assert (found["scored"], found["kinds"]) == (200, {"sample": []})


def test_a_rare_class_is_scored_as_scikit_learn_scores_it(judge):
    train, test = rare(400, 0), rare(600, 1)
    test.to_csv("test.csv", index=False)
    plain, found = (judge(train, "--test", "test.csv", *more) for more in ([], ["--balanced"]))
    assert "--balanced" in plain["verdict"]
    assert not plain["kinds"]
    assert plain["scores"]["commonest class"]["accuracy"]["value"] == (test.y == "good").mean()
    model = InContextClassifier(class_weight="balanced").fit(train[list("abc")], train.y)
    is_bad, said = test.y == "bad", model.predict(test) == "bad"
    assert found["classes"]["bad"] == pytest.approx(
        {
            "rows": is_bad.sum(),
            "precision": precision_score(is_bad, said),
            "recall": recall_score(is_bad, said),
            "average_precision": average_precision_score(is_bad, model.predict_proba(test)[:, 0]),
        }
    )
    assert found["classes"]["bad"]["recall"] > 0.6 > plain["classes"]["bad"]["recall"]


def test_a_class_is_not_suspect_for_being_rare(judge):
    frame = rare(600, 0)
    first = np.array(judge(frame, "--report", "report.html")["suspects"][:20]) - 1
    assert (frame.y[first] == "bad").mean() < 0.3
    listed = Path("report.html").read_text().partition("most likely mislabelled")[2]
    assert re.findall(r">(good|bad)<", listed)[:40:2] == frame.y[first].tolist()


def test_a_test_file_that_repeats_the_examples_is_pointed_out(judge):
    rows(300).to_csv("test.csv", index=False)
    assert judge(rows(300)[:100], "--test", "test.csv")["kinds"] == {"overlap": []}


def test_the_nearest_learner_cannot_be_balanced():
    with pytest.raises(ValueError, match="'balanced' cannot go with the nearest"):
        InContextClassifier("nearest", class_weight="balanced").fit([[0], [1]], [0, 1])
