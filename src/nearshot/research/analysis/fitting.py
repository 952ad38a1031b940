"""How a candidate's settings are fitted to a model's answers."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from scipy import optimize
from scipy.cluster import hierarchy
from torch import Tensor

from nearshot.core.episodes import Episode
from nearshot.research.analysis import algorithms
from nearshot.research.analysis.probes import Model

_SCREENING_EXAMPLES = 640
_FINALISTS = 3
_POOL_SIZES = (1, 2, 3, 4, 5, 6, 8, 10, 12, 16)
_SINGULAR, _EXACT = 0.02, 0.015


def centred(answers: Tensor) -> Tensor:
    return answers - answers.mean(dim=(0, 1))


class Imitation(NamedTuple):
    settings: dict[str, float]
    model: Model


class Answered(NamedTuple):
    """Prompts, and the model's answers to them."""

    episode: Episode
    answers: Tensor
    up_to_scale: bool = False
    """Whether a candidate's outputs may be stretched, and count only about their mean."""

    def first(self, count: int) -> "Answered":
        episode = Episode.of(*(part[:count] for part in self.episode.tensors))
        return self._replace(episode=episode, answers=self.answers[:count])

    def calibrated(self, model: Model) -> Model:
        if not self.up_to_scale:
            return model
        slope = self._slope(centred(model(self.episode)))
        return lambda episode: slope * centred(model(episode))

    def _slope(self, output: Tensor) -> Tensor:
        return ((output * self.answers).sum() / (output.square().sum() + 1e-20)).clamp_min(0)

    def errors(self, model: Model) -> np.ndarray:
        output = model(self.episode)
        if self.up_to_scale:
            output = centred(output) * self._slope(centred(output)) + self.answers.mean(dim=(0, 1))
        scale = self.answers.square().mean().sqrt() + 1e-30
        return ((output - self.answers) / scale).nan_to_num(1e6).clamp(-1e6, 1e6).numpy().ravel()

    def cost(self, model: Model) -> float:
        return float(np.square(self.errors(model)).mean())


@dataclass(frozen=True)
class Candidate:
    name: str
    run: Callable[..., Tensor]
    """From an episode and the settings."""
    ranges: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    """Settings that are searched on a logarithmic scale."""
    options: Mapping[str, Sequence[float]] = field(default_factory=dict)
    special: Sequence[Mapping[str, float]] = ()
    """Settings that are preferred when they do about as well, such as no penalty."""
    extends: Sequence[str] = ()
    """Candidates that are special cases of this one."""
    uses_inputs: bool = True
    """If so, settings at which it gives every query one answer do not earn its name."""

    def fit(self, target: Answered) -> Imitation:
        """Every option is tried on a few prompts, and the best on them all."""
        if not (self.ranges or self.options):
            return Imitation({}, self.run)
        few = target.first(max(8, _SCREENING_EXAMPLES // target.episode.context.x.shape[1]))
        tried: list[dict[str, float]] = []
        for values in itertools.product(*self.options.values()):
            fixed = dict(zip(self.options, values, strict=True))
            starts = [settings | fixed for settings in [*tried[-1:], *self._grid()]]
            tried.append(self._descend(few, min(starts, key=partial(self._cost, few)), 8))
        finalists = sorted(tried, key=partial(self._cost, few))[:_FINALISTS]
        cost = partial(self._cost, target)
        best = min((self._descend(target, start, 20) for start in finalists), key=cost)
        as_good = (
            best | dict(some)
            for some in self.special
            if cost(best | dict(some)) < 1.01 * cost(best)
        )
        best = next(as_good, best)
        return Imitation(best, partial(self.run, **best))

    def _cost(self, target: Answered, settings: Mapping[str, float]) -> float:
        return target.cost(partial(self.run, **settings))

    def _grid(self) -> list[dict[str, float]]:
        count = 10 if len(self.ranges) == 1 else 5
        axes = (np.geomspace(low, high, count + 2)[1:-1] for low, high in self.ranges.values())
        return [dict(zip(self.ranges, point, strict=True)) for point in itertools.product(*axes)]

    def _descend(self, target: Answered, start: dict[str, float], tries: int) -> dict[str, float]:
        if not self.ranges:
            return start

        def at(point: np.ndarray) -> dict[str, float]:
            return start | dict(zip(self.ranges, np.exp(point + origin).tolist(), strict=True))

        origin = np.log([start[name] for name in self.ranges])
        low, high = np.log(list(self.ranges.values())).T - origin
        found = optimize.least_squares(
            lambda point: target.errors(partial(self.run, **at(point))),
            np.zeros_like(origin),
            bounds=(np.minimum(low, 0), np.maximum(high, 0)),
            method="dogbox",
            ftol=1e-4,
            xtol=1e-4,
            gtol=None,
            max_nfev=tries,
        )
        return at(found.x)


@dataclass(frozen=True)
class Constant(Candidate):
    def fit(self, target: Answered) -> Imitation:
        value = target.answers.mean(dim=(0, 1))
        settings = {"value": value.item()} if len(value) == 1 else {}
        return Imitation(settings, partial(self.run, value=value))


@dataclass(frozen=True)
class Preconditioned(Candidate):
    """With one matrix for every prompt. Its settings tell the mean and the spread of its scales."""

    def fit(self, target: Answered) -> Imitation:
        x = target.episode.context.x
        whitener = torch.linalg.pinv((x.mT @ x).mean(dim=0) / x.shape[1])
        models = [self._with_steps(target, int(steps), whitener) for steps in self.options["steps"]]
        best = min(models, key=target.cost)
        scales = torch.linalg.svdvals(best.keywords["preconditioner"])
        settings = {"steps": best.keywords["steps"], "learning_rate": scales.mean().item()}
        return Imitation(settings | {"condition": (scales[0] / (scales[-1] + 1e-30)).item()}, best)

    def _with_steps(self, target: Answered, steps: int, whitener: Tensor) -> "partial[Tensor]":
        dim, size = len(whitener), target.answers.square().mean() + 1e-30

        def cost(entries: np.ndarray) -> tuple[float, np.ndarray]:
            with torch.enable_grad():
                matrix = torch.tensor(entries).view(dim, dim).requires_grad_()
                output = self.run(target.episode, steps, matrix @ whitener / steps)
                value = ((output - target.answers).square().mean() / size + 1e-12).log()
                return value.item(), torch.autograd.grad(value, matrix)[0].numpy().ravel()

        found = optimize.minimize(
            cost, np.eye(dim).ravel() / 2, jac=True, method="L-BFGS-B", options={"maxfun": 40}
        )
        matrix = torch.tensor(found.x).nan_to_num().view(dim, dim)
        scales = torch.linalg.eigvals(matrix).real
        # A preconditioner is positive definite. One that drops or turns a direction is not.
        if scales.min() <= _SINGULAR * scales.max():
            matrix = torch.eye(dim).to(matrix) * scales.mean().clamp_min(1e-3)
        return partial(self.run, steps=steps, preconditioner=matrix @ whitener / steps)


@dataclass(frozen=True)
class Memoriser(Candidate):
    pool: Tensor | None = None
    """If it is not known, it is found by clustering the linear functions that the answers imply."""

    def fit(self, target: Answered) -> Imitation:
        found = []
        for pool in self._pools(target):
            run = partial(algorithms.memoriser, pool=pool)
            settings, model = Candidate(self.name, run, self.ranges).fit(target)
            found.append(Imitation({"tasks": len(pool)} | settings, model))
        least = min(costs := [target.cost(one.model) for one in found])
        return next(one for one, cost in zip(found, costs, strict=True) if cost <= 1.1 * least)

    def _pools(self, target: Answered) -> list[Tensor]:
        if self.pool is not None:
            return [self.pool.double()]
        implied = (torch.linalg.pinv(target.episode.query_x) @ target.answers)[..., 0].nan_to_num()
        tree = hierarchy.linkage(implied.numpy(), "ward")
        pools, reach = [], implied.norm(dim=1).mean()
        for size in _POOL_SIZES:
            cluster = torch.tensor(hierarchy.fcluster(tree, size, "maxclust"))
            pool = torch.stack([implied[cluster == k].median(dim=0)[0] for k in cluster.unique()])
            # Enough clusters can tile any learner's answers. A memoriser's fall on them exactly.
            if size == 1 or torch.cdist(implied, pool).amin(dim=1).quantile(0.4) < _EXACT * reach:
                pools.append(pool)
        return pools
