"""Choosing a batch of rows that are worth labelling next, for callers with no labelling job."""

import math
from contextlib import suppress
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray

from nearshot.core.cores import one_thread
from nearshot.data.matching import select_columns
from nearshot.data.table import Table
from nearshot.errors import InputError, translate_memory_errors
from nearshot.labelling.row_keys import RowIndices, hash_rows
from nearshot.labelling.teaching.pool import Pool
from nearshot.labelling.teaching.shortlist import Shortlist
from nearshot.model.model import Model, fit
from nearshot.model.options import Options
from nearshot.model.training_set import TrainingSet
from nearshot.progress import collect_with_progress
from nearshot.wording import Option

_MAX_PREDICTED_ROWS = 20_000
"""The model is asked about at most this many candidates, unless the batch is very large."""
_MIN_CANDIDATES_PER_PICK = 4
_SHORTLIST_SIZE = 600
_PICKS_PER_SHORTLIST = 150
"""After this many picks, a fresh shortlist is drawn."""
_ROWS_PER_BATCH = 1000


def check_batch_size(n: object, flag: str = "number") -> None:
    """Raise `InputError` unless `n`, the number of rows that a user asked for, is a positive int.

    `flag` is the command-line option that the message names.
    """
    if not isinstance(n, int | np.integer) or isinstance(n, bool) or n < 1:
        raise InputError(Option(flag, python_text="n"), " must be a whole number from 1 up.")


def is_informative(model: Model) -> bool:
    """Return whether a model can predict different things for different rows.

    It needs enough examples, such as some of two classes. Failing that, it must give some weight to
    the classes' names or to another model's guesses. In a search, one find is enough too.
    """
    has_enough_examples = model.options.kind.notation.is_enough_to_fit(model.training_set.y)
    has_find = model.recipe.rare_class in model.options.kind.notation.labels_in(
        model.training_set.y
    )
    return has_enough_examples or has_find or model.tuning.trust.is_nonzero


def fit_if_possible(options: Options, training_set: TrainingSet) -> Model | None:
    """Fit and return a model, or return None while there is too little to learn from.

    With too few examples, the classes' names may still be enough.
    """
    if options.kind.notation.is_enough_to_fit(training_set.y):
        return fit(options, training_set)
    if options.classes:
        with suppress(InputError):
            model = fit(options, training_set)
            if is_informative(model):
                return model
    return None


def suggest_first(table: Table, options: Options, n: int) -> RowIndices:
    """Return the positions of at most `n` varied rows to label, when there is no model yet."""
    pool = Pool(table, options)
    pool.prepare_features()
    no_rows = table.take(slice(0))
    return choose_rows(pool, None, no_rows, pool.random_order(), n)


def suggest_next(table: Table, model: Model, n: int) -> RowIndices:
    """Return the positions of at most `n` rows whose labels would teach a fitted model most.

    The table's columns must be aligned with those of the model's examples. A row that equals an
    example is left out. If the model uses none of the named columns, the rows are chosen for
    variety alone.
    """
    featurizer = model.featurizer
    examples = model.training_set.table
    names = [column.name for column in featurizer.columns or ()]
    if names:
        table = select_columns(table, names)
        examples = select_columns(examples, names)
    elif table.form == "named":  # No column told the examples apart.
        return _suggest_varied_new_rows(table, examples, model.options, n)
    options = replace(model.options.with_settled_columns(featurizer.columns, ()), only_settled=True)
    pool = Pool(table, options)
    pool.prepare_features(
        [identity for identity in featurizer.encoders if identity.kind != "instructed"]
    )
    pool.add_embeddings(model.training_set.vectors or {})
    rows = pool.random_order()
    is_new = ~np.isin(pool.keys[rows], hash_rows(pool.clean_texts(examples)))
    return choose_rows(pool, model, examples, rows[is_new], n)


def _suggest_varied_new_rows(table: Table, examples: Table, options: Options, n: int) -> RowIndices:
    """Return the positions of at most `n` varied rows, none of which equals one of `examples`.

    Rows are compared in the columns that both tables have.
    """
    pool = Pool(table, options)
    pool.prepare_features()
    rows = pool.random_order()
    shared = [name for name in examples.columns if table.find_column(name) is not None]
    if shared:
        keys = hash_rows(pool.clean_texts(select_columns(table, shared)))
        example_keys = hash_rows(pool.clean_texts(select_columns(examples, shared)))
        rows = rows[~np.isin(keys[rows], example_keys)]
    return choose_rows(pool, None, table.take(slice(0)), rows, n)


@torch.no_grad()
@one_thread()
@translate_memory_errors()
def choose_rows(
    pool: Pool, model: Model | None, labelled: Table, candidates: RowIndices, n: int
) -> RowIndices:
    """Return at most `n` of the `candidates` to label next, the one that would teach most first.

    `candidates` are the pool positions of distinct rows. They must be in a random order, since only
    the first are considered if there are very many. `labelled` holds the rows that have labels
    already. Without a `model`, the rows are chosen for variety alone.
    """
    if model and not is_informative(model):
        model = None
    n_considered = _MAX_PREDICTED_ROWS if model else _SHORTLIST_SIZE
    candidates = candidates[: max(n_considered, _MIN_CANDIDATES_PER_PICK * n)]
    margins = np.zeros(len(candidates))
    if model and len(candidates):
        margins = _predict_margins(pool, model, candidates)

    picked: list[int] = []
    while len(picked) < n:
        is_left = ~np.isin(candidates, picked)
        if not is_left.any():
            break
        picked_rows = pool.table.take(np.array(picked, dtype=np.int64))
        shortlist = Shortlist(
            pool,
            model,
            candidates[is_left],
            margins[is_left],
            labelled=[labelled, picked_rows],
            size=_SHORTLIST_SIZE,
        )
        picked += shortlist.pick(min(n - len(picked), _PICKS_PER_SHORTLIST))
    return np.array(picked, dtype=np.int64)


def _predict_margins(pool: Pool, model: Model, rows: RowIndices) -> NDArray[np.float64]:
    """Return the model's margin, its distance from another prediction, at the pool's `rows`.

    A progress bar is shown meanwhile.
    """
    batches = np.array_split(rows, math.ceil(len(rows) / _ROWS_PER_BATCH))
    margins = (pool.predict(model, batch).margins() for batch in batches)
    return np.concatenate(collect_with_progress("Weighing rows", margins, len(batches)))
