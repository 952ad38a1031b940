"""A labelling job as a finished file, and as a saved model."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from nearshot.data.output_columns import ACCEPTED, PREDICTION
from nearshot.errors import InputError
from nearshot.files.catalogue import WRITERS, write_table
from nearshot.labelling.finished import Finished
from nearshot.labelling.job import Job
from nearshot.labelling.picks import AT_RANDOM, TO_LEARN
from nearshot.labelling.samples import labelled_random_rows
from nearshot.labelling.storage.label_file import UNTOUCHED
from nearshot.model.saving import save_model
from nearshot.workflows.added_columns import (
    append_answers,
    earlier_answers,
    with_picks,
)
from nearshot.workflows.datasets import Labelled
from nearshot.workflows.filling import Filler, RowValues


def usual_suffix(data: Path, labelled: Labelled) -> str:
    """The input's own format, or the nearest that can be written."""
    own = [suffix for suffix in map(str.lower, data.suffixes[-2:]) if suffix in WRITERS]
    origin = labelled.data.cells.origin
    if origin.sheet is not None:
        return ".xlsx"
    return own[-1] if own else ".jsonl" if data.suffix == ".ndjson" else ".csv"


def export_rows(labelled: Labelled, job: Job, path: Path, guessed: bool, raw: bool) -> None:
    """Write the input with its labels and, if they are to be `guessed`, the other rows' answers."""
    with job.lock:
        lesson, rows = job.store.snapshot(), Finished.of(job, guessed)
        is_proved, drawn = (
            job.goal.advise().is_proved,
            labelled_random_rows(job, for_unlabelled_rows=True),
        )
    if guessed and not (rows.is_given | rows.is_predicted | job.pool.is_blank).all():
        raise InputError("There are no answers for all the rows yet. Your own labels can be saved.")
    labelled = _with_chosen_kind(labelled, job)
    table, kind, form = labelled.data.cells, labelled.options.kind, labelled.options.form
    keep = np.zeros(len(table), dtype=bool)
    keep[list(lesson.rows)] = [
        job.store.given.get(row, UNTOUCHED).value == entry.value
        for row, entry in zip(lesson.rows, lesson.entries, strict=True)
    ]
    values = rows.spread(
        kind.notation.to_column(rows.values, table.columns[labelled.targets[0]], form)
    )
    values = values.alias(PREDICTION)

    cells = table.frame if path.suffix == ".parquet" else table.to_output_frame()
    if not (keep.any() or labelled.targets[1:]):  # An empty column has no type to keep.
        cells = cells.with_columns(pl.lit(None).alias(labelled.target))
    filler = Filler(labelled.targets, labelled.options, lesson.y(kind), True)
    answers = values.to_frame()
    if rows.answers:
        answers = answers.hstack(pl.DataFrame(rows.answers.uncertainty))
        answers = answers.with_columns(pl.lit(is_proved).alias(ACCEPTED))
    row_values = RowValues(values, keep, rows.is_given, rows.is_predicted)
    cells, answers = filler.fill(table, cells, row_values, answers)
    if rows.answers:
        cells = append_answers(cells, answers, labelled.targets)
    else:
        cells = cells.drop(earlier_answers(table.frame))
    picks = np.full(len(table), None)
    picks[rows.is_given] = TO_LEARN
    picks[drawn] = AT_RANDOM
    write_table([with_picks(cells, picks, drawn[:0])], path, raw=raw, origin=table.origin)


def export_model(labelled: Labelled, job: Job, path: Path) -> None:
    """Save the model of all the labels. It knows more than the one whose answers were frozen."""
    with job.lock:
        guesses, drawn = (
            job.teacher.current_guesses(),
            labelled_random_rows(job, for_unlabelled_rows=False),
        )
    if not guesses:
        raise InputError("There is no model yet. Label some rows of at least two kinds first.")
    model, positions = guesses.model, np.array(guesses.lesson.rows, dtype=np.int64)
    examples = replace(
        _with_chosen_kind(labelled, job), positions=positions, y=model.training_set.y
    )
    provenance = examples.given().provenance
    given = replace(model.training_set, provenance=provenance, at_random=np.isin(positions, drawn))
    save_model(replace(model, training_set=given), path)


def _with_chosen_kind(labelled: Labelled, job: Job) -> Labelled:
    """Return the input with the kind of target that it has now, which the page may have chosen."""
    return replace(labelled, options=replace(labelled.options, kind=job.store.kind))
