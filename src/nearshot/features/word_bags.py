"""The words of a row's text as features, for names, codes and jargon that no encoder knows.

A *term* is a word, or two words that follow one another. A row becomes the set of its terms, each
weighted by its inverse document frequency, and scaled to length 1. A term's ID is a hash of its
text, so a word needs no place in a vocabulary, and counts as soon as an added example has it.
"""

import math
import re
import unicodedata
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from nearshot.core.cancellation import check_cancelled

# Saved models depend on these, so they are spelled out, and not left to a version of Unicode.
_UNSPACED = r"\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
"""Thai, Lao, Japanese and Chinese, in which each character counts as a word."""
_EMOJI = r"\u2600-\u27bf\U0001f300-\U0001faff"
_SEPARATORS = r"\s\x00-/:-@\[-`{-\xbf\u060c\u061b\u061f\u0964\u2000-\u206f\u3000-\u303f\ufe0f"
_WORD = re.compile(rf"[{_UNSPACED}{_EMOJI}]|[^{_UNSPACED}{_EMOJI}{_SEPARATORS}]+")

_PAIR_WEIGHT = 0.5
"""The weight of a pair beside a single word. At 1, the many rare pairs drown the words."""
_SPARE_SLOTS_FACTOR = 1.5
"""A row has room for this many times the terms of the longest example."""
_MIN_SLOTS = 64
_MAX_SLOTS = 768
_MAX_CHARACTERS = 20_000
"""How much of a cell is read, which is more than enough to fill every slot."""

_N_REMEMBERED_ROWS = 4096
"""A labelling job reads the same rows again after each label."""


class Bag(NamedTuple):
    """The distinct terms of one row."""

    ids: NDArray[np.int64]
    """The terms' IDs, in order of appearance, and the words before the pairs."""
    n_words: int


def collect_terms(cells: Iterable[str]) -> Bag:
    """Return the distinct words and pairs of words in the text cells of one row."""
    check_cancelled()
    return _hash_terms(tuple(cell[:_MAX_CHARACTERS] for cell in cells))


@lru_cache(maxsize=_N_REMEMBERED_ROWS)
def _hash_terms(texts: tuple[str, ...]) -> Bag:
    """Return the terms of one row's texts. No pair spans two of them."""
    words: list[int] = []
    pairs: list[int] = []
    for text in texts:
        folded = unicodedata.normalize("NFKC", text).casefold()
        tokens = [token.encode(errors="replace") for token in _WORD.findall(folded)]
        words += map(zlib.crc32, tokens)
        pairs += map(zlib.crc32, map(b" ".join, pairwise(tokens)))
    ids = np.fromiter(dict.fromkeys(words + pairs), np.int64)
    return Bag(ids[:_MAX_SLOTS].copy(), len(set(words)))


@dataclass(frozen=True)
class WordWeights:
    """How rare each term is among some rows, and how many terms a row's features have room for."""

    ids: NDArray[np.int64]
    """The sorted IDs of the terms that occur in more than one of the rows."""
    weights: NDArray[np.float64]
    """The inverse document frequency of each of those terms, and last that of any other."""
    n_slots: int

    @classmethod
    def fit(cls, bags: Sequence[Bag]) -> Self:
        """Count the terms of some rows.

        A term of one row weighs as much as an unseen one, since it is unseen when that row is held
        out.
        """
        all_ids = np.concatenate([np.zeros(0, np.int64), *(bag.ids for bag in bags)])
        ids, counts = np.unique(all_ids, return_counts=True)
        is_repeated = counts > 1
        weights = 1 + np.log((1 + len(bags)) / (1 + np.append(counts[is_repeated], 1)))
        n_slots = math.ceil(_SPARE_SLOTS_FACTOR * max((len(bag.ids) for bag in bags), default=0))
        return cls(ids[is_repeated], weights, min(max(n_slots, _MIN_SLOTS), _MAX_SLOTS))

    def pack(self, bags: Sequence[Bag]) -> NDArray[np.float64]:
        """Return rows' weighted terms in the form of `core.sparse_keys`: (rows, 2 * `n_slots`).

        A row with more terms than slots loses its last pairs first, and then its last words.
        """
        ids = np.zeros((len(bags), self.n_slots), np.int64)
        values = np.zeros(ids.shape)
        for row, bag in enumerate(bags):
            n_kept = min(len(bag.ids), self.n_slots)
            ids[row, :n_kept] = bag.ids[:n_kept]
            values[row, :n_kept] = _PAIR_WEIGHT
            values[row, : min(n_kept, bag.n_words)] = 1

        places = np.searchsorted(self.ids, ids)
        is_known = np.append(self.ids, -1)[places] == ids
        values *= self.weights[np.where(is_known, places, -1)]
        lengths = np.linalg.norm(values, axis=1, keepdims=True)
        return np.hstack([ids, values / np.where(lengths, lengths, 1)])
