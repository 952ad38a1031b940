"""How far a row lies from the examples, against how far they lie from one another."""

from dataclasses import dataclass

import torch
from torch import Tensor

from nearshot.core.neighbours import nearest_keys
from nearshot.encoders.featurizer import Layout
from nearshot.estimators.examples import Examples

MOST_HELD_OUT = 2000
"""Enough to place any quantile in use within about a point."""
_ONE_SHOT_SHRINK = 0.95


@dataclass(frozen=True)
class Familiarity:
    held_out: Tensor
    """Each of the first examples' distance from the rest."""
    reference: Tensor
    """The distances that a row's own is ranked among, in rising order."""

    @classmethod
    def fit(cls, examples: Examples, layout: Layout) -> "Familiarity":
        x, first = layout.without_openings(examples.x), slice(MOST_HELD_OUT)
        squares, _ = nearest_keys(
            x[first], x, query_group=examples.group[first], key_group=examples.group
        )
        held_out = squares[:, 0].nan_to_num(posinf=0).sqrt().double()
        usable = examples.can_hold_out[first]
        # With one example a class, all distances are to other classes, and so a little too long.
        reference = held_out[usable] if usable.any() else held_out * _ONE_SHOT_SHRINK
        return cls(held_out, reference.sort().values)

    def __call__(self, distances: Tensor) -> Tensor:
        # Categories give many equal distances, and rounding must not decide which is farther.
        nearer = torch.searchsorted(self.reference, distances.double() * (1 - 1e-6))
        return (len(self.reference) - nearer).to(distances.dtype) / len(self.reference)


def distances(x: Tensor, examples: Examples, layout: Layout) -> Tensor:
    squares, _ = nearest_keys(layout.without_openings(x), layout.without_openings(examples.x))
    return squares[:, 0].sqrt()
