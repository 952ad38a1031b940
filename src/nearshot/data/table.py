"""Rows of cells, and where each came from."""

import copy
import io
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearshot.data import limits
from nearshot.data.cells import as_text, fold, mended
from nearshot.errors import InputError
from nearshot.notices import Notice, notify
from nearshot.wording import listing, prefix, quote, suggestion


class RepeatsNumbered(Notice):
    source: str
    columns: list[str]
    says = "{source:prefix}columns with the same name are numbered: {columns:list}."


DateOrder = Literal["day", "month", "year"]
"""What comes first in a date such as 01/02/03."""


@dataclass(frozen=True)
class Origin:
    """What a file shows besides its cells, so that an output can look like it."""

    titles: dict[str, str] = field(default_factory=dict)
    """The header's own word for each column that had to be numbered."""
    index: tuple[str, ...] = ()
    """The columns that hold a saved frame's index."""
    separator: str = ","
    byte_order_mark: bool = False
    decimal_comma: bool = False
    guessed_mark: bool = False
    """Whether no cell proves the table's decimal mark."""
    sheet: str | None = None
    n_sheets: int = 0
    unit: str = "line"
    """What its rows are counted in."""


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
    """By line, the nested and mixed values of JSON or a sheet, which no column can hold."""
    start: int = 0
    """How many rows come before these, where there are no `lines` to say."""
    date_order: DateOrder | None = None
    """What the user or the file as a whole says, for dates that could go either way."""
    origin: Origin = Origin()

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

    @cached_property
    def columns(self) -> dict[str, pl.Series]:
        """By name. Asking the frame for one takes longer the more it has."""
        return {column.name: column for column in self.frame.get_columns()}

    @property
    def has_plain_points(self) -> bool:
        """Whether nothing suggests that 1.200 is other than 1.2."""
        return self.decimal_mark != "," and not self.origin.guessed_mark

    def bare_numbers(self, name: str) -> NDArray[np.float64] | None:
        """A column of text, if every filled cell is a finite number as Python spells one.

        Most are, and this spares them the many calls that other spellings need.
        """
        if (column := self.columns[name]).dtype != pl.String or not self.has_plain_points:
            return None
        if name not in self._bare:
            values = column.cast(pl.Float64, strict=False).to_numpy()
            is_bare = np.isfinite(values).sum() + column.null_count() == len(values)
            self._bare[name] = values if is_bare else None
        return self._bare[name]

    @cached_property
    def _bare(self) -> dict[str, NDArray[np.float64] | None]:
        return {}

    @cached_property
    def _folded(self) -> dict[str, list[str]]:
        names = defaultdict(list)
        for name in self.columns:
            names[fold(name)].append(name)
        return names

    @property
    def prefix(self) -> str:
        return prefix(self.source)

    def place(self, row: int, column: str) -> str:
        line = f"row {self.start + row}"
        if self.lines is not None:
            line = f"{self.origin.unit} {self.lines[row]}"
        return f"{self.prefix}{line}, column {quote(column)}"

    def find(self, name: str) -> str | None:
        """The column with this name or, failing that, the only one with it in another case."""
        if name in self.columns:
            return name
        alike = self._folded.get(fold(name), [])
        return alike[0] if len(alike) == 1 else None

    def require(self, name: str) -> str:
        if (found := self.find(name)) is None:
            hint = suggestion(name, self.frame.columns)
            raise InputError(f"{self.prefix}there is no column {quote(name)}. {hint}")
        return found

    def repeats(self, name: str) -> list[str]:
        """The other columns that the header gives this name."""
        return [other for other, title in self.origin.titles.items() if title == name]

    def __getstate__(self) -> dict[str, Any]:
        """Another machine cannot open our paths, so it is sent the files themselves."""
        wanted = set(self.frame.to_series()) if self.images else set()
        own = {digest: image for digest, image in self.images.items() if digest in wanted}
        sent = {k: io.BytesIO(v.read_bytes()) for k, v in own.items() if isinstance(v, Path)}
        state = {part.name: getattr(self, part.name) for part in fields(self)}
        return state | {"images": own | sent, "objects": {}}

    def as_written(self) -> pl.DataFrame:
        """The cells for writing again, each of its own type."""
        if not self.objects or self.lines is None:
            return self.frame
        rows = [self.objects[line] for line in self.lines.tolist()]
        given = {mended(key.strip()): key for key in set().union(*rows)}
        return pl.DataFrame(
            pl.Series(name, [row.get(given[name]) for row in rows], dtype=pl.Object)
            if name in given
            else column
            for name, column in self.columns.items()
        )

    def within_limits(self) -> "Table":
        limits.ROWS.check(len(self), self.source or "X")
        limits.COLUMNS.check(self.width, self.source or "X")
        if self.matrix is not None:
            return self
        most = limits.CELL_LENGTH.most
        for name, column in self.columns.items():
            if isinstance(kind := column.dtype, pl.Categorical | pl.Enum | pl.List | pl.Struct):
                column = as_text(column)
            elif kind != pl.String:
                continue
            if column.estimated_size() > most:  # No cell can be longer than its whole column.
                row = (lengths := column.str.len_chars()).arg_max() or 0
                limits.CELL_LENGTH.check(lengths[row] or 0, self.place(row, name))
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

    def drop(self, columns: Iterable[str]) -> "Table":
        unwanted = set(columns)
        kept = [column for name, column in self.columns.items() if name not in unwanted]
        return replace(self, cells=pl.DataFrame(kept))


def refuse_repeats(names: Sequence[str], place: str) -> None:
    if repeated := [name for name, times in Counter(names).items() if times > 1]:
        raise InputError(f"{place} names {listing(repeated)} twice. Give each column its own name.")


def numbered(titles: Sequence[str]) -> list[str]:
    """Distinct names: a title that comes again is "Sprint (2)", then "Sprint (3)"."""
    taken, seen, names = set(titles), Counter[str](), []
    for title in titles:
        seen[title] += 1
        while seen[title] > 1 and f"{title} ({seen[title]})" in taken:
            seen[title] += 1
        names.append(title if seen[title] == 1 else f"{title} ({seen[title]})")
    return names


def titles_of(names: Sequence[str], titles: Sequence[str], source: str) -> dict[str, str]:
    """For `Origin.titles`."""
    found = {name: title for name, title in zip(names, titles, strict=True) if name != title}
    if found:
        notify(RepeatsNumbered(source, list(found)))
    return found


def group_names(table: Table, column: str) -> NDArray[np.str_]:
    names = as_text(table.frame[table.require(column)])
    if (row := names.is_null().arg_max()) is not None and names.has_nulls():
        raise InputError(f"{table.place(row, column)} is empty. Give every row a group.")
    return names.to_numpy().astype(str)
