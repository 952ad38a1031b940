"""`nearshot serve`: a saved model that predicts requests' rows, reloaded when its file changes."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import copy_context
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import polars as pl

from nearshot.core.cancellation import Cancelled, cancelled_by
from nearshot.data import limits
from nearshot.data.cells import replace_surrogates
from nearshot.data.dates import infer_table_date_order, parse_date_order
from nearshot.data.gaps import CellsCountAsMissing, drop_missing_marks
from nearshot.data.images import count_pixels, make_placeholder_image
from nearshot.data.table import Table
from nearshot.errors import InputError
from nearshot.evaluation.sample import RandomExamples
from nearshot.evaluation.sample_bias import MAX_COMPARED_QUERIES
from nearshot.notices import Notice, collect_notices, notify
from nearshot.progress import hide_progress
from nearshot.wording import format_count, quote
from nearshot.workflows.aggregator import PredictionAggregator
from nearshot.workflows.options import DataOptions
from nearshot.workflows.prediction_columns import OutputOptions, predict_output_columns
from nearshot.workflows.records import (
    Record,
    decode_base64_file,
    extract_cells,
    records_to_image_table,
    records_to_table,
)
from nearshot.workflows.saved_models import open_model
from nearshot.workflows.work_estimate import WorkEstimator

_POLL_INTERVAL_SECONDS = 0.25
"""How often the model's file is checked for a change."""
_STOP_TIMEOUT_SECONDS = 1
"""How long a shutdown waits for a reload that is under way."""
_CROSS_VALIDATION_SECONDS = 5
"""A rough cost of cross-validating the examples. It only has to keep that from seeming cheap."""


class TooMuchWorkError(InputError):
    """A request's rows would take too long to predict."""


class ModelReplaced(Notice):
    """The model's file has changed, and the new model is being served."""

    path: Path
    number: int
    """How many times the model has been replaced since the service started."""
    says = "Now serving the new {path} (replacement {number})."
    severity = "note"


class OldModelKept(Notice):
    """The model's file has changed but cannot be loaded, so the previous model is still served."""

    problem: str
    says = "Still serving the model from before. {problem}"


class ServedModel:
    """A saved model, loaded from `path` and ready to predict the JSON records of requests.

    Attributes
    ----------
    model
        The fitted model.
    options
        How to read the records.
    column_kinds
        The kind of each column that a record must have, such as "number" or "text", by its name.
    guess_column
        The further column of another model's guesses that a record must have, if any.
    """

    def __init__(self, path: Path, options: DataOptions) -> None:
        self.model, self.options = open_model(path, options)
        examples = self.model.training_set.table
        self._reads_images = examples.form == "images"
        self.column_kinds: dict[str, str] = {}
        if examples.form != "named":
            # Columns with no names are matched by position, so all of them are needed.
            self.column_kinds = dict.fromkeys(examples.columns, "number")
        for column in self.model.featurizer.columns or ():
            self.column_kinds[column.name] = column.kind
        self.guess_column = self.options.guesses if self.model.featurizer.guesses else None
        self._warm_up_encoders()
        self._work_estimator = WorkEstimator(self.model)

    def predict(
        self, records: Sequence[Record], output_options: OutputOptions, accuracy: float | None
    ) -> pl.DataFrame:
        """Predict the records, and return the columns that `nearshot predict` would add to them.

        With an `accuracy`, such as 0.95, a column "accepted" marks the predictions that are
        confident enough to go unchecked: at least that share of them should be right. A cell that
        cannot be read, such as a word in a column of numbers, raises an `InputError`, unless it is
        a usual mark for a missing value, such as NA.
        """
        aggregator = PredictionAggregator(output_options, accuracy)
        aggregator.check_supported(self.model.options.kind, group=None)
        with collect_notices() as notices:
            table = self._build_table(records)
            random_examples = self._random_examples if accuracy else None
            output_options = aggregator.start(self.model, [table], random_examples)
            predicted = predict_output_columns(self.model, output_options, table)
            aggregator.observe(predicted)
            frame = aggregator.count_and_trim(predicted.frame)
        for notice in notices:
            _refuse_unreadable_cells(notice)
            notify(notice)
        aggregator.report()
        return frame

    def estimate_seconds(
        self, records: Sequence[Record], output_options: OutputOptions, accuracy: float | None
    ) -> float:
        """Return about how many seconds of one core it would take to predict these records.

        `output_options` name the optional columns to cost too. An `accuracy` to promise adds the
        cost of deciding which predictions can go unchecked. Raise `TooMuchWorkError` if the rows
        need more than a request may take.
        """
        seconds = self._work_estimator.setup_seconds()
        row_seconds = self._work_estimator.row_seconds(output_options)
        for row, encoding_seconds in enumerate(self._estimate_encoding(records, output_options)):
            # To accept rows, some are first predicted once more, to compare them with the examples.
            n_passes = 2 if accuracy and row < MAX_COMPARED_QUERIES else 1
            seconds += (row_seconds + encoding_seconds) * n_passes
            if seconds > limits.REQUEST_WORK.maximum:
                problem = limits.REQUEST_WORK.error("The request")
                remedy = self.suggest_less_work(output_options, n_rows_within_limit=row)
                raise TooMuchWorkError(f"{problem} {remedy}")
        is_sample_cached = "_random_examples" in vars(self)
        if accuracy and self.model.solution.held_out_outputs is None and not is_sample_cached:
            seconds += _CROSS_VALIDATION_SECONDS
        return seconds

    def suggest_less_work(
        self, output_options: OutputOptions, n_rows_within_limit: int | None = None
    ) -> str:
        """Return a sentence that lists the ways in which a caller could ask for less work.

        `n_rows_within_limit` is how many of the request's first rows would fit, if that is known.
        """
        ways = []
        if n_rows_within_limit is None:
            ways.append("send fewer rows at a time")
        elif n_rows_within_limit:
            room = format_count(n_rows_within_limit, "row")
            ways.append(f"send fewer rows at a time (there is room for {room})")
        if output_options.reasons:
            ways.append("ask for fewer reasons")
        if output_options.explain:
            ways.append("lower explain")
        if output_options.probabilities:
            ways.append("leave out probabilities")
        if "text" in self.column_kinds.values():
            ways.append("shorten the texts")
        if "image" in self.column_kinds.values():
            ways.append("shrink the images")
        ways.append("use `nearshot predict`, which has no such limit")
        sentence = ", or ".join(ways)
        return f"{sentence[0].upper()}{sentence[1:]}."

    def _warm_up_encoders(self) -> None:
        """Embed one trial text or image, so that no request has to wait while the encoders load."""
        encoders = self.model.featurizer.encoders
        if not encoders:
            return
        images = {"a": make_placeholder_image()} if self._reads_images else {}
        with collect_notices():
            # With a `place`, the text's language is checked, which loads the language detector too.
            self.model.options.make_embedder().embed(encoders, ["a"], images, place="A trial")

    @cached_property
    def _random_examples(self) -> RandomExamples:
        """Return the model's randomly sampled examples with their held-out predictions.

        They show how confident a prediction must be to meet a promised accuracy. The result is
        cached.
        """
        return RandomExamples(self.model)

    def _build_table(self, records: Sequence[Record]) -> Table:
        """Return the records as a table of the columns or images that the model reads."""
        if self._reads_images:
            (column,) = self.column_kinds
            return self._attach_guesses(records_to_image_table(records, column), records)
        table = self._attach_guesses(records_to_table(records, list(self.column_kinds)), records)
        if "date" not in self.column_kinds.values():
            return table
        date_order = parse_date_order(self.options.dates) or infer_table_date_order(table)
        return replace(table, date_order=date_order)

    def _attach_guesses(self, table: Table, records: Sequence[Record]) -> Table:
        """Return `table` with the records' guesses, if the model goes by any."""
        if self.guess_column is None:
            return table
        return table.with_guesses(records_to_table(records, [self.guess_column]).frame.to_series())

    def _estimate_encoding(
        self, records: Sequence[Record], output_options: OutputOptions
    ) -> Iterator[float]:
        """Yield the estimated seconds to embed the texts or the image of each record."""
        encoded_columns = [
            name for name, kind in self.column_kinds.items() if kind in ("text", "image")
        ]
        rows = extract_cells(records, encoded_columns)
        if self._reads_images:
            for (cell,) in rows:
                n_pixels = count_pixels(decode_base64_file(cell))
                yield self._work_estimator.image_seconds(n_pixels, output_options)
        else:
            texts = [tuple(replace_surrogates(str(cell or "")) for cell in cells) for cells in rows]
            yield from self._work_estimator.text_seconds_by_row(texts, output_options)


def _refuse_unreadable_cells(notice: Notice) -> None:
    """Raise an `InputError` if this notice says that an unreadable cell was taken as missing.

    In a spreadsheet, a word in a column of numbers usually stands for a missing value. In a request
    from a program it is a mistake, unless it is a usual word for that, such as NA.
    """
    if not isinstance(notice, CellsCountAsMissing):
        return
    words = drop_missing_marks(pl.Series(notice.marks))
    if len(words):
        problem = f"Column {quote(notice.column)} cannot be read from {quote(words[0])}."
        raise InputError(f"{problem} If it is empty, send null.")


class ModelWatcher:
    """The model that is being served from `path`, reloaded whenever that file changes.

    Attributes
    ----------
    served_model
        The current model. It is swapped whole, so a request sees either the old one or the new.
    is_stale
        Whether the file has changed and could not be loaded, so that an older model is served.
    """

    def __init__(self, path: Path, options: DataOptions) -> None:
        self.path = path
        self._options = options
        self._file_signature = _read_file_signature(path)
        self.served_model = ServedModel(path, options)
        self.is_stale = False
        self._n_replacements = 0

    def refresh(self) -> None:
        """Reload the model if its file has changed. If that fails, keep the old one and say so."""
        signature = _read_file_signature(self.path)
        if signature == self._file_signature:
            return
        self._file_signature = signature
        try:
            with collect_notices(), hide_progress():
                self.served_model = ServedModel(self.path, self._options)
        except Exception as error:  # Whatever the fault, /health must say that the model is stale.
            self.is_stale = True
            notify(OldModelKept(str(error)))
        else:
            self.is_stale = False
            self._n_replacements += 1
            notify(ModelReplaced(self.path, self._n_replacements))

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Check the model's file for changes in a background thread, while the block runs."""
        should_stop = threading.Event()

        def poll() -> None:
            """Call `refresh` a few times a second, until the event `should_stop` is set.

            Setting it also cancels a reload that is under way.
            """
            with suppress(Cancelled), cancelled_by(should_stop):
                while not should_stop.wait(_POLL_INTERVAL_SECONDS):
                    self.refresh()

        # The thread runs in a copy of this context, so that its notices reach the same listener.
        thread = threading.Thread(target=copy_context().run, args=[poll], daemon=True)
        thread.start()
        try:
            yield
        finally:
            should_stop.set()
            thread.join(_STOP_TIMEOUT_SECONDS)  # Reading a file cannot be cancelled.


def _read_file_signature(path: Path) -> tuple[int, ...] | None:
    """Return a file's inode, size and times, which show any change, or None if it is unreadable."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
