"""Encoded examples in an order made from their content, with their duplicates marked.

Every subset, fold and tie follows this order, so the order of rows and columns does not matter.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from nearshot.core.episodes import Context
from nearshot.core.likelihoods import simplex_codes
from nearshot.learners.learner import AdditiveLearner


@dataclass(frozen=True)
class Examples:
    x: Tensor
    target: Tensor
    """Class indices, or numbers."""
    n_classes: int | None
    rows: Tensor
    """Where each example stood in the input."""
    group: Tensor
    """0, 0, 1, 2, 2, …: examples with the same number are held out together."""

    @classmethod
    def arrange(
        cls, x: NDArray[Any], target: NDArray[Any], n_classes: int | None, seed: int, device: str
    ) -> "Examples":
        x = np.ascontiguousarray(x + 0.0) if x.shape[1] else np.zeros((len(x), 1), x.dtype)
        as_bytes = x.view(f"V{x.shape[1] * x.itemsize}")[:, 0]
        _, first, copy_of = np.unique(as_bytes, return_index=True, return_inverse=True)
        rows = np.lexsort((target, copy_of, _scramble(x[first], seed)[copy_of]))
        group = np.cumsum(np.diff(copy_of[rows], prepend=-1) != 0) - 1
        if _repeats_by_nature(x, len(first)):
            rows = rows[np.random.default_rng(seed).permutation(len(rows))]
            group = np.arange(len(rows))
        tensors = [torch.as_tensor(a, device=device) for a in (x[rows], target[rows], rows, group)]
        return cls(tensors[0], tensors[1], n_classes, tensors[2], tensors[3])

    def __len__(self) -> int:
        return len(self.x)

    @property
    def y(self) -> Tensor:
        if self.n_classes is None:
            return self.target[:, None]
        return simplex_codes(self.target, self.n_classes)

    @property
    def context(self) -> Context:
        return Context(self._precise_x, self.y)

    @cached_property
    def _precise_x(self) -> Tensor:
        return self.x.double()

    def context_for(self, learner: AdditiveLearner) -> Context:
        return Context(self.x.to(learner.dtype), self.y.to(learner.dtype))

    @cached_property
    def first_of_group(self) -> Tensor:
        return self.group.diff(prepend=self.group[:1] - 1).nonzero()[:, 0]

    def merged(self) -> Context:
        """One row for each group, with its mean label and its size as the weight."""
        y, sizes = self.y, self.group.bincount().double()
        if len(sizes) == len(self):
            return Context(self._precise_x, y, sizes)
        sums = y.new_zeros(len(sizes), y.shape[1]).index_add(0, self.group, y)
        return Context(self.x[self.first_of_group].double(), sums / sizes[:, None], sizes)

    @cached_property
    def can_hold_out(self) -> Tensor:
        """Whether anything like each example is left, once it and its copies are taken away."""
        labels = self.target if self.n_classes else torch.zeros_like(self.group)
        pairs = torch.stack([labels, self.group], dim=1).unique(dim=0)
        return pairs[:, 0].bincount()[labels] > 1

    def take(self, keep: Tensor) -> "Examples":
        group = self.group[keep].unique(return_inverse=True)[1]
        return Examples(self.x[keep], self.target[keep], self.n_classes, self.rows[keep], group)

    def places_in_class(self) -> Tensor:
        """How many earlier groups each example's class has. Copies share a place."""
        labels = self.target if self.n_classes else torch.zeros_like(self.group)
        labels = labels[self.first_of_group]
        by_class = labels.argsort(stable=True)
        places = torch.empty_like(labels)
        starts = torch.searchsorted(labels[by_class], labels[by_class])
        places[by_class] = torch.arange(len(labels), device=labels.device) - starts
        return places[self.group]

    def class_ranks(self) -> Tensor:
        """Each class's turn to first appear: an order of classes that ignores their names."""
        positions = torch.arange(len(self), device=self.x.device)
        first = positions.new_full((self.n_classes or 0,), len(self))
        return first.scatter_reduce(0, self.target, positions, "amin").argsort().argsort()

    def folds(self, n_folds: int) -> Tensor:
        """A fold for each example: classes are spread evenly, and copies stay together."""
        turn = self.places_in_class()
        if self.n_classes:
            labels = self.target[self.first_of_group]
            ranks = self.class_ranks()[labels]
            sizes = ranks.bincount(minlength=self.n_classes)
            turn = turn + (sizes.cumsum(0) - sizes)[ranks][self.group]
        return turn % n_folds


def _scramble(x: NDArray[Any], seed: int) -> NDArray[np.float64]:
    """A pseudo-random key for each row that survives reordered columns and rounding errors."""
    z = torch.tensor(x, dtype=torch.float64)
    z *= 37 / max(z.abs().mean().item(), 1e-300)
    # Tagging each column by its values tells the rows (a, b) and (b, a) apart.
    z += 11 * z.cos().mean(dim=0) + seed % 1009
    return np.asarray((z.sin_().sum(dim=1) * 997 % 1).numpy())


def _repeats_by_nature(x: NDArray[Any], n_distinct: int) -> bool:
    """Whether the columns allow so few different rows that queries will repeat the examples too.

    Holding such copies out together would test the learner on a harder task than its real one.
    """
    if n_distinct > len(x) / 2 or x.shape[1] > 2 * n_distinct:
        return False
    levels = [len(np.unique(column)) for column in x.T]
    if max(levels) > max(2, len(x) / 8):
        return False
    return n_distinct <= len(x) / 8 or np.log(levels).sum() <= np.log(8 * n_distinct)
