"""One of some ordered levels for each row: ordinal regression, the median, and absolute error."""

from collections.abc import Collection, Sequence
from numbers import Real
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from nearshot.calibration.base import Calibration, CalibrationPrior
from nearshot.calibration.ordinal import OrdinalScaling, rating_axis, stretch_levels
from nearshot.core.scores import Score, score_by_bootstrap, score_proportion
from nearshot.data import limits
from nearshot.data.cells import format_cell
from nearshot.data.codebook import Codebook
from nearshot.data.label_sets import LabelSetFormat
from nearshot.data.levels import (
    insert_levels,
    is_number_scale,
    parse_level_numbers,
    unify_number_spellings,
)
from nearshot.data.table import Table
from nearshot.errors import InputError
from nearshot.notices import Notice, notify
from nearshot.targets.classes import ClassCoder, ClassesAreNumbers, ClassNotation, ClassScorer
from nearshot.targets.coder import DEFAULT_CODING, Coder, CodingOptions, HeldOut, ScoredRows
from nearshot.targets.kind import TargetKind
from nearshot.targets.notation import Array, ClassOrder
from nearshot.targets.numbers import ridge_baseline, signed_strength
from nearshot.targets.scorer import Baseline, Scorer
from nearshot.wording import Option, format_list, quote

_CONTRAST = 0.3
"""The factor by which a level's one-hot code is shrunk in all directions but low to high."""


class LevelsOrdered(Notice):
    """The order in which the levels were put."""

    target: str
    levels: str
    says = "{target} has the levels {levels}."
    severity = "routine"
    warns_in_python = False


class RatingNotation(ClassNotation):
    """A value is one level of a scale. The levels are numbers, or words in a given order."""

    def validate(self, y: Array) -> Array:
        """Check that the ratings `y` are all text or all numbers, and return them in one type.

        Unlike classes, they may be fractions, such as 3.5 stars. A missing value raises
        `InputError`.
        """
        levels = y
        if y.dtype == object and len(y) and all(isinstance(level, Real) for level in y):
            levels = np.array(y.tolist())
        if levels.dtype.kind == "f" and np.isfinite(levels).all():
            return levels
        return super().validate(y)

    def read_column(
        self,
        table: Table,
        column: str,
        *,
        exact: bool,
        known: Sequence[Any] = (),
        form: LabelSetFormat,
    ) -> tuple[Array, NDArray[np.bool_]]:
        """Read the target `column`, and return each row's rating as text and whether it has one.

        Equal numbers, such as "2" and "2.0", get one spelling, which is that of a `known` level if
        one matches. `exact` keeps apart words that differ in case or spacing. `form` is not used.
        """
        labels, has_label = super().read_column(table, column, exact=exact, known=known, form=form)
        levels = unify_number_spellings(labels.tolist(), map(format_cell, set(known)))
        return np.array(levels, dtype=object), has_label

    def check_new_labels(self, labels: Sequence[Any]) -> None:
        """Raise `InputError` if a new level is text, since its place on the scale is unknown."""
        if any(isinstance(label, str) for label in labels):
            raise InputError("Levels in words need their order. Pass classes=, lowest first.")

    def check_class_count(self, n_classes: int, name: str) -> None:
        """Raise `InputError` if `n_classes` is more levels than a rating can have.

        The error calls their source `name`, and suggests a regression.
        """
        limits.LEVELS.check(n_classes, name, "For a quantity, use ", ClassesAreNumbers.option, ".")

    def sort_classes(self, known: Sequence[Any], more: Collection[Any]) -> list[Any]:
        """Merge the levels `more` into a rating's ordered levels `known`, and return them all.

        They go in by their numbers or, if those cannot place them, at the end.
        """
        return insert_levels(known, more) or super().sort_classes(known, more)

    def sort_classes_or_refuse(
        self, known: Sequence[Any], more: Collection[Any], name: str
    ) -> list[Any]:
        """Merge the levels `more` into a rating's ordered levels `known`, and return them all.

        They go in by their numbers. If those cannot place them, raise an `InputError` that calls
        the target `name`.
        """
        levels = insert_levels(known, more)
        if levels is None:
            unplaced = format_list(sorted(set(more) - set(known)))
            raise InputError(
                f"{name} has levels whose order cannot be told: {unplaced}. List them "
                "all, lowest first, as in ",
                Option("classes", "low,middle,high", "classes=['low', 'middle', 'high']"),
                ".",
            )
        return levels

    def class_order(self, names: list[str]) -> ClassOrder:
        """Return what orders a rating's levels: their "numbers", or an order "chosen" by a person.

        It is "numbers" if all the `names` are bare numbers, in rising or falling order.
        """
        return "numbers" if is_number_scale(names) else "chosen"

    def levels_in(self, codebook: Codebook) -> Codebook:
        """Return the rating's levels in order, which are the whole of `codebook`.

        A codebook is a dict from each class's label to its description, in the user's order.
        """
        return codebook

    def insert_class(self, names: list[str], name: str, after: str | None) -> list[str]:
        """Return a rating's ordered levels `names`, with the new level `name` inserted.

        If the levels are sorted bare numbers (not "4 stars"), it must be one too, and goes in by
        its value. Otherwise it goes just after the level `after`, or first if that is "". An
        `after` of None is then refused, unless `names` is empty.
        """
        if is_number_scale(names):
            return _insert_number(names, name)
        if not names:
            return [name]
        if after is None:
            raise InputError(f"Say where {quote(name)} goes among the other levels.")
        place = names.index(after) + 1 if after else 0
        return [*names[:place], name, *names[place:]]

    def reposition_class(self, names: list[str], name: str, before: list[str]) -> list[str]:
        """Return the levels `names`, with the renamed or restored level `name` sorted into place.

        It moves only if it is a bare number, and the levels `before` that change were sorted ones.
        """
        if not (is_number_scale(before) and is_number_scale([name])):
            return names
        return _insert_number([other for other in names if other != name], name)

    def adopt_classes(self, names: list[str], *, keep_order: bool) -> list[str]:
        """Check the classes `names` and return them as levels, when the task changes to a rating.

        They are sorted if each has a distinct, comparable number, unless `keep_order` is set.
        """
        names = super().adopt_classes(names, keep_order=keep_order)
        if keep_order:
            return names
        return insert_levels([], names) or names


class RatingCoder(ClassCoder):
    """A converter between a rating's ordered levels and the vectors that a learner regresses on.

    `labels` holds the levels, lowest first. A level's vector is its centred one-hot vector,
    multiplied by `contrast` in every direction but that from low to high. So 1 treats the levels as
    unrelated classes, and a value near 0 as points on a line.
    """

    notation = RatingNotation()
    calibration = OrdinalScaling

    def __init__(self, labels: Array | None, contrast: float = _CONTRAST) -> None:
        super().__init__(labels)
        self.contrast = contrast

    @classmethod
    def from_values(cls, y: Array, name: str = "y", coding: CodingOptions = DEFAULT_CODING) -> Self:
        """Build a coder that numbers the distinct ratings of `y` along their scale.

        The order is the user's, in `coding`, whose levels are kept even if `y` lacks them, or else
        that of the levels' own numbers. If neither tells it, or `y` has only one level or too many,
        raise an `InputError` that calls the target `name`.
        """
        distinct = np.unique(y)
        if len(distinct) < 2:
            raise InputError(f"{name} holds only one level, {quote(y[0])}. Label rows of another.")
        cls.notation.check_class_count(len(distinct), name)
        levels = cls.notation.sort_classes_or_refuse(coding.order, distinct.tolist(), name)
        return cls(np.array(levels, distinct.dtype))

    @classmethod
    def from_saved(cls, labels: Array | None, calibration: Calibration) -> Self:
        """Rebuild a saved rating model's coder, from its ordered levels `labels`.

        `calibration` stores the coder's one setting, `contrast`: how far the levels are treated as
        separate classes, rather than as points on a line.
        """
        assert isinstance(calibration, OrdinalScaling)
        return cls(labels, calibration.contrast)

    def with_values_added(self, y: Array) -> Self:
        """Return this coder if it knows every level in `y`, or else a new one that adds them.

        New levels go in by their numbers. Raise `InputError` if those cannot place them.
        """
        known = self.labels.tolist()
        if set(y.tolist()) <= set(known):
            return self
        all_levels = self.notation.concatenate(self.labels, y)
        return self.from_values(all_levels, coding=CodingOptions(order=tuple(known)))

    def options_for_subset(self, coding: CodingOptions) -> CodingOptions:
        """Return the options `coding` with the rating's levels listed in their order.

        A refit on only some of the examples, which may lack a level, then orders them the same way.
        """
        return coding._replace(order=tuple(self.labels.tolist()))

    def report_coding(self, name: str) -> None:
        """Tell the user the order of the levels of the target `name`."""
        notify(LevelsOrdered(name, " < ".join(map(quote, self.labels.tolist()))))

    def match_label_types(self, y: Array) -> Array:
        """Convert ratings `y` that were read from a file as text to the type of the model's levels.

        If the model was fitted on numbers, then "3.5" becomes 3.5.
        """
        spellings = list(set(y.tolist()))
        numbers = parse_level_numbers(spellings) if self.labels.dtype.kind in "iuf" else None
        if not numbers:
            return super().match_label_types(y)
        number_of = dict(zip(spellings, numbers, strict=True))
        levels = np.array([number_of[spelling] for spelling in y.tolist()])
        return levels if (levels % 1).any() else levels.astype(self.labels.dtype)

    def to_codes(self, y: Tensor) -> Tensor:
        """Return the vector that the learner regresses on for each level's index: (rows, levels).

        It is the centred one-hot vector, shrunk in every direction but that from low ratings to
        high. Neighbouring levels thus get similar vectors.
        """
        return self.class_values_to_codes(super().to_codes(y))

    def class_values_to_codes(self, values: Tensor) -> Tensor:
        """Shrink each row of `values`, (rows, levels), towards a straight line over the levels.

        A row's linear trend across the levels is kept, and the rest is multiplied by
        `self.contrast`. This turns centred one-hot vectors into the learner's regression targets.
        """
        return stretch_levels(values, 1, self.contrast)

    def indicators(self, y: Tensor) -> Tensor:
        """Return the level indices `y` as a Boolean one-hot matrix, with shape (rows, levels)."""
        return super().to_codes(y) > 0

    def _fit_calibration(
        self, held_out: HeldOut, prior: CalibrationPrior
    ) -> tuple[Calibration, float]:
        """Fit an ordinal logit model to held-out outputs, under `prior`. Return it and its loss.

        Only the examples in the mask `held_out.usable` count. The only example of a level, for one,
        cannot be held out.
        """
        usable = held_out.usable
        return OrdinalScaling.fit(
            held_out.outputs[usable], held_out.y[usable], held_out.counts, prior, self.contrast
        )

    def from_codes(self, codes: Tensor) -> Tensor:
        """Return the level's index for each of the learner's outputs `codes`, (rows, levels).

        `to_codes` shrinks one-hot vectors towards a line. This undoes that, and takes the argmax.
        """
        return stretch_levels(codes, 1, 1 / self.contrast).argmax(dim=-1)

    def decide(self, scores: Tensor, calibration: Calibration, tie_order: Tensor) -> Tensor:
        """Return the index of each row's median level, under the softmax of its logits `scores`.

        The median has the least expected absolute error. The other arguments are unused.
        """
        return (self._cumulative_probabilities(scores) < 0.5 - 1e-9).sum(dim=-1)

    def margins(self, scores: Tensor, calibration: Calibration) -> Tensor:
        """Return how near each row's predicted (median) level is to changing, in log odds.

        It changes when a cumulative probability crosses one half, so this is the least absolute log
        odds of any of those. `scores` are the levels' logits. `calibration` is not used.
        """
        return self._cumulative_probabilities(scores).logit(1e-12).abs().amin(dim=-1)

    def _cumulative_probabilities(self, scores: Tensor) -> Tensor:
        """Return the probability of each level or a lower one, from the levels' logits `scores`.

        The highest level is left out, so the result is (rows, levels − 1).
        """
        return self.probabilities(scores.double()).cumsum(dim=-1)[:, :-1]

    def check_class_can_be_explained(self) -> None:
        """Raise `InputError` at a request to explain one particular level.

        An explanation of a rating is always of one score, which says how high the rating is.
        """
        raise InputError("A rating has one score, so there is no target to pick.")

    def explained_direction(self, y: Tensor) -> Tensor:
        """Return weights, (rows, levels), that combine a row's logits into the number to explain.

        That number is the least-squares slope of the logits against the level, which says how high
        the rating is. The weights are the same for every row of `y`.
        """
        axis = rating_axis(self.channels).to(y.device)
        return (axis * (axis[1] - axis[0])).expand(len(y), -1)

    def contribution_strength(self, contributions: Array, supporting_sign: float = 0) -> Array:
        """Return keys by which to rank the `contributions` of words or columns to a prediction.

        A key is the absolute value, or a tenth of it if the sign is opposite to `supporting_sign`,
        the sign that favours the prediction.
        """
        return signed_strength(contributions, supporting_sign)

    def supporting_sign(self, y: Tensor, decided: Tensor) -> Tensor:
        """Return, for each row, the sign of the feature contributions that favour its prediction.

        It is 1 if the predicted level in `decided` is at least the mean of the examples' levels
        `y`, and otherwise −1. Both hold indices. With no examples, the middle of the scale stands
        in for the mean.
        """
        middle = y.double().mean() if len(y) else (self.channels - 1) / 2
        return torch.where(decided >= middle, 1.0, -1.0)


class RatingScorer(ClassScorer):
    """Judges predicted levels, by their mean absolute error first."""

    constant_name = "median level"
    metric_sign = -1

    @classmethod
    def share_right(cls, truth: Array, predicted: Array, weights: ArrayLike | None) -> float:
        """Return the weighted share of the predictions that are exactly the true level.

        This avoids scikit-learn's accuracy, which refuses fractional labels such as 3.5 stars.
        """
        return Scorer.share_right(truth, predicted, weights)

    def baselines(self, *, standardised: bool, balanced: bool) -> dict[str, Baseline]:
        """Return unfitted baselines by name: rounded ridge, logistic regression and 1-NN.

        Logistic regression is regularised more if the features are `standardised` columns, and
        weighs all levels equally if `balanced`.
        """
        models = {"rounded ridge regression": ridge_baseline()}
        models |= super().baselines(standardised=standardised, balanced=balanced)
        return {name: _RankBaseline(model, self.coder) for name, model in models.items()}

    def constant_prediction(self, y: Array) -> Any:
        """Return the median of the ratings `y`: one of them, and never a mean of two."""
        in_scale_order = np.argsort(self._scale_positions(y), kind="stable")
        return y[in_scale_order[(len(y) - 1) // 2]]

    def metrics(self, truth: Array, predicted: Array, seed: int) -> dict[str, Score]:
        """Return "mae" and "accuracy", each as a value with its interval.

        The mean absolute error is in the levels' own numbers if those order them, or else in ranks.
        `seed` seeds its bootstrap.
        """
        errors = -self.row_scores(truth, predicted)
        return {
            "mae": score_by_bootstrap(np.mean, errors, seed=seed),
            "accuracy": score_proportion(errors == 0),
        }

    def row_scores(self, truth: Array, predicted: Array) -> Array:
        """Return minus the distance along the scale between each prediction and the truth.

        It is measured in the levels' own numbers if those order them, or else in ranks.
        """
        true_positions, predicted_positions = np.split(
            self._scale_positions(np.r_[truth, predicted]), 2
        )
        return -np.abs(true_positions - predicted_positions)

    def assess(self, truth: Array, rows: ScoredRows) -> dict[str, Array]:
        """Return each row's confidence, how mislabelled it looks, and the level to suggest for it.

        The keys are "confidence", "suspicion" (minus the probability of the level in `truth`, were
        all equally common) and "rival". `rows` holds the model's logits and predictions. Raise
        `InputError` first if a level in `truth` cannot be placed in the scale's order.
        """
        self._scale_positions(truth)
        return super().assess(truth, rows)

    def _scale_positions(self, y: Array) -> Array:
        """Return the position of each rating in `y` on its scale, for measuring errors.

        It is the level's own number, such as 4 for "4 stars", if the levels are ordered by such
        numbers. Otherwise it is the level's rank.
        """
        known = self.coder.labels.tolist()
        levels = self.coder.notation.sort_classes_or_refuse(known, set(y.tolist()), "the target")
        numbers = parse_level_numbers(levels)
        if numbers and sorted(numbers) in (numbers, numbers[::-1]):
            positions = np.array(numbers, dtype=float)
        else:
            positions = np.arange(len(levels), dtype=float)
        return positions[RatingCoder(np.array(levels, dtype=object)).encode(y)]


RATINGS = TargetKind(
    task="ordinal",
    notation=RatingCoder.notation,
    coder=RatingCoder,
    scorer=RatingScorer,
    capabilities=frozenset({"classes", "balanced", "promises"}),
    estimator_params={"ordered": True},
)


class _RankBaseline:
    """Wraps a scikit-learn `model`, so that it learns the levels' ranks and gives levels.

    `coder` converts between a rating's levels and their ranks. A classifier needs that too, since
    it would refuse levels such as half stars.
    """

    def __init__(self, model: Baseline, coder: Coder) -> None:
        self.model = model
        self.coder = coder

    def fit(self, x: Array, y: Array) -> Self:
        """Fit the wrapped model on features `x` and the ranks of the levels `y`. Return self."""
        self.model.fit(x, self.coder.encode(y))
        return self

    def predict(self, x: Array) -> Array:
        """Return the level nearest to the wrapped model's prediction, for each row of features."""
        ranks = self.model.predict(x).round().clip(0, self.coder.channels - 1)
        return self.coder.decode(torch.tensor(ranks).long())


def _insert_number(levels: list[str], name: str) -> list[str]:
    """Return the sorted numeric `levels` of a rating, with the new level `name` in its place.

    All are given as text. Raise `InputError` if `name` is not a number, is another spelling of a
    level, or has a different decimal mark.
    """
    if not is_number_scale([name]):
        raise InputError(f"The levels are numbers, and {quote(name)} is not one.")
    (existing_spelling,) = unify_number_spellings([name], levels)
    if existing_spelling != name:
        raise InputError(f"There is a level {quote(existing_spelling)} already.")
    ordered = insert_levels(levels, [name])
    if ordered is None:
        raise InputError(f"Write {quote(name)} with the same decimal mark as the other levels.")
    return ordered
