"""A small transformer, with no algorithm built in.

Each example is one token, [x; y; 0], and each query is [x; 0; 1]. Every token attends to the
examples only, and there are no positions, so order cannot matter.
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
    class Spec(Settings):
        layers: PositiveInt = 3
        width: PositiveInt = 48
        heads: PositiveInt = 2
        first_mlp: bool = True
        """An MLP before the first attention, as in Oko et al.'s model. A plain one has none."""

    def __init__(self, spec: Spec, shape: Shape) -> None:
        super().__init__(spec, shape)
        check_heads(spec.width, spec.heads)
        self.embed = nn.Linear(shape.dim + shape.channels + 1, spec.width)
        # x and y start equally loud, however many dimensions x has.
        nn.init.normal_(self.embed.weight[:, : shape.dim], std=(2 * shape.dim) ** -0.5)
        nn.init.normal_(self.embed.weight[:, shape.dim : -1], std=(2 * shape.channels) ** -0.5)
        self.first_mlp = mlp(spec.width) if spec.first_mlp else None
        self.blocks = [_Block(spec.width, spec.heads) for _ in range(spec.layers)]
        self.block_list = nn.ModuleList(self.blocks)
        self.read = nn.Linear(spec.width, shape.channels)

    def condition(self, context: Context) -> list[Tensor]:
        """Each layer's keys and values."""
        tokens, state = self._tokens(context.x, context.y, 0), []
        for block in self.blocks:
            state.append(block.keys_and_values(tokens))
            if len(state) < len(self.blocks):
                tokens = block(tokens, state[-1])
        return state

    def predict(self, state: list[Tensor], x: Tensor) -> Tensor:
        return self.read(self._states(state, x)[-1])

    def layer_states(self, context: Context, x: Tensor) -> list[Tensor]:
        return self._states(self.condition(context), x)[:-1]

    def _states(self, state: list[Tensor], x: Tensor) -> list[Tensor]:
        tokens = [self._tokens(x, x.new_zeros(*x.shape[:-1], self.shape.channels), 1)]
        for block, seen in zip(self.blocks, state, strict=True):
            tokens.append(block(tokens[-1], seen))
        return tokens[1:]

    def _tokens(self, x: Tensor, y: Tensor, flag: int) -> Tensor:
        tokens = self.embed(torch.cat([x, y, torch.full_like(x[..., :1], flag)], dim=-1))
        return tokens if self.first_mlp is None else tokens + self.first_mlp(tokens)


def check_heads(width: int, heads: int) -> None:
    if width % heads:
        raise ValueError(f"the width, {width}, must be a multiple of the {heads} heads")


def mlp(width: int) -> nn.Module:
    return nn.Sequential(
        nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width)
    )


class _Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads, self.kernel = heads, Kernel("exponential", (width / heads) ** -0.5)
        self.keys_and_values = nn.Linear(width, 2 * width)
        self.query, self.output = nn.Linear(width, width), nn.Linear(width, width)
        self.mlp = mlp(width)

    def forward(self, tokens: Tensor, seen: Tensor) -> Tensor:
        queries, keys, values = (
            part.unflatten(-1, (self.heads, -1)).transpose(-2, -3)
            for part in (self.query(tokens), *seen.chunk(2, dim=-1))
        )
        read = attend(queries, keys, values, kernel=self.kernel, normalize=True).value
        tokens = tokens + self.output(read.transpose(-2, -3).flatten(-2))
        return tokens + self.mlp(tokens)
