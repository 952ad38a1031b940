"""The words and short phrases that set a group of texts apart, in any language."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearshot.core.cancellation import check_cancelled
from nearshot.data.cells import normalise_text
from nearshot.themes.space import Vectors

_IDEOGRAPHS = r"\u3040-\u30ff\u3400-\u9fff"
_SOUTH_EAST_ASIAN = r"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"
_UNSPACED = _IDEOGRAPHS + _SOUTH_EAST_ASIAN
"""The scripts that put no spaces between words. Their phrases are runs of characters."""
_NOT_LETTERS = (
    r"\x00-@\[-`{-\xbf\xd7\xf7\u060c\u061b\u061f\u0964\u2000-\u200b\u200e-\u2bff\u3000-\u303f"
    r"\ufe0f\uff61-\uff65\U0001f000-\U0001faff"
)
"""Spaces, digits, punctuation and emoji. Python's \\w would split words at an Indic vowel sign."""
_WORD = rf"[^{_NOT_LETTERS}{_UNSPACED}]+(?:['-][^{_NOT_LETTERS}{_UNSPACED}]+)*"
_RUN = re.compile(rf"([{_IDEOGRAPHS}]+)|([{_SOUTH_EAST_ASIAN}]+)|{_WORD}(?: {_WORD})*")
"""A stretch of text within which a phrase may lie."""
_LENGTHS_IN_WORDS = (1, 2, 3)
_LENGTHS_IN_IDEOGRAPHS = (1, 2, 3, 4, 5)
_LENGTHS_IN_OTHER_CHARACTERS = (3, 4, 5, 6, 7, 8, 9)
_MAX_CHARACTERS_READ = 500
_MAX_PHRASE_LENGTH = 40

_ENGLISH_FUNCTION_WORDS = frozenset(
    """
    a about after all also am an and any are as at be because been being but by can can't could
    did didn't do does doesn't don't for from get got had has hasn't have haven't he her here him
    his how i i'd i'll i'm i've if in into is isn't it it's its just like may me more most much my
    need no not of on or our please really said says she should so some something
    than that that's the their
    them then there there's these they this those to too us very want was wasn't we were what
    what's when where which who why will with won't would you you're your
    d ll m re s t ve again always before each every even never only still then though until
    anything cannot everything nobody nothing
    """.split()  # noqa: SIM905
)
_MIN_SHARE_OF_FUNCTION_WORD = 0.02
_MAX_ARTICLE_LENGTH = 3
_MAX_FUNCTION_WORD_LENGTH = 5
_MAX_COHERENCE_OF_FUNCTION_WORD = 0.015
"""The mean similarity of texts that share only a word such as "und" is below this."""
_SHARE_IN_LONGER_PHRASE = 0.85
"""A phrase is only a fragment if a longer one accounts for this share of its uses."""

Terms = tuple[str, ...]
"""A phrase in lower case, as its words or, in a script without spaces, its characters."""


_Use = tuple[str, bool]
"""How a text spells a phrase, and whether the text starts with it."""


class Phrase(NamedTuple):
    """A word or a few, from a group of texts."""

    text: str
    """Its commonest spelling."""
    terms: Terms
    n_texts: int = 0
    """How many of the group's texts have it."""
    share: float = 0.0
    """The same, as a share of them."""
    is_topic: bool = False
    """Whether it is one of the common topics, which the texts need not spell out."""

    @property
    def is_proper_name(self) -> bool:
        """Return whether the phrase has capitals, and is no abbreviation such as "PIN"."""
        return any(word.istitle() for word in self.text.split())


class PhraseIndex:
    """The phrases of some `texts`, whose `vectors` show which words carry no meaning.

    There is a list of those words only for English, so `is_english` says whether it will do.
    """

    def __init__(self, texts: Sequence[str], vectors: Vectors, *, is_english: bool) -> None:
        self.is_english = is_english
        self._spellings = [dict(_list_phrases(text)) for text in texts]
        """For each text, the spelling of each of its phrases."""
        self._counts = Counter(terms for phrases in self._spellings for terms in phrases)
        self.function_words = _ENGLISH_FUNCTION_WORDS | self._find_function_words(vectors)
        """The words that say nothing alone, such as "the"."""

    def list_key_phrases(self, members: NDArray[np.int64], limit: int) -> list[Phrase]:
        """Return at most `limit` phrases that mark the texts at `members`, the most telling first.

        A phrase tells more the more of those texts have it, and the fewer of the others.
        """
        check_cancelled()
        phrases_by_member = [self._spellings[member] for member in members]
        all_counts = Counter(terms for phrases in phrases_by_member for terms in phrases)
        counts = {terms: n for terms, n in all_counts.items() if self._is_whole(terms)}
        repeated = {terms: n for terms, n in counts.items() if n > 1}
        fragments = _find_fragments(repeated or counts)

        def rank(terms: Terms) -> tuple[bool, float, int, Terms]:
            """Return a key that sorts the phrases, with those that occur only once last."""
            n = counts[terms]
            return n == 1, -(n**1.5) / self._counts[terms] ** 0.5, len(terms), terms

        candidates = counts.keys() if len(repeated) < limit else repeated.keys()
        key_phrases = []
        for terms in sorted(candidates - fragments, key=rank)[:limit]:
            uses = [phrases[terms] for phrases in phrases_by_member if terms in phrases]
            text = _choose_spelling(uses)
            key_phrases.append(Phrase(text, terms, counts[terms], counts[terms] / len(members)))
        return key_phrases

    def _is_whole(self, terms: Terms) -> bool:
        """Return whether a phrase can stand alone, as "late bus" can and "bus was" cannot."""
        is_one_letter = len(terms) == 1 and len(terms[0]) == 1
        starts_with_mark = unicodedata.category(terms[0][0]).startswith("M")
        is_cut_short = terms[0] in self.function_words or terms[-1] in self.function_words
        if len(terms) > 1 and not self.is_english:  # A short word is mostly an article or the like.
            edges = (terms[0], terms[-1])
            is_cut_short |= any(
                len(word) <= _MAX_ARTICLE_LENGTH and word.islower() for word in edges
            )
        return not (is_one_letter or starts_with_mark or is_cut_short)

    def _find_function_words(self, vectors: Vectors) -> set[str]:
        """Return the short, common words whose texts have nothing else in common."""
        min_count = max(5, _MIN_SHARE_OF_FUNCTION_WORD * len(vectors))
        rows_by_word = defaultdict[str, list[int]](list)
        for row, phrases in enumerate(self._spellings):
            for terms in phrases:
                if len(terms) == 1 and self._counts[terms] >= min_count:
                    rows_by_word[terms[0]].append(row)
        function_words = set()
        for word, rows in rows_by_word.items():
            n = len(rows)
            coherence = (np.square(vectors[rows].sum(axis=0)).sum() - n) / (n * (n - 1))
            if (
                len(word) <= _MAX_FUNCTION_WORD_LENGTH
                and coherence < _MAX_COHERENCE_OF_FUNCTION_WORD
            ):
                function_words.add(word)
        return function_words


def _list_phrases(text: str) -> Iterator[tuple[Terms, _Use]]:
    """Yield each short phrase near the start of a text, with its spelling there."""
    for run in _RUN.finditer(normalise_text(text[:_MAX_CHARACTERS_READ])):
        lengths: Sequence[int] = _LENGTHS_IN_WORDS
        joiner = " "
        if run.lastindex:
            lengths = _LENGTHS_IN_IDEOGRAPHS if run[1] else _LENGTHS_IN_OTHER_CHARACTERS
            joiner = ""
        words = run[0].split() if joiner else list(run[0])
        folded = tuple(word.casefold() for word in words)
        for length in lengths:
            for start in range(len(words) - length + 1):
                spelling = joiner.join(words[start : start + length])
                if len(spelling) <= _MAX_PHRASE_LENGTH:
                    yield folded[start : start + length], (spelling, run.start() == start == 0)


def _choose_spelling(uses: list[_Use]) -> str:
    """Return a phrase's commonest spelling, without a capital that only starts a text."""
    inner = Counter(spelling for spelling, is_at_start in uses if not is_at_start)
    spellings = inner or Counter(spelling for spelling, _ in uses)
    text = max(sorted(spellings, reverse=True), key=spellings.__getitem__)
    is_title = text.split()[0].istitle()
    return text[0].lower() + text[1:] if is_title and not inner else text


def _find_fragments(counts: dict[Terms, int]) -> set[Terms]:
    """Return the phrases that seldom occur but inside a longer one, as "York" in "New York"."""
    return {
        part
        for terms, n in counts.items()
        for part in (terms[1:], terms[:-1])
        if part in counts and n >= _SHARE_IN_LONGER_PHRASE * counts[part]
    }
