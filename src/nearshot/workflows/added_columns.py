"""The columns that `predict` adds, and what happens when a file already has them."""

import re
from collections.abc import Collection, Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearshot.notices import Notice, notify

_ADDED = re.compile(
    r"prediction|confidence|lower|upper|familiarity|certified|p:.*"
    r"|evidence_\d+_(row|sheet_row|label|weight|text|path)",
    re.DOTALL,
)


class AnswersReplaced(Notice):
    columns: list[str]
    says = "Replacing an earlier run's columns: {columns:list}."


class ColumnRenamed(Notice):
    column: str
    name: str
    says = "Your column {column:quote} is kept in the output as {name:quote}."


def earlier_answers(columns: Sequence[str]) -> list[str]:
    """Columns from an earlier run. Without the company that it gives them, they are the user's."""
    alike = [name for name in columns if _ADDED.fullmatch(name)]
    return alike if {"prediction", "familiarity"} <= set(alike) else []


def never_features(columns: Sequence[str]) -> list[str]:
    """An earlier run's columns, even if the user has deleted some of them."""
    alike = [name for name in columns if _ADDED.fullmatch(name)]
    telling = ("prediction", "familiarity", "evidence_", "p:")
    return alike if any(name.startswith(telling) for name in alike) else []


def append_answers(
    cells: pl.DataFrame, answers: pl.DataFrame, spare: Collection[str]
) -> pl.DataFrame:
    if stale := {name: None for name in earlier_answers(cells.columns) if name not in spare}:
        notify(AnswersReplaced(list(stale)))
    columns, own, added = [], set(cells.columns), set(answers.columns)
    for column in cells.get_columns():
        name = column.name
        if name in stale:
            continue
        while name in added or (name != column.name and name in own):
            name = f"input_{name}"
        if name != column.name:
            notify(ColumnRenamed(column.name, name))
        columns.append(column.alias(name))
    return pl.DataFrame(columns + answers.get_columns())


def in_place(
    answers: list[pl.DataFrame], rows: list[NDArray[np.int64]], n_rows: int
) -> pl.DataFrame:
    """Each answer on its own row, and empty cells on the rest.

    A class that a group lacks has chance 0.
    """
    frame = pl.concat(answers, how="diagonal_relaxed")
    frame = frame.with_columns(pl.selectors.starts_with("p:").fill_null(0))
    places = np.full(n_rows, len(frame))
    places[np.concatenate(rows)] = np.arange(len(frame))
    return frame.vstack(frame.clear(1))[places]
