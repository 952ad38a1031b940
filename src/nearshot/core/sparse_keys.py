"""Inner products of sparse rows, such as bags of words, that are packed into a dense matrix.

A *packed* row has a number of slots. Its first half holds each slot's ID, as a whole number, and
its second half each slot's value. An unused slot has the value 0. So a row can have any of billions
of features, and still be sliced, stacked and saved like any other.
"""

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from nearshot.core.cancellation import check_cancelled

_QUERIES_PER_TILE = 64


class SparseKeys:
    """An evaluator of the inner product between any packed queries and the fixed packed `keys`.

    It supports no gradients or batch axes.
    """

    def __init__(self, keys: Tensor) -> None:
        self._n_keys = len(keys)
        self._rows, ids, self._values = _unpack(keys)
        self._ids, self._columns = ids.unique(return_inverse=True)

    def matrix(self, queries: Tensor, chosen: Tensor | slice = slice(None)) -> Tensor:
        """Return the inner product of each query with each `chosen` key: (query, key)."""
        tiles = [self._multiply_tile(tile) for tile in queries.split(_QUERIES_PER_TILE)]
        return torch.cat(tiles)[:, chosen]

    def _multiply_tile(self, queries: Tensor) -> Tensor:
        """Return `matrix` for a few queries, made dense in just the IDs that they have."""
        check_cancelled()
        rows, columns, values = self._align(queries)
        shared_columns, places = columns.unique(return_inverse=True)
        dense = values.new_zeros(len(shared_columns), len(queries))
        dense[places, rows] = values
        place_of_column = torch.full_like(self._ids, -1)
        place_of_column[shared_columns] = torch.arange(len(shared_columns), device=rows.device)
        key_places = place_of_column[self._columns]
        shared = (key_places >= 0).nonzero()[:, 0]
        terms = self._rows[shared], key_places[shared], self._values[shared]
        return _multiply_sparse(*terms, self._n_keys, dense).mT

    def fold(self, values: Tensor) -> Tensor:
        """Return Kᵀ · `values`, for `multiply`: a row for each ID that some key has."""
        order = self._columns.argsort(stable=True)
        terms = self._columns[order], self._rows[order], self._values[order]
        return _multiply_sparse(*terms, len(self._ids), values.contiguous())

    def multiply(self, queries: Tensor, folded: Tensor) -> Tensor:
        """Return `matrix(queries) @ values`, given `folded = fold(values)`: (query, channel)."""
        return _multiply_sparse(*self._align(queries), len(queries), folded)

    def _align(self, queries: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the row, the column and the value of each slot whose ID some key has too."""
        rows, ids, values = _unpack(queries)
        columns = torch.searchsorted(self._ids, ids)
        is_known = columns < len(self._ids)
        is_known[is_known.clone()] = self._ids[columns[is_known]] == ids[is_known]
        return rows[is_known], columns[is_known], values[is_known]


def _unpack(packed: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return the row, the ID and the value of each slot in use, as three vectors."""
    ids, values = packed.chunk(2, dim=1)
    slots = values.nonzero(as_tuple=True)
    return slots[0], ids[slots].long(), values[slots]


def _multiply_sparse(
    rows: Tensor, columns: Tensor, values: Tensor, n_rows: int, dense: Tensor
) -> Tensor:
    """Return the product of a sparse matrix, whose entries are sorted by row, with a dense one."""
    if not (len(values) and dense.shape[1]):
        return dense.new_zeros(n_rows, dense.shape[1])
    starts = torch.searchsorted(rows.contiguous(), torch.arange(n_rows, device=rows.device))
    return embedding_bag(columns, dense, starts, mode="sum", per_sample_weights=values)
