"""Reading which classes another model's guesses name, however they are spelled."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from nearshot.data.cells import fold_loosely

_WHOLE_NUMBER = re.compile(r"(-?\d+)\.0+")
_NEGATIONS = frozenset(["no", "non", "not", "never", "neither", "nor", "without", "t"])
"""With one of these, a phrase may not mean the class that it holds. "t" is the end of "isn't"."""
_MIN_LETTERS_FOR_TYPO = 5
_MIN_LETTERS_FOR_ABBREVIATION = 3
_CLAUSE_ENDS = re.compile(r"[.,:;(\n]|\s[-–—]\s")
_TRUTH_VALUES = ({"true", "yes", "1"}, {"false", "no", "0"})
_NO_LABELS = frozenset(["[]", "none", "no label", "no labels", "nothing"])
"""The ways to guess that no label applies."""


class GuessMatch(NamedTuple):
    """The classes that a guess names."""

    indices: tuple[int, ...] = ()
    """Their places among the classes. There are none if the guess is blank or is not understood."""
    is_certain: bool = True
    """False if the guess names no class, only resembles one, or has one among other words."""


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
        for synonyms in _TRUTH_VALUES if len(classes) == 2 else ():
            named = [index for word in synonyms for index in self._by_folded.get(word, ())]
            self._by_folded |= {word: named for word in synonyms if word not in self._by_folded}

    def match(self, guess: str) -> GuessMatch:
        """Return the classes that one cell of guesses names."""
        exact = self._match_whole(guess)
        if exact is not None:
            return GuessMatch((exact,))
        parts = [guess]
        if self._separators:
            if {guess.strip(), _keep_words(guess)} & _NO_LABELS:
                return GuessMatch()
            parts = re.split(f"[{re.escape(self._separators)}]", guess)
        indices: set[int] = set()
        is_certain = True
        for part in filter(str.strip, parts):
            whole = self._match_whole(part)
            indices.update(self._match_loosely(part) if whole is None else [whole])
            is_certain &= whole is not None
        is_ambiguous = len(indices) > 1 and not self._separators
        return GuessMatch(() if is_ambiguous else tuple(sorted(indices)), is_certain)

    def _match_whole(self, guess: str) -> int | None:
        """Return the one class that is written like the whole of `guess`, or None."""
        if guess in self._by_name:
            return self._by_name[guess]
        indices = self._by_folded.get(fold_guess(guess)) or self._by_words.get(_keep_words(guess))
        return indices[0] if indices and len(indices) == 1 else None

    def _match_loosely(self, guess: str) -> list[int]:
        """Return the classes that a guess holds among other words, or else nearly spells."""
        clauses = {self._match_whole(clause) for clause in _CLAUSE_ENDS.split(guess)}
        if clauses != {None}:
            return [index for index in clauses if index is not None]
        words = _keep_words(guess)
        held = [name for name in self._by_words if f" {name} " in f" {words} "]
        # "very good" holds "good" as well, but means only itself.
        names = [name for name in held if sum(f" {name} " in f" {other} " for other in held) == 1]
        # A class such as "no" must be a clause of its own, or "no idea" would name it.
        own_words = set(" ".join(set(names) - _NEGATIONS).split())
        if names and _NEGATIONS & (set(words.split()) - own_words):
            return []
        names = names or [name for name in self._by_words if _nearly_spells(words, name)]
        return [index for name in names for index in self._by_words[name]]


def _nearly_spells(words: str, name: str) -> bool:
    """Tell whether `words` are the start of a class's `name`, or one slip of the pen from it."""
    # Another beginning is often the opposite, as "atypical" is of "typical".
    if words[:2] != name[:2] or re.search(r"[\d+#-]", words) or words in _NEGATIONS:
        return False
    if len(words) >= _MIN_LETTERS_FOR_ABBREVIATION and name.startswith(words):
        return True

    def shorten(text: str) -> set[str]:
        """Return a text, and each text that lacks one of its letters."""
        return {text[:index] + text[index + 1 :] for index in range(len(text) + 1)}

    is_near_in_length = len(words) >= _MIN_LETTERS_FOR_TYPO and abs(len(words) - len(name)) <= 1
    return is_near_in_length and not shorten(words).isdisjoint(shorten(name))


@lru_cache(maxsize=8)
def find_matcher(classes: tuple[str, ...], separators: str) -> GuessMatcher:
    """Return a `GuessMatcher` for these classes, which is built only once."""
    return GuessMatcher(classes, separators)


def _keep_words(text: str) -> str:
    """Return a text's words in lower case, with no accents, and no signs but as in -1 or A+."""
    letters = unicodedata.normalize("NFKD", fold_guess(text))
    unaccented = re.sub(r"[\u0300-\u036f]", "", letters)
    return " ".join(re.findall(r"(?<!\w)-\d+|\d+\.\d+|[^\W_]+(?:[+#-]+(?!\w))?", unaccented))
