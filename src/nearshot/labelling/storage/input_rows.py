"""The rows of the input that is being labelled, and what tells each from the others."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import polars as pl

from nearshot.data.cells import format_cells
from nearshot.data.table import Table
from nearshot.features.ids import is_id_column
from nearshot.labelling.storage.label_file import KeyColumns, RowRecord
from nearshot.labelling.storage.standard_spelling import standardise_column

_MIN_UNIQUE_SHARE = 0.9
"""Some columns tell rows apart if at least this share of the rows have no equal in them."""
LONG_TEXT_CHARACTERS = 20
"""A text with this many characters does not turn up in another row by chance."""
_MAX_DISTINCTIVE_COLUMNS = 8
"""At most this many columns are keys on their own just because their values seldom repeat."""


class InputRows:
    """The input's cells, in the forms that are needed to record a row and to find it again.

    `cells` has the input's columns apart from the target, and `features` those that are given to
    the model. `modified_time` is when the input was last written, in seconds since 1970.
    """

    def __init__(self, cells: Table, features: Table, modified_time: float) -> None:
        """Join an input's cells with its features, and normalise them all for comparing rows.

        That removes differences in case, spacing and the format of numbers and dates. `cells` has
        all the columns but the target and those that nearshot adds, and `features` has the columns
        that are given to the model. `modified_time` is when the input was last written, in seconds
        since 1970.
        """
        self.modified_time = modified_time
        self.are_known_by_content = features.form in ("images", "texts")
        """Whether each row is one image or text, which is the same row under any file's name."""
        self.cells = Table(cells.frame.with_columns(features.frame), origin=cells.origin)
        self.feature_columns: KeyColumns = tuple(features.columns)
        """The names of the columns that are given to the model."""
        self.readings = {
            name: standardise_column(column) for name, column in self.cells.columns.items()
        }
        """Each column in standard spelling, once for each way in which it can be read."""

    def __len__(self) -> int:
        """Return the number of rows in the input."""
        return len(self.cells)

    @cached_property
    def ids(self) -> list[str]:
        """Return the names of the columns that look like IDs of the rows.

        Rows that are known by their content have none.
        """
        if self.are_known_by_content:
            return []
        return [name for name in self.cells.columns if is_id_column(self.cells, name)]

    @cached_property
    def is_unique_by_key(self) -> dict[KeyColumns, pl.Series]:
        """Return, for each set of columns that may identify rows, a mask of the rows unique in it.

        The sets are each column of IDs alone, each of a few columns whose values seldom repeat, and
        all the features together. Rows that are known by their content have only the last.
        """
        is_unique = {name: readings[0].is_unique() for name, readings in self.readings.items()}
        distinctive = [name for name, mask in is_unique.items() if self.is_mostly_unique(mask)]
        single_columns = [*self.ids, *distinctive[:_MAX_DISTINCTIVE_COLUMNS]]
        by_key: dict[KeyColumns, pl.Series] = {}
        if not self.are_known_by_content:
            by_key = {(name,): is_unique[name] for name in single_columns}
        by_key[self.feature_columns] = self.select_standardised(self.feature_columns).is_unique()
        return by_key

    def reliable_keys(self) -> list[KeyColumns]:
        """Return the sets of columns that single out at least 90% of the input's rows.

        Each is a tuple of names. Only some single columns, and all the features together, are
        tried.
        """
        return [key for key, mask in self.is_unique_by_key.items() if self.is_mostly_unique(mask)]

    def is_mostly_unique(self, is_unique: pl.Series) -> bool:
        """Return whether `is_unique`, a mask of rows with no duplicate, is at least 90% true."""
        return is_unique.sum() >= _MIN_UNIQUE_SHARE * len(self)

    def select_standardised(self, names: Sequence[str]) -> pl.DataFrame:
        """Return the named columns as text, with case, spacing, numbers and dates normalised.

        A column whose locale is unclear, as with 3/4/2024, is read in the first that fits, which
        puts the month before the day.
        """
        return pl.DataFrame([self.readings[name][0] for name in names])

    def build_records(self, rows: Sequence[int], opening: int) -> list[RowRecord]:
        """Return what to save of the rows at these positions, so that they can be found again.

        A record has a row's cells, its position, and the columns in which it is unique. `opening`
        is saved too, and is an ID of the present version of the input.
        """
        positions = np.array(rows, dtype=np.int64)
        columns = self.cells.take(positions).columns
        cells_by_column = {name: format_cells(column) for name, column in columns.items()}
        is_unique = {key: mask[positions].to_list() for key, mask in self.is_unique_by_key.items()}
        return [
            RowRecord(
                position=row,
                cells={name: cells[index] for name, cells in cells_by_column.items()},
                keys=[key for key, mask in is_unique.items() if mask[index]],
                n_rows=len(self),
                opening=opening,
            )
            for index, row in enumerate(rows)
        ]
