"""What `predict` adds to each row."""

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
from nearshot.evaluation.audit import accepted
from nearshot.model.blanks import blank_rows
from nearshot.model.evidence import evidence_columns
from nearshot.model.model import Model
from nearshot.model.prediction import Prediction, predict_in_strips
from nearshot.model.reasons import reason_columns
from nearshot.model.shift import Glimpse
from nearshot.wording import Option

MOST_REASONS = 100
IS_BLANK = "is_blank"


@dataclass(frozen=True)
class OutputOptions:
    probabilities: bool = False
    explain: int = 0
    level: float = 0.9
    reasons: int = 0
    accept_from: float | None = None
    """The least confidence that is accepted."""
    marks_blanks: bool = False
    """Whether to add the column IS_BLANK, which is for no output."""

    def __post_init__(self) -> None:
        if self.explain < 0:
            raise InputError(Option("explain"), " must be 0 or more.")
        if not 0 <= self.reasons <= MOST_REASONS:
            raise InputError(Option("reasons"), f" must be from 0 to {MOST_REASONS}.")
        if not 0 < self.level < 1:
            raise InputError(Option("level"), " must lie between 0 and 1.")


class PredictedRows(NamedTuple):
    frame: pl.DataFrame
    glimpses: list[Glimpse]


def answer(model: Model, asked: OutputOptions, table: Table) -> PredictedRows:
    if not len(table):  # Only the columns' names and types are wanted, so any row will do.
        model.featurizer.check_rows(align_columns(table, model.training_set.table))
        return PredictedRows(_columns(Prediction(model, model.examples.any_row), asked).clear(), [])
    if len(table) == 1:  # One row shows no shift.
        ask = partial(_columns, asked=asked)
        return PredictedRows(predict_in_strips(model, table, ask, encodes=asked.reasons > 0)[0], [])
    strips = predict_in_strips(
        model,
        table,
        lambda rows: (_columns(rows, asked), Glimpse.of(rows)),
        encodes=asked.reasons > 0,
    )
    frames, glimpses = zip(*strips, strict=True)
    return PredictedRows(pl.concat(frames, how="vertical_relaxed"), [Glimpse.joined(glimpses)])


def _columns(rows: Prediction, asked: OutputOptions) -> pl.DataFrame:
    model = rows.model
    values = rows.coder.notation.to_column(
        rows.values(), model.example_display["label"], model.options.form
    )
    columns: dict[str, Any] = {PREDICTION: values, **rows.uncertainty(asked.level)}
    columns[FAMILIARITY] = pl.Series(rows.familiarity(), nan_to_null=True)
    if asked.accept_from is not None:
        columns[ACCEPTED] = accepted(rows, asked.accept_from)
    if asked.probabilities:
        chances = rows.coder.probabilities_by_class(rows.scores)
        columns |= {probability_column(label): column for label, column in chances.items()}
    if asked.marks_blanks:
        columns[IS_BLANK] = [False] if rows.table is None else blank_rows(model, rows.table)
    if model.recipe.certifies:
        columns[CERTIFIED] = rows.certified()
    why = reason_columns(rows, asked.reasons) + evidence_columns(rows, asked.explain)
    return pl.DataFrame(columns).hstack(why)
