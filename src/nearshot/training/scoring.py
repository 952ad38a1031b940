"""A learner's scores on fixed episodes."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from nearshot.core.episodes import Context, Episode
from nearshot.learners.decoding import argmax_head
from nearshot.learners.learner import Learner
from nearshot.training.losses import LOSSES
from nearshot.training.plan import Loss

_PAIRS_PER_CHUNK = 2**20


@contextmanager
def evaluating(module: nn.Module) -> Iterator[None]:
    """No dropout, and no batch statistics. Each part's mode is put back afterwards."""
    training = [part for part in module.modules() if part.training]
    module.eval()
    try:
        yield
    finally:
        for part in training:
            part.training = True


def outputs(learner: Learner, episode: Episode) -> Tensor:
    """In the learner's precision and on its device, a few prompts at a time."""
    like = next(learner.parameters(), episode.query_x)
    x, y, queries, _ = episode.to(like).tensors
    size = max(1, _PAIRS_PER_CHUNK // (x.shape[1] * (x.shape[1] + queries.shape[1])))
    with torch.no_grad(), evaluating(learner):
        chunks = zip(x.split(size), y.split(size), queries.split(size), strict=True)
        return torch.cat([learner(Context(a, b), c) for a, b, c in chunks]).to(episode.query_y)


def loss(learner: Learner, episode: Episode, name: Loss) -> float:
    return LOSSES[name](outputs(learner, episode), episode.query_y).item()


def accuracy(learner: Learner, episode: Episode) -> float:
    return share_right(outputs(learner, episode), episode.query_y)


def squared_error(learner: Learner, episode: Episode) -> float:
    return mean_square_gap(outputs(learner, episode), episode.query_y)


def share_right(output: Tensor, target: Tensor) -> float:
    return (argmax_head(output) == argmax_head(target)).float().mean().item()


def mean_square_gap(output: Tensor, target: Tensor) -> float:
    return (output - target).square().sum(dim=-1).mean().item()
