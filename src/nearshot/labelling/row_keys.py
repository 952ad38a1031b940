"""Knowing a row by its cells, wherever it stands in its file."""

import hashlib
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearshot.data.cells import as_text
from nearshot.data.table import Table

Keys = NDArray[np.uint64]
Rows = NDArray[np.int64]


def row_keys(table: Table) -> Keys:
    """Rows share a key if they differ only in case, spacing or a number's last zeros."""
    if table.matrix is not None:
        return _hashed([row.tobytes() for row in table.matrix.astype(float) + 0.0])
    columns = [_plain(table.columns[name]) for name in sorted(table.columns, key=str.lower)]
    return _hashed(pl.select(pl.concat_str(columns, separator="\t").cast(pl.Binary)).to_series())


def first_copies(keys: Keys) -> Rows:
    """For each row, the first that has its key."""
    _, first, copy_of = np.unique(keys, return_index=True, return_inverse=True)
    return first[copy_of]


def lots(keys: Keys, salt: int) -> NDArray[np.float64]:
    """A random number between 0 and 1 for each key, and another with each salt (SplitMix64)."""
    z = keys + np.uint64((salt + 1) * 0x9E3779B97F4A7C15 % 2**64)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.asarray(((z ^ (z >> np.uint64(31))) >> np.uint64(12)) + 0.5) / 2**52


def random_order(keys: Keys, salt: int) -> Rows:
    """Distinct rows in the order in which drawing from all the rows would first meet them.

    So a row with many copies tends to come early. Sorting the file does not change the order.
    """
    distinct, first, copies = np.unique(keys, return_index=True, return_counts=True)
    return first[np.argsort(-np.log(lots(distinct, salt)) / copies)]


def shuffled(keys: Keys, rows: Rows, *seeds: int) -> Rows:
    """Return these rows in a uniformly random order, in which each copy has a place of its own.

    Sorting the file changes only which of some copies comes first.
    """
    return np.random.default_rng(seeds).permutation(rows[np.argsort(keys[rows], kind="stable")])


def _plain(column: pl.Series) -> pl.Series:
    text = as_text(column).fill_null("").str.to_lowercase().str.replace_all(r"\s+", " ")
    return text.str.replace(r"^(-?\d+)(?:([.,]\d*[1-9])0+|[.,]0{1,2})$", "$1$2")


def _hashed(rows: Any) -> Keys:
    digests = b"".join(hashlib.blake2b(row, digest_size=8).digest() for row in rows)
    return np.frombuffer(digests, "<u8")
