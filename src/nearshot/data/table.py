"""Rows of cells, and where each came from."""

import copy
import datetime
import io
import math
import numbers
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearshot.data import limits
from nearshot.errors import InputError
from nearshot.wording import listing, prefix, quote, suggestion

_FULL_WIDTH = {code + 0xFEE0: chr(code) for code in range(0x21, 0x7F)}
_KEYBOARD = _FULL_WIDTH | str.maketrans({"‘": "'", "’": "'", "“": '"', "”": '"'})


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


def plain(text: str) -> str:
    """Without what differs between keyboards: spacing, curly quotes, and forms of one letter."""
    return " ".join(unicodedata.normalize("NFC", text).translate(_KEYBOARD).split())


def fold(name: str) -> str:
    """A name or label without the differences that people do not mean."""
    return plain(name).casefold()


def first_alike(names: Iterable[str]) -> tuple[str, str] | None:
    """Two of these distinct names that fold to the same, if there are any."""
    pairs = pairwise(sorted(names, key=fold))
    return next((pair for pair in pairs if fold(pair[0]) == fold(pair[1])), None)


def spell(cell: Any) -> str:
    """A typed cell as a person would write it: 7 rather than 7.0."""
    if isinstance(cell, float | np.floating) and cell.is_integer() and math.fabs(cell) < 2**53:
        return str(int(cell))
    return str(cell)


def spelled(column: pl.Series) -> list[str]:
    """Like `as_text`, whose Polars calls cost more than a prediction for a few rows does."""
    if column.dtype == pl.String:
        return [cell.strip() if cell else "" for cell in column.to_list()]
    return ["" if is_empty(cell) else spell(cell).strip() for cell in column.to_list()]


def as_text(column: pl.Series) -> pl.Series:
    """Cells as text without outer spaces, and null where blank."""
    if column.dtype != pl.String:
        cells = [None if is_empty(cell) else spell(cell) for cell in column.to_list()]
        column = pl.Series(column.name, cells, dtype=pl.String)
    return column.str.strip_chars().replace("", None)


def column_from_cells(name: str, cells: Sequence[Any]) -> pl.Series:
    """A typed column if the cells share a type, and otherwise their text."""
    if set(map(type, cells)) <= {str, type(None)}:
        return pl.Series(name, [cell or None for cell in cells], dtype=pl.String)
    cells = [None if is_empty(cell) else cell for cell in cells]
    kinds = {type(cell) for cell in cells} - {type(None)}

    def all_are(*bases: type) -> bool:
        return bool(kinds) and all(issubclass(kind, bases) for kind in kinds)

    def convert(function: Any, dtype: Any) -> pl.Series:
        return pl.Series(name, [None if c is None else function(c) for c in cells], dtype=dtype)

    if all_are(bool, np.bool_):
        return convert(bool, pl.Boolean)
    if all_are(numbers.Integral):
        if all(-(2**63) <= cell < 2**63 for cell in cells if cell is not None):
            return convert(int, pl.Int64)
    elif all_are(numbers.Real, Decimal):
        return convert(float, pl.Float64)
    if kinds == {datetime.date}:
        return pl.Series(name, cells, dtype=pl.Date)
    if all_are(datetime.date):
        return convert(_clock_time, pl.Datetime)
    return convert(spell, pl.String)


def _clock_time(moment: datetime.date) -> datetime.datetime:
    if isinstance(moment, datetime.datetime):
        return datetime.datetime.combine(moment.date(), moment.time())
    return datetime.datetime.combine(moment, datetime.time())


def is_empty(cell: Any) -> bool:
    if isinstance(cell, str):
        return not cell
    if isinstance(cell, float | np.floating):
        return math.isnan(cell)
    # pandas' two missing values, recognised without importing it.
    return cell is None or type(cell).__name__ in ("NAType", "NaTType")


def refuse_repeats(names: Sequence[str], place: str) -> None:
    if repeated := [name for name, times in Counter(names).items() if times > 1]:
        raise InputError(f"{place} names {listing(repeated)} twice. Give each column its own name.")


def group_names(table: Table, column: str) -> NDArray[np.str_]:
    names = as_text(table.frame[table.require(column)])
    if (row := names.is_null().arg_max()) is not None and names.has_nulls():
        raise InputError(f"{table.place(row, column)} is empty. Give every row a group.")
    return names.to_numpy().astype(str)
