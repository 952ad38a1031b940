"""Layers of linear attention on the tokens [x; y], with free weights (von Oswald et al. 2023)."""

import torch
from pydantic import PositiveInt
from torch import Tensor

from nearshot.core.attention import attend
from nearshot.core.episodes import Context
from nearshot.core.kernels import Kernel
from nearshot.core.specs import Settings, Shape
from nearshot.learners.learner import Learner, float64_parameter

_INITIAL_STD = 0.02


class LinearAttention(Learner):
    """A stack of single-head attention layers with no softmax, which attend only to the examples.

    `spec` gives the number of layers, and `shape` the sizes of an input x and a label y. An example
    starts as the token [x; y]. A query starts as the token [x; 0], and its prediction is minus the
    y part of its last token.
    """

    class Spec(Settings):
        """The depth of the stack."""

        layers: PositiveInt = 1

    spec: Spec

    def __init__(self, spec: Spec, shape: Shape) -> None:
        super().__init__(spec, shape)
        width = shape.dim + shape.channels
        self.query_key = float64_parameter(_INITIAL_STD * torch.randn(spec.layers, width, width))
        self.value = float64_parameter(_INITIAL_STD * torch.randn(spec.layers, width, width))

    def condition(self, context: Context) -> list[Tensor]:
        """Return the examples' tokens as they enter each layer. They start as [input; label]."""
        tokens = torch.cat([context.x, context.y], dim=-1)
        tokens_by_layer = [tokens]
        for layer in range(self.spec.layers - 1):
            tokens = self._apply_layer(layer, tokens, tokens)
            tokens_by_layer.append(tokens)
        return tokens_by_layer

    def predict(self, state: list[Tensor], x: Tensor) -> Tensor:
        """Return the last layer's predictions for the queries `x`, given the examples' tokens."""
        return self._predict_by_layer(state, x)[-1]

    def layer_states(self, context: Context, x: Tensor) -> list[Tensor]:
        """Return the predictions so far for the queries `x`, after each layer but the last."""
        return self._predict_by_layer(self.condition(context), x)[:-1]

    def _predict_by_layer(self, examples_by_layer: list[Tensor], x: Tensor) -> list[Tensor]:
        """Return the predictions for the queries `x` after each layer: (..., query, channel).

        `examples_by_layer` holds the examples' tokens as they enter each layer.
        """
        tokens = torch.nn.functional.pad(x, (0, self.shape.channels))
        predictions = []
        for layer, examples in enumerate(examples_by_layer):
            tokens = self._apply_layer(layer, tokens, examples)
            predictions.append(-tokens[..., self.shape.dim :])
        return predictions

    def _apply_layer(self, layer: int, tokens: Tensor, examples: Tensor) -> Tensor:
        """Return `tokens` plus their linear attention to the `examples`' tokens in this `layer`.

        The attention has no softmax, and is divided by the number of examples.
        """
        values = examples @ self.value[layer] / examples.shape[-2]
        queries = tokens @ self.query_key[layer]
        update = attend(queries, examples, values, kernel=Kernel("linear"), normalize=False).value
        return tokens + update

    @property
    def effective_weights(self) -> Tensor:
        """Return the matrix M in the term xᵀM·mean(yᵢxᵢ) of the first layer's prediction.

        Here x is the query, and (xᵢ, yᵢ) are the examples. M is (dim, dim), for the first label
        channel. One step of gradient descent at the learning rate η has M = ηI.
        """
        dim = self.shape.dim
        query_key = self.query_key[0]
        value = self.value[0]
        x_as_key = query_key[:dim, :dim] * value[dim, dim]
        y_as_key = query_key[:dim, dim, None] * value[:dim, dim]
        return -(x_as_key + y_as_key)
