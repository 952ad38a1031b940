"""Several labels a row."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score

from nearshot import InContextClassifier, load
from nearshot.errors import InputError

from support import CLASSES, assert_equal, drawing

NAMES = np.array(["big", "hot", "wet"])


def ticks(n, seed):
    rng = np.random.default_rng(seed)
    x = pd.DataFrame(rng.normal(size=(n, 3)).round(3), columns=list("abc"))
    return x, 1 * (x.to_numpy() + rng.normal(0, 0.4, (n, 3)) > [0, 0.5, 1])


def lists(matrix):
    return [NAMES[row > 0].tolist() for row in matrix]


@pytest.fixture(scope="module")
def model():
    x, y = ticks(200, 0)
    return InContextClassifier().fit(x, lists(y))


def test_answers_come_in_the_form_of_the_examples(model):
    (x, y), (queries, truth) = ticks(200, 0), ticks(300, 1)
    matrix = InContextClassifier().fit(x, y).predict(queries)
    assert f1_score(truth, matrix, average="micro") > 0.75
    assert model.predict(queries) == lists(matrix)
    sets = InContextClassifier().fit(x, list(map(set, lists(y)))).predict(queries)
    assert sets == list(map(set, lists(matrix)))
    assert model.score(queries, lists(truth)) == (matrix == truth).all(axis=1).mean()


def test_each_labels_probability_is_calibrated(model):
    queries, truth = ticks(3000, 1)
    chances = model.predict_proba(queries)
    for low, high in [(0, 0.1), (0.1, 0.5), (0.5, 0.9), (0.9, 1)]:
        within = (low <= chances) & (chances <= high)
        assert truth[within].mean() == pytest.approx(chances[within].mean(), abs=0.08)


def test_contributions_add_up_to_a_labels_logit(model):
    queries = ticks(20, 1)[0]
    found, chance = model.explain(queries, "hot"), model.predict_proba(queries)[:, 1]
    assert_equal(found.base + found.contributions.sum(axis=1), np.log(chance / (1 - chance)), 1e-4)


def test_saving_and_partial_fit_keep_the_form_and_take_new_labels(model):
    x, y = ticks(40, 2)
    model.save("model.nearshot")
    again = load("model.nearshot")
    assert again.predict(x) == model.predict(x)
    assert_equal(again.predict_proba(x), model.predict_proba(x), 1e-6)
    again.partial_fit(x + 4, [[*row, "far"] for row in lists(y)])
    assert again.classes_.tolist() == ["big", "far", "hot", "wet"]
    assert all("far" in row for row in again.predict(x[:5] + 4))


def test_shares_need_not_add_up_to_one(model):
    queries, truth = ticks(2000, 1)
    assert_equal(model.shares(queries)["share"], truth.mean(axis=0), 0.05)
    taken = model.accepted(queries, 0.8)
    right = np.array([a == b for a, b in zip(model.predict(queries), lists(truth), strict=True)])
    assert right[taken].mean() >= 0.8


def test_a_missing_row_is_not_a_row_with_no_label():
    with pytest.raises(InputError, match="row 1"):
        InContextClassifier().fit([[0], [1], [2]], [["a"], None, []])


def test_images_take_several_labels():
    images = list(map(drawing, ["ellipse", "rectangle"] * 4, range(8)))
    model = InContextClassifier().fit(images[:6], [["blue", "round"], ["blue"]] * 3)
    assert model.predict(images[6:]) == [["blue", "round"], ["blue"]]


@pytest.mark.parametrize("form", ["|", "; ", ",", "json", "columns"])
def test_every_way_of_writing_them_gives_the_same_answers(nearshot, model, form):
    (x, y), queries = ticks(200, 0), ticks(30, 1)[0]
    flags = ["--target", "y", *(["--label-separator", ","] if form == "," else [])]
    if form == "columns":
        x, flags = x.assign(**dict(zip(NAMES, y.T, strict=True))), [f"--target={n}" for n in NAMES]
    elif form == "json":
        x = x.assign(y=list(map(json.dumps, lists(y))))
    else:
        x = x.assign(y=[form.join(row) or "(none)" for row in lists(y)])
        flags += ["--task", "multilabel"] * (form != ",")
    pd.concat([x.astype(object), queries]).to_csv("rows.csv", index=False)
    rows = nearshot("predict", "rows.csv", *flags, "--probabilities").rows[200:]
    chances = [[float(row[f"p:{name}"]) for name in NAMES] for row in rows]
    assert_equal(chances, model.predict_proba(queries), 1e-5)
    for row, labels in zip(rows, model.predict(queries), strict=True):
        text = ("|" if form == "columns" else form.strip()).join(labels) or "(none)"
        assert row["prediction"] == (json.dumps(labels) if form == "json" else text)


def test_evaluation_matches_scikit_learn_and_hints_at_lists(nearshot, model):
    for name, (x, y) in {"rows": ticks(200, 0), "test": ticks(100, 1)}.items():
        cells = ["|".join(row) or "(none)" for row in lists(y)]
        x.assign(y=cells).to_csv(f"{name}.csv", index=False)
    command = ("evaluate", "rows.csv", "--target", "y", "--test", "test.csv", "--json")
    assert "pass --task multilabel" in nearshot(*command).err
    found = json.loads(nearshot(*command, "--task", "multilabel", "--report", "report.html").out)
    said = [np.isin(NAMES, row) for row in model.predict(x)]
    for way in ("micro", "macro"):
        expected = f1_score(y, said, average=way)
        assert found["scores"]["nearshot"][f"{way}_f1"]["value"] == pytest.approx(expected)
    assert "micro-F1" in Path("report.html").read_text()


def test_class_names_are_enough_to_start(nearshot):
    Path("rows.csv").write_text("text\nI forgot my password\nMy parcel has not been delivered\n")
    rows = nearshot("predict", "rows.csv", "--classes", CLASSES, "--task", "multilabel").rows
    assert "account access" in rows[0]["prediction"]
    assert "delivery" in rows[1]["prediction"]
    assert "billing" not in rows[0]["prediction"] + rows[1]["prediction"]


def test_a_model_of_plain_classes_says_how_to_get_several_labels():
    model = InContextClassifier().fit([[0], [1], [2], [3]], ["a", "b", "a", "b"])
    with pytest.raises(ValueError, match="Fit with a set of labels"):
        model.partial_fit([[4]], [["a", "b"]])


def test_labels_that_another_mark_joins_are_pointed_out(nearshot):
    rows = pd.DataFrame({"x": [0.5, 3.1, 1.2, 7.7], "y": ["a", "b", "a, b", None]})
    rows.to_csv("rows.csv", index=False)
    result = nearshot("predict", "rows.csv", "--target", "y", "--task", "multilabel")
    assert "--label-separator ," in result.err
