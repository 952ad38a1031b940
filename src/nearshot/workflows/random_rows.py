"""Which of a file's labelled rows are a random sample, as the columns that nearshot added show.

Only a random sample can support a promise about accuracy. `nearshot suggest` and the labelling page
record in the column "picked" how each row came to be labelled. A filled file shows it indirectly:
people correct the predictions that look wrong, so a row that had a prediction is not a random one.
"""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nearshot.data.output_columns import PICKED, PREDICTED, PREDICTION, SOURCE
from nearshot.data.table import Table
from nearshot.labelling.picks import AT_RANDOM
from nearshot.workflows.added_columns import folded_cells, has_picked_column, is_filled_file


def mask_drawn_rows(table: Table) -> NDArray[np.bool_]:
    """Return a mask of the rows that nearshot's column "picked" marks as drawn at random.

    It is all False if the table has no such column.
    """
    if not has_picked_column(table.frame):
        return np.zeros(len(table), dtype=bool)
    return folded_cells(table.frame, PICKED) == AT_RANDOM


def mask_random_rows(table: Table) -> NDArray[np.bool_] | None:
    """Return a mask of the rows whose labels count as a random sample, or None if all do.

    If the table has nearshot's column "picked", these are the rows that it marks as drawn at
    random. Otherwise, if an earlier run wrote predictions into the target, they are the rows that
    got none, since people tend to correct only the predictions that look wrong.
    """
    if has_picked_column(table.frame):
        return mask_drawn_rows(table)
    if is_filled_file(table.frame):
        return ~mask_predicted_rows(table.frame)
    return None


def mask_chosen_rows(table: Table) -> NDArray[np.bool_]:
    """Return a mask of the rows that were selected on purpose, and so are not a random sample.

    Either the column "picked" says that the row was chosen to teach the model, or an earlier run
    predicted it, so that any label is a person's review of that prediction. Rows that were drawn at
    random are False, and so are rows that were labelled before nearshot saw the file.
    """
    is_chosen = np.zeros(len(table), dtype=bool)
    is_random = mask_random_rows(table)
    if is_random is None:
        return is_chosen
    if has_picked_column(table.frame):
        is_chosen |= folded_cells(table.frame, PICKED) != ""
    if is_filled_file(table.frame):
        is_chosen |= mask_predicted_rows(table.frame)
    return is_chosen & ~is_random


def mask_predicted_rows(frame: pl.DataFrame) -> NDArray[np.bool_]:
    """Return a mask of the rows for which an earlier run made a prediction.

    `frame` is that run's output. Such a row has a "prediction", or its "source" says "predicted".
    """
    return (folded_cells(frame, PREDICTION) != "") | (folded_cells(frame, SOURCE) == PREDICTED)
