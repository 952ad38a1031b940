"""From a learner's raw outputs to numbers and their intervals, fitted on held-out examples."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from nearshot.calibration.links import Link
from nearshot.calibration.temperature import Calibration, Prior, newton_minimum
from nearshot.errors import InputError
from nearshot.notices import Notice, notify

_KNOTS = 9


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
    """Intervals from held-out errors, wider where those are larger, and far from the examples."""

    errors: Tensor
    """Absolute held-out errors over their rows' stretch, in rising order."""
    typical_distance: float
    distance_share: float
    by_size: Tensor = field(default_factory=lambda: torch.ones(1, 2).double())
    """For a pretrained learner: numbers of examples, each with the factor that errors then have."""
    widening: Tensor | None = None
    """Outputs in rising order, and under them the factor that errors have there."""
    link_numbers: Tensor | None = None
    spread: float = 0.0
    """Of the outputs, for the link's mean."""
    centre: float = 0.0
    """The output that says nothing of a row."""

    @classmethod
    def fit(cls, outputs: Tensor, errors: Tensor, distances: Tensor, prior: Prior) -> Self:
        typical = distances.mean().item() or math.inf
        raw = cls(errors.abs() * prior.inflation, typical, prior.distance_share)
        sizes = raw.errors / raw._stretch(outputs, distances)
        raw = replace(raw, widening=_widening(outputs, sizes, prior.widening_sd))
        return replace(raw, errors=(raw.errors / raw._stretch(outputs, distances)).sort().values)

    def through(self, link: Link, outputs: Tensor, y: Tensor) -> Self:
        """For errors that were measured after this link, at these held-out outputs."""
        spread, centre = link.unbiasing_spread(outputs, y), link(y).mean().item()
        return replace(self, link_numbers=y.new_tensor(link), spread=spread, centre=centre)

    @property
    def link(self) -> Link | None:
        return None if self.link_numbers is None else Link(*self.link_numbers.tolist())

    def __call__(self, outputs: Tensor) -> Tensor:
        return link.mean(outputs, self.spread) if (link := self.link) else outputs

    def line_at(self, outputs: Tensor) -> tuple[Tensor | float, Tensor | float]:
        if self.link_numbers is None:
            return 1.0, 0.0
        slope = self.slope_from(outputs.new_tensor(self.centre), outputs)
        return slope, self(outputs) - slope * outputs

    def slope_from(self, origin: Tensor, outputs: Tensor) -> Tensor | float:
        if self.link_numbers is None:
            return 1.0
        start, end = origin.double(), outputs.double()
        least = 1e-7 * (start.abs() + self.errors[-1]) + 1e-300
        end = end.where((end - start).abs() > least, start + least)
        return ((self(end) - self(start)) / (end - start)).to(outputs)

    def with_sizes(self, errors: Mapping[int, float]) -> Self:
        unit = errors[max(errors)]
        by_size = [[size, error / unit if unit else 1] for size, error in sorted(errors.items())]
        return replace(self, by_size=torch.tensor(by_size, dtype=torch.float64))

    def for_size(self, n_examples: int) -> Self:
        sizes, factors = self.by_size.mT.tolist()
        factor = float(np.interp(math.log(n_examples), np.log(sizes), factors))
        return replace(self, errors=self.errors * factor, by_size=torch.ones(1, 2).double())

    def ends(self, outputs: Tensor, distances: Tensor, level: float) -> tuple[Tensor, Tensor]:
        """They hold the prediction too, which lies above the middle of a skewed number's range."""
        half = self._size(level) * self._stretch(outputs, distances)
        if (link := self.link) is None:
            return outputs - half, outputs + half
        return link.inverse(outputs - half), link.inverse(outputs + half).maximum(self(outputs))

    def _size(self, level: float) -> float:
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
        return float(size)

    def _stretch(self, outputs: Tensor, distances: Tensor) -> Tensor:
        stretch = (1 + self.distance_share * (distances / self.typical_distance - 1)).sqrt()
        if self.widening is None:
            return stretch
        factors = np.interp(outputs.cpu().numpy(), *self.widening.cpu().numpy())
        return stretch * stretch.new_tensor(factors)


def _widening(outputs: Tensor, sizes: Tensor, prior_sd: float) -> Tensor | None:
    """The likeliest scale of Laplace errors whose logarithm is linear in the output's rank."""
    knots = outputs.quantile(torch.linspace(0, 1, _KNOTS).to(outputs))
    if not (sizes.any() and (knots.diff() > 0).any()):
        return None
    # Outputs that tie share the mean of their ranks, which have a standard deviation of 1.
    ranks = torch.linspace(-(3**0.5), 3**0.5, _KNOTS).to(knots)
    ties = ((knots[:, None] - knots).abs() <= 1e-6 * (knots[-1] - knots[0])).to(knots)
    ranks = ties @ ranks / ties.sum(dim=1)
    places = knots.new_tensor(np.interp(outputs.cpu(), knots.cpu(), ranks.cpu()))
    places, logs = places - places.mean(), (sizes / sizes.mean()).log()

    def loss(slope: Tensor) -> tuple[float, Tensor, Tensor]:
        scaled = logs - slope * places
        mean = (weights := scaled.softmax(dim=0)) @ places
        value = len(sizes) * scaled.logsumexp(dim=0) + (slope / prior_sd) ** 2 / 2
        curvature = len(sizes) * weights @ (places - mean).square() + prior_sd**-2
        return value.item(), slope / prior_sd**2 - len(sizes) * mean, curvature.view(1, 1)

    return torch.stack([knots, (newton_minimum(loss, knots.new_zeros(1))[0] * ranks).exp()])
