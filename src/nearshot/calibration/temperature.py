"""From a learner's raw outputs to probabilities, fitted on held-out examples."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from nearshot.core.specs import Settings


class Prior(Settings):
    """What a recipe expects of a calibration. Each kind reads the fields that it needs."""

    temperature: float = 1.0
    temperature_sd: float = 0.5
    """The standard deviation of its logarithm."""
    frequency_sd: float | None = 0.5
    """The same for the power of the class frequencies. None leaves them out."""
    even_rows: float = 0.0
    """The frequencies start from so many examples, shared evenly."""
    unseen_rows: float = 0.0
    """A class with no example is thought as common as the others, up to so many examples."""
    softening: tuple[float, float] | None = None
    """(a, b): a row's temperature is divided by √(a + b · its best class's lead)."""
    tie_margin: float = 1e-10
    """Outputs that differ by less than this are a tie."""
    inflation: float = 1.0
    """How much larger real errors are than held-out ones."""
    distance_share: float = 0.5
    """The part of an error's variance that grows with the row's distance from the examples."""
    widening_sd: float = 0.25
    """Of the change in the errors' logarithm, for a standard deviation of the outputs' rank."""
    ordinal_start: tuple[float, float] = (1.0, 0.5)
    """For a rating: the weight of a level's own evidence, and that of the levels' frequencies."""
    ordinal_sds: tuple[float, float, float, float] = (0.5, 1.0, 0.5, 0.5)
    """Of the curve's relative precision, a stretch of the latent rating, and those two weights."""


class Calibration:
    """A subclass is a dataclass of numbers and tensors, and all of them are saved."""

    def __call__(self, outputs: Tensor) -> Tensor:
        slope, offset = self.line_at(outputs)
        return slope * outputs + offset

    def line_at(self, outputs: Tensor) -> tuple[Tensor | float, Tensor | float]:
        """The slope and the offset that take each row's output to its scores."""
        return 1.0, 0.0

    def slope_from(self, origin: Tensor, outputs: Tensor) -> Tensor | float:
        """By which a change of the output, from the origin's, is a change of the scores."""
        return self.line_at(outputs)[0]

    def with_sizes(self, errors: Mapping[int, float]) -> Self:
        """Told the typical error at each number of examples. It was fitted at the largest."""
        return self

    def for_size(self, n_examples: int) -> Self:
        return self


@dataclass(frozen=True)
class TemperatureScaling(Calibration):
    """logits = temperature · (output − usual) + bias."""

    temperature: float
    usual: Tensor
    bias: Tensor
    tie_margin: float
    softening: Tensor | None = None

    @classmethod
    def fit(
        cls, outputs: Tensor, labels: Tensor, counts: Tensor, prior: Prior
    ) -> tuple[Self, float]:
        """The likeliest map given held-out outputs and the prior; and −log of that posterior.

        An output that says no more than the classes' `counts` maps to their frequencies.
        """
        outputs, default = outputs.double(), prior.temperature
        usual = log_prior = outputs.new_zeros(outputs.shape[-1])
        if prior.frequency_sd:
            usual, log_prior = expected(counts.to(outputs), prior)
        softening = outputs.new_tensor(prior.softening) if prior.softening else None
        evidence = (evidence := outputs - usual) * _softened(evidence, softening)
        precision = outputs.new_tensor([prior.temperature_sd, prior.frequency_sd or 1]) ** -2
        observed = torch.stack([evidence.gather(1, labels[:, None]).sum(), log_prior[labels].sum()])

        def loss(point: Tensor) -> tuple[float, Tensor, Tensor]:
            """At (log of temperature over the prior's, power of the frequencies less 1)."""
            scale = default * math.exp(point[0])
            log_p = torch.add((1 + point[1]) * log_prior, evidence, alpha=scale).log_softmax(dim=-1)
            weighted = (p := log_p.exp()) * evidence
            means = torch.stack([weighted.sum(dim=-1), p @ log_prior])
            mixed, squares = weighted.sum(dim=0) @ log_prior, p.sum(dim=0) @ log_prior.square()
            moments = torch.stack([weighted.flatten() @ evidence.flatten(), mixed, mixed, squares])
            chain = point.new_tensor([scale, 1])
            slope = chain * (means.sum(dim=1) - observed)
            covariance = moments.view(2, 2) - means @ means.mT
            curvature = chain.outer(chain) * covariance + precision.diag()
            # The exponential's own bend, as far as it leaves the curvature positive.
            curvature[0, 0] += slope[0].clamp_min(-0.9 / curvature.inverse()[0, 0])
            value = precision @ point.square() / 2 - log_p.gather(1, labels[:, None]).sum()
            return value.item(), slope + precision * point, curvature

        best, least = newton_minimum(loss, outputs.new_zeros(2))
        temperature, bias = default * math.exp(best[0]), (1 + best[1]) * log_prior
        return cls(temperature, usual, bias, prior.tie_margin, softening), least

    def line_at(self, outputs: Tensor) -> tuple[Tensor | float, Tensor]:
        usual = self.usual.to(outputs)
        slope = self.temperature * _softened(outputs - usual, self.softening)
        return slope, self.bias.to(outputs) - slope * usual


def expected(counts: Tensor, prior: Prior) -> tuple[Tensor, Tensor]:
    """The output that says nothing of a row, and the log of each class's chance then."""
    seen = counts + prior.even_rows / len(counts) if prior.even_rows else counts.clamp_min(1)
    typical = counts.sum() / counts.count_nonzero().clamp_min(1)
    thought = seen + (counts == 0) * typical.clamp_max(prior.unseen_rows)
    return (seen - seen.mean()) / seen.sum(), (thought / thought.sum()).log()


def _softened(evidence: Tensor, softening: Tensor | None) -> Tensor | float:
    if softening is None:
        return 1.0
    base, growth = softening.tolist()
    return evidence.topk(2, dim=-1).values.diff(dim=-1).mul_(-growth).add_(base).rsqrt_()


def newton_minimum(
    loss: Callable[[Tensor], tuple[float, Tensor, Tensor]], point: Tensor
) -> tuple[Tensor, float]:
    """The minimum and its value. SciPy's optimisers take longer to import than a small fit does."""
    value, slope, curvature = loss(point)
    reach = 1.0
    for _ in range(100):
        step = torch.linalg.solve(curvature, -slope)
        if (size := step.abs().max().item()) < 1e-4:
            # Each step doubles the digits, so this one needs no check.
            return point + step, value + (slope @ step).item() / 2
        trial = point + step * min(1, reach / size)
        if (found := loss(trial))[0] <= value * (1 + 1e-12):
            point, (value, slope, curvature) = trial, found
        else:
            reach = min(reach, size) / 2
    return point, value
