"""Screening, the sparse prior, and the metric that pretraining and older models use."""

import numpy as np
import pytest
import torch
from scipy import stats
from sklearn.tree import DecisionTreeRegressor

from nearshot import InContextClassifier
from nearshot.core.episodes import Context
from nearshot.core.specs import Shape
from nearshot.learners import ard, newton
from nearshot.learners.heads import HeadSpec
from nearshot.learners.screening import split_gains
from nearshot.model.recipes.default import Default

from support import assert_equal, randn


def test_a_gain_is_a_decision_stump_s():
    x, y = (3 * randn(40, 4)).round(), randn(40, 3)
    x[:, 3] = 1
    stumps = [
        DecisionTreeRegressor(max_depth=1).fit(x[:, [j]], y).predict(x[:, [j]]) for j in range(4)
    ]
    expected = [40 * stump.var(axis=0).mean() for stump in stumps]
    assert_equal(split_gains(Context(x, y)), expected)


def with_metric(kernel="laplace"):
    """Build a ridge learner whose first head has random column scales and a random metric."""
    head = HeadSpec(kernel=kernel, scale=0.3, columns=(0, 1, 1), metric="learned")
    learner = newton.build_ridge_learner([head, HeadSpec(span=(1, 3))], 0.2, Shape(3, 2))
    learner.heads[0].log_column_scales.data = randn(2) / 3
    learner.heads[0].metric.correction.data = randn(3, 3)
    return learner


def test_the_slopes_of_column_scales_and_a_sparse_prior_are_right():
    head = HeadSpec(kernel="laplace", scale=0.3, columns=(0, 1, 1))
    learner = newton.build_ridge_learner([head, HeadSpec(span=(1, 3))], 0.2, Shape(3, 2))
    learner.heads[0].log_column_scales.data = randn(2) / 3
    x, y = randn(20, 3), randn(20, 2)
    x[1] = x[0]
    with torch.no_grad():
        ours = ard.RelevanceObjective(learner, Context(x, y), ard.RelevanceSearch(sparse=True))
        found = ours.data_gradient(ours.initial_point, 0)
    system = learner.attention_matrix(x, learner.compute_keys(x))
    inverse = torch.linalg.inv(system + learner.decay * torch.eye(20).double())
    value = ((y * (inverse @ y)).sum() / 2 - inverse.logdet()) / 2
    expected = torch.cat([part.flatten() for part in torch.autograd.grad(value, ours.parameters)])
    assert_equal(found, expected, 1e-8)

    below, above = stats.cauchy(scale=0.5).logpdf([2 - 1e-5, 2 + 1e-5])
    assert_equal(
        ours.prior_gradient(ours.initial_point + 2)[[0, 3]], [0.5, (below - above) / 2e-5], 1e-6
    )


@pytest.mark.parametrize("kernel", ["laplace", "rbf", "linear", "exponential"])
@torch.no_grad()
def test_credits_pass_through_a_metric_exactly(kernel):
    learner, usual, direction = with_metric(kernel), randn(1, 3), randn(5, 2)
    learner.heads[0].metric.whiten(randn(9, 3), randn(9, 3), 0.1)
    state, x = learner.condition(Context(randn(20, 3), randn(20, 2))), randn(5, 3)
    x[:, 0] = usual[0, 0]
    credits = learner.attribute_to_features(state, x, usual, direction, 3)
    moved = learner.predict(state, x) - learner.predict(state, usual)
    assert_equal(credits.sum(dim=1), (moved * direction).sum(dim=1), 1e-8)
    assert not credits[:, 0].any()


def test_a_rule_in_two_of_sixty_columns_is_found():
    x = np.random.default_rng(0).uniform(size=(750, 60))
    y = (x[:, 0] > 0.5) + 2 * (x[:, 1] > 0.3)
    assert InContextClassifier().fit(x[:150], y[:150]).score(x[150:], y[150:]) > 0.94


@pytest.mark.parametrize("seed", range(3))
def test_names_and_the_order_of_columns_do_not_matter_where_rows_repeat(seed):
    rng = np.random.default_rng(seed)
    x, y = rng.integers(0, 2, (60, 5)), rng.integers(0, 3, 60)
    chances = InContextClassifier().fit(x, y).predict_proba(x)
    other = InContextClassifier().fit(x[:, ::-1], -y).predict_proba(x[:, ::-1])
    assert_equal(other[:, ::-1], chances, 1e-7)


def test_screened_noise_earns_confidence_only_if_its_optimism_is_ignored():
    x, y = np.random.default_rng(0).normal(size=(240, 600)), np.arange(40) % 2
    ours, naive = (
        InContextClassifier(recipe).fit(x[:40], y).predict_proba(x[40:]).max(axis=1).mean()
        for recipe in (Default(), Default(rows_without_optimism=0))
    )
    assert ours < 0.62 < 0.66 < naive
