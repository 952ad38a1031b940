"""The base class of all calibrations, and the settings of their priors."""

from collections.abc import Mapping
from typing import Self

from torch import Tensor

from nearshot.core.specs import Settings


class CalibrationPrior(Settings):
    """What is believed about a calibration before any held-out output is seen.

    Each kind of calibration reads only the fields that it needs.
    """

    temperature: float = 1.0
    """The median of the factor that turns outputs into logits."""
    temperature_sd: float = 0.5
    """The standard deviation of the temperature's logarithm."""
    frequency_sd: float | None = 0.5
    """The standard deviation of the power of the class frequencies. None leaves them out."""
    even_rows: float = 0.0
    """The frequencies are smoothed by this many imagined examples, shared evenly among classes."""
    unseen_rows: float = 0.0
    """A class with no example is thought as common as the others, up to this many examples."""
    bias_rows: float = 0.0
    """Each class gains this many imagined examples, for the bias toward common classes alone."""
    softening: tuple[float, float] | None = None
    """(a, b): a row's temperature is divided by √(a + b · the gap between its top two outputs)."""
    tie_margin: float = 1e-10
    """Outputs that differ by less than this are a tie."""
    inflation: float = 1.0
    """For a number: how many times larger real errors are than held-out ones."""
    distance_share: float = 0.5
    """The part of an error's variance that grows with the row's distance from the examples."""
    widening_sd: float = 0.25
    """The standard deviation of the slope of log error against the output's standardised rank."""
    ordinal_start: tuple[float, float] = (1.0, 0.5)
    """For a rating: the mean weights of a level's own evidence, and of the levels' frequencies."""
    ordinal_sds: tuple[float, float, float, float] = (0.5, 1.0, 0.5, 0.5)
    """For a rating: the standard deviations of the four weights of `OrdinalScaling.fit`.

    They are the normal curve's precision (relative to its mean), a stretch of the latent rating,
    and the two weights of `ordinal_start`.
    """


class Calibration:
    """The base class for maps from a learner's outputs to *scores*: logits, or predicted numbers.

    By itself it is the identity. A subclass is a dataclass of numbers and tensors, and all of its
    fields are saved.
    """

    def __call__(self, outputs: Tensor) -> Tensor:
        """Turn a learner's raw `outputs` into logits or predicted numbers, both (row, channel)."""
        slope, offset = self.slope_and_offset(outputs)
        return slope * outputs + offset

    def slope_and_offset(self, outputs: Tensor) -> tuple[Tensor | float, Tensor | float]:
        """Return the slope and offset that give each row's calibrated score from its raw output.

        The score, a logit or a predicted number, is slope · output + offset, and both broadcast
        against `outputs`. An explanation multiplies its parts of the raw output by the slope, so
        that they add up to the score. This default ignores `outputs`, and returns (1.0, 0.0).
        """
        return 1.0, 0.0

    def secant_slope(self, origin: Tensor, outputs: Tensor) -> Tensor | float:
        """Return the change in the calibrated score per unit change in the raw output.

        The change is measured from `origin`, the output of a reference row, to each of `outputs`.
        This default ignores `origin`, and returns the slope that `slope_and_offset` gives.
        """
        return self.slope_and_offset(outputs)[0]

    def with_errors_by_context_size(self, errors: Mapping[int, float]) -> Self:
        """Return a calibration that knows how the error depends on the number of examples.

        `errors` maps a number of examples to the typical prediction error with that many. The
        calibration must have been fitted at the largest number. This default ignores `errors`, and
        returns itself.
        """
        return self

    def for_context_size(self, n_examples: int) -> Self:
        """Return the calibration to use when there are `n_examples` examples: by default, self."""
        return self
