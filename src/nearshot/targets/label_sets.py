"""Any number of labels for each row: 0/1 codes, one logistic map for all of them, and F1."""

from collections.abc import Callable, Collection, Sequence
from typing import Any, Self

import numpy as np
import polars as pl
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import logsigmoid

from nearshot.calibration.base import Calibration, CalibrationPrior
from nearshot.calibration.multilabel import SharedLogistic, smoothed_log_odds
from nearshot.core.scores import Score, score_by_bootstrap, score_proportion
from nearshot.data import limits
from nearshot.data.cells import format_cell, is_empty
from nearshot.data.label_sets import (
    DEFAULT_LABEL_SET_FORMAT,
    NO_LABELS,
    LabelSet,
    LabelSetFormat,
    read_label_sets,
    to_indicator_matrix,
    to_label_set_array,
)
from nearshot.data.output_columns import CONFIDENCE
from nearshot.data.separators import LABEL_SEPARATORS, find_joined_label, separator_option
from nearshot.data.table import Table
from nearshot.errors import InputError
from nearshot.notices import Notice, notify
from nearshot.targets.classes import CLASSES, NoExamples, class_baselines
from nearshot.targets.coder import DEFAULT_CODING, Coder, CodingOptions, HeldOut, ScoredRows
from nearshot.targets.kind import TargetKind
from nearshot.targets.labels import (
    PYTHON_COLLECTIONS,
    LabelCoder,
    LabelNotation,
    LabelScorer,
    parse_python_class,
)
from nearshot.targets.notation import Array, array_of, refuse_gaps
from nearshot.targets.scorer import Baseline
from nearshot.wording import Option, format_list


class LabelsNeverSeen(Notice):
    """Some rows being scored have a label that no example has."""

    labels: list[Any]
    says = "No example has the label {labels:list}, so it counts as missed."


class LabelsLookJoined(Notice):
    """A label holds a separator, so it may be several labels."""

    example: str
    option: Option
    says = "{example:quote} counts as one label, but looks like several. If it is, pass {option}."


class LabelSetNotation(LabelNotation):
    """A value is a set of labels, perhaps empty. Its entry is a sorted list."""

    widget = "several"
    guess_separators = "|;,\n"

    def validate(self, y: Array) -> Array:
        """Return `y` as an array of sets of labels. A row's single label becomes a set of one.

        Raise `InputError` if a row or a label is missing, or unless the labels are all text or all
        whole numbers.
        """
        refuse_gaps([is_empty(row) for row in y])
        rows = [row if isinstance(row, frozenset | set | list | tuple) else [row] for row in y]
        if any(is_empty(label) for row in rows for label in row):
            raise InputError("y has an empty or NaN label. For a row with no labels, pass [].")
        # All the labels are checked together, so that they end up in one type.
        all_labels = np.fromiter((label for row in rows for label in row), dtype=object)
        validated = iter(CLASSES.notation.validate(all_labels).tolist())
        return to_label_set_array([next(validated) for _ in row] for row in rows)

    def read_column(
        self,
        table: Table,
        column: str,
        *,
        exact: bool,
        known: Sequence[Any] = (),
        form: LabelSetFormat,
    ) -> tuple[Array, NDArray[np.bool_]]:
        """Read the target `column`, and return each row's set of labels and whether it is labelled.

        `form` says how a cell separates its labels. Unless `exact` is set, a label that differs
        only in case or spacing from one in the `known` sets takes that one's spelling.
        """
        known_sets = self.validate(np.fromiter(known, dtype=object))
        spellings = {format_cell(label) for row in known_sets for label in row}
        return read_label_sets(table, column, form, exact=exact, known=sorted(spellings))

    def to_column(
        self, y: Array, column: pl.Series, form: LabelSetFormat = DEFAULT_LABEL_SET_FORMAT
    ) -> pl.Series:
        """Return sets of labels as an output column: joined text or lists, as `form` says.

        `column` is not used.
        """
        return form.to_column(y)

    def to_python(self, y: Array, form: LabelSetFormat) -> Array | list[Any]:
        """Return sets of labels as the lists, sets or 0/1 matrix that `form` describes."""
        return form.to_python(y)

    def to_json(self, y: Array) -> list[Any]:
        """Return each set of labels as a sorted list."""
        return [sorted(row) for row in y]

    def from_json(self, entries: list[Any]) -> Array:
        """Return lists of labels as an array of sets."""
        return to_label_set_array(entries)

    def is_enough_to_fit(self, y: Array) -> bool:
        """Return whether any row has a label."""
        return any(y)

    def labels_in(self, y: Array) -> set[Any]:
        """Return the union of all the rows' labels."""
        return set().union(*y)

    def memberships(self, y: Array, labels: Sequence[Any]) -> NDArray[np.bool_]:
        """Return whether each row's set holds each of these labels, with shape (rows, labels)."""
        return to_indicator_matrix(y, labels)

    def parse_entry(self, value: Any, classes: Collection[str]) -> Any:
        """Return the labels that a person chose for one row, `value`, as a sorted list.

        Raise `InputError` if one is not among `classes`.
        """
        labels = self.classes_in_entry(value)
        return sorted({CLASSES.notation.parse_entry(label, classes) for label in labels})

    def parse_python_entry(self, value: Any) -> Any:
        """Return a Python caller's collection of labels, or single label, as a list."""
        labels = value if isinstance(value, PYTHON_COLLECTIONS) else [value]
        return [parse_python_class(label) for label in labels]

    def describe_entry(self, entry: Any) -> str:
        """Format one row's list of labels for a message: each in quotes, or else "no label"."""
        return format_list(entry) or "no label"

    def entry_dtype(self, class_dtype: pl.DataType) -> pl.DataType:
        """Return the Polars type of a column of label sets: a list of `class_dtype`."""
        return pl.List(class_dtype)

    def map_classes(self, entry: Any, function: Callable[[Any], Any]) -> Any:
        """Return one row's list of labels, `entry`, with `function` applied to each."""
        return [function(label) for label in entry]

    def replace_class(self, entry: Any, old: str, new: str | None) -> Any:
        """Return one row's labels, `entry`, sorted and with `old` replaced by `new`.

        If `new` is None, `old` is removed. That may leave an empty list, which means that no label
        applies, and not that the row is unlabelled.
        """
        return sorted(set(super().replace_class(entry, old, new)) - {None})

    def check_class_name(self, name: str) -> None:
        """Raise `InputError` if a new label's `name` could not be read back from a file.

        There, | and ; separate a row's labels, and "(none)" means that it has none.
        """
        if name.lower() == NO_LABELS or set(name) & set(LABEL_SEPARATORS):
            raise InputError(
                f"A label cannot be {NO_LABELS} or hold | or ;, which stand between labels."
            )


class LabelSetCoder(LabelCoder):
    """A converter between a multilabel target's sets of labels and a learner's tensors.

    `labels` holds every possible label, in column order. A set is encoded as a Boolean row, which
    is regressed on as 0s and 1s. All the rows share one stratum, so folds are not stratified.
    """

    notation = LabelSetNotation()
    calibration = SharedLogistic

    def __init__(self, labels: Array | None = None) -> None:
        super().__init__(labels)
        self.n_strata = 1

    @classmethod
    def from_values(cls, y: Array, name: str = "y", coding: CodingOptions = DEFAULT_CODING) -> Self:
        """Build a coder with a 0/1 column for each label that occurs in the sets `y`, sorted.

        If there are none, or too many, raise an `InputError` that calls the target `name`. Warn the
        user if a label looks like several joined together, unless `coding` names it as a class.
        """
        labels = sorted(cls.notation.labels_in(y))
        if not labels:
            raise InputError(f"{name} holds no label at all. Label some rows where one applies.")
        limits.CLASSES.check(len(labels), name)
        joined = find_joined_label(labels, coding.order)
        if joined:
            example, separator = joined
            notify(LabelsLookJoined(example, separator_option(separator, "them as a list")))
        return cls(array_of(labels))

    def with_values_added(self, y: Array) -> Self:
        """Return this coder if it knows all these labels, or else one with the new ones too."""
        known = LabelSet(self.labels.tolist())
        if all(row <= known for row in y):
            return self
        return self.from_values(self.notation.concatenate(y, to_label_set_array([known])))

    def for_group(self, y: Array) -> Self:
        """Return this coder from pretraining, for use on a new data set whose label sets are `y`.

        Raise `InputError` if `y` has a label that pretraining did not.
        """
        self.encode(y)
        return self

    def match_label_types(self, y: Array) -> Array:
        """Convert label sets `y`, read from a file as text, to the type of the model's labels.

        If the model was fitted on integer labels, then {"1", "2"} becomes {1, 2}.
        """
        own_labels = self._own_spellings(self.notation.labels_in(y))
        return to_label_set_array(map(own_labels.get, row) for row in y)

    def encode(self, y: Array) -> Array:
        """Return the label sets `y` as a Boolean (rows, labels) matrix. Refuse unknown labels."""
        y = self.match_label_types(self.notation.validate(y))
        unknown = self.notation.labels_in(y) - set(self.labels.tolist())
        if unknown:
            raise self._unknown_label_error(min(unknown))
        return to_indicator_matrix(y, self.labels.tolist())

    def to_codes(self, y: Tensor) -> Tensor:
        """Return the Boolean matrix `y`, (rows, labels), as regression targets of 0 and 1."""
        return y.double()

    def class_counts(self, y: Tensor) -> Tensor:
        """Return how many rows of the Boolean matrix `y`, (rows, labels), have each label."""
        return y.sum(dim=0)

    def encoded_classes(self) -> Tensor:
        """Return a Boolean identity matrix, whose row i encodes the set of label i alone."""
        return torch.eye(self.channels, dtype=torch.bool)

    def held_out_loss(self, held_out: HeldOut, prior: CalibrationPrior) -> float:
        """Return the log loss of the examples' held-out outputs, after Platt scaling.

        One scaling, regularised by `prior`, is fitted for all the labels together.
        """
        _, loss = SharedLogistic.fit(held_out.outputs, held_out.y, prior)
        return loss

    def calibrate(self, held_out: HeldOut, prior: CalibrationPrior) -> SharedLogistic:
        """Fit one Platt scaling for all the labels, on the examples' held-out outputs.

        `prior` regularises it. If there are no examples, it rests on defaults, and the user is
        told.
        """
        if not len(held_out.y):
            notify(NoExamples())
        calibration, _ = SharedLogistic.fit(held_out.outputs, held_out.y, prior)
        return calibration

    def from_codes(self, codes: Tensor) -> Tensor:
        """Return which labels apply: where the outputs `codes`, (rows, labels), exceed 0.5."""
        return codes > 0.5

    def decode(self, y: Tensor) -> Array:
        """Convert the Boolean matrix `y`, (rows, labels), to each row's set of labels."""
        return to_label_set_array(self.labels[row].tolist() for row in y.cpu().numpy())

    def decide(self, scores: Tensor, calibration: Calibration, tie_order: Tensor) -> Tensor:
        """Return which labels to predict, (rows, labels): those whose logit reaches a threshold.

        `scores` are the logits, and `calibration` holds the threshold. If it records that every
        example has a label, each row gets at least its likeliest one. `tie_order` is not used.
        """
        assert isinstance(calibration, SharedLogistic)
        is_given = scores >= calibration.cut
        if not calibration.never_none:
            return is_given
        is_best = scores == scores.amax(dim=-1, keepdim=True)
        is_first_best = is_best & (is_best.cumsum(dim=-1) == 1)
        return is_given | is_first_best

    def probabilities(self, scores: Tensor) -> Tensor:
        """Return the sigmoid of each label's score."""
        return scores.sigmoid()

    def margins(self, scores: Tensor, calibration: Calibration) -> Tensor:
        """Return each row's least distance from any label's logit to the threshold for giving it.

        `scores` are the logits, and `calibration` holds the threshold.
        """
        assert isinstance(calibration, SharedLogistic)
        return (scores - calibration.cut).abs().amin(dim=-1)

    def uncertainty(self, rows: ScoredRows, level: float) -> dict[str, Array]:
        """Return {"confidence": the probability that each row's whole predicted set is right}.

        The labels are taken to be independent, given the logits in `rows`. If every example has a
        label, the probability is conditional on the row's having one. `level` is not used.
        """
        assert isinstance(rows.calibration, SharedLogistic)
        scores = rows.scores.double()
        confidence = logsigmoid(scores.where(rows.decided, -scores)).sum(dim=-1).exp()
        if rows.calibration.never_none and self.channels > 1:
            probability_of_any = logsigmoid(-scores).sum(dim=-1).expm1().neg()
            confidence /= probability_of_any.clamp_min(1e-300)
        return {CONFIDENCE: confidence.clamp_max(1).to(rows.scores).cpu().numpy()}

    def blank_row_scores(self, y: Tensor) -> Tensor:
        """Return the logits for a row with no features: each label's smoothed log odds in `y`."""
        return smoothed_log_odds(y.double().sum(dim=0), len(y))

    def explained_direction(self, y: Tensor) -> Tensor:
        """Return weights that combine a row's logits into the number to explain: (rows, labels).

        `y` marks the labels to explain in each row, and the number is the sum of their logits. If
        it marks none, the number is minus the mean of all the logits.
        """
        return y.double().where(y.any(dim=-1, keepdim=True), -1 / self.channels)

    def examples_agree(self, y: Tensor, decided: Tensor) -> Tensor:
        """Return whether each example shares a label with each prediction, or both have none.

        `y` marks the examples' labels, and `decided` the predicted ones. The result is (rows,
        examples).
        """
        share_a_label = decided.float() @ y.float().mT > 0
        both_have_none = ~decided.any(dim=-1, keepdim=True) & ~y.any(dim=-1)
        return share_a_label | both_have_none


class LabelSetScorer(LabelScorer):
    """Judges predicted sets of labels, by micro-averaged F1 first."""

    constant_name = "commonest labels"
    calibration_sentence = (
        "Mean confidence in a row's whole set of labels is {mean_confidence:.2f}, and it is on "
        "average {calibration_error:.2f} away from the accuracy of rows like it."
    )
    report_sections = ("classes", "confidence")
    suspect_heading = "Chance of its least likely label, or absence"

    def baselines(self, *, standardised: bool, balanced: bool) -> dict[str, Baseline]:
        """Return unfitted one-vs-rest logistic regression and 1-nearest-neighbour baselines.

        The former is regularised more if the features are `standardised` columns. It weighs classes
        equally whatever `balanced` says, since it would otherwise predict almost no label.
        """
        from sklearn.multiclass import OneVsRestClassifier

        models = class_baselines(standardised=standardised, balanced=True)
        models["logistic regression"] = OneVsRestClassifier(models["logistic regression"])
        return {name: _SetBaseline(model, self.coder) for name, model in models.items()}

    def constant_prediction(self, y: Array) -> Any:
        """Return the best set of labels to predict for every row, given the examples' sets `y`.

        It holds the k commonest labels, for the k of 1 or more that gives the highest micro F1.
        """
        labels = self.coder.labels
        counts = to_indicator_matrix(y, labels.tolist()).sum(axis=0)
        commonest_first = np.argsort(-counts, kind="stable")
        n_predicted = len(y) * np.arange(1, len(labels) + 1)
        half_f1 = counts[commonest_first].cumsum() / (n_predicted + counts.sum())
        return LabelSet(labels[commonest_first[: half_f1.argmax() + 1]].tolist())

    def metrics(self, truth: Array, predicted: Array, seed: int) -> dict[str, Score]:
        """Return "micro_f1", "macro_f1" and "exact_match", each as a value with its interval.

        The last is the share of rows whose whole set is right. `seed` seeds the F1 scores'
        bootstrap.
        """
        labels = sorted(frozenset().union(*truth, *predicted))
        is_true = to_indicator_matrix(truth, labels).astype(float)
        is_predicted = to_indicator_matrix(predicted, labels).astype(float)
        # F1 is the sum of these numerators over the sum of these denominators.
        numerators = 2 * is_true * is_predicted
        denominators = is_true + is_predicted

        def macro_f1(resampled_rows: Array) -> float:
            """Return the labels' mean F1 over a resample, which is given as row numbers.

            A label that is neither true nor predicted in it is left out. If all are, the result is
            1.
            """
            times_drawn = np.bincount(resampled_rows, minlength=len(truth))
            sizes = times_drawn @ denominators
            if not sizes.any():
                return 1
            return np.mean((times_drawn @ numerators)[sizes > 0] / sizes[sizes > 0])

        def micro_f1(row_numerators: Array, row_denominators: Array) -> float:
            """Return the micro-averaged F1 of one bootstrap resample of the rows.

            A row's numerator is twice its number of rightly predicted labels. Its denominator is
            its number of true labels plus its number of predicted ones. If all those are 0, the
            result is 1.
            """
            if not row_denominators.any():
                return 1
            return row_numerators.sum() / row_denominators.sum()

        return {
            "micro_f1": score_by_bootstrap(
                micro_f1, numerators.sum(axis=1), denominators.sum(axis=1), seed=seed
            ),
            "macro_f1": score_by_bootstrap(macro_f1, np.arange(len(truth)), seed=seed),
            "exact_match": score_proportion(self.are_right(truth, predicted)),
        }

    def row_scores(self, truth: Array, predicted: Array) -> Array:
        """Return a score for each row, such that their mean is the micro-averaged F1.

        F1 is a ratio of sums, so it is linearised (the delta method) to give each row its own term.
        """
        pairs = list(zip(truth, predicted, strict=True))
        numerators = np.array([2 * len(true & given) for true, given in pairs])
        denominators = np.array([len(true) + len(given) for true, given in pairs])
        f1 = numerators.sum() / max(1, denominators.sum())
        return f1 + (numerators - f1 * denominators) / (denominators.mean() or 1)

    def assess(self, truth: Array, rows: ScoredRows) -> dict[str, Array]:
        """Return each row's "confidence", and its "suspicion": how mislabelled it looks.

        For every label that the model knows, take the model's probability of what `truth` says,
        present or absent. The suspicion is minus the least of those. A rare label that is present
        is judged as if it were common.
        """
        coder = self.coder
        labels = coder.labels.tolist()
        unseen = sorted(coder.notation.labels_in(truth) - set(labels))
        if unseen:
            notify(LabelsNeverSeen(unseen))
        probabilities = coder.probabilities(rows.scores).cpu().numpy()
        of_truth = np.where(to_indicator_matrix(truth, labels), probabilities, 1 - probabilities)
        # Any one label is rare, so a label that is present is measured against its frequency.
        balanced = coder.probabilities(rows.scores + rows.balanced_logit_offset).cpu().numpy()
        of_truth = np.maximum(of_truth, np.where(of_truth == probabilities, balanced, 0))
        return coder.uncertainty(rows, 0) | {"suspicion": -of_truth.min(axis=1)}


LABEL_SETS = TargetKind(
    task="multilabel",
    notation=LabelSetCoder.notation,
    coder=LabelSetCoder,
    scorer=LabelSetScorer,
    capabilities=frozenset({"classes", "balanced", "promises", "label_separator", "themes"}),
)


class _SetBaseline:
    """Wraps a scikit-learn `model` of 0/1 matrices, so that it takes and gives sets of labels.

    `coder` converts between those sets and the matrices, which have a column for each label.
    """

    def __init__(self, model: Baseline, coder: Coder) -> None:
        self.model = model
        self.coder = coder

    def fit(self, x: Array, y: Array) -> Self:
        """Fit the wrapped model on features `x` and the label sets `y`, and return self."""
        matrix = self.coder.encode(y).astype(int)
        self.model.fit(x, matrix if matrix.shape[1] > 1 else matrix[:, 0])
        return self

    def predict(self, x: Array) -> Array:
        """Return a set of labels for each row of features."""
        return self.coder.decode(torch.tensor(self.model.predict(x) > 0).view(len(x), -1))
