"""A stored column beside one of the input's, both in standard spelling."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import polars as pl

from nearshot.labelling.storage.standard_spelling import precisions, shortened

_USUAL_SHARE = 0.9
"""A few values may have been typed at full length after a spreadsheet shortened the rest."""


class Pair(NamedTuple):
    stored: pl.Series
    current: pl.Series

    @property
    def values(self) -> pl.Series:
        """The different stored values, without the empty one."""
        return self.stored.filter(self.stored != "").unique()

    @property
    def kept_values(self) -> pl.Series:
        """Those that the input's column holds."""
        values = self.values
        return values.filter(values.is_in(self.current.implode()))


def best_pair(stored: list[pl.Series], current: list[pl.Series]) -> Pair:
    """Choose the readings of a column, then and now, that have the most values in common."""
    pairs = [Pair(_as_saved(old, new), new) for old, new in product(stored, current)]
    return max(pairs, key=lambda pair: len(pair.kept_values))


def equal_rows(pairs: Sequence[Pair]) -> list[list[int]]:
    """Return each stored row's equals. Stored copies share one list, as it may be very long."""
    stored, current = (joined(side) for side in zip(*pairs, strict=True))
    places = current.is_in(stored.implode()).arg_true()
    found = defaultdict[str, list[int]](list)
    for row, cells in zip(places, current[places], strict=True):
        found[cells].append(row)
    return [found[cells] for cells in stored]


def joined(columns: Sequence[pl.Series]) -> pl.Series:
    """Return each row's cells as one text."""
    named = [column.alias(str(place)) for place, column in enumerate(columns)]
    return pl.DataFrame(named).select(pl.concat_str(pl.all(), separator="\t")).to_series()


def _as_saved(stored: pl.Series, current: pl.Series) -> pl.Series:
    """Shorten the stored values, if a spreadsheet has since dropped digits or seconds.

    It does that to a whole column. A value that is merely missing belongs to a deleted row, and
    rounding it could lead to a neighbour.
    """
    values = stored.unique()
    is_present = values.is_in(current.implode())
    if not any(map(shortened, values.filter(~is_present))):
        return stored
    usual = precisions(current).quantile(_USUAL_SHARE, "lower").row(0)
    own = precisions(values).iter_columns()
    is_longer = [column > (most or 0) for column, most in zip(own, usual, strict=True)]
    is_too_precise = pl.select(pl.any_horizontal(is_longer).fill_null(False)).to_series()
    if (is_too_precise & is_present).any():
        return stored
    options = {value: shortened(value) for value in values.filter(is_too_precise)}
    tried = pl.Series([one for own in options.values() for one in own], dtype=pl.String)
    present = set(tried.filter(tried.is_in(current.implode())))
    found = {value: [one for one in own if one in present] for value, own in options.items()}
    return stored.replace({value: own[0] for value, own in found.items() if own})
