"""Layers of linear attention on the tokens [x; y], with free weights (von Oswald et al. 2023)."""

import torch
from pydantic import PositiveInt
from torch import Tensor

from nearshot.core.attention import attend
from nearshot.core.episodes import Context
from nearshot.core.kernels import Kernel
from nearshot.core.specs import Settings, Shape
from nearshot.learners.learner import Learner, parameter


class LinearAttention(Learner):
    class Spec(Settings):
        layers: PositiveInt = 1

    def __init__(self, spec: Spec, shape: Shape) -> None:
        super().__init__(spec, shape)
        size = (spec.layers, sum(shape), sum(shape))
        self.query_key, self.value = (parameter(0.02 * torch.randn(size)) for _ in range(2))

    def condition(self, context: Context) -> list[Tensor]:
        """The examples' tokens before each layer."""
        state = [torch.cat([context.x, context.y], dim=-1)]
        for layer in range(self.spec.layers - 1):
            state.append(self._layer(layer, state[-1], state[-1]))
        return state

    def predict(self, state: list[Tensor], x: Tensor) -> Tensor:
        return self._answers(state, x)[-1]

    def layer_states(self, context: Context, x: Tensor) -> list[Tensor]:
        return self._answers(self.condition(context), x)[:-1]

    def _answers(self, state: list[Tensor], x: Tensor) -> list[Tensor]:
        tokens, answers = torch.nn.functional.pad(x, (0, self.shape.channels)), []
        for layer, examples in enumerate(state):
            tokens = self._layer(layer, tokens, examples)
            answers.append(-tokens[..., self.shape.dim :])
        return answers

    def _layer(self, layer: int, tokens: Tensor, examples: Tensor) -> Tensor:
        values = examples @ self.value[layer] / examples.shape[-2]
        asked = tokens @ self.query_key[layer]
        return (
            tokens + attend(asked, examples, values, kernel=Kernel("linear"), normalize=False).value
        )

    @property
    def effective_weights(self) -> Tensor:
        """M in the first layer's xᵀM·mean(yᵢxᵢ). One gradient step has M = ηI."""
        dim, query_key, value = self.shape.dim, self.query_key[0], self.value[0]
        return -(
            query_key[:dim, :dim] * value[dim, dim] + query_key[:dim, dim, None] * value[:dim, dim]
        )
