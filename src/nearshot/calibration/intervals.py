"""Conformal intervals: from a regressor's raw outputs to numbers and the ranges round them.

Each held-out error is divided by a *relative scale* for its row, which grows with the row's
distance from the examples, and changes with the rank of its output. A query's interval is

    output ± (a quantile of those scaled errors) · (the query's own relative scale)

If the learner was fitted to a root or a logarithm of the number (see `links`), the interval is
found on that scale and then mapped back.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from nearshot.calibration.base import Calibration, CalibrationPrior
from nearshot.calibration.links import Link
from nearshot.calibration.minimise import LossExpansion, minimise_by_newton
from nearshot.errors import InputError
from nearshot.notices import Notice, notify

_N_KNOTS = 9
"""The number of evenly spaced quantiles of the outputs at which the widening is stored."""
_KNOT_TIE_TOLERANCE = 1e-6
"""Knots that differ by no more than this part of their range are a tie."""
_CEILING_SLACK = 1e-9
"""Subtracted before rounding up, so that a rounding error cannot add one to a whole number."""


class TooFewForInterval(Notice):
    """A notice that too few examples can be held out for a conformal interval at this level."""

    level: float
    needed: int
    found: int
    says = (
        "An interval at level {level:g} needs {needed} different examples to hold out, and there "
        "are {found}. The default is used, which assumes normal errors."
    )


def _no_size_factors() -> Tensor:
    """Return a table of (number of examples, factor on the errors) whose only factor is 1.

    The table is the one row [1, 1]. It is the default for `ConformalIntervals.by_size`, and makes
    intervals equally wide for any number of examples.
    """
    return torch.ones(1, 2).double()


@dataclass(frozen=True)
class ConformalIntervals(Calibration):
    """The calibration for numbers: it undoes the link, and gives intervals from held-out errors."""

    errors: Tensor
    """The absolute held-out errors, each over its row's relative scale, in rising order."""
    typical_distance: float
    """The held-out rows' mean distance from the other examples."""
    distance_share: float
    """The part of an error's variance that grows in proportion to that distance."""
    by_size: Tensor = field(default_factory=_no_size_factors)
    """For a pretrained learner: rows of (number of examples, factor that errors then have)."""
    widening: Tensor | None = None
    """Outputs in rising order, and under them the factor that errors have there: (2, knot)."""
    link_numbers: Tensor | None = None
    """The fields of the `Link`, if there is one."""
    spread: float = 0.0
    """The `spread` for `Link.mean`."""
    centre: float = 0.0
    """The output that says nothing about a row: the labels' mean, on the link's scale."""

    @classmethod
    def fit(
        cls, outputs: Tensor, errors: Tensor, distances: Tensor, prior: CalibrationPrior
    ) -> Self:
        """Fit conformal prediction intervals to held-out `outputs` and their `errors`.

        The errors are signed, and `distances` says how far each row lies from the other examples.
        All three are (row,). The absolute errors are multiplied by `prior.inflation`, divided by a
        scale that depends on the row's distance and output as `prior` allows, and stored sorted.
        """
        # If all the distances are zero, dividing by infinity takes them out of account.
        typical_distance = distances.mean().item() or math.inf
        absolute_errors = errors.abs() * prior.inflation
        intervals = cls(absolute_errors, typical_distance, prior.distance_share)

        # The widening is fitted to what the distances leave unexplained.
        scaled_errors = absolute_errors / intervals._relative_scale(outputs, distances)
        widening = _fit_widening(outputs, scaled_errors, prior.widening_sd)
        intervals = replace(intervals, widening=widening)

        scaled_errors = absolute_errors / intervals._relative_scale(outputs, distances)
        return replace(intervals, errors=scaled_errors.sort().values)

    def with_link(self, link: Link, outputs: Tensor, y: Tensor) -> Self:
        """Return a copy that maps its predictions and intervals back through `link`.

        `link` is the transform of the target, such as a logarithm, that the learner was fitted to.
        The stored errors and the held-out `outputs` must be on that scale. `y` holds the same rows'
        true targets in their original units. From these, the copy stores a correction for the bias
        of inverting the link, and the mean transformed target.
        """
        return replace(
            self,
            link_numbers=y.new_tensor(link),
            spread=link.unbiasing_spread(outputs, y),
            centre=link(y).mean().item(),
        )

    @property
    def link(self) -> Link | None:
        """Return the transform of the target (such as a log) that the learner fits, or None."""
        return None if self.link_numbers is None else Link(*self.link_numbers.tolist())

    def __call__(self, outputs: Tensor) -> Tensor:
        """Return the predicted mean of the target for each raw output, in the original units.

        This undoes any transform, such as a logarithm, that the learner was fitted to.
        """
        link = self.link
        return outputs if link is None else link.mean(outputs, self.spread)

    def slope_and_offset(self, outputs: Tensor) -> tuple[Tensor | float, Tensor | float]:
        """Return the slope and offset for which each row's prediction is slope · output + offset.

        They are 1 and 0 unless the learner fits a transform of the target, such as a logarithm.
        Then the slope is that of the inverse transform's secant, from the mean transformed target
        to the row's output.
        """
        if self.link_numbers is None:
            return 1.0, 0.0
        slope = self.secant_slope(outputs.new_tensor(self.centre), outputs)
        return slope, self(outputs) - slope * outputs

    def secant_slope(self, origin: Tensor, outputs: Tensor) -> Tensor | float:
        """Return the change in the prediction per unit of raw output, from `origin` to `outputs`.

        `origin` is the output of a reference row. The result is 1 unless the learner fits a
        transform of the target, such as a logarithm.
        """
        if self.link_numbers is None:
            return 1.0
        start = origin.double()
        end = outputs.double()
        # Where the two all but meet, a small finite difference stands in for the derivative.
        least_step = 1e-7 * (start.abs() + self.errors[-1]) + 1e-300
        end = end.where((end - start).abs() > least_step, start + least_step)
        return ((self(end) - self(start)) / (end - start)).to(outputs)

    def with_errors_by_context_size(self, errors: Mapping[int, float]) -> Self:
        """Return a copy that records how the typical error changes with the number of examples.

        `errors` maps a number of examples to the typical prediction error with that many. Each is
        stored relative to the error at the largest number, at which the intervals must have been
        fitted. If that error is 0, all are stored as 1. `for_context_size` then widens or narrows
        the intervals by these ratios.
        """
        fitted_error = errors[max(errors)]
        by_size = [
            [size, error / fitted_error if fitted_error else 1]
            for size, error in sorted(errors.items())
        ]
        return replace(self, by_size=torch.tensor(by_size, dtype=torch.float64))

    def for_context_size(self, n_examples: int) -> Self:
        """Return a copy whose intervals suit a learner that is given `n_examples` examples.

        The stored errors are multiplied by a factor from `by_size`, the table of relative error for
        each number of examples. It is interpolated against the logarithm of that number, and
        constant beyond the table. The copy's table is reset to 1.
        """
        sizes, factors = self.by_size.mT.tolist()
        factor = float(np.interp(math.log(n_examples), np.log(sizes), factors))
        return replace(self, errors=self.errors * factor, by_size=_no_size_factors())

    def interval_bounds(
        self, outputs: Tensor, distances: Tensor, level: float
    ) -> tuple[Tensor, Tensor]:
        """Return the two ends of each row's prediction interval, in the target's original units.

        The learner's raw `outputs` and the rows' `distances` from the examples are (row,). `level`
        is the wanted coverage, such as 0.9. The ends, (lower, upper), are output ± a quantile of
        the held-out errors, scaled for the row. If the learner fits a transform of the target, they
        are mapped back, and the upper is raised to at least the predicted mean.
        """
        half_width = self._error_quantile(level) * self._relative_scale(outputs, distances)
        lower, upper = outputs - half_width, outputs + half_width
        link = self.link
        if link is None:
            return lower, upper
        return link.inverse(lower), link.inverse(upper).maximum(self(outputs))

    def _error_quantile(self, level: float) -> float:
        """Return the half-width of a typical row's interval, for the coverage `level`.

        It is the conformal quantile of the held-out errors, each of which has been divided by its
        row's expected relative size. If they are too few for that, warn the user and use Student's
        t quantile times their root mean square, or the largest error if that is more. Raise
        `InputError` unless `level` is between 0 and 1.
        """
        if not 0 < level < 1:
            raise InputError(f"The level must lie between 0 and 1, such as 0.9, not {level}.")
        n_errors = len(self.errors)
        rank = math.ceil((n_errors + 1) * level - _CEILING_SLACK)
        if rank <= n_errors:
            return float(self.errors[max(rank, 1) - 1].item())

        n_needed = math.ceil(level / (1 - level) - _CEILING_SLACK)
        notify(TooFewForInterval(level, n_needed, n_errors))
        from scipy import special

        root_mean_square = self.errors.square().mean().sqrt().item()
        t_quantile = special.stdtrit(n_errors, (1 + level) / 2)
        return float(max(t_quantile * root_mean_square, self.errors[-1].item()))

    def _relative_scale(self, outputs: Tensor, distances: Tensor) -> Tensor:
        """Return how many times larger each row's error is expected to be than a typical row's.

        It grows with the rows' `distances` from the examples. It also depends on their `outputs`,
        if the errors' trend with the output (`widening`) was fitted. All three are (row,).
        """
        scale = (1 + self.distance_share * (distances / self.typical_distance - 1)).sqrt()
        if self.widening is None:
            return scale
        knots, factors = self.widening.cpu().numpy()
        return scale * scale.new_tensor(np.interp(outputs.cpu().numpy(), knots, factors))


def _fit_widening(outputs: Tensor, errors: Tensor, prior_sd: float) -> Tensor | None:
    """Fit how the absolute `errors` grow or shrink with the rank of their rows' `outputs`.

    The errors are taken to be Laplace, with a log scale that is linear in the standardised rank.
    The slope has a normal prior, with mean 0 and standard deviation `prior_sd`.

    Return a table of two rows: quantiles of the outputs, and the factor by which errors are larger
    at each. Return None if all the errors are 0 or all the outputs are equal.
    """
    knots = outputs.quantile(torch.linspace(0, 1, _N_KNOTS).to(outputs))
    if not errors.any() or not (knots.diff() > 0).any():
        return None
    knot_ranks = _standardised_ranks(knots)
    ranks = knots.new_tensor(np.interp(outputs.cpu(), knots.cpu(), knot_ranks.cpu()))
    ranks = ranks - ranks.mean()
    log_errors = (errors / errors.mean()).log()
    n_rows = len(errors)

    def loss(slope: Tensor) -> LossExpansion:
        """Return the negative log posterior of `slope`, with its gradient and Hessian.

        `slope` is that of the errors' log scale against the rank of the output. The errors' overall
        scale is set to its likeliest value for that slope.
        """
        log_scaled_errors = log_errors - slope * ranks
        weights = log_scaled_errors.softmax(dim=0)
        mean_rank = weights @ ranks
        value = n_rows * log_scaled_errors.logsumexp(dim=0) + (slope / prior_sd) ** 2 / 2
        gradient = slope / prior_sd**2 - n_rows * mean_rank
        curvature = n_rows * weights @ (ranks - mean_rank).square() + prior_sd**-2
        return LossExpansion(value.item(), gradient, curvature.view(1, 1))

    best_slope, _ = minimise_by_newton(loss, knots.new_zeros(1))
    return torch.stack([knots, (best_slope * knot_ranks).exp()])


def _standardised_ranks(knots: Tensor) -> Tensor:
    """Return the rank of each of `knots`, on an even scale from −√3 to √3.

    `knots` holds evenly spaced quantiles in rising order. Those that tie share the mean of their
    ranks.
    """
    # A uniform distribution from −√3 to √3 has unit variance.
    ranks = torch.linspace(-(3**0.5), 3**0.5, len(knots)).to(knots)
    tolerance = _KNOT_TIE_TOLERANCE * (knots[-1] - knots[0])
    ties = ((knots[:, None] - knots).abs() <= tolerance).to(knots)
    return ties @ ranks / ties.sum(dim=1)
