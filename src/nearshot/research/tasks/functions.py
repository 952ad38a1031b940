"""Normal inputs, and a random function of them for each prompt (after Garg et al. 2022)."""

from typing import Self

import torch
from pydantic import Field, NonNegativeFloat, PositiveInt, model_validator
from torch import Generator, Tensor

from nearshot.core.episodes import Episode
from nearshot.core.likelihoods import simplex_codes
from nearshot.core.specs import Settings, Shape
from nearshot.training.task import Task, distinct, seeded


class FunctionTask(Task):
    """Functions are scaled so that labels have a variance near 1."""

    class Spec(Settings):
        dim: PositiveInt = 5
        noise: NonNegativeFloat = 0.0

    def labels(self, x: Tensor, generator: Generator) -> Tensor:
        """Draw one function for each prompt, and apply it."""
        raise NotImplementedError

    def sample(self, batch: int, n_context: int, n_query: int, *, generator: Generator) -> Episode:
        return self.sample_stretched(
            batch, n_context, torch.ones(n_context + n_query, 1), generator
        )

    def sample_stretched(
        self, batch: int, n_context: int, spreads: Tensor, generator: Generator
    ) -> Episode:
        x = torch.randn(batch, len(spreads), self.spec.dim, generator=generator) * spreads
        y = self.labels(x, generator)
        if self.spec.noise:
            y = y + self.spec.noise * torch.randn(y.shape, generator=generator)
        if self.classifies:
            y = simplex_codes(y.argmax(dim=-1), y.shape[-1], x.dtype)
        return Episode.split(x, y, n_context)

    def _weights(self, batch: int, generator: Generator, columns: int = 1) -> Tensor:
        return torch.randn(batch, self.spec.dim, columns, generator=generator) / self.spec.dim**0.5


class LinearRegression(FunctionTask):
    class Spec(FunctionTask.Spec):
        distinct_tasks: int | None = Field(default=None, ge=1, le=10**6)
        """Draw every prompt's weights from one fixed pool of this size."""

    def labels(self, x: Tensor, generator: Generator) -> Tensor:
        if (pool := self.pool_weights) is None:
            return x @ self._weights(len(x), generator)
        return x @ pool[torch.randint(len(pool), (len(x),), generator=generator), :, None]

    @property
    def pool_weights(self) -> Tensor | None:
        size = self.spec.distinct_tasks
        return None if size is None else self._weights(size, seeded(size))[..., 0]

    def without_pool(self) -> Task:
        if self.spec.distinct_tasks is None:
            return self
        return type(self)(**self.spec.model_dump() | {"distinct_tasks": None})


class NoisyLinearRegression(LinearRegression):
    class Spec(LinearRegression.Spec):
        noise: NonNegativeFloat = 0.5


class SparseRegression(FunctionTask):
    class Spec(FunctionTask.Spec):
        nonzero: PositiveInt = 2

        @model_validator(mode="after")
        def _check(self) -> Self:
            if self.nonzero > self.dim:
                raise ValueError("nonzero cannot exceed dim")
            return self

    def labels(self, x: Tensor, generator: Generator) -> Tensor:
        dim, nonzero = self.spec.dim, self.spec.nonzero
        mask = torch.zeros(len(x), dim).scatter(
            1, distinct(len(x), nonzero, dim, generator), (dim / nonzero) ** 0.5
        )
        return x @ (self._weights(len(x), generator) * mask[..., None])


class QuadraticRegression(FunctionTask):
    def labels(self, x: Tensor, generator: Generator) -> Tensor:
        return x.square() @ self._weights(len(x), generator) / 3**0.5


class LinearClassification(FunctionTask):
    class Spec(FunctionTask.Spec):
        classes: int = Field(default=2, ge=2)

    @property
    def shape(self) -> Shape:
        return Shape(self.spec.dim, self.spec.classes)

    def labels(self, x: Tensor, generator: Generator) -> Tensor:
        return x @ self._weights(len(x), generator, self.spec.classes)


class ReluNetwork(FunctionTask):
    class Spec(FunctionTask.Spec):
        width: int = Field(default=16, ge=1, le=4096)

    def labels(self, x: Tensor, generator: Generator) -> Tensor:
        hidden = (x @ self._weights(len(x), generator, self.spec.width)).relu()
        readout = torch.randn(len(x), self.spec.width, 1, generator=generator)
        return hidden @ readout * (2 / self.spec.width) ** 0.5


class DecisionTree(FunctionTask):
    """Each node asks for the sign of one coordinate, and each leaf holds a normal number."""

    class Spec(FunctionTask.Spec):
        depth: int = Field(default=3, ge=1, le=12)

    def labels(self, x: Tensor, generator: Generator) -> Tensor:
        leaves = 2**self.spec.depth
        asks = torch.randint(self.spec.dim, (len(x), leaves), generator=generator)
        node = torch.ones(x.shape[:2], dtype=torch.long)
        for _ in range(self.spec.depth):
            node = 2 * node + (x.gather(2, asks.gather(1, node)[..., None])[..., 0] > 0)
        return torch.randn(len(x), leaves, generator=generator).gather(1, node - leaves)[..., None]


REGRESSIONS: dict[str, type[FunctionTask]] = {
    "linear-regression": LinearRegression,
    "noisy-linear-regression": NoisyLinearRegression,
    "sparse-regression": SparseRegression,
    "quadratic-regression": QuadraticRegression,
    "relu-network": ReluNetwork,
    "decision-tree": DecisionTree,
}


class Mixture(FunctionTask):
    """Each prompt comes from one of several regression families, picked at random."""

    class Spec(FunctionTask.Spec):
        families: tuple[str, ...] = Field(
            default=("linear-regression", "decision-tree"), min_length=1
        )

        @model_validator(mode="after")
        def _check(self) -> Self:
            if unknown := set(self.families) - set(REGRESSIONS):
                raise ValueError(f"{min(unknown)!r} is not one of {', '.join(REGRESSIONS)}")
            return self

    def labels(self, x: Tensor, generator: Generator) -> Tensor:
        families = [REGRESSIONS[name](dim=self.spec.dim) for name in self.spec.families]
        each = [
            f.labels(x, generator)
            + f.spec.noise * torch.randn(*x.shape[:2], 1, generator=generator)
            for f in families
        ]
        return torch.stack(each)[
            torch.randint(len(each), (len(x),), generator=generator), torch.arange(len(x))
        ]
