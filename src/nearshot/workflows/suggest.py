"""From a partly labelled file to the rows that are worth labelling next."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from nearshot.data.table import Origin
from nearshot.errors import InputError
from nearshot.evaluation.audit import Audit, Objection
from nearshot.evaluation.sample import RandomExamples
from nearshot.labelling.picks import AT_RANDOM, TO_LEARN
from nearshot.labelling.row_keys import Rows, shuffled
from nearshot.labelling.teaching.pool import Pool
from nearshot.labelling.teaching.suggestions import check_number, fit_if_possible, suggestions
from nearshot.model.model import Model
from nearshot.notices import Notice, collected, notify
from nearshot.targets.notation import Array
from nearshot.workflows.added_columns import earlier_answers, is_picked, with_picks
from nearshot.workflows.datasets import Labelled, read_unlabelled
from nearshot.workflows.options import DataOptions

ONE_IN = 5
"""Rows that are drawn at random, since the chosen ones are too hard to measure accuracy on."""


class SampleStartedAnew(Notice):
    why: str
    says = (
        "The earlier random rows are not a fair sample of the rows to answer, since {why}. They "
        "keep their labels and lose their mark, so the new rows start a new sample."
    )


class FewerLeft(Notice):
    rows: int
    says = "That is all there is: {rows:#row} left to pick."
    severity = "note"


class NoModelYet(Notice):
    says = "There is too little to learn from yet, so the rows are picked to be varied."
    severity = "routine"


class Suggested(NamedTuple):
    frame: pl.DataFrame
    origin: Origin
    picked: int


def suggest_rows(
    path: Path, options: DataOptions, n: int, whole: bool, one_type: bool, at_random: bool = False
) -> Suggested:
    """Return the picked rows and, if `whole`, all the others below them."""
    check_number(n, "random" if at_random else "number")
    labelled = read_unlabelled(path, options)
    pool = Pool(labelled.data.features, labelled.options)
    unlabelled = labelled.unlabelled_rows[~pool.is_blank[labelled.unlabelled_rows]]
    draws = shuffled(pool.keys, unlabelled, pool.options.seed, len(labelled.y))
    if at_random:
        rows, is_random = draws[:n], np.ones(min(n, len(draws)), dtype=bool)
    else:
        rows, is_random = _mixed(pool, labelled, draws, n)
    if not len(rows):
        raise InputError(f"{labelled.data.cells.message_prefix}no row is left to label.")
    if len(rows) < n:
        notify(FewerLeft(len(rows)))

    cells = labelled.data.cells
    picks = np.full(len(cells), None)
    picks[rows] = np.where(is_random, AT_RANDOM, TO_LEARN)
    frame = cells.frame if one_type else cells.to_output_frame()
    # An earlier guess would sway the person, and a label that agreed with it would not count.
    frame = frame.with_columns(cells.columns[name] for name in labelled.targets)
    is_stale = at_random and _has_unfair_sample(labelled, unlabelled)
    # A random row that was passed over keeps its mark, or the rest would pass for a fair sample.
    kept = np.concatenate([labelled.positions, labelled.skipped_draws])
    kept = kept[:0] if is_stale else kept
    frame = with_picks(frame.drop(earlier_answers(cells.frame)), picks, kept)
    others = np.setdiff1d(np.arange(len(frame) * whole), rows)
    return Suggested(frame[np.concatenate([rows, others])], cells.origin, len(rows))


def _mixed(pool: Pool, labelled: Labelled, draws: Rows, n: int) -> tuple[Rows, Array]:
    """Return at most n rows, most of which teach, and which of them are from the `draws`."""
    pool.settle()
    is_open = ~np.isin(pool.original, pool.original[labelled.positions]) & ~pool.is_blank
    n = min(n, len(np.unique(pool.original[is_open])))
    # Batches of any size add up to one row in five.
    is_random = (len(labelled.y) + np.arange(n) + 1) % ONE_IN == 0
    rows, drawn = np.empty(n, dtype=np.int64), draws[: is_random.sum()]
    if not n:
        return rows, is_random
    is_open &= ~np.isin(pool.original, pool.original[drawn])
    pool.review()
    known, order = pool.table.take(np.concatenate([labelled.positions, drawn])), pool.order()
    model = _model(pool, labelled)
    rows[is_random] = drawn
    rows[~is_random] = suggestions(pool, model, known, order[is_open[order]], n - len(drawn))
    return rows, is_random


def _has_unfair_sample(labelled: Labelled, unlabelled: Rows) -> bool:
    """Tell whether the rows that are marked as random no longer stand for the file, and say so."""
    cells, options, given = labelled.data.cells, labelled.options, labelled.given()
    if not (is_picked(cells.frame) and given.sample.any() and options.kind.supports("promises")):
        return False
    chosen = labelled.positions[labelled.is_chosen]
    queries = labelled.data.features.take(np.concatenate([unlabelled, chosen]))
    with collected():
        model = fit_if_possible(options, given)
        if not model:
            return bool(len(labelled.skipped_draws))
        objection = Objection.to_skips(model, labelled.data.features.take(labelled.skipped_draws))
        objection = objection or Audit.of_examples(RandomExamples(model), [queries]).objection
    if objection:
        notify(SampleStartedAnew(objection.why))
    return bool(objection)


def _model(pool: Pool, labelled: Labelled) -> Model | None:
    options, given = pool.options, labelled.given()
    with collected():  # They speak of answers and confidence, and none are given here.
        model = fit_if_possible(options, replace(given, vectors=pool.vectors(given.table)))
    if model is None:
        notify(NoModelYet())
    return model
