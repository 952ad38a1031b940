"""The notice that queries are unlike the examples."""

import numpy as np
import pandas as pd
import pytest

from nearshot import InContextClassifier, InContextRegressor
from nearshot.model.shift import QueriesDiffer
from nearshot.notices import collect_notices

from support import MESSAGES, mixed_table


@pytest.fixture(scope="module")
def model():
    x, _, y = mixed_table(150)
    return InContextRegressor().fit(x, y)


def said(model, queries):
    with collect_notices() as notices:
        model.predict(queries)
    return " ".join(notice.how for notice in notices if isinstance(notice, QueriesDiffer))


@pytest.mark.parametrize("n", [2, 5, 30, 3000])
def test_rows_like_the_examples_pass(model, n):
    assert not any(said(model, mixed_table(n, seed)[0]) for seed in range(1, 11))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"size": np.nan}, "blank in 'size'"),
        ({"size": lambda rows: rows["size"] * 100}, "far out of range in 'size'"),
        ({"size": lambda rows: rows["size"] + 3}, "different in 'size'"),
        ({"colour": "rot"}, "new category in 'colour'"),
    ],
)
def test_the_changed_column_is_named(model, change, words):
    assert said(model, mixed_table(100, 1)[0].assign(**change)).endswith(words)


def test_a_column_that_the_model_ignores_may_change(model):
    assert not said(model, mixed_table(100, 1)[0].assign(noise=np.nan))


def test_text_is_judged_by_familiarity_and_blanks():
    rows = pd.read_csv(MESSAGES)
    text, label = rows.columns
    model = InContextClassifier().fit(rows[[text]], rows[label])
    birds = pd.DataFrame({text: [f"Geese fly south in flocks of {n}" for n in range(20)]})
    assert f"unfamiliar in '{text}'" in said(model, birds)
    mixed = rows.assign(size=np.arange(len(rows)) % 3)
    model.set_params(keep=["size"]).fit(mixed[[text, "size"]], rows[label])
    assert f"blank in '{text}'" in said(model, mixed.assign(**{text: ""}))


def test_the_commands_say_it_once(nearshot, monkeypatch):
    monkeypatch.setattr("nearshot.workflows.predict.CELLS_AT_ONCE", 1)
    (x, y, _), (queries, truth, _) = mixed_table(100), mixed_table(1500, 1)
    x.assign(y=y).to_csv("examples.csv", index=False)
    queries.assign(size=None, y=truth).to_csv("queries.csv", index=False)
    for command in (["predict", "examples.csv"], ["evaluate", "examples.csv", "--test"]):
        assert (
            nearshot(*command, "queries.csv", "--target", "y", "--keep", "size").err.count(
                "blank in 'size'"
            )
            == 1
        )
