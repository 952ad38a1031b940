"""The files that a dataset's rows stand for, and how an output says where they are."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearshot.data.cells import build_text_column, format_cells
from nearshot.data.output_columns import EVIDENCE_PREFIX, is_reason_or_evidence_column
from nearshot.files.file_kinds import FileKind, is_file
from nearshot.notices import ColumnNotice, notify

PATH = "path"
"""The column of an output that says where each row's file is."""
EXCERPT = "excerpt"
"""The column that shows how each text file begins, for a person to read. No model reads it."""


class PathsRewritten(ColumnNotice):
    """An output says anew where a table's files are, since it is saved in another folder."""

    says = (
        "{source:prefix}the output is saved elsewhere, so its column {column:quote} says where the "
        "files are from there."
    )
    severity = "routine"


@dataclass(frozen=True)
class RowFiles:
    """The image or text file of each row, from a folder or from a table's column of paths."""

    kind: FileKind
    paths: Sequence[Path | None]
    """Each row's file, as seen from the working directory, or None if its cell names none."""
    column: str = PATH
    """The column of the dataset's cells that names the files."""
    base: Path | None = None
    """The folder that the column's paths start from. It is None if they are all absolute."""
    folder: Path | None = None
    """The folder that was read, whose subfolders are classes. It is None for a table."""

    def take(self, rows: NDArray[np.int64]) -> "RowFiles":
        """Return the files of the rows at these positions, in that order."""
        return replace(self, paths=[self.paths[row] for row in rows.tolist()])

    def to_column(self) -> pl.Series:
        """Return the paths, as seen from the working directory, as a column named "path"."""
        return build_text_column(PATH, [str(path) if path else None for path in self.paths])

    def locate_in(self, cells: pl.DataFrame, destination: Path | None, source: str) -> pl.DataFrame:
        """Return the rows' `cells` with paths that lead to the files from the folder `destination`.

        If that is None, since the output may be saved anywhere, the paths are absolute. They go in
        a new column "path", so that the user's own column stays as it is, unless that name is
        taken. `source` names the input, for a notice.
        """
        if self.base is None or (destination and destination.resolve() == self.base.resolve()):
            return cells
        name = self.column if PATH in cells.columns else PATH
        if not self.folder:
            notify(PathsRewritten(source, name))
        start = destination and destination.resolve()
        written = [
            _spell_from(start, path) if path else cell or None
            for path, cell in zip(self.paths, format_cells(cells[self.column]), strict=True)
        ]
        return cells.with_columns(build_text_column(name, written))


def locate_evidence(columns: pl.DataFrame, destination: Path) -> pl.DataFrame:
    """Return a model's output `columns`, with any examples' paths as seen from `destination`.

    A path that leads to no file from the working directory is left as the model has it.
    """
    start = destination.resolve()
    if start == Path.cwd():
        return columns
    for name in filter(is_reason_or_evidence_column, columns.columns):
        if name.startswith(EVIDENCE_PREFIX) and name.endswith(PATH):
            found = [cell for cell in columns[name].drop_nulls().unique() if is_file(Path(cell))]
            spellings = {cell: _spell_from(start, Path(cell)) for cell in found}
            columns = columns.with_columns(columns[name].replace(spellings))
    return columns


def _spell_from(start: Path | None, path: Path) -> str:
    """Return how to reach `path` from the resolved folder `start`, or from anywhere if it is None.

    An absolute path stays absolute.
    """
    # After a link, ".." leads to the parent of the link's target, so it cannot just be cancelled.
    full_path = path.parent.resolve() / path.name if ".." in path.parts else path.absolute()
    if start is None or path.is_absolute() or full_path.drive != start.drive:
        return str(full_path)
    return os.path.relpath(full_path, start)
