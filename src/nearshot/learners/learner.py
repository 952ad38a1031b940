"""The interface of every learner: condition on a context of examples, and then predict queries."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import torch
from jaxtyping import Float
from torch import Tensor, nn

from nearshot.core.episodes import Context, Episode
from nearshot.core.specs import Settings, Shape

State: TypeAlias = Any
"""What a learner's `condition` returns. Each subclass chooses a type, and only it looks inside."""


class Learner(nn.Module):
    """The base class for models that predict queries from the labelled examples in a context.

    A subclass declares its settings in a nested `Spec` and implements `predict`. It may also
    override `condition`, to do some work once for all the queries. A saved learner is rebuilt from
    its `spec`, `shape` and `state_dict` alone, so it should take no other arguments.

    Parameters
    ----------
    spec : Spec
        The settings, as an instance of the subclass's own `Spec`.
    shape : Shape
        The task's sizes: `shape.dim` features in a row, and `shape.channels` numbers in a label.

    Attributes
    ----------
    gives_logits : bool
        Whether the outputs need a softmax to become probabilities, as they do after training by
        cross-entropy.
    longest_context : float
        The most examples that the learner can take. By default there is no limit.
    needs_sphere : bool
        Whether the learner expects inputs of length 1. A user's rows are then put on the sphere.
    takes_any_channels : bool
        Whether the same weights serve labels of any width, and so any number of classes.

    Examples
    --------
    >>> from nearshot.workbench import Kernel, Learner, attend
    >>> class Smoother(Learner):
    ...     class Spec(Learner.Spec):
    ...         scale: float = 1.0
    ...
    ...     def predict(self, context, x):
    ...         kernel = Kernel("rbf", self.spec.scale)
    ...         return attend(x, context.x, context.y, kernel=kernel, normalize=True).value
    """

    class Spec(Settings):
        """The learner's settings, as a frozen pydantic model. Each field is a key in run files."""

    spec: Any
    """An instance of the subclass's own `Spec`. Declare `spec: Spec` there to have it checked."""
    gives_logits = False
    longest_context: float = math.inf
    needs_sphere = False
    takes_any_channels = False
    is_untrained = False
    """Whether the learner is known to have had no training."""
    feature_space: Any = None
    """If the learner was trained on a user's data, the `FeatureSpace` that gave it its inputs."""

    def __init__(self, spec: Settings, shape: Shape) -> None:
        super().__init__()
        self.spec = spec
        self.shape = shape

    def condition(self, context: Context) -> State:
        """Do the work that depends on the examples but not on the queries.

        Parameters
        ----------
        context : Context
            The labelled examples.

        Returns
        -------
        state : object
            Whatever `predict` needs. By default, it is the context itself.
        """
        return context

    def predict(
        self, state: State, x: Float[Tensor, "*batch query dim"]
    ) -> Float[Tensor, "*batch query channel"]:
        """Predict the queries' labels from a conditioned state. No query may affect another.

        Parameters
        ----------
        state : object
            What `condition` returned.
        x : Tensor of shape (*batch, query, dim)
            The queries' features.

        Returns
        -------
        Tensor of shape (*batch, query, channel)
            The predicted numbers, or a score for each class.
        """
        raise NotImplementedError

    def forward(self, context: Context, query_x: Tensor) -> Tensor:
        """Condition on the examples, and then predict the queries.

        Parameters
        ----------
        context : Context
            The labelled examples.
        query_x : Tensor of shape (*batch, query, dim)
            The queries' features.

        Returns
        -------
        Tensor of shape (*batch, query, channel)
            The predicted numbers, or a score for each class.
        """
        return self.predict(self.condition(context), query_x)

    def training_loss(self, episode: Episode, loss: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
        """Return the loss that training minimises: by default, that on the episode's queries.

        Override it to train on more than the queries, such as on every position of a sequence.

        Parameters
        ----------
        episode : Episode
            A batch of examples and queries, with the queries' true labels.
        loss : callable
            The run's loss function, called as `loss(outputs, labels)`.

        Returns
        -------
        Tensor
            The loss, as a scalar.
        """
        return loss(self(episode.context, episode.query_x), episode.query_y)

    def layer_states(self, context: Context, x: Tensor) -> list[Tensor]:
        """Return the queries' hidden state after each layer but the last.

        Override it for the `identify` command, which compares a trained model with known
        algorithms, and can then name the one that each layer's state is closest to.

        Parameters
        ----------
        context : Context
            The labelled examples.
        x : Tensor of shape (*batch, query, dim)
            The queries' features.

        Returns
        -------
        list of Tensor of shape (*batch, query, width)
            One state for each layer, and by default none. A state as wide as the labels is taken
            as that layer's answer. For any other, `identify` fits a linear read-out.
        """
        return []


Contributions = Callable[[Tensor, Tensor | None], Tensor]
"""A function that gives examples' terms in the scores of some queries, which it was made for.

It takes those queries' indices, (query,), and for each the indices of some examples,
(query, chosen), or None for every example. The result has a row for each query.
"""
Similarity = Callable[[Tensor, Tensor | slice], Tensor]
"""A function from queries and a choice of examples to their similarities, (query, chosen).

Only the order within a row has meaning.
"""


class Attribution(NamedTuple):
    """Each query's score, split into a base and one term for each example."""

    base: Tensor
    """What the score would be without the examples' own terms: (query,)."""
    contributions: Tensor
    """Each example's term: (query, example)."""

    @classmethod
    def from_weights(cls, weights: Tensor, labels: Tensor, direction: Tensor) -> "Attribution":
        """Split ⟨`direction`, output⟩ for the output `weights @ labels`, which leaves no base."""
        return cls(weights.new_zeros(len(weights)), weights * (direction @ labels.mT))


class AdditiveLearner(Learner):
    """A learner whose output is a sum with one term for each example, and so can be explained.

    Explanations split one number for each query, its *score* ⟨direction, output⟩. The caller picks
    the `direction`: to explain the output for one class, it is that class's one-hot vector. The
    methods added here take a single context, with no batch axes.
    """

    def attribute_to_examples(
        self, state: State, x: Float[Tensor, "query dim"], direction: Float[Tensor, "query channel"]
    ) -> Attribution:
        """Split each query's score, ⟨`direction`, `predict(state, x)`⟩, exactly among examples.

        `direction` picks the number to explain: for one class's output, it is that class's one-hot
        vector. The result is a base for each query, and a term for each query and example.
        Subclasses implement this.
        """
        raise NotImplementedError

    def attribute_to_features(
        self, state: State, x: Tensor, reference: Tensor, direction: Tensor, n_features: int
    ) -> Tensor | None:
        """Split the change in each query's score from a `reference` row exactly among the features.

        The change is ⟨`direction`, predict(`x`) − predict(`reference`)⟩, where `reference` is
        (1, dim). The result covers only the first `n_features` features: (query, n_features). It is
        None if the learner has no quick way to split the change, as in this default.
        """
        return None

    def bind_contributions(self, state: State, x: Tensor, direction: Tensor) -> Contributions:
        """Return a function that gives any of the terms of `attribute_to_examples`, on demand.

        This default computes them all at once. A learner for which that is slow overrides it.
        """
        _, contributions = self.attribute_to_examples(state, x, direction)

        def look_up(queries: Tensor, examples: Tensor | None) -> Tensor:
            """Return the terms for these queries and examples, as `Contributions` describes."""
            if examples is None:
                return contributions[queries]
            return contributions[queries[:, None], examples]

        return look_up

    def bind_similarity(self, examples: Tensor) -> Similarity:
        """Return a function that says how similar the learner finds queries to these `examples`.

        This default gives minus the Euclidean distance.
        """
        return lambda x, chosen: -torch.cdist(x, examples[chosen])

    def make_fast_predictor(self, state: State) -> Callable[[Tensor], Tensor]:
        """Return the quickest function from queries to their outputs for this one `state`.

        The function need not support gradients. By default it is `predict` itself.
        """
        return partial(self.predict, state)

    def export_state(self, state: State) -> dict[str, Tensor]:
        """Return, by name, the tensors of `state` that were costly to compute, for saving.

        `restore_state` rebuilds the state from them. By default there are none.
        """
        return {}

    def restore_state(self, context: Context, solution: dict[str, Tensor]) -> State:
        """Rebuild the fitted state for `context` from the `solution` that `export_state` gave.

        This default ignores those saved tensors, and calls `condition` on the examples again.
        """
        return self.condition(context)

    @property
    def dtype(self) -> torch.dtype:
        """Return the floating-point type of the learner's parameters."""
        return next(self.parameters()).dtype


def float64_parameter(value: Tensor | float | list[list[float]]) -> nn.Parameter:
    """Return a trainable float64 copy of `value`.

    Parameters start in float64, so that a setting such as 0.1 keeps its digits.
    """
    return nn.Parameter(torch.as_tensor(value, dtype=torch.float64).clone())
