"""Predicting a table's rows, as the columns that `nearshot predict` adds to them."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import polars as pl

from nearshot.data.matching import align_columns
from nearshot.data.output_columns import (
    ACCEPTED,
    CERTIFIED,
    FAMILIARITY,
    PREDICTION,
    probability_column,
)
from nearshot.data.table import Table
from nearshot.errors import InputError
from nearshot.evaluation.audit import mask_accepted_rows
from nearshot.model.blanks import blank_rows_for_model
from nearshot.model.evidence import evidence_columns
from nearshot.model.model import Model
from nearshot.model.prediction import Prediction, predict_in_strips
from nearshot.model.reasons import reason_columns
from nearshot.model.shift import QuerySample
from nearshot.wording import Option

MAX_REASONS = 100
"""The largest number of reasons that can be asked for, for each row."""
IS_BLANK = "is_blank"
"""The name of an internal column that marks blank rows. It is dropped before any output."""


@dataclass(frozen=True)
class OutputOptions:
    """Which optional columns to add to each predicted row."""

    probabilities: bool = False
    """Whether to add a column for each class's probability."""
    explain: int = 0
    """How many examples to cite as evidence for each prediction."""
    level: float = 0.9
    """How often an interval should hold the true value."""
    reasons: int = 0
    """How many of the columns, words or regions of an image that counted most to name."""
    min_accepted_confidence: float | None = None
    """The threshold for the column "accepted". With None, that column is not added."""
    marks_blanks: bool = False
    """Whether to add the internal column `IS_BLANK`."""

    def __post_init__(self) -> None:
        """Raise an `InputError` if `explain`, `reasons` or `level` is out of range.

        `explain` counts the examples to cite for each prediction (0 or more), `reasons` counts the
        columns, words or image regions to name (0 to 100), and `level` is the coverage of intervals
        (strictly between 0 and 1).
        """
        if self.explain < 0:
            raise InputError(Option("explain"), " must be 0 or more.")
        if not 0 <= self.reasons <= MAX_REASONS:
            raise InputError(Option("reasons"), f" must be from 0 to {MAX_REASONS}.")
        if not 0 < self.level < 1:
            raise InputError(Option("level"), " must lie between 0 and 1.")


class PredictedRows(NamedTuple):
    """The result of predicting one batch of queries."""

    frame: pl.DataFrame
    """The columns to add, with a row for each query."""
    shift_sample: QuerySample | None
    """A sample of the queries, to compare with the examples. It is None for fewer than two rows."""


def predict_output_columns(
    model: Model, output_options: OutputOptions, table: Table
) -> PredictedRows:
    """Predict a table's rows, and return the columns to add and a sample of the rows.

    The sample is later compared with the examples, to detect distribution shift, and is None for
    fewer than two rows. A table with no rows is still checked, and gives a frame with the right
    columns and types.
    """
    build_columns = partial(_build_columns, output_options=output_options)
    if not len(table):
        model.featurizer.check_rows(align_columns(table, model.training_set.table))
        any_prediction = Prediction(model, model.examples.placeholder_row)
        return PredictedRows(build_columns(any_prediction).clear(), shift_sample=None)

    # Finding reasons encodes altered copies of each text or image.
    encodes = output_options.reasons > 0
    if len(table) == 1:  # One row cannot show a shift.
        frame = predict_in_strips(model, table, build_columns, runs_encoders=encodes)[0]
        return PredictedRows(frame, shift_sample=None)

    strips = predict_in_strips(
        model,
        table,
        lambda prediction: (build_columns(prediction), QuerySample.from_prediction(prediction)),
        runs_encoders=encodes,
    )
    frames, shift_samples = zip(*strips, strict=True)
    return PredictedRows(
        pl.concat(frames, how="vertical_relaxed"), QuerySample.merge(shift_samples)
    )


def _build_columns(prediction: Prediction, output_options: OutputOptions) -> pl.DataFrame:
    """Return the output columns for a batch: predicted values, uncertainty and familiarity.

    Familiarity runs from 0, for a row far from all the examples, to 1. Any optional columns that
    `output_options` ask for follow, such as class probabilities or cited examples.
    """
    model = prediction.model
    values = prediction.coder.notation.to_column(
        prediction.values(), model.example_display["label"], model.options.form
    )
    columns: dict[str, Any] = {PREDICTION: values, **prediction.uncertainty(output_options.level)}
    columns[FAMILIARITY] = pl.Series(prediction.familiarity(), nan_to_null=True)
    if output_options.min_accepted_confidence is not None:
        columns[ACCEPTED] = mask_accepted_rows(prediction, output_options.min_accepted_confidence)
    if output_options.probabilities:
        probabilities = prediction.coder.probabilities_by_class(prediction.scores)
        columns |= {probability_column(label): column for label, column in probabilities.items()}
    if output_options.marks_blanks:
        # Only the single stand-in row for an empty table comes without its table.
        table = prediction.table
        columns[IS_BLANK] = [False] if table is None else blank_rows_for_model(model, table)
    if model.recipe.can_certify:
        columns[CERTIFIED] = prediction.certify()
    reasons = reason_columns(prediction, output_options.reasons)
    evidence = evidence_columns(prediction, output_options.explain)
    return pl.DataFrame(columns).hstack(reasons + evidence)
