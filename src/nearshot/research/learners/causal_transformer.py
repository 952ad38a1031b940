"""A GPT-2 decoder on the sequence x₁, y₁, …, xₙ, yₙ, x (Garg et al. 2022).

Every query takes the position after the last label, and attends only to the examples and to
itself. So several queries share one pass without affecting one another.
"""

from collections.abc import Callable

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from nearshot.core.episodes import Context, Episode
from nearshot.core.specs import Settings, Shape
from nearshot.errors import InputError
from nearshot.learners.learner import Learner
from nearshot.research.learners.transformer import build_mlp, check_heads, merge_heads, split_heads


class CausalTransformer(Learner):
    """A decoder-only transformer with learned positions, and a token for each input and label.

    It reads x₁, y₁, …, xₙ, yₙ and then a query, whose label it predicts. `spec` gives its layers,
    width, heads and the most examples that it can read. `shape` gives the sizes of an input and a
    label.
    """

    class Spec(Settings):
        """The transformer's size."""

        layers: PositiveInt = 4
        width: PositiveInt = 48
        heads: PositiveInt = 2
        longest_context: PositiveInt = 128
        """It learns an embedding for each position, up to this many examples."""

    spec: Spec

    def __init__(self, spec: Spec, shape: Shape) -> None:
        super().__init__(spec, shape)
        check_heads(spec.width, spec.heads)
        self.longest_context = spec.longest_context
        self.embed_x = nn.Linear(shape.dim, spec.width)
        self.embed_y = nn.Linear(shape.channels, spec.width)
        # An x and its y start with the same position embedding, which spares a small model from
        # learning to pair them. The query has no y.
        pair_positions = 0.3 * torch.randn(spec.longest_context + 1, spec.width)
        self.positions = nn.Parameter(pair_positions.repeat_interleave(2, dim=0)[:-1])
        self.blocks = nn.ModuleList(
            _MaskedBlock(spec.width, spec.heads) for _ in range(spec.layers)
        )
        self.read = nn.Linear(spec.width, shape.channels)

    def predict(self, state: Context, x: Tensor) -> Tensor:
        """Return the prediction for each query in `x`, as if it came next after the examples.

        `state` holds the examples' inputs and labels. The result is (..., query, channel).
        """
        n_query = x.shape[-2]
        final_states = self._input_token_states(state, x)[-1]
        return self.read(final_states[..., -n_query:, :])

    def training_loss(self, episode: Episode, loss: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
        """Return `loss` over the predictions of the queries' labels and the examples' too.

        Each example is predicted from the examples before it, and each query from all the examples.
        """
        final_states = self._input_token_states(episode.context, episode.query_x)[-1]
        labels = torch.cat([episode.context.y, episode.query_y], dim=-2)
        return loss(self.read(final_states), labels)

    def layer_states(self, context: Context, x: Tensor) -> list[Tensor]:
        """Return the queries' hidden states after each layer but the last: (..., query, width)."""
        n_query = x.shape[-2]
        return [states[..., -n_query:, :] for states in self._input_token_states(context, x)[:-1]]

    def _input_token_states(self, context: Context, x: Tensor) -> list[Tensor]:
        """Return the hidden states of the inputs' tokens after each layer.

        The sequence is x₁, y₁, …, xₙ, yₙ and then the queries `x`, and the states of the y tokens
        are left out. Each tensor is (..., examples + queries, width). Raises an `InputError` if
        there are more examples than the model has positions for.
        """
        n_context = context.x.shape[-2]
        if n_context > self.longest_context:
            raise InputError(
                f"A prompt has {n_context:,} examples, and longest_context is "
                f"{self.longest_context:,}."
            )
        query_position = 2 * n_context
        pairs = torch.stack([self.embed_x(context.x), self.embed_y(context.y)], dim=-2)
        example_tokens = pairs.flatten(-3, -2) + self.positions[:query_position]
        query_tokens = self.embed_x(x) + self.positions[query_position]
        tokens = torch.cat([example_tokens, query_tokens], dim=-2)

        # A token sees itself, and the examples' tokens that come before it.
        indices = torch.arange(tokens.shape[-2], device=x.device)
        first_unseen = indices[:, None].clamp_max(query_position)
        is_masked = (indices != indices[:, None]) & (indices >= first_unseen)
        input_indices = torch.cat([indices[:query_position:2], indices[query_position:]])
        states = []
        for block in self.blocks:
            tokens = block(tokens, is_masked)
            states.append(tokens[..., input_indices, :])
        return states


class _MaskedBlock(nn.Module):
    """A pre-norm transformer layer: masked multi-head self-attention, and then an MLP.

    Tokens have `width` entries, which are divided among the `heads`.
    """

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.norm = nn.LayerNorm(width)
        self.parts = nn.Linear(width, 3 * width)
        """The projection to the queries, the keys and the values, side by side."""
        self.output = nn.Linear(width, width)
        self.mlp = build_mlp(width)

    def forward(self, tokens: Tensor, is_masked: Tensor) -> Tensor:
        """Return the tokens after this layer. Token i cannot see j where `is_masked[i, j]`."""
        projections = self.parts(self.norm(tokens)).chunk(3, dim=-1)
        queries, keys, values = (split_heads(projection, self.heads) for projection in projections)
        # `attend` has no mask, and these prompts are far too short to need its tiles.
        scores = queries @ keys.mT / keys.shape[-1] ** 0.5
        weights = scores.masked_fill(is_masked, -torch.inf).softmax(dim=-1)
        tokens = tokens + self.output(merge_heads(weights @ values))
        return tokens + self.mlp(tokens)
