"""A head's kernel matrix on a batch of rows, and closed-form gradients in the head's settings.

On a few rows autograd takes twenty times as long, and it cannot keep what no setting changes.

With scale λ and weight w, the matrix is K = w · exp(λS), or wλS for the linear kernel, where S
holds the scores at scale 1 (see `unit_scores`). S comes from one *term* Tⱼ for each feature j: that
feature's part in an inner product, or minus its part in a squared or L1 distance. S = Σⱼ Tⱼ, except
that S = −√(−Σⱼ Tⱼ) for the Laplace kernel. A feature's scale sⱼ multiplies its term by sⱼᵖ, where p
is 1 for the L1 distance and otherwise 2.

Given a loss's gradient G in K, let P = G ⊙ exp(λS), or P = G for the linear kernel. Then

    ∂loss/∂log λ = λw ⟨P, S⟩
    ∂loss/∂log w = w ΣP, or λw ⟨P, S⟩ for the linear kernel
    ∂loss/∂log sⱼ = λwp ⟨P, Tⱼ⟩, with P first divided by −2S for the Laplace kernel
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from nearshot.core.kernels import PRODUCT_KERNELS, unit_scores
from nearshot.learners.heads import Head
from nearshot.learners.newton import Matrix

Vector: TypeAlias = NDArray[np.float64]
Backward: TypeAlias = Callable[[Matrix], Vector]
"""A map from a loss's gradient in a kernel matrix to its gradient in the head's settings."""
TermSums: TypeAlias = Callable[[Matrix], Vector]
"""A map from a (row, row) matrix P to ⟨P, Tⱼ⟩ for each feature j."""

_N_SCALAR_SETTINGS = 2
"""A head's settings start with its log scale and its log weight."""
_ZERO_DISTANCE = 1e-100
"""Rows that are nearer than this coincide. No scale moves them apart, so they have no gradient."""


class BatchKernel:
    """An attention `head`'s kernel matrix on the fixed rows `x`, as a function of its settings.

    The settings are a vector of length `n_settings`: the log scale, the log weight and, if
    `tunes_columns` and the head has them, the log scale of each table column. What they do not
    affect is computed once, from `x`, (row, dim). A subclass chooses NumPy or PyTorch.
    """

    exp: Callable[[Matrix], Matrix]
    """The elementwise exponential of the array library that the subclass computes with."""

    def __init__(self, head: Head, x: Tensor, *, tunes_columns: bool) -> None:
        columns = head.columns if tunes_columns else []
        n_columns = max(columns, default=-1) + 1
        self.n_settings = _N_SCALAR_SETTINGS + n_columns
        self.columns = np.array(columns, dtype=int)
        self.kernel_name = head.spec.kernel
        self.is_product = self.kernel_name in PRODUCT_KERNELS
        self.power = 1 if self.kernel_name == "laplacian" else 2

        points = head.feature_map()._replace(scales=None)(x) if columns else head(x)
        if not self.is_product:
            points = points - points.mean(dim=0)
        if columns:
            self._store_points(points)
        else:
            self.fixed_scores = self.convert(unit_scores(self.kernel_name, points, points))

    def evaluate(self, settings: Vector) -> tuple[Matrix, Backward]:
        """Return the (row, row) kernel matrix at the given log `settings`, and a backward function.

        `settings` holds the logarithms of the kernel's scale, its weight and any column scales. The
        function maps a loss's gradient with respect to the matrix to that with respect to
        `settings`.
        """
        values = np.exp(settings)
        scale, weight = values[:_N_SCALAR_SETTINGS].tolist()
        column_scales = values[_N_SCALAR_SETTINGS:]
        if len(column_scales):
            scores, sum_terms = self._compute_scores(column_scales[self.columns])
        else:
            scores, sum_terms = self.fixed_scores, None
        is_linear = self.kernel_name == "linear"
        unweighted = scores * scale if is_linear else self.exp(scores * scale)

        def backward(matrix_grad: Matrix) -> Vector:
            """Backpropagate a loss's gradient from the kernel matrix to the log hyperparameters.

            Those are the kernel's scale, its weight and any column scales, in that order.
            """
            pair_weights = matrix_grad if is_linear else matrix_grad * unweighted
            gradient = np.empty(self.n_settings)
            gradient[0] = scale * weight * float(pair_weights.ravel() @ scores.ravel())
            gradient[1] = gradient[0] if is_linear else weight * float(pair_weights.sum())
            if sum_terms is not None:
                if self.kernel_name == "laplace":
                    are_apart = scores < -_ZERO_DISTANCE
                    pair_weights = pair_weights * are_apart / (_ZERO_DISTANCE - 2 * scores)
                by_column = np.bincount(self.columns, weights=sum_terms(pair_weights))
                gradient[_N_SCALAR_SETTINGS:] = by_column * (scale * weight * self.power)
            return gradient

        return unweighted * weight, backward

    @staticmethod
    def convert(values: Tensor) -> Matrix:
        """Return `values` in the array type that this class computes with: here, unchanged."""
        return values

    def _store_points(self, points: Tensor) -> None:
        """Keep the rows' unscaled features, (row, feature), to rescale at each later evaluation."""
        self.points = points

    def _compute_scores(self, feature_scales: Vector) -> tuple[Matrix, TermSums]:
        """Return each pair of rows' inner product or negative distance, and a backward function.

        Each feature is first multiplied by its entry in `feature_scales`. The scores are
        (row, row), and are built from one term for each feature: a product, or minus a squared or
        absolute difference. The function takes (row, row) weights on the pairs, and returns each
        feature's weighted sum of terms, from which its scale's gradient follows.
        """
        raise NotImplementedError


class SmallBatchKernel(BatchKernel):
    """The kernel on a few rows, which keeps every term for every pair of rows.

    It works in NumPy, where a small operation costs a third as much as in PyTorch.
    """

    exp = staticmethod(np.exp)

    @staticmethod
    def convert(values: Tensor) -> Vector:
        """Return the tensor `values` as a NumPy array."""
        return values.cpu().numpy()

    def _store_points(self, points: Tensor) -> None:
        """Precompute each feature's part in the inner product or distance of each pair of `points`.

        That is the product of the two values, or minus their squared or absolute difference. The
        parts are stored as `terms`, of shape (row², feature).
        """
        rows = self.convert(points)
        left, right = rows[:, None], rows[None]
        terms = left * right if self.is_product else -(abs(left - right) ** self.power)
        self.n_rows = len(rows)
        self.terms = terms.reshape(self.n_rows**2, -1)

    def _compute_scores(self, feature_scales: Vector) -> tuple[Vector, TermSums]:
        """Return each pair of rows' inner product or negative distance, and a backward function.

        The scores are (row, row). They are built from one stored term for each feature (a product,
        or minus a squared or absolute difference), rescaled for `feature_scales`. The function
        takes (row, row) weights on the pairs, and returns each feature's weighted sum of terms,
        from which its scale's gradient follows.
        """
        factors = feature_scales**self.power
        scores = (self.terms @ factors).reshape(self.n_rows, self.n_rows)
        if self.kernel_name == "laplace":
            scores = -np.sqrt(-scores)
        return scores, lambda pair_weights: pair_weights.ravel() @ self.terms * factors


class LargeBatchKernel(BatchKernel):
    """The kernel on many rows, in PyTorch. It never forms the separate terms of the pairs."""

    exp = staticmethod(torch.exp)

    def _compute_scores(self, feature_scales: Vector) -> tuple[Tensor, TermSums]:
        """Return each pair of rows' inner product or negative distance, and a backward function.

        Each feature is first multiplied by its entry in `feature_scales`, and the scores are
        (row, row). The function takes (row, row) weights on the pairs, and returns each feature's
        weighted sum of products, or of negative squared or absolute differences. The gradient of
        the feature's scale follows from that.
        """
        points = self.points * self.points.new_tensor(feature_scales)
        if self.kernel_name == "laplacian":
            return _compute_l1_scores(points)

        def sum_terms(pair_weights: Tensor) -> Vector:
            """Return, for each feature, a sum over the pairs of rows, weighted by `pair_weights`.

            What is summed is the product of the two rows' values or, for a kernel on distances,
            minus their squared difference.
            """
            sums = (points * (pair_weights @ points)).sum(dim=0)
            if not self.is_product:
                # −(a − b)² = 2ab − a² − b²
                row_weights = pair_weights.sum(dim=0) + pair_weights.sum(dim=1)
                sums = 2 * sums - row_weights @ points.square()
            return sums.cpu().numpy()

        return unit_scores(self.kernel_name, points, points), sum_terms


@torch.enable_grad()
def _compute_l1_scores(points: Tensor) -> tuple[Tensor, TermSums]:
    """Return minus the L1 distance between each pair of `points`, and a backward function.

    The distances are (row, row). The function takes (row, row) weights on the pairs, and returns
    minus each feature's weighted sum of absolute differences, from which the gradient of the
    feature's scale follows.
    """
    # `pdist` is vectorised, where `cdist` is not, and it takes each pair only once.
    above_diagonal = tuple(torch.triu_indices(len(points), len(points), 1, device=points.device))
    distances = torch.pdist(points.requires_grad_(), p=1)
    upper = points.new_zeros(len(points), len(points))
    upper.index_put_(above_diagonal, -distances.detach())

    @torch.enable_grad()
    def sum_terms(pair_weights: Tensor) -> Vector:
        """Return −Σ weight · |difference| for each feature, over the weighted pairs of rows."""
        # |a − b| = a · ∂|a − b|/∂a + b · ∂|a − b|/∂b, so one backward pass gives every feature's.
        total = distances @ (pair_weights + pair_weights.mT)[above_diagonal]
        (gradient,) = torch.autograd.grad(total, points)
        return -(gradient * points.detach()).sum(dim=0).cpu().numpy()

    return upper + upper.mT, sum_terms
