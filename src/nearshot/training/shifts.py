"""Ways for test prompts to differ from training prompts."""

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Generator, Tensor

from nearshot.core.episodes import Episode
from nearshot.core.specs import Settings, Shape
from nearshot.learners.decoding import argmax_head
from nearshot.training.task import Task

_SPARE_EXAMPLES = 6


class Shift(Settings):
    scale: PositiveFloat = 1.0
    skew: NonNegativeFloat = 0.0
    """Coordinate j's spread is proportional to j^−skew, at the same total variance."""
    query_scale: PositiveFloat = 1.0
    """A further scale for the queries alone."""
    label_noise: NonNegativeFloat = 0.0
    """On the examples: a standard deviation for numbers, or the chance of another class."""
    imbalance: float = Field(default=1.0, ge=1)
    """How many times likelier an example of the first class is to be kept than any other."""
    n_context: PositiveInt | None = None
    dim: PositiveInt | None = None
    """Coordinates after this many are zero."""


class Shifted(Task):
    """Inputs move before they are labelled, where the task allows it, and otherwise after."""

    def __init__(self, task: Task, shift: Shift) -> None:
        if shift.imbalance > 1 and not task.classifies:
            raise ValueError("imbalance needs a task with classes")
        if shift.label_noise > 1 and task.classifies:
            raise ValueError("with classes, label_noise is a chance, and at most 1")
        if (shift.dim or 0) > task.shape.dim:
            raise ValueError("a shift's dim cannot exceed the task's")
        self.task, self.shift, self.spec = task, shift, task.spec

    @property
    def shape(self) -> Shape:
        return self.task.shape

    @property
    def classifies(self) -> bool:
        return self.task.classifies

    def sample(self, batch: int, n_context: int, n_query: int, *, generator: Generator) -> Episode:
        n = self.shift.n_context or n_context
        drawn = n * (_SPARE_EXAMPLES if self.shift.imbalance > 1 else 1)
        spreads = torch.arange(1.0, self.shape.dim + 1) ** -self.shift.skew
        spreads = (spreads * self.shift.scale / spreads.square().mean().sqrt()).repeat(
            drawn + n_query, 1
        )
        spreads[drawn:] *= self.shift.query_scale
        spreads[:, self.shift.dim or self.shape.dim :] = 0
        x, y, *queries = self.task.sample_stretched(batch, drawn, spreads, generator).tensors
        if drawn > n:
            odds = torch.where(argmax_head(y) == 0, self.shift.imbalance, 1.0)
            kept = torch.multinomial(odds, n, generator=generator).sort().values[..., None]
            x, y = x.take_along_dim(kept, dim=1), y.take_along_dim(kept, dim=1)
        x, y, *queries = self.task.retarget(Episode.of(x, y, *queries)).tensors
        return Episode.of(x, self._noisy(y, generator), *queries)

    def _noisy(self, y: Tensor, generator: Generator) -> Tensor:
        if not self.classifies:
            return y + self.shift.label_noise * torch.randn(y.shape, generator=generator)
        flipped = torch.rand(*y.shape[:-1], 1, generator=generator) < self.shift.label_noise
        return torch.where(flipped, other_class(y), y)


def other_class(y: Tensor) -> Tensor:
    return -y if y.shape[-1] == 1 else y.roll(1, dims=-1)
