"""Encoded examples in an order made from their content, with their copies marked.

Every subset, fold and tie follows this order, so the order of rows and columns does not matter.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from nearshot.core.episodes import Context
from nearshot.features.layout import Layout
from nearshot.learners.learner import AdditiveLearner
from nearshot.model.copies import (
    UNKNOWN_REACH,
    Reach,
    families,
    group_means,
    joining,
    repeats_by_nature,
)
from nearshot.targets.coder import Coder, HeldOut

_FEWEST_DRAWN = 10
_SMALLEST_IN_FLOAT32 = 1e-9
"""Learners divide by a column's size and square it. This mirrors the largest size of a feature."""


@dataclass(frozen=True)
class Examples:
    x: Tensor
    y: Tensor
    """As the target encodes it."""
    positions: Tensor
    """Where each example stood in the input."""
    group: Tensor
    """Numbered by first appearance. Examples with the same number are held out together."""
    coder: Coder
    layout: Layout
    reach: Reach = UNKNOWN_REACH
    names: Tensor | None = None
    """The features of the labels' own words."""
    pool: Tensor | None = None
    """The features of unlabelled rows."""
    at_random: Tensor | None = None
    """Which examples are a random sample of the rows. None is all of them."""

    @classmethod
    def arrange(cls, x: Tensor, y: Tensor, target: Coder, layout: Layout, seed: int) -> "Examples":
        """Sort the rows and mark their copies.

        A model answers in the precision of its features, so they are widened where it is too low.
        """
        if x.dtype != torch.float64 and (target.needs_float64(y) or _has_tiny_column(x, layout)):
            x = x.double()
        order, copy_of = by_content(x, y, seed)
        places, group = (torch.as_tensor(part, device=x.device) for part in (order, copy_of))
        exact = cls(x[places].add_(0.0), y.to(x.device)[places], places, group, target, layout)
        if not len(x):
            return exact
        codes, first = target.to_codes(exact.y), exact.first_of_group
        if repeats_by_nature(exact.x.cpu().numpy(), codes, copy_of, layout.owners):
            mixed = torch.as_tensor(np.random.default_rng(seed).permutation(len(x)))
            alone = torch.arange(len(x), device=x.device)
            return cls(exact.x[mixed], exact.y[mixed], places[mixed], alone, target, layout)
        distinct = layout.select_distance_features(
            exact.x if len(first) == len(x) else exact.x[first]
        )
        leaders, reach = families(distinct, group_means(codes, group), exact.strata[first])
        return replace(exact, group=leaders.unique(return_inverse=True)[1][group], reach=reach)

    def plus(self, x: Tensor, y: Tensor) -> "Examples":
        """New rows go last, so that what was solved for the others still holds."""
        x, y = torch.cat([self.x, x + 0.0]), torch.cat([self.y, y.to(self.y)])
        positions = torch.cat([self.positions, torch.arange(len(self), len(x), device=x.device)])
        rows, seen, codes = x.cpu().numpy(), dict[bytes | int, int](), self.coder.to_codes(y)
        # Only rows that share their sum can be copies, which spares reading the rest whole.
        _, sums, sizes = np.unique(rows.sum(axis=1), return_inverse=True, return_counts=True)
        keys = (rows[i].tobytes() if size > 1 else i for i, size in enumerate(sizes[sums].tolist()))
        originals = np.array([seen.setdefault(key, i) for i, key in enumerate(keys)])
        copy_of = np.unique(originals, return_inverse=True)[1]
        if repeats_by_nature(rows, codes, copy_of, self.layout.owners):
            group = torch.arange(len(x), device=x.device)
            return replace(self, x=x, y=y, positions=positions, group=group)
        near = joining(self.layout.select_distance_features(x), codes, len(self), self.reach)
        near = self.first_of_group[self.group].tolist() + near
        for row, original in enumerate(originals.tolist()):
            near[row] = near[original if original < row else near[row]]
        group = positions.new_tensor(near).unique(return_inverse=True)[1]
        return replace(self, x=x, y=y, positions=positions, group=group)

    def __len__(self) -> int:
        return len(self.x)

    @property
    def any_row(self) -> Tensor:
        """Features to try a model on."""
        return self.x[:1] if len(self) else self.x.new_zeros(1, self.x.shape[1])

    @cached_property
    def usual_row(self) -> Tensor:
        return self.x.mean(dim=0, keepdim=True) if len(self) else self.any_row

    @cached_property
    def context(self) -> Context:
        """In float64, in which everything is solved."""
        return Context(self.x.double(), self.coder.to_codes(self.y))

    def context_for(self, learner: AdditiveLearner) -> Context:
        return Context(self.x.to(learner.dtype), self.coder.to_codes(self.y).to(learner.dtype))

    @cached_property
    def strata(self) -> Tensor:
        return self.coder.strata(self.y)

    @property
    def counts(self) -> Tensor:
        return self.coder.class_counts(self.y)

    @cached_property
    def first_of_group(self) -> Tensor:
        seen = self.group.cummax(dim=0).values
        return seen.diff(prepend=seen[:1] - 1).nonzero()[:, 0]

    def merged(self) -> Context:
        """One row for each group, with its mean label and its size as the weight."""
        y, sizes = self.context.y, self.group.bincount().double()
        if len(sizes) == len(self):
            return Context(self.context.x, y, sizes)
        return Context(self.x[self.first_of_group].double(), group_means(y, self.group), sizes)

    @cached_property
    def can_hold_out(self) -> Tensor:
        """Whether anything like each example is left, once it and its copies are taken away."""
        n_strata = self.coder.n_strata
        pairs = (self.group * n_strata + self.strata).unique()
        return (pairs % n_strata).bincount()[self.strata] > 1

    def held_out(self, outputs: Tensor, distances: Tensor) -> HeldOut:
        """From the held-out output of each group, and the first examples' held-out distances."""
        rows = slice(len(distances))
        usable = self.can_hold_out[rows]
        # Rows that were chosen for being hard would make the model too unsure of all the rest.
        if self.at_random is not None and (usable & self.at_random[rows]).sum() >= _FEWEST_DRAWN:
            usable = usable & self.at_random[rows]
        own = (self.y[rows], self.coder.to_codes(self.y[rows]), usable)
        return HeldOut(outputs[self.group[rows]], *own, self.counts, distances)

    def take(self, keep: Tensor) -> "Examples":
        group = self.group[keep].unique(return_inverse=True)[1]
        x, y, positions = self.x[keep], self.y[keep], self.positions[keep]
        return replace(self, x=x, y=y, positions=positions, group=group, at_random=None)

    def places_in_stratum(self) -> Tensor:
        """How many earlier groups each example's stratum has. Copies share a place."""
        labels = self.strata[self.first_of_group]
        by_stratum = labels.argsort(stable=True)
        places = torch.empty_like(labels)
        starts = torch.searchsorted(labels[by_stratum], labels[by_stratum])
        places[by_stratum] = torch.arange(len(labels), device=labels.device) - starts
        return places[self.group]

    @cached_property
    def stratum_ranks(self) -> Tensor:
        """Each stratum's turn to first appear: an order of classes that ignores their names."""
        places = torch.arange(len(self), device=self.x.device)
        first = places.new_full((self.coder.n_strata,), len(self))
        return first.scatter_reduce(0, self.strata, places, "amin").argsort(stable=True).argsort()

    def folds(self, n_folds: int) -> Tensor:
        """A fold for each example: strata are spread evenly, and copies stay together."""
        ranks = self.stratum_ranks[self.strata[self.first_of_group]]
        sizes = ranks.bincount(minlength=self.coder.n_strata)
        return (self.places_in_stratum() + (sizes.cumsum(0) - sizes)[ranks][self.group]) % n_folds


def _has_tiny_column(x: Tensor, layout: Layout) -> bool:
    """Return whether a column that was left unscaled is too small for float32 arithmetic."""
    if not len(x):
        return False
    sizes = x[:, : layout.n_plain].abs().amax(dim=0)
    return bool(((sizes > 0) & (sizes < _SMALLEST_IN_FLOAT32)).any())


def by_content(features: Tensor, y: Tensor, seed: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """An order of the rows and, in that order, a number that exact copies share."""
    if not len(features):
        return np.arange(0), np.arange(0)
    x = (features.cpu() + 0.0).contiguous().numpy()
    as_bytes = x.view(f"V{x.shape[1] * x.itemsize}")[:, 0]
    _, first, copy_of = np.unique(as_bytes, return_index=True, return_inverse=True)
    values = y.cpu().numpy().reshape(len(x), -1).T
    order = np.lexsort((*values, copy_of, _scramble(x[first], seed)[copy_of]))
    return order, np.cumsum(np.diff(copy_of[order], prepend=-1) != 0) - 1


def folds_by_content(x: Tensor, n_folds: int) -> Tensor:
    """Rows that no order of the columns tells apart share a fold, whatever their labels."""
    ranks = np.unique(_scramble(x.cpu().numpy(), 0).round(6), return_inverse=True)[1]
    return torch.as_tensor(ranks % n_folds, device=x.device)


def _scramble(x: NDArray[Any], seed: int) -> NDArray[np.float64]:
    """A pseudo-random key for each row that survives reordered columns and rounding errors."""
    z = torch.tensor(x, dtype=torch.float64)
    z *= 37 / max(z.abs().mean().item(), 1e-300)
    # Tagging each column by its values tells the rows (a, b) and (b, a) apart.
    z += 11 * z.cos().mean(dim=0) + seed % 1009
    return np.asarray((z.sin_().sum(dim=1) * 997 % 1).numpy())
