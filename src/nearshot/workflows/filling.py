"""Writing labels and predictions into a file's target column.

This is the one writer of filled files, for `predict --fill` and for a labelling job's export.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearshot.data.cells import format_cells
from nearshot.data.lists import parse_bracketed_list
from nearshot.data.output_columns import (
    PREDICTION,
    blank_out_other_rows,
    is_output_column,
    with_source,
)
from nearshot.data.placeholders import LooksUnlabelled
from nearshot.data.table import Table
from nearshot.data.target_cells import extract_labels, mask_stand_ins
from nearshot.data.tick_boxes import find_marks, to_tick_column
from nearshot.errors import InputError
from nearshot.evaluation.shares import KnownLabels
from nearshot.model.options import Options
from nearshot.notices import collect_notices, notify
from nearshot.targets.notation import Array
from nearshot.wording import Option, quote
from nearshot.workflows.added_columns import is_filled_file
from nearshot.workflows.datasets import Dataset
from nearshot.workflows.earlier_predictions import clear_unreviewed_predictions
from nearshot.workflows.prediction_columns import IS_BLANK
from nearshot.workflows.random_rows import mask_chosen_rows
from nearshot.workflows.target_columns import DEFAULT_TARGET, read_target


class RowValues(NamedTuple):
    """What goes into each row's target, and where it comes from."""

    values: pl.Series
    is_kept: NDArray[np.bool_]
    """Whether the input's own cell stays as it is written, in place of the value."""
    is_given: NDArray[np.bool_]
    """Whether the row has a person's label."""
    is_predicted: NDArray[np.bool_]
    """Whether the row has a prediction. A row that also has a label counts as given."""


class FilledChunk(NamedTuple):
    """Some consecutive rows of a filled file, and the labels that they had already."""

    cells: pl.DataFrame
    """The input's columns, with the target filled in."""
    predictions: pl.DataFrame
    """The column "source", then the model's columns, which are empty in labelled or blank rows."""
    known_labels: KnownLabels


@dataclass(frozen=True)
class TargetFiller:
    """A writer of values into a table's target, in the style in which the table has its labels."""

    target_columns: tuple[str, ...]
    """The names of the target's columns. If there are none, the column "label" is filled."""
    model_options: Options
    y: Array
    """The examples' labels, whose spellings a table's own labels are matched to."""
    exact_labels: bool
    """Whether labels that differ only in case, spacing or a final .,;: are kept apart."""

    def fill_unlabelled(
        self, data: Dataset, cells: pl.DataFrame, predictions: pl.DataFrame
    ) -> FilledChunk:
        """Write `predictions` into the target of each row of `data` that has no label.

        `cells` are the data's cells in the types in which they are to be written. `predictions`
        holds the model's columns for the same rows, including `IS_BLANK`, which flags the rows
        whose features are empty. Predictions that an earlier run left in the target are replaced
        unless a person reviewed them. Blank rows are left empty, and a missing target column is
        added. The result holds the filled cells, the columns to add ("source" and the model's), and
        the rows that had a label already.
        """
        table = data.cells
        target_columns = self._find_target_columns(table)
        missing = [pl.lit(None).alias(name) for name in target_columns if name not in table.columns]
        table = replace(table, cells=table.frame.with_columns(missing))
        table, y, has_label = self._read_labels(table, target_columns)

        is_blank = predictions[IS_BLANK].fill_null(False).to_numpy() & ~has_label
        new_values = blank_out_other_rows(predictions, ~is_blank)[PREDICTION]
        rows = RowValues(new_values, is_kept=has_label, is_given=has_label, is_predicted=~is_blank)
        filler = replace(self, target_columns=tuple(target_columns))
        cells, predictions = filler.fill(table, cells.with_columns(missing), rows, predictions)
        if is_filled_file(table.frame) and PREDICTION in table.columns:
            # A corrected row keeps its old prediction, which shows that it is not a random one.
            old_values = _cast_like(
                table.columns[PREDICTION], new_values, decimal_comma=table.origin.decimal_comma
            )
            merged_values = old_values.zip_with(pl.Series(has_label), new_values)
            predictions = predictions.with_columns(merged_values)

        positions = np.flatnonzero(has_label)
        is_chosen = mask_chosen_rows(table)[positions]
        known_labels = KnownLabels(
            data.features.take(positions), y[positions], is_chosen, positions
        )
        return FilledChunk(cells, predictions, known_labels)

    def fill(
        self, table: Table, cells: pl.DataFrame, rows: RowValues, predictions: pl.DataFrame
    ) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Write each row's value into the target, and return the output's left and right parts.

        `rows` holds each row's label or prediction, and masks that say which it is. The left part
        is `cells`, the cells of `table` as they are to be written, with those values in the target.
        The right part is a column "source", which says "given" or "predicted", and then the columns
        of `predictions`, emptied wherever a row is not predicted. `append_output_columns` joins the
        two.
        """
        # A row that gets no value keeps what stood for none, such as -1.
        unlabelled = self.model_options.unlabelled
        has_stand_in = mask_stand_ins(table, self._find_target_columns(table), unlabelled)
        is_kept = rows.is_kept | (has_stand_in & ~rows.is_given & ~rows.is_predicted)
        filled_cells = self._write_target(table, cells, rows.values, is_kept)
        return filled_cells, with_source(predictions, rows.is_given, rows.is_predicted)

    def _find_target_columns(self, table: Table) -> list[str]:
        """Return the names of the columns to fill, as the table spells any that it has already.

        Raise an `InputError` if it is unclear which column to fill, or if the target has the name
        of a column that filling adds.
        """
        if not self.target_columns:
            # The default name is safe only for a new column, or for one that was filled before.
            has_default_target = bool(table.find_column(DEFAULT_TARGET))
            if has_default_target != is_filled_file(table.frame):
                problem = (
                    f"{table.message_prefix}say which column holds the labels, or is to, with "
                )
                raise InputError(problem, Option("target"), ".")
        for name in self.target_columns:
            if is_output_column(name):
                raise InputError(
                    f"The target {quote(name)} has the name of a column that ",
                    Option("fill"),
                    " adds. Rename it.",
                )
        names = self.target_columns or (DEFAULT_TARGET,)
        return [table.find_column(name) or name for name in names]

    def _read_labels(
        self, table: Table, target_columns: list[str]
    ) -> tuple[Table, Array, NDArray[np.bool_]]:
        """Read the labels that people gave a table's rows. Warn only of one that may mean none.

        Return three things: the table with its target emptied wherever it holds an earlier run's
        prediction that nobody changed or confirmed, each row's label, and a mask of the rows that
        have one.
        """
        options = self.model_options
        known = list(options.append_named_classes(self.y))
        # These labels are only copied to the output, or were reported on before.
        with collect_notices() as notices:
            table = clear_unreviewed_predictions(
                table,
                target_columns,
                options.form,
                options.unlabelled,
                exact_labels=self.exact_labels,
            )
            y, has_label = read_target(
                table, target_columns, options, known, exact_labels=self.exact_labels
            )
        for notice in notices:
            if isinstance(notice, LooksUnlabelled):
                notify(notice)
        return table, y, has_label

    def _write_target(
        self, table: Table, cells: pl.DataFrame, values: pl.Series, is_kept: NDArray[np.bool_]
    ) -> pl.DataFrame:
        """Return the table's `cells` with `values` in the target, except where `is_kept`.

        Several target columns each get yes or no, for whether the row's value includes their label.
        """
        target_columns = self._find_target_columns(table)
        new_columns = [values]
        if len(target_columns) > 1:
            new_columns = self._to_indicator_columns(values, table, target_columns)
        decimal_comma = table.origin.decimal_comma
        return cells.with_columns(
            _merge_columns(cells[name], new_column, is_kept, decimal_comma=decimal_comma)
            for name, new_column in zip(target_columns, new_columns, strict=True)
        )

    def _to_indicator_columns(
        self, values: pl.Series, table: Table, target_columns: list[str]
    ) -> list[pl.Series]:
        """Convert a column of label sets to one column of yes and no for each target column.

        They are 1 and 0, unless the table's target has words for them, such as "x". A row with no
        value is null in all of them.
        """
        notation = self.model_options.kind.notation
        label_format = self.model_options.form
        label_sets, has_value = notation.read_column(
            Table(values.to_frame()),
            values.name,
            exact=True,
            known=list(self.model_options.append_named_classes(self.y)),
            form=label_format,
        )
        labels = extract_labels(table, target_columns, self.model_options.unlabelled)
        marks = find_marks(labels, target_columns, label_format.marks)
        memberships = notation.memberships(label_sets, label_format.columns)
        has_tick = memberships.sum(axis=1) > 0
        columns = [
            to_tick_column(is_ticked, has_tick, column_marks, table.columns[name].dtype)
            for name, column_marks, is_ticked in zip(
                target_columns, marks, memberships.T, strict=True
            )
        ]
        # The word for not ticked is missing from `marks` if the user said that it means no label.
        for index, (no, _) in enumerate(find_marks(table, target_columns)):
            if no and columns[index].dtype == pl.String:
                columns[index] = columns[index].fill_null(no)
        return [column.scatter(np.flatnonzero(~has_value), None) for column in columns]


def _merge_columns(
    old: pl.Series, new: pl.Series, is_kept: NDArray[np.bool_], *, decimal_comma: bool
) -> pl.Series:
    """Return a column with the `old` cells in the rows where `is_kept`, and `new` ones elsewhere.

    Its type follows from the two columns' types alone, so that every chunk of a file gets the same.
    If no other type holds both, it is text, whose numbers may have a `decimal_comma`.
    """
    if old.dtype == pl.Object:
        rows = zip(old.to_list(), new.to_list(), is_kept, strict=True)
        cells = [old_cell if keeps_old else new_cell for old_cell, new_cell, keeps_old in rows]
        return pl.Series(old.name, cells, dtype=pl.Object)
    if old.dtype == pl.List and new.dtype != pl.List:
        new = new.reshape((-1, 1)).arr.to_list()
    elif new.dtype.is_float() and old.dtype.is_numeric():
        # Through text, or 0.1 in 32 bits would become 0.10000000149.
        old = old.cast(pl.String).cast(pl.Float64)
        new = new.cast(pl.String).cast(pl.Float64)
    elif new.dtype.is_integer() and (old.dtype.is_numeric() or old.dtype == pl.Boolean):
        new = new.cast(old.dtype)
    if old.dtype == pl.Null:
        old = old.cast(new.dtype)
    if old.dtype != new.dtype:
        old = _to_text(old, decimal_comma=decimal_comma)
        new = _to_text(new, decimal_comma=decimal_comma)
    return old.zip_with(pl.Series(is_kept), new)


def _to_text(column: pl.Series, *, decimal_comma: bool) -> pl.Series:
    """Return a column of any type as text. With `decimal_comma`, floats are written like 1,5."""
    if column.dtype == pl.String:
        return column
    if column.dtype.is_float():
        return column.cast(pl.String).str.replace(".", "," if decimal_comma else ".", literal=True)
    if column.dtype == pl.Boolean:
        return column.cast(pl.String)
    return pl.Series(column.name, [cell or None for cell in format_cells(column)], pl.String)


def _cast_like(old: pl.Series, new: pl.Series, *, decimal_comma: bool) -> pl.Series:
    """Convert a column of `old` predictions, which a CSV file holds as text, to the type of `new`.

    A number that cannot be parsed becomes null. `decimal_comma` says whether the file has those.
    """
    if old.dtype == new.dtype:
        return old
    text = _to_text(old, decimal_comma=decimal_comma)
    if new.dtype == pl.List:
        return pl.Series(old.name, list(map(parse_bracketed_list, format_cells(text))), new.dtype)
    if new.dtype == pl.Boolean:
        return text.str.to_lowercase() == "true"
    if new.dtype.is_numeric():
        text = text.str.replace(",", "." if decimal_comma else "", literal=True)
    return text.cast(new.dtype, strict=False)
