"""What is said of all the queries together, gathered as they go by."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import polars as pl

from nearshot.data.output_columns import ACCEPTED, PROBABILITY_PREFIX
from nearshot.data.table import Table
from nearshot.errors import InputError
from nearshot.evaluation.audit import Audit, KnownLabels, Objection, check_fraction
from nearshot.evaluation.sample import RandomExamples
from nearshot.model.model import Model
from nearshot.model.prediction import BlankRows
from nearshot.model.shift import Glimpse, report_shift
from nearshot.notices import notify
from nearshot.targets.kind import TargetKind
from nearshot.targets.notation import Array
from nearshot.wording import Option
from nearshot.workflows.answers import IS_BLANK, OutputOptions, PredictedRows


@dataclass
class Tally:
    asked: OutputOptions
    accuracy: float | None = None
    shares_file: Path | None = None
    objection: Objection | None = None
    """One that the files show, and the model cannot."""
    skipped_draws: Table | None = None
    answered: int = 0
    accepted: int = 0
    _model: Model | None = None
    _audit: Audit | None = None
    _threshold: float | None = None
    _n_counted: int = 0
    _n_blank: int = 0
    _total: Array | float = 0.0
    _known: list[KnownLabels] = field(default_factory=list)
    _glimpses: list[Glimpse] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.asked = replace(self.asked, marks_blanks=True)
        if self.accuracy is not None:
            check_fraction(self.accuracy, Option("accept"))

    def check(self, kind: TargetKind, group: str | None) -> None:
        """Before any fitting."""
        if not self.promises:
            return
        option = Option("accept" if self.accuracy else "shares")
        if not kind.supports("promises"):
            remedy = "For numbers, lower and upper say how far to trust each answer."
            raise InputError(option, f" is for classes, but the task is {kind.task}. {remedy}")
        if group:
            problem = " needs one model and one sample of rows, so it cannot go with "
            raise InputError(option, problem, Option("group"), ".")

    @property
    def promises(self) -> bool:
        """Tell whether anything is asked for that rests on a random sample."""
        return bool(self.accuracy or self.shares_file)

    def start(
        self, model: Model, queries: Sequence[Table], examples: RandomExamples | None = None
    ) -> OutputOptions:
        """Return what to ask of the one model that answers every row.

        `queries` are all the rows that the sample must stand for, or a random part of them.
        """
        self._model = model
        if not self.promises:
            return self.asked
        audit = Audit.of_examples(examples or RandomExamples(model), queries)
        to_skips = Objection.to_skips(model, self.skipped_draws) if self.skipped_draws else None
        self._audit = replace(audit, objection=to_skips or self.objection or audit.objection)
        self._threshold = self._audit.threshold(self.accuracy) if self.accuracy else None
        probabilities = self.asked.probabilities or bool(self.shares_file)
        return replace(self.asked, probabilities=probabilities, accept_from=self._threshold)

    def seen(self, answered: PredictedRows) -> pl.DataFrame:
        if self._model and (glimpses := self._glimpses + answered.glimpses):
            self._glimpses = [Glimpse.joined(glimpses)]
        self._n_blank += int(answered.frame[IS_BLANK].sum())
        return answered.frame

    def counted(self, answers: pl.DataFrame, known: KnownLabels | None) -> pl.DataFrame:
        """Count these answers, and return the columns that were asked for.

        `known` are the rows that have a label. Like those that were left empty, they have no mark.
        """
        chances, marks = pl.selectors.starts_with(PROBABILITY_PREFIX), answers[IS_BLANK]
        self.answered += marks.count()
        self.accepted += int(answers[ACCEPTED].sum()) if self.accuracy else 0
        if self.shares_file:
            with_content = answers.filter(~marks)
            self._n_counted += len(with_content)
            self._total += with_content.select(chances.cast(pl.Float64)).sum().to_numpy()[0]
            self._known += [known] if known and len(known.y) else []
        answers = answers.drop(IS_BLANK)
        return answers if self.asked.probabilities else answers.drop(chances)

    def report(self) -> None:
        """Give the notices that need all the answers."""
        if self._model and self._n_blank and _has_text_and_more(self._model):
            notify(BlankRows("", self._n_blank))
        if self._model and self._glimpses:
            report_shift(self._model, self._glimpses[0])
        if self._audit and self._threshold is not None:
            self._audit.report_hidden(self._threshold, self.accepted)

    def shares(self) -> pl.DataFrame:
        assert self._audit
        total, level = np.asarray(self._total), self.asked.level
        return self._audit.shares(total, self._n_counted, level, self._known)


def _has_text_and_more(model: Model) -> bool:
    """Tell whether the model reads text and other columns. One of text alone reports blanks."""
    kinds = {column.kind for column in model.featurizer.columns or ()}
    return "text" in kinds and len(kinds) > 1
