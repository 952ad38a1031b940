"""`nearshot label`: from an input and its file of labels to a labelling job."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from nearshot.data.cells import fold_case, format_cells
from nearshot.data.guess_matching import fold_guess
from nearshot.data.output_columns import is_output_column
from nearshot.errors import InputError
from nearshot.files.catalogue import STANDARD_STREAM
from nearshot.labelling.job import Job
from nearshot.labelling.opening import start_job
from nearshot.labelling.picks import AT_RANDOM, TO_LEARN
from nearshot.labelling.storage.class_renames import find_respellings, read_saved_renames
from nearshot.labelling.storage.input_rows import InputRows
from nearshot.labelling.storage.label_file import Entry, LabelFile
from nearshot.labelling.teaching.pool import Pool
from nearshot.notices import notify
from nearshot.wording import Option, quote
from nearshot.workflows.added_columns import list_answer_columns
from nearshot.workflows.datasets import LabelledDataset
from nearshot.workflows.nearby_labels import report_nearby_labels
from nearshot.workflows.options import DataOptions
from nearshot.workflows.random_rows import mask_drawn_rows
from nearshot.workflows.reading import read_rows_to_label
from nearshot.workflows.row_files import EXCERPT
from nearshot.workflows.target_columns import DEFAULT_TARGET
from nearshot.workflows.unlabelled import check_no_placeholder, select_matches

_MAX_GUESSED_CLASSES = 200
_MAX_TARGET_LENGTH = 60
"""How many characters of the target's name go into the name of a file of labels."""


@contextmanager
def open_job(
    input_path: Path, label_path: Path, options: DataOptions, *, is_search: bool = False
) -> Iterator[tuple[LabelledDataset, Job]]:
    """Start or resume a labelling job, and yield the input's rows and the job for a `with` block.

    The rows come as a `LabelledDataset`. The labels are kept in the file `label_path`, which is
    closed when the block ends. A new one is not created until the input has been read and its
    target checked. With `is_search`, the job takes no classes from its guesses.
    """
    _check_paths(input_path, label_path, options)
    with ExitStack() as stack:
        label_file = None
        reading_options = options
        stored_columns: set[str] = set()
        if label_path.exists():
            label_file = stack.enter_context(closing(LabelFile(label_path)))
            reading_options = _with_saved_task(options, label_file)
            stored_columns.update(*(stored.record.cells for stored in label_file.stored_rows))
        labelled = read_rows_to_label(input_path, reading_options, sorted(stored_columns))
        _check_target(labelled, label_file)
        _check_classes(labelled, label_file)
        _check_label_domain(labelled)
        if not (len(labelled.unlabelled_rows) or (label_file and label_file.has_labels)):
            check_no_placeholder(labelled)
        pool = Pool(labelled.data.features, labelled.model_options)
        if pool.is_blank.all():
            raise InputError(
                f"{pool.table.message_prefix}every row is empty, apart from the target."
            )

        if label_file is None:
            label_file = stack.enter_context(closing(LabelFile(label_path)))
        label_file.database.keep_private()
        # A folder's own time does not show when a file moved between its subfolders.
        modified_time = input_path.stat().st_mtime if input_path.is_file() else math.inf
        job = _build_job(label_file, labelled, pool, modified_time)
        _remove_placeholder_classes(job, options.unlabelled)
        if not is_search:
            _adopt_guessed_classes(job)
        if label_path == default_label_path(input_path, options):
            suffix = _label_file_suffix(options)
            report_nearby_labels(_resolve_nameless(input_path), suffix, job.store)
        try:
            yield labelled, job
        finally:
            with job.lock:
                stack.close()
            for notice in label_file.database.notices:
                notify(notice)


def default_label_path(input_path: Path, options: DataOptions) -> Path:
    """Return the default path for an input's labels, such as inbox.csv.topic.labels.sqlite."""
    input_path = _resolve_nameless(input_path)
    return input_path.with_name(input_path.name + _label_file_suffix(options))


def can_choose_kind(labelled: LabelledDataset, options: DataOptions) -> bool:
    """Return whether the labelling web page may let the user choose the kind of target.

    The kind, such as classes or numbers, is already fixed if the user gave a task, a label
    separator, guesses, a pretrained learner or several target columns.
    """
    is_implied = (
        options.label_separator is not None
        or options.guesses
        or labelled.model_options.recipe.pretrained
        or len(labelled.target_columns) > 1
    )
    return not (options.task or is_implied)


def _resolve_nameless(path: Path) -> Path:
    """Return a path such as "." or ".." in full, so that it has a name, and any other as it is."""
    return path.resolve() if path.name in ("", "..") else path


def _label_file_suffix(options: DataOptions) -> str:
    """Return what follows the input's name in its default file of labels: .TARGET.labels.sqlite.

    TARGET is the target's name, or "label", in lower case with hyphens for spaces and punctuation.
    """
    target_name = "-".join(options.target) or DEFAULT_TARGET
    slug = re.sub(r"\W+", "-", fold_case(target_name))[:_MAX_TARGET_LENGTH]
    return f".{slug}.labels.sqlite"


def _check_paths(input_path: Path, label_path: Path, options: DataOptions) -> None:
    """Raise an `InputError` if the input is standard input, or `label_path` is an input file.

    Saving labels there would overwrite the data, the file of classes or the pretrained learner.
    """
    if input_path == STANDARD_STREAM:
        raise InputError("Labels are kept beside their input, so it must be a file.")
    if not label_path.exists():
        return
    for path in [input_path, *options.input_files]:
        if path and path.exists() and label_path.samefile(path):
            problem = f"{label_path} is an input. Give "
            raise InputError(problem, Option("labels"), " a file of its own.")


def _with_saved_task(options: DataOptions, label_file: LabelFile) -> DataOptions:
    """Return the options with the task that the file of labels records, unless the user gave one.

    Raise an `InputError` if the user's task differs from that of labels in the file.
    """
    saved_task = label_file.settings.get("task")
    task = options.task or ("multilabel" if options.label_separator is not None else None)
    if label_file.has_labels and task not in (None, saved_task):
        raise _other_labels_error(label_file)
    return options if task else replace(options, task=saved_task)


def _check_target(labelled: LabelledDataset, label_file: LabelFile | None) -> None:
    """Raise an `InputError` if the target cannot be labelled with this file of labels.

    It must not have the name of a column that predictions add, such as "confidence", and any saved
    labels must be for it.
    """
    for name in labelled.target_columns:
        if is_output_column(name):
            raise InputError(f"The export adds a column {quote(name)}. Rename the target.")
    if not (label_file and label_file.has_labels):
        return
    accepted_names = [labelled.target_name, ""]  # A job in Python has no name for its target.
    if labelled.data.features.form == "images":
        # Files of version 1 call the target of images "label", whatever name it was given.
        accepted_names.append(DEFAULT_TARGET)
    if fold_case(label_file.settings["target"]) not in map(fold_case, accepted_names):
        raise _other_labels_error(label_file)


def _other_labels_error(label_file: LabelFile) -> InputError:
    """Return the error which says that a file holds labels for another task or target."""
    task = label_file.settings["task"]
    target = label_file.settings["target"]
    problem = f"{label_file.path} holds labels for {task} of {quote(target)}. To start anew, pass "
    return InputError(problem, Option("labels", "FILE"), ".")


def _check_classes(labelled: LabelledDataset, label_file: LabelFile | None) -> None:
    """Raise an `InputError` if new classes are too many, or an ordinal target's cannot be ordered.

    A class is new if it is among the input's labels or the classes that the user named, and
    `label_file`, which holds the labels of earlier sessions, does not have it.
    """
    kind = labelled.model_options.kind
    settings = {}
    former_names: set[str] = set()
    if label_file and label_file.settings.get("task") == kind.task:
        settings = label_file.settings
        former_names = set(read_saved_renames(label_file, kind))
    saved_classes = list(dict(settings.get("classes", ())))

    # A class that an earlier codebook brought is not added again, even if it has been removed.
    already_adopted = {*saved_classes, *settings.get("codebook", ())}
    new_in_codebook = [
        label for label in labelled.model_options.classes if label not in already_adopted
    ]
    named_classes = [*saved_classes, *new_in_codebook]

    known_names = {*saved_classes, *former_names}
    input_labels = kind.notation.labels_in(labelled.y)
    new_in_input = input_labels - known_names - set(find_respellings(input_labels, known_names))

    target_name = quote(labelled.target_name)
    if new_in_input or new_in_codebook:
        kind.notation.check_class_count(len({*named_classes, *new_in_input}), target_name)
    kind.notation.sort_classes_or_refuse(named_classes, new_in_input, target_name)


def _check_label_domain(labelled: LabelledDataset) -> None:
    """Raise an `InputError` if the input has a label that no model could learn.

    For instance, a negative number cannot be learned if the user asked for a logarithmic scale.
    """
    kind = labelled.model_options.kind
    for value in kind.notation.to_json(labelled.y):
        kind.coder.check_domain(
            value, labelled.model_options.coding_options, quote(labelled.target_name)
        )


def _build_job(
    label_file: LabelFile, labelled: LabelledDataset, pool: Pool, modified_time: float
) -> Job:
    """Return the labelling job that joins an input's rows and own labels with the saved labels.

    `label_file` holds the labels of earlier sessions, and `pool` the features of the rows that may
    be labelled. `modified_time` is when the input was last written, in seconds since 1970.
    """
    cells = labelled.data.cells
    features = labelled.data.features
    hidden_columns = {*labelled.target_columns, *list_answer_columns(cells)}
    visible_cells = cells.drop(hidden_columns - set(features.columns))
    if labelled.data.files and features.form != "images":
        # The page shows a file's whole text, which the cells do not hold.
        frame = visible_cells.frame.drop(EXCERPT, strict=False).with_columns(features.frame)
        visible_cells = replace(visible_cells, cells=frame)
    entries = _build_input_entries(labelled)
    codebook = (
        dict.fromkeys(labelled.model_options.form.columns, "") | labelled.model_options.classes
    )
    rows = InputRows(visible_cells, features, modified_time)
    return start_job(label_file, pool, rows, visible_cells, entries, labelled.target_name, codebook)


def _remove_placeholder_classes(job: Job, unlabelled: Collection[str]) -> None:
    """Remove any unused class that an earlier run made of a value which now means no label."""
    for name in select_matches(list(job.store.classes), unlabelled):
        if not job.store.class_counts()[name]:
            job.class_editor.remove(name, into=None)


def _adopt_guessed_classes(job: Job) -> None:
    """Give a job that has never had a class those that its guesses name, the commonest first.

    An answer must occur twice, and is spelled as it most often is. Free text gives no classes.
    """
    guesses = job.pool.table.guesses
    store = job.store
    if (
        guesses is None
        or store.classes
        or store.file.last_stamp()
        or not store.kind.supports("guessed_classes")
    ):
        return
    spellings = defaultdict[str, Counter[str]](Counter)
    for guess in filter(str.strip, format_cells(guesses)):
        spellings[fold_guess(guess)][guess] += 1
    by_count = sorted(spellings.values(), key=lambda counts: (-counts.total(), min(counts)))
    repeated = [counts for counts in by_count if counts.total() > 1]
    if len(repeated) <= _MAX_GUESSED_CLASSES and 2 * len(repeated) > len(by_count):
        for counts in repeated:
            with suppress(InputError):  # An answer may be too long for a name.
                job.class_editor.add(max(sorted(counts), key=counts.__getitem__))


def _build_input_entries(labelled: LabelledDataset) -> dict[int, Entry]:
    """Return the labels that the input file has already, as entries of the label store by row.

    The keys are the positions of the labelled rows. Each entry also records whether the file marks
    its row as drawn at random.
    """
    is_drawn = mask_drawn_rows(labelled.data.cells)
    values = labelled.model_options.kind.notation.to_json(labelled.y)
    return {
        row: Entry(
            stamp=0, action="label", value=value, picked=AT_RANDOM if is_drawn[row] else TO_LEARN
        )
        for row, value in zip(labelled.example_rows.tolist(), values, strict=True)
    }
