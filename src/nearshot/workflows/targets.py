"""A file's target column, as labels or numbers."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearshot.data.numbers import read_numbers
from nearshot.data.table import Table, as_text, fold, spell
from nearshot.data.targets.classes import Task
from nearshot.notices import Notice, notify
from nearshot.wording import Option


class SpellingsMerged(Notice):
    source: str
    spellings: list[str]
    label: str
    says = (
        "{source:prefix}{spellings:list} and {label:quote} count as one class. {option} keeps "
        "them apart."
    )
    option = Option("exact_labels")


def read_targets(
    table: Table, target: str, task: Task, *, exact: bool, known: Sequence[str] = ()
) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """Every row's target, and whether it has one. Labels take their `known` spelling, if any."""
    if task == "regression":
        values = read_numbers(table, target)
        return values, ~np.isnan(values)
    column = table.frame[target]
    labelled = as_text(column).is_not_null().to_numpy()
    labels = [spell(cell) if has else "" for cell, has in zip(column, labelled, strict=True)]
    if not exact:
        labels = _merge_spellings(labels, known, table.source)
    return np.array(labels, dtype=object), labelled


def _merge_spellings(labels: list[str], known: Sequence[str], source: str) -> list[str]:
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for label in filter(None, labels):
        spellings[fold(label)][label] += 1
    chosen = {
        key: min(seen, key=lambda label: (-seen[label], len(label), label))
        for key, seen in spellings.items()
    }
    chosen |= {fold(label): label for label in known}
    for key, seen in spellings.items():
        if others := sorted(set(seen) - {chosen[key]}):
            notify(SpellingsMerged(source, others, chosen[key]))
    return [chosen.get(fold(label), label) for label in labels]


def typed_like(labels: Sequence[str], column: pl.Series) -> pl.Series:
    """Labels back in the type that their file gave them."""
    if not (column.dtype.is_numeric() or column.dtype == pl.Boolean):
        return pl.Series(labels, dtype=pl.String)
    cells = {spell(cell): cell for cell in column.unique()}
    if not set(labels) <= set(cells):  # A pretrained learner knows classes that the file lacks.
        return pl.Series(labels, dtype=pl.String)
    return pl.Series([cells[label] for label in labels], dtype=column.dtype)
