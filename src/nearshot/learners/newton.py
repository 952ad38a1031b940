"""Kernel ridge regression in closed form, with exact leave-one-out outputs.

Under the Gaussian likelihood, a step of `KernelDescent` whose preconditioner μ equals its weight
decay is Newton's step, and reaches the optimum at once. The coefficients A then solve

    S A = y − f₀          S = K + diag(μ/w)

for the kernel matrix K, the prior mean f₀ and the weights w of the anchors and examples. S is
called the *system*. Had example i been left out, its error would have been Aᵢ / (S⁻¹)ᵢᵢ, so
leave-one-out outputs need no refit.

Copies of a row are held out together, as a *group*. For a group with the indicator vector g, the
held-out error of its mean label is gᵀA / gᵀS⁻¹g. That denominator is the group's *precision*.

There are three solvers, all for a single context with no batch axes:

- `solve` inverts the system, which is simplest for a few rows.
- `condition` keeps an inverse Cholesky factor, which can grow as examples are added.
- `condition_linear` works in the space of the features, if every kernel is linear.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from nearshot.core.cancellation import check_cancelled
from nearshot.core.cores import threads_for
from nearshot.core.episodes import Context
from nearshot.core.specs import Shape
from nearshot.learners.folded_heads import FoldedHeads
from nearshot.learners.functional_gd import Expansion, KernelDescent
from nearshot.learners.heads import HeadSpec
from nearshot.learners.prior_mean import PriorMeanKind

Matrix: TypeAlias = Any
"""A tensor or a NumPy array. Code that takes one uses only the operations that both have."""

_ROWS_PER_STRIP = 256


# Learners


def build_ridge_learner(
    heads: Sequence[HeadSpec], decay: float, shape: Shape, start: PriorMeanKind = "linear"
) -> KernelDescent:
    """Build a one-layer `KernelDescent` that does kernel ridge regression with these heads.

    The kernel is the sum of one for each of `heads`, and `decay` is the ridge penalty. `shape`
    gives the widths of a row and a label. `start` is the kind of prior mean, the function to which
    the kernel's terms are added.
    """
    spec = KernelDescent.Spec(
        heads=tuple(heads), weight_decay=decay, preconditioner="decay", start=start
    )
    return KernelDescent(spec, shape)


def build_learner_sharing_kernel(tuned: KernelDescent, n_channels: int) -> KernelDescent:
    """Build a kernel ridge learner that shares the kernel and the ridge penalty of `tuned`.

    It takes labels of width `n_channels`. Its linear prior mean starts at zero, and it has none of
    the labelled rows (anchors) that `tuned` may store. Its gradients are turned off, and so are
    those of the parameters that `tuned` shares.
    """
    shape = Shape(tuned.shape.dim, n_channels)
    learner = build_ridge_learner(tuned.spec.heads, tuned.spec.weight_decay, shape)
    learner.head_list = tuned.head_list
    learner.log_decay = tuned.log_decay
    return learner.to(tuned.step_sizes.device).requires_grad_(False)


def build_wider_learner(tuned: KernelDescent, dim: int, head: HeadSpec | None) -> KernelDescent:
    """Build a kernel ridge learner like `tuned` for rows of `dim` features, with one more `head`.

    The old heads and the ridge penalty are shared, and read the same features as before.
    """
    heads = [*tuned.spec.heads, head] if head else tuned.spec.heads
    learner = build_ridge_learner(heads, tuned.spec.weight_decay, Shape(dim, tuned.shape.channels))
    for index, tuned_head in enumerate(tuned.heads):
        learner.head_list[index] = tuned_head
    learner.log_decay = tuned.log_decay
    return learner.to(tuned.step_sizes.device)


def count_linear_features(learner: KernelDescent) -> float:
    """Return the total number of features that the learner's heads read, if all are linear.

    That bounds the rank of its kernel matrix. If any is not linear or is sparse, return infinity.
    """
    if learner.similarity_heads:
        return math.inf
    return sum(head.span.stop - head.span.start for head in learner.heads)


# Solving by the inverse


class SolvedSystem(NamedTuple):
    """A solved ridge system S A = y − f₀, in tensors or in NumPy's arrays."""

    inverse: Matrix
    """S⁻¹: (row, row)."""
    coefficients: Matrix
    """A: (row, channel)."""

    @classmethod
    def from_system(cls, system: Matrix, residuals: Matrix) -> "SolvedSystem":
        """Invert the positive definite `system`, and solve it for the right side `residuals`."""
        inverse: Matrix
        if isinstance(system, np.ndarray):
            inverse = np.linalg.inv(system)
        else:
            inverse = torch.cholesky_inverse(torch.linalg.cholesky(system))
        return cls(inverse, inverse @ residuals)

    @property
    def held_out_errors(self) -> Matrix:
        """Return the ridge regression's leave-one-out errors, label less output: (row, channel)."""
        return self.coefficients / self.inverse.diagonal()[:, None]


def solve(learner: KernelDescent, context: Context) -> SolvedSystem:
    """Fit the learner's kernel ridge regression to `context`, by inverting its system matrix.

    That is the kernel matrix, with the ridge penalty over each row's weight added to its diagonal.
    Its rows are any labelled rows that the learner itself stores, and then the examples. The result
    holds the inverse and the fitted coefficients.
    """
    check_cancelled()
    x, y, weight = learner.prepend_anchors(context)
    kernel_matrix = learner.attention_matrix(x, learner.compute_keys(x))
    system = kernel_matrix + torch.diag(learner.decay / weight[:, 0])
    return SolvedSystem.from_system(system, y - learner.start(x))


def posterior(learner: KernelDescent, context: Context, x: Tensor) -> tuple[Tensor, Tensor]:
    """Return the posterior mean and covariance at the rows `x`, as for a Gaussian process.

    The mean, (row, channel), is the learner's output given `context`. The covariance, (row, row),
    is the part of the rows' kernel matrix that the examples leave unexplained.
    """
    solved = solve(learner, context)
    example_x, _, _ = learner.prepend_anchors(context)
    to_examples = learner.attention_matrix(x, learner.compute_keys(example_x))
    prior_covariance = learner.attention_matrix(x, learner.compute_keys(x))
    mean = learner.start(x) + to_examples @ solved.coefficients
    return mean, prior_covariance - to_examples @ solved.inverse @ to_examples.mT


def marginal_likelihood_gradient(solved: SolvedSystem) -> Matrix:
    """Return the gradient of a Gaussian process's negative log marginal likelihood: (row, row).

    It is taken with respect to the covariance, which is the kernel matrix plus the ridge penalty,
    and whose inverse `solved` holds. Each column of the labels is a separate process, and the
    result is the mean over them.
    """
    inverse, coefficients = solved
    n_channels = coefficients.shape[1]
    return (inverse - coefficients @ (coefficients.T / n_channels)) / 2


def leave_one_out_gradient(solved: SolvedSystem) -> Matrix:
    """Return the gradient of n/2 · log(mean squared leave-one-out error) in ridge regression.

    It is taken with respect to the kernel matrix plus the ridge penalty, whose inverse `solved`
    holds. n is the number of rows, and the result is (row, row).
    """
    inverse, coefficients = solved
    errors = solved.held_out_errors
    # The errors are A / diag(S⁻¹), and the system moves both that numerator and that denominator.
    normaliser = len(errors) / (float((errors * errors).sum()) + 1e-30)
    coefficient_grad = errors * normaliser / inverse.diagonal()[:, None]
    through_diagonal = (inverse * (errors * coefficient_grad).sum(1)) @ inverse
    through_coefficients = (inverse @ coefficient_grad) @ coefficients.T
    return through_diagonal - through_coefficients


# Solving by a factor that can grow


class IncrementalFactor(NamedTuple):
    """The part of a solve that still holds when examples are added, or the bias of f₀ changes.

    Its heart is the inverse R of the system's Cholesky factor, so that RᵀR = S⁻¹. R is lower
    triangular, and further examples only append rows to it.
    """

    strips: tuple[Tensor, ...]
    """R, in strips of rows. Each stops at the diagonal, which halves the time and the memory."""
    solved: Tensor
    """S⁻¹ [y − f₀, 1]: (row, channel + 1). The last column corrects for a change in the bias."""
    bias: Tensor
    """The bias of the f₀ in `solved`: (channel,)."""


@torch.no_grad()
def condition(
    learner: KernelDescent,
    context: Context,
    group: Tensor,
    earlier: IncrementalFactor | None = None,
    *,
    refit_mean: bool = False,
) -> tuple[Expansion, Tensor, IncrementalFactor]:
    """Fit kernel ridge regression, and predict each example without it or its duplicates.

    Parameters
    ----------
    learner : KernelDescent
        A kernel ridge learner with a linear prior mean, as from `build_ridge_learner`.
    context : Context
        The examples.
    group : Tensor of shape (example,)
        A number for each example, which its duplicates share, counting in order of first
        appearance. Each such group is held out as a whole.
    earlier : IncrementalFactor, optional
        The inverse Cholesky factor from an earlier call on the first of these examples. Since that
        call, only the bias of the learner's prior mean may have changed. Each further example then
        costs n² operations, and not n³.
    refit_mean : bool, default=False
        Whether the held-out outputs also fit the prior mean's bias again without each group.

    Returns
    -------
    state : Expansion
        What `learner.condition(context)` would return.
    held_out : Tensor of shape (group, channel)
        The output for each group when it is left out.
    factor : IncrementalFactor
        What to pass as `earlier` when more examples arrive.
    """
    x, y, weight = learner.prepend_anchors(context)
    keys = learner.compute_keys(x)
    if earlier is None:
        earlier = IncrementalFactor((), x.new_empty(0, y.shape[1] + 1), learner.start.bias.clone())
    factor = _extend_factor(earlier, learner, keys, x, y, weight)
    solved_labels, solved_ones = factor.solved[:, :-1], factor.solved[:, -1:]
    coefficients = solved_labels - solved_ones * (learner.start.bias - factor.bias)

    # A group's precision gᵀS⁻¹g is ‖Rg‖², which is summed over the strips of R.
    examples = slice(learner.spec.anchors, None)
    n_groups = len(group.bincount())
    precision = x.new_zeros(n_groups)
    for strip in factor.strips:
        norms = _sum_by_group(strip[:, examples].mT, group, n_groups).norm(dim=1)
        precision[: len(norms)] += norms.square()

    held_out_coefficients = coefficients
    if refit_mean:
        # An unpenalised constant replaces S⁻¹ by S⁻¹ − uuᵀ/Σu, where u = S⁻¹1.
        total = solved_ones.sum()
        held_out_coefficients = coefficients - solved_ones * coefficients.sum(dim=0) / total
        precision -= _sum_by_group(solved_ones[examples], group, n_groups)[:, 0].square() / total
    held_out = _held_out_outputs(context.y, held_out_coefficients[examples], precision, group)
    return Expansion(keys, coefficients), held_out, factor


def _extend_factor(
    earlier: IncrementalFactor,
    learner: KernelDescent,
    keys: list[Tensor],
    x: Tensor,
    y: Tensor,
    weight: Tensor,
) -> IncrementalFactor:
    """Extend a ridge regression's inverse Cholesky factor and solution to cover further rows.

    `earlier` covers the first of the rows, and is left unchanged. `x`, `y` and `weight` hold the
    features, labels and weights of all the rows, old and new, as from `learner.prepend_anchors`.
    `keys` is `x` as each of the learner's attention heads transforms it.
    """
    n_rows, n_channels = y.shape
    n_old = len(earlier.solved)
    n_new = n_rows - n_old
    heads = FoldedHeads(learner.heads, keys)
    noise = learner.decay / weight[:, 0]

    # For a few new rows, it is quicker to take the slope of f₀ off their product with the
    # residuals than off all the residuals.
    slope = learner.start.weight
    has_slope = bool(slope.any())
    defers_slope = has_slope and n_new < n_channels // 2
    residuals = y - earlier.bias
    if has_slope and not defers_slope:
        residuals = residuals - x @ slope
    residuals = pad(residuals, (0, 1), value=1)

    # S⁻¹B is the sum of RₛᵀRₛB over the strips Rₛ, so each new strip adds one term to it.
    strips = list(earlier.strips)
    solved = pad(earlier.solved, (0, 0, 0, n_new))
    with threads_for(n_new * n_rows * (n_rows + x.shape[1] + n_channels)):
        for start in range(n_old, n_rows, _ROWS_PER_STRIP):
            end = min(start + _ROWS_PER_STRIP, n_rows)
            strip = _next_strip(strips, heads.matrix(x[start:end], slice(end)), noise[start:end])
            product = strip @ residuals[:end]
            if defers_slope:
                product[:, :-1] -= strip @ x[:end] @ slope
            solved[:end].addmm_(strip.mT, product)
            # Rows that arrive a few at a time join the last strip, so that the strips stay few.
            if strips and len(strips[-1]) + len(strip) <= _ROWS_PER_STRIP:
                strip = torch.cat([pad(strips.pop(), (0, len(strip))), strip])
            strips.append(strip)
    return IncrementalFactor(tuple(strips), solved, earlier.bias)


def _next_strip(strips: list[Tensor], kernels: Tensor, noise: Tensor) -> Tensor:
    """Return the rows that some new examples add to the inverse Cholesky factor: (new, old + new).

    The factor is that of kernel ridge regression's system, and `strips` holds it so far, in blocks
    of rows. `kernels` holds the new examples' kernels with the old ones and then with themselves,
    (new, old + new), and is overwritten. `noise`, (new,), is what they add to the diagonal: the
    ridge penalty over each example's weight.
    """
    # Split the system's new rows as [B, D]. The factor's new rows are L⁻¹ [−B RᵀR, I], where L is
    # the Cholesky factor of the Schur complement D − B RᵀR Bᵀ.
    n_old = kernels.shape[1] - len(kernels)
    schur_complement = kernels[:, n_old:]
    right_side = torch.zeros_like(kernels)
    for strip in strips:
        width = strip.shape[1]
        projected = kernels[:, :width] @ strip.mT
        schur_complement.addmm_(projected, projected.mT, alpha=-1)
        right_side[:, :width].addmm_(projected, strip, alpha=-1)
    schur_complement.diagonal().add_(noise)
    right_side.diagonal(offset=n_old).fill_(1)
    cholesky = torch.linalg.cholesky(schur_complement)
    return torch.linalg.solve_triangular(cholesky, right_side, upper=False)


# Solving in the space of the features


@torch.no_grad()
def condition_linear(
    learner: KernelDescent, context: Context, group: Tensor
) -> tuple[Expansion, Tensor]:
    """Fit kernel ridge regression with only linear kernels, in time linear in the examples.

    `group` gives each example a number that its duplicates share, counting in order of first
    appearance. Return the learner's fitted state, and the output for each group of duplicates when
    it is left out of the fit: (group, channel).
    """
    x, y, weight = learner.prepend_anchors(context)
    keys = learner.compute_keys(x)
    scaled_keys = [
        head_keys * (head.weight * head.kernel.scale).sqrt()
        for head, head_keys in zip(learner.heads, keys, strict=True)
    ]
    features = torch.cat(scaled_keys, dim=1)

    # The kernel matrix is ZZᵀ for these features Z. With T = w/μ, Woodbury's identity gives
    # S⁻¹ = T − VVᵀ, where V = √T·Q and Q is the top block of the QR factorisation of [√T·Z; I].
    # That keeps the digits that forming ZᵀZ would lose.
    inverse_noise = weight / learner.decay
    identity = torch.eye(features.shape[1]).to(features)
    stacked = torch.cat([features * inverse_noise.sqrt(), identity])
    low_rank = torch.linalg.qr(stacked).Q[: len(features)] * inverse_noise.sqrt()
    residuals = y - learner.start(x)
    coefficients = (inverse_noise * residuals).addmm_(low_rank, low_rank.mT @ residuals, alpha=-1)

    examples = slice(learner.spec.anchors, None)
    n_groups = len(group.bincount())
    diagonal_part = _sum_by_group(inverse_noise[examples], group, n_groups)[:, 0]
    low_rank_part = _sum_by_group(low_rank[examples], group, n_groups).square().sum(dim=1)
    precision = diagonal_part - low_rank_part
    held_out = _held_out_outputs(context.y, coefficients[examples], precision, group)
    return Expansion(keys, coefficients), held_out


# Groups of copies


def _held_out_outputs(y: Tensor, coefficients: Tensor, precision: Tensor, group: Tensor) -> Tensor:
    """Return ridge regression's output for each group of duplicate examples, were it left out.

    That is the group's mean label in `y`, less the sum of its fitted `coefficients` divided by its
    `precision`. `group` holds each example's group number. `precision`, (group,), is the sum of the
    group's block of the inverse of the regularised kernel matrix. The result is (group, channel).
    """
    n_groups = len(precision)
    mean_labels = _sum_by_group(y, group, n_groups) / group.bincount()[:, None]
    summed_coefficients = _sum_by_group(coefficients, group, n_groups)
    return mean_labels.addcdiv_(summed_coefficients, precision[:, None], value=-1)


def _sum_by_group(rows: Tensor, group: Tensor, n_groups: int) -> Tensor:
    """Sum `rows`, (example, width), by the group number that `group` gives each example.

    The result is (n_groups, width). `rows` may cover only the first examples. If every example is a
    group of its own, `rows` itself is returned, and so may be shorter than `n_groups`.
    """
    if n_groups == len(group):
        return rows
    return rows.new_zeros(n_groups, rows.shape[1]).index_add_(0, group[: len(rows)], rows)
