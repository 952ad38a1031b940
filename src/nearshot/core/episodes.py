"""The labelled examples that a learner sees, and the queries that it is judged on."""

from dataclasses import dataclass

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
