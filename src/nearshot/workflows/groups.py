"""The model that answers each row: one for all of them, or one for each group."""

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearshot.data.cells import find_similar_pair
from nearshot.data.table import read_group_names
from nearshot.features.featurizer import choose_table_encoders
from nearshot.features.kinds import SpelledAlike
from nearshot.features.schema import infer_columns
from nearshot.model.model import Model, fit
from nearshot.notices import Notice, notify
from nearshot.progress import progress_bar
from nearshot.workflows.datasets import Dataset, Labelled


class GroupsPooled(Notice):
    groups: list[str]
    says = (
        "With no examples of their own, or only one class, these groups use all the examples: "
        "{groups:list}."
    )


class GroupModel(NamedTuple):
    examples: Labelled
    model: Model
    queries: NDArray[np.int64]


def fit_groups(
    examples: Labelled, queries: Dataset, group: str | None, adapt: bool = False
) -> Iterator[GroupModel]:
    """Each model that the queries need, with the rows that it is to answer."""
    everyone = [(examples, np.arange(len(queries.cells)))]
    is_cold = len(examples.y) < len(examples.options.classes)
    if group and not is_cold and not examples.options.recipe.pretrained:
        # A few rows may not show what kind a column is, and the user is told only once.
        options, table = examples.options, examples.features
        columns = infer_columns(table, options.overrides, encode_text="none" not in options.encoder)
        values = options.with_classes(examples.y)
        whole = options.kind.coder.from_values(values, examples.given().name, options.coding)
        options, choices = options.for_some_of(whole), options.choices(whole)
        encoders = choose_table_encoders(table, columns, options.encoder, choices, options.device)
        examples = replace(examples, options=options.settle(columns, encoders))
    parts = _by_group(examples, queries, group) if group and len(examples.y) else everyone
    with progress_bar("Fitting groups", len(parts)) if group else nullcontext(int) as advance:
        for own, rows in parts:
            pool = queries.features.take(rows) if adapt else None
            yield GroupModel(own, fit(own.options, own.given(pool)), rows)
            advance(1)


def _by_group(
    examples: Labelled, queries: Dataset, column: str
) -> list[tuple[Labelled, NDArray[np.int64]]]:
    known = read_group_names(examples.data.cells.take(examples.positions), column)
    asked = read_group_names(queries.cells, column)
    if alike := find_similar_pair(sorted({*known.tolist(), *asked.tolist()})):
        notify(SpelledAlike(examples.data.cells.source, column, alike, "groups"))
    parts, lacking, pretrained = [], [], examples.options.recipe.pretrained
    own_rows = _rows_of(known)
    for name, rows in _rows_of(asked).items():
        its = own_rows.get(name, rows[:0])
        own = replace(examples, positions=examples.positions[its], y=examples.y[its])
        if examples.options.kind.notation.is_enough_to_fit(own.y) or (
            len(own.y) and pretrained and pretrained.coder
        ):
            parts.append((own, rows))
        else:
            lacking.append(name)
    if lacking:
        notify(GroupsPooled(lacking))
        parts.append((examples, np.flatnonzero(np.isin(asked, lacking))))
    return parts


def _rows_of(names: NDArray[np.str_]) -> dict[str, NDArray[np.int64]]:
    order = np.argsort(names, kind="stable")
    distinct, starts = np.unique(names[order], return_index=True)
    return dict(zip(distinct.tolist(), np.split(order, starts[1:]), strict=True))
