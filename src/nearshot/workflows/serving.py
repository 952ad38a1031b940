"""A saved model that answers records, and follows its file when that is replaced."""

import base64
import io
import threading
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import copy_context
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from nearshot.core.cancellation import Cancelled, cancelled_by, check_cancelled
from nearshot.data import limits
from nearshot.data.cells import column_from_cells, fold_case, replace_surrogates
from nearshot.data.dates import infer_table_date_order, parse_date_order
from nearshot.data.gaps import CellsCountAsMissing, drop_missing_marks
from nearshot.data.images import count_pixels, image_table, make_placeholder_image, open_image
from nearshot.data.table import Table
from nearshot.errors import InputError
from nearshot.evaluation.fairness import MOST_QUERIES
from nearshot.evaluation.sample import RandomExamples
from nearshot.files.json_records import json_to_cell
from nearshot.notices import Notice, collected, notify
from nearshot.progress import hide_progress
from nearshot.wording import format_count, quote
from nearshot.workflows.answers import OutputOptions, answer
from nearshot.workflows.options import DataOptions
from nearshot.workflows.saved_models import open_model
from nearshot.workflows.tally import Tally
from nearshot.workflows.work import WorkEstimator

Record = Mapping[str, Any]
_SECONDS_BETWEEN_LOOKS = 0.25
_SECONDS_FOR_RELOAD_TO_STOP = 1
_SECONDS_TO_CROSS_VALIDATE = 5
"""A guess, which only has to keep that work from passing for cheap."""


class TooMuchWorkError(InputError):
    """The rows would take too long to answer."""


class ModelReplaced(Notice):
    path: Path
    number: int
    says = "Now serving the new {path} (replacement {number})."
    severity = "note"


class OldModelKept(Notice):
    problem: str
    says = "Still serving the model from before. {problem}"


class Served:
    def __init__(self, path: Path, options: DataOptions) -> None:
        self.model, self.options = open_model(path, options)
        known, table = self.model.featurizer.columns, self.model.training_set.table
        used = {column.name: column.kind for column in known or ()}
        # Columns with no names are matched by position, so all of them are needed.
        self.kinds = (
            used if table.form == "named" else dict.fromkeys(table.columns, "number") | used
        )
        if encoders := self.model.featurizer.encoders:
            # No caller should wait while they load, or the language detector, which a place needs.
            with collected():
                self.model.options.embedder().embed(encoders, ["a"], _trial_image(table), "A trial")
        self._work = WorkEstimator(self.model)

    def estimate(
        self, records: Sequence[Record], asked: OutputOptions, accuracy: float | None
    ) -> float:
        """Return the seconds that `answer` would take on one core. Past the limit, refuse."""
        seconds, per_row = self._work.of_columns(), self._work.of_row(asked)
        for n_fitting, encoding in enumerate(self._encoding_work(records, asked)):
            # To accept rows, some are first compared with the examples.
            seconds += (per_row + encoding) * (2 if accuracy and n_fitting < MOST_QUERIES else 1)
            if seconds > limits.REQUEST_WORK.maximum:
                problem = limits.REQUEST_WORK.error("The request")
                raise TooMuchWorkError(f"{problem} {self.remedy(asked, n_fitting)}")
        if accuracy and self.model.solution.held_out is None and "_examples" not in vars(self):
            seconds += _SECONDS_TO_CROSS_VALIDATE
        return seconds

    def remedy(self, asked: OutputOptions, n_fitting: int | None = None) -> str:
        """Say how to ask for less work, given how many of the first rows would fit the limit."""
        ways = []
        if n_fitting is None:
            ways.append("send fewer rows at a time")
        elif n_fitting:
            ways.append(
                f"send fewer rows at a time (there is room for {format_count(n_fitting, 'row')})"
            )
        if asked.reasons:
            ways.append("ask for fewer reasons")
        if asked.explain:
            ways.append("lower explain")
        if asked.probabilities:
            ways.append("leave out probabilities")
        if "text" in self.kinds.values():
            ways.append("shorten the texts")
        if "image" in self.kinds.values():
            ways.append("shrink the images")
        ways.append("use `nearshot predict`, which has no such limit")
        sentence = ", or ".join(ways)
        return f"{sentence[0].upper()}{sentence[1:]}."

    def _encoding_work(self, records: Sequence[Record], asked: OutputOptions) -> Iterator[float]:
        """Yield the seconds that each row's texts or image would take."""
        names = [name for name, kind in self.kinds.items() if kind in ("text", "image")]
        rows = [_cells(record, names, row) for row, record in enumerate(records)]
        if self.model.training_set.table.form == "images":
            for (cell,) in rows:
                yield self._work.of_image(count_pixels(_decoded(cell)), asked)
        else:
            texts = [tuple(replace_surrogates(str(cell or "")) for cell in cells) for cells in rows]
            yield from self._work.of_texts(texts, asked)

    def answer(
        self, records: Sequence[Record], asked: OutputOptions, accuracy: float | None
    ) -> pl.DataFrame:
        """The columns that `predict` would add."""
        tally = Tally(asked, accuracy)
        tally.check(self.model.options.kind, None)
        with collected() as notices:
            table = self._table(records)
            asked = tally.start(self.model, [table], self._examples if accuracy else None)
            frame = tally.counted(tally.seen(answer(self.model, asked, table)), None)
        for notice in notices:
            _refuse_words(notice)
            notify(notice)
        tally.report()
        return frame

    @cached_property
    def _examples(self) -> RandomExamples:
        return RandomExamples(self.model)

    def _table(self, records: Sequence[Record]) -> Table:
        rows = [_cells(record, list(self.kinds), row) for row, record in enumerate(records)]
        cells = {name: [row[place] for row in rows] for place, name in enumerate(self.kinds)}
        if self.model.training_set.table.form == "images":
            ((name, pictures),) = cells.items()
            return image_table([_image(cell, row, name) for row, cell in enumerate(pictures)])
        # A frame with no columns cannot have rows.
        columns = [column_from_cells(*pair) for pair in (cells or {"": [0] * len(records)}).items()]
        table = Table(pl.DataFrame(columns)).check_limits()
        return replace(
            table, date_order=parse_date_order(self.options.dates) or infer_table_date_order(table)
        )


def _refuse_words(notice: Notice) -> None:
    """In a sheet, a word among numbers marks a gap. From a program it is a fault."""
    if isinstance(notice, CellsCountAsMissing) and len(
        words := drop_missing_marks(pl.Series(notice.marks))
    ):
        problem = f"Column {quote(notice.column)} cannot be read from {quote(words[0])}."
        raise InputError(f"{problem} If it is empty, send null.")


def _trial_image(examples: Table) -> dict[str, Any]:
    return {"a": make_placeholder_image()} if examples.form == "images" else {}


def _cells(record: Record, names: Sequence[str], row: int) -> list[Any]:
    """Return the cell under each name or, failing that, under the only key like it."""
    check_cancelled()
    keys_like = defaultdict(list)
    if not all(name in record for name in names):
        for key in record:
            keys_like[fold_case(key)].append(key)
    cells = []
    for name in names:
        keys = [name] if name in record else keys_like[fold_case(name)]
        if len(keys) != 1:
            raise InputError(f"rows[{row}] has no {quote(name)}. If it is empty, send null.")
        cells.append(json_to_cell(record[keys[0]]))
    return cells


def _decoded(cell: Any) -> io.BytesIO:
    """Return the file that a cell holds in base64, or else an empty one."""
    try:
        return io.BytesIO(base64.b64decode(cell, validate=True))
    except (TypeError, ValueError):
        return io.BytesIO()


def _image(cell: Any, row: int, name: str) -> io.BytesIO:
    check_cancelled()
    file = _decoded(cell)
    try:
        open_image(file)
    except InputError as error:
        problem = f"rows[{row}].{name} must be an image file within the limits, in base64."
        raise InputError(problem) from error
    return file


class Watched:
    """`served` is swapped whole, so a request sees the old model or the new."""

    def __init__(self, path: Path, options: DataOptions) -> None:
        self.path, self._options, self._seen = path, options, _stamp(path)
        self.served = Served(path, options)
        self.is_stale, self._replacements = False, 0

    def refresh(self) -> None:
        if (stamp := _stamp(self.path)) == self._seen:
            return
        self._seen = stamp
        try:
            with collected(), hide_progress():
                self.served = Served(self.path, self._options)
        except Exception as error:  # Whatever the fault, /health must say that the model is stale.
            self.is_stale = True
            notify(OldModelKept(str(error)))
        else:
            self.is_stale, self._replacements = False, self._replacements + 1
            notify(ModelReplaced(self.path, self._replacements))

    @contextmanager
    def watching(self) -> Iterator[None]:
        is_over = threading.Event()

        def watch() -> None:
            with suppress(Cancelled), cancelled_by(is_over):
                while not is_over.wait(_SECONDS_BETWEEN_LOOKS):
                    self.refresh()

        thread = threading.Thread(target=copy_context().run, args=[watch], daemon=True)
        thread.start()
        try:
            yield
        finally:
            is_over.set()
            thread.join(_SECONDS_FOR_RELOAD_TO_STOP)  # Reading a file cannot be cancelled.


def _stamp(path: Path) -> tuple[int, ...] | None:
    with suppress(OSError):
        return (found := path.stat()).st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns
    return None
