"""One class for each row: simplex codes, temperature scaling, and accuracy."""

import math
from collections.abc import Callable, Collection, Sequence
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from nearshot.calibration.base import Calibration, CalibrationPrior
from nearshot.calibration.temperature import TemperatureScaling
from nearshot.core.likelihoods import simplex_codes
from nearshot.core.scores import Score, score_proportion
from nearshot.data import limits
from nearshot.data.cells import format_cell, is_empty
from nearshot.data.label_sets import DEFAULT_LABEL_SET_FORMAT, LabelSetFormat
from nearshot.data.labels import read_labels
from nearshot.data.numbers import parse_number
from nearshot.data.output_columns import CONFIDENCE
from nearshot.data.separators import (
    LABEL_SEPARATORS,
    LabelSplitter,
    infer_label_separator,
    separator_option,
)
from nearshot.data.table import Table
from nearshot.errors import InputError
from nearshot.notices import Notice, notify
from nearshot.targets.coder import DEFAULT_CODING, CodingOptions, HeldOut, ScoredRows
from nearshot.targets.kind import TargetKind
from nearshot.targets.labels import LabelCoder, LabelNotation, LabelScorer, parse_python_class
from nearshot.targets.notation import Array, Notation, refuse_gaps
from nearshot.targets.scorer import Baseline
from nearshot.wording import Option, format_list, quote

_SUSPECT_SHARE_OF_EVEN = 0.3
"""A label is also suspect if its probability is under this share of an even chance."""
_SUSPICIOUSLY_MANY_CLASSES = 300
"""The number of classes from which a target that is all numbers is probably a quantity."""


class ClassesAreNumbers(Notice):
    """The target has so many numeric classes that it is probably a quantity."""

    classes: int
    says = (
        "The target has {classes:,} classes, and they are numbers. If it is a quantity, use "
        "{option}."
    )
    option = Option("task", "regression", "InContextRegressor")


class LooksLikeLists(Notice):
    """The classes hold a separator, so each may be a list of labels."""

    target: str
    example: str
    option: Option
    says = (
        "{target} looks like lists of labels, such as {example:quote}, and each combination now "
        "counts as one class. For several labels a row, pass {option}."
    )


class OneExampleEach(Notice):
    """No class has a second example, so nothing can be held out."""

    says = (
        "With at most one example in each class none can be held out, so accuracy cannot be "
        "estimated, and confidence and familiarity use defaults."
    )


class NoExamples(Notice):
    """The model has the classes' names and nothing else."""

    says = (
        "With no examples, answers rest on the classes' names and descriptions, and confidence is "
        "only a default. Label a few rows of each class to improve and check both."
    )
    severity = "note"


class UnseenLabels(Notice):
    """Some rows being scored have a class that no example has."""

    labels: list[Any]
    says = "No example has the label {labels:list}, so those rows count as wrong."


class ClassNotation(LabelNotation):
    """A value is one class, written as text or as a whole number."""

    widget = "one"

    def validate(self, y: Array) -> Array:
        """Return the labels `y` as an array of all text, or all whole numbers or Booleans.

        Raise `InputError` if one is missing, fractional or of another type, or if text is mixed
        with numbers.
        """
        labels = y.tolist()
        refuse_gaps([is_empty(label) for label in labels])
        is_text = [isinstance(label, str) for label in labels]
        if all(is_text):
            return y.astype(object)
        if any(is_text) or np.array(labels).dtype.kind not in "biuf":
            raise InputError("Unknown label type: labels must be all text or all whole numbers.")
        if y.dtype == object:
            y = np.array(labels)
        if y.dtype.kind == "f" and not (np.isfinite(y).all() and (y == y.round()).all()):
            raise InputError(
                "Unknown label type: y is continuous or infinite. Use InContextRegressor."
            )
        return y

    def read_column(
        self,
        table: Table,
        column: str,
        *,
        exact: bool,
        known: Sequence[Any] = (),
        form: LabelSetFormat,
    ) -> tuple[Array, NDArray[np.bool_]]:
        """Read the target `column`, and return each row's label as text and whether it has one.

        Both are arrays, and a missing label is "". Unless `exact` is set, a label that differs from
        a `known` one only in case, spacing or final marks such as a full stop takes that one's
        spelling. `form` is unused.
        """
        spellings = [format_cell(label) for label in set(known)]
        labels = np.array(read_labels(table, column, exact=exact, known=spellings), dtype=object)
        return labels, labels != ""

    def to_column(
        self, y: Array, column: pl.Series, form: LabelSetFormat = DEFAULT_LABEL_SET_FORMAT
    ) -> pl.Series:
        """Return the labels `y` as a Polars column for an output file.

        Labels in text take the type of the input's target `column` if that is numeric or Boolean
        and every one of them occurs in it. Otherwise they keep their own type. `form` is not used.
        """
        if y.dtype == object and (column.dtype.is_numeric() or column.dtype == pl.Boolean):
            cells = {format_cell(cell): cell for cell in column.unique()}
            if set(y) <= set(cells):  # A pretrained learner may know classes that the file lacks.
                return pl.Series([cells[label] for label in y], dtype=column.dtype)
        return pl.Series(y.tolist() if y.dtype == object else y)

    def is_enough_to_fit(self, y: Array) -> bool:
        """Return whether the labels show at least two classes."""
        return len(set(y)) > 1

    def labels_in(self, y: Array) -> set[Any]:
        """Return the distinct labels."""
        return set(y.tolist())

    def memberships(self, y: Array, labels: Sequence[Any]) -> NDArray[np.bool_]:
        """Return whether each row's class is each of these labels, with shape (rows, labels)."""
        return y.astype(object)[:, None] == np.fromiter(labels, dtype=object)

    def parse_entry(self, value: Any, classes: Collection[str]) -> Any:
        """Return `value`, the class that a person chose, or refuse it if not in `classes`."""
        if not isinstance(value, str) or value not in classes:
            raise InputError(f"There is no class {quote(value)}. It may have been renamed.")
        return value

    def parse_python_entry(self, value: Any) -> Any:
        """Return one row's class from a Python caller, as plain text or a plain number.

        Raise `InputError` if `value` is a list, is empty, or has some other type.
        """
        return parse_python_class(value)

    def describe_entry(self, entry: Any) -> str:
        """Return one row's class, `entry`, in quotes for a message."""
        return quote(entry)

    def entry_dtype(self, class_dtype: pl.DataType) -> pl.DataType:
        """Return the Polars type of a column of labels: `class_dtype`, as a row has one class."""
        return class_dtype

    def map_classes(self, entry: Any, function: Callable[[Any], Any]) -> Any:
        """Return `function(entry)`, since one row's label, `entry`, is a single class."""
        return function(entry)

    def report_joined_labels(self, y: Array, name: str, known: Sequence[Any]) -> None:
        """Warn if the classes in `y` look like lists of labels, such as "a|b", unless `known`."""
        labels = np.unique(y).tolist()
        separator = infer_label_separator(labels, known)
        if not separator:
            return
        in_python = "a list for each row"
        if separator in LABEL_SEPARATORS:
            option = Option("task", "multilabel", in_python)
        else:
            option = separator_option(separator, in_python)
        splitter = LabelSplitter([separator], map(format_cell, known))
        example = max(labels, key=lambda label: len(splitter.split(label)))
        notify(LooksLikeLists(name, example, option))


class ClassCoder(LabelCoder):
    """A converter between class labels and the tensors that a learner regresses on.

    `labels` holds the classes. Each is encoded as its index there, and its regression target is its
    one-hot vector less that vector's mean.
    """

    notation: ClassVar[Notation] = ClassNotation()
    calibration: ClassVar[type[Calibration]] = TemperatureScaling

    @classmethod
    def from_values(cls, y: Array, name: str = "y", coding: CodingOptions = DEFAULT_CODING) -> Self:
        """Build a coder that numbers the distinct labels of `y` in sorted order.

        Raise `InputError` if there is only one, or too many. Warn the user if they are hundreds of
        numbers, or look like lists of several labels. Messages call the target `name`. A class that
        `coding` names is no list.
        """
        labels = np.unique(y)
        if len(labels) < 2:
            raise InputError(f"{name} holds only one class, {quote(y[0])}. Label rows of another.")
        is_quantity = len(labels) >= _SUSPICIOUSLY_MANY_CLASSES and all(
            parse_number(format_cell(label)) for label in labels
        )
        hint = ClassesAreNumbers(len(labels))
        remedy = hint.message_parts() if is_quantity else ()
        limits.CLASSES.check(len(labels), name, *remedy)
        if is_quantity:
            notify(hint)
        cls.notation.report_joined_labels(labels, name, coding.order)
        return cls(labels)

    def with_values_added(self, y: Array) -> Self:
        """Return this coder if it knows every label in `y`, or else a new one that adds them.

        The new one sorts all its classes afresh, so their indices may change.
        """
        if set(y.tolist()) <= set(self.labels.tolist()):
            return self
        return self.from_values(self.notation.concatenate(self.labels, y))

    def for_group(self, y: Array) -> Self:
        """Return a coder of the pretrained classes, for a new data set whose labels are `y`.

        The classes are converted to text if `y` is text. Raise `InputError` if `y` has a class that
        pretraining did not.
        """
        spellings = [format_cell(label) for label in self.labels.tolist()]
        unknown = sorted(set(map(format_cell, y.tolist())) - set(spellings))
        if unknown:
            known = f"The learner was pretrained on the classes {format_list(spellings)}"
            raise InputError(f"{known}, not {format_list(unknown)}.")
        return type(self)(np.array(spellings, dtype=object)) if y.dtype == object else self

    def match_label_types(self, y: Array) -> Array:
        """Convert labels `y` that were read from a file as text to the type of the model's classes.

        If the model was fitted on the integers 1 and 2, then "1" becomes 1.
        """
        own_labels = self._own_spellings(self.notation.labels_in(y))
        return self.notation.validate(np.fromiter(map(own_labels.get, y.tolist()), dtype=object))

    def encode(self, y: Array) -> Array:
        """Return each label's index among the classes, or refuse an unknown label.

        A label also matches a class that is written the same, so a file's "1" matches the number 1.
        """
        index_of = {label: index for index, label in enumerate(self.labels.tolist())}
        by_spelling = {format_cell(label): index for label, index in index_of.items()}
        indices = [
            index_of[label] if label in index_of else by_spelling.get(format_cell(label))
            for label in y.tolist()
        ]
        if None in indices:
            raise self._unknown_label_error(y[indices.index(None)])
        return np.array(indices, dtype=np.int64)

    def to_codes(self, y: Tensor) -> Tensor:
        """Return the class indices `y` as one-hot vectors less their mean: (rows, classes)."""
        return simplex_codes(y, self.channels)

    def strata(self, y: Tensor) -> Tensor:
        """Return the class indices `y` themselves, so that folds are stratified by class."""
        return y

    def held_out_loss(self, held_out: HeldOut, prior: CalibrationPrior) -> float:
        """Return the total log loss of the held-out outputs, after temperature scaling.

        `prior` regularises that scaling. An example that is marked as unusable, such as the only
        one of its class, has the loss of a uniform prediction.
        """
        _, loss = self._fit_calibration(held_out, prior)
        n_unusable = int((~held_out.usable).sum())
        return loss + n_unusable * math.log(self.channels)

    def calibrate(self, held_out: HeldOut, prior: CalibrationPrior) -> Calibration:
        """Fit the map from the learner's raw outputs to logits, on the examples' held-out outputs.

        If there are no examples, or none can be held out, it rests on `prior`, and the user is
        told.
        """
        if not len(held_out.y):
            notify(NoExamples())
        elif not held_out.usable.any():
            notify(OneExampleEach())
        calibration, _ = self._fit_calibration(held_out, prior)
        return calibration

    def _fit_calibration(
        self, held_out: HeldOut, prior: CalibrationPrior
    ) -> tuple[Calibration, float]:
        """Fit temperature scaling to held-out outputs, under `prior`, and return it and its loss.

        Only the examples in the mask `held_out.usable` count. The only example of a class, for one,
        cannot be held out.
        """
        usable = held_out.usable
        return TemperatureScaling.fit(
            held_out.outputs[usable], held_out.y[usable], held_out.counts, prior
        )

    def from_codes(self, codes: Tensor) -> Tensor:
        """Return each row's class index: the argmax of `codes`, which is (rows, classes)."""
        return codes.argmax(dim=-1)

    def decode(self, y: Tensor) -> Array:
        """Return the label of each class index."""
        return self.labels[y.cpu().numpy()]

    def decide(self, scores: Tensor, calibration: Calibration, tie_order: Tensor) -> Tensor:
        """Return the index of each row's best class, by its logits `scores`.

        Logits within `calibration`'s `tie_margin` times its `temperature` of the best are a tie. It
        goes to the class that ranks lowest in `tie_order`, so that the result does not depend on
        the classes' names.
        """
        assert isinstance(calibration, TemperatureScaling)
        margin = calibration.tie_margin * calibration.temperature
        is_behind = scores < scores.amax(dim=-1, keepdim=True) - margin
        return (tie_order + len(tie_order) * is_behind).argmin(dim=-1)

    def probabilities(self, scores: Tensor) -> Tensor:
        """Return the softmax of each row's scores."""
        return scores.softmax(dim=-1)

    def margins(self, scores: Tensor, calibration: Calibration) -> Tensor:
        """Return each row's highest logit in `scores` minus its second highest.

        `calibration` is not used.
        """
        best_two = scores.topk(2, dim=-1).values
        return best_two[:, 0] - best_two[:, 1]

    def uncertainty(self, rows: ScoredRows, level: float) -> dict[str, Array]:
        """Return {"confidence": the probability of each row's predicted class}.

        `rows` holds the logits and the predicted class indices. `level` is not used.
        """
        confidence = self.probabilities(rows.scores).gather(1, rows.decided[:, None])
        return {CONFIDENCE: confidence[:, 0].cpu().numpy()}

    def blank_row_scores(self, y: Tensor) -> Tensor:
        """Return the logits for a row with no features: the log of each class's share of `y`."""
        shares = y.bincount(minlength=self.channels).double() / max(1, len(y))
        return shares.clamp_min(1e-30).log()

    def explained_direction(self, y: Tensor) -> Tensor:
        """Return weights on the logits that give the number to explain for each class index in `y`.

        That number is the class's logit minus the mean logit, so the weights are a centred one-hot
        vector: (rows, classes).
        """
        return simplex_codes(y, self.channels)

    def examples_agree(self, y: Tensor, decided: Tensor) -> Tensor:
        """Return whether each example has each row's predicted class: (rows, examples).

        `y` holds the examples' class indices, and `decided` the predicted ones.
        """
        return decided[:, None] == y


class ClassScorer(LabelScorer):
    """Judges predicted classes, by accuracy first."""

    constant_name = "commonest class"
    calibration_sentence = (
        "Mean confidence is {mean_confidence:.2f}, and it is on average {calibration_error:.2f} "
        "away from the accuracy of rows like it."
    )
    report_sections = ("classes", "confidence", "confusions")
    suspect_heading = "Chance of your label, were all equally common"

    @classmethod
    def share_right(cls, truth: Array, predicted: Array, weights: ArrayLike | None) -> float:
        """Return the accuracy, with the rows weighted by any `weights`.

        It is scikit-learn's, which raises an error if labels in text are compared with numbers.
        """
        from sklearn.metrics import accuracy_score

        return float(accuracy_score(truth, predicted, sample_weight=weights))

    def baselines(self, *, standardised: bool, balanced: bool) -> dict[str, Baseline]:
        """Return unfitted logistic regression and 1-nearest-neighbour baselines, by name.

        The former is regularised more if the features are `standardised` columns, and weighs all
        classes equally if `balanced`.
        """
        return class_baselines(standardised=standardised, balanced=balanced)

    def constant_prediction(self, y: Array) -> Any:
        """Return the commonest class."""
        labels, counts = np.unique(y, return_counts=True)
        return labels[counts.argmax()]

    def metrics(self, truth: Array, predicted: Array, seed: int) -> dict[str, Score]:
        """Return "accuracy" and "balanced_accuracy", each as a value with its 95% interval.

        The latter is the mean recall of the classes in `truth`. `seed` is not used.
        """
        right = self.are_right(truth, predicted)
        _, class_of_row, sizes = np.unique(truth, return_inverse=True, return_counts=True)
        hits = np.bincount(class_of_row, right)
        # Jeffreys' prior keeps a class that is all right in three rows from looking certain.
        recalls = (hits + 0.5) / (sizes + 1)
        error = 1.96 * np.sqrt((recalls * (1 - recalls) / sizes).sum()) / len(sizes)
        balanced = float((hits / sizes).mean())
        interval = np.clip([balanced - error, balanced + error], 0, 1).tolist()
        return {
            "accuracy": score_proportion(right),
            "balanced_accuracy": Score(balanced, *interval),
        }

    def row_scores(self, truth: Array, predicted: Array) -> Array:
        """Return 1 for each right prediction, and 0 for each wrong one."""
        return self.are_right(truth, predicted).astype(float)

    @property
    def suspicion_threshold(self) -> float:
        """Return minus the probability under which a label looks wrong.

        With few classes, the wrong labels themselves keep every probability well above zero.
        """
        return min(super().suspicion_threshold, -_SUSPECT_SHARE_OF_EVEN / self.coder.channels)

    def assess(self, truth: Array, rows: ScoredRows) -> dict[str, Array]:
        """Return the columns "confidence", "suspicion" and "rival", for finding mislabelled rows.

        The suspicion is minus the model's probability of the row's label in `truth`, and the rival
        is the likeliest class. A rare class is improbable everywhere, so both are computed as if
        all classes were equally common.
        """
        coder = self.coder
        labels = coder.labels.tolist()
        unseen = sorted(set(truth.tolist()) - set(labels))
        if unseen:
            notify(UnseenLabels(unseen))
        is_own_label = coder.notation.memberships(truth, labels)
        balanced = coder.probabilities(rows.scores + rows.balanced_logit_offset).cpu().numpy()
        return coder.uncertainty(rows, 0) | {
            "suspicion": -(balanced * is_own_label).sum(axis=1),
            "rival": coder.labels[balanced.argmax(axis=1)],
        }


CLASSES = TargetKind(
    task="classification",
    notation=ClassCoder.notation,
    coder=ClassCoder,
    scorer=ClassScorer,
    capabilities=frozenset(
        {"classes", "balanced", "find", "promises", "new_classes", "guessed_classes", "themes"}
    ),
)


def class_baselines(*, standardised: bool, balanced: bool) -> dict[str, Baseline]:
    """Return unfitted logistic regression and 1-nearest-neighbour baselines, by name.

    The former is regularised more if the features are `standardised` columns than if they are unit
    vectors. It weighs all classes equally if `balanced`.
    """
    from sklearn.linear_model import LogisticRegression
    from sklearn.neighbors import KNeighborsClassifier

    # Unit vectors are small, and need far less regularising than standardised columns.
    logistic = LogisticRegression(
        C=1 if standardised else 100, max_iter=1000, class_weight="balanced" if balanced else None
    )
    return {"logistic regression": logistic, "1-NN": KNeighborsClassifier(1)}
