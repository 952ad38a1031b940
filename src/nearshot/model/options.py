"""What the user chose, checked."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from nearshot.data.targets.target import Target
from nearshot.encoders.embedder import Embedder
from nearshot.encoders.encoder import Vector
from nearshot.errors import InputError
from nearshot.model.recipes.recipe import Recipe


@dataclass(frozen=True)
class Options:
    kind: type[Target]
    recipe: Recipe
    encoder: str = "auto"
    class_names: bool = True
    keep: tuple[str, ...] = ()
    device: str = "cpu"
    seed: int = 0
    cache: bool = True

    def __post_init__(self) -> None:
        check_device(self.device)

    def embedder(self, known: dict[str, Vector] | None = None) -> Embedder:
        return Embedder(self.device, known, cache=self.cache)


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
