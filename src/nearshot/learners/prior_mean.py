"""The prior mean f₀: what a learner says before it has seen an example."""

from typing import Literal

import torch
from torch import Tensor, nn

from nearshot.learners.learner import parameter

PriorMeanKind = Literal["zero", "linear", "network"]
_HIDDEN_UNITS = 32


class PriorMean(nn.Module):
    """Every kind begins as zero."""

    def __init__(self, kind: PriorMeanKind, dim: int, size: int) -> None:
        super().__init__()
        self.kind, self.size = kind, size
        if kind != "zero":
            self.weight, self.bias = parameter(torch.zeros(dim, size)), parameter(torch.zeros(size))
        if kind == "network":
            self.hidden = nn.Linear(dim, _HIDDEN_UNITS, dtype=torch.float64)
            self.readout = parameter(torch.zeros(_HIDDEN_UNITS, size))

    def forward(self, x: Tensor) -> Tensor:
        if self.kind == "zero":
            return x.new_zeros(*x.shape[:-1], self.size)
        value = x @ self.weight + self.bias
        if self.kind == "network":
            return value + self.hidden(x).tanh() @ self.readout / _HIDDEN_UNITS**0.5
        return value

    def set(self, bias: Tensor, weight: Tensor | None = None) -> None:
        """The weights may be for the first features alone."""
        self.bias.data.copy_(bias)
        if weight is not None:
            self.weight.data[: len(weight)] = weight

    def restore_units(self, mean: Tensor, size: Tensor) -> None:
        """From labels that were centred and scaled, back to the user's own."""
        self.set(self.bias * size + mean, self.weight * size)
        if self.kind == "network":
            self.readout.data *= size
