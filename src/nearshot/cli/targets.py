"""A file's target column: which task it poses, and its labels or numbers."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearshot.encoders.inference import holds_numbers
from nearshot.errors import notify
from nearshot.files.numbers import MISSING_MARKS, read_numbers, readings
from nearshot.files.table import Table, as_text, fold, spell
from nearshot.wording import count, listing, quote

Task = Literal["classification", "regression"]


def infer_task(table: Table, target: str) -> Task:
    texts = as_text(table.frame[target]).drop_nulls()
    if not holds_numbers(table.frame[target]):
        notify(f"Task: classification of {quote(target)}.")
        return "classification"
    texts = texts.filter(~texts.str.to_lowercase().is_in(list(MISSING_MARKS)))
    tasks: tuple[Task, Task] = ("classification", "regression")
    task, other = tasks if _are_codes(texts) else tasks[::-1]
    notify(
        f"Task: {task} of {quote(target)}, which holds "
        f"{count(texts.n_unique(), 'distinct number')}. For {other}, pass --task {other}."
    )
    return task


def _are_codes(texts: pl.Series) -> bool:
    """Whether numbers name classes: they are spelled like codes, or a few of them repeat."""
    values = {text: min(found.values()) for text in texts.unique() if (found := readings(text))}
    distinct = set(values.values())
    repeats = len(texts) / max(1, len(values))
    if texts.str.contains(r"^0\d+$").any() or (len(distinct) < len(values) <= 10 and repeats >= 2):
        return True
    if len(distinct) < 2 or any(value % 1 for value in distinct):
        return len(distinct) == 2 and repeats >= 2
    is_numbered = distinct - {0} == set(range(1, len(distinct - {0}) + 1))
    is_balanced = texts.unique_counts().n_unique() == 1
    if len(distinct) <= 10:
        return repeats >= 2 or distinct == {0, 1}
    return is_numbered and is_balanced and repeats >= 2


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
        labels = _merge_spellings(labels, known, table.prefix)
    return np.array(labels, dtype=object), labelled


def _merge_spellings(labels: list[str], known: Sequence[str], prefix: str) -> list[str]:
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
            notify(
                f"{prefix}{listing(others)} and {quote(chosen[key])} count as one class. "
                "--exact-labels keeps them apart."
            )
    return [chosen.get(fold(label), label) for label in labels]


def typed_like(labels: Sequence[str], column: pl.Series) -> pl.Series:
    """Labels back in the type that their file gave them."""
    if not (column.dtype.is_numeric() or column.dtype == pl.Boolean):
        return pl.Series(labels, dtype=pl.String)
    cells = {spell(cell): cell for cell in column.unique()}
    return pl.Series([cells[label] for label in labels], dtype=column.dtype)
