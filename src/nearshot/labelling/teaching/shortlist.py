"""Picking rows one after another, each the one that would teach most about the doubtful rows.

Both rules weigh row i by its doubt uᵢ, and need only a kernel. docs/method.md has the formulas.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from nearshot.data.table import Table
from nearshot.labelling.row_keys import Rows, lots
from nearshot.labelling.teaching import similarity as likeness
from nearshot.labelling.teaching.pool import Pool
from nearshot.model.model import Model

Vector = NDArray[np.float64]
_STEEPNESS, _NOISE, _MOST_LABELLED = 3.0, 0.3, 2000
_LEAST_DOUBT = 1e-12


class Herding:
    """Uncertainty herding (Bae et al.): bring the doubtful rows nearer to a labelled one."""

    def __init__(self, kernel: Tensor, n: int) -> None:
        """The first n rows are the candidates, and the others are labelled."""
        self._kernel = kernel[:n, :n].clone()
        self._cover = torch.nn.functional.pad(kernel[:n, n:], (1, 0)).amax(dim=1)

    def gains(self, weights: Tensor) -> Tensor:
        return weights @ (self._kernel - self._cover[:, None]).clamp_min_(0)

    def observe(self, place: int) -> None:
        self._cover = self._cover.maximum(self._kernel[place])


class VarianceReduction:
    """A-optimal design: lower a Gaussian process's variance at the doubtful rows."""

    def __init__(self, kernel: Tensor, n: int) -> None:
        labelled, across = kernel[n:, n:] + _NOISE * torch.eye(len(kernel) - n), kernel[n:, :n]
        self._covariance = kernel[:n, :n] - across.mT @ torch.linalg.solve(labelled, across)

    def gains(self, weights: Tensor) -> Tensor:
        return weights @ self._covariance.square() / (self._covariance.diagonal() + _NOISE)

    def observe(self, place: int) -> None:
        row = self._covariance[place]
        self._covariance = self._covariance - row.outer(row) / (row[place] + _NOISE)


_RULES: dict[str, type[Herding | VarianceReduction]] = {
    "herding": Herding,
    "variance-reduction": VarianceReduction,
}


class Shortlist:
    """A sample of the open rows, in which doubtful ones are likelier. It stands for them all."""

    def __init__(
        self,
        pool: Pool,
        model: Model | None,
        rows: Rows,
        margins: Vector,
        labelled: list[Table],
        size: int,
    ) -> None:
        n_labelled = sum(map(len, labelled))
        self._typical = float(np.median(margins)) or float(margins.mean()) or 1.0
        doubts = self._doubts(margins)
        # Each row arrives at a random time, at a rate that is its doubt. The first are taken.
        times = -np.log(lots(pool.keys[rows], 2 + pool.options.seed + 7919 * n_labelled)) / doubts
        first = times.argsort()
        last = times[first[size]] if size < len(rows) else np.inf
        self.rows, self._chances = rows[first[:size]], -np.expm1(-last * doubts[first[:size]])
        self.margins, self._is_open = margins[first[:size]], np.ones(len(self.rows), dtype=bool)
        step = 1 + n_labelled // _MOST_LABELLED
        known = [table.take(slice(None, None, step)) for table in labelled]
        rule = _RULES[pool.options.kind.selection_rule] if pool.is_embedded else VarianceReduction
        self._rule = rule(
            likeness.kernel(pool, [pool.table.take(self.rows), *known], model), len(self.rows)
        )

    def leading(self, n: int) -> Rows:
        """The places of the best open rows, by `margins` that a later model may have renewed."""
        weights = torch.tensor(self._doubts(self.margins) / self._chances * self._is_open).float()
        order = np.argsort(-self._rule.gains(weights).numpy(), kind="stable")
        return order[self._is_open[order]][:n]

    def best(self) -> int | None:
        return next(iter(self.rows[self.leading(1)].tolist()), None)

    def observe(self, rows: Rows | int) -> None:
        """They have labels, or will have."""
        for place in np.flatnonzero(np.isin(self.rows, rows) & self._is_open).tolist():
            self._is_open[place] = False
            self._rule.observe(place)

    def pick(self, n: int) -> list[int]:
        picked: list[int] = []
        while len(picked) < n and (row := self.best()) is not None:
            self.observe(row)
            picked.append(row)
        return picked

    def _doubts(self, margins: Vector) -> Vector:
        return np.exp(-_STEEPNESS * margins / self._typical) + _LEAST_DOUBT
