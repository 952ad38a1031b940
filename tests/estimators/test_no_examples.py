"""Classes that are named, and have few examples or none."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from nearshot import InContextClassifier, NearshotError, NearshotNotice, load
from nearshot.targets.classes import ClassCoder

from support import CLASSES, MESSAGES, NEW_LABELS, NEW_MESSAGES, assert_equal, mixed_table

EXAMPLES, NEW = pd.read_csv(MESSAGES), pd.read_csv(NEW_MESSAGES).text.tolist()
DESCRIBED = dict(pd.read_csv(CLASSES).to_numpy())


def test_names_alone_answer_each_row_by_itself():
    with pytest.warns(NearshotNotice, match="confidence is only a default"):
        model = InContextClassifier(classes=DESCRIBED).fit([], [])
    assert model.predict(NEW[:4]).tolist() == NEW_LABELS
    assert_equal(np.vstack([model.predict_proba([text]) for text in NEW]), model.predict_proba(NEW))
    assert np.isnan(model.familiarity([*NEW, ""])).all()
    found = model.explain(NEW)
    assert found.contributions.shape == (5, 0)
    assert_equal(found.base, found.score)


def test_descriptions_give_codes_a_meaning():
    model = InContextClassifier(classes=dict(enumerate(DESCRIBED.values()))).fit([], [])
    assert model.predict(NEW[:4]).tolist() == [0, 1, 2, 3]
    assert model.partial_fit(NEW[:1], [0]).predict(NEW[:4]).tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("rows", [EXAMPLES.text, EXAMPLES[["text"]].assign(n=range(20, 0, -1))])
def test_unlabelled_rows_may_be_all_that_there_is(rows):
    model = InContextClassifier(classes=DESCRIBED).fit([], [], unlabeled=rows)
    assert model.score(rows, EXAMPLES.label) >= 0.85
    assert_equal(model.predict_proba(rows).sum(axis=1), 1)


def test_a_class_with_examples_does_not_swallow_those_without():
    model = InContextClassifier(classes=DESCRIBED).fit([], [])
    for row in EXAMPLES.itertuples():  # They come one class after another.
        assert model.partial_fit([row.text], [row.label]).predict(NEW[:4]).tolist() == NEW_LABELS
    fresh = clone(model).fit(EXAMPLES.text, EXAMPLES.label)
    assert_equal(model.remove_examples([]).predict_proba(NEW), fresh.predict_proba(NEW), 1e-8)


@pytest.mark.parametrize("n", [0, 1, 7])
def test_it_is_saved_with_its_classes(n):
    model = InContextClassifier(classes=DESCRIBED).fit(EXAMPLES.text[:n], EXAMPLES.label[:n])
    model.save("saved.nearshot")
    loaded = load("saved.nearshot")
    assert loaded.get_params() == model.get_params()
    assert_equal(loaded.predict_proba(NEW), model.predict_proba(NEW), 0)
    grown = (one.add_examples(NEW[:1], ["billing"]).predict_proba(NEW) for one in (loaded, model))
    assert_equal(*grown)


def test_labels_outside_the_list_and_classes_beyond_reach_get_notice():
    x, y, _ = mixed_table(20)
    with pytest.warns(NearshotNotice) as seen:
        model = InContextClassifier(classes=["high", "huge"]).fit(x, y)
    said = " ".join(str(one.message) for one in seen)
    assert "count too: 'low'" in said
    assert "hardly ever be predicted: 'huge'" in said
    assert model.classes_.tolist() == ["high", "huge", "low"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"classes": None}, "no rows"),
        ({"classes": "billing"}, "must be a list"),
        ({"classes": pd.read_csv(CLASSES)}, "cannot be a frame"),
        ({"classes": ["billing"]}, "at least two"),
        ({"classes": ["billing", "billing"]}, "twice"),
        ({"classes": ["billing", None]}, "no name"),
        ({"classes": ["billing", 1]}, "all text or all whole numbers"),
        ({"classes": {"billing": 1, "delivery": 2}}, "must be text"),
        ({"classes": ["A", "B"]}, "not words"),
        ({"learner": "nearest"}, "needs examples"),
        ({"class_names": False}, "class_names=False"),
        ({"encoder": "none"}, "only text"),
    ],
)
def test_what_cannot_start_from_names_is_refused(settings, message):
    with pytest.raises(NearshotError, match=message):
        InContextClassifier(**{"classes": NEW_LABELS} | settings).fit([], [])


@pytest.mark.parametrize("classes", [CLASSES, "billing, delivery,account access,returns,"])
def test_a_file_needs_no_target_and_no_answer_depends_on_the_other_rows(nearshot, classes):
    rows = nearshot("predict", NEW_MESSAGES, "--classes", classes, "--explain", 1).rows
    assert [row["prediction"] for row in rows[:3]] == NEW_LABELS[:3]
    assert rows[0]["familiarity"] == ""
    Path("one.csv").write_text(f"n,text\n7,{NEW[0]}\n")
    (alone,) = nearshot("predict", "one.csv", "--classes", classes).rows
    assert float(alone["confidence"]) == pytest.approx(float(rows[0]["confidence"]))


@pytest.mark.parametrize("labelled", [0, 1, 6])
@pytest.mark.parametrize("more", [[], ["--group", "shop"], ["--adapt"]])
def test_a_sheet_is_filled_in_however_few_labels_it_has(nearshot, labelled, more):
    sheet = EXAMPLES.assign(label=EXAMPLES.label[:labelled].str.title(), shop=list("ab") * 10)
    sheet.to_csv("sheet.csv", index=False)
    rows = nearshot("predict", "sheet.csv", "--target", "label", "--classes", CLASSES, *more).rows
    assert (pd.DataFrame(rows).prediction == EXAMPLES.label)[labelled:].mean() > 0.75


def test_fit_and_evaluate_take_classes(nearshot):
    assert nearshot("fit", NEW_MESSAGES, "--classes", CLASSES, "-o", "m.nearshot").status == 0
    assert NEW[0].encode() not in Path("m.nearshot").read_bytes()
    assert nearshot("predict", "m.nearshot", NEW_MESSAGES).rows[0]["prediction"] == "billing"
    Path("none.csv").write_text("text,label\n")
    options = ["--target", "label", "--classes", CLASSES, "--json", "--report", "page.html"]
    summary = json.loads(nearshot("evaluate", "none.csv", "--test", MESSAGES, *options).out)
    assert summary["scores"]["nearshot"]["accuracy"]["value"] >= 0.85
    assert "With no examples" in Path("page.html").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--classes lost.csv", "There is no file 'lost.csv'"),
        ("--classes new,v2.csv", "There is no file 'new,v2.csv'"),
        ("--classes .", "There is no file '.'"),
        ("--classes rows.csv", "a column 'label'"),
        ("--classes late,Late", "count as one"),
        ("--classes late,lost --task regression", "cannot go with regression"),
        ("--classes own.csv -o own.csv", "is also an input"),
    ],
)
def test_a_bad_list_of_classes_gets_a_short_message(nearshot, arguments, message):
    Path("rows.csv").write_text("text\nWhere is it?\n")
    Path("own.csv").write_text("label\nlate\nlost\n")
    result = nearshot("predict", "rows.csv", *arguments.split())
    assert (result.status, result.err.count("\n")) == (2, 1)
    assert message in result.err


@pytest.mark.parametrize(
    "names", [["खुशी", "दुखी"], ["ความสุข", "ความเศร้า"], ["坏", "好"], ["c# help", "c++ help"]]
)
def test_names_in_any_script_are_read_whole(names):
    assert ClassCoder(np.array(names, dtype=object)).class_phrases({}) == names


@pytest.mark.parametrize("method", ["partial_fit", "add_examples"])
def test_the_first_examples_bring_their_own_columns(method):
    rows = EXAMPLES[["text"]].assign(amount=np.arange(20) * 1.5 % 7)
    model = InContextClassifier(classes=DESCRIBED)
    fresh = clone(model).fit(rows, EXAMPLES.label)
    getattr(model.fit([], []), method)(rows, EXAMPLES.label)
    assert_equal(model.predict_proba(rows), fresh.predict_proba(rows))
    assert model.remove_examples(range(20)).score(rows, EXAMPLES.label) >= 0.85
    with pytest.raises(NearshotError, match="which columns are text"):
        model.fit(rows[:0], [])


def test_labels_and_descriptions_that_go_unused_get_notice(nearshot):
    Path("own.csv").write_text(CLASSES.read_text().replace("description", "meaning"))
    said = nearshot("predict", MESSAGES, NEW_MESSAGES, "--classes", "own.csv").err
    assert "column 'label' holds your classes" in said
    assert "without 'meaning' in own.csv" in said
    assert "holds your classes" not in nearshot("predict", NEW_MESSAGES, "--classes", CLASSES).err
