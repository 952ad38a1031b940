"""Settings that are checked once, then read from flags, run files and saved files alike."""

from collections.abc import Mapping
from typing import NamedTuple

from pydantic import BaseModel, ConfigDict


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


class Shape(NamedTuple):
    """The sizes that a task fixes for a learner."""

    dim: int
    channels: int


def name_of(thing: object, catalogue: Mapping[str, type]) -> str:
    """Its class's name in the catalogue or, failing that, in Python."""
    return next(
        (name for name, kind in catalogue.items() if type(thing) is kind), type(thing).__name__
    )
