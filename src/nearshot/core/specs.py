"""Settings that are checked once, then read from flags, run files and saved files alike."""

from typing import NamedTuple

from pydantic import BaseModel, ConfigDict


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


class Shape(NamedTuple):
    """The sizes that a task fixes for a learner."""

    dim: int
    channels: int
