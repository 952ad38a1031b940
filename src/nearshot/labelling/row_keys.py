"""Hashes that identify rows by their cells, and random orders that depend only on those hashes.

Rows with the same hash, or "key", are copies of each other. Drawing by key, and not by position,
gives the same rows however the file is sorted.
"""

import hashlib
from collections.abc import Iterable

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearshot.data.cells import as_text
from nearshot.data.table import Table

RowKeys = NDArray[np.uint64]
"""A 64-bit hash of each row's cells."""
RowIndices = NDArray[np.int64]
"""The indices of some rows, counted from 0."""

_NUMBER_WITH_TRAILING_ZEROS = r"^(-?\d+)(?:([.,]\d*[1-9])0+|[.,]0{1,2})$"
"""It matches 1.50 and 2,00, but not 1.000, whose zeros may be thousands."""


def hash_rows(table: Table) -> RowKeys:
    """Return a 64-bit hash of each row's cells, whatever the order of the table's named columns.

    Rows share a hash if they differ only in case, the length of a run of spaces, or the trailing
    zeros of a decimal such as 1.50 (but not 1.000). The rows of a matrix must be equal as numbers.
    """
    if table.matrix is not None:
        matrix = table.matrix.astype(float) + 0.0  # Adding zero turns -0.0 into 0.0.
        return _hash_each([row.tobytes() for row in matrix])
    names = sorted(table.columns, key=str.lower)
    columns = [_normalise_cells(table.columns[name]) for name in names]
    joined_cells = pl.concat_str(columns, separator="\t").cast(pl.Binary)
    return _hash_each(pl.select(joined_cells).to_series())


def find_first_copies(keys: RowKeys) -> RowIndices:
    """Return, for each row, the index of the first row with the same hash in `keys`."""
    _, first_rows, group_of_row = np.unique(keys, return_index=True, return_inverse=True)
    return first_rows[group_of_row]


def draw_uniform(keys: RowKeys, salt: int) -> NDArray[np.float64]:
    """Return a pseudo-random number strictly between 0 and 1 for each key.

    The number depends only on the key and on `salt`, so each salt gives an independent draw. The
    constants and shifts are those of the generator SplitMix64.
    """
    bits = keys + np.uint64((salt + 1) * 0x9E3779B97F4A7C15 % 2**64)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    bits = bits ^ (bits >> np.uint64(31))
    top_52_bits = bits >> np.uint64(12)
    return np.asarray(top_52_bits + 0.5) / 2**52


def shuffle_distinct_rows(keys: RowKeys, salt: int) -> RowIndices:
    """Return the index of the first copy of each distinct row, in an order that `salt` seeds.

    `keys` holds a hash of each row, which its copies share. The order is that in which drawing at
    random from all the rows would first meet each one, so a row with many copies tends to come
    early. Sorting the file does not change the order.
    """
    distinct_keys, first_rows, n_copies = np.unique(keys, return_index=True, return_counts=True)
    # The earliest of n exponential waiting times is exponential too, with n times the rate.
    arrival_times = -np.log(draw_uniform(distinct_keys, salt)) / n_copies
    return first_rows[np.argsort(arrival_times)]


def shuffle_rows(keys: RowKeys, rows: RowIndices, *seeds: int) -> RowIndices:
    """Return the indices `rows` in a uniformly random order that depends on the rows' contents.

    `keys` holds a hash of each row of the whole table, and `seeds` together seed the generator.
    However the file is sorted, the same contents come in the same order. Identical rows are
    shuffled as separate items.
    """
    sorted_by_key = rows[np.argsort(keys[rows], kind="stable")]
    return np.random.default_rng(seeds).permutation(sorted_by_key)


def _normalise_cells(column: pl.Series) -> pl.Series:
    """Return a column as lower-case text, with single spaces and no trailing zeros in decimals.

    A number such as 1.000 keeps its zeros, since they may be thousands.
    """
    text = as_text(column).fill_null("").str.to_lowercase().str.replace_all(r"\s+", " ")
    return text.str.replace(_NUMBER_WITH_TRAILING_ZEROS, "$1$2")


def _hash_each(rows: Iterable[bytes]) -> RowKeys:
    """Return the 64-bit BLAKE2b hash of each row's bytes."""
    digests = b"".join(hashlib.blake2b(row, digest_size=8).digest() for row in rows)
    return np.frombuffer(digests, "<u8")
