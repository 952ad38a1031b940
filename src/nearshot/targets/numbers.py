"""One number for each row: the Gaussian likelihood through a link, conformal intervals, and R²."""

import math
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from nearshot.calibration.intervals import ConformalIntervals
from nearshot.calibration.links import POWERS, Link
from nearshot.calibration.temperature import Prior
from nearshot.core.scores import Score, bootstrapped
from nearshot.data.cells import column_from_cells
from nearshot.data.gaps import Gaps
from nearshot.data.numbers import holds_numbers, read_numbers, readings, with_credits
from nearshot.data.table import Table
from nearshot.errors import InputError
from nearshot.notices import Notice, collected, notify
from nearshot.targets.target import (
    DEFAULT_CODING,
    Array,
    CodingOptions,
    HeldOut,
    ScoredRows,
    Target,
    refuse_gaps,
)
from nearshot.wording import Option, quote

INTERVAL_LEVEL = 0.9
REPORTED_LEVELS = (0.5, 0.8, INTERVAL_LEVEL, 0.95)
_LARGEST = 1e100
_FLOAT32_SIZES = (1e-18, 1e18)
"""float32 ends near 1e±38. The rest is room for far queries and for large coefficients."""
_FLOAT32_RELATIVE_SPREAD = 1e-3
"""float32 has seven digits, so at this spread over size, four are left to tell values apart."""
_FLOAT64_SIZES = (1e-140, 1e140)
"""Errors are squared and summed, and float64 ends near 1e±308."""
_SCALES = {"sqrt": "square root", "log": "logarithmic"}


class OneExample(Notice):
    says = "One example cannot be held out, so intervals and familiarity use defaults."


class ExtremeSize(Notice):
    target: str
    largest: float
    says = (
        "{target} has sizes up to {largest:.0e}, whose errors cannot be squared, so tuning and "
        "scores are unreliable. Give it in other units."
    )


class LinkUsed(Notice):
    target: str
    scale: str
    says = (
        "{target} is learned on the {scale} scale. Answers are in its own units, and never below "
        "zero. For a plain scale with no floor, pass {option}."
    )
    option = Option("link", "identity", "link='identity'")


class FloorAtZero(Notice):
    target: str
    says = (
        "{target} is learned on a plain scale. No example is below zero, so no answer is. If it "
        "can be, pass {option}."
    )
    option = LinkUsed.option
    is_routine = True


class Numbers(Target):
    """With a `link`, the number is an amount or a count: it is never negative."""

    task = "regression"
    calibration = ConformalIntervals
    calibration_sentence = "The {level:.0%} intervals held {coverage:.0%} of true values."
    report_sections = ("residuals", "coverage")
    suspect_heading = "Error, in half-intervals"
    suspicion_threshold = 1.5
    constant_name = "the mean"
    entry = "number"
    has_links = True

    def __init__(self, link: Link | None = None) -> None:
        super().__init__()
        self.link = link

    @classmethod
    def from_values(cls, y: Array, name: str = "y", coding: CodingOptions = DEFAULT_CODING) -> Self:
        """Left to choose, an amount starts with the identity, which a recipe may replace."""
        largest = float(np.abs(y).max(initial=0))
        if largest and not _FLOAT64_SIZES[0] <= largest <= _FLOAT64_SIZES[1]:
            notify(ExtremeSize(name, largest))
        least, asked = y.min(initial=0), next((c for c in POWERS if c == coding.link), None)
        cls.check_domain(least, coding, name)
        if asked == "identity" or least < 0:
            return cls()
        return cls(Link.of(asked or "identity", torch.tensor(y)))

    @classmethod
    def check_domain(cls, value: Any, coding: CodingOptions, name: str = "this row") -> None:
        if value < 0 and coding.link not in ("auto", "identity"):
            cause = f" needs numbers from zero up, and {name} holds {value:g}."
            raise InputError(Option("link", coding.link, f"link={coding.link!r}"), cause)

    @classmethod
    def from_saved(cls, labels: Array | None, calibration: ConformalIntervals) -> Self:
        return cls(calibration.link)

    @property
    def link_name(self) -> str:
        return self.link.name if self.link else "identity"

    def can_encode(self, y: Array) -> bool:
        return self.link is None or self.link.admits(y.min(initial=math.inf))

    def with_values_added(self, y: Array) -> Self:
        """The link bends as far as the largest example. Earlier ones keep their codes."""
        link, most = self.link, float(y.max(initial=0))
        is_outgrown = link and link.power != 1 and most > link.top
        return type(self)(link._replace(top=most)) if link and is_outgrown else self

    def options_for_subset(self, coding: CodingOptions) -> CodingOptions:
        return coding if self.link else coding._replace(link="identity")

    def adapt_calibration(self, calibration: Any) -> Any:
        return replace(
            calibration, link_numbers=self.link and calibration.errors.new_tensor(self.link)
        )

    def for_group(self, y: Array) -> Self:
        if not self.can_encode(y):
            problem = f"The learner was pretrained on amounts, none as low as {y.min():g}. "
            raise InputError(problem, "Pretrain again with ", LinkUsed.option, ".")
        return self.with_values_added(y)

    def report_coding(self, name: str) -> None:
        if self.link:
            scale = _SCALES.get(self.link.name)
            notify(LinkUsed(name, scale) if scale else FloorAtZero(name))

    @classmethod
    def validate(cls, y: Array) -> Array:
        values = read_numbers(Table(column_from_cells("y", y.tolist()).to_frame()), "y")
        refuse_gaps(np.isnan(values))
        return values.copy()

    @classmethod
    def read_column(cls, table: Table, column: str, **_: Any) -> tuple[Array, NDArray[np.bool_]]:
        gaps: Gaps = "words" if holds_numbers(table.columns[column]) else "marks"
        values = with_credits(read_numbers(table, column, gaps=gaps), table, column, None)
        return values, ~np.isnan(values)

    @classmethod
    def parse_entry(cls, value: Any, classes: Collection[str]) -> Any:
        found = readings(text := str(value).strip())
        if "," in text and len(set(found.values())) > 1:
            both = " or ".join(f"{number:.15g}" for number in sorted(found.values()))
            raise InputError(f"{quote(text)} could be {both}. Type one of those.")
        if not abs(number := found.get(".", found.get(",", math.nan))) < _LARGEST:
            raise InputError(f"{quote(text)} is not a number that can be used.")
        return number

    @classmethod
    def default_tolerance(cls, y: Array) -> float | None:
        """Half a standard deviation, to one digit."""
        return float(f"{np.std(y) / 2:.1g}") if len(y) else 0.0

    @classmethod
    def are_right(cls, truth: Array, predicted: Array, tolerance: float | None) -> Array:
        return np.asarray(np.abs(truth - predicted) <= (tolerance or 0))

    @classmethod
    def error_probabilities(
        cls, uncertainty: Mapping[str, Array], tolerance: float | None
    ) -> Array:
        """Take each error to be normal, with the spread that its interval implies."""
        from scipy.special import ndtr, ndtri

        spreads = (uncertainty["upper"] - uncertainty["lower"]) / (
            2 * ndtri((1 + INTERVAL_LEVEL) / 2)
        )
        return np.asarray(2 * ndtr(-(tolerance or 0) / spreads.astype(float).clip(1e-300)))

    def to_codes(self, y: Tensor) -> Tensor:
        return (self.link(y) if self.link else y)[:, None]

    def from_codes(self, codes: Tensor) -> Tensor:
        return self.link.inverse(codes[..., 0]) if self.link else codes[..., 0]

    def needs_float64(self, y: Tensor) -> bool:
        if self.link and not _is_float32_size(self.link.top):  # It may come from pretraining.
            return True
        return not (fits_float32(y) and fits_float32(self.to_codes(y)))

    def held_out_loss(self, held_out: HeldOut, prior: Prior) -> float:
        errors = held_out.outputs - held_out.codes
        return len(errors) / 2 * math.log(errors.square().mean().item() + 1e-300)

    def calibrate(self, held_out: HeldOut, prior: Prior) -> ConformalIntervals:
        outputs, codes = held_out.outputs[:, 0].double(), held_out.codes[:, 0]
        errors = outputs - codes
        if len(errors) == 1:
            notify(OneExample())
            errors = codes.abs().clamp_min(1)
        intervals = ConformalIntervals.fit(outputs, errors, held_out.distances, prior)
        return intervals.through(self.link, outputs, held_out.y) if self.link else intervals

    def uncertainty(self, answers: ScoredRows, level: float) -> dict[str, Array]:
        ends = answers.calibration.ends(answers.outputs[:, 0], answers.distances, level)
        return dict(zip(("lower", "upper"), map(self.decode, ends), strict=True))

    def prior_scores(self, y: Tensor) -> Tensor:
        return y.mean()[None]

    def prior_uncertainty(self, y: Tensor, level: float) -> dict[str, float]:
        rank = min(len(y), math.ceil(level * (len(y) + 1)))
        half = (y - y.mean()).abs().kthvalue(rank).values
        lower = (y.mean() - half).clamp_min(0 if self.link else -math.inf)
        return {"lower": lower.item(), "upper": (y.mean() + half).item()}

    def contribution_strength(self, contributions: Array, leaning: float = 0) -> Array:
        """Large pulls that cancel explain little, so one against the answer counts a tenth."""
        return np.abs(contributions) * np.where(contributions * leaning < 0, 0.1, 1)

    def supporting_sign(self, y: Tensor, decided: Tensor) -> Tensor:
        return 2.0 * (decided >= y.mean()) - 1

    def examples_agree(self, y: Tensor, decided: Tensor) -> Tensor:
        """They lie on the same side of the mean."""
        return (decided[:, None] >= y.mean()) == (y >= y.mean())

    def baselines(self, *, standardised: bool, balanced: bool) -> dict[str, Any]:
        from sklearn.linear_model import RidgeCV
        from sklearn.neighbors import KNeighborsRegressor

        return {"ridge regression": RidgeCV(np.logspace(-3, 3, 13)), "1-NN": KNeighborsRegressor(1)}

    def constant_prediction(self, y: Array) -> Any:
        return y.mean()

    def assess(self, truth: Array, answers: ScoredRows) -> dict[str, Array]:
        """The suspicion is the row's error, over the reach of its interval on that side."""
        with collected():  # Too few examples for a level is part of what is measured.
            ends = {at: list(self.uncertainty(answers, at).values()) for at in REPORTED_LEVELS}
        covered = {f"covered {at}": (a <= truth) & (truth <= b) for at, (a, b) in ends.items()}
        middle = self.decode(self.from_codes(answers.outputs))
        reach = np.abs(np.where(truth < middle, *ends[INTERVAL_LEVEL]) - middle)
        return covered | {"suspicion": np.abs(truth - middle) / np.maximum(reach, 1e-100)}

    def metrics(self, truth: Array, predicted: Array, seed: int) -> dict[str, Score]:
        def r2(true: Array, errors: Array) -> float:
            if np.ptp(true):
                return 1 - np.mean(errors**2) / true.var()
            # It has no meaning for a resample that happens to hold one true value alone.
            return np.nan if np.ptp(truth) else float(not errors.any())

        errors = predicted - truth
        return {
            "r2": bootstrapped(r2, truth, errors, seed=seed),
            "rmse": bootstrapped(lambda part: np.sqrt(np.mean(part**2)), errors, seed=seed),
            "mae": bootstrapped(np.mean, np.abs(errors), seed=seed),
        }

    def row_scores(self, truth: Array, predicted: Array) -> Array:
        return -((predicted - truth) ** 2) / (truth.var() or 1)

    def calibration_summary(self, right: Array, assessed: Mapping[str, Array]) -> dict[str, float]:
        return {
            "level": INTERVAL_LEVEL,
            "coverage": float(assessed[f"covered {INTERVAL_LEVEL}"].mean()),
        }

    def describe_suspect(
        self, truth: Any, predicted: Any, suspicion: float
    ) -> dict[str, Any] | None:
        suggestion = float(f"{predicted:.4g}")
        cells = {"label": f"{truth:.12g}", "suggestion": f"{suggestion:.12g}"}
        return cells | {"measure": f"{suspicion:.1f}"} if suspicion > 1 else None


def fits_float32(values: Tensor) -> bool:
    """Return whether float32 holds both the sizes of these values and their differences."""
    sizes = values[values != 0].abs()
    if not len(sizes):
        return True
    smallest, largest = sizes.min().item(), sizes.max().item()
    if not (_is_float32_size(smallest) and _is_float32_size(largest)):
        return False
    return values.std(correction=0).item() >= _FLOAT32_RELATIVE_SPREAD * largest


def _is_float32_size(size: float) -> bool:
    return _FLOAT32_SIZES[0] <= size <= _FLOAT32_SIZES[1]
