"""How many rows a check draws, and what they prove. docs/method.md has the argument.

Put the frozen answers in order, the surest first, and draw some of them at random. The cut is the
drawn row that holds the k-th drawn mistake. The rows before the cut hide more than b mistakes only
if fewer than k of the first b + k mistakes were drawn, and that chance is hypergeometric.
"""

from typing import NamedTuple

import numpy as np

from nearshot.evaluation.promises import CERTAINTY
from nearshot.targets.notation import Array

_FIRST_RISK = 0.07
"""Most jobs need one check, so it takes most of the risk that the promise allows."""
_MOST_MISTAKES = 60
_STEADIER = 1.25
"""A few more draws than the cheapest plan's cost about 2%, and make the end easier to foresee."""
_QUANTILES = (np.arange(9) + 0.5) / 9
_MISJUDGED = np.exp([-0.35, 0, 0.35])
"""The factors by which a model's expected mistakes are commonly off."""


class CheckPlan(NamedTuple):
    draws: int
    cut_at: int
    """The k above: the cut is at this drawn mistake, counted from the surest answer."""
    hidden: int
    """The b above: the most mistakes that the rows before the cut are then held to hide."""


class Cost(NamedTuple):
    """The labels that a check is expected to take."""

    cut_at: int
    draws: float
    mends: float
    """The rows past the cut that were not drawn."""

    @property
    def labels(self) -> float:
        return self.draws + self.mends


def risk_of(number: int) -> float:
    """Return the chance that a job's check of this number, from 0, may mislead.

    However many checks a job takes, their risks add up to less than 1 − CERTAINTY.
    """
    spare = 1 - CERTAINTY - _FIRST_RISK
    return spare / (number * (number + 1)) if number else _FIRST_RISK


def cheapest(doubts: Array, hidden: int, risk: float) -> Cost:
    """Return the cost of the best plan. `doubts` are the chances of a mistake, in rising order."""
    from scipy.special import betaincinv, gammaincinv

    n_rows, cuts = len(doubts), np.arange(1, _MOST_MISTAKES + 1)
    if n_rows <= hidden:
        return Cost(0, 0, 0)
    rates = betaincinv(cuts, hidden + 1, 1 - risk)  # As if each row were drawn by its own coin.
    passed = gammaincinv(cuts[:, None], _QUANTILES) / rates[:, None]
    ends = np.searchsorted(doubts.cumsum(), passed[..., None] * _MISJUDGED)
    mends = (1 - rates) * (n_rows - ends.mean(axis=(1, 2)))
    least = cuts[np.argmin(rates * n_rows + mends)]
    best = min(round(least * _STEADIER), _MOST_MISTAKES) - 1
    if rates[best] * n_rows + mends[best] >= n_rows - hidden:
        return Cost(0, 0, n_rows - hidden)  # Labelling all but that many needs no check.
    return Cost(int(cuts[best]), float(rates[best] * n_rows), float(mends[best]))


def exact_plan(n_rows: int, cut_at: int, hidden: int, risk: float) -> CheckPlan:
    """Return the plan with the fewest draws that has at most this risk."""
    from scipy.stats import hypergeom

    if not cut_at or hidden + cut_at > n_rows:
        return CheckPlan(0, 0, 0)
    too_few, enough = 0, n_rows
    while enough - too_few > 1:
        draws = (too_few + enough) // 2
        if hypergeom.cdf(cut_at - 1, n_rows, hidden + cut_at, draws) <= risk:
            enough = draws
        else:
            too_few = draws
    return CheckPlan(enough, cut_at, hidden)
