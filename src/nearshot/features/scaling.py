"""The centring and scaling of plain features, and the filling of their missing values."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

_MAX_MAGNITUDE = 1e9
"""The largest size of a scaled feature. Beyond it, squared distances could overflow float32."""
_MAX_UNSTANDARDISED_DEVIATION = _MAX_MAGNITUDE / 1000
"""Examples that are not standardised stay within this, which leaves room for queries beyond."""
_FLOAT32_LIMIT = 1e30
"""With a centre and a spread within this and its inverse, float32 can do the arithmetic."""


@dataclass(frozen=True)
class Scaling:
    """A fitted standardisation of the plain features, which also fills in missing values."""

    centre: NDArray[np.float64]
    """What is subtracted from each feature: its mean among the examples."""
    spread: NDArray[np.float64]
    """What each feature is then divided by. Infinity makes it 0 in every row."""
    flagged: NDArray[np.int64]
    """The indices of the features that some examples lack. Each gains a flag for being missing."""
    farthest: float = _MAX_MAGNITUDE
    """The size to which scaled features are clipped."""

    @classmethod
    def fit(
        cls, unscaled: NDArray[Any], is_numeric: NDArray[np.bool_], *, standardise: bool
    ) -> "Scaling":
        """Fit a scaling that centres every feature and, if asked, standardises the numeric ones.

        `unscaled` has shape (examples, features), with NaN for missing values. `is_numeric` is
        False for the indicators of categories, which are never rescaled. Without `standardise`,
        numeric features are only shrunk, all by one factor, if any strays over a million from its
        median.
        """
        n_features = unscaled.shape[1]
        centre = np.zeros(n_features)
        spread = np.ones(n_features)
        max_deviations = np.zeros(n_features)
        for index in range(n_features):
            # Sorted, so that not even the last digit depends on the order of the rows.
            values = np.sort(unscaled[:, index].astype(np.float64))
            values = values[~np.isnan(values)]
            if not values.size:
                continue
            # Moments are taken of values moved into [-1, 1], whose squares cannot overflow.
            median = values[len(values) // 2]
            max_deviation = np.abs(values - median).max()
            relative = (values - median) / (max_deviation or 1)
            max_deviations[index] = max_deviation
            centre[index] = median + max_deviation * relative.mean()
            if standardise and is_numeric[index]:
                standard_deviation = max_deviation * relative.std()
                # A constant has no unit to measure a query's departure in, so it is ignored.
                spread[index] = np.inf if standard_deviation == 0 else standard_deviation
        if not standardise:
            # Huge features would all be clipped. One factor for them all keeps their proportions.
            shrinkage = max_deviations.max(initial=0) / _MAX_UNSTANDARDISED_DEVIATION
            spread[is_numeric] = max(1, shrinkage)
        flagged = np.flatnonzero(np.isnan(unscaled).any(axis=0))
        return cls(centre, spread, flagged)

    def apply(self, unscaled: NDArray[Any]) -> NDArray[Any]:
        """Return a (rows, features) matrix centred, scaled and clipped, with 0 where it had NaN.

        For each feature that some training example lacked, a 0/1 column is appended that says where
        the value is missing.
        """
        if not unscaled.size:
            return unscaled
        working_dtype = unscaled.dtype if self._fits_float32 else np.float64
        with np.errstate(over="ignore"):
            scaled = unscaled - self.centre.astype(working_dtype)
            scaled /= self.spread.astype(working_dtype)
        is_missing = np.isnan(scaled)
        scaled[is_missing] = 0
        np.clip(scaled, -self.farthest, self.farthest, out=scaled)
        scaled = scaled.astype(unscaled.dtype, copy=False)
        if not self.flagged.size:
            return scaled
        return np.hstack([scaled, is_missing[:, self.flagged]])

    @property
    def _fits_float32(self) -> bool:
        """Return whether centres and finite spreads are under 1e30, and spreads over 1e-30.

        The scaling can then be applied in float32.
        """
        finite_spreads = self.spread[np.isfinite(self.spread)]
        largest = max(np.abs(self.centre).max(initial=0), finite_spreads.max(initial=0))
        smallest_spread = finite_spreads.min(initial=1)
        return bool(largest < _FLOAT32_LIMIT and smallest_spread > 1 / _FLOAT32_LIMIT)
