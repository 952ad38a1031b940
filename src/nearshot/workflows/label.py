"""From an input and its file of labels to a labelling job."""

import math
import re
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path

from nearshot.data.cells import fold_case
from nearshot.data.output_columns import is_output_column
from nearshot.errors import InputError
from nearshot.files.catalogue import STANDARD_STREAM
from nearshot.labelling.job import Job
from nearshot.labelling.opening import start_job
from nearshot.labelling.picks import AT_RANDOM, TO_LEARN
from nearshot.labelling.storage.input_rows import InputRows
from nearshot.labelling.storage.label_file import Entry, LabelFile
from nearshot.labelling.storage.renames import respellings, saved_renames
from nearshot.labelling.teaching.pool import Pool
from nearshot.notices import notify
from nearshot.wording import Option, quote
from nearshot.workflows.added_columns import is_picked, never_features
from nearshot.workflows.datasets import USUAL_TARGET, Labelled, read_unlabelled
from nearshot.workflows.earlier_predictions import picked_at_random
from nearshot.workflows.nearby_labels import report_nearby_labels
from nearshot.workflows.options import DataOptions


def usual_label_file(data: Path, options: DataOptions) -> Path:
    data = _named(data)
    return data.with_name(data.name + _ending(options))


def is_kind_open(labelled: Labelled, options: DataOptions) -> bool:
    """Tell whether the command left the kind of target to be chosen in the page."""
    is_implied = options.label_separator is not None or labelled.options.recipe.pretrained
    return not (options.task or is_implied or labelled.targets[1:])


def _named(data: Path) -> Path:
    return data.resolve() if data.name in ("", "..") else data


def _ending(options: DataOptions) -> str:
    target = re.sub(r"\W+", "-", fold_case("-".join(options.target) or USUAL_TARGET))[:60]
    return f".{target}.labels.sqlite"


@contextmanager
def open_job(data: Path, path: Path, options: DataOptions) -> Iterator[tuple[Labelled, Job]]:
    """No file of labels is made unless the input can be used."""
    if data == STANDARD_STREAM:
        raise InputError("Labels are kept beside their input, so it must be a file.")
    if path.exists() and any(p and p.exists() and path.samefile(p) for p in [data, *options.files]):
        raise InputError(f"{path} is an input. Give ", Option("labels"), " a file of its own.")
    with ExitStack() as stack:
        file = stack.enter_context(closing(LabelFile(path))) if path.exists() else None
        labelled = read_unlabelled(data, _resumed(file, options) if file else options)
        if taken := list(filter(is_output_column, labelled.targets)):
            raise InputError(f"The export adds a column {quote(taken[0])}. Rename the target.")
        if file:
            _check_target(file, labelled)
        _check_classes(file, labelled)
        _check_values(labelled)
        pool = Pool(labelled.data.features, labelled.options)
        if pool.is_blank.all():
            raise InputError(
                f"{pool.table.message_prefix}every row is empty, apart from the target."
            )
        file = file or stack.enter_context(closing(LabelFile(path)))
        file.database.keep_private()
        # A folder's own time does not show when a photo moved between its subfolders.
        job = _job(file, labelled, pool, data.stat().st_mtime if data.is_file() else math.inf)
        if path == usual_label_file(data, options):
            report_nearby_labels(_named(data), _ending(options), job.store)
        try:
            yield labelled, job
        finally:
            with job.lock:
                stack.close()
            for notice in file.database.notices:
                notify(notice)


def _resumed(file: LabelFile, options: DataOptions) -> DataOptions:
    task = file.settings.get("task")
    if file.has_labels and options.task not in (None, task):
        raise _holds_other_labels(file)
    return options if options.task else replace(options, task=task)


def _check_target(file: LabelFile, labelled: Labelled) -> None:
    # Version 1 called the target of images "label", whatever name it was given.
    # A job in Python has no name for it.
    own = ["", labelled.target, *[USUAL_TARGET] * (labelled.data.features.form == "images")]
    if file.has_labels and fold_case(file.settings["target"]) not in map(fold_case, own):
        raise _holds_other_labels(file)


def _holds_other_labels(file: LabelFile) -> InputError:
    task, target = file.settings["task"], file.settings["target"]
    problem = f"{file.path} holds labels for {task} of {quote(target)}. To start anew, pass "
    return InputError(problem, Option("labels", "FILE"), ".")


def _check_classes(file: LabelFile | None, labelled: Labelled) -> None:
    """Refuse new classes that are too many, or new levels whose order cannot be told."""
    kind, name = labelled.options.kind, quote(labelled.target)
    settings = file.settings if file and file.settings.get("task") == kind.task else {}
    saved = [*dict(settings.get("classes", ()))]
    known = {*saved, *(saved_renames(file, kind) if file and settings else ())}
    adopted = {*saved, *settings.get("codebook", ())}
    named = [*saved, *(label for label in labelled.options.classes if label not in adopted)]
    labels = kind.notation.labels_in(labelled.y)
    new = labels - known - set(respellings(labels, known))
    if new or named != saved:
        kind.notation.check_class_count(len({*named, *new}), name)
    kind.notation.sort_classes_or_refuse(named, new, name)


def _check_values(labelled: Labelled) -> None:
    """Refuse a label of the input's that no model could learn, such as one outside the link."""
    kind = labelled.options.kind
    for value in kind.notation.to_json(labelled.y):
        kind.coder.check_domain(value, labelled.options.coding, quote(labelled.target))


def _job(file: LabelFile, labelled: Labelled, pool: Pool, modified: float) -> Job:
    cells, features, kind = labelled.data.cells, labelled.data.features, labelled.options.kind
    unseen = {*labelled.targets, *never_features(cells.frame)} - set(features.columns)
    shown = cells.drop(unseen)
    drawn = picked_at_random(cells) if is_picked(cells.frame) else None
    given = {
        row: Entry(0, "label", value, AT_RANDOM if drawn is not None and drawn[row] else TO_LEARN)
        for row, value in zip(
            labelled.positions.tolist(), kind.notation.to_json(labelled.y), strict=True
        )
    }
    codebook = dict.fromkeys(labelled.options.form.columns, "") | labelled.options.classes
    rows = InputRows(shown, features, modified)
    return start_job(file, pool, rows, shown, given, labelled.target, codebook)
