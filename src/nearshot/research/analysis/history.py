"""A saved run's algorithm: over training, over prompt length, and label by label."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from nearshot.core.episodes import Episode
from nearshot.errors import InputError
from nearshot.files.container import open_container
from nearshot.learners.learner import Learner
from nearshot.progress import progress
from nearshot.research.analysis.candidates import candidates_for, imitate
from nearshot.research.analysis.fitting import Answered
from nearshot.research.analysis.probes import Model, Probe, Sensitivity, as_model, prompts
from nearshot.research.learners import LEARNERS
from nearshot.research.tasks.catalogue import TASKS
from nearshot.training.plan import Plan
from nearshot.training.run import CHECKPOINT, Run
from nearshot.training.task import Task
from nearshot.wording import Option, listing, quote

_MOMENTS = 7


@dataclass(frozen=True)
class SavedRun:
    run: Run
    task: Task
    index: int
    """Which of its seeds."""

    @classmethod
    def open(cls, folder: Path, seed: int | None = None) -> "SavedRun":
        if not (folder / CHECKPOINT).exists():
            inner = sorted(path.parent for path in folder.glob(f"**/{CHECKPOINT}"))
            hint = (
                f"one of its runs: {listing(inner, 4)}" if inner else "a folder of `nearshot train`"
            )
            raise InputError(f"{folder} holds no {CHECKPOINT}. Name {hint}.")
        with open_container(folder / CHECKPOINT, "checkpoint") as saved:
            about = saved.header["description"]
            for what, catalogue in (("learner", LEARNERS), ("task", TASKS)):
                if about[what] not in catalogue:
                    option = Option("plugin", "FILE", "nearshot.workbench.register")
                    needs = f"{folder} needs the {what} {quote(about[what])}."
                    raise InputError(f"{needs} Register it with ", option, ".")
            kind, task = LEARNERS[about["learner"]], TASKS[about["task"]](**about["task_settings"])
            spec = kind.Spec(**about["learner_settings"])
            run = Run.start(lambda _: kind(spec, task.shape), Plan(**about["plan"]), {})
            run.restore(saved)
        if seed is not None and seed not in run.plan.seeds:
            raise InputError(f"{folder} has the seeds {listing(run.plan.seeds)}, not {seed}.")
        return cls(run, task, 0 if seed is None else run.plan.seeds.index(seed))

    def learner(self, step: int | None = None) -> Learner:
        learner = self.run.learner(self.index, step)
        learner.gives_logits = self.run.plan.loss != "square" and bool(self.run.parameters)
        return learner

    def model(self, step: int | None = None) -> Model:
        return as_model(self.learner(step))

    def over_training(self, names: list[str]) -> dict[str, Any]:
        """What some candidates miss, with resamples, when refitted at a few of the steps."""
        kept = list(self.run.snapshots)
        moments = np.unique(np.linspace(0, len(kept) - 1, _MOMENTS).round().astype(int))
        steps = [kept[moment] for moment in moments]
        fitting, fresh = self._prompts(24), self._prompts(96)
        missed: dict[str, list[Any]] = {name: [] for name in names}
        with progress("Going through training", len(steps)) as advance:
            for model in map(self.model, steps):
                probe = Probe.of_answers(model(fresh), fresh)
                for name, imitation in self._imitations(model, fitting, names).items():
                    missed[name].append(probe.missed_by(imitation))
                advance(1)
        return {"steps": steps, "missed": missed}

    def beside(self, names: list[str]) -> dict[str, Any]:
        """The model and some candidates: error against prompt length, and each label's weight."""
        model, n = self.model(), self.run.plan.n_context
        models = {"model": model} | self._imitations(model, self._prompts(96), names)
        untrained = {"untrained": self.model(0)} if self.run.parameters else {}
        parts, most = (0.1, 0.2, 0.3, 0.5, 0.75, 1, 1.5, 2), self.run.starts[0].longest_context
        lengths = sorted({int(min(max(1, round(n * part)), most)) for part in parts})
        episodes = [prompts(self.task.without_pool(), 256, length, 3) for length in lengths]
        probe = Sensitivity(self._prompts(24), self.task.classifies)
        return {
            "lengths": lengths,
            "trained_length": n,
            "errors": {
                name: torch.stack(
                    [(m(e) - e.query_y).square().mean(dim=(1, 2)) for e in episodes], 1
                )
                for name, m in (models | untrained).items()
            },
            "weights": {name: _label_weights(probe, m).numpy() for name, m in models.items()},
            "matrix": getattr(self.run.learner(self.index), "effective_weights", None),
        }

    def _prompts(self, count: int) -> Episode:
        return prompts(self.task.without_pool(), count, self.run.plan.n_context, 4)

    def _imitations(self, model: Model, episode: Episode, names: list[str]) -> dict[str, Model]:
        known = candidates_for(episode, self.task.classifies, self.task.pool_weights)
        chosen = [candidate for candidate in known if candidate.name in names]
        found = imitate(chosen, Answered(episode, model(episode)))
        return {name: found[name].model for name in names}


def _label_weights(probe: Sensitivity, model: Model) -> Tensor:
    """The answer's move for a unit move of each label: (prompt, query, example by nearness)."""
    move = probe.moved - probe.episode.context.y
    weights = (probe(model) * move[:, :, None]).sum(dim=-1) / move.square().sum(
        dim=-1, keepdim=True
    )
    by_nearness = torch.cdist(probe.episode.query_x, probe.episode.context.x).argsort(dim=-1)
    return weights.mT.gather(-1, by_nearness)
