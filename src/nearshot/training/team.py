"""Data-parallel training under `torchrun`, where a *team* of processes shares one run.

Each process takes an equal share of every batch, and the processes average their gradients.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import torch
from torch import Tensor, distributed

from nearshot.errors import InputError


class Team(NamedTuple):
    """This process's place among those that share a run. By default, the process works alone."""

    rank: int = 0
    """The number of this process, from 0."""
    size: int = 1
    """The number of processes."""

    @property
    def is_leader(self) -> bool:
        """Return whether this process has rank 0, and so is the one that writes and prints."""
        return self.rank == 0

    def check_ready(self, step: int, batch_size: int) -> None:
        """Raise `InputError` unless all processes are at `step` and can split `batch_size` evenly.

        Every process of the data-parallel run must call this, since they exchange their step
        numbers.
        """
        all_steps = [torch.tensor(0) for _ in range(self.size)]
        distributed.all_gather(all_steps, torch.tensor(step))
        if any(other_step != step for other_step in all_steps):
            raise InputError(
                "The processes found different checkpoints. Give them one shared folder."
            )
        if batch_size % self.size:
            raise InputError(
                f"A batch of {batch_size} cannot be shared evenly among {self.size} processes."
            )

    def take_share(self, batch: list[Tensor]) -> list[Tensor]:
        """Return this process's equal slice of a training `batch`, for data-parallel training.

        Each tensor is split along axis 1, which holds the prompts.
        """
        if self.size == 1:
            return batch
        return [tensor.chunk(self.size, dim=1)[self.rank] for tensor in batch]

    def average_in_place(self, tensors: Sequence[Tensor]) -> None:
        """Overwrite each tensor with its mean over all the processes, in a single exchange."""
        if self.size == 1:
            return
        flat = torch.cat([tensor.flatten() for tensor in tensors])
        distributed.all_reduce(flat)
        sums = flat.split([tensor.numel() for tensor in tensors])
        for tensor, total in zip(tensors, sums, strict=True):
            tensor.copy_(total.view_as(tensor) / self.size)


def current_team() -> Team:
    """Return this process's rank and the number of processes, which is 1 if it works alone."""
    if distributed.is_available() and distributed.is_initialized():
        return Team(distributed.get_rank(), distributed.get_world_size())
    return Team()


@contextmanager
def join_team() -> Iterator[Team]:
    """Join the other processes that `torchrun` started, for the `with` block, and yield the team.

    Without `torchrun`, yield a team of one. If there are GPUs, each process selects its own.
    """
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
