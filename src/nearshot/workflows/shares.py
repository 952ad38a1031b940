"""`predict --shares`: adding up predictions as they stream past, and writing the shares out."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from nearshot.data import limits
from nearshot.data.cells import fold_case, format_cell
from nearshot.data.output_columns import PROBABILITY_PREFIX, displaced_name
from nearshot.data.segments import SegmentKeys, Segments, read_segment_keys
from nearshot.data.table import Origin, Table
from nearshot.errors import InputError
from nearshot.evaluation.audit import Audit, Objection
from nearshot.evaluation.audit_notices import LeftOutOfSample
from nearshot.evaluation.breakdowns import (
    Breakdown,
    combine_segments,
    draw_like_sample,
)
from nearshot.evaluation.quotations import Quotations
from nearshot.evaluation.sample import RandomExamples
from nearshot.evaluation.shares import KnownLabels, ShareEstimator, Shares
from nearshot.features.text_columns import select_main_text_columns
from nearshot.files.catalogue import write_table
from nearshot.notices import Notice, notify
from nearshot.reports.shares import ShareReport, write_share_report
from nearshot.targets.notation import Array
from nearshot.wording import Option, quote
from nearshot.workflows.added_columns import list_answer_columns
from nearshot.workflows.datasets import Dataset
from nearshot.workflows.prediction_columns import IS_BLANK

_COLUMNS = (
    *("label", "share", "lower", "upper", "rows", "random_labels"),
    *("change_from", "change", "change_lower", "change_upper"),
)
"""The columns of the table of shares, which follow those of the segments."""


class SegmentsUnchecked(Notice):
    """Some segments have no labelled random row, so nothing corrects or bounds their shares."""

    column: str
    segments: list[str]
    says = (
        "No random label has {column:quote} {segments:list}. The shares there are only the model's "
        "guess, and get no interval. To get one, label some random rows of each."
    )


class ExamplesLackSegments(Notice):
    """The examples do not say which segment each is from."""

    column: str
    says = (
        "The examples have no column {column:quote}, so its segments' shares are only the model's "
        "guess, and get no interval. Pass a file of labelled rows that has it."
    )


class SampledUnevenly(Notice):
    """Shares are put together from parts of the rows, which were sampled at different rates."""

    columns: list[str]
    says = (
        "The random labels are spread unevenly over {columns:list}, so each share is added up from "
        "its parts there. A part with few labels or none makes the interval wide."
    )


class SeveralTexts(Notice):
    """The model reads several columns of text, which may be the answers to different questions."""

    columns: list[str]
    option: Option
    says = (
        "The shares are of the rows with any text in {columns:list}. If those are different "
        "questions, name the one that the target is about, as with {option}."
    )


_Cell = tuple[str, ...]
"""A row's segment in each of the columns that the rows are split by."""


class ShareTally:
    """The sums from which each class's share is estimated, over all the rows and by segment.

    Call `check_rows`, then `start` once there is a model, `add` for each chunk, and `write`.

    The rows are split by the columns `by`, and also by any *strata* columns, over whose values the
    random labels are spread unevenly. Each stratum of a segment is corrected by its own labels.

    Parameters
    ----------
    path
        The table of shares to write.
    by
        The columns whose values are segments.
    report_path
        The page of charts to write, if any.
    level
        How often an interval should hold the true share.
    """

    _audit: Audit
    _quotations: Quotations
    _examples: Table
    """All the columns of the model's examples, as far as they are known."""
    _columns: list[str]
    """The columns that the rows are split by: those of `by`, and then any other strata."""
    _strata: list[str]

    def __init__(
        self, path: Path, by: Sequence[str], report_path: Path | None, level: float
    ) -> None:
        if report_path and report_path.suffix.lower() not in (".html", ".htm"):
            raise InputError(Option("report"), " writes a web page, so end its name in .html.")
        self.path = path
        self.by = list({fold_case(name): name for name in by}.values())
        self.report_path = report_path
        self._level = level
        self._segments = [Segments() for _ in self.by]
        self._totals: dict[_Cell, Array] = {}
        """Each class's probability, summed over a cell's predicted rows."""
        self._n_predicted = Counter[_Cell]()
        self._known: list[KnownLabels] = []
        self._known_cells: list[_Cell] = []
        self._source = ""

    def check_rows(self, cells: Table, target_columns: Sequence[str]) -> None:
        """Raise an `InputError` unless the columns `by` can split these rows into segments."""
        answer_columns = {*map(cells.find_column, target_columns), *list_answer_columns(cells)}
        self.by = list(map(cells.require_column, self.by))
        for name in self.by:
            if name in answer_columns:
                raise InputError(
                    Option("by"),
                    f" needs a fact about each row, such as its ward, and {quote(name)} holds "
                    "answers that a model gives.",
                )
            _check_segment_count(len(set(read_segment_keys(cells.columns[name]))), name)

    def start(
        self,
        audit: Audit,
        objection: Objection | None,
        examples: Table,
        queries: Sequence[Dataset],
        strata: list[str],
    ) -> None:
        """Take the `audit` of the model's `examples` against the `queries`, or a sample of them.

        `objection` is any that the files themselves give cause for. With `strata` columns, the
        examples are rightly unlike the queries. They are then compared again, with queries that
        have the same mix of strata.
        """
        self._audit, self._examples, self._strata = audit, examples, strata
        self._columns = list(dict.fromkeys([*self.by, *strata]))
        model = audit.model
        text_names = [c.name for c in model.featurizer.columns or () if c.kind == "text"]
        texts = select_main_text_columns(model.training_set.table, text_names, ())
        self._quotations = Quotations(texts if self.report_path else [])
        if len(texts) > 1 and not model.options.keep:
            notify(SeveralTexts(texts, Option("use", (texts[0],))))
        if strata:
            sample_keys = _join_keys(examples.take(audit.positions), strata)
            keys = [_join_keys(chunk.cells, strata) for chunk in queries]
            is_drawn = draw_like_sample(sample_keys, np.concatenate(keys))
            masks = np.split(is_drawn, np.cumsum(list(map(len, keys))))
            pairs = zip(queries, masks, strict=False)
            drawn = [chunk.features.take(np.flatnonzero(mask)) for chunk, mask in pairs]
            matched = Audit.from_examples(RandomExamples(model), drawn)
            self._audit = replace(matched, objection=objection or matched.objection)

    def add(self, data: Dataset, predictions: pl.DataFrame, known: KnownLabels | None) -> None:
        """Add a chunk of rows, with the model's columns for them and the labels that some have.

        A row that gets no prediction must have a null in the column `IS_BLANK`.
        """
        self._source = data.cells.source
        for name, segments in zip(self.by, self._segments, strict=True):
            segments.add(data.cells.columns[name])
            _check_segment_count(len(segments), name)
        cells = _read_cells(data.cells, self._columns)
        if known and len(known.y):
            self._known.append(known)
            self._known_cells += [cells[position] for position in known.positions]

        rows = np.flatnonzero(~predictions[IS_BLANK].fill_null(True).to_numpy())
        chances = predictions[rows].select(pl.selectors.starts_with(PROBABILITY_PREFIX))
        probabilities = chances.cast(pl.Float64).to_numpy()
        for cell, indices in _group_indices(cells[row] for row in rows).items():
            self._totals[cell] = self._totals.get(cell, 0) + probabilities[indices].sum(axis=0)
            self._n_predicted[cell] += len(indices)
        if self.report_path and len(rows):
            is_likeliest = probabilities == probabilities.max(axis=1, keepdims=True)
            has_label = is_likeliest & (probabilities > 0.5)
            self._quotations.add(data.features.take(rows), has_label, probabilities, is_given=False)

    def write(self, target: Sequence[str], origin: Origin, *, raw: bool) -> None:
        """Write the table of shares in the style of `origin`, and any report on the `target`."""
        estimator = ShareEstimator(self._audit, self._level, self._known)
        all_cells = sorted({*self._totals, *self._known_cells})
        whole = estimator.estimate_whole(self._sum_totals(all_cells), self._n_predicted.total())
        is_corrected = whole.n_random > 0
        if self._strata and is_corrected:
            notify(SampledUnevenly(self._strata))
            whole = combine_segments(self._estimate_strata(estimator, all_cells))
        breakdowns = [self._break_down(estimator, all_cells, name) for name in self.by]
        for breakdown in breakdowns:
            self._report_unchecked(breakdown, is_corrected=is_corrected)

        table = _tabulate(estimator.labels, whole, breakdowns)
        write_table([table], self.path, raw=raw, origin=origin.for_new_table())
        if self.report_path:
            report = self._build_report(estimator, target, whole, breakdowns)
            write_share_report(report, self.report_path)

    def _break_down(
        self, estimator: ShareEstimator, all_cells: list[_Cell], column: str
    ) -> Breakdown:
        """Return the shares of each segment of one column that has rows which are not blank."""
        place = self.by.index(column)
        segments = {}
        for key, name in self._segments[place].list_in_order().items():
            cells = [cell for cell in all_cells if cell[place] == key]
            parts = self._estimate_strata(estimator, cells, column)
            if parts:
                segments[name] = combine_segments(parts)
        return Breakdown(column, segments)

    def _estimate_strata(
        self, estimator: ShareEstimator, cells: list[_Cell], *columns: str
    ) -> list[Shares]:
        """Return the shares of each stratum among some `cells`, which agree in these `columns`."""
        names = [*columns, *self._strata]
        places = [self._columns.index(name) for name in names]

        def find_stratum(cell: _Cell) -> _Cell:
            """Return a cell's segments in the columns that matter here."""
            return tuple(cell[place] for place in places)

        known_rows = _group_indices(map(find_stratum, self._known_cells))
        sample_rows = {}
        if all(map(self._examples.find_column, names)):
            sample_rows = _group_indices(
                _read_cells(self._examples.take(self._audit.positions), names)
            )
        parts = []
        for stratum, indices in _group_indices(map(find_stratum, cells)).items():
            members = [cells[index] for index in indices]
            parts.append(
                estimator.estimate_part(
                    self._sum_totals(members),
                    sum(self._n_predicted[cell] for cell in members),
                    np.isin(np.arange(len(self._known_cells)), known_rows.get(stratum, [])),
                    np.isin(np.arange(len(self._audit.truth)), sample_rows.get(stratum, [])),
                )
            )
        return [part for part in parts if part.n_rows]

    def _sum_totals(self, cells: list[_Cell]) -> Array:
        """Return each class's probability, summed over the predicted rows of some cells."""
        return sum((self._totals[cell] for cell in cells if cell in self._totals), np.zeros(1))

    def _report_unchecked(self, breakdown: Breakdown, *, is_corrected: bool) -> None:
        """Tell the user of any segments that get no interval, though the whole `is_corrected`."""
        names = [name for name, shares in breakdown.segments.items() if not shares.has_intervals]
        if names and not self._examples.find_column(breakdown.column):
            notify(ExamplesLackSegments(breakdown.column))
        elif names and is_corrected:
            notify(SegmentsUnchecked(breakdown.column, names))
            if (
                0 < self._audit.n_not_random <= len(self._audit.truth)
            ):  # More have had their notice.
                notify(LeftOutOfSample(self._audit.n_not_random))

    def _build_report(
        self,
        estimator: ShareEstimator,
        target: Sequence[str],
        whole: Shares,
        breakdowns: list[Breakdown],
    ) -> ShareReport:
        """Return all that the page of charts shows."""
        start = 0
        for known in self._known:
            rows = slice(start, start + len(known.y))
            has_label, probabilities = estimator.known_memberships, estimator.known_probabilities
            self._quotations.add(
                known.features, has_label[rows], probabilities[rows], is_given=True
            )
            start = rows.stop

        audit = self._audit
        options = audit.model.options
        notation = options.kind.notation
        descriptions = {format_cell(label): text for label, text in options.classes.items()}
        names = list(map(format_cell, estimator.labels))
        return ShareReport(
            source=Path(self._source).name,
            target=target,
            descriptions={name: descriptions.get(name, "") for name in names},
            level=self._level,
            whole=whole,
            breakdowns=breakdowns,
            n_labelled=whole.n_rows - self._n_predicted.total(),
            allows_several=options.kind.supports("label_separator"),
            truth=notation.memberships(audit.truth, estimator.labels),
            predicted=notation.memberships(audit.sample.predicted, estimator.labels),
            quotations=self._quotations.by_label,
            objection=audit.objection.why if audit.objection else "",
        )


def _read_cells(table: Table, columns: Sequence[str]) -> list[_Cell]:
    """Return each row's segments in these `columns`."""
    keys = [read_segment_keys(table.columns[table.require_column(name)]) for name in columns]
    return list(zip(*keys, strict=True)) if keys else [()] * len(table)


def _join_keys(table: Table, columns: Sequence[str]) -> SegmentKeys:
    """Return one key for each row, which tells its segments in all these `columns`."""
    return np.array(["\t".join(cell) for cell in _read_cells(table, columns)], dtype=object)


def _group_indices(cells: Iterable[_Cell]) -> dict[_Cell, list[int]]:
    """Return the places at which each distinct one of some `cells` occurs."""
    indices = defaultdict[_Cell, list[int]](list)
    for index, cell in enumerate(cells):
        indices[cell].append(index)
    return indices


def _check_segment_count(n_segments: int, column: str) -> None:
    """Raise an `InputError` if a column has too many values to report shares for each."""
    remedy = "Use a column with fewer values, such as the month in place of the date."
    limits.SEGMENTS.check(n_segments, f"The column {quote(column)}", remedy)


def _tabulate(labels: list[object], whole: Shares, breakdowns: list[Breakdown]) -> pl.DataFrame:
    """Return the table of shares: the rows for the whole, and then those for each segment."""
    if not breakdowns:
        return whole.to_frame(labels)

    def describe(shares: Shares) -> pl.DataFrame:
        """Return one set of shares, with the numbers of rows that they are of and rest on."""
        counts = {"rows": pl.lit(shares.n_rows), "random_labels": pl.lit(shares.n_random)}
        return shares.to_frame(labels).with_columns(**counts)

    frames = [describe(whole)]
    segment_columns = []
    for breakdown in breakdowns:
        column = breakdown.column
        column = displaced_name(column) if fold_case(column) in _COLUMNS else column
        segment_columns.append(column)
        change = breakdown.change
        for name, shares in breakdown.segments.items():
            frame = describe(shares).with_columns(pl.lit(name).alias(column))
            if not shares.has_intervals:
                frame = frame.drop("lower", "upper")
            if change and name == change.later:
                frame = frame.with_columns(
                    change_from=pl.lit(change.earlier), change=change.estimates
                )
                if change.has_intervals:
                    frame = frame.with_columns(change_lower=change.lower, change_upper=change.upper)
            frames.append(frame)
    table = pl.concat(frames, how="diagonal_relaxed")
    if "change" in table.columns and "change_lower" not in table.columns:
        table = table.with_columns(
            change_lower=pl.lit(None, pl.Float64), change_upper=pl.lit(None, pl.Float64)
        )
    return pl.DataFrame(
        [table[name] for name in (*segment_columns, *_COLUMNS) if name in table.columns]
    )
