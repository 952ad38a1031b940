"""One layer of softmax attention, which learns one-nearest-neighbour (Li et al. 2024).

An example's token is hⱼ = [xⱼ; yⱼ; 0], and the query's is h = [x; 0; 1]. With a weight matrix W,
the query gives each token the score hⱼᵀWh. The output is the mean of the tokens' label slots under
the softmax of those scores. The query attends to itself too, and since its own label slot is empty,
that weight shrinks the output toward zero.

From the paper's start, descent on the population loss keeps W in the family diag(ξ₁I, 0, −ξ₂). As
ξ₁ grows, the example with the largest inner product takes all the weight, and on the sphere that is
the nearest. ξ₂ suppresses the query's attention to itself.
"""

from typing import Literal, NamedTuple

import torch
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor

from nearshot.core.attention import Attended, attend
from nearshot.core.episodes import Context
from nearshot.core.kernels import Kernel
from nearshot.core.specs import Settings, Shape
from nearshot.learners.learner import AdditiveLearner, Attribution, Learner, float64_parameter


def _include_self_attention(over_examples: Attended, self_score: Tensor) -> Tensor:
    """Return the output of softmax attention over the examples and the query's own token.

    That token has a value of zero, and the score `self_score`, of shape (*batch, query).
    """
    over_self = Attended(value=over_examples.value.new_zeros(()), log_mass=self_score)
    return over_examples.merge(over_self).value


class OneLayerAttention(Learner):
    """The layer with a full, trainable matrix W. Its scores hⱼᵀWh are not divided by √d."""

    class Spec(Settings):
        """The starting value of W."""

        start: Literal["paper", "random"] = "paper"
        """The paper's start, or normal entries whose variance is 1 over the size of a token."""
        sigma: NonNegativeFloat = 3.0
        """σ. The paper's start is zero, but for −σ in the last diagonal entry."""
        noise: NonNegativeFloat = 0.0
        """The standard deviation of the noise that is added to every entry of the start."""

    spec: Spec

    def __init__(self, spec: Spec, shape: Shape) -> None:
        super().__init__(spec, shape)
        token_size = shape.dim + shape.channels + 1
        weight = spec.noise * torch.randn(token_size, token_size, dtype=torch.float64)
        if spec.start == "paper":
            weight[-1, -1] -= spec.sigma
        else:
            weight += torch.randn(token_size, token_size, dtype=torch.float64) / token_size**0.5
        self.weight = float64_parameter(weight)

    def predict(self, state: Context, x: Tensor) -> Tensor:
        """Return the mean label under each query's softmax attention to the examples and itself."""
        dim = self.shape.dim
        # Wh for h = [x; 0; 1]. An example's token ends in 0, so its score ignores the last entry.
        projected = x @ self.weight[:, :dim].mT + self.weight[:, -1]
        keys = torch.cat([state.x, state.y], dim=-1)
        over_examples = attend(
            projected[..., :-1], keys, state.y, kernel=Kernel("exponential"), normalize=True
        )
        self_score = (projected[..., :dim] * x).sum(dim=-1) + projected[..., -1]
        return _include_self_attention(over_examples, self_score)

    @property
    def effective_weights(self) -> Tensor:
        """Return the attention matrix W, for the report of `identify` to draw."""
        return self.weight

    @property
    def xi(self) -> Tensor:
        """Return (ξ₁, ξ₂) of the matrix diag(ξ₁I, 0, −ξ₂) that is nearest to the trained W."""
        diagonal = self.weight.diagonal()
        return torch.stack([diagonal[: self.shape.dim].mean(), -diagonal[-1]])


class DiagonalState(NamedTuple):
    """The examples as a conditioned `DiagonalAttention` holds them."""

    centre: Tensor
    """What is subtracted from the examples and the queries: (*batch, 1, dim)."""
    keys: Tensor
    """The centred examples: (*batch, example, dim)."""
    labels: Tensor
    """(*batch, example, channel)."""
    key_bias: Tensor
    """What is added to each example's score: (*batch, example)."""


class DiagonalAttention(AdditiveLearner):
    """The layer on the family that training never leaves, W = diag(ξ₁I, 0, −ξ₂)."""

    class Spec(Settings):
        """The starting values of ξ₁ and ξ₂, and how nearness is measured."""

        xi1: PositiveFloat = 1.0
        """The sharpness of the attention."""
        xi2: float | None = None
        """The penalty on the query's score for itself. None stands for infinity."""
        euclidean: bool = False
        """Add the key bias −ξ₁‖x‖²/2, so that the vote goes by distance even off the sphere."""

    spec: Spec

    def __init__(self, spec: Spec, shape: Shape) -> None:
        super().__init__(spec, shape)
        self.xi1 = float64_parameter(spec.xi1)
        self.xi2 = None if spec.xi2 is None else float64_parameter(spec.xi2)

    def condition(self, context: Context) -> DiagonalState:
        """Return the examples as keys with their biases, centred if the vote is Euclidean."""
        # Distances do not depend on the origin, and are more accurate near it. Inner products do.
        centre = context.x.mean(dim=-2, keepdim=True)
        if not self.spec.euclidean:
            centre = torch.zeros_like(centre)
        keys = context.x - centre
        return DiagonalState(centre, keys, context.y, self._key_bias(keys))

    def predict(self, state: DiagonalState, x: Tensor) -> Tensor:
        """Return the mean label under each query's softmax attention, of sharpness ξ₁.

        If ξ₂ is finite, the query's attention to itself shrinks the result toward zero.
        """
        x = x - state.centre
        kernel = Kernel("exponential", self.xi1)
        over_examples = attend(
            x, state.keys, state.labels, kernel=kernel, normalize=True, key_bias=state.key_bias
        )
        if self.xi2 is None:
            return over_examples.value
        return _include_self_attention(over_examples, self._self_score(x))

    def attribute_to_examples(
        self, state: DiagonalState, x: Tensor, direction: Tensor
    ) -> Attribution:
        """Split each query's score along `direction` among the examples, with a base of zero.

        An example's term is its attention weight times its label's component along `direction`.
        """
        x = x - state.centre
        example_scores = (x * self.xi1) @ state.keys.mT + state.key_bias
        scores = torch.cat([example_scores, self._self_score(x)[:, None]], dim=-1)
        weights = scores.softmax(dim=-1)[:, :-1]
        return Attribution(x.new_zeros(len(x)), weights * (direction @ state.labels.mT))

    def _key_bias(self, x: Tensor) -> Tensor:
        """Return −ξ₁‖x‖²/2 for each row of `x` if the vote is Euclidean, and otherwise zero."""
        if not self.spec.euclidean:
            return torch.zeros_like(x[..., 0])
        return x.square().sum(dim=-1) * (-self.xi1 / 2)

    def _self_score(self, x: Tensor) -> Tensor:
        """Return the attention score that each centred query in `x` gives its own token."""
        xi2 = torch.inf if self.xi2 is None else self.xi2
        return self.xi1 * x.square().sum(dim=-1) + self._key_bias(x) - xi2
