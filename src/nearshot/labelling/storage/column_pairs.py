"""A column of the stored rows beside a column of the input, both in standard spelling."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, product
from typing import NamedTuple

import polars as pl

from nearshot.labelling.storage.standard_spelling import list_rounded_forms, measure_precision

_USUAL_PRECISION_QUANTILE = 0.9
"""The quantile of a column's precision that counts as usual for it.

It is below 1, as a few values may have been typed in full after the rest were rounded.
"""


class ColumnPair(NamedTuple):
    """One column's cells as text, as they were stored and as they are in the input."""

    stored: pl.Series
    """A cell for each stored row."""
    current: pl.Series
    """A cell for each row of the input."""

    @property
    def stored_values(self) -> pl.Series:
        """Return the column's distinct, non-empty values in the rows saved with the labels."""
        return self.stored.filter(self.stored != "").unique()

    @property
    def shared_values(self) -> pl.Series:
        """Return the distinct, non-empty values that a saved column shares with the input's."""
        values = self.stored_values
        return values.filter(values.is_in(self.current.implode()))


def pair_readings(stored: list[pl.Series], current: list[pl.Series]) -> ColumnPair:
    """Pair a column saved with the labels and a column of the input, so that they agree best.

    `stored` and `current` each have one column as normalised text, once for each locale that it may
    be written in, as 3/4/2024 may be in March or April. The two versions with the most values in
    common are returned. The saved values are rounded if the input's have been.
    """
    pairs = [ColumnPair(_round_to_match(old, new), new) for old, new in product(stored, current)]
    return max(pairs, key=lambda pair: len(pair.shared_values))


def find_equal_rows(pairs: Sequence[ColumnPair]) -> list[list[int]]:
    """Return, for each stored row, the positions of the input's rows that equal it in all `pairs`.

    Stored rows are those saved with the labels, and each pair has one column's stored and present
    cells. Equal stored rows share one list object, since the list may be very long.
    """
    stored = join_cells([pair.stored for pair in pairs])
    current = join_cells([pair.current for pair in pairs])
    matching_rows = current.is_in(stored.implode()).arg_true()
    rows_by_cells = defaultdict[str, list[int]](list)
    for row, cells in zip(matching_rows, current[matching_rows], strict=True):
        rows_by_cells[cells].append(row)
    return [rows_by_cells[cells] for cells in stored]


def join_cells(columns: Sequence[pl.Series]) -> pl.Series:
    """Return one text for each row, made of its cells in these columns with tabs between them."""
    uniquely_named = [column.alias(str(index)) for index, column in enumerate(columns)]
    return pl.DataFrame(uniquely_named).select(pl.concat_str(pl.all(), separator="\t")).to_series()


def _round_to_match(stored: pl.Series, current: pl.Series) -> pl.Series:
    """Return the stored cells, rounded if a spreadsheet dropped digits or seconds from `current`.

    `stored` is a column as it was saved with the labels, and `current` is that column in the input
    now. Nothing is rounded unless the whole column has lost precision. Otherwise a missing value
    belongs to a deleted row, and rounding it could match the wrong row.
    """
    values = stored.unique()
    is_present = values.is_in(current.implode())
    if not any(map(list_rounded_forms, values.filter(~is_present))):
        return stored
    is_too_precise = _exceed_usual_precision(values, current)
    if (is_too_precise & is_present).any():  # A precise value survived, so nothing was rounded.
        return stored
    forms_by_value = {value: list_rounded_forms(value) for value in values.filter(is_too_precise)}
    all_forms = pl.Series(list(chain.from_iterable(forms_by_value.values())), dtype=pl.String)
    forms_in_input = set(all_forms.filter(all_forms.is_in(current.implode())))
    replacements = {}
    for value, forms in forms_by_value.items():
        matching_forms = [form for form in forms if form in forms_in_input]
        if matching_forms:
            replacements[value] = matching_forms[0]
    return stored.replace(replacements)


def _exceed_usual_precision(values: pl.Series, current: pl.Series) -> pl.Series:
    """Return a mask of the `values` with more characters or digits than is usual in `current`."""
    usual_limits = measure_precision(current).quantile(_USUAL_PRECISION_QUANTILE, "lower").row(0)
    measures = measure_precision(values).iter_columns()
    exceeds = [
        measure > (limit or 0) for measure, limit in zip(measures, usual_limits, strict=True)
    ]
    return pl.select(pl.any_horizontal(exceeds).fill_null(False)).to_series()
