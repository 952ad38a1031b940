from functools import partial

import numpy as np
import pytest
import torch
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression, Ridge

from nearshot import InContextClassifier, InContextRegressor, NearshotNotice, load
from nearshot.core.episodes import Context
from nearshot.core.specs import Shape
from nearshot.learners import landmarks, newton
from nearshot.learners.heads import HeadSpec
from nearshot.learners.newton import build_ridge_learner
from nearshot.model.recipes.catalogue import RECIPES
from nearshot.model.recipes.default import Default

from support import MESSAGES, NEW_LABELS, NEW_MESSAGES, assert_equal, mixed_table, randn


@pytest.fixture
def _small_is_large(monkeypatch):
    monkeypatch.setitem(RECIPES, "auto", partial(Default, most_exact=150))
    monkeypatch.setattr(landmarks, "_ROWS_PER_STRIP", 64)


@pytest.fixture
def learner():
    exact = build_ridge_learner([HeadSpec(scale=0.7)], 0.3, Shape(4, 2), start="zero")
    return landmarks.LandmarkDescent.from_exact(exact, 15).requires_grad_(False)


@pytest.mark.usefixtures("_small_is_large")
def test_it_is_ridge_regression_on_nystrom_features(learner):
    x, y, queries = randn(200, 4), randn(200, 2), randn(9, 4)
    features = Nystroem(gamma=0.7, n_components=15).fit(x[:15])
    peer = Ridge(0.3, fit_intercept=False).fit(features.transform(x), y)
    assert_equal(learner(Context(x, y), queries), peer.predict(features.transform(queries)), 1e-8)


def test_leaving_one_out_equals_a_refit(learner):
    context = Context(randn(40, 4), randn(40, 2))
    found = learner.leave_one_out(learner.condition(context), torch.arange(40), 40)
    assert_equal(found[-1:], learner(context.take(slice(-1)), context.x[-1:]), 1e-8)


def test_leaving_out_exact_copies_equals_a_refit_without_them(learner):
    x, y = randn(40, 4), randn(40, 2)
    x[-3:] = x[-1]
    group = torch.arange(40).clamp_max(37)
    found = learner.leave_one_out(learner.condition(Context(x, y)), group, 38)
    assert_equal(found[-1:], learner(Context(x[:-3], y[:-3]), x[-1:]), 1e-8)


def test_near_copies_are_held_out_as_by_the_exact_solver_when_every_row_is_a_landmark():
    exact = build_ridge_learner([HeadSpec(kernel="laplace")], 1e-3, Shape(4, 2))
    x, y = randn(30, 4), randn(30, 2)
    x[-1] = x[0] + 0.05
    context, group = Context(x, y), torch.arange(30) % 29
    with torch.no_grad():
        _, expected, _ = newton.condition(exact, context, group)
        routed = landmarks.LandmarkDescent.from_exact(exact, 30)
        assert_equal(
            routed.leave_one_out(routed.condition(context), group, 20), expected[:20], 1e-5
        )


def test_the_blockwise_gram_matrix_is_the_plain_one():
    rows = randn(7, 1101)
    landmarks.add_gram(total := torch.ones(1101, 1101).double(), rows)
    assert torch.allclose(total, 1 + rows.mT @ rows)


@pytest.mark.usefixtures("_small_is_large")
@pytest.mark.parametrize(("kind", "target"), [(InContextClassifier, 1), (InContextRegressor, 2)])
def test_a_large_table_is_announced_and_keeps_every_promise(kind, target):
    table = mixed_table(500)
    X, y = table[0], table[target]
    with pytest.warns(NearshotNotice, match="landmark"):
        model = kind().fit(X[:400], y[:400])
    assert model.score(X[400:], y[400:]) > 0.9
    told = model.explain(X[400:])
    assert told.contributions.shape == (100, 400)
    assert_equal(told.base + told.contributions.sum(axis=1), told.score, 1e-6)

    order = np.random.default_rng(0).permutation(400)
    assert_equal(kind().fit(X.iloc[order], y[order]).explain(X[400:]).score, told.score, 1e-6)
    model.save("model.nearshot")
    assert_equal(load("model.nearshot").explain(X[400:]).contributions, told.contributions, 0)


def test_many_texts_keep_their_class_names(nearshot, monkeypatch):
    monkeypatch.setitem(RECIPES, "auto", partial(Default, most_exact=12))
    result = nearshot("predict", MESSAGES, NEW_MESSAGES, "--target", "label", "--explain", 1)
    assert "landmark" in result.err
    assert [row["prediction"] for row in result.rows[:4]] == NEW_LABELS


def test_many_noisy_embeddings_are_not_overfitted():
    rng = np.random.default_rng(0)
    y = rng.integers(4, size=5000)
    x = rng.normal(size=(5000, 64)) + rng.normal(size=(4, 64))[y] / 6
    x /= np.linalg.norm(x, axis=1, keepdims=True)
    ours, best = (
        model.fit(x[:800], y[:800]).score(x[800:], y[800:])
        for model in (InContextClassifier(), LogisticRegression())
    )
    assert ours > best - 0.015
