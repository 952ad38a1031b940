"""Telling an earlier run's predictions from people's labels, in a file that the run filled.

A filled file has predictions in its target column, and repeats them in the column "prediction". A
person reviews one by changing the target's cell, or by setting the row's "source" to "given". The
rest must not become examples, or the model would learn from its own output.

The file has often been through a spreadsheet, which may respell or round the target's cells. Such
changes must not pass for corrections.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearshot.data.cells import fold_case, fold_loosely, format_cells
from nearshot.data.label_sets import NO_LABELS, LabelSetFormat
from nearshot.data.lists import parse_bracketed_list
from nearshot.data.numbers import parse_number
from nearshot.data.output_columns import GIVEN, PREDICTED, PREDICTION, SOURCE
from nearshot.data.separators import LABEL_SEPARATORS
from nearshot.data.table import Table
from nearshot.data.target_cells import extract_labels
from nearshot.data.tick_boxes import Marks, interpret_marks
from nearshot.notices import Notice, notify
from nearshot.workflows.added_columns import (
    find_non_feature_columns,
    folded_cells,
    is_filled_file,
)
from nearshot.workflows.random_rows import mask_predicted_rows

Mask = NDArray[np.bool_]
Texts = NDArray[np.object_]
"""A text for each row, which ignores case and spacing. It is "" for an empty cell."""
NumberPairs = list[tuple[float, float]]
"""Each way to read one row's target and prediction as numbers, since 1,234 may be 1234 or 1.234."""

_MAX_DECIMAL_PLACES = 7
"""The most decimal places to which a spreadsheet is taken to have rounded a column."""
_FLOAT32_TOLERANCE = 1e-7
"""About the relative precision of a 32-bit float."""
_MAX_ROUNDING_ERROR = 0.5001
"""Half a unit in the last decimal place, and a little more for the error of binary floats."""


class PredictionsSetAside(Notice):
    """The unreviewed predictions in a filled file's target are not used as labels."""

    source: str
    n_predictions: int
    n_labels: int
    n_reviewed: int
    """How many of the labels are predictions that someone changed or confirmed."""
    says = (
        "{source:prefix}setting aside {n_predictions:#earlier answer} that nobody changed or "
        "confirmed, and keeping {n_labels:#label} ({n_reviewed:,} from changed or confirmed "
        "answers). To keep an answer, set its source to 'given'."
    )
    severity = "note"


class TakenForRounding(Notice):
    """Some of the target's numbers are taken for rounded predictions, and not for corrections."""

    source: str
    n_cells: int
    says = (
        "{source:prefix}{n_cells:#number} seem to be earlier answers, rounded. If you typed them "
        "in, set their source to 'given'."
    )


class PredictionsUnmarked(Notice):
    """A filled file has lost its column "source", so its predictions count as labels."""

    source: str
    n_rows: int
    says = (
        "{source:prefix}the target of {n_rows:#row} is an earlier answer, and no column 'source' "
        "says who checked it. They count as your labels. Empty any that are only guesses."
    )


class ChangesUnknown(Notice):
    """Some predicted rows have lost their "prediction", so corrections cannot be detected."""

    source: str
    says = (
        "{source:prefix}without its 'prediction', a changed answer cannot be told from a "
        "guess. Set the source of each row that you corrected to 'given'."
    )


def clear_unreviewed_predictions(
    table: Table,
    target_columns: Sequence[str],
    form: LabelSetFormat,
    unlabelled: Sequence[str],
    *,
    exact_labels: bool,
) -> Table:
    """Return the table with its target emptied wherever it holds an unreviewed earlier prediction.

    This concerns a filled file: an earlier output with predictions written into its target, and
    repeated in a column "prediction". Any other table is returned as it is. A prediction is
    unreviewed if nobody has changed it, or confirmed it by setting the row's "source" to "given".
    `form` is what is known of how several labels are written, and the `unlabelled` values mean no
    label. With `exact_labels`, a change of case or spacing alone can count as a correction.
    """
    frame = table.frame
    if not target_columns or (PREDICTION not in table.columns and not is_filled_file(frame)):
        return table
    labels = extract_labels(table, target_columns, unlabelled)
    targets = _read_target_texts(labels, target_columns, form.marks)
    if not is_filled_file(frame):
        _report_unmarked_predictions(table, target_columns, targets)
        return table
    sources = folded_cells(frame, SOURCE)
    predictions = folded_cells(frame, PREDICTION)
    is_unconfirmed = sources != GIVEN

    is_same, is_rounded = compare_with_predictions(targets, predictions, form.separator)
    if exact_labels and len(target_columns) == 1 and is_same.any():
        exact_targets = format_cells(labels.columns[target_columns[0]])
        is_same &= ~_mask_retyped(exact_targets, format_cells(frame[PREDICTION]))
    n_rounded = int((is_unconfirmed & is_rounded).sum())
    if n_rounded:
        notify(TakenForRounding(table.source, n_rounded))
    lacks_prediction = (sources == PREDICTED) & (predictions == "") & (targets != "")
    if lacks_prediction.any():
        notify(ChangesUnknown(table.source))

    is_unreviewed = is_unconfirmed & (is_same | is_rounded | lacks_prediction)
    is_label = ~is_unreviewed & (targets != "")
    notify(
        PredictionsSetAside(
            table.source,
            n_predictions=int(is_unreviewed.sum()),
            n_labels=int(is_label.sum()),
            n_reviewed=int((is_label & mask_predicted_rows(frame)).sum()),
        )
    )
    return replace(table, cells=_empty_cells(frame, target_columns, is_unreviewed))


def _empty_cells(frame: pl.DataFrame, columns: Sequence[str], is_emptied: Mask) -> pl.DataFrame:
    """Return the frame with nulls in these `columns`, in each row where `is_emptied` is True."""
    # By position, since Polars would read a name such as "*" as a pattern.
    selected = pl.nth([frame.columns.index(name) for name in columns])
    return frame.with_columns(pl.when(pl.Series(~is_emptied)).then(selected).name.keep())


def _read_target_texts(
    table: Table, target_columns: Sequence[str], marks: Sequence[Marks]
) -> Texts:
    """Return each row's target as one text, to compare with the file's column "prediction".

    Case and spacing are normalised. If the target is several columns of 0 and 1, the text is the
    names of those that are neither empty nor a no such as 0, joined by "|", or the mark for no
    labels if all hold 0. A row whose target is empty gives "". `marks` are the examples' words for
    no and yes, if known.
    """
    if len(target_columns) == 1:
        return folded_cells(table.frame, target_columns[0])
    labels = list(map(fold_case, target_columns))
    columns = [format_cells(table.columns[name]) for name in target_columns]
    meanings = interpret_marks(table, target_columns, marks if len(marks) == len(labels) else ())
    texts = []
    for row in zip(*columns, strict=True):
        present = [
            label
            for label, cell, meaning in zip(labels, row, meanings, strict=True)
            if meaning.get(cell, True)
        ]
        text = LABEL_SEPARATORS[0].join(present)
        if not text and any(row):
            text = NO_LABELS
        texts.append(text)
    return np.array(texts, dtype=object)


def _report_unmarked_predictions(
    table: Table, target_columns: Sequence[str], targets: Texts
) -> None:
    """Warn if the target seems to hold earlier predictions that nothing marks as such.

    That happens when a run wrote predictions into the target, and the user then deleted the column
    "source", which told them from labels. The signs are that most cells of the column "prediction"
    equal the target, whose texts are `targets`, while some labels have no prediction beside them.
    """
    if PREDICTION in target_columns:
        return
    if PREDICTION not in find_non_feature_columns(table.frame):
        return
    predictions = folded_cells(table.frame, PREDICTION)
    has_unpredicted_label = ((targets != "") & (predictions == "")).any()
    n_equal = int(((targets == predictions) & (targets != "")).sum())
    if has_unpredicted_label and 2 * n_equal > (predictions != "").sum():
        notify(PredictionsUnmarked(table.source, n_equal))


def compare_with_predictions(
    targets: Texts, predictions: Texts, label_separator: str | None
) -> tuple[Mask, Mask]:
    """Return masks of the rows whose target equals, or else rounds, its earlier prediction.

    The first mask ignores case, spacing, final marks and the order of several labels. It also
    ignores how a spreadsheet respells a whole column of numbers, such as 1.50 as 1.5. The second
    covers only rows outside the first, and only if most predictions were
    rounded to the same number of places. `label_separator` is what the user said stands between a
    cell's labels, if anything.
    """
    separators = list(LABEL_SEPARATORS)
    if label_separator:
        separators.append(label_separator)
    separator_pattern = "|".join(map(re.escape, separators))

    has_both = (targets != "") & (predictions != "")
    is_same = has_both & (targets == predictions)
    differing_rows = np.flatnonzero(has_both & ~is_same)
    is_same[differing_rows] = [
        _parse_label_set(targets[row], separator_pattern)
        == _parse_label_set(predictions[row], separator_pattern)
        for row in differing_rows
    ]

    is_retyped = _mask_retyped(targets.tolist(), predictions.tolist())
    respelled_rows = differing_rows[~is_retyped[differing_rows]]
    pairs_by_row = [_parse_number_pairs(targets[row], predictions[row]) for row in respelled_rows]
    is_same[respelled_rows] |= np.array(
        [any(_is_same_number(*pair) for pair in pairs) for pairs in pairs_by_row], dtype=bool
    )

    is_rounded = np.zeros_like(is_same)
    half_of_rows = max(1, has_both.sum() / 2)
    for places in range(_MAX_DECIMAL_PLACES + 1):
        matches = [any(_is_rounded(*pair, places) for pair in pairs) for pairs in pairs_by_row]
        if sum(matches) > half_of_rows:
            is_rounded[respelled_rows[matches]] = True
    return is_same, is_rounded & ~is_same


def _mask_retyped(targets: Sequence[str], predictions: Sequence[str]) -> Mask:
    """Return a mask of the rows in which a person, and not a spreadsheet, changed the prediction.

    `targets` holds each row's present cell, and `predictions` what an earlier run wrote there. A
    spreadsheet reformats a whole column at once. So if a row's target differs from its prediction,
    while another target still has that prediction's exact text, someone retyped the cell.
    """
    spellings = set(targets)
    is_retyped = [
        target != prediction and prediction in spellings
        for target, prediction in zip(targets, predictions, strict=True)
    ]
    return np.array(is_retyped, dtype=bool)


def _parse_label_set(text: str, separator_pattern: str) -> set[str]:
    """Return the labels in a cell, in a form that ignores case, spacing and a final .,;: mark.

    The cell is a list in brackets, or else is split at the regular expression `separator_pattern`.
    """
    labels = parse_bracketed_list(text)
    if labels is None:
        labels = re.split(separator_pattern, text)
    elif not labels:
        labels = [NO_LABELS]
    return set(map(fold_loosely, labels))


def _parse_number_pairs(target: str, prediction: str) -> NumberPairs:
    """Return each (target, prediction) pair of numbers that two texts may spell, if any.

    A text can be read in more than one way: "1,234" is 1234, or 1.234 with a decimal comma. The
    list is empty if either text is not a number.
    """
    return list(product(parse_number(target).values(), parse_number(prediction).values()))


def _is_same_number(target: float, prediction: float) -> bool:
    """Return whether two numbers agree to float32 precision.

    If `prediction` is a whole number, they must be exactly equal.
    """
    return math.isclose(target, prediction, rel_tol=_FLOAT32_TOLERANCE if prediction % 1 else 0)


def _is_rounded(target: float, prediction: float, places: int) -> bool:
    """Return whether `target` is `prediction` rounded to this many decimal `places`."""
    max_error = _MAX_ROUNDING_ERROR * 10.0**-places
    return target == round(target, places) and abs(target - prediction) <= max_error
