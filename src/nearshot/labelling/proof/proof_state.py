"""Where a job stands against a goal of accuracy, by its labels and its checks alone."""

import math
from dataclasses import dataclass, fields
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from nearshot.labelling.progress import Stage
from nearshot.labelling.proof.check_history import CheckHistory, JudgedCheck
from nearshot.labelling.proof.findings import Findings
from nearshot.labelling.proof.matched_check import MatchedCheck
from nearshot.labelling.row_keys import RowIndices
from nearshot.labelling.row_status import RowStatus

_LABELS_PER_SKIP = 4
"""What a skip costs, from replayed jobs. It counts as a mistake, so another must be found."""
_MIN_ROWS_FOR_SKIP_RATE = 50
"""The rate of skips is taken over at least this many rows, so that early skips count for little."""
ROUNDING_SLACK = 1e-9
"""A margin added before rounding down, since (1 − 0.9) × 100 is just short of 10 as a float."""


def count_allowed_mistakes(n_rows: int, accuracy: float) -> int:
    """Return the most mistakes that `n_rows` rows may hold and still have this accuracy."""
    return math.floor((1 - accuracy) * n_rows + ROUNDING_SLACK)


class CheckForecast(NamedTuple):
    """An existing check, and how many more labels it is expected to need to prove some goal."""

    n_labels: int
    matched: MatchedCheck


@dataclass(frozen=True)
class ProofState(RowStatus):
    """The status of every row at one moment, and what the job's checks then prove.

    It needs no model, so it is the same after a restart.
    """

    allowed: int
    """The number of mistakes that the goal allows."""
    checks: list[JudgedCheck]
    """Every check that is not void, the latest first."""
    active: JudgedCheck | None
    """The check that proves the goal or, failing that, the one under way."""

    @classmethod
    def from_history(cls, status: RowStatus, history: CheckHistory, allowed: int) -> Self:
        """Work out what a job's checks prove, for a goal that allows `allowed` mistakes.

        The checks, in `history`, are audits of the predictions on random rows, and are judged by
        the present labels. `status` says which rows are unlabelled or skipped. The result's
        `active` check is the earliest that proves the goal, or else the one whose rows are being
        offered, or None.
        """
        checks = history.judge_all(status.n_open)
        # The earliest proof goes first, so that the predictions of a finished file stay the same.
        proving = [check for check in reversed(checks) if check.findings.max_mistakes <= allowed]
        followed = [check for check in checks if history.is_followed(check.matched)]
        active = next(iter(proving + followed), None)
        inherited = {field.name: getattr(status, field.name) for field in fields(RowStatus)}
        return cls(**inherited, allowed=allowed, checks=checks, active=active)

    @property
    def findings(self) -> Findings | None:
        """Return what the labels show about the predictions being audited, or None if none are."""
        return self.active.findings if self.active else None

    @property
    def max_mistakes(self) -> int:
        """Return the proved upper bound on the number of wrong predictions in the file.

        Without an audit on random rows, every unlabelled row counts as wrong.
        """
        return self.findings.max_mistakes if self.findings else self.n_open

    @property
    def is_proved(self) -> bool:
        """Tell whether the bound on the file's mistakes is within what the goal allows."""
        return self.max_mistakes <= self.allowed

    @cached_property
    def stage(self) -> Stage:
        """Return the job's stage: "finished" if the goal is proved or no row is left to offer.

        Otherwise it is "checking" while the predictions are audited on random rows, and "teaching"
        while labels go to improve the model.
        """
        has_rows_to_offer = self.can_be_offered.any() or len(self._skipped_before_check) > 0
        if self.is_proved or not has_rows_to_offer:
            return "finished"
        return "checking" if self.active else "teaching"

    @cached_property
    def unfrozen_rows(self) -> RowIndices:
        """Return the positions of rows still to label that the audit under way knows nothing of.

        They were added or edited, or lost their label, after the predictions were saved for the
        audit. The result is empty if there is no audit.
        """
        if not self.active:
            return np.zeros(0, dtype=np.int64)
        return np.flatnonzero(self.can_be_offered & ~self.active.matched.is_frozen)

    def rows_to_mend(self, findings: Findings) -> RowIndices:
        """Return the positions of the rows to label by hand after an audit's random sample.

        `findings` describes that audit of the predictions. The rows that it cannot vouch for come
        first, since each counts as a mistake until it is labelled. Then come the others, the least
        sure first. Rows skipped since the audit began are left out.
        """
        can_be_offered = findings.is_open & ~findings.is_skipped
        uncovered = findings.rows[can_be_offered & ~findings.is_covered][::-1]
        covered = findings.rows[can_be_offered & findings.is_covered][::-1]
        return np.concatenate([self.unfrozen_rows, uncovered, self._skipped_before_check, covered])

    def add_cost_of_skips(self, n_labels: int) -> int:
        """Raise a forecast of `n_labels` to allow for rows that the person will skip.

        Skips are taken to go on at their rate so far. Each counts as a mistake, which takes four
        more labels to make up for. The result is not raised beyond the number of rows left to
        offer.
        """
        skip_rate = self.n_skipped / max(self.n_skipped + self.n_asked, _MIN_ROWS_FOR_SKIP_RATE)
        lengthened = round(n_labels * (1 + _LABELS_PER_SKIP * skip_rate))
        return max(n_labels, min(lengthened, int(self.can_be_offered.sum())))

    def find_quickest_check(self, allowed: int) -> CheckForecast | None:
        """Return the saved check that needs fewest labels to prove at most `allowed` mistakes.

        A check is an audit of the predictions on random rows. The result holds the number of labels
        too, which is 0 if the check proves that already. It is None if the job has no valid check.
        """
        forecasts = []
        for matched, findings in self.checks:
            n_labels = 0
            if findings.max_mistakes > allowed:
                n_labels = max(1, findings.forecast_labels(allowed, self.n_skipped))
            forecasts.append(CheckForecast(n_labels, matched))
        return min(forecasts, key=lambda forecast: forecast.n_labels, default=None)

    @cached_property
    def _skipped_before_check(self) -> RowIndices:
        """Return the rows that were skipped before the present audit of the predictions began.

        Each may be offered for labelling once more.
        """
        stamp = self.findings.check.stamp if self.findings else 0
        return np.flatnonzero((self.skip_stamps > 0) & (self.skip_stamps <= stamp))
