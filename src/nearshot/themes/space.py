"""The vectors in which texts, phrases and the centres of themes are compared."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from nearshot.encoders.encoder import scale_to_unit_length

Vectors = NDArray[np.float32]
"""Vectors of length 1, with shape (items, width). Their inner product is their similarity."""
Embed = Callable[[list[str]], list[Vectors]]
"""A function that returns each encoder's embeddings of some texts."""
Cells = tuple[str, ...]
"""The cells of one row that hold text."""

_ROWS_AT_ONCE = 1000
"""How many rows are embedded in one call, which bounds the memory for the encoders' outputs."""


class TextSpace:
    """The embeddings of several encoders, measured from the mean of some `rows` and joined.

    Taking the mean away removes what all the rows share, such as being about a hospital, and gives
    each encoder the same weight. `embed` runs the encoders.
    """

    def __init__(self, embed: Embed, rows: Sequence[Cells]) -> None:
        self._embed = embed
        self.row_embeddings = self._embed_rows(rows)
        """Each encoder's embeddings of the rows that the space was made from."""
        self._means = [block.mean(axis=0) for block in self.row_embeddings]
        self.rows = self.join(self.row_embeddings)
        """The vectors of those rows."""

    def embed_texts(self, texts: Sequence[str]) -> list[Vectors]:
        """Return each encoder's embeddings of some texts or phrases, as they are."""
        return self._embed_rows([(text,) for text in texts])

    def place_rows(self, rows: Sequence[Cells]) -> Vectors:
        """Return the vectors of some rows. A row of several cells gets the mean of theirs."""
        return self.join(self._embed_rows(rows))

    def join(self, embeddings: list[Vectors]) -> Vectors:
        """Centre each encoder's embeddings, and join them into one vector of length 1 a row."""
        pairs = zip(embeddings, self._means, strict=True)
        centred = [scale_to_unit_length(block - mean) for block, mean in pairs]
        return scale_to_unit_length(np.hstack(centred))

    def _embed_rows(self, rows: Sequence[Cells]) -> list[Vectors]:
        """Return each encoder's embedding of each row. There must be at least one row."""
        batches = []
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            batch = rows[start : start + _ROWS_AT_ONCE]
            first_cells = np.cumsum([0, *map(len, batch[:-1])])
            blocks = self._embed([cell for cells in batch for cell in cells])
            batches.append([np.add.reduceat(block, first_cells) for block in blocks])
        return [scale_to_unit_length(np.vstack(parts)) for parts in zip(*batches, strict=True)]


def sum_by_group(vectors: Vectors, groups: NDArray[np.int64]) -> Vectors:
    """Return the sum of each group's vectors. `groups` numbers each vector's group from 0."""
    ones = np.ones(len(groups), np.float32)
    return np.asarray(csr_array((ones, (groups, np.arange(len(groups))))) @ vectors)


def find_centres(vectors: Vectors, groups: NDArray[np.int64]) -> Vectors:
    """Return the direction of each group's mean vector."""
    return scale_to_unit_length(sum_by_group(vectors, groups))
