"""The processes that share one run under torchrun. Each takes a part of every batch."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import torch
from torch import Tensor, distributed

from nearshot.errors import InputError


class Team(NamedTuple):
    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        """Only the leader writes and prints."""
        return self.rank == 0

    def agree_on(self, step: int, batch: int) -> None:
        steps = [torch.tensor(0) for _ in range(self.size)]
        distributed.all_gather(steps, torch.tensor(step))
        if any(other != step for other in steps):
            raise InputError(
                "The processes found different checkpoints. Give them one shared folder."
            )
        if batch % self.size:
            raise InputError(
                f"A batch of {batch} cannot be shared evenly among {self.size} processes."
            )

    def share(self, batch: list[Tensor]) -> list[Tensor]:
        return (
            batch if self.size == 1 else [part.chunk(self.size, dim=1)[self.rank] for part in batch]
        )

    def average(self, tensors: Sequence[Tensor]) -> None:
        """In place, in one exchange."""
        if self.size > 1:
            flat = torch.cat([tensor.flatten() for tensor in tensors])
            distributed.all_reduce(flat)
            for tensor, part in zip(tensors, flat.split([t.numel() for t in tensors]), strict=True):
                tensor.copy_(part.view_as(tensor) / self.size)


def current_team() -> Team:
    if distributed.is_available() and distributed.is_initialized():
        return Team(distributed.get_rank(), distributed.get_world_size())
    return Team()


@contextmanager
def joined_team() -> Iterator[Team]:
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield Team()
        return
    if torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)))
    distributed.init_process_group("gloo")
    try:
        yield current_team()
    finally:
        distributed.destroy_process_group()
