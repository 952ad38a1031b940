"""`thorough`, with the small flan-t5 in place of the base one."""

import numpy as np
import pandas as pd
import pytest
import torch
import transformers

from nearshot import InContextClassifier, InContextRegressor, NearshotNotice, load
from nearshot.encoders.catalogue import find_encoder, find_files
from nearshot.encoders.encoder import Reading

from support import MESSAGES, NEW_LABELS, NEW_MESSAGES, assert_equal

SMALL = "google/flan-t5-small"
EXAMPLES, NEW = pd.read_csv(MESSAGES), pd.read_csv(NEW_MESSAGES).text.tolist()


@pytest.fixture(autouse=True)
def _small(monkeypatch):
    monkeypatch.setattr("nearshot.encoders.presets.FLAN_T5_NAME", SMALL)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """A T5 of the first kind, whose output layer is its embeddings, with random weights."""
    folder = tmp_path_factory.mktemp("t5")
    torch.manual_seed(0)
    sizes = {"d_model": 16, "d_kv": 8, "d_ff": 32, "num_layers": 1, "num_heads": 2}
    config = transformers.T5Config(**sizes, decoder_start_token_id=0)
    transformers.T5ForConditionalGeneration(config).save_pretrained(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(find_files("instructed", SMALL).folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


@pytest.mark.parametrize("is_original", [False, True])
def test_its_answer_is_the_model_s_own_probability_of_each_choice(is_original, original):
    encoder = find_encoder("instructed", original if is_original else SMALL)
    text = "The best film of the year"
    # With random weights, a choice that alone has one token would take all the probability.
    first, second, third = "very fine" if is_original else "bad", "very bad", "very good"
    reading = encoder.reading_for_choices((first, second, third))
    found = reading.split(encoder.encode({text: text}, reading=reading)[text])["answer"]

    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(encoder.files.folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(encoder.files.folder)
    prompt = f"Classify the text as {first}, {second} or {third}. Text: {text} Label:"
    asked, chances = tokenizer(prompt, return_tensors="pt"), []
    for choice in reading.choices:
        labels = tokenizer(choice, add_special_tokens=False, return_tensors="pt").input_ids
        with torch.no_grad():
            chances.append((-model(**asked, labels=labels).loss * labels.numel()).exp().item())
    assert_equal(found, np.divide(chances, sum(chances)), 1e-4)


def test_a_reading_saved_without_the_scaling_goes_on_without_it(original):
    encoder, text = find_encoder("instructed", original), "The best film of the year"
    reading = encoder.reading_for_choices(("bad", "good"))
    unscaled = Reading(**reading.model_dump(exclude={"scales_logits"}))
    new, old = (
        one.split(encoder.encode({text: text}, reading=one)[text]) for one in (reading, unscaled)
    )
    assert_equal(old["state"], new["state"], 1e-6)
    # The scaling is by the root of the width, 16.
    assert_equal(np.diff(np.log(old["answer"])), 4 * np.diff(np.log(new["answer"])), 1e-4)
    assert "scales_logits" not in unscaled.model_dump_json()


def test_it_is_a_prior_that_is_saved_and_follows_new_classes():
    model = InContextClassifier(encoder="thorough").fit(EXAMPLES.text, EXAMPLES.label)
    usual = InContextClassifier().fit(EXAMPLES.text, EXAMPLES.label)
    assert model.predict(NEW[:4]).tolist() == NEW_LABELS
    assert not np.allclose(model.predict_proba(NEW), usual.predict_proba(NEW), atol=0.01)
    found = model.explain(NEW)
    assert_equal(found.base + found.contributions.sum(axis=1), found.score, 1e-8)
    model.save("saved.nearshot")
    assert_equal(load("saved.nearshot").predict_proba(NEW), model.predict_proba(NEW), 0)
    model.partial_fit(["Will it rain tomorrow?"], ["weather"])
    assert "weather" in model._model.featurizer.encoders[-1].reading.choices
    assert model.predict(["Is snow forecast?"]).tolist() == ["weather"]


@pytest.mark.parametrize(
    ("kind", "y"),
    [
        (InContextClassifier, [f"topic {'abcdefgh'[i % 8]}{'wxyz'[i // 8]}" for i in range(32)]),
        (InContextClassifier, [1, 2] * 16),
        (InContextRegressor, np.arange(32.0)),
    ],
    ids=["many classes", "codes", "numbers"],
)
def test_where_it_could_know_nothing_it_is_not_asked(kind, y):
    texts = [*EXAMPLES.text, *(text + " Please help." for text in EXAMPLES.text[:12])]
    with pytest.warns(NearshotNotice, match=f"Going on without {SMALL}"):
        model = kind(encoder="thorough").fit(texts, y)
    assert_equal(model.explain(NEW).score, kind().fit(texts, y).explain(NEW).score, 0)


def test_examples_overrule_it():
    swapped = EXAMPLES.label.map(dict(zip(NEW_LABELS, np.roll(NEW_LABELS, 1), strict=True)))
    model = InContextClassifier(encoder="thorough").fit(EXAMPLES.text, swapped)
    assert model.predict(NEW[:4]).tolist() == np.roll(NEW_LABELS, 1).tolist()
