"""Working out which question some added columns belong to, from the cells of the sheet."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearshot.data.blanks import blank_cells, blank_rows
from nearshot.data.cells import fold_case
from nearshot.data.label_sets import NO_LABELS
from nearshot.data.numbers import parse_number
from nearshot.data.output_columns import GIVEN, PICKED, PREDICTED, PREDICTION, SOURCE
from nearshot.data.separators import LABEL_SEPARATORS
from nearshot.data.table import Table
from nearshot.data.tick_boxes import KNOWN_MARKS
from nearshot.errors import InputError
from nearshot.wording import format_list
from nearshot.workflows.added_columns import folded_cells
from nearshot.workflows.earlier_predictions import compare_with_predictions

_MAX_ROWS_COMPARED = 500
_NEARLY_ALL = 0.95
_MOST = 0.5


class FilledRows:
    """The rows that an earlier run predicted, by which the columns that it filled can be told.

    `added` holds that run's columns, such as "source", under those plain names. `candidates` are
    the columns of `table` that it may have filled, and `targets` are the present run's.
    """

    def __init__(
        self, added: pl.DataFrame, table: Table, candidates: Sequence[str], targets: Sequence[str]
    ) -> None:
        self._table = table
        self._candidates = candidates
        self._targets = list(targets)
        sources = folded_cells(added, SOURCE)
        self._is_given = sources == GIVEN
        self._is_predicted = sources == PREDICTED
        self._predictions = folded_cells(added, PREDICTION)
        self._rows = np.flatnonzero(~self._is_given & (self._predictions != ""))
        """The rows with a prediction that nobody has confirmed."""

    def find_columns_beside(self, named: str) -> list[str]:
        """Return the filled columns, given that the added ones start with the column `named`.

        Only a question of tick boxes has more.
        """
        boxes = self._find_boxes()
        return boxes if named in boxes else [named]

    def find_columns(self) -> list[str]:
        """Return the filled columns, or none if the cells do not show which they are."""
        return self._find_boxes() or self._find_agreeing_column() or self._presume_target()

    def _find_boxes(self) -> list[str]:
        """Return the columns of yes and no that the run filled, if it filled such.

        Raise an `InputError` if the target is only some of them.
        """
        predictions = set(self._predictions[self._rows])
        boxes = _find_tick_boxes(self._table, self._candidates, self._rows, predictions)
        if boxes.keys().isdisjoint(self._targets):
            return list(boxes)
        missed = [
            name for name, is_ticked in boxes.items() if is_ticked and name not in self._targets
        ]
        if missed:
            raise InputError(
                f"{self._table.message_prefix}an earlier run filled the target together with "
                f"{format_list(missed)}. Name those too, or delete the added columns once you "
                "have checked its answers."
            )
        return self._targets

    def _find_agreeing_column(self) -> list[str]:
        """Return the column that holds most of the predictions, if one does."""
        if not len(self._rows):
            return []
        rows = self._rows[:: 1 + len(self._rows) // _MAX_ROWS_COMPARED]
        compared = self._table.frame[rows]

        def measure_agreement(name: str) -> float:
            """Return the share of the predicted rows in which a column holds the prediction."""
            cells = folded_cells(compared, name)
            is_same, is_rounded = compare_with_predictions(cells, self._predictions[rows], None)
            return float((is_same | is_rounded).mean())

        target = self._targets[0]
        target_agreement = measure_agreement(target)
        if target_agreement >= _NEARLY_ALL:
            return self._targets
        best = max([target, *self._candidates], key=measure_agreement)
        if measure_agreement(best) <= _MOST:
            return []
        # A backup agrees better than the target does, once the target has been corrected.
        return self._targets if target_agreement and self._is_copy(best, target) else [best]

    def _is_copy(self, name: str, original: str) -> bool:
        """Return whether two columns have the same labels in the rows that had no prediction."""
        frame = self._table.frame.filter(pl.Series(self._is_given & (self._predictions == "")))
        is_same = folded_cells(frame, name) == folded_cells(frame, original)
        return bool(is_same.sum() >= _NEARLY_ALL * len(frame))

    def _presume_target(self) -> list[str]:
        """Return the target if it could be what was filled, though no column shows the predictions.

        It could if it is full in the predicted rows, as after a renaming of its classes. It also
        could if those rows were emptied, and its labels are of a kind with the predictions.
        """
        if not self._is_predicted.any():
            return self._targets
        if not set(self._targets) <= set(self._table.columns):
            return []
        has_label = ~blank_rows(self._table, self._targets)
        if has_label[self._is_predicted].mean() > _MOST:
            return self._targets
        labels = set(folded_cells(self._table.frame, self._targets[0])[has_label])
        predictions = set(self._predictions[self._rows])
        are_numbers = all(map(parse_number, labels | predictions))
        n_shared = len(predictions & labels)
        is_alike = labels and predictions and (are_numbers or n_shared > _MOST * len(predictions))
        return self._targets if is_alike else []


def is_labelled_at_picks(table: Table, targets: Sequence[str], picked_column: str) -> bool:
    """Return whether the `targets` were labelled in the rows that a column "picked" marks.

    They were if half of those rows have a label, or half of the labels are in those rows.
    """
    if not set(targets) <= set(table.columns):
        return False
    is_marked = ~blank_cells(table.columns[picked_column])
    has_label = ~blank_rows(table, targets)
    n_both = (is_marked & has_label).sum()
    return bool(n_both and 2 * n_both >= min(is_marked.sum(), has_label.sum()))


def find_picked_for(table: Table, candidates: Sequence[str]) -> list[str]:
    """Return those `candidates` that are filled in for the picked rows, and seldom for the rest."""
    is_marked = ~blank_cells(table.columns[PICKED])
    if is_marked.all():
        return []
    filled = {name: ~blank_cells(table.columns[name]) for name in candidates}
    return [
        name
        for name, is_filled in filled.items()
        if is_filled[is_marked].mean() >= _NEARLY_ALL and is_filled[~is_marked].mean() < _MOST
    ]


def _find_tick_boxes(
    table: Table, candidates: Sequence[str], rows: NDArray[np.int64], predictions: set[str]
) -> dict[str, bool]:
    """Return the columns of yes and no that some `predictions` name, and whether each ever is.

    The result is empty unless every predicted label has such a column. A box that the run never
    ticked is known by its saying no in all the predicted `rows`, beside a box that it did tick.
    """
    labels = {label for text in predictions for label in text.split(LABEL_SEPARATORS[0])}
    labels.discard(NO_LABELS)
    if not (labels and labels <= set(map(fold_case, candidates))):
        return {}
    boxes = {}
    predicted = table.frame[rows]
    for name in candidates:
        cells = set(folded_cells(predicted, name))
        if fold_case(name) in labels:
            if len(cells - {""}) > 2 or not (cells - {""}):
                return {}
            boxes[name] = True
        elif all(KNOWN_MARKS.get(cell) is False for cell in cells):
            is_ever_ticked = any(map(KNOWN_MARKS.get, set(folded_cells(table.frame, name))))
            if is_ever_ticked or cells != {""}:
                boxes[name] = False

    positions = {name: position for position, name in enumerate(candidates)}
    kept = {name for name, is_ticked in boxes.items() if is_ticked}
    for name in [*boxes, *reversed(boxes)]:  # The run of boxes grows rightwards, then leftwards.
        if any(abs(positions[name] - positions[other]) == 1 for other in kept):
            kept.add(name)
    return {name: is_ticked for name, is_ticked in boxes.items() if name in kept}
