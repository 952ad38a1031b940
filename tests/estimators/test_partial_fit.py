import pickle
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.kernel_ridge import KernelRidge

from nearshot import InContextClassifier, InContextRegressor, NearshotError, NearshotNotice, load
from nearshot.core.episodes import Context
from nearshot.core.specs import Shape
from nearshot.learners import newton
from nearshot.learners.heads import HeadSpec
from nearshot.model.recipes import columns
from nearshot.model.recipes.default import Default

from support import (
    FIXTURES,
    MESSAGES,
    NEW_MESSAGES,
    assert_equal,
    mixed_table,
    noisy_classes,
    randn,
    spy_on_encoder,
)

X, LABELS, AMOUNTS = mixed_table(160)
QUERIES, TRUE_LABELS, TRUE_AMOUNTS = mixed_table(600, seed=1)
TEXTS, NEW = pd.read_csv(MESSAGES), pd.read_csv(NEW_MESSAGES).text.tolist()
KINDS = FIXTURES / "format-1" / "kinds"


def answers(model, x):
    spread = getattr(model, "predict_proba", None) or model.predict_interval
    return np.column_stack([spread(x), model.familiarity(x), model.explain(x).contributions])


def one_by_one(model, x, y):
    for row in range(len(y)):
        model.partial_fit(x[row : row + 1], y[row : row + 1])
    return model


@settings(max_examples=20)
@given(st.lists(st.integers(0, 5), min_size=4, max_size=12), st.integers(1, 3), st.integers(1, 4))
def test_a_growing_factor_equals_refitting_without_each_group_of_copies(
    monkeypatch, rows, start, step
):
    monkeypatch.setattr(newton, "_ROWS_PER_STRIP", 3)
    learner = newton.build_ridge_learner([HeadSpec(), HeadSpec(kernel="laplace")], 0.1, Shape(3, 2))
    learner.requires_grad_(False).start.set_linear_part(randn(2), randn(3, 2))
    learner.add_anchors(randn(2, 3), randn(2, 2), 0.5)
    group = torch.tensor(pd.factorize(np.array(rows))[0])
    context, factor = Context(randn(6, 3)[group], randn(len(rows), 2)), None
    for n in [*range(start, len(rows), step), len(rows)]:
        learner.start.set_linear_part(randn(2))
        state, held_out, factor = newton.condition(
            learner, context.take(slice(n)), group[:n], factor
        )
    assert_equal(state.coefficients, learner.condition(context).coefficients, 1e-8)
    refits = [learner(context.take(group != g), context.x[group == g][:1]) for g in group.unique()]
    assert_equal(held_out, torch.cat(refits), 1e-6)


def test_the_default_stays_kernel_ridge_regression_as_rows_arrive():
    x, _ = noisy_classes(6, 0, nuisance=1)
    y, recipe = x[:, 0] + x[:, 1] ** 2, Default(embeddings={"decays": [(0.05, 0)]})
    model = one_by_one(InContextRegressor(recipe).fit(x[:20], y[:20]), x[20:40], y[20:40])
    peer = KernelRidge(0.05, kernel="rbf", gamma=0.75).fit(x[:40], y[:40] - y[:40].mean())
    assert_equal(model.predict(x[40:]), peer.predict(x[40:]) + y[:40].mean(), 1e-8)


@pytest.mark.parametrize("adapts", [False, True])
def test_with_the_same_settings_it_equals_a_fresh_fit(adapts):
    """Copies, a conflict and a new class included."""
    recipe = Default(embeddings={"name_trusts": [(1, 0)], "opening_weights": [(0.3, 0)]})
    texts = [*TEXTS.text, TEXTS.text[0], TEXTS.text[16], "It is wrong", "It is wrong"]
    labels = [*TEXTS.label, TEXTS.label[0], TEXTS.label[16], "returns", "billing"]
    pool = NEW * adapts
    grown = InContextClassifier(recipe).fit(texts[:12], labels[:12], pool)
    with pytest.warns(NearshotNotice, match="rows 22 and 23"):
        one_by_one(grown, texts[12:22], labels[12:22]).partial_fit(texts[22:], labels[22:])
    fresh = InContextClassifier(recipe).fit(texts, labels, pool)
    assert grown.classes_.tolist() == sorted(set(labels))
    assert_equal(answers(grown, NEW), answers(fresh, NEW), 1e-7)


@pytest.mark.parametrize("learner", ["auto", "nearest"])
@pytest.mark.parametrize(
    ("kind", "y"), [(InContextClassifier, LABELS), (InContextRegressor, AMOUNTS)]
)
def test_batches_do_not_matter_and_nothing_is_searched(kind, y, learner, monkeypatch):
    single = kind(learner).fit(X[:40], y[:40])
    batch = pickle.loads(pickle.dumps(single))
    monkeypatch.setattr(columns, "determine_relevance", None)
    one_by_one(single, X[40:50], y[40:50])
    batch.partial_fit(X.iloc[40:50, ::-1], y[40:50])
    assert_equal(answers(single, QUERIES[:30]), answers(batch, QUERIES[:30]), 1e-7)
    found = single.explain(QUERIES)
    assert found.contributions.shape == (600, 50)
    assert_equal(found.base + found.contributions.sum(axis=1), found.score, 1e-8)


def test_accuracy_confidence_and_intervals_stay_true():
    model = InContextClassifier().fit(X[:60], LABELS[:60]).partial_fit(X[60:], LABELS[60:])
    accuracy = model.score(QUERIES, TRUE_LABELS)
    assert accuracy > InContextClassifier().fit(X, LABELS).score(QUERIES, TRUE_LABELS) - 0.015
    assert model.predict_proba(QUERIES).max(axis=1).mean() == pytest.approx(accuracy, abs=0.04)

    # Far noisier rows must widen the intervals, though no setting moves.
    noise = np.random.default_rng(0).normal(0, 2, 700)
    model = InContextRegressor().fit(X[:60], AMOUNTS[:60])
    lower, upper = model.partial_fit(X[60:], AMOUNTS[60:] + noise[:100]).predict_interval(QUERIES).T
    assert (
        np.mean((lower <= TRUE_AMOUNTS + noise[100:]) & (TRUE_AMOUNTS + noise[100:] <= upper)) > 0.8
    )


def test_only_new_texts_and_names_are_encoded(monkeypatch):
    model = InContextClassifier().fit(TEXTS.text[:15], TEXTS.label[:15])
    seen = spy_on_encoder(monkeypatch)
    one_by_one(model, TEXTS.text[14:17].tolist(), TEXTS.label[14:17].tolist())
    model.add_examples(TEXTS.text[17:], TEXTS.label[17:])
    assert seen == [TEXTS.text[15], "returns", *TEXTS.text[16:]]
    fresh = InContextClassifier().fit(
        [*TEXTS.text, TEXTS.text[14]], [*TEXTS.label, TEXTS.label[14]]
    )
    assert_equal(model.predict_proba(NEW), fresh.predict_proba(NEW), 1e-9)


def test_an_unfitted_model_may_be_told_classes_that_have_no_example_yet():
    x, y = noisy_classes(3, 0, nuisance=0.5)
    model = InContextClassifier().partial_fit(x[:10], y[:10], classes=[0, 1, 2])
    assert model.predict_proba(x).shape == (30, 3)
    assert set(model.predict(x)) == {0}
    with pytest.warns(NearshotNotice, match="tuned on 10 examples, and there are now 30"):
        assert model.partial_fit(x[10:], y[10:]).score(x, y) == 1


def test_a_context_may_grow_into_landmarks():
    x, y = noisy_classes(12, 0, nuisance=0.5)
    recipe = Default(most_exact=40, landmarks=40, familiarity={"most_held_out": 40})
    model = InContextClassifier(recipe).fit(x[:30], y[:30])
    for start in range(30, 120, 5):
        model.partial_fit(x[start : start + 5], y[start : start + 5])
    assert model.score(x, y) > 0.95


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (X[:1].assign(size="1O"), ["low"], "holds '1O'"),
        (X[:1].drop(columns="size"), ["low"], "no column 'size'"),
        (X[:1], [1], "all text or all whole numbers"),
        (X[:1], [None], "empty or NaN"),
    ],
)
def test_a_refused_row_leaves_the_model_as_it_was(x, y, message):
    model = InContextClassifier("nearest").fit(X, LABELS)
    before = answers(model, QUERIES[:9])
    with pytest.raises(NearshotError, match=message):
        model.partial_fit(x, y)
    assert_equal(answers(model, QUERIES[:9]), before, 0)


@pytest.mark.parametrize(
    ("name", "queries", "label"),
    [
        ("table", "rows.csv", "new"),
        ("number", "rows.csv", 40.0),
        ("nearest", "rows.csv", "new"),
        ("landmarks", "rows.csv", "new"),
        ("vectors", "vectors.csv", 7),
        ("text", "new-texts.csv", "weather"),
        ("adapted", "new-texts.csv", "weather"),
        ("grouped", "clinics.csv", 140.0),
        ("grouped-classes", "clinics.csv", True),
        ("new-classes", "vectors.csv", 7),
    ],
)
def test_a_released_model_learns_a_row_and_is_saved_whole(name, queries, label):
    model, x = load(KINDS / f"{name}.nearshot"), pd.read_csv(KINDS / queries)
    found = model.partial_fit(x[-1:], [label]).explain(
        x[-1:], label if isinstance(model, InContextClassifier) else None
    )
    assert found.contributions[0, -1] > 0
    assert_equal(found.base + found.contributions.sum(axis=1), found.score, 1e-8)
    model.save("one.nearshot")
    (loaded := load("one.nearshot")).save("two.nearshot")
    assert Path("one.nearshot").read_bytes() == Path("two.nearshot").read_bytes()
    assert_equal(answers(loaded, x), answers(model, x), 1e-12)
    assert_equal(*(answers(one.partial_fit(x[:1], [label]), x) for one in (loaded, model)), 1e-7)


def test_a_migrated_model_keeps_its_trust_in_class_names():
    model = load(KINDS / "text.nearshot").partial_fit(TEXTS.text[:1], ["weather"])
    assert model.predict(["Will it rain tomorrow?"]).tolist() == ["weather"]
    assert (model._model.tuning.trust.names, len(model._model.featurizer.encoders)) == (1, 1)


def test_float32_examples_keep_their_precision():
    x, y = noisy_classes(3, 0, nuisance=0.5)
    model = (
        InContextClassifier().fit(x[::2].astype(np.float32), y[::2]).partial_fit(x[1::2], y[1::2])
    )
    model.save("model.nearshot")
    assert model.predict_proba(x).dtype == np.float32
    assert_equal(load("model.nearshot").predict_proba(x), model.predict_proba(x), 0)


@pytest.mark.parametrize("learner", ["auto", "nearest"])
def test_a_stream_may_start_from_one_row(learner):
    model = InContextClassifier(learner).partial_fit(
        X[:1], LABELS[:1], classes=["high", "low", "rare"]
    )
    assert one_by_one(model, X[1:60], LABELS[1:60]).score(QUERIES, TRUE_LABELS) > 0.75
    assert model.add_examples(X[60:], LABELS[60:]).classes_.tolist() == ["high", "low", "rare"]


def test_a_new_category_gets_notice():
    model = InContextClassifier("nearest").fit(X, LABELS)
    with warnings.catch_warnings(action="error"):
        model.partial_fit(QUERIES[:9], TRUE_LABELS[:9])
    with pytest.warns(NearshotNotice, match="New categories in 'colour' are not told apart"):
        model.partial_fit(QUERIES[9:11].assign(colour=["red", "mauve"]), TRUE_LABELS[9:11])
