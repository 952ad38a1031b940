"""Putting numeric features on one scale, and filling their gaps."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Scaling:
    centre: NDArray[np.float64]
    spread: NDArray[np.float64]
    flagged: NDArray[np.int64]
    """Features with gaps among the examples. Each gains an indicator of being missing."""
    farthest: float = 1e9
    """In standard deviations. Beyond it, squared distances could overflow float32."""

    @classmethod
    def fit(cls, raw: NDArray[Any], standardise: NDArray[np.bool_]) -> "Scaling":
        centre, spread = np.zeros(raw.shape[1]), np.ones(raw.shape[1])
        for index in range(raw.shape[1]):
            # Sorted, so that not even the last digit depends on the order of the rows.
            values = np.sort(raw[:, index].astype(np.float64))
            if (values := values[~np.isnan(values)]).size:
                middle = values[len(values) // 2]
                reach = np.abs(values - middle).max()
                relative = (values - middle) / (reach or 1)
                centre[index] = middle + reach * relative.mean()
                if standardise[index]:
                    # A constant has no unit to measure a query's departure in, so it is ignored.
                    spread[index] = reach * relative.std() or np.inf
        return cls(centre, spread, np.flatnonzero(np.isnan(raw).any(axis=0)))

    def apply(self, raw: NDArray[Any]) -> NDArray[Any]:
        if not raw.size:
            return raw
        with np.errstate(over="ignore"):
            scaled = raw - self.centre.astype(raw.dtype)
            scaled /= self.spread.astype(raw.dtype)
        missing = np.isnan(scaled)
        scaled[missing] = 0
        np.clip(scaled, -self.farthest, self.farthest, out=scaled)
        return np.hstack([scaled, missing[:, self.flagged]]) if self.flagged.size else scaled
