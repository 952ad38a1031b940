"""The labelled examples that a learner sees, and the queries that it is judged on."""

from dataclasses import dataclass
from typing import Any

from jaxtyping import Float
from torch import Tensor


@dataclass(frozen=True)
class Context:
    x: Float[Tensor, "*batch example dim"]
    y: Float[Tensor, "*batch example channel"]
    """Numbers, or simplex codes for classes."""
    weight: Float[Tensor, "*batch example"] | None = None
    """How many examples each row stands for. Only functional gradient descent reads it."""

    def take(self, rows: Tensor | slice) -> "Context":
        weight = None if self.weight is None else self.weight[..., rows]
        return Context(self.x[..., rows, :], self.y[..., rows, :], weight)


@dataclass(frozen=True)
class Episode:
    context: Context
    query_x: Float[Tensor, "*batch query dim"]
    query_y: Float[Tensor, "*batch query channel"]
    """For the loss only: a learner is never given it."""

    @classmethod
    def split(cls, x: Tensor, y: Tensor, n_context: int) -> "Episode":
        """The first rows are the context, and the rest are queries."""
        context = Context(x[..., :n_context, :], y[..., :n_context, :])
        return cls(context, x[..., n_context:, :], y[..., n_context:, :])

    @classmethod
    def of(cls, x: Tensor, y: Tensor, query_x: Tensor, query_y: Tensor) -> "Episode":
        return cls(Context(x, y), query_x, query_y)

    @property
    def tensors(self) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        return self.context.x, self.context.y, self.query_x, self.query_y

    def to(self, *where: Any) -> "Episode":
        return Episode.of(*(tensor.to(*where) for tensor in self.tensors))
