"""One of some ordered levels for each row: ordinal regression, the median, and absolute error."""

from collections.abc import Collection, Sequence
from numbers import Real
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from nearshot.calibration.ordinal import OrdinalScaling, scale_axis, stretched
from nearshot.calibration.temperature import Calibration, Prior
from nearshot.core.scores import Score, bootstrapped, share
from nearshot.data import limits
from nearshot.data.cells import spell
from nearshot.data.label_sets import Form
from nearshot.data.levels import in_order, numbers_of, one_spelling
from nearshot.data.table import Table
from nearshot.errors import InputError
from nearshot.notices import Notice, notify
from nearshot.targets.classes import Classes, ClassesAreNumbers
from nearshot.targets.numbers import Numbers
from nearshot.targets.target import DEFAULT_CODING, Array, CodingOptions, HeldOut, ScoredRows
from nearshot.wording import Option, listing, quote

_CONTRAST = 0.3
_REGRESSION = ClassesAreNumbers.option


class LevelsOrdered(Notice):
    target: str
    levels: str
    says = "{target} has the levels {levels}."
    is_routine = True


class Ratings(Classes):
    """Its `labels` are in order. A level's code lies mostly along one axis, the scale."""

    task = "ordinal"
    calibration = OrdinalScaling
    constant_name = "median level"
    is_ordered = True
    metric_sign = -1

    def __init__(self, labels: Array, contrast: float = _CONTRAST) -> None:
        super().__init__(labels)
        self.contrast = contrast

    @classmethod
    def validate(cls, y: Array) -> Array:
        """Half stars are levels too."""
        are_numbers = y.dtype == object and all(isinstance(one, Real) for one in y)
        own = np.array(y.tolist()) if are_numbers and len(y) else y
        return own if own.dtype.kind == "f" and np.isfinite(own).all() else super().validate(y)

    @classmethod
    def read_column(
        cls, table: Table, column: str, *, exact: bool, known: Sequence[Any] = (), form: Form
    ) -> tuple[Array, NDArray[np.bool_]]:
        labels, has = super().read_column(table, column, exact=exact, known=known, form=form)
        return np.array(one_spelling(labels.tolist(), map(spell, set(known))), dtype=object), has

    @classmethod
    def from_values(cls, y: Array, name: str = "y", coding: CodingOptions = DEFAULT_CODING) -> Self:
        if len(found := np.unique(y)) < 2:
            raise InputError(f"{name} holds only one level, {quote(y[0])}. Label rows of another.")
        cls.check_class_count(len(found), name)
        return cls(
            np.array(cls.sort_classes_or_refuse(coding.order, found.tolist(), name), found.dtype)
        )

    @classmethod
    def from_saved(cls, labels: Any, calibration: OrdinalScaling) -> Self:
        return cls(labels, calibration.contrast)

    @classmethod
    def check_class_count(cls, n_classes: int, name: str) -> None:
        limits.LEVELS.check(n_classes, name, "For a quantity, use ", _REGRESSION, ".")

    @classmethod
    def sort_classes_or_refuse(
        cls, listed: Sequence[Any], labels: Collection[Any], name: str
    ) -> list[Any]:
        if (levels := in_order(listed, labels)) is None:
            others = listing(sorted(set(labels) - set(listed)))
            raise InputError(
                f"{name} has levels whose order cannot be told: {others}. List them "
                "all, lowest first, as in ",
                Option("classes", "low,middle,high", "classes=['low', 'middle', 'high']"),
                ".",
            )
        return levels

    @classmethod
    def sort_classes(cls, known: Sequence[Any], more: Collection[Any]) -> list[Any]:
        return in_order(known, more) or super().sort_classes(known, more)

    def with_values_added(self, y: Array) -> Self:
        if set(y.tolist()) <= set(known := self.labels.tolist()):
            return self
        return self.from_values(
            self.concatenate(self.labels, y), coding=CodingOptions(tuple(known))
        )

    def respell(self, y: Array) -> Array:
        """Half stars too take the type of this target's own."""
        if self.labels.dtype.kind in "iuf" and (found := numbers_of(own := list(set(y.tolist())))):
            y = np.array(list(map(dict(zip(own, found, strict=True)).get, y.tolist())))
            return y if (y % 1).any() else y.astype(self.labels.dtype)
        return super().respell(y)

    def options_for_subset(self, coding: CodingOptions) -> CodingOptions:
        return coding._replace(order=tuple(self.labels.tolist()))

    def report_coding(self, name: str) -> None:
        notify(LevelsOrdered(name, " < ".join(map(quote, self.labels.tolist()))))

    # Learning

    def to_codes(self, y: Tensor) -> Tensor:
        return self.class_values_to_codes(super().to_codes(y))

    def class_values_to_codes(self, values: Tensor) -> Tensor:
        return stretched(values, 1, self.contrast)

    def from_codes(self, codes: Tensor) -> Tensor:
        return stretched(codes, 1, 1 / self.contrast).argmax(dim=-1)

    def indicators(self, y: Tensor) -> Tensor:
        return super().to_codes(y) > 0

    def _fitted(self, held_out: HeldOut, prior: Prior) -> tuple[Calibration, float]:
        usable = held_out.usable
        judged = (held_out.outputs[usable], held_out.y[usable], held_out.counts)
        return OrdinalScaling.fit(*judged, prior, self.contrast)

    # Answering

    def decide(self, scores: Tensor, calibration: Any, tie_order: Tensor) -> Tensor:
        """The median, which has the least absolute error to be expected."""
        return (self._below(scores) < 0.5 - 1e-9).sum(dim=-1)

    def margins(self, scores: Tensor, calibration: Any) -> Tensor:
        return self._below(scores).logit(1e-12).abs().amin(dim=-1)

    def _below(self, scores: Tensor) -> Tensor:
        return self.probabilities(scores.double()).cumsum(dim=-1)[:, :-1]

    def explained_direction(self, y: Tensor) -> Tensor:
        """The logits' slope over the levels: the log odds of a level against the one below."""
        axis = scale_axis(self.channels).to(y.device)
        return (axis * (axis[1] - axis[0])).expand(len(y), -1)

    contribution_strength = Numbers.contribution_strength

    def supporting_sign(self, y: Tensor, decided: Tensor) -> Tensor:
        middle = y.double().mean() if len(y) else (self.channels - 1) / 2
        return 2.0 * (decided >= middle) - 1

    # Evaluating

    def baselines(self, *, standardised: bool, balanced: bool) -> dict[str, Any]:
        ridge = Numbers().baselines(standardised=standardised, balanced=False)["ridge regression"]
        others = super().baselines(standardised=standardised, balanced=balanced)
        return {"rounded ridge regression": _Rounded(self, ridge), **others}

    def assess(self, truth: Array, answers: ScoredRows) -> dict[str, Array]:
        self._places(truth)  # A level with no place has no error either.
        return super().assess(truth, answers)

    def constant_prediction(self, y: Array) -> Any:
        return y[np.argsort(self._places(y), kind="stable")[(len(y) - 1) // 2]]

    def metrics(self, truth: Array, predicted: Array, seed: int) -> dict[str, Score]:
        errors = -self.row_scores(truth, predicted)
        return {"mae": bootstrapped(np.mean, errors, seed=seed), "accuracy": share(errors == 0)}

    def row_scores(self, truth: Array, predicted: Array) -> Array:
        return -np.abs(np.subtract(*np.split(self._places(np.r_[truth, predicted]), 2)))

    def _places(self, y: Array) -> Array:
        """A level's own number, where the order follows those; or else its rank."""
        known = self.labels.tolist()
        levels = self.sort_classes_or_refuse(known, set(y.tolist()), "the target")
        numbers = numbers_of(levels) or []
        follows = numbers and sorted(numbers) in (numbers, numbers[::-1])
        places = np.array(numbers if follows else range(len(levels)), dtype=float)
        return places[type(self)(np.array(levels, dtype=object)).encode(y)]


class _Rounded:
    """A regressor on the levels' ranks."""

    def __init__(self, target: Ratings, regressor: Any) -> None:
        self.target, self.regressor = target, regressor

    def fit(self, x: Array, y: Array) -> Self:
        self.regressor.fit(x, self.target.encode(y))
        return self

    def predict(self, x: Array) -> Array:
        ranks = self.regressor.predict(x).round().clip(0, self.target.channels - 1)
        return self.target.decode(torch.tensor(ranks).long())
