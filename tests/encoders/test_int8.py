"""Text encoders in int8, and which encoder runs a BERT."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from nearshot import InContextClassifier, NearshotError, NearshotNotice, load
from nearshot.encoders.bert_text import BertTextEncoder
from nearshot.encoders.catalogue import find_encoder, find_files
from nearshot.encoders.presets import E5_NAME, load_identity

from support import FIXTURES, INBOX, assert_equal

TEXTS = ["Where is my parcel?", "It never came", "I was charged twice", "My invoice is wrong"]
LABELS = ["delivery", "delivery", "billing", "billing"]
QUERIES = ["Can I have my money back?", "The box is a week late"]
MINILM = "all-MiniLM-L6-v2"


def encode(name, texts):
    reading = load_identity("text", name, "cpu").reading
    encoder = find_encoder("text", name.removesuffix(":int8"))
    vectors = encoder.encode(dict(zip(texts, texts, strict=True)), False, reading)
    return np.stack([vectors[text] for text in texts])


def precisions(estimator):
    return [identity.reading.precision for identity in estimator._model.featurizer.encoders]


@pytest.mark.parametrize("name", [MINILM, f"{MINILM}:int8", E5_NAME, f"{E5_NAME}:int8"])
def test_a_vector_is_exactly_the_same_alone_as_in_a_batch(name):
    words = ["red", "blue", "late", "never", "twice", "money", "card", "parcel"]
    # The texts are of one length, so they share a batch.
    texts = [f"my {first} {second} came" for first in words for second in words]
    together = encode(name, texts)
    for row in (0, 17, 63):
        assert np.array_equal(encode(name, [texts[row]])[0], together[row])


@pytest.mark.parametrize("name", [MINILM, E5_NAME])
def test_int8_is_near_float32(name):
    texts = [*pd.read_csv(INBOX).message[:40], *TEXTS, "word " * 400]
    exact, rounded = (encode(one, texts)[:, :384] for one in (name, f"{name}:int8"))
    assert not np.array_equal(exact, rounded)
    assert (exact * rounded).sum(axis=1).min() > 0.98


@pytest.mark.parametrize(
    ("encoder", "expected"),
    [
        ("fast", ["int8"]),
        ("auto", ["float32", "float32"]),
        (["fast", "auto"], ["float32", "float32"]),
        (f"{E5_NAME}:int8", ["int8"]),
    ],
)
def test_only_fast_or_a_suffix_gives_int8_and_a_saved_model_keeps_it(encoder, expected):
    model = InContextClassifier(encoder=encoder).fit(TEXTS, LABELS)
    model.save("model.nearshot")
    loaded = load("model.nearshot")
    assert_equal(loaded.predict_proba(QUERIES), model.predict_proba(QUERIES), 0)
    assert precisions(loaded.add_examples(QUERIES, ["billing", "delivery"])) == expected


def test_the_cache_keeps_the_precisions_apart():
    def chances(encoder):
        return InContextClassifier(encoder=encoder).fit(TEXTS, LABELS).predict_proba(QUERIES)

    assert not np.array_equal(chances(MINILM), chances("fast"))


def test_a_model_saved_when_fast_was_float32_stays_so():
    model = load(FIXTURES / "fast-in-float32.nearshot")
    assert_equal(model.predict_proba(QUERIES)[:, 0], [0.993694, 0.082706], 1e-4)
    assert precisions(model.add_examples(QUERIES, ["billing", "delivery"])) == ["float32"]


def test_an_int8_model_takes_a_copy_of_its_encoder():
    model = InContextClassifier(encoder="fast").fit(TEXTS, LABELS)
    model.save("model.nearshot")
    Path("copy").symlink_to(find_files("text", MINILM).folder)
    loaded = load("model.nearshot", encoder="copy")
    assert_equal(loaded.predict_proba(QUERIES), model.predict_proba(QUERIES), 0)
    assert precisions(loaded.add_examples(QUERIES, ["billing", "delivery"])) == ["int8"]


def test_an_encoder_with_no_int8_says_so():
    with pytest.raises(NearshotError, match="cannot run in int8"):
        load_identity("image", "dinov2-small:int8", "cpu")
    with pytest.raises(NearshotError, match="the name of one encoder"):
        load_identity("text", "auto:int8", "cpu")


def test_on_a_gpu_a_bert_is_left_to_sentence_transformers_if_that_is_installed(monkeypatch):
    files = find_files("text", E5_NAME)
    int8 = load_identity("text", f"{E5_NAME}:int8", "cpu").reading
    assert not BertTextEncoder.can_run(E5_NAME, files, None, "cuda")
    assert BertTextEncoder.can_run(E5_NAME, files, int8, "cuda")

    monkeypatch.setattr("nearshot.encoders.bert_text.find_spec", lambda name: None)
    assert BertTextEncoder.can_run(E5_NAME, files, None, "cuda")
    pipeline = BertTextEncoder.pipeline_for(E5_NAME, files, None)
    with pytest.warns(NearshotNotice, match="runs on the CPU"):
        BertTextEncoder(E5_NAME, files, "cuda", pipeline).report_assumptions()
