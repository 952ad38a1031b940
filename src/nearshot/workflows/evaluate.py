"""From a file of examples to scores, and to a report."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from nearshot.errors import InputError
from nearshot.evaluation import cross_validation as cv
from nearshot.evaluation.cross_validation import NotScored, OutOfFold
from nearshot.evaluation.flattery import drift, leaks, overlap
from nearshot.evaluation.metrics import by_class, calibration, class_table, scores, suspects
from nearshot.evaluation.verdict import Finding, Verdict, skill
from nearshot.files.atomic import check_output_path
from nearshot.files.container import is_container
from nearshot.model.model import Model
from nearshot.model.prediction import predict_in_strips
from nearshot.model.shift import Glimpse, report_shift
from nearshot.model.training_set import TrainingSet
from nearshot.notices import notify
from nearshot.wording import Option, format_count, format_row, quote
from nearshot.workflows.datasets import Labelled, read_examples, read_test
from nearshot.workflows.groups import GroupModel, fit_groups
from nearshot.workflows.options import DataOptions
from nearshot.workflows.saved_models import examples_of, open_model, read_more

_FEWEST_AT_RANDOM = 5
_NOT_RANDOM = Finding(
    "sample",
    "Too few of these rows were picked at random, so all are scored, and other rows may do better "
    "or worse. Label some that are picked at random.",
)


class Evaluation:
    _saved: Model | None = None
    _labelled: Labelled
    _given: TrainingSet
    _test: Labelled | None

    def __init__(
        self,
        examples: Path,
        test: Path | None,
        folds: int,
        report: Path | None,
        options: DataOptions,
        test_sheet: str | None = None,
    ) -> None:
        if folds < 2:
            raise InputError(Option("folds"), " must be 2 or more.")
        if report:
            check_output_path(report, [examples, test, *options.files])
        self._folds, self._options, self._name = folds, options, examples.name
        start = self._from_saved if is_container(examples) else self._from_examples
        start(examples, test, test_sheet)
        if not (self._test or len(self._given.y)):
            lacking = f"{examples} has no labelled rows to score on. Name their column with "
            raise InputError(lacking, Option("target"), ", or pass ", Option("test", "FILE"), ".")
        self._all = self._run(1.0)
        drawn = self._test.at_random if self._test else self._given.at_random
        self._is_random = drawn is None or drawn[self._all.positions].sum() >= _FEWEST_AT_RANDOM
        self._sample = drawn if self._is_random else None
        self._found = self._at_random(self._all)
        if not (self._test or options.group):
            self._found = self._found.with_one_guess()
        self._report_shift()
        self.verdict = Verdict(skill(self._found, self._is_balanced), list(self._doubts()))
        if report:
            self._write_report(report)

    def _from_examples(self, path: Path, test: Path | None, sheet: str | None) -> None:
        options, test = self._options, test or (path if sheet else None)
        self._labelled = read_examples(path, options, sheet if test == path else None)
        if not test:
            self._labelled = self._labelled.without_blank_columns()
        self._given, self._name = (
            self._labelled.given(),
            Path(self._labelled.data.cells.source).name,
        )
        for_test = replace(options, sheet=sheet or options.sheet)
        self._test = read_test(test, for_test, self._labelled) if test else None

    def _from_saved(self, path: Path, test: Path | None, sheet: str | None) -> None:
        self._saved, options = open_model(path, self._options)
        self._labelled, self._given = examples_of(self._saved, options), self._saved.training_set
        for_test = replace(options, sheet=sheet or options.sheet)
        self._test = read_more(test, for_test, self._saved) if test else None

    @cached_property
    def _shares(self) -> list[GroupModel]:
        scored = self._test or self._labelled
        if self._saved:
            return [GroupModel(self._labelled, self._saved, np.arange(len(scored.y)))]
        queries = scored.data.take(scored.positions)
        return list(fit_groups(self._labelled, queries, self._options.group))

    def _at_random(self, found: OutOfFold) -> OutOfFold:
        return found if self._sample is None else found.take(self._sample[found.positions])

    def _report_shift(self) -> None:
        if self._test and not self._options.group:
            model = self._shares[0].model
            report_shift(
                model, Glimpse.joined(predict_in_strips(model, self._test.features, Glimpse.of))
            )

    def _doubts(self) -> Iterator[Finding]:
        if not self._is_random:
            yield _NOT_RANDOM
        if not self._options.group:
            yield from leaks(model := self._shares[0].model)
            if self._test:
                yield from overlap(model, self._test.features.take(self._found.positions))
            else:
                yield from drift(model, self._found)

    @property
    def _is_balanced(self) -> bool:
        return bool(self._labelled.options.class_weight)

    @property
    def _target(self) -> str:
        return self._labelled.target or (self._test.target if self._test else "y")

    @property
    def how(self) -> str:
        way = "the test file" if self._test else f"{self._found.n_folds}-fold cross-validation"
        which = "" if self._sample is None else ", those picked at random,"
        return (
            f"{format_count(len(self._given.y), 'example')}; "
            f"{format_count(len(self._found.truth), 'row')}"
            f"{which} scored by {way}. 95% intervals are in brackets."
        )

    @property
    def calibration_sentence(self) -> str:
        return self._found.scorer.calibration_sentence.format(**calibration(self._found))

    @property
    def class_table(self) -> tuple[list[str], list[list[str]]]:
        return class_table(self._found)

    def summary(self) -> dict[str, Any]:
        found, labelled, given = self._found, self._labelled, self._given
        rows = given.provenance.shown["row"].to_numpy() if given.provenance else None
        rows = labelled.positions + 1 if rows is None else rows
        worst = None if self._test else rows[self._all.positions[suspects(self._all)]]
        return {
            "verdict": " ".join(self.verdict.sentences),
            "warnings": [warning._asdict() for warning in self.verdict.warnings],
            "task": self._labelled.options.kind.task,
            "target": self._target,
            "examples": len(labelled.y),
            "scored": len(found.truth),
            "folds": found.n_folds,
            "scores": {
                method: {name: score._asdict() for name, score in metrics.items()}
                for method, metrics in scores(found, abs(self._options.seed)).items()
            },
            "classes": by_class(found),
            "uncertainty": calibration(found),
            "suspects": None if worst is None else worst.tolist(),
        }

    def _write_report(self, path: Path) -> None:
        from nearshot.reports.evaluation import Study, write_evaluation

        try:
            own: OutOfFold | None = self._cross_validated(1.0) if self._test else self._all
        except InputError:
            own = None
        labelled = self._labelled
        shown = self._given.shown(self._shares[0].model.featurizer, labelled.options.kind)
        if not {"text", "path"} & set(shown.columns):
            rows = labelled.features.frame[:, :12].to_dicts()
            shown = shown.with_columns(text=pl.Series(map(format_row, rows)))
        title = f"Predicting {quote(self._target)} from {self._name}"
        parts = (0.25, 0.5) if len(labelled.y) else ()
        smaller = {part: self._at_random(self._run(part)) for part in parts}
        study = Study(title, self.verdict, self.how, self._found, smaller, own, shown)
        write_evaluation(path, study)

    def _run(self, part: float) -> OutOfFold:
        """With this share of the examples."""
        if not (test := self._test):
            return self._cross_validated(part)
        found = []
        for _, whole, rows in self._shares:
            model, table = whole if part == 1 else cv.refit(whole, part), test.features.take(rows)
            found.append(cv.try_on(model, table, test.y[rows], rows, baselines=part == 1))
        return cv.join(found)

    def _cross_validated(self, part: float) -> OutOfFold:
        parts, unscored, everyone = [], 0, self._labelled.positions
        for own, model, rows in self._shares:
            # A group that had to borrow all the examples has no task of its own to score.
            has_borrowed = len(own.y) == len(everyone) != len(rows)
            if self._options.group and (has_borrowed or not cv.can_cross_validate(model)):
                unscored += len(own.y) * (not has_borrowed)
                continue
            found = cv.cross_validate(model, self._folds, part, baselines=part == 1)
            places = everyone.searchsorted(own.positions[found.positions])
            parts.append(replace(found, positions=places))
        if not parts:
            raise InputError("Accuracy cannot be estimated: no group has an example to hold out.")
        if unscored:
            notify(NotScored(unscored, "in groups too small to hold one out"))
        return cv.join(parts)
