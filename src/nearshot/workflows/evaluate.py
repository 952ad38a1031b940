"""`nearshot evaluate`: from a file of examples to scores, a verdict and a report."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from nearshot.errors import InputError
from nearshot.evaluation import cross_validation as cv
from nearshot.evaluation.cross_validation import NotScored, OutOfFold
from nearshot.evaluation.guess_report import GuessReport, report_on_labelled_rows
from nearshot.evaluation.inflated_scores import find_drift, find_leaks, find_test_overlap
from nearshot.evaluation.metrics import (
    rank_suspects,
    score_classes,
    score_methods,
    summarise_calibration,
    tabulate_class_scores,
)
from nearshot.evaluation.verdict import ModelFinding, ModelVerdict, judge_skill
from nearshot.files.atomic import check_output_path
from nearshot.files.container import is_container
from nearshot.model.model import Model
from nearshot.model.prediction import predict_in_strips
from nearshot.model.shift import QuerySample, report_shift
from nearshot.model.training_set import TrainingSet
from nearshot.notices import notify
from nearshot.wording import Option, format_count, format_row, quote
from nearshot.workflows.datasets import LabelledDataset
from nearshot.workflows.groups import GroupModel, fit_groups
from nearshot.workflows.options import DataOptions
from nearshot.workflows.reading import read_examples, read_like_examples
from nearshot.workflows.saved_models import extract_examples, open_model, read_labelled_for_model

_MIN_RANDOM_ROWS = 5
"""The fewest randomly picked rows that are scored alone. With fewer, all the rows are scored."""
_TOO_FEW_RANDOM_ROWS = ModelFinding(
    "sample",
    "Too few of these rows were picked at random, so all are scored, and other rows may do better "
    "or worse. Label some that are picked at random.",
)
_LEARNING_CURVE_FRACTIONS = (0.25, 0.5)
"""The report also fits on these fractions of the examples, to show whether more would help."""
_MAX_COLUMNS_SHOWN = 12
"""How many of an example's cells the report shows, if it has no text or image."""


class _EvaluationInputs(NamedTuple):
    """What an evaluation reads from its files."""

    examples: LabelledDataset
    training_set: TrainingSet
    """The same examples, with their row numbers in the file that they first came from."""
    test: LabelledDataset | None
    """The rows to score on. With None, the examples are cross-validated."""
    file_name: str
    """What the report's title calls the file of examples."""
    saved_model: Model | None = None


class Evaluation:
    """How well a model does on rows that it has not seen, compared with some baselines.

    Creating one does all the fitting and predicting, and writes any report. If only some of the
    labelled rows were picked at random, only those are scored, since the others are harder, unless
    they are fewer than five.

    Parameters
    ----------
    examples
        A table, a folder of files, or a saved model.
    test
        Labelled rows to score on. Without them, the examples are cross-validated.
    folds
        The number of folds for cross-validation.
    report
        Where to write an HTML report, if anywhere.
    options
        How to read the data and build the model.
    test_sheet
        The sheet that holds the test rows, in their own workbook or else in the examples'.

    Attributes
    ----------
    verdict
        Whether the model is of use, and any reasons why its scores may flatter it.
    """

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
            check_output_path(report, [examples, test, *options.input_files])
        self._n_folds = folds
        self._options = options
        inputs = _read_inputs(examples, test, test_sheet, options)
        self._inputs = inputs
        self._group_models = _fit_models(inputs, options.group)
        self._all_predictions = self._predict_held_out()

        is_random = inputs.test.at_random if inputs.test else inputs.training_set.at_random
        self._has_too_few_random_rows = (
            is_random is not None
            and is_random[self._all_predictions.positions].sum() < _MIN_RANDOM_ROWS
        )
        # A mask of the labelled rows that count towards the scores. None is all of them.
        self._is_scored = None if self._has_too_few_random_rows else is_random
        self._scored_predictions = self._select_scored(self._all_predictions)
        if not (inputs.test or options.group):
            # The constant baseline is unfairly weak if each fold chooses its own constant.
            self._scored_predictions = self._scored_predictions.with_pooled_constant_baseline()

        self._report_shift()
        is_balanced = bool(inputs.examples.model_options.class_weight)
        conclusion = judge_skill(self._scored_predictions, is_balanced)
        self.verdict = ModelVerdict(conclusion, list(self._find_warnings()))
        if report:
            self._write_report(report)

    @property
    def method_description(self) -> str:
        """Return text that says how many examples there are, and which rows were scored and how."""
        scored = self._scored_predictions
        method = "the test file" if self._inputs.test else f"{scored.n_folds}-fold cross-validation"
        selection = "" if self._is_scored is None else ", those picked at random,"
        return (
            f"{format_count(len(self._inputs.training_set.y), 'example')}; "
            f"{format_count(len(scored.truth), 'row')}"
            f"{selection} scored by {method}. 95% intervals are in brackets."
        )

    @property
    def calibration_sentence(self) -> str:
        """Return a sentence on how well the model's stated uncertainty matched its errors."""
        scored = self._scored_predictions
        return scored.scorer.calibration_sentence.format(**summarise_calibration(scored))

    @property
    def class_table(self) -> tuple[list[str], list[list[str]]]:
        """Return the header and the rows of a table of each class's precision and recall."""
        return tabulate_class_scores(self._scored_predictions)

    def summary(self) -> dict[str, Any]:
        """Return the verdict, the scores and the other results as a dict, for output as JSON.

        The keys are "verdict", "warnings", "task", "target", the counts "examples", "scored" and
        "folds", "scores" (by method, then metric), "classes", "uncertainty", and "suspects": the
        row numbers of likely mislabelled examples, or None if there is a test file. With a column
        of guesses, there is also "guesses".
        """
        scored = self._scored_predictions
        examples = self._inputs.examples
        suspect_rows = None if self._inputs.test else self._find_suspect_rows()
        return {
            "verdict": " ".join(self.verdict.sentences),
            "warnings": [warning._asdict() for warning in self.verdict.warnings],
            "task": examples.model_options.kind.task,
            "target": self._target_name,
            "examples": len(examples.y),
            "scored": len(scored.truth),
            "folds": scored.n_folds,
            "scores": {
                method: {name: score._asdict() for name, score in metrics.items()}
                for method, metrics in score_methods(scored, abs(self._options.seed)).items()
            },
            "classes": score_classes(scored),
            "uncertainty": summarise_calibration(scored),
            "suspects": suspect_rows,
        } | ({"guesses": _to_json(self.guess_report)} if self.guess_report else {})

    @cached_property
    def guess_report(self) -> GuessReport | None:
        """Return how accurate the column of guesses is on the scored rows, if there is one."""
        guesses = (self._inputs.test or self._inputs.examples).example_features.guesses
        if guesses is None:
            return None
        scored = self._scored_predictions
        model_coder = scored.scorer.coder
        return report_on_labelled_rows(
            guesses[scored.positions],
            model_coder.notation,
            model_coder.labels.tolist(),
            scored.truth,
            is_random=not self._has_too_few_random_rows,
        )

    @property
    def _target_name(self) -> str:
        """Return the target's name from the examples, or else from the test file, or else "y"."""
        if self._inputs.examples.target_name:
            return self._inputs.examples.target_name
        return self._inputs.test.target_name if self._inputs.test else "y"

    def _predict_held_out(self, fraction: float = 1.0) -> OutOfFold:
        """Predict the test rows, or else cross-validate, using this `fraction` of the examples.

        The baselines are run too, but only when all the examples are used.
        """
        test = self._inputs.test
        if not test:
            return self._cross_validate(fraction)
        uses_all = fraction == 1
        results = []
        for _, full_model, all_rows in self._group_models:
            model = full_model if uses_all else cv.refit_on_subset(full_model, fraction)
            is_new = cv.mask_untrained_rows(full_model, test.example_features.take(all_rows))
            rows = all_rows[is_new]
            table = test.example_features.take(rows)
            results.append(
                cv.predict_test_rows(model, table, test.y[rows], rows, baselines=uses_all)
            )
        return cv.merge_results(results)

    def _cross_validate(self, fraction: float = 1.0) -> OutOfFold:
        """Return out-of-fold predictions for the examples.

        Each fold's model is fitted on this `fraction` of the other folds' rows. If a group column
        splits the rows into separate tasks, each group is cross-validated alone, and one that is
        too small for that is left out.
        """
        all_positions = self._inputs.examples.example_rows
        results = []
        n_unscored = 0
        for group_examples, model, rows in self._group_models:
            if self._options.group:
                has_all_examples = len(group_examples.y) == len(all_positions)
                if has_all_examples and len(rows) != len(all_positions):
                    continue  # Groups that had to use all the examples have no task of their own.
                if not cv.can_cross_validate(model):
                    n_unscored += len(group_examples.y)
                    continue
            result = cv.cross_validate(model, self._n_folds, fraction, baselines=fraction == 1)
            # The result counts positions among the group's examples. Count them among all.
            positions = all_positions.searchsorted(group_examples.example_rows[result.positions])
            results.append(replace(result, positions=positions))
        if not results:
            raise InputError("Accuracy cannot be estimated: no group has an example to hold out.")
        if n_unscored:
            notify(NotScored(n_unscored, "in groups too small to hold one out"))
        return cv.merge_results(results)

    def _select_scored(self, predictions: OutOfFold) -> OutOfFold:
        """Return the held-out `predictions` of only those rows that count towards the scores.

        These are the rows that were picked at random for labelling, since the others tend to be
        harder. All the rows count if those are under `_MIN_RANDOM_ROWS`, or the file does not say
        how its rows were picked.
        """
        if self._is_scored is None:
            return predictions
        return predictions.take(self._is_scored[predictions.positions])

    def _report_shift(self) -> None:
        """Give a notice if the test rows are distributed unlike the examples.

        Nothing is checked without test rows, or if a group column gives each group its own model.
        """
        test = self._inputs.test
        if test and not self._options.group:
            model = self._group_models[0].model
            samples = predict_in_strips(model, test.example_features, QuerySample.from_prediction)
            report_shift(model, QuerySample.merge(samples))

    def _find_warnings(self) -> Iterator[ModelFinding]:
        """Yield each reason to doubt the scores.

        There may be too few randomly picked rows, a column that gives the target away, test rows
        that repeat the examples, or drift along the examples' order in time or in the file. Drift
        is checked only without test rows, and only the first reason if each group of rows has its
        own model.
        """
        if self._has_too_few_random_rows:
            yield _TOO_FEW_RANDOM_ROWS
        if self._options.group:
            return
        model = self._group_models[0].model
        scored = self._scored_predictions
        yield from find_leaks(model)
        if self._inputs.test:
            yield from find_test_overlap(
                model, self._inputs.test.example_features.take(scored.positions)
            )
        else:
            yield from find_drift(model, scored)

    def _find_suspect_rows(self) -> list[int]:
        """Return the row numbers, from 1, of the examples that are likeliest to be mislabelled."""
        provenance = self._inputs.training_set.provenance
        if provenance:
            row_numbers = provenance.display_frame["row"].to_numpy()
        else:
            row_numbers = self._inputs.examples.example_rows + 1
        predictions = self._all_predictions
        return row_numbers[predictions.positions[rank_suspects(predictions)]].tolist()

    def _write_report(self, path: Path) -> None:
        """Write the HTML report to `path`, after the extra fits that its learning curve needs."""
        # The plotting libraries are slow to import, and only a report needs them.
        from nearshot.reports.evaluation import EvaluationReport, write_evaluation_report

        inputs = self._inputs
        try:
            cross_validated = self._cross_validate() if inputs.test else self._all_predictions
        except InputError:
            cross_validated = None
        example_display = self._describe_examples()
        title = f"Predicting {quote(self._target_name)} from {inputs.file_name}"
        fractions = _LEARNING_CURVE_FRACTIONS if len(inputs.examples.y) else ()
        learning_curve = {
            fraction: self._select_scored(self._predict_held_out(fraction))
            for fraction in fractions
        }
        guess_summary = f" {self.guess_report.summary}" if self.guess_report else ""
        study = EvaluationReport(
            title,
            self.verdict,
            self.method_description + guess_summary,
            self._scored_predictions,
            learning_curve,
            cross_validated,
            example_display,
        )
        write_evaluation_report(path, study)

    def _describe_examples(self) -> pl.DataFrame:
        """Return a frame that shows each example in the report: row number, label and content.

        The content is the example's text or its image's path or, with neither, its first 12 cells.
        """
        examples = self._inputs.examples
        featurizer = self._group_models[0].model.featurizer
        display = self._inputs.training_set.to_display_frame(
            featurizer, examples.model_options.kind
        )
        if {"text", "path"} & set(display.columns):
            return display
        rows = examples.example_features.frame[:, :_MAX_COLUMNS_SHOWN].to_dicts()
        return display.with_columns(text=pl.Series(map(format_row, rows)))


def _to_json(report: GuessReport) -> dict[str, Any]:
    """Return the fields of a report on guesses, with each confusion as an object."""
    return vars(report) | {"confusions": [confusion._asdict() for confusion in report.confusions]}


def _read_inputs(
    examples: Path, test: Path | None, test_sheet: str | None, options: DataOptions
) -> _EvaluationInputs:
    """Read the examples or saved model, and any test rows. Refuse them if nothing can be scored.

    `examples` is the path of either. The test rows are in the file `test`, or the sheet
    `test_sheet`. An `InputError` is raised if there are neither test rows nor labelled examples.
    """
    if is_container(examples):
        inputs = _read_model_and_test(examples, test, test_sheet, options)
    else:
        inputs = _read_examples_and_test(examples, test, test_sheet, options)
    if not (inputs.test or len(inputs.training_set.y)):
        problem = f"{examples} has no labelled rows to score on. Name their column with "
        raise InputError(problem, Option("target"), ", or pass ", Option("test", "FILE"), ".")
    return inputs


def _read_examples_and_test(
    path: Path, test: Path | None, test_sheet: str | None, options: DataOptions
) -> _EvaluationInputs:
    """Read the examples at `path`, and any test rows.

    The test rows come from the file `test`. `test_sheet` names their sheet, in that workbook or,
    without `test`, in the examples' own. With neither, there are no test rows.
    """
    if test_sheet and not test:
        test = path
    examples = read_examples(path, options, other_sheet=test_sheet if test == path else None)
    if not test:
        examples = examples.without_blank_columns()
    training_set = examples.to_training_set()
    test_options = replace(options, sheet=test_sheet or options.sheet)
    test_rows = read_like_examples(test, test_options, examples) if test else None
    file_name = Path(examples.data.cells.source).name
    return _EvaluationInputs(examples, training_set, test_rows, file_name)


def _read_model_and_test(
    path: Path, test: Path | None, test_sheet: str | None, options: DataOptions
) -> _EvaluationInputs:
    """Load the saved model at `path` with its examples, and read any test rows for it.

    They come from the file `test`, or its sheet `test_sheet`, and are read with the model's own
    target, task and classes.
    """
    model, options = open_model(path, options)
    examples = extract_examples(model, options)
    test_options = replace(options, sheet=test_sheet or options.sheet)
    test_rows = read_labelled_for_model(test, test_options, model) if test else None
    return _EvaluationInputs(examples, model.training_set, test_rows, path.name, model)


def _fit_models(inputs: _EvaluationInputs, group_column: str | None) -> list[GroupModel]:
    """Return the models to evaluate, each with its examples and the positions of rows to score.

    Those are among the test rows, or else the examples. A saved model is used as it is. Otherwise
    one is fitted for each value of `group_column` among the rows to score, or a single one if that
    is None. Groups with too few examples share a model of all the examples.
    """
    to_score = inputs.test or inputs.examples
    if inputs.saved_model:
        return [GroupModel(inputs.examples, inputs.saved_model, np.arange(len(to_score.y)))]
    queries = to_score.data.take(to_score.example_rows)
    return list(fit_groups(inputs.examples, queries, group_column))
