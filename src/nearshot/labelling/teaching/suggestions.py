"""A batch of rows that are worth labelling next."""

import math
from contextlib import suppress
from dataclasses import replace

import numpy as np
import torch

from nearshot.core.cores import one_thread
from nearshot.data.matching import select_columns
from nearshot.data.table import Table
from nearshot.errors import InputError, translate_memory_errors
from nearshot.labelling.row_keys import Rows, row_keys
from nearshot.labelling.teaching.pool import Pool
from nearshot.labelling.teaching.shortlist import Shortlist, Vector
from nearshot.model.model import Model, fit
from nearshot.model.options import Options
from nearshot.model.training_set import TrainingSet
from nearshot.progress import collect_with_progress
from nearshot.wording import Option

_MOST_WEIGHED, _SHORTLIST, _PICKS_FROM_EACH = 20_000, 600, 150
_ROWS_AT_ONCE = 1000


def check_number(n: object, flag: str = "number") -> None:
    if not isinstance(n, int | np.integer) or isinstance(n, bool) or n < 1:
        raise InputError(Option(flag, python_text="n"), " must be a whole number from 1 up.")


def says_something(model: Model) -> bool:
    """With examples of one class alone, only the classes' names can."""
    return (
        model.options.kind.notation.is_enough_to_fit(model.training_set.y)
        or model.tuning.trust.is_any
    )


def fit_if_possible(options: Options, given: TrainingSet) -> Model | None:
    """None while there is too little to learn from."""
    if options.kind.notation.is_enough_to_fit(given.y):
        return fit(options, given)
    with suppress(InputError):
        if options.classes and says_something(model := fit(options, given)):
            return model
    return None


def suggest_first(table: Table, options: Options, n: int) -> Rows:
    (pool := Pool(table, options)).settle()
    return suggestions(pool, None, table.take(slice(0)), pool.order(), n)


def suggest_next(table: Table, model: Model, n: int) -> Rows:
    """`table` is `matched` with the model's examples."""
    featurizer, examples = model.featurizer, model.training_set.table
    if names := [column.name for column in featurizer.columns or ()]:
        table, examples = select_columns(table, names), select_columns(examples, names)
    elif table.form == "named":  # No column told the examples apart.
        return suggest_first(table, model.options, n)
    pool = Pool(table, replace(model.options.settle(featurizer.columns, ()), only_settled=True))
    pool.settle([one for one in featurizer.encoders if one.kind != "instructed"])
    pool.learn(model.training_set.vectors or {})
    rows = pool.order()
    is_new = ~np.isin(pool.keys[rows], row_keys(examples))
    return suggestions(pool, model, examples, rows[is_new], n)


@torch.no_grad()
@one_thread()
@translate_memory_errors()
def suggestions(pool: Pool, model: Model | None, labelled: Table, rows: Rows, n: int) -> Rows:
    """At most n of these rows, which are distinct and in a random order. The best comes first."""
    model = model if model and says_something(model) else None
    rows = rows[: max(_MOST_WEIGHED if model else _SHORTLIST, 4 * n)]
    margins = _margins(pool, model, rows) if model and len(rows) else np.zeros(len(rows))
    picked: list[int] = []
    while (wanted := n - len(picked)) and (is_open := ~np.isin(rows, picked)).any():
        known = [labelled, pool.table.take(np.array(picked, dtype=np.int64))]
        shortlist = Shortlist(pool, model, rows[is_open], margins[is_open], known, _SHORTLIST)
        picked += shortlist.pick(min(wanted, _PICKS_FROM_EACH))
    return np.array(picked, dtype=np.int64)


def _margins(pool: Pool, model: Model, rows: Rows) -> Vector:
    parts = np.array_split(rows, math.ceil(len(rows) / _ROWS_AT_ONCE))
    each = (pool.predict(model, part).margins() for part in parts)
    return np.concatenate(collect_with_progress("Weighing rows", each, len(parts)))
