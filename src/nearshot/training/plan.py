"""How to train."""

import math
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from nearshot.core.specs import Settings
from nearshot.errors import InputError
from nearshot.training.task import Task

Loss = Literal["square", "cross-entropy", "squentropy"]


class Plan(Settings):
    steps: NonNegativeInt = 1000
    batch: PositiveInt = 64
    n_context: PositiveInt = 20
    shortest_context: PositiveInt | None = None
    """If given, each step's prompts have a length between this and `n_context`."""
    curriculum_steps: NonNegativeInt = 0
    """Over these first steps, prompts grow from `start_context` and `start_dim` to full size."""
    start_context: PositiveInt | None = None
    start_dim: PositiveInt | None = None
    n_query: PositiveInt = 1
    prompts: PositiveInt | None = None
    """The size of a fixed training set. Without it, every prompt is fresh."""
    loss: Loss = "square"
    optimizer: Literal["sgd", "adam"] = "adam"
    learning_rate: PositiveFloat = 0.01
    schedule: Literal["constant", "cosine"] = "constant"
    weight_decay: NonNegativeFloat = 0.0
    clip: PositiveFloat | None = None
    """The largest norm of one seed's gradient."""
    seeds: tuple[Annotated[int, Field(ge=0, lt=2**63)], ...] = Field(default=(0,), min_length=1)
    reports: int = Field(default=20, ge=1, le=1000)
    """How many times to measure the learner and keep its weights."""
    precision: Literal["float32", "float64"] = "float32"
    device: str = "cpu"

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.prompts and self.prompts < self.batch:
            raise ValueError(f"a batch of {self.batch} does not fit in {self.prompts} prompts")
        if self.shortest_context and (self.prompts or self.shortest_context > self.n_context):
            raise ValueError("shortest_context needs fresh prompts, and cannot exceed n_context")
        if bool(self.curriculum_steps) != bool(self.start_context or self.start_dim):
            raise ValueError("a curriculum needs curriculum_steps, and start_context or start_dim")
        if self.curriculum_steps and (self.prompts or (self.start_context or 0) > self.n_context):
            raise ValueError(
                "a curriculum needs fresh prompts, and start_context at most n_context"
            )
        return self

    def check_against(self, task: Task) -> None:
        if self.loss != "square" and task.shape.channels == 1:
            raise InputError(f"The {self.loss} loss needs a task with a channel for each class.")
        if (self.start_dim or 0) > task.shape.dim:
            raise InputError("start_dim cannot exceed the task's dim.")
        # Other tasks label their inputs before any are zeroed, which would hide what matters.
        if (
            self.start_dim
            and type(task).sample_stretched is Task.sample_stretched
            and type(task).retarget is Task.retarget
        ):
            raise InputError("This task has no curriculum over dimension. Leave start_dim out.")

    def grown(self, start: int | None, end: int, step: int) -> int:
        """A size at this step of the curriculum."""
        if start is None or step >= self.curriculum_steps:
            return end
        return start + (end - start) * step // self.curriculum_steps

    def rate_at(self, step: int) -> float:
        if self.schedule == "constant":
            return self.learning_rate
        warm_up = min(1, (step + 1) / (0.05 * self.steps))
        return self.learning_rate * warm_up * (1 + math.cos(math.pi * step / self.steps)) / 2

    @property
    def report_steps(self) -> list[int]:
        """Closer together at first, where most happens."""
        return sorted({round(self.steps * part**2) for part in np.linspace(0, 1, self.reports + 1)})
