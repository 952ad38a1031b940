"""Amounts and counts: the link, the floor at zero, the totals and the intervals."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from nearshot import InContextRegressor, NearshotError, NearshotNotice, load
from nearshot.calibration.links import LINK_POWERS, Link
from nearshot.targets.classes import ClassCoder
from nearshot.targets.coder import CodingOptions
from nearshot.targets.numbers import NumberCoder

from support import assert_equal


def drawn(kind, n=2200, seed=0):
    rng = np.random.default_rng(seed)
    x, noise = rng.uniform(-1.7, 1.7, (n, 3)), rng.normal(size=n)
    return x, {
        "price": np.exp(5 + x[:, 0] + x[:, 1] / 2 + 0.4 * noise),
        "count": rng.poisson((2 + x[:, 0]) ** 2) * 1.0,
        "height": 20 + 8 * x[:, 0] + noise,
        "change": x[:, 0] + noise * np.exp(x[:, 0] / 2) / 3,
    }[kind]


@pytest.fixture(scope="module")
def prices():
    x, y = drawn("price")
    return InContextRegressor().fit(x[:200], y[:200]), x[200:], y[200:]


@pytest.mark.parametrize(
    ("kind", "link"),
    [("price", "log"), ("count", "sqrt"), ("height", "identity"), ("change", "identity")],
)
def test_the_link_is_found_and_intervals_hold_in_each_quarter(kind, link):
    x, y = drawn(kind)
    model = InContextRegressor().fit(x[:200], y[:200])
    predicted, (lower, upper) = model.predict(x[200:]), model.predict_interval(x[200:]).T
    truth = y[200:]
    assert model.link_ == link
    assert (lower.min() >= 0) == (kind != "change")
    assert ((lower <= predicted) & (predicted <= upper)).all()
    for quarter in np.split(predicted.argsort(), 4):
        assert 0.82 < ((lower <= truth) & (truth <= upper))[quarter].mean() < 0.99


@pytest.mark.parametrize(("kind", "link"), [("price", "log"), ("count", "sqrt")])
def test_totals_are_unbiased_where_the_plain_inverse_falls_short(kind, link):
    ratios = []
    for seed in range(8):
        x, y = drawn(kind, seed=seed)
        x = x[:, 1:]  # Without its main cause, the number is very noisy.
        ratios.append(
            InContextRegressor(link=link).fit(x[:200], y[:200]).predict(x).sum() / y.sum()
        )
    codes = (inverse := Link.fit(link, torch.tensor(y)))(torch.tensor(y))
    assert inverse.inverse(codes.mean()) < 0.85 * y.mean()
    assert np.mean(ratios) == pytest.approx(1, abs=0.05)


def test_a_link_beats_a_plain_scale_which_alone_can_go_below_zero(prices):
    model, queries, truth = prices
    plain = InContextRegressor(link="identity").fit(*(part[:200] for part in drawn("price")))
    errors = [np.abs(one.predict(queries) - truth).mean() for one in (model, plain)]
    assert errors[0] < errors[1]
    assert plain.predict_interval(queries).min() < 0 < model.predict_interval(queries).min()


def test_a_falling_line_stops_at_zero_unless_the_floor_is_lifted():
    x = np.arange(1.0, 31)[:, None]
    floored, free = (InContextRegressor(link=one).fit(x, x[:, 0]) for one in ("auto", "identity"))
    assert free.predict([[-8]]) < -2
    assert floored.predict([[-8]]) == floored.predict_interval([[-8]])[0, 0] == 0


def test_contributions_and_reasons_add_up_to_the_number(prices):
    model, queries, _ = prices
    queries = np.r_[queries[:20], [[50, 50, 0], [-50, -50, 0]]]
    found, each = model.explain(queries), model.reasons(queries)
    assert_equal(found.base + found.contributions.sum(axis=1), model.predict(queries), 1e-7)
    assert_equal([one.score for one in each], found.score)
    # Nothing is left over for the bases to hide: each is the same usual row's number.
    assert_equal(found.base, found.base[0], 1e-7)
    assert_equal([one.base for one in each], each[0].base, 1e-7)


def test_units_do_not_matter_and_a_far_row_stays_in_proportion(prices):
    model, queries, _ = prices
    x, y = (part[:200] for part in drawn("price"))
    in_millions = InContextRegressor().fit(x[::-1], y[::-1] / 1e6)
    assert_equal(in_millions.predict(queries[:9]) * 1e6, model.predict(queries[:9]), 1e-6)
    assert model.predict([[1e6, 1e6, 0]]) < 5 * y.max()


def test_a_saved_model_keeps_its_link_and_takes_values_that_it_cannot_code(prices):
    model, queries, truth = prices
    model.save("prices.nearshot")
    again = load("prices.nearshot")
    assert np.array_equal(again.predict_interval(queries), model.predict_interval(queries))
    assert again.partial_fit(queries[:1], [truth.max() * 2]).link_ == "log"
    assert np.isfinite(again.partial_fit(queries[1:2], [0]).predict_interval(queries)).all()
    assert again.partial_fit(queries[2:3], [-500]).link_ == "identity"
    assert again.predict_interval(queries).min() < 0


def test_larger_values_that_are_added_are_coded_as_a_fresh_fit_codes_them():
    x, y = drawn("price", 400)
    order = y[:200].argsort()
    model = InContextRegressor(link="log").fit(x[order[:100]], y[order[:100]])
    model.partial_fit(x[order[100:]], y[order[100:]])
    fresh = InContextRegressor(link="log").fit(x[:200], y[:200])
    assert np.median(np.abs(model.predict(x[200:]) / fresh.predict(x[200:]) - 1)) < 0.1


def test_no_group_has_a_floor_if_any_goes_below_zero(nearshot):
    rows = "".join(f"a,{n},{n + 0.5}\nb,{n},{n - 10.5}\n" for n in range(20))
    Path("rows.csv").write_text("g,x,y\n" + rows + "a,-8,\n")
    found = nearshot("predict", "rows.csv", "--target", "y", "--group", "g")
    assert float(found.rows[-1]["prediction"]) < -1
    assert "below zero" not in found.err


@pytest.mark.parametrize("link", ["auto", "sqrt", "log"])
@pytest.mark.parametrize("y", [[0] * 20, [7] * 20, [0] * 19 + [3], [0, 1] * 10, [1] * 19 + [1e15]])
def test_odd_amounts_give_finite_answers_in_range(y, link):
    x = drawn("price", 30)[0]
    model = InContextRegressor(link=link).fit(x[:20], y)
    answers = np.c_[model.predict(x), model.predict_interval(x)]
    assert np.isfinite(answers).all()
    assert answers.min() >= 0
    if len(set(y)) == 1:
        assert_equal(answers, y[0], 1e-6)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"link": "log"}, "from zero up, and y holds -1"),
        ({"link": "logit"}, "must be one of"),
        ({"link": "sqrt", "learner": "nearest"}, "nearest"),
    ],
)
def test_a_link_that_cannot_be_used_is_refused(settings, message):
    with pytest.raises(NearshotError, match=message):
        InContextRegressor(**settings).fit([[1], [2], [3]], [-1, 2, 3])


def test_the_link_is_stated_and_can_be_overruled(nearshot):
    x, y = drawn("price", 120)
    pd.DataFrame(x).add_prefix("x").assign(cost=[*y[:100], *[None] * 20]).to_csv(
        "a.csv", index=False
    )
    line = ["predict", "a.csv", "--target", "cost"]
    assert "logarithmic scale" in nearshot(*line).err
    assert "square root scale" in nearshot(*line, "--link", "sqrt").err
    assert min(float(row["lower"]) for row in nearshot(*line, "--link", "identity").rows[100:]) < 0
    assert "cannot go with" in nearshot(*line, "--link", "log", "--task", "ordinal").err
    with pytest.warns(NearshotNotice, match="logarithmic"):
        InContextRegressor().fit(x, y)


@given(st.sampled_from(list(LINK_POWERS)), st.lists(st.integers(0, 10**6), min_size=1, max_size=9))
def test_a_link_is_undone_by_its_inverse_past_the_examples_too(name, values):
    y = torch.tensor(values).double()
    link, wider = Link.fit(name, y), torch.cat([y, 3 * y])
    assert_equal(link.inverse(link(wider)), wider, 1e-9)


def test_the_likelihood_of_counts_is_that_of_their_bins():
    y = torch.tensor([0, 0, 1, 2, 2, 5, 9]).double()
    outputs = torch.tensor([0.4, 1.2, 0.5, 1.9, 1.0, 2.0, 2.2]).double()
    high = np.sqrt(np.minimum(y.numpy() + 0.5, 9)) + (y.numpy() == 9) * 0.5 / 6
    low = np.where(y, np.sqrt(np.abs(y.numpy() - 0.5)), -np.inf)
    laws = (stats.logistic(outputs, scale) for scale in np.geomspace(0.05, 2, 200))
    best = max(np.log(law.cdf(high) - law.cdf(low)).sum() for law in laws)
    assert Link.fit("sqrt", y).log_likelihood(outputs, y) == pytest.approx(best, abs=0.01)


@pytest.mark.parametrize("link", ["auto", *LINK_POWERS])
def test_one_value_is_refused_just_where_a_fit_would_refuse_it(link):
    ClassCoder.check_domain("a class", CodingOptions())
    NumberCoder.check_domain(0.0, CodingOptions(link=link))
    if link in ("sqrt", "log"):
        with pytest.raises(NearshotError, match="from zero up, and this row holds -5"):
            NumberCoder.check_domain(-5.0, CodingOptions(link=link))
    else:
        NumberCoder.check_domain(-5.0, CodingOptions(link=link))


@pytest.mark.parametrize("link", ["sqrt", "log"])
def test_a_negative_number_is_refused_wherever_it_is_added(link, nearshot):
    x, y = drawn("price", 12)
    model = InContextRegressor(link=link).fit(x, y)
    before = model.predict(x)
    for add in (model.partial_fit, model.add_examples):
        with pytest.raises(NearshotError, match="from zero up"):
            add(x[:2], [1, -3])
    assert_equal(model.predict(x), before, 0)
    model.save("saved.nearshot")
    Path("more.csv").write_text("a,b,c,y\n0,0,0,-3\n")
    added = nearshot("fit", "saved.nearshot", "--add", "more.csv", "--target", "y", "-o", "new")
    assert (added.status, Path("new").exists()) == (2, False)
    assert f"--link {link} needs numbers from zero up" in added.err
