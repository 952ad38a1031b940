"""`nearshot predict`: from examples and queries to a stream of rows with their predictions.

A file of queries is normally read, predicted and written a chunk at a time, so it need not fit in
memory. The queries are held whole only when they are the examples' own unlabelled rows, or when the
fit depends on them, as it does with groups or adaptation.
"""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearshot.data.output_columns import PICKED, PROBABILITY_PREFIX
from nearshot.data.table import Origin, Table
from nearshot.errors import InputError
from nearshot.evaluation.audit import Objection
from nearshot.evaluation.shares import KnownLabels
from nearshot.files.atomic import check_output_path
from nearshot.files.catalogue import STANDARD_STREAM, check_output_format, write_table
from nearshot.files.container import is_container
from nearshot.model.model import Model, fit
from nearshot.notices import Notice, notify
from nearshot.progress import progress_bar
from nearshot.targets.kind import TargetKind
from nearshot.wording import Option
from nearshot.workflows.added_columns import (
    append_output_columns,
    has_picked_column,
    is_filled_file,
)
from nearshot.workflows.aggregator import PredictionAggregator
from nearshot.workflows.copying import FileCopier
from nearshot.workflows.datasets import Dataset, LabelledDataset
from nearshot.workflows.filling import TargetFiller
from nearshot.workflows.groups import fit_groups
from nearshot.workflows.options import DataOptions, open_mapper
from nearshot.workflows.prediction_columns import (
    OutputOptions,
    PredictedRows,
    predict_output_columns,
)
from nearshot.workflows.queries import QueryReader
from nearshot.workflows.questions import prefix_added_columns
from nearshot.workflows.reading import read_examples, stream_dataset
from nearshot.workflows.row_files import locate_evidence
from nearshot.workflows.saved_models import open_model
from nearshot.workflows.strata import find_strata_columns
from nearshot.workflows.unlabelled import (
    check_no_placeholder,
    nothing_to_answer_error,
    report_nothing_filled,
)

if TYPE_CHECKING:  # It brings the templates of reports, which a plain prediction does without.
    from nearshot.workflows.shares import ShareTally

CELLS_AT_ONCE = 250_000
"""About how many cells of a file of queries are read as one chunk."""
_MIN_ROWS_AT_ONCE = 500
"""A chunk has about this many rows at least, however wide the file is."""

BatchMapper = Callable[[Callable[[Table], PredictedRows], Iterable[Table]], Iterable[PredictedRows]]
"""A function like `map` that predicts batches of rows in order, here or on a cluster."""
PredictedChunks = Iterable[tuple[Dataset, pl.DataFrame]]
"""Consecutive chunks of an input, each with the model's columns for its rows."""


class CorrectionsOnlyKept(Notice):
    """The corrected predictions in a file of queries stay in it, but the model ignores them."""

    source: str
    option = Option("add", "FILE")
    says = (
        "{source:prefix}your corrections are kept, but a model learns only from its examples. "
        "`nearshot fit MODEL {option}` makes examples of them."
    )


class _PredictedInput(NamedTuple):
    """An input's rows with their predictions, and what else is needed to write them out."""

    chunks: PredictedChunks
    filler: TargetFiller
    known_labels: KnownLabels | None = None
    """The rows among the chunks that have a label, and so get no prediction."""


@dataclass
class PredictionRun:
    """One run of `nearshot predict`, with the command's settings.

    Call `check_outputs`, then `write` or `PredictionRun.stream_frames`, and then `finish`.
    """

    options: DataOptions
    aggregator: PredictionAggregator
    """Says which columns to add, and gathers the totals over all the queries."""
    fill: bool = False
    """Whether to write the predictions into the target. A filled input turns this on."""
    adapt: bool = False
    """Whether the model also learns from the unlabelled queries."""
    cluster: str | None = None
    """The address of a Dask scheduler to spread the queries over, or "local"."""
    query_sheet: str | None = None
    """The sheet that holds the queries, in their own workbook or else in the examples'."""
    copier: FileCopier | None = None
    """Copies each row's file into a subfolder for its answer, if the user asked for that."""
    shares: "ShareTally | None" = None
    """Adds up each class's share of the rows, if the user asked for that."""
    origin: Origin = field(default_factory=Origin)
    """The style of the file whose rows are predicted. It is known once a frame has been yielded."""
    _target_columns: tuple[str, ...] = ()
    _example_cells: Table | None = None
    """All the columns of the examples, unless the model is a saved one."""

    def check_outputs(self, examples: Path, queries: Path | None, output: Path | None) -> None:
        """Raise an error if `output`, or the shares or their report, cannot be written.

        A table needs a supported format. None may replace an input, or another of the three.
        """
        shares_path = self.shares.path if self.shares else None
        report_path = self.shares.report_path if self.shares else None
        taken = set()
        for option, path in {
            "output": output,
            "shares": shares_path,
            "report": report_path,
        }.items():
            if not path:
                continue
            if option != "report":
                check_output_format(path)
            check_output_path(path, [examples, queries, *self.options.input_files])
            if path.resolve() in taken:
                raise InputError(Option(option), " needs a file of its own, apart from the output.")
            taken.add(path.resolve())

    def write(self, examples: Path, queries: Path | None, output: Path) -> None:
        """Predict the queries, and write them with the added columns to the file `output`.

        `examples` is a table, a folder of images or a saved model. Without `queries`, they come
        from `query_sheet`, or else all the examples' rows are written, with predictions in those
        that have no label. A saved model needs `queries`.
        """
        is_parquet = output.suffix.lower() == ".parquet"
        frames = self.stream_frames(
            examples, queries, uniform_types=is_parquet, destination=output.parent
        )
        with closing(frames):
            first = next(frames)  # This sets `origin`.
            write_table(chain([first], frames), output, raw=self.options.raw, origin=self.origin)

    def stream_frames(
        self,
        examples: Path,
        queries: Path | None,
        *,
        uniform_types: bool = False,
        destination: Path | None = None,
    ) -> Generator[pl.DataFrame, None, None]:
        """Predict the queries, and yield each chunk's own cells with the added columns beside them.

        `examples` is a table, a folder of images or a saved model. Without `queries`, they come
        from `query_sheet`, or else all the examples' rows are yielded, with predictions in those
        that have no label. A saved model needs `queries`. There is always at least one chunk, even
        if it has no rows. With `uniform_types`, no column holds cells of several types. Paths of
        files are made to work from the folder `destination`, if there is one.
        """
        if self.query_sheet and not queries and not is_container(examples):
            queries = examples
        with open_mapper(self.cluster) as mapper:
            if is_container(examples):
                predicted = self._predict_with_saved_model(examples, queries, mapper)
            else:
                predicted = self._predict_from_examples(examples, queries, mapper)
            chunks, filler, known_labels = predicted
            self._target_columns = filler.target_columns
            n_rows = n_labelled = 0
            for index, (data, predictions) in enumerate(chunks):
                table = data.cells
                self.origin = table.origin.with_target(
                    filler.target_columns,
                    holds_classes=filler.model_options.kind.supports("classes"),
                )
                cells = table.frame if uniform_types else table.to_output_frame()
                if destination:
                    cells = data.locate_files(cells, destination)
                    predictions = locate_evidence(predictions, destination)
                if index == 0:
                    has_picks = has_picked_column(table.frame)
                    # Left beside new predictions, the old ones would pass for corrections.
                    self.fill |= is_filled_file(table.frame)
                if self.fill:
                    cells, predictions, known_labels = filler.fill_unlabelled(
                        data, cells, predictions
                    )
                    n_rows += len(table)
                    n_labelled += len(known_labels.y)
                    if queries not in (None, examples) and known_labels.is_chosen.any():
                        notify(CorrectionsOnlyKept(table.source))
                if self.copier:
                    self.copier.observe(data, predictions, known_labels, filler)
                if self.shares:
                    self.shares.add(data, predictions, known_labels)
                new_columns = self.aggregator.count_and_trim(predictions)
                cells = append_output_columns(cells, new_columns, protected=filler.target_columns)
                added = [*new_columns.columns, *([PICKED] if has_picks else [])]
                yield prefix_added_columns(cells, added, table.origin)
            if n_labelled == n_rows > 0:
                report_nothing_filled(table, filler.target_columns, self.options.unlabelled)

    def finish(self) -> None:
        """Give the notices that needed all the predictions, and write any shares and copies."""
        self.aggregator.report()
        if self.shares:
            self.shares.write(self._target_columns, self.origin, raw=self.options.raw)
        if self.copier:
            self.copier.copy_files()

    def _check_target(self, kind: TargetKind, group: str | None) -> None:
        """Raise an `InputError` if an option cannot go with this `kind` of target, or a `group`."""
        self.aggregator.check_supported(kind, group)
        if self.copier:
            self.copier.check_target(kind)

    def _check_queries(self, data: Dataset) -> None:
        """Raise an `InputError` if an option cannot go with queries such as those in `data`."""
        if self.copier:
            self.copier.check_rows(data)
        if self.shares:
            self.shares.check_rows(data.cells, self.options.target)

    def _start(self, model: Model, audited: Sequence[Dataset]) -> OutputOptions:
        """Take the one `model` that will predict every row, and return the columns to ask it for.

        `audited` are the rows that its random examples must be representative of, or a sample.
        """
        aggregator = self.aggregator
        examples = model.training_set.table if self._example_cells is None else self._example_cells
        strata = []
        if aggregator.needs_random_sample and audited:
            # The model's own columns are compared in the audit.
            used = [column.name for column in model.featurizer.columns or ()]
            sample = examples.take(np.flatnonzero(model.training_set.random_sample_mask))
            by = self.shares.by if self.shares else []
            rows = [chunk.cells for chunk in audited]
            targets = filter(None, map(rows[0].find_column, self.options.target))
            strata = find_strata_columns(sample, rows, by, [*used, *targets])
        aggregator.uneven_columns = strata
        output_options = aggregator.start(model, [chunk.features for chunk in audited])
        if self.shares and aggregator.audit:
            self.shares.start(aggregator.audit, aggregator.objection, examples, audited, strata)
        return output_options

    def _predict_with_saved_model(
        self, model_path: Path, queries: Path | None, mapper: BatchMapper
    ) -> _PredictedInput:
        """Load a saved model, and start predicting the file of `queries`.

        With `adapt`, the model is first refitted to learn from the unlabelled queries too. `mapper`
        works like `map`, and runs the batches here or on a cluster. The result holds lazy chunks of
        queries with their predictions, and a writer of predictions into the target. Raise an
        `InputError` if `queries` is None.
        """
        model, self.options = open_model(model_path, self.options)
        if queries is None:
            raise InputError(f"{model_path} is a saved model, so name a file of queries too.")
        self._check_target(model.options.kind, group=None)
        training_set = model.training_set
        reader = self._open_queries(queries, Dataset(training_set.table, training_set.table))
        if self.adapt:
            data = reader.first_chunk
            unlabelled = data.features if len(data.cells) else None
            model = fit(model.options, replace(training_set, unlabelled=unlabelled))
        filler = TargetFiller(
            self.options.target, model.options, training_set.y, self.options.exact_labels
        )
        return _PredictedInput(self._stream_predictions(model, reader, mapper), filler)

    def _predict_from_examples(
        self, examples: Path, queries: Path | None, mapper: BatchMapper
    ) -> _PredictedInput:
        """Fit on a file of examples, and predict the `queries` or else its own unlabelled rows.

        `mapper` works like `map`, and runs the batches here or on a cluster. The result holds
        chunks of rows with their predictions, a writer of predictions into the target and, without
        `queries`, the rows that have a label.
        """
        other_sheet = self.query_sheet if queries == examples else None
        labelled = read_examples(examples, self.options, other_sheet)
        self._check_target(labelled.model_options.kind, self.options.group)
        self._example_cells = labelled.data.cells.take(labelled.example_rows)
        if self.shares and self.shares.by:
            labelled = labelled.without_segment_columns(self.shares.by)
        self.aggregator.skipped_rows = labelled.data.features.take(labelled.skipped_random_rows)
        filler = TargetFiller(
            labelled.target_columns, labelled.model_options, labelled.y, self.options.exact_labels
        )
        if queries is not None:
            return _PredictedInput(self._predict_query_file(labelled, queries, mapper), filler)
        self._check_queries(labelled.data)
        labelled = labelled.without_blank_columns()
        predictions = self._predict_unlabelled_rows(labelled, mapper)
        known_labels = KnownLabels(
            labelled.example_features, labelled.y, labelled.is_chosen, labelled.example_rows
        )
        return _PredictedInput([(labelled.data, predictions)], filler, known_labels)

    def _predict_query_file(
        self, labelled: LabelledDataset, queries: Path, mapper: BatchMapper
    ) -> PredictedChunks:
        """Fit on the `labelled` examples, and return each chunk of `queries` with its predictions.

        Columns that the queries leave blank are left out of the fit. `mapper` works like `map`, and
        runs the batches here or on a cluster.
        """
        reader = self._open_queries(queries, labelled.data)
        data = reader.first_chunk
        if data.cells.origin.questions.other_answers:
            labelled = labelled.without_other_questions(data.cells)
        # Sampling may read the whole file, so it waits until the first chunk gives cause.
        if labelled.find_blank_columns([data.features]):
            labelled = labelled.without_blank_columns(reader.sample_features)
        if (
            self.aggregator.needs_random_sample
            and not self.fill
            and labelled.sample_misses_labelled_queries(reader.sample)
        ):
            self.aggregator.objection = Objection.for_labelled_queries()

        if self._fit_needs_queries and len(data.cells):
            all_rows = np.arange(len(data.cells))  # The first chunk is then the whole file.
            return [(data, self._predict_in_memory(labelled, data, all_rows, all_rows, mapper))]
        model = fit(labelled.model_options, labelled.to_training_set())
        return self._stream_predictions(model, reader, mapper)

    def _predict_unlabelled_rows(
        self, labelled: LabelledDataset, mapper: BatchMapper
    ) -> pl.DataFrame:
        """Fit on a dataset's labelled rows, and predict the others.

        Return the prediction columns for all its rows, empty in the labelled ones. `mapper` works
        like `map`, and runs the batches. Raise an `InputError` if every row has a label, unless a
        single model is used and the user still wants the target filled in or the class shares
        estimated.
        """
        data = labelled.data
        if not len(data.cells):
            raise InputError(f"{data.cells.source} has no rows to answer.")
        query_rows = labelled.unlabelled_rows
        has_other_output = self.fill or self.shares
        if not len(query_rows) and (self.options.group or not has_other_output):
            raise nothing_to_answer_error(labelled)
        if not len(query_rows) and self.fill:
            check_no_placeholder(labelled)
        # The random sample also stands for the rows that were later singled out and labelled.
        audited_rows = np.concatenate([query_rows, labelled.example_rows[labelled.is_chosen]])
        return self._predict_in_memory(labelled, data, query_rows, audited_rows, mapper)

    def _predict_in_memory(
        self,
        labelled: LabelledDataset,
        data: Dataset,
        query_rows: NDArray[np.int64],
        audited_rows: NDArray[np.int64],
        mapper: BatchMapper,
    ) -> pl.DataFrame:
        """Fit on `labelled`, one model for each group if any, and predict `query_rows` of `data`.

        Return the prediction columns for all the rows of `data`, empty in those that are not
        queries. `audited_rows` are the positions in `data` of the rows that the randomly sampled
        examples must be representative of, if an accuracy is promised or class shares are
        estimated. `mapper` works like `map`, and runs the batches here or on a cluster.
        """
        group = self.options.group
        batch_predictions: list[pl.DataFrame] = []
        batch_rows: list[NDArray[np.int64]] = []
        for fitted in fit_groups(labelled, data.take(query_rows), group, adapt=self.adapt):
            model = fitted.model
            if group:
                output_options = self.aggregator.output_options
            else:
                output_options = self._start(model, [data.take(audited_rows)])
            batches = _split_rows(query_rows[fitted.query_rows], model.rows_at_once)
            batch_rows += batches
            predict_batch = partial(predict_output_columns, model, output_options)
            for predicted in mapper(predict_batch, map(data.features.take, batches)):
                self.aggregator.observe(predicted)
                batch_predictions.append(predicted.frame)
        return _scatter_predictions(batch_predictions, batch_rows, len(data.cells))

    def _stream_predictions(
        self, model: Model, reader: QueryReader, mapper: BatchMapper
    ) -> PredictedChunks:
        """Yield each batch of the reader's queries with its predictions, reading only as needed.

        `mapper` works like `map`, and runs the batches here or on a cluster.
        """
        audited = reader.sample if self.aggregator.needs_random_sample else []
        output_options = self._start(model, audited)
        # A cluster takes several batches ahead, and sends back only their predictions.
        pending: deque[Dataset] = deque()

        def feed_batches() -> Iterator[Table]:
            """Yield each batch's features, and queue the batch until its predictions arrive."""
            for chunk in reader:
                for batch in chunk.split(model.rows_at_once):
                    pending.append(batch)
                    yield batch.features

        with ExitStack() as stack:
            advance = None
            for predicted in mapper(
                partial(predict_output_columns, model, output_options), feed_batches()
            ):
                self.aggregator.observe(predicted)
                yield pending.popleft(), predicted.frame
                if advance is None:
                    # The bar waits for the first batch, whose encoding may show a bar of its own.
                    advance = stack.enter_context(progress_bar("Answering", total=None))
                advance(len(predicted.frame))

    @property
    def _fit_needs_queries(self) -> bool:
        """Return whether all the queries must be read before fitting.

        They must if the model is to learn from them too (`adapt`), or if a model is fitted for each
        value that they have in a group column.
        """
        return self.adapt or bool(self.options.group)

    def _open_queries(self, path: Path, examples: Dataset) -> QueryReader:
        """Start reading the queries at `path`: in chunks, or as one if the fit needs them all.

        They are read as the `examples` were, and should have the same columns.
        """
        example_columns = examples.cells.frame.columns
        cells_at_once = None if self._fit_needs_queries else _cells_at_once(len(example_columns))
        options = replace(self.options, sheet=self.query_sheet or self.options.sheet)
        read = partial(
            stream_dataset, path, options, example_columns, cells_at_once, like=examples.features
        )
        can_read_again = path != STANDARD_STREAM and (path.is_file() or path.is_dir())
        reader = QueryReader(read, can_read_again=can_read_again)
        self._check_queries(reader.first_chunk)
        return reader


def _cells_at_once(n_columns: int) -> int:
    """Return how many cells to read as one chunk, from a file of queries with `n_columns` columns.

    It is `CELLS_AT_ONCE`, or the cells of `_MIN_ROWS_AT_ONCE` rows if that is more, since a chunk
    has a fixed cost per column.
    """
    return max(CELLS_AT_ONCE, _MIN_ROWS_AT_ONCE * n_columns)


def _split_rows(rows: NDArray[np.int64], max_rows: int) -> list[NDArray[np.int64]]:
    """Split row positions into one or more batches of nearly equal size, of at most `max_rows`."""
    n_batches = max(1, min(len(rows), 1 + len(rows) // max_rows))
    return np.array_split(rows, n_batches)


def _scatter_predictions(
    batch_predictions: list[pl.DataFrame], batch_rows: list[NDArray[np.int64]], n_rows: int
) -> pl.DataFrame:
    """Return a frame of `n_rows`, with each batch's predictions at its rows and nulls elsewhere.

    `batch_rows` holds the row positions for each frame in `batch_predictions`. Batches may come
    from groups with different classes. A class that a batch lacks gets probability 0 there.
    """
    frame = pl.concat(batch_predictions, how="diagonal_relaxed")
    frame = frame.with_columns(pl.selectors.starts_with(PROBABILITY_PREFIX).fill_null(0))
    # One row of nulls goes at the end, and every row without a prediction points to it.
    indices = np.full(n_rows, len(frame))
    indices[np.concatenate(batch_rows)] = np.arange(len(frame))
    return frame.vstack(frame.clear(1))[indices]
