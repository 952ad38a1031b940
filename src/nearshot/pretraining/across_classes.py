"""Pretraining across classes: a metric that ignores how rows vary within a class."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from nearshot.calibration.base import Calibration, CalibrationPrior
from nearshot.calibration.temperature import TemperatureScaling
from nearshot.core.specs import Shape
from nearshot.learners.functional_gd import FunctionalGD
from nearshot.learners.heads import HeadSpec
from nearshot.learners.newton import build_ridge_learner
from nearshot.model.copies import group_means
from nearshot.model.pretrained import Gain
from nearshot.model.recipes.recipe import Recipe
from nearshot.pretraining.pretrainer import Across
from nearshot.targets.classes import ClassCoder
from nearshot.training.real_data import ClassEpisodes
from nearshot.training.scoring import compute_outputs
from nearshot.training.task import Task, make_generator

_WAYS, _MOST_SHOTS = 5, 5


class ClassPretrainer(Across):
    unit = "classes"
    measure = "accuracy"
    starts = (0.1, 0.5, 3.0, 1e6)
    """How far the spread within classes is shrunk toward a sphere before it is whitened away."""

    def task(self, rows: Tensor) -> Task:
        return ClassEpisodes(self.examples.x[rows], self.numbered(rows), self._ways(rows))

    def plan(self, rows: Tensor) -> dict[str, Any]:
        ways, smallest = self._ways(rows), int(self.numbered(rows).bincount().min())
        shots = min(_MOST_SHOTS, smallest // 2)
        sizes = {"n_context": ways * shots, "shortest_context": ways, "n_query": ways * shots}
        return sizes | {"steps": 120, "batch": 8, "learning_rate": 0.03, "loss": "cross-entropy"}

    def build(self, rows: Tensor, start: float) -> FunctionalGD:
        layout, labels = self.examples.layout, self.numbered(rows)
        x = layout.select_distance_features(self.examples.x[rows])
        metric: Any = "learned" if layout.n_plain else "learned-cosine"
        heads = [HeadSpec(scale=0.5, span=(0, x.shape[1]), metric=metric)]
        weight = 0.1 / max(1, layout.n_encoders)
        heads += [HeadSpec(scale=0.75, weight=weight, span=span) for span in layout.openings]
        # One channel of zeros is the start for any number of classes.
        learner = build_ridge_learner(heads, 0.05, Shape(self.examples.x.shape[1], 1), start="zero")
        # With one layer, the step size is the temperature of the softmax.
        learner.step_sizes.data.fill_(_prior(_WAYS).temperature)
        assert learner.heads[0].metric is not None
        learner.heads[0].metric.whiten(x, x - group_means(x, labels)[labels], start)
        return learner

    def judge(self, learner: FunctionalGD, rows: Tensor) -> tuple[Gain, Calibration]:
        ways, count = self._ways(rows), 40 if self.examples.layout.n_plain else 150
        n_query = self.plan(rows)["n_query"]
        episode = self.task(rows).sample(count, ways, n_query, generator=make_generator(self.seed))
        output, truth = (
            compute_outputs(self.for_use(learner), episode),
            episode.query_y.argmax(dim=-1),
        )
        usual = self.default_outputs(episode, ClassCoder(np.arange(ways)))
        before, after = ((z.argmax(dim=-1) == truth).double().mean(dim=-1) for z in (usual, output))
        prior = _prior(ways)
        even = torch.ones(ways)
        scaling, _ = TemperatureScaling.fit(output.flatten(0, 1), truth.flatten(), even, prior)
        # Kept as a multiple of the prior's, since later tasks have other numbers of classes.
        relative = replace(scaling, temperature=scaling.temperature / prior.temperature)
        return self.gain(rows, f"{ways} at a time, one example each", before, after), relative

    def for_use(self, learner: FunctionalGD) -> FunctionalGD:
        learner.step_sizes.data.fill_(1)
        return learner

    def _ways(self, rows: Tensor) -> int:
        return min(_WAYS, len(self.units[rows].unique()))


def _prior(ways: int) -> CalibrationPrior:
    spec = Recipe.Spec()
    return spec.prior(spec.embedding_temperature, ways, frequency_sd=None)
