"""Working out which of the input's columns each stored column is, though some were renamed.

Columns are paired by name first. Of those left, two are paired if they share long texts. Any others
are paired only if that makes whole rows match, since many columns hold the same few values.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice, product
from typing import NamedTuple

import polars as pl

from nearshot.data.cells import fold_case
from nearshot.labelling.storage.column_pairs import ColumnPair, find_equal_rows, pair_readings
from nearshot.labelling.storage.input_rows import LONG_TEXT_CHARACTERS, InputRows

ColumnNames = dict[str, str]
"""The input's name for each of some stored columns."""
_NamePair = tuple[str, str]
"""The name of a stored column, and the name of one of the input's that it may have become."""

_MAX_COLUMN_PAIRS = 2500
"""Renamed columns are not looked for if there are more pairs than this to compare."""
_MAX_PAIRINGS = 24
"""At most this many ways to pair the uncertain columns are tried."""
_MIN_SHARE_STILL_MATCHING = 0.8
"""Of the rows that match in the sure columns, the share that must match in the uncertain ones too.

The rest may have been edited.
"""


class _PairingScore(NamedTuple):
    """How well a pairing of columns fits. Higher is better, and earlier fields count for more."""

    n_matched: int
    """The number of stored rows that equal some row of the input."""
    n_in_place: int
    """The number of stored rows that equal the row at their old position."""
    n_named_alike: int
    """The number of columns whose new name contains the old one."""


def match_columns(
    stored: Mapping[str, list[pl.Series]], positions: Sequence[int], input_rows: InputRows
) -> ColumnNames:
    """Map each column name saved with the labels to that column's name in the input now.

    A column may have been renamed, and is left out if it is gone or its new name is unclear.
    `stored` has each column's saved cells as normalised text, once for each locale that they may be
    written in. `positions` are where the saved rows stood in the input.
    """
    names = _match_by_name(list(stored), input_rows)
    gone = [old for old in stored if old not in names]
    added = [new for new in input_rows.readings if new not in names.values()]
    if not 0 < len(gone) * len(added) <= _MAX_COLUMN_PAIRS:
        return names

    pairs = {
        (old, new): pair_readings(stored[old], input_rows.readings[new])
        for old, new in [*names.items(), *product(gone, added)]
    }
    candidates = _rank_candidates(gone, added, pairs)
    for old, new in candidates:
        if _share_long_texts(pairs[old, new]) and old not in names and new not in names.values():
            names[old] = new
    uncertain = [
        (old, new) for old, new in candidates if old not in names and new not in names.values()
    ]
    return names | _choose_pairing(names, uncertain, pairs, positions)


def _match_by_name(stored_names: list[str], input_rows: InputRows) -> ColumnNames:
    """Map each column name saved with the labels to the input's column of that name, if any.

    Case and spaces are ignored, but exact matches take precedence. A name that `input_rows` lacks
    is left out.
    """
    names = {old: old for old in stored_names if old in input_rows.readings}
    for old in stored_names:
        new = input_rows.cells.find_column(old)
        if new is not None and new not in names.values():
            names[old] = new
    return names


def _rank_candidates(
    gone: list[str], added: list[str], pairs: Mapping[_NamePair, ColumnPair]
) -> list[_NamePair]:
    """Return the (old name, new name) pairs that may be one renamed column, the likeliest first.

    `gone` has the saved columns that the input lacks, `added` has its new ones, and `pairs` has the
    cells of each such pair. A pair must share most of the saved values, or some long texts. Those
    that share more come first, and then those at more similar places in their lists.
    """
    ranked = []
    for old, new in product(gone, added):
        pair = pairs[old, new]
        share_kept = len(pair.shared_values) / max(len(pair.stored_values), 1)
        if share_kept > 0.5 or _share_long_texts(pair):
            distance_moved = abs(gone.index(old) - added.index(new))
            ranked.append((-share_kept, distance_moved, old, new))
    return [(old, new) for _, _, old, new in sorted(ranked)]


def _share_long_texts(pair: ColumnPair) -> bool:
    """Return whether two columns have long values in common, which seldom repeat in the input.

    `pair` holds a saved column and one of the input's. They must share a value of 20 characters or
    more, and such values must occur less than twice each, on average, in the input's.
    """
    shared = pair.shared_values
    long_texts = shared.filter(shared.str.len_chars() >= LONG_TEXT_CHARACTERS)
    if not len(long_texts):
        return False
    n_occurrences = pair.current.is_in(long_texts.implode()).sum()
    return n_occurrences < 2 * len(long_texts)


def _choose_pairing(
    sure_names: ColumnNames,
    candidates: list[_NamePair],
    pairs: Mapping[_NamePair, ColumnPair],
    positions: Sequence[int],
) -> ColumnNames:
    """Work out which columns were renamed, by the pairing under which most saved rows match.

    `candidates` are the possible (old name, new name) pairs. `sure_names` are the columns that are
    paired already, `pairs` has the saved and the present cells of every pair, and `positions` are
    where the saved rows stood. Return a map of old to new names for the candidates alone. It is {}
    if equally good pairings match different rows, or if too few rows match, unless just one column
    is paired in all.
    """

    def find_matches(pairing: ColumnNames) -> list[list[int]]:
        """Return, for each saved row, the positions of the input's rows that equal it.

        The columns compared are those in `pairing`, a map of old to new names, and those already
        known to correspond.
        """
        return find_equal_rows([pairs[names] for names in (sure_names | pairing).items()])

    def score(pairing: ColumnNames) -> _PairingScore:
        """Score how well the saved rows match the input's under this map of old to new columns.

        The score counts the saved rows that equal some row, those that equal the row at their old
        position, and the columns in `pairing` whose new name contains the old one.
        """
        matches = find_matches(pairing)
        return _PairingScore(
            n_matched=sum(map(bool, matches)),
            n_in_place=sum(row in equal for row, equal in zip(positions, matches, strict=True)),
            n_named_alike=sum(fold_case(old) in fold_case(new) for old, new in pairing.items()),
        )

    if not candidates:
        return {}
    pairings = list(islice(_enumerate_pairings(candidates), _MAX_PAIRINGS))
    scores = [score(pairing) for pairing in pairings]
    best_score = max(scores)
    winner, *tied = [
        pairing for pairing, scored in zip(pairings, scores, strict=True) if scored == best_score
    ]
    n_possible = sum(map(bool, find_matches({}))) if sure_names else len(positions)
    matches_too_few = best_score.n_matched < _MIN_SHARE_STILL_MATCHING * n_possible
    # Without a sure column, rows that were deleted would count against every pairing.
    if matches_too_few and (sure_names or len(winner) > 1):
        return {}
    winners_matches = find_matches(winner)
    ties_agree = all(find_matches(pairing) == winners_matches for pairing in tied)
    return winner if ties_agree else {}


def _enumerate_pairings(candidates: list[_NamePair]) -> Iterator[ColumnNames]:
    """Yield one-to-one pairings of columns to which no pair can be added, the likeliest first.

    `candidates` are the allowed pairs of an old and a new name, the likeliest first. Each way is a
    map of old to new names. With no candidates, one empty map is yielded.
    """
    if not candidates:
        yield {}
        return
    first_old, first_new = candidates[0]
    alternatives = [(old, new) for old, new in candidates if old == first_old]
    if len(alternatives) == 1:
        alternatives = [(old, new) for old, new in candidates if new == first_new]
    for chosen_old, chosen_new in alternatives:
        remaining = [
            (old, new) for old, new in candidates if old != chosen_old and new != chosen_new
        ]
        for pairing in _enumerate_pairings(remaining):
            yield {chosen_old: chosen_new} | pairing
