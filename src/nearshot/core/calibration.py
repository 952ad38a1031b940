"""From a learner's raw outputs to probabilities and intervals, fitted on held-out examples."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from nearshot.errors import InputError
from nearshot.notices import Notice, notify

_PRIOR_DOUBT = 0.5


class FewForInterval(Notice):
    level: float
    needed: int
    found: int
    says = (
        "An interval at level {level:g} needs {needed} different examples to hold out, and there "
        "are {found}. The default is used, which assumes normal errors."
    )


def default_temperature(n_classes: int, *, embeddings: bool) -> float:
    """A vote is shared among more rivals as classes are added, so it takes more to sharpen it."""
    return (4 + 4 * math.log(n_classes)) if embeddings else (2 + 1.5 * math.log(n_classes))


@dataclass(frozen=True)
class TemperatureScaling:
    """logits = temperature · (output − usual) + bias."""

    temperature: float
    usual: Tensor
    bias: Tensor
    softens: bool = False
    """Whether a row's temperature falls as its best class's lead grows.

    With one temperature, answers about text are too sure where the lead is large, and too
    doubtful where it is small.
    """

    @classmethod
    def fit(
        cls,
        outputs: Tensor,
        labels: Tensor,
        frequencies: Tensor | None,
        default: float,
        doubt: float = 0.5,
        softens: bool = False,
    ) -> tuple["TemperatureScaling", float]:
        """The likeliest map given held-out outputs and a prior; and −log of that posterior.

        `doubt` is the prior's standard deviation for the logarithm of the temperature.
        An output that says no more than the class `frequencies` maps to them. Without them there
        is no bias, so the map keeps the argmax.
        """
        outputs = outputs.double()
        usual = log_prior = outputs.new_zeros(outputs.shape[-1])
        if frequencies is not None:
            usual, log_prior = frequencies - frequencies.mean(), frequencies.log()
        evidence = outputs - usual
        evidence = evidence * _softening(evidence) if softens else evidence
        truth = torch.eye(outputs.shape[-1]).to(outputs)[labels]

        precision = torch.tensor([doubt, _PRIOR_DOUBT]).to(outputs) ** -2

        def loss(point: Tensor) -> tuple[float, Tensor, Tensor]:
            """At (log of temperature over the default, weight of the prior less 1)."""
            scaled = evidence * (default * point[0].exp())
            log_p = (scaled + (1 + point[1]) * log_prior).log_softmax(dim=-1)
            p, tangents = log_p.exp(), torch.stack([scaled, log_prior.expand_as(scaled)])
            tangents = tangents - (p * tangents).sum(dim=-1, keepdim=True)
            slope = -(truth * tangents).sum(dim=(1, 2))
            curvature = (p * tangents).flatten(1) @ tangents.flatten(1).mT + precision.diag()
            # The exponential's own bend, as far as it leaves the curvature positive.
            curvature[0, 0] += slope[0].clamp_min(-0.9 / curvature.inverse()[0, 0])
            value = precision @ point.square() / 2 - (log_p * truth).sum()
            return value.item(), slope + precision * point, curvature

        best, least = _newton(loss, outputs.new_zeros(2))
        temperature = default * math.exp(best[0])
        return cls(temperature, usual, (1 + best[1]) * log_prior, softens), least

    def __call__(self, outputs: Tensor) -> Tensor:
        temperature, offset = self.line_at(outputs)
        return temperature * outputs + offset

    def line_at(self, outputs: Tensor) -> tuple[Tensor | float, Tensor]:
        """The slope and the offset that take each row's output to its logits."""
        usual = self.usual.to(outputs)
        slope = self.temperature * _softening(outputs - usual) if self.softens else self.temperature
        return slope, self.bias.to(outputs) - slope * usual


def _newton(
    loss: Callable[[Tensor], tuple[float, Tensor, Tensor]], point: Tensor
) -> tuple[Tensor, float]:
    """The minimum and its value. SciPy's optimisers take longer to import than a small fit does."""
    value, slope, curvature = loss(point)
    reach = 1.0
    for _ in range(100):
        step = torch.linalg.solve(curvature, -slope)
        if (size := step.abs().max().item()) < 1e-10:
            break
        trial = point + step * min(1, reach / size)
        if (found := loss(trial))[0] <= value * (1 + 1e-12):
            point, (value, slope, curvature) = trial, found
        else:
            reach = min(reach, size) / 2
    return point, value


def _softening(evidence: Tensor) -> Tensor:
    best_two = evidence.topk(2, dim=-1).values
    return (0.7 - 2.3 * best_two.diff(dim=-1)).rsqrt()


@dataclass(frozen=True)
class ConformalIntervals:
    """Conformal intervals from held-out errors, wider for rows that lie far from the examples."""

    errors: Tensor
    """Absolute held-out errors over their rows' stretch, in rising order."""
    typical_distance: float
    by_size: Tensor = field(default_factory=lambda: torch.ones(1, 2).double())
    """For a pretrained learner: numbers of examples, each with the factor that errors then have."""

    @classmethod
    def fit(cls, errors: Tensor, distances: Tensor) -> "ConformalIntervals":
        typical = distances.mean().item() or math.inf
        return cls((errors.abs() / _stretch(distances, typical)).sort().values, typical)

    def for_size(self, n_examples: int) -> "ConformalIntervals":
        sizes, factors = self.by_size.mT.tolist()
        factor = float(np.interp(math.log(n_examples), np.log(sizes), factors))
        return ConformalIntervals(self.errors * factor, self.typical_distance)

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
        return size * _stretch(distances, self.typical_distance)


def _stretch(distances: Tensor, typical: float) -> Tensor:
    return ((1 + distances / typical) / 2).sqrt()
