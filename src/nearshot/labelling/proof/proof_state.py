"""Where a job stands against a goal of accuracy, by its labels and its checks alone."""

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from nearshot.labelling.progress import Stage
from nearshot.labelling.proof.check_history import CheckHistory
from nearshot.labelling.proof.findings import Findings
from nearshot.labelling.proof.matched_check import MatchedCheck
from nearshot.labelling.row_keys import Rows
from nearshot.labelling.row_status import RowStatus

_COST_OF_A_SKIP = 4
"""In labels, from replayed jobs. It counts as a mistake, so another must be found and mended."""
_FEWEST_FOR_A_RATE = 50


@dataclass(frozen=True)
class ProofState(RowStatus):
    allowed: int
    """The mistakes that the goal allows."""
    judged: list[tuple[MatchedCheck, Findings]]
    checking: MatchedCheck | None = None
    findings: Findings | None = None
    """These two are of the check that proves the goal or, failing that, of the one under way."""

    @classmethod
    def of(cls, status: RowStatus, checks: CheckHistory, allowed: int) -> "ProofState":
        judged = checks.judged(status.n_open)
        inherited = {field.name: getattr(status, field.name) for field in fields(RowStatus)}
        plain = cls(**inherited, allowed=allowed, judged=judged)
        # The earliest proof goes first, so that the answers of a finished file stay as they are.
        proving = [pair for pair in reversed(judged) if pair[1].bound <= allowed]
        for checking, findings in proving or [one for one in judged if checks.is_followed(one[0])]:
            return replace(plain, checking=checking, findings=findings)
        return plain

    @property
    def bound(self) -> int:
        """The most mistakes that the file holds."""
        return self.findings.bound if self.findings else self.n_open

    @property
    def is_proved(self) -> bool:
        return self.bound <= self.allowed

    @cached_property
    def stage(self) -> Stage:
        if self.is_proved or not (self.is_offered.any() or len(self._skipped_before)):
            return "finished"
        return "checking" if self.findings else "teaching"

    @cached_property
    def unfrozen(self) -> Rows:
        """The rows to offer that came, or changed, after the answers were frozen."""
        is_frozen = self.checking.is_frozen if self.checking else self.is_open
        return np.flatnonzero(self.is_offered & ~is_frozen)

    def to_mend(self) -> Rows:
        """Return the rows to offer after the draws. Those that count as mistakes come first."""
        findings = self.findings
        assert findings
        is_offered = findings.is_open & ~findings.is_skipped
        uncovered = findings.rows[is_offered & ~findings.is_covered][::-1]
        covered = findings.rows[is_offered & findings.is_covered][::-1]
        return np.concatenate([self.unfrozen, uncovered, self._skipped_before, covered])

    def with_skips(self, n_labels: int) -> int:
        """Lengthen a forecast for the skips to come, if they come as often as they have so far."""
        rate = self.n_skipped / max(self.n_skipped + self.n_asked, _FEWEST_FOR_A_RATE)
        longer = round(n_labels * (1 + _COST_OF_A_SKIP * rate))
        return max(n_labels, min(longer, int(self.is_offered.sum())))

    def quickest_check(self, allowed: int) -> tuple[int, MatchedCheck] | None:
        """Return the fewest labels with which a check could prove this goal, and that check."""
        costs = [
            (
                0 if found.bound <= allowed else max(1, found.labels_left(allowed, self.n_skipped)),
                one,
            )
            for one, found in self.judged
        ]
        return min(costs, key=lambda pair: pair[0], default=None)

    @cached_property
    def _skipped_before(self) -> Rows:
        """The rows that were skipped before the check. Each is offered once more."""
        stamp = self.checking.check.stamp if self.checking else 0
        return np.flatnonzero((self.skip_stamps > 0) & (self.skip_stamps <= stamp))
