"""Saving a labelling job as a finished file, or as a model."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearshot.data.output_columns import (
    ACCEPTED,
    CONFIDENCE,
    LOWER,
    PICKED,
    PREDICTION,
    SOURCE,
    UPPER,
)
from nearshot.data.table import RepeatsNumbered
from nearshot.data.target_cells import mask_stand_ins
from nearshot.errors import InputError
from nearshot.files.catalogue import WRITERS, write_table
from nearshot.files.csv_output import report_guarded_cells
from nearshot.files.xlsx_output import OtherSheetsKept
from nearshot.labelling.finished import FinishedRows
from nearshot.labelling.job import Job
from nearshot.labelling.picks import AT_RANDOM, TO_LEARN
from nearshot.labelling.samples import labelled_random_rows
from nearshot.labelling.storage.label_file import UNTOUCHED
from nearshot.labelling.storage.label_store import LabelSnapshot
from nearshot.model.saving import save_model
from nearshot.notices import Notice, collect_notices, notify
from nearshot.targets.notation import Array
from nearshot.workflows.added_columns import (
    append_output_columns,
    append_picked_column,
    find_earlier_output_columns,
)
from nearshot.workflows.datasets import LabelledDataset
from nearshot.workflows.filling import RowValues, TargetFiller
from nearshot.workflows.questions import prefix_added_columns

_FORMATS_WITH_DISTINCT_NAMES = (".parquet", ".jsonl", ".json")
"""The formats that cannot give back a header in which a title is repeated."""


class SheetRewritten(Notice):
    """A search's export of a workbook has its rows in a new order, and so cannot be a copy."""

    says = "The ranked rows come as one plain sheet, without your formats or any other sheets."


def default_export_suffix(data: Path, labelled: LabelledDataset) -> str:
    """Return the suffix of the input's own format, or of the nearest one that can be written.

    `data` is the input's path, and `labelled` is what was read from it. A workbook gives ".xlsx",
    or ".xlsm" to keep its macros. References give ".ris", ".ndjson" gives ".jsonl", and any other
    unwritable format ".csv".
    """
    origin = labelled.data.cells.origin
    if origin.sheet is not None:
        return ".xlsm" if origin.layout and origin.layout.has_macros else ".xlsx"
    if origin.references:
        return ".ris"
    # The last suffix may be that of a compression, as in "rows.csv.gz".
    writable = [suffix for suffix in map(str.lower, data.suffixes[-2:]) if suffix in WRITERS]
    if writable:
        return writable[-1]
    return ".jsonl" if data.suffix == ".ndjson" else ".csv"


def export_rows(
    labelled: LabelledDataset, job: Job, path: Path, with_predictions: bool, raw: bool
) -> None:
    """Write a labelling job's input to `path`, with the labels so far in its target column.

    A column "picked" is added, which says whether each labelled row was drawn at random. A
    search's rows are sorted by a further column of ranks, and another says which were read.

    Parameters
    ----------
    labelled
        The input, as it was read.
    job
        The job that holds the labels and the predictions.
    path
        The file to write. Its suffix chooses the format.
    with_predictions
        Whether to fill the unlabelled rows with predictions, and add the columns that describe
        them. This is refused until every unlabelled row that is not blank has one.
    raw
        Whether to write cells as they are, even those that a spreadsheet would run as formulas.
    """
    with job.lock:
        snapshot = job.store.snapshot()
        finished = FinishedRows.from_job(job, with_predictions=with_predictions)
        is_proved = job.accepts_predictions
        random_rows = labelled_random_rows(job, for_unlabelled_rows=True)
    if (
        with_predictions
        and not (finished.is_given | finished.is_predicted | job.pool.is_blank).all()
    ):
        raise InputError("There are no answers for all the rows yet. Your own labels can be saved.")

    labelled = _with_chosen_kind(labelled, job)
    table = labelled.data.cells
    cells = table.frame if path.suffix == ".parquet" else table.to_output_frame()
    cells = labelled.data.locate_files(cells, None)  # A browser may save the file anywhere.
    is_kept = _has_label_from_input(job, snapshot)
    labels = snapshot.y(labelled.model_options.kind)
    cells = _fill_cells(labelled, cells, finished, labels, is_kept, is_proved=is_proved)

    picks = np.full(len(table), None)
    picks[finished.is_given] = TO_LEARN
    picks[random_rows] = AT_RANDOM
    no_rows = np.zeros(0, dtype=np.int64)  # No row keeps what an earlier run wrote there.
    cells = append_picked_column(cells, picks, no_rows)
    origin = labelled.output_origin
    if finished.order is not None:
        cells = append_output_columns(cells, finished.build_search_columns(), cells.columns)
        cells, origin = cells[finished.order], origin.for_other_rows()
    cells = prefix_added_columns(cells, [*find_earlier_output_columns(cells), PICKED], origin)
    write_table([cells], path, raw=raw, origin=origin)


def preview_export(labelled: LabelledDataset, job: Job, suffix: str, raw: bool) -> list[Notice]:
    """Return notices of how the finished file would alter the user's own columns and cells.

    They name the columns that it would rename, the apostrophes that the format `suffix` would add
    unless `raw`, and whether other sheets would go with it. Nothing is predicted or written.
    """
    table = labelled.data.cells
    uncertainty = [CONFIDENCE] if job.store.kind.supports("classes") else [LOWER, UPPER]
    added = pl.DataFrame(
        pl.repeat(None, len(table), eager=True).alias(name)
        for name in (SOURCE, PREDICTION, *uncertainty, ACCEPTED)
    )
    with collect_notices() as notices:
        cells = append_output_columns(table.frame, added, labelled.target_columns)
        append_picked_column(cells, np.full(len(table), None), np.zeros(0, dtype=np.int64))
        if table.origin.titles and suffix in _FORMATS_WITH_DISTINCT_NAMES:
            notify(RepeatsNumbered("", list(table.origin.titles)))
        if suffix in (".csv", ".tsv") and not raw:
            report_guarded_cells(cells)
        if suffix in (".xlsx", ".xlsm") and table.origin.layout:
            if job.goal.sought is not None:
                notify(SheetRewritten())
            elif table.origin.n_sheets > 1:
                notify(OtherSheetsKept())
    return notices


def _has_label_from_input(job: Job, snapshot: LabelSnapshot) -> NDArray[np.bool_]:
    """Return a mask of the rows whose present label is the one that the input file gave them.

    `snapshot` holds the labelling job's present labels.
    """
    is_from_input = np.zeros(len(job.pool), dtype=bool)
    is_from_input[list(snapshot.rows)] = [
        job.store.input_entries.get(row, UNTOUCHED).value == entry.value
        for row, entry in zip(snapshot.rows, snapshot.entries, strict=True)
    ]
    return is_from_input


def _fill_cells(
    labelled: LabelledDataset,
    cells: pl.DataFrame,
    finished: FinishedRows,
    labels: Array,
    is_kept: NDArray[np.bool_],
    *,
    is_proved: bool,
) -> pl.DataFrame:
    """Return the input's `cells` with the target filled in, and columns that describe predictions.

    `finished` holds each row's label or prediction. `labels` are all the labels of the labelling
    job, whose spellings are followed. The rows in the mask `is_kept` keep their target cell as it
    is written. `is_proved` says that a random check has shown the user's accuracy goal to be met,
    and becomes the column "accepted". If `finished` has no predictions, no column is added, and an
    earlier run's columns are dropped.
    """
    table, options = labelled.data.cells, labelled.model_options
    target_column = table.columns[labelled.target_columns[0]]
    values = options.kind.notation.to_column(finished.values, target_column, options.form)
    values = finished.spread_over_rows(values).alias(PREDICTION)
    has_stand_ins = mask_stand_ins(table, labelled.target_columns, options.unlabelled).any()
    if len(labelled.target_columns) == 1 and not (is_kept.any() or has_stand_ins):
        # An empty column has no type to keep.
        cells = cells.with_columns(pl.lit(None).alias(labelled.target_name))

    added = values.to_frame()
    if finished.answers:
        added = added.hstack(pl.DataFrame(finished.answers.uncertainty))
        added = added.with_columns(pl.lit(is_proved).alias(ACCEPTED))
    filler = TargetFiller(labelled.target_columns, options, labels, exact_labels=True)
    row_values = RowValues(values, is_kept, finished.is_given, finished.is_predicted)
    cells, added = filler.fill(table, cells, row_values, added)
    if finished.answers:
        return append_output_columns(cells, added, labelled.target_columns)
    return cells.drop(find_earlier_output_columns(table.frame))


def export_model(labelled: LabelledDataset, job: Job, path: Path) -> None:
    """Save a labelling job's latest model to `path`, or raise an `InputError` if it has none.

    `labelled` is the input that is being labelled. The saved model is the one that is refitted as
    labels arrive. It may be newer than the one whose predictions are held fixed while their
    accuracy is checked.
    """
    with job.lock:
        predictions = job.teacher.current_predictions()
        random_rows = labelled_random_rows(job, for_unlabelled_rows=False)
    if not predictions:
        raise InputError("There is no model yet. Label some rows of at least two kinds first.")
    model = predictions.model
    positions = np.array(predictions.snapshot.rows, dtype=np.int64)
    labelled = _with_chosen_kind(labelled, job)
    examples = replace(labelled, example_rows=positions, y=model.training_set.y)
    training_set = replace(
        model.training_set,
        provenance=examples.to_training_set().provenance,
        at_random=np.isin(positions, random_rows),
    )
    save_model(replace(model, training_set=training_set), path)


def _with_chosen_kind(labelled: LabelledDataset, job: Job) -> LabelledDataset:
    """Return `labelled` with the kind of target, such as classes or numbers, that `job` now has.

    The user may have changed it in the labelling web page since the input was read.
    """
    return replace(labelled, model_options=replace(labelled.model_options, kind=job.store.kind))
