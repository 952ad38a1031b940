"""The algorithms that a model is compared with, and how each one's settings are fitted to it."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy import optimize
from torch import Tensor

from nearshot.core.episodes import Episode
from nearshot.core.specs import Shape
from nearshot.learners.catalogue import LEARNERS
from nearshot.learners.learner import Learner


@dataclass(frozen=True)
class Candidate:
    name: str
    ranges: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    """Settings that are searched on a logarithmic scale."""
    options: Mapping[str, Sequence[float]] = field(default_factory=dict)
    special: Sequence[Mapping[str, float]] = ()
    """Settings that are preferred when they do about as well, such as no penalty."""

    def learner(self, settings: Mapping[str, float], shape: Shape) -> Learner:
        kind = LEARNERS[self.name]
        return kind(kind.Spec(**settings), shape)

    def fit(self, episode: Episode, answers: Tensor) -> dict[str, float]:
        """The settings whose outputs come nearest to the answers."""
        shape = Shape(episode.query_x.shape[-1], answers.shape[-1])

        def cost(settings: Mapping[str, float]) -> float:
            output = self.learner(settings, shape)(episode.context, episode.query_x)
            return math.log((output - answers).square().mean().nan_to_num(1e300).item() + 1e-300)

        grid = itertools.product(*self.options.values())
        combinations = (dict(zip(self.options, values, strict=True)) for values in grid)
        best = min((fixed | self._search(cost, fixed) for fixed in combinations), key=cost)
        as_good = (settings for settings in self.special if cost(settings) < cost(best) + 0.01)
        return dict(next(as_good, best))

    def _search(
        self, cost: Callable[[Mapping[str, float]], float], fixed: dict[str, float]
    ) -> dict[str, float]:
        """A coarse grid finds the valley, and a local search its floor."""
        if not self.ranges:
            return {}
        bounds = np.log(list(self.ranges.values()))

        def settings(point: np.ndarray) -> dict[str, float]:
            return dict(zip(self.ranges, np.exp(np.atleast_1d(point)).tolist(), strict=True))

        def at(point: np.ndarray) -> float:
            return cost(fixed | settings(point))

        count = 12 if len(bounds) == 1 else 7
        grid = itertools.product(*(np.linspace(low, high, count) for low, high in bounds))
        start = min(map(np.array, grid), key=at)
        gaps = np.diff(bounds)[:, 0] / (count - 1)
        if len(bounds) == 1:
            around = np.clip([start[0] - gaps[0], start[0] + gaps[0]], *bounds[0])
            found = optimize.minimize_scalar(at, bounds=around, options={"xatol": 1e-3}).x
        else:
            inward = np.diag(gaps / 2 * np.where(start > bounds.mean(axis=1), -1, 1))
            simplex = [start, *(start + inward)]
            options = {"initial_simplex": simplex, "xatol": 5e-3, "fatol": 1e-3, "maxfev": 150}
            found = optimize.minimize(
                at, start, method="Nelder-Mead", bounds=bounds, options=options
            ).x
        return settings(min((found, start), key=at))


def candidates_for(episode: Episode, classifies: bool) -> list[Candidate]:
    """From the simplest to the least simple, with ranges that suit the inputs' size."""
    n, dim = episode.context.x.shape[-2:]
    power = episode.context.x.square().mean().item()
    reach = math.sqrt(power * dim)
    size = math.sqrt(power * episode.context.y.square().mean().item())
    steps = (*range(1, 11), 12, 15, 20, 30, 50)
    found = [
        Candidate("knn", options={"k": sorted({*range(1, min(n, 40) + 1), n})}),
        Candidate(
            "ridge", {"alpha": (1e-4 * n * power, 100 * n * power)}, special=[{"alpha": 0.0}]
        ),
        Candidate("kernel-smoother", {"bandwidth": (0.01 * reach, 10 * reach)}),
        Candidate("logistic-regression", {"alpha": (1e-3 * n * power, 10 * n * power)}),
        Candidate("lasso", {"alpha": (1e-3 * size, 2 * size)}),
        Candidate(
            "gradient-descent", {"learning_rate": (1e-3 / power, 3 / power)}, {"steps": steps}
        ),
        Candidate("kernel-ridge", {"bandwidth": (0.1 * reach, 10 * reach), "alpha": (1e-5, 30)}),
    ]
    return [
        candidate for candidate in found if classifies or candidate.name != "logistic-regression"
    ]
