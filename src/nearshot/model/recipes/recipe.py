"""What every recipe is: tune the settings once, then condition on any examples with them."""

import math
from typing import Any, ClassVar, NamedTuple

from numpy.typing import NDArray
from torch import Tensor

from nearshot.calibration.base import Calibration, CalibrationPrior
from nearshot.core.specs import Settings
from nearshot.data.table import Table
from nearshot.encoders.embedder import Embedder
from nearshot.errors import InputError
from nearshot.features.featurizer import Featurizer
from nearshot.features.layout import Layout
from nearshot.features.schema import ColumnOverrides
from nearshot.learners.learner import AdditiveLearner
from nearshot.model.examples import Examples
from nearshot.model.familiarity import FamiliaritySpec
from nearshot.model.pretrained import PretrainedLearner
from nearshot.model.recipes.names import Trust
from nearshot.targets.coder import Coder, CodingOptions
from nearshot.targets.kind import TargetKind


class MemberWeight(NamedTuple):
    share: float = 1.0
    """A member's part of its ensemble, before any held-out error is seen."""
    optimism: float = 1.0
    """Its held-out errors are so many times too small at the examples that it was tuned on."""


class Tuning(NamedTuple):
    """What was found by a search, and is kept when the examples change."""

    learner: Any
    """Only its heads and weight decay count. Its prior mean and anchors follow the examples."""
    n_examples: int
    trust: Trust = Trust()
    standings: tuple[MemberWeight, ...] = ()
    """Of an ensemble's members, unless all have the usual one."""


class Solution(NamedTuple):
    learner: AdditiveLearner
    state: Any
    calibration: Calibration
    work: tuple[Any, ...] = ()
    """What would spare time if examples were added. It may be dropped at any point."""
    held_out: Tensor | None = None
    """The output at each of the first examples without it, where that is as good as a new row's."""


class Recipe:
    """A subclass declares every tuned constant in a nested `Spec`. An ablation is another spec."""

    class Spec(Settings, validate_default=True):
        embedding_temperature: tuple[float, float] = (4, 4)
        """(a, b) in a + b ln K: a vote shared among more rivals takes more to sharpen."""
        column_temperature: tuple[float, float] = (2, 1.5)
        calibration: CalibrationPrior = CalibrationPrior()
        familiarity: FamiliaritySpec = FamiliaritySpec()

        def prior(
            self, line: tuple[float, float], channels: int, factor: float = 1, **changes: Any
        ) -> CalibrationPrior:
            changes["temperature"] = factor * (line[0] + line[1] * math.log(channels))
            return self.calibration.model_copy(update=changes)

    name: ClassVar[str]
    reads_names: ClassVar[bool] = False
    certifies: ClassVar[bool] = False

    def __init__(self, pretrained: PretrainedLearner | None = None, **settings: Any) -> None:
        self.spec: Any = self.Spec(**settings)
        self.pretrained = pretrained

    def build_coder(
        self,
        kind: TargetKind,
        y: NDArray[Any],
        name: str,
        coding: CodingOptions,
        known: Coder | None = None,
    ) -> Coder:
        return known.with_values_added(y) if known else kind.coder.from_values(y, name, coding)

    def choose_link(self, examples: Examples) -> Coder:
        """Their target, with the link that suits them best."""
        return examples.coder

    def featurize(
        self, table: Table, encoder: tuple[str, ...], overrides: ColumnOverrides, embedder: Embedder
    ) -> tuple[Table, Featurizer, Tensor]:
        """The table in the form that the model is to keep, its featurizer, and its features."""
        return table, *Featurizer.fit(table, encoder, overrides, embedder)

    def suited_to(self, x: Tensor) -> "Recipe":
        """This recipe, or one that stands in for it on such features."""
        return self

    def view(self, x: Tensor, layout: Layout) -> Tensor:
        """The features that the learner attends over."""
        return x

    def self_trains(self, examples: Examples) -> bool:
        """Whether unlabelled rows would be used."""
        return False

    def tune(self, examples: Examples) -> Tuning:
        raise NotImplementedError

    def condition(
        self, tuning: Tuning, examples: Examples, distances: Tensor, earlier: Solution | None = None
    ) -> Solution:
        """The examples that have held-out `distances` calibrate it. No argument is changed.

        `earlier` is the solution for the first examples alone, if the rest have just been added.
        """
        raise NotImplementedError

    def certify(self, learner: Any, examples: Examples, x: Tensor) -> Tensor:
        raise InputError("Only learner='nearest' has a certificate.")
