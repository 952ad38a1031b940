"""The causal transformer, which reads a prompt as a sequence."""

import pytest
import torch

from nearshot import NearshotError
from nearshot.core.episodes import Context, Episode
from nearshot.core.specs import Shape
from nearshot.research.learners.causal_transformer import CausalTransformer
from nearshot.training.losses import square_loss

from support import assert_equal, randn


@pytest.fixture
def learner():
    spec = CausalTransformer.Spec(layers=2, width=8, longest_context=6)
    learner = CausalTransformer(spec, Shape(3, 1)).double()
    learner.positions.data.normal_()
    return learner


def decoded(learner, x, y):
    """PyTorch's own layers on x₁, y₁, x₂, …: the answer at each x."""
    tokens = torch.stack([learner.embed_x(x), learner.embed_y(y)], dim=1).flatten(0, 1)[:-1]
    tokens = tokens + learner.positions[: len(tokens)]
    mask = torch.nn.Transformer.generate_square_subsequent_mask(len(tokens), dtype=x.dtype)
    for block in learner.blocks:
        layer = torch.nn.TransformerEncoderLayer(8, 2, 16, 0, "gelu", norm_first=True)
        layer.norm1, (layer.norm2, layer.linear1, _, layer.linear2) = block.norm, block.mlp
        layer.self_attn.in_proj_weight, layer.self_attn.in_proj_bias = block.parts.parameters()
        layer.self_attn.out_proj = block.output
        tokens = layer(tokens, mask)
    return learner.read(tokens[::2])


def test_it_is_a_decoder_trained_at_every_position(learner):
    x, y = randn(7, 3), randn(7, 1)
    episode, expected = Episode.split(x, y, 6), decoded(learner, x, y)
    assert_equal(learner(episode.context, episode.query_x), expected[-1:])
    assert_equal(learner.training_loss(episode, square_loss), square_loss(expected, y))


def test_a_prompt_past_its_positions_is_refused(learner):
    with pytest.raises(NearshotError, match="longest_context is 6"):
        learner(Context(randn(7, 3), randn(7, 1)), randn(1, 3))
