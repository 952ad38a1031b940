"""A baseline with no pretraining: a two-layer ReLU network, fitted afresh on each prompt."""

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from nearshot.core.episodes import Context
from nearshot.core.specs import Settings
from nearshot.learners.learner import Learner

_INITIAL_GAIN = 0.3


class PromptNetwork(Learner):
    """A two-layer ReLU network that is trained from scratch on the examples of each prompt."""

    class Spec(Settings):
        """The number of hidden units, and the settings of full-batch Adam."""

        width: PositiveInt = 32
        steps: PositiveInt = 150
        learning_rate: PositiveFloat = 0.03
        weight_decay: NonNegativeFloat = 0.01

    spec: Spec

    def condition(self, context: Context) -> list[Tensor]:
        """Train a separate network on each prompt's squared error, and return their parameters.

        These are the hidden layer's weight and bias, and then the output layer's. Each starts with
        the context's batch axes.
        """
        x = context.x.detach()
        y = context.y.detach()
        batch_shape = x.shape[:-2]
        parameters = [
            initial.to(x).expand(*batch_shape, -1, -1).clone().requires_grad_()
            for initial in self._initial_parameters()
        ]
        optimizer = torch.optim.Adam(
            parameters, lr=self.spec.learning_rate, weight_decay=self.spec.weight_decay
        )
        with torch.enable_grad():
            for _ in range(self.spec.steps):
                optimizer.zero_grad()
                # A sum over prompts gives each network the gradient that it would have alone.
                loss = (self.predict(parameters, x) - y).square().mean(dim=-2).sum()
                loss.backward()
                optimizer.step()
        return [parameter.detach() for parameter in parameters]

    def _initial_parameters(self) -> list[Tensor]:
        """Return the starting weight and bias of each of the two layers, from a fixed seed."""
        generator = torch.Generator().manual_seed(0)
        width = self.spec.width
        dim, channels = self.shape
        return [
            _INITIAL_GAIN * torch.randn(dim, width, generator=generator) / dim**0.5,
            torch.zeros(1, width),
            _INITIAL_GAIN * torch.randn(width, channels, generator=generator) / width**0.5,
            torch.zeros(1, channels),
        ]

    def predict(self, state: list[Tensor], x: Tensor) -> Tensor:
        """Return the output for the queries `x` of the networks whose parameters are `state`.

        `state` holds the hidden layer's weight and bias, and then the output layer's, for each
        prompt.
        """
        hidden_weight, hidden_bias, output_weight, output_bias = state
        hidden = (x @ hidden_weight + hidden_bias).relu()
        return hidden @ output_weight + output_bias
