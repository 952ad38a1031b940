"""A check's risk is what it says, wherever the mistakes lie."""

from itertools import combinations
from math import comb

import numpy as np
import pytest

from nearshot.labelling.proof.check_plan import (
    find_cheapest_check,
    plan_fewest_draws,
    risk_of_check,
)


def misleads(is_wrong, drawn, plan):
    """Tell whether these draws leave more mistakes before the cut than the plan claims."""
    mistakes = [place for place in sorted(drawn) if is_wrong[place]]
    cut = mistakes[plan.cut_at - 1] if len(mistakes) >= plan.cut_at else len(is_wrong)
    return sum(is_wrong[place] for place in range(cut) if place not in drawn) > plan.max_undetected


@pytest.mark.parametrize(("cut_at", "max_undetected"), [(1, 3), (2, 3), (3, 2)])
def test_over_every_possible_draw_no_placing_of_mistakes_exceeds_the_risk(cut_at, max_undetected):
    n, rng = 12, np.random.default_rng(0)
    plan = plan_fewest_draws(n, cut_at, max_undetected, 0.1)

    def risk(is_wrong, draws):
        """Return the share of all samples of this size that mislead."""
        samples = combinations(range(n), draws)
        return sum(misleads(is_wrong, drawn, plan) for drawn in samples) / comb(n, draws)

    placings = [rng.permutation(n) < k for k in range(n + 1) for _ in range(3)]
    assert 0 < max(risk(is_wrong, plan.n_draws) for is_wrong in placings) <= 0.1
    assert risk([True] * n, plan.n_draws - 1) > 0.1


def test_the_risks_of_all_checks_add_up_to_one_in_ten():
    assert 0.0999 < sum(map(risk_of_check, range(10_000))) < 0.1


def test_a_flawless_model_needs_the_draws_that_the_binomial_says():
    cost = find_cheapest_check(np.full(100_000, 1e-9), 10_000, 0.07)
    draws = plan_fewest_draws(100_000, cost.cut_at, 10_000, 0.07).n_draws
    assert (cost.cut_at, draws) == (1, np.ceil(np.log(0.07) / np.log(0.9)))


def test_there_is_no_check_where_labelling_the_rest_is_as_quick():
    assert find_cheapest_check(np.full(40, 0.5), 4, 0.07) == (0, 0, 36)
    assert plan_fewest_draws(40, 0, 4, 0.07).n_draws == 0
