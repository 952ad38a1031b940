"""Putting an input's empty rows back, so that an output's rows line up with the input's."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator

import numpy as np
import polars as pl

from nearshot.data.table import Origin


def restore_empty_rows(frames: Iterable[pl.DataFrame], origin: Origin) -> Iterator[pl.DataFrame]:
    """Yield an output's `frames` with a row of nulls wherever the input had an empty row."""
    start = 0
    for frame in frames:
        end = start + len(frame)
        empty_rows = origin.empty_rows
        places = empty_rows[bisect_left(empty_rows, start) : bisect_left(empty_rows, end)]
        if places:
            rows = np.insert(np.arange(len(frame)), np.array(places) - start, -1)
            frame = frame.select(pl.all().gather(pl.Series(rows).replace(-1, None)))
        yield frame
        start = end
