"""From a learner's raw outputs to a probability for each level of a rating.

This is the adjacent-category logit model: the log odds of each level against the one below are
linear in one latent rating. A further term lets a level have evidence of its own.

Level k has a position zₖ on the scale, standardised under the levels' frequencies πₖ. A row's
*evidence* e is its output less the output that says nothing, and its latent rating is t = ⟨e, z⟩.
Then

    logitₖ = precision · (t·zₖ − zₖ²/2) + stretch · t·zₖ + own · eₖ + frequency · (log πₖ + zₖ²/2)

The first term alone is a normal curve round t. The last is how far the frequencies depart from a
standard normal curve. The four weights are fitted on held-out outputs, under a normal prior.
"""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from nearshot.calibration.base import Calibration, CalibrationPrior
from nearshot.calibration.minimise import LossExpansion, minimise_by_newton
from nearshot.calibration.temperature import uninformed_prediction

_ERROR_VARIANCE_RANGE = (0.02, 1)
"""Limits on the variance of the prior's normal curve, where the levels' own variance is 1."""


def rating_axis(n_levels: int) -> Tensor:
    """Return the direction in which a rating rises, among vectors with an entry for each level.

    It is the unit vector of length `n_levels` whose entries rise in equal steps and sum to 0.
    """
    steps = torch.arange(n_levels, dtype=torch.float64) - (n_levels - 1) / 2
    return steps / steps.norm()


def stretch_levels(values: Tensor, along: float, across: float) -> Tensor:
    """Scale each row's linear trend over a rating's levels by `along`, and the rest by `across`.

    The trend is the row's projection on `rating_axis`, whose entries rise in equal steps from the
    lowest level to the highest. `values` and the result are (..., level).
    """
    axis = rating_axis(values.shape[-1]).to(values)
    return across * values + (along - across) * (values @ axis)[..., None] * axis


@dataclass(frozen=True)
class OrdinalScaling(Calibration):
    """The calibration for ratings: logits = stretch_levels(output, along, across) + bias."""

    along: float
    """The factor on the output's component along the scale, which says how high the rating is."""
    across: float
    """The factor on the rest of the output, which is the evidence for particular levels."""
    bias: Tensor
    """What is added to each level's logit: (level,)."""
    contrast: float
    """The factor by which the levels' codes were shrunk across the scale, for the learner."""

    @classmethod
    def fit(
        cls,
        outputs: Tensor,
        levels: Tensor,
        counts: Tensor,
        prior: CalibrationPrior,
        contrast: float,
    ) -> tuple[Self, float]:
        """Fit the map from raw outputs to logits over a rating's levels; return it and its loss.

        `outputs` are held-out outputs, (row, level), and `levels` are those rows' true levels.
        `counts` is the number of examples at each level. The learner was given label vectors in
        which all but the linear trend over the levels was multiplied by `contrast`, and that is
        undone here.

        The map's weights are the most probable under a prior, whose mean combines a normal curve
        round the predicted rating with each level's own output and frequency. The loss is the
        negative log posterior, up to a constant.
        """
        usual, log_frequencies = uninformed_prediction(counts.to(outputs).double(), prior)
        evidence = stretch_levels(outputs.double(), along=1, across=1 / contrast) - usual
        positions, axis_sd = _standardise_positions(log_frequencies.exp())
        latent = evidence @ positions

        trend = latent[:, None] * positions
        curve = -positions.square() / 2
        excess_frequency = log_frequencies + positions.square() / 2
        terms = torch.broadcast_tensors(trend + curve, trend, evidence, excess_frequency)

        if len(levels):
            error_variance = (latent - positions[levels]).square().mean()
            curve_precision = 1 / error_variance.clamp(*_ERROR_VARIANCE_RANGE)
            means = usual.new_tensor([curve_precision, 0, *prior.ordinal_start])
        else:
            # With nothing held out, these weights give nearly a plain classifier's logits.
            means = usual.new_tensor([1, 0, prior.temperature, 1])
        # The precision's standard deviation is given relative to its mean.
        sds = usual.new_tensor(prior.ordinal_sds) * usual.new_tensor([means[0], 1, 1, 1])
        weights, least_loss = _fit_softmax_weights(torch.stack(terms, dim=-1), levels, means, sds)

        # Gather the four terms into one factor along the scale, one across it, and a bias.
        precision, stretch, own, frequency = weights.tolist()
        along = own + (precision + stretch) / axis_sd.item() ** 2
        bias = precision * curve + frequency * excess_frequency - stretch_levels(usual, along, own)
        return cls(along, own / contrast, bias, contrast), least_loss

    def __call__(self, outputs: Tensor) -> Tensor:
        """Return a logit for each level of the rating from the raw `outputs`, both (row, level)."""
        return stretch_levels(outputs, self.along, self.across) + self.bias.to(outputs)

    def slope_and_offset(self, outputs: Tensor) -> tuple[float, Tensor]:
        """Return the slope and offset for which each level's logit is slope · output + offset.

        The slope is the factor on the output's linear trend over the rating's levels, since that
        trend is the only part that explanations split. The offset, (row, level), is all the rest.
        """
        return self.along, self(outputs) - self.along * outputs


def _standardise_positions(frequencies: Tensor) -> tuple[Tensor, Tensor]:
    """Return evenly spaced positions for a rating's levels, with mean 0 and variance 1: (level,).

    The mean and the variance are weighted by the levels' `frequencies`. The positions are made by
    standardising the evenly spaced unit vector `rating_axis`, and the second result is the standard
    deviation that it was divided by.
    """
    axis = rating_axis(len(frequencies)).to(frequencies)
    centred = axis - frequencies @ axis
    axis_sd = (frequencies @ centred.square()).sqrt()
    return centred / axis_sd, axis_sd


def _fit_softmax_weights(
    terms: Tensor, levels: Tensor, means: Tensor, sds: Tensor
) -> tuple[Tensor, float]:
    """Fit a softmax regression over a rating's levels, and return its weights and its loss.

    The logits are `terms` @ weights, where `terms` is (row, level, weight). `levels` holds each
    row's true level. The weights have independent normal priors with these `means` and `sds`, and
    the loss is the negative log posterior.
    """
    observed = terms[torch.arange(len(levels)), levels].sum(dim=0)

    def loss(point: Tensor) -> LossExpansion:
        """Return the softmax regression's negative log posterior, gradient and Hessian.

        `point` holds the weights standardised by their prior: weights = means + sds · point.
        """
        log_probabilities = (terms @ (means + sds * point)).log_softmax(dim=-1)
        weighted_terms = log_probabilities.exp()[..., None] * terms
        expected = weighted_terms.sum(dim=1)
        second_moments = weighted_terms.flatten(0, 1).mT @ terms.flatten(0, 1)
        covariance = second_moments - expected.mT @ expected
        value = point @ point / 2 - log_probabilities.gather(1, levels[:, None]).sum()
        gradient = point + sds * (expected.sum(dim=0) - observed)
        hessian = sds.outer(sds) * covariance + torch.eye(len(point)).to(point)
        return LossExpansion(value.item(), gradient, hessian)

    best, least_loss = minimise_by_newton(loss, torch.zeros_like(means))
    return means + sds * best, least_loss
