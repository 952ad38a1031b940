"""Temperature scaling: from a classifier's raw outputs to logits, fitted on held-out examples.

    logits = T · (output − usual) + γ · log(class frequencies)

The *usual* output is the one that says nothing about a row: the mean of the examples' codes. At
γ = 1 it maps to the classes' frequencies. The temperature T multiplies, so a higher one is more
confident. T and γ are fitted under normal priors on log T and on γ.
"""

import math
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from nearshot.calibration.base import Calibration, CalibrationPrior
from nearshot.calibration.minimise import LossExpansion, minimise_by_newton


@dataclass(frozen=True)
class TemperatureScaling(Calibration):
    """The calibration for classes: logits = temperature · (output − usual) + bias."""

    temperature: float
    usual: Tensor
    """The output that says nothing about a row: (class,)."""
    bias: Tensor
    """The logits of such a row: (class,)."""
    tie_margin: float
    """Outputs that differ by less than this are a tie."""
    softening: Tensor | None = None
    """(a, b): a row's temperature is divided by √(a + b · the gap between its top two outputs)."""

    @classmethod
    def fit(
        cls, outputs: Tensor, labels: Tensor, counts: Tensor, prior: CalibrationPrior
    ) -> tuple[Self, float]:
        """Fit temperature scaling with a bias for each class, and return it with its loss.

        `outputs` are held-out outputs, (row, class), and `labels` are those rows' true classes.
        `counts` is the number of examples of each class, and the bias is a multiple of their log
        frequencies, or zero if `prior.frequency_sd` is None. The loss is the negative log posterior
        under `prior`, up to a constant.
        """
        outputs = outputs.double()
        if prior.frequency_sd:
            usual, log_frequencies = uninformed_prediction(counts.to(outputs), prior)
        else:
            usual = log_frequencies = outputs.new_zeros(outputs.shape[-1])
        softening = outputs.new_tensor(prior.softening) if prior.softening else None
        evidence = outputs - usual
        evidence = evidence * _softening_factor(evidence, softening)
        prior_precision = outputs.new_tensor([prior.temperature_sd, prior.frequency_sd or 1]) ** -2

        # This is a softmax regression on two statistics, the evidence and the log frequency. The
        # gradient in their weights is the statistics' expected sums less their observed sums, and
        # the Hessian is their covariance.
        observed_evidence = evidence.gather(1, labels[:, None]).sum()
        observed = torch.stack([observed_evidence, log_frequencies[labels].sum()])

        def loss(point: Tensor) -> LossExpansion:
            """Return the negative log posterior at `point`, with its gradient and Hessian.

            `point` is (log(T / T₀), γ − 1). T multiplies the outputs to make logits, T₀ is its
            prior median, and γ is the weight of the classes' log frequencies in the logits.
            """
            temperature = prior.temperature * math.exp(point[0])
            logits = torch.add((1 + point[1]) * log_frequencies, evidence, alpha=temperature)
            log_probabilities = logits.log_softmax(dim=-1)
            expected, covariance = _sum_moments(log_probabilities.exp(), evidence, log_frequencies)
            jacobian = point.new_tensor([temperature, 1])
            data_gradient = jacobian * (expected - observed)
            hessian = jacobian.outer(jacobian) * covariance + prior_precision.diag()
            # The temperature is an exponential, whose own second derivative is added as far as
            # it leaves the Hessian positive definite.
            hessian[0, 0] += data_gradient[0].clamp_min(-0.9 / hessian.inverse()[0, 0])
            log_likelihood = log_probabilities.gather(1, labels[:, None]).sum()
            value = prior_precision @ point.square() / 2 - log_likelihood
            return LossExpansion(value.item(), data_gradient + prior_precision * point, hessian)

        best, least_loss = minimise_by_newton(loss, outputs.new_zeros(2))
        temperature = prior.temperature * math.exp(best[0])
        bias = (1 + best[1]) * log_frequencies
        return cls(temperature, usual, bias, prior.tie_margin, softening), least_loss

    def slope_and_offset(self, outputs: Tensor) -> tuple[Tensor | float, Tensor]:
        """Return the slope and offset for which each row's logits are slope · output + offset.

        The slope is the temperature, which multiplies here. If `softening` is set, it is divided
        for each row by √(a + b · gap), for `softening` = (a, b) and the gap between the row's top
        two centred outputs. The offset is bias − slope · `usual`, the output that says nothing
        about a row.
        """
        usual = self.usual.to(outputs)
        slope = self.temperature * _softening_factor(outputs - usual, self.softening)
        return slope, self.bias.to(outputs) - slope * usual


def uninformed_prediction(counts: Tensor, prior: CalibrationPrior) -> tuple[Tensor, Tensor]:
    """Return the output and the log probabilities for a row of which nothing is known.

    Both are (class,), and come from the `counts` of examples in each class, smoothed by sharing out
    `prior.even_rows` more, or else raised to at least 1. The output is the classes' frequencies
    minus 1/K, for K classes, which is the mean of the examples' label vectors. In the log
    probabilities alone, a class with no example also gains the others' mean count, up to
    `prior.unseen_rows`, and every class gains `prior.bias_rows`.
    """
    smoothed = counts + prior.even_rows / len(counts) if prior.even_rows else counts.clamp_min(1)
    usual = (smoothed - smoothed.mean()) / smoothed.sum()
    typical_count = counts.sum() / counts.count_nonzero().clamp_min(1)
    is_unseen = counts == 0
    believed = smoothed + is_unseen * typical_count.clamp_max(prior.unseen_rows) + prior.bias_rows
    return usual, (believed / believed.sum()).log()


def _sum_moments(
    probabilities: Tensor, evidence: Tensor, log_frequencies: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the mean, (2,), and covariance, (2, 2), of the two inputs to a class's logit.

    The inputs are `evidence`, the learner's centred outputs, (row, class), and the classes'
    `log_frequencies`, (class,). Each row's class is drawn by its `probabilities`, (row, class), and
    both moments are summed over the rows. They give the fit's gradient and Hessian.
    """
    weighted_evidence = probabilities * evidence
    row_means = torch.stack([weighted_evidence.sum(dim=-1), probabilities @ log_frequencies])
    evidence_squares = weighted_evidence.flatten() @ evidence.flatten()
    products = weighted_evidence.sum(dim=0) @ log_frequencies
    frequency_squares = probabilities.sum(dim=0) @ log_frequencies.square()
    second_moments = torch.stack([evidence_squares, products, products, frequency_squares])
    return row_means.sum(dim=1), second_moments.view(2, 2) - row_means @ row_means.mT


def _softening_factor(evidence: Tensor, softening: Tensor | None) -> Tensor | float:
    """Return a factor on each row's temperature that tempers very confident rows: (row, 1).

    It is 1/√(a + b · gap), where `softening` is (a, b) and the gap is between the row's two largest
    values of `evidence`, the learner's centred outputs. With no `softening`, it is 1.
    """
    if softening is None:
        return 1.0
    base, growth = softening.tolist()
    minus_lead = evidence.topk(2, dim=-1).values.diff(dim=-1)
    return minus_lead.mul_(-growth).add_(base).rsqrt_()
