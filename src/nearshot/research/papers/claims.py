"""Claims, and the rules that turn measurements into verdicts."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from nearshot.core.scores import margin_of_error
from nearshot.research.papers.controls import Scores

Verdict = Literal["holds", "fails", "inconclusive"]
LEAST_CUT = 0.02
"""To beat a control is to remove this share of its error."""


@dataclass(frozen=True)
class Claim:
    id: str
    claim: str
    expected: str
    measured: str
    verdict: Verdict
    """By the claim's own tolerance. `against_controls` may lower it."""
    rests_on: Mapping[str, Scores] = field(default_factory=dict)
    """The trained models that it speaks of, by setting."""
    credits_training: bool = True
    """If not, the model need not beat itself untrained."""

    def against_controls(self) -> tuple[Verdict, str]:
        """The verdict, and the scores in the setting where a control comes closest."""
        if not self.rests_on:
            return self.verdict, ""
        leads = {
            (setting, name): _lead(found, name)
            for setting, found in self.rests_on.items()
            for name in found["controls"]
            if self.credits_training or not name.startswith("untrained")
        }
        setting, rival = min(leads, key=lambda key: leads[key].mean - leads[key].error)
        beaten = every(lead.within(LEAST_CUT) for lead in leads.values())
        found = self.rests_on[setting]
        shown = {"trained": found["trained"], **found["controls"], "best possible": found["best"]}
        text = ", ".join(f"{name} {np.mean(each):.3f}" for name, each in shown.items() if each)
        text = f"{setting}: {text}" if setting else text.capitalize()
        if beaten != "holds":
            text += f". Not {'clearly ' * (beaten == 'inconclusive')}better than the {rival}"
            text += " model" * (rival == "untrained")
        return every([self.verdict, beaten]), text


class Estimate(NamedTuple):
    mean: float
    error: float
    """Half the width of Student's 95% interval."""

    @classmethod
    def of(cls, samples: Any) -> "Estimate":
        values = np.asarray(samples, dtype=float).ravel()
        return cls(float(values.mean()), float(margin_of_error(values)))

    def __format__(self, style: str) -> str:
        style = style or ".3f"
        return f"{self.mean:{style}} ± {self.error:{style}}"

    def within(self, low: float = -math.inf, high: float = math.inf) -> Verdict:
        if low <= self.mean - self.error and self.mean + self.error <= high:
            return "holds"
        overlaps = self.mean + self.error >= low and self.mean - self.error <= high
        return "inconclusive" if overlaps else "fails"


def _lead(found: Scores, control: str) -> Estimate:
    """The share of the control's error that the trained model removes."""
    ours, theirs = (
        np.abs(np.subtract(each, found["perfect"]))
        for each in (found["trained"], found["controls"][control])
    )
    return Estimate.of((theirs - ours) / np.maximum(theirs, 1e-12))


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


def by_key(estimates: Mapping[str, Estimate], name: str = "", style: str = ".3f") -> str:
    return "; ".join(f"{name}{key}: {estimate:{style}}" for key, estimate in estimates.items())


def estimates(by_setting: Mapping[str, Any], part: str | None = None) -> dict[str, Estimate]:
    return {key: Estimate.of(found[part] if part else found) for key, found in by_setting.items()}


def trained(by_setting: Mapping[str, Scores]) -> dict[str, Estimate]:
    return estimates(by_setting, "trained")


def pick(by_setting: Mapping[str, Any], part: str | None = None, name: str = "") -> dict[str, Any]:
    """One part of each setting's results, with the setting's name before its value."""
    return {f"{name}{key}": found[part] if part else found for key, found in by_setting.items()}
