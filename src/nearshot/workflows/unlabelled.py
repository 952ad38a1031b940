"""The option `--unlabelled`: checking its values, and telling the user when it seems needed."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearshot.data.cells import as_text, format_cell
from nearshot.data.placeholders import (
    LooksUnlabelled,
    find_placeholder,
    is_usual_placeholder,
    mask_placeholders,
    unlabelled_option,
)
from nearshot.data.table import Table
from nearshot.data.target_cells import extract_labels
from nearshot.errors import InputError
from nearshot.notices import Notice, notify
from nearshot.wording import Option, format_list, quote, source_prefix
from nearshot.workflows.datasets import LabelledDataset


class CountedAsUnlabelled(Notice):
    """Some rows count as unlabelled, because their target is a value that the user named."""

    source: str
    values: Sequence[str]
    n_rows: int
    says = "{source:prefix}{values:list} counts as unlabelled ({n_rows:#row})."
    severity = "routine"


class NothingToFill(Notice):
    """No prediction was written into the target, since every row has a label."""

    source: str
    option: Option
    says = (
        "{source:prefix}every row has a label, so nothing was filled in. If some value means that "
        "a row has none yet, pass {option}."
    )


def check_not_classes(
    values: Collection[str], classes: Iterable[Any], owner: Path | Option
) -> None:
    """Raise an `InputError` if one of the `values` for no label is among the `classes` of `owner`.

    That is a saved model, or the option that named the classes.
    """
    clashes = select_matches(list(map(format_cell, classes)), values)
    if clashes:
        problem = f" names {format_list(clashes)}, which is a class of "
        remedy = ". Fit again with it." if isinstance(owner, Path) else ". Drop it from one."
        raise InputError(Option("unlabelled"), problem, owner, remedy)


def select_matches(texts: Sequence[str], values: Collection[str]) -> list[str]:
    """Return the `texts` that are one of the `values`, however their case or digits are written."""
    table = Table(pl.DataFrame({"text": texts}, schema={"text": pl.String}))
    return list(compress(texts, mask_placeholders(table, "text", values)))


def report_unlabelled(table: Table, target_columns: Sequence[str], values: Sequence[str]) -> None:
    """Tell the user how many rows hold one of the `values` that they said mean no label."""
    if values:
        labels = extract_labels(table, target_columns, unlabelled=())
        masks = [mask_placeholders(labels, name, values) for name in target_columns]
        notify(CountedAsUnlabelled(table.source, values, int(np.any(masks, axis=0).sum())))


def report_placeholder(
    labels: Table,
    target_columns: Sequence[str],
    has_label: NDArray[np.bool_],
    known: Iterable[Any],
) -> None:
    """Warn if a value that counts as a label, in the rows that `has_label`, seems to mean none.

    `known` are the classes that the user named, or else the labels of the examples, if the table
    `labels` is another file. They are never doubted.
    """
    value = _find_plain_placeholder(labels, target_columns, has_label, known)
    if value is not None:
        target = f"{source_prefix(labels.source)}column {quote(target_columns[0])}"
        notify(LooksUnlabelled(target, value, unlabelled_option(value)))


def _find_plain_placeholder(
    labels: Table,
    target_columns: Sequence[str],
    has_label: NDArray[np.bool_],
    known: Iterable[Any],
) -> str | None:
    """Return a label that plainly stands for none and is not among the `known`, or else None."""
    if len(target_columns) != 1:
        return None
    counts = Counter(as_text(labels.columns[target_columns[0]]).filter(has_label).drop_nulls())
    known_texts = list(set(map(format_cell, known)))
    if counts.keys() <= set(known_texts):
        return None
    value = find_placeholder(counts + Counter(known_texts))
    if value is None and "-1" in counts and set(known_texts) == {"0", "1"}:
        return "-1"  # It would belong with 0 and 1, but the known classes are just those.
    return None if value is None or select_matches(known_texts, [value]) else value


def nothing_to_answer_error(labelled: LabelledDataset) -> InputError:
    """Return the error for a dataset in which every row has a label, so that none is a query."""
    cells = labelled.data.cells
    return InputError(
        f"{cells.source}: every row has a {quote(labelled.target_name)}, so there is nothing to "
        "answer. Name a file of queries too, or score with `nearshot evaluate`. If some value "
        "means that a row has no label yet, pass ",
        _suggest_option(cells, labelled.target_columns, labelled.model_options.unlabelled),
        ".",
    )


def check_no_placeholder(labelled: LabelledDataset) -> None:
    """Raise an `InputError` if a dataset is fully labelled only because of a value such as -1."""
    options = labelled.model_options
    labels = extract_labels(labelled.data.cells, labelled.target_columns, options.unlabelled)
    all_rows = np.ones(len(labels), dtype=bool)
    value = _find_plain_placeholder(labels, labelled.target_columns, all_rows, options.classes)
    if value is not None:
        raise InputError(
            f"{labels.message_prefix}there is nothing to fill in, as {quote(value)} counts as a "
            "label. If it means that a row has none yet, pass ",
            unlabelled_option(value),
            ".",
        )


def nothing_to_label_error(labelled: LabelledDataset) -> InputError:
    """Return the error for a dataset that has no row left to suggest."""
    cells = labelled.data.cells
    problem = f"{cells.message_prefix}no row is left to label."
    if len(labelled.unlabelled_rows):
        return InputError(problem)
    option = _suggest_option(cells, labelled.target_columns, labelled.model_options.unlabelled)
    return InputError(problem, " If some value means that a row has none yet, pass ", option, ".")


def report_nothing_filled(
    table: Table, target_columns: Sequence[str], unlabelled: Sequence[str]
) -> None:
    """Warn that every row of a file has a label already. `table` is the file, or a chunk of it."""
    notify(NothingToFill(table.source, _suggest_option(table, target_columns, unlabelled)))


def _suggest_option(
    table: Table, target_columns: Sequence[str], unlabelled: Sequence[str]
) -> Option:
    """Return `--unlabelled` with the value of a table's target that is likeliest to mean no label.

    This is for a target in which every row has a label. `unlabelled` are the values named already.
    """
    names = list(filter(None, map(table.find_column, target_columns)))
    labels = extract_labels(table, names, unlabelled)
    counts = Counter(text for name in names for text in as_text(labels.columns[name]).drop_nulls())
    usual = [text for text, _ in counts.most_common() if is_usual_placeholder(text)]
    return unlabelled_option(find_placeholder(counts) or next(iter(usual), "VALUE"))
