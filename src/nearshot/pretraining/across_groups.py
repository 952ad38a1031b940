"""Pretraining across groups: what they share becomes f₀, and how they differ becomes the heads."""

from typing import Any

import torch
from sklearn.linear_model import RidgeCV
from torch import Tensor

from nearshot.calibration.base import Calibration
from nearshot.core.episodes import Episode
from nearshot.core.kernels import KernelName
from nearshot.core.specs import Shape
from nearshot.learners.ard import initial_kernel_scale
from nearshot.learners.functional_gd import FunctionalGD
from nearshot.learners.heads import HeadSpec
from nearshot.learners.newton import build_ridge_learner
from nearshot.model.pretrained import Gain
from nearshot.model.recipes.embeddings import heads_like
from nearshot.model.recipes.recipe import Recipe
from nearshot.pretraining.pretrainer import Across
from nearshot.targets.coder import HeldOut
from nearshot.training.real_data import GroupEpisodes
from nearshot.training.scoring import compute_outputs
from nearshot.training.task import Task, make_generator

_USUAL_EXAMPLES, _MOST_JUDGED = 10, 40
_KERNELS: tuple[KernelName, ...] = ("linear", "rbf")


class GroupPretrainer(Across):
    unit = "groups"
    measure = "squared error"
    starts = (1.0, 0.0)
    """How much of a pooled linear fit f₀ begins with."""

    def task(self, rows: Tensor) -> Task:
        mean, size = self._units_of_y()
        y = (self.examples.context.y[rows] - mean) / size
        return GroupEpisodes(self.examples.x[rows], y, self.numbered(rows))

    def plan(self, rows: Tensor) -> dict[str, Any]:
        longest = min(2 * _USUAL_EXAMPLES, int(self.numbered(rows).bincount().median()) * 2 // 3)
        sizes = {"n_context": longest, "shortest_context": max(1, longest // 5), "n_query": 32}
        return sizes | {"steps": 500, "batch": 32, "learning_rate": 0.015, "loss": "square"}

    def build(self, rows: Tensor, start: float) -> FunctionalGD:
        x, layout = self.examples.x[rows], self.examples.layout
        # A head with no features weighs all of a group's rows alike: it is the group's offset.
        heads = [HeadSpec(span=(0, 0), weight=0.3)]
        if layout.n_plain:
            shared: dict[str, Any] = {"span": (0, layout.n_plain), "columns": layout.scales}
            plain = x[:, : layout.n_plain]
            scales = {kernel: initial_kernel_scale(kernel, plain) for kernel in _KERNELS}
            heads += [HeadSpec(kernel=k, scale=s, weight=0.1, **shared) for k, s in scales.items()]
        heads += heads_like(HeadSpec(scale=0.75, weight=0.3), layout)
        mean, size = self._units_of_y()
        y = (self.examples.context.y[rows] - mean) / size
        learner = build_ridge_learner(heads, 0.5, Shape(x.shape[1], y.shape[1]), start="network")
        pooled = RidgeCV([0.1, 1, 10, 100, 1000]).fit(x.numpy(), y.numpy())
        weight = start * torch.tensor(pooled.coef_).reshape(y.shape[1], -1).mT
        learner.start.set_linear_part(y.mean(dim=0) - x.mean(dim=0) @ weight, weight)
        return learner

    def judge(self, learner: FunctionalGD, rows: Tensor) -> tuple[Gain, Calibration]:
        units, target = self.numbered(rows), self.examples.coder
        n = min(_USUAL_EXAMPLES, int(units.bincount().median()) // 2)
        x, y, generator = (
            self.examples.x[rows],
            self.examples.context.y[rows],
            make_generator(self.seed),
        )
        learner = self.for_use(learner)
        groups = (units.bincount() > n).nonzero()[:_MOST_JUDGED, 0]
        own = (GroupEpisodes(x[units == g], y[units == g], units[units == g]) for g in groups)
        each = [group.sample(1, n, 100, generator=generator) for group in own]
        episode = Episode.of(*map(torch.cat, zip(*(one.tensors for one in each), strict=True)))
        before, after = (
            (output - episode.query_y).square().sum(dim=-1).mean(dim=-1)
            for output in (self.default_outputs(episode, target), compute_outputs(learner, episode))
        )
        gain = self.gain(rows, f"{n} examples each", before, after)
        return gain, self._calibration(learner, GroupEpisodes(x, y, units), n)

    def _calibration(
        self, learner: FunctionalGD, episodes: GroupEpisodes, usual: int
    ) -> Calibration:
        """Fitted at the usual number of examples, and told how errors grow with fewer."""
        target, spec, errors = self.examples.coder, Recipe.Spec(), {}
        for size in sorted({1, min(2, usual), min(4, usual), usual}):
            episode = episodes.sample(500, size, 4, generator=make_generator(self.seed, size))
            output, codes = (
                compute_outputs(learner, episode).flatten(0, 1),
                episode.query_y.flatten(0, 1),
            )
            errors[size] = (output - codes).norm().item()
        usable = torch.ones(len(codes), dtype=torch.bool)
        held_out = HeldOut(output, target.from_codes(codes), codes, usable, self.examples.counts)
        prior = spec.prior(spec.column_temperature, target.channels)
        return target.calibrate(held_out, prior).with_errors_by_context_size(errors)

    def for_use(self, learner: FunctionalGD) -> FunctionalGD:
        learner.start.restore_units(*self._units_of_y())
        return learner

    def _units_of_y(self) -> tuple[Tensor, Tensor]:
        mean = self.examples.context.y.mean(dim=0)
        size = (self.examples.context.y - mean).square().mean().sqrt()
        return mean, size if size > 0 else size + 1
