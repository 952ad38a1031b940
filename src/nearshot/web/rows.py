"""Rows and guesses as the labelling page shows them."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from nearshot.data.cells import format_cells
from nearshot.data.output_columns import CONFIDENCE
from nearshot.labelling.job import Job
from nearshot.labelling.storage.label_file import Entry
from nearshot.targets.notation import Array
from nearshot.web.page_schema import Cell, Guess, Row, Saved

EXCERPT_CHARACTERS = 300
_MOST_FIELDS, _FEWEST_DIGITS, _MOST_DIGITS = 12, 4, 15


def saved_entry(row: int, entry: Entry) -> Saved:
    return Saved.model_validate(entry._asdict() | {"row": row})


def shown_rows(job: Job, rows: list[int], whole: bool = False) -> list[Row]:
    """Return these rows with their labels: in full, or as excerpts of the model's columns."""
    kinds = {column.name: column.kind for column in job.pool.columns or ()}
    shown, is_image = job.shown.take(np.array(rows, np.int64)), job.pool.table.form == "images"
    names = [name for name in shown.columns if whole or name in kinds] or list(shown.columns)
    names = sorted(names, key=lambda name: kinds.get(name) != "text")
    most_fields, most_characters = (None, None) if whole else (_MOST_FIELDS, EXCERPT_CHARACTERS)
    columns = {name: format_cells(shown.columns[name]) for name in names[:most_fields]}
    found = []
    for place, row in enumerate(rows):
        fields = [
            Cell(name=name, text=column[place][:most_characters], kind=kinds.get(name))
            for name, column in columns.items()
        ]
        with job.lock:  # An entry is missing for a moment while it is being replaced.
            entry = job.store.entry(row)
        found.append(Row(**dict(saved_entry(row, entry)), fields=fields, image=is_image))
    return found


def shown_guess(value: Any, uncertainty: Mapping[str, float], labels: Array) -> Guess:
    """Return a guess with its numbers rounded. `labels` are those that the model learned from."""
    ends = {end: rounded(uncertainty.get(end), labels) for end in ("lower", "upper")}
    return Guess(value=rounded(value, labels), confidence=uncertainty.get(CONFIDENCE), **ends)


def rounded(value: Any, labels: Array) -> Any:
    """Round a number to four digits, or to more if the labels differ only in later ones."""
    if not isinstance(value, float) or not value:
        return value
    spread = float(np.std(labels)) or abs(value)
    digits = math.ceil(math.log10(abs(value) / spread)) + 2
    return float(f"{value:.{min(max(digits, _FEWEST_DIGITS), _MOST_DIGITS)}g}")
