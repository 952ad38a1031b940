"""Reading which classes another model's guesses name, however they are spelled."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from difflib import get_close_matches
from functools import lru_cache
from typing import NamedTuple

from nearshot.data.cells import fold_loosely

_WHOLE_NUMBER = re.compile(r"(-?\d+)\.0+")
_NEGATIONS = frozenset(["no", "non", "not", "never", "neither", "nor", "without", "t"])
"""With one of these, a phrase may not mean the class that it holds. "t" is the end of "isn't"."""
_MIN_LETTERS_FOR_TYPO = 5
_MIN_TYPO_SIMILARITY = 0.85


class GuessMatch(NamedTuple):
    """The classes that a guess names."""

    indices: tuple[int, ...] = ()
    """Their places among the classes. There are none if the guess is blank or is not understood."""
    is_certain: bool = True
    """False if the guess only resembles a class, or has one among other words."""


def fold_guess(guess: str) -> str:
    """Return a guess in the form that it shares with its other spellings, such as "2" for "2.0"."""
    folded = fold_loosely(guess)
    whole_number = _WHOLE_NUMBER.fullmatch(folded)
    return whole_number[1] if whole_number else folded


class GuessMatcher:
    """A reader of guesses as some `classes`, which are given as text.

    Case, accents and punctuation do not count. Failing that, a guess may hold one class among other
    words, as in "Category: billing", or be a slip of the pen away from one. A guess that fits
    two classes is not understood, unless there are `separators`, which allow a list of classes.
    """

    def __init__(self, classes: Sequence[str], separators: str) -> None:
        self._separators = separators
        self._by_name = {name: index for index, name in enumerate(classes)}
        self._by_folded = defaultdict[str, list[int]](list)
        self._by_words = defaultdict[str, list[int]](list)
        for index, name in enumerate(classes):
            self._by_folded[fold_guess(name)].append(index)
            self._by_words[_keep_words(name)].append(index)
        self._by_words.pop("", None)

    def match(self, guess: str) -> GuessMatch:
        """Return the classes that one cell of guesses names."""
        exact = self._match_whole(guess)
        if exact is not None:
            return GuessMatch((exact,))
        parts = [guess]
        if self._separators:
            parts = re.split(f"[{re.escape(self._separators)}]", guess)
        indices: set[int] = set()
        is_certain = True
        for part in filter(str.strip, parts):
            whole = self._match_whole(part)
            indices.update(self._match_loosely(_keep_words(part)) if whole is None else [whole])
            is_certain &= whole is not None
        is_ambiguous = len(indices) > 1 and not self._separators
        return GuessMatch(() if is_ambiguous else tuple(sorted(indices)), is_certain)

    def _match_whole(self, guess: str) -> int | None:
        """Return the one class that is written like the whole of `guess`, or None."""
        if guess in self._by_name:
            return self._by_name[guess]
        indices = self._by_folded.get(fold_guess(guess)) or self._by_words.get(_keep_words(guess))
        return indices[0] if indices and len(indices) == 1 else None

    def _match_loosely(self, words: str) -> list[int]:
        """Return the classes that some `words` hold, or else that they are a misspelling of."""
        held = [name for name in self._by_words if f" {name} " in f" {words} "]
        # "very good" holds "good" as well, but means only itself.
        names = [name for name in held if sum(f" {name} " in f" {other} " for other in held) == 1]
        if names and _NEGATIONS & (set(words.split()) - set(" ".join(names).split())):
            return []
        if not names and len(words) >= _MIN_LETTERS_FOR_TYPO and not re.search(r"\d", words):
            # Another beginning is often the opposite, as "irrelevant" is of "relevant".
            alike = [name for name in self._by_words if name[:2] == words[:2]]
            names = get_close_matches(words, alike, n=2, cutoff=_MIN_TYPO_SIMILARITY)
        return [index for name in names for index in self._by_words[name]]


@lru_cache(maxsize=8)
def find_matcher(classes: tuple[str, ...], separators: str) -> GuessMatcher:
    """Return a `GuessMatcher` for these classes, which is built only once."""
    return GuessMatcher(classes, separators)


def _keep_words(text: str) -> str:
    """Return a text's words in lower case, with no accents or punctuation but a number's sign."""
    letters = unicodedata.normalize("NFKD", fold_guess(text))
    unaccented = re.sub(r"[\u0300-\u036f]", "", letters)
    return " ".join(re.findall(r"(?<!\w)-\d+|\d+\.\d+|[^\W_]+", unaccented))
