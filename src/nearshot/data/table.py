"""Rows of cells, and where each came from."""

import copy
import io
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearshot.data import limits
from nearshot.data.cells import as_text, fold
from nearshot.errors import InputError
from nearshot.wording import listing, prefix, quote, suggestion


@dataclass(frozen=True)
class Table:
    cells: pl.DataFrame | NDArray[np.floating[Any]]
    """Exactly as they were given. An empty cell is null or, in a matrix of numbers, NaN."""
    form: Literal["named", "array", "texts", "images"] = "named"
    """Only named columns are matched by name, or left out for looking like an ID."""
    source: str = ""
    lines: NDArray[np.int64] | None = None
    decimal_mark: str | None = None
    """What the file as a whole suggests, for numbers such as 1,234 that could go either way."""
    images: dict[str, Any] = field(default_factory=dict)
    """Paths or PIL images, under the content digests that the cells then hold."""
    objects: dict[int, dict[str, Any]] = field(default_factory=dict)
    """Each line of a JSON Lines file, with the nested and mixed values that no column can hold."""
    start: int = 0
    """How many rows come before these, where there are no `lines` to say."""

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def width(self) -> int:
        return self.cells.shape[1]

    @property
    def matrix(self) -> NDArray[Any] | None:
        """The cells, if they came as one block of numbers. It is never cut into columns."""
        return self.cells if isinstance(self.cells, np.ndarray) else None

    @cached_property
    def frame(self) -> pl.DataFrame:
        if isinstance(self.cells, pl.DataFrame):
            return self.cells
        return pl.DataFrame({f"x{place}": column for place, column in enumerate(self.cells.T)})

    @property
    def prefix(self) -> str:
        return prefix(self.source)

    def place(self, row: int, column: str) -> str:
        line = f"row {self.start + row}" if self.lines is None else f"line {self.lines[row]}"
        return f"{self.prefix}{line}, column {quote(column)}"

    def find(self, name: str) -> str | None:
        """The column with this name or, failing that, the only one with it in another case."""
        if name in self.frame:
            return name
        alike = [other for other in self.frame.columns if fold(other) == fold(name)]
        return alike[0] if len(alike) == 1 else None

    def require(self, name: str) -> str:
        if (found := self.find(name)) is None:
            hint = suggestion(name, self.frame.columns)
            raise InputError(f"{self.prefix}there is no column {quote(name)}. {hint}")
        return found

    def __getstate__(self) -> dict[str, Any]:
        """Another machine cannot open our paths, so it is sent the files themselves."""
        wanted = set(self.frame.to_series()) if self.images else set()
        own = {digest: image for digest, image in self.images.items() if digest in wanted}
        sent = {k: io.BytesIO(v.read_bytes()) for k, v in own.items() if isinstance(v, Path)}
        return vars(self) | {"images": own | sent, "objects": {}}

    def as_written(self) -> pl.DataFrame:
        """The cells for writing as JSON Lines again."""
        if not self.objects or self.lines is None:
            return self.frame
        rows = [self.objects[line] for line in self.lines.tolist()]
        names = dict.fromkeys(name for row in rows for name in row)
        given = {name.strip(): name for name in names}
        return pl.DataFrame(
            pl.Series(name, [row.get(given.get(name, name)) for row in rows], dtype=pl.Object)
            for name in self.frame.columns
        )

    def within_limits(self) -> "Table":
        limits.ROWS.check(len(self), self.source or "X")
        limits.COLUMNS.check(self.width, self.source or "X")
        if self.matrix is not None or self.frame.estimated_size() <= limits.CELL_LENGTH.most:
            return self  # No cell can be longer than the whole frame.
        for column in self.frame:
            lengths = column.str.len_chars() if column.dtype == pl.String else None
            if lengths is not None and (row := lengths.arg_max()) is not None:
                limits.CELL_LENGTH.check(lengths[row] or 0, self.place(row, column.name))
        return self

    def take(self, rows: NDArray[np.integer[Any]] | slice) -> "Table":
        lines = None if self.lines is None else self.lines[rows]
        return replace(self, cells=self.cells[rows], lines=lines)

    def split(self, most: int) -> list["Table"]:
        """Even stretches of at most so many rows."""
        if len(self) <= most:
            return [self]
        ends = np.linspace(0, len(self), math.ceil(len(self) / most) + 1).astype(int).tolist()
        return [replace(self.take(slice(a, b)), start=self.start + a) for a, b in pairwise(ends)]

    def detached(self) -> "Table":
        """For keeping: it shares no array, picture or record with the caller."""
        return replace(self, cells=copy.copy(self.cells), images={}, objects={})

    def drop(self, columns: Sequence[str]) -> "Table":
        kept = [column for column in self.frame.get_columns() if column.name not in columns]
        return replace(self, cells=pl.DataFrame(kept))


def refuse_repeats(names: Sequence[str], place: str) -> None:
    if repeated := [name for name, times in Counter(names).items() if times > 1]:
        raise InputError(f"{place} names {listing(repeated)} twice. Give each column its own name.")


def group_names(table: Table, column: str) -> NDArray[np.str_]:
    names = as_text(table.frame[table.require(column)])
    if (row := names.is_null().arg_max()) is not None and names.has_nulls():
        raise InputError(f"{table.place(row, column)} is empty. Give every row a group.")
    return names.to_numpy().astype(str)
