"""Platt scaling for rows that may have several labels, with one logistic map for all the labels.

A rare label has too few examples to be calibrated alone, so the labels share four weights:

    logit = slope · output + frequency · (the label's log odds)
            + rivalry · (the row's largest output) + constant

The weights are fitted by logistic regression on held-out outputs, under a normal prior.
"""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import softplus

from nearshot.calibration.base import Calibration, CalibrationPrior
from nearshot.calibration.minimise import LossExpansion, minimise_by_newton

_WEIGHT_MEANS = (9.0, 0.2, -3.0, -1.5)
"""The prior's means for the slope, the frequency, the rivalry and the constant."""
_WEIGHT_SDS = (3.0, 0.5, 3.0, 2.0)
"""The prior's standard deviations for the same four weights."""
_LEAST_SLOPE = 0.01
"""A floor under the slope when the output is the only input, so that a 1 outranks a 0."""
_DEFAULT_THRESHOLD = 0.3
"""The probability from which a label is given, before any held-out output is seen."""
_DEFAULT_THRESHOLD_WEIGHT = 10
"""The weight of the default threshold, as a number of true labels among the held-out rows."""
_SMOOTHING_ROWS = 4
"""The labels' frequencies start from this many imagined rows of one label each, shared evenly."""


@dataclass(frozen=True)
class SharedLogistic(Calibration):
    """The calibration for sets of labels: logit = slope · output + rivalry · max(output) + bias."""

    slope: float
    rivalry: float
    """The weight of the row's largest output. If negative, a strong label weakens the others."""
    bias: Tensor
    """The constant plus the term for the label's frequency: (label,)."""
    cut: float
    """The threshold: a label is predicted if its logit is at least this."""
    never_none: float
    """1 if every example has a label, and otherwise 0. At 1, a row gets at least its likeliest."""

    @classmethod
    def fit(cls, outputs: Tensor, y: Tensor, prior: CalibrationPrior) -> tuple[Self, float]:
        """Fit one logistic calibration for all the labels, and return it with its loss.

        A label's logit is linear in its output, its log odds among the examples and the row's
        largest output. The result also holds the logit from which a label is predicted. `outputs`
        are held-out outputs and `y` the true 0/1 labels, both (row, label). The loss is the
        negative log posterior, up to a constant.

        Of `prior`, only `frequency_sd` is read. Set it to None for a learner that copies its
        nearest example's labels. The logit then depends on the label's own output alone, and the
        copied labels are predicted.
        """
        outputs = outputs.double()
        y = y.double()
        copies_labels = prior.frequency_sd is None
        if copies_labels:
            label_log_odds = largest_output = torch.zeros_like(y)
        else:
            # A row's own labels are left out of the frequencies, as they are out of its output.
            label_log_odds = smoothed_log_odds(y.sum(dim=0) - y, len(y) - 1)
            largest_output = outputs.amax(dim=-1, keepdim=True).expand_as(y)
        inputs = torch.stack([outputs, label_log_odds, largest_output, torch.ones_like(y)], dim=-1)
        inputs = inputs.view(-1, len(_WEIGHT_MEANS))
        truth = y.flatten()

        weights, least_loss = _fit_logistic_regression(inputs, truth)
        slope, frequency, rivalry, constant = weights.tolist()
        if copies_labels:
            slope = max(slope, _LEAST_SLOPE)
            rivalry = 0.0
            bias = y.new_full(y.shape[1:], constant)
            cut = constant + slope / 2  # Halfway between the outputs 0 and 1.
        else:
            bias = frequency * smoothed_log_odds(y.sum(dim=0), len(y)) + constant
            cut = _choose_threshold(inputs @ weights, truth)
        never_none = float(y.any(dim=1).all())
        return cls(slope, rivalry, bias, cut, never_none), least_loss

    def slope_and_offset(self, outputs: Tensor) -> tuple[float, Tensor]:
        """Return the slope and offset for which each label's logit is slope · output + offset.

        All the labels share the slope. The offset, (row, label), is the label's bias plus a
        multiple of the row's largest output.
        """
        largest_output = outputs.amax(dim=-1, keepdim=True)
        return self.slope, self.bias.to(outputs) + self.rivalry * largest_output


def smoothed_log_odds(counts: Tensor, n_rows: int) -> Tensor:
    """Return the smoothed log odds that a row has each label, given its `counts` in `n_rows` rows.

    `_SMOOTHING_ROWS` imagined rows of one label each are added, shared evenly among the labels. A
    lone label gets half of them. `counts` and the result are (..., label).
    """
    imagined_count = _SMOOTHING_ROWS / max(2, counts.shape[-1])
    return ((counts + imagined_count) / (n_rows + _SMOOTHING_ROWS)).logit()


def _fit_logistic_regression(inputs: Tensor, truth: Tensor) -> tuple[Tensor, float]:
    """Fit a logistic regression with a normal prior, and return its four weights and its loss.

    `inputs` is (pair, 4), for each pair of a row and a label: the label's output, its log odds
    among the examples, the row's largest output, and 1. `truth`, (pair,), is 1 where the row has
    the label. The loss is the negative log posterior.
    """
    prior_mean = inputs.new_tensor(_WEIGHT_MEANS)
    prior_precision = inputs.new_tensor(_WEIGHT_SDS) ** -2

    def loss(weights: Tensor) -> LossExpansion:
        """Return the logistic regression's negative log posterior, gradient and Hessian.

        They are taken at `weights`, the four regression coefficients.
        """
        logits = inputs @ weights
        probabilities = logits.sigmoid()
        offset = weights - prior_mean
        value = softplus(logits).sum() - logits @ truth + prior_precision @ offset.square() / 2
        gradient = inputs.mT @ (probabilities - truth) + prior_precision * offset
        variances = probabilities * (1 - probabilities)
        hessian = inputs.mT @ (inputs * variances[:, None]) + prior_precision.diag()
        return LossExpansion(value.item(), gradient, hessian)

    return minimise_by_newton(loss, prior_mean)


def _choose_threshold(logits: Tensor, truth: Tensor) -> float:
    """Return the logit threshold, at or above which a label is predicted, for the best micro F1.

    `logits` and the 0/1 `truth` are held out, with an entry for each pair of a row and a label. For
    calibrated probabilities, the best threshold is half the best F1 (Lipton et al.). That is far
    steadier than the threshold that happens to score best on these rows. It is averaged with
    `_DEFAULT_THRESHOLD`, which counts as `_DEFAULT_THRESHOLD_WEIGHT` true labels, and returned as a
    logit.
    """
    true_positives = truth[logits.argsort(descending=True)].cumsum(dim=0)
    n_given = torch.arange(1, len(truth) + 1, device=truth.device)
    f1 = 2 * true_positives / (n_given + truth.sum())
    measured = f1.max().item() / 2 if len(f1) else 0
    n_true = truth.sum().item()
    weighted_sum = n_true * measured + _DEFAULT_THRESHOLD_WEIGHT * _DEFAULT_THRESHOLD
    threshold = weighted_sum / (n_true + _DEFAULT_THRESHOLD_WEIGHT)
    return torch.tensor(threshold).logit().item()
