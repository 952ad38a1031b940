"""Numbers that float32 cannot hold, beside float32 features. The float64 fit is the reference."""

import numpy as np
import polars as pl
import pytest

from nearshot import InContextRegressor, NearshotNotice, load, pretrain
from nearshot.pretraining.across_groups import GroupPretrainer

from support import assert_equal, noisy_classes

RNG = np.random.default_rng(0)
X = RNG.uniform(-1.7, 1.7, (120, 3)).astype(np.float32)
Y = np.exp(X[:, 0] + 0.2 * RNG.normal(size=120))
QUERIES = X[110:]
ROUNDING = 0.02
"""Of Y's units. Features are scaled in their own precision, and tuning magnifies the difference."""


def answers(model, queries, unit, offset=0.0):
    """Return all that a model says of the queries, in the units of Y."""
    explained = model.explain(queries)
    numbers = [
        model.predict(queries),
        *model.predict_interval(queries).T,
        explained.base + explained.contributions.sum(axis=1),
        [reasons.base + reasons.weights.sum() for reasons in model.reasons(queries)],
    ]
    return (np.array(numbers, dtype=float) - offset) / unit


@pytest.mark.parametrize(("unit", "offset"), [(1e40, 0), (1e-46, 0), (1, 1.7e9)])
@pytest.mark.parametrize(
    "settings", [{"link": "identity"}, {"link": "log"}, {"learner": "nearest"}], ids=str
)
def test_float32_features_give_the_float64_answers(settings, unit, offset):
    y = Y[:30] * unit + offset
    model = InContextRegressor(**settings).fit(X[:30], y)
    reference = InContextRegressor(**settings).fit(X[:30].astype(float), y)
    found = answers(model, QUERIES, unit, offset)
    assert_equal(found, answers(reference, QUERIES.astype(float), unit, offset), ROUNDING)
    model.save("saved.nearshot")
    assert_equal(answers(load("saved.nearshot"), QUERIES, unit, offset), found, 1e-5)


@pytest.mark.parametrize("learner", ["auto", "nearest"])
def test_partial_fit_leaves_float32_only_when_it_must(learner):
    model = InContextRegressor(learner).fit(X[:30], Y[:30])
    assert model.partial_fit(X[30:31], Y[30:31]).predict(QUERIES).dtype == np.float32
    reference = InContextRegressor(learner).fit(X[:30].astype(float), Y[:30])
    reference.partial_fit(X[30:31], Y[30:31])
    for one in (model, reference):
        one.partial_fit(X[31:35], Y[31:35] * 1e40)
    assert_equal(model.predict(X[25:40]) / 1e40, reference.predict(X[25:40]) / 1e40, ROUNDING)
    model.save("saved.nearshot")
    assert_equal(load("saved.nearshot").predict(X) / 1e40, model.predict(X) / 1e40)


def test_a_pretrained_learner_keeps_its_units_whatever_a_group_holds(monkeypatch):
    plan = GroupPretrainer.plan_settings
    monkeypatch.setattr(
        GroupPretrainer, "plan_settings", lambda *given: plan(*given) | {"steps": 8}
    )
    learner = pretrain(X, (Y - 1) * 1e40, np.arange(120) % 8)
    for y in ((Y[:5] - 1) * 1e40, np.arange(5.0)):
        model = InContextRegressor(learner).fit(X[:5], y)
        reference = InContextRegressor(learner).fit(X[:5].astype(float), y)
        assert_equal(answers(model, QUERIES, 1e40), answers(reference, QUERIES, 1e40), 1e-4)


def test_groups_of_either_precision_share_one_output(nearshot):
    sizes = np.where(np.arange(60) % 2, 1e40, 1)
    frame = pl.DataFrame(X[:60]).with_columns(big=sizes > 1, y=Y[:60] * sizes)
    frame[:50].write_parquet("examples.parquet")
    frame[50:].drop("y").write_parquet("queries.parquet")
    files = ["examples.parquet", "queries.parquet"]
    rows = nearshot("predict", *files, "--target", "y", "--group", "big", "--explain", 1).rows
    found = np.array([float(row["prediction"]) for row in rows]) / sizes[50:]
    assert np.abs(np.log(found / Y[50:60])).max() < 1


@pytest.mark.parametrize("size", [1e20, 1e38, 1e-25])
@pytest.mark.parametrize("learner", ["auto", "nearest"])
def test_the_size_of_unscaled_features_does_not_matter(learner, size):
    x = X * np.float32(size)
    model = InContextRegressor(learner, encoder="none").fit(x[:30], Y[:30])
    reference = InContextRegressor(learner, encoder="none").fit(X[:30], Y[:30])
    assert_equal(model.predict(x[110:]), reference.predict(QUERIES), ROUNDING)
    model.save("saved.nearshot")
    assert_equal(load("saved.nearshot").predict(x), model.predict(x), 1e-5)


def test_float32_cells_are_scaled_without_overflow():
    x = (np.where(Y > 3, 3, -3)[:, None] + X / 10) * 1e38
    model = InContextRegressor().fit(x[:60], Y[:60])
    assert_equal(model.predict(x.astype(np.float32)), model.predict(x), 1e-4)


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_a_target_too_extreme_for_float64_gets_notice(unit):
    with pytest.warns(NearshotNotice, match="Give it in other units"):
        InContextRegressor("nearest").fit(X[:30], Y[:30] * unit)


def test_a_long_query_among_unit_vectors_gets_notice():
    x, y = noisy_classes(3, 0, nuisance=0.5)
    model = InContextRegressor().fit(x.astype(np.float32), y - 1.0)
    with pytest.warns(NearshotNotice, match="length 1, but not so in 2 rows"):
        model.predict(x[:3] * [[1], [100], [1e30]])
