"""What teaching has reached so far: the mistakes that are left, and whether to check now."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nearshot.labelling.proof import check_plan, statements
from nearshot.labelling.proof.findings import USUAL_MISTAKES
from nearshot.labelling.proof.proof_state import ProofState
from nearshot.labelling.storage.label_file import Point
from nearshot.labelling.teaching.row_answers import RowAnswers
from nearshot.targets.notation import Array

_FEWEST_TO_SHOW, _FEWEST_TO_WARN = 10, 20
_FEWEST_LABELS, _LEAST_SHARE = 100, 0.2
"""With fewer, a model misjudges its own mistakes too often. A small file needs only that share."""
_FEWEST_ASKED = 20
"""Teaching takes this many offered rows, since the user's own may be easy, or of one class."""
_FEWEST_IF_EASY, _EASY = 40, 0.15
_NEAR, _SLOW_GAIN = 1.4, 0.45
"""Within so many times the allowed mistakes, teaching must remove so many with each label."""
_RESERVE = 0.05
"""Of the allowed mistakes. It is kept only for a very good model, where it costs a few draws."""
_DISPUTED = 0.25
"""From this doubt up, the copies of a labelled row are cheaper to mend than others are to teach."""
_LEARNING_POWER = 0.3
_LEFT_AT_THE_CHECK = 0.7
"""Of the mistakes that a model expects. Its doubts grow too large as the hard rows add up."""
_STEPS = (1, 1.25, 1.5, 2, 3, 5)


@dataclass(frozen=True)
class Outlook:
    """Its constants were chosen by replaying jobs. They change a job's cost, never its promise."""

    n_rows: int
    n_labels: int
    n_asked: int
    n_skipped: int
    doubts: Array
    """The chances of a mistake in the rows that are neither labelled nor skipped, rising."""
    is_disputed: Array
    """Whether each of those is a doubtful copy of a labelled row, which teaching cannot help."""
    warnings: tuple[str, ...]

    @classmethod
    def of(
        cls,
        answers: RowAnswers,
        standing: ProofState,
        is_new: Array,
        n_rows: int,
        tolerance: float | None,
    ) -> "Outlook | None":
        """Return None if no row that may be offered has an answer.

        A row `is_new` if neither it nor a copy of it has been labelled or skipped.
        """
        rows, n_labels = standing.is_offered & answers.is_known, n_rows - standing.n_open
        if not rows.any():
            return None
        doubts, n_offered = answers.doubts(tolerance)[rows], standing.is_offered.sum()
        warnings = []
        if min(n_labels, n_offered) >= _FEWEST_TO_WARN and len(doubts) == n_offered:
            values = answers.values[rows]
            warnings = statements.weaknesses(answers.kind, values, doubts, answers.totals)
        # While rows are still being encoded, those that are stand for the rest.
        order = doubts.argsort()[np.linspace(0, len(doubts) - 1, n_offered).round().astype(int)]
        is_disputed = ~is_new[rows] & (doubts >= _DISPUTED)
        counts = n_rows, n_labels, standing.n_asked, standing.n_skipped
        return cls(*counts, doubts[order], is_disputed[order], tuple(warnings))

    @property
    def is_worth_showing(self) -> bool:
        return self.n_asked >= _FEWEST_TO_SHOW

    @property
    def mistakes(self) -> float:
        return USUAL_MISTAKES * float(self.doubts.sum())

    def hidden(self, allowed: int) -> int:
        """Return the mistakes that a check may leave, with some room kept for the skipped rows."""
        return allowed - min(self.n_skipped, allowed // 2)

    def planned(self, allowed: int) -> int:
        """Return the mistakes that a check should be planned to leave.

        A later skip or deletion must be made up for by finding a mistake. A very good model has
        hardly any to find, so its check keeps a reserve.
        """
        hidden = self.hidden(allowed)
        spare = max(0, math.floor(hidden / 2 - self.doubts.sum()))
        return hidden - min(spare, math.ceil(_RESERVE * allowed))

    def is_ready(self, allowed: int, curve: Sequence[Point]) -> bool:
        """Tell whether more teaching would cost more labels than it saves in the check."""
        mistakes, hidden = self.doubts.sum(), self.hidden(allowed)
        if self.n_asked < min(_FEWEST_ASKED, self._fewest_labels):
            return False
        if self.n_labels < self._fewest_labels:
            return bool(self.n_labels >= _FEWEST_IF_EASY and mistakes <= _EASY * hidden)
        earlier = [point for point in curve if 2 * point.labels <= self.n_labels]
        teachable = self.doubts[~self.is_disputed].sum()
        if teachable <= hidden or not earlier:
            return bool(teachable <= hidden)
        gain = earlier[-1].mistakes(self.n_rows) / USUAL_MISTAKES - mistakes
        is_slow = gain <= _SLOW_GAIN * (self.n_labels - earlier[-1].labels)
        return bool(is_slow and teachable <= _NEAR * hidden)

    def labels_left(self, allowed: int, risk: float) -> int:
        """Forecast the labels to teach and to check, if mistakes fall as a power of the labels."""
        hidden, now = self.planned(allowed), max(self.n_labels, _FEWEST_TO_SHOW)
        costs = [len(self.doubts) + self.n_skipped - allowed]
        for step in _STEPS if self.n_skipped <= allowed else ():
            then = max(now, self._fewest_labels) * step
            left = _LEFT_AT_THE_CHECK * (then / now) ** -_LEARNING_POWER
            doubts = np.sort(self.doubts * np.where(self.is_disputed, 1, left))
            costs.append(round(then - now + check_plan.cheapest(doubts, hidden, risk).labels))
        return max(0, min(*costs, len(self.doubts)))

    @property
    def _fewest_labels(self) -> float:
        return float(np.minimum(_FEWEST_LABELS, _LEAST_SHARE * self.n_rows))
