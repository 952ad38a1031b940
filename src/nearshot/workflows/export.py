"""A labelling job as a finished file, and as a saved model."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from nearshot.errors import InputError
from nearshot.files.catalogue import WRITERS, write_table
from nearshot.labelling.guesses import Guesses
from nearshot.labelling.job import Job
from nearshot.labelling.label_file import UNTOUCHED
from nearshot.labelling.picks import AT_RANDOM, TO_LEARN
from nearshot.model.saving import save_model
from nearshot.workflows.added_columns import (
    GIVEN,
    PREDICTED,
    SOURCE,
    append_answers,
    earlier_answers,
    with_picks,
)
from nearshot.workflows.datasets import Labelled
from nearshot.workflows.filling import Filler


def usual_suffix(data: Path, labelled: Labelled) -> str:
    """The input's own format, or the nearest that can be written."""
    own = [suffix for suffix in map(str.lower, data.suffixes[-2:]) if suffix in WRITERS]
    origin = labelled.data.cells.origin
    if origin.sheet is not None:
        return ".xlsx"
    return own[-1] if own else ".jsonl" if data.suffix == ".ndjson" else ".csv"


def export_rows(labelled: Labelled, job: Job, path: Path, guessed: bool, raw: bool) -> None:
    """Unless they are to be `guessed`, rows with no label stay empty."""
    with job.lock:
        lesson, estimate = job.ledger.lesson(), job.standing.estimate
        guesses, drawn = _whole(job) if guessed else None, job.plain_sample(of_the_rest=True)
    labelled = _with_chosen_kind(labelled, job)
    table, kind, form = labelled.data.cells, labelled.options.kind, labelled.options.form
    n, rows, y = len(table), np.array(lesson.rows, dtype=np.int64), lesson.y(kind)
    is_given, keep = np.isin(np.arange(n), rows), np.zeros(n, dtype=bool)
    keep[rows] = [
        job.ledger.given.get(row, UNTOUCHED).value == entry.value
        for row, entry in zip(lesson.rows, lesson.entries, strict=True)
    ]
    # Row by row, a value is a label, a guess or, last of all, none.
    places = np.full(n, len(y)) + np.arange(n) * bool(guesses)
    places[rows] = np.arange(len(y))
    both = np.concatenate([y, guesses.values]) if guesses else y
    values = kind.typed(both, table.columns[labelled.targets[0]], form)
    values = values.extend_constant(None, 1)[places].alias("prediction")

    cells = table.frame if path.suffix == ".parquet" else table.as_written()
    if not (keep.any() or labelled.targets[1:]):  # An empty column has no type to keep.
        cells = cells.with_columns(pl.lit(None).alias(labelled.target))
    cells = Filler(labelled.targets, labelled.options, y, True).written(table, cells, values, keep)
    if guesses:
        accepted = estimate.accepted if estimate else np.zeros(n, dtype=bool)
        answers = pl.DataFrame({"prediction": values, **guesses.uncertainty, "accepted": accepted})
        answers = answers.select(pl.when(pl.Series(~is_given)).then(pl.all()).name.keep())
        sources = pl.Series(SOURCE, np.where(is_given, GIVEN, PREDICTED))
        cells = append_answers(cells, answers.insert_column(0, sources), labelled.targets)
    else:
        cells = cells.drop(earlier_answers(table.frame))
    picks = np.full(n, None)
    picks[rows] = np.where(np.isin(rows, drawn), AT_RANDOM, TO_LEARN)
    write_table([with_picks(cells, picks, rows[:0])], path, raw=raw, like=table.origin)


def export_model(labelled: Labelled, job: Job, path: Path) -> None:
    """The very model that gives the file's answers."""
    with job.lock:
        guesses, drawn = _whole(job), job.plain_sample(of_the_rest=False)
    model, positions = guesses.model, np.array(guesses.lesson.rows, dtype=np.int64)
    examples = replace(_with_chosen_kind(labelled, job), positions=positions, y=model.given.y)
    provenance = examples.given().provenance
    given = replace(model.given, provenance=provenance, at_random=np.isin(positions, drawn))
    save_model(replace(model, given=given), path)


def _with_chosen_kind(labelled: Labelled, job: Job) -> Labelled:
    """Return the input with the kind of target that it has now, which the page may have chosen."""
    return replace(labelled, options=replace(labelled.options, kind=job.ledger.kind))


def _whole(job: Job) -> Guesses:
    if not ((guesses := job.current_guesses()) and guesses.is_known.all()):
        raise InputError("There are no answers for all the rows yet. Your own labels can be saved.")
    return guesses
