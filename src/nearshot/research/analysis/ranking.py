"""From how much each candidate misses, to the one that is named."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from torch import Tensor

from nearshot.research.analysis.candidates import TRIVIAL, imitate
from nearshot.research.analysis.fitting import Answered, Candidate, Imitation
from nearshot.research.analysis.probes import Probe

_AS_GOOD = 1.3
"""A simpler candidate is as good if it may miss no more than this many times what the best does."""
_NEGLIGIBLE = 1e-7
_WORTH_EXTENDING = 0.05
"""Of the tolerance: what a candidate must gain over its own special case."""
Misses = NDArray[np.float64]
"""A share missed, and then its resamples."""


@dataclass(frozen=True)
class Ranking:
    imitations: dict[str, Imitation]
    """The simplest first."""
    misses: dict[str, dict[str, Misses]]
    """By candidate, and then by probe."""
    extends: dict[str, Sequence[str]]
    tolerance: float
    blind: set[str]
    """Learning algorithms that come nearest at settings where they ignore the query."""
    flat: set[str]
    """Probes to which the model's answers hardly vary."""

    @classmethod
    def of(
        cls,
        candidates: list[Candidate],
        fitting: Answered,
        probes: Mapping[str, Probe],
        tolerance: float,
    ) -> "Ranking":
        imitations = imitate(candidates, fitting)
        misses = {
            name: {key: probe.missed_by(one.model) for key, probe in probes.items()}
            for name, one in imitations.items()
        }
        learners = {one.name for one in candidates if one.uses_inputs}
        blind = {name for name in learners if _is_blind(imitations[name].model(fitting.episode))}
        flat = {key for key, probe in probes.items() if probe.is_flat}
        extends = {one.name: one.extends for one in candidates}
        return cls(imitations, misses, extends, tolerance, blind, flat)

    def missed(self, name: str, probe: str = "predictions") -> float:
        return float(self.misses[name][probe][0])

    def beyond_trivial(self, name: str) -> Misses:
        """What it misses, as a share of what the better trivial predictor misses."""
        trivial = self.misses[min(TRIVIAL, key=self.missed)]["predictions"]
        return (self.misses[name]["predictions"] + 1e-300) / (trivial + 1e-300)

    def fits(self, name: str) -> bool:
        is_needed = name in TRIVIAL or self.beyond_trivial(name)[0] <= self.tolerance
        return bool(self.missed(name) <= self.tolerance and is_needed)

    @property
    def nearest(self) -> str:
        return min(self._contenders(list(self.misses)), key=self.missed)

    @cached_property
    def named(self) -> list[str]:
        """The candidates that fit, and about as well as any, the simplest first.

        Shifted prompts break a tie only if some candidate explains the model there too.
        """
        names = self._contenders(list(filter(self.fits, self.misses)))
        if not names and "predictions" in self.flat:
            return ["constant"]
        for probe in ("predictions", "predictions_shifted"):
            each = {name: self.misses[name][probe] for name in names if probe in self.misses[name]}
            least = min(each.values(), key=lambda found: found[0], default=None)
            if least is not None and (probe == "predictions" or least[0] <= self.tolerance / 10):
                excess = {name: each[name][1:] - _AS_GOOD * least[1:] for name in names}
                names = [name for name in names if np.quantile(excess[name], 0.025) <= _NEGLIGIBLE]
        return names

    def _contenders(self, names: list[str]) -> list[str]:
        """Without any that is blind, or adds nothing to a special case of itself."""
        names = [name for name in names if name not in self.blind]
        return [
            name
            for name in names
            if not any(
                self.missed(base) - self.missed(name) <= _WORTH_EXTENDING * self.tolerance
                for base in self.extends[name]
                if base in names
            )
        ]

    def about(self, name: str) -> str:
        settings = spell_settings(self.imitations[name].settings)
        return f"{name} ({settings})" if settings else name

    def table(self) -> pl.DataFrame:
        rows = []
        for name, misses in self.misses.items():
            row: dict[str, Any] = {"candidate": name}
            row["settings"] = spell_settings(self.imitations[name].settings)
            for probe, found in (misses | {"beyond_trivial": self.beyond_trivial(name)}).items():
                low, high = 1 - np.quantile(found[1:], [0.975, 0.025])
                row |= {probe: 1 - found[0], f"{probe}_low": low, f"{probe}_high": high}
            rows.append(row)
        return pl.DataFrame(rows).sort("predictions", descending=True, maintain_order=True)

    def verdict(self) -> str:
        """The name and its agreement, or why there is none."""
        name = self.named[0] if self.named else self.nearest
        if name == "constant" and self.named:
            return f"The model acts as {self.about(name)}: its answers hardly vary, if at all."
        explains = f"explains {max(0, 1 - self.missed(name)):.2%} of the variance of its answers"
        if name not in TRIVIAL:
            trivial, rest = min(TRIVIAL, key=self.missed), max(0, 1 - self.beyond_trivial(name)[0])
            if self.missed(trivial) < 0.9:
                explains += f", and {rest:.2%} of what the prompt's mean label leaves"
        if self.named:
            return f"The model acts as {self.about(name)}, which {explains}."
        needs = f"A name takes {100 * (1 - self.tolerance):.4g}%."
        return f"None of the candidates fits. The nearest, {self.about(name)}, {explains}. {needs}"


def _is_blind(answers: Tensor) -> bool:
    within, overall = (answers - answers.mean(dim=dims, keepdim=True) for dims in ((1,), (0, 1)))
    return answers.shape[1] > 1 and bool(within.square().sum() <= 0.01 * overall.square().sum())


def spell_settings(settings: Mapping[str, float]) -> str:
    return ", ".join(f"{name} = {value:.3g}" for name, value in settings.items())
