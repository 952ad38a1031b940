"""From a file of examples to scores, and to a report."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from nearshot.errors import InputError
from nearshot.evaluation import cross_validation as cv
from nearshot.evaluation.cross_validation import NotScored, OutOfFold
from nearshot.evaluation.metrics import by_class, calibration, class_table, scores, suspects
from nearshot.files.atomic import check_output
from nearshot.notices import notify
from nearshot.wording import Option, count, quote, spell_row
from nearshot.workflows.datasets import read_examples, read_test
from nearshot.workflows.groups import fit_shares
from nearshot.workflows.options import DataOptions


class Evaluation:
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
            check_output(report, [examples, test, *options.files])
        self._folds, self._options = folds, options
        test = test or (examples if test_sheet else None)
        self._labelled = read_examples(examples, options, test_sheet if test == examples else None)
        if not (test or len(self._labelled.y)):
            lacking = f"{examples} has no labelled rows to score on. Name their column with "
            raise InputError(lacking, Option("target"), ", or pass ", Option("test", "FILE"), ".")
        for_test = replace(options, sheet=test_sheet or options.sheet)
        self._test = read_test(test, for_test, self._labelled) if test else None
        scored = self._test or self._labelled
        queries = scored.data.take(scored.positions)
        self._shares = list(fit_shares(self._labelled, queries, options.group))
        self._found = self._run(1.0)
        if report:
            self._write_report(report)

    @property
    def how(self) -> str:
        way = "the test file" if self._test else f"{self._found.n_folds}-fold cross-validation"
        return (
            f"{count(len(self._labelled.y), 'example')}; {count(len(self._found.truth), 'row')} "
            f"scored by {way}. 95% intervals are in brackets."
        )

    @property
    def calibration_sentence(self) -> str:
        return self._found.target.calibration_sentence.format(**calibration(self._found))

    @property
    def class_table(self) -> tuple[list[str], list[list[str]]]:
        return class_table(self._found)

    def summary(self) -> dict[str, Any]:
        found, labelled = self._found, self._labelled
        worst = None if self._test else labelled.positions[found.positions[suspects(found)]] + 1
        return {
            "task": found.target.task,
            "target": labelled.target,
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
            own: OutOfFold | None = self._cross_validated(1.0) if self._test else self._found
        except InputError:
            own = None
        labelled = self._labelled
        shown = labelled.given().shown(self._shares[0].model.featurizer, labelled.options.kind)
        if not {"text", "path"} & set(shown.columns):
            rows = labelled.features.frame[:, :12].to_dicts()
            shown = shown.with_columns(text=pl.Series(map(spell_row, rows)))
        title = f"Predicting {quote(labelled.target)} from {Path(labelled.data.cells.source).name}"
        smaller = {part: self._run(part) for part in (0.25, 0.5) if len(labelled.y)}
        write_evaluation(path, Study(title, self.how, self._found, smaller, own, shown))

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
