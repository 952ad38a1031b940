"""The examples as tensors, in an order made from their content, with their copies marked.

Every subset, fold and tie follows this order, so the order of the input's rows and columns does not
affect a model.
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
    are_repeats_natural,
    find_earliest_near_copies,
    find_near_copies,
    group_means,
)
from nearshot.targets.coder import Coder, HeldOut

_MIN_RANDOM_EXAMPLES = 10
"""With at least this many examples that were drawn at random, calibration uses those alone."""
_SMALLEST_IN_FLOAT32 = 1e-9
"""A column whose values are all smaller than this is too small for float32.

Learners divide by a column's size and square it. This mirrors the largest size of a feature.
"""

# The values of these four are arbitrary, but changing one changes the order of every fit.
_HASH_SCALE = 37
_HASH_COLUMN_SHIFT = 11
_HASH_SEED_MODULUS = 1009
_HASH_MULTIPLIER = 997

_HASH_DECIMALS = 6
"""Rows whose hashes agree to this many decimals share a fold."""


@dataclass(frozen=True)
class Examples:
    """A model's examples as tensors, with one row each, sorted by a hash of their features.

    A *group* is an example with its copies and near-copies, which are always held out together. A
    *stratum* is a set of examples, usually a class, that folds and subsets should represent evenly.
    Build one with `arrange`.
    """

    x: Tensor
    """The features, with shape (examples, features)."""
    y: Tensor
    """The labels, as `coder` encodes them."""
    positions: Tensor
    """Where each example stood in the input."""
    group: Tensor
    """The number of each example's group. Groups are numbered in order of first appearance."""
    coder: Coder
    layout: Layout
    reach: Reach = UNKNOWN_REACH
    """How close a row that is added later must be to an example, to count as its near-copy."""
    class_name_features: Tensor | None = None
    """The features of each class's name or description, if the recipe reads those."""
    unlabelled_features: Tensor | None = None
    """The features of the distinct unlabelled rows, if the recipe learns from those."""
    at_random: Tensor | None = None
    """Whether each example belongs to a random sample of the rows. None means that all do."""

    @classmethod
    def arrange(cls, x: Tensor, y: Tensor, coder: Coder, layout: Layout, seed: int) -> "Examples":
        """Build `Examples` by sorting rows by a hash of their features, and grouping their copies.

        Near-copies are grouped too, so that they are all held out together. But if duplicates are
        natural, as the columns allow few different rows, the rows are shuffled and none are
        grouped. `x` holds the features and `y` the labels as `coder` encodes them, both in input
        order. `layout` says what each feature is, and `seed` varies the hash. The features are
        widened to float64 if the labels or a column need that precision.
        """
        if x.dtype != torch.float64 and (coder.needs_float64(y) or _has_tiny_column(x, layout)):
            x = x.double()
        order, copy_ids = order_by_content(layout.without_extras(x), y, seed)
        positions = torch.as_tensor(order, device=x.device)
        examples = cls(
            x=x[positions].add_(0.0),  # Adding zero turns −0.0 into 0.0, whose bytes differ.
            y=y.to(x.device)[positions],
            positions=positions,
            group=torch.as_tensor(copy_ids, device=x.device),
            coder=coder,
            layout=layout,
        )
        if not len(examples):
            return examples
        codes = coder.to_codes(examples.y)
        rows = layout.without_extras(examples.x).cpu().numpy()
        if are_repeats_natural(rows, codes, copy_ids, layout.owners):
            return examples._shuffle_and_ungroup(seed)
        return examples._group_near_copies(codes)

    def _shuffle_and_ungroup(self, seed: int) -> "Examples":
        """Return these examples shuffled, with every one in a group of its own.

        A group is what validation holds out together. Copies are thus treated as unrelated rows,
        and no longer lie side by side.
        """
        order = torch.as_tensor(np.random.default_rng(seed).permutation(len(self)))
        return replace(
            self,
            x=self.x[order],
            y=self.y[order],
            positions=self.positions[order],
            group=torch.arange(len(self), device=self.x.device),
        )

    def _group_near_copies(self, codes: Tensor) -> "Examples":
        """Return these examples with near-copies grouped, as exact copies already are.

        A group is what validation holds out together. `codes` holds each example's label as the
        vector that the learner regresses on, with shape (examples, channels).
        """
        first = self.first_of_group
        distinct_x = self.x if len(first) == len(self) else self.x[first]
        leaders, reach = find_near_copies(
            self.layout.select_distance_features(distinct_x),
            group_means(codes, self.group),
            self.strata[first],
        )
        return replace(self, group=_renumber(leaders)[self.group], reach=reach)

    def with_rows_added(self, new_x: Tensor, new_y: Tensor) -> "Examples":
        """Return these examples followed by rows with features `new_x` and encoded labels `new_y`.

        The new rows go last, so that what was solved for the others still holds. A new row that
        copies or nearly copies an example joins its group, and so is held out with it. If
        duplicates are natural, as the columns allow few different rows, no rows are grouped.
        """
        x = torch.cat([self.x, new_x + 0.0])  # Adding zero turns −0.0 into 0.0.
        y = torch.cat([self.y, new_y.to(self.y)])
        new_positions = torch.arange(len(self), len(x), device=x.device)
        positions = torch.cat([self.positions, new_positions])
        group = self._group_with_added_rows(x, self.coder.to_codes(y))
        return replace(self, x=x, y=y, positions=positions, group=group)

    def _group_with_added_rows(self, x: Tensor, codes: Tensor) -> Tensor:
        """Return the group number of every row, once new rows are appended to these examples.

        A group is a row with its copies and near-copies. `x` holds the features, and `codes` the
        labels as vectors, of the old rows and then the new ones. If duplicates are natural, as the
        columns allow few different rows, each row is its own group.
        """
        rows = self.layout.without_extras(x).cpu().numpy()
        originals = _find_originals(rows)
        _, copy_ids = np.unique(originals, return_inverse=True)
        if are_repeats_natural(rows, codes, copy_ids, self.layout.owners):
            return torch.arange(len(x), device=x.device)

        # Each row is linked to itself or to an earlier row, so one pass in order finds the leaders.
        distance_x = self.layout.select_distance_features(x)
        links = self.first_of_group[self.group].tolist()
        links += find_earliest_near_copies(distance_x, codes, len(self), self.reach)
        for row, original in enumerate(originals.tolist()):
            linked_row = original if original < row else links[row]
            links[row] = links[linked_row]
        return _renumber(self.positions.new_tensor(links))

    def take(self, rows: Tensor) -> "Examples":
        """Return the examples that `rows`, a mask or indices, selects.

        The result drops `at_random`, the record of which examples were sampled at random.
        """
        return replace(
            self,
            x=self.x[rows],
            y=self.y[rows],
            positions=self.positions[rows],
            group=_renumber(self.group[rows]),
            at_random=None,
        )

    def __len__(self) -> int:
        """Return the number of examples, copies included."""
        return len(self.x)

    @property
    def placeholder_row(self) -> Tensor:
        """Return one row of features to try a model on: the first example's, or else zeros."""
        return self.x[:1] if len(self) else self.x.new_zeros(1, self.x.shape[1])

    @cached_property
    def mean_row(self) -> Tensor:
        """Return the mean of the examples' features as one row, or zeros if there are none."""
        return self.x.mean(dim=0, keepdim=True) if len(self) else self.placeholder_row

    @cached_property
    def context(self) -> Context:
        """Return the examples as a learner takes them: features and target vectors, in float64."""
        return Context(self.x.double(), self.coder.to_codes(self.y))

    def context_for(self, learner: AdditiveLearner) -> Context:
        """Return the examples as `learner` takes them: features and targets, in its dtype."""
        return Context(self.x.to(learner.dtype), self.coder.to_codes(self.y).to(learner.dtype))

    def merged_context(self) -> Context:
        """Return the examples for a learner, in float64, with each group of copies as one row.

        That row has the features of the group's first example, the mean of the group's target
        vectors, and the group's size as its weight.
        """
        codes = self.context.y
        sizes = self.group.bincount().double()
        if len(sizes) == len(self):
            return Context(self.context.x, codes, sizes)
        return Context(self.x[self.first_of_group].double(), group_means(codes, self.group), sizes)

    @cached_property
    def strata(self) -> Tensor:
        """Return each example's stratum for stratified sampling: its class's index, or else 0.

        It is 0 for every example if the target is a number or a set of labels.
        """
        return self.coder.strata(self.y)

    @property
    def class_counts(self) -> Tensor:
        """Return how many examples each class has or, if the target is a number, their total."""
        return self.coder.class_counts(self.y)

    @cached_property
    def first_of_group(self) -> Tensor:
        """Return the index of the first example in each group of copies, with shape (groups,)."""
        # Groups are numbered by first appearance, so one starts wherever the running maximum rises.
        running_max = self.group.cummax(dim=0).values
        return running_max.diff(prepend=running_max[:1] - 1).nonzero()[:, 0]

    @cached_property
    def can_hold_out(self) -> Tensor:
        """Return a mask of the examples that can be held out without emptying their class.

        An example is held out together with its copies and near-copies. If the target is a number
        or a set of labels, all the examples count as one class.
        """
        n_strata = self.coder.n_strata
        group_stratum_pairs = (self.group * n_strata + self.strata).unique()
        groups_per_stratum = (group_stratum_pairs % n_strata).bincount()
        return groups_per_stratum[self.strata] > 1

    def collect_held_out(self, group_outputs: Tensor, distances: Tensor) -> HeldOut:
        """Return the first examples' leave-one-out outputs with their labels, for calibration.

        `group_outputs` has a row for each group of copies: the learner's output with that group
        held out. `distances` says how far each of the first examples lies from those outside its
        group, and its length decides how many examples are used. The result marks as usable those
        that can be held out without emptying their class, and only the randomly drawn ones if there
        are at least 10 of those.
        """
        rows = slice(len(distances))
        usable = self.can_hold_out[rows]
        if self.at_random is not None:
            # Rows that were chosen for being hard would make the model too unsure of all the rest.
            usable_and_random = usable & self.at_random[rows]
            if usable_and_random.sum() >= _MIN_RANDOM_EXAMPLES:
                usable = usable_and_random
        return HeldOut(
            outputs=group_outputs[self.group[rows]],
            y=self.y[rows],
            codes=self.coder.to_codes(self.y[rows]),
            usable=usable,
            counts=self.class_counts,
            distances=distances,
        )

    def group_ranks_in_stratum(self) -> Tensor:
        """Return, for each example, how many groups of its class come before its own group.

        A group is an example with its copies and near-copies. If the target is a number or a set of
        labels, all the examples count as one class, or stratum.
        """
        group_strata = self.strata[self.first_of_group]
        by_stratum = group_strata.argsort(stable=True)
        sorted_strata = group_strata[by_stratum]
        stratum_starts = torch.searchsorted(sorted_strata, sorted_strata)
        ranks = torch.empty_like(group_strata)
        ranks[by_stratum] = torch.arange(len(ranks), device=ranks.device) - stratum_starts
        return ranks[self.group]

    @cached_property
    def stratum_ranks(self) -> Tensor:
        """Return each stratum's rank by first appearance among the examples, with shape (strata,).

        A stratum is usually a class, so this gives an order of the classes that does not depend on
        their names.
        """
        indices = torch.arange(len(self), device=self.x.device)
        past_the_end = indices.new_full((self.coder.n_strata,), len(self))
        first_appearance = past_the_end.scatter_reduce(0, self.strata, indices, "amin")
        return first_appearance.argsort(stable=True).argsort()

    def assign_folds(self, n_folds: int) -> Tensor:
        """Return each example's fold, with classes spread evenly and copies kept in one fold.

        The folds are numbered from 0 to `n_folds` − 1, and the result has shape (examples,).
        """
        # Line the groups up stratum by stratum, and deal them out to the folds in turn.
        stratum_of_group = self.stratum_ranks[self.strata[self.first_of_group]]
        groups_per_stratum = stratum_of_group.bincount(minlength=self.coder.n_strata)
        stratum_starts = groups_per_stratum.cumsum(0) - groups_per_stratum
        place_in_line = stratum_starts[stratum_of_group][self.group] + self.group_ranks_in_stratum()
        return place_in_line % n_folds


def order_by_content(
    x: Tensor, y: Tensor, seed: int
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return the indices that sort rows by a hash of their features `x`, and each row's copy ID.

    Rows with identical features share a copy ID, lie together, and are ordered by their encoded
    labels `y`. The IDs are listed in the sorted order, and count up from 0. `seed` varies the hash.
    """
    if not len(x):
        return np.arange(0), np.arange(0)
    rows = (x.cpu() + 0.0).contiguous().numpy()  # Adding zero turns −0.0 into 0.0.
    row_bytes = rows.view(f"V{rows.shape[1] * rows.itemsize}")[:, 0]
    _, first_copies, copy_ids = np.unique(row_bytes, return_index=True, return_inverse=True)
    hashes = _hash_rows(rows[first_copies], seed)[copy_ids]
    label_columns = y.cpu().numpy().reshape(len(rows), -1).T
    order = np.lexsort((*label_columns, copy_ids, hashes))  # The last key sorts first.
    is_new_row = np.diff(copy_ids[order], prepend=-1) != 0
    return order, np.cumsum(is_new_row) - 1


def folds_by_content(x: Tensor, n_folds: int) -> Tensor:
    """Return a fold for each row of features, chosen by a hash that ignores labels and row order.

    The hash ignores the order of the columns too, so that shuffling a table changes no fold.
    Identical rows share a fold.
    """
    hashes = _hash_rows(x.cpu().numpy(), seed=0).round(_HASH_DECIMALS)
    _, ranks = np.unique(hashes, return_inverse=True)
    return torch.as_tensor(ranks % n_folds, device=x.device)


def _hash_rows(rows: NDArray[Any], seed: int) -> NDArray[np.float64]:
    """Return a pseudo-random number in [0, 1) for each row of a matrix.

    It is the fractional part of a sum of sines over the row. So reordering the columns does not
    change it, and rounding errors hardly do.
    """
    angles = torch.tensor(rows, dtype=torch.float64)
    angles *= _HASH_SCALE / max(angles.abs().mean().item(), 1e-300)
    # Shifting each column by a summary of its values tells the rows (a, b) and (b, a) apart.
    angles += _HASH_COLUMN_SHIFT * angles.cos().mean(dim=0) + seed % _HASH_SEED_MODULUS
    hashes = angles.sin_().sum(dim=1) * _HASH_MULTIPLIER % 1
    return np.asarray(hashes.numpy())


def _find_originals(rows: NDArray[Any]) -> NDArray[np.int64]:
    """Return, for each row of a matrix, the index of the first row that is identical to it."""
    # Only rows that share their sum can be copies, which spares reading the rest whole.
    _, sum_ids, sum_counts = np.unique(rows.sum(axis=1), return_inverse=True, return_counts=True)
    shares_sum = sum_counts[sum_ids] > 1
    originals = np.arange(len(rows))
    first_with_bytes: dict[bytes, int] = {}
    for row in np.flatnonzero(shares_sum).tolist():
        originals[row] = first_with_bytes.setdefault(rows[row].tobytes(), row)
    return originals


def _renumber(ids: Tensor) -> Tensor:
    """Return `ids` replaced by 0, 1, 2 and so on, keeping which are equal and which are larger."""
    _, consecutive_ids = ids.unique(return_inverse=True)
    return consecutive_ids


def _has_tiny_column(x: Tensor, layout: Layout) -> bool:
    """Return whether some feature's values are all too near 0 for float32 arithmetic.

    That means below 1e-9 in size. Features that are exactly 0 throughout do not count, and nor do
    those that `layout` says come from an encoder.
    """
    if not len(x):
        return False
    sizes = x[:, : layout.n_plain].abs().amax(dim=0)
    return bool(((sizes > 0) & (sizes < _SMALLEST_IN_FLOAT32)).any())
