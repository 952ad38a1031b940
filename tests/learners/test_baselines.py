"""The baseline learners equal scikit-learn's estimators, or their closed forms."""

import pytest
import torch
from sklearn import kernel_ridge, linear_model, neighbors

from nearshot.core.episodes import Context
from nearshot.core.specs import Shape
from nearshot.research.learners import LEARNERS

from support import assert_equal, class_context, randn


def outputs(name, context, queries, **settings):
    kind = LEARNERS[name]
    return kind(kind.Spec(**settings), Shape(4, context.y.shape[-1]))(context, queries)


@pytest.mark.parametrize("n", [3, 15])
@pytest.mark.parametrize(
    ("name", "settings", "peer"),
    [
        ("knn", {"k": 2}, lambda n: neighbors.KNeighborsRegressor(2)),
        (
            "kernel-smoother",
            {"bandwidth": 2},
            lambda n: neighbors.KNeighborsRegressor(
                n, weights=lambda d: torch.tensor(-(d**2) / 8).exp().numpy()
            ),
        ),
        ("ridge", {"alpha": 0.7}, lambda n: linear_model.Ridge(0.7, fit_intercept=False)),
        ("ridge", {}, lambda n: linear_model.LinearRegression(fit_intercept=False)),
        (
            "lasso",
            {"alpha": 0.1},
            lambda n: linear_model.Lasso(0.1, fit_intercept=False, tol=1e-12),
        ),
        (
            "kernel-ridge",
            {"bandwidth": 2, "alpha": 0.3},
            lambda n: kernel_ridge.KernelRidge(0.3, kernel="rbf", gamma=1 / 8),
        ),
    ],
)
def test_regressors_equal_scikit_learn(name, settings, peer, n):
    context, queries = Context(randn(n, 4), randn(n, 2)), randn(6, 4)
    expected = peer(n).fit(context.x.numpy(), context.y.numpy()).predict(queries.numpy())
    assert_equal(outputs(name, context, queries, **settings), expected, 1e-6)


def test_gradient_descent_equals_its_closed_form():
    x, y, queries = randn(15, 4), randn(15, 1), randn(6, 4)
    left = torch.linalg.matrix_power(torch.eye(4) - 0.3 * x.T @ x / 15, 5)
    expected = queries @ (torch.eye(4) - left) @ torch.linalg.lstsq(x, y).solution
    assert_equal(
        outputs("gradient-descent", Context(x, y), queries, steps=5, learning_rate=0.3), expected
    )


@pytest.mark.parametrize("classes", [2, 3])
def test_logistic_regression_equals_scikit_learn(classes):
    context, queries = class_context(30, 4, classes), randn(6, 4)
    peer = linear_model.LogisticRegression(C=5, fit_intercept=False, tol=1e-12).fit(
        context.x, context.y.argmax(-1)
    )
    expected = peer.predict_proba(queries.numpy()) - 1 / classes
    if classes == 2:
        context, expected = Context(context.x, 2 * context.y[:, 1:]), 2 * expected[:, 1:]
    assert_equal(outputs("logistic-regression", context, queries, alpha=0.2), expected, 1e-6)


def test_linear_attention_at_the_construction_is_a_gradient_step():
    kind = LEARNERS["linear-attention"]
    learner = kind(kind.Spec(layers=3), Shape(4, 1))
    learner.query_key.data[:] = torch.tensor([0.25] * 4 + [0]).diag()
    learner.value.data[:] = torch.tensor([0.0] * 4 + [-1]).diag()
    context, queries = Context(randn(15, 4), randn(15, 1)), randn(6, 4)
    assert_equal(
        learner(context, queries),
        outputs("gradient-descent", context, queries, steps=3, learning_rate=0.25),
    )
    assert_equal(learner.effective_weights, torch.eye(4) / 4)
