"""A head's kernel among a batch of rows, and its slopes in the head's settings, in closed form.

On a few rows autograd takes twenty times as long, and it cannot keep what no setting changes.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from nearshot.core.kernels import unit_scores
from nearshot.learners.heads import Head

Array = NDArray[np.float64]
Scores = tuple[Any, Callable[[Any], Any]]
"""At scale 1; and a map from weights on the pairs to the weighted sum of each feature's terms.

A term is a feature's part in a product, or minus its part in a squared or L1 distance.
"""


class Pairs:
    exp: Any

    def __init__(self, head: Head, x: Tensor, *, searches_columns: bool) -> None:
        columns = head.columns if searches_columns else []
        self.name, self.columns = head.spec.kernel, np.array(columns, dtype=int)
        self.n_settings = 3 + max(columns, default=-1)
        self.is_product = self.name in ("linear", "exponential")
        self.power = 1 if self.name == "laplacian" else 2
        points = head.view()._replace(scales=None)(x) if columns else head(x)
        points = points if self.is_product else points - points.mean(dim=0)
        if columns:
            self._hold(points)
        else:
            self.fixed = self.own(unit_scores(self.name, points, points))

    def kernel(self, logs: Array) -> tuple[Any, Callable[[Any], Array]]:
        """And a map from the slope in it to those in the log scale, weight and column scales."""
        settings = np.exp(logs)
        (scale, weight), is_linear = settings[:2].tolist(), self.name == "linear"
        has_columns = len(settings) > 2
        scores, summed = (
            self._scores(settings[2:][self.columns]) if has_columns else (self.fixed, abs)
        )
        kernel = scores * scale if is_linear else self.exp(scores * scale)

        def backward(pull: Any) -> Array:
            slopes, pull = np.empty(self.n_settings), pull if is_linear else pull * kernel
            slopes[0] = scale * weight * float(pull.ravel() @ scores.ravel())
            slopes[1] = slopes[0] if is_linear else weight * float(pull.sum())
            if has_columns:
                if self.name == "laplace":  # Where two rows meet, no scale moves them apart.
                    pull = pull * (scores < -1e-100) / (1e-100 - 2 * scores)
                slopes[2:] = np.bincount(self.columns, summed(pull)) * (scale * weight * self.power)
            return slopes

        return kernel * weight, backward

    @staticmethod
    def own(values: Tensor) -> Any:
        return values

    def _hold(self, points: Tensor) -> None:
        self.points = points

    def _scores(self, scales: Array) -> Scores:
        raise NotImplementedError


class FewPairs(Pairs):
    """It keeps every term. In NumPy, where a small operation costs a third as much."""

    exp = np.exp

    @staticmethod
    def own(values: Tensor) -> Array:
        return values.cpu().numpy()

    def _hold(self, points: Tensor) -> None:
        one, other = (z := self.own(points))[:, None], z[None]
        terms = one * other if self.is_product else -(abs(one - other) ** self.power)
        self.terms, self.shape = terms.reshape(len(z) ** 2, -1), terms.shape[:2]

    def _scores(self, scales: Array) -> Scores:
        scores = (self.terms @ (factors := scales**self.power)).reshape(self.shape)
        scores = -np.sqrt(-scores) if self.name == "laplace" else scores
        return scores, lambda pull: pull.ravel() @ self.terms * factors


class ManyPairs(Pairs):
    exp = torch.exp

    def _scores(self, scales: Array) -> Scores:
        z = self.points * self.points.new_tensor(scales)
        if self.name == "laplacian":
            return _l1_scores(z)

        def summed(pull: Tensor) -> Array:
            sums = (z * (pull @ z)).sum(dim=0)
            if not self.is_product:
                sums = 2 * sums - (pull.sum(dim=0) + pull.sum(dim=1)) @ z.square()
            return sums.cpu().numpy()

        return unit_scores(self.name, z, z), summed


class MetricPairs(ManyPairs):
    """A Laplace head whose settings end with its metric's correction, over √width."""

    def __init__(self, head: Head, x: Tensor) -> None:
        if head.spec.kernel != "laplace":
            raise ValueError("only a Laplace head can learn a full metric from the examples")
        points = head.view()._replace(scales=None, metric=None)(x)
        self.points, self.columns = points - points.mean(dim=0), np.array(head.columns)
        self.width = len(self.columns)
        self.n_settings = 3 + max(head.columns) + self.width**2

    def kernel(self, logs: Array) -> tuple[Any, Callable[[Any], Array]]:
        settings, correction = np.exp(logs[: -(self.width**2)]), logs[-(self.width**2) :]
        (scale, weight), step = settings[:2].tolist(), 1 / (2 * self.width**0.5)
        matrix = self.points.new_tensor(
            np.eye(self.width) + step * correction.reshape(self.width, -1)
        )
        scaled = self.points * self.points.new_tensor(settings[2:][self.columns])
        scores = unit_scores("laplace", z := scaled @ matrix, z)
        kernel = (scores * scale).exp_().mul_(weight)

        def backward(pull: Tensor) -> Array:
            pull = pull * kernel
            whole = [scale * float(pull.ravel() @ scores.ravel()), float(pull.sum())]
            pull = (pull + pull.mT) * (scores < -1e-100) * scale / (1e-100 - scores)
            of_matrix = scaled.mT @ (pull @ z - pull.sum(dim=1, keepdim=True) * z)
            of_columns = np.bincount(self.columns, (of_matrix * matrix).sum(dim=1).cpu())
            return np.concatenate([whole, of_columns, step * of_matrix.cpu().numpy().ravel()])

        return kernel, backward


@torch.enable_grad()
def _l1_scores(z: Tensor) -> Scores:
    """`pdist` is vectorised, where `cdist` is not, and takes each pair once."""
    above = tuple(torch.triu_indices(len(z), len(z), 1, device=z.device))
    distances = torch.pdist(z.requires_grad_(), 1)
    scores = z.new_zeros(len(z), len(z)).index_put_(above, -distances.detach())

    @torch.enable_grad()
    def summed(pull: Tensor) -> Array:
        (slope,) = torch.autograd.grad(distances @ (pull + pull.mT)[above], z)
        return -(slope * z.detach()).sum(dim=0).cpu().numpy()

    return scores + scores.mT, summed
