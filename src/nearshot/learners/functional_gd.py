"""Attention layers as steps of functional gradient descent (Wang, Cheng, Henao and Carin).

Layers that share their heads fold into one coefficient matrix, f(x) = f₀(x) + Σ κ(xᵢ, x) Aᵢ. So a
query costs one attention pass at any depth, and each example's share of it is exact.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal, NamedTuple

import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn

from nearshot.core.attention import attend
from nearshot.core.episodes import Context
from nearshot.core.likelihoods import Categorical, Gaussian, Likelihood
from nearshot.core.specs import Settings, Shape
from nearshot.learners.folded import FoldedHeads, FoldedSum
from nearshot.learners.heads import Head, HeadSpec
from nearshot.learners.learner import AdditiveLearner, Attribution, parameter
from nearshot.learners.prior_mean import PriorMean, PriorMeanKind

_MOST_KEYS_TO_KEEP = 512
"""Up to here the layers share one attention matrix; past it each recomputes its tiles."""


class Expansion(NamedTuple):
    keys: list[Tensor]
    """The anchors and then the examples, as each head sees them."""
    coefficients: Tensor


class FunctionalGD(AdditiveLearner):
    """With its default settings this is the paper's model; each further one is an addition."""

    class Spec(Settings):
        layers: int = Field(default=1, ge=1, le=10_000)
        form: Literal["rkhs", "nadaraya-watson"] = "rkhs"
        likelihood: Literal["gaussian", "categorical"] = "gaussian"
        latent: PositiveInt | None = None
        """The size of learned class embeddings. Without it, classes are simplex codes."""
        linearised: bool = False
        """Update residuals by a learned linear map of the change in f, instead of exactly."""
        step_size: float = 1.0
        heads: tuple[HeadSpec, ...] = Field(default=(HeadSpec(),), min_length=1)
        momentum: float = Field(default=0.0, ge=0, lt=1)
        weight_decay: NonNegativeFloat = 0.0
        preconditioner: PositiveFloat | Literal["decay"] | None = None
        """μ in (I + K/μ)⁻¹, or "decay" to equal the weight decay. A step is then α/μ, not α/N."""
        start: PriorMeanKind = "zero"
        anchors: NonNegativeInt = 0
        """Examples that the learner brings to every context, such as the names of the classes."""

    anchor_x: Tensor
    anchor_y: Tensor
    anchor_weight: Tensor

    def __init__(self, spec: Spec, shape: Shape) -> None:
        super().__init__(spec, shape)
        if spec.preconditioner == "decay" and not spec.weight_decay:
            raise ValueError('preconditioner = "decay" needs a weight decay above zero')
        if spec.latent and spec.likelihood == "gaussian":
            raise ValueError("class embeddings (latent) need the categorical likelihood")
        self.likelihood: Likelihood = Gaussian()
        if spec.likelihood == "categorical":
            size = (shape.channels, spec.latent or 0)
            self.likelihood = Categorical(torch.randn(size).double() if spec.latent else None)
        self.residual_slope = None
        if spec.linearised:
            self.residual_slope = parameter(self.likelihood.residual_slope(shape.channels).detach())
        self.head_list = nn.ModuleList(Head(head, shape.dim) for head in spec.heads)
        self.step_sizes = parameter([[spec.step_size] * (spec.latent or 1)] * spec.layers)
        self.log_decay = parameter(math.log(spec.weight_decay)) if spec.weight_decay else None
        self.start = PriorMean(spec.start, shape.dim, spec.latent or shape.channels)
        for name, width in {"x": [shape.dim], "y": [shape.channels], "weight": []}.items():
            self.register_buffer(f"anchor_{name}", torch.ones(spec.anchors, *width).double())

    @property
    def heads(self) -> list[Head]:
        return [head for head in self.head_list if isinstance(head, Head)]

    @property
    def local_heads(self) -> list[Head]:
        """A linear kernel is largest at the farthest examples, and so says nothing of likeness."""
        return [head for head in self.heads if head.spec.kernel != "linear"]

    @property
    def decay(self) -> Tensor | float:
        return 0.0 if self.log_decay is None else self.log_decay.exp()

    def add_anchors(self, x: Tensor, y: Tensor, weight: float) -> None:
        self.anchor_x = torch.cat([self.anchor_x, x])
        self.anchor_y = torch.cat([self.anchor_y, y])
        self.anchor_weight = torch.cat([self.anchor_weight, torch.full_like(y[:, 0], weight)])
        self.spec = self.spec.model_copy(update={"anchors": len(self.anchor_x)})

    def with_anchors(self, context: Context) -> tuple[Tensor, Tensor, Tensor]:
        """Points, labels and weights of everything that the steps descend on."""
        weight = torch.ones_like(context.y[..., 0]) if context.weight is None else context.weight
        own = (context.x, context.y, weight[..., None])
        if not self.spec.anchors:
            return own
        anchors = (self.anchor_x, self.anchor_y, self.anchor_weight[:, None])
        x, y, weight = (
            torch.cat([anchor.expand(*context.x.shape[:-2], -1, -1), part], dim=-2)
            for anchor, part in zip(anchors, own, strict=True)
        )
        return x, y, weight

    def attention_matrix(self, x: Tensor, keys: list[Tensor]) -> Tensor:
        """The heads' summed weights from each point of x to each key."""
        normalize = self.spec.form == "nadaraya-watson"
        parts = [
            head.weight * head.kernel.matrix(head(x), seen, normalize=normalize)
            for head, seen in zip(self.heads, keys, strict=True)
        ]
        return sum(parts[1:], parts[0])

    def condition(self, context: Context) -> Any:
        x, y, weight = self.with_anchors(context)
        keys = [head(x) for head in self.heads]
        spread, rescale = self._operators(x, keys, weight)
        latent = self.start(x)
        coefficients = velocity = torch.zeros_like(latent)
        residual = self.likelihood.residual(y, latent)
        for layer, step_size in enumerate(self.step_sizes):
            if layer and self.residual_slope is not None:
                residual = residual + spread(velocity) @ self.residual_slope.mT
            elif layer:
                latent = latent + spread(velocity)
                residual = self.likelihood.residual(y, latent)
            descent = weight * residual - self.decay * coefficients
            velocity = self.spec.momentum * velocity + step_size * rescale(descent)
            coefficients = coefficients + velocity
        return Expansion(keys, coefficients)

    def solution(self, state: Any) -> dict[str, Tensor]:
        return {"coefficients": state.coefficients}

    def resume(self, context: Context, solution: dict[str, Tensor]) -> Any:
        x = self.with_anchors(context)[0]
        return Expansion([head(x) for head in self.heads], solution["coefficients"].to(x))

    def predict(self, state: Any, x: Tensor) -> Tensor:
        return self.likelihood.output(self.start(x) + self._attend(x, *state))

    def attribute(self, state: Any, x: Tensor, direction: Tensor) -> Attribution:
        votes = direction @ self.likelihood.output(state.coefficients).mT
        return self._attribution(x, direction, self._kernels(state.keys)(x) * votes)

    def credit(
        self, state: Any, x: Tensor, reference: Tensor, direction: Tensor, width: int
    ) -> Tensor | None:
        (keys, coefficients), heads = self.expansion(state), self.heads
        used = [
            (one, seen) for one, seen in zip(heads, keys, strict=True) if one.span.start < width
        ]
        if not self.can_fold or not all(head.has_credits for head, _ in used):
            return None
        found, votes = (
            (x - reference) * (direction @ self.start.weight.mT),
            direction @ coefficients.mT,
        )
        for head, seen in used:
            found[:, head.span] += head.credits(x, reference, seen, votes)
        return found[:, :width]

    def likeness(self, x: Tensor, examples: Tensor) -> Tensor:
        if not (heads := self.local_heads):
            return super().likeness(x, examples)
        return FoldedHeads(heads, [head(examples) for head in heads]).matrix(x)

    def folded(self, state: Any) -> Callable[[Tensor], Tensor]:
        return fold([self], [state], [1.0]) if self.can_fold else super().folded(state)

    @property
    def can_fold(self) -> bool:
        spec = self.spec
        return (spec.form, spec.likelihood, spec.start) == ("rkhs", "gaussian", "linear")

    def expansion(self, state: Any) -> Expansion:
        return state

    def _attribution(self, x: Tensor, direction: Tensor, terms: Tensor) -> Attribution:
        start = (direction * self.likelihood.output(self.start(x))).sum(dim=-1)
        anchors = self.spec.anchors
        return Attribution(start + terms[:, :anchors].sum(dim=-1), terms[:, anchors:])

    def _kernels(self, keys: list[Tensor]) -> Callable[[Tensor], Tensor]:
        """`attention_matrix` for these keys, folded where nothing needs its general form."""
        if torch.is_grad_enabled() or keys[0].ndim > 2 or self.spec.form != "rkhs":
            return partial(self.attention_matrix, keys=keys)
        return FoldedHeads(self.heads, keys).matrix

    def _attend(self, x: Tensor, keys: list[Tensor], values: Tensor) -> Tensor:
        normalize = self.spec.form == "nadaraya-watson"
        parts = [
            head.weight
            * attend(head(x), seen, values, kernel=head.kernel, normalize=normalize).value
            for head, seen in zip(self.heads, keys, strict=True)
        ]
        return sum(parts[1:], parts[0])

    def _operators(
        self, x: Tensor, keys: list[Tensor], weight: Tensor
    ) -> tuple[Callable[[Tensor], Tensor], Callable[[Tensor], Tensor]]:
        """From coefficients to the change of f at the examples; from a gradient to a unit step."""
        if self.spec.preconditioner is None:
            count = weight.sum(dim=-2, keepdim=True) if self.spec.form == "rkhs" else 1
            spread: Callable[[Tensor], Tensor] = partial(self._attend, x, keys)
            if self.spec.layers > 2 and x.shape[-2] <= _MOST_KEYS_TO_KEEP:
                spread = self.attention_matrix(x, keys).matmul
            return spread, lambda descent: descent / count

        matrix = self.attention_matrix(x, keys)
        mu = self.decay if self.spec.preconditioner == "decay" else self.spec.preconditioner
        system = matrix + torch.diag_embed(mu / weight[..., 0])
        if self.spec.form == "rkhs":
            factor = torch.linalg.cholesky(system)
            return matrix.matmul, lambda descent: torch.cholesky_solve(descent / weight, factor)
        factors = torch.linalg.lu_factor(system)
        return matrix.matmul, lambda descent: torch.linalg.lu_solve(*factors, descent / weight)


def fold(
    learners: Sequence[FunctionalGD], states: Sequence[Any], shares: Sequence[float]
) -> FoldedSum:
    """The weighted sum of the outputs of learners that `can_fold`."""
    each = list(zip(learners, states, shares, strict=True))
    bias = torch.stack([share * one.start.bias for one, _, share in each]).sum(dim=0)
    weight = torch.stack([share * one.start.weight for one, _, share in each]).sum(dim=0)
    total = FoldedSum(bias, weight)
    for learner, state, share in each:
        keys, coefficients = learner.expansion(state)
        total.add(FoldedHeads(learner.heads, keys), coefficients * share)
    return total
