"""What every learner is: condition on a context, then predict."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor, nn

from nearshot.core.episodes import Context, Episode
from nearshot.core.specs import Settings, Shape


class Learner(nn.Module):
    """A subclass declares its settings as a nested `Spec`, and is rebuilt from them alone."""

    class Spec(Settings):
        pass

    gives_logits = False
    """Whether its scores need a softmax, as after training by cross-entropy."""
    longest_context: float = math.inf

    def __init__(self, spec: Any, shape: Shape) -> None:
        super().__init__()
        self.spec, self.shape = spec, shape

    def condition(self, context: Context) -> Any:
        """Do the work that does not depend on the queries."""
        return context

    def predict(
        self, state: Any, x: Float[Tensor, "*batch query dim"]
    ) -> Float[Tensor, "*batch query channel"]:
        """Numbers, or a score for each class. No query may affect another."""
        raise NotImplementedError

    def forward(self, context: Context, query_x: Tensor) -> Tensor:
        return self.predict(self.condition(context), query_x)

    def training_loss(self, episode: Episode, loss: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
        return loss(self(episode.context, episode.query_x), episode.query_y)

    def layer_states(self, context: Context, x: Tensor) -> list[Tensor]:
        """Each query's state after every layer but the last, for `identify` to read out.

        A state as wide as the labels is taken as that layer's answer.
        """
        return []


class Attribution(NamedTuple):
    base: Tensor
    """What the score would be without the examples' own terms: (query,)."""
    contributions: Tensor
    """Each example's term: (query, example)."""


class AdditiveLearner(Learner):
    """A learner whose output is a sum with one term for each example."""

    def attribute(
        self, state: Any, x: Float[Tensor, "query dim"], direction: Float[Tensor, "query channel"]
    ) -> Attribution:
        """Split ⟨direction, predict(state, x)⟩ among the examples, exactly."""
        raise NotImplementedError

    def credit(
        self, state: Any, x: Tensor, reference: Tensor, direction: Tensor, width: int
    ) -> Tensor | None:
        """Split ⟨direction, predict(x) − predict(reference)⟩ among the features, exactly.

        Only the first `width` are wanted. None if the learner has no quick way to.
        """
        return None

    def likeness(self, x: Tensor, examples: Tensor) -> Tensor:
        """How like each example the learner finds each query. Only a row's order has meaning."""
        return -torch.cdist(x, examples)

    def folded(self, state: Any) -> Callable[[Tensor], Tensor]:
        """`predict` for this one context, in its quickest form. It has no gradients."""
        return partial(self.predict, state)

    def solution(self, state: Any) -> dict[str, Tensor]:
        """The part of the state that was costly to find."""
        return {}

    def resume(self, context: Context, solution: dict[str, Tensor]) -> Any:
        """The state again, from its context and its solution."""
        return self.condition(context)

    @property
    def dtype(self) -> torch.dtype:
        return next(self.parameters()).dtype


def parameter(value: Any) -> nn.Parameter:
    """Parameters start in float64, so that a setting such as 0.1 keeps its digits."""
    return nn.Parameter(torch.as_tensor(value, dtype=torch.float64).clone())
