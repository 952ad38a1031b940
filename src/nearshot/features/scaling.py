"""Putting numeric features on one scale, and filling their gaps."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

_FARTHEST = 1e9
"""The largest size of a feature. Beyond it, squared distances could overflow float32."""
_WIDEST_UNSCALED = _FARTHEST / 1000
"""Examples stay within this, which leaves room for queries beyond them."""
_FLOAT32_LIMIT = 1e30
"""With a centre and a spread within this and its inverse, float32 can do the arithmetic."""


@dataclass(frozen=True)
class Scaling:
    centre: NDArray[np.float64]
    spread: NDArray[np.float64]
    flagged: NDArray[np.int64]
    """Features with gaps among the examples. Each gains an indicator of being missing."""
    farthest: float = _FARTHEST

    @classmethod
    def fit(cls, raw: NDArray[Any], are_numbers: NDArray[np.bool_], standardise: bool) -> "Scaling":
        """Centre every feature and, if asked, standardise those that are not indicators."""
        centre, spread = np.zeros(raw.shape[1]), np.ones(raw.shape[1])
        reaches = np.zeros(raw.shape[1])
        for index in range(raw.shape[1]):
            # Sorted, so that not even the last digit depends on the order of the rows.
            values = np.sort(raw[:, index].astype(np.float64))
            if (values := values[~np.isnan(values)]).size:
                middle = values[len(values) // 2]
                reach = reaches[index] = np.abs(values - middle).max()
                relative = (values - middle) / (reach or 1)
                centre[index] = middle + reach * relative.mean()
                if standardise and are_numbers[index]:
                    # A constant has no unit to measure a query's departure in, so it is ignored.
                    spread[index] = reach * relative.std() or np.inf
        # Huge unscaled features would all be clipped. One factor for them keeps their proportions.
        if not standardise:
            spread[are_numbers] = max(1, reaches.max(initial=0) / _WIDEST_UNSCALED)
        return cls(centre, spread, np.flatnonzero(np.isnan(raw).any(axis=0)))

    def apply(self, raw: NDArray[Any]) -> NDArray[Any]:
        if not raw.size:
            return raw
        dtype = raw.dtype if self._fits_float32 else np.float64
        with np.errstate(over="ignore"):
            scaled = raw - self.centre.astype(dtype)
            scaled /= self.spread.astype(dtype)
        missing = np.isnan(scaled)
        scaled[missing] = 0
        np.clip(scaled, -self.farthest, self.farthest, out=scaled)
        scaled = scaled.astype(raw.dtype, copy=False)
        return np.hstack([scaled, missing[:, self.flagged]]) if self.flagged.size else scaled

    @property
    def _fits_float32(self) -> bool:
        spreads = self.spread[np.isfinite(self.spread)]
        largest = max(np.abs(self.centre).max(initial=0), spreads.max(initial=0))
        return bool(largest < _FLOAT32_LIMIT and spreads.min(initial=1) > 1 / _FLOAT32_LIMIT)
