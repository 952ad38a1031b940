"""A check's risk is what it says, wherever the mistakes lie."""

from itertools import combinations
from math import comb

import numpy as np
import pytest

from nearshot.labelling.proof.check_plan import cheapest, exact_plan, risk_of


def misleads(is_wrong, drawn, plan):
    mistakes = [place for place in sorted(drawn) if is_wrong[place]]
    cut = mistakes[plan.cut_at - 1] if len(mistakes) >= plan.cut_at else len(is_wrong)
    return sum(is_wrong[place] for place in range(cut) if place not in drawn) > plan.hidden


@pytest.mark.parametrize(("cut_at", "hidden"), [(1, 3), (2, 3), (3, 2)])
def test_over_every_possible_draw_no_placing_of_mistakes_exceeds_the_risk(cut_at, hidden):
    n, rng = 12, np.random.default_rng(0)
    plan = exact_plan(n, cut_at, hidden, 0.1)

    def risk(is_wrong, draws):
        each = combinations(range(n), draws)
        return sum(misleads(is_wrong, drawn, plan) for drawn in each) / comb(n, draws)

    placings = [rng.permutation(n) < k for k in range(n + 1) for _ in range(3)]
    assert 0 < max(risk(one, plan.draws) for one in placings) <= 0.1
    assert risk([True] * n, plan.draws - 1) > 0.1


def test_the_risks_of_all_checks_add_up_to_one_in_ten():
    assert 0.0999 < sum(map(risk_of, range(10_000))) < 0.1


def test_a_flawless_model_needs_the_draws_that_the_binomial_says():
    cost = cheapest(np.full(100_000, 1e-9), 10_000, 0.07)
    draws = exact_plan(100_000, cost.cut_at, 10_000, 0.07).draws
    assert (cost.cut_at, draws) == (1, np.ceil(np.log(0.07) / np.log(0.9)))


def test_there_is_no_check_where_labelling_the_rest_is_as_quick():
    assert cheapest(np.full(40, 0.5), 4, 0.07) == (0, 0, 36)
    assert exact_plan(40, 0, 4, 0.07).draws == 0
