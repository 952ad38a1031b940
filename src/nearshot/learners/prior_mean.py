"""The prior mean f₀: what a learner predicts before it has seen any example."""

from typing import Literal

import torch
from torch import Tensor, nn

from nearshot.learners.learner import float64_parameter

PriorMeanKind = Literal["zero", "linear", "network"]
_HIDDEN_UNITS = 32


class PriorMean(nn.Module):
    """A trainable function from `dim` features to `n_outputs` values, which starts as zero.

    The `kind` "zero" has no parameters, "linear" is xW + b, and "network" adds to that a network
    with one hidden layer of tanh units.
    """

    def __init__(self, kind: PriorMeanKind, dim: int, n_outputs: int) -> None:
        super().__init__()
        self.kind = kind
        self.n_outputs = n_outputs
        if kind != "zero":
            self.weight = float64_parameter(torch.zeros(dim, n_outputs))
            self.bias = float64_parameter(torch.zeros(n_outputs))
        if kind == "network":
            self.hidden = nn.Linear(dim, _HIDDEN_UNITS, dtype=torch.float64)
            self.readout = float64_parameter(torch.zeros(_HIDDEN_UNITS, n_outputs))

    def forward(self, x: Tensor) -> Tensor:
        """Return what the learner predicts for the rows `x` before it has seen any example.

        `x` is (..., dim), and the result is (..., n_outputs).
        """
        if self.kind == "zero":
            return x.new_zeros(*x.shape[:-1], self.n_outputs)
        linear_part = x @ self.weight + self.bias
        if self.kind == "network":
            return linear_part + self.hidden(x).tanh() @ self.readout / _HIDDEN_UNITS**0.5
        return linear_part

    def set_linear_part(self, bias: Tensor, weight: Tensor | None = None) -> None:
        """Overwrite the `bias`, and the `weight` if one is given, in the prior mean's xW + b.

        `bias` is (n_outputs,). `weight` is (feature, n_outputs), and may cover only the first
        features. The kind "zero" has neither, and raises `AttributeError`.
        """
        self.bias.data.copy_(bias)
        if weight is not None:
            self.weight.data[: len(weight)] = weight

    def restore_units(self, label_mean: Tensor, label_scale: Tensor) -> None:
        """Change this prior mean function f, in place, to f · `label_scale` + `label_mean`.

        One that was trained on standardised labels then predicts in their original units. The kind
        "zero" raises `AttributeError`.
        """
        self.set_linear_part(self.bias * label_scale + label_mean, self.weight * label_scale)
        if self.kind == "network":
            self.readout.data *= label_scale
