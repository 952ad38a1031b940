"""The labelled examples that a learner sees, and the queries that it is judged on."""

from dataclasses import dataclass
from typing import Any

from jaxtyping import Float
from torch import Tensor


@dataclass(frozen=True)
class Context:
    """The labelled examples that a learner is conditioned on: the prompt, without its queries.

    Parameters
    ----------
    x : Tensor of shape (*batch, example, dim)
        The examples' features. Each entry of the leading axes, if any, is a separate context.
    y : Tensor of shape (*batch, example, channel)
        The examples' labels: numbers or, for K classes, simplex codes (one-hot minus 1/K).
    weight : Tensor of shape (*batch, example), optional
        How many examples each row stands for. Only functional gradient descent reads it.
    """

    x: Float[Tensor, "*batch example dim"]
    y: Float[Tensor, "*batch example channel"]
    weight: Float[Tensor, "*batch example"] | None = None

    def take(self, rows: Tensor | slice) -> "Context":
        """Return a context that holds only the selected examples.

        Parameters
        ----------
        rows : Tensor or slice
            Positions, a Boolean mask or a slice along the axis of examples.

        Returns
        -------
        Context
            The features, labels and weights of those examples, in every batch entry.
        """
        weight = None if self.weight is None else self.weight[..., rows]
        return Context(self.x[..., rows, :], self.y[..., rows, :], weight)


@dataclass(frozen=True)
class Episode:
    """One in-context learning problem, or a batch of them: examples, queries and true answers.

    Parameters
    ----------
    context : Context
        The labelled examples.
    query_x : Tensor of shape (*batch, query, dim)
        The features of the rows to predict.
    query_y : Tensor of shape (*batch, query, channel)
        The queries' true labels, coded as the examples' are. They are for the loss only: a
        learner's `predict` never sees them.

    Examples
    --------
    >>> import torch
    >>> episode = Episode.split(torch.zeros(64, 12, 5), torch.zeros(64, 12, 1), n_context=10)
    >>> episode.context.x.shape, episode.query_y.shape
    (torch.Size([64, 10, 5]), torch.Size([64, 2, 1]))
    """

    context: Context
    query_x: Float[Tensor, "*batch query dim"]
    query_y: Float[Tensor, "*batch query channel"]

    @classmethod
    def split(cls, x: Tensor, y: Tensor, n_context: int) -> "Episode":
        """Build an episode whose examples are the first rows, and whose queries are the rest.

        Parameters
        ----------
        x : Tensor of shape (*batch, row, dim)
            The features of all the rows.
        y : Tensor of shape (*batch, row, channel)
            The labels of all the rows.
        n_context : int
            How many of the rows become examples.

        Returns
        -------
        Episode
            An episode whose tensors are views of `x` and `y`.
        """
        context = Context(x[..., :n_context, :], y[..., :n_context, :])
        return cls(context, x[..., n_context:, :], y[..., n_context:, :])

    @classmethod
    def of(cls, x: Tensor, y: Tensor, query_x: Tensor, query_y: Tensor) -> "Episode":
        """Build an episode from four tensors, in the order that `tensors` gives them.

        Parameters
        ----------
        x : Tensor of shape (*batch, example, dim)
            The examples' features.
        y : Tensor of shape (*batch, example, channel)
            The examples' labels.
        query_x : Tensor of shape (*batch, query, dim)
            The queries' features.
        query_y : Tensor of shape (*batch, query, channel)
            The queries' true labels.

        Returns
        -------
        Episode
            An episode whose examples have no weights.
        """
        return cls(Context(x, y), query_x, query_y)

    @property
    def tensors(self) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Return the examples' features and labels, and then the queries' features and labels."""
        return self.context.x, self.context.y, self.query_x, self.query_y

    def to(self, *destination: Any) -> "Episode":
        """Return the episode on another device, or in another dtype, or both.

        Parameters
        ----------
        *destination : device, dtype or Tensor
            The arguments for `torch.Tensor.to`. A tensor stands for its own device and dtype.

        Returns
        -------
        Episode
            The converted features and labels. The examples' weights, if any, are left out.
        """
        return Episode.of(*(tensor.to(*destination) for tensor in self.tensors))
