"""What is said of all the queries together, gathered as they go by."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import polars as pl

from nearshot.data.targets.target import Array, Target
from nearshot.errors import InputError
from nearshot.evaluation.audit import Audit, Known, check_fraction
from nearshot.model.model import Model
from nearshot.model.shift import Glimpse, report_shift
from nearshot.wording import Option
from nearshot.workflows.answers import Answered, Asked


@dataclass
class Tally:
    asked: Asked
    accuracy: float | None = None
    shares_file: Path | None = None
    answered: int = 0
    accepted: int = 0
    _model: Model | None = None
    _audit: Audit | None = None
    _total: Array | float = 0.0
    _known: list[Known] = field(default_factory=list)
    _glimpses: list[Glimpse] = field(default_factory=list)

    def __post_init__(self) -> None:
        if self.accuracy is not None:
            check_fraction(self.accuracy, Option("accept"))

    def check(self, kind: type[Target], group: str | None) -> None:
        """Before any fitting."""
        if not (self.accuracy or self.shares_file):
            return
        option = Option("accept" if self.accuracy else "shares")
        if not kind.has_labels:
            remedy = "For numbers, lower and upper say how far to trust each answer."
            raise InputError(option, f" is for classes, but the task is {kind.task}. {remedy}")
        if group:
            problem = " needs one model and one sample of rows, so it cannot go with "
            raise InputError(option, problem, Option("group"), ".")

    def start(self, model: Model, audit: Audit | None = None) -> Asked:
        """What to ask of the one model that answers every row."""
        self._model, asked = model, self.asked
        if self.accuracy or self.shares_file:
            self._audit = audit = audit or Audit.of_examples(model)
            asked = replace(
                asked,
                probabilities=asked.probabilities or bool(self.shares_file),
                accept_from=audit.threshold(self.accuracy) if self.accuracy else None,
            )
        return asked

    def seen(self, answered: Answered) -> pl.DataFrame:
        if self._model and (glimpses := self._glimpses + answered.glimpses):
            self._glimpses = [Glimpse.joined(glimpses)]
        return answered.frame

    def counted(self, answers: pl.DataFrame, known: Known | None) -> pl.DataFrame:
        """The columns that were asked for. `known` are the rows with no answer."""
        chances = pl.selectors.starts_with("p:")
        self.answered += len(answers) - (len(known.y) if known else 0)
        self.accepted += int(answers["accepted"].sum()) if self.accuracy else 0
        if self.shares_file:
            self._total += answers.select(chances.cast(pl.Float64)).sum().to_numpy()[0]
            self._known += [known] if known and len(known.y) else []
        return answers if self.asked.probabilities else answers.drop(chances)

    def report_shift(self) -> None:
        if self._model and self._glimpses:
            report_shift(self._model, self._glimpses[0])

    def shares(self) -> pl.DataFrame:
        assert self._audit
        assert self._model
        if not (self.answered or self._known):
            raise InputError("There are no rows to take shares of.")
        total, level = np.asarray(self._total), self.asked.level
        return self._audit.shares(self._model, total, self.answered, level, self._known)
