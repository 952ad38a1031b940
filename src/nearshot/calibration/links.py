"""Link functions for amounts and counts: the learner fits a root or a logarithm of the number.

A *latent* value is a number on the link's scale, as the learner's outputs are.
"""

import math
from typing import Literal, NamedTuple, Self

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

LinkName = Literal["identity", "sqrt", "log"]
LINK_POWERS: dict[LinkName, float] = {"identity": 1, "sqrt": 0.5, "log": 0}
"""Each link's Box-Cox power."""

_BISECTION_STEPS = 40
_LOG10_SCALE_RANGE = (-0.7, 0.3)
"""`log_likelihood` tries error scales from a fifth of the mean absolute error up to twice it."""
_N_SCALES = 41


class Link(NamedTuple):
    """The identity, square root or logarithm of a number that is never negative.

    Past `top` the link goes on as a straight line. A far row can have a large output, whose
    exponential would otherwise swamp any total.
    """

    power: float
    """1 for the identity, 0.5 for the square root, and 0 for the logarithm."""
    shift: float
    """What is added before the logarithm, if there are zeros."""
    top: float
    """The largest number among the examples."""

    @classmethod
    def fit(cls, name: LinkName, y: Tensor) -> Self:
        """Build the transform `name` (identity, square root or logarithm) for the targets `y`.

        None of `y` may be negative. If some are zero, the smallest positive one is added before the
        logarithm is taken. Beyond the largest of `y`, the transform goes on as a straight line.
        """
        positive = y[y > 0] if y.any() else y.new_ones(1)
        has_zeros = not y.all()
        shift = positive.min().item() if name == "log" and has_zeros else 0.0
        return cls(LINK_POWERS[name], shift, top=positive.max().item())

    @property
    def name(self) -> LinkName:
        """Return which transform of the target this is: "identity", "sqrt" or "log"."""
        return next(name for name, power in LINK_POWERS.items() if power == self.power)

    def is_defined_down_to(self, smallest: float) -> bool:
        """Return whether this transform of the target accepts numbers as small as `smallest`.

        Negative numbers are never accepted. Zero is, except by a logarithm with no shift added
        first.
        """
        if smallest == 0:
            return self.power != 0 or self.shift != 0
        return smallest > 0

    def __call__(self, y: Tensor) -> Tensor:
        """Return the targets `y` as the learner fits them: unchanged, as roots or as logarithms.

        Beyond `top`, the largest target among the examples, the curve goes on as a straight line.
        """
        if self.power == 1:
            return y
        capped = y.clamp_max(self.top)
        curved = (capped + self.shift).log() if self.power == 0 else capped.sqrt()
        return curved + (y - capped) / self._inverse_slope_at_top

    def inverse(self, latent: Tensor) -> Tensor:
        """Undo the root or logarithm: map the values `latent` back to targets, never negative.

        The identity only clips at zero. The others go on as a straight line beyond `top`, the
        largest target among the examples.
        """
        if self.power == 1:
            return latent.clamp_min(0)
        latent_top = self(torch.tensor(self.top, dtype=torch.float64)).to(latent)
        capped = latent.clamp_max(latent_top)
        curved = capped.exp() - self.shift if self.power == 0 else capped.clamp_min(0).square()
        return curved.clamp_min(0) + (latent - capped) * self._inverse_slope_at_top

    def mean(self, latent: Tensor, spread: float) -> Tensor:
        """Estimate the target's mean from `latent`, an uncertain prediction of its root or log.

        `spread` is the size of that uncertainty. The result is the average of the two targets that
        `latent` − `spread` and `latent` + `spread` map back to.
        """
        return (self.inverse(latent - spread) + self.inverse(latent + spread)) / 2

    def unbiasing_spread(self, outputs: Tensor, y: Tensor) -> float:
        """Return the `spread` for `self.mean` at which the predictions add up to the total of `y`.

        `outputs` are held-out predictions of the root or logarithm of the targets `y`. Simply
        inverting them gives medians, which fall short of a skewed target's total. `self.mean`
        corrects that by averaging the inverses of output ± spread. The spread is capped at twice
        the root-mean-square error. It is 0 for the identity, or if the total is reached without it.
        """
        if self.power == 1:
            return 0.0
        low = 0.0
        high = 2 * (self(y) - outputs).square().mean().sqrt().item()
        for _ in range(_BISECTION_STEPS):
            middle = (low + high) / 2
            if self.mean(outputs, middle).sum() < y.sum():
                low = middle
            else:
                high = middle
        return low

    def log_likelihood(self, outputs: Tensor, y: Tensor) -> float:
        """Return the log likelihood of the targets `y` under this transform, such as a logarithm.

        `outputs` are held-out predictions of the transformed targets. Their errors are taken to be
        logistic, at the likeliest of a grid of scales. Each target stands for the bin of all
        numbers that round to it, so the likelihood is a probability and not a density. That lets
        different transforms be compared, on counts and zeros too.
        """
        half_bin = (_infer_resolution(y) / 2).maximum(y * 1e-9)
        # The errors at which a row would leave its bin. The bin of zero has no lower edge.
        lower_errors = self(y - half_bin).where(y > 0, -math.inf) - outputs
        upper_errors = self(y + half_bin) - outputs

        mean_error = (self(y) - outputs).abs().mean().clamp_min(1e-300)
        scales = mean_error * torch.logspace(*_LOG10_SCALE_RANGE, _N_SCALES).to(y)[:, None]
        lower, upper = lower_errors / scales, upper_errors / scales
        # σ(b) − σ(a) = σ(b) σ(−a) (1 − exp(a − b)), whose logarithm stays accurate in the tails.
        log_masses = logsigmoid(upper) + logsigmoid(-lower) + (-(lower - upper).expm1()).log()
        return log_masses.sum(dim=1).max().item()

    @property
    def _inverse_slope_at_top(self) -> float:
        """Return the derivative of the target with respect to its root or logarithm, at `top`.

        `top` is the largest target among the examples. Beyond it, the transform keeps this slope.
        """
        return self.top + self.shift if self.power == 0 else 2 * self.top**0.5


def _infer_resolution(y: Tensor) -> Tensor:
    """Return the step to which the numbers `y` seem to be rounded, as a scalar.

    If some are zero, it is the smallest positive one. Otherwise it is the smallest gap between
    distinct values, with zero counted as one of those.
    """
    smallest_positive = y[y > 0].min()
    if not y.all():
        return smallest_positive
    return y.unique().diff(prepend=y.new_zeros(1)).min()
