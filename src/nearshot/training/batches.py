"""Each step's prompts, as a function of the seed and the step alone.

So a resumed run needs no generator state, and a seed sees the same prompts in any company.
"""

import torch
from torch import Tensor

from nearshot.training.plan import Plan
from nearshot.training.shifts import Shift, Shifted
from nearshot.training.task import Task, seeded

_NUMBERS_PER_BLOCK = 2**18
_FRESH, _FIXED, _ORDER, _LENGTH = range(4)


class Batches:
    def __init__(self, task: Task, plan: Plan) -> None:
        self._task, self._plan = task, plan
        self._block, self._prompts = -1, list[Tensor]()
        if plan.prompts:
            self._steps_per_block = plan.prompts // plan.batch
            self._prompts = self._sample(task, plan.prompts, plan.n_context, _FIXED)
        else:
            # Small prompts are drawn for several steps at once, or sampling would be mostly
            # overhead.
            numbers = plan.batch * (plan.n_context + plan.n_query) * sum(task.shape)
            varies = plan.shortest_context or plan.curriculum_steps
            self._steps_per_block = 1 if varies else max(1, _NUMBERS_PER_BLOCK // numbers)

    def __getitem__(self, step: int) -> list[Tensor]:
        """Context x and y, and query x and y, each with the seeds along its first axis."""
        block, place = divmod(step, self._steps_per_block)
        if block != self._block:
            self._start(block)
        rows = slice(place * self._plan.batch, (place + 1) * self._plan.batch)
        if not self._plan.prompts:
            return [tensor[:, rows] for tensor in self._prompts]
        seeds = torch.arange(len(self._plan.seeds))[:, None]
        return [tensor[seeds, self._order[:, rows]] for tensor in self._prompts]

    def _start(self, block: int) -> None:
        plan, self._block = self._plan, block
        if plan.prompts:
            generators = [seeded(seed, _ORDER, block) for seed in plan.seeds]
            self._order = torch.stack(
                [torch.randperm(plan.prompts, generator=g) for g in generators]
            )
            return
        length, task = plan.grown(plan.start_context, plan.n_context, block), self._task
        if (dim := plan.grown(plan.start_dim, task.shape.dim, block)) < task.shape.dim:
            task = Shifted(task, Shift(dim=dim))
        if plan.shortest_context:
            shortest = min(plan.shortest_context, length)
            length = int(torch.randint(shortest, length + 1, (), generator=seeded(_LENGTH, block)))
        self._prompts = self._sample(
            task, plan.batch * self._steps_per_block, length, _FRESH, block
        )

    def _sample(self, task: Task, count: int, length: int, *key: int) -> list[Tensor]:
        plan = self._plan
        episodes = [
            task.sample(count, length, plan.n_query, generator=seeded(seed, *key)).tensors
            for seed in plan.seeds
        ]
        dtype = getattr(torch, plan.precision)
        return [torch.stack(parts).to(plan.device, dtype) for parts in zip(*episodes, strict=True)]
