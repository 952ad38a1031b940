"""The one writer of filled files, for `predict --fill` and for a labelling job's export."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearshot.data.cells import fold_case, format_cells
from nearshot.data.label_sets import INDICATOR_VALUES
from nearshot.data.lists import parse_bracketed_list
from nearshot.data.output_columns import PREDICTION, is_output_column, only_in_rows, with_source
from nearshot.data.table import Table
from nearshot.errors import InputError
from nearshot.evaluation.audit import KnownLabels
from nearshot.model.options import Options
from nearshot.notices import collected
from nearshot.targets.notation import Array
from nearshot.wording import Option, quote
from nearshot.workflows.added_columns import is_filled
from nearshot.workflows.answers import IS_BLANK
from nearshot.workflows.datasets import USUAL_TARGET, Dataset
from nearshot.workflows.earlier_predictions import chosen_rows, without_guesses


class RowValues(NamedTuple):
    """What goes into each row's target, and where it comes from."""

    values: pl.Series
    is_kept: NDArray[np.bool_]
    """Whether the input's own cell stays as it is written, in place of the value."""
    is_given: NDArray[np.bool_]
    is_predicted: NDArray[np.bool_]


class Filled(NamedTuple):
    cells: pl.DataFrame
    answers: pl.DataFrame
    """With `source`, and empty where the row has a label or is blank."""
    known: KnownLabels


@dataclass(frozen=True)
class Filler:
    targets: tuple[str, ...]
    options: Options
    y: Array
    """The examples' values, whose spellings count."""
    exact_labels: bool

    def __call__(self, data: Dataset, cells: pl.DataFrame, answers: pl.DataFrame) -> Filled:
        """`cells` are the data's, as they are to be written."""
        table = data.cells
        targets, kind, form = self._targets_in(table), self.options.kind, self.options.form
        absent = [pl.lit(None).alias(name) for name in targets if name not in table.columns]
        table = replace(table, cells=table.frame.with_columns(absent))
        with collected():  # These labels are only kept, or have been read before.
            table = without_guesses(table, targets, form.separator, self.exact_labels)
            known, exact = list(self.options.with_classes(self.y)), self.exact_labels
            y, has = kind.notation.read_column(
                table, targets[0], exact=exact, known=known, form=form
            )
        is_blank = answers[IS_BLANK].fill_null(False).to_numpy() & ~has
        predicted = only_in_rows(answers, ~is_blank)[PREDICTION]
        rows = RowValues(predicted, is_kept=has, is_given=has, is_predicted=~is_blank)
        filled, answers = replace(self, targets=tuple(targets)).fill(
            table, cells.with_columns(absent), rows, answers
        )
        if is_filled(table.frame) and PREDICTION in table.columns:
            # A corrected row keeps its old answer, which marks it as not picked at random.
            old = _like(table.columns[PREDICTION], predicted, table.origin.decimal_comma)
            answers = answers.with_columns(old.zip_with(pl.Series(has), predicted))
        known_rows = KnownLabels(
            data.features.take(np.flatnonzero(has)), y[has], chosen_rows(table)[has]
        )
        return Filled(filled, answers, known_rows)

    def fill(
        self, table: Table, cells: pl.DataFrame, rows: RowValues, answers: pl.DataFrame
    ) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Return the two halves of a filled file, for `append_answers` to join.

        The first is the table's `cells` with the rows' values in the target. The second is the
        column `source` and the `answers`, which are emptied wherever a row is not predicted.
        """
        filled = self._write_target(table, cells, rows.values, rows.is_kept)
        return filled, with_source(answers, rows.is_given, rows.is_predicted)

    def _write_target(
        self, table: Table, cells: pl.DataFrame, new: pl.Series, keep: NDArray[np.bool_]
    ) -> pl.DataFrame:
        """The table's `cells`, with these values in the target except in the rows to `keep`."""
        targets, kind, form = self._targets_in(table), self.options.kind, self.options.form
        values, known = [new], list(self.options.with_classes(self.y))
        if targets[1:]:
            sets, has = kind.notation.read_column(
                Table(new.to_frame()), new.name, exact=True, known=known, form=form
            )
            words = _words_for_ticks([table.columns[name] for name in targets])
            ticks = 1 * kind.notation.memberships(sets, form.columns).T
            values = [pl.Series(words[one]).scatter(np.flatnonzero(~has), None) for one in ticks]
        pairs, comma = zip(targets, values, strict=True), table.origin.decimal_comma
        return cells.with_columns(_merged(cells[name], one, keep, comma) for name, one in pairs)

    def _targets_in(self, table: Table) -> list[str]:
        if not self.targets and is_filled(table.frame) != bool(table.find_column(USUAL_TARGET)):
            problem = f"{table.message_prefix}say which column holds the labels, or is to, with "
            raise InputError(problem, Option("target"), ".")
        if taken := list(filter(is_output_column, self.targets)):
            raise InputError(
                f"The target {quote(taken[0])} has the name of a column that ",
                Option("fill"),
                " adds. Rename it.",
            )
        return [table.find_column(name) or name for name in self.targets or [USUAL_TARGET]]


def _words_for_ticks(columns: list[pl.Series]) -> Array:
    """For no and yes, as these columns spell them."""
    cells = (
        cell for one in columns if one.dtype == pl.String for cell in sorted(set(format_cells(one)))
    )
    words = {
        INDICATOR_VALUES[fold_case(cell)]: cell
        for cell in cells
        if cell.isalpha() and fold_case(cell) in INDICATOR_VALUES
    }
    return np.array([words.get(False, "0"), words[True]] if True in words else [0, 1])


def _merged(own: pl.Series, new: pl.Series, keep: NDArray[np.bool_], comma: bool) -> pl.Series:
    """Its type follows from theirs alone, so that every stretch of a file has the same."""
    if own.dtype == pl.Object:
        cells = zip(own.to_list(), new.to_list(), keep, strict=True)
        return pl.Series(own.name, [a if kept else b for a, b, kept in cells], dtype=pl.Object)
    if own.dtype == pl.List and new.dtype != pl.List:
        new = new.reshape((-1, 1)).arr.to_list()
    elif new.dtype.is_float() and own.dtype.is_numeric():
        # Through text, or 0.1 in 32 bits would become 0.10000000149.
        own, new = (part.cast(pl.String).cast(pl.Float64) for part in (own, new))
    elif new.dtype.is_integer() and (own.dtype.is_numeric() or own.dtype == pl.Boolean):
        new = new.cast(own.dtype)
    if own.dtype == pl.Null:
        own = own.cast(new.dtype)
    if own.dtype != new.dtype:
        own, new = _text(own, comma), _text(new, comma)
    return own.zip_with(pl.Series(keep), new)


def _text(column: pl.Series, comma: bool) -> pl.Series:
    if column.dtype == pl.String:
        return column
    if column.dtype.is_float():
        return column.cast(pl.String).str.replace(".", "," if comma else ".", literal=True)
    if column.dtype == pl.Boolean:
        return column.cast(pl.String)
    return pl.Series(column.name, [cell or None for cell in format_cells(column)], pl.String)


def _like(old: pl.Series, new: pl.Series, comma: bool) -> pl.Series:
    """Old answers in the type of the new ones, though a CSV holds only text."""
    if old.dtype == new.dtype:
        return old
    text = _text(old, comma)
    if new.dtype == pl.List:
        return pl.Series(old.name, list(map(parse_bracketed_list, format_cells(text))), new.dtype)
    if new.dtype == pl.Boolean:
        return text.str.to_lowercase() == "true"
    if new.dtype.is_numeric():
        text = text.str.replace(",", "." if comma else "", literal=True)
    return text.cast(new.dtype, strict=False)
