"""A new model reads only the message in a cell, and a model that was saved before reads it all."""

import html
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from nearshot import InContextClassifier, load
from nearshot.data.table import Table
from nearshot.encoders.catalogue import find_encoder
from nearshot.features.kinds import infer_column_kind
from nearshot.notices import collect_notices
from nearshot.workflows.head_start import prepare_encoding_task
from nearshot.workflows.options import DataOptions

from support import FIXTURES, spy_on_encoder

TEXTS = [
    *("My parcel is late", "The box never came", "Where is my delivery?"),
    *("I was charged twice", "The invoice is wrong", "Refund the extra fee"),
]
LABELS = ["delivery"] * 3 + ["billing"] * 3
QUERIES = ["The courier lost it", "Why is the bill so high?"]


def wrap(text):
    return (
        f'<div style="margin:0;color:red">{html.escape(text)}<br><br>Kind regards,<br>A. Writer'
        "</div><blockquote>Vielen Dank für Ihre Nachricht, wir melden uns bald.</blockquote>"
    )


@pytest.fixture(scope="module")
def model():
    return InContextClassifier(encoder="fast").fit(TEXTS, LABELS)


def test_wrapped_texts_give_the_plain_texts_model_with_no_notice(model):
    with collect_notices() as notices:
        wrapped = InContextClassifier(encoder="fast").fit(list(map(wrap, TEXTS)), LABELS)
        wrapped.save("wrapped.nearshot")
        found = load("wrapped.nearshot").predict_proba(list(map(wrap, QUERIES)))
    assert not notices
    np.testing.assert_allclose(found, model.predict_proba(QUERIES))


def test_a_model_that_was_saved_before_reads_the_whole_cell(monkeypatch):
    saved = load(FIXTURES / "format-3" / "kinds" / "text.nearshot")
    seen = spy_on_encoder(monkeypatch)
    saved.predict([wrap(QUERIES[0])])
    assert seen == [wrap(QUERIES[0])]


def test_reasons_are_those_of_the_message(model):
    (plain,), (wrapped,) = model.reasons(QUERIES[:1]), model.reasons([wrap(QUERIES[0])])
    assert wrapped.names == plain.names
    np.testing.assert_allclose(wrapped.weights, plain.weights)


def test_a_reason_takes_out_one_word_even_if_the_rest_looks_like_markup(model, monkeypatch):
    seen = spy_on_encoder(monkeypatch)
    model.reasons(["<p>late &lt;b&gt;box&lt;/b&gt;</p>"])
    assert sorted(seen) == ["<b>box</b>", "late", "late <b>box</b>"]


def test_an_output_keeps_the_cell_and_cites_the_message(nearshot):
    queries = [wrap(QUERIES[0]), "<p><br></p>"]
    cells = {"text": [*map(wrap, TEXTS), *queries], "label": [*LABELS, None, None]}
    pl.DataFrame(cells).write_csv("mail.csv")
    options = ["--target", "label", "--encoder", "fast", "--explain", 1]
    *_, message, blank = nearshot("predict", "mail.csv", *options).rows
    assert [message["text"], blank["text"]] == queries
    assert message["evidence_1_text"] in TEXTS
    assert (float(blank["confidence"]), blank["evidence_1_text"]) == (0.5, "")


def test_the_head_start_encodes_the_message_once(monkeypatch):
    encoder = find_encoder("text")
    pl.DataFrame({"text": [*map(wrap, TEXTS), *TEXTS]}).write_csv("mail.csv")
    prepare_encoding_task([Path("mail.csv")], DataOptions(no_cache=True))(lambda: False)
    monkeypatch.setattr(encoder, "_forward", None)
    vectors = encoder.encode({text: wrap(text) for text in TEXTS}, use_cache=False)
    assert list(vectors) == TEXTS


def test_a_category_may_have_a_signature_or_an_entity():
    table = Table(pl.DataFrame({"vote": ["Yes\n\nSent from my iPhone", "R&amp;D"] * 5}))
    assert infer_column_kind(table, "vote", alone=False, encode_text=True) == "category"


def test_a_correction_finds_its_example_in_another_wrapper():
    model = InContextClassifier(encoder="fast").fit(list(map(wrap, TEXTS)), LABELS)
    model.partial_fit(TEXTS[:1], ["billing"])
    assert model.explain(QUERIES).contributions.shape == (2, len(TEXTS))
    assert model.predict(TEXTS[:1]).tolist() == ["billing"]


def test_single_words_in_tags_are_read_without_them():
    table = Table(pl.DataFrame({"a": ["<p>menu</p>", "<b>menu</b>", "<p>noise</p>"] * 9}))
    assert infer_column_kind(table, "a", alone=True, encode_text=True) == "text"
