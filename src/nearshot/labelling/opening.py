"""Joining some rows with their file of labels, new or old, as a job."""

from collections.abc import Mapping

from nearshot.data.codebook import Codebook
from nearshot.data.table import Table
from nearshot.labelling.job import Job
from nearshot.labelling.storage.class_editor import ClassEditor
from nearshot.labelling.storage.database import LabelNotice
from nearshot.labelling.storage.input_rows import InputRows
from nearshot.labelling.storage.label_file import Entry, LabelFile
from nearshot.labelling.storage.label_store import LabelStore
from nearshot.labelling.teaching.pool import Pool
from nearshot.notices import notify


class LabelsUnmatched(LabelNotice):
    """Some saved labels belong to rows that cannot be found in the input."""

    rows: int
    says = (
        "No row of the input matches {rows:#saved label} any more, or none for certain. Such a "
        "label is kept, and counts again if its row comes back."
    )


class LabelsOverruled(LabelNotice):
    """The input has newer labels than the saved ones for some rows."""

    rows: int
    says = "The input now has labels of its own in {rows:#row}, which replace those given here."


class LabelsOfRemovedClasses(LabelNotice):
    """Some of the input's own labels name a class that was removed from the job."""

    rows: int
    says = (
        "The input labels {rows:#new or edited row} with a class that was removed here, so those "
        "labels do not count. To use them, add the class again and restart."
    )


def start_job(
    file: LabelFile,
    pool: Pool,
    input_rows: InputRows,
    visible_cells: Table,
    input_entries: Mapping[int, Entry],
    target: str,
    codebook: Codebook,
) -> Job:
    """Return a job that goes on from a file of labels, and give notice of labels that do not count.

    Parameters
    ----------
    file
        The file of labels, which may be new. If it is of another task, its settings are ignored.
    pool
        The rows as the model sees them, with the options.
    input_rows
        The cells by which saved labels are matched with their rows.
    visible_cells
        The rows as a person sees them.
    input_entries
        The labels that the input itself has, by row.
    target
        The name of the column that is being labelled.
    codebook
        The classes that the user named, each with its description.
    """
    options = pool.options
    task = options.kind.task
    if file.settings.get("task", task) != task:
        file.settings = {}
    store = LabelStore(file, options.kind, options.coding_options, input_rows, input_entries)
    store.save_settings(target=target, task=task, seed=store.settings.get("seed", options.seed))
    ClassEditor(store).adopt_codebook(codebook)

    if store.unmatched_rows:
        notify(LabelsUnmatched(len(store.unmatched_rows)))
    if store.n_overruled:
        notify(LabelsOverruled(store.n_overruled))
    n_of_removed_classes = len(input_entries.keys() - store.entries.keys())
    if n_of_removed_classes:
        notify(LabelsOfRemovedClasses(n_of_removed_classes))
    return Job(pool, store, visible_cells)
