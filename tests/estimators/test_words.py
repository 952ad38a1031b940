"""The head on words: it learns codes that no encoder knows, and only where they help."""

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.preprocessing import normalize

import nearshot
from nearshot import InContextClassifier, InContextRegressor
from nearshot.core.sparse_keys import SparseKeys
from nearshot.features.word_bags import WordWeights, collect_terms
from nearshot.model.recipes.default import Default

from support import ROOT

PHRASES = ["The unit", "We got a fault on", "Please look at", "A customer asks about", "Again"]
MESSAGES = pd.read_csv(ROOT / "examples" / "support_messages.csv").text.tolist()


def tickets(n, seed):
    """Return texts whose class depends on nothing but one of 24 arbitrary part numbers."""
    rng = np.random.default_rng(seed)
    parts = rng.integers(24, size=n)
    texts = [
        f"{rng.choice(PHRASES)} QX{4100 + 37 * part % 101} {rng.choice(MESSAGES)}" for part in parts
    ]
    return texts, np.array(["a", "b", "c"])[parts % 3]


def without_words():
    return InContextClassifier(Default(words={"weights": [(0, 0)]}), encoder="fast")


@pytest.fixture(scope="module")
def model():
    return InContextClassifier(encoder="fast").fit(*tickets(150, 0))


def test_the_kernel_is_the_cosine_of_weighted_terms_as_scikit_learn_counts_them():
    texts, _ = tickets(40, 0)
    queries = [*tickets(9, 1)[0], "", "unseen words only"]
    weights = WordWeights.fit([collect_terms([text]) for text in texts])
    keys, rows = (
        torch.tensor(weights.pack([collect_terms([text]) for text in some]))
        for some in (texts, queries)
    )

    counter = CountVectorizer(ngram_range=(1, 2), binary=True, token_pattern=r"\w+")
    counts = counter.fit_transform(texts + queries).toarray()
    is_pair = np.array([" " in term for term in counter.get_feature_names_out()])
    idf = 1 + np.log(41 / (1 + counts[:40].sum(axis=0).clip(1)))
    vectors = normalize(counts * idf * np.where(is_pair, 0.5, 1))
    expected = vectors[40:] @ vectors[:40].T

    sparse = SparseKeys(keys)
    values = torch.randn(40, 3, dtype=torch.float64)
    np.testing.assert_allclose(sparse.matrix(rows), expected, atol=1e-12)
    np.testing.assert_allclose(
        sparse.multiply(rows, sparse.fold(values)), expected @ values.numpy()
    )


@pytest.mark.parametrize(
    ("text", "n_words"),
    [("XK-2041, again", 3), ("电池坏了", 4), ("नमस्ते दुनिया", 2), ("good👍👍", 2), ("… !", 0)],
)
def test_words_are_found_in_any_script(text, n_words):
    assert collect_terms([text]).n_words == n_words


def test_codes_are_learned(model):
    texts, truth = tickets(200, 1)
    plain = without_words().fit(*tickets(150, 0))
    assert model.score(texts, truth) > max(0.97, plain.score(texts, truth) + 0.05)


def test_words_that_do_not_help_leave_the_model_exactly_as_it_was():
    rows = pd.read_csv(ROOT / "examples" / "support_messages.csv")
    queries = ["Where is my parcel?", "I was billed twice"]
    tried = InContextClassifier(encoder="fast").fit(rows.text, rows.label)
    plain = without_words().fit(rows.text, rows.label)
    assert (tried.predict_proba(queries) == plain.predict_proba(queries)).all()


def test_a_row_s_answer_does_not_depend_on_the_other_queries(model):
    texts, _ = tickets(30, 2)
    texts.append(" ".join(f"w{number}" for number in range(3000)))
    alone = np.vstack([model.predict_proba([text]) for text in texts])
    np.testing.assert_allclose(model.predict_proba(texts), alone, atol=1e-9)


def test_evidence_and_reasons_stay_exact_and_name_the_code(model):
    texts, _ = tickets(8, 3)
    explanation = model.explain(texts)
    total = explanation.base + explanation.contributions.sum(axis=1)
    np.testing.assert_allclose(total, explanation.score, atol=1e-8)
    for text, reasons in zip(texts, model.reasons(texts), strict=True):
        assert reasons.names[0].startswith("QX")
        shortened = text.replace(f"{reasons.names[0]} ", "")
        without = model.explain([shortened], model.predict([text])).score[0]
        assert reasons.weights[0] == pytest.approx(reasons.score - without, abs=1e-6)


def test_an_added_example_teaches_a_new_code_and_the_model_is_saved_whole(model):
    model.save("parts.nearshot")
    loaded = nearshot.load("parts.nearshot")
    texts, _ = tickets(20, 4)
    np.testing.assert_allclose(loaded.predict_proba(texts), model.predict_proba(texts), atol=1e-9)

    loaded.partial_fit(["The unit ZK77 today", "Again ZK77 since Monday"], ["c", "c"])
    loaded.partial_fit(["The unit ZK78 today", "Again ZK78 since Monday"], ["a", "a"])
    loaded.save("more.nearshot")
    queries = [f"Please look at {code} after the update" for code in ("ZK77", "ZK78")]
    assert nearshot.load("more.nearshot").predict(queries).tolist() == ["c", "a"]


def test_words_serve_numbers_landmarks_unlabelled_rows_and_side_columns():
    texts, labels = tickets(150, 0)
    queries, truth = tickets(100, 1)
    amounts, true_amounts = (np.searchsorted(["a", "b", "c"], y) * 10.0 for y in (labels, truth))
    assert InContextRegressor(encoder="fast").fit(texts, amounts).score(queries, true_amounts) > 0.7

    landmarks = InContextClassifier(Default(most_exact=120, landmarks=120), encoder="fast")
    assert landmarks.fit(texts, labels).score(queries, truth) > 0.85
    adapted = InContextClassifier(encoder="fast").fit(texts, labels, unlabeled=queries)
    assert adapted.score(queries, truth) > 0.85

    frame = pd.DataFrame({"note": texts, "size": np.arange(150) % 7})
    beside = InContextClassifier(encoder="fast", keep=["size"]).fit(frame, labels)
    assert beside.score(pd.DataFrame({"note": queries, "size": 3}), truth) > 0.85
    assert beside.feature_importances_[0] > 0.9
