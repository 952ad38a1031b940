"""The default's choice of a link for amounts and counts."""

import math
from collections.abc import Callable
from dataclasses import replace

import torch

from nearshot.core.cores import side_by_side
from nearshot.core.links import POWERS, Link
from nearshot.core.specs import Settings
from nearshot.data.targets.numbers import Numbers
from nearshot.learners import newton
from nearshot.learners.ard import Search
from nearshot.learners.functional_gd import FunctionalGD
from nearshot.model.examples import Examples
from nearshot.model.recipes.columns import ColumnMember


class LinkChooser(Settings):
    probe: ColumnMember = ColumnMember(
        kernels=("laplacian", "linear"), search=Search(steps=16, rate=0.4, sparse=True)
    )
    """For columns, a quick stand-in for the ensemble."""
    rows: tuple[int, int] = (8, 400)
    """The fewest that can show a link, and the most that are looked at."""
    cost: float = 2
    """In nats, of any link but the identity."""
    mean_weight: float = 1.5
    """Of the mean's own squared error. The likelihood alone would trade it for a better tail."""

    def choose(self, examples: Examples, tuned: Callable[[Examples], FunctionalGD]) -> Numbers:
        """The likeliest of the links, each with a learner of its own. Copies count once."""
        first = examples.first_of_group[: self.rows[1]]
        rivals = [Numbers(link=Link.of(name, examples.y)) for name in POWERS]
        if len(first) < self.rows[0] or len(examples.y[first].unique()) < 3:
            return rivals[0]
        sample = examples.take(first)
        losses = side_by_side(
            lambda rival: self._loss(own := replace(sample, target=rival), tuned(own)),
            rivals,
            20 * len(sample) ** 3,
        )
        return min(zip(losses, rivals, strict=True), key=lambda pair: pair[0])[1]

    def _loss(self, examples: Examples, learner: FunctionalGD) -> float:
        """The held-out negative log likelihood of the numbers, under Laplace errors in the link."""
        assert isinstance(examples.target, Numbers)
        link, y, codes = examples.target.link, examples.y, examples.context.y
        assert link is not None
        centred = replace(examples.context, y=codes - codes.mean())
        errors = newton.solve(learner, centred).held_out_errors[:, 0]
        outputs = codes[:, 0] - errors
        missed = link.mean(outputs, link.unbiasing_spread(outputs, y)) - y
        sizes = torch.stack([errors.abs().mean(), missed.square().mean()]).tolist()
        typical, squared = (math.log(size + 1e-300) for size in sizes)
        loss = len(y) * (typical + self.mean_weight * squared) - link.log_slopes(y).sum().item()
        return loss + self.cost * (link.name != "identity")
