"""One layer of softmax attention, which learns one-nearest-neighbour (Li et al. 2024).

Context tokens are [x; y; 0] and the query is [x; 0; 1]. The query attends to itself too, and
since its label slot is empty, that weight shrinks the answer toward zero.
"""

from typing import Literal, NamedTuple

import torch
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor

from nearshot.core.attention import Attended, attend
from nearshot.core.episodes import Context
from nearshot.core.kernels import Kernel
from nearshot.core.specs import Settings, Shape
from nearshot.learners.learner import AdditiveLearner, Attribution, Learner, parameter


def _with_self(examples: Attended, own_score: Tensor) -> Tensor:
    return examples.merge(Attended(examples.value.new_zeros(()), own_score)).value


class OneLayerAttention(Learner):
    """The full matrix W, with scores h_jᵀWh and no 1/√d."""

    class Spec(Settings):
        start: Literal["paper", "random"] = "paper"
        sigma: NonNegativeFloat = 3.0
        """The paper's start is zero but for −σ in the last diagonal entry."""
        noise: NonNegativeFloat = 0.0
        """Standard deviation of the noise added to every entry of the start."""

    def __init__(self, spec: Spec, shape: Shape) -> None:
        super().__init__(spec, shape)
        size = shape.dim + shape.channels + 1
        weight = spec.noise * torch.randn(size, size, dtype=torch.float64)
        if spec.start == "paper":
            weight[-1, -1] -= spec.sigma
        else:
            weight += torch.randn(size, size, dtype=torch.float64) / size**0.5
        self.weight = parameter(weight)

    def predict(self, state: Context, x: Tensor) -> Tensor:
        dim = self.shape.dim
        asked = x @ self.weight[:, :dim].mT + self.weight[:, -1]
        keys = torch.cat([state.x, state.y], dim=-1)
        examples = attend(
            asked[..., :-1], keys, state.y, kernel=Kernel("exponential"), normalize=True
        )
        return _with_self(examples, (asked[..., :dim] * x).sum(dim=-1) + asked[..., -1])

    @property
    def effective_weights(self) -> Tensor:
        return self.weight

    @property
    def xi(self) -> Tensor:
        """(ξ₁, ξ₂) of the nearest matrix on the diagonal family."""
        diagonal = self.weight.diagonal()
        return torch.stack([diagonal[: self.shape.dim].mean(), -diagonal[-1]])


class Voters(NamedTuple):
    centre: Tensor
    keys: Tensor
    labels: Tensor
    bias: Tensor


class DiagonalAttention(AdditiveLearner):
    """The same layer on the family that training never leaves: W = diag(ξ₁I, 0, −ξ₂)."""

    class Spec(Settings):
        xi1: PositiveFloat = 1.0
        xi2: float | None = None
        """None stands for infinity: the query gives itself no weight."""
        euclidean: bool = False
        """Add the key bias −ξ₁‖x‖²/2, which makes the vote Euclidean off the sphere."""

    def __init__(self, spec: Spec, shape: Shape) -> None:
        super().__init__(spec, shape)
        self.xi1 = parameter(spec.xi1)
        self.xi2 = None if spec.xi2 is None else parameter(spec.xi2)

    def condition(self, context: Context) -> Voters:
        centre = context.x.mean(dim=-2, keepdim=True) * self.spec.euclidean
        keys = context.x - centre
        return Voters(centre, keys, context.y, self._bias(keys))

    def predict(self, state: Voters, x: Tensor) -> Tensor:
        x = x - state.centre
        kernel = Kernel("exponential", self.xi1)
        examples = attend(
            x, state.keys, state.labels, kernel=kernel, normalize=True, key_bias=state.bias
        )
        return examples.value if self.xi2 is None else _with_self(examples, self._own_score(x))

    def attribute(self, state: Voters, x: Tensor, direction: Tensor) -> Attribution:
        x = x - state.centre
        scores = (x * self.xi1) @ state.keys.mT + state.bias
        weights = torch.cat([scores, self._own_score(x)[:, None]], dim=-1).softmax(dim=-1)[:, :-1]
        return Attribution(x.new_zeros(len(x)), weights * (direction @ state.labels.mT))

    def _bias(self, x: Tensor) -> Tensor:
        return x.square().sum(dim=-1) * (-self.xi1 / 2 * self.spec.euclidean)

    def _own_score(self, x: Tensor) -> Tensor:
        xi2 = torch.inf if self.xi2 is None else self.xi2
        return self.xi1 * x.square().sum(dim=-1) + self._bias(x) - xi2
