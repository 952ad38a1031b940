"""`predict --shares`: adding up predictions as they stream past, and writing the shares out."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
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
from nearshot.evaluation.breakdowns import (
    Breakdown,
    combine_segments,
    draw_like_sample,
    is_sampled_unevenly,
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
    """The whole is put together from its segments, since they were sampled at different rates."""

    column: str
    says = (
        "The random labels are spread unevenly over {column:quote}, so the shares of all the rows "
        "are added up from those of its segments."
    )
    severity = "note"


@dataclass
class _SegmentTally:
    """What has been seen of the segments of one column."""

    column: str
    segments: Segments = field(default_factory=Segments)
    totals: dict[str, Array] = field(default_factory=dict)
    """For each segment, its predicted rows' summed probabilities, and last their number."""
    known_keys: list[SegmentKeys] = field(default_factory=list)
    """The segments of the labelled rows, in chunks."""
    example_keys: SegmentKeys | None = None
    """The segment of each of the model's examples, if that is known."""


class ShareTally:
    """The sums from which each class's share is estimated, over all the rows and by segment.

    Call `note_examples`, then `start` once there is a model, `add` for each chunk, and `write`.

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

    def __init__(
        self, path: Path, by: Sequence[str], report_path: Path | None, level: float
    ) -> None:
        self.path = path
        self.by = list({fold_case(name): name for name in by}.values())
        self.report_path = report_path
        self._level = level
        self._tallies = [_SegmentTally(name) for name in self.by]
        self._uneven_tally: _SegmentTally | None = None
        self._total: Array = np.zeros(1)
        """The predicted rows' summed probabilities, and last their number."""
        self._known: list[KnownLabels] = []
        self._source = ""

    def check_rows(self, cells: Table, target_columns: Sequence[str]) -> None:
        """Raise an `InputError` unless the columns `by` can split these rows into segments."""
        answer_columns = {*map(cells.find_column, target_columns), *list_answer_columns(cells)}
        for tally in self._tallies:
            tally.column = cells.require_column(tally.column)
            if tally.column in answer_columns:
                raise InputError(
                    Option("by"),
                    f" needs a fact about each row, such as its ward, and {quote(tally.column)} "
                    "holds answers that a model gives.",
                )
            _check_segment_count(
                len(set(read_segment_keys(cells.columns[tally.column]))), tally.column
            )

    def note_examples(self, cells: Table) -> None:
        """Note the segment of each of the model's examples, which are the rows of `cells`."""
        for tally in self._tallies:
            name = cells.find_column(tally.column)
            if name:
                tally.example_keys = read_segment_keys(cells.columns[name])

    def start(self, audit: Audit, objection: Objection | None, queries: Sequence[Dataset]) -> None:
        """Take the `audit` of the model's examples against the `queries`, or a sample of them.

        If the segments were sampled at different rates, the examples are rightly unlike the
        queries. They are then compared again, with queries that have the same mix of segments.
        `objection` is any that the files themselves give cause for.
        """
        self._audit = audit
        model = audit.model
        text_names = [c.name for c in model.featurizer.columns or () if c.kind == "text"]
        quoted = select_main_text_columns(model.training_set.table, text_names, ())
        self._quotations = Quotations(quoted if self.report_path else [])
        for tally in self._tallies:
            if tally.example_keys is None:
                continue
            sample_keys = tally.example_keys[audit.positions]
            keys = [read_segment_keys(chunk.cells.columns[tally.column]) for chunk in queries]
            if is_sampled_unevenly(sample_keys, np.concatenate(keys)):
                is_drawn = draw_like_sample(sample_keys, np.concatenate(keys))
                masks = np.split(is_drawn, np.cumsum(list(map(len, keys))))
                pairs = zip(queries, masks, strict=False)
                drawn = [chunk.features.take(np.flatnonzero(mask)) for chunk, mask in pairs]
                matched = Audit.from_examples(RandomExamples(model), drawn)
                self._audit = replace(matched, objection=objection or matched.objection)
                self._uneven_tally = tally
                return

    def add(self, data: Dataset, predictions: pl.DataFrame, known: KnownLabels | None) -> None:
        """Add a chunk of rows, with the model's columns for them and the labels that some have.

        A row that gets no prediction must have a null in the column `IS_BLANK`.
        """
        self._source = data.cells.source
        rows = np.flatnonzero(~predictions[IS_BLANK].fill_null(True).to_numpy())
        chances = predictions[rows].select(pl.selectors.starts_with(PROBABILITY_PREFIX))
        probabilities = chances.cast(pl.Float64).to_numpy()
        addends = np.column_stack([probabilities, np.ones(len(rows))])
        self._total = self._total + addends.sum(axis=0)
        if known and len(known.y):
            self._known.append(known)
        for tally in self._tallies:
            keys = tally.segments.add(data.cells.columns[tally.column])
            _check_segment_count(len(tally.segments), tally.column)
            for key in np.unique(keys[rows]):
                tally.totals[key] = tally.totals.get(key, 0) + addends[keys[rows] == key].sum(
                    axis=0
                )
            if known:
                tally.known_keys.append(keys[known.positions])
        if self.report_path and len(rows):
            is_likeliest = probabilities == probabilities.max(axis=1, keepdims=True)
            has_label = is_likeliest & (probabilities > 0.5)
            self._quotations.add(data.features.take(rows), has_label, probabilities, is_given=False)

    def write(self, target: str, origin: Origin, *, raw: bool) -> None:
        """Write the table of shares in the style of `origin`, and any report on the `target`."""
        estimator = ShareEstimator(self._audit, self._level, self._known)
        whole = estimator.estimate_whole(self._total[:-1], int(self._total[-1]))
        breakdowns = [self._break_down(estimator, tally) for tally in self._tallies]
        for tally, breakdown in zip(self._tallies, breakdowns, strict=True):
            if tally is self._uneven_tally and whole.n_random:
                notify(SampledUnevenly(tally.column))
                whole = combine_segments(list(breakdown.segments.values()))
            unchecked = [
                name for name, shares in breakdown.segments.items() if not shares.has_intervals
            ]
            if unchecked and tally.example_keys is None:
                notify(ExamplesLackSegments(tally.column))
            elif unchecked and whole.n_random:
                notify(SegmentsUnchecked(tally.column, unchecked))
        table = _tabulate(estimator.labels, whole, breakdowns)
        write_table([table], self.path, raw=raw, origin=origin.for_new_table())
        if self.report_path:
            report = self._build_report(estimator, target, whole, breakdowns)
            write_share_report(report, self.report_path)

    def _break_down(self, estimator: ShareEstimator, tally: _SegmentTally) -> Breakdown:
        """Return the shares of each segment of one column that has rows which are not blank."""
        known_keys = np.concatenate([np.zeros(0, dtype=object), *tally.known_keys])
        sample_keys = np.full(len(self._audit.truth), None)
        if tally.example_keys is not None:
            sample_keys = tally.example_keys[self._audit.positions]
        segments = {}
        for key, name in tally.segments.list_in_order().items():
            total = tally.totals.get(key, np.zeros(1))
            shares = estimator.estimate_part(
                total[:-1], int(total[-1]), known_keys == key, sample_keys == key
            )
            if shares.n_rows:
                segments[name] = shares
        return Breakdown(tally.column, segments)

    def _build_report(
        self, estimator: ShareEstimator, target: str, whole: Shares, breakdowns: list[Breakdown]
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
            n_labelled=whole.n_rows - int(self._total[-1]),
            allows_several=options.kind.supports("label_separator"),
            truth=notation.memberships(audit.truth, estimator.labels),
            predicted=notation.memberships(audit.sample.predicted, estimator.labels),
            quotations=self._quotations.by_label,
            objection=audit.objection.why if audit.objection else "",
        )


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
