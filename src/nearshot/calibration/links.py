"""Links for amounts and counts: the learner descends on a root or a logarithm of the number."""

import math
from typing import Literal, NamedTuple, Self

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

LinkName = Literal["identity", "sqrt", "log"]
POWERS: dict[LinkName, float] = {"identity": 1, "sqrt": 0.5, "log": 0}


class Link(NamedTuple):
    """For a number that is never negative. Past `top` it goes on as a straight line.

    A far row can have a large output, whose exponential would swamp any total.
    """

    power: float
    shift: float
    """Added before the logarithm, if there are zeros."""
    top: float

    @classmethod
    def of(cls, name: LinkName, y: Tensor) -> Self:
        positive = y[y > 0] if y.any() else y.new_ones(1)
        shift = positive.min().item() if name == "log" and not y.all() else 0.0
        return cls(POWERS[name], shift, positive.max().item())

    @property
    def name(self) -> LinkName:
        return next(name for name, power in POWERS.items() if power == self.power)

    def admits(self, least: float) -> bool:
        return least > 0 or (least == 0 and bool(self.power or self.shift))

    def __call__(self, y: Tensor) -> Tensor:
        if self.power == 1:
            return y
        within = y.clamp_max(self.top)
        bent = within.sqrt() if self.power else (within + self.shift).log()
        return bent + (y - within) / self._last_slope

    def inverse(self, latent: Tensor) -> Tensor:
        if self.power == 1:
            return latent.clamp_min(0)
        within = latent.clamp_max(self(torch.tensor(self.top, dtype=torch.float64)).to(latent))
        bent = within.clamp_min(0).square() if self.power else within.exp() - self.shift
        return bent.clamp_min(0) + (latent - within) * self._last_slope

    def mean(self, latent: Tensor, spread: float) -> Tensor:
        """Of the number, if the latent value may be off by `spread` either way."""
        return (self.inverse(latent - spread) + self.inverse(latent + spread)) / 2

    def unbiasing_spread(self, outputs: Tensor, y: Tensor) -> float:
        """The spread at which the means at these held-out outputs add up to the true total.

        The inverse alone gives a median, and the medians of skewed numbers fall short of their sum.
        """
        if self.power == 1:
            return 0.0
        low, high = 0.0, 2 * (self(y) - outputs).square().mean().sqrt().item()
        for _ in range(40):
            is_short = self.mean(outputs, middle := (low + high) / 2).sum() < y.sum()
            low, high = (middle, high) if is_short else (low, middle)
        return low

    def log_likelihood(self, outputs: Tensor, y: Tensor) -> float:
        """Of the numbers, under logistic errors round these outputs, at the likeliest scale.

        Each stands for all that round to it. So links can be compared, on counts and zeros too.
        """
        least = y[y > 0].min()
        step = least if not y.all() else y.unique().diff(prepend=0 * least[None]).min()
        half = (step / 2).maximum(y * 1e-9)
        low, high = self(y - half).where(y > 0, -math.inf) - outputs, self(y + half) - outputs
        typical = (self(y) - outputs).abs().mean().clamp_min(1e-300)
        scales = typical * torch.logspace(-0.7, 0.3, 41).to(y)[:, None]
        low, high = low / scales, high / scales
        chances = logsigmoid(high) + logsigmoid(-low) + (-(low - high).expm1()).log()
        return chances.sum(dim=1).max().item()

    @property
    def _last_slope(self) -> float:
        return 2 * self.top**0.5 if self.power else self.top + self.shift
