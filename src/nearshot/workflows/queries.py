"""Reading a file of queries in chunks, so that it need not fit in memory."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from nearshot.data.table import Table
from nearshot.notices import collect_notices
from nearshot.workflows.datasets import Dataset

_SAMPLE_ROWS = 2000


class QueryReader:
    """The chunks of a file of queries, to iterate over once, and a random sample of its rows.

    `read` starts a new pass over the file. `can_read_again` is False for a pipe, which allows only
    one. The first chunk is read at once, so that a bad file is caught before any fitting.
    """

    def __init__(self, read: Callable[[], Iterator[Dataset]], *, can_read_again: bool) -> None:
        self._read = read
        self._can_read_again = can_read_again
        self._later_chunks = read()
        self.first_chunk = next(self._later_chunks)

    def __iter__(self) -> Iterator[Dataset]:
        """Return an iterator over all the file's chunks, in order. Only one pass is possible."""
        return chain([self.first_chunk], self._later_chunks)

    @cached_property
    def sample(self) -> list[Dataset]:
        """Return 2,000 random rows of the whole file, as chunks. Ask for this before iterating.

        The first chunk would not do, since the file may be sorted. A file of one chunk is returned
        whole. So is a pipe, which is then kept in memory.
        """
        if not self._can_read_again:
            later_chunks = list(self._later_chunks)
            self._later_chunks = iter(later_chunks)
            return [self.first_chunk, *later_chunks]
        second_chunk = next(self._later_chunks, None)
        if second_chunk is None:
            return [self.first_chunk]
        self._later_chunks = chain([second_chunk], self._later_chunks)
        with collect_notices():  # The pass that predicts the rows gives the notices.
            return _sample_rows(self._read(), _SAMPLE_ROWS)

    @property
    def sample_features(self) -> list[Table]:
        """Return the features of each chunk of the random `sample` of the queries."""
        return [chunk.features for chunk in self.sample]


def _sample_rows(chunks: Iterable[Dataset], n_rows: int) -> list[Dataset]:
    """Return a uniform random sample of `n_rows` of all the chunks' rows, still in chunks.

    This is reservoir sampling with a fixed seed. Each row gets a random key, and after each chunk
    only the rows with the lowest keys so far stay in memory.
    """
    rng = np.random.default_rng(0)
    reservoir: list[tuple[Dataset, NDArray[np.float64]]] = []
    for new_chunk in chunks:
        candidates = [*reservoir, (new_chunk, rng.random(len(new_chunk.cells)))]
        sorted_keys = np.sort(np.concatenate([keys for _, keys in candidates]))
        max_key = sorted_keys[:n_rows].max(initial=0)
        reservoir = []
        for chunk, keys in candidates:
            kept_rows = np.flatnonzero(keys <= max_key)
            if len(kept_rows):
                reservoir.append((chunk.take(kept_rows), keys[kept_rows]))
    return [chunk for chunk, _ in reservoir]
