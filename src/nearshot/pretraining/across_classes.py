"""Pretraining across classes: a metric that ignores how rows vary within a class."""

from typing import Any

import torch
from torch import Tensor

from nearshot.core.calibration import ConformalIntervals, TemperatureScaling, default_temperature
from nearshot.core.specs import Shape
from nearshot.learners.functional_gd import FunctionalGD
from nearshot.learners.heads import HeadSpec
from nearshot.learners.newton import newton_learner
from nearshot.model.pretrained import Gain
from nearshot.pretraining.across import Across
from nearshot.tasks.real_data import ClassEpisodes
from nearshot.tasks.task import Task, seeded
from nearshot.training.scoring import outputs

_WAYS, _MOST_SHOTS = 5, 5


class AcrossClasses(Across):
    unit = "classes"
    starts = (0.1, 0.5, 3.0, 1e6)
    """How far the spread within classes is shrunk toward a sphere before it is whitened away."""

    def task(self, rows: Tensor) -> Task:
        return ClassEpisodes(self.examples.x[rows], self.numbered(rows), self._ways(rows))

    def plan(self, rows: Tensor) -> dict[str, Any]:
        ways, smallest = self._ways(rows), int(self.numbered(rows).bincount().min())
        shots = min(_MOST_SHOTS, smallest // 2)
        sizes = {
            "n_context": ways * shots,
            "shortest_context": ways,
            "n_query": ways * shots,
            "batch": 8,
        }
        return sizes | {"steps": 120, "learning_rate": 0.03, "loss": "cross-entropy"}

    def build(self, rows: Tensor, start: float) -> FunctionalGD:
        layout, labels = self.layout, self.numbered(rows)
        x = layout.without_openings(self.examples.x[rows])
        metric: Any = "learned" if layout.n_plain else "learned-cosine"
        heads = [HeadSpec(scale=0.5, span=(0, x.shape[1]), metric=metric)]
        heads += [HeadSpec(scale=0.75, weight=0.1, span=span) for span in layout.openings]
        # One channel of zeros is the start for any number of classes.
        learner = newton_learner(heads, 0.05, Shape(self.examples.x.shape[1], 1), start="zero")
        # With one layer, the step size is the temperature of the softmax.
        learner.step_sizes.data.fill_(default_temperature(_WAYS, embeddings=True))

        sizes = labels.bincount()[:, None]
        within = x - (x.new_zeros(len(sizes), x.shape[1]).index_add(0, labels, x) / sizes)[labels]
        spreads, axes = torch.linalg.eigh(within.mT @ within / len(x))
        basis = (axes / (spreads.clamp_min(0) + start * spreads.mean() + 1e-12).sqrt()) @ axes.mT
        size = ((x - x.mean(dim=0)) @ basis).square().sum(dim=-1).mean().sqrt()
        whitening = learner.heads[0].metric
        assert whitening is not None
        whitening.centre, whitening.basis = x.mean(dim=0), basis / size
        return learner

    def judge(
        self, learner: FunctionalGD, rows: Tensor
    ) -> tuple[Gain, TemperatureScaling | ConformalIntervals]:
        ways, count = self._ways(rows), 40 if self.layout.n_plain else 150
        episode = self.task(rows).sample(
            count, ways, self.plan(rows)["n_query"], generator=seeded(self.seed)
        )
        output, truth = outputs(self.for_use(learner), episode), episode.query_y.argmax(dim=-1)
        before, after = (
            (found.argmax(dim=-1) == truth).double().mean(dim=-1)
            for found in (self.default_outputs(episode, ways), output)
        )
        default = default_temperature(ways, embeddings=True)
        logits, _ = TemperatureScaling.fit(output.flatten(0, 1), truth.flatten(), None, default)
        # Kept as a multiple of the default, since later tasks have other numbers of classes.
        relative = TemperatureScaling(
            logits.temperature / default, torch.zeros(()), torch.zeros(())
        )
        return self.gain(rows, f"{ways} at a time, one example each", before, after), relative

    def for_use(self, learner: FunctionalGD) -> FunctionalGD:
        learner.step_sizes.data.fill_(1)
        return learner

    def _ways(self, rows: Tensor) -> int:
        return min(_WAYS, len(self.units[rows].unique()))
