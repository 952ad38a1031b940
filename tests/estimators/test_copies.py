"""Copies and near-copies among the examples."""

import json

import numpy as np
import pandas as pd
import pytest

from nearshot import InContextRegressor


def noisy(n, seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, 4))
    return x, x[:, 0] + rng.normal(size=n)


def repeated(x, y, times, noise):
    x = np.tile(x, (times, 1))
    return x + np.random.default_rng(0).normal(0, noise, x.shape), np.tile(y, times)


def coverage(model):
    x, y = noisy(1000, 1)
    lower, upper = model.predict_interval(x, 0.9).T
    return np.mean((lower <= y) & (y <= upper))


@pytest.mark.parametrize("noise", [0, 0.001, 0.05])
@pytest.mark.parametrize("times", [2, 5, 12])
def test_intervals_still_cover(times, noise):
    assert coverage(InContextRegressor().fit(*repeated(*noisy(50, 0), times, noise))) > 0.8


def test_near_copies_may_come_later():
    x, y = repeated(*noisy(50, 0), 4, 0.01)
    assert coverage(InContextRegressor().fit(x[:50], y[:50]).partial_fit(x[50:], y[50:])) > 0.8


def test_evaluation_is_not_fooled(nearshot):
    x, y = repeated(noisy(50, 0)[0], noisy(50, 1)[1] > 0, 5, 0.01)
    pd.DataFrame(x, columns=list("abcd")).assign(y=y).to_csv("rows.csv", index=False)
    found = json.loads(nearshot("evaluate", "rows.csv", "--target", "y", "--json").out)
    assert found["scores"]["nearshot"]["accuracy"]["value"] < 0.7
    assert "no better than guessing, as far as 50 rows can show" in found["verdict"]
    accuracy = found["scores"]["nearshot"]["accuracy"]
    assert accuracy["high"] - accuracy["low"] > 0.25  # 1.96 standard errors each way, of 50 rows.


def test_rows_that_repeat_by_nature_are_separate_examples():
    rng = np.random.default_rng(0)
    x, effects = rng.integers(6, size=(300, 1)), np.array([0, 9, 2, 7, 1, 8])
    model = InContextRegressor().fit(x, effects[x[:, 0]] + rng.normal(size=300))
    assert np.ptp(model.predict_interval(x, 0.9), axis=1).mean() == pytest.approx(3.3, abs=0.6)
