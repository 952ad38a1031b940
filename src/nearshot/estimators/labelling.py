"""A whole labelling job, driven from Python."""

import math
import threading
import weakref
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl

from nearshot.data.cells import format_cell
from nearshot.data.codebook import build_codebook
from nearshot.data.dates import parse_date_order
from nearshot.data.inputs import as_table
from nearshot.data.output_columns import CONFIDENCE, with_source
from nearshot.data.table import Table
from nearshot.encoders.presets import parse_encoder_names
from nearshot.errors import InputError
from nearshot.estimators.python_labels import PythonLabels, as_list, positions
from nearshot.evaluation.audit import check_fraction
from nearshot.features.ids import drop_id_columns
from nearshot.labelling.finished import Finished
from nearshot.labelling.job import Job
from nearshot.labelling.opening import start_job
from nearshot.labelling.progress import Progress
from nearshot.labelling.storage.input_rows import InputRows
from nearshot.labelling.storage.label_file import LabelFile
from nearshot.labelling.teaching.pool import Pool
from nearshot.labelling.teaching.row_answers import RowAnswers
from nearshot.labelling.teaching.suggestions import check_number
from nearshot.model.options import Options, kinds_from, seed_from
from nearshot.model.recipes.catalogue import find_recipe
from nearshot.notices import collected
from nearshot.progress import hide_progress
from nearshot.targets.catalogue import DEFAULT_TASK, find_target
from nearshot.targets.kind import TargetKind
from nearshot.wording import format_count

_OPEN: "weakref.WeakValueDictionary[Path, Labelling]" = weakref.WeakValueDictionary()
_OPENING = threading.Lock()


class Labelling:
    """Label a few rows, and get them all labelled at a promised accuracy.

    The job first offers the rows that teach its model most. It then freezes the model's answers,
    and checks them on random rows. `nearshot label` shows the same job as a page.

    Parameters
    ----------
    X : texts, a frame, an array, records, image paths or PIL images
        All the rows, in any form that `InContextClassifier.fit` takes, without their labels.
    classes : list of labels, or dict of a description for each, optional
        Any other label is then refused. Without it, each new label becomes a class.
    accuracy : float, optional
        The share of the finished file that must be right, with your labels counted as right and
        blank rows left out. The default is the one in the file of labels, or else 0.9.
    task : "classification", "multilabel", "ordinal" or "regression", optional
        The default is the one in the file of labels, or else "classification".
    tolerance : float, optional
        For regression, how far off a number may be and still be right. The default is about half
        the standard deviation of your labels.
    encoder : "auto", "fast", "none", a model's name or a folder, or a list of these
        Encodes text and images.
    keep, columns, dates, device
        As for `InContextClassifier`.
    random_state : int
        Varies the rows that are picked and drawn.
    path : str or path, optional
        A file of labels, in which each change is saved at once. With the same file, a later job or
        the page goes on where this one stopped. Without it, the labels are kept in memory.

    Examples
    --------
    >>> job = Labelling(texts, classes=["billing", "delivery"], accuracy=0.9)
    >>> while not job.done:
    ...     rows = job.next(10)
    ...     job.label(rows, [ask(texts[row]) for row in rows])
    >>> print(job.promise)
    >>> job.finished()
    """

    def __init__(
        self,
        X: Any,
        classes: Sequence[Any] | Mapping[Any, str] | None = None,
        accuracy: float | None = None,
        *,
        task: str | None = None,
        tolerance: float | None = None,
        encoder: str | Sequence[str] = "auto",
        keep: Sequence[str] | None = None,
        columns: Mapping[str, str] | None = None,
        dates: str | None = None,
        device: str = "cpu",
        random_state: Any = 0,
        path: str | PathLike[str] | None = None,
    ) -> None:
        if accuracy is not None:
            check_fraction(accuracy, "accuracy")
        table = replace(as_table(X), date_order=parse_date_order(dates))
        codebook, path = build_codebook(classes), None if path is None else Path(path)
        names = {format_cell(label): text for label, text in codebook.items()}
        options = Options(
            find_target(DEFAULT_TASK),
            find_recipe("auto"),
            parse_encoder_names(encoder),
            keep=(keep,) if isinstance(keep, str) else tuple(keep or ()),
            device=str(device),
            seed=seed_from(random_state),
            columns=kinds_from(columns),
            dates=dates,
            classes=names,
        )
        with _OPENING, ExitStack() as stack:
            earlier = path and _OPEN.get(path.resolve())
            if earlier:
                earlier.close()  # As when a notebook's cell is run again.
            file = stack.enter_context(closing(LabelFile(path))) if path and path.exists() else None
            kind = find_target(_task(file, task))
            _check_tolerance(tolerance, kind)
            pool = _pool(table, replace(options, kind=kind))
            file = file or stack.enter_context(closing(LabelFile(path)))
            rows, target = _input_rows(table, pool, path), file.settings.get("target", "")
            job = start_job(file, pool, rows, table, {}, target, names)
            self._labels = PythonLabels(job, codebook)
            if accuracy is not None:
                job.set_accuracy(float(accuracy))
            if tolerance is not None:
                job.set_tolerance(float(tolerance))
            self._close = weakref.finalize(self, stack.pop_all().close)
            if path:
                _OPEN[path.resolve()] = self
        self._open_job = job
        self._shown: RowAnswers | None = None
        """The answers that the caller last saw."""

    def next(self, n: int = 1) -> list[int]:
        """Return the positions in X of at most n rows to label next.

        The same rows may come again until they are labelled or skipped. The list is empty only if
        the job is `done`.
        """
        check_number(n)
        job = self._refreshed()
        with collected(), hide_progress():
            return job.offer_and_remember(n)

    def label(self, rows: Iterable[int], labels: Iterable[Any]) -> None:
        """Give these rows their labels, in place of any that they have.

        Any row may be labelled, offered or not. A label is a class, a number or, for "multilabel",
        a list of classes. If one of them is refused, none is saved.
        """
        job = self._job
        places, values = positions(rows, len(job.pool)), as_list(labels, "labels")
        if len(places) != len(values):
            raise InputError(
                f"Got {format_count(len(places), 'row')} but {format_count(len(values), 'label')}."
            )
        with job.lock:
            entered = dict(zip(places, self._labels.entered(values), strict=True))
            job.save_values("label", entered, self._shown)

    def skip(self, rows: Iterable[int]) -> None:
        """Pass over these rows. Until it is labelled, a skipped row counts as a mistake.

        A row that has a label keeps it.
        """
        job = self._job
        places = positions(rows, len(job.pool))
        job.save_values("skip", {row: None for row in places if job.store.entry(row).value is None})

    def clear(self, rows: Iterable[int]) -> None:
        """Take back the labels or skips of these rows."""
        self._job.save_values("clear", dict.fromkeys(positions(rows, len(self._job.pool))))

    def add_class(self, label: Any, description: str = "") -> None:
        """Allow one more class. A rating's level in words becomes the highest."""
        with self._job.lock:
            self._labels.add(label, description)

    @property
    def done(self) -> bool:
        """Whether the goal is proved, or only skipped rows are left. `promise` says which."""
        return self._job.is_finished

    @property
    def promise(self) -> str:
        """What is proved of the rows so far, after any warning about the model."""
        progress = self.progress
        sentences = [*progress.warnings, progress.promise]
        if progress.stage == "finished" and not progress.is_proved:
            sentences.append(progress.advice)
        return " ".join(sentences)

    @property
    def progress(self) -> Progress:
        """The `stage`, a forecast of the `labels_left`, an `estimate` of the accuracy, and more."""
        return self._refreshed().progress()

    @property
    def accuracy(self) -> float:
        """The share of the rows that must be right. Set it to change the goal."""
        return self._job.goal.required_share

    @accuracy.setter
    def accuracy(self, accuracy: float) -> None:
        check_fraction(accuracy, "accuracy")
        self._job.set_accuracy(float(accuracy))

    def labels_for(self, accuracy: float) -> int | None:
        """Forecast how many more labels this goal would take. It is None at the very start."""
        check_fraction(accuracy, "accuracy")
        return self._refreshed().labels_for(float(accuracy))

    def finished(self) -> pl.DataFrame:
        """Return each row's `label`, its `source` and the `confidence` of a predicted one.

        The rows are in X's order, and `source` is "given" or "predicted". A blank row has neither.
        For a number, `confidence` is the chance that it is within the tolerance, and `lower` and
        `upper` follow. Once a check has begun, these are the very answers that it judges.
        """
        job = self._refreshed(exactly=True)
        with job.lock:
            rows, tolerance = Finished.of(job), job.goal.tolerance
        self._shown = rows.answers
        sure = {CONFIDENCE: np.zeros(len(job.pool))}
        if rows.answers:
            sure = {CONFIDENCE: 1 - rows.answers.doubts(tolerance)} | rows.answers.uncertainty
        labels = rows.spread(self._labels.in_python(rows.values))
        columns = with_source(pl.DataFrame(sure).cast(pl.Float64), rows.is_given, rows.is_predicted)
        return columns.insert_column(0, labels)

    def close(self) -> None:
        """Let go of the file of labels, so that another program can open it."""
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def _job(self) -> Job:
        if not self._close.alive:
            raise InputError("This job was closed, or its file of labels was opened again.")
        return self._open_job

    def _refreshed(self, exactly: bool = False) -> Job:
        """Return the job, with its rows answered again if enough has changed since."""
        self._job.catch_up_if_stale(after_any_change=exactly)
        return self._job


def _pool(table: Table, options: Options) -> Pool:
    """Return the rows without their IDs, or refuse rows or classes that cannot be used."""
    for name in options.classes:
        options.kind.notation.check_class_name(name)
    options.kind.notation.check_class_count(len(options.classes), "classes")
    if table.form == "named":
        names, wanted = (
            list(table.columns),
            map(table.require_column, [*options.keep, *options.columns]),
        )
        table = table.drop(set(names) - set(drop_id_columns(table, names, set(wanted)) or names))
    pool = Pool(table, options)
    if pool.is_blank.all():
        raise InputError("Every row of X is empty.")
    return pool


def _task(file: LabelFile | None, task: str | None) -> str:
    saved = file.settings.get("task") if file else None
    if file and file.has_labels and task not in (None, saved):
        raise InputError(f"{file.path} holds labels for {saved}. To start anew, pass another path.")
    return str(task or saved or DEFAULT_TASK)


def _check_tolerance(tolerance: Any, kind: TargetKind) -> None:
    if tolerance is not None and not kind.supports("tolerance"):
        raise InputError("tolerance is for task='regression'.")
    if tolerance is not None and not (
        isinstance(tolerance, Real) and 0 <= float(tolerance) < math.inf
    ):
        raise InputError(f"tolerance must be a number from 0 up, not {tolerance!r}.")


def _input_rows(table: Table, pool: Pool, path: Path | None) -> InputRows:
    """Return what a file of labels knows the rows by. Where cells would add nothing, it is keys."""
    if path and table.matrix is None:
        return InputRows(table, pool.table, math.inf)
    keys = Table(pl.DataFrame({"key": [f"key {key:016x}" for key in pool.keys.tolist()]}))
    return InputRows(keys, keys, math.inf)
