"""From a partly labelled file to the rows that are worth labelling next."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from nearshot.data.table import Origin
from nearshot.errors import InputError
from nearshot.labelling.picks import AT_RANDOM, ONE_IN, TO_LEARN
from nearshot.labelling.pool import Pool
from nearshot.labelling.row_keys import draw_order
from nearshot.labelling.suggestions import check_number, fit_if_possible, suggestions
from nearshot.model.model import Model
from nearshot.notices import Notice, collected, notify
from nearshot.workflows.added_columns import earlier_answers, with_picks
from nearshot.workflows.datasets import Labelled, read_unlabelled
from nearshot.workflows.options import DataOptions


class FewerLeft(Notice):
    rows: int
    says = "That is all there is: {rows:#row} with no label and no labelled copy."


class NoModelYet(Notice):
    says = "There is too little to learn from yet, so the rows are picked to be varied."


class Suggested(NamedTuple):
    frame: pl.DataFrame
    origin: Origin
    picked: int


def suggest_rows(
    path: Path, options: DataOptions, n: int, whole: bool, one_type: bool
) -> Suggested:
    """The picked rows and, if `whole`, all the others below them."""
    check_number(n)
    labelled = read_unlabelled(path, options)
    pool = Pool(labelled.data.features, labelled.options)
    pool.settle()
    is_open = ~np.isin(pool.original, pool.original[labelled.positions]) & ~pool.is_blank
    if not is_open.any():
        raise InputError(f"{labelled.data.cells.prefix}no row is left to label.")
    n_open = len(np.unique(pool.original[is_open]))
    if n_open < n:
        notify(FewerLeft(n := n_open))

    # Batches of any size add up to one row in five.
    is_random = (len(labelled.y) + np.arange(n) + 1) % ONE_IN == 0
    draws, order = draw_order(pool.keys, pool.options.seed), pool.order()
    rows = np.empty(n, dtype=np.int64)
    rows[is_random] = drawn = draws[is_open[draws]][: is_random.sum()]
    is_open[drawn] = False
    pool.review()
    known = pool.table.take(np.concatenate([labelled.positions, drawn]))
    model = _model(pool, labelled)
    rows[~is_random] = suggestions(pool, model, known, order[is_open[order]], n - len(drawn))

    cells = labelled.data.cells
    picks = np.full(len(cells), None)
    picks[rows] = np.where(is_random, AT_RANDOM, TO_LEARN)
    frame = cells.frame if one_type else cells.as_written()
    # An earlier guess would sway the person, and a label that agreed with it would not count.
    frame = frame.with_columns(cells.columns[name] for name in labelled.targets)
    frame = with_picks(frame.drop(earlier_answers(cells.frame)), picks, labelled.positions)
    others = np.setdiff1d(np.arange(len(frame) * whole), rows)
    return Suggested(frame[np.concatenate([rows, others])], cells.origin, n)


def _model(pool: Pool, labelled: Labelled) -> Model | None:
    options, given = pool.options, labelled.given()
    with collected():  # They speak of answers and confidence, and none are given here.
        model = fit_if_possible(options, replace(given, vectors=pool.vectors(given.table)))
    if model is None:
        notify(NoModelYet())
    return model
