"""The interface of every recipe: tune the settings once, then condition on any examples with them.

Tuning is the slow search, and gives a `Tuning`. Conditioning solves for the learner's state and
calibrates it, and gives a `Solution`. Adding examples to a model repeats only the second step.
"""

import math
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor

from nearshot.calibration.base import Calibration, CalibrationPrior
from nearshot.core.specs import Settings
from nearshot.data.table import Table
from nearshot.encoders.embedder import Embedder
from nearshot.errors import InputError
from nearshot.features.featurizer import Featurizer
from nearshot.features.layout import Layout
from nearshot.features.schema import ColumnOverrides
from nearshot.learners.learner import AdditiveLearner, State
from nearshot.learners.newton import IncrementalFactor
from nearshot.model.examples import Examples
from nearshot.model.familiarity import FamiliaritySpec
from nearshot.model.fixed_columns import FixedColumns
from nearshot.model.pretrained import PretrainedLearner
from nearshot.model.recipes.class_names import Trust
from nearshot.targets.coder import Coder, CodingOptions
from nearshot.targets.kind import TargetKind
from nearshot.targets.notation import Array


class MemberWeight(NamedTuple):
    """What tuning knows about how much one member of an ensemble should count. It is saved."""

    share: float = 1.0
    """The member's relative weight in the ensemble, before any held-out error is seen."""
    optimism: float = 1.0
    """The factor by which its held-out errors are too small on the examples it was tuned on."""


class Tuning(NamedTuple):
    """What a recipe's search found, which a model keeps when its examples change."""

    learner: AdditiveLearner
    """The learner with the tuned settings, such as its heads and its weight decay.

    Its prior mean and anchors are ignored where the recipe derives them from the examples.
    """
    n_examples: int
    """How many examples the search saw."""
    trust: Trust = Trust()
    """How far the learner relies on the names of the classes, and on another model's guesses."""
    member_weights: tuple[MemberWeight, ...] = ()
    """The weight of each member of an ensemble. If this is empty, all have the default weight."""


class Solution(NamedTuple):
    """A learner that is conditioned on some examples and calibrated, and so can predict."""

    learner: AdditiveLearner
    state: State
    """The learner's state for those examples, which its `predict` takes."""
    calibration: Calibration
    factors: tuple[IncrementalFactor, ...] = ()
    """Each member's factorised system, which speeds up adding examples. It may be dropped."""
    held_out_outputs: Tensor | None = None
    """The leave-one-out outputs of the first examples: (example, channel).

    It is None if such outputs would look better than the outputs for new rows.
    """


class Recipe:
    """The base class for strategies that turn examples into a calibrated learner.

    A subclass implements `tune` and `condition`, and declares every constant that they use in a
    nested `Spec`. Keyword `settings` replace the spec's defaults, so an ablation is just another
    spec. `pretrained` is for the recipes that start from a pretrained learner. The constructor only
    validates the settings and stores both, as `spec` and `pretrained`.
    """

    class Spec(Settings, validate_default=True):
        """The constants that all recipes have. Saved models hold them under these names."""

        embedding_temperature: tuple[float, float] = (4, 4)
        """(a, b): with embeddings and K classes, the prior's temperature is a + b ln K.

        It grows with K, since a vote that is shared among more rivals takes more to sharpen.
        """
        column_temperature: tuple[float, float] = (2, 1.5)
        """(a, b) in the same formula, for a table of plain columns."""
        calibration: CalibrationPrior = CalibrationPrior()
        """The calibration's prior, apart from the fields that `make_calibration_prior` replaces."""
        familiarity: FamiliaritySpec = FamiliaritySpec()

        def make_calibration_prior(
            self,
            temperature_line: tuple[float, float],
            n_channels: int,
            factor: float = 1,
            **changes: object,
        ) -> CalibrationPrior:
            """Return the prior for calibration, centred on a temperature that suits K classes.

            The temperature, which multiplies outputs to give logits, is `factor` · (a + b ln K).
            (a, b) is `temperature_line`, and K is `n_channels`. `changes` replace other fields of
            the prior.
            """
            intercept, slope = temperature_line
            temperature = factor * (intercept + slope * math.log(n_channels))
            return self.calibration.model_copy(update=changes | {"temperature": temperature})

    spec: Spec
    name: ClassVar[str]
    """The recipe's name in saved files, and in the `learner` option if a user can choose it."""
    reads_class_names: ClassVar[bool] = False
    """Whether the recipe uses the classes' names and descriptions as hints about text."""
    reads_guesses: ClassVar[bool] = False
    """Whether the recipe implements `tune_guesses`."""
    can_certify: ClassVar[bool] = False
    """Whether the recipe implements `certify`."""

    def __init__(self, pretrained: PretrainedLearner | None = None, **settings: object) -> None:
        self.spec = self.Spec.model_validate(settings)
        self.pretrained = pretrained

    @property
    def choice(self) -> object:
        """Return the value of the `learner` option that asks for this recipe."""
        return self.pretrained or self.name

    @property
    def rare_class(self) -> str | None:
        """Return a class that rows are presumed not to have, as in a search: by default, none."""
        return None

    # Preparing the examples

    @property
    def fixed_columns(self) -> FixedColumns | None:
        """Return the columns that the examples must have, if an earlier training fixed them."""
        return None

    def build_coder(
        self,
        kind: TargetKind,
        y: Array,
        name: str,
        coding: CodingOptions,
        known: Coder | None = None,
    ) -> Coder:
        """Return a coder, which maps labels to tensors and back, for the target values `y`.

        `kind` is the kind of target, `coding` holds the user's choices, such as the classes' order,
        and messages call the target `name`. If the model has a coder already, pass it as `known`.
        It is then extended to these values, and the other three are not used.
        """
        if known is not None:
            return known.with_values_added(y)
        return kind.coder.from_values(y, name, coding)

    def choose_link(self, examples: Examples) -> Coder:
        """Return the coder (the mapping of labels to tensors) with the best link for a number.

        The link is the transform, such as a logarithm, on whose scale the number is learned. This
        default makes no choice, and returns the examples' own coder.
        """
        return examples.coder

    def featurize(
        self, table: Table, encoder: tuple[str, ...], overrides: ColumnOverrides, embedder: Embedder
    ) -> tuple[Table, Featurizer, Tensor]:
        """Fit a featurizer to the examples' table, with the encoders that `encoder` names.

        `overrides` holds the user's choices about columns, and `embedder` runs the encoders on text
        or images. Return the table in the form that the model is to keep, the featurizer, and the
        table's features: (row, feature). With `fixed_columns`, their featurizer is used as it is.
        """
        if self.fixed_columns:
            return self.fixed_columns.featurize(table, encoder, overrides, embedder)
        featurizer, x = Featurizer.fit(table, encoder, overrides, embedder)
        return table, featurizer, x

    def choose_for_features(self, x: Tensor) -> "Recipe":
        """Return the recipe to use on examples with the features `x`: by default, this one.

        A subclass returns another recipe (another fitting strategy) if its own cannot handle them.
        """
        return self

    def prepare_features(self, x: Tensor, layout: Layout) -> Tensor:
        """Return a featurizer's output `x` in the form that the learner takes: by default, as is.

        Both examples and queries pass through this, so a recipe can drop or widen features here.
        `layout` says what each feature is, and this default does not use it.
        """
        return x

    def can_self_train(self, examples: Examples) -> bool:
        """Return whether a fit on these examples can also learn from unlabelled rows.

        This default returns False.
        """
        return False

    # Fitting

    def tune(self, examples: Examples) -> Tuning:
        """Search for the learner's settings that suit these examples."""
        raise NotImplementedError

    def tries_words(self, examples: Examples) -> bool:
        """Return whether to call `tune_words` for these examples of text: by default, no."""
        return False

    def tune_words(self, tuning: Tuning, examples: Examples) -> Tuning | None:
        """Return `tuning` with a head on the examples' words, or None if those do not help."""
        raise NotImplementedError

    def tune_guesses(self, tuning: Tuning, examples: Examples) -> Tuning | None:
        """Return `tuning` with a use for the examples' guesses, or None if those do not help."""
        raise NotImplementedError

    def condition(
        self, tuning: Tuning, examples: Examples, distances: Tensor, earlier: Solution | None = None
    ) -> Solution:
        """Solve for the learner's state on the examples, with the tuned settings, and calibrate it.

        Only the first `len(distances)` examples calibrate, and `distances` says how far each lies
        from the other examples. If some examples have just been added at the end, `earlier` is the
        solution without them, whose work may be reused. No argument is changed.
        """
        raise NotImplementedError

    def mask_trained_rows(self, x: Tensor) -> Tensor:
        """Return which rows of features `x` the learner was trained on earlier: by default, none.

        No refit forgets those, so they must never be scored.
        """
        return x.new_zeros(len(x), dtype=torch.bool)

    def certify(self, learner: AdditiveLearner, examples: Examples, x: Tensor) -> Tensor:
        """Return whether each query in `x` provably gets the label of its nearest example.

        This default has no such proof, and raises `InputError`.
        """
        raise InputError("Only learner='nearest' has a certificate.")
