"""What a run of rows, read the likeliest first, shows of how many sought rows are still unread.

The test is that of Callaghan and Müller-Hansen (2020). Suppose that some number of sought rows is
unread. If the latest rows had been drawn at random, the number of finds among them would be
hypergeometric, and so few finds may be unlikely. A ranking that is any good finds more than a
random draw, so the test errs on the side of reading on.

As published, the test is taken at a fixed level, on whichever stretch of the latest rows is most
telling. Taken again after every row, that stops too early far more often than its level says. So
the level here falls with the number of rows that may be missed. docs/benchmarks/stopping.md has the
simulation by which the levels were set.
"""

import math
from bisect import bisect_left
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.stats import hypergeom

from nearshot.targets.notation import Array

_GOAL_LEVEL = (0.04, 4)
"""(a, b): that K rows are missed is rejected at the level a / (1 + K/b), to stop a search."""
_RUNNING_LEVEL = 0.005
"""The level for any other statement on the way is this, over the number of sought rows in all."""
_N_LATEST_STRETCHES = 30
_N_LONGER_STRETCHES = 20
"""Stretches start after each of the latest finds, and after this many of the earlier ones."""
_ROUNDING = 1e-9


class Draws(NamedTuple):
    """The rows that were offered and then read, in that order. Each array has an item for each."""

    n_unread: Array
    """How many rows could have been offered at the time, this one included."""
    is_found: Array


def count_allowed_misses(n_found: int, recall: float) -> int:
    """Return the most sought rows that may be missed, if `n_found` are to be this `recall`."""
    return math.floor(n_found / recall + _ROUNDING) - n_found


@dataclass(frozen=True)
class RecallTest:
    """The stretches of reading that end now, each from just after a find or from the very start.

    The arrays have an item for each stretch.
    """

    n_unread: int
    """How many rows can still be offered."""
    n_unread_at_start: Array
    n_drawn: Array
    n_found: Array

    @classmethod
    def from_draws(cls, draws: Draws, n_unread: int) -> Self:
        """Cut `draws` into stretches, with `n_unread` rows left after the last."""
        finds = np.flatnonzero(draws.is_found)
        n_found = np.arange(min(len(finds), _N_LATEST_STRETCHES) + 1)
        if len(finds) > _N_LATEST_STRETCHES:
            longer = np.geomspace(_N_LATEST_STRETCHES, len(finds), _N_LONGER_STRETCHES)
            n_found = np.union1d(n_found, longer.round().astype(int))
        starts = np.append(-1, finds)[len(finds) - n_found] + 1
        n_drawn = len(draws.is_found) - starts
        # Rows that the person picked out meanwhile stay in the count, as if they were still unread.
        recorded = np.append(draws.n_unread, 0)[starts]
        return cls(n_unread, np.maximum(recorded, n_unread + n_drawn), n_drawn, n_found)

    def p_value(self, n_missed: int, n_more: int = 0) -> float:
        """Return how likely so few finds are, in the most telling stretch, with `n_missed` unread.

        With `n_more`, it is the p-value after that many further rows, if none is a find.
        """
        if n_missed > self.n_unread - n_more:
            return 0.0
        n_sought = n_missed + self.n_found
        p_values = hypergeom.cdf(
            self.n_found, self.n_unread_at_start, n_sought, self.n_drawn + n_more
        )
        return float(p_values.min())

    def proves_at_most(self, max_missed: int, n_more: int = 0) -> bool:
        """Tell whether a search that may miss `max_missed` rows can stop.

        With `n_more`, tell whether it could after that many further rows with no find.
        """
        scale, n_rows = _GOAL_LEVEL
        n_missed = max_missed + 1
        return self.p_value(n_missed, n_more) < scale / (1 + n_missed / n_rows)

    def count_rows_to_prove(self, max_missed: int) -> int:
        """Return how many further rows with no find would let such a search stop."""
        counts = range(self.n_unread + 1)
        return bisect_left(counts, True, key=lambda n_more: self.proves_at_most(max_missed, n_more))

    def rules_out(self, n_missed: int, n_found: int) -> bool:
        """Tell whether `n_missed` unread rows are ruled out, by a test that any row may repeat.

        `n_found` counts all the rows that have been found, by any means.
        """
        return self.p_value(n_missed) < _RUNNING_LEVEL / (n_found + n_missed)

    def bound_missed(self, n_found: int) -> int:
        """Return the most sought rows that may be unread, as far as `rules_out` can tell."""
        counts = range(1, self.n_unread + 1)
        return bisect_left(counts, True, key=lambda n_missed: self.rules_out(n_missed, n_found))
