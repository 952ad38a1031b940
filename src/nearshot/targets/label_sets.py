"""Any number of labels for each row: 0/1 codes, one logistic map for all, and F1."""

from collections.abc import Collection, Sequence
from typing import Any, Self

import numpy as np
import polars as pl
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import logsigmoid

from nearshot.calibration.multilabel import SharedLogistic, log_odds
from nearshot.calibration.temperature import Prior
from nearshot.core.scores import Score, bootstrapped, share
from nearshot.data import limits
from nearshot.data.cells import is_empty, spell
from nearshot.data.label_sets import (
    NONE,
    SEPARATORS,
    USUAL_FORM,
    Form,
    LabelSet,
    label_sets,
    memberships,
    read_label_sets,
    separator_in,
)
from nearshot.data.table import Table
from nearshot.errors import InputError
from nearshot.notices import Notice, notify
from nearshot.targets.classes import Classes, NoExamples
from nearshot.targets.labelled import Labels
from nearshot.targets.target import (
    DEFAULT_CODING,
    Array,
    CodingOptions,
    HeldOut,
    ScoredRows,
    refuse_gaps,
)
from nearshot.wording import Option


class LabelsNeverSeen(Notice):
    labels: list[Any]
    says = "No example has the label {labels:list}, so it counts as missed."


class LabelsLookJoined(Notice):
    example: str
    option: Option
    says = "{example:quote} counts as one label, but looks like several. If it is, pass {option}."


class LabelSets(Labels):
    task = "multilabel"
    calibration = SharedLogistic
    calibration_sentence = (
        "Mean confidence in a row's whole set of labels is {mean_confidence:.2f}, and it is on "
        "average {calibration_error:.2f} away from the accuracy of rows like it."
    )
    report_sections = ("classes", "confidence")
    suspect_heading = "Chance of its least likely label, or absence"
    constant_name = "commonest labels"
    entry = "several"

    def __init__(self, labels: Array | None = None) -> None:
        super().__init__(labels)
        self.n_strata = 1

    # Reading

    @classmethod
    def validate(cls, y: Array) -> Array:
        """A single label stands for the set of it."""
        refuse_gaps([is_empty(row) for row in y])
        rows = [row if isinstance(row, frozenset | set | list | tuple) else [row] for row in y]
        if any(is_empty(label) for row in rows for label in row):
            raise InputError("y has an empty or NaN label. For a row with no labels, pass [].")
        labels = np.fromiter((label for row in rows for label in row), dtype=object)
        typed = iter(Classes.validate(labels).tolist())
        return label_sets([next(typed) for _ in row] for row in rows)

    @classmethod
    def read_column(
        cls, table: Table, column: str, *, exact: bool, known: Sequence[Any] = (), form: Form
    ) -> tuple[Array, NDArray[np.bool_]]:
        labels = {spell(c) for row in cls.validate(np.fromiter(known, dtype=object)) for c in row}
        return read_label_sets(table, column, form, exact=exact, known=sorted(labels))

    @classmethod
    def to_column(cls, y: Array, column: pl.Series, form: Form = USUAL_FORM) -> pl.Series:
        return form.in_file(y)

    @classmethod
    def to_python(cls, y: Array, form: Form) -> Any:
        return form.in_python(y)

    @classmethod
    def to_json(cls, y: Array) -> list[Any]:
        return list(map(sorted, y))

    @classmethod
    def from_json(cls, values: list[Any]) -> Array:
        return label_sets(values)

    @classmethod
    def is_enough_to_fit(cls, y: Array) -> bool:
        return any(y)

    @classmethod
    def from_values(cls, y: Array, name: str = "y", coding: CodingOptions = DEFAULT_CODING) -> Self:
        if not (labels := sorted(cls.labels_in(y))):
            raise InputError(f"{name} holds no label at all. Label some rows where one applies.")
        limits.CLASSES.check(len(labels), name)
        if mark := separator_in(labels):
            example = next(label for label in labels if mark in label)
            notify(LabelsLookJoined(example, Option("label_separator", (mark,), "them as a list")))
        return cls(Classes.from_json(labels))

    def with_values_added(self, y: Array) -> Self:
        known = LabelSet(self.labels.tolist())
        return (
            self
            if all(row <= known for row in y)
            else self.from_values(self.concatenate(y, label_sets([known])))
        )

    def for_group(self, y: Array) -> Self:
        self.encode(y)
        return self

    def respell(self, y: Array) -> Array:
        own = self._own_spellings(self.labels_in(y))
        return label_sets(map(own.get, row) for row in y)

    @classmethod
    def labels_in(cls, y: Array) -> set[Any]:
        return set().union(*y)

    @classmethod
    def memberships(cls, y: Array, labels: Sequence[Any]) -> NDArray[np.bool_]:
        return memberships(y, labels)

    # Labelling

    @classmethod
    def parse_entry(cls, value: Any, classes: Collection[str]) -> Any:
        labels = value if isinstance(value, list) else [value]
        return sorted({Classes.parse_entry(label, classes) for label in labels})

    @classmethod
    def check_class_name(cls, name: str) -> None:
        if name.lower() == NONE or set(name) & set(SEPARATORS):
            raise InputError(
                f"A label cannot be {NONE} or hold | or ;, which stand between labels."
            )

    @classmethod
    def replace_class(cls, value: Any, old: str, new: str | None) -> Any:
        return sorted({Classes.replace_class(label, old, new) for label in value} - {None})

    # Learning

    def encode(self, y: Array) -> Array:
        y = self.respell(self.validate(y))
        if unknown := self.labels_in(y) - set(self.labels.tolist()):
            raise self._unknown(min(unknown))
        return memberships(y, self.labels.tolist())

    def to_codes(self, y: Tensor) -> Tensor:
        return y.double()

    def from_codes(self, codes: Tensor) -> Tensor:
        return codes > 0.5

    def strata(self, y: Tensor) -> Tensor:
        return torch.zeros(len(y), dtype=torch.long, device=y.device)

    def class_counts(self, y: Tensor) -> Tensor:
        return y.sum(dim=0)

    def encoded_classes(self) -> Tensor:
        return torch.eye(self.channels, dtype=torch.bool)

    def held_out_loss(self, held_out: HeldOut, prior: Prior) -> float:
        return SharedLogistic.fit(held_out.outputs, held_out.y, prior)[1]

    def calibrate(self, held_out: HeldOut, prior: Prior) -> SharedLogistic:
        if not len(held_out.y):
            notify(NoExamples())
        return SharedLogistic.fit(held_out.outputs, held_out.y, prior)[0]

    # Answering

    def decide(self, scores: Tensor, calibration: SharedLogistic, tie_order: Tensor) -> Tensor:
        is_best = scores == scores.amax(dim=-1, keepdim=True)
        is_first = is_best & (is_best.cumsum(dim=-1) == 1)
        return (scores >= calibration.cut) | (is_first & bool(calibration.never_none))

    def decode(self, y: Tensor) -> Array:
        return label_sets(self.labels[row].tolist() for row in y.cpu().numpy())

    def probabilities(self, scores: Tensor) -> Tensor:
        return scores.sigmoid()

    def margins(self, scores: Tensor, calibration: SharedLogistic) -> Tensor:
        return (scores - calibration.cut).abs().amin(dim=-1)

    def uncertainty(self, answers: ScoredRows, level: float) -> dict[str, Array]:
        """That the whole set is right, were the labels independent given the row."""
        scores = answers.scores.double()
        chance = logsigmoid(scores.where(answers.decided, -scores)).sum(dim=-1).exp()
        if answers.calibration.never_none and self.channels > 1:
            chance /= logsigmoid(-scores).sum(dim=-1).expm1().neg().clamp_min(1e-300)
        return {"confidence": chance.clamp_max(1).to(answers.scores).cpu().numpy()}

    def prior_scores(self, y: Tensor) -> Tensor:
        return log_odds(y.double().sum(dim=0), len(y))

    def explained_direction(self, y: Tensor) -> Tensor:
        """The sum of the given labels' logits or, with none, minus the mean of all."""
        return y.double().where(y.any(dim=-1, keepdim=True), -1 / self.channels)

    def examples_agree(self, y: Tensor, decided: Tensor) -> Tensor:
        have_none = ~decided.any(dim=-1, keepdim=True) & ~y.any(dim=-1)
        return (decided.float() @ y.float().mT > 0) | have_none

    # Evaluating

    def baselines(self, *, standardised: bool, balanced: bool) -> dict[str, Any]:
        """One-vs-rest finds almost no label unless it is balanced."""
        from sklearn.multiclass import OneVsRestClassifier

        linear, nearest = Classes().baselines(standardised=standardised, balanced=True).items()
        return {
            linear[0]: _OnSets(OneVsRestClassifier(linear[1]), self),
            nearest[0]: _OnSets(nearest[1], self),
        }

    def constant_prediction(self, y: Array) -> Any:
        """The commonest labels, as many as give the best F1."""
        counts = memberships(y, self.labels.tolist()).sum(axis=0)
        order = np.argsort(-counts, kind="stable")
        f1 = counts[order].cumsum() / (len(y) * np.arange(1, len(order) + 1) + counts.sum())
        return LabelSet(self.labels[order[: f1.argmax() + 1]].tolist())

    def assess(self, truth: Array, answers: ScoredRows) -> dict[str, Array]:
        if unseen := sorted(self.labels_in(truth) - set(self.labels.tolist())):
            notify(LabelsNeverSeen(unseen))
        chances = self.probabilities(answers.scores).cpu().numpy()
        own = np.where(memberships(truth, self.labels.tolist()), chances, 1 - chances)
        # Given labels are rare, so they are measured against their frequency.
        fair = self.probabilities(answers.scores + answers.balanced_logit_offset).cpu().numpy()
        least = np.maximum(own, np.where(own == chances, fair, 0)).min(axis=1)
        return self.uncertainty(answers, 0) | {"suspicion": -least}

    def metrics(self, truth: Array, predicted: Array, seed: int) -> dict[str, Score]:
        labels = sorted(frozenset().union(*truth, *predicted))
        true, given = (1.0 * memberships(y, labels) for y in (truth, predicted))
        hits, both, rows = 2 * true * given, true + given, np.arange(len(truth))

        def macro(drawn: Array) -> float:
            times = np.bincount(drawn, minlength=len(rows))
            sizes = times @ both
            return np.mean((times @ hits)[sizes > 0] / sizes[sizes > 0]) if sizes.any() else 1

        def micro(hits: Array, both: Array) -> float:
            return hits.sum() / both.sum() if both.any() else 1

        return {
            "micro_f1": bootstrapped(micro, hits.sum(axis=1), both.sum(axis=1), seed=seed),
            "macro_f1": bootstrapped(macro, rows, seed=seed),
            "exact_match": share(truth == predicted),
        }

    def row_scores(self, truth: Array, predicted: Array) -> Array:
        """F1 is a ratio, so these are its linear approximation."""
        pairs = list(zip(truth, predicted, strict=True))
        hits, both = np.array([(2 * len(a & b), len(a) + len(b)) for a, b in pairs]).T
        f1 = hits.sum() / max(1, both.sum())
        return f1 + (hits - f1 * both) / (both.mean() or 1)


class _OnSets:
    """A scikit-learn model of 0/1 matrices, as one of sets."""

    def __init__(self, model: Any, target: LabelSets) -> None:
        self.model, self.target = model, target

    def fit(self, x: Array, y: Array) -> Self:
        coded = self.target.encode(y).astype(int)
        self.model.fit(x, coded if coded.shape[1] > 1 else coded[:, 0])
        return self

    def predict(self, x: Array) -> Array:
        return self.target.decode(torch.tensor(self.model.predict(x) > 0).view(len(x), -1))
