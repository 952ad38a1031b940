"""A training run's state: every seed's weights, its history, and its files."""

import copy
import json
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from nearshot.core.specs import name_of
from nearshot.errors import InputError
from nearshot.files.atomic import write_whole
from nearshot.files.container import Contents, open_container, prefixed, write_container
from nearshot.learners.catalogue import LEARNERS
from nearshot.learners.learner import Learner
from nearshot.training.plan import Plan

CHECKPOINT, METRICS = "checkpoint.nearshot", "metrics.jsonl"
Weights = dict[str, Tensor]
"""Each trained parameter and running statistic, with the seeds along its first axis."""


@dataclass
class Run:
    plan: Plan
    description: dict[str, Any]
    """What is being trained on what. A checkpoint resumes only a run with the same."""
    starts: list[Learner]
    weights: Weights
    step: int = 0
    history: list[dict[str, float]] = field(default_factory=list)
    """One row for each report and seed."""
    snapshots: dict[int, Weights] = field(default_factory=dict)
    loss_sums: Tensor = field(default_factory=lambda: torch.zeros(()))
    """Each seed's training loss, summed since the last report."""
    optimizer_state: dict[int, dict[str, Tensor]] = field(default_factory=dict)

    @classmethod
    def start(cls, build: Callable[[int], Learner], plan: Plan, about: dict[str, Any]) -> "Run":
        starts = []
        for seed in plan.seeds:
            with torch.random.fork_rng(devices=[]):
                torch.manual_seed(seed)
                starts.append(build(seed).to(plan.device, getattr(torch, plan.precision)))
        trained = [name for name, value in starts[0].named_parameters() if value.requires_grad]
        each = {name: [start.get_parameter(name).detach() for start in starts] for name in trained}
        weights = {name: torch.stack(values).requires_grad_() for name, values in each.items()}
        for name in _running_statistics(starts[0]):
            weights[name] = torch.stack([start.get_buffer(name) for start in starts])
        description = about | {
            "plan": plan.model_dump(mode="json", exclude={"device"}),
            "learner": name_of(starts[0], LEARNERS),
            "learner_settings": starts[0].spec.model_dump(mode="json"),
        }
        return cls(plan, description, starts, weights)

    def learner(self, index: int = 0, step: int | None = None) -> Learner:
        """The learner of the seed at `index`, as it is now or was at a reported step."""
        weights = self.weights if step is None else self.snapshots[step]
        learner = copy.deepcopy(self.starts[index])
        learner.load_state_dict(
            {name: value[index] for name, value in weights.items()}, strict=False
        )
        return learner.requires_grad_(False).eval()

    @property
    def parameters(self) -> list[Tensor]:
        return [value for value in self.weights.values() if value.requires_grad]

    @property
    def learners(self) -> list[Learner]:
        return [self.learner(index) for index in range(len(self.starts))]

    @property
    def untrained(self) -> list[Learner]:
        return [self.learner(index, 0) for index in range(len(self.starts))]

    def curve(self, metric: str) -> list[list[float]]:
        """For each seed, the metric at each reported step."""
        count = len(self.starts)
        return [[row[metric] for row in self.history[index::count]] for index in range(count)]

    def best(self, metric: str, index: int = 0) -> Learner:
        """The learner at the report where a validation metric was lowest."""
        return self.learner(index, self.best_step(metric, index))

    def best_step(self, metric: str, index: int = 0) -> int:
        return min(zip(self.curve(metric)[index], self.snapshots, strict=True))[1]

    def save(self, folder: Path) -> None:
        tensors = prefixed("weights", self.weights) | {"loss_sums": self.loss_sums}
        for step, weights in self.snapshots.items():
            tensors |= prefixed(f"snapshots/{step}", weights)
        for index, state in self.optimizer_state.items():
            tensors |= prefixed(f"optimizer/{index}", state)
        header = {"kind": "checkpoint", "description": self.description, "step": self.step}
        header |= {"history": self.history, "snapshots": list(self.snapshots)}
        write_container(folder / CHECKPOINT, Contents(header, tensors))
        self.write_metrics(folder)

    def write_metrics(self, folder: Path) -> None:
        lines = (json.dumps(row, sort_keys=True) + "\n" for row in self.history)
        write_whole(folder / METRICS, "".join(lines))

    def resume(self, folder: Path) -> None:
        with open_container(folder / CHECKPOINT, "checkpoint") as saved:
            if not _agrees(saved.header["description"], self.description):
                raise InputError(
                    f"{folder} holds a run with other settings. Choose another folder."
                )
            self.restore(saved)

    def restore(self, saved: Contents) -> None:
        self.step, self.history = int(saved.header["step"]), saved.header["history"]
        self.loss_sums = saved.tensors["loss_sums"].to(self.plan.device)
        for name, value in saved.under("weights").items():
            self.weights[name].data.copy_(value)
        self.snapshots = {
            step: saved.under(f"snapshots/{step}") for step in saved.header["snapshots"]
        }
        states = {index: saved.under(f"optimizer/{index}") for index in range(len(self.weights))}
        self.optimizer_state = {index: state for index, state in states.items() if state}


def _running_statistics(learner: Learner) -> list[str]:
    """Buffers that a forward pass may change, as batch normalisation's do. Our own never change."""
    saved = learner.state_dict()
    return [
        name
        for prefix, part in learner.named_modules()
        if not type(part).__module__.startswith("nearshot.")
        for name, _ in part.named_buffers(prefix, recurse=False)
        if name in saved
    ]


def _agrees(saved: Any, wanted: Any) -> bool:
    """Settings that were added since the run was saved are no disagreement."""
    if isinstance(saved, dict) and isinstance(wanted, dict):
        return all(key in wanted and _agrees(value, wanted[key]) for key, value in saved.items())
    if isinstance(saved, list) and isinstance(wanted, list):
        return len(saved) == len(wanted) and all(map(_agrees, saved, wanted))
    return bool(saved == wanted)
