"""A baseline with no pretraining: a two-layer ReLU network, fitted afresh on each prompt."""

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from nearshot.core.episodes import Context
from nearshot.core.specs import Settings
from nearshot.learners.learner import Learner


class PromptNetwork(Learner):
    class Spec(Settings):
        width: PositiveInt = 32
        steps: PositiveInt = 150
        learning_rate: PositiveFloat = 0.03
        weight_decay: NonNegativeFloat = 0.01

    def condition(self, context: Context) -> list[Tensor]:
        x, y = context.x.detach(), context.y.detach()
        generator = torch.Generator().manual_seed(0)
        width, (dim, channels) = self.spec.width, self.shape
        starts = [
            0.3 * torch.randn(dim, width, generator=generator) / dim**0.5,
            torch.zeros(1, width),
            0.3 * torch.randn(width, channels, generator=generator) / width**0.5,
            torch.zeros(1, channels),
        ]
        weights = [w.to(x).expand(*x.shape[:-2], -1, -1).clone().requires_grad_() for w in starts]
        optimizer = torch.optim.Adam(
            weights, self.spec.learning_rate, weight_decay=self.spec.weight_decay
        )
        with torch.enable_grad():
            for _ in range(self.spec.steps):
                optimizer.zero_grad()
                (self.predict(weights, x) - y).square().mean(dim=-2).sum().backward()
                optimizer.step()
        return [weight.detach() for weight in weights]

    def predict(self, state: list[Tensor], x: Tensor) -> Tensor:
        inner, inner_bias, outer, outer_bias = state
        return (x @ inner + inner_bias).relu() @ outer + outer_bias
