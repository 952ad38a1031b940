"""A saved model that answers records, and follows its file when that is replaced."""

import base64
import io
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import copy_context
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from nearshot.data.cells import column_from_cells, fold
from nearshot.data.dates import order_from, order_shown
from nearshot.data.gaps import MarksOfMissing, without_marks
from nearshot.data.images import image_table, open_image, plain_image
from nearshot.data.table import Table
from nearshot.errors import InputError, NearshotError
from nearshot.evaluation.audit import Audit
from nearshot.files.json_records import as_cell
from nearshot.notices import Notice, collected, notify
from nearshot.progress import hide_progress
from nearshot.wording import quote
from nearshot.workflows.answers import Asked, answer
from nearshot.workflows.options import DataOptions
from nearshot.workflows.saved import open_model
from nearshot.workflows.tally import Tally

Record = Mapping[str, Any]
_SECONDS_BETWEEN_LOOKS = 0.25


class ModelReplaced(Notice):
    path: Path
    number: int
    says = "Now serving the new {path} (replacement {number})."


class OldModelKept(Notice):
    problem: str
    says = "Still serving the model from before. {problem}"


class Served:
    def __init__(self, path: Path, options: DataOptions) -> None:
        self.model, self.options = open_model(path, options)
        known, table = self.model.featurizer.columns, self.model.given.table
        used = {column.name: column.kind for column in known or ()}
        # Columns with no names are matched by position, so all of them are needed.
        self.kinds = (
            used if table.form == "named" else dict.fromkeys(table.columns, "number") | used
        )
        if encoders := self.model.featurizer.encoders:  # No caller should wait while they load.
            self.model.options.embedder().embed(encoders, ["a"], _trial_image(table))

    def answer(
        self, records: Sequence[Record], asked: Asked, accuracy: float | None
    ) -> pl.DataFrame:
        """The columns that `predict` would add."""
        tally = Tally(asked, accuracy)
        tally.check(self.model.options.kind, None)
        asked = tally.start(self.model, self._audit if accuracy else None)
        with collected() as notices:
            frame = tally.seen(answer(self.model, asked, self._table(records)))
        for notice in notices:
            _refuse_words(notice)
            notify(notice)
        tally.report_shift()
        return frame

    @cached_property
    def _audit(self) -> Audit:
        return Audit.of_examples(self.model)

    def _table(self, records: Sequence[Record]) -> Table:
        cells = {
            name: [_cell(record, name, row) for row, record in enumerate(records)]
            for name in self.kinds
        }
        if self.model.given.table.form == "images":
            ((name, pictures),) = cells.items()
            return image_table([_image(cell, row, name) for row, cell in enumerate(pictures)])
        # A frame with no columns cannot have rows.
        columns = [column_from_cells(*pair) for pair in (cells or {"": [0] * len(records)}).items()]
        table = Table(pl.DataFrame(columns)).within_limits()
        return replace(table, date_order=order_from(self.options.dates) or order_shown(table))


def _refuse_words(notice: Notice) -> None:
    """In a sheet, a word among numbers marks a gap. From a program it is a fault."""
    if isinstance(notice, MarksOfMissing) and len(words := without_marks(pl.Series(notice.marks))):
        problem = f"Column {quote(notice.column)} cannot be read from {quote(words[0])}."
        raise InputError(f"{problem} If it is empty, send null.")


def _trial_image(examples: Table) -> dict[str, Any]:
    return {"a": plain_image()} if examples.form == "images" else {}


def _cell(record: Record, name: str, row: int) -> Any:
    if name not in record:
        alike = [key for key in record if fold(key) == fold(name)]
        if len(alike) != 1:
            raise InputError(f"rows[{row}] has no {quote(name)}. If it is empty, send null.")
        name = alike[0]
    return as_cell(record[name])


def _image(cell: Any, row: int, name: str) -> io.BytesIO:
    try:
        open_image(file := io.BytesIO(base64.b64decode(cell, validate=True)))
    except (TypeError, ValueError) as error:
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
        except (NearshotError, OSError, MemoryError) as error:
            self.is_stale = True
            notify(OldModelKept(str(error)))
        else:
            self.is_stale, self._replacements = False, self._replacements + 1
            notify(ModelReplaced(self.path, self._replacements))

    @contextmanager
    def watching(self) -> Iterator[None]:
        is_over = threading.Event()

        def watch() -> None:
            while not is_over.wait(_SECONDS_BETWEEN_LOOKS):
                self.refresh()

        (thread := threading.Thread(target=copy_context().run, args=[watch])).start()
        try:
            yield
        finally:
            is_over.set()
            thread.join()


def _stamp(path: Path) -> tuple[int, ...] | None:
    with suppress(OSError):
        return (found := path.stat()).st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns
    return None
