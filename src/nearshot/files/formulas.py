"""Keeping text that looks like a formula from running when a spreadsheet opens a CSV file.

Such a cell is *guarded* by an apostrophe before it. A cell that already has apostrophes before a
formula gets one more, so that taking the guard off when reading always restores the original.
"""

import re
from collections.abc import Callable

import polars as pl

from nearshot.data.numbers import parse_number

_FORMULA_START = re.compile(r"'*(?:[\t\r]|\s*[=+\-@])")


def guard_cell(cell: str) -> str:
    """Put an apostrophe before `cell` if it looks like a formula and is not a number such as -5.

    It looks like one if, after any apostrophes, it starts with a tab, a carriage return, or one of
    = + - @ (which may follow white space).
    """
    if _FORMULA_START.match(cell) and not parse_number(cell):
        return "'" + cell
    return cell


def unguard_cell(cell: str) -> str:
    """Remove the leading apostrophe of `cell`, if it is there to stop a formula from running.

    This undoes `guard_cell`: "'=A1" becomes "=A1", and "'tis" stays as it is.
    """
    if cell.startswith("'") and guard_cell(cell[1:]) == cell:
        return cell[1:]
    return cell


def guard_frame(frame: pl.DataFrame) -> pl.DataFrame:
    """Return `frame` with an apostrophe before each text cell that looks like a formula.

    Numbers such as -5, and the columns' names, are left alone.
    """
    return _transform_text_cells(
        frame,
        could_change=lambda cells: cells.str.contains("^" + _FORMULA_START.pattern),
        transform=guard_cell,
    )


def unguard_frame(frame: pl.DataFrame) -> pl.DataFrame:
    """Return `frame` without the leading apostrophes that stop cells from running as formulas.

    This undoes `guard_frame`: "'=A1" becomes "=A1", and "'tis" stays as it is.
    """
    return _transform_text_cells(
        frame, could_change=lambda cells: cells.str.starts_with("'"), transform=unguard_cell
    )


def _transform_text_cells(
    frame: pl.DataFrame,
    could_change: Callable[[pl.Series], pl.Series],
    transform: Callable[[str], str],
) -> pl.DataFrame:
    """Return `frame` with `transform` applied to the text cells that `could_change` marks.

    `could_change` is a quick test that maps a column to a boolean mask. Cells that are plain
    numbers are left alone.
    """
    text_columns = [column for column in frame if column.dtype == pl.String]
    if not text_columns:
        return frame
    # All the text is searched at once: a call for each column would be slow with thousands.
    cells = pl.concat(text_columns)
    positions = could_change(cells).arg_true()
    is_number = cells[positions].cast(pl.Float64, strict=False).is_finite().fill_null(False)
    positions = positions.filter(~is_number)

    replacements = {}
    for cell in cells[positions].unique().to_list():
        new_cell = transform(cell)
        if new_cell != cell:
            replacements[cell] = new_cell
    if not replacements:
        return frame

    positions = positions.filter(cells[positions].is_in(list(replacements)))
    changed_columns = (positions // len(frame)).unique()
    return frame.with_columns(
        text_columns[index].replace(replacements) for index in changed_columns
    )
