"""A small transformer, with no algorithm built in.

Each example is one token, [x; y; 0], and each query is [x; 0; 1]. Every token attends to the
examples only, and there are no positions, so the examples' order cannot matter.
"""

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from nearshot.core.attention import attend
from nearshot.core.episodes import Context
from nearshot.core.kernels import Kernel
from nearshot.core.specs import Settings, Shape
from nearshot.learners.learner import Learner


class Transformer(Learner):
    """A transformer that treats the examples as a set, with one token for each.

    Every token attends to the examples only, and there are no positions. `spec` gives its layers,
    width and heads, and whether an MLP comes first. `shape` gives the sizes of an input and a
    label.
    """

    class Spec(Settings):
        """The transformer's size."""

        layers: PositiveInt = 3
        width: PositiveInt = 48
        heads: PositiveInt = 2
        first_mlp: bool = True
        """Put an MLP before the first attention, as Oko et al. do. A plain transformer has none."""

    spec: Spec

    def __init__(self, spec: Spec, shape: Shape) -> None:
        super().__init__(spec, shape)
        check_heads(spec.width, spec.heads)
        self.embed = nn.Linear(shape.dim + shape.channels + 1, spec.width)
        # x and y start with equal shares of the embedding's variance, whatever their dimensions.
        nn.init.normal_(self.embed.weight[:, : shape.dim], std=(2 * shape.dim) ** -0.5)
        nn.init.normal_(self.embed.weight[:, shape.dim : -1], std=(2 * shape.channels) ** -0.5)
        self.first_mlp = build_mlp(spec.width) if spec.first_mlp else None
        # The plain list keeps the blocks' type. The module list registers their parameters.
        self.blocks = [_ExampleAttentionBlock(spec.width, spec.heads) for _ in range(spec.layers)]
        self.block_list = nn.ModuleList(self.blocks)
        self.read = nn.Linear(spec.width, shape.channels)

    def condition(self, context: Context) -> list[Tensor]:
        """Pass the examples through the layers, and return their keys and values at each one.

        Keys and values lie side by side, as (..., example, 2 × width).
        """
        tokens = self._embed_tokens(context.x, context.y, are_queries=False)
        state = []
        for block in self.blocks:
            keys_and_values = block.keys_and_values(tokens)
            state.append(keys_and_values)
            if block is not self.blocks[-1]:
                tokens = block(tokens, keys_and_values)
        return state

    def predict(self, state: list[Tensor], x: Tensor) -> Tensor:
        """Return predictions for the queries `x`, given the examples' keys and values by layer."""
        return self.read(self._query_states(state, x)[-1])

    def layer_states(self, context: Context, x: Tensor) -> list[Tensor]:
        """Return the queries' hidden states after each layer but the last: (..., query, width)."""
        return self._query_states(self.condition(context), x)[:-1]

    def _query_states(self, state: list[Tensor], x: Tensor) -> list[Tensor]:
        """Return the hidden states of the queries `x` after each layer: (..., query, width).

        `state` holds the examples' keys and values at each layer.
        """
        no_labels = x.new_zeros(*x.shape[:-1], self.shape.channels)
        tokens = self._embed_tokens(x, no_labels, are_queries=True)
        hidden_states = []
        for block, keys_and_values in zip(self.blocks, state, strict=True):
            tokens = block(tokens, keys_and_values)
            hidden_states.append(tokens)
        return hidden_states

    def _embed_tokens(self, x: Tensor, y: Tensor, *, are_queries: bool) -> Tensor:
        """Embed each row's input `x`, label `y` and a flag for queries as one token.

        The flag is 1 if `are_queries`, and otherwise 0. The three are concatenated and mapped
        linearly, and then pass the initial MLP if there is one.
        """
        flag = torch.full_like(x[..., :1], 1 if are_queries else 0)
        tokens = self.embed(torch.cat([x, y, flag], dim=-1))
        if self.first_mlp is None:
            return tokens
        return tokens + self.first_mlp(tokens)


class _ExampleAttentionBlock(nn.Module):
    """A transformer layer: multi-head attention to the examples, and then an MLP.

    Tokens have `width` entries, which are divided among the `heads`.
    """

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.kernel = Kernel("exponential", (width / heads) ** -0.5)
        self.keys_and_values = nn.Linear(width, 2 * width)
        self.query = nn.Linear(width, width)
        self.output = nn.Linear(width, width)
        self.mlp = build_mlp(width)

    def forward(self, tokens: Tensor, keys_and_values: Tensor) -> Tensor:
        """Return `tokens` after they attend to the examples' `keys_and_values` and pass the MLP."""
        projections = (self.query(tokens), *keys_and_values.chunk(2, dim=-1))
        queries, keys, values = (split_heads(projection, self.heads) for projection in projections)
        attended = attend(queries, keys, values, kernel=self.kernel, normalize=True).value
        tokens = tokens + self.output(merge_heads(attended))
        return tokens + self.mlp(tokens)


def check_heads(width: int, heads: int) -> None:
    """Raise a `ValueError` unless `width` can be divided evenly among the attention heads."""
    if width % heads:
        raise ValueError(f"the width, {width}, must be a multiple of the {heads} heads")


def split_heads(tokens: Tensor, heads: int) -> Tensor:
    """Reshape (..., token, width) to (..., head, token, width / heads)."""
    return tokens.unflatten(-1, (heads, -1)).transpose(-2, -3)


def merge_heads(tokens: Tensor) -> Tensor:
    """Reshape (..., head, token, width / heads) to (..., token, width)."""
    return tokens.transpose(-2, -3).flatten(-2)


def build_mlp(width: int) -> nn.Module:
    """Return a feed-forward sublayer: a layer norm, then a GELU network of twice the width."""
    return nn.Sequential(
        nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width)
    )
