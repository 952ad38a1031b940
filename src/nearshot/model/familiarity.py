"""How far a row lies from the examples, against how far they lie from one another."""

from dataclasses import dataclass

import torch
from torch import Tensor

from nearshot.core.neighbours import nearest_keys
from nearshot.core.specs import Settings
from nearshot.model.examples import Examples

_ALL = slice(None)


class FamiliaritySpec(Settings):
    most_held_out: int = 2000
    """Calibration uses these too. Enough to place any quantile in use within about a point."""
    one_shot_shrink: float = 0.95
    centre_share: float = 2 / 3


@dataclass(frozen=True)
class Familiarity:
    """The distance is to the nearest example; for embedded classes, also to the nearest centre.

    One example can share a word with a stray text, but the centre of a class seldom does.
    """

    keys: Tensor
    held_out: Tensor
    """Each of the first examples' distance from the rest."""
    reference: Tensor
    """The distances that a row's own is ranked among, in rising order."""
    centre_share: float
    centres: Tensor | None = None
    nearest: Tensor | None = None
    """The squared distance from each held-out example to the nearest other. It is not saved."""

    @classmethod
    def fit(
        cls, examples: Examples, spec: FamiliaritySpec, earlier: "Familiarity | None" = None
    ) -> "Familiarity":
        """`earlier` is for the first examples alone, if the rest have just been added."""
        x, first = examples.layout.select_distance_features(examples.x), slice(spec.most_held_out)

        if len(examples) < min(2, examples.coder.n_strata):  # There is no distance to compare with.
            return cls(x, x.new_zeros(len(x)).double(), x.new_zeros(0).double(), spec.centre_share)

        def between(rows: slice, keys: slice) -> Tensor:
            groups = {"query_group": examples.group[first][rows], "key_group": examples.group[keys]}
            return nearest_keys(x[first][rows], x[keys], **groups)[0]

        if earlier is None or earlier.nearest is None:
            nearest = between(_ALL, _ALL)
        else:
            n = len(earlier.keys)
            old = earlier.nearest.minimum(between(slice(n), slice(n, None)))
            nearest = torch.cat([old, between(slice(n, None), _ALL)])
        squares, centres = nearest, None
        if examples.coder.n_strata > 1 and examples.layout.embeddings:
            centres, to_centres = _centres(x, examples, first)
            squares = squares.lerp(to_centres, spec.centre_share)
        held_out = squares.nan_to_num(nan=0, posinf=0).sqrt().double()
        usable = examples.can_hold_out[first]
        # With one example a class, all distances are to other classes, and so a little too long.
        reference = held_out[usable] if usable.any() else held_out * spec.one_shot_shrink
        return cls(x, held_out, reference.sort().values, spec.centre_share, centres, nearest)

    def distances(self, x: Tensor) -> Tensor:
        if not len(self.keys):
            return torch.full_like(x[:, 0], torch.inf)
        x = x[:, : self.keys.shape[1]]
        squares = nearest_keys(x, self.keys)[0]
        if self.centres is not None:
            squares = squares.lerp(nearest_keys(x, self.centres)[0], self.centre_share)
        return squares.sqrt()

    def __call__(self, distances: Tensor) -> Tensor:
        """NaN with nothing to rank among."""
        # Categories give many equal distances, and rounding must not decide which is farther.
        nearer = torch.searchsorted(self.reference, distances.double() * (1 - 1e-6))
        return (len(self.reference) - nearer).to(distances.dtype) / len(self.reference)


def _centres(x: Tensor, examples: Examples, first: slice) -> tuple[Tensor, Tensor]:
    """Each stratum's centre, and the first examples' held-out squared distances to the nearest."""
    _, labels, sizes = examples.strata.unique(return_inverse=True, return_counts=True)
    centres = x.new_zeros(len(sizes), x.shape[1]).index_add(0, labels, x) / sizes[:, None]
    pairs = examples.group * len(sizes) + labels
    _, pair, copies = pairs.unique(return_inverse=True, return_counts=True)
    own, copies = labels[first], copies[pair[first]]
    squares, rows = torch.cdist(x[first], centres).square_(), torch.arange(len(own))
    # Taking k of n rows away moves their centre off by n/(n − k).
    squares[rows, own] *= (sizes[own].to(x.dtype) / (sizes[own] - copies)).square()
    return centres, squares.nan_to_num(nan=torch.inf, posinf=torch.inf).amin(dim=1)
