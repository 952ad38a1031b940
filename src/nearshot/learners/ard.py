"""Automatic relevance determination: column scales, kernel widths and weight decay, from the
examples themselves.
"""

import math
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from nearshot.core.episodes import Context
from nearshot.core.kernels import KernelName
from nearshot.core.specs import Settings
from nearshot.learners.functional_gd import FunctionalGD
from nearshot.learners.kernel_slopes import Array, FewPairs, ManyPairs, Pairs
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
    torch.nn.utils.vector_to_parameters(context.x.new_tensor(floored), objective.parameters)


class Objective:
    """Of the logarithms of the weight decay, and then of each head's scale, weight and columns."""

    def __init__(self, learner: FunctionalGD, context: Context, search: Search) -> None:
        self.heads, self.context = learner.heads, context
        self.gradient = _GRADIENTS[search.objective]
        self.searches_columns = bool(search.column_sd)
        tuned: list[tuple[Any, float, bool]] = [(learner.log_decay, search.decay_sd, False)]
        for head in self.heads:
            tuned.append((head.log_scale, search.scale_sd, False))
            tuned.append((head.log_weight, search.weight_sd, False))
            if head.columns and self.searches_columns:
                tuned.append((head.log_column_scales, search.column_sd, search.sparse))
        self.parameters, sds, are_sparse = zip(*tuned, strict=True)
        self.start = np.concatenate([v.detach().cpu().numpy().ravel() for v in self.parameters])
        sizes = [value.numel() for value in self.parameters]
        self.prior_sds, self.is_sparse = np.repeat(sds, sizes), np.repeat(are_sparse, sizes)
        self.n_batches = math.ceil(len(context.x) / search.rows_per_step)
        self.emphasis = self.n_batches * max(1, context.y.shape[-1] - 1) ** search.channel_power
        self._batches: dict[int, tuple[list[Pairs], Any, Any]] = {}

    def prior_slope(self, point: Array) -> Array:
        moved, variance = point - self.start, self.prior_sds**2
        return moved / np.where(self.is_sparse, (variance + moved**2) / 2, variance)

    def slope(self, point: Array, step: int) -> Array:
        heads, labels, noise = self._batch(step % self.n_batches)
        values, at, backwards = np.exp(point), 1, []
        system = noise * (decay := float(values[0]))
        for head in heads:
            kernel, backward = head.kernel(values[at : (at := at + head.n_settings)])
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
            kind = FewPairs if n <= _MOST_ROWS_FOR_NUMPY else ManyPairs
            heads: list[Pairs] = [
                kind(head, rows.x, searches_columns=self.searches_columns) for head in self.heads
            ]
            self._batches[number] = heads, kind.own(labels), kind.own(noise)
        return self._batches[number]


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
