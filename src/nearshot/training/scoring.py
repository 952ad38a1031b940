"""A learner's scores on fixed episodes."""

import torch
from torch import Tensor

from nearshot.core.episodes import Context, Episode
from nearshot.learners.decoding import argmax_head
from nearshot.learners.learner import Learner
from nearshot.training.losses import LOSSES
from nearshot.training.plan import Loss

_PAIRS_PER_CHUNK = 2**20


def outputs(learner: Learner, episode: Episode) -> Tensor:
    """In the learner's precision and on its device, a few prompts at a time."""
    like = next(learner.parameters(), episode.query_x)
    x, y, queries, _ = episode.to(like).tensors
    size = max(1, _PAIRS_PER_CHUNK // (x.shape[1] * (x.shape[1] + queries.shape[1])))
    with torch.no_grad():
        chunks = zip(x.split(size), y.split(size), queries.split(size), strict=True)
        return torch.cat([learner(Context(a, b), c) for a, b, c in chunks]).to(episode.query_y)


def loss(learner: Learner, episode: Episode, name: Loss) -> float:
    return LOSSES[name](outputs(learner, episode), episode.query_y).item()


def accuracy(learner: Learner, episode: Episode) -> float:
    right = argmax_head(outputs(learner, episode)) == argmax_head(episode.query_y)
    return right.float().mean().item()


def squared_error(learner: Learner, episode: Episode) -> float:
    return (outputs(learner, episode) - episode.query_y).square().sum(dim=-1).mean().item()
