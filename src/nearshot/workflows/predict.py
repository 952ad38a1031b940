"""From examples and queries to a stream of answered rows."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearshot.data.table import Origin, Table
from nearshot.errors import InputError
from nearshot.files.atomic import check_output
from nearshot.files.catalogue import check_format, write_table
from nearshot.files.container import is_container
from nearshot.model.model import Model, fit
from nearshot.progress import progress
from nearshot.wording import quote
from nearshot.workflows.added_columns import append_answers, in_place
from nearshot.workflows.answers import Asked, answer
from nearshot.workflows.datasets import Dataset, read_examples, stream_dataset
from nearshot.workflows.groups import fit_shares
from nearshot.workflows.options import DataOptions, spread_over
from nearshot.workflows.saved import open_model

CELLS_AT_ONCE, _FEWEST_ROWS = 250_000, 500
Stretches = Iterable[tuple[Dataset, pl.DataFrame]]
Targets = tuple[str, ...]


@dataclass
class Answering:
    options: DataOptions
    asked: Asked
    adapt: bool = False
    cluster: str | None = None
    query_sheet: str | None = None
    answered: int = 0
    origin: Origin = field(default_factory=Origin)
    """Of the rows that have been answered."""

    def write(self, examples: Path, queries: Path | None, output: Path) -> None:
        check_format(output)
        check_output(output, [examples, queries, *self.options.files])
        with closing(self.frames(examples, queries, output.suffix.lower() == ".parquet")) as frames:
            first = next(frames)
            write_table(chain([first], frames), output, raw=self.options.raw, like=self.origin)

    def frames(
        self, examples: Path, queries: Path | None, one_type: bool = False
    ) -> Generator[pl.DataFrame, None, None]:
        """Each stretch of the queries' own cells, with the answers beside them.

        There is always a first. With `one_type`, no column holds cells of several types.
        """
        if self.query_sheet and not queries and not is_container(examples):
            queries = examples
        with spread_over(self.cluster) as mapper:
            source = self._from_saved if is_container(examples) else self._from_examples
            targets, stretches = source(examples, queries, mapper)
            for data, answers in stretches:
                cells, self.origin = (
                    data.cells.frame if one_type else data.cells.as_written(),
                    data.cells.origin,
                )
                yield append_answers(cells, answers, targets)

    def _from_examples(
        self, path: Path, queries: Path | None, mapper: Any
    ) -> tuple[Targets, Stretches]:
        other_sheet = self.query_sheet if queries == path else None
        labelled, group = read_examples(path, self.options, other_sheet), self.options.group
        columns = labelled.data.cells.frame.columns
        chunks = self._queries(queries, columns) if queries else iter([labelled.data])
        data = next(chunks)
        if queries and not (len(data.cells) and (self.adapt or group)):
            model = fit(labelled.options, labelled.given())
            return labelled.targets, self._stream(model, chain([data], chunks), mapper)

        asked = np.delete(np.arange(len(data.cells)), [] if queries else labelled.positions)
        if not len(data.cells):
            raise InputError(f"{data.cells.source} has no rows to answer.")
        if not len(asked):
            raise InputError(
                f"{data.cells.source}: every row has a {quote(labelled.target)}, so there is "
                "nothing to answer. Name a file of queries too, or score with `nearshot evaluate`."
            )
        answers: list[pl.DataFrame] = []
        rows: list[NDArray[np.int64]] = []
        for share in fit_shares(labelled, data.take(asked), group, self.adapt):
            pieces = 1 + len(share.queries) // share.model.rows_at_once
            parts = [part for part in np.array_split(asked[share.queries], pieces) if len(part)]
            answers += mapper(self._answerer(share.model), map(data.features.take, parts))
            rows += parts
        self.answered = len(asked)
        return labelled.targets, [(data, in_place(answers, rows, len(data.cells)))]

    def _from_saved(
        self, path: Path, queries: Path | None, mapper: Any
    ) -> tuple[Targets, Stretches]:
        model, self.options = open_model(path, self.options)
        if queries is None:
            raise InputError(f"{path} is a saved model, so name a file of queries too.")
        given = model.given
        chunks = self._queries(queries, given.table.frame.columns)
        if self.adapt:
            chunks = iter([data := next(chunks)])
            model = fit(
                model.options, replace(given, unlabelled=data.features if len(data.cells) else None)
            )
        return self.options.target, self._stream(model, chunks, mapper)

    def _queries(self, path: Path, expected: list[str]) -> Iterator[Dataset]:
        """The first stretch is read at once, so that a bad file is caught before any fitting."""
        at_once = None if self.adapt or self.options.group else _cells_at_once(len(expected))
        options = replace(self.options, sheet=self.query_sheet or self.options.sheet)
        chunks = stream_dataset(path, options, expected, at_once)
        return chain([next(chunks)], chunks)

    def _answerer(self, model: Model) -> Callable[[Table], pl.DataFrame]:
        return partial(answer, model, self.asked)

    def _stream(self, model: Model, chunks: Iterator[Dataset], mapper: Any) -> Stretches:
        waiting: deque[Dataset] = deque()

        def asked() -> Iterator[Table]:
            for data in (part for chunk in chunks for part in chunk.split(model.rows_at_once)):
                waiting.append(data)
                yield data.features

        with ExitStack() as stack:
            advance = None
            for answers in mapper(self._answerer(model), asked()):
                self.answered += len(answers)
                yield waiting.popleft(), answers
                # Not before the first stretch is done, whose encoding may show a bar of its own.
                advance = advance or stack.enter_context(progress("Answering", None))
                advance(len(answers))


def _cells_at_once(width: int) -> int:
    """Each stretch pays once for every column, so wide ones still need many rows."""
    return max(CELLS_AT_ONCE, _FEWEST_ROWS * width)
