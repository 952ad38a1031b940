"""Telling which of the input's columns each stored column is, though some were renamed."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice, product

import polars as pl

from nearshot.data.cells import fold_case
from nearshot.labelling.storage.column_pairs import Pair, best_pair, equal_rows
from nearshot.labelling.storage.input_rows import LONG_TEXT, InputRows

Names = dict[str, str]
"""The input's name for each stored column."""
_MOST_PAIRS_TRIED, _MOST_GUESSES_TRIED = 2500, 24
_LEAST_SHARE_KEPT = 0.8
"""Of the rows that match without the guessed columns. The rest may have been edited."""


def corresponding(
    stored: Mapping[str, list[pl.Series]], positions: Sequence[int], rows: InputRows
) -> Names:
    """Pair columns by name, and then renamed ones by their values.

    `positions` are where the stored rows stood in the input.
    """
    names = {old: old for old in stored if old in rows.readings}
    for old in stored:
        new = rows.cells.find_column(old)
        if new is not None and new not in names.values():
            names[old] = new
    gone = [old for old in stored if old not in names]
    added = [new for new in rows.readings if new not in names.values()]
    if not 0 < len(gone) * len(added) <= _MOST_PAIRS_TRIED:
        return names

    pairs = {(old, new): best_pair(stored[old], rows.readings[new]) for old, new in names.items()}
    fits = []
    for old, new in product(gone, added):
        pair = pairs[old, new] = best_pair(stored[old], rows.readings[new])
        share = len(pair.kept_values) / max(len(pair.values), 1)
        if share > 0.5 or _shares_a_text(pair):
            shift = abs(gone.index(old) - added.index(new))
            fits.append((-share, shift, old, new))
    options = [(old, new) for _, _, old, new in sorted(fits)]
    for old, new in options:
        if _shares_a_text(pairs[old, new]) and old not in names and new not in names.values():
            names[old] = new
    options = [(old, new) for old, new in options if old not in names and new not in names.values()]
    return names | _best_guess(names, options, pairs, positions)


def _shares_a_text(pair: Pair) -> bool:
    """Tell whether two columns have long values in common, which seldom repeat in the input."""
    kept = pair.kept_values
    long = kept.filter(kept.str.len_chars() >= LONG_TEXT)
    return len(long) > 0 and pair.current.is_in(long.implode()).sum() < 2 * len(long)


def _best_guess(
    names: Names,
    options: list[tuple[str, str]],
    pairs: Mapping[tuple[str, str], Pair],
    positions: Sequence[int],
) -> Names:
    """Return the pairing of the other columns under which most rows match, if one stands out.

    Many columns hold the same few values, such as yes and no, so values alone prove nothing.
    """

    def matches(paired: Names) -> list[list[int]]:
        return equal_rows([pairs[pair] for pair in paired.items()])

    def score(guess: Names) -> tuple[int, int, int]:
        equal = matches(names | guess)
        n_in_place = sum(row in own for row, own in zip(positions, equal, strict=True))
        n_named_alike = sum(fold_case(old) in fold_case(new) for old, new in guess.items())
        return sum(map(bool, equal)), n_in_place, n_named_alike

    if not options:
        return {}
    guesses = list(islice(_pairings(options), _MOST_GUESSES_TRIED))
    scores = list(map(score, guesses))
    best = max(scores)
    n_possible = sum(map(bool, matches(names))) if names else len(positions)
    leaders = [guess for guess, own in zip(guesses, scores, strict=True) if own == best]
    # Without a sure column, rows that were deleted would count against every guess.
    if best[0] < _LEAST_SHARE_KEPT * n_possible and (names or len(leaders[0]) > 1):
        return {}
    first = matches(names | leaders[0])
    return leaders[0] if all(matches(names | guess) == first for guess in leaders[1:]) else {}


def _pairings(options: list[tuple[str, str]]) -> Iterator[Names]:
    """Yield the ways to pair as many columns as will go, the likeliest first."""
    if not options:
        yield {}
        return
    first_old, first_new = options[0]
    rivals = [pair for pair in options if pair[0] == first_old]
    if len(rivals) == 1:
        rivals = [pair for pair in options if pair[1] == first_new]
    for old, new in rivals:
        rest = [pair for pair in options if pair[0] != old and pair[1] != new]
        for others in _pairings(rest):
            yield {old: new} | others
