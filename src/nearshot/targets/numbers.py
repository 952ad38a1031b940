"""One number for each row: the Gaussian likelihood through a link, conformal intervals, and R²."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, Self

import numpy as np
import polars as pl
import torch
from numpy.typing import NDArray
from torch import Tensor

from nearshot.calibration.base import Calibration, CalibrationPrior
from nearshot.calibration.intervals import ConformalIntervals
from nearshot.calibration.links import LINK_POWERS, Link
from nearshot.core.scores import Score, score_by_bootstrap
from nearshot.data.cells import column_from_cells, is_empty
from nearshot.data.gaps import GapTolerance
from nearshot.data.label_sets import LabelSetFormat
from nearshot.data.numbers import apply_credit_sign, holds_numbers, parse_number, read_numbers
from nearshot.data.output_columns import LOWER, UPPER
from nearshot.data.table import Table
from nearshot.errors import InputError
from nearshot.notices import Notice, collect_notices, notify
from nearshot.targets.coder import (
    DEFAULT_CODING,
    INTERVAL_LEVEL,
    Coder,
    CodingOptions,
    HeldOut,
    ScoredRows,
)
from nearshot.targets.kind import TargetKind
from nearshot.targets.notation import Array, Notation, refuse_gaps
from nearshot.targets.scorer import REPORTED_LEVELS, Baseline, Scorer
from nearshot.wording import Option, quote

_LARGEST_ENTRY = 1e100
_FLOAT32_SIZES = (1e-18, 1e18)
"""The magnitudes that are safe in float32, with room for far queries and large coefficients."""
_FLOAT32_RELATIVE_SPREAD = 1e-3
"""The least spread over size for float32. Four of its seven digits then tell values apart."""
_FLOAT64_SIZES = (1e-140, 1e140)
"""The magnitudes whose errors can be squared and summed in float64, which ends near 1e±308."""
_SCALE_OF_LINK = {"sqrt": "square root", "log": "logarithmic"}
_OPPOSING_WEIGHT = 0.1
"""How much a contribution against the prediction counts as a reason, beside one for it."""


class OneExample(Notice):
    """There is a single example, so nothing can be held out."""

    says = "One example cannot be held out, so intervals and familiarity use defaults."


class ExtremeSize(Notice):
    """The target's values are too large or too small to square in float64."""

    target: str
    largest: float
    says = (
        "{target} has sizes up to {largest:.0e}, whose errors cannot be squared, so tuning and "
        "scores are unreliable. Give it in other units."
    )


class LinkUsed(Notice):
    """The number is learned through a square root or a logarithm."""

    target: str
    scale: str
    says = (
        "{target} is learned on the {scale} scale. Answers are in its own units, and never below "
        "zero. For a plain scale with no floor, pass {option}."
    )
    severity = "routine"
    option = Option("link", "identity", "link='identity'")


class FloorAtZero(Notice):
    """No example is negative, so predictions are kept from going below zero."""

    target: str
    says = (
        "{target} is learned on a plain scale. No example is below zero, so no answer is. If it "
        "can be, pass {option}."
    )
    severity = "routine"
    option = LinkUsed.option
    warns_in_python = False


class NumberNotation(Notation):
    """A value is one number, which a person or a file may write with a decimal comma."""

    widget = "number"

    def validate(self, y: Array) -> Array:
        """Return the target values `y` as floats, parsing any text. Refuse a missing value."""
        values = read_numbers(Table(column_from_cells("y", y.tolist()).to_frame()), "y")
        refuse_gaps(np.isnan(values))
        return values.copy()

    def read_column(
        self,
        table: Table,
        column: str,
        *,
        exact: bool,
        known: Sequence[Any] = (),
        form: LabelSetFormat,
    ) -> tuple[Array, NDArray[np.bool_]]:
        """Read the target `column`, and return each row's number, or NaN, and whether it has one.

        `exact`, `known` and `form` are not used.
        """
        gaps: GapTolerance = "words" if holds_numbers(table.columns[column]) else "marks"
        values = apply_credit_sign(read_numbers(table, column, gaps=gaps), table, column, None)
        return values, ~np.isnan(values)

    def parse_entry(self, value: Any, classes: Collection[str]) -> Any:
        """Parse the number that a person typed, or raise `InputError` if it is not a usable one.

        "1,200" is refused as ambiguous, since it could mean 1.2 or 1200. So is a size of 1e100 or
        more. The result is a float, and `classes` is not used.
        """
        text = str(value).strip()
        by_decimal_mark = parse_number(text)
        if "," in text and len(set(by_decimal_mark.values())) > 1:
            both = " or ".join(f"{number:.15g}" for number in sorted(by_decimal_mark.values()))
            raise InputError(f"{quote(text)} could be {both}. Type one of those.")
        number = by_decimal_mark.get(".", by_decimal_mark.get(",", math.nan))
        if not abs(number) < _LARGEST_ENTRY:  # NaN fails this too.
            raise InputError(f"{quote(text)} is not a number that can be used.")
        return number

    def parse_python_entry(self, value: Any) -> Any:
        """Return a Python caller's number as a float, or their text unchanged, to be parsed later.

        Raise `InputError` if `value` is empty, or of any other type.
        """
        if is_empty(value) or not isinstance(value, Real | str):
            raise InputError(f"{quote(value)} is not a number. If you cannot tell, skip the row.")
        return value if isinstance(value, str) else float(value)

    def describe_entry(self, entry: Any) -> str:
        """Format the number `entry` for a message, with four significant digits."""
        return f"{entry:,.4g}"

    def entry_dtype(self, class_dtype: pl.DataType) -> pl.DataType:
        """Return Float64, the Polars type of a numeric target. `class_dtype` is not used."""
        return pl.Float64()

    def check_class_name(self, name: str) -> None:
        """Raise `InputError` at any attempt to add a class, since a regression has none."""
        raise InputError("There are no classes in regression.")

    def check_new_labels(self, labels: Sequence[Any]) -> None:
        """Do nothing. This check guards against unwanted new classes, and a regression has none."""

    def adopt_classes(self, names: list[str], *, keep_order: bool) -> list[str]:
        """Raise `InputError` if any classes, `names`, remain when the task changes to regression.

        Otherwise return the empty list. `keep_order` is not used.
        """
        if names:
            raise InputError("A number has no classes. Remove them in Classes first.")
        return names


class NumberCoder(Coder):
    """A converter between a regression's target numbers and the values that a learner fits.

    `link` is the transform on whose scale the number is learned: a logarithm, a square root or the
    identity. With any link, predictions in the target's own units are never negative, though
    transformed values may be. With None, numbers are learned as they are, with no such floor.
    """

    notation = NumberNotation()
    calibration = ConformalIntervals

    def __init__(self, link: Link | None = None) -> None:
        super().__init__()
        self.link = link

    @property
    def link_name(self) -> str:
        """Return "identity", "sqrt" or "log": the scale on which the number is learned."""
        return self.link.name if self.link else "identity"

    @classmethod
    def from_values(cls, y: Array, name: str = "y", coding: CodingOptions = DEFAULT_CODING) -> Self:
        """Build a coder for the numbers `y`, with the link function that `coding` asks for.

        The link is the transform, such as a logarithm, on whose scale the number is learned. With
        "auto", numbers that are never negative start untransformed but with a floor at zero, and
        tuning may pick another link later. With "identity", or with "auto" and a negative number,
        there is no transform and no floor. Messages call the target `name`. A negative number with
        "sqrt" or "log" raises `InputError`.
        """
        largest = float(np.abs(y).max(initial=0))
        if largest and not _FLOAT64_SIZES[0] <= largest <= _FLOAT64_SIZES[1]:
            notify(ExtremeSize(name, largest))
        least = y.min(initial=0)
        cls.check_domain(least, coding, name)
        chosen_link = next((link for link in LINK_POWERS if link == coding.link), None)
        if chosen_link == "identity" or least < 0:
            return cls()
        return cls(Link.fit(chosen_link or "identity", torch.tensor(y)))

    @classmethod
    def from_saved(cls, labels: Array | None, calibration: Calibration) -> Self:
        """Rebuild a saved model's coder, with the transform of the target, such as a logarithm.

        That transform is stored in `calibration`. `labels` is unused.
        """
        assert isinstance(calibration, ConformalIntervals)
        return cls(calibration.link)

    @classmethod
    def check_domain(cls, entry: Any, coding: CodingOptions, name: str = "this row") -> None:
        """Raise `InputError` if `entry` is negative and `coding` asks for a root or a log scale.

        The error calls the number's source `name`.
        """
        if entry < 0 and coding.link not in ("auto", "identity"):
            cause = f" needs numbers from zero up, and {name} holds {entry:g}."
            raise InputError(Option("link", coding.link, f"link={coding.link!r}"), cause)

    def can_encode(self, y: Array) -> bool:
        """Return whether all of the numbers `y` are within the range of the target's transform.

        With any link, even the identity, a negative number is not. Nor is 0 for an unshifted log.
        """
        return self.link is None or self.link.is_defined_down_to(y.min(initial=math.inf))

    def with_values_added(self, y: Array) -> Self:
        """Return a coder whose root or log transform reaches up to the largest of the numbers `y`.

        The transform goes on as a straight line beyond the largest number seen, and this moves that
        point up if need be. Earlier examples keep their transformed values. If nothing need move,
        this coder itself is returned.
        """
        link = self.link
        largest = float(y.max(initial=0))
        if link and link.power != 1 and largest > link.top:
            return type(self)(link._replace(top=largest))
        return self

    def for_group(self, y: Array) -> Self:
        """Return this coder from pretraining, extended to cover a new data set's numbers `y`.

        Raise `InputError` if one is too low for the pretrained transform of the target, as a
        negative number is for any link, even the identity with its floor at zero.
        """
        if not self.can_encode(y):
            problem = f"The learner was pretrained on amounts, none as low as {y.min():g}. "
            raise InputError(problem, "Pretrain again with ", LinkUsed.option, ".")
        return self.with_values_added(y)

    def for_other_examples(self) -> Self:
        """Return this coder, for reuse when a model keeps its settings but gets new examples.

        Those settings were tuned on this coder's scale, such as a logarithmic one, and suit no
        other.
        """
        return self

    def options_for_subset(self, coding: CodingOptions) -> CodingOptions:
        """Return the options `coding`, adjusted for a refit on only some of the examples.

        A fit keeps its predictions from going below zero if no example is negative. If this coder
        has no such floor, the options forbid one, since the subset may lack the negative examples.
        """
        return coding if self.link else coding._replace(link="identity")

    def adapt_calibration(self, calibration: Calibration) -> Calibration:
        """Return a copy of the pretrained intervals, `calibration`, with this coder's transform.

        That is the transform, such as a logarithm, on whose scale the number is learned.
        """
        assert isinstance(calibration, ConformalIntervals)
        link_numbers = calibration.errors.new_tensor(self.link) if self.link else None
        return replace(calibration, link_numbers=link_numbers)

    def report_coding(self, name: str) -> None:
        """Tell the user if the target `name` is learned on a root or log scale, or floored at 0."""
        if self.link:
            scale = _SCALE_OF_LINK.get(self.link.name)
            notify(LinkUsed(name, scale) if scale else FloorAtZero(name))

    def to_codes(self, y: Tensor) -> Tensor:
        """Return the numbers `y` as the learner's regression targets, with shape (rows, 1).

        The coder's transform, such as a logarithm, is applied if it has one.
        """
        return (self.link(y) if self.link else y)[:, None]

    def needs_float64(self, y: Tensor) -> bool:
        """Return whether the numbers `y` are too extreme or too close together for float32.

        They are checked both before and after the coder's transform, such as a logarithm. So is the
        largest number that the transform was fitted to.
        """
        if self.link and not _is_float32_size(self.link.top):  # It may come from pretraining.
            return True
        return not (fits_float32(y) and fits_float32(self.to_codes(y)))

    def held_out_loss(self, held_out: HeldOut, prior: CalibrationPrior) -> float:
        """Return the Gaussian negative log likelihood of the held-out errors, up to a constant.

        The variance is taken to be their mean square. `prior` is unused.
        """
        errors = held_out.outputs - held_out.codes
        return len(errors) / 2 * math.log(errors.square().mean().item() + 1e-300)

    def calibrate(self, held_out: HeldOut, prior: CalibrationPrior) -> ConformalIntervals:
        """Fit conformal prediction intervals to the examples' held-out errors, under `prior`.

        The errors are on the scale of the coder's transform, such as a logarithm. With only one
        example, its own size, or at least 1, stands in for its error, and the user is told.
        """
        outputs = held_out.outputs[:, 0].double()
        codes = held_out.codes[:, 0]
        errors = outputs - codes
        if len(errors) == 1:
            notify(OneExample())
            errors = codes.abs().clamp_min(1)
        intervals = ConformalIntervals.fit(outputs, errors, held_out.distances, prior)
        return intervals.with_link(self.link, outputs, held_out.y) if self.link else intervals

    def from_codes(self, codes: Tensor) -> Tensor:
        """Convert the learner's outputs `codes`, (rows, 1), to numbers in the target's own units.

        This undoes the coder's transform, such as a logarithm, if it has one.
        """
        return self.link.inverse(codes[..., 0]) if self.link else codes[..., 0]

    def decode(self, y: Tensor) -> Array:
        """Return the numbers as a NumPy array."""
        return y.cpu().numpy()

    def decide(self, scores: Tensor, calibration: Calibration, tie_order: Tensor) -> Tensor:
        """Return the only column of `scores`, which holds the predicted numbers: (rows,).

        `calibration` and `tie_order` are not used.
        """
        return scores[:, 0]

    def uncertainty(self, rows: ScoredRows, level: float) -> dict[str, Array]:
        """Return the columns "lower" and "upper": the ends of each row's interval at `level`."""
        assert isinstance(rows.calibration, ConformalIntervals)
        lower, upper = rows.calibration.interval_bounds(rows.outputs[:, 0], rows.distances, level)
        return {LOWER: self.decode(lower), UPPER: self.decode(upper)}

    def blank_row_scores(self, y: Tensor) -> Tensor:
        """Return the prediction for a row with no features: the mean of `y`, with shape (1,)."""
        return y.mean()[None]

    def blank_row_uncertainty(self, y: Tensor, level: float) -> dict[str, float]:
        """Return the "lower" and "upper" ends of the interval for a row with no features.

        It lies round the mean of the examples' numbers `y`, and holds at least the share `level` of
        them. If the coder has a link, the lower end is not below zero.
        """
        mean = y.mean()
        rank = min(len(y), math.ceil(level * (len(y) + 1)))
        half_width = (y - mean).abs().kthvalue(rank).values
        lower = (mean - half_width).clamp_min(0 if self.link else -math.inf)
        return {LOWER: lower.item(), UPPER: (mean + half_width).item()}

    def check_class_can_be_explained(self) -> None:
        """Raise `InputError` at a request to explain one class, since a regression has none."""
        raise InputError("A regressor has one output, so there is no target to pick.")

    def explained_direction(self, y: Tensor) -> Tensor:
        """Return the weights that combine a row's outputs into the number to explain: (rows, 1).

        They are all 1, since a regression has only one output. `y` gives only the number of rows.
        """
        return torch.ones_like(self.to_codes(y))

    def contribution_strength(self, contributions: Array, supporting_sign: float = 0) -> Array:
        """Return keys by which to rank the `contributions` of words or columns to a prediction.

        A key is the absolute value, or a tenth of it if the sign is opposite to `supporting_sign`,
        the sign that favours the prediction.
        """
        return signed_strength(contributions, supporting_sign)

    def supporting_sign(self, y: Tensor, decided: Tensor) -> Tensor:
        """Return, for each row, the sign of the feature contributions that favour its prediction.

        It is 1 if the prediction in `decided` is at least the mean of the examples' numbers `y`,
        and otherwise −1.
        """
        return torch.where(decided >= y.mean(), 1.0, -1.0)

    def examples_agree(self, y: Tensor, decided: Tensor) -> Tensor:
        """Return whether each example lies on the same side of the mean as each prediction.

        `y` holds the examples' numbers, whose mean that is, and `decided` holds the predictions.
        The result is (rows, examples).
        """
        return (decided[:, None] >= y.mean()) == (y >= y.mean())


class NumberScorer(Scorer):
    """Judges predicted numbers, by R² first."""

    constant_name = "the mean"
    calibration_sentence = "The {level:.0%} intervals held {coverage:.0%} of true values."
    report_sections = ("residuals", "coverage")
    suspect_heading = "Error, in half-intervals"

    @property
    def suspicion_threshold(self) -> float:
        """Return the error, in half-widths of its interval, past which a number looks wrong."""
        return 1.5

    @classmethod
    def are_right(cls, truth: Array, predicted: Array, tolerance: float | None = None) -> Array:
        """Return whether each prediction is within `tolerance` of the truth. None counts as 0."""
        return np.asarray(np.abs(truth - predicted) <= (tolerance or 0))

    @classmethod
    def default_tolerance(cls, entries: Iterable[Any]) -> float | None:
        """Return by how much a prediction may miss and still count as right, by default.

        That is half the standard deviation of the numbers `entries`, to one significant digit. With
        no entries it is 0.
        """
        numbers = list(entries)
        return float(f"{np.std(numbers) / 2:.1g}") if numbers else 0.0

    @classmethod
    def error_probabilities(
        cls, uncertainty: Mapping[str, Array], tolerance: float | None
    ) -> Array:
        """Return the probability that each error exceeds `tolerance`.

        An error is taken to be normal, with the spread that its 90% interval implies. `uncertainty`
        holds the intervals' "lower" and "upper" ends.
        """
        from scipy.special import ndtr, ndtri

        widths = uncertainty[UPPER] - uncertainty[LOWER]
        spreads = widths / (2 * ndtri((1 + INTERVAL_LEVEL) / 2))
        return np.asarray(2 * ndtr(-(tolerance or 0) / spreads.astype(float).clip(1e-300)))

    @classmethod
    def typical_value(cls, y: Array) -> Array:
        """Return the median of `y`, or the higher of its two middle numbers, as an array of one."""
        middle = len(y) // 2
        return np.sort(y)[middle : middle + 1]

    def baselines(self, *, standardised: bool, balanced: bool) -> dict[str, Baseline]:
        """Return unfitted ridge regression and 1-nearest-neighbour baselines, by name.

        Both arguments are unused.
        """
        from sklearn.neighbors import KNeighborsRegressor

        return {"ridge regression": ridge_baseline(), "1-NN": KNeighborsRegressor(1)}

    def constant_prediction(self, y: Array) -> Any:
        """Return the mean of the numbers."""
        return y.mean()

    def metrics(self, truth: Array, predicted: Array, seed: int) -> dict[str, Score]:
        """Return "r2", "rmse" and "mae", each with an interval bootstrapped by `seed`."""

        def r2(resampled_truth: Array, errors: Array) -> float:
            """Return the R² of one resample of the true values and their errors.

            If the resample's true values are all equal, it is NaN. If the original ones are too, it
            is 1 for no errors, and otherwise 0.
            """
            if np.ptp(resampled_truth):
                return 1 - np.mean(errors**2) / resampled_truth.var()
            # It has no meaning for a resample that happens to hold one true value alone.
            return np.nan if np.ptp(truth) else float(not errors.any())

        errors = predicted - truth
        return {
            "r2": score_by_bootstrap(r2, truth, errors, seed=seed),
            "rmse": score_by_bootstrap(lambda part: np.sqrt(np.mean(part**2)), errors, seed=seed),
            "mae": score_by_bootstrap(np.mean, np.abs(errors), seed=seed),
        }

    def row_scores(self, truth: Array, predicted: Array) -> Array:
        """Return minus each squared error, over the variance of the true values."""
        return -((predicted - truth) ** 2) / (truth.var() or 1)

    def assess(self, truth: Array, rows: ScoredRows) -> dict[str, Array]:
        """Return columns of whether each row's intervals held the truth, and of its "suspicion".

        There is a column such as "covered 0.9" for each of the `REPORTED_LEVELS`. The suspicion,
        which finds mislabelled rows, is the error over the distance from the prediction to the 90%
        interval's end on that side. It is above 1 if that interval missed.
        """
        coder = self.coder
        with collect_notices():  # Too few examples for a level is part of what is measured.
            intervals = {level: coder.uncertainty(rows, level) for level in REPORTED_LEVELS}
        covered = {
            f"covered {level}": (ends[LOWER] <= truth) & (truth <= ends[UPPER])
            for level, ends in intervals.items()
        }
        middle = coder.decode(coder.from_codes(rows.outputs))
        ends = intervals[INTERVAL_LEVEL]
        reach = np.abs(np.where(truth < middle, ends[LOWER], ends[UPPER]) - middle)
        return covered | {"suspicion": np.abs(truth - middle) / np.maximum(reach, 1e-100)}

    def calibration_summary(self, right: Array, assessed: Mapping[str, Array]) -> dict[str, float]:
        """Return the intervals' nominal "level", 0.9, and their "coverage" of the true values.

        `assessed["covered 0.9"]` says whether each row's interval held its value. `right` is
        unused.
        """
        coverage = float(assessed[f"covered {INTERVAL_LEVEL}"].mean())
        return {"level": INTERVAL_LEVEL, "coverage": coverage}

    def describe_suspect(
        self, truth: Any, predicted: Any, suspicion: float
    ) -> dict[str, Any] | None:
        """Return an example's cells, as text, in the report's table of likely mislabels.

        "label" is its given number, `truth`, and "suggestion" is `predicted`. "measure" is
        `suspicion`, the error in half-widths of its prediction interval. Return None unless that is
        above 1.
        """
        if not suspicion > 1:
            return None
        suggestion = float(f"{predicted:.4g}")
        return {
            "label": f"{truth:.12g}",
            "suggestion": f"{suggestion:.12g}",
            "measure": f"{suspicion:.1f}",
        }


NUMBERS = TargetKind(
    task="regression",
    notation=NumberCoder.notation,
    coder=NumberCoder,
    scorer=NumberScorer,
    capabilities=frozenset({"link", "tolerance"}),
    estimator="regressor",
    # Herding neglects a number's extremes.
    selection_rule="variance-reduction",
    output_weight=0,
)


def ridge_baseline() -> Baseline:
    """Return unfitted ridge regression, which picks its penalty by cross-validation."""
    from sklearn.linear_model import RidgeCV

    return RidgeCV(np.logspace(-3, 3, 13))


def signed_strength(contributions: Array, supporting_sign: float) -> Array:
    """Return keys by which to rank the `contributions` of words or columns to a prediction.

    A key is the absolute value, or a tenth of it if the sign is opposite to `supporting_sign`, the
    sign that favours the prediction. Large contributions that cancel each other explain little.
    """
    is_opposed = contributions * supporting_sign < 0
    return np.abs(contributions) * np.where(is_opposed, _OPPOSING_WEIGHT, 1)


def fits_float32(values: Tensor) -> bool:
    """Return whether float32 holds both the sizes of these values and their differences.

    Every nonzero size must lie between 1e-18 and 1e18, and the standard deviation must be at least
    a thousandth of the largest. Values that are all zero pass.
    """
    sizes = values[values != 0].abs()
    if not len(sizes):
        return True
    largest = sizes.max().item()
    if not (_is_float32_size(sizes.min().item()) and _is_float32_size(largest)):
        return False
    return values.std(correction=0).item() >= _FLOAT32_RELATIVE_SPREAD * largest


def _is_float32_size(size: float) -> bool:
    """Return whether `size` lies between 1e-18 and 1e18, well inside the range of float32."""
    return _FLOAT32_SIZES[0] <= size <= _FLOAT32_SIZES[1]
