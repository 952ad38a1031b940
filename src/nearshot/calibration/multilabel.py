"""One logistic map from outputs to probabilities, shared by all the labels of a row.

A rare label has too few examples to be calibrated alone.
"""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import softplus

from nearshot.calibration.temperature import Calibration, Prior, newton_minimum

_EXPECTED = (9.0, 0.2, -3.0, -1.5)
_DOUBT = (3.0, 0.5, 3.0, 2.0)
"""The prior's mean and standard deviation for the four weights, in the order of the formula."""
_USUAL_CUT = 0.3
_EVEN_ROWS = 4
"""The labels' frequencies start from so many examples, with one label each, shared evenly."""


@dataclass(frozen=True)
class SharedLogistic(Calibration):
    """logit = slope · output + a · the label's log odds + rivalry · the row's best output + b."""

    slope: float
    rivalry: float
    bias: Tensor
    """The second and the last term, for each label."""
    cut: float
    """A label is given from this logit up."""
    never_none: float
    """1 if every example has a label. A row then gets at least its likeliest."""

    @classmethod
    def fit(cls, outputs: Tensor, y: Tensor, prior: Prior) -> tuple[Self, float]:
        """The likeliest map given held-out outputs and the prior; and −log of that posterior."""
        outputs, y = outputs.double(), y.double()
        is_plain = prior.frequency_sd is None
        best = outputs.amax(dim=-1, keepdim=True).expand_as(y) * (not is_plain)
        # A row's own labels are left out of the frequencies, as they are out of its output.
        odds = log_odds(y.sum(dim=0) - y, len(y) - 1) * (not is_plain)
        inputs = torch.stack([outputs, odds, best, torch.ones_like(y)], dim=-1).view(-1, 4)
        expected, precision = outputs.new_tensor(_EXPECTED), outputs.new_tensor(_DOUBT) ** -2
        truth = y.flatten()

        def loss(point: Tensor) -> tuple[float, Tensor, Tensor]:
            logits, away = inputs @ point, point - expected
            chances = logits.sigmoid()
            value = softplus(logits).sum() - logits @ truth + precision @ away.square() / 2
            curvature = inputs.mT @ (inputs * (chances * (1 - chances))[:, None]) + precision.diag()
            return value.item(), inputs.mT @ (chances - truth) + precision * away, curvature

        point, least = newton_minimum(loss, expected)
        slope, frequency, rivalry, constant = point.tolist()
        never_none = float(y.any(dim=1).all())
        if is_plain:  # The output is one example's labels, and the answer must be those.
            slope = max(slope, 0.01)
            bias = y.new_full(y.shape[1:], constant)
            return cls(slope, 0.0, bias, constant + slope / 2, never_none), least
        bias = frequency * log_odds(y.sum(dim=0), len(y)) + constant
        return cls(slope, rivalry, bias, _best_cut(inputs @ point, truth), never_none), least

    def line_at(self, outputs: Tensor) -> tuple[float, Tensor]:
        return self.slope, self.bias.to(outputs) + self.rivalry * outputs.amax(dim=-1, keepdim=True)


def log_odds(counts: Tensor, n_rows: int) -> Tensor:
    return ((counts + _EVEN_ROWS / max(2, counts.shape[-1])) / (n_rows + _EVEN_ROWS)).logit()


def _best_cut(logits: Tensor, truth: Tensor) -> float:
    """For calibrated probabilities, F1 is highest at half of that highest F1 (Lipton et al.).

    That is far steadier than the place of the held-out maximum itself.
    """
    hits = truth[logits.argsort(descending=True)].cumsum(dim=0)
    f1 = 2 * hits / (torch.arange(1, len(hits) + 1, device=hits.device) + truth.sum())
    found, weight = f1.max().item() / 2 if len(f1) else 0, truth.sum().item()
    return torch.tensor((weight * found + 10 * _USUAL_CUT) / (weight + 10)).logit().item()
