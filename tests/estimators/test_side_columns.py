"""Columns beside a text. The reference is a fit on the text alone."""

import numpy as np
import pandas as pd
import pytest

from nearshot import InContextClassifier, InContextRegressor, Labelling, load
from nearshot.data.prose import infer_text_style
from nearshot.evaluation.inflated_scores import _list_orderings
from nearshot.notices import collect_notices

from support import ROOT, inbox_answers, spy_on_encoder

TEXTS = pd.read_csv(ROOT / "examples" / "inbox.csv").message[:160]
TOPICS = np.array(inbox_answers())[:160]


def add_unrelated(texts):
    rng, n = np.random.default_rng(1), len(texts)
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(400, size=n), "D")
    return pd.DataFrame(
        {
            "text": list(texts),
            "ward": rng.choice(list("ABCDEFGH"), n),
            "date": days.strftime("%Y-%m-%d"),
            "age": rng.integers(18, 90, n),
        }
    )


def add_references(texts):
    rng, n = np.random.default_rng(0), len(texts)

    def name():
        return "".join(rng.choice(["ka", "tch", "oo", "gh", "wy", "ll", "ee"], 4)).capitalize()

    return pd.DataFrame(
        {
            "text": list(texts),
            "authors": ["; ".join(f"{name()}, A." for _ in range(9)) for _ in range(n)],
            "address": [f"Dept {name()}, Univ {name()}, {name()} 4021" for _ in range(n)],
            "doi": [f"10.5555/{name()}.{row}" for row in range(n)],
            "pages": [f"{first}-{first + 9}" for first in rng.integers(40, 900, n)],
            "start": ["e1043", *map(str, rng.integers(900, size=n - 1))],
            "city": [name() for _ in range(n)],
        }
    )


def fit(x, y=TOPICS, n=60, **options):
    return InContextClassifier(encoder="fast", **options).fit(x[:n], y[:n])


def used_columns(model):
    return {name for name, kind in model.column_kinds_.items() if kind != "left out"}


@pytest.mark.parametrize(
    ("style", "cells"),
    [
        ("names", ["The journal of examples", "Revue des exemples et des essais"] * 2),
        ("codes", ["The journal of examples. Supplement. 2004 Mar;94(3):475-9. doi: 10.5555/a."]),
        ("prose", ["Too slow", "Nothing", "The food was cold, and nobody came", "None"]),
        (
            "prose",
            ["EFFECTS OF SLEEP ON THE MEMORY OF OLDER ADULTS", "A Trial Of Two Ways To Walk"],
        ),
        ("prose", ["房间很吵,我们整夜都没有睡着", "早餐太冷了"]),
        ("prose", ['<p style="a:b;c:d;e:f">The lift was broken</p>', "I paid 1,200 for 2 nights"]),
        ("names", ["Journal of Made-up Studies", "Example Press", "J EXAMPLE RES"]),
        ("lists", ["Writer, A.; Author, B.", "sleep; memory; ageing", "1 High St, Town, AB1 2CD"]),
        ("codes", ["10.5555/abc.123", "https://example.org/a", "a@example.org", "12-19"]),
    ],
)
def test_prose_is_told_from_other_strings(style, cells):
    assert infer_text_style(cells) == style


@pytest.mark.parametrize("learner", ["auto", "nearest"])
def test_unrelated_columns_change_no_answer(learner, tmp_path):
    table = add_unrelated(TEXTS)
    model = fit(table, learner=learner)
    expected = fit(table[["text"]], learner=learner).predict_proba(table[["text"]][60:])
    np.testing.assert_allclose(model.predict_proba(table[60:]), expected, atol=1e-9)
    model.save(tmp_path / "model")
    np.testing.assert_allclose(load(tmp_path / "model").predict_proba(table[60:]), expected)


def test_an_unrelated_text_is_left_out_but_a_subject_line_is_not():
    rng = np.random.default_rng(0)
    words = ["rain", "owls", "violins", "granite", "comets", "soup", "chess", "tulips", "glaciers"]
    motto = [f"a poem about {' and '.join(rng.choice(words, 3))}" for _ in TEXTS]
    subject = [" ".join(text.split()[-8:]) for text in TEXTS]
    table = pd.DataFrame({"text": TEXTS, "motto": motto, "subject": subject})
    assert used_columns(fit(table)) == {"text", "subject"}


def test_a_column_that_often_predicts_the_label_is_used_and_helps():
    rng = np.random.default_rng(0)
    desks = np.where(rng.random(len(TOPICS)) < 0.7, TOPICS, rng.permutation(TOPICS))
    table = add_unrelated(TEXTS).assign(desk=desks)
    model, alone = fit(table), fit(table[["text"]])
    assert "desk" in used_columns(model)
    assert model.score(table[60:], TOPICS[60:]) > alone.score(table[["text"]][60:], TOPICS[60:])


def test_a_column_earns_its_place_once_there_are_enough_examples():
    table = add_unrelated(TEXTS)
    y = np.where(table.ward == "A", "ward A", TOPICS)
    first = np.flatnonzero(table.ward != "A")[:40]
    model = InContextClassifier(encoder="fast").fit(table.iloc[first], y[first])
    assert used_columns(model) == {"text"}
    model.add_examples(table.drop(first), np.delete(y, first))
    assert "ward" in used_columns(model)


def test_a_table_keeps_its_columns_beside_a_remark():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(160, 2)), columns=["a", "b"]).assign(remark=TEXTS)
    model = InContextRegressor(encoder="fast").fit(table[:20], (table.a * table.b)[:20])
    assert used_columns(model) == {"a", "b", "remark"}


def test_a_few_columns_that_show_no_sign_go_even_beside_an_unproven_text():
    # Each ward has each label equally often, and the labels have nothing to do with the texts.
    table = pd.DataFrame({"text": TEXTS[:40], "ward": list("AABB") * 10})
    assert used_columns(fit(table, np.array(["x", "y"] * 20), n=40)) == {"text"}


def test_a_column_that_the_user_asks_for_is_used():
    model = fit(add_unrelated(TEXTS), keep=["age"], columns={"ward": "category"})
    assert used_columns(model) == {"text", "age", "ward"}


def test_one_text_from_another_ward_is_no_correction():
    table = add_unrelated(TEXTS)
    model = fit(table)
    other_topic = [next(topic for topic in TOPICS if topic != TOPICS[0])]
    model.partial_fit(table[:1].assign(ward="Z"), other_topic)
    assert len(model._model.examples) == 61
    model.partial_fit(table[:1], other_topic)
    assert len(model._model.examples) == 61


def test_drift_is_looked_for_along_a_date_that_the_model_does_not_use():
    table = add_unrelated(TEXTS)
    name, order = _list_orderings(fit(table)._model)[0]
    assert name == "date"
    assert table.date[order].is_monotonic_increasing


@pytest.mark.parametrize("command", ["predict", "suggest"])
def test_an_export_gets_no_warning_and_its_lists_and_codes_are_not_encoded(
    command, nearshot, tmp_path, monkeypatch
):
    table = add_references(TEXTS[:90])
    table.assign(topic=[*TOPICS[:60], *[None] * 30]).to_csv(tmp_path / "in.csv", index=False)
    encoded = spy_on_encoder(monkeypatch)
    result = nearshot(command, tmp_path / "in.csv", "--target", "topic", "--encoder", "fast")
    assert result.status == 0
    assert "warning:" not in result.err
    assert any("parcel" in text for text in encoded)
    cities_of_queries = set(table.city[60:]) - set(table.city[:60])
    assert not set(encoded) & {*table.authors, *table.address, *table.doi, *cities_of_queries}


def test_with_no_examples_only_prose_is_read():
    table = add_references(TEXTS[:30])
    model = InContextClassifier(encoder="fast", classes=sorted(set(TOPICS)))
    assert used_columns(model.fit(table[:0], [], unlabeled=table)) == {"text"}


def test_names_alone_are_not_called_another_language():
    with collect_notices() as notices:
        fit(add_references(TEXTS)[["authors"]])
    assert "language" not in " ".join(map(str, notices))


@pytest.mark.parametrize("n_labels", [0, 40])
def test_one_answer_from_many_wards_is_offered_once(n_labels):
    table = add_unrelated([*TEXTS[:100], *["Nothing"] * 150])
    job = Labelling(table, classes=sorted(set(TOPICS)), encoder="fast")
    job.label(range(n_labels), TOPICS[:n_labels])
    assert list(table.text[job.next(20)]).count("Nothing") <= 1
