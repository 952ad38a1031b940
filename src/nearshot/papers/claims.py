"""Claims, and the one rule that turns measurements into verdicts."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

Verdict = Literal["holds", "fails", "inconclusive"]


@dataclass(frozen=True)
class Claim:
    id: str
    claim: str
    expected: str
    measured: str
    verdict: Verdict


class Estimate(NamedTuple):
    mean: float
    error: float
    """Two standard errors."""

    @classmethod
    def of(cls, samples: Any) -> "Estimate":
        values = np.asarray(samples, dtype=float)
        spread = values.std(ddof=1) if values.size > 1 else math.inf
        return cls(float(values.mean()), float(2 * spread / math.sqrt(values.size)))

    def __format__(self, style: str) -> str:
        style = style or ".3f"
        return f"{self.mean:{style}} ± {self.error:{style}}"

    def within(self, low: float = -math.inf, high: float = math.inf) -> Verdict:
        if low <= self.mean - self.error and self.mean + self.error <= high:
            return "holds"
        overlaps = self.mean + self.error >= low and self.mean - self.error <= high
        return "inconclusive" if overlaps else "fails"


def gain(better: Any, worse: Any) -> Estimate:
    """The difference, paired by seed."""
    return Estimate.of(np.subtract(better, worse))


def exactly(condition: Any) -> Verdict:
    """For what is computed rather than sampled."""
    return "holds" if condition else "fails"


def every(verdicts: Iterable[Verdict]) -> Verdict:
    found = set(verdicts)
    if "fails" in found:
        return "fails"
    return "holds" if found == {"holds"} else "inconclusive"


def by_key(estimates: dict[str, Estimate], name: str = "", style: str = ".3f") -> str:
    return "; ".join(f"{name}{key}: {estimate:{style}}" for key, estimate in estimates.items())


def estimates(by_setting: dict[str, Any], part: str | None = None) -> dict[str, Estimate]:
    return {key: Estimate.of(found[part] if part else found) for key, found in by_setting.items()}
