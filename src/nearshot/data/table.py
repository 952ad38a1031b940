"""The `Table`: rows of cells exactly as they were given, and where each came from."""

import copy
import io
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearshot.data import limits
from nearshot.data.cells import as_text, fold_case, replace_surrogates
from nearshot.data.output_columns import Questions
from nearshot.errors import InputError
from nearshot.notices import Notice, notify
from nearshot.wording import format_list, quote, source_prefix, suggest_choice

if TYPE_CHECKING:
    from PIL.Image import Image

DateOrder = Literal["day", "month", "year"]
"""What comes first in a date such as 01/02/03."""
ImageSource: TypeAlias = "Path | io.BytesIO | Image"
"""An image's file, on disk or in memory, or a PIL image."""


class RepeatsNumbered(Notice):
    """A notice that columns which share a name were given numbered names."""

    source: str
    columns: list[str]
    says = "{source:prefix}columns with the same name are numbered: {columns:list}."
    severity = "routine"


@dataclass(frozen=True)
class SheetLayout:
    """Where a table lies in the sheet of an xlsx workbook, and what it held when it was read."""

    header_line: int
    columns: dict[str, int]
    """Each column's number in the sheet, from 1, by its name."""
    chunks: list["Table"]
    """All the table's rows."""
    repeated_headers: list[int]
    """The lines among the rows that were skipped for repeating the header."""
    has_macros: bool

    @cached_property
    def lines(self) -> list[int]:
        """Return the line of each row."""
        lines = [chunk.lines for chunk in self.chunks if chunk.lines is not None]
        return np.concatenate(lines).tolist()

    @property
    def last_line(self) -> int:
        """Return the line of the last row, or of the header if there are no rows."""
        return self.lines[-1] if self.lines else self.header_line


@dataclass(frozen=True)
class Origin:
    """What a table's file shows besides its cells, so that an output can look like it."""

    titles: dict[str, str] = field(default_factory=dict)
    """For each column that had to be numbered, its title in the file's header."""
    index: tuple[str, ...] = ()
    """The columns that hold a saved frame's index."""
    paths: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """For each column that is a nested field, such as "user.login", the keys that lead to it."""
    separator: str = ","
    """The character between the cells of a delimited file."""
    byte_order_mark: bool = False
    """Whether a delimited output should start with a byte order mark."""
    decimal_comma: bool = False
    """Whether a delimited file writes its decimals with a comma."""
    is_mark_assumed: bool = False
    """Whether the table's decimal mark is assumed, because no cell proves it."""
    sheet: str | None = None
    """The name of the workbook's sheet that was read."""
    n_sheets: int = 0
    side_notes: tuple[str, ...] = ()
    """The untitled columns of a sheet that stand apart from its table, and so are no features."""
    formula_inputs: dict[str, set[str]] = field(default_factory=dict)
    """For each column of a sheet that holds formulas, the columns that it is computed from."""
    row_noun: str = "line"
    """The word by which messages count the file's rows, such as "line" or "row"."""
    original: bytes | None = field(default=None, repr=False, compare=False)
    """The whole file, if an output in its format is made by editing it, as a workbook's is."""
    references: bytes | None = field(default=None, repr=False, compare=False)
    """The text of a file of references, in UTF-8, from which a RIS output keeps every tag."""
    layout: SheetLayout | None = field(default=None, repr=False, compare=False)
    """Where the table lies in `original`, if that is a workbook."""
    empty_rows: list[int] = field(default_factory=list, compare=False)
    """For each row of empty cells that was skipped between others, how many rows came before it.

    All the chunks of a file share this list, which grows as they are read.
    """
    is_untyped: bool = False
    """Whether the file holds even its numbers as text, as a CSV file does."""
    targets: dict[str, bool] = field(default_factory=dict)
    """For an output: whether each target column holds classes, by its name with the case folded."""
    questions: Questions = field(default_factory=Questions)
    """The columns of any other questions that the file has answers to."""

    def without_file(self) -> "Origin":
        """Return this origin without the whole file, which only an output of all its rows needs."""
        return replace(self, original=None, layout=None)

    def for_other_rows(self) -> "Origin":
        """Return this origin for an output that is not all the input's rows in their order.

        Such an output must not be a copy of the file, which would give away the other rows.
        """
        return replace(self.without_file(), n_sheets=0, empty_rows=[])

    def for_new_table(self) -> "Origin":
        """Return this origin for an output with rows and columns of its own, such as shares."""
        return replace(self.for_other_rows(), titles={}, index=(), sheet=None, is_untyped=False)

    def with_target(self, columns: Iterable[str], *, holds_classes: bool) -> "Origin":
        """Return this origin, with a record of whether the target's `columns` hold classes.

        A class such as 1.10 must keep its spelling in an output, and an amount need not.
        """
        return replace(self, targets=dict.fromkeys(map(fold_case, columns), holds_classes))


@dataclass(frozen=True)
class Table:
    """Rows of uninterpreted cells from a file, a frame, an array, or a list of texts or images.

    What each column means is decided later, from the examples. A table also carries what is needed
    to point at a cell in a message, and to write the rows out again as they came.
    """

    cells: pl.DataFrame | NDArray[np.floating[Any]]
    """The cells exactly as they were given. An empty one is null or, in a matrix, NaN."""
    form: Literal["named", "array", "texts", "images"] = "named"
    """How the rows came: in named columns, in unnamed columns, or as a list of texts or images.

    Only named columns are matched by name, or left out for looking like an ID.
    """
    source: str = ""
    """The name of the file, for messages. It is empty for data from a Python caller."""
    lines: NDArray[np.int64] | None = None
    """The line or row number of each row in the file."""
    decimal_mark: str | None = None
    """What the file as a whole suggests, for numbers such as 1,234 that could go either way."""
    images: dict[str, ImageSource] = field(default_factory=dict)
    """The images, by the content digests that the cells then hold."""
    objects: dict[int, dict[str, Any]] = field(default_factory=dict)
    """By line and column, the nested or mixed values of JSON or a sheet, which no column holds."""
    start: int = 0
    """How many rows come before these, where there are no `lines` to say."""
    date_order: DateOrder | None = None
    """What the user or the file as a whole says, for dates that could go either way."""
    origin: Origin = Origin()
    guesses: pl.Series | None = None
    """Another model's answer for each row, as text, under its column's name. It is no column."""

    def __len__(self) -> int:
        """Return the number of rows."""
        return len(self.cells)

    def __getstate__(self) -> dict[str, Any]:
        """Return the fields to pickle, with the bytes of each image file in place of its path.

        Another machine could not open the paths. Left out are cached values, images that no row of
        this table uses, and what is kept only for writing out: `objects`, the original nested
        values, and the whole file.
        """
        used_digests = set(self.frame.to_series()) if self.images else set()
        images = {
            digest: io.BytesIO(image.read_bytes()) if isinstance(image, Path) else image
            for digest, image in self.images.items()
            if digest in used_digests
        }
        state = {attribute.name: getattr(self, attribute.name) for attribute in fields(self)}
        origin = replace(self.origin.without_file(), references=None)
        return state | {"images": images, "objects": {}, "origin": origin}

    @property
    def width(self) -> int:
        """Return the number of columns."""
        return self.cells.shape[1]

    @property
    def matrix(self) -> NDArray[Any] | None:
        """Return the cells as a (rows, columns) array if they came as one, and otherwise None.

        Such a block of numbers is used whole, without being cut into columns.
        """
        return self.cells if isinstance(self.cells, np.ndarray) else None

    @cached_property
    def frame(self) -> pl.DataFrame:
        """Return the cells as a Polars frame. A matrix's columns are named x0, x1 and so on."""
        if isinstance(self.cells, pl.DataFrame):
            return self.cells
        return pl.DataFrame({f"x{index}": column for index, column in enumerate(self.cells.T)})

    @cached_property
    def columns(self) -> dict[str, pl.Series]:
        """Return a dict from each column's name to its Polars series.

        Use this rather than indexing `frame`, which takes longer the more columns there are.
        """
        return {column.name: column for column in self.frame.get_columns()}

    @property
    def message_prefix(self) -> str:
        """Return the start of a message about this table: "FILE: ", or "" if it has no file."""
        return source_prefix(self.source)

    def describe_cell(self, row: int, column: str) -> str:
        """Return a cell's location for a message, such as "a.csv: line 7, column 'age'".

        `row` is the cell's position in this table, counted from 0.
        """
        if self.lines is None:
            row_text = f"row {self.start + row}"
        else:
            row_text = f"{self.origin.row_noun} {self.lines[row]}"
        return f"{self.message_prefix}{row_text}, column {quote(column)}"

    def find_column(self, name: str) -> str | None:
        """Return this table's own name for the column `name`, or None if it has no such column.

        Failing an exact match, a sole match apart from case and extra spaces will do.
        """
        if name in self.columns:
            return name
        candidates = self._names_by_folded_name.get(fold_case(name), [])
        return candidates[0] if len(candidates) == 1 else None

    def require_column(self, name: str) -> str:
        """Return this table's own name for the column `name`, or raise an `InputError` if absent.

        Names match as in `Table.find_column`. The error suggests the closest name.
        """
        actual_name = self.find_column(name)
        if actual_name is None:
            hint = suggest_choice(name, self.frame.columns)
            raise InputError(f"{self.message_prefix}there is no column {quote(name)}. {hint}")
        return actual_name

    def find_repeats(self, name: str) -> list[str]:
        """Return the names given to later columns that the file's header also calls `name`.

        If the header has "Sprint" three times, they are "Sprint (2)" and "Sprint (3)".
        """
        return [other for other, title in self.origin.titles.items() if title == name]

    @cached_property
    def _names_by_folded_name(self) -> dict[str, list[str]]:
        """Return a dict from each name, ignoring case and spacing, to the columns that have it."""
        names_by_key = defaultdict(list)
        for name in self.columns:
            names_by_key[fold_case(name)].append(name)
        return names_by_key

    @property
    def is_point_decimal(self) -> bool:
        """Return whether a point can be taken as the decimal mark, so that 1.200 is just 1.2."""
        return self.decimal_mark != "," and not self.origin.is_mark_assumed

    def parse_bare_numbers(self, name: str) -> NDArray[np.float64] | None:
        """Return the text column `name` as floats if each filled cell is a bare number, else None.

        A bare number is finite and written as Python writes one, such as -1.5. Empty cells become
        NaN. This is a cached shortcut past the slower parsing that "$1,200" needs. It also gives
        None if the column is not text, or if the table's decimal mark may be a comma.
        """
        column = self.columns[name]
        if column.dtype != pl.String or not self.is_point_decimal:
            return None
        if name not in self._bare_numbers_cache:
            values = column.cast(pl.Float64, strict=False).to_numpy()
            is_bare = np.isfinite(values).sum() + column.null_count() == len(values)
            self._bare_numbers_cache[name] = values if is_bare else None
        return self._bare_numbers_cache[name]

    @cached_property
    def _bare_numbers_cache(self) -> dict[str, NDArray[np.float64] | None]:
        """Return the cache, empty at first, of the text columns parsed as floats, by name.

        An entry is None if the column turned out to hold something other than simple numbers.
        """
        return {}

    def to_output_frame(self) -> pl.DataFrame:
        """Return the cells as a frame to write out, with nested and mixed values as they were read.

        A JSON file or a sheet may have such values, which no typed column can hold, so the
        originals are kept in `objects`. A column that has any is replaced by a column of those
        Python objects.
        """
        if not self.objects or self.lines is None:
            return self.frame
        records = [self.objects[line] for line in self.lines.tolist()]
        key_by_name = {replace_surrogates(key.strip()): key for key in set().union(*records)}
        columns = []
        for name, column in self.columns.items():
            if name in key_by_name:
                values = [record.get(key_by_name[name]) for record in records]
                columns.append(pl.Series(name, values, dtype=pl.Object))
            else:
                columns.append(column)
        return pl.DataFrame(columns)

    def check_limits(self) -> "Table":
        """Check the numbers of rows and columns and each cell's length, and return this table.

        Anything over its limit raises an `InputError`.
        """
        limits.ROWS.check(len(self), self.source or "X")
        limits.COLUMNS.check(self.width, self.source or "X")
        if self.matrix is not None:
            return self
        for name, column in self.columns.items():
            dtype = column.dtype
            if isinstance(dtype, pl.Categorical | pl.Enum | pl.List | pl.Struct):
                column = as_text(column)
            elif dtype != pl.String:
                continue
            # No cell can be longer than its whole column, whose size is known at once.
            if column.estimated_size() > limits.CELL_LENGTH.maximum:
                lengths = column.str.len_chars()
                longest_row = lengths.arg_max() or 0
                limits.CELL_LENGTH.check(
                    lengths[longest_row] or 0, self.describe_cell(longest_row, name)
                )
        return self

    def take(self, positions: NDArray[np.integer[Any]] | slice) -> "Table":
        """Return a table of the rows at `positions`, which keep their line numbers in the file."""
        lines = None if self.lines is None else self.lines[positions]
        guesses = None if self.guesses is None else self.guesses[positions]
        return replace(self, cells=self.cells[positions], lines=lines, guesses=guesses)

    def with_guesses(self, column: pl.Series) -> "Table":
        """Return this table with a `column` of cells as the guesses for its rows."""
        return replace(self, guesses=as_text(column))

    def split(self, max_rows: int) -> list["Table"]:
        """Split the table into consecutive batches of nearly equal size, of at most `max_rows`."""
        if len(self) <= max_rows:
            return [self]
        n_batches = math.ceil(len(self) / max_rows)
        bounds = np.linspace(0, len(self), n_batches + 1).astype(int).tolist()
        return [
            replace(self.take(slice(begin, end)), start=self.start + begin)
            for begin, end in pairwise(bounds)
        ]

    def detached_copy(self) -> "Table":
        """Return a copy for long keeping, which later changes to the caller's data cannot affect.

        It has its own cells. It drops the images, the whole file, and its nested values, `objects`.
        """
        origin = self.origin.without_file()
        return replace(self, cells=copy.copy(self.cells), images={}, objects={}, origin=origin)

    def drop(self, names: Iterable[str]) -> "Table":
        """Return the table without the columns in `names`. Names that it lacks are ignored."""
        unwanted = set(names)
        kept = [column for name, column in self.columns.items() if name not in unwanted]
        return replace(self, cells=pl.DataFrame(kept))


def check_distinct_names(names: Sequence[str], source: str) -> None:
    """Raise an `InputError`, which blames `source`, if any column name occurs more than once."""
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if repeated:
        raise InputError(
            f"{source} names {format_list(repeated)} twice. Give each column its own name."
        )


def number_repeated_titles(titles: Sequence[str]) -> list[str]:
    """Return a distinct column name for each of a header's titles, by numbering the repeats.

    The second "Sprint" becomes "Sprint (2)", and the third "Sprint (3)". A number is skipped if the
    header already has that name.
    """
    taken = set(titles)
    last_number: Counter[str] = Counter()
    names = []
    for title in titles:
        last_number[title] += 1
        if last_number[title] == 1:
            names.append(title)
            continue
        while f"{title} ({last_number[title]})" in taken:
            last_number[title] += 1
        names.append(f"{title} ({last_number[title]})")
    return names


def report_numbered_titles(
    names: Sequence[str], titles: Sequence[str], source: str
) -> dict[str, str]:
    """Tell the user which repeated columns were renamed, and map each new name to the original.

    `titles` is the header as it was written in the file `source`, and `names` is the same with
    repeats numbered. The result is like {"Sprint (2)": "Sprint"}, so an output can restore the
    header.
    """
    title_by_name = {
        name: title for name, title in zip(names, titles, strict=True) if name != title
    }
    if title_by_name:
        notify(RepeatsNumbered(source, list(title_by_name)))
    return title_by_name


def read_group_names(table: Table, column: str) -> NDArray[np.str_]:
    """Return each row's text in `column`, which divides the rows into groups, such as by customer.

    A blank cell raises an `InputError`, since every row needs a group.
    """
    names = as_text(table.frame[table.require_column(column)])
    if names.has_nulls():
        first_blank_row = names.is_null().arg_true()[0]
        place = table.describe_cell(first_blank_row, column)
        raise InputError(f"{place} is empty. Give every row a group.")
    return names.to_numpy().astype(str)
