"""How far a row lies from the examples, against how far they lie from one another."""

from dataclasses import dataclass

import torch
from torch import Tensor

from nearshot.core.kernels import squared_distances
from nearshot.core.neighbours import nearest_keys
from nearshot.features.featurizer import Layout
from nearshot.model.examples import Examples

MOST_HELD_OUT = 2000
"""Enough to place any quantile in use within about a point."""
_ONE_SHOT_SHRINK = 0.95
_CENTRE_SHARE = 2 / 3


@dataclass(frozen=True)
class Familiarity:
    """The distance is to the nearest example; for embedded classes, also to the nearest centre.

    One example can share a word with a stray text, but the centre of a class seldom does.
    """

    keys: Tensor
    centres: Tensor | None
    held_out: Tensor
    """Each of the first examples' distance from the rest."""
    reference: Tensor
    """The distances that a row's own is ranked among, in rising order."""

    @classmethod
    def fit(cls, examples: Examples, layout: Layout) -> "Familiarity":
        x, first = layout.without_openings(examples.x), slice(MOST_HELD_OUT)
        squares = nearest_keys(
            x[first], x, query_group=examples.group[first], key_group=examples.group
        )[0]
        centres = None
        if examples.n_classes and layout.embeddings:
            centres, to_centres = _class_centres(x, examples)
            squares = squares.lerp(to_centres, _CENTRE_SHARE)
        held_out = squares.nan_to_num(nan=0, posinf=0).sqrt().double()
        usable = examples.can_hold_out[first]
        # With one example a class, all distances are to other classes, and so a little too long.
        reference = held_out[usable] if usable.any() else held_out * _ONE_SHOT_SHRINK
        return cls(x, centres, held_out, reference.sort().values)

    def distances(self, x: Tensor) -> Tensor:
        x = x[:, : self.keys.shape[1]]
        squares = nearest_keys(x, self.keys)[0]
        if self.centres is not None:
            squares = squares.lerp(nearest_keys(x, self.centres)[0], _CENTRE_SHARE)
        return squares.sqrt()

    def __call__(self, distances: Tensor) -> Tensor:
        # Categories give many equal distances, and rounding must not decide which is farther.
        nearer = torch.searchsorted(self.reference, distances.double() * (1 - 1e-6))
        return (len(self.reference) - nearer).to(distances.dtype) / len(self.reference)


def _class_centres(x: Tensor, examples: Examples) -> tuple[Tensor, Tensor]:
    """The centres, and the first examples' squared distances to the nearest when held out."""
    _, labels, sizes = examples.target.unique(return_inverse=True, return_counts=True)
    centres = x.new_zeros(len(sizes), x.shape[1]).index_add(0, labels, x) / sizes[:, None]
    _, pair, copies = (examples.group * len(sizes) + labels).unique(
        return_inverse=True, return_counts=True
    )
    own, copies = labels[:MOST_HELD_OUT], copies[pair[:MOST_HELD_OUT]]
    squares, rows = squared_distances(x[:MOST_HELD_OUT], centres), torch.arange(len(own))
    # Taking k of n rows away moves their centre off by n/(n − k).
    squares[rows, own] *= (sizes[own].to(x.dtype) / (sizes[own] - copies)).square()
    return centres, squares.nan_to_num(nan=torch.inf, posinf=torch.inf).amin(dim=1)
