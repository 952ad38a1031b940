"""A GPT-2 decoder on the sequence x₁, y₁, …, xₙ, yₙ, x (Garg et al. 2022).

Each query takes the place after the last label, and sees the examples and itself alone.
"""

from collections.abc import Callable

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from nearshot.core.episodes import Context, Episode
from nearshot.core.specs import Settings, Shape
from nearshot.errors import InputError
from nearshot.learners.learner import Learner
from nearshot.research.learners.transformer import check_heads, mlp


class CausalTransformer(Learner):
    class Spec(Settings):
        layers: PositiveInt = 4
        width: PositiveInt = 48
        heads: PositiveInt = 2
        longest_context: PositiveInt = 128
        """It learns an embedding for each position, up to this many examples."""

    def __init__(self, spec: Spec, shape: Shape) -> None:
        super().__init__(spec, shape)
        check_heads(spec.width, spec.heads)
        self.longest_context = spec.longest_context
        self.embed_x, self.embed_y = (nn.Linear(size, spec.width) for size in shape)
        # An x and its y start at one position, which spares a small model learning to pair them.
        starts = 0.3 * torch.randn(spec.longest_context + 1, spec.width)
        self.positions = nn.Parameter(starts.repeat_interleave(2, dim=0)[:-1])
        self.blocks = nn.ModuleList(_Block(spec.width, spec.heads) for _ in range(spec.layers))
        self.read = nn.Linear(spec.width, shape.channels)

    def predict(self, state: Context, x: Tensor) -> Tensor:
        return self.read(self._states(state, x)[-1][..., -x.shape[-2] :, :])

    def training_loss(self, episode: Episode, loss: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
        """Every example is a query too, answered from those before it."""
        answers = self.read(self._states(episode.context, episode.query_x)[-1])
        return loss(answers, torch.cat([episode.context.y, episode.query_y], dim=-2))

    def layer_states(self, context: Context, x: Tensor) -> list[Tensor]:
        return [state[..., -x.shape[-2] :, :] for state in self._states(context, x)[:-1]]

    def _states(self, context: Context, x: Tensor) -> list[Tensor]:
        """After each layer: the tokens of the examples' x, and then of the queries."""
        n = context.x.shape[-2]
        if n > self.longest_context:
            raise InputError(
                f"A prompt has {n:,} examples, and longest_context is {self.longest_context:,}."
            )
        pairs = torch.stack([self.embed_x(context.x), self.embed_y(context.y)], dim=-2)
        examples = pairs.flatten(-3, -2) + self.positions[: 2 * n]
        tokens = torch.cat([examples, self.embed_x(x) + self.positions[2 * n]], dim=-2)
        place = torch.arange(tokens.shape[-2], device=x.device)
        hidden = (place != place[:, None]) & (place >= place[:, None].clamp_max(2 * n))
        asking, states = torch.cat([place[: 2 * n : 2], place[2 * n :]]), []
        for block in self.blocks:
            tokens = block(tokens, hidden)
            states.append(tokens[..., asking, :])
        return states


class _Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads, self.norm = heads, nn.LayerNorm(width)
        self.parts, self.output = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.mlp = mlp(width)

    def forward(self, tokens: Tensor, hidden: Tensor) -> Tensor:
        queries, keys, values = (
            part.unflatten(-1, (self.heads, -1)).transpose(-2, -3)
            for part in self.parts(self.norm(tokens)).chunk(3, dim=-1)
        )
        # `attend` has no mask, and these prompts are far too short to need its tiles.
        scores = (queries @ keys.mT / keys.shape[-1] ** 0.5).masked_fill(hidden, -torch.inf)
        tokens = tokens + self.output((scores.softmax(-1) @ values).transpose(-2, -3).flatten(-2))
        return tokens + self.mlp(tokens)
