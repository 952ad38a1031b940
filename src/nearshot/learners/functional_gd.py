"""Attention layers as steps of functional gradient descent (Wang, Cheng, Henao and Carin).

The learner fits a latent function f to the examples (xᵢ, yᵢ), starting from a prior mean f₀. One
step of gradient descent on their negative log likelihood, in the function space of a kernel κ, is

    f(x) ← f(x) + α/N · Σᵢ κ(xᵢ, x) rᵢ

where rᵢ is example i's residual (see `nearshot.core.likelihoods`). That is one attention layer,
with the examples as keys and their residuals as values. The layers share their heads, so at any
depth the function is one kernel expansion,

    f(x) = f₀(x) + Σᵢ κ(xᵢ, x) Aᵢ

and the steps need only update its coefficients A, of shape (example, latent). So a query costs one
attention pass, and each example's share of its output is exact.

With the examples' weights w, a weight decay λ and momentum β, a step in full is

    V ← βV + α · P(w·r − λA)          A ← A + V

The paper's model has P = 1/N, or P = 1 if attention is normalised. A preconditioner μ makes it
P = (wK + μI)⁻¹, where K is the kernel matrix of the examples. Under the Gaussian likelihood, with
μ = λ and α = 1, that is Newton's step, and one layer gives kernel ridge regression.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal, NamedTuple

import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn

from nearshot.core.episodes import Context
from nearshot.core.likelihoods import Categorical, Gaussian, Likelihood
from nearshot.core.specs import Settings, Shape
from nearshot.learners.folded_heads import FoldedHeads, FoldedPredictor
from nearshot.learners.heads import Head, HeadSpec
from nearshot.learners.learner import AdditiveLearner, Attribution, Similarity, float64_parameter
from nearshot.learners.prior_mean import PriorMean, PriorMeanKind

_MAX_KEYS_FOR_DENSE_MATRIX = 512
"""The most keys for which the layers share one attention matrix. Past it, each recomputes it."""


@dataclass(frozen=True)
class Expansion:
    """The state of a conditioned `KernelDescent`: the terms of Σᵢ κ(keyᵢ, x) Aᵢ."""

    keys: list[Tensor]
    """For each head, the anchors and then the examples as it maps them: (*batch, key, feature)."""
    coefficients: Tensor
    """A: (*batch, key, latent)."""


class _StepOperators(NamedTuple):
    """The two linear maps in a step of descent, each on tensors of shape (*batch, key, latent)."""

    apply_kernel: Callable[[Tensor], Tensor]
    """K: from a change in the coefficients to the change in f at the examples."""
    precondition: Callable[[Tensor], Tensor]
    """P: from the direction of descent to a step of unit size in the coefficients."""


class KernelDescent(AdditiveLearner):
    """A stack of attention layers that each take one step of functional gradient descent.

    It fits the examples xᵢ with f(x) = f₀(x) + Σᵢ κ(xᵢ, x) Aᵢ, where the prior mean f₀ is the
    attribute `start`, and the steps update the coefficients A. `spec` sets the heads whose kernels
    sum to κ, the likelihood, the steps and f₀, and by default gives the paper's model. `shape`
    gives the widths of a row and a label. `ValueError` is raised for a "decay" preconditioner with
    no weight decay, and for class embeddings with the Gaussian likelihood.

    *Anchors* are labelled rows that belong to the learner, such as the embedded names of the
    classes. They go before the examples in every context.
    """

    class Spec(Settings):
        """The form of the descent, and the starting values of its trainable parameters."""

        layers: int = Field(default=1, ge=1, le=10_000)
        """The number of steps."""
        form: Literal["rkhs", "nadaraya-watson"] = "rkhs"
        """Whether the kernel is used as it is, or normalised to sum to 1 for each query."""
        likelihood: Literal["gaussian", "categorical"] = "gaussian"
        latent: PositiveInt | None = None
        """The size of learned class embeddings. Without it, classes are simplex codes."""
        linearised: bool = False
        """Update the residuals by a learned linear map of the change in f, instead of exactly."""
        step_size: float = 1.0
        """α. Each layer then trains its own, and with `latent` one for each dimension."""
        heads: tuple[HeadSpec, ...] = Field(default=(HeadSpec(),), min_length=1)
        """The kernel κ is the weighted sum of these heads' kernels."""
        momentum: float = Field(default=0.0, ge=0, lt=1)
        weight_decay: NonNegativeFloat = 0.0
        """λ, the ridge penalty on f − f₀."""
        preconditioner: PositiveFloat | Literal["decay"] | None = None
        """μ in (I + K/μ)⁻¹, or "decay" to equal the weight decay. A step is then α/μ, not α/N."""
        start: PriorMeanKind = "zero"
        """The kind of prior mean."""
        anchors: NonNegativeInt = 0
        """The number of anchors."""

    spec: Spec

    anchor_x: Tensor
    anchor_y: Tensor
    anchor_weight: Tensor

    def __init__(self, spec: Spec, shape: Shape) -> None:
        super().__init__(spec, shape)
        if spec.preconditioner == "decay" and not spec.weight_decay:
            raise ValueError('preconditioner = "decay" needs a weight decay above zero')
        if spec.latent and spec.likelihood == "gaussian":
            raise ValueError("class embeddings (latent) need the categorical likelihood")
        self.takes_any_channels = spec.start == "zero" and not (
            spec.latent or spec.linearised or spec.anchors
        )
        self.likelihood = _build_likelihood(spec, shape.channels)
        self.residual_slope = None
        if spec.linearised:
            self.residual_slope = float64_parameter(
                self.likelihood.residual_slope(shape.channels).detach()
            )
        self.head_list = nn.ModuleList(Head(head_spec, shape.dim) for head_spec in spec.heads)
        self.step_sizes = float64_parameter([[spec.step_size] * (spec.latent or 1)] * spec.layers)
        self.log_decay = (
            float64_parameter(math.log(spec.weight_decay)) if spec.weight_decay else None
        )
        self.start = PriorMean(spec.start, shape.dim, spec.latent or shape.channels)
        self.register_buffer("anchor_x", torch.ones(spec.anchors, shape.dim).double())
        self.register_buffer("anchor_y", torch.ones(spec.anchors, shape.channels).double())
        self.register_buffer("anchor_weight", torch.ones(spec.anchors).double())

    # The kernel

    @property
    def heads(self) -> list[Head]:
        """Return the attention heads whose kernels are summed, as a typed list."""
        return [head for head in self.head_list if isinstance(head, Head)]

    @property
    def similarity_heads(self) -> list[Head]:
        """Return the heads that measure similarity: those that are not linear, and any on words.

        Another linear kernel is largest at the farthest examples, and so says nothing of that.
        """
        return [head for head in self.heads if head.spec.kernel != "linear" or head.spec.packed]

    @property
    def decay(self) -> Tensor | float:
        """Return the current weight decay (the ridge penalty), or 0 if the learner has none."""
        return 0.0 if self.log_decay is None else self.log_decay.exp()

    def compute_keys(self, x: Tensor) -> list[Tensor]:
        """Return a list with each attention head's transform of the rows `x`, (*batch, row, dim).

        These are the keys that the head's kernel compares with a query.
        """
        return [head(x) for head in self.heads]

    def attention_matrix(self, x: Tensor, keys: list[Tensor]) -> Tensor:
        """Return the weighted sum of the heads' kernels between the rows `x` and the keys.

        `keys` holds the examples as each head transforms them, from `compute_keys`. The result is
        (*batch, row, key). In the Nadaraya-Watson form, each head's kernel is normalised over the
        keys.
        """
        normalize = self.spec.form == "nadaraya-watson"
        matrices = [
            head.matrix(x, head_keys, normalize=normalize)
            for head, head_keys in zip(self.heads, keys, strict=True)
        ]
        return sum(matrices[1:], start=matrices[0])

    def attention_weights(self, state: Expansion, x: Tensor) -> Tensor:
        """Return the weight of each key's residual in a unit step at the queries `x`.

        The layers all share these weights, (*batch, query, key). They are the kernel divided by the
        number of keys or, in the Nadaraya-Watson form, the normalised kernel.
        """
        matrix = self.attention_matrix(x, state.keys)
        return matrix / matrix.shape[-1] if self.spec.form == "rkhs" else matrix

    def _attend(self, x: Tensor, keys: list[Tensor], values: Tensor) -> Tensor:
        """Return the `values` summed by attention from the rows `x`: (*batch, row, channel).

        `keys` holds the examples as each head transforms them. The result is
        `attention_matrix(x, keys) @ values`, but a large matrix is computed one block at a time.
        """
        if not values.shape[-2]:  # With no example, the prior mean is the whole model.
            return values.new_zeros(*x.shape[:-1], values.shape[-1])
        normalize = self.spec.form == "nadaraya-watson"
        outputs = [
            head.attend(x, head_keys, values, normalize=normalize)
            for head, head_keys in zip(self.heads, keys, strict=True)
        ]
        return sum(outputs[1:], start=outputs[0])

    def _bind_keys(self, keys: list[Tensor]) -> Callable[[Tensor], Tensor]:
        """Return a function from rows to their `attention_matrix` against these fixed `keys`.

        Where it can, the function precomputes all that depends on the keys alone. That quicker form
        is not used if gradients are on, the keys have batch axes, or attention is normalised.
        """
        if torch.is_grad_enabled() or keys[0].ndim > 2 or self.spec.form != "rkhs":
            return partial(self.attention_matrix, keys=keys)
        return FoldedHeads(self.heads, keys).matrix

    # Anchors

    def add_anchors(self, x: Tensor, y: Tensor, weight: float) -> None:
        """Append anchors: labelled rows that the learner keeps, and adds to any examples it gets.

        `x` is (anchor, dim), and `y` is (anchor, channel). Each row counts as `weight` examples.
        """
        self.anchor_x = torch.cat([self.anchor_x, x])
        self.anchor_y = torch.cat([self.anchor_y, y])
        self.anchor_weight = torch.cat([self.anchor_weight, torch.full_like(y[:, 0], weight)])
        self.spec = self.spec.model_copy(update={"anchors": len(self.anchor_x)})

    def prepend_anchors(self, context: Context) -> tuple[Tensor, Tensor, Tensor]:
        """Return the features, labels and weights of the anchors followed by the examples.

        Anchors are labelled rows that the learner itself stores, such as embedded class names. The
        shapes are (*batch, row, dim), (*batch, row, channel) and (*batch, row, 1). If `context` has
        no weights, each example gets 1.
        """
        weight = torch.ones_like(context.y[..., 0]) if context.weight is None else context.weight
        if not self.spec.anchors:
            return context.x, context.y, weight[..., None]

        def prepend(anchors: Tensor, examples: Tensor) -> Tensor:
            """Put the learner's stored rows, `anchors`, before `examples` in every batch entry."""
            return torch.cat([anchors.expand(*context.x.shape[:-2], -1, -1), examples], dim=-2)

        return (
            prepend(self.anchor_x, context.x),
            prepend(self.anchor_y, context.y),
            prepend(self.anchor_weight[:, None], weight[..., None]),
        )

    # Conditioning and prediction

    def condition(self, context: Context) -> Expansion:
        """Fit the examples by one step of functional gradient descent for each layer.

        Return the keys and the coefficients A of the fitted function, which is the prior mean plus
        Σᵢ κ(keyᵢ, x) Aᵢ for the learner's kernel κ. The keys are any labelled rows that the learner
        itself stores, and then the examples in `context`.
        """
        x, y, weight = self.prepend_anchors(context)
        keys = self.compute_keys(x)
        if self.spec.preconditioner is None:
            apply_kernel, precondition = self._plain_operators(x, keys, weight)
        else:
            apply_kernel, precondition = self._preconditioned_operators(x, keys, weight)

        latent = self._evaluate_prior(x, y.shape[-1])
        residual = self.likelihood.residual(y, latent)
        coefficients = velocity = torch.zeros_like(latent)
        for layer, step_size in enumerate(self.step_sizes):
            # The residuals catch up with a step only when there is a further step to take.
            if layer > 0:
                change = apply_kernel(velocity)
                if self.residual_slope is None:
                    latent = latent + change
                    residual = self.likelihood.residual(y, latent)
                else:
                    residual = residual + change @ self.residual_slope.mT
            descent = weight * residual - self.decay * coefficients
            velocity = self.spec.momentum * velocity + step_size * precondition(descent)
            coefficients = coefficients + velocity
        return Expansion(keys, coefficients)

    def _plain_operators(self, x: Tensor, keys: list[Tensor], weight: Tensor) -> _StepOperators:
        """Return the two linear maps for a step of gradient descent with no preconditioner.

        The first multiplies by the kernel matrix between the rows `x` and their `keys`, which has a
        tensor for each attention head. The second divides by N, the sum of the rows' `weight`,
        (*batch, row, 1). Unless `spec.form` is "rkhs", attention is an average already, and N is 1.
        """
        total_weight = weight.sum(dim=-2, keepdim=True) if self.spec.form == "rkhs" else 1
        apply_kernel: Callable[[Tensor], Tensor] = partial(self._attend, x, keys)
        if self.spec.layers > 2 and x.shape[-2] <= _MAX_KEYS_FOR_DENSE_MATRIX:
            apply_kernel = self.attention_matrix(x, keys).matmul
        return _StepOperators(apply_kernel, lambda descent: descent / total_weight)

    def _preconditioned_operators(
        self, x: Tensor, keys: list[Tensor], weight: Tensor
    ) -> _StepOperators:
        """Return the two linear maps for a preconditioned step of descent: K and (wK + μI)⁻¹.

        K is the kernel matrix between the rows `x` and their `keys`, and w is the rows' `weight`,
        (*batch, row, 1). μ is the damping that `spec.preconditioner` sets. The system is factorised
        once, for all the layers.
        """
        matrix = self.attention_matrix(x, keys)
        assert self.spec.preconditioner is not None
        mu = self.decay if self.spec.preconditioner == "decay" else self.spec.preconditioner
        # (wK + μI)⁻¹ d = (K + μ/w)⁻¹ (d/w), whose matrix is symmetric unless K is normalised.
        system = matrix + torch.diag_embed(mu / weight[..., 0])
        if self.spec.form == "rkhs":
            cholesky = torch.linalg.cholesky(system)
            return _StepOperators(
                matrix.matmul, lambda descent: torch.cholesky_solve(descent / weight, cholesky)
            )
        lu, pivots = torch.linalg.lu_factor(system)
        return _StepOperators(
            matrix.matmul, lambda descent: torch.linalg.lu_solve(lu, pivots, descent / weight)
        )

    def predict(self, state: Expansion, x: Tensor) -> Tensor:
        """Evaluate the fitted function at the queries `x`, and return their means or logits.

        The function is the prior mean plus attention over the keys and coefficients in `state`. The
        result is (*batch, query, channel).
        """
        change = self._attend(x, state.keys, state.coefficients)
        return self.likelihood.output(self._evaluate_prior(x, change.shape[-1]) + change)

    def _evaluate_prior(self, x: Tensor, channels: int) -> Tensor:
        """Return the prior mean at the rows `x`. Zero suits any number of `channels`."""
        if self.start.kind == "zero":
            return x.new_zeros(*x.shape[:-1], self.spec.latent or channels)
        return self.start(x)

    @property
    def can_fold(self) -> bool:
        """Return whether the output has the form xW + b + Σᵢ κ(xᵢ, x) Aᵢ, which has a fast path.

        That is a linear function plus a sum over the examples xᵢ of a kernel κ times coefficients
        A, which `fold_learners` can prepare in advance. It requires unnormalised attention, the
        Gaussian likelihood and a linear prior mean.
        """
        spec = self.spec
        return spec.form == "rkhs" and spec.likelihood == "gaussian" and spec.start == "linear"

    def make_fast_predictor(self, state: Expansion) -> Callable[[Tensor], Tensor]:
        """Return a quick, gradient-free function from queries to outputs, for this fitted `state`.

        The weights and scales are multiplied into the keys and values in advance. If the learner's
        form does not allow that (see `can_fold`), the function just calls `predict`.
        """
        if not self.can_fold:
            return super().make_fast_predictor(state)
        return fold_learners([self], [state], shares=[1.0])

    # Explanations

    def attribute_to_examples(self, state: Expansion, x: Tensor, direction: Tensor) -> Attribution:
        """Split each query's score, ⟨`direction`, output⟩, into a base and a term for each example.

        An example's term is its kernel with the query, times its fitted coefficients' score along
        `direction`. The base is the rest: the prior mean, and the terms of any labelled rows that
        the learner itself stores (its anchors). The result is `base`, (query,), and
        `contributions`, (query, example).
        """
        votes = direction @ self.likelihood.output(state.coefficients).mT
        kernel_to_keys = self._bind_keys(state.keys)
        return self._separate_base(x, direction, kernel_to_keys(x) * votes)

    def _separate_base(self, x: Tensor, direction: Tensor, terms: Tensor) -> Attribution:
        """Divide the parts of each query's score into the examples' own terms and a base.

        `terms` is (query, anchor + example), where anchors are labelled rows that the learner
        itself stores. The base is the sum of the anchors' terms, plus the prior mean's score at the
        queries `x`, which is its inner product with `direction`.
        """
        prior = self.likelihood.output(self._evaluate_prior(x, direction.shape[-1]))
        prior_score = (direction * prior).sum(dim=-1)
        n_anchors = self.spec.anchors
        return Attribution(prior_score + terms[:, :n_anchors].sum(dim=-1), terms[:, n_anchors:])

    def attribute_to_features(
        self, state: Expansion, x: Tensor, reference: Tensor, direction: Tensor, n_features: int
    ) -> Tensor | None:
        """Split the change in each query's score from a `reference` row among features by DeepLIFT.

        The score is ⟨`direction`, output⟩, and the result covers the first `n_features` features:
        (query, n_features). It is None unless the output is a linear function plus an unnormalised
        kernel sum (`can_fold`), and every head that reads those features can be split exactly.
        """
        relevant = [
            (head, head_keys)
            for head, head_keys in zip(self.heads, state.keys, strict=True)
            if head.span.start < n_features
        ]
        if not self.can_fold or not all(head.can_attribute_change for head, _ in relevant):
            return None
        attributions = (x - reference) * (direction @ self.start.weight.mT)
        votes = direction @ state.coefficients.mT
        for head, head_keys in relevant:
            attributions[:, head.span] += head.attribute_change(x, reference, head_keys, votes)
        return attributions[:, :n_features]

    def bind_similarity(self, examples: Tensor) -> Similarity:
        """Return a function for the summed kernel of `similarity_heads` with these `examples`.

        If every head is linear, it gives minus the Euclidean distance.
        """
        heads = self.similarity_heads
        if not heads:
            return super().bind_similarity(examples)
        return FoldedHeads(heads, [head(examples) for head in heads]).matrix

    # Saving

    def export_state(self, state: Expansion) -> dict[str, Tensor]:
        """Return {"coefficients": the fitted coefficients}, for saving.

        The rest of `state`, the attention keys, is cheap to recompute from the examples.
        """
        return {"coefficients": state.coefficients}

    def restore_state(self, context: Context, solution: dict[str, Tensor]) -> Expansion:
        """Rebuild the fitted state from the coefficients that `export_state` put in `solution`.

        The attention keys are recomputed from the examples in `context`.
        """
        x, _, _ = self.prepend_anchors(context)
        return Expansion(self.compute_keys(x), solution["coefficients"].to(x))


def _build_likelihood(spec: KernelDescent.Spec, n_channels: int) -> Likelihood:
    """Build the Gaussian or categorical likelihood that `spec` names.

    If `spec.latent` is set, each of the `n_channels` classes gets a random embedding of that size.
    """
    if spec.likelihood == "gaussian":
        return Gaussian()
    if spec.latent is None:
        return Categorical()
    return Categorical(torch.randn(n_channels, spec.latent).double())


def fold_learners(
    learners: Sequence[KernelDescent], states: Sequence[Expansion], shares: Sequence[float]
) -> FoldedPredictor:
    """Combine fitted learners into one quick function from queries to their weighted output.

    `states` holds each learner's fit to the examples, and `shares` its weight in the sum. Each
    learner's output must be a linear function plus an unnormalised kernel sum (`can_fold`).
    """
    members = list(zip(learners, states, shares, strict=True))
    bias = torch.stack([share * learner.start.bias for learner, _, share in members]).sum(dim=0)
    weight = torch.stack([share * learner.start.weight for learner, _, share in members]).sum(dim=0)
    predictor = FoldedPredictor(bias, weight)
    for learner, state, share in members:
        predictor.add_heads(FoldedHeads(learner.heads, state.keys), state.coefficients * share)
    return predictor
