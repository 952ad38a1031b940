"""The rows of the input that is being labelled, and what tells each from the others."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import polars as pl

from nearshot.data.cells import format_cells
from nearshot.data.table import Table
from nearshot.features.ids import is_id_column
from nearshot.labelling.storage.label_file import Key, Sighting
from nearshot.labelling.storage.standard_spelling import meanings

MOSTLY_DISTINCT = 0.9
LONG_TEXT = 20
"""So many characters do not turn up in another row by chance."""
_MOST_KEY_COLUMNS = 8


class InputRows:
    def __init__(self, cells: Table, features: Table, modified: float) -> None:
        """`cells` are each row's own, without the target and the columns that nearshot adds.

        `modified` is when the input was last written, in seconds since 1970.
        """
        self.modified = modified
        self.are_images = features.form == "images"
        self.cells = Table(cells.frame.with_columns(features.frame), origin=cells.origin)
        self.features: Key = tuple(features.columns)
        self.readings = {name: meanings(column) for name, column in self.cells.columns.items()}

    def __len__(self) -> int:
        return len(self.cells)

    @cached_property
    def ids(self) -> list[str]:
        """The columns that name the rows. An image is known by its content, and has none."""
        names = [] if self.are_images else self.cells.columns
        return [name for name in names if is_id_column(self.cells, name)]

    @cached_property
    def keys(self) -> dict[Key, pl.Series]:
        """The sets of columns that may single a row out, each with the rows that it does."""
        is_unique = {name: readings[0].is_unique() for name, readings in self.readings.items()}
        least = MOSTLY_DISTINCT * len(self)
        distinctive = [name for name in is_unique if is_unique[name].sum() >= least]
        singles = [] if self.are_images else [*self.ids, *distinctive[:_MOST_KEY_COLUMNS]]
        keys: dict[Key, pl.Series] = {(name,): is_unique[name] for name in singles}
        return keys | {self.features: self.meant(self.features).is_unique()}

    def usual_keys(self) -> list[Key]:
        """Return the keys that single out nearly every row."""
        least = MOSTLY_DISTINCT * len(self)
        return [key for key, is_unique in self.keys.items() if is_unique.sum() >= least]

    def meant(self, names: Sequence[str]) -> pl.DataFrame:
        """Return these columns in standard spelling, each in its likeliest reading."""
        return pl.DataFrame([self.readings[name][0] for name in names])

    def sightings(self, rows: Sequence[int], opening: int) -> list[Sighting]:
        """Describe these rows as the file of labels keeps them."""
        places = np.array(rows, dtype=np.int64)
        columns = self.cells.take(places).columns
        cells = zip(*map(format_cells, columns.values()), strict=True)
        flags = zip(*(is_unique[places].to_list() for is_unique in self.keys.values()), strict=True)
        found = []
        for row, own, are_unique in zip(rows, cells, flags, strict=True):
            keys = [key for key, is_unique in zip(self.keys, are_unique, strict=True) if is_unique]
            named = dict(zip(columns, own, strict=True))
            found.append(Sighting(row, named, keys, len(self), opening))
        return found
