"""How many rows a check draws, and what they prove.

Put the frozen predictions in order, the surest first, and draw some of them at random. The cut is
the drawn row that holds the k-th drawn mistake. The rows before the cut hide more than b mistakes
only if fewer than k of the first b + k mistakes were drawn, and that probability is hypergeometric.
docs/how-it-works/labelling.md has the whole argument.
"""

from typing import NamedTuple

import numpy as np

from nearshot.evaluation.promises import PROMISE_CERTAINTY
from nearshot.targets.notation import Array

_FIRST_RISK = 0.07
"""Most jobs need one check, so the first takes most of the risk that the promise allows."""
_LARGEST_CUT_AT = 60
"""The largest k that a plan may have."""
_CUT_AT_MARGIN = 1.25
"""A k of this many times the cheapest costs about 2% more, and makes the end easier to forecast."""
_QUANTILES = (np.arange(9) + 0.5) / 9
"""Evenly spaced quantiles, over which the luck of the draw is averaged."""
_MISJUDGEMENT_FACTORS = np.exp([-0.35, 0, 0.35])
"""The factors by which a model's expected number of mistakes is commonly off."""


class CheckPlan(NamedTuple):
    """The three numbers that are fixed before a check draws any row. Files hold them in order."""

    n_draws: int
    cut_at: int
    """The k above: the cut is at this drawn mistake, counted from the surest prediction."""
    max_undetected: int
    """The b above: the most mistakes that the undrawn rows before the cut are then held to have."""


class CheckCost(NamedTuple):
    """The labels that a check is expected to take, if its cut is at the `cut_at`-th mistake."""

    cut_at: int
    n_draws: float
    n_mends: float
    """The rows past the cut that were not drawn, and must be labelled afterwards."""

    @property
    def n_labels(self) -> float:
        """Return the number of labels that an audit of the predictions is expected to take.

        They are for its random sample, and for the unsure predictions that it cannot vouch for.
        """
        return self.n_draws + self.n_mends


def risk_of_check(number: int) -> float:
    """Return the probability with which a check may wrongly vouch for the predictions.

    A check is an audit on random rows, and `number` counts the job's earlier ones. The first gets
    0.07, the later ones ever smaller parts of the rest, and all of them together get less than 1 −
    `PROMISE_CERTAINTY`.
    """
    if number == 0:
        return _FIRST_RISK
    remaining_risk = 1 - PROMISE_CERTAINTY - _FIRST_RISK
    return remaining_risk / (number * (number + 1))


def find_cheapest_check(error_probabilities: Array, max_undetected: int, risk: float) -> CheckCost:
    """Plan an audit of predictions that takes few labels, and return its expected cost.

    The audit sorts the predictions surest first, and has a random sample labelled. It vouches for
    those before the k-th mistake in the sample, and the rest are labelled by hand. The result holds
    k, as `cut_at`, and the expected numbers of sampled rows and of other rows to label. k is a
    quarter above the cheapest, which steadies the cost, but at most `_LARGEST_CUT_AT`.
    `error_probabilities` holds each prediction's probability of being wrong, in rising order. The
    audit must show that at most `max_undetected` mistakes are left, and be wrong with a probability
    of at most `risk`. If labelling the rows outright is as cheap, `cut_at` and `n_draws` are 0.
    """
    from scipy.special import betaincinv, gammaincinv

    n_rows = len(error_probabilities)
    if n_rows <= max_undetected:
        return CheckCost(cut_at=0, n_draws=0, n_mends=0)

    # For each k, find the share of the rows to draw, as if each row were drawn by its own coin.
    candidates = np.arange(1, _LARGEST_CUT_AT + 1)
    draw_rates = betaincinv(candidates, max_undetected + 1, 1 - risk)
    # The number of mistakes that pass before the k-th drawn one is then roughly gamma distributed.
    # The cut falls where the model expects that many, give or take its misjudgement.
    mistakes_passed = gammaincinv(candidates[:, None], _QUANTILES) / draw_rates[:, None]
    cuts = np.searchsorted(
        error_probabilities.cumsum(), mistakes_passed[..., None] * _MISJUDGEMENT_FACTORS
    )
    n_draws = draw_rates * n_rows
    n_mends = (1 - draw_rates) * (n_rows - cuts.mean(axis=(1, 2)))
    n_labels = n_draws + n_mends

    cheapest = candidates[np.argmin(n_labels)]
    cut_at = min(round(cheapest * _CUT_AT_MARGIN), _LARGEST_CUT_AT)
    chosen = cut_at - 1
    if n_labels[chosen] >= n_rows - max_undetected:  # Labelling that many needs no check.
        return CheckCost(cut_at=0, n_draws=0, n_mends=n_rows - max_undetected)
    return CheckCost(cut_at, float(n_draws[chosen]), float(n_mends[chosen]))


def plan_fewest_draws(n_rows: int, cut_at: int, max_undetected: int, risk: float) -> CheckPlan:
    """Return the plan with the smallest random sample that can audit `n_rows` predictions.

    With the predictions sorted surest first, the audit claims that at most `max_undetected`
    unsampled mistakes come before the `cut_at`-th mistake in the sample. The claim may be false
    with a probability of at most `risk`. The plan holds the sample's size, `cut_at` and
    `max_undetected`. All three are 0 if `cut_at` is 0, or if the rows are too few for such an
    audit.
    """
    from scipy.stats import hypergeom

    n_mistakes = max_undetected + cut_at
    if not cut_at or n_mistakes > n_rows:
        return CheckPlan(n_draws=0, cut_at=0, max_undetected=0)
    too_few, enough = 0, n_rows
    while enough - too_few > 1:
        n_draws = (too_few + enough) // 2
        if hypergeom.cdf(cut_at - 1, n_rows, n_mistakes, n_draws) <= risk:
            enough = n_draws
        else:
            too_few = n_draws
    return CheckPlan(enough, cut_at, max_undetected)
