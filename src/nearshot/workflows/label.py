"""From an input and its file of labels to a labelling job."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path

from nearshot.data.cells import fold
from nearshot.data.table import Table
from nearshot.errors import InputError
from nearshot.files.catalogue import STANDARD
from nearshot.labelling.job import Job
from nearshot.labelling.label_file import Entry, LabelFile
from nearshot.labelling.ledger import Ledger
from nearshot.labelling.picks import AT_RANDOM, TO_LEARN
from nearshot.labelling.pool import Pool
from nearshot.labelling.row_keys import row_keys
from nearshot.notices import Notice, notify
from nearshot.wording import Option, quote
from nearshot.workflows.added_columns import could_be_added, is_picked, never_features
from nearshot.workflows.datasets import USUAL_TARGET, Labelled, read_unlabelled
from nearshot.workflows.guesses import picked_at_random
from nearshot.workflows.options import DataOptions


class LabelsUnmatched(Notice):
    rows: int
    says = (
        "No row of the input matches {rows:#saved label} any more. They are kept, and count again "
        "if their rows come back."
    )


class LabelsOverruled(Notice):
    rows: int
    says = "The input now has labels of its own in {rows:#row}, which replace those given here."


def usual_label_file(data: Path, options: DataOptions) -> Path:
    target = re.sub(r"\W+", "-", fold("-".join(options.target) or USUAL_TARGET))[:60]
    data = data.resolve() if data.name in ("", "..") else data
    return data.with_name(f"{data.name}.{target}.labels.sqlite")


@contextmanager
def open_job(data: Path, path: Path, options: DataOptions) -> Iterator[tuple[Labelled, Job]]:
    """No file of labels is made unless the input can be used."""
    if data == STANDARD:
        raise InputError("Labels are kept beside their input, so it must be a file.")
    if path.exists() and any(p and p.exists() and path.samefile(p) for p in [data, *options.files]):
        raise InputError(f"{path} is an input. Give ", Option("labels"), " a file of its own.")
    with ExitStack() as stack:
        file = stack.enter_context(closing(LabelFile(path))) if path.exists() else None
        labelled = read_unlabelled(data, _resumed(file, options) if file else options)
        if taken := list(filter(could_be_added, labelled.targets)):
            raise InputError(f"The export adds a column {quote(taken[0])}. Rename the target.")
        kind, saved = labelled.options.kind, dict(file.settings.get("classes", ())) if file else {}
        named = [*(saved | labelled.options.classes)]
        kind.check_order(named, kind.labels_in(labelled.y), quote(labelled.target))
        pool = Pool(labelled.data.features, labelled.options)
        if pool.is_blank.all():
            raise InputError(f"{pool.table.prefix}every row is empty, apart from the target.")
        job = _job(file or stack.enter_context(closing(LabelFile(path))), labelled, pool)
        try:
            yield labelled, job
        finally:
            with job.lock:
                stack.close()


def _resumed(file: LabelFile, options: DataOptions) -> DataOptions:
    if not any(one.entry.value is not None for one in file.stored):
        return options if options.task else replace(options, task=file.settings.get("task"))
    task, target = file.settings["task"], file.settings["target"]
    if options.task not in (None, task) or fold(target) != fold("|".join(options.target) or target):
        problem = f"{file.path} holds labels for {task} of {quote(target)}. To start anew, pass "
        raise InputError(problem, Option("labels", "FILE"), ".")
    return replace(options, task=task)


def _job(file: LabelFile, labelled: Labelled, pool: Pool) -> Job:
    cells, features, kind = labelled.data.cells, labelled.data.features, labelled.options.kind
    unseen = {*labelled.targets, *never_features(cells.frame)} - set(features.columns)
    shown = cells.drop(unseen)
    own = Table(shown.frame.with_columns(features.frame))  # An image is known by its content.
    drawn = picked_at_random(cells) if is_picked(cells.frame) else None
    given = {
        row: Entry(0, "label", value, AT_RANDOM if drawn is not None and drawn[row] else TO_LEARN)
        for row, value in zip(labelled.positions.tolist(), kind.to_json(labelled.y), strict=True)
    }
    if file.settings.get("task", kind.task) != kind.task:
        file.settings = {}
    ledger = Ledger(file, kind, own, features.columns, given)
    columns = list(filter(None, map(own.find, ledger.settings.get("columns", ()))))
    columns = columns or list(features.columns)
    seed = ledger.settings.get("seed", labelled.options.seed)
    ledger.set(target=labelled.target, task=kind.task, columns=columns, seed=seed)
    ledger.adopt(dict.fromkeys(labelled.options.form.columns, "") | labelled.options.classes)
    if ledger.unmatched:
        notify(LabelsUnmatched(len(ledger.unmatched)))
    if ledger.overruled:
        notify(LabelsOverruled(ledger.overruled))
    is_same = set(columns) == set(features.columns)
    return Job(pool, ledger, shown, pool.keys if is_same else row_keys(Table(own.frame[columns])))
