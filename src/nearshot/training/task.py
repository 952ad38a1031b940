"""What every task is: a source of episodes."""

from typing import Any

import torch
from numpy.random import SeedSequence
from torch import Generator, Tensor

from nearshot.core.episodes import Episode
from nearshot.core.specs import Settings, Shape


class Task:
    """A subclass declares its settings as a nested `Spec`, and takes them as keywords."""

    class Spec(Settings):
        pass

    def __init__(self, **settings: Any) -> None:
        self.spec: Any = self.Spec(**settings)

    @property
    def shape(self) -> Shape:
        return Shape(self.spec.dim, 1)

    @property
    def classifies(self) -> bool:
        return self.shape.channels > 1

    def sample(self, batch: int, n_context: int, n_query: int, *, generator: Generator) -> Episode:
        """Episodes on the CPU. All their randomness comes from the generator."""
        raise NotImplementedError

    def sample_stretched(
        self, batch: int, n_context: int, spreads: Tensor, generator: Generator
    ) -> Episode:
        """With each row and coordinate of x multiplied by its spread: (examples + queries, dim)."""
        x, y, queries, targets = self.sample(
            batch, n_context, len(spreads) - n_context, generator=generator
        ).tensors
        return Episode.of(x * spreads[:n_context], y, queries * spreads[n_context:], targets)

    def without_pool(self) -> "Task":
        """For a task that draws from a fixed pool of functions: the same without the pool."""
        return self

    @property
    def pool_weights(self) -> Tensor | None:
        """The weights of that pool's functions, if they are linear: (function, dim)."""
        return None

    def retarget(self, episode: Episode) -> Episode:
        """For a task whose targets depend on the examples: the targets after those have changed."""
        return episode


def seeded(*key: int) -> Generator:
    """A generator for each tuple of whole numbers, unrelated to any other tuple's."""
    return Generator().manual_seed(int(SeedSequence([len(key), *key]).generate_state(1)[0]))


def on_sphere(*shape: int, generator: Generator) -> Tensor:
    points = torch.randn(*shape, generator=generator)
    return points.div_(points.norm(dim=-1, keepdim=True))


def in_cube(*shape: int, generator: Generator) -> Tensor:
    return 2 * torch.rand(*shape, generator=generator) - 1


def distinct(batch: int, count: int, among: int, generator: Generator) -> Tensor:
    """For each prompt, `count` different numbers below `among`."""
    return torch.rand(batch, among, generator=generator).argsort(dim=-1)[:, :count]
