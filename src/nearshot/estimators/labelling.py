"""A whole labelling job, driven from Python. The work is `Job`'s; this checks and converts."""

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
from nearshot.data.file_names import check_image_names
from nearshot.data.inputs import as_table_with_guesses
from nearshot.data.output_columns import CONFIDENCE, with_source
from nearshot.data.table import Table
from nearshot.encoders.presets import parse_encoder_names
from nearshot.errors import InputError
from nearshot.estimators.python_labels import PythonLabels, as_list, parse_positions
from nearshot.evaluation.audit import check_fraction
from nearshot.evaluation.guess_report import GuessReport
from nearshot.features.ids import drop_id_columns
from nearshot.labelling.finished import FinishedRows
from nearshot.labelling.guess_accuracy import report_guesses
from nearshot.labelling.job import Job
from nearshot.labelling.opening import start_job
from nearshot.labelling.progress import Progress
from nearshot.labelling.samples import estimate_class_shares
from nearshot.labelling.searches import check_goal_options, choose_goal
from nearshot.labelling.storage.input_rows import InputRows
from nearshot.labelling.storage.label_file import LabelFile
from nearshot.labelling.teaching.pool import Pool
from nearshot.labelling.teaching.row_answers import RowAnswers
from nearshot.labelling.teaching.suggestions import check_batch_size
from nearshot.model.options import Options, parse_column_kinds, resolve_seed
from nearshot.model.recipes.catalogue import find_recipe
from nearshot.notices import collect_notices
from nearshot.progress import hide_progress
from nearshot.targets.catalogue import DEFAULT_TASK, find_target
from nearshot.targets.kind import TargetKind
from nearshot.wording import format_count

_OPEN_JOBS: "weakref.WeakValueDictionary[Path, Labelling]" = weakref.WeakValueDictionary()
"""This process's jobs, by the full path of their file of labels."""
_OPEN_JOBS_LOCK = threading.Lock()


class Labelling:
    """Label a few rows, and get them all labelled at a promised accuracy.

    The job first offers the rows that teach its model most. It then locks in the model's
    predictions, and measures their accuracy on your labels for random rows. `nearshot label` shows
    the same job as a page. With `find`, the job instead offers the likeliest rows of one class,
    until it has shown that few can be left.

    Parameters
    ----------
    X : texts, a frame, an array, records, image paths or PIL images
        All the rows, in any form that `InContextClassifier.fit` takes, without their labels.
        Every method refers to a row by its position in X, from 0.
    classes : list of labels, or dict of a description for each, optional
        The possible labels. Any other is then refused, until you call `add_class`. Without it,
        each new label becomes a class.
    accuracy : float, optional
        The share of the finished file that must be right, with your labels counted as right and
        blank rows left out. The default is the one in the file of labels, or else 0.9.
    find : label, optional
        A class whose rows are to be found, with as few rows read as possible. Its name, and any
        description in `classes`, guide the first offers. It cannot go with `accuracy`.
    recall : float, optional
        The share of that class's rows that must be found. The default is the one in the file of
        labels, or else 0.95.
    guesses : list or array, or the name of a column of X, optional
        Another model's or a rule's answer for each row, or None where it has none. They are hints,
        and never labels. `guess_report` says how good they are.
    task : {"classification", "multilabel", "ordinal", "regression"}, optional
        What a label is: one class, a list of classes, the level of a rating, or a number. The
        default is the one in the file of labels, or else "classification".
    tolerance : float, optional
        For regression, how far off a number may be and still be right. The default is about half
        the standard deviation of your labels.
    encoder : "auto", "fast", "none", a model's name or a folder, or a list of these, default="auto"
        What turns text and images into vectors.
    keep : list of column names, optional
        Columns to use even though they look like IDs, or seem unrelated beside a text.
    columns : dict, optional
        The kind of any column that should not be inferred, by its name: "number", "date", "time",
        "category", "choices" or "text".
    dates : {"day-first", "month-first", "year-first"}, optional
        How to read dates such as 01/02/03.
    device : str, default="cpu"
        The PyTorch device to compute on.
    random_state : int, default=0
        Varies the rows that are picked and drawn.
    path : str or path, optional
        A file of labels, in which each change is saved at once. With the same file, a later job or
        the page goes on where this one stopped. The file is locked until the job is closed, or
        until this program opens another job on it. Without it, the labels are kept in memory.

    Attributes
    ----------
    done : bool
        Whether the job has no more rows to offer.
    promise : str
        What is proved about the rows so far.
    progress : Progress
        The stage, a forecast of the labels that are left, and estimates of the accuracy.
    accuracy : float
        The goal. Assign to it to change the goal.
    recall : float
        The same, for a job that is to find one class.

    See Also
    --------
    InContextClassifier : Predict new rows from labels that you already have.

    Examples
    --------
    Here `ask` stands for whatever gets the label of one text from a person.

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
        find: Any = None,
        recall: float | None = None,
        guesses: Any = None,
    ) -> None:
        check_goal_options(accuracy, find, recall)
        table = replace(as_table_with_guesses(X, guesses), date_order=parse_date_order(dates))
        codebook = build_codebook(classes)
        path = None if path is None else Path(path)
        options = Options(
            find_target(DEFAULT_TASK),  # The true task may be known only from the file of labels.
            find_recipe("auto"),
            parse_encoder_names(encoder),
            keep=(keep,) if isinstance(keep, str) else tuple(keep or ()),
            device=str(device),
            seed=resolve_seed(random_state),
            columns=parse_column_kinds(columns),
            dates=dates,
            classes={format_cell(label): description for label, description in codebook.items()},
            guesses=None if table.guesses is None else table.guesses.name,
        )
        with _OPEN_JOBS_LOCK, ExitStack() as stack:
            earlier = _OPEN_JOBS.get(path.resolve()) if path else None
            if earlier:
                earlier.close()  # As when a notebook's cell is run again.
            job = _open_job(stack, table, options, path, task, tolerance)
            self._python_labels = PythonLabels(job, codebook)
            sought = None if find is None else self._python_labels.name_sought_class(find)
            choose_goal(job, accuracy, sought, recall)
            if tolerance is not None:
                job.set_tolerance(float(tolerance))
            # From here on, the file is closed with this object, and not at the end of the block.
            self._finalizer = weakref.finalize(self, stack.pop_all().close)
            if path:
                _OPEN_JOBS[path.resolve()] = self
        self._unchecked_job = job
        self._seen_answers: RowAnswers | None = None
        """The predictions that `finished` last returned, which later labels confirm or correct."""

    def next(self, n: int = 1) -> list[int]:
        """Return the rows to label next.

        The same rows may come again until they are labelled or skipped.

        Parameters
        ----------
        n : int, default=1
            The most rows to return. Fewer are returned if fewer are needed for now.

        Returns
        -------
        list of int
            Positions in X, the most useful first. The list is empty only if the job is `done`.
        """
        check_batch_size(n)
        job = self._job
        job.catch_up_if_stale()
        with collect_notices(), hide_progress():  # These speak of a fit that the caller never sees.
            return job.offer_and_remember(n)

    def label(self, rows: Iterable[int], labels: Iterable[Any]) -> None:
        """Give some rows their labels, in place of any that they have.

        Parameters
        ----------
        rows : list or array of int
            Positions in X. Any row may be labelled, whether or not `next` offered it.
        labels : list or array
            A label for each row: a class, a number or, for "multilabel", a list of classes.

        Raises
        ------
        NearshotError
            If a row or a label cannot be used. None of the labels is then saved.
        """
        job = self._job
        positions = parse_positions(rows, len(job.pool))
        labels = as_list(labels, "labels")
        if len(positions) != len(labels):
            n_rows = format_count(len(positions), "row")
            raise InputError(f"Got {n_rows} but {format_count(len(labels), 'label')}.")
        with job.lock:
            entries = self._python_labels.to_entries(labels)
            job.save_values("label", dict(zip(positions, entries, strict=True)), self._seen_answers)
            self._python_labels.drop_unused_stand_in()

    def skip(self, rows: Iterable[int]) -> None:
        """Pass over rows that you cannot label.

        Until it is labelled, a skipped row counts as a mistake. Skipping many rows can therefore
        put the required accuracy out of reach.

        Parameters
        ----------
        rows : list or array of int
            Positions in X. A row that has a label keeps it.
        """
        job = self._job
        positions = parse_positions(rows, len(job.pool))
        unlabelled = [row for row in positions if job.store.entry(row).value is None]
        job.save_values("skip", dict.fromkeys(unlabelled))

    def clear(self, rows: Iterable[int]) -> None:
        """Take back the labels or skips of some rows.

        Parameters
        ----------
        rows : list or array of int
            Positions in X.
        """
        job = self._job
        job.save_values("clear", dict.fromkeys(parse_positions(rows, len(job.pool))))

    def add_class(self, label: Any, description: str = "") -> None:
        """Allow one more class.

        Parameters
        ----------
        label : str, int, float or bool
            The new class. For the task "ordinal", a class in words becomes the highest, and a
            number takes its place in numerical order.
        description : str, optional
            What the class means. For text and images, the model reads it as a hint.
        """
        with self._job.lock:
            self._python_labels.add_class(label, description)

    @property
    def done(self) -> bool:
        """Tell whether the job has no more rows to offer.

        Returns
        -------
        bool
            True if the required accuracy is statistically established, or if only skipped rows are
            left to label. The text of `promise` says which.
        """
        return self._job.is_finished

    @property
    def promise(self) -> str:
        """Say in words what accuracy is statistically guaranteed so far for the rows' labels.

        Returns
        -------
        str
            Any warnings about the model, and then a lower confidence bound on the share of the rows
            whose label, given or predicted, is right. If the job ended short of the required
            accuracy, advice on how to reach it follows. With `find`, the bound is on the recall.
        """
        progress = self.progress
        sentences = [*progress.warnings, progress.promise]
        if progress.stage == "finished" and not progress.is_proved:
            sentences.append(progress.advice)
        return " ".join(sentences)

    @property
    def progress(self) -> Progress:
        """Return how far the labelling has got towards the required accuracy.

        Returns
        -------
        Progress
            The `stage`, a forecast of the `labels_left`, an `estimate` of the accuracy, whether the
            required accuracy is statistically established (`is_proved`), and more.
        """
        job = self._job
        job.catch_up_if_stale()
        return job.progress()

    @property
    def accuracy(self) -> float:
        """Return the required accuracy. Assign a share from 0 to 1 to change it, at any stage.

        Returns
        -------
        float
            The share of the rows that must be right, with your labels counted as right.
        """
        self._check_aims_at("accuracy")
        return self._job.goal.required_share

    @accuracy.setter
    def accuracy(self, accuracy: float) -> None:
        """Change the share of the rows whose label, given or predicted, must be right.

        The labels so far, and what they have shown about the model's accuracy, still count.
        """
        check_fraction(accuracy, "accuracy")
        self._check_aims_at("accuracy")
        self._job.set_accuracy(float(accuracy))

    @property
    def recall(self) -> float:
        """Return the required recall of a job with `find`. Assign a share to change it.

        Returns
        -------
        float
            The share of the sought class's rows that must be found.
        """
        self._check_aims_at("recall")
        return self._job.goal.required_share

    @recall.setter
    def recall(self, recall: float) -> None:
        """Change the share of the sought class's rows that must be found."""
        check_fraction(recall, "recall")
        self._check_aims_at("recall")
        self._job.set_required_share(float(recall))

    def _check_aims_at(self, measure: str) -> None:
        """Raise `AttributeError` unless the goal is of this `measure`, "accuracy" or "recall"."""
        own_measure = "accuracy" if self._job.goal.sought is None else "recall"
        if measure != own_measure:
            raise AttributeError(f"This job aims at {own_measure}, and has no {measure}.")

    def guess_report(self) -> GuessReport:
        """Say how accurate the `guesses` are, and which classes they confuse.

        Returns
        -------
        GuessReport
            A `summary` in words, the `accuracy` of all the guesses, its 90% `interval` once the job
            has checked random rows, and the commonest `confusions`.
        """
        job = self._job
        job.catch_up_if_stale()
        with job.lock:
            report = report_guesses(job)
        if report is None:
            raise InputError("This job has no guesses. Pass them as guesses=.")
        return report

    def shares(self) -> pl.DataFrame:
        """Estimate each class's share of the rows that are not blank.

        Returns
        -------
        polars.DataFrame
            A row for each class, with its `label`, its `share`, and the `lower` and `upper` ends of
            a 90% interval. Those are null until the job's random rows have corrected the shares.
            There are no rows until some row has a label.
        """
        job = self._job
        job.catch_up_if_stale()
        with job.lock:
            shares = estimate_class_shares(job)
        rows = [(share.estimate, *(share.interval or (None, None))) for share in shares.values()]
        frame = pl.DataFrame(
            rows, dict.fromkeys(["share", "lower", "upper"], pl.Float64), orient="row"
        )
        return frame.insert_column(0, self._python_labels.to_class_column(list(shares)))

    def labels_for(self, accuracy: float) -> int | None:
        """Forecast how many more labels it would take to guarantee `accuracy`, changing nothing.

        Parameters
        ----------
        accuracy : float
            The share of the rows that would have to be right, between 0 and 1. With `find`, it is
            a recall, and the result supposes that no further row is a find.

        Returns
        -------
        int or None
            The number of further labels, which is 0 if that accuracy is guaranteed already. It is
            None at the very start, when there is too little to go by.
        """
        check_fraction(accuracy, "accuracy")
        job = self._job
        job.catch_up_if_stale()
        return job.labels_for(float(accuracy))

    def finished(self) -> pl.DataFrame:
        """Return every row's label: yours where you gave one, and the model's prediction elsewhere.

        It may be called at any stage, and `promise` says what accuracy is guaranteed. Once the job
        has begun to test the model on random rows, the predictions are the very ones under test.

        Returns
        -------
        polars.DataFrame
            One row for each row of X, in the same order, with these columns:

            - `label`, in the type in which you gave the labels.
            - `source`, which is "given" or "predicted".
            - `confidence`, the probability that a predicted label is right. For a number, that
              means within the tolerance. It is null for a label that you gave.
            - `lower` and `upper`, for numbers only: the ends of a prediction interval.
            - `search_rank` and `was_read`, with `find` only. The finds rank first, from 1, and
              then the rows that were never read, the likeliest first.

            An unlabelled row is null throughout if it is blank, or if there is no model yet.
        """
        job = self._job
        job.catch_up_if_stale(after_any_change=True)
        with job.lock:
            finished = FinishedRows.from_job(job)
            tolerance = job.goal.tolerance
        answers = self._seen_answers = finished.answers

        uncertainty = {CONFIDENCE: np.zeros(len(job.pool))}
        if answers:  # Classes have a confidence of their own, which replaces the one given here.
            uncertainty = {
                CONFIDENCE: 1 - answers.error_probabilities(tolerance)
            } | answers.uncertainty
        labels = finished.spread_over_rows(self._python_labels.to_column(finished.values))
        frame = pl.DataFrame(uncertainty).cast(pl.Float64)
        frame = with_source(frame, finished.is_given, finished.is_predicted).insert_column(
            0, labels
        )
        return frame if finished.order is None else frame.hstack(finished.build_search_columns())

    def close(self) -> None:
        """Release the file of labels, so that another program can open it.

        Every change has been saved already. The job cannot be used afterwards.
        """
        self._finalizer()

    def __enter__(self) -> Self:
        """Return this job, to be closed at the end of the `with` block."""
        return self

    def __exit__(self, *_: object) -> None:
        """Close the job, which releases its file of labels."""
        self.close()

    @property
    def _job(self) -> Job:
        """Return the `Job` that does the work, or raise `InputError` if it has been closed."""
        if not self._finalizer.alive:
            raise InputError("This job was closed, or its file of labels was opened again.")
        return self._unchecked_job


def _open_job(
    stack: ExitStack,
    table: Table,
    options: Options,
    path: Path | None,
    task: str | None,
    tolerance: object,
) -> Job:
    """Start a labelling job on a table's rows, which saves its labels in the file at `path`.

    With no path, they are kept in memory. `stack` will close the file. The kind of target in
    `options` is ignored: it is `task`, such as "regression", or else the file's, or else
    classification. `tolerance`, how far off a number may be and count as right, is only validated.
    No new file is made unless the rows and settings can be used.
    """
    file = None
    if path and path.exists():
        file = stack.enter_context(closing(LabelFile(path)))
    kind = find_target(_choose_task(file, task))
    _check_tolerance(tolerance, kind)
    pool = _build_pool(table, replace(options, kind=kind))
    if file is None:
        file = stack.enter_context(closing(LabelFile(path)))
    rows = _build_input_rows(table, pool, is_saved=path is not None)
    target = file.settings.get("target", "")
    return start_job(
        file, pool, rows, table, input_entries={}, target=target, codebook=options.classes
    )


def _choose_task(file: LabelFile | None, task: str | None) -> str:
    """Return the caller's `task`, or else the one saved in `file`, or else "classification".

    Raise an `InputError` if the file already holds labels for a task other than the caller's.
    """
    saved = file.settings.get("task") if file else None
    if file and file.has_labels and task not in (None, saved):
        raise InputError(f"{file.path} holds labels for {saved}. To start anew, pass another path.")
    return str(task or saved or DEFAULT_TASK)


def _check_tolerance(tolerance: object, kind: TargetKind) -> None:
    """Raise `InputError` unless `tolerance` is None, or is a number from 0 up for a regression.

    It is how far off a predicted number may be and count as right. `kind` is the kind of target.
    """
    if tolerance is None:
        return
    if not kind.supports("tolerance"):
        raise InputError("tolerance is for task='regression'.")
    if not (isinstance(tolerance, Real) and 0 <= float(tolerance) < math.inf):
        raise InputError(f"tolerance must be a number from 0 up, not {tolerance!r}.")


def _build_pool(table: Table, options: Options) -> Pool:
    """Return the pool of rows to label: `table` without its ID columns, with the model's `options`.

    Columns that `options` names are kept, and so are all if all look like IDs. Raise an
    `InputError` if every row is blank, or if the classes in `options` cannot be used.
    """
    for name in options.classes:
        options.kind.notation.check_class_name(name)
    options.kind.notation.check_class_count(len(options.classes), "classes")
    check_image_names(table, [*options.keep, *options.columns])
    if table.form == "named":
        names = list(table.columns)
        required = {table.require_column(name) for name in [*options.keep, *options.columns]}
        features = drop_id_columns(table, names, required)
        if features:  # If every column looks like an ID, they all stay.
            table = table.drop(set(names) - set(features))
    pool = Pool(table, options)
    if pool.is_blank.all():
        raise InputError("Every row of X is empty.")
    return pool


def _build_input_rows(table: Table, pool: Pool, *, is_saved: bool) -> InputRows:
    """Return what identifies each row in the file of labels, so that a later job can find it again.

    That is normally the row's cells in `table`. A hash of them, from `pool`, is used instead for a
    matrix of numbers, or if `is_saved` is False because the labels are kept only in memory.
    """
    modified = math.inf  # X has no time of writing, so it counts as newer than any label.
    if is_saved and table.matrix is None:
        return InputRows(table, pool.table, modified)
    keys = Table(pl.DataFrame({"key": [f"key {key:016x}" for key in pool.keys.tolist()]}))
    return InputRows(keys, keys, modified)
