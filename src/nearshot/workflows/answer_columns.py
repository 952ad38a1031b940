"""Working out which question some added columns belong to, from the cells of the sheet."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearshot.data.blanks import blank_cells, blank_rows
from nearshot.data.cells import fold_case
from nearshot.data.label_sets import NO_LABELS
from nearshot.data.output_columns import GIVEN, PICKED, PREDICTED, PREDICTION, SOURCE
from nearshot.data.separators import LABEL_SEPARATORS
from nearshot.data.table import Table
from nearshot.data.tick_boxes import KNOWN_MARKS
from nearshot.errors import InputError
from nearshot.wording import format_list
from nearshot.workflows.added_columns import folded_cells
from nearshot.workflows.earlier_predictions import Mask, Texts, compare_with_predictions

_MAX_ROWS_COMPARED = 500
_NEARLY_ALL = 0.95
_MAX_FILLED_ELSEWHERE = 0.5
"""A question that was answered in the picked rows is blank in more of the others than this."""


def find_filled_columns(
    added: pl.DataFrame,
    table: Table,
    candidates: Sequence[str],
    presumed: Sequence[str],
    targets: Sequence[str],
    *,
    is_named: bool,
) -> list[str]:
    """Return the columns of `table` into which a run wrote the predictions that `added` records.

    Parameters
    ----------
    added
        The run's columns, such as "source" and "prediction", under those plain names.
    candidates
        The columns that may be the ones.
    presumed
        The columns to return if the cells show no others.
    targets
        The present run's target. An `InputError` is raised if it is only some of the columns.
    is_named
        Whether the added columns' names say that they belong to `presumed`.
    """
    sources = folded_cells(added, SOURCE)
    predictions = folded_cells(added, PREDICTION)
    rows = np.flatnonzero((sources != GIVEN) & (predictions != ""))
    if not len(rows):
        if not is_named and presumed:
            _check_owns_sources(table, presumed, sources)
        return list(presumed)

    boxes = _find_tick_boxes(table, candidates, rows, set(predictions[rows]))
    if boxes and not (is_named and boxes.keys().isdisjoint(presumed)):
        is_target = not boxes.keys().isdisjoint(targets)
        missed = [name for name, is_ticked in boxes.items() if is_ticked and name not in targets]
        if is_target and missed:
            raise InputError(
                f"{table.message_prefix}an earlier run filled the target together with "
                f"{format_list(missed)}. Name those too, or delete the added columns once you "
                "have checked its answers."
            )
        return list(targets) if is_target else list(boxes)
    if is_named:
        return list(presumed)

    rows = rows[:: 1 + len(rows) // _MAX_ROWS_COMPARED]
    compared = table.frame[rows]

    def measure_agreement(name: str) -> float:
        """Return the share of the predicted rows in which a column holds the prediction."""
        cells = folded_cells(compared, name)
        is_same, is_rounded = compare_with_predictions(cells, predictions[rows], None)
        return float((is_same | is_rounded).mean())

    presumed_agreement = max(map(measure_agreement, presumed), default=0)
    if presumed_agreement >= _NEARLY_ALL:
        return list(presumed)
    best = max(candidates, key=measure_agreement, default=None)
    if best is None or measure_agreement(best) <= max(0.5, presumed_agreement):
        return list(presumed)
    if presumed_agreement and _is_copy(table, best, presumed[0], sources == GIVEN, predictions):
        return list(presumed)
    return [best]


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
        if is_filled[is_marked].mean() >= _NEARLY_ALL
        and is_filled[~is_marked].mean() < _MAX_FILLED_ELSEWHERE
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
        elif not any(KNOWN_MARKS.get(cell, True) for cell in cells):
            is_ever_ticked = any(map(KNOWN_MARKS.get, set(folded_cells(table.frame, name))))
            if is_ever_ticked or cells != {""}:
                boxes[name] = False
    positions = {name: position for position, name in enumerate(candidates)}
    kept = {name for name, is_ticked in boxes.items() if is_ticked}
    for name in [*boxes, *reversed(boxes)]:
        if any(abs(positions[name] - positions[other]) == 1 for other in kept):
            kept.add(name)
    return {name: is_ticked for name, is_ticked in boxes.items() if name in kept}


def _is_copy(table: Table, name: str, original: str, is_given: Mask, predictions: Texts) -> bool:
    """Return whether the column `name` is a copy of `original`, from before it was corrected.

    Both then have the same labels in the rows that never had a prediction.
    """
    frame = table.frame.filter(pl.Series(is_given & (predictions == "")))
    is_same = folded_cells(frame, name) == folded_cells(frame, original)
    return bool(is_same.sum() >= _NEARLY_ALL * len(frame))


def _check_owns_sources(table: Table, targets: Sequence[str], sources: Texts) -> None:
    """Raise an `InputError` if "source" marks predictions, but not those of the `targets`.

    Without the column "prediction", nothing shows which other question they answer.
    """
    if PREDICTED not in sources:
        return
    has_label = np.zeros(len(table), dtype=bool)
    if set(targets) <= set(table.columns):
        has_label = ~blank_rows(table, targets)
    if 2 * has_label[sources == PREDICTED].sum() < (sources == PREDICTED).sum():
        raise InputError(
            f"{table.message_prefix}the column 'source' marks predictions, but not in "
            f"{format_list(targets)}. Put its question's name before it, as in 'topic_source', or "
            "delete it."
        )
