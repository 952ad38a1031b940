"""What the user chose, checked."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch

from nearshot.data.targets.classes import Task
from nearshot.errors import InputError
from nearshot.model.pretrained import PretrainedLearner, load_learner


@dataclass(frozen=True)
class Options:
    task: Task
    learner: str | PretrainedLearner = "auto"
    encoder: str = "auto"
    class_names: bool = True
    keep: tuple[str, ...] = ()
    device: str = "cpu"
    seed: int = 0

    def __post_init__(self) -> None:
        check_device(self.device)

    @property
    def pretrained(self) -> PretrainedLearner | None:
        return self.learner if isinstance(self.learner, PretrainedLearner) else None


def find_learner(learner: Any) -> str | PretrainedLearner:
    if isinstance(learner, PretrainedLearner) or learner in ("auto", "nearest"):
        return learner
    if isinstance(learner, str | PathLike) and Path(learner).is_file():
        return load_learner(Path(learner))
    raise InputError(
        f"The learner must be 'auto', 'nearest', or a pretrained one's file, not {learner!r}."
    )


def seed_from(random_state: Any) -> int:
    if isinstance(random_state, int | np.integer):
        return int(random_state) % 2**32
    if random_state is None or isinstance(random_state, np.random.RandomState):
        return int((random_state or np.random).randint(2**31))
    raise InputError(f"random_state must be a whole number, not {random_state!r}.")


def check_device(device: str) -> None:
    try:
        torch.zeros(1, dtype=torch.float64, device=device).item()
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        reason = str(error).partition("\n")[0][:100]
        raise InputError(f"The device {device!r} cannot be used ({reason}). Use 'cpu'.") from error
