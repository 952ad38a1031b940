"""From a learner's raw outputs to numbers and their intervals, fitted on held-out examples."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from nearshot.core.calibration import Calibration, Prior
from nearshot.errors import InputError
from nearshot.notices import Notice, notify


class FewForInterval(Notice):
    level: float
    needed: int
    found: int
    says = (
        "An interval at level {level:g} needs {needed} different examples to hold out, and there "
        "are {found}. The default is used, which assumes normal errors."
    )


@dataclass(frozen=True)
class ConformalIntervals(Calibration):
    """Intervals from held-out errors, wider for rows that lie far from the examples."""

    errors: Tensor
    """Absolute held-out errors over their rows' stretch, in rising order."""
    typical_distance: float
    distance_share: float
    by_size: Tensor = field(default_factory=lambda: torch.ones(1, 2).double())
    """For a pretrained learner: numbers of examples, each with the factor that errors then have."""

    @classmethod
    def fit(cls, errors: Tensor, distances: Tensor, prior: Prior) -> Self:
        typical = distances.mean().item() or math.inf
        raw = cls(errors.abs() * prior.inflation, typical, prior.distance_share)
        return replace(raw, errors=(raw.errors / raw._stretch(distances)).sort().values)

    def with_sizes(self, errors: Mapping[int, float]) -> Self:
        unit = errors[max(errors)]
        by_size = [[size, error / unit if unit else 1] for size, error in sorted(errors.items())]
        return replace(self, by_size=torch.tensor(by_size, dtype=torch.float64))

    def for_size(self, n_examples: int) -> Self:
        sizes, factors = self.by_size.mT.tolist()
        factor = float(np.interp(math.log(n_examples), np.log(sizes), factors))
        return type(self)(self.errors * factor, self.typical_distance, self.distance_share)

    def half_widths(self, distances: Tensor, level: float) -> Tensor:
        if not 0 < level < 1:
            raise InputError(f"The level must lie between 0 and 1, such as 0.9, not {level}.")
        n = len(self.errors)
        rank = math.ceil((n + 1) * level - 1e-9)
        if rank <= n:
            size = self.errors[max(rank, 1) - 1].item()
        else:
            notify(FewForInterval(level, math.ceil(level / (1 - level) - 1e-9), n))
            from scipy import special

            spread = self.errors.square().mean().sqrt().item()
            size = max(special.stdtrit(n, (1 + level) / 2) * spread, self.errors[-1].item())
        return size * self._stretch(distances)

    def _stretch(self, distances: Tensor) -> Tensor:
        return (1 + self.distance_share * (distances / self.typical_distance - 1)).sqrt()
