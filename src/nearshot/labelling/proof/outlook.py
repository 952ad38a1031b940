"""What teaching has reached so far: the mistakes that are left, and whether to check them now.

The constants here were chosen by replaying jobs. They change a job's cost, never its promise.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from nearshot.labelling.proof.check_plan import find_cheapest_check
from nearshot.labelling.proof.findings import MISTAKES_PER_EXPECTED
from nearshot.labelling.proof.weaknesses import find_weaknesses
from nearshot.labelling.row_status import RowStatus
from nearshot.labelling.storage.label_file import AccuracyEstimate
from nearshot.labelling.teaching.row_answers import RowAnswers
from nearshot.targets.notation import Array

_MIN_LABELS_TO_SHOW = 10
"""An estimate is shown only once this many of the offered rows have labels."""
_MIN_ROWS_TO_WARN = 20
"""A warning about the model needs this many labelled rows, and this many unlabelled ones."""

_MIN_LABELS_TO_CHECK = 100
"""With fewer labels, a model misjudges its own mistakes too often."""
_MIN_SHARE_TO_CHECK = 0.2
"""A small file needs labels on only this share of its rows."""
_MIN_ASKED_TO_CHECK = 20
"""A check needs this many labels of offered rows. The user's own may be easy, or of one class."""
_MIN_LABELS_IF_EASY = 40
_EASY_SHARE = 0.15
"""A job is easy if the model expects at most this share of the mistakes that may stay."""

_SLOW_GAIN = 0.45
"""Teaching is slow if each label removes at most this many expected mistakes."""
_NEAR_GOAL_FACTOR = 1.4
"""Slow teaching ends once the expected mistakes are within this many times those that may stay."""
_RESERVE_SHARE = 0.05
"""A check of a very good model holds back this share of the allowed mistakes, for a few draws."""
_DISPUTED_PROBABILITY = 0.25
"""From this probability of a mistake, a labelled row's copies are cheaper to mend than to teach."""

_LEARNING_EXPONENT = 0.3
"""A forecast takes mistakes to fall as the number of labels to the minus this power."""
_MISTAKES_LEFT_AT_CHECK = 0.7
"""The share of a model's expected mistakes that is left at the check.

A model's doubts grow too large as the hard rows among its labels add up.
"""
_TEACHING_FACTORS = (1, 1.25, 1.5, 2, 3, 5)
"""A forecast tries teaching until the labels have grown by each of these factors."""


@dataclass(frozen=True)
class Outlook:
    """The live model's own view of its mistakes, with the counts of `RowStatus` at the time."""

    n_rows: int
    n_labelled: int
    n_asked: int
    n_skipped: int
    error_probabilities: Array
    """The probability of a mistake in each row that is neither labelled nor skipped, rising."""
    is_disputed: Array
    """Whether each of those is a doubtful copy of a labelled row, which teaching cannot help."""
    warnings: tuple[str, ...]
    """Sentences on what is weak about the model."""

    @classmethod
    def from_answers(
        cls, answers: RowAnswers, status: RowStatus, is_new: Array, tolerance: float | None
    ) -> Self | None:
        """Sum up how likely a model's predictions, `answers`, are to be wrong in the rows left.

        Those are the rows that `status` shows as neither labelled nor skipped. The result holds
        their probabilities of a mistake in rising order, counts of rows, and any warnings about the
        model. It is None if none of them has a prediction. `is_new` is a mask of the rows of which
        no copy is labelled or skipped. `tolerance` is how far off a predicted number may be.
        """
        is_counted = status.can_be_offered & answers.has_answer
        if not is_counted.any():
            return None
        probabilities = answers.error_probabilities(tolerance)[is_counted]
        n_offered = status.can_be_offered.sum()

        warnings = []
        has_enough_rows = min(status.n_labelled, n_offered) >= _MIN_ROWS_TO_WARN
        if has_enough_rows and len(probabilities) == n_offered:
            values = answers.values[is_counted]
            warnings = find_weaknesses(answers.kind, values, probabilities, answers.class_totals)

        # While rows are still being encoded, those with a prediction are repeated for the rest.
        ranks = np.linspace(0, len(probabilities) - 1, n_offered).round().astype(int)
        order = probabilities.argsort()[ranks]
        is_disputed = ~is_new[is_counted] & (probabilities >= _DISPUTED_PROBABILITY)
        return cls(
            n_rows=status.n_rows,
            n_labelled=status.n_labelled,
            n_asked=status.n_asked,
            n_skipped=status.n_skipped,
            error_probabilities=probabilities[order],
            is_disputed=is_disputed[order],
            warnings=tuple(warnings),
        )

    @property
    def is_worth_showing(self) -> bool:
        """Tell whether there are enough labels for the estimated accuracy to be worth showing.

        It takes ten labels of rows that the job chose, since the person's own choice may be biased.
        """
        return self.n_asked >= _MIN_LABELS_TO_SHOW

    def estimate_mistakes(self) -> float:
        """Estimate the wrong predictions among the rows that are neither labelled nor skipped.

        It is 0.85 times the sum of their probabilities of a mistake, as models doubt too much.
        """
        return MISTAKES_PER_EXPECTED * float(self.error_probabilities.sum())

    def plan_max_undetected(self, allowed: int) -> int:
        """Return the bound on the remaining mistakes that an audit of predictions should aim for.

        Start from `allowed`, the mistakes that the goal allows, and subtract one for each skipped
        row, up to half of `allowed`. If the model expects fewer mistakes than half of what remains,
        subtract that shortfall too, up to 5% of `allowed`. This keeps a reserve for later skips,
        which so good a model has too few mistakes to make up for.
        """
        budget = self._budget_after_skips(allowed)
        spare = max(0, math.floor(budget / 2 - self.error_probabilities.sum()))
        return budget - min(spare, math.ceil(_RESERVE_SHARE * allowed))

    def is_ready_to_check(self, allowed: int, curve: Sequence[AccuracyEstimate]) -> bool:
        """Tell whether to stop improving the model, and audit its predictions on random rows.

        The goal allows `allowed` mistakes, less room for skipped rows. The model must expect no
        more than that, or at most 1.4 times as many if `curve`, the job's earlier estimates of
        accuracy, shows that it is improving slowly. Doubtful copies of labelled rows are left out
        of that count. It also needs a minimum of labels, which is lower if it expects very few
        mistakes.
        """
        n_expected = self.error_probabilities.sum()
        budget = self._budget_after_skips(allowed)
        if self.n_asked < min(_MIN_ASKED_TO_CHECK, self._min_labels):
            return False
        if self.n_labelled < self._min_labels:
            is_easy = n_expected <= _EASY_SHARE * budget
            return bool(is_easy and self.n_labelled >= _MIN_LABELS_IF_EASY)

        n_teachable = self.error_probabilities[~self.is_disputed].sum()
        if n_teachable <= budget:
            return True
        earlier = [point for point in curve if 2 * point.n_labels <= self.n_labelled]
        if not earlier:
            return False
        halfway = earlier[-1]
        gain = halfway.expected_mistakes(self.n_rows) / MISTAKES_PER_EXPECTED - n_expected
        is_slow = gain <= _SLOW_GAIN * (self.n_labelled - halfway.n_labels)
        return bool(is_slow and n_teachable <= _NEAR_GOAL_FACTOR * budget)

    def forecast_labels(self, allowed: int, risk: float) -> int:
        """Forecast the labels it takes to improve the model and then audit it on random rows.

        The audit must prove that at most `allowed` mistakes are left, and be wrong with a
        probability of at most `risk`. The result is the cheapest of several lengths of training,
        and of labelling by hand with no audit.
        """
        n_offered = len(self.error_probabilities)
        costs = [n_offered, n_offered + self.n_skipped - allowed]
        if self.n_skipped <= allowed:
            costs += [self._forecast_after(factor, allowed, risk) for factor in _TEACHING_FACTORS]
        return max(0, min(costs))

    def _forecast_after(self, factor: float, allowed: int, risk: float) -> int:
        """Forecast the further labels for training on `factor` times as many, and then an audit.

        The audit, on random rows, must prove that at most `allowed` predictions are wrong. It may
        mislead with a probability of at most `risk`.
        """
        labels_now = max(self.n_labelled, _MIN_LABELS_TO_SHOW)
        labels_then = max(labels_now, self._min_labels) * factor
        share_left = _MISTAKES_LEFT_AT_CHECK * (labels_then / labels_now) ** -_LEARNING_EXPONENT
        probabilities = self.error_probabilities * np.where(self.is_disputed, 1, share_left)
        cost = find_cheapest_check(np.sort(probabilities), self.plan_max_undetected(allowed), risk)
        return round(labels_then - labels_now + cost.n_labels)

    def _budget_after_skips(self, allowed: int) -> int:
        """Return how many of the goal's `allowed` mistakes are left for the model's predictions.

        Each skipped row counts as a mistake, but skips take up at most half of `allowed`.
        """
        return allowed - min(self.n_skipped, allowed // 2)

    @property
    def _min_labels(self) -> float:
        """Return the fewest labels that a model needs before its predictions are audited.

        It is 100, or a fifth of the rows if that is less. The caller accepts `_MIN_LABELS_IF_EASY`
        if the model expects very few mistakes.
        """
        return float(min(_MIN_LABELS_TO_CHECK, _MIN_SHARE_TO_CHECK * self.n_rows))
