"""Results about all the queries together, gathered while their predictions stream past."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from nearshot.data.output_columns import ACCEPTED, PROBABILITY_PREFIX
from nearshot.data.table import Table
from nearshot.errors import InputError
from nearshot.evaluation.audit import Audit, Objection, check_fraction
from nearshot.evaluation.sample import RandomExamples
from nearshot.model.model import Model
from nearshot.model.prediction import BlankRows
from nearshot.model.shift import QuerySample, report_shift
from nearshot.notices import notify
from nearshot.targets.kind import TargetKind
from nearshot.wording import Option
from nearshot.workflows.prediction_columns import IS_BLANK, OutputOptions, PredictedRows


@dataclass
class PredictionAggregator:
    """An accumulator over batches of predictions, for results that concern all the queries.

    These are the counts of predicted and accepted rows, and the notices about blank rows and
    distribution shift. Call `check_supported` before fitting, and `start` after it. Pass each batch
    to `observe` and to `count_and_trim`. End with `report`.
    """

    output_options: OutputOptions
    """The columns that the user asked for."""
    accuracy: float | None = None
    """The accuracy to promise for the accepted rows. With None, no row is marked as accepted."""
    takes_shares: bool = False
    """Whether each class's share of the rows is to be estimated, which needs probabilities."""
    objection: Objection | None = None
    """Why the examples are no fair sample, if the files show a reason that the model cannot."""
    skipped_rows: Table | None = None
    """The features of the rows that were drawn at random for labelling, but got no label."""
    uneven_columns: Sequence[str] = ()
    """The columns over whose values the random examples are spread unevenly."""
    n_predicted: int = 0
    """How many rows have been given a prediction so far."""
    n_accepted: int = 0
    """How many of those are confident enough to go unchecked."""
    audit: Audit | None = None
    """How the random examples compare with the queries, if that is needed. `start` sets it."""

    _model: Model | None = None
    """The one model that predicts every row. It stays None if each group has its own."""
    _min_accepted_confidence: float | None = None
    _n_blank: int = 0
    _shift_sample: QuerySample | None = None

    def __post_init__(self) -> None:
        """Turn on the internal output column that flags blank rows, and validate `accuracy`.

        Raise an `InputError` if `accuracy` is given and is not a fraction between 0 and 1.
        """
        self.output_options = replace(self.output_options, marks_blanks=True)
        if self.accuracy is not None:
            check_fraction(self.accuracy, Option("accept"))

    @property
    def needs_random_sample(self) -> bool:
        """Return whether the user asked for a result that needs randomly sampled examples.

        There are two: marking predictions as accepted (safe to leave unchecked at a promised
        accuracy), and estimating each class's share of the rows.
        """
        return bool(self.accuracy or self.takes_shares)

    def check_supported(self, kind: TargetKind, group: str | None) -> None:
        """Raise an `InputError` if `--accept` or `--shares` was given but cannot be honoured.

        The first marks the predictions that are safe to leave unchecked, and the second estimates
        each class's share of the rows. Both need a `kind` of target that has classes, and a single
        model, so no `group` column.
        """
        if not self.needs_random_sample:
            return
        option = Option("accept" if self.accuracy else "shares")
        if not kind.supports("promises"):
            remedy = "For numbers, lower and upper say how far to trust each answer."
            raise InputError(option, f" is for classes, but the task is {kind.task}. {remedy}")
        if group:
            problem = " needs one model and one sample of rows, so it cannot go with "
            raise InputError(option, problem, Option("group"), ".")

    def start(
        self, model: Model, queries: Sequence[Table], random_examples: RandomExamples | None = None
    ) -> OutputOptions:
        """Take the one `model` that will predict every row, and return the columns to ask it for.

        If the user wants class shares, or predictions accepted at a promised accuracy, this checks
        that the model's randomly sampled examples are representative of `queries`, which are the
        rows to predict or a random sample of them. It also finds the least confidence at which to
        accept a prediction. `random_examples` holds those examples' held-out predictions, if
        already computed.
        """
        self._model = model
        if not self.needs_random_sample:
            return self.output_options
        audit = Audit.from_examples(random_examples or RandomExamples(model), queries)
        to_skips = (
            Objection.from_skipped_draws(model, self.skipped_rows) if self.skipped_rows else None
        )
        self.objection = to_skips or self.objection
        to_spread = (
            Objection.for_uneven_columns(self.uneven_columns) if self.uneven_columns else None
        )
        self.audit = replace(audit, objection=self.objection or to_spread or audit.objection)
        threshold = self.audit.find_threshold(self.accuracy) if self.accuracy else None
        self._min_accepted_confidence = threshold
        needs_probabilities = self.output_options.probabilities or self.takes_shares
        return replace(
            self.output_options,
            probabilities=needs_probabilities,
            min_accepted_confidence=threshold,
        )

    def observe(self, predicted: PredictedRows) -> None:
        """Count a predicted batch's blank rows, and merge its sampled rows into a running sample.

        `report` later compares that sample with the examples, to detect distribution shift. The
        sample is kept only if one model predicts every row.
        """
        samples = [sample for sample in (self._shift_sample, predicted.shift_sample) if sample]
        if self._model and samples:
            self._shift_sample = QuerySample.merge(samples)
        self._n_blank += int(predicted.frame[IS_BLANK].sum())

    def count_and_trim(self, predictions: pl.DataFrame) -> pl.DataFrame:
        """Add a chunk's `predictions` to the running totals, and drop its internal columns.

        The totals are the numbers of predicted and accepted (safe to leave unchecked) rows. A row
        that gets no prediction must have a null in the column `IS_BLANK`. The returned frame lacks
        that column, and the probabilities unless the user asked for them.
        """
        is_blank = predictions[IS_BLANK]
        self.n_predicted += is_blank.count()
        if self.accuracy:
            self.n_accepted += int(predictions[ACCEPTED].sum())
        # Taking columns by name is far quicker than a query, which matters for a single row.
        names = [name for name in predictions.columns if name != IS_BLANK]
        if not self.output_options.probabilities:
            names = [name for name in names if not name.startswith(PROBABILITY_PREFIX)]
        return pl.DataFrame([predictions.get_column(name) for name in names])

    def report(self) -> None:
        """Give the user the notices that concern all the predicted rows together.

        They say if some rows were blank (only for a model that reads both text and other columns),
        if the rows are distributed unlike the examples, and if the predictions that were accepted
        (as safe to leave unchecked) tend to miss a rare class. There are none if each group has its
        own model.
        """
        # A model that reads only text has reported its blank rows already.
        if self._model and self._n_blank and _reads_text_and_other_columns(self._model):
            notify(BlankRows("", self._n_blank))
        if self._model and self._shift_sample:
            report_shift(self._model, self._shift_sample)
        if self.audit and self._min_accepted_confidence is not None:
            self.audit.report_missed_rare_classes(self._min_accepted_confidence, self.n_accepted)


def _reads_text_and_other_columns(model: Model) -> bool:
    """Return whether the model reads both a column of text and a column of another kind."""
    column_kinds = {column.kind for column in model.featurizer.columns or ()}
    return "text" in column_kinds and len(column_kinds) > 1
