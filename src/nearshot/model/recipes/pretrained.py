"""The recipes for pretrained learners, which reuse the featurizer and settings of `pretrain`."""

import copy

from torch import Tensor

from nearshot.calibration.base import CalibrationPrior
from nearshot.calibration.intervals import ConformalIntervals
from nearshot.calibration.temperature import TemperatureScaling
from nearshot.errors import InputError
from nearshot.features.layout import Layout
from nearshot.learners.ensemble import Ensemble
from nearshot.learners.functional_gd import KernelDescent
from nearshot.model.examples import Examples
from nearshot.model.fixed_columns import FixedColumns
from nearshot.model.pretrained import PretrainedLearner
from nearshot.model.recipes.default import Default
from nearshot.model.recipes.embeddings import ChosenSettings
from nearshot.model.recipes.recipe import Solution, Tuning
from nearshot.targets.coder import LINK_OPTION, Coder, CodingOptions
from nearshot.targets.kind import TargetKind
from nearshot.targets.notation import Array
from nearshot.targets.numbers import fits_float32


class _PretrainedRecipe(Default):
    """The base of recipes whose examples must match the task and columns seen in pretraining."""

    pretrained: PretrainedLearner
    reads_guesses = False

    def tries_words(self, examples: Examples) -> bool:
        """Return False, since pretraining has fixed the heads."""
        return False

    def build_coder(
        self,
        kind: TargetKind,
        y: Array,
        name: str,
        coding: CodingOptions,
        known: Coder | None = None,
    ) -> Coder:
        """Return a coder (a mapping of labels to tensors) for the target values `y`.

        A learner that was pretrained across groups of rows keeps the coder that they shared, and
        refuses a class that they lacked. Any coder `known` already is the starting point, and
        messages call the target `name`. Raise `InputError` if the task of `kind`, or the transform
        of the target that `coding` asks for, is not the one that was pretrained.
        """
        pretrained = self.pretrained
        if kind.task != pretrained.task:
            raise InputError(f"The learner was pretrained for {pretrained.task}, not {kind.task}.")
        if coding.link not in ("auto", getattr(pretrained.coder, "link_name", None)):
            raise InputError(LINK_OPTION, " cannot change a pretrained learner. Pretrain with it.")
        if pretrained.coder is None:
            return super().build_coder(kind, y, name, coding, known)
        shared_coder = pretrained.coder if known is None else known
        return shared_coder.for_group(y)

    def choose_link(self, examples: Examples) -> Coder:
        """Return the examples' own coder (their mapping of labels to tensors), unchanged.

        Pretraining has already fixed the link: the transform, such as a logarithm, of the target.
        """
        return examples.coder

    @property
    def fixed_columns(self) -> FixedColumns:
        """Return the columns that the learner was pretrained on, and how it reads them."""
        return FixedColumns(self.pretrained.empty_table, self.pretrained.featurizer)

    def _build_learner(self, examples: Examples, settings: ChosenSettings) -> KernelDescent:
        """Return a copy of the pretrained learner on the examples' device, ignoring `settings`."""
        return copy.deepcopy(self.pretrained.learner).to(examples.x.device)


class AcrossClasses(_PretrainedRecipe):
    """The recipe for a learner that was pretrained on old classes, and is used on new ones.

    Its metric is pretrained. The trust in names and the temperature come from the examples.
    """

    name = "across-classes"

    def tune(self, examples: Examples) -> Tuning:
        """Keep the pretrained learner's kernel, and tune only the weight of the classes' names."""
        learner, trust = self._tune_embedding_member(examples, grids={})
        return Tuning(Ensemble.from_members([learner]), len(examples), trust)

    def _choose_calibration_prior(
        self, examples: Examples, *, is_one_shot: bool
    ) -> CalibrationPrior:
        """Return the calibration's usual prior for embeddings, with its temperature rescaled.

        The factor is the one that pretraining found best. `is_one_shot`, which says that no example
        can be held out, is ignored.
        """
        relative_scaling = self.pretrained.calibration
        assert isinstance(relative_scaling, TemperatureScaling)
        return self.spec.make_calibration_prior(
            self.spec.embedding_temperature,
            examples.coder.channels,
            factor=relative_scaling.temperature,
        )


class AcrossGroups(_PretrainedRecipe):
    """The recipe for a learner that was pretrained on many groups of rows, and is used on one.

    Everything is pretrained, even the calibration: a group has too few examples to hold any out.
    """

    name = "across-groups"
    reads_class_names = False

    def prepare_features(self, x: Tensor, layout: Layout) -> Tensor:
        """Return the features `x`, widened to float64 if float32 cannot hold the target's errors.

        A model predicts in the precision of its features. The errors are those measured in
        pretraining, so the choice does not depend on the present examples. `layout` is not used.
        """
        calibration = self.pretrained.calibration
        if isinstance(calibration, ConformalIntervals) and not fits_float32(calibration.errors):
            return x.double()
        return x

    def can_self_train(self, examples: Examples) -> bool:
        """Return False, since this recipe never uses unlabelled rows."""
        return False

    def tune(self, examples: Examples) -> Tuning:
        """Return the pretrained learner as it is, with no search.

        It comes in a `Tuning`, for which `examples` are only counted.
        """
        return Tuning(self.pretrained.learner, len(examples))

    def condition(
        self, tuning: Tuning, examples: Examples, distances: Tensor, earlier: Solution | None = None
    ) -> Solution:
        """Fit a copy of the pretrained learner to the examples, which are one new group of rows.

        The calibration is the one that pretraining found for that many examples. `tuning`,
        `distances` and `earlier` are ignored.
        """
        learner = self._build_learner(examples, settings={})
        learner = self._route_through_landmarks(learner, examples, n_members=1)
        calibration = self.pretrained.calibration.for_context_size(len(examples))
        calibration = examples.coder.adapt_calibration(calibration)
        solution = Solution(learner, learner.condition(examples.context), calibration)
        return self._finish_solution(solution, examples)
