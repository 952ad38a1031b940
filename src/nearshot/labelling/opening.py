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
    rows: int
    says = (
        "No row of the input matches {rows:#saved label} any more, or none for certain. Such a "
        "label is kept, and counts again if its row comes back."
    )


class LabelsOverruled(LabelNotice):
    rows: int
    says = "The input now has labels of its own in {rows:#row}, which replace those given here."


class LabelsOfRemovedClasses(LabelNotice):
    rows: int
    says = (
        "The input labels {rows:#new or edited row} with a class that was removed here, so those "
        "labels do not count. To use them, add the class again and restart."
    )


def start_job(
    file: LabelFile,
    pool: Pool,
    rows: InputRows,
    shown: Table,
    given: Mapping[int, Entry],
    target: str,
    codebook: Codebook,
) -> Job:
    """Return the job, and say what became of any saved labels. `given` are the input's own."""
    options = pool.options
    if file.settings.get("task", options.kind.task) != options.kind.task:
        file.settings = {}
    ledger = LabelStore(file, options.kind, options.coding, rows, given)
    ledger.set(
        target=target, task=options.kind.task, seed=ledger.settings.get("seed", options.seed)
    )
    ClassEditor(ledger).adopt(codebook)
    if ledger.unmatched:
        notify(LabelsUnmatched(len(ledger.unmatched)))
    if ledger.overruled:
        notify(LabelsOverruled(ledger.overruled))
    removed = len(given.keys() - ledger.entries.keys())
    if removed:
        notify(LabelsOfRemovedClasses(removed))
    return Job(pool, ledger, shown)
