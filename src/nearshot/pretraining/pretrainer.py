"""What pretraining across groups and across classes share: choose, judge, then train on all."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from nearshot.calibration.base import Calibration
from nearshot.core.episodes import Episode
from nearshot.learners.functional_gd import FunctionalGD
from nearshot.learners.learner import Learner
from nearshot.model.examples import Examples
from nearshot.model.pretrained import Gain
from nearshot.model.recipes.default import Default
from nearshot.notices import collected
from nearshot.progress import progress_bar
from nearshot.targets.coder import Coder
from nearshot.training.loop import Measure, train
from nearshot.training.plan import Plan
from nearshot.training.run import Run
from nearshot.training.scoring import evaluate_loss
from nearshot.training.task import Task, make_generator


class Stop(NamedTuple):
    start: float
    steps: int


@dataclass(frozen=True)
class Across:
    examples: Examples
    units: Tensor
    """Each example's group or class."""
    seed: int
    device: str

    unit: ClassVar[Literal["groups", "classes"]]
    fewest_rows: ClassVar[int] = 4
    measure: ClassVar[Literal["accuracy", "squared error"]]
    starts: ClassVar[tuple[float, ...]]
    """The values of the one setting that `build` takes."""

    def task(self, rows: Tensor) -> Task:
        raise NotImplementedError

    def plan(self, rows: Tensor) -> dict[str, Any]:
        raise NotImplementedError

    def build(self, rows: Tensor, start: float) -> FunctionalGD:
        raise NotImplementedError

    def judge(self, learner: FunctionalGD, rows: Tensor) -> tuple[Gain, Calibration]:
        raise NotImplementedError

    def for_use(self, learner: FunctionalGD) -> FunctionalGD:
        raise NotImplementedError

    def select(self, training: Tensor, validation: Tensor) -> tuple[Stop, FunctionalGD]:
        """The start and number of steps that do best on validation rows, and that learner."""
        plan, task = self.plan(validation), self.task(validation)
        lengths = (plan["shortest_context"], (plan["shortest_context"] + plan["n_context"]) // 2)
        queries = plan["n_query"]
        episodes = [
            task.sample(96, n, queries, generator=make_generator(self.seed, n)) for n in lengths
        ]

        def measure(learner: Learner) -> dict[str, float]:
            return {
                "validation": sum(
                    evaluate_loss(learner, episode, plan["loss"]) for episode in episodes
                )
            }

        runs = {start: self._train(training, start, None, measure) for start in self.starts}
        start = min(runs, key=lambda start: min(runs[start].metric_curves("validation")[0]))
        steps = runs[start].best_step("validation")
        return Stop(start, steps), _as_descent(runs[start].learner(0, steps))

    def finish(self, stop: Stop, rows: Tensor) -> FunctionalGD:
        return self.for_use(_as_descent(self._train(rows, *stop, None).learner()))

    def _train(self, rows: Tensor, start: float, steps: int | None, measure: Measure | None) -> Run:
        plan = self.plan(rows) | {"seeds": (self.seed,), "precision": "float64", "clip": 1}
        plan |= {"reports": 8} if steps is None else {"steps": steps}
        checked = Plan.model_validate(plan | {"device": self.device})
        return train(lambda _: self.build(rows, start), self.task(rows), checked, measure=measure)

    def default_outputs(self, episode: Episode, target: Coder) -> Tensor:
        """What the default recipe answers, tuned on each episode's own examples."""
        recipe, layout, found = Default(), self.examples.layout, []
        with (
            progress_bar("Scoring the default learner", len(episode.query_x)) as advance,
            collected(),
        ):
            for x, y, queries, _ in zip(*episode.tensors, strict=True):
                examples = Examples.arrange(x, target.from_codes(y), target, layout, self.seed)
                solution = recipe.condition(recipe.tune(examples), examples, x.new_zeros(len(x)))
                found.append(solution.learner.predict(solution.state, queries))
                advance(1)
        return torch.stack(found)

    def gain(self, rows: Tensor, episode: str, before: Tensor, after: Tensor) -> Gain:
        """From each episode's score under the default learner and under the pretrained one."""
        return Gain(
            unit=self.unit,
            held_out=len(self.units[rows].unique()),
            episode=episode,
            measure=self.measure,
            before=before.mean().item(),
            after=after.mean().item(),
            error=2 * (after - before).std().item() / len(after) ** 0.5,
        )

    def numbered(self, rows: Tensor) -> Tensor:
        """The rows' units, numbered by first appearance, so that their names do not matter."""
        _, first, index = np.unique(self.units[rows], return_index=True, return_inverse=True)
        return torch.tensor(first.argsort().argsort()[index])


def _as_descent(learner: Learner) -> FunctionalGD:
    assert isinstance(learner, FunctionalGD)
    return learner.cpu()
