"""Rows and predictions, in the form in which the labelling page shows them."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from nearshot.data.cells import format_cells
from nearshot.data.output_columns import CONFIDENCE, LOWER, UPPER
from nearshot.labelling.job import Job
from nearshot.labelling.storage.label_file import Entry
from nearshot.targets.notation import Array
from nearshot.web.page_schema import Cell, Guess, Row, Saved
from nearshot.workflows.added_columns import find_guess_column

EXCERPT_CHARACTERS = 300
_EXCERPT_COLUMNS = 12

# A predicted number is shown with this range of significant digits.
_MIN_DIGITS = 4
_MAX_DIGITS = 15
_DIGITS_WITHIN_SPREAD = 2
"""How many digits are kept, counting from the one in which the labels begin to differ."""


def describe_entry(row: int, entry: Entry) -> Saved:
    """Return `entry`, the last label, skip or undo of the row at `row`, as a reply to the page."""
    return Saved.model_validate(entry._asdict() | {"row": row})


def describe_rows(job: Job, rows: list[int], *, in_full: bool = False) -> list[Row]:
    """Return the cells and labels of the rows at these positions, with the prose first.

    A cell of text is given as its readable text. Unless `in_full` is set, only the first 300
    characters of each cell are given, for at most 12 of the columns that the model uses (or of all,
    if it uses none of those shown).
    """
    column_kinds = {column.name: column.kind for column in job.pool.columns or ()}
    table = job.visible_cells.take(np.array(rows, np.int64))
    names = list(table.columns)
    guess_name = job.pool.options.guesses
    guess_column = find_guess_column(table, guess_name) if guess_name else None
    if not in_full:
        shown = [name for name in names if name in column_kinds] or names
        names = list(dict.fromkeys([*shown, *filter(None, [guess_column])]))
    main_names = {column.name for column in job.pool.main_columns}
    names.sort(key=lambda name: (name not in main_names, column_kinds.get(name) != "text"))
    max_columns = None if in_full else _EXCERPT_COLUMNS
    max_characters = None if in_full else EXCERPT_CHARACTERS
    readable_table = job.pool.clean_texts(table)
    texts = {name: format_cells(readable_table.columns[name]) for name in names[:max_columns]}
    originals = {name: format_cells(table.columns[name]) for name in texts}

    with job.lock:  # Another model's guess would sway a check, just as our own would.
        hidden_rows = set(job.goal.hidden_rows() if guess_column else ())
    described = []
    for index, row in enumerate(rows):
        cells = []
        for name, column in texts.items():
            if name == guess_column and row in hidden_rows:
                continue
            cell = Cell(name=name, text=column[index][:max_characters], kind=column_kinds.get(name))
            if in_full and originals[name][index] != cell.text:
                cell.original = originals[name][index]
            cells.append(cell)
        with job.lock:  # An entry is missing for a moment while it is being replaced.
            entry = job.store.entry(row)
        is_image = job.pool.table.form == "images" and not job.pool.is_blank[row]
        described.append(Row(**dict(describe_entry(row, entry)), fields=cells, image=is_image))
    return described


def describe_prediction(value: Any, uncertainty: Mapping[str, float], labels: Array) -> Guess:
    """Return one row's predicted `value` as a reply to the page, with any numbers rounded.

    `uncertainty` holds its confidence or the ends of its interval. `labels` are those that the
    model learned from, and decide how many digits are kept.
    """
    return Guess(
        value=round_for_display(value, labels),
        confidence=uncertainty.get(CONFIDENCE),
        lower=round_for_display(uncertainty.get(LOWER), labels),
        upper=round_for_display(uncertainty.get(UPPER), labels),
    )


def round_for_display(value: Any, labels: Array) -> Any:
    """Round a predicted number to four significant digits, or more if those would hide detail.

    More are kept if the training `labels` vary little for their size, as 100,001 and 100,002 do.
    Any value that is not a float is returned as it is.
    """
    if not isinstance(value, float) or value == 0:
        return value
    spread = float(np.std(labels))
    if spread == 0:
        spread = abs(value)
    n_digits = math.ceil(math.log10(abs(value) / spread)) + _DIGITS_WITHIN_SPREAD
    n_digits = min(max(n_digits, _MIN_DIGITS), _MAX_DIGITS)
    return float(f"{value:.{n_digits}g}")
