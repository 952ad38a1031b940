"""The words of a text, and the text without one of them."""

import re
import unicodedata
from collections.abc import Iterator

from nearshot.core.cancellation import check_cancelled
from nearshot.data.cells import fold

_UNSPACED = ("CJK", "HIRAGANA", "KATAKANA")


def words_in(text: str) -> dict[str, str]:
    """Each distinct word as it first stands, under its folded form."""
    found: dict[str, str] = {}
    for start, end in _spans(text):
        found.setdefault(fold(text[start:end]), text[start:end])
    return found


def without_word(text: str, folded: str) -> str:
    """Return the text without any occurrence of a word, and without doubled spaces in its place."""
    kept, position = [], 0
    for start, end in _spans(text):
        if fold(text[start:end]) == folded:
            if start > position:
                kept.append(text[position:start])
            follows_space = not kept or kept[-1].endswith(" ")
            position = end + 1 if follows_space and text.startswith(" ", end) else end
    return "".join([*kept, text[position:]]).strip()


def _spans(text: str) -> Iterator[tuple[int, int]]:
    """What stands between spaces, less its outer punctuation unless it is nothing else: ":)"."""
    for match in re.finditer(r"[^\s、。，！？]+", text):
        check_cancelled()
        start, end = match.span()
        if kept := [at for at in range(start, end) if unicodedata.category(text[at])[0] != "P"]:
            start, end = kept[0], kept[-1] + 1
        # Chinese and Japanese have no spaces, and most of their words have two characters.
        is_unspaced = end - start > 3 and unicodedata.name(text[start], "").startswith(_UNSPACED)
        step = 2 if is_unspaced else end - start
        yield from ((at, min(at + step, end)) for at in range(start, end, step))
