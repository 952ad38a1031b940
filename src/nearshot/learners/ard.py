"""Automatic relevance determination: column scales, a metric, kernel widths and weight decay, from
the examples themselves.
"""

import math
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from nearshot.core.episodes import Context
from nearshot.core.kernels import KernelName
from nearshot.core.specs import Settings
from nearshot.learners.functional_gd import FunctionalGD
from nearshot.learners.heads import Head
from nearshot.learners.kernel_gradients import Array, FewPairs, ManyPairs, MetricPairs, Pairs
from nearshot.learners.newton import Solved, evidence_gradient, held_out_gradient

_GRADIENTS = {"leave-one-out": held_out_gradient, "marginal-likelihood": evidence_gradient}
_MOST_ROWS_FOR_NUMPY = 40


class Search(Settings):
    objective: Literal["leave-one-out", "marginal-likelihood"] = "marginal-likelihood"
    steps: int = 36
    rate: float = 0.2
    rows_per_step: int = 400
    column_sd: float = 0.5
    """A prior standard deviation round the starting value's logarithm, as are the next three.

    At 0, the columns' scales stay as they are.
    """
    scale_sd: float = 1.2
    weight_sd: float = 2.0
    decay_sd: float = 2.0
    least_decay: float = 1e-5
    metric_sd: float = 0.0
    """Above 0, a Laplace head also learns how to mix its columns: a full metric."""
    sparse: bool = False
    """The columns' prior is Cauchy's: most stay near their start, and a few may go far."""
    channel_power: float = 0.5
    """The evidence of K classes counts (K − 1) to this power. At 1, each counts in full."""


@torch.no_grad()
def determine_relevance(learner: FunctionalGD, context: Context, search: Search) -> None:
    """Descend on the objective plus the prior. Labels have unit size.

    A fixed number of smooth steps, where a line search would let rounding errors change the result.
    """
    objective = Objective(learner, context, search)
    point = floored = objective.start
    floor = math.log(search.least_decay)

    # Adam, written out: importing torch.optim takes longer than a whole fit.
    mean = square = np.zeros_like(point)
    for step in range(search.steps):
        slope = objective.slope(floored, step) + objective.prior_slope(point)
        mean = mean + (slope - mean) * (0.2 / (1 - 0.8 ** (step + 1)))
        square = square + (slope**2 - square) * (0.05 / (1 - 0.95 ** (step + 1)))
        rate = search.rate * min(1, 2.5 * (1 - step / search.steps))
        floored = (point := point - rate * mean / (np.sqrt(square) + 0.05)).copy()
        floored[0] = max(point[0], floor)
    found = context.x.new_tensor(floored * objective.units)
    torch.nn.utils.vector_to_parameters(found, objective.parameters)


class _Tuned(NamedTuple):
    parameter: Any
    prior_sd: float
    is_sparse: bool = False
    unit: float = 1


class Objective:
    """Of the logarithms of the weight decay, and then of each head's scale, weight and columns.

    A metric's correction follows, in a unit at which the same steps suit it.
    """

    def __init__(self, learner: FunctionalGD, context: Context, search: Search) -> None:
        self.heads, self.context, self.search = learner.heads, context, search
        self.gradient = _GRADIENTS[search.objective]
        tuned = [_Tuned(learner.log_decay, search.decay_sd)]
        for head in self.heads:
            tuned.append(_Tuned(head.log_scale, search.scale_sd))
            tuned.append(_Tuned(head.log_weight, search.weight_sd))
            if head.columns and search.column_sd:
                tuned.append(_Tuned(head.log_column_scales, search.column_sd, search.sparse))
            if head.metric and self._learns_metric(head):
                unit = len(head.columns) ** 0.5
                tuned.append(_Tuned(head.metric.correction, search.metric_sd, unit=unit))
        self.parameters, *each = zip(*tuned, strict=True)
        sizes = [value.numel() for value in self.parameters]
        self.prior_sds, self.is_sparse, self.units = (np.repeat(own, sizes) for own in each)
        values = [value.detach().cpu().numpy().ravel() for value in self.parameters]
        self.start = np.concatenate(values) / self.units
        self.n_batches = math.ceil(len(context.x) / search.rows_per_step)
        self.emphasis = self.n_batches * max(1, context.y.shape[-1] - 1) ** search.channel_power
        self._batches: dict[int, tuple[list[Pairs], Any, Any]] = {}

    def prior_slope(self, point: Array) -> Array:
        moved, variance = point - self.start, self.prior_sds**2
        return moved / np.where(self.is_sparse, (variance + moved**2) / 2, variance)

    def slope(self, point: Array, step: int) -> Array:
        heads, labels, noise = self._batch(step % self.n_batches)
        at, backwards = 1, []
        system = noise * (decay := math.exp(point[0]))
        for head in heads:
            kernel, backward = head.kernel(point[at : (at := at + head.n_settings)])
            system += kernel
            backwards.append(backward)
        pull = self.gradient(Solved.of(system, labels))
        of_decay = np.array([decay * float(pull.diagonal() @ noise.diagonal())])
        slopes = [of_decay, *(backward(pull) for backward in backwards)]
        return self.emphasis * np.concatenate(slopes)

    def _batch(self, number: int) -> tuple[list[Pairs], Any, Any]:
        if number not in self._batches:
            rows = self.context.take(slice(number, None, self.n_batches))
            labels, (n, channels) = rows.y.contiguous(), rows.y.shape
            if channels > n:  # Only the labels' inner products count, and n channels hold those.
                labels = torch.linalg.qr(labels.mT, mode="r").R.mT * (n / channels) ** 0.5
            noise = (
                torch.ones_like(labels[:, 0]) if rows.weight is None else 1 / rows.weight
            ).diag()
            is_few = n <= _MOST_ROWS_FOR_NUMPY and not any(map(self._learns_metric, self.heads))
            kind = FewPairs if is_few else ManyPairs
            heads: list[Pairs] = [
                MetricPairs(head, rows.x)
                if self._learns_metric(head)
                else kind(head, rows.x, searches_columns=bool(self.search.column_sd))
                for head in self.heads
            ]
            self._batches[number] = heads, kind.own(labels), kind.own(noise)
        return self._batches[number]

    def _learns_metric(self, head: Head) -> bool:
        return bool(self.search.metric_sd and self.search.column_sd and head.metric)


def starting_scale(kernel: KernelName, x: Tensor) -> float:
    """A scale at which two typical rows have a kernel value near one half."""
    spreads = x.std(dim=0, correction=0)
    variance = spreads.square().sum().item() or 1.0
    match kernel:
        case "laplacian":
            return 0.5 / (spreads.sum().item() or 1.0)
        case "laplace":
            return float(0.5 / variance**0.5)
        case _:
            return (0.32 if kernel == "rbf" else 0.64) / variance
