"""The default's conditioning, with the featurizer and the settings that `pretrain` found."""

import copy
from typing import Any

from numpy.typing import NDArray
from torch import Tensor

from nearshot.calibration.base import CalibrationPrior
from nearshot.calibration.intervals import ConformalIntervals
from nearshot.calibration.temperature import TemperatureScaling
from nearshot.data.matching import align_columns
from nearshot.data.table import Table
from nearshot.encoders.embedder import Embedder
from nearshot.errors import InputError
from nearshot.features.featurizer import Featurizer
from nearshot.features.ids import drop_id_columns
from nearshot.features.kinds import IGNORE_OPTION
from nearshot.features.layout import Layout
from nearshot.features.schema import ColumnOverrides
from nearshot.learners.ensemble import Ensemble
from nearshot.learners.functional_gd import FunctionalGD
from nearshot.model.examples import Examples
from nearshot.model.pretrained import PretrainedLearner
from nearshot.model.recipes.default import Default
from nearshot.model.recipes.embeddings import Choice
from nearshot.model.recipes.recipe import Solution, Tuning
from nearshot.targets.coder import LINK_OPTION, Coder, CodingOptions
from nearshot.targets.kind import TargetKind
from nearshot.targets.numbers import fits_float32
from nearshot.wording import format_list


class _Pretrained(Default):
    pretrained: PretrainedLearner

    def build_coder(
        self,
        kind: TargetKind,
        y: NDArray[Any],
        name: str,
        coding: CodingOptions,
        known: Coder | None = None,
    ) -> Coder:
        if kind.task != (task := self.pretrained.task):
            raise InputError(f"The learner was pretrained for {task}, not {kind.task}.")
        if coding.link not in ("auto", getattr(self.pretrained.coder, "link_name", None)):
            raise InputError(LINK_OPTION, " cannot change a pretrained learner. Pretrain with it.")
        if self.pretrained.coder:
            return (known or self.pretrained.coder).for_group(y)
        return super().build_coder(kind, y, name, coding, known)

    def choose_link(self, examples: Examples) -> Coder:
        return examples.coder

    def featurize(
        self, table: Table, encoder: tuple[str, ...], overrides: ColumnOverrides, embedder: Embedder
    ) -> tuple[Table, Featurizer, Tensor]:
        kinds = {column.name: column.kind for column in self.pretrained.featurizer.columns or ()}
        if changed := [name for name, kind in overrides.columns.items() if kinds.get(name) != kind]:
            raise InputError(
                f"The learner was pretrained with another kind of {format_list(changed)}."
            )
        table = align_columns(table, blank := self.pretrained.blank, "the pretrained learner")
        if table.form == blank.form == "named":
            others = [name for name in table.frame.columns if blank.find_column(name) is None]
            if others := drop_id_columns(table, others, ()):
                cause = (
                    f"the learner was pretrained on other columns, without {format_list(others)}."
                )
                remedy = ("Pretrain again, or leave those out with ", IGNORE_OPTION, ".")
                raise InputError(f"{table.message_prefix}{cause} ", *remedy)
        featurizer = self.pretrained.featurizer.with_encoder_locations(encoder)
        return table, featurizer, featurizer.transform(table, embedder)

    def _built(self, examples: Examples, choice: Choice) -> FunctionalGD:
        return copy.deepcopy(self.pretrained.learner).to(examples.x.device)


class AcrossClasses(_Pretrained):
    """The metric is pretrained. The trust in names and the temperature come from the examples."""

    name = "across-classes"

    def tune(self, examples: Examples) -> Tuning:
        member, trust = self._embedding_member(examples, {})
        return Tuning(Ensemble.from_members([member]), len(examples), trust)

    def _prior(self, examples: Examples, is_one_shot: bool) -> CalibrationPrior:
        relative, channels = self.pretrained.calibration, examples.coder.channels
        assert isinstance(relative, TemperatureScaling)
        return self.spec.prior(self.spec.embedding_temperature, channels, relative.temperature)


class AcrossGroups(_Pretrained):
    """All is pretrained, the calibration too: one group has too few examples to hold any out."""

    name = "across-groups"
    reads_names = False

    def view(self, x: Tensor, layout: Layout) -> Tensor:
        """Widen the features if the learner's units need it, whatever one group's values are."""
        calibration = self.pretrained.calibration
        if isinstance(calibration, ConformalIntervals) and not fits_float32(calibration.errors):
            return x.double()
        return x

    def self_trains(self, examples: Examples) -> bool:
        return False

    def tune(self, examples: Examples) -> Tuning:
        return Tuning(self.pretrained.learner, len(examples))

    def condition(
        self, tuning: Tuning, examples: Examples, distances: Tensor, earlier: Solution | None = None
    ) -> Solution:
        learner = self._sized(self._built(examples, {}), examples, 1)
        calibration = examples.coder.adapt_calibration(
            self.pretrained.calibration.for_context_size(len(examples))
        )
        solution = Solution(learner, learner.condition(examples.context), calibration)
        return self._in_precision_of(examples, solution)
