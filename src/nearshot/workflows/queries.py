"""A file of queries, which is read in stretches so that it need not fit in memory."""

from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import chain

import numpy as np

from nearshot.data.table import Table
from nearshot.notices import collected
from nearshot.workflows.datasets import Dataset

_SAMPLE_ROWS = 2000


class Queries:
    def __init__(self, read: Callable[[], Iterator[Dataset]], can_read_again: bool) -> None:
        """Read the first stretch at once, so that a bad file is caught before any fitting."""
        self._read, self._can_read_again, self._rest = read, can_read_again, read()
        self.first = next(self._rest)

    def __iter__(self) -> Iterator[Dataset]:
        return chain([self.first], self._rest)

    @cached_property
    def sample(self) -> list[Dataset]:
        """Random rows from the whole file, which may be sorted. A pipe is then kept in memory."""
        ahead = [next(self._rest, None)] if self._can_read_again else [*self._rest, None]
        self._rest = chain(filter(None, ahead), self._rest)
        if ahead[-1] is None:
            return [data for data in (self.first, *ahead) if data]
        rng = np.random.default_rng(0)
        kept: list[tuple[Dataset, np.ndarray]] = []
        with collected():  # The pass that answers them gives the notices.
            for data in self._read():
                kept.append((data, rng.random(len(data.cells))))
                lots = np.sort(np.concatenate([own for _, own in kept]))
                cut = lots[:_SAMPLE_ROWS].max(initial=0)
                kept = [(t.take(np.flatnonzero(own <= cut)), own[own <= cut]) for t, own in kept]
                kept = [(part, own) for part, own in kept if len(own)]
        return [part for part, _ in kept]

    @property
    def sample_features(self) -> list[Table]:
        return [part.features for part in self.sample]
