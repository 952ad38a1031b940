"""`nearshot suggest`: from a partly labelled file to the rows that are worth labelling next."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearshot.data.output_columns import PICKED
from nearshot.data.table import Origin
from nearshot.encoders.siglip import SIGLIP_NAME
from nearshot.evaluation.audit import Audit, Objection
from nearshot.evaluation.sample import RandomExamples
from nearshot.labelling.picks import AT_RANDOM, TO_LEARN
from nearshot.labelling.row_keys import RowIndices, shuffle_rows
from nearshot.labelling.teaching.pool import Pool
from nearshot.labelling.teaching.suggestions import check_batch_size, choose_rows, fit_if_possible
from nearshot.model.model import Model
from nearshot.model.named_images import choose_image_encoder
from nearshot.notices import Notice, collect_notices, notify
from nearshot.workflows.added_columns import (
    append_picked_column,
    find_earlier_output_columns,
    has_picked_column,
)
from nearshot.workflows.datasets import LabelledDataset
from nearshot.workflows.options import DataOptions
from nearshot.workflows.questions import prefix_added_columns
from nearshot.workflows.reading import read_rows_to_label
from nearshot.workflows.unlabelled import nothing_to_label_error

RANDOM_ROW_INTERVAL = 5
"""One row in this many is drawn at random, since the rest are too hard to measure accuracy on."""


class SampleStartedAnew(Notice):
    """The rows that were drawn at random earlier stop counting as a random sample."""

    reason: str
    says = (
        "The earlier random rows are not a fair sample of the rows to answer, since {reason}. They "
        "keep their labels and lose their mark, so the new rows start a new sample."
    )


class FewerRowsLeft(Notice):
    """Fewer rows were picked than the user asked for, because no more are left."""

    n_rows: int
    says = "That is all there is: {n_rows:#row} left to pick."
    severity = "note"


class NoModelYet(Notice):
    """Rows are picked for their variety, because there are too few labels to fit a model."""

    says = "There is too little to learn from yet, so the rows are picked to be varied."
    severity = "routine"


class SuggestedRows(NamedTuple):
    """The table that `nearshot suggest` writes."""

    frame: pl.DataFrame
    """The input's columns and the column "picked", with the picked rows first."""
    origin: Origin
    """The style of the input file, for the output to copy."""
    n_picked: int
    """How many rows were picked."""


def suggest_rows(
    path: Path,
    options: DataOptions,
    n: int,
    include_other_rows: bool,
    uniform_types: bool,
    at_random: bool = False,
    output: Path | None = None,
) -> SuggestedRows:
    """Pick the unlabelled rows of a file that a person should label next, and return their table.

    Parameters
    ----------
    path
        A table or a folder of files, which need have no labels yet.
    options
        How to read the data and build the model.
    n
        The number of rows to pick, if that many are left. With none left, raise an `InputError`.
    include_other_rows
        Whether to put all the other rows below the picked ones.
    uniform_types
        Whether each column must hold cells of a single type, as Parquet needs.
    at_random
        Whether to draw every row at random. Otherwise most are those that would teach the most.
    output
        The file that the table is for, from whose folder any paths in it must work.
    """
    check_batch_size(n, "random" if at_random else "number")
    labelled = read_rows_to_label(path, options)
    cells = labelled.data.cells
    pool = Pool(labelled.data.features, labelled.model_options)
    unlabelled_rows = labelled.unlabelled_rows
    candidate_rows = unlabelled_rows[~pool.is_blank[unlabelled_rows]]
    shuffled_rows = shuffle_rows(pool.keys, candidate_rows, pool.options.seed, len(labelled.y))
    if at_random:
        rows = shuffled_rows[:n]
        is_random = np.ones(len(rows), dtype=bool)
    else:
        rows, is_random = _pick_informative_and_random(pool, labelled, shuffled_rows, n)
    if not len(rows):
        raise nothing_to_label_error(labelled)
    if len(rows) < n:
        notify(FewerRowsLeft(len(rows)))

    frame = cells.frame if uniform_types else cells.to_output_frame()
    if output:
        frame = labelled.data.locate_files(frame, output.parent)
    # An earlier prediction would sway the person, and a label that agreed with it would not count.
    # So the target is written as it was read, without those, and their columns are dropped.
    frame = frame.with_columns(cells.columns[name] for name in labelled.target_columns)
    frame = frame.drop(find_earlier_output_columns(cells.frame))
    if at_random and _is_sample_unfair(labelled, candidate_rows):
        rows_keeping_marks = np.empty(0, dtype=np.int64)
    else:
        # A random row that was skipped keeps its mark, or the rest would pass for a fair sample.
        rows_keeping_marks = np.concatenate([labelled.example_rows, labelled.skipped_random_rows])
    picks = np.full(len(cells), None)
    picks[rows] = np.where(is_random, AT_RANDOM, TO_LEARN)
    frame = append_picked_column(frame, picks, rows_keeping_marks)
    frame = prefix_added_columns(frame, [PICKED], cells.origin)

    output_rows = rows
    if include_other_rows:
        output_rows = np.concatenate([rows, np.setdiff1d(np.arange(len(frame)), rows)])
    return SuggestedRows(frame[output_rows], labelled.output_origin.for_other_rows(), len(rows))


def _pick_informative_and_random(
    pool: Pool, labelled: LabelledDataset, shuffled_rows: RowIndices, n: int
) -> tuple[RowIndices, NDArray[np.bool_]]:
    """Pick at most `n` rows to label: mostly those that would teach the most, and some at random.

    Return their positions in `pool`, and a mask over those positions of the random picks. Every
    fifth pick, counting on from the labels so far, is random. Those are the first of
    `shuffled_rows`, which holds the unlabelled rows in random order. The other picks are never
    blank, nor duplicates of a row that is labelled or picked.
    """
    encoder = choose_image_encoder(pool.options, labelled.to_training_set()).encoder
    pool.prepare_features(reads_names=SIGLIP_NAME in encoder)
    first_copies = pool.first_copy
    is_available = ~np.isin(first_copies, first_copies[labelled.example_rows]) & ~pool.is_blank
    n = min(n, len(np.unique(first_copies[is_available])))
    # Counting on from the labels so far keeps the same share of random rows in batches of any size.
    label_numbers = len(labelled.y) + np.arange(n) + 1
    is_random = label_numbers % RANDOM_ROW_INTERVAL == 0
    rows = np.empty(n, dtype=np.int64)
    if not n:
        return rows, is_random

    random_rows = shuffled_rows[: is_random.sum()]
    is_available &= ~np.isin(first_copies, first_copies[random_rows])
    pool.check_texts()
    taken_features = pool.table.take(np.concatenate([labelled.example_rows, random_rows]))
    order = pool.random_order()
    available_rows = order[is_available[order]]
    model = _fit_picking_model(pool, labelled)
    rows[is_random] = random_rows
    rows[~is_random] = choose_rows(
        pool, model, taken_features, available_rows, n - len(random_rows)
    )
    return rows, is_random


def _fit_picking_model(pool: Pool, labelled: LabelledDataset) -> Model | None:
    """Fit a model on the labels so far, to choose which of the rows in `pool` to label next.

    With too few labels, give a notice and return None.
    """
    training_set = labelled.to_training_set()
    # A fit's notices are about predictions and confidence, and none are shown.
    with collect_notices():
        training_set = replace(training_set, vectors=pool.embed(training_set.table))
        model = fit_if_possible(pool.options, training_set)
    if model is None:
        notify(NoModelYet())
    return model


def _is_sample_unfair(labelled: LabelledDataset, unlabelled_rows: RowIndices) -> bool:
    """Return whether the rows drawn at random earlier are unrepresentative of `unlabelled_rows`.

    They are if any that is not blank was left without a label, or if they are distributed unlike
    the rows that remain. A notice then says why. When no model can be fitted, only the first is
    checked, and there is no notice. It is False if no random row is labelled, or the target has no
    classes.
    """
    features = labelled.data.features
    training_set = labelled.to_training_set()
    has_sample = (
        has_picked_column(labelled.data.cells.frame) and training_set.random_sample_mask.any()
    )
    if not (has_sample and labelled.model_options.kind.supports("promises")):
        return False
    chosen_rows = labelled.example_rows[labelled.is_chosen]
    queries = features.take(np.concatenate([unlabelled_rows, chosen_rows]))
    # The choice comes first, since the user must hear of any download.
    options = choose_image_encoder(labelled.model_options, training_set)
    with collect_notices():
        model = fit_if_possible(options, training_set)
        if model is None:
            return len(labelled.skipped_random_rows) > 0
        objection = Objection.from_skipped_draws(model, features.take(labelled.skipped_random_rows))
        if objection is None:
            objection = Audit.from_examples(RandomExamples(model), [queries]).objection
    if objection is None:
        return False
    notify(SampleStartedAnew(objection.why))
    return True
