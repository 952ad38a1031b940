"""What the user chose, checked."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

import numpy as np
import torch

from nearshot.calibration.links import LINK_POWERS
from nearshot.data.codebook import Codebook
from nearshot.data.dates import parse_date_order
from nearshot.data.label_sets import DEFAULT_LABEL_SET_FORMAT, LabelSetFormat
from nearshot.encoders.embedder import Embedder, EncoderIdentity, VectorsByEncoder
from nearshot.errors import InputError
from nearshot.features.columns import Column
from nearshot.features.schema import ColumnOverrides
from nearshot.model.recipes.recipe import Recipe
from nearshot.targets.coder import LINK_OPTION, ClassWeight, Coder, CodingOptions
from nearshot.targets.kind import TargetKind
from nearshot.targets.notation import Array
from nearshot.wording import Option, format_list


@dataclass(frozen=True)
class Options:
    kind: TargetKind
    recipe: Recipe
    encoder: tuple[str, ...] = ("auto",)
    class_names: bool = True
    keep: tuple[str, ...] = ()
    device: str = "cpu"
    seed: int = 0
    cache: bool = True
    columns: Mapping[str, str] = field(default_factory=dict)
    dates: str | None = None
    settled: Mapping[str, Column] | None = None
    """The columns of a larger set of examples, of which these are some."""
    only_settled: bool = False
    classes: Codebook = field(default_factory=dict)
    class_weight: ClassWeight = None
    form: LabelSetFormat = DEFAULT_LABEL_SET_FORMAT
    link: str = "auto"

    def __post_init__(self) -> None:
        check_device(self.device)
        parse_date_order(self.dates)
        check_class_weight(self.class_weight)
        if self.class_weight == "balanced" and self.recipe.certifies:
            problem = (
                " cannot go with the nearest learner, whose confidence is the same in all rows."
            )
            raise InputError(Option("balanced", "", "class_weight='balanced'"), problem)
        if self.classes and not self.kind.supports("classes"):
            raise InputError(Option("classes"), f" cannot go with {self.kind.task}.")
        if self.class_weight and not self.kind.supports("balanced"):
            raise InputError(Option("balanced"), f" cannot go with {self.kind.task}.")
        if self.link not in (links := ["auto", *LINK_POWERS]):
            raise InputError(
                LINK_OPTION, f" must be one of {format_list(links)}, not {self.link!r}."
            )
        if self.link != "auto" and not self.kind.supports("link"):
            raise InputError(LINK_OPTION, f" cannot go with {self.kind.task}.")

    @property
    def coding(self) -> CodingOptions:
        return CodingOptions(tuple(self.classes), self.link)

    @property
    def overrides(self) -> ColumnOverrides:
        return ColumnOverrides(self.keep, self.columns, self.settled, self.only_settled)

    def settle(
        self, columns: tuple[Column, ...] | None, encoders: Sequence[EncoderIdentity]
    ) -> "Options":
        """For some of the examples, which are to be read as all of them are."""
        names = tuple(identity.name for identity in encoders) or self.encoder
        return replace(self, encoder=names, settled={one.name: one for one in columns or ()})

    def for_some_of(self, whole: Coder) -> "Options":
        """For some of the examples, whose target is to be coded as all of them show."""
        order, link = whole.options_for_subset(self.coding)
        return replace(self, link=link, classes={one: self.classes.get(one, "") for one in order})

    def with_classes(self, y: Array) -> Array:
        """These values of the target, and each class that the user named or gave a column."""
        named = [*self.classes, *self.form.columns]
        return self.kind.notation.concatenate(y, np.array(named, dtype=object) if named else None)

    def phrases(self, target: Coder) -> list[str]:
        """The classes in words, if those are to be read."""
        return (
            target.class_phrases(self.classes)
            if self.class_names and self.recipe.reads_names
            else []
        )

    def choices(self, target: Coder) -> tuple[str, ...]:
        """The same as briefly as can be, for a model that is asked to choose among them."""
        return (
            tuple(target.class_phrases({}) or phrases) if (phrases := self.phrases(target)) else ()
        )

    def embedder(self, known: VectorsByEncoder | None = None) -> Embedder:
        return Embedder(self.device, known, cache=self.cache)


def kinds_from(columns: Any) -> dict[str, str]:
    if not isinstance(columns, Mapping | None):
        raise InputError(f"columns must be like {{'zip': 'category'}}, not {columns!r}.")
    return {str(name): kind for name, kind in (columns or {}).items()}


def seed_from(random_state: Any) -> int:
    if isinstance(random_state, int | np.integer):
        return int(random_state) % 2**32
    if random_state is None or isinstance(random_state, np.random.RandomState):
        return int((random_state or np.random).randint(2**31))
    raise InputError(f"random_state must be a whole number, not {random_state!r}.")


def check_class_weight(given: Any) -> None:
    weights = list(given.values()) if isinstance(given, Mapping) else None
    are_weights = weights and all(isinstance(w, Real) and 0 <= float(w) < np.inf for w in weights)
    if not (given is None or are_weights or (isinstance(given, str) and given == "balanced")):
        raise InputError(
            f"class_weight must be 'balanced', or a dict of a weight for each class, not {given!r}."
        )


def check_device(device: str) -> None:
    try:
        torch.zeros(1, dtype=torch.float64, device=device).item()
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        reason = str(error).partition("\n")[0][:100]
        raise InputError(f"The device {device!r} cannot be used ({reason}). Use 'cpu'.") from error
