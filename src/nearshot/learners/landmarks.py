"""Kernel ridge regression on many examples, by Nyström's approximation.

The function is confined to the span of the kernels of a few *landmark* examples, but it is still
fitted to every example. Let kᵢ hold example i's kernel with each landmark, wᵢ be its weight, K be
the landmarks' own kernel matrix, and μ be the weight decay. The landmarks' coefficients A solve

    (Σᵢ wᵢ kᵢ kᵢᵀ + μK) A = Σᵢ wᵢ kᵢ (yᵢ − f₀(xᵢ))ᵀ

Both sums are taken over strips of examples. So the time is linear in the number of examples, and a
query attends to the landmarks alone.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import torch
from pydantic import PositiveFloat, PositiveInt, model_validator
from torch import Tensor

from nearshot.core.cores import threads_for
from nearshot.core.episodes import Context
from nearshot.learners.functional_gd import Expansion, KernelDescent
from nearshot.learners.learner import Attribution, Contributions
from nearshot.progress import progress_bar

_ROWS_PER_STRIP = 1024
_ROOT_ROWS_PER_BLOCK = 192
_RELATIVE_JITTER = 1e-13
"""The part of the system's trace that is added to its diagonal, to keep it positive definite."""
_ABSOLUTE_JITTER = 1e-100
"""Also added to the diagonal, in case the whole system is zero."""
_LANDMARK_COUNT_STEP = 100
"""`count_affordable_landmarks` chooses among the multiples of this."""
_SMALLEST_GRAM_BLOCK = 256
"""`add_gram` splits its matrix no further than into blocks of this width."""


@dataclass(frozen=True)
class LandmarkExpansion(Expansion):
    """An expansion whose keys are the landmarks, with what is needed to explain it by example."""

    inverse_root: Tensor
    """R in RᵀR = (Σ wᵢkᵢkᵢᵀ + μK)⁻¹: (*batch, landmark, landmark).

    The inverse itself would lose twice as many digits.
    """
    context: Context
    """All the examples."""


class _Strip(NamedTuple):
    """Some consecutive rows of the anchors and examples."""

    kernels: Tensor
    """Each row's kernel with each landmark: (*batch, row, landmark)."""
    residuals: Tensor
    """The labels less the prior mean: (*batch, row, channel)."""
    weight: Tensor
    """Each row's weight: (*batch, row, 1)."""


class LandmarkDescent(KernelDescent):
    """One Newton step of functional gradient descent, with attention routed through landmarks.

    The landmarks are the anchors and the first examples, so the examples' order should be random.
    """

    class Spec(KernelDescent.Spec):
        """The settings of `KernelDescent`, limited to kernel ridge regression."""

        landmarks: PositiveInt = 1000
        """How many of the examples are landmarks."""
        weight_decay: PositiveFloat = 0.1
        preconditioner: PositiveFloat | Literal["decay"] | None = "decay"

        @model_validator(mode="after")
        def _require_kernel_ridge(self) -> Self:
            """Raise `ValueError` unless the settings describe kernel ridge regression.

            That is one layer of unnormalised attention, with the Gaussian likelihood and
            `preconditioner` set to "decay". The step size is not checked.
            """
            is_kernel_ridge = (
                self.layers == 1
                and self.form == "rkhs"
                and self.likelihood == "gaussian"
                and self.preconditioner == "decay"
            )
            if not is_kernel_ridge:
                raise ValueError(
                    'landmarks need one Gaussian RKHS layer, with preconditioner = "decay"'
                )
            return self

    spec: Spec

    @classmethod
    def from_exact(cls, exact: KernelDescent, n_landmarks: int) -> "LandmarkDescent":
        """Build a Nyström approximation of the kernel ridge learner `exact`, sharing its tensors.

        Queries then attend only to the first `n_landmarks` examples, the landmarks, and to any
        labelled rows that the learner itself stores.
        """
        spec = cls.Spec(**exact.spec.model_dump(), landmarks=n_landmarks)
        learner = cls(spec, exact.shape)
        learner.load_state_dict(exact.state_dict(), assign=True)
        return learner

    def condition(self, context: Context) -> LandmarkExpansion:
        """Fit kernel ridge regression to all the examples, by Nyström's approximation.

        Only the landmarks get coefficients: any rows that the learner itself stores, and the first
        `spec.landmarks` examples. The result holds their keys and coefficients and, for later
        explanations, the system's inverse Cholesky factor and `context` itself.
        """
        landmarks = self._select_landmarks(context)
        keys = self.compute_keys(landmarks)
        kernel_to_landmarks = self._bind_keys(keys)
        n_examples, n_landmarks = context.x.shape[-2], landmarks.shape[-2]
        operations = n_examples * n_landmarks**2

        system = self.decay * kernel_to_landmarks(landmarks)
        right_side = torch.zeros_like(context.y[..., :1, :])
        with progress_bar("Fitting", n_examples) as advance, threads_for(operations):
            for kernels, residuals, weight in self._iterate_strips(context, kernel_to_landmarks):
                root_weight = weight.sqrt()
                weighted_kernels = kernels * root_weight
                add_gram(system, weighted_kernels)
                right_side = right_side + weighted_kernels.mT @ (residuals * root_weight)
                advance(kernels.shape[-2])

        # Landmarks may repeat one another, or outnumber a linear kernel's dimensions.
        diagonal = system.diagonal(dim1=-2, dim2=-1)
        diagonal += _RELATIVE_JITTER * diagonal.sum(dim=-1, keepdim=True) + _ABSOLUTE_JITTER
        with threads_for(operations):
            cholesky = torch.linalg.cholesky(system)
            identity = torch.eye(n_landmarks).to(landmarks)
            root = torch.linalg.solve_triangular(cholesky, identity, upper=False).contiguous()
        coefficients = root.mT @ (root @ right_side) * self.step_sizes[0]
        return LandmarkExpansion(keys, coefficients, root, context)

    def attribute_to_examples(self, state: Expansion, x: Tensor, direction: Tensor) -> Attribution:
        """Split each query's score, ⟨`direction`, output⟩, into a base and a term for each example.

        `state` is the result of `condition`, and `x` holds the queries. Every example gets a term,
        and not only the landmarks, the subset on which the Nyström approximation is built. The term
        is the example's weighted residual from the prior mean, times its influence on the query by
        way of the landmarks. The base, (query,), is the score of the prior mean and of any extra
        examples built into the learner, such as class names. The terms are (query, example).
        """
        assert isinstance(state, LandmarkExpansion)
        terms = self._compute_all_terms(state, self._compute_influence(state, x), direction)
        return self._separate_base(x, direction, terms)

    def bind_contributions(self, state: Expansion, x: Tensor, direction: Tensor) -> Contributions:
        """Return a function that gives any of the terms of `attribute_to_examples`, on demand.

        A term needs its example's kernel with every landmark, so only those asked for are computed.
        """
        assert isinstance(state, LandmarkExpansion)
        influence = self._compute_influence(state, x)
        kernel_to_landmarks = self._bind_keys(state.keys)

        def compute(queries: Tensor, examples: Tensor | None) -> Tensor:
            """Return the terms for these queries and examples, as `Contributions` describes."""
            if examples is None:
                terms = self._compute_all_terms(state, influence[queries], direction[queries])
                return terms[:, self.spec.anchors :]
            pair_queries = queries.repeat_interleave(examples.shape[1])
            pairs = state.context.take(examples.flatten())
            strips = self._iterate_strips(pairs, kernel_to_landmarks, with_anchors=False)
            pair_terms = []
            for strip, rows in zip(strips, pair_queries.split(_ROWS_PER_STRIP), strict=True):
                votes = (direction[rows] * strip.residuals * strip.weight).sum(dim=1)
                pair_terms.append(strip.kernels.mul_(influence[rows]).sum(dim=1) * votes)
            return torch.cat(pair_terms).view(examples.shape)

        return compute

    def _compute_influence(self, state: LandmarkExpansion, x: Tensor) -> Tensor:
        """Return the queries' kernels with the landmarks, times the system's inverse.

        The result is (query, landmark). Its product with an example's kernels with the landmarks is
        that example's weight in the query's output.
        """
        kernels = self._bind_keys(state.keys)(x)
        root = state.inverse_root
        influence = torch.zeros_like(kernels)
        # The root is lower triangular, so each block of its rows ends in zeros, which are skipped.
        for start in range(0, len(root), _ROOT_ROWS_PER_BLOCK):
            stop = start + _ROOT_ROWS_PER_BLOCK
            block = root[start:stop, :stop]
            influence[:, :stop].addmm_(kernels[:, :stop] @ block.mT, block)
        return influence * self.step_sizes[0]

    def _compute_all_terms(
        self, state: LandmarkExpansion, influence: Tensor, direction: Tensor
    ) -> Tensor:
        """Return every anchor's and example's term for the queries that have this `influence`."""
        terms = influence.new_empty(len(influence), self.spec.anchors + len(state.context.x))
        start = 0
        strips = self._iterate_strips(state.context, self._bind_keys(state.keys))
        for kernels, residuals, weight in strips:
            votes = direction @ (residuals * weight).mT
            terms[:, start : start + len(kernels)] = (influence @ kernels.mT).mul_(votes)
            start += len(kernels)
        return terms

    def leave_one_out(self, state: LandmarkExpansion, group: Tensor, n_groups: int) -> Tensor:
        """Return the output for each group of duplicate examples, were it left out of the fit.

        `group` holds a group number for each of the state's examples, which must have no weights.
        Only the groups numbered below `n_groups` are answered, and the result is (group, channel).
        A group that is left out still serves among the landmarks, the rows on which the Nyström
        approximation is built.
        """
        is_wanted = group < n_groups
        examples = state.context.take(is_wanted)
        group = group[is_wanted]
        sizes = group.bincount(minlength=n_groups)[:, None]
        kernel_to_landmarks = self._bind_keys(state.keys)

        # A group stands for the mean of its rows' kernels. Near-copies differ a little, so any one
        # of them, counted several times, could get a leverage above 1.
        kernels = examples.x.new_zeros(n_groups, len(state.coefficients))
        with threads_for(n_groups * state.inverse_root.numel()):
            strips = zip(
                examples.x.split(_ROWS_PER_STRIP), group.split(_ROWS_PER_STRIP), strict=True
            )
            for x, strip_group in strips:
                kernels.index_add_(0, strip_group, kernel_to_landmarks(x))
            kernels /= sizes
            leverage = sizes * (kernels @ state.inverse_root.mT).square_().sum(dim=-1, keepdim=True)

        zeros = examples.y.new_zeros(n_groups, examples.y.shape[-1])
        labels = zeros.index_add(0, group, examples.y) / sizes
        prior = self._evaluate_prior(examples.x, examples.y.shape[-1])
        prior_means = zeros.index_add(0, group, prior) / sizes
        # As in any ridge regression, a held-out error is the fitted error over 1 − leverage.
        errors = labels - prior_means - kernels @ state.coefficients
        return labels - errors / (1 - leverage).clamp_min(1e-6)

    def export_state(self, state: Expansion) -> dict[str, Tensor]:
        """Return the tensors of the fitted `state` to save, by name.

        They are the landmarks' "coefficients", and "root", the ridge system's inverse Cholesky
        factor.
        """
        assert isinstance(state, LandmarkExpansion)
        return {"coefficients": state.coefficients, "root": state.inverse_root}

    def restore_state(self, context: Context, solution: dict[str, Tensor]) -> LandmarkExpansion:
        """Rebuild the fitted state from `solution`, the tensors that `export_state` returned.

        The landmarks, the rows on which the Nyström approximation is built, are selected again from
        the examples in `context`.
        """
        keys = self.compute_keys(self._select_landmarks(context))
        return LandmarkExpansion(keys, solution["coefficients"], solution["root"], context)

    def _select_landmarks(self, context: Context) -> Tensor:
        """Return the rows on which the Nyström approximation is built: (*batch, landmark, dim).

        They are any labelled rows that the learner itself stores (its anchors), followed by the
        first `spec.landmarks` examples.
        """
        x, _, _ = self.prepend_anchors(context.take(slice(self.spec.landmarks)))
        return x

    def _iterate_strips(
        self,
        context: Context,
        kernel_to_landmarks: Callable[[Tensor], Tensor],
        *,
        with_anchors: bool = True,
    ) -> Iterator[_Strip]:
        """Yield the kernel values, residuals and weights of the examples, a block at a time.

        `kernel_to_landmarks` gives the rows' kernel with the landmarks, the subset on which the
        Nyström approximation is built. A residual is a label less the prior mean. If
        `with_anchors`, the first block starts with any labelled rows that the learner itself
        stores.
        """
        for start in range(0, context.x.shape[-2], _ROWS_PER_STRIP):
            examples = context.take(slice(start, start + _ROWS_PER_STRIP))
            rows = slice(0 if start == 0 and with_anchors else self.spec.anchors, None)
            x, y, weight = (tensor[..., rows, :] for tensor in self.prepend_anchors(examples))
            yield _Strip(kernel_to_landmarks(x), y - self._evaluate_prior(x, y.shape[-1]), weight)


def count_affordable_landmarks(n_examples: int, max_exact_examples: int, n_held_out: int) -> int:
    """Return the most Nyström landmarks that cost no more than an exact kernel ridge fit.

    The budget is the cost of an exact fit to `max_exact_examples` examples. It must cover an
    approximate fit to `n_examples`, and leave-one-out outputs for `n_held_out` of them. The result
    is a multiple of `_LANDMARK_COUNT_STEP`, and may be zero.
    """
    step = _LANDMARK_COUNT_STEP
    candidates = torch.arange(step, max_exact_examples + step, step).double()
    # The three terms are the Gram matrix, the held-out examples, and the factor with its inverse.
    operations = (1.5 * n_examples + 2 * n_held_out + 2 * candidates) * candidates**2
    exact_operations = 2 / 3 * max_exact_examples**3
    return step * int((operations <= exact_operations).sum())


def add_gram(total: Tensor, rows: Tensor) -> None:
    """Add the Gram matrix `rows`ᵀ·`rows` to `total`, in place.

    The matrix is symmetric, so a large one is split recursively, and each block below the diagonal
    is computed once and mirrored.
    """
    half = rows.shape[-1] // 2
    if half < _SMALLEST_GRAM_BLOCK:
        total += rows.mT @ rows
        return
    left, right = rows[..., :half], rows[..., half:]
    lower_block = right.mT @ left
    total[..., half:, :half] += lower_block
    total[..., :half, half:] += lower_block.mT
    add_gram(total[..., :half, :half], left)
    add_gram(total[..., half:, half:], right)
