"""Reading the data files of SPSS and Stata, with their value labels."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import polars as pl

from nearshot.data import limits
from nearshot.data.cells import column_from_cells, format_cell
from nearshot.data.table import Origin, Table
from nearshot.errors import import_extra
from nearshot.files.format import Request
from nearshot.files.isolation import run_isolated

SPSS_SIGNATURES = (b"$FL2", b"$FL3")
"""The first bytes of a .sav and of a .zsav file."""
STATA_SIGNATURE = b"<stata_dta>"
"""The first bytes of a file from Stata 13 or later. Earlier ones are known only by their suffix."""


def read(request: Request) -> Iterator[Table]:
    """Yield the cases of an SPSS or Stata file in chunks, with a column for each variable.

    The file is loaded whole, in a child process, since a corrupt one can crash the C library.
    """
    import_extra("pyreadstat", extra="spss", purpose=f"{request.source}, from SPSS or Stata,")
    (frame,) = run_isolated(_read_frame, request, "SPSS or Stata file")
    lines = np.arange(1, len(frame) + 1)
    table = Table(frame, source=request.source, lines=lines, origin=Origin(row_noun="case"))
    yield from table.split(request.rows_per_chunk(table.width) or len(table))


def _read_frame(request: Request) -> Iterator[pl.DataFrame]:
    """Yield the whole file as one frame, in which the values that are declared missing are null."""
    import pyreadstat

    with request.open() as file:
        is_spss = file.read(4) in SPSS_SIGNATURES or request.suffix in (".sav", ".zsav")
        read_file: Any = pyreadstat.read_sav if is_spss else pyreadstat.read_dta
        file.seek(0)
        _, metadata = read_file(file, metadataonly=True, output_format="dict")
        n_columns = max(1, metadata.number_columns)
        limits.COLUMNS.check(n_columns, request.source)
        _check_size(metadata.number_rows or 0, n_columns, request.source)
        file.seek(0)
        # Some programs leave the number of cases out of the header.
        max_rows = limits.STATISTICS_CELLS.maximum // n_columns + 1
        cells_by_name, metadata = read_file(file, row_limit=max_rows, output_format="dict")
    _check_size(metadata.number_rows, n_columns, request.source)
    if not cells_by_name:
        raise ValueError("it has no variables")
    yield pl.DataFrame(
        _build_column(name, list(cells), metadata.variable_value_labels.get(name, {}))
        for name, cells in cells_by_name.items()
    )


def _check_size(n_rows: int, n_columns: int, source: str) -> None:
    """Raise an `InputError` if the file `source` has too many cells."""
    limits.STATISTICS_CELLS.check(n_rows * n_columns, source, "Save it as CSV.")


def _build_column(name: str, cells: list[Any], label_by_code: Mapping[Any, str]) -> pl.Series:
    """Return a variable as a column of its value labels, if most of its values have one.

    Otherwise, as for a scale that labels only its ends, it keeps its values. Whole numbers, which
    both programs store as floats, become integers.
    """
    whole = [int(cell) if isinstance(cell, float) and cell.is_integer() else cell for cell in cells]
    column = column_from_cells(name, whole)
    if not label_by_code:
        return column
    codes = column.drop_nulls().unique().to_list()
    if 2 * sum(code in label_by_code for code in codes) <= len(codes):
        return column
    labels = {code: label_by_code.get(code) or format_cell(code) for code in codes}
    return column_from_cells(name, [labels.get(code) for code in column.to_list()])
