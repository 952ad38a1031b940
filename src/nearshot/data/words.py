"""Splitting a text into words and removing one, to measure each word's effect on a prediction."""

import re
import unicodedata
from collections.abc import Iterator

from nearshot.core.cancellation import check_cancelled
from nearshot.data.cells import fold_case

_TOKEN = re.compile(r"[^\s、。，！？]+")
"""A run of text between spaces or East Asian punctuation: "Hello," or "(twice)"."""
_UNSPACED_SCRIPTS = ("CJK", "HIRAGANA", "KATAKANA")
"""How Unicode's names for the characters of Chinese and Japanese, which have no spaces, begin."""
_UNSPACED_WORD_LENGTH = 2
"""Most words of those languages have two characters."""
_MAX_UNSPLIT_LENGTH = 3
"""A run of their characters that is no longer than this counts as one word."""


def find_distinct_words(text: str) -> dict[str, str]:
    """Return a text's distinct words, as a map from each case-folded word to its first spelling."""
    spelling_by_key: dict[str, str] = {}
    for start, end in _word_spans(text):
        word = text[start:end]
        spelling_by_key.setdefault(fold_case(word), word)
    return spelling_by_key


def remove_word(text: str, folded_word: str) -> str:
    """Remove a word wherever it stands whole in a text, with any space that this leaves spare.

    `folded_word` is the word in case-folded form, as in the keys from `find_distinct_words`.
    """
    kept_pieces = []
    position = 0
    for start, end in _word_spans(text):
        if fold_case(text[start:end]) != folded_word:
            continue
        if start > position:
            kept_pieces.append(text[position:start])
        follows_space = not kept_pieces or kept_pieces[-1].endswith(" ")
        position = end + 1 if follows_space and text.startswith(" ", end) else end
    kept_pieces.append(text[position:])
    return "".join(kept_pieces).strip()


def _word_spans(text: str) -> Iterator[tuple[int, int]]:
    """Yield the start and end offsets of each word in a text.

    A word is what stands between spaces or any of "、。，！？", less its outer punctuation. One
    that starts in Chinese or Japanese and has over three characters is cut into pairs.
    """
    for token in _TOKEN.finditer(text):
        check_cancelled()
        start, end = _trim_punctuation(text, token.start(), token.end())
        is_long = end - start > _MAX_UNSPLIT_LENGTH
        if is_long and unicodedata.name(text[start], "").startswith(_UNSPACED_SCRIPTS):
            for word_start in range(start, end, _UNSPACED_WORD_LENGTH):
                yield word_start, min(word_start + _UNSPACED_WORD_LENGTH, end)
        else:
            yield start, end


def _trim_punctuation(text: str, start: int, end: int) -> tuple[int, int]:
    """Return the start and end offsets of `text[start:end]` without its outer punctuation.

    A span that is nothing but punctuation, such as ":)", is left whole.
    """
    offsets = [i for i in range(start, end) if unicodedata.category(text[i])[0] != "P"]
    if not offsets:
        return start, end
    return offsets[0], offsets[-1] + 1
