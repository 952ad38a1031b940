"""The default's choice of a link for amounts and counts."""

import math
from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from nearshot.calibration.links import LINK_POWERS, Link
from nearshot.core.cores import parallel_map
from nearshot.core.specs import Settings
from nearshot.learners import newton
from nearshot.learners.ard import RelevanceSearch
from nearshot.learners.functional_gd import FunctionalGD
from nearshot.model.examples import Examples
from nearshot.model.recipes.columns import ColumnMember
from nearshot.targets.numbers import NumberCoder


class LinkChooser(Settings, validate_default=True):
    probe: ColumnMember = ColumnMember(
        kernels=("laplacian", "linear"), search=RelevanceSearch(steps=16, rate=0.4, sparse=True)
    )
    """For columns, a quick stand-in for the ensemble."""
    rows: tuple[int, int] = (15, 400)
    """The fewest that can show a link, and the most that are looked at."""
    costs: tuple[float, float, float] = (0, 2, 6)
    """In nats, of the identity, the root and the logarithm. A wrong logarithm does most harm."""
    veto: float = 1.5
    """A link is out if its squared errors exceed another's by so many standard errors.

    The likelihood is mostly about the noise, and would give up a better mean for a better tail.
    """
    rows_for_veto: int = 100
    """With fewer rows it takes less in proportion, since harm is then harder to show."""

    def choose(self, examples: Examples, tuned: Callable[[Examples], FunctionalGD]) -> Link:
        """The likeliest of the links, each with a learner of its own. Copies count once."""
        first = examples.first_of_group[: self.rows[1]]
        links = [Link.fit(name, examples.y) for name in LINK_POWERS]
        if len(first) < self.rows[0] or len(examples.y[first].unique()) < 3:
            return links[0]
        sample = examples.take(first)

        def tried(link: Link) -> tuple[float, Tensor]:
            own = replace(sample, coder=NumberCoder(link))
            return _held_out(link, own, tuned(own))

        losses, squares = zip(*parallel_map(tried, links, 20 * len(sample) ** 3), strict=True)
        excess = torch.stack(squares) - min(squares, key=lambda own: own.sum().item())
        veto = self.veto * min(1, len(sample) / self.rows_for_veto)
        is_out = excess.mean(dim=1) > veto * excess.std(dim=1) / len(sample) ** 0.5
        totals = excess.new_tensor(losses) + excess.new_tensor(self.costs)
        return links[int(totals.masked_fill(is_out, math.inf).argmin())]


def _held_out(link: Link, examples: Examples, learner: FunctionalGD) -> tuple[float, Tensor]:
    """The negative log likelihood, and the squared errors of the means."""
    y, codes = examples.y, examples.context.y
    centred = replace(examples.context, y=codes - codes.mean())
    errors = newton.solve(learner, centred).held_out_errors[:, 0]
    outputs = codes[:, 0] - errors
    means = link.mean(outputs, link.unbiasing_spread(outputs, y))
    return -link.log_likelihood(outputs, y), ((means - y) / link.top).square()
