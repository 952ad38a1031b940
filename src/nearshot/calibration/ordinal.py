"""From a learner's raw outputs to a probability for each level of a rating.

It is the adjacent-category logit model: the log odds of each level against the one below are
linear in one latent rating. A further term lets a level have evidence of its own.
"""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from nearshot.calibration.temperature import Calibration, Prior, expected, newton_minimum


def scale_axis(n_levels: int) -> Tensor:
    """The unit vector that rises evenly with the level, and sums to zero."""
    steps = torch.arange(n_levels, dtype=torch.float64) - (n_levels - 1) / 2
    return steps / steps.norm()


def stretched(values: Tensor, along: float, across: float) -> Tensor:
    """Rows of a value for each level, times one factor along the scale and another across it."""
    axis = scale_axis(values.shape[-1]).to(values)
    return across * values + (along - across) * (values @ axis)[..., None] * axis


@dataclass(frozen=True)
class OrdinalScaling(Calibration):
    """logits = the output, stretched along the scale and across it, + bias."""

    along: float
    across: float
    bias: Tensor
    contrast: float
    """What the codes keep of the differences between levels that their order does not explain."""

    @classmethod
    def fit(
        cls, outputs: Tensor, levels: Tensor, counts: Tensor, prior: Prior, contrast: float
    ) -> tuple[Self, float]:
        """The likeliest map given held-out outputs and the prior; and −log of that posterior.

        The prior is a normal curve round the latent rating, as wide as its held-out errors.
        """
        usual, log_prior = expected(counts.to(outputs).double(), prior)
        evidence, axis = (
            stretched(outputs.double(), 1, 1 / contrast) - usual,
            scale_axis(len(usual)),
        )
        places = (axis := axis.to(usual)) - log_prior.exp() @ axis
        unit = (log_prior.exp() @ places.square()).sqrt()
        latent = evidence @ (places := places / unit)
        bend, shape = -places.square() / 2, log_prior + places.square() / 2
        trend = latent[:, None] * places
        terms = torch.stack(torch.broadcast_tensors(trend + bend, trend, evidence, shape), dim=-1)

        # With nothing held out, the answer is a classifier's.
        start = usual.new_tensor([1, 0, prior.temperature, 1])
        if len(levels):
            sharp = 1 / (latent - places[levels]).square().mean().clamp(0.02, 1)
            start = usual.new_tensor([sharp, 0, *prior.ordinal_start])
        sds = usual.new_tensor(prior.ordinal_sds) * usual.new_tensor([start[0], 1, 1, 1])
        observed = terms[torch.arange(len(levels)), levels].sum(dim=0)

        def loss(point: Tensor) -> tuple[float, Tensor, Tensor]:
            log_p = (terms @ (start + sds * point)).log_softmax(dim=-1)
            means = (weighted := log_p.exp()[..., None] * terms).sum(dim=1)
            covariance = weighted.flatten(0, 1).mT @ terms.flatten(0, 1) - means.mT @ means
            value = point @ point / 2 - log_p.gather(1, levels[:, None]).sum()
            curvature = sds.outer(sds) * covariance + torch.eye(len(point)).to(point)
            return value.item(), point + sds * (means.sum(dim=0) - observed), curvature

        best, least = newton_minimum(loss, torch.zeros_like(start))
        precision, stretch, own, frequency = (start + sds * best).tolist()
        along = own + (precision + stretch) / unit.item() ** 2
        bias = precision * bend + frequency * shape - stretched(usual, along, own)
        return cls(along, own / contrast, bias, contrast), least

    def __call__(self, outputs: Tensor) -> Tensor:
        return stretched(outputs, self.along, self.across) + self.bias.to(outputs)

    def line_at(self, outputs: Tensor) -> tuple[float, Tensor]:
        """Along the scale, which is what explanations split."""
        return self.along, self(outputs) - self.along * outputs
