"""Familiarity: how far a row lies from the examples, against how far they lie from one another."""

from dataclasses import dataclass

import torch
from torch import Tensor

from nearshot.core.neighbours import nearest_keys
from nearshot.core.specs import Settings
from nearshot.model.examples import Examples

_TIE_TOLERANCE = 1e-6
"""Distances within this fraction of each other count as equal."""


class FamiliaritySpec(Settings):
    """The constants with which a recipe measures familiarity."""

    most_held_out: int = 2000
    """How many of the first examples are held out in turn. Calibration uses the same ones.

    It is enough to place any quantile in use within about a percentage point.
    """
    one_shot_shrink: float = 0.95
    """The factor on the reference distances when no class has a second example."""
    centre_share: float = 2 / 3
    """The weight, in a squared distance, of the nearest class centre."""


@dataclass(frozen=True)
class Familiarity:
    """A measure of how far rows lie from the examples, with the examples' own distances as a scale.

    A row's distance is to its nearest example. For classes of embedded rows, it is blended with the
    distance to the nearest class centre: one example can share a word with a stray text, but the
    centre of a class seldom does.
    """

    keys: Tensor
    """Those of the examples' features in which distance is measured: (examples, features)."""
    held_out: Tensor
    """The distance of each of the first examples from the examples outside its group."""
    reference: Tensor
    """The held-out distances among which a row's own is ranked, in rising order."""
    centre_share: float
    """The weight, in a squared distance, of the nearest class centre."""
    centres: Tensor | None = None
    """The mean of each class's keys, if centres are used."""
    nearest_squares: Tensor | None = None
    """The squared distance from each of the first examples to the nearest outside its group.

    It only spares work when examples are added, and is not saved.
    """

    @classmethod
    def fit(
        cls, examples: Examples, spec: FamiliaritySpec, earlier: "Familiarity | None" = None
    ) -> "Familiarity":
        """Fit the measure of how far a row lies from the examples, and of what distance is usual.

        The usual distances are those of the first examples, as many as `spec` says, each measured
        with itself and its copies left out. If rows have just been appended to `examples`,
        `earlier` is the measure from before that, whose distances need not be computed again.
        """
        keys = examples.layout.select_distance_features(examples.x)
        if len(examples) < min(2, examples.coder.n_strata):  # There is no distance to compare with.
            return cls(
                keys,
                held_out=keys.new_zeros(len(keys)).double(),
                reference=keys.new_zeros(0).double(),
                centre_share=spec.centre_share,
            )

        n_held_out = spec.most_held_out
        nearest_squares = _squares_to_other_groups(keys, examples.group, n_held_out, earlier)
        squares = nearest_squares
        centres = None
        if examples.coder.n_strata > 1 and examples.layout.embeddings:
            centres, centre_squares = _fit_centres(keys, examples, n_held_out)
            squares = nearest_squares.lerp(centre_squares, spec.centre_share)
        held_out = squares.nan_to_num(nan=0, posinf=0).sqrt().double()

        usable = examples.can_hold_out[:n_held_out]
        # With one example a class, all distances are to other classes, and so a little too long.
        reference = held_out[usable] if usable.any() else held_out * spec.one_shot_shrink
        reference = reference.sort().values
        return cls(keys, held_out, reference, spec.centre_share, centres, nearest_squares)

    def distances(self, x: Tensor) -> Tensor:
        """Return each row's distance to the nearest example, or infinity if there are no examples.

        `x` holds the rows' features. If the measure has class centres, the distance is blended with
        that to the nearest centre.
        """
        if not len(self.keys):
            return torch.full_like(x[:, 0], torch.inf)
        x = x[:, : self.keys.shape[1]]
        squares, _ = nearest_keys(x, self.keys)
        if self.centres is not None:
            centre_squares, _ = nearest_keys(x, self.centres)
            squares = squares.lerp(centre_squares, self.centre_share)
        return squares.sqrt()

    def share_farther(self, distances: Tensor) -> Tensor:
        """Return, for each of `distances`, the share of examples that lie at least as far out.

        `distances` says how far some rows lie from the examples. An example's own distance is from
        the rest, with its copies left out. The share is a row's familiarity, from 0 (an outlier) to
        1. It is NaN if there were too few examples to measure.
        """
        # Categories give many equal distances, and rounding must not decide which is farther.
        n_nearer = torch.searchsorted(self.reference, distances.double() * (1 - _TIE_TOLERANCE))
        return (len(self.reference) - n_nearer).to(distances.dtype) / len(self.reference)


def _squares_to_other_groups(
    keys: Tensor, group: Tensor, n_held_out: int, earlier: Familiarity | None
) -> Tensor:
    """Return the squared distance from each of the first examples to its nearest non-copy.

    `keys` holds the examples' features, and `group` a number that an example shares with its copies
    and near-copies. Only the first `n_held_out` examples are measured. `earlier` may be the measure
    from before the last examples were appended, whose distances are then reused.
    """
    held_out_keys = keys[:n_held_out]
    held_out_group = group[:n_held_out]

    def search(queries: slice, candidates: slice) -> Tensor:
        """Return the squared distance from each example in `queries` to its nearest candidate.

        Both arguments are slices of the examples. An example's own copies are passed over.
        """
        squares, _ = nearest_keys(
            held_out_keys[queries],
            keys[candidates],
            query_group=held_out_group[queries],
            key_group=group[candidates],
        )
        return squares

    everything = slice(None)
    if earlier is None or earlier.nearest_squares is None:
        return search(everything, everything)
    old = slice(len(earlier.keys))
    new = slice(len(earlier.keys), None)
    old_squares = earlier.nearest_squares.minimum(search(old, new))
    return torch.cat([old_squares, search(new, everything)])


def _fit_centres(keys: Tensor, examples: Examples, n_held_out: int) -> tuple[Tensor, Tensor]:
    """Return each class's mean features, and some examples' squared distances to the nearest mean.

    `keys` holds the examples' features. The means have shape (classes with examples, features). The
    distances are for the first `n_held_out` examples. For each, the mean of its own class is taken
    without the example and its copies.
    """
    _, strata, sizes = examples.strata.unique(return_inverse=True, return_counts=True)
    centres = keys.new_zeros(len(sizes), keys.shape[1]).index_add(0, strata, keys) / sizes[:, None]
    squares = torch.cdist(keys[:n_held_out], centres).square_()

    group_stratum_pairs = examples.group * len(sizes) + strata
    _, pair_ids, pair_sizes = group_stratum_pairs.unique(return_inverse=True, return_counts=True)
    n_copies = pair_sizes[pair_ids[:n_held_out]]
    own_stratum = strata[:n_held_out]
    # Taking k copies of a row out of n rows moves their centre n/(n − k) times as far from it.
    stretch = sizes[own_stratum].to(keys.dtype) / (sizes[own_stratum] - n_copies)
    squares[torch.arange(len(own_stratum)), own_stratum] *= stretch.square()
    return centres, squares.nan_to_num(nan=torch.inf, posinf=torch.inf).amin(dim=1)
