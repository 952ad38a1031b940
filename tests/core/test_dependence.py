"""The test of dependence, against the statistic's definition and against chance."""

from itertools import permutations

import numpy as np
import pytest
import torch

from nearshot.core.dependence import centre_distances, independence_p_value


def p_value(x, y):
    x, y = (torch.tensor(values).reshape(len(values), -1) for values in (x, y))
    return independence_p_value(centre_distances(x), centre_distances(y))


def test_the_statistic_is_the_mean_over_all_sets_of_four_distinct_rows():
    x, y = torch.tensor(np.random.default_rng(0).normal(size=(2, 7, 3)))
    a, b = torch.cdist(x, x), torch.cdist(y, y)
    terms = [
        a[i, j] * (b[i, j] + b[k, m] - 2 * b[i, k]) for i, j, k, m in permutations(range(7), 4)
    ]
    statistic = (centre_distances(x) * centre_distances(y)).sum() / (7 * 4)
    assert statistic.item() == pytest.approx(np.mean(terms))


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: rng.normal(size=40),
        lambda rng: np.eye(12)[rng.integers(12, size=40)],
        lambda rng: rng.normal(size=(40, 300)),
    ],
    ids=["number", "category", "embedding"],
)
def test_independent_columns_are_found_dependent_about_as_often_as_stated(draw):
    rng = np.random.default_rng(0)
    found = [p_value(draw(rng), np.eye(4)[rng.integers(4, size=40)]) < 0.05 for _ in range(600)]
    assert 0.02 < np.mean(found) < 0.08


def test_a_dependence_with_no_correlation_is_found():
    x = np.linspace(-1, 1, 60)
    assert p_value(x, x**2) < 0.01


def test_a_category_for_each_row_shows_nothing():
    assert p_value(np.eye(30), np.arange(30.0)) == 1
