"""One class for each row: simplex codes, temperature scaling, and accuracy."""

import math
from collections.abc import Collection, Sequence
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from torch import Tensor

from nearshot.calibration.temperature import Calibration, Prior, TemperatureScaling
from nearshot.core.likelihoods import simplex_codes
from nearshot.core.scores import Score, share
from nearshot.data import limits
from nearshot.data.cells import is_empty, spell
from nearshot.data.label_sets import USUAL_FORM, Form, separator_in
from nearshot.data.labels import read_labels
from nearshot.data.numbers import readings
from nearshot.data.table import Table
from nearshot.errors import InputError
from nearshot.notices import Notice, notify
from nearshot.targets.labelled import Labels
from nearshot.targets.target import (
    DEFAULT_CODING,
    Array,
    CodingOptions,
    HeldOut,
    ScoredRows,
    refuse_gaps,
)
from nearshot.wording import Option, listing, quote

_SUSPICIOUSLY_MANY = 300


class ClassesAreNumbers(Notice):
    classes: int
    says = (
        "The target has {classes:,} classes, and they are numbers. If it is a quantity, use "
        "{option}."
    )
    option = Option("task", "regression", "InContextRegressor")


class LooksLikeLists(Notice):
    target: str
    example: str
    option: Option
    says = (
        "{target} looks like lists of labels, such as {example:quote}, and each combination now "
        "counts as one class. For several labels a row, pass {option}."
    )


class OneExampleEach(Notice):
    says = (
        "With at most one example in each class none can be held out, so accuracy cannot be "
        "estimated, and confidence and familiarity use defaults."
    )


class NoExamples(Notice):
    says = (
        "With no examples, answers rest on the classes' names and descriptions, and confidence is "
        "only a default. Label a few rows of each class to improve and check both."
    )


class UnseenLabels(Notice):
    labels: list[Any]
    says = "No example has the label {labels:list}, so those rows count as wrong."


class Classes(Labels):
    task = "classification"
    calibration: ClassVar[type[Calibration]] = TemperatureScaling
    calibration_sentence = (
        "Mean confidence is {mean_confidence:.2f}, and it is on average {calibration_error:.2f} "
        "away from the accuracy of rows like it."
    )
    report_sections = ("classes", "confidence", "confusions")
    suspect_heading = "Chance of your label, were all equally common"
    constant_name = "commonest class"
    entry = "one"

    @classmethod
    def validate(cls, y: Array) -> Array:
        labels = y.tolist()
        refuse_gaps([is_empty(label) for label in labels])
        if all(are_texts := [isinstance(label, str) for label in labels]):
            return y.astype(object)
        if any(are_texts) or np.array(labels).dtype.kind not in "biuf":
            raise InputError("Unknown label type: labels must be all text or all whole numbers.")
        y = np.array(labels) if y.dtype.kind == "O" else y
        if y.dtype.kind == "f" and not (np.isfinite(y).all() and (y == y.round()).all()):
            raise InputError(
                "Unknown label type: y is continuous or infinite. Use InContextRegressor."
            )
        return y

    @classmethod
    def read_column(
        cls, table: Table, column: str, *, exact: bool, known: Sequence[Any] = (), form: Form
    ) -> tuple[Array, NDArray[np.bool_]]:
        labels = read_labels(table, column, exact=exact, known=list(map(spell, set(known))))
        return (found := np.array(labels, dtype=object)), found != ""

    @classmethod
    def to_column(cls, y: Array, column: pl.Series, form: Form = USUAL_FORM) -> pl.Series:
        if y.dtype == object and (column.dtype.is_numeric() or column.dtype == pl.Boolean):
            cells = {spell(cell): cell for cell in column.unique()}
            if set(y) <= set(cells):  # A pretrained learner may know classes that the file lacks.
                return pl.Series([cells[label] for label in y], dtype=column.dtype)
        return pl.Series(y.tolist() if y.dtype == object else y)

    @classmethod
    def is_enough_to_fit(cls, y: Array) -> bool:
        return len(set(y)) > 1

    @classmethod
    def from_values(cls, y: Array, name: str = "y", coding: CodingOptions = DEFAULT_CODING) -> Self:
        if len(labels := np.unique(y)) < 2:
            raise InputError(f"{name} holds only one class, {quote(y[0])}. Label rows of another.")
        hint = ClassesAreNumbers(len(labels))
        is_numeric = len(labels) >= _SUSPICIOUSLY_MANY and all(readings(spell(c)) for c in labels)
        limits.CLASSES.check(len(labels), name, *(hint.words() if is_numeric else ()))
        if is_numeric:
            notify(hint)
        if mark := separator_in(labels.tolist()):
            flag = ("label_separator", mark) if mark == "," else ("task", "multilabel")
            example = next(label for label in labels if mark in label)
            notify(LooksLikeLists(name, example, Option(*flag, "a list for each row")))
        return cls(labels)

    def with_values_added(self, y: Array) -> Self:
        if set(y.tolist()) <= set(self.labels.tolist()):
            return self
        return self.from_values(self.concatenate(self.labels, y))

    def for_group(self, y: Array) -> Self:
        spelled = list(map(spell, self.labels.tolist()))
        if unknown := sorted(set(map(spell, y.tolist())) - set(spelled)):
            known = f"The learner was pretrained on the classes {listing(spelled)}"
            raise InputError(f"{known}, not {listing(unknown)}.")
        return type(self)(np.array(spelled, dtype=object)) if y.dtype == object else self

    def respell(self, y: Array) -> Array:
        own = self._own_spellings(self.labels_in(y))
        return self.validate(np.fromiter(map(own.get, y.tolist()), dtype=object))

    @classmethod
    def labels_in(cls, y: Array) -> set[Any]:
        return set(y.tolist())

    @classmethod
    def memberships(cls, y: Array, labels: Sequence[Any]) -> NDArray[np.bool_]:
        return y.astype(object)[:, None] == np.fromiter(labels, dtype=object)

    @classmethod
    def parse_entry(cls, value: Any, classes: Collection[str]) -> Any:
        if not isinstance(value, str) or value not in classes:
            raise InputError(f"There is no class {quote(value)}. It may have been renamed.")
        return value

    @classmethod
    def replace_class(cls, value: Any, old: str, new: str | None) -> Any:
        return new if value == old else value

    def encode(self, y: Array) -> Array:
        """Labels also match by their spelling, since a file's are always text."""
        places = {label: place for place, label in enumerate(self.labels.tolist())}
        spelled = {spell(label): place for label, place in places.items()}
        found = [places[one] if one in places else spelled.get(spell(one)) for one in y.tolist()]
        if None in found:
            raise self._unknown(y[found.index(None)])
        return np.array(found, dtype=np.int64)

    def to_codes(self, y: Tensor) -> Tensor:
        return simplex_codes(y, self.channels)

    explained_direction = to_codes

    def from_codes(self, codes: Tensor) -> Tensor:
        return codes.argmax(dim=-1)

    def strata(self, y: Tensor) -> Tensor:
        return y

    def held_out_loss(self, held_out: HeldOut, prior: Prior) -> float:
        unjudged = int((~held_out.usable).sum())
        return self._fitted(held_out, prior)[1] + unjudged * math.log(self.channels)

    def calibrate(self, held_out: HeldOut, prior: Prior) -> Calibration:
        if not len(held_out.y):
            notify(NoExamples())
        elif not held_out.usable.any():
            notify(OneExampleEach())
        return self._fitted(held_out, prior)[0]

    def _fitted(self, held_out: HeldOut, prior: Prior) -> tuple[Calibration, float]:
        outputs, usable = held_out.outputs, held_out.usable
        return TemperatureScaling.fit(outputs[usable], held_out.y[usable], held_out.counts, prior)

    def decide(self, scores: Tensor, calibration: TemperatureScaling, tie_order: Tensor) -> Tensor:
        """Ties, to within rounding, go by the examples' content and not by a label's spelling."""
        margin = calibration.tie_margin * calibration.temperature
        behind = scores < scores.amax(dim=-1, keepdim=True) - margin
        return (tie_order + len(tie_order) * behind).argmin(dim=-1)

    def decode(self, y: Tensor) -> Array:
        return self.labels[y.cpu().numpy()]

    def prior_scores(self, y: Tensor) -> Tensor:
        return (
            (y.bincount(minlength=self.channels).double() / max(1, len(y))).clamp_min(1e-30).log()
        )

    def probabilities(self, scores: Tensor) -> Tensor:
        return scores.softmax(dim=-1)

    def margins(self, scores: Tensor, calibration: TemperatureScaling) -> Tensor:
        return scores.topk(2, dim=-1).values.diff(dim=-1)[:, 0].neg()

    def uncertainty(self, answers: ScoredRows, level: float) -> dict[str, Array]:
        chances = self.probabilities(answers.scores).gather(1, answers.decided[:, None])
        return {"confidence": chances[:, 0].cpu().numpy()}

    def examples_agree(self, y: Tensor, decided: Tensor) -> Tensor:
        return decided[:, None] == y

    def baselines(self, *, standardised: bool, balanced: bool) -> dict[str, Any]:
        from sklearn.linear_model import LogisticRegression
        from sklearn.neighbors import KNeighborsClassifier

        # Unit vectors are small, and need far less regularising than standardised columns.
        linear = LogisticRegression(C=1 if standardised else 100, max_iter=1000)
        linear.set_params(class_weight="balanced" if balanced else None)
        return {"logistic regression": linear, "1-NN": KNeighborsClassifier(1)}

    def constant_prediction(self, y: Array) -> Any:
        labels, counts = np.unique(y, return_counts=True)
        return labels[counts.argmax()]

    def assess(self, truth: Array, answers: ScoredRows) -> dict[str, Array]:
        """The suspicion is minus the probability of the row's own label.

        A rare class is improbable everywhere, so it is judged as if all were equally common.
        """
        if unseen := sorted(set(truth.tolist()) - set(self.labels.tolist())):
            notify(UnseenLabels(unseen))
        is_own = self.memberships(truth, self.labels.tolist())
        fair = self.probabilities(answers.scores + answers.balanced_logit_offset).cpu().numpy()
        doubt = {
            "suspicion": -(fair * is_own).sum(axis=1),
            "rival": self.labels[fair.argmax(axis=1)],
        }
        return self.uncertainty(answers, 0) | doubt

    def metrics(self, truth: Array, predicted: Array, seed: int) -> dict[str, Score]:
        right = truth == predicted
        _, labels, sizes = np.unique(truth, return_inverse=True, return_counts=True)
        hits = np.bincount(labels, right)
        # Jeffreys' prior keeps a class that is all right in three rows from looking certain.
        recalls = (hits + 0.5) / (sizes + 1)
        error = 1.96 * np.sqrt((recalls * (1 - recalls) / sizes).sum()) / len(sizes)
        balanced = float((hits / sizes).mean())
        interval = np.clip([balanced - error, balanced + error], 0, 1).tolist()
        return {"accuracy": share(right), "balanced_accuracy": Score(balanced, *interval)}

    def row_scores(self, truth: Array, predicted: Array) -> Array:
        return 1.0 * (predicted == truth)
