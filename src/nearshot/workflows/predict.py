"""From examples and queries to a stream of answered rows."""

from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearshot.data.table import Origin, Table
from nearshot.errors import InputError
from nearshot.evaluation.audit import KnownLabels, Objection
from nearshot.files.atomic import check_output_path
from nearshot.files.catalogue import STANDARD_STREAM, check_output_format, write_table
from nearshot.files.container import is_container
from nearshot.model.model import Model, fit
from nearshot.notices import Notice, notify
from nearshot.progress import progress_bar
from nearshot.wording import Option, quote
from nearshot.workflows.added_columns import append_answers, in_place, is_filled
from nearshot.workflows.answers import answer
from nearshot.workflows.datasets import Dataset, read_examples, stream_dataset
from nearshot.workflows.filling import Filler
from nearshot.workflows.groups import fit_groups
from nearshot.workflows.options import DataOptions, spread_over
from nearshot.workflows.queries import Queries
from nearshot.workflows.saved_models import open_model
from nearshot.workflows.tally import Tally

CELLS_AT_ONCE, _FEWEST_ROWS = 250_000, 500
Stretches = Iterable[tuple[Dataset, pl.DataFrame]]


class CorrectionsOnlyKept(Notice):
    source: str
    option = Option("add", "FILE")
    says = (
        "{source:prefix}your corrections are kept, but a model learns only from its examples. "
        "`nearshot fit MODEL {option}` makes examples of them."
    )


class _Job(NamedTuple):
    filler: Filler
    stretches: Stretches
    known: KnownLabels | None = None
    """The rows that get no answer."""


@dataclass
class Answering:
    options: DataOptions
    tally: Tally
    fill: bool = False
    adapt: bool = False
    cluster: str | None = None
    query_sheet: str | None = None
    origin: Origin = field(default_factory=Origin)
    """Of the rows that have been answered."""

    def check_outputs(self, examples: Path, queries: Path | None, output: Path | None) -> None:
        paths = list(filter(None, [output, self.tally.shares_file]))
        for path in paths:
            check_output_format(path)
            check_output_path(path, [examples, queries, *self.options.files])
        if len({path.resolve() for path in paths}) < len(paths):
            raise InputError(Option("shares"), " needs a file of its own, apart from the output.")

    def write(self, examples: Path, queries: Path | None, output: Path) -> None:
        with closing(self.frames(examples, queries, output.suffix.lower() == ".parquet")) as frames:
            first = next(frames)
            write_table(chain([first], frames), output, raw=self.options.raw, origin=self.origin)

    def finish(self) -> None:
        """Once the rows are answered."""
        self.tally.report()
        if path := self.tally.shares_file:
            like = replace(self.origin, titles={}, index=(), sheet=None)
            write_table([self.tally.shares()], path, raw=self.options.raw, origin=like)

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
            filler, stretches, known = source(examples, queries, mapper)
            for number, (data, answers) in enumerate(stretches):
                table, self.origin = data.cells, data.cells.origin
                cells = table.frame if one_type else table.to_output_frame()
                # Left beside new answers, a file's old guesses would pass for corrections.
                self.fill |= not number and is_filled(table.frame)
                if self.fill:
                    cells, answers, known = filler(data, cells, answers)
                    if queries not in (None, examples) and known.is_chosen.any():
                        notify(CorrectionsOnlyKept(table.source))
                yield append_answers(cells, self.tally.counted(answers, known), filler.targets)

    def _from_examples(self, path: Path, queries: Path | None, mapper: Any) -> _Job:
        other_sheet = self.query_sheet if queries == path else None
        labelled, group = read_examples(path, self.options, other_sheet), self.options.group
        self.tally.check(labelled.options.kind, group)
        self.tally.skipped_draws = labelled.data.features.take(labelled.skipped_draws)
        filler = Filler(labelled.targets, labelled.options, labelled.y, self.options.exact_labels)
        columns = labelled.data.cells.frame.columns
        if queries is None:
            labelled = labelled.without_blank_columns()
            data, asked = labelled.data, labelled.unlabelled_rows
        else:
            stretches = self._queries(queries, columns)
            data, asked = stretches.first, np.arange(len(stretches.first.cells))
            if labelled.blank_columns([data.features]):  # Only then is the whole file looked at.
                labelled = labelled.without_blank_columns(stretches.sample_features)
            if self.tally.promises and not self.fill and labelled.could_not_draw(stretches.sample):
                self.tally.objection = Objection.to_labelled_queries()
            if not (len(asked) and (self.adapt or group)):
                model = fit(labelled.options, labelled.given())
                return _Job(filler, self._stream(model, stretches, mapper))

        if not len(data.cells):
            raise InputError(f"{data.cells.source} has no rows to answer.")
        if not len(asked) and (group or not (self.fill or self.tally.shares_file)):
            raise InputError(
                f"{data.cells.source}: every row has a {quote(labelled.target)}, so there is "
                "nothing to answer. Name a file of queries too, or score with `nearshot evaluate`."
            )
        is_chosen = labelled.is_chosen
        audited = asked if queries else np.concatenate([asked, labelled.positions[is_chosen]])
        answers: list[pl.DataFrame] = []
        rows: list[NDArray[np.int64]] = []
        for _, model, own in fit_groups(labelled, data.take(asked), group, self.adapt):
            wanted = self.tally.asked
            if not group:
                wanted = self.tally.start(model, [data.features.take(audited)])
            ask = partial(answer, model, wanted)
            n_parts = max(1, min(len(own), 1 + len(own) // model.rows_at_once))
            rows += (parts := np.array_split(asked[own], n_parts))
            answers += map(self.tally.seen, mapper(ask, map(data.features.take, parts)))
        stretch = (data, in_place(answers, rows, len(data.cells)))
        known = KnownLabels(labelled.features, labelled.y, is_chosen)
        return _Job(filler, [stretch], None if queries else known)

    def _from_saved(self, path: Path, queries: Path | None, mapper: Any) -> _Job:
        model, self.options = open_model(path, self.options)
        if queries is None:
            raise InputError(f"{path} is a saved model, so name a file of queries too.")
        self.tally.check(model.options.kind, None)
        given = model.training_set
        stretches = self._queries(queries, given.table.frame.columns)
        if self.adapt:
            data = stretches.first
            model = fit(
                model.options, replace(given, unlabelled=data.features if len(data.cells) else None)
            )
        filler = Filler(self.options.target, model.options, given.y, self.options.exact_labels)
        return _Job(filler, self._stream(model, stretches, mapper))

    def _queries(self, path: Path, expected: list[str]) -> Queries:
        at_once = None if self.adapt or self.options.group else _cells_at_once(len(expected))
        options = replace(self.options, sheet=self.query_sheet or self.options.sheet)
        read = partial(stream_dataset, path, options, expected, at_once)
        return Queries(
            read, can_read_again=path != STANDARD_STREAM and (path.is_file() or path.is_dir())
        )

    def _stream(self, model: Model, queries: Queries, mapper: Any) -> Stretches:
        wanted = self.tally.start(model, queries.sample_features if self.tally.promises else [])
        waiting: deque[Dataset] = deque()

        def asked() -> Iterator[Table]:
            for data in (part for chunk in queries for part in chunk.split(model.rows_at_once)):
                waiting.append(data)
                yield data.features

        with ExitStack() as stack:
            advance = None
            for answered in mapper(partial(answer, model, wanted), asked()):
                yield waiting.popleft(), self.tally.seen(answered)
                # Not before the first stretch is done, whose encoding may show a bar of its own.
                advance = advance or stack.enter_context(progress_bar("Answering", None))
                advance(len(answered.frame))


def _cells_at_once(width: int) -> int:
    """Each stretch pays once for every column, so wide ones still need many rows."""
    return max(CELLS_AT_ONCE, _FEWEST_ROWS * width)
