"""Settings that are checked once, then read from flags, run files and saved files alike."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NamedTuple

from pydantic import BaseModel, ConfigDict, model_serializer, model_validator


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @model_validator(mode="wrap")
    @classmethod
    def _keep_truths_apart(cls, given: Any, validate: Callable[[Any], Any]) -> Any:
        """pydantic would take true for 1. Its strict mode would also refuse a list for a tuple."""
        checked = validate(given)
        for name, value in given.items() if isinstance(given, dict) else ():
            if _truths(value) > _truths(getattr(checked, name, value)):
                raise ValueError(f"{name} takes a number, not true or false")
        return checked


class SavedSettings(Settings):
    """Settings that key a cache or are saved, and have gained fields since they first were."""

    sparse_fields: ClassVar[tuple[str, ...]] = ()
    """Written only when they are not the default, so that other keys and files stay the same."""

    @model_serializer(mode="wrap")
    def _omit_defaults(self, serialize: Callable[[Any], dict[str, Any]]) -> dict[str, Any]:
        written, fields = serialize(self), type(self).model_fields
        for name in self.sparse_fields:
            if getattr(self, name) == fields[name].default:
                written.pop(name, None)
        return written


def _truths(value: Any) -> int:
    return sum(map(_truths, value)) if isinstance(value, list | tuple) else isinstance(value, bool)


class Shape(NamedTuple):
    """The sizes that a task fixes for a learner."""

    dim: int
    channels: int


def name_of(thing: object, catalogue: Mapping[str, type]) -> str:
    """Its class's name in the catalogue or, failing that, in Python."""
    return next(
        (name for name, kind in catalogue.items() if type(thing) is kind), type(thing).__name__
    )
