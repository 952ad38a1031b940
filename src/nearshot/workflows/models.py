"""The model that answers each row: one for all of them, or one for each group."""

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearshot.data.table import Table, as_text, first_alike
from nearshot.errors import InputError
from nearshot.model.fitting import fit
from nearshot.model.model import Fitted, Given
from nearshot.model.options import Options, seed_from
from nearshot.model.pretrained import PretrainedLearner
from nearshot.notices import Notice, notify
from nearshot.progress import progress
from nearshot.wording import quote
from nearshot.workflows.datasets import Dataset, Labelled
from nearshot.workflows.options import DataOptions
from nearshot.workflows.provenance import provenance


class GroupsAlike(Notice):
    names: tuple[str, str]
    says = "{names:list} count as two groups. If they are one, spell them alike."


class GroupsPooled(Notice):
    groups: list[str]
    says = (
        "With no examples of their own, or only one class, these groups use all the examples: "
        "{groups:list}."
    )


class Share(NamedTuple):
    examples: Labelled
    fitted: Fitted
    queries: NDArray[np.int64]


def fit_model(
    examples: Labelled,
    options: DataOptions,
    learner: str | PretrainedLearner,
    unlabelled: Table | None = None,
) -> Fitted:
    if _lacks_a_class(examples, learner):
        raise InputError(
            f"{examples.data.cells.prefix}{quote(examples.target)} holds only one class, "
            f"{quote(examples.y[0])}. Label some rows of another."
        )
    choices = Options(
        examples.task,
        learner,
        options.encoder,
        not options.no_class_names,
        options.keep,
        options.device,
        seed_from(options.seed),
    )
    return fit(
        choices, Given(examples.features, examples.y, unlabelled, None, provenance(examples))
    )


def fit_shares(
    examples: Labelled,
    queries: Dataset,
    options: DataOptions,
    learner: str | PretrainedLearner,
    adapt: bool = False,
) -> Iterator[Share]:
    """Each model that the queries need, with the rows that it is to answer."""
    parts = [(examples, np.arange(len(queries.cells)))]
    if options.group:
        parts = _by_group(examples, queries, options.group, learner)
    with progress("Fitting groups", len(parts)) if options.group else nullcontext(int) as advance:
        for own, rows in parts:
            pool = queries.features.take(rows) if adapt else None
            yield Share(own, fit_model(own, options, learner, pool), rows)
            advance(1)


def group_names(table: Table, column: str) -> NDArray[np.str_]:
    names = as_text(table.frame[table.require(column)])
    if (row := names.is_null().arg_max()) is not None and names.has_nulls():
        raise InputError(f"{table.place(row, column)} is empty. Give every row a group.")
    return names.to_numpy().astype(str)


def _by_group(
    examples: Labelled, queries: Dataset, column: str, learner: str | PretrainedLearner
) -> list[tuple[Labelled, NDArray[np.int64]]]:
    known = group_names(examples.data.cells.take(examples.rows), column)
    asked = group_names(queries.cells, column)
    if alike := first_alike(sorted({*known.tolist(), *asked.tolist()})):
        notify(GroupsAlike(alike))
    parts, lacking = [], []
    for name in np.unique(asked).tolist():
        own = replace(examples, rows=examples.rows[known == name], y=examples.y[known == name])
        if len(own.rows) and not _lacks_a_class(own, learner):
            parts.append((own, np.flatnonzero(asked == name)))
        else:
            lacking.append(name)
    if lacking:
        notify(GroupsPooled(lacking))
        parts.append((examples, np.flatnonzero(np.isin(asked, lacking))))
    return parts


def _lacks_a_class(examples: Labelled, learner: str | PretrainedLearner) -> bool:
    knows_classes = isinstance(learner, PretrainedLearner) and learner._classes is not None
    return examples.task == "classification" and len(set(examples.y)) == 1 and not knows_classes
